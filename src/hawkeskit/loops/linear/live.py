"""The recursion for events as they come, on a state that the caller keeps.

The first two take plain arrays and no tuples, which would take longer to pass than one event takes.
`clock` holds the time of the state. Events at that time wait in a second state, so that ties do
not excite each other. Row 0 of `out` gets each event's excitation, and row 1 the integral of all
types' excitation since the event before.
"""

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import HORIZON, compiled, fade, flushed
from hawkeskit.loops.linear.filters import Filter, feed, felt, to_come
from hawkeskit.loops.linear.sums import dot
from hawkeskit.loops.recursion import Bank, add_scaled, add_weight, age, clear


@compiled
def follow_dense(
    lanes: Floats,
    sizes: Ints,
    readers: Floats,
    states: Floats,
    clock: Floats,
    times: Floats,
    types: Ints,
    weights: Floats,
    out: Floats,
) -> None:
    """`readers[i]` reads type i's excitation from the state; the last reads the mass to come.
    `lanes` and `sizes` are the first five fields of a `Bank`."""
    state = states[0]
    waiting = states[1]
    bank = Bank(lanes, sizes[0], sizes[1], sizes[2], sizes[3], (states.shape[1],), HORIZON)
    size, last = state.size, (len(readers) - 1) * state.size
    for n in range(times.size):
        spent = 0.0
        if times[n] > clock[0]:
            add_scaled(state, 1.0, waiting)
            clear(waiting)
            spent = dot(readers, last, state, 0, size)
            age(bank, state, times[n] - clock[0])
            spent, clock[0] = spent - dot(readers, last, state, 0, size), times[n]
        out[0, n], out[1, n] = dot(readers, types[n] * size, state, 0, size), spent
        add_weight(bank, waiting, types[n], weights[n], 1.0, 0.0, 0.0)


@compiled
def follow_factors(
    decays: Floats,
    theta: Floats,
    own: Floats,
    states: Floats,
    clock: Floats,
    times: Floats,
    types: Ints,
    weights: Floats,
    out: Floats,
) -> None:
    """`theta[j, p]` holds u, v, the diagonal and the offspring of type j at scale p.

    `states[:, p]` has an entry for each factor, and then the offspring still to come. `own[j]`
    has type j's last time, the weight waiting there, and its own state at each scale.
    """
    rank = states.shape[2] - 1
    for n in range(times.size):
        i = np.uint32(types[n])
        now = times[n]
        excited = 0.0
        spent = 0.0
        for p in range(decays.size):
            if now > clock[0]:
                factor = fade(decays[p] * (now - clock[0]))
                spent += (states[0, p, rank] + states[1, p, rank]) * (1 - factor)
                for r in range(rank + 1):
                    states[0, p, r] = flushed((states[0, p, r] + states[1, p, r]) * factor)
                    states[1, p, r] = 0.0
            if now > own[i, 0]:
                own[i, 2 + p] = (own[i, 2 + p] + own[i, 1]) * fade(decays[p] * (now - own[i, 0]))
            felt = theta[i, p, 2 * rank] * own[i, 2 + p]
            for r in range(rank):
                felt += theta[i, p, r] * states[0, p, r]
                states[1, p, r] += weights[n] * theta[i, p, rank + r]
            states[1, p, rank] += weights[n] * theta[i, p, 2 * rank + 1]
            excited += decays[p] * felt
        own[i, 1] = weights[n] + (0.0 if now > own[i, 0] else own[i, 1])
        own[i, 0], clock[0], out[0, n], out[1, n] = now, now, excited, spent


@compiled
def follow_filter(
    shared: Filter,
    states: Floats,
    bank: Bank,
    diagonal: Floats,
    own: Floats,
    lasts: Floats,
    clock: Floats,
    times: Floats,
    types: Ints,
    weights: Floats,
    out: Floats,
) -> None:
    """The filter's last factor is the offspring of all types. `own[j]` is type j's state in the
    `bank` of one source, and `lasts[j]` its time and the weight waiting there."""
    state = states[0]
    waiting = states[1]
    rank = shared.u.shape[1] - 1
    for n in range(times.size):
        i, now = types[n], times[n]
        excited = spent = 0.0
        if now > clock[0]:
            add_scaled(state, 1.0, waiting)
            clear(waiting)
            spent = to_come(shared, state, rank)
            age(shared.bank, state, now - clock[0])
            spent -= to_come(shared, state, rank)
        if now > lasts[i, 0]:
            add_weight(bank, own[i], 0, lasts[i, 1], 1.0, 0.0, 0.0)
            age(bank, own[i], now - lasts[i, 0])
            lasts[i, 0], lasts[i, 1] = now, 0.0
        for r in range(rank):
            excited += shared.u[i, r] * felt(shared, state, r)
        for k in range(len(shared.entries)):
            p, m = shared.entries[k, 1], shared.entries[k, 2]
            for x in range(bank.n_rates):
                excited += diagonal[i, p] * shared.maps[0, p, m, x] * own[i, m, x]
        feed(shared, waiting, i, weights[n])
        lasts[i, 1] += weights[n]
        clock[0], out[0, n], out[1, n] = now, excited, spent


@compiled
def age_each(bank: Bank, states: Floats, delays: Floats) -> None:
    for n in range(delays.size):
        age(bank, states[n], delays[n])
