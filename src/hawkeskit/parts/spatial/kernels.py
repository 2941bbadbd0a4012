"""Kernels in space: the density of a child's place around its parent's."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from hawkeskit.arrays import Floats, checked, positive
from hawkeskit.errors import InputError

# Of the exponent less 1.
LEAST_TAIL, GREATEST_TAIL = 0.01, 30.0


@dataclass(frozen=True, repr=False)
class SpatialKernel:
    """A round density, whose scale is `width**2 * exp(growth * (mark - reference))`."""

    name: ClassVar[str]
    width: float | None = None
    growth: float | None = field(default=None, kw_only=True)
    reference: float | None = field(default=None, kw_only=True)
    whole_plane: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.width is not None and not 1e-50 < positive("width", self.width) < 1e50:
            raise InputError(f"width is {self.width:g}, which is too extreme to compute.")
        for name in ("width", "growth", "reference"):
            if (value := getattr(self, name)) is not None:
                if (number := checked(name, value, signed=True)).size != 1:
                    raise InputError(f"{name} has {number.size} values. Give one number.")
                self.__dict__[name] = number.item()

    @property
    def tail(self) -> float:
        """As the loops take it: 0 for none, and NaN if it is to be learned."""
        raise NotImplementedError

    @property
    def title(self) -> str:
        return self.name.replace("-", " ")

    @property
    def capped(self) -> bool:
        """Whether its exponent is at the greatest value that a fit allows."""
        return self.tail > 0.999 * GREATEST_TAIL

    def values(self) -> dict[str, float | None]:
        """Of its parameters."""
        return {"width": self.width, "growth": self.growth}

    def shape_params(self, unit: float) -> Floats:
        """The log of the variance, its growth for each `unit` of the marks, and the log of the
        tail. Those that are to be learned are NaN."""
        growth = math.nan if self.growth is None else self.growth * unit
        return np.array([2 * math.log(self.width or math.nan), growth, math.log(self.tail or 1.0)])

    def at(self, shape_params: Floats, unit: float) -> Self:
        """With what was to be learned filled in."""
        log_variance, growth, log_tail = shape_params.tolist()
        found = {"width": math.exp(log_variance / 2), "growth": growth / unit}
        found["exponent"] = 1 + math.exp(log_tail)
        unknown: Any = {name: found[name] for name, own in self.values().items() if own is None}
        return replace(self, **unknown)

    def variances(self, scores: Floats) -> Floats:
        """For marks that lie this far above the reference."""
        assert self.width is not None
        return self.width**2 * np.exp(np.clip((self.growth or 0.0) * scores, -200, 200))

    def density(self, squares: Floats) -> Floats:
        """At these squared distances, for a variance of 1."""
        raise NotImplementedError

    def within(self, squares: Floats) -> Floats:
        """The mass within them."""
        raise NotImplementedError

    def squares_at(self, surprises: Floats) -> Floats:
        """The squared distances beyond which exp(-surprise) of the mass lies."""
        raise NotImplementedError

    def doubt(self) -> str | None:
        """What a reader should know of values that were learned."""
        return None

    def describe(self, unit: str) -> str:
        text = f"{self.title}, width {self.width:.5g} {unit}".strip()
        if self.growth:
            text += f" at mark {self.reference:g}, growth {self.growth:.5g}"
        return text

    def settings(self) -> dict[str, Any]:
        given = {own.name: getattr(self, own.name) for own in fields(self)}
        return {name: own for name, own in given.items() if own is not None and own is not False}

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self.settings().items())
        return f"{type(self).__name__}({listed})"


@dataclass(frozen=True, repr=False)
class SpatialGaussian(SpatialKernel):
    """A normal density around the parent. A fit holds the values that are given.

    Parameters
    ----------
    width
        The standard deviation along each axis, in the places' unit, or in km for lonlat.
    growth, reference
        With marks, the variance is `width**2 * exp(growth * (mark - reference))`. Under "power"
        marks it takes their logs. A fit's reference is the least mark.
    whole_plane
        Whether the likelihood counts all children as if they fell in the region, as some published
        models do. By default only the part of the kernel that lies in it counts.
    """

    name = "gaussian"

    @property
    def tail(self) -> float:
        return 0.0

    def density(self, squares: Floats) -> Floats:
        return np.exp(-squares / 2) / (2 * np.pi)

    def within(self, squares: Floats) -> Floats:
        return -np.expm1(-squares / 2)

    def squares_at(self, surprises: Floats) -> Floats:
        return 2 * surprises


@dataclass(frozen=True, repr=False)
class SpatialPowerLaw(SpatialKernel):
    """A density in proportion to `(1 + distance**2 / width**2) ** -exponent`, for an exponent above
    1. A fit holds the values that are given. The others are as for `SpatialGaussian`."""

    name = "power-law"
    exponent: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.exponent is not None:
            self.__dict__["exponent"] = positive("exponent", self.exponent)
            if not 0.999 * LEAST_TAIL < self.tail < 1.001 * GREATEST_TAIL:
                raise InputError(
                    f"exponent is {self.exponent:g}. In space it must lie between "
                    f"{1 + LEAST_TAIL} and {1 + GREATEST_TAIL:g}."
                )

    @property
    def tail(self) -> float:
        return (self.exponent or math.nan) - 1

    def values(self) -> dict[str, float | None]:
        return super().values() | {"exponent": self.exponent}

    def density(self, squares: Floats) -> Floats:
        return self.tail / np.pi * (1 + squares) ** (-1 - self.tail)

    def within(self, squares: Floats) -> Floats:
        return -np.expm1(-self.tail * np.log1p(squares))

    def squares_at(self, surprises: Floats) -> Floats:
        return np.expm1(np.minimum(surprises / self.tail, 500.0))

    def doubt(self) -> str | None:
        if self.tail < 1.1 * LEAST_TAIL:
            return (
                "The exponent in space is at its lower limit: children spread beyond the region, "
                "so only the spectral radius, and not the branching, is known."
            )
        return None

    def describe(self, unit: str) -> str:
        return f"{super().describe(unit)}, exponent {self.exponent:.5g}"


SPATIAL_KERNELS = {kind.name: kind for kind in (SpatialGaussian, SpatialPowerLaw)}
