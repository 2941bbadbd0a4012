"""Kernels: the density of the delay between an event and one that it triggers.

A kernel has one or more terms, each with its own branching matrix, and dials: the logs of its
parameters. The engines know it only by its `Expansion` into Erlang densities.
"""

import math
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from scipy.special import gammaln

from hawkeskit.arrays import Floats, checked, frozen, positive, whole
from hawkeskit.engines.compiled import HORIZON
from hawkeskit.engines.parents import Shape
from hawkeskit.errors import InputError

MAX_SCALES = 32
MAX_STAGES = 48


class Expansion(NamedTuple):
    """Term p is the sum over m and r of `maps[0, p, m, r]` times the Erlang density of m + 1
    stages at `rates[source, r]`. `rates` has one row if all sources share it.

    Where derivatives were asked for, further maps give those in each dial, and then in each pair
    of dials. Derivatives of order k need only `depths[k]` values of m.
    """

    rates: Floats
    maps: Floats
    depths: tuple[int, int, int]
    reach: float = HORIZON


def overlaps(expansion: Expansion, source: int = 0) -> Floats:
    """The integral of the product of each two terms."""
    rates, maps = expansion.rates[min(source, len(expansion.rates) - 1)], expansion.maps[0]
    m, a = (
        grid.reshape(-1, 1) for grid in np.meshgrid(np.arange(maps.shape[1]), rates, indexing="ij")
    )
    logs = (
        gammaln(m + m.T + 1) - gammaln(m + 1) - gammaln(m.T + 1) - (m + m.T + 1) * np.log(a + a.T)
    )
    weights = maps.reshape(len(maps), -1)
    return weights @ np.exp(logs + (m + 1) * np.log(a) + (m.T + 1) * np.log(a.T)) @ weights.T


@dataclass(frozen=True, eq=False, repr=False)
class Delay:
    """What every fittable kernel answers."""

    name: ClassVar[str]

    def settings(self) -> dict[str, Any]:
        """The arguments that build this kernel, without those left at None."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: value.tolist() if isinstance(value, np.ndarray) else value
            for name, value in given.items()
            if value is not None
        }

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.settings() == other.settings()

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self.settings().items())
        return f"{type(self).__name__}({listed})"

    @property
    def n_terms(self) -> int:
        return 1

    @property
    def total_mass(self) -> float:
        """The integral of each term over all delays."""
        return 1.0

    def dials(self) -> Floats:
        """NaN stands for one that is to be learned."""
        raise NotImplementedError

    def dial_names(self) -> list[str]:
        return ["decay"] * self.dials().size

    def at(self, dials: Floats) -> "Delay":
        """This kernel with what was to be learned filled in."""
        raise NotImplementedError

    def expand(self, dials: Floats, span: float, derivatives: bool = False) -> Expansion:
        """Accurate for delays up to `span`."""
        raise NotImplementedError

    def mixture(self, span: float) -> Expansion:
        """An expansion with no negative weight, from which delays can be drawn."""
        return self.expand(self.dials(), span)

    def groups(self, n_types: int) -> list[tuple[range, "Delay"]]:
        """The targets that share their dials, each with the kernel that they have."""
        return [(range(n_types), self)]

    def shape(self) -> Shape:
        raise NotImplementedError


@cache
def _erlang_maps(scales: int, stages: int, derivatives: bool) -> Floats:
    """The derivative of the density of k stages in its log rate is k times itself less the next."""
    size = stages + 2 * derivatives
    step = np.diag(np.arange(1.0, size + 1)) - np.diag(np.arange(1.0, size), 1)
    maps = np.zeros((1 + (scales + scales**2) * derivatives, scales, stages, size, scales))
    for r in range(scales):
        maps[0, r, :, :, r] = np.eye(stages, size)
        if derivatives:
            maps[1 + r, r, :, :, r] = step[:stages]
            maps[1 + scales + r * scales + r, r, :, :, r] = (step @ step)[:stages]
    return frozen(maps.reshape(len(maps), scales * stages, size, scales))


def _erlangs(rates: Floats, stages: int, derivatives: bool) -> Expansion:
    depths = stages, stages + derivatives, stages + 2 * derivatives
    return Expansion(rates, _erlang_maps(rates.shape[1], stages, derivatives), depths)


@dataclass(frozen=True, eq=False, repr=False)
class Exponential(Delay):
    """The kernel `decay * exp(-decay * delay)`.

    Parameters
    ----------
    decay
        The rate at which an event's influence fades, per unit of time. A fit holds a decay
        that is given, and learns one that is not. A list gives one for each time scale.
    scales
        The number of time scales. All pairs share their decays, and each has its own mix.
    per
        "target" gives each target its own decay, and "pair" each target and source. `decay` is
        then a list, or a matrix with a row for each target.
    """

    name = "exponential"
    decay: Any = None
    scales: int | None = None
    per: Literal["target", "pair"] | None = None

    def __post_init__(self) -> None:
        decay, scales, per = self.decay, self.scales, self.per
        if per not in (None, "target", "pair"):
            raise InputError(f"per is {per!r}. Use 'target' or 'pair'.")
        if isinstance(decay, list | tuple) or np.ndim(decay):
            decay = checked("decay", decay)
            positive("decay", float(decay.min(initial=np.inf)))
            per = per or ("pair" if decay.ndim == 2 else None)
            if per is None and scales in (None, decay.size):
                decay, scales = (decay, decay.size) if decay.size > 1 else (decay.item(), None)
        elif decay is not None:
            decay = positive("decay", decay)
        scales = None if scales is None or whole("scales", scales) == 1 else int(scales)
        if scales and per:
            raise InputError(f"scales={scales} does not combine with per={per!r}. Drop one.")
        if (scales or 1) > MAX_SCALES:
            raise InputError(f"scales is {scales}. The limit is {MAX_SCALES}.")
        axes = {None: int(bool(scales)), "target": 1, "pair": 2}[per]
        if decay is not None and (np.ndim(decay) != axes or (scales and np.size(decay) != scales)):
            each = f"each {per}" if per else f"each of the {scales or 1} scale(s)"
            raise InputError(f"decay has shape {np.shape(decay)}. Give one for {each}.")
        self.__dict__.update(decay=decay, scales=scales, per=per)

    @property
    def half_life(self) -> Any:
        """The time in which an event's influence halves, shaped as the decay is."""
        return None if self.decay is None else math.log(2) / self.decay

    @property
    def n_terms(self) -> int:
        return self.scales or 1

    def dials(self) -> Floats:
        return np.full(self.n_terms, np.nan) if self.decay is None else np.log(self.decay).ravel()

    def at(self, dials: Floats) -> "Exponential":
        if self.decay is not None:
            return self
        side = math.isqrt(dials.size)
        return replace(self, decay=np.exp(dials.reshape(side, -1) if self.per == "pair" else dials))

    def expand(self, dials: Floats, span: float, derivatives: bool = False) -> Expansion:
        return _erlangs(np.exp(dials)[None], 1, derivatives)

    def groups(self, n_types: int) -> list[tuple[range, Delay]]:
        if self.per is None:
            return [(range(n_types), self)]
        if self.decay is not None and set(self.decay.shape) != {n_types}:
            raise InputError(
                f"decay has shape {self.decay.shape}, but there are {n_types} types. "
                f"Give one for each {self.per}."
            )
        rows = [None] * n_types if self.decay is None else self.decay
        own = Exponential if self.per == "target" else lambda row: _BySource(row, n_types)
        return [(range(i, i + 1), own(row)) for i, row in enumerate(rows)]

    def shape(self) -> Shape:
        axes = {None: (-1, 1, 1), "target": (1, -1, 1), "pair": (1, *np.shape(self.decay))}
        rates = np.reshape(self.decay, axes[self.per]).copy()
        return Shape(np.ones(len(rates)), np.zeros(len(rates), np.int64), rates, 0.0)


