"""Uncertainty from the observed information of a dense fit.

Each target's block is inverted alone, and the dials join them through a Schur complement.

Edges that are only noise cannot fall below zero, so together they take events from the baseline and
the true edges, and they sway the kernel. Where that matters, intervals start from a refit with only
the clear edges, and one Newton step with the bounds lifted lets the others back in.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats
from hawkeskit.errors import InputError
from hawkeskit.fitting.blocks import (
    Block,
    Quantities,
    Row,
    block_of,
    dial_covariance,
    quantities,
    with_own_dials,
)
from hawkeskit.fitting.curvature import Optimum
from hawkeskit.fitting.edges import (
    Gains,
    curved_gains,
    edge_p_values,
    linear_p_values,
    linked_tests,
)
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.solve import solve
from hawkeskit.fitting.uncertainty import Spread, Uncertainty, dial_values
from hawkeskit.model import Hawkes
from hawkeskit.parts.excitation import radius as radius_of
from hawkeskit.parts.kernels import Delay
from hawkeskit.solvers.problem import Problem
from hawkeskit.solvers.significance import q_values

# A log decay whose error is above this may have been chosen by noise.
_LOOSE_DIAL = 0.2
# Noise that gains less than this share of what the clear edges do hardly moves the kernel.
_HARMLESS = 0.005
# The clear edges alone tell the kernel if they gain this many nats.
_TELLING = 20.0


def _discovered(p_values: Floats) -> Array:
    return (q_values(p_values.ravel(), p_values.size) < 0.05).reshape(p_values.shape)


def _peak_slopes(kernel: Delay, span: float, n_types: int) -> Floats:
    """How each term's value at delay 0 moves with each dial, shape (dials, terms, sources)."""
    rates, maps, *_ = kernel.expand(kernel.dials(), span, True)
    shared = len(rates) == 1
    slopes = np.einsum(
        "hpr,jr->hpj", maps[1 : 1 + (kernel.dials().size if shared else 1), :, 0], rates
    )
    return slopes if shared else slopes * np.eye(n_types)[:, None]


class _Joined(NamedTuple):
    """The targets' `quantities`, stacked; and the shared dials' covariance, which of them the data
    pins down, and their move to the centre."""

    quantities: Quantities
    covariance: Floats
    pinned: Array
    shift: Floats

    @staticmethod
    def of(targets: list[tuple[Quantities, Floats, Floats]]) -> "_Joined":
        rows, slopes, curvatures = zip(*targets, strict=True)
        covariance, pinned = dial_covariance(np.sum(curvatures, axis=0))
        shift = np.clip(covariance @ np.sum(slopes, axis=0), -0.5, 0.5)
        stacked = Quantities(*map(np.array, zip(*rows, strict=True)))
        return _Joined(stacked, covariance, pinned, shift)

    @property
    def centre(self) -> Floats:
        estimate, step, _, response = self.quantities
        return estimate + step + response @ self.shift

    @property
    def error(self) -> Floats:
        _, _, variance, response = self.quantities
        return np.sqrt(variance + ((response @ self.covariance) * response).sum(axis=2))


class _Survey(NamedTuple):
    """Of the optimum: the quantities, each edge's gain, and each entry's cost. The `clear` edges
    stand out from chance. The `faint` entries are neither those, nor regular, nor held."""

    joined: _Joined
    gains: Gains
    cost: Floats
    clear: Array
    faint: Array


