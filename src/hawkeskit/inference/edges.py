"""A likelihood-ratio test of each edge, over all of its terms together.

An edge's gain is what its target's log-likelihood loses without it. Curvature gives that well
where many events bear on the edge. Where they are few and the answer matters, the target is
refitted.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import kl_div

from hawkeskit.arrays import Floats, Ints
from hawkeskit.inference.blocks import Block, Row
from hawkeskit.inference.curvature import Optimum
from hawkeskit.inference.without import linear_without_sources, linked_without_sources
from hawkeskit.optimise.significance import freedom_of_edge, q_values, tail
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.expansion import erlang_densities, overlaps
from hawkeskit.parts.layout import Layout
from hawkeskit.parts.process import Process
from hawkeskit.sources.source import Source
from hawkeskit.work import announce

# An edge is refitted if a rough guess at its gain, times this, passes this false-discovery rate.
_MARGIN, _GENEROUS_RATE = 1.5, 0.25
# But not if it is beyond doubt already: if its p-value times the number of edges is below this.
_BEYOND_DOUBT = 1e-5
# Each round refits every target once. There may be this many, or more if the fit is small.
_ROUNDS, _SMALL_WORK = 6, 2e9
# Under a link, curvature serves while one event moves its target's rate by less than this share.
_GENTLE = 0.25
_MANY_MEETINGS = 100
# In products for one target.
_DEAR = 1e7
# In nats: a gain by curvature that is too small to tell how far events are from Poisson.
_DOUBT = 0.1


class Gains(NamedTuple):
    """For each source of a target, or of each target: a gain that the true one hardly falls below,
    and a guess at it that errs high. `value` is the target's log-likelihood."""

    least: Floats
    guess: Floats
    value: Floats


def clustered_gains(row: Row, layout: Layout, quadratic: Floats) -> Floats:
    """In a linear model, gains from the curvature, raised where few events owe much to the edge."""
    at = layout.places.T
    own = row.theta[at] * ~row.held[at]
    squares = np.einsum("jp,jpq,jq->j", own, row.information.at(at[:, :, None], at[:, None]), own)
    owed = np.maximum((own * row.cost[at]).sum(axis=1), 1e-300)
    share = np.clip(squares / owed, 1e-4, 1 - 1e-6)
    return quadratic * 2 * (-np.log1p(-share) - share) / share**2


def _kept_from_rivals(
    row: Row, block: Block, layout: Layout, sources: Ints, pulls: Floats, gains: Floats
) -> Floats:
    """An entry at zero may be so like an edge that it can stand in for it. This is the share of
    each of these sources' gains that is left then."""
    free, rivals = np.flatnonzero(block.free), np.flatnonzero(row.movable & ~block.free)
    if not (rivals.size and sources.size):
        return np.ones(sources.size)
    across = row.information.among(free, rivals)
    places = np.maximum(np.cumsum(block.free) - 1, 0)[layout.places.T[sources]]
    taken = np.einsum("jp,jpf->jf", pulls, block.covariance[places]) @ across
    taken[layout.sources[rivals] == sources[:, None]] = 0.0
    saved = np.maximum(taken, 0.0) ** 2 / (2 * gains[:, None])
    if across.size * free.size > _DEAR:  # only the likeliest to be each edge's best
        best = np.unique((saved / row.alone[rivals]).argmax(axis=1))
        rivals, across, saved = rivals[best], across[:, best], saved[:, best]
    unlike = row.alone[rivals] - np.einsum("fk,fk->k", across, block.covariance @ across)
    unlike = np.maximum(unlike, 1e-300)
    return (unlike / (unlike + saved)).min(axis=1)


