"""A part of the baseline that follows the type and the age of the last event."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats, Ints, checked, positive, sum_by, whole
from hawkeskit.data.clock import Clock
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import ranges
from hawkeskit.errors import InputError
from hawkeskit.parts.baselines.whole import MAX_COLUMNS, Layer, Part, changes_within
from hawkeskit.parts.roughness import LEAST_SMOOTHNESS, steps_between

_FEWEST_BINS, _MOST_BINS = 2, 32
# So many intervals outlast the last age.
_OUTLASTING = 5
# The precision with which a last type's levels, all together, are drawn to the later one.
_PULL = 0.05
# A least interval of this share of the first bin's end shows a dead time.
_DEAD = 0.3


def _latest(events: Events) -> tuple[Ints, Floats]:
    """The last event of each instant, and how long it stays the last within its sequence."""
    following = np.append(events.times[1:], np.inf)
    filled = np.diff(events.bounds) > 0
    following[events.bounds[1:][filled] - 1] = np.inf
    kept = np.flatnonzero(following > events.times)
    until = np.minimum(following[kept], events.ends[events.sequences[kept]])
    return kept, np.maximum(until - events.times[kept], 0.0)


def _ages_for(events: Events, bins: int | None) -> Floats:
    """Quantiles of the intervals, closer together in both tails."""
    lasts = _latest(events)[1]
    lasts = lasts[lasts > 0]
    if not lasts.size:
        raise InputError("SinceLast needs events that some time follows. Give end.")
    room = (MAX_COLUMNS - 1) // events.n_types - 1
    usual = np.clip(1.5 * np.cbrt(lasts.size / events.n_types), _FEWEST_BINS, _MOST_BINS)
    count = bins or max(min(int(usual), room), 1)
    shares = (1 - np.cos(np.pi * np.arange(1, count + 1) / count)) / 2
    # On a clock with ticks, no age may sit where rounding would decide the bin.
    ages = np.quantile(lasts, np.minimum(shares, max(1 - _OUTLASTING / lasts.size, 0.5))) * 1.000001
    dead = not bins and lasts.min() > _DEAD * ages[0]
    return np.unique(np.append(ages, [0.999 * lasts.min()] * bool(dead)))


@dataclass(frozen=True, eq=False)
class SinceLast(Part):
    """A baseline that depends on the type of the last event, and on how long ago it was.

    Alone it gives renewal processes, dead time and chains of types. Of events at one instant, the
    last is that of the last type.

    Parameters
    ----------
    ages
        Where each bin of age ends, as numbers or spans; or the number of bins. By default
        quantiles of the intervals, more of them with more events.
    rates
        For a model that you build: shape (types, last types, ages).
    later
        Each type's rate past the last age, and before any event. By default the mean of the last
        bin's.
    smoothness
        Under the exp and sigmoid links: the precision of the step in log rate from one bin to the
        next. By default a fit finds it.
    shares
        Of the time, in each bin of each last type and then later. A fit keeps those of its events,
        which give the model's mean `baseline`.
    """

    name = "since-last"
    follows_events = True
    ages: Any = None
    rates: Any = None
    later: Any = None
    smoothness: float | None = None
    shares: Any = None

    @property
    def n_types(self) -> int:
        return (self.shares.size - 1) // self.ages.size

    def _own_ages(self, clock: Clock, events: Events | None) -> Floats:
        if np.ndim(self.ages):
            ages = checked("ages", [clock.span("ages", age) for age in self.ages])
            if not ages.size or not (np.diff(ages, prepend=0.0) > 0).all():
                raise InputError("ages must be delays above 0, in ascending order.")
            return ages
        if events is None or self.rates is not None:
            raise InputError("SinceLast needs a list of ages to go with its rates.")
        return _ages_for(events, None if self.ages is None else whole("ages", self.ages))

    def settled(self, clock: Clock, events: Events | None) -> SinceLast:
        ages, rates, later = self._own_ages(clock, events), None, None
        smoothness = None if self.smoothness is None else positive("smoothness", self.smoothness)
        if self.rates is not None:
            rates = checked("rates", self.rates, signed=True)
            count = round(np.sqrt(rates.size / ages.size))
            if not rates.size or count**2 * ages.size != rates.size:
                raise InputError(f"rates must have shape (types, types, {ages.size}).")
            rates = rates.reshape(count, count, ages.size)
            given = rates[..., -1].mean(axis=1) if self.later is None else self.later
            if (later := checked("later", given, signed=True).ravel()).size not in (1, count):
                raise InputError(f"later must have a rate for each of the {count} types.")
            later = np.resize(later, count)
        if events is not None:
            return SinceLast(ages, rates, later, smoothness, _shares(events, ages))
        if rates is None:
            raise InputError("A model's SinceLast needs its rates.")
        even = np.full(size := rates[0].size + 1, 1 / size)
        shares = even if self.shares is None else checked("shares", self.shares)
        if shares.shape != even.shape or not abs(shares.sum() - 1) < 1e-6:
            raise InputError(f"shares must be {size} numbers that add up to 1.")
        return SinceLast(ages, rates, later, smoothness, shares)

    def partitions(self) -> list[int]:
        return [self.shares.size]

    def levels(self) -> Floats | None:
        if self.rates is None:
            return None
        return np.column_stack([self.rates.reshape(len(self.rates), -1), self.later])

    def with_levels(self, levels: Floats) -> tuple[Part, Floats]:
        rates = levels[:, :-1].reshape(len(levels), self.n_types, -1)
        return replace(self, rates=rates, later=levels[:, -1]), np.zeros(len(levels))

    def mirrored(self, partners: Ints) -> Ints:
        bins = self.ages.size
        return np.append((partners[:, None] * bins + np.arange(bins)).ravel(), partners.size * bins)

    def roughness(self) -> Floats:
        steps = np.pad(np.kron(np.eye(self.n_types), steps_between(self.ages.size)), (0, 1))
        apart = np.eye(self.shares.size - 1, self.shares.size)
        apart[:, -1] = -1.0
        pull = _PULL / self.ages.size * apart.T @ apart
        return (self.smoothness or LEAST_SMOOTHNESS) * steps + pull

    def columns_at(self, types: Ints, ages: Floats) -> Ints:
        """Of the levels, so long after a last event of these types."""
        bins = np.searchsorted(self.ages, ages, "right")
        return np.where(bins < self.ages.size, types * self.ages.size + bins, self.shares.size - 1)

    def layers(self, events: Events, clock: Clock) -> list[Layer]:
        kept, lasts = _latest(events)
        passed = np.searchsorted(self.ages, lasts, "right")
        bins, owners = ranges(0 * passed, passed + 1)
        owners, ages = kept[owners], np.append(0.0, self.ages)[bins]
        # An event does not see itself, nor those that are tied with it.
        changes = np.maximum(
            events.times[owners] + ages, np.nextafter(events.times[owners], np.inf)
        )
        # Each sequence opens with no last event.
        runs = np.arange(events.n_sequences)
        firsts = np.searchsorted(events.sequences[owners], runs)
        cells = np.insert(self.columns_at(events.types[owners], ages), firsts, self.shares.size - 1)
        changes = np.insert(changes, firsts, -1e300)
        keys = np.insert(events.sequences[owners], firsts, runs) + 1j * changes
        _, starts, ends, own = events.windows
        windows, places, opening = changes_within(keys, own + 1j * starts, own + 1j * ends, events)
        begins = changes[places]
        begins[opening] = starts
        which = np.arange(self.shares.size, dtype=np.int32)[:, None]
        return [Layer(windows, begins, cells[places], which, np.ones(which.shape))]

    def usual(self) -> Floats:
        return self.shares

    def reported(self, clock: Clock) -> tuple[list[str], Floats]:
        ends = [clock.length(age) for age in self.ages]
        names = [f"up to {end} after type {j + 1}" for j in range(self.n_types) for end in ends]
        return [*names, "later"], np.eye(self.shares.size)

    def describe(self, clock: Clock) -> str:
        return f"last event's type and age ({self.ages.size} bins)"


def _shares(events: Events, ages: Floats) -> Floats:
    kept, lasts = _latest(events)
    edges, bins = np.append(0.0, ages), np.searchsorted(ages, lasts, "right")
    cells, shape = events.types[kept] * edges.size + bins, (events.n_types, edges.size)
    ended = np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
    spent = sum_by(cells, lasts - edges[bins], math.prod(shape)).reshape(shape)
    outlasted = np.cumsum(ended[:, :0:-1], axis=1)[:, ::-1]
    times = (spent[:, :-1] + outlasted * np.diff(edges)).ravel()
    times = np.append(times, max(events.duration - times.sum(), spent[:, -1].sum(), 1e-300))
    return times / times.sum()
