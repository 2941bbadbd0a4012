"""Where simulations draw their marks from."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints, checked, positive
from hawkeskit.errors import InputError
from hawkeskit.parts.marks.rounding import Rounding, decay_rate, roundings_of

# The midpoints and widths of slices of probability, which thin out into both tails.
_CUTS = np.concatenate([[0.0], 1 / (1 + np.exp(-np.linspace(-25, 25, 20_001))), [1.0]])


class Atoms(NamedTuple):
    """A distribution as values with their chances, each for one type or, without `types`, all."""

    values: Floats
    chances: Floats
    types: Ints | None = None


class Distribution:
    def quantiles(self, levels: Floats, types: Ints) -> Floats:
        raise NotImplementedError

    def fitted(self, marks: Floats) -> Distribution:
        """With what was not given filled in."""
        return self

    def atoms(self) -> Atoms:
        middles = (_CUTS[1:] + _CUTS[:-1]) / 2
        return Atoms(self.quantiles(middles, np.zeros(middles.size, np.int32)), np.diff(_CUTS))

    def mean(self, function: Callable[[Floats], Floats]) -> float:
        """Of a function that is not negative, where all types share the distribution."""
        values, chances, _ = self.atoms()
        return float(np.einsum("n,n", chances, function(values)))

    def settings(self) -> dict[str, Any]:
        raise InputError(
            "A model that draws its marks from a Python object cannot be saved. Give draw as a "
            "list of values, or pass the distribution to simulate or forecast instead."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Observed(Distribution):
    """Listed values. With `types`, which ascend, each type draws from its own."""

    values: Any
    chances: Any = None
    types: Any = None

    def __post_init__(self) -> None:
        values = checked("the marks to draw from", self.values, signed=True)
        chances = checked("chances", np.ones(values.size) if self.chances is None else self.chances)
        types = np.zeros(values.size) if self.types is None else checked("types", self.types)
        steps = np.diff(types, prepend=-1.0) if types.ndim == 1 else np.full(1, -1)
        if not (values.size and values.shape == chances.shape == types.shape == (values.size,)):
            raise InputError("The marks to draw from must be one list, with a chance for each.")
        if not (np.isin(steps, (0, 1)).all() and chances.all()):
            raise InputError("The marks to draw from must list every type in order.")
        codes = None if self.types is None else types.astype(np.int32)
        self.__dict__.update(values=values, chances=chances, types=codes)

    @cached_property
    def _shares(self) -> Floats:
        owners = np.zeros(self.values.size, np.int32) if self.types is None else self.types
        return self.chances / np.bincount(owners, self.chances)[owners]

    def quantiles(self, levels: Floats, types: Ints) -> Floats:
        if self.types is None:
            low, high, offsets = 0, self.values.size, 0
        else:
            starts = np.searchsorted(self.types, np.arange(self.types[-1] + 2))
            low, high, offsets = starts[types], starts[types + 1], types  # type: ignore[assignment]
        found = np.searchsorted(np.cumsum(self._shares), offsets + levels, "right")
        return self.values[np.clip(found, low, high - 1)]

    def atoms(self) -> Atoms:
        return Atoms(self.values, self._shares, self.types)

    def settings(self) -> dict[str, Any]:
        listed = {name: getattr(self, name) for name in ("values", "chances", "types")}
        return {"type": "observed"} | {k: v.tolist() for k, v in listed.items() if v is not None}

    def __repr__(self) -> str:
        return f"<{self.values.size:,} observed values>"


@dataclass(frozen=True)
class GutenbergRichter(Distribution):
    """Magnitudes that get 10**b times rarer with each unit. A fit fills in what is not given.

    Parameters
    ----------
    b
        By maximum likelihood, allowing for the rounding.
    least, largest
        The range of the magnitudes. By default the least observed, and half a unit above the
        largest observed.
    step
        The magnitudes' rounding, or 0 for none. By default it is found.
    """

    b: float | None = None
    least: float | None = None
    largest: float | None = None
    step: float | None = None

    def __post_init__(self) -> None:
        for name, value in dict(vars(self)).items():
            if value is not None:
                number = checked(name, value, signed=name in ("least", "largest"))
                if number.size != 1:
                    raise InputError(f"{name} has {number.size} values. Give one number.")
                self.__dict__[name] = positive(name, value) if name == "b" else number.item()
        if self.least is not None and self.largest is not None and self.largest < self.least:
            raise InputError(f"largest is {self.largest:g}, below the least, {self.least:g}.")

    def fitted(self, marks: Floats) -> GutenbergRichter:
        least = float(marks.min()) if self.least is None else self.least
        used = marks[marks >= least - 1e-9]
        if self.b is None and not (used > least + 1e-9).any():
            raise InputError("The magnitudes do not vary, so they have no Gutenberg-Richter law.")
        roundings = roundings_of(used) if self.step is None else [Rounding(self.step, 1.0, least)]
        b = self.b or decay_rate(used, least, roundings) / math.log(10)
        usual = max(roundings, key=lambda rounding: rounding.share)
        step = usual.step
        if self.least is None and usual.share > 0.9:  # a stray must not shift every draw
            least = usual.lowest(least)
        largest = float(marks.max()) + 0.5 if self.largest is None else self.largest
        return replace(self, b=b, least=least, largest=largest, step=step)

    def quantiles(self, levels: Floats, types: Ints) -> Floats:
        if self.b is None or self.least is None or self.largest is None:
            raise InputError("To draw magnitudes, give GutenbergRichter b, least and largest.")
        rate = self.b * math.log(10)
        step = self.step
        room = self.largest - self.least
        room = (math.floor(room / step + 1e-6) + 1) * step if step else room
        excess = -np.log1p(levels * math.expm1(-rate * room)) / rate
        if not step:
            return self.least + excess
        return np.round(self.least + np.floor(np.minimum(excess, room - step / 2) / step) * step, 9)

    def settings(self) -> dict[str, Any]:
        return {"type": "gutenberg-richter", **vars(self)}


@dataclass(frozen=True)
class _Frozen(Distribution):
    """Anything with a `ppf`, such as a distribution from SciPy."""

    given: Any

    def quantiles(self, levels: Floats, types: Ints) -> Floats:
        return checked("the marks drawn", self.given.ppf(np.maximum(levels, 1e-17)), signed=True)

    def mean(self, function: Callable[[Floats], Floats]) -> float:
        """A heavy tail holds much of the mean beyond the last slice, so each goes on as a power."""

        def at(levels: Floats) -> Floats:
            return function(self.quantiles(levels, np.zeros(levels.size, np.int32)))

        far, near = 2.0**-36, 2.0**-30  # which 1 less them holds exactly
        reach = math.log(1 / far - 1)
        levels = 1 / (1 + np.exp(-np.linspace(-reach, reach, _CUTS.size)))
        total = float(
            np.trapezoid(at(levels) * levels * (1 - levels), dx=2 * reach / (levels.size - 1))
        )
        for outer, inner in (at(np.array([far, near])), at(np.array([1 - far, 1 - near]))):
            power = math.log(outer / inner) / math.log(near / far) if outer > inner > 0 else 0.0
            total += outer * far / (1 - power) if power < 1 - 1e-6 else math.inf
        return total


def as_distribution(given: Any) -> Distribution:
    if isinstance(given, Distribution):
        return given
    return _Frozen(given) if hasattr(given, "ppf") else Observed(given)