def curved_gains(row: Row, block: Block, layout: Layout, linear: bool) -> Gains:
    """From the observed information, with the other free entries following."""
    at, free = layout.places.T, block.free
    moving, variances = free[at], block.within_sources(layout)
    variances += np.eye(at.shape[1]) * (~moving + 1e-12 * np.einsum("jpp->jp", variances))[:, None]
    own = row.theta[at] * moving
    pulls, used = np.zeros(own.shape), own.any(axis=1)
    pulls[used] = np.linalg.solve(variances[used], own[used, :, None])[:, :, 0]
    gains = np.maximum((own * pulls).sum(axis=1), 0.0) / 2
    if not linear:
        return Gains(gains, gains, np.array(row.value))
    least, strong = gains.copy(), np.flatnonzero(gains > 1)
    least[strong] *= _kept_from_rivals(row, block, layout, strong, pulls[strong], gains[strong])
    return Gains(least, clustered_gains(row, layout, gains), np.array(row.value))


def credible_gains(optimum: Optimum, found: Gains) -> Floats:
    """In a linear model, guesses that err less high where an edge has one or two events: those
    could always fall to the baseline instead."""
    source, layout = optimum.problem.source, optimum.layout
    by_term = layout.by_term(optimum.theta * ~optimum.held)
    owed = by_term.sum(axis=0) * source.total_weights
    jumps = (by_term * optimum.peaks).sum(axis=0) + owed / source.duration
    others = optimum.model.baseline[:, None] + np.maximum(owed, 1e-9) / source.duration
    rise = np.maximum(jumps / others, 1e-6)
    most = owed * ((1 + 1 / rise) * np.log1p(rise) - 1)
    # A source's events can pile up past one jump, which the curvature then shows.
    return np.minimum(found.guess, np.maximum(most, 2 * found.least))


def edge_p_values(optimum: Optimum, gains: Floats, searched: Floats, more: int = 0) -> Floats:
    """`searched` is the range of log(decay) that could have been picked to flatter each target.
    `more` degrees of freedom are added."""
    process = optimum.model.process
    _, own = process.delay.groups(process.n_types)[0]
    order = np.argsort(own.shape_params()) if process.shared_scales else np.arange(optimum.terms)
    products = overlaps(own.mixture(optimum.problem.source.span))[np.ix_(order, order)]
    chances = freedom_of_edge(products, not process.linear)
    freedoms = np.arange(more, more + chances.size, dtype=np.float64)
    return tail(gains / optimum.copies, freedoms, chances, searched[:, None])


def linear_p_values(optimum: Optimum, found: Gains, searched: Floats) -> Floats:
    """Shape (targets, sources)."""
    hoped = edge_p_values(optimum, _MARGIN * found.guess, searched)
    tests = int(np.count_nonzero(optimum.problem.allowed))
    doubtful = (q_values(hoped.ravel(), tests) <= _GENEROUS_RATE).reshape(hoped.shape)
    doubtful &= found.guess > 1.1 * found.least
    doubtful &= edge_p_values(optimum, found.least, searched) * tests > _BEYOND_DOUBT
    gains, promise = found.least.copy(), np.where(doubtful, found.guess - found.least, -1.0)
    work = optimum.problem.source.size * float(optimum.theta.shape[1]) ** 2
    rounds = min(int(doubtful.sum(axis=1).max()), max(_ROUNDS, int(_SMALL_WORK / work)))
    ranked = np.argsort(-promise, axis=1, kind="stable")
    every = np.arange(len(gains))
    for done, sources in enumerate(ranked.T[:rounds]):
        announce("Testing links", done / rounds)
        sources = np.where(doubtful[every, sources], sources, -1)
        for rows, _, objective, shape_params in optimum.groups():
            if (chosen := sources[rows] >= 0).any():
                theta, targets = optimum.theta[rows], every[rows][chosen]
                values = linear_without_sources(objective, theta, shape_params, sources[rows])
                gains[targets, sources[targets]] = found.value[targets] - values[chosen]
    # Chance makes a gain from one or two coincidences up to twice as often as chi-square says.
    few = gains > 1.3 * found.least
    return np.minimum(edge_p_values(optimum, gains, searched) * (1 + few), 1.0)


