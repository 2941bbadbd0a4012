"""One value for each event: what earlier events add to its intensity and to its rescaled gap."""

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.loops.compiling.jit import compiled, fade, flushed, inline
from hawkeskit.loops.linear.sums import dot
from hawkeskit.loops.recursion import Bank, Opening, add_scaled, advance, clear, take_in
from hawkeskit.loops.stream import Stream, first_from, weight_of, window_of
from hawkeskit.loops.timeline import Timeline, baseline_in, piece_at


@compiled
def dense_rows(
    stream: Stream, bank: Bank, work: Floats, then: float, first: int, weights: Floats, out: Floats
) -> None:
    """Add to `out[0]` each scored event's excitation, and to `out[1]` that excitation's integral
    over all windows until then, for the targets from `first` on.

    `weights[b, 0]` reads target b's excitation from the state, and `weights[b, 1]` the mass that
    is still to come. `work[0]` is the state at `then`, and `work[1]` zeros, in which all that comes
    in is summed.
    """
    times, state, opened = stream.times, work[0], work[1]
    size, taken, row = state.size, 0, 0
    for w in range(stream.starts.size):
        start, end, stop = stream.starts[w], stream.ends[w], stream.bounds[w + 1]
        if 0 < stream.heads[w] == w:
            clear(state)
            taken, then = stream.bounds[w], -np.inf
        scored = first_from(times, stream.bounds[w], stop, start)
        taken, then = advance(stream, bank, state, taken, stop, then, start), start
        add_scaled(opened, 1.0, state)
        for event in range(scored, stop + 1):
            b = np.int64(stream.types[event]) - first if event < stop else 0
            if 0 <= b < weights.shape[0]:
                now = times[event] if event < stop else end
                counted = taken
                taken, then = advance(stream, bank, state, taken, stop, then, now), now
                for earlier in range(counted, taken):
                    take_in(stream, bank, opened, earlier, 0.0, 0.0)
                if event < stop:
                    out[0, row] += dot(weights, 2 * b * size, state, 0, size)
                    out[1, row] += dot(weights, (2 * b + 1) * size, opened, 0, size)
                    out[1, row] -= dot(weights, (2 * b + 1) * size, state, 0, size)
            row += event < stop
        add_scaled(opened, -1.0, state)


@inline
def _settle(own: Floats, j: int | np.uint32, decay: float, start: float, now: float) -> None:
    """Bring type j's own state (level, waiting weight, time, mass spent in windows) up to now."""
    if now > own[j, 2]:
        held, unseen = own[j, 0] + own[j, 1], max(min(start, now) - own[j, 2], 0.0)
        level = held * fade(decay * (now - own[j, 2]))
        own[j, 3] += held * fade(decay * unseen) - level if held > 0 else 0.0
        own[j, 0], own[j, 1], own[j, 2] = level, 0.0, now


