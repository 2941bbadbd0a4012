"""Events as the plain arrays that hot loops read, and their division into chunks."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import compiled, inline

_INFINITY_BITS = 0x7FF0000000000000


class Stream(NamedTuple):
    """Events in the windows of `data.gaps.Windows`.

    `heads[w]` is the first window of w's sequence: the state is cleared only there. `weights` is
    empty where every event weighs 1. `sensitivities` is empty, or holds the derivative of each log
    weight in the marks' exponent.
    """

    times: Floats
    types: Ints
    weights: Floats
    sensitivities: Floats
    bounds: Ints
    starts: Floats
    ends: Floats
    heads: Ints


@inline
def weight_of(weights: Floats, event: int | np.uint64) -> float:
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
def window_of(bounds: Ints, event: int) -> int:
    return first_from(bounds, 0, bounds.size, event + 1) - 1


@inline
def is_shut(edges: Floats, time: float) -> bool:
    """Whether the time lies in one of the gaps that have these ascending edges."""
    return first_from(edges, 0, edges.size, time) & 1 == 1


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


@compiled
def interval_statistics(stream: Stream) -> tuple[int, float]:
    """The number of events tied with the one before, and the least interval."""
    tied, least = 0, _INFINITY_BITS
    for s in range(stream.starts.size):
        times = stream.times[stream.bounds[s] : stream.bounds[s + 1]]
        later = times[1:]
        for n in range(later.size):
            # Positive floats order as their bits do, and an integer minimum vectorises.
            gap = int(np.float64(later[n] - times[n]).view(np.int64))
            tied += gap <= 0
            least = min(least, gap if gap > 0 else _INFINITY_BITS)
    return tied, np.int64(least).view(np.float64)


def longest_delay(stream: Stream) -> float:
    """From the first event or the start of any sequence to its end."""
    firsts, filled = stream.starts.copy(), stream.bounds[:-1] < stream.bounds[1:]
    firsts[filled] = np.minimum(firsts[filled], stream.times[stream.bounds[:-1][filled]])
    return float((stream.ends - firsts[stream.heads]).max())


@compiled
def _add_weights(stream: Stream, totals: Floats) -> None:
    for w in range(stream.starts.size):
        stop = stream.bounds[w + 1]
        for n in range(first_from(stream.times, stream.bounds[w], stop, stream.starts[w]), stop):
            j, weight = np.uint32(stream.types[n]), stream.weights[n]
            totals[0, j] += weight
            if stream.sensitivities.size:
                totals[1, j] += weight * stream.sensitivities[n]
                totals[2, j] += weight * stream.sensitivities[n] ** 2


def total_weights(stream: Stream, counts: Ints) -> Floats:
    """The weight of each type's events in the windows; and times the sensitivity, and its
    square."""
    totals = np.zeros((3, counts.size))
    if stream.weights.size:
        _add_weights(stream, totals)
    else:
        totals[0] = counts
    return totals


def lead_in(stream: Stream) -> float:
    """The time in sequences' first windows that comes before any of their events."""
    firsts = np.flatnonzero(stream.heads == np.arange(stream.heads.size))
    filled, until = stream.bounds[firsts] < stream.bounds[firsts + 1], stream.ends[firsts]
    until[filled] = np.minimum(until[filled], stream.times[stream.bounds[firsts[filled]]])
    return float(np.maximum(until - stream.starts[firsts], 0.0).sum())
