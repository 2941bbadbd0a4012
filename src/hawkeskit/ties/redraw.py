"""Recovering the order of events within a coarse clock's ticks.

Spreading them uniformly puts a child before its parent half the time, which blurs the direction
of links. So the times are redrawn under the fitted model and the model refitted, in turn: a
stochastic EM algorithm, whose draws are Metropolis steps.
"""

import zlib
from itertools import chain, takewhile
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats
from hawkeskit.data.events import Events
from hawkeskit.families.linear.one_scale import fit_one_scale
from hawkeskit.loops.compiling.vectors import WIDTH
from hawkeskit.loops.ticks import REACH, offer_moves
from hawkeskit.optimise.newton import Solution, maximise
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.sources.source import MemorySource
from hawkeskit.ties.spreading import in_time_order
from hawkeskit.work import announce, in_order

MAX_TYPES = 200
# With more events than this within reach of a move, on average, the order within a tick tells
# nothing that is worth the time.
_MOST_NEIGHBOURS = 500
# Times are redrawn where decay x tick is above this, and the excitation gains this many nats.
_BLURRED, _CLEAR_GAIN = 0.4, 15.0
# EM creeps, so each round draws under a model that is ahead of the latest fit by a share of its
# last move. These are the shares at first, for as long as the fits then drift, and in the end.
_FIRST_LEADS, _FURTHER_LEADS, _LAST_LEADS = (0.0, 0.0, *[0.85] * 6), (0.85,) * 16, (0.4, 0.0)
# Under a model that is already fitted, this many sweeps forget where the times began.
_SWEEPS = 6
_STRETCH = 1 << 15
# Above this decay x tick, the fading within a tick is too steep to weigh a move by.
_INSTANT = 50


class _Model(NamedTuple):
    """`jumps` has a row for each source."""

    baseline: Floats
    jumps: Floats
    decay: float

    @staticmethod
    def of(fits: list[Solution], lead: float = 0.0) -> _Model:
        """Ahead of the latest fit by this share of its move from the one before."""
        before, latest = fits[-2:][0], fits[-1]
        theta = np.maximum(latest.theta + lead * (latest.theta - before.theta), 0.3 * latest.theta)
        move = latest.shape_params[0] - before.shape_params[0]
        decay = float(np.exp(latest.shape_params[0] + lead * move))
        jumps = np.ascontiguousarray(decay * theta[:, 1:].T)
        return _Model(np.maximum(theta[:, 0], 1e-300), jumps, decay)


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
        ahead = np.searchsorted(self._line, self._line[::16] + self.tick + REACH / decay)
        return float((ahead - np.arange(0, self._line.size, 16)).mean())

    def problem(self, times: Floats) -> Problem:
        return Problem(MemorySource(in_time_order(self.events.replaced(times=times))))

    def swept(self, times: Floats, model: _Model, seeds: tuple[int, ...]) -> Floats:
        """Stretches are swept side by side, each seeing the others as they were."""
        line = self._line
        reach = self.tick + 3 * REACH / model.decay

        def sweep(low: int) -> Floats:
            high = min(low + _STRETCH, times.size)
            first, last = np.searchsorted(line, [line[low] - reach, line[high - 1] + reach])
            own = np.pad(times[first:last], (0, WIDTH))
            given: Any = tuple(column[first:last] for column in self._given)
            rng = np.random.default_rng([*seeds, low])
            offer_moves(rng, given, *model, int(low - first), int(high - first), own)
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


class _Rounds:
    """The latest `times`, and the fit to those of each round."""

    def __init__(self, ticks: _Ticks, seed: int) -> None:
        self._ticks, self._seed = ticks, seed
        self.times = np.array(ticks.events.times)
        self.problem = ticks.problem(self.times)
        self.fits = [fit_one_scale(self.problem, Exponential())[0]]

    def _start(self, fit: Solution) -> tuple[Floats, Floats]:
        return np.maximum(fit.theta, 1e-4 * self.problem.poisson()), fit.shape_params

    def redraw(self, lead: float) -> None:
        done, model, latest = len(self.fits) - 1, _Model.of(self.fits, lead), self.fits[-1]
        announce("Redrawing times within their ticks", done / (done + 3))
        if model.decay * self._ticks.tick > _INSTANT:
            return
        self.times = self._ticks.swept(self.times, model, (self._seed, done))
        self.problem = self._ticks.problem(self.times)
        objective = Objective(self.problem, Exponential())
        limits = self.problem.limits_around(Exponential(), latest.shape_params)
        enough = 0.01 * latest.theta.size
        self.fits.append(maximise(objective, *self._start(latest), limits, enough, max_passes=10))

    def drifts(self) -> bool:
        """Whether the fit of three rounds ago is further off than the noise of a draw explains."""
        latest, start = self.fits[-1], self._start(self.fits[-4:][0])
        lost = latest.value - Objective(self.problem, Exponential()).value(*start)
        return lost > latest.theta.size + 1


def redraw(
    moved: Events, floors: Floats, room: Floats, chosen: Array, seed: int
) -> tuple[Events, Redrawing | None]:
    """The `chosen` types are redrawn under a model of their own, unless that is needless or would
    take too long. `moved` is in order of `floors`, the times as given, and stays so."""
    if not 0 < chosen.sum() <= MAX_TYPES:
        return moved, None
    ticks = _Ticks(moved, floors, room, chosen)
    if not len(ticks.events):
        return moved, None
    rounds = _Rounds(ticks, seed)
    decay = _Model.of(rounds.fits).decay
    excited = rounds.fits[0].value - rounds.problem.source.poisson_value() > _CLEAR_GAIN
    blurred = decay * ticks.tick > _BLURRED
    if not (excited and blurred) or ticks.neighbours(decay) > _MOST_NEIGHBOURS:
        return moved, None
    further = takewhile(lambda _: rounds.drifts(), _FURTHER_LEADS)
    for lead in chain(_FIRST_LEADS, further, _LAST_LEADS):
        rounds.redraw(lead)
    return ticks.all_events(rounds.times), Redrawing(chosen, _Model.of(rounds.fits))
