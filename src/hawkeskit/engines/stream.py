"""Events as the plain arrays that hot loops read, and their division into chunks."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints, frozen
from hawkeskit.data.events import Events
from hawkeskit.engines.compiled import inline, kernel

_INFINITY_BITS = 0x7FF0000000000000
_NO_WEIGHTS = frozen(np.empty(0))


class Stream(NamedTuple):
    """See `Events` for the fields. `weights` is empty where every event weighs 1."""

    times: Floats
    types: Ints
    weights: Floats
    bounds: Ints
    starts: Floats
    ends: Floats


def stream_of(events: Events) -> Stream:
    weights = _NO_WEIGHTS if events.weights is None else events.weights
    return Stream(events.times, events.types, weights, events.bounds, events.starts, events.ends)


@inline
def weight_of(weights: Floats, event: int) -> float:
    return weights[event] if weights.size else 1.0


@inline
def first_from(values: Floats | Ints, low: int, high: int, value: float) -> int:
    """The first index in [low, high) whose value is `value` or more; `high` if there is none."""
    while low < high:
        middle = (low + high) // 2
        if values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def sequence_of(bounds: Ints, event: int) -> int:
    return first_from(bounds, 0, bounds.size, event + 1) - 1


def chunk_edges(stream: Stream, ns_per_event: float, least: int = 1) -> Ints:
    """Where to cut the events. Only the data decides, so any number of threads gives one result.

    A chunk is long enough to be worth a thread and short enough for Ctrl-C, holds `least`
    events or more, and never ends inside a group of tied events.
    """
    total = stream.times.size
    size = max(min(max(total / 32, 1e6 / ns_per_event), 2e8 / ns_per_event), least)
    count = 2 * round(total / size / 2)
    if count < 2:
        return np.array([0, total])
    return between_instants(stream, np.arange(count + 1) * total // count)


def between_instants(stream: Stream, edges: Ints) -> Ints:
    """Move each inner edge back to the first of the events tied with it."""
    for at in range(1, edges.size - 1):
        low = stream.bounds[np.searchsorted(stream.bounds, edges[at], "right") - 1]
        edges[at] = low + np.searchsorted(stream.times[low : edges[at]], stream.times[edges[at]])
    return np.unique(edges)


@kernel
def gap_statistics(stream: Stream) -> tuple[int, float, float]:
    """The number of events tied with the one before, the least gap, and the longest sequence."""
    tied, least, longest = 0, _INFINITY_BITS, 0.0
    for s in range(stream.starts.size):
        times = stream.times[stream.bounds[s] : stream.bounds[s + 1]]
        later = times[1:]
        for n in range(later.size):
            # Positive floats order as their bits do, and an integer minimum vectorises.
            gap = int(np.float64(later[n] - times[n]).view(np.int64))
            tied += gap <= 0
            least = min(least, gap if gap > 0 else _INFINITY_BITS)
        first = min(times[0], stream.starts[s]) if times.size else stream.starts[s]
        longest = max(longest, stream.ends[s] - first)
    return tied, np.int64(least).view(np.float64), longest


def total_weights(events: Events) -> Floats:
    """The weight of each type's events in the windows."""
    if events.weights is None:
        return events.counts.astype(np.float64)
    scored = events.times >= events.starts[events.sequences]
    return np.bincount(events.types, events.weights * scored, events.n_types).astype(np.float64)
