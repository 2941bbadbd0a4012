"""Kernels each of whose terms is one Erlang density: exponentials, and the free form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np

from hawkeskit.arrays import Floats, Ints, checked, frozen, positive, whole
from hawkeskit.data.clock import Clock
from hawkeskit.errors import InputError
from hawkeskit.loops.linear.parents import ClosedForm
from hawkeskit.parts.kernels.delay import MAX_STAGES, Delay
from hawkeskit.parts.kernels.expansion import Expansion, stage_step

MAX_SCALES = 32


@cache
def _erlang_maps(scales: int, stages: int, derivatives: bool) -> Floats:
    size = stages + 2 * derivatives
    step = stage_step(size)
    maps = np.zeros((1 + (scales + scales**2) * derivatives, scales, stages, size, scales))
    for r in range(scales):
        maps[0, r, :, :, r] = np.eye(stages, size)
        if derivatives:
            maps[1 + r, r, :, :, r] = step[:stages]
            maps[1 + scales + r * scales + r, r, :, :, r] = (step @ step)[:stages]
    return frozen(maps.reshape(len(maps), scales * stages, size, scales))


def _erlangs(rates: Floats, stages: int, derivatives: bool) -> Expansion:
    depths = stages, stages + derivatives, stages + 2 * derivatives
    return Expansion(rates, _erlang_maps(rates.shape[1], stages, derivatives), depths, pure=True)


def _per(clock: Clock) -> str:
    return f"per {clock.unit or 'unit of time'}"


@dataclass(frozen=True, eq=False, repr=False)
class _Decays(Delay):
    """Its shape parameters are all log decays."""

    def shape_param_names(self) -> list[str]:
        return ["decay"] * self.values().size

    def guesses(self, delay: float) -> Sequence[Sequence[float]]:
        return [[1 / delay] * self.values().size]

    def limits(self, slow: float, fast: float) -> Floats:
        return np.array([[slow], [fast]])

    def sharpness(self, shape_params: Floats, span: float) -> Floats:
        return np.exp(shape_params)[:, None] * np.ones((self.n_terms, 1))


@dataclass(frozen=True, eq=False, repr=False)
class Exponential(_Decays):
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

    @property
    def shared_scales(self) -> bool:
        return self.per is None

    @property
    def max_types(self) -> int | None:  # type: ignore[override]
        return Delay.max_types if self.per else None

    def values(self) -> Floats:
        return np.full(self.n_terms, np.nan) if self.decay is None else np.ravel(self.decay)

    def shape_param_names(self) -> list[str]:
        return [f"decay {p + 1}" for p in range(self.scales or 0)] or super().shape_param_names()

    def shape_param_places(self, n_types: int) -> Ints:
        places = super().shape_param_places(n_types)
        order = np.arange(places.shape[1])
        if self.per == "pair":
            places[:] = np.divmod(order, n_types)
        elif self.per == "target":
            places[0] = order
        return places

    def at(self, shape_params: Floats) -> Exponential:
        if self.decay is not None:
            return self
        side = math.isqrt(shape_params.size)
        return replace(
            self,
            decay=np.exp(shape_params.reshape(side, -1) if self.per == "pair" else shape_params),
        )

    def expand(self, shape_params: Floats, span: float, derivatives: bool = False) -> Expansion:
        return _erlangs(np.exp(shape_params)[None], 1, derivatives)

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

    def closed_form(self) -> ClosedForm:
        axes = {None: (-1, 1, 1), "target": (1, -1, 1), "pair": (1, *np.shape(self.decay))}
        rates = np.reshape(self.decay, axes[self.per]).copy()
        return ClosedForm(np.ones(len(rates)), np.zeros(len(rates), np.int64), rates, 0.0)

    @property
    def feature(self) -> str:
        return f"a decay per {self.per}" if self.per else "shared scales"

    @property
    def title(self) -> str:
        return self.feature if self.per else f"{self.n_terms} scale{'s' * (self.n_terms > 1)}"

    def facts(self, clock: Clock, given: str) -> dict[str, str]:
        if self.per or self.scales:
            return {"kernel": (self.feature if self.per else f"{self.scales} time scales") + given}
        decay = f"{self.decay:.5g} {_per(clock)}{given}"
        return {"decay": decay, "half-life": clock.length(self.half_life)}

    def term_columns(self, clock: Clock) -> dict[str, Any]:
        return {"decay": self.decay, "half-life": [clock.length(life) for life in self.half_life]}

    def doubt(self, span: float) -> str | None:
        if self.per or np.min(self.decay) * span >= 1 - 1e-9:
            return None
        return (
            "The excitation outlasts the window, so it may be a trend in the baseline. "
            "Its jumps are known better than its branching or decay."
        )


@dataclass(frozen=True, eq=False, repr=False)
class _BySource(_Decays):
    """One target's row of a decay for each pair."""

    decay: Floats | None
    n_types: int

    def __post_init__(self) -> None:
        """`Exponential` has checked the decays."""

    @property
    def shares_rates(self) -> bool:
        return False

    def values(self) -> Floats:
        return np.full(self.n_types, np.nan) if self.decay is None else self.decay

    def sharpness(self, shape_params: Floats, span: float) -> Floats:
        return np.exp(shape_params)[None]

    def expand(self, shape_params: Floats, span: float, derivatives: bool = False) -> Expansion:
        return _erlangs(np.exp(shape_params)[:, None], 1, derivatives)


@dataclass(frozen=True, eq=False, repr=False)
class FreeForm(_Decays):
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

    def values(self) -> Floats:
        return np.array([self.decay or np.nan])

    def guesses(self, delay: float) -> Sequence[Sequence[float]]:
        """With that mean delay at the first stage, and then at ever later ones."""
        return [[2.0**k / delay] for k in range(self.terms.bit_length() + 1)]

    def leaps(self) -> Floats:
        return np.empty((0, 1))

    def limits(self, slow: float, fast: float) -> Floats:
        return super().limits(slow, fast + np.log(self.terms))

    def expand(self, shape_params: Floats, span: float, derivatives: bool = False) -> Expansion:
        return _erlangs(np.exp(shape_params)[None], self.terms, derivatives)

    def closed_form(self) -> ClosedForm:
        orders = np.arange(self.terms)
        heights = np.array([1 / math.factorial(order) for order in range(self.terms)])
        return ClosedForm(heights, orders, np.full((self.terms, 1, 1), self.decay), 0.0)

    def facts(self, clock: Clock, given: str) -> dict[str, str]:
        decay = f"decay {self.decay:.5g} {_per(clock)}{given}"
        return {"kernel": f"free form of {self.terms} terms, {decay}"}

    def term_columns(self, clock: Clock) -> dict[str, Any]:
        peaks = np.arange(self.terms) / self.values()
        return {"peak at": [clock.length(peak) if peak else "0" for peak in peaks]}
