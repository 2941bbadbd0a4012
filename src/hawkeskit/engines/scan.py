"""The recursion: the past as one decaying state for each type.

`state[p, j]` is the sum of `weight * x**p * exp(-x)` over earlier events of type j, where x is
decay * delay. Row 0 gives intensities. Rows 1 and 2, where present, give derivatives in the decay.
"""

import math

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.engines.compiled import HORIZON, TINY, fade, flushed, inline, kernel
from hawkeskit.engines.stream import Stream, first_from, sequence_of, weight_of
from hawkeskit.work import in_order


@inline
def age(state: Floats, x: float, factor: float) -> None:
    """Move the state on by x e-foldings, where `factor` is exp(-x)."""
    if state.shape[0] == 1:
        for j in range(state.shape[1]):
            state[0, j] = flushed(state[0, j] * factor)
    else:
        for j in range(state.shape[1]):
            level, first, second = state[0, j], state[1, j], state[2, j]
            kept = factor if level * factor > TINY else 0.0
            state[0, j] = kept * level
            state[1, j] = kept * (first + x * level)
            state[2, j] = kept * (second + x * (2 * first + x * level))


@inline
def advance(
    stream: Stream, decay: float, state: Floats, event: int, stop: int, then: float, now: float
) -> int:
    """Move the state from `then` to `now`, taking in events from `event` on that precede `now`.

    Events at `now` stay outside, so ties never excite each other. Returns the next event.
    """
    x = min(decay * (now - then), HORIZON)
    factor = fade(x)
    age(state, x, factor)
    while event < stop and stream.times[event] < now:
        if stream.times[event] != then:
            then = stream.times[event]
            x = min(decay * (now - then), HORIZON)
            factor = fade(x)
        source = np.uint32(stream.types[event])
        trace = weight_of(stream.weights, event) * factor
        state[0, source] += trace
        if state.shape[0] > 1:
            state[1, source] += trace * x
            state[2, source] += trace * x * x
        event += 1
    return event


@kernel
def _summarise(stream: Stream, decay: float, low: int, high: int, state: Floats) -> None:
    """The state that events [low, high) leave at the time of event `high`."""
    now = stream.times[high]
    low = max(low, stream.bounds[sequence_of(stream.bounds, high)])
    low = first_from(stream.times, low, high, now - HORIZON / decay)
    advance(stream, decay, state, low, high, now, now)


@kernel
def _join(stream: Stream, decay: float, edges: Ints, states: Floats) -> None:
    """Add to each chunk's summary what earlier chunks of its sequence left."""
    earlier: Floats = np.empty((states.shape[1], states.shape[2]))
    for c in range(1, states.shape[0]):
        if stream.bounds[sequence_of(stream.bounds, edges[c])] <= edges[c - 1]:
            x = min(decay * (stream.times[edges[c]] - stream.times[edges[c - 1]]), HORIZON)
            for p in range(earlier.shape[0]):
                for j in range(earlier.shape[1]):
                    earlier[p, j] = states[c - 1, p, j]
            age(earlier, x, fade(x))
            for p in range(earlier.shape[0]):
                for j in range(earlier.shape[1]):
                    states[c, p, j] += earlier[p, j]


def carries(stream: Stream, decay: float, edges: Ints, moments: int, n_types: int) -> Floats:
    """The state at the first event of each chunk, shape (chunks, moments, types)."""
    states = np.zeros((edges.size - 1, moments, n_types))
    if edges.size > 2:
        remembered = min(1.0, HORIZON * edges.size / decay / (stream.ends - stream.starts).max())

        def summarise(c: int) -> None:
            _summarise(stream, decay, edges[c - 1], edges[c], states[c])

        list(in_order(summarise, range(1, edges.size - 1), 4 * remembered * stream.times.size))
        _join(stream, decay, edges, states)
    return states


@kernel
def states_at(stream: Stream, decay: float, sequence: int, at: Floats, out: Floats) -> None:
    """Row 0 of the state just before each of the ascending times `at`. Decay 0 counts events."""
    state = np.zeros((1, out.shape[1]))
    event, stop = stream.bounds[sequence], stream.bounds[sequence + 1]
    for q in range(at.size):
        event = advance(stream, decay, state, event, stop, at[max(q - 1, 0)], at[q])
        for j in range(out.shape[1]):
            out[q, j] = state[0, j]


@kernel
def exposure(stream: Stream, decay: float, totals: Floats) -> Floats:
    """The kernel's mass inside the windows, summed over the events of each type.

    Rows 1 and 2 are its first and second derivatives in log(decay). `totals` is each type's
    weight in the windows. Only events near an edge of a window have to be visited.
    """
    out = np.zeros((3, totals.size))
    visited = np.zeros(totals.size)
    for s in range(stream.starts.size):
        low, high = stream.bounds[s], stream.bounds[s + 1]
        start, end = stream.starts[s], stream.ends[s]
        scored = first_from(stream.times, low, high, start)
        for n in range(first_from(stream.times, low, scored, start - HORIZON / decay), scored):
            j = stream.types[n]
            x, y = decay * (start - stream.times[n]), decay * (end - stream.times[n])
            at_start = weight_of(stream.weights, n) * fade(x)
            at_end = weight_of(stream.weights, n) * fade(y)
            out[0, j] -= at_start * math.expm1(-decay * (end - start))
            out[1, j] += y * at_end - x * at_start
            out[2, j] += y * (1 - y) * at_end - x * (1 - x) * at_start
        for n in range(first_from(stream.times, scored, high, end - 45 / decay), high):
            j, weight = stream.types[n], weight_of(stream.weights, n)
            y = decay * (end - stream.times[n])
            left = fade(y)
            visited[j] += weight
            out[0, j] += weight * (1 - left if y > 1e-3 else -math.expm1(-y))
            out[1, j] += weight * y * left
            out[2, j] += weight * y * (1 - y) * left
    for j in range(totals.size):
        out[0, j] += max(totals[j] - visited[j], 0.0)
    return out
