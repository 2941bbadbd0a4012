"""The state at chosen events for many decays at once, which is what a search over decays reads."""

import numpy as np
from numpy.typing import NDArray

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import compiled, fade, flushed, helper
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


@helper
def _advance(
    stream: Stream,
    decays: Floats,
    reach: float,
    state: Floats,
    lumps: Floats,
    event: int,
    stop: int,
    then: float,
    now: float,
) -> int:
    """`scan.advance` for many decays. The state's last row and `lumps` are scratch."""
    scratch = state.shape[0] - 1
    for g in range(decays.size):
        state[scratch, g] = fade(decays[g] * (now - then))
    for j in range(scratch):
        for g in range(decays.size):
            state[j, g] = flushed(state[j, g] * state[scratch, g])
    if event < stop and now - stream.times[event] > reach:
        event = first_from(stream.times, event, stop, now - reach)
    while event < stop and stream.times[event] < now:
        # Events of a type whose delays agree within 15% act at their mean, erring under 0.1%.
        first, until = event, now - 0.85 * (now - stream.times[event])
        while event < stop and stream.times[event] <= until:
            source, weight = np.uint32(stream.types[event]), weight_of(stream.weights, event)
            lumps[source, 0] += weight
            lumps[source, 1] += weight * (now - stream.times[event])
            event += 1
        many = event - first > scratch
        for k in range(scratch if many else event - first):
            source = np.uint32(k if many else stream.types[first + k])
            weight, moment = lumps[source, 0], lumps[source, 1]
            if weight > 0:
                delay = moment / weight
                for g in range(decays.size):
                    state[source, g] += weight * fade(decays[g] * delay)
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
    n_types = rows.shape[1]
    state = np.zeros((n_types + 1, decays.size))
    edges = np.zeros((n_types, decays.size))
    lumps = np.zeros((n_types, 2))
    r = 0
    reach = 0.0
    then = -np.inf
    for g in range(decays.size):
        reach = max(reach, _REACH / decays[g])
    for s in range(stream.starts.size):
        event, stop, start = stream.bounds[s], stream.bounds[s + 1], stream.starts[s]
        then = then if stream.heads[s] < s else -np.inf
        event, then = _advance(stream, decays, reach, state, lumps, event, stop, then, start), start
        for j in range(n_types):
            for g in range(decays.size):
                edges[j, g] += state[j, g]
        while r < reads.size and reads[r] < stop:
            event = _advance(
                stream, decays, reach, state, lumps, event, stop, then, stream.times[reads[r]]
            )
            then, place = stream.times[reads[r]], np.uint64(places[r])
            for j in range(n_types):
                for g in range(decays.size):
                    rows[place, j, g] = state[j, g]
            r += 1
        event = _advance(stream, decays, reach, state, lumps, event, stop, then, stream.ends[s])
        for n in range(event, stop):
            for g in range(decays.size):
                state[stream.types[n], g] += weight_of(stream.weights, n)
        for j in range(n_types):
            for g in range(decays.size):
                edges[j, g] -= state[j, g]
        then = stream.ends[s]
    return edges