def _straightened(
    process: Process, kernel: Delay, branching: Floats, rates: Floats, source: Source, gains: Floats
) -> Floats:
    """Curvature overstates an edge that raises a rate much, and misses one that silences it. So
    each gain is corrected as it would have to be among Poisson events, where both are known."""
    link, (lanes, maps, *_) = process.link, kernel.mixture(source.span)
    ends = np.log([0.03 / lanes.max(), min((6 + 2 * maps.shape[2]) / lanes.min(), source.span)])
    step = 0.6 / np.sqrt(maps.shape[2])
    delays = np.exp(np.arange(ends[0], ends[1], step))
    shapes = np.einsum("pmr,nmr->pn", maps[0], erlang_densities(lanes[0], maps.shape[2], delays))
    exposures = np.outer(source.total_weights, delays * step)
    found = np.empty(gains.shape)
    for i, (own, rate) in enumerate(zip(branching, rates, strict=True)):
        effects = own.reshape(len(shapes), -1).T @ shapes
        usual = link.inverse(np.array([rate]))
        moved = np.minimum(link(usual + effects), 1e9 * rate)
        nudge = 1e-5 / link.log_slopes(np.array([rate]))
        slopes = (np.minimum(link(usual + effects + nudge), 1e9 * rate) - moved) / nudge
        # No events come where the rate is next to nothing, so none show the curvature there.
        curved = ((slopes * effects) ** 2 / (moved + 1e-3 * rate) * exposures).sum(axis=1) / 2
        true = (kl_div(moved, rate) * exposures).sum(axis=1)
        found[i] = true * (gains[i] + _DOUBT) / (curved + _DOUBT)
    return found


def linked_tests(optimum: Optimum, found: Gains, searched: Floats) -> tuple[Floats, Floats]:
    """Each edge's gain and p-value, shape (targets, sources).

    Near a rate of zero the curvature can be far too great, as under ReLU, or far too small, so it
    is set beside what Poisson events would have.
    """
    process, problem = optimum.model.process, optimum.problem
    source = problem.weighed(problem.shape_params_of(process.delay, process.marks)).source
    rates = np.maximum(source.counts, 0.5) / source.duration
    free = np.where(optimum.held, 0.0, optimum.theta)[:, problem.layout.branching]
    effects = (
        free.reshape(rates.size, optimum.terms, -1) * process.link.log_slopes(rates)[:, None, None]
    )
    meetings = np.outer(rates, source.total_weights)
    gains, few = found.least.copy(), np.zeros(meetings.shape, bool)
    for rows, kernel, objective, shape_params in optimum.groups():
        sharpness = kernel.sharpness(kernel.shape_params(), source.span)
        mixture, own = kernel.mixture(source.span), effects[rows]
        products = np.dstack([overlaps(mixture, j) for j in range(len(mixture.rates))])
        usual = meetings[rows] * np.einsum("ipj,pqj,iqj->ij", own, products, own) / 2
        gentle = (np.abs(own) * sharpness).sum(axis=1) < _GENTLE
        close = meetings[rows] / sharpness.max(axis=0)
        least = np.minimum(np.minimum(usual, gains[rows]), close)
        doubtful = ~gentle & (np.maximum(usual, gains[rows]) > 1.2) & (least < 30)
        if objective.wide:
            gains[rows] = _straightened(
                process, kernel, free[rows], rates[rows], source, gains[rows]
            )
        elif doubtful.any():
            announce("Testing links")
            targets, sources = np.nonzero(doubtful)
            known = objective, optimum.theta[rows], shape_params, targets, sources
            gains[rows][doubtful] = found.value[rows][targets] - linked_without_sources(*known)
        # Where few events meet, a silence can be fitted in its length as well as in its depth.
        few[rows] = ~gentle & (close < _MANY_MEETINGS) & (not objective.wide)
    plain, wary = (edge_p_values(optimum, gains, searched, more) for more in (0, 1))
    return gains, np.where(few, wary, plain)
