"""Metropolis steps that move events within their ticks, under one exponential kernel."""

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.draws import uniform
from hawkeskit.loops.compiling.jit import compiled, fade, greatest, inline
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import WIDTH, Vector, add_to, filled, if_less, load, store

# A move is weighed against the events up to this many e-foldings later.
REACH = 7.0
_TRIES = 2


@inline
def _changes(times: Floats, at: int, new: tuple[float, float], old: tuple[float, float]) -> Vector:
    """In what an event leaves at these times, once it moves. Each place is a time and a height."""
    later = load(times, at)
    return if_less(new[0], later, new[1], 0.0) - if_less(old[0], later, old[1], 0.0)


@inline
def _sequence_of(runs: Ints, event: int) -> int:
    return max(runs[event], -1 - runs[event])


@compiled
def offer_moves(
    rng: np.random.Generator,
    given: tuple[Floats, Floats, Ints, Floats, Ints],
    baseline: Floats,
    jumps: Floats,
    decay: float,
    low: int,
    high: int,
    times: Floats,
) -> None:
    """Offer new times to the events [low, high), among all that bear on them.

    `given` is each event's tick, room to move, type and weight, and its sequence, or -1 - that if
    it is not scored. `times` has room for one more vector.
    """
    floors, room, types, weights, runs = given
    count, size = baseline.size, floors.size
    rates, fades = np.ones(size + WIDTH), np.zeros(size + WIDTH)
    # What each event of the tick leaves at the tick's start; and one event's effect on the others.
    heights, effects = np.zeros(size + WIDTH), np.zeros(size + WIDTH)
    state, lanes = np.zeros(count), np.empty(WIDTH)
    # The first sweep only finds the intensities.
    for tries in (0, _TRIES):
        a = 0
        while a < (high if tries else size):
            run, b = _sequence_of(runs, a), a
            while b < size and floors[b] == floors[a] and _sequence_of(runs, b) == run:
                b += 1
            stop, limit = b, floors[a] + room[a] + REACH / decay
            while (
                tries and stop < size and floors[stop] < limit and _sequence_of(runs, stop) == run
            ):
                stop += 1
            for m in stride(a, stop, WIDTH):
                store(fades, m, fade(greatest((load(times, m) - floors[a]) * decay, 0.0)))
            for m in stride(a, b, 1):
                heights[m] = weights[m] / fades[m]
            for n in stride(a, b, 1):
                i, earlier = np.uint32(types[n]), 0.0
                for j in stride(0, count, 1):
                    earlier += jumps[j, i] * state[j]
                offers = tries if low <= n < high else 0
                for m in stride(a, stop if offers else a, 1):
                    effects[m] = jumps[i, np.uint32(types[m])] * fades[m] if runs[m] >= 0 else 0.0
                store(effects, stop, filled(0.0))
                effects[n] = 0.0
                for attempt in stride(0, 1 + offers, 1):
                    time = floors[n] + room[n] * uniform(rng) if attempt else times[n]
                    own = fade(decay * (time - floors[a])) if attempt else fades[n]
                    within = 0.0
                    for m in stride(a, b, 1):
                        effect = jumps[np.uint32(types[m]), i] * heights[m]
                        within += if_less(times[m], time, effect * (m != n), 0.0)
                    rate = baseline[i] + own * (earlier + within)
                    if not attempt:
                        rates[n] = rate
                        continue
                    new, old = (time, weights[n] / own), (times[n], heights[n])
                    factors = filled(1.0)
                    for m in stride(a, stop, WIDTH):
                        change = load(effects, m) * _changes(times, m, new, old)
                        factors = factors * greatest(1.0 + change / load(rates, m), 0.0)
                    store(lanes, 0, factors)
                    ratio = rate / rates[n] if runs[n] >= 0 else 1.0
                    for lane in range(WIDTH):
                        ratio *= lanes[lane]
                    if uniform(rng) < ratio:
                        for m in stride(a, stop, WIDTH):
                            add_to(rates, m, load(effects, m) * _changes(times, m, new, old))
                        times[n], heights[n], fades[n], rates[n] = time, new[1], own, rate
            ended = b == size or _sequence_of(runs, b) != run or (tries and b >= high)
            factor = 0.0 if ended else fade(decay * (floors[b] - floors[a]))
            for j in stride(0, count, 1):
                state[j] *= factor
            for m in stride(a, a if ended else b, 1):
                state[types[m]] += weights[m] * fade(decay * max(floors[b] - times[m], 0.0))
            a = b
