"""Recovering the order of events within a coarse clock's ticks.

Spreading them uniformly puts a child before its parent half the time, which blurs the direction
of links. So the times are redrawn under the fitted model and the model refitted, in turn: a
stochastic EM algorithm, whose draws are Metropolis steps.
"""

import zlib
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.families.linear.one_scale import fit_one_scale
from hawkeskit.loops.compiling.jit import compiled, fade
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


@compiled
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
    rates = np.empty(last - first)
    fades = np.empty(last - first)
    state = np.zeros(count)
    # The first sweep only finds the intensities.
    for tries in (0, _TRIES):
        a = first
        while a < (high if tries else last):
            run, b = max(runs[a], -1 - runs[a]), a
            while b < last and floors[b] == floors[a] and max(runs[b], -1 - runs[b]) == run:
                b += 1
            stop = b
            limit = floors[a] + room[a] + _REACH / decay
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
                i = types[n]
                k = n - first
                earlier = 0.0
                for j in range(count):
                    earlier += jumps[j, i] * state[j]
                for attempt in range(1 + (tries if low <= n < high else 0)):
                    time = floors[n] + room[n] * rng.random() if attempt else times[k]
                    own = fade(decay * (time - floors[a])) if attempt else fades[k]
                    within = 0.0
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
            own = times[first:last].copy()
            rng = np.random.default_rng([*seeds, low])
            _sweep(rng, self._given, *model, (int(first), low, high, int(last)), own)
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