@compiled
def factor_rows(
    stream: Stream,
    u: Floats,
    v: Floats,
    diagonal: Floats,
    decay: float,
    opening: Opening,
    out: Floats,
) -> None:
    """`dense_rows` for one scale of a low-rank model. `diagonal` may be empty."""
    times, types, rank = stream.times, stream.types, u.shape[1]
    state, spent, own = np.zeros(rank), np.zeros(rank), np.zeros((diagonal.size, 4))
    row, taken, (then, before) = 0, 0, opening
    for j in range(before.size):
        for r in range(rank):
            state[r] += before[j] * v[j, r]
    for j in range(diagonal.size):
        own[j, 0], own[j, 2] = before[j], then
    for w in range(stream.starts.size):
        low, high, start = stream.bounds[w], stream.bounds[w + 1], stream.starts[w]
        for n in range(low, high + 1):
            now = times[n] if n < high else stream.ends[w]
            if now > then:
                for m in range(taken, n):
                    j, weight = int(types[m]), weight_of(stream.weights, m)
                    for r in range(rank):
                        state[r] += weight * v[j, r]
                factor = fade(decay * (now - then))
                seen = (1.0 if then >= start else fade(decay * (min(start, now) - then))) - factor
                for r in range(rank):
                    spent[r] += seen * state[r]
                    state[r] = flushed(factor * state[r])
                taken, then = n, now
            if n == high:
                break
            i = np.uint32(types[n])
            excited = total = 0.0
            for r in range(rank):
                excited += u[i, r] * state[r]
                total += u[i, r] * spent[r]
            if own.size:
                _settle(own, i, decay, start, now)
                own[i, 1] += weight_of(stream.weights, n)
                excited, total = excited + diagonal[i] * own[i, 0], total + diagonal[i] * own[i, 3]
            if now >= start:
                out[0, row] += decay * excited
                out[1, row] += total
                row += 1
        last = w + 1 == stream.starts.size or stream.heads[w + 1] == w + 1
        whole = stream.heads[w] == w
        for k in range(own.shape[0] and (high - low if whole else own.shape[0])):
            i = np.uint32(types[low + k] if whole else k)
            _settle(own, i, decay, start, stream.ends[w])
            if last:
                own[i, 0], own[i, 1], own[i, 2] = 0.0, 0.0, -np.inf
        if last:
            taken, then = high, -np.inf
            for r in range(rank):
                state[r] = 0.0


@compiled
def since_last(types: Ints, reached: Floats, n_types: int) -> None:
    """Turn each type's running integral into its steps from event to event, in place."""
    before = np.zeros(n_types)
    for n in range(types.size):
        i = np.uint32(types[n])
        reached[n], before[i] = max(reached[n] - before[i], 0.0), reached[n]


@compiled
def in_order_of_type(types: Ints, values: Floats, counts: Ints) -> Floats:
    """A sort that reads and writes each run straight through, so its time stays linear."""
    out, places = np.empty(values.size), np.zeros(counts.size, np.int64)
    for j in range(1, counts.size):
        places[j] = places[j - 1] + counts[j - 1]
    for n in range(values.size):
        i = np.uint32(types[n])
        out[places[i]] = values[n]
        places[i] += 1
    return out


@compiled
def add_baselines(stream: Stream, timeline: Timeline, levels: Floats, out: Floats) -> None:
    """Set `out[2]` to each scored event's baseline, and add it and its integral to `out[:2]`."""
    passed = np.zeros(timeline.columns)
    piece = 0
    row = 0
    for w in range(stream.starts.size):
        stop = stream.bounds[w + 1]
        for n in range(first_from(stream.times, stream.bounds[w], stop, stream.starts[w]), stop):
            now, i = stream.times[n], np.uint32(stream.types[n])
            before, piece = piece, piece_at(timeline, piece, w, now)
            for over in range(before, piece):
                for k in range(timeline.which.shape[1]):
                    amount = timeline.value[over, k] * timeline.lengths[over]
                    passed[timeline.which[over, k]] += amount
            rate = baseline_in(timeline, piece, levels, i)
            integral = rate * (now - timeline.begins[piece])
            for c in range(passed.size):
                integral += levels[i, c] * passed[c]
            out[0, row], out[1, row], out[2, row] = out[0, row] + rate, out[1, row] + integral, rate
            row += 1


@compiled
def states_at_events(stream: Stream, bank: Bank, state: Floats, chosen: Ints, out: Array) -> None:
    """The last row of the state just before each of these ascending events."""
    taken, then = 0, -np.inf
    for q, event in enumerate(chosen):
        first = stream.bounds[stream.heads[window_of(stream.bounds, event)]]
        if first > taken or not q:
            clear(state)
            taken, then = first, -np.inf
        now = stream.times[event]
        taken, then = advance(stream, bank, state, taken, event, then, now), now
        for lane in range(out.shape[1]):
            out[q, lane] = state[-1, lane]
