"""Recovering the order of events within a coarse clock's ticks.

Spreading them uniformly puts a child before its parent half the time, which blurs the direction
of links. So the times are redrawn under the fitted model and the model refitted, in turn: a
stochastic EM algorithm, whose draws are Metropolis steps.
"""

from functools import partial
from typing import Any

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.engines.compiled import fade, kernel
from hawkeskit.engines.passes import Passes
from hawkeskit.parts.kernels import Exponential
from hawkeskit.solvers.limits import dial_limits
from hawkeskit.solvers.newton import maximise
from hawkeskit.solvers.objective import Objective
from hawkeskit.solvers.problem import Problem
from hawkeskit.solvers.search import fit_one_scale
from hawkeskit.ties.spreading import in_time_order
from hawkeskit.work import announce, in_order

MAX_TYPES = 200
# A move is weighed against the events up to this many e-foldings later. With more of those than
# this, on average, the order within a tick tells nothing that is worth the time.
_REACH, _MOST_NEIGHBOURS = 7.0, 500
# Times are redrawn where decay x tick is above this, and the excitation gains this many nats.
_BLURRED, _CLEAR_GAIN = 0.4, 15.0
_ROUNDS, _TRIES = 24, 2
_STRETCH = 1 << 15


@kernel
def _sweep(
    rng: np.random.Generator,
    given: tuple[Floats, Floats, Ints, Floats, Ints],
    baseline: Floats,
    jumps: Floats,
    decay: float,
    span: tuple[int, int, int, int],
    times: Floats,
) -> None:
    """Offer new times to the events [low, high), where `span` is (first, low, high, last).

    `times` holds events [first, last), which take in all that bear on those. `given` is each
    event's tick, room to move, type and weight, and its sequence, or -1 - that if it is not scored.
    """
    (first, low, high, last), count = span, baseline.size
    floors, room, types, weights, runs = given
    rates, fades, state = np.empty(last - first), np.empty(last - first), np.zeros(count)
    # The first sweep only finds the intensities.
    for tries in (0, _TRIES):
        a = first
        while a < (high if tries else last):
            run, b = max(runs[a], -1 - runs[a]), a
            while b < last and floors[b] == floors[a] and max(runs[b], -1 - runs[b]) == run:
                b += 1
            stop, limit = b, floors[a] + room[a] + _REACH / decay
            while (
                tries
                and stop < last
                and floors[stop] < limit
                and max(runs[stop], -1 - runs[stop]) == run
            ):
                stop += 1
            for m in range(a, stop):
                fades[m - first] = fade(decay * (times[m - first] - floors[a]))
            for n in range(a, b):
                i, k, earlier = types[n], n - first, 0.0
                for j in range(count):
                    earlier += jumps[j, i] * state[j]
                for attempt in range(1 + (tries if low <= n < high else 0)):
                    time = floors[n] + room[n] * rng.random() if attempt else times[k]
                    own, within = fade(decay * (time - floors[a])) if attempt else fades[k], 0.0
                    for m in range(a, b):
                        if m != n and times[m - first] < time:
                            within += jumps[types[m], i] * weights[m] / fades[m - first]
                    rate = baseline[i] + own * (earlier + within)
                    if not attempt:
                        rates[k] = rate
                        continue
                    ratio = rate / rates[k] if runs[n] >= 0 else 1.0
                    new, old = weights[n] / own, weights[n] / fades[k]
                    for m in range(a, stop):
                        at = m - first
                        change = new * (times[at] > time) - old * (times[at] > times[k])
                        factor = 1 + jumps[i, types[m]] * fades[at] * change / rates[at]
                        ratio *= max(factor, 0.0) if (m != n) & (runs[m] >= 0) else 1.0
                    if rng.random() < ratio:
                        for m in range(a, stop):
                            at = m - first
                            change = new * (times[at] > time) - old * (times[at] > times[k])
                            rates[at] += jumps[i, types[m]] * fades[at] * change
                        times[k], fades[k], rates[k] = time, own, rate
            ended = b == last or max(runs[b], -1 - runs[b]) != run or (tries and b >= high)
            factor = 0.0 if ended else fade(decay * (floors[b] - floors[a]))
            for j in range(count):
                state[j] *= factor
            for m in range(a, a if ended else b):
                state[types[m]] += weights[m] * fade(decay * max(floors[b] - times[m - first], 0.0))
            a = b


