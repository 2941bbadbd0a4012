"""Counts of pairs of events, by their types and the delay between them."""

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import compiled
from hawkeskit.loops.stream import Stream, first_from


@compiled
def count_pairs(
    stream: Stream, edges: Floats, rows: Ints, columns: Ints, counts: Floats, seen: Floats
) -> None:
    """Add to `counts[rows[i], b, columns[j]]` each type-i event that follows a type-j event in one
    window by a delay in (edges[b], edges[b + 1]]. A negative row leaves a type out, and so does the
    last column. `seen[row, b]` sums how much of that bin each event's window holds."""
    times, types, bins = stream.times, stream.types, edges.size - 1
    for w in range(stream.starts.size):
        start, stop = stream.starts[w], stream.bounds[w + 1]
        first = first_from(times, stream.bounds[w], stop, start)
        # Events before `passed[b]` are older than edge b, and `inside` counts each bin's.
        passed = np.full(edges.size, first)
        inside = np.zeros((bins + 2, counts.shape[2]))
        for event in range(first, stop):
            row, now = rows[types[event]], times[event]
            if row < 0:
                continue
            for b in range(edges.size):
                while now - times[passed[b]] > edges[b]:
                    inside[b, columns[types[passed[b]]]] -= 1
                    inside[b + 1, columns[types[passed[b]]]] += 1
                    passed[b] += 1
            for b in range(bins):
                seen[row, b] += max(min(now - start, edges[b + 1]) - edges[b], 0.0)
                if 8 * (passed[b] - passed[b + 1]) < counts.shape[2]:
                    for earlier in range(passed[b + 1], passed[b]):
                        counts[row, b, columns[types[earlier]]] += 1
                else:
                    for column in range(counts.shape[2]):
                        counts[row, b, column] += inside[b + 1, column]