@dataclass(frozen=True, eq=False, repr=False)
class _BySource(Delay):
    """One target's row of a decay for each pair."""

    decay: Floats | None
    n_types: int

    def dials(self) -> Floats:
        return np.full(self.n_types, np.nan) if self.decay is None else np.log(self.decay)

    def expand(self, dials: Floats, span: float, derivatives: bool = False) -> Expansion:
        return _erlangs(np.exp(dials)[:, None], 1, derivatives)


@dataclass(frozen=True, eq=False, repr=False)
class FreeForm(Delay):
    """A kernel of unknown shape, which may peak after a delay, and differently for each pair.

    Each pair has its own mix of the Erlang densities of 1 to `terms` stages. That of k stages
    peaks at delay (k - 1) / decay, with a width of about sqrt(k) / decay.

    Parameters
    ----------
    terms
        More terms give sharper peaks.
    decay
        The rate of each stage. A fit learns it unless it is given.
    """

    name = "free-form"
    terms: int = 8
    decay: float | None = None

    def __post_init__(self) -> None:
        if whole("terms", self.terms, least=2) > MAX_STAGES:
            raise InputError(f"terms is {self.terms}. The limit is {MAX_STAGES}.")
        decay = None if self.decay is None else positive("decay", self.decay)
        self.__dict__.update(terms=int(self.terms), decay=decay)

    @property
    def n_terms(self) -> int:
        return self.terms

    def dials(self) -> Floats:
        return np.log([self.decay or np.nan])

    def at(self, dials: Floats) -> "FreeForm":
        return replace(self, decay=self.decay or math.exp(dials[0]))

    def expand(self, dials: Floats, span: float, derivatives: bool = False) -> Expansion:
        return _erlangs(np.exp(dials)[None], self.terms, derivatives)

    def shape(self) -> Shape:
        orders = np.arange(self.terms)
        heights = np.array([1 / math.factorial(order) for order in range(self.terms)])
        return Shape(heights, orders, np.full((self.terms, 1, 1), self.decay), 0.0)