def _swept(
    given: Any,
    line: Floats,
    times: Floats,
    model: tuple[Floats, Floats, float],
    tick: float,
    seeds: tuple[int, int],
    low: int,
) -> Floats:
    """New times for the stretch of events from `low`."""
    high, reach = min(low + _STRETCH, times.size), tick + 3 * _REACH / model[2]
    first, last = np.searchsorted(line, [line[low] - reach, line[high - 1] + reach])
    own, rng = times[first:last].copy(), np.random.default_rng([*seeds, low])
    _sweep(rng, given, *model, (int(first), low, high, int(last)), own)
    return own[low - first : high - first]


def redraw(moved: Events, floors: Floats, room: Floats, chosen: Array, seed: int) -> Events | None:
    """`moved` is in order of `floors`, the times as given, and stays so. The `chosen` types are
    redrawn, under a model of their own. None where that is needless, or would take too long."""
    if not 0 < chosen.sum() <= MAX_TYPES:
        return None
    rows, codes = chosen[moved.types], np.cumsum(chosen, dtype=np.int32) - 1
    own = moved.only(rows)
    own = own.replaced(types=codes[own.types], labels=tuple(range(chosen.sum())))
    if not len(own) or (drawn := _new_times(own, floors[rows], room[rows], seed)) is None:
        return None
    times = np.array(moved.times)
    times[rows] = drawn
    return moved.replaced(times=times)


def _new_times(moved: Events, floors: Floats, room: Floats, seed: int) -> Floats | None:
    count, kernel = floors.size, Exponential()
    problem, tick = Problem(Passes(in_time_order(moved))), float(room.max())
    found = fit_one_scale(problem, kernel)[0]
    excited = found.value - problem.passes.poisson_value() > _CLEAR_GAIN
    if not excited or np.exp(found.dials[0]) * tick <= _BLURRED:
        return None
    # Sequences are laid far apart, so that one search finds each event's neighbours.
    line = floors - floors.min() + moved.sequences * (4 * np.ptp(floors) + 100 * tick)
    ahead = np.searchsorted(line, line[::16] + tick + _REACH / np.exp(found.dials[0]))
    if (ahead - np.arange(0, count, 16)).mean() > _MOST_NEIGHBOURS:
        return None
    runs, scored = -1 - moved.sequences, moved.replaced(times=floors).scored()
    runs[scored] = moved.sequences[scored]
    given = (
        floors,
        room,
        moved.types,
        np.ones(count) if moved.weights is None else np.array(moved.weights),
        runs,
    )
    times = np.array(moved.times)
    for done in range(_ROUNDS):
        announce("Redrawing times within their ticks", done / _ROUNDS)
        decay = float(np.exp(found.dials[0]))
        if decay * tick > 50:
            break
        model = (
            np.maximum(found.theta[:, 0], 1e-300),
            np.ascontiguousarray(decay * found.theta[:, 1:].T),
            decay,
        )

        # Stretches are swept side by side, each seeing the others as they were.
        sweep = partial(_swept, given, line, times, model, tick, (seed, done))
        times = np.concatenate(list(in_order(sweep, range(0, count, _STRETCH))))
        problem = Problem(Passes(in_time_order(moved.replaced(times=times))))
        start = np.maximum(found.theta, 1e-4 * problem.poisson()), found.dials
        limits = dial_limits(problem, kernel, found.dials)
        found = maximise(Objective(problem, kernel), *start, limits, 0.05, max_passes=10)
    return times
