"""Uncertainty from the observed information of a dense fit.

Each target's block is inverted alone, and the shape parameters join them through a Schur
complement.

Edges that are only noise cannot fall below zero, so together they take events from the baseline and
the true edges, and they sway the kernel. Where that matters, intervals start from a refit with only
the clear edges, and one Newton step with the bounds lifted lets the others back in.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.errors import InputError
from hawkeskit.inference.blocks import (
    Row,
    block_of,
    quantities,
    with_own_shape_params,
)
from hawkeskit.inference.covariance import Covariance, covariance_at
from hawkeskit.inference.curvature import Optimum
from hawkeskit.inference.edges import (
    Gains,
    credible_gains,
    curved_gains,
    edge_p_values,
    linear_p_values,
    linked_tests,
)
from hawkeskit.inference.shares import Joined, Quantifier, Share, term_values
from hawkeskit.inference.uncertainty import Spread, Uncertainty, shape_param_values
from hawkeskit.model import Hawkes
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.significance import q_values
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.spectrum import greatest_real_part
from hawkeskit.parts.spectrum import radius as radius_of

# A log decay whose error is above this may have been chosen by noise.
_LOOSE_SHAPE = 0.2
# Noise that gains less than this share of what the clear edges do hardly moves the kernel.
_HARMLESS = 0.005
# The clear edges alone tell the kernel if they gain this many nats.
_TELLING = 20.0


def _discovered(p_values: Floats) -> Array:
    return (q_values(p_values.ravel(), p_values.size) < 0.05).reshape(p_values.shape)


class _Survey(NamedTuple):
    """Of the optimum: the quantities, each edge's gain, and each entry's cost. The `clear` edges
    stand out from chance. The `faint` entries are neither those, nor regular, nor held."""

    joined: Joined
    gains: Gains
    cost: Floats
    clear: Array
    faint: Array


class Information:
    """Of a fit with no penalty. `searched` is the range of log(decay) that it tried, and its shape
    parameters are `identified` if it found excitation.
    """

    def __init__(
        self,
        model: Hawkes,
        kernel: Delay,
        problem: Problem,
        partners: Ints | None,
        identified: bool,
        searched: float,
        refit: Callable[[Delay, Problem], Hawkes],
    ) -> None:
        """`kernel` is as it was asked for. `refit` climbs from the model. Under a symmetry with
        these `partners`, the problem is the doubled one."""
        self.model = model
        self._kernel = kernel
        self._problem = problem
        self._identified = identified
        self._searched = searched
        self._refit = refit
        self._linear = model.process.linear
        self._layout = model.process.layout
        self._by_pair = kernel.per == "pair" and searched > 0
        groups = kernel.groups(model.n_types)
        unknown = np.isnan(groups[0][1].shape_params())
        self._wanted = np.append(unknown, np.full(problem.n_mark_params, problem.learns_marks))
        learn = self._wanted & (identified and problem.allows_edges)
        self._optimum = Optimum(model, problem, learn, partners)
        self._own_shape_params = int(learn[: unknown.size].sum())
        self._apart = self._own_shape_params * (len(groups) > 1)
        usual = model.process.schedule.usual()
        seen = problem.source.costs > 0
        mean = usual * seen * usual.sum() / (usual @ seen)
        self._levels = np.vstack([mean, model.process.schedule.reported()[1]])
        self._quantifier = Quantifier(self._levels, bool(self._own_shape_params), self._apart)

    def covariance(self) -> Covariance:
        return covariance_at(self._optimum, self._apart)

    def kernel_variances(self, target: int, source: int, delays: Floats) -> Floats:
        """Of one pair's kernel at each delay. A term at zero may truly lie above it: beside one
        that is fitted it moves with the rest, and elsewhere it has only its own error."""
        optimum, layout = self._optimum, self._layout
        kernel, row = optimum.row(target)
        span = max(self._problem.source.span, delays.max())
        values, slopes = term_values(kernel, span, delays, layout.n_types)
        slopes = slopes[optimum.learn[: len(slopes)], :, :, source]
        at, weights = layout.places[:, source], np.zeros((delays.size, layout.size))
        weights[:, at] = values[:, :, source]
        free = row.movable
        if self._linear:
            loose = row.regular(layout.terms < 0)
            loose[at] = np.convolve(row.theta[at], np.ones(3))[1:-1] > 0
            free = row.free(loose)
        block = block_of(row, free, self._linear)
        found = quantities(layout, block, row.theta, weights, np.empty((0, *layout.places.shape)))
        found.response[:, : len(slopes)] += (slopes @ row.theta[at]).T
        alone = weights[:, at] ** 2 @ np.where(block.own < np.inf, block.own, 0.0)[at]
        np.maximum(found.variance, alone, out=found.variance)
        _, _, variance, response = with_own_shape_params(block, found, self._apart)[0]
        shared = ((response @ self._survey.joined.covariance) * response).sum(axis=1)
        return (optimum.copies[target, source] * variance + shared)[: delays.size]

    @cached_property
    def _survey(self) -> _Survey:
        optimum, count, layout = self._optimum, self.model.n_types, self._layout
        cost, faint = np.empty(optimum.theta.shape), np.zeros(optimum.theta.shape, bool)
        levels, quantify = layout.terms < 0, self._quantifier.at(optimum)

        def survey(i: int, kernel: Delay, row: Row) -> tuple[Share, Gains]:
            regular = row.regular(levels)
            block = block_of(row, row.free(regular) if self._linear else row.movable, self._linear)
            cost[i], faint[i] = row.cost, ~(regular | row.held) & self._linear
            return quantify(i, kernel, row, block), curved_gains(row, block, layout, self._linear)

        targets, gains = zip(*optimum.each(survey), strict=True)
        stacked = Gains(*map(np.array, zip(*gains, strict=True)))
        guess = credible_gains(optimum, stacked) if self._linear else stacked.guess
        chances = edge_p_values(optimum, guess, np.full(count, self._searched * self._by_pair))
        clear = _discovered(chances)
        faint[:, layout.levels] = False
        faint[:, layout.branching] &= ~np.tile(clear, optimum.terms)
        return _Survey(Joined.of(targets), stacked, cost, clear, faint)

    @cached_property
    def _clear(self) -> Array:
        """The edges that stand out from chance. Under a link it takes their tests to tell."""
        return self._survey.clear if self._linear else _discovered(self.p_values)

    @cached_property
    def _anchor(self) -> Optimum:
        """The refit from which intervals start; or the fit itself, if its noise does no harm."""
        optimum, (_, gains, _, _, faint) = self._optimum, self._survey
        if not (self._linear or self._by_pair):
            return optimum
        layout, kernel, clear = self._layout, self._kernel, self._clear
        unclear = ~optimum.held[:, layout.branching] & ~np.tile(clear, optimum.terms)
        signal, noise = gains.least[clear].sum(), unclear.sum() / 4
        swayed = optimum.learn.any() and noise > max(_HARMLESS * signal, 1.0)
        if not (swayed or optimum.theta[faint].any()):
            return optimum
        dropped = unclear
        if signal < _TELLING:  # only the weak edges together tell the kernel
            dropped = unclear if self._by_pair else faint[:, layout.branching]
            kernel = self.model.kernel
        count = self.model.n_types
        known = self._problem.held(optimum.terms)
        values = np.where(dropped, 0.0, np.nan if known is None else known[:, layout.branching])
        branching = values.reshape(count, -1, count).swapaxes(0, 1)
        try:
            sparse = self._refit(kernel, replace(self._problem, branching=branching))
        except InputError:  # with the baseline held, some event needs those edges
            return optimum
        return replace(optimum, model=sparse)

    @cached_property
    def _lifted(self) -> Joined:
        """The quantities around the anchor."""
        anchor, (joined, _, _, _, faint) = self._anchor, self._survey
        if anchor is self._optimum and (anchor.terms == 1 or not self._linear):
            return joined
        clear = self._clear
        term, quantify = self._layout.terms, self._quantifier.at(anchor)
        in_term = term == np.arange(anchor.terms)[:, None]

        def lift(i: int, kernel: Delay, row: Row) -> Share:
            kept = self._layout.row(True, clear[i])
            # A decay that was picked to suit noise would bring that noise back with it.
            row = row._replace(held=row.held | (~kept & self._by_pair))
            if not self._linear:
                return quantify(i, kernel, row, block_of(row, row.movable, False))
            pooled = faint[i] & (row.theta == 0) & ~row.held
            regular = row._replace(held=row.held | pooled).regular(kept)
            free = row.free(regular) | (~kept & ~faint[i] & row.liftable)
            # A clear edge's terms are much alike, so lifting one would only trade it for others.
            row = row._replace(gradient=np.where(kept & (term >= 0), 0.0, row.gradient))
            return quantify(i, kernel, row, block_of(row, free, True, 1.0 * (in_term & pooled)))

        return Joined.of(anchor.each(lift, zeros_bend=False))

    @cached_property
    def _flattery(self) -> Floats:
        """For each target, the range of log(decay) that could have been picked to suit an edge."""
        count, joined = self.model.n_types, self._survey.joined
        if not self._identified or self._by_pair:
            return np.full(count, self._searched)
        if self._apart:
            return np.where(joined.error[:, -1] > _LOOSE_SHAPE, self._searched, 0.0)
        errors = np.where(joined.pinned, np.sqrt(np.diag(joined.covariance)), np.inf)
        loose = errors[: self._own_shape_params].max(initial=0.0) > _LOOSE_SHAPE
        return np.full(count, self._searched * loose)

    @cached_property
    def _linked_tests(self) -> tuple[Floats, Floats]:
        return linked_tests(self._optimum, self._survey.gains, self._flattery)

    def _widening(self) -> Floats:
        """Of each edge's error under a link, lest it claim more than the edge's own test does."""
        gains, p_values = self._linked_tests
        overstated = self._survey.gains.least / np.maximum(gains, 0.1)
        return np.where(_discovered(p_values), 1.0, np.sqrt(np.maximum(overstated, 1.0)))

    @cached_property
    def p_values(self) -> Floats:
        """Of each edge, shape (targets, sources)."""
        if self._linear:
            return linear_p_values(self._optimum, self._survey.gains, self._flattery)
        return self._linked_tests[1]

    @cached_property
    def uncertainty(self) -> Uncertainty:
        model, count, layout = self.model, self.model.n_types, self._layout
        (first, _, cost, _, faint), joined = self._survey, self._lifted
        cuts = np.cumsum([1, len(self._levels) - 1, 1, count, count])
        centre, error = joined.centre, joined.error
        edges = slice(cuts[2], cuts[3])
        radius = self._radius(joined, cuts[1], centre[:, edges], error[:, edges])
        pairs = np.zeros(centre.shape, bool)
        # Edges that the step did not lift one by one have the fit's own intervals.
        alone = layout.by_term(faint).any(axis=0) | (self._by_pair and ~self._clear)
        pairs[:, cuts[2] : cuts[4]] = np.tile(alone, 2)
        if self._by_pair and self._apart:
            pairs[:, cuts[4] :] = alone
        centre, error = np.where(pairs, first.centre, centre), np.where(pairs, first.error, error)
        if not self._linear:
            error[:, cuts[2] : cuts[4]] *= np.tile(self._widening(), 2)
        columns = (np.split(a, cuts, axis=1) for a in (first.quantities.estimate, centre, error))
        baselines, parts, _, links, jumps, decays = (
            Spread(*(column.ravel() for column in part)) for part in zip(*columns, strict=True)
        )
        counted = (cost > 0) & self._linear
        effects = np.divide(~self._optimum.held, cost, out=np.zeros(cost.shape), where=counted)
        on_levels = effects[:, layout.levels]
        on_links = layout.by_term(effects)
        links = links._replace(smallest=on_links.min(axis=0).ravel())
        if count == 1 and self._linear and (model.process.mean_weights == 1).all():
            radius = links
        shared = np.where(joined.pinned, np.sqrt(np.diag(joined.covariance)), np.inf)
        one_event = on_levels.any(axis=1) / self._problem.source.duration
        own = decays if self._apart else None
        shape_params = _shape_param_spread(
            self._anchor.model, self._problem, self._wanted, own, joined.shift, shared
        )
        return Uncertainty(
            model,
            "the observed information",
            *np.divmod(np.arange(count**2), count),
            baselines._replace(estimate=model.baseline, smallest=one_event),
            parts._replace(smallest=(on_levels @ (self._levels[1:].T == 1)).ravel()),
            links,
            jumps._replace(smallest=(on_links * self._optimum.peaks).min(axis=0).ravel()),
            shape_params._replace(estimate=shape_param_values(model)),
            radius,
        )

    def _radius(self, joined: Joined, at: int, centres: Floats, errors: Floats) -> Spread | None:
        """None where it is not smooth in the entries. Its pull is quantity `at` of each target."""
        process, (_, _, variance, response) = self._anchor.model.process, joined.quantities
        _, by_decay, lead = self._anchor.radius_gradient
        centre = process.spectral_radius
        total = response[:, at].sum(axis=0)
        if process.shared_scales and self._own_shape_params:
            total[: by_decay.size] += by_decay
        error = np.sqrt(variance[:, at].sum() + total @ joined.covariance @ total)
        if not (4 * error < min(lead, centre) or process.n_types == 1) or centre == np.inf:
            return None
        matrix = centres * process.finite_weights
        if not self._linear:  # the positive part of mere noise is above zero on average
            matrix = np.where(self.p_values < 0.01, process.offspring.matrix, matrix)
        centre = greatest_real_part(matrix)
        if not self._linear and process.n_types > 1:
            # The eigenvalues of mere noise fill a disc, and only one well outside it is smooth.
            disc = np.sqrt(radius_of(np.minimum(errors * process.finite_weights, 1e100) ** 2))
            if not centre > 2 * disc:
                return None
        return Spread(*np.array([[self.model.spectral_radius], [centre], [error]]))


def _shape_param_spread(
    model: Hawkes,
    problem: Problem,
    wanted: Array,
    own: Spread | None,
    shift: Floats,
    errors: Floats,
) -> Spread:
    """`wanted` marks what was learned of one group's shape parameters and the marks'. `shift` and
    `errors` are for those that all targets share, and are empty if nothing is identified."""
    values, size = shape_param_values(model), model.kernel.shape_params().size
    marks = problem.mark_params(wanted)[: values.size - size]
    learned: Array = np.append(np.resize(problem.own_shape_params(wanted), size), marks)
    moves = np.zeros(values.size)
    error = np.where(learned, np.inf, 0.0)
    if own is not None:
        learned[:size], error[:size] = False, own.error
    if shift.size:
        moves[learned], error[learned] = shift, errors
    if problem.weigher is not None:
        moves[size:] = moves[size:] / problem.weigher.unit
        error[size:] = error[size:] / problem.weigher.unit
    return Spread(values, values + moves, error)
