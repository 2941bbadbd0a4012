"""What the observed information leaves out: that the model may be wrong, that a gain is hidden,
and that times were redrawn.

Each is a set of deviations of the parameters, whose outer products add up to a covariance.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.families.gained.stand_in import stand_in
from hawkeskit.fitting.estimate import Estimate
from hawkeskit.fitting.gained import Turns
from hawkeskit.inference.curvature import Optimum
from hawkeskit.inference.stretches import block_widening, blocks
from hawkeskit.inference.uncertainty import Uncertainty, entries_of
from hawkeskit.model import Hawkes
from hawkeskit.sources.source import MemorySource
from hawkeskit.work import announce, quietly

_BLOCKS, _EVENTS_A_BLOCK = 40, 25
_REDRAWS = 12
# No more than this share of the information is taken to be missing.
_MOST_MISSING = 0.9
# The error from a gain's shape, as a share of the excitation, if it hid all information.
_LEAK = 0.15
# An edge within this many errors of zero is faint, and this many such show what is usual.
_FAINT, _ENOUGH_FAINT = 3.0, 5
# Up to this many events, a draw may lose these nats, and two for each parameter.
_FEW_EVENTS, _RULED_OUT = 1000, 6.0
# Of a standard error, for differences that stand in for derivatives.
_NUDGE = 1e-3


class Robust:
    """Of a dense estimate. Blocks are used if it is `doubted`, and its events are in memory."""

    def __init__(self, estimate: Estimate, doubted: bool) -> None:
        self._estimate = estimate
        self._doubted = doubted and isinstance(estimate.events, Events)

    def _gradient(self, model: Hawkes, events: Events) -> Floats:
        covariance, problem = self._estimate.joint, self._estimate.problem()
        source = MemorySource(events, problem.schedule.timeline(events))
        known, process = stand_in(replace(problem, source=source), model.process)
        optimum = covariance.optimum
        gradient = covariance.gradient(Optimum(model.with_process(process), known, optimum.learn))
        if model.process.gain:  # each stand-in has its own unit for a type's levels
            units = np.ones(optimum.theta.shape)
            levels = optimum.model.process.levels
            np.divide(process.levels, levels, out=units[:, optimum.layout.levels], where=levels > 0)
            gradient *= np.append(units, 1.0)[np.minimum(covariance.places, units.size)]
        return gradient

    def _moves(self, samples: Iterable[Events]) -> Floats:
        """How far each sample would pull the estimate from where they all do on average."""
        model = self._estimate.unpenalised
        with quietly():
            gradients = np.array([self._gradient(model, events) for events in samples])
        gradients -= gradients.mean(axis=0)
        hidden = self._hidden[:-1]
        return self._estimate.joint.times(gradients) + gradients @ hidden.T @ hidden

    @cached_property
    def _unseen(self) -> tuple[Floats, float]:
        """The variance that a hidden gain adds, from the likelihood's true curvature in the whole
        excitation and in each shared shape parameter. Last comes what a wrong shape of gain
        adds. Also the largest factor on any variance."""
        estimate, covariance = self._estimate, self._estimate.joint
        optimum, places, gain = covariance.optimum, covariance.places, estimate.model.process.gain
        if gain is None:
            return np.empty((0, places.size)), 1.0
        size, counts = optimum.theta.size, estimate.events.counts
        triggered = np.tile(optimum.layout.row(0.0, counts), counts.size)
        pulls = [np.append(triggered, 0.0)[np.minimum(places, size)]]
        pulls += [places == shared for shared in covariance.targets[-1].places]
        moves = covariance.times(np.array(pulls, np.float64))
        sizes, axes = np.linalg.eigh(moves @ np.array(pulls).T)
        known = sizes > 1e-12 * max(sizes[-1], 1e-200)
        moves = (axes[:, known] / np.sqrt(sizes[known])).T @ moves
        turns = Turns(estimate.recipe, estimate.problem())

        def gradient_at(deviation: Floats) -> Floats:
            model = estimate.deviated(deviation)
            learned = turns.gain_for(model, gain, None, turns.tolerance / 10).learned
            refitted = model.with_process(model.process.with_gain(learned.gain))
            return self._gradient(refitted, estimate.events)

        slopes = np.reshape([gradient_at(-move) - gradient_at(move) for move in moves], moves.shape)
        curvature = slopes @ moves.T / 2
        shares, axes = np.linalg.eigh((curvature + curvature.T) / 2)
        shares = np.clip(shares, 1 - _MOST_MISSING, 1.0)
        hidden = (axes * np.sqrt(1 / shares - 1)).T @ moves
        # No drive has just the gain's shape, and the excitation takes up a part of the difference.
        owed = max(float(pulls[0] @ np.append(optimum.theta, 0.0)[np.minimum(places, size)]), 0.0)
        spread, extra = (np.linalg.norm(own @ pulls[0]) for own in (moves, hidden))
        leak = _LEAK * owed * extra**2 / max(spread**2 + extra**2, 1e-300)
        along = (moves @ pulls[0]) @ moves / max(spread**2, 1e-300)
        return np.vstack([hidden, leak * along]), 1 / shares.min(initial=1.0)

    @property
    def _hidden(self) -> Floats:
        return self._unseen[0]

    @cached_property
    def _by_blocks(self) -> Floats:
        events, process = self._estimate.events, self._estimate.model.process
        count = min(_BLOCKS, len(events) // _EVENTS_A_BLOCK) * self._doubted
        if count < 4 or len(parts := blocks(events, count, process.memory)) < 4:
            return self._hidden[:0]
        announce("Standard errors, from blocks")
        moves = np.nan_to_num(self._moves(parts), posinf=0.0, neginf=0.0)
        return block_widening(len(parts)) * moves

    @cached_property
    def _by_redraws(self) -> Floats:
        estimate = self._estimate
        if estimate.stamps is None:
            return self._hidden[:0]
        announce("Standard errors, from other draws of the times")
        stamped, redrawing = estimate.stamps
        draws = (estimate.ties.applied(stamped, seed, None, redrawing) for seed in range(_REDRAWS))
        return self._moves(draws) / np.sqrt(_REDRAWS - 1)

    def _variances(self, plain: Uncertainty, deviations: Floats) -> dict[str, Floats]:
        """Of each quantity."""
        estimate, pairs = self._estimate, (plain.targets, plain.sources)
        centre = estimate.deviated(np.zeros(deviations.shape[1]))
        start = entries_of(centre, *pairs)
        found = {name: 0 * values for name, values in start.items()} | {"radius": np.zeros(1)}
        for deviation in deviations:
            model = estimate.deviated(_NUDGE * deviation)
            for name, values in entries_of(model, *pairs).items():
                found[name] += ((values - start[name]) / _NUDGE) ** 2
            if plain.radius is not None:
                moved = model.branching_by_term - centre.branching_by_term
                slopes = estimate.joint.optimum.radius_gradient.by_term
                found["radius"] += ((slopes * moved).sum() / _NUDGE) ** 2
        return found

    def _model_variance(self, own: Floats, hidden: Floats, redrawn: Floats) -> Floats:
        # Each type's own gain hides as much from its own entries as all do from their sum.
        apart = self._unseen[1] if getattr(self._estimate.model.process.gain, "per", None) else 1.0
        known = (own > 0) & (own < np.inf)
        missing = np.minimum(np.divide(redrawn, own, out=0 * redrawn, where=known), _MOST_MISSING)
        # The fit is of one draw of the times, which has its own noise.
        return np.maximum(own + hidden, own * apart) * (
            1 / (1 - missing) + missing / (1 - missing**2)
        )

    @property
    def _needed(self) -> bool:
        estimate = self._estimate
        redrawn = estimate.stamps is not None
        dense = estimate.model.rank is None
        return dense and (self._doubted or redrawn or estimate.model.process.gain is not None)

    @cached_property
    def errors(self) -> Uncertainty:
        plain = self._estimate.standard_errors
        if not self._needed:
            return plain
        sets = self._hidden, self._by_redraws, self._by_blocks
        hidden, redrawn, by_blocks = (self._variances(plain, deviations) for deviations in sets)
        changes = {}
        for name, robust in by_blocks.items():
            if (spread := getattr(plain, name)) is not None:
                variance = self._model_variance(spread.error**2, hidden[name], redrawn[name])
                changes[name] = spread._replace(error=np.sqrt(np.maximum(variance, robust)))
        sources = [plain.method]
        sources += [f"{len(sets[1])} draws of the tied times"] * bool(len(sets[1]))
        sources += [f"{len(sets[2])} blocks of the events"] * bool(len(sets[2]))
        return replace(plain, method=" and ".join(sources), **changes)

    @cached_property
    def p_values(self) -> Floats:
        """Of each edge, with its z-score shrunk as much as its error has grown; but no more than is
        usual for faint edges, since one whose strength varies from block to block is there."""
        p_values = self._estimate.edge_p_values
        if not self._needed:
            return p_values
        plain, wide = self._estimate.standard_errors.links, self.errors.links.error
        known = (wide > 0) & (wide < np.inf)
        ratios = np.divide(plain.error, wide, out=np.ones(wide.size), where=known)
        faint = known & (plain.estimate != 0) & (np.abs(plain.estimate) < _FAINT * plain.error)
        if faint.sum() >= _ENOUGH_FAINT:
            ratios = np.maximum(ratios, np.median(ratios[faint]))
        return np.maximum(p_values, ndtr(ndtri(np.maximum(p_values, 1e-300)) * ratios))

    def kernel_at(self, target: int, source: int, delays: Floats) -> tuple[Floats, Floats]:
        """One pair's kernel at each delay, with no penalty, and its errors."""
        estimate = self._estimate
        own = estimate.kernel_variances(target, source, delays)
        found = estimate.unpenalised.process.response(target, source, delays)
        if not self._needed:
            return found, np.sqrt(own)

        def kernel(deviation: Floats) -> Floats:
            return estimate.deviated(_NUDGE * deviation).process.response(target, source, delays)

        centre = kernel(np.zeros(estimate.joint.places.size))
        hidden, redrawn, by_blocks = (
            sum((((kernel(one) - centre) / _NUDGE) ** 2 for one in deviations), 0 * own)
            for deviations in (self._hidden, self._by_redraws, self._by_blocks)
        )
        return found, np.sqrt(np.maximum(self._model_variance(own, hidden, redrawn), by_blocks))

    def _plausible(self, deviation: Floats) -> Hawkes:
        """With few events the likelihood is far from normal, so what it rules out is drawn in."""
        estimate = self._estimate
        model = estimate.deviated(deviation)
        if len(estimate.events) > _FEW_EVENTS:
            return model
        least = estimate.log_likelihood - _RULED_OUT - 2 * deviation.size
        for share in 0.7 ** np.arange(1, 20):
            if model.log_likelihood(estimate.events) > least:
                break
            model = estimate.deviated(share * deviation)
        return model

    def sample(self, count: int, rng: np.random.Generator) -> list[Hawkes]:
        """Pairs of draws are opposite, so that a few have the right mean."""
        covariance = self._estimate.joint
        own, hidden, by_blocks = covariance.variances, self._hidden, self._by_blocks
        seen = own + (hidden**2).sum(axis=0)
        model = self._model_variance(own, seen - own, (self._by_redraws**2).sum(axis=0))
        wider = np.sqrt(np.divide(model, seen, out=np.ones(own.size), where=seen > 0))
        robust = np.maximum((by_blocks**2).sum(axis=0), 1e-300)
        beyond = by_blocks * np.sqrt(np.maximum(1 - model / robust, 0.0))
        deviations = []
        for _ in range((count + 1) // 2):
            usual = covariance.deviation(rng) + rng.standard_normal(len(hidden)) @ hidden
            deviations.append(wider * usual + rng.standard_normal(len(beyond)) @ beyond)
        return [self._plausible(sign * one) for one in deviations for sign in (1, -1)][:count]
