"""Events cut into blocks that are nearly independent: runs of sequences, or stretches of time."""

from itertools import pairwise

import numpy as np
from scipy.special import ndtri, stdtrit

from hawkeskit.arrays import Ints
from hawkeskit.data.events import Events
from hawkeskit.engines.arrays import stream_of
from hawkeskit.loops.stream import between_instants

# With this many sequences none is cut, so what is common to one of them counts in full.
_WHOLE_SEQUENCES = 15


def block_edges(events: Events, count: int) -> Ints:
    """Indices of events, for up to this many blocks of about equal size."""
    size = events.times.size
    scored = np.arange(size)[events.scored()]
    edges = np.append(scored[np.arange(count) * scored.size // count], size)
    edges[0] = 0
    if events.n_sequences >= _WHOLE_SEQUENCES:
        return np.unique(events.bounds[np.searchsorted(events.bounds, edges)])
    return between_instants(stream_of(events), edges)


def blocks(events: Events, count: int, memory: float) -> list[Events]:
    """Together they have the same windows. Each keeps as history what lies within `memory`."""
    times, bounds, found = events.times, events.bounds, []
    first, since = 0, -np.inf
    for low, high in pairwise(block_edges(events, count).tolist()):
        last = int(np.searchsorted(bounds, high, "right")) - 2
        inside = bounds[last + 1] < high
        until, last = (times[high], last + 1) if inside else (np.inf, last)
        low = bounds[first] + np.searchsorted(times[bounds[first] : low], since - memory)
        own = events.observation.of_sequences(np.arange(first, last + 1)).cut(since, until)
        edges = np.clip(bounds[first : last + 2], low, high) - low
        found.append(events.replaced(slice(low, high), bounds=edges, observation=own))
        first, since = (last, until) if inside else (last + 1, -np.inf)
    return found


def block_widening(count: int) -> float:
    """The factor on deviations from so many blocks. Few give a rough variance, and Student's
    quantile pays for that."""
    return float(np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.975) / ndtri(0.975))
