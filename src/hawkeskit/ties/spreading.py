"""Moving events within their ticks, or merging those that are alike."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.assembly import time_order
from hawkeskit.data.events import Events
from hawkeskit.data.labels import Labels
from hawkeskit.loops.hashing import combine

_BLOCK = 1 << 18


def in_time_order(events: Events) -> Events:
    runs = events.sequences if events.n_sequences > 1 else None
    order = time_order(events.times, events.types, runs)
    return events if order is None else events.replaced(order)


def as_stamped(events: Events) -> Events:
    """Events that were only counted, each at the start of its period."""
    if events.periods is None:
        return events
    first, length = events.periods
    times = first + np.floor((events.times - first) / length) * length
    return in_time_order(events.replaced(times=times, periods=None))


def repeated(events: Events) -> Array:
    """Whether each event has the time, type and sequence of the one before."""
    same = (events.times[1:] == events.times[:-1]) & (events.types[1:] == events.types[:-1])
    same = np.concatenate([[False], same, [False]])
    same[events.bounds] = False
    return same[:-1]


class Origins(NamedTuple):
    """For the sequences of a piece: their codes among all, and the times of their first events."""

    codes: Ints
    firsts: Floats


def ends_after(ends: Floats, lasts: Floats, tick: float) -> Floats:
    """A window that ends on its last event's tick takes in the whole of that tick."""
    return np.where(lasts > ends - 1e-6 * tick, lasts + tick, ends)


def spread(
    events: Events, tick: float, seed: int, unmoved: Labels = (), origins: Origins | None = None
) -> tuple[Events, Floats]:
    """Each event moved uniformly within the tick that begins at its time, but in its old place
    in the order; and how far it may move. The `unmoved` types stay as they are.
    The draw is a hash of the event and the seed, so row order and units do not change it.
    Ticks count from each sequence's first event, which `origins` gives for a piece.
    """
    if not events.times.size:
        return events, events.times
    own_firsts = events.times[np.minimum(events.bounds[:-1], events.times.size - 1)]
    codes, first_times = origins or (np.arange(events.n_sequences), own_firsts)
    lasts = events.times[np.maximum(events.bounds[1:] - 1, 0)]
    ends = ends_after(events.ends, np.where(np.diff(events.bounds) > 0, lasts, np.nan), tick)
    repeats, (times, room) = repeated(events), np.empty((2, events.times.size))
    edges = np.append(events.gaps.ravel(), np.inf)
    first_of_kind = 0
    fixed = {str(label) for label in unmoved}
    reach = np.array([0.0 if str(label) in fixed else tick for label in events.labels])
    for low in range(0, times.size, _BLOCK):
        rows = np.arange(low, min(low + _BLOCK, times.size))
        run, given = np.searchsorted(events.bounds, rows, "right") - 1, events.times[rows]
        firsts = np.maximum.accumulate(np.where(repeats[rows], first_of_kind, rows))
        first_of_kind = firsts[-1]
        ticks = np.rint((given - first_times[run]) / tick) % 2.0**62
        bits = np.full(rows.size, seed % 2**64, np.uint64)
        for field in (codes[run], ticks, events.types[rows], rows - firsts):
            bits = combine(bits, field.astype(np.uint64))
        # History stays history, and nothing leaves the window.
        limit = np.where(given < events.starts[run], events.starts[run], ends[run])
        if events.gaps.size:  # nor does anything enter or leave a gap
            after = np.searchsorted(edges, given)
            limit = np.minimum(limit, edges[after + (edges[after] == given) * (after % 2)])
        room[rows] = np.clip(np.nextafter(limit, -np.inf) - given, 0.0, reach[events.types[rows]])
        times[rows] = np.minimum(given + bits / 2.0**64 * room[rows], given + room[rows])
    return events.replaced(times=times, ends=ends), room


def merge(events: Events) -> Events:
    """One event for each type at each instant, weighing as much as those it stands for."""
    firsts = np.flatnonzero(~repeated(events))
    weights = np.ones(events.times.size) if events.weights is None else events.weights
    bounds = np.searchsorted(firsts, events.bounds)
    return events.replaced(firsts, weights=np.add.reduceat(weights, firsts), bounds=bounds)


def intervals_before(events: Events) -> Floats:
    """Infinite for the first event of a sequence."""
    gaps = np.diff(events.times, prepend=-np.inf)
    gaps[events.bounds[:-1][events.bounds[:-1] < gaps.size]] = np.inf
    return gaps


def as_batches(events: Events, reach: float) -> tuple[Events, Ints]:
    """One event for each type in each run of events that are no more than `reach` apart, at the
    run's first time; and the number that each stands for."""
    opens = intervals_before(events) > reach
    firsts = np.maximum.accumulate(np.where(opens, np.arange(opens.size), 0))
    tied = in_time_order(events.replaced(times=events.times[firsts], parents=None))
    kept = ~repeated(tied)
    return tied.only(kept), np.diff(np.flatnonzero(np.append(kept, True)))
