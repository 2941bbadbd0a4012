"""Links: intensity = link(baseline + excitation). All but the linear one allow inhibition."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from hawkeskit.arrays import Floats, elementwise, positive
from hawkeskit.errors import InputError
from hawkeskit.loops.linked import links as loops


@dataclass(frozen=True)
class Link:
    name: ClassVar[str]
    code: ClassVar[int]
    # The slope for large drives, which with the branching decides stability.
    growth: ClassVar[float] = 1.0
    # Whether the drive may be negative.
    signed: ClassVar[bool] = True
    # Whether it is zero up to a corner at a drive of zero, and the drive itself from there.
    clips: ClassVar[bool] = False
    # Whether it is about the drive itself at the usual rates.
    nearly_linear: ClassVar[bool] = False
    # Whether effects multiply the rate, at least while that is low; and whether they always do.
    multiplies: ClassVar[bool] = False
    log_linear: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                object.__setattr__(self, name, positive(name, value))

    @property
    def size(self) -> float:
        """The link's one setting, as the hot loops take it."""
        return next(iter(vars(self).values()), None) or 1.0

    def settled(self, rates: Floats | None) -> Link:
        """This link with its setting filled in, from each type's mean rate if there is data."""
        if None not in vars(self).values():
            return self
        return type(self)(1.0 if rates is None else self._default(rates))  # type: ignore[call-arg]

    def _default(self, rates: Floats) -> float:
        raise NotImplementedError

    def __call__(self, drive: Any) -> Floats:
        out = np.array(drive, dtype=np.float64, order="C")
        loops.apply_link(self.code, self.size, out.reshape(-1))
        return out

    def inverse(self, rates: Floats) -> Floats:
        return rates

    def log_slopes(self, rates: Floats) -> Floats:
        """How the log of each of these rates moves with the drive."""
        return 1e-6 / (self.inverse(rates * (1 + 1e-6)) - self.inverse(rates))


@dataclass(frozen=True)
class Linear(Link):
    name, code = "linear", loops.LINEAR
    signed = False

    def __call__(self, drive: Any) -> Floats:
        return np.asarray(drive, dtype=np.float64)


@dataclass(frozen=True)
class ReLU(Link):
    """`max(drive, 0)`."""

    name, code = "relu", loops.RELU
    clips = True

    @property
    def size(self) -> float:
        return 0.0


@dataclass(frozen=True)
class Softplus(Link):
    """`scale * log(1 + exp(drive / scale))`: a ReLU whose corner is about `scale` wide.

    A fit's default scale is a fifth of the types' mean rate, and a model's is 1.
    """

    name, code = "softplus", loops.SOFTPLUS
    nearly_linear = True
    scale: float | None = None

    def _default(self, rates: Floats) -> float:
        return float(rates.mean() / 5)

    def inverse(self, rates: Floats) -> Floats:
        return rates + self.size * np.log(-np.expm1(-rates / self.size))


@dataclass(frozen=True)
class Exp(Link):
    """`scale * exp(drive / scale)`. A fit's default scale is the types' mean rate, a model's 1."""

    name, code, growth = "exp", loops.EXP, math.inf
    multiplies = log_linear = True
    scale: float | None = None

    def _default(self, rates: Floats) -> float:
        return float(rates.mean())

    def inverse(self, rates: Floats) -> Floats:
        return self.size * np.log(rates / self.size)


@dataclass(frozen=True)
class Sigmoid(Link):
    """`max_rate / (1 + exp(2 - 4 * drive / max_rate))`: the drive, clipped softly at both ends.

    A fit's default ceiling is ten times the busiest type's mean rate, and a model's is 1.
    """

    name, code, growth = "sigmoid", loops.SIGMOID, 0.0
    multiplies = True
    max_rate: float | None = None

    def _default(self, rates: Floats) -> float:
        return float(10 * rates.max())

    def inverse(self, rates: Floats) -> Floats:
        if rates.max() >= self.size:
            raise InputError(
                f"max_rate is {self.size:g}, but a type's mean rate is {rates.max():g}. Raise it."
            )
        return self.size * (2 + np.log(rates / (self.size - rates))) / 4


@dataclass(frozen=True)
class FunctionLink(Link):
    """A user's non-decreasing function. It can be simulated, but not fitted or saved."""

    name, code = "function", -1
    function: Callable[[Any], Any]

    def __post_init__(self) -> None:
        object.__setattr__(self, "function", elementwise(self.function))

    def __call__(self, drive: Any) -> Floats:
        rates = self.function(np.asarray(drive, dtype=np.float64))
        if not (fine := rates >= 0).all():
            raise InputError(
                f"The link gave {rates[~fine][0]:g} at {np.asarray(drive)[~fine][0]:g}. "
                "An intensity must be a number, and not negative."
            )
        return rates

    @property
    def growth(self) -> float:  # type: ignore[override]
        try:
            with np.errstate(all="ignore"):
                low, high = self.function(np.array([1e9, 2e9]))
        except OverflowError:
            return math.inf
        return float((high - low) / 1e9) if np.isfinite(high) else math.inf


NAMED: dict[str, type[Link]] = {kind.name: kind for kind in (Linear, ReLU, Softplus, Exp, Sigmoid)}
LinkLike = str | Link | Callable[[Any], Any]


def as_link(link: LinkLike) -> Link:
    if isinstance(link, Link):
        return link
    if isinstance(link, str) and link.lower() in NAMED:
        return NAMED[link.lower()]()
    if callable(link) and not isinstance(link, type):
        return FunctionLink(link)
    raise InputError(f"link is {link!r}. Use one of {', '.join(NAMED)}, or a function.")
