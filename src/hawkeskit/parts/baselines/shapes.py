"""Parts of a baseline that depend on time alone: steps, a smooth trend, and cycles."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats, Ints, checked, frozen, positive, whole
from hawkeskit.data.clock import NANOSECONDS, Clock
from hawkeskit.data.cycles import recurrences
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.parts.baselines.whole import (
    MAX_COLUMNS,
    Layer,
    Part,
    changes_within,
    clock_shift,
    layer_of,
)

# A smooth curve is held at its value in the middle of this many slices of each piece.
_SLICES = 32
_WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


def _steps(count: int) -> tuple[Ints, Floats]:
    return np.arange(count, dtype=np.int32)[:, None], np.ones((count, 1))


def _splines(pieces: int, columns: int) -> tuple[Ints, Floats]:
    """Cubic B-splines on even knots, for each slice. Columns past the last wrap round."""
    piece, within = np.divmod(np.arange(pieces * _SLICES), _SLICES)
    x = (within + 0.5) / _SLICES
    y = 1 - x
    value = np.column_stack([y**3, 4 - 3 * x * x * (1 + y), 4 - 3 * y * y * (1 + x), x**3]) / 6
    return ((piece[:, None] + np.arange(4)) % columns).astype(np.int32), value


def _count(name: str, value: Any, least: int = 1) -> int:
    if whole(name, value, least) > MAX_COLUMNS:
        raise InputError(f"{name} is {value:,}. The limit is {MAX_COLUMNS:,}.")
    return int(value)


def _span(given: Any, clock: Clock, events: Events | None, unit: str | None) -> Floats | None:
    if given is None:
        return None if events is None else np.array([events.start, events.end])
    span = clock.read("span", given, unit)
    if span.shape != (2,) or not span[0] < span[1]:
        raise InputError(f"span is {given!r}. Give a start and a later end.")
    return frozen(span)


@dataclass(frozen=True, eq=False)
class _Shape(Part):
    """A part whose parameters are the levels of one partition."""

    rates: Any = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if self.rates is not None:
            rates = np.atleast_2d(checked("rates", self.rates, signed=True))
            if rates.ndim != 2 or not rates.size:
                raise InputError(f"rates has shape {rates.shape}. Give a row for each type.")
            self.__dict__["rates"] = rates

    def _unit(self, clock: Clock) -> str | None:
        """That of the part's times: the events' own, unless the part comes from a model."""
        return clock.time_unit if self.rates is None else None

    def _table(self) -> tuple[Ints, Floats]:
        raise NotImplementedError

    def _names(self, clock: Clock) -> list[str]:
        raise NotImplementedError

    def partitions(self) -> list[int]:
        return [int(self._table()[0].max()) + 1]

    def levels(self) -> Floats | None:
        if self.rates is not None and [self.rates.shape[1]] != self.partitions():
            raise InputError(
                f"rates has {self.rates.shape[1]} values for each type, and this "
                f"{type(self).__name__} needs {self.partitions()[0]}."
            )
        return self.rates

    def with_levels(self, levels: Floats) -> tuple[Part, Floats]:
        return replace(self, rates=levels), np.zeros(len(levels))

    def usual(self) -> Floats:
        index, value = self._table()
        return np.bincount(index.ravel(), value.ravel()) / len(index)

    def reported(self, clock: Clock) -> tuple[list[str], Floats]:
        return self._names(clock), np.eye(self.partitions()[0])


@dataclass(frozen=True, eq=False)
class Steps(_Shape):
    """A baseline that is constant between changes. Beyond its span the nearest level holds.

    Parameters
    ----------
    count
        The number of steps, of equal length.
    at
        In place of `count`: the times or dates of the changes.
    span
        The start and end that `count` divides. A fit's default is the events' window.
    rates
        For a model that you build: each type's rate in each step.
    """

    name = "steps"
    count: int | None = None
    at: Any = None
    span: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.count is None and self.at is None and self.rates is not None:
            self.__dict__["count"] = self.rates.shape[1]
        if (self.count is None) == (self.at is None):
            raise InputError("Give Steps a count, as in Steps(4), or its changes, as at=[500].")
        if self.count is not None:
            _count("The number of steps", self.count)

    def settled(self, clock: Clock, events: Events | None) -> Steps:
        span = _span(self.span, clock, events, unit := self._unit(clock))
        if self.count is None:
            at = np.unique(clock.read("at", self.at, unit)) if np.size(self.at) else np.empty(0)
        elif span is None:
            raise InputError("In a model, Steps needs the times of its changes: give at or span.")
        else:
            at = np.linspace(span[0], span[1], self.count + 1)[1:-1]
        return replace(self, count=None, at=frozen(at), span=span)

    def _table(self) -> tuple[Ints, Floats]:
        return _steps(self.at.size + 1)

    def layers(self, events: Events, clock: Clock) -> list[Layer]:
        changes = self.at + clock_shift(clock, events.clock)
        return [layer_of(changes, np.arange(changes.size + 1), events, self._table())]

    def held_from(self, time: float, levels: Floats) -> Floats:
        return 0 * levels + levels[:, [np.searchsorted(self.at, time)]]

    def usual(self) -> Floats:
        if self.span is None:
            return super().usual()
        edges = np.concatenate([self.span[:1], np.clip(self.at, *self.span), self.span[1:]])
        return np.diff(edges) / np.ptp(edges)

    def _names(self, clock: Clock) -> list[str]:
        first = f"until {clock.show(self.at[0])}" if self.at.size else "throughout"
        return [first, *(f"from {clock.show(time)}" for time in self.at)]

    def describe(self, clock: Clock) -> str:
        return f"{self.at.size + 1} steps"


@dataclass(frozen=True, eq=False)
class Trend(_Shape):
    """A smooth baseline: a cubic spline. Beyond its span the value at the nearer end holds.

    Parameters
    ----------
    pieces
        The number of pieces, of equal length. More allow quicker change.
    span
        Its start and end. A fit's default is the events' window.
    rates
        For a model that you build: each type's `pieces + 3` B-spline coefficients.
    """

    name = "trend"
    pieces: int = 3
    span: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _count("pieces", self.pieces)

    def settled(self, clock: Clock, events: Events | None) -> Trend:
        if (span := _span(self.span, clock, events, self._unit(clock))) is None:
            raise InputError("In a model, Trend needs its span, as in span=(0, 1000).")
        return replace(self, span=span)

    def _table(self) -> tuple[Ints, Floats]:
        return _splines(self.pieces, self.pieces + 3)

    def layers(self, events: Events, clock: Clock) -> list[Layer]:
        span = self.span + clock_shift(clock, events.clock)
        changes = np.linspace(span[0], span[1], self.pieces * _SLICES + 1)[1:-1]
        return [layer_of(changes, np.arange(changes.size + 1), events, self._table())]

    def held_from(self, time: float, levels: Floats) -> Floats:
        index, value = self._table()
        at = int(np.clip((time - self.span[0]) / np.ptp(self.span) * len(index), 0, len(index) - 1))
        return 0 * levels + (levels[:, index[at]] @ value[at])[:, None]

    def reported(self, clock: Clock) -> tuple[list[str], Floats]:
        """The curve at its knots says more than its coefficients do."""
        index, value = self._table()
        slices = np.minimum(np.arange(self.pieces + 1) * _SLICES, len(index) - 1)
        weights = np.zeros((slices.size, self.pieces + 3))
        np.put_along_axis(weights, index[slices], value[slices], axis=1)
        knots = np.linspace(self.span[0], self.span[1], self.pieces + 1)
        return [f"trend at {clock.show(knot)}" for knot in knots], weights

    def describe(self, clock: Clock) -> str:
        return f"trend of {self.pieces} piece{'s' * (self.pieces > 1)}"


@dataclass(frozen=True, eq=False)
class Periodic(_Shape):
    """A baseline that repeats, before and after the window as within it.

    Parameters
    ----------
    period
        A number, or a span such as "1d" or "1w". With dates, days begin at local midnight and
        weeks on Monday. "trial" counts from each sequence's start, over the longest sequence.
    bins
        The number of equal parts, each with its own rate. By default 7 for a week, else 24.
    smooth
        Whether the rates are joined by a cubic spline, in place of steps.
    from_start
        Whether each sequence's cycle begins at its start, as with "trial".
    rates
        For a model that you build: each type's rate in each bin.
    """

    name = "periodic"
    period: Any
    bins: int | None = None
    smooth: bool = False
    from_start: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bins is not None:
            _count("bins", self.bins, least=2)

    def settled(self, clock: Clock, events: Events | None) -> Periodic:
        if not (trial := str(self.period).lower() == "trial"):
            period = positive("period", clock.span("period", self.period))
        elif events is None:
            raise InputError("In a model, give a trial's length: Periodic(13, from_start=True).")
        else:
            period = float((events.ends - events.first_starts).max())
        weekly = _days(period, clock) == 7
        bins = self.bins or ((7 if weekly else 24) if self.rates is None else self.rates.shape[1])
        flags = {"smooth": bool(self.smooth), "from_start": bool(self.from_start or trial)}
        return replace(self, period=period, bins=bins, **flags)

    def _table(self) -> tuple[Ints, Floats]:
        bins = int(self.bins or 0)
        if not self.smooth:
            return _steps(bins)
        # Shifted so that each coefficient peaks in the middle of its own bin.
        index, value = _splines(bins, bins)
        return (np.roll(index, _SLICES // 2, 0) - 1) % bins, np.roll(value, _SLICES // 2, 0)

    def layers(self, events: Events, clock: Clock) -> list[Layer]:
        table = self._table()
        _, starts, ends, runs = events.windows
        phases = np.arange(len(table[0])) * self.period / len(table[0])
        zeros = events.first_starts[runs] if self.from_start else np.zeros(runs.size)
        if self.from_start:
            clock = Clock()
        elif events.clock.origin is not None:
            clock = replace(
                events.clock, zone=events.clock.zone and (clock.zone or events.clock.zone)
            )
        own = starts - zeros, ends - zeros
        changes = recurrences(clock, self.period, phases, own[0].min(), own[1].max()).ravel()
        changes = np.minimum.accumulate(changes[::-1])[::-1]
        # Rounding must not start a new cycle just as the window ends.
        last = own[1] - 1e-12 * self.period - 2 * np.spacing(np.abs(ends))
        windows, places, opening = changes_within(changes, own[0], last, events)
        begins = np.maximum(changes[places] + zeros[windows], starts[windows])
        begins[opening] = starts
        return [Layer(windows, begins, places % phases.size, *table)]

    def _names(self, clock: Clock) -> list[str]:
        bins = int(self.bins or 0)
        days = _days(self.period, clock)
        phases = (np.arange(bins) + 0.5 * self.smooth) / bins
        word = "around" if self.smooth else "from"
        if self.from_start or days not in (1, 7):
            kind = "trial" if self.from_start else "cycle"
            return [f"{kind} {word} {phase * self.period:.4g}" for phase in phases]
        minutes = np.rint(phases * days * 1440).astype(int)
        names = (
            [f"{name} " for name in _WEEKDAYS]
            if clock.dated
            else [f"day {d} " for d in range(1, 8)]
        )
        return [
            f"{word} {names[m // 1440] * (days == 7)}{m // 60 % 24:02}:{m % 60:02}" for m in minutes
        ]

    def describe(self, clock: Clock) -> str:
        cycle = "trial" if self.from_start else f"cycle of {clock.length(self.period)}"
        return f"{cycle} in {self.bins} {'smooth ' * self.smooth}bins"


def _days(period: float, clock: Clock) -> float:
    return round(period * NANOSECONDS[clock.unit] / NANOSECONDS["d"], 9) if clock.unit else 0.0
