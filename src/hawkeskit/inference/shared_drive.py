"""Tests of edges that ask whose each event is, and not when it comes.

Whatever drives all types alike then drops out. Each target has a logistic model of its share, from
its own past and that of all types together; and each source, at each delay, has a score test in it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from hawkeskit.analysis.effects import leading_scales
from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.engines.arrays import stream_of
from hawkeskit.loops.linear.rows import states_at_events
from hawkeskit.loops.recursion import bank_of
from hawkeskit.optimise.search import log_grid
from hawkeskit.parts.process import Process
from hawkeskit.work import announce, in_order

MAX_TYPES = 300
# A source's past is read through bumps in the log of the delay, of this many stages.
_STAGES = 3
_MOST_DELAYS = 8
# Beside a target's own events, this many of the others' are read for each.
_CONTROLS = 5
# All targets together read about this many states at most, and one target this many.
_WORK, _ROOM = 1.5e9, 2e7
_BLOCKS = 100
# The scores of this many pairs show what chance and the drive give, if most are not edges.
_ENOUGH_PAIRS = 20


class Scores(NamedTuple):
    """`z` has shape (targets, sources, delays), and is NaN for a type with itself."""

    z: Floats
    delays: Floats

    @property
    def _pairs(self) -> Floats:
        """Of those that were tested, shape (pairs, delays)."""
        return self.z[~np.isnan(self.z[:, :, 0])]

    @property
    def _spreads(self) -> Floats:
        """At each delay: that of the bulk of the pairs, or 1."""
        if len(pairs := self._pairs) < _ENOUGH_PAIRS:
            return np.ones(self.delays.size)
        return np.maximum(1.4826 * np.median(abs(pairs - np.median(pairs, axis=0)), axis=0), 1.0)

    def tests(self) -> tuple[Floats, Floats]:
        """Each pair's p-value against the bulk of the pairs, and the delay at which it is least."""
        enough = len(self._pairs) >= _ENOUGH_PAIRS
        centres = np.median(self._pairs, axis=0) if enough else 0.0
        z = np.nan_to_num((self.z - centres) / self._spreads, nan=-np.inf)
        return np.minimum(self.delays.size * ndtr(-z.max(axis=2)), 1.0), self.delays[
            z.argmax(axis=2)
        ]


def _states(events: Events, rates: Floats, stages: int, chosen: Ints) -> Array:
    """Shape (chosen, types, rates)."""
    bank = bank_of(rates[None], events.n_types, (stages,), reach=20.0)
    out = np.empty((chosen.size, bank.used), np.float32)
    states_at_events(stream_of(events), bank, bank.states(), chosen, out)
    return out.reshape(chosen.size, events.n_types, -1)


def _logistic(known: Floats, own: Array) -> tuple[Floats, Floats]:
    """Each event's fitted chance of being the target's, and the information. Column 0 is 1."""
    weights = np.zeros(known.shape[1])
    weights[0] = np.log(own.mean() / (1 - own.mean()))
    for _ in range(40):
        chances = expit(known @ weights)
        information = known.T * (chances * (1 - chances)) @ known + 1e-3 * np.eye(weights.size)
        gradient = known.T @ (own - chances) - 1e-3 * weights
        step = np.linalg.solve(information, gradient)
        if step @ gradient < 0.01:
            break
        weights += step / max(1.0, abs(known @ step).max() / 5)
    return chances, information


def _z_scores(known: Floats, sources: Array, own: Array) -> Floats:
    chances, information = _logistic(known, own)
    variances, residuals = (a.astype(np.float32) for a in (chances * (1 - chances), own - chances))
    narrow = known.astype(np.float32)
    sources -= narrow @ np.linalg.solve(information, narrow.T * variances @ sources).astype(
        np.float32
    )
    count = min(_BLOCKS, own.size)
    sums = np.add.reduceat(sources * residuals[:, None], np.arange(count) * own.size // count)
    sources *= sources
    # The model's variance is too small where few events meet, and where they come in bursts.
    variance = np.max(
        [variances @ sources, residuals**2 @ sources, count * sums.var(axis=0)], axis=0
    )
    return sums.sum(axis=0) / np.sqrt(variance + 1e-9)


def shared_drive_scores(process: Process, events: Events) -> Scores:
    """At delays around those of the process's strongest links."""
    count, events = events.n_types, events.replaced(weights=None)
    quick, slow = leading_scales(process)
    slow = min(slow, 30 * events.duration / len(events) * count)
    quick = min(quick, slow)
    logs = log_grid((np.log(1 / slow), np.log(20 / quick)), 3)
    rates = np.exp(np.linspace(logs[0], logs[-1], min(logs.size, _MOST_DELAYS)))
    past = np.geomspace(rates[0] / 16, rates[-1], 6)
    scored = np.arange(events.times.size)[events.scored()]
    most = min(_WORK / count, _ROOM) / (count * rates.size)

    def scores(target: int) -> Floats:
        own, size = events.types[scored] == target, events.counts[target]
        if not 0 < size < scored.size:
            return np.full((count, rates.size), np.nan)
        cases = min(size, most / 3)
        controls = min(_CONTROLS * max(cases, 100), most - cases)
        shares = np.where(own, cases / size, controls / (scored.size - size))
        kept = np.random.default_rng(target).random(scored.size) < shares
        before = _states(events, past, 1, scored[kept])
        known = np.log1p(np.hstack([before.sum(axis=1), before[:, target]]), dtype=np.float64)
        sources = np.log1p(_STAGES * _states(events, rates, _STAGES, scored[kept]))
        known = np.pad(known, ((0, 0), (1, 0)), constant_values=1.0)
        return _z_scores(known, sources.reshape(len(known), -1), own[kept]).reshape(count, -1)

    announce("Testing links against a shared drive")
    z = np.array(list(in_order(scores, range(count))), np.float64)
    z[np.arange(count), np.arange(count)] = z[:, events.counts == 0] = np.nan
    return Scores(z, _STAGES / rates)
