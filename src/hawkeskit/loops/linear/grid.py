"""The state at chosen events for many decays at once, which is what a search over decays reads."""

import numpy as np
from numpy.typing import NDArray

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import borrowing, compiled, fade, flushed
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import WIDTH, add_to, load, store
from hawkeskit.loops.gram import on_cache_line
from hawkeskit.loops.stream import Stream, first_from, weight_of

# Past this many e-foldings a trace is lost in float32.
_REACH = 40.0


@compiled
def thin(stream: Stream, shares: Floats, room: int) -> Ints:
    """About `shares[i]` of the scored events of each type i, evenly spread in time.

    Steps of the golden ratio cannot fall in step with a pattern in the data, as a stride can.
    """
    chosen = np.empty(room, np.int64)
    phases = np.zeros(shares.size, np.uint32)
    count = 0
    for s in range(stream.starts.size):
        high = stream.bounds[s + 1]
        for n in range(first_from(stream.times, stream.bounds[s], high, stream.starts[s]), high):
            i = np.uint32(stream.types[n])
            if phases[i] < shares[i] * 4294967296.0 and count < room:
                chosen[count] = n
                count += 1
            phases[i] += np.uint32(2654435769)
    return chosen[:count]


@borrowing
def _advance(
    stream: Stream,
    decays: Floats,
    reach: float,
    state: Floats,
    lumps: Floats,
    factors: Floats,
    event: int,
    stop: int,
    then: float,
    now: float,
) -> int:
    """`recursion.advance` for whole vectors of decays. `lumps` and `factors` are scratch."""
    for g in stride(0, decays.size, WIDTH):
        factor = fade(load(decays, g) * (now - then))
        for at in stride(g, state.size, decays.size):
            store(state, at, flushed(load(state, at) * factor))
    if event < stop and now - stream.times[event] > reach:
        event = first_from(stream.times, event, stop, now - reach)
    while event < stop and stream.times[event] < now:
        # Events whose delays agree within 15% share a factor, and those of a type act at their
        # mean. That errs by under 0.1% of an event's weight.
        first, until, centre = event, now - 0.85 * (now - stream.times[event]), 0.0
        while event < stop and stream.times[event] <= until:
            source, weight = np.uint32(stream.types[event]), weight_of(stream.weights, event)
            lumps[source, 0] += weight
            lumps[source, 1] += weight * (now - stream.times[event])
            centre += now - stream.times[event]
            event += 1
        centre /= event - first
        for g in stride(0, decays.size, WIDTH):
            store(factors, g, fade(load(decays, g) * centre))
        many = event - first > len(state)
        for k in range(len(state) if many else event - first):
            source = np.uint32(k if many else stream.types[first + k])
            weight, moment = lumps[source, 0], lumps[source, 1]
            if weight > 0:
                for g in stride(0, decays.size, WIDTH):
                    more = load(decays, g) * (moment / weight - centre)
                    trace = load(factors, g) * ((more * 0.5 - 1.0) * more + 1.0)
                    add_to(state, source * decays.size + g, trace * weight)
                lumps[source, 0] = lumps[source, 1] = 0.0
    return event


@compiled
def grid_rows(
    stream: Stream, decays: Floats, reads: Ints, places: Ints, rows: NDArray[np.float32]
) -> Floats:
    """Write the state at event `reads[r]` to `rows[places[r]]`, shape (types, decays).

    Returns the state at the windows' starts less that at their ends, which with each type's
    total weight makes its exposure.
    """
    n_types, lanes = rows.shape[1], (decays.size + WIDTH - 1) // WIDTH * WIDTH
    state = on_cache_line(n_types * lanes).reshape((n_types, lanes))
    edges, rates, reach = np.zeros((n_types, decays.size)), on_cache_line(lanes), 0.0
    for g in range(lanes):
        rates[g] = decays[min(g, decays.size - 1)]
        reach = max(reach, _REACH / rates[g])
    work = rates, reach, state, np.zeros((n_types, 2)), on_cache_line(lanes)
    r, then = 0, -np.inf
    for s in range(stream.starts.size):
        event, stop, start = stream.bounds[s], stream.bounds[s + 1], stream.starts[s]
        then = then if stream.heads[s] < s else -np.inf
        event, then = _advance(stream, *work, event, stop, then, start), start
        for j in range(n_types):
            for g in range(decays.size):
                edges[j, g] += state[j, g]
        while r < reads.size and reads[r] < stop:
            now, place = stream.times[reads[r]], np.uint64(places[r])
            event, then = _advance(stream, *work, event, stop, then, now), now
            for j in range(n_types):
                for g in range(decays.size):
                    rows[place, j, g] = state[j, g]
            r += 1
        event = _advance(stream, *work, event, stop, then, stream.ends[s])
        for n in range(event, stop):
            for g in range(decays.size):
                state[stream.types[n], g] += weight_of(stream.weights, n)
        for j in range(n_types):
            for g in range(decays.size):
                edges[j, g] -= state[j, g]
        then = stream.ends[s]
    return edges
