"""Recovering the order of events within a coarse clock's ticks.

Spreading them uniformly puts a child before its parent half the time, which blurs the direction
of links. So the times are redrawn under the fitted model and the model refitted, in turn: a
stochastic EM algorithm, whose draws are Metropolis steps.
"""

import zlib
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.families.linear.one_scale import fit_one_scale
from hawkeskit.loops.compiling.draws import uniform
from hawkeskit.loops.compiling.jit import compiled, fade, greatest, inline
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import WIDTH, Vector, add_to, filled, if_less, load, store
from hawkeskit.optimise.newton import Solution, maximise
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.sources.source import MemorySource
from hawkeskit.ties.spreading import in_time_order
from hawkeskit.work import announce, in_order

MAX_TYPES = 200
# A move is weighed against the events up to this many e-foldings later. With more of those than
# this, on average, the order within a tick tells nothing that is worth the time.
_REACH, _MOST_NEIGHBOURS = 7.0, 500
# Times are redrawn where decay x tick is above this, and the excitation gains this many nats.
_BLURRED, _CLEAR_GAIN = 0.4, 15.0
_ROUNDS, _TRIES = 24, 2
# Under a model that is already fitted, this many sweeps forget where the times began.
_SWEEPS = 6
_STRETCH = 1 << 15
# Above this decay x tick, the fading within a tick is too steep to weigh a move by.
_INSTANT = 50


@inline
def _changes(times: Floats, at: int, new: tuple[float, float], old: tuple[float, float]) -> Vector:
    """In what an event leaves at these times, once it moves. Each place is a time and a height."""
    later = load(times, at)
    return if_less(new[0], later, new[1], 0.0) - if_less(old[0], later, old[1], 0.0)


@inline
def _sequence_of(runs: Ints, event: int) -> int:
    return max(runs[event], -1 - runs[event])


@compiled
def _sweep(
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
            stop, limit = b, floors[a] + room[a] + _REACH / decay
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


class _Model(NamedTuple):
    """`jumps` has a row for each source."""

    baseline: Floats
    jumps: Floats
    decay: float

    @staticmethod
    def of(found: Solution) -> _Model:
        decay = float(np.exp(found.shape_params[0]))
        jumps = np.ascontiguousarray(decay * found.theta[:, 1:].T)
        return _Model(np.maximum(found.theta[:, 0], 1e-300), jumps, decay)


class _Ticks:
    """The `chosen` types' events, in codes of their own, and the tick that each may move in.

    `moved` is in order of `floors`, the times as given, and stays so.
    """

    def __init__(self, moved: Events, floors: Floats, room: Floats, chosen: Array) -> None:
        self._moved, self._rows = moved, chosen[moved.types]
        own = moved.only(self._rows)
        codes = np.cumsum(chosen, dtype=np.int32) - 1
        self.events = own.replaced(types=codes[own.types], labels=tuple(range(chosen.sum())))
        floors, room, sequences = floors[self._rows], room[self._rows], own.sequences
        self.tick = float(room.max(initial=0.0))
        # Sequences are laid far apart, so that one search finds each event's neighbours.
        since = floors - floors.min(initial=np.inf)
        self._line = since + sequences * (4 * since.max(initial=0.0) + 100 * self.tick)
        runs = -1 - sequences
        scored = own.replaced(times=floors).scored()
        runs[scored] = sequences[scored]
        weights = np.ones(floors.size) if own.weights is None else np.array(own.weights)
        self._given = floors, room, self.events.types, weights, runs

    def neighbours(self, decay: float) -> float:
        """The mean number of events that a move bears on."""
        ahead = np.searchsorted(self._line, self._line[::16] + self.tick + _REACH / decay)
        return float((ahead - np.arange(0, self._line.size, 16)).mean())

    def problem(self, times: Floats) -> Problem:
        return Problem(MemorySource(in_time_order(self.events.replaced(times=times))))

    def swept(self, times: Floats, model: _Model, seeds: tuple[int, ...]) -> Floats:
        """Stretches are swept side by side, each seeing the others as they were."""
        line = self._line
        reach = self.tick + 3 * _REACH / model.decay

        def sweep(low: int) -> Floats:
            high = min(low + _STRETCH, times.size)
            first, last = np.searchsorted(line, [line[low] - reach, line[high - 1] + reach])
            own = np.pad(times[first:last], (0, WIDTH))
            given: Any = tuple(column[first:last] for column in self._given)
            rng = np.random.default_rng([*seeds, low])
            _sweep(rng, given, *model, int(low - first), int(high - first), own)
            return own[low - first : high - first]

        return np.concatenate([times[:0], *in_order(sweep, range(0, times.size, _STRETCH))])

    def all_events(self, times: Floats) -> Events:
        every = np.array(self._moved.times)
        every[self._rows] = times
        return self._moved.replaced(times=every)


class Redrawing(NamedTuple):
    """The types that were redrawn, and their model in the end."""

    chosen: Array
    model: _Model

    def applied(self, moved: Events, floors: Floats, room: Floats, seed: int) -> Events:
        """Other events, redrawn under this model. The arguments are as for `redraw`."""
        ticks = _Ticks(moved, floors, room, self.chosen)
        times = np.array(ticks.events.times)
        salt = zlib.crc32(floors[:1].tobytes())
        for done in range(_SWEEPS if self.model.decay * ticks.tick <= _INSTANT else 0):
            times = ticks.swept(times, self.model, (seed, salt, done))
        return ticks.all_events(times)


def redraw(
    moved: Events, floors: Floats, room: Floats, chosen: Array, seed: int
) -> tuple[Events, Redrawing | None]:
    """The `chosen` types are redrawn under a model of their own, unless that is needless or would
    take too long. `moved` is in order of `floors`, the times as given, and stays so."""
    if not 0 < chosen.sum() <= MAX_TYPES:
        return moved, None
    ticks = _Ticks(moved, floors, room, chosen)
    kernel = Exponential()
    if not len(ticks.events):
        return moved, None
    times = np.array(ticks.events.times)
    problem = ticks.problem(times)
    found = fit_one_scale(problem, kernel)[0]
    model = _Model.of(found)
    excited = found.value - problem.source.poisson_value() > _CLEAR_GAIN
    blurred = model.decay * ticks.tick > _BLURRED
    if not (excited and blurred) or ticks.neighbours(model.decay) > _MOST_NEIGHBOURS:
        return moved, None
    for done in range(_ROUNDS):
        announce("Redrawing times within their ticks", done / _ROUNDS)
        if model.decay * ticks.tick > _INSTANT:
            break
        times = ticks.swept(times, model, (seed, done))
        problem = ticks.problem(times)
        start = np.maximum(found.theta, 1e-4 * problem.poisson()), found.shape_params
        limits = problem.limits_around(kernel, found.shape_params)
        found = maximise(Objective(problem, kernel), *start, limits, 0.05, max_passes=10)
        model = _Model.of(found)
    return ticks.all_events(times), Redrawing(chosen, model)