class Information:
    """Of a fit with no penalty. `searched` is the range of log(decay) that it tried, and its dials
    are `identified` if it found excitation.

    Each target's quantities are the levels of its baseline, its pull on the spectral radius, its
    branchings, its jumps, and the dials that are its own.
    """

    def __init__(
        self, model: Hawkes, recipe: Recipe, problem: Problem, identified: bool, searched: float
    ) -> None:
        self._model, self._problem, self._linear = model, problem, model.process.linear
        self._recipe, self._identified, self._searched = recipe, identified, searched
        self._by_pair = getattr(recipe.kernel, "per", None) == "pair" and searched > 0
        groups = recipe.kernel.groups(model.n_types)
        self._wanted = np.append(np.isnan(groups[0][1].dials()), problem.learns_marks)
        learn = self._wanted if problem.weigher else self._wanted[:-1]
        self._optimum = Optimum(model, problem, learn & (identified and problem.linked))
        self._own_dials = int(self._optimum.learn[: self._wanted.size - 1].sum())
        self._apart = self._own_dials * (len(groups) > 1)
        usual, seen = model.process.schedule.usual(), problem.passes.costs > 0
        mean = usual * seen * usual.sum() / (usual @ seen)
        self._levels = np.vstack([mean, model.process.schedule.reported()[1]])

    def _quantities(
        self, optimum: Optimum, i: int, kernel: Delay, row: Row, block: Block
    ) -> tuple[Quantities, Floats, Floats]:
        count, corner, terms = self._model.n_types, self._problem.columns, optimum.terms
        pull = np.append(np.zeros(corner), optimum.radius_gradient.by_term[:, i])
        pull *= block.free | block.pools.any(axis=0)
        rows = np.vstack([np.pad(self._levels, ((0, 0), (0, terms * count))), pull])
        by_pair = np.stack([np.ones((terms, count)), optimum.peaks[:, i]])
        found = quantities(block, row.theta, rows, by_pair)
        turning = _peak_slopes(kernel, self._problem.passes.span, count)
        turning = turning[optimum.learn[: kernel.dials().size]]
        branching = row.theta[corner:].reshape(terms, count)
        found.response[-count:, : len(turning)] += (turning * branching).sum(axis=1).T
        return with_own_dials(block, found, self._apart)

    @cached_property
    def _survey(self) -> _Survey:
        optimum, count, corner = self._optimum, self._model.n_types, self._problem.columns
        targets, gains, cost = [], [], np.empty(optimum.theta.shape)
        faint = np.zeros(cost.shape, bool)
        for i, kernel, row in optimum.rows():
            regular = row.regular(np.arange(row.theta.size) < corner)
            block = block_of(row, row.free(regular) if self._linear else row.movable, self._linear)
            targets.append(self._quantities(optimum, i, kernel, row, block))
            gains.append(curved_gains(row, block, corner, count, self._linear))
            cost[i], faint[i] = row.cost, ~(regular | row.held) & self._linear
        stacked = Gains(*map(np.array, zip(*gains, strict=True)))
        chances = edge_p_values(
            optimum, stacked.guess, np.full(count, self._searched * self._by_pair)
        )
        clear = _discovered(chances)
        faint[:, :corner] = False
        faint[:, corner:] &= ~np.tile(clear, optimum.terms)
        return _Survey(_Joined.of(targets), stacked, cost, clear, faint)

    @cached_property
    def _anchor(self) -> Optimum:
        """The refit from which intervals start; or the fit itself, if its noise does no harm."""
        optimum, (_, gains, _, clear, faint) = self._optimum, self._survey
        corner, recipe = self._problem.columns, self._recipe
        unclear = ~optimum.held[:, corner:] & ~np.tile(clear, optimum.terms)
        signal, noise = gains.least[clear].sum(), unclear.sum() / 4
        swayed = optimum.learn.any() and noise > max(_HARMLESS * signal, 1.0)
        if not self._linear or not (swayed or optimum.theta[faint].any()):
            return optimum
        dropped = unclear
        if signal < _TELLING:  # only the weak edges together tell the kernel
            dropped = unclear if self._by_pair else faint[:, corner:]
            recipe = replace(recipe, kernel=self._model.kernel)
        count, known = self._model.n_types, self._problem.held(optimum.terms)
        values = np.where(dropped, 0.0, np.nan if known is None else known[:, corner:])
        branching = values.reshape(count, -1, count).swapaxes(0, 1)
        problem, model = replace(self._problem, branching=branching), self._model
        try:
            sparse = solve(recipe, problem, model.labels, model.clock, model).model
        except InputError:  # with the baseline held, some event needs those edges
            return optimum
        return Optimum(sparse, self._problem, optimum.learn)

    @cached_property
    def _lifted(self) -> _Joined:
        """The quantities around the anchor."""
        anchor, (joined, _, _, clear, faint) = self._anchor, self._survey
        if not self._linear or (anchor is self._optimum and anchor.terms == 1):
            return joined
        count, corner, targets = self._model.n_types, self._problem.columns, []
        term = (np.arange(anchor.theta.shape[1]) - corner) // count
        in_term = term == np.arange(anchor.terms)[:, None]
        for i, kernel, row in anchor.rows(zeros_bend=False):
            kept = np.append(np.ones(corner, bool), np.tile(clear[i], anchor.terms))
            # A decay that was picked to suit noise would bring that noise back with it.
            row = row._replace(held=row.held | (~kept & self._by_pair))
            pooled = faint[i] & (row.theta == 0) & ~row.held
            regular = row._replace(held=row.held | pooled).regular(kept)
            free = row.free(regular) | (~kept & ~faint[i] & row.movable)
            # A clear edge's terms are much alike, so lifting one would only trade it for others.
            row = row._replace(gradient=np.where(kept & (term >= 0), 0.0, row.gradient))
            block = block_of(row, free, True, 1.0 * (in_term & pooled))
            targets.append(self._quantities(anchor, i, kernel, row, block))
        return _Joined.of(targets)

    @cached_property
    def _flattery(self) -> Floats:
        """For each target, the range of log(decay) that could have been picked to suit an edge."""
        count, joined = self._model.n_types, self._survey.joined
        if not self._identified or self._by_pair:
            return np.full(count, self._searched)
        if self._apart:
            return np.where(joined.error[:, -1] > _LOOSE_DIAL, self._searched, 0.0)
        errors = np.where(joined.pinned, np.sqrt(np.diag(joined.covariance)), np.inf)
        loose = errors[: self._own_dials].max(initial=0.0) > _LOOSE_DIAL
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
        optimum, (_, gains, cost, *_) = self._optimum, self._survey
        if self._linear:
            return linear_p_values(optimum, gains, cost, self._flattery)
        return self._linked_tests[1]

    @cached_property
    def uncertainty(self) -> Uncertainty:
        model, count, corner = self._model, self._model.n_types, self._problem.columns
        (first, _, cost, clear, faint), joined = self._survey, self._lifted
        cuts = np.cumsum([1, len(self._levels) - 1, 1, count, count])
        centre, error = joined.centre, joined.error
        edges = slice(cuts[2], cuts[3])
        radius = self._radius(joined, cuts[1], centre[:, edges], error[:, edges])
        pairs = np.zeros(centre.shape, bool)
        # Edges that the step did not lift one by one have the fit's own intervals.
        alone = faint[:, corner:].reshape(count, -1, count).any(axis=1) | (~clear & self._by_pair)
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
        on_levels = effects[:, :corner]
        on_links = effects[:, corner:].reshape(count, -1, count).swapaxes(0, 1)
        links = links._replace(smallest=on_links.min(axis=0).ravel())
        if count == 1 and self._linear and (model.process.mean_weights == 1).all():
            radius = links
        shared = np.where(joined.pinned, np.sqrt(np.diag(joined.covariance)), np.inf)
        one_event = on_levels.any(axis=1) / self._problem.passes.duration
        own = decays if self._apart else None
        dials = _dial_spread(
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
            dials._replace(estimate=dial_values(model)),
            radius,
        )

    def _radius(self, joined: _Joined, at: int, centres: Floats, errors: Floats) -> Spread | None:
        """None where it is not smooth in the entries. Its pull is quantity `at` of each target."""
        process, (_, _, variance, response) = self._anchor.model.process, joined.quantities
        _, by_decay, lead = self._anchor.radius_gradient
        centre, total = process.spectral_radius, response[:, at].sum(axis=0)
        if not self._linear and total.size:
            total = total + by_decay
        error = np.sqrt(variance[:, at].sum() + total @ joined.covariance @ total)
        if not (4 * error < min(lead, centre) or process.n_types == 1) or centre == np.inf:
            return None
        matrix = centres * process.finite_weights
        if not self._linear:  # the positive part of mere noise is above zero on average
            matrix = np.where(self.p_values < 0.01, process.offspring.matrix, matrix)
        centre = np.linalg.eigvals(matrix).real.max()
        if not self._linear and process.n_types > 1:
            # The eigenvalues of mere noise fill a disc, and only one well outside it is smooth.
            disc = np.sqrt(radius_of(np.minimum(errors * process.finite_weights, 1e100) ** 2))
            if not centre > 2 * disc:
                return None
        return Spread(*np.array([[self._model.spectral_radius], [centre], [error]]))


def _dial_spread(
    model: Hawkes,
    problem: Problem,
    wanted: Array,
    own: Spread | None,
    shift: Floats,
    errors: Floats,
) -> Spread:
    """`wanted` marks what was learned of one group's dials and the marks'. `shift` and `errors`
    are for those that all targets share, and are empty if nothing is identified."""
    values, size = dial_values(model), model.kernel.dials().size
    learned = np.append(np.resize(wanted[:-1], size), wanted[-1:][: values.size - size])
    moves, error = np.zeros(values.size), np.where(learned, np.inf, 0.0)
    if own is not None:
        learned[:size], error[:size] = False, own.error
    if shift.size:
        moves[learned], error[learned] = shift, errors
    if problem.weigher is not None:
        moves[size:] = moves[size:] / problem.weigher.unit
        error[size:] = error[size:] / problem.weigher.unit
    return Spread(values, values + moves, error)
