"""The low-rank fit: a race between seeded starts at the most promising time scales."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.engines.lowrank import Factors
from hawkeskit.engines.passes import Passes
from hawkeskit.engines.scan import bank_of
from hawkeskit.parts.kernels import Exponential
from hawkeskit.solvers.lbfgs import Ascent, Slopes
from hawkeskit.solvers.limits import dial_limits
from hawkeskit.solvers.newton import Solution
from hawkeskit.solvers.problem import Problem
from hawkeskit.solvers.scales import fit_scales
from hawkeskit.solvers.search import log_grid, peaks_above
from hawkeskit.work import announce

_MAX_PASSES = 20_000
# Up to this many events times the rank squared, noise makes many optima, so the fit of a rank
# lower is a start too.
_NESTED = 100_000


class Structure(NamedTuple):
    rank: int
    symmetric: bool
    diagonal: bool

    def n_parameters(self, n_types: int, scales: int = 1) -> int:
        """In the branching. Each factor has one scale that changes nothing."""
        sources = scales if self.symmetric else scales * n_types
        factors = self.rank * (n_types + sources - 1)
        return min(factors + self.diagonal * scales * n_types, scales * n_types**2)


class FactorObjective:
    """The log-likelihood in the engine's layout.

    If symmetric, each scale's v is u times a weight for each factor. The weights stand in the v
    of theta's first row, and the other rows' v are zero.
    """

    def __init__(self, problem: Problem, structure: Structure, scales: int = 1) -> None:
        self.problem, self.structure, self.scales = problem, structure, scales

    def views(self, theta: Floats) -> Factors:
        return Factors.of(theta, self.problem.columns, self.scales)

    def __call__(self, theta: Floats, dials: Floats) -> Slopes:
        problem, passes, (levels, u, v, own) = self.problem, self.problem.passes, self.views(theta)
        tilted = problem.weigh(dials, problem.learns_marks) is not None
        decays = np.exp(dials[: self.scales])
        if self.structure.symmetric:
            mix = v[0].copy()
            v[:] = u[:, None] * mix
        logs, level, slopes = passes.factors(theta, tuple(decays.tolist()), self.structure.diagonal)
        mass = passes.exposure(bank_of(decays[None], len(theta), (2, 1) if tilted else (2,)))
        reach, cost = np.einsum("ir->r", u), np.empty_like(theta)
        offspring, costs = np.einsum("jpr,r->jp", v, reach) + own, self.views(cost)
        costs.levels[:] = passes.costs
        costs.u[:] = np.einsum("jpr,jp->r", v, mass[0])
        costs.diagonal[:] = mass[0]
        np.multiply(mass[0][:, :, None], reach, out=costs.v)
        for part in map(self.views, (level, cost) if self.structure.symmetric else ()):
            part.u[:] += np.einsum("jpr,pr->jr", part.v, mix)
            part.v[0] = np.einsum("jpr,jr->pr", part.v, u)
        triggered, *moved = np.einsum("jp,qjp->qp", offspring, mass)
        value = logs - triggered.sum() - np.einsum("ic,c", levels, passes.costs).sum()
        slopes -= np.append(triggered - moved[0], moved[-1].sum() * tilted)
        bearing = np.append(triggered, triggered.sum())
        return Slopes(value, level, cost, slopes[: dials.size], bearing[: dials.size])

    def start(self, rank: int, rng: np.random.Generator) -> Floats:
        """Random factors that explain half of the events. Equal factors would never separate."""
        problem, counts, scales = self.problem, self.problem.passes.counts, self.scales
        theta = np.zeros((counts.size, problem.columns + (scales + 1) * rank + scales))
        levels, u, v, own = self.views(theta)
        u[:] = rng.uniform(0.2, 1.8, u.shape) * (counts / counts.sum())[:, None]
        if self.structure.symmetric:
            u *= np.sqrt(0.5 * counts.sum() / (counts @ u @ u.sum(axis=0)))
            v[0] = 1 / scales
        else:
            active = np.bincount(problem.passes.stream.types, minlength=counts.size) > 0
            v[:] = rng.uniform(0.2, 1.8, v.shape) * active[:, None, None] * 0.5 / rank / scales
        levels[:] = 0.5 * problem.poisson(0) * (problem.passes.costs > 0)
        own[:] = 0.1 / scales * self.structure.diagonal * (counts > 0)[:, None]
        return theta

    def tidied(self, theta: Floats, order: Floats) -> Floats:
        """The scales by `order`, the busiest factor first, and each column of u summing to 1
        unless u is v."""
        _, u, v, own = self.views(theta)
        if self.structure.symmetric:
            size = v[0].sum(axis=0)
            u *= np.sqrt(size)
            v[:] = u[:, None] * (v[0] / np.where(size > 0, size, 1.0))
        else:
            reach = u.sum(axis=0)
            u /= np.where(reach > 0, reach, 1.0)
            v *= reach
        busiest = np.argsort(-u.sum(axis=0) * np.einsum("j,jpr->r", self.problem.passes.counts, v))
        scales = np.argsort(order)
        u[:], v[:], own[:] = u[:, busiest], v[:, scales][:, :, busiest], own[:, scales]
        return theta


def _pooled_scales(problem: Problem, scales: int) -> Floats:
    """The log decays of the events as one type."""
    problem.weigh(problem.dials([]))
    events, weights = problem.passes.events.pooled(), problem.passes.stream.weights
    passes = Passes(
        events.replaced(weights=weights if weights.size else None), problem.passes.timeline
    )
    found = fit_scales(Problem(passes, problem.schedule), Exponential(scales=scales)).dials
    return np.maximum(found, problem.decay_range[0])


def _promising(objective: FactorObjective, margin: float) -> list[Floats]:
    """log(decay) at the peaks of a rank-one profile, and where the pooled events peak.

    With many types, fitting noise can hide a weak peak that the pooled events still show.
    """
    problem, pooled = objective.problem, _pooled_scales(objective.problem, 1)
    grid, ample = log_grid(problem.decay_range, 6), max(200_000, 1000 * problem.n_types)
    if problem.passes.size > 2 * ample and problem.columns == 1:
        first = problem.passes.events.head(ample)
        problem = Problem(Passes(first)) if len(first) > ample / 2 and first.duration else problem
        objective = FactorObjective(problem, objective.structure)
    start, values = objective.start(1, np.random.default_rng(0)), []
    for g, log_decay in enumerate(grid):
        announce(f"Searching {grid.size} time scales", g / grid.size)
        values.append(Ascent(objective, start, problem.dials([log_decay])).run(6, 0).value)
    gains = np.array(values) - problem.passes.poisson_value()
    best = peaks_above(gains, gains.max() / 2 - margin)
    return [pooled, *(grid[[g]] for g in best[:2] if abs(grid[g] - pooled[0]) > np.log(4))]


def resumable(objective: FactorObjective, factors: Factors) -> Floats:
    """Theta from a model's factors. A zero would stay zero, so each entry gets a trace."""
    problem, (levels, u, v, own) = objective.problem, factors
    counts = problem.passes.counts
    levels = levels + 1e-4 * problem.poisson(0) * (problem.passes.costs > 0)
    u = u + 1e-4 * u.sum(axis=0) * (counts / counts.sum())[:, None]
    v = v + 1e-4 * v.mean() * (counts > 0)[:, None, None]
    if objective.structure.symmetric:
        mix, v = v.sum(axis=0) / np.maximum(u.sum(axis=0), 1e-300), np.zeros_like(v)
        v[0] = mix
    own = (own + 1e-5 * (counts > 0)[:, None]) * objective.structure.diagonal
    return Factors(levels, u, v, own).joined()


def _starts(
    objective: FactorObjective,
    kernel: Exponential,
    seed: int,
    tolerance: float | None,
    margin: float,
) -> list[tuple[Floats, Floats]]:
    problem, structure, rng = objective.problem, objective.structure, np.random.default_rng(seed)
    if kernel.decay is not None:
        scales = [kernel.dials()]
    elif kernel.scales is None:
        scales = _promising(objective, margin / structure.rank)
    else:
        scales = [_pooled_scales(problem, kernel.scales)]
    starts = [(objective.start(structure.rank, rng), problem.dials(own)) for own in scales]
    if kernel.decay is None and kernel.scales:
        # The fit with a scale fewer, given a faint new one where it is most lacking.
        lower = FactorObjective(problem, structure, kernel.scales - 1)
        fewer = fit_factors(lower, Exponential(scales=lower.scales), seed, tolerance)
        own, (levels, u, *rest) = problem.own_dials(fewer.dials), lower.views(fewer.theta)
        new = scales[0][abs(scales[0][:, None] - own).min(axis=1).argmax()]
        v, diagonal = (
            np.concatenate([a, 0.02 * a.sum(axis=1, keepdims=True)], axis=1) for a in rest
        )
        theta = resumable(objective, Factors(levels, u, v, diagonal))
        starts.append((theta, problem.dials([*own, new], fewer.dials)))
    return starts


def _from_lower_rank(
    objective: FactorObjective, kernel: Exponential, seed: int, tolerance: float | None
) -> tuple[Floats, Floats]:
    """The fit with a factor fewer, given a faint new one."""
    structure = objective.structure
    lower = FactorObjective(
        objective.problem, structure._replace(rank=structure.rank - 1), objective.scales
    )
    fewer = fit_factors(lower, kernel, seed, tolerance)
    levels, u, v, diagonal = lower.views(fewer.theta)
    _, new_u, new_v, _ = objective.views(objective.start(1, np.random.default_rng(seed)))
    new_v = new_u[:, None] * new_v[0] if structure.symmetric else new_v
    factors = Factors(levels, np.hstack([u, 0.1 * new_u]), np.dstack([v, 0.1 * new_v]), diagonal)
    return resumable(objective, factors), fewer.dials


def fit_factors(
    objective: FactorObjective,
    kernel: Exponential,
    seed: int,
    tolerance: float | None,
    start: tuple[Floats, Floats] | None = None,
) -> Solution:
    """A local maximum. `tolerance` is in nats an event, over 20 steps."""
    problem, count = objective.problem, objective.problem.passes.size
    size = objective.structure.n_parameters(problem.n_types, objective.scales)
    size += problem.n_types * problem.columns
    # Past 50,000 parameters, the last gains are a long crawl that only fits noise.
    enough = tolerance * count if tolerance else max(2e-5 * count, (size - 5e4) / 1000)
    # Fitting noise alone is worth about half a nat a parameter.
    margin, budget = size / 2, 30

    def report(ascent: Ascent) -> None:
        announce(f"Fitting: pass {ascent.passes}, log-likelihood {ascent.value:,.1f}")

    racers = running = [
        Ascent(objective, theta, dials, dial_limits(problem, kernel, dials))
        for theta, dials in (
            [start] if start else _starts(objective, kernel, seed, tolerance, margin)
        )
    ]
    while len(running) > 1 and budget < _MAX_PASSES:
        lead = max(racer.run(budget, enough, report).rest().value for racer in running)
        # A start stays in the race while it might catch up, or is still finding its factors.
        slack = margin if budget < 100 else 0.0
        running = [r for r in running if r.value + 5 * r.recent_gain + slack >= lead]
        budget *= 2
    best = max(running, key=lambda racer: racer.value).run(_MAX_PASSES, enough, report)
    if (
        start is None
        and objective.structure.rank > 1
        and count * objective.structure.rank**2 <= _NESTED
    ):
        theta, dials = _from_lower_rank(objective, kernel, seed, tolerance)
        racers.append(Ascent(objective, theta, dials, dial_limits(problem, kernel, dials)))
        best = max(best, racers[-1].run(_MAX_PASSES, enough, report), key=lambda racer: racer.value)
    left, passes = best.recent_gain, sum(racer.passes for racer in racers)
    own = problem.own_dials(best.dials)
    order = own if kernel.decay is None else np.arange(float(own.size))
    dials = problem.dials(own[np.argsort(order)], best.dials)
    theta = objective.tidied(best.theta, order)
    return Solution(theta, dials, float(best.value), left, bool(left < enough), passes)


def fit_factors_baseline(problem: Problem) -> float:
    """The greatest log-likelihood with no excitation, found without a types x types array."""
    objective = FactorObjective(
        Problem(problem.passes, problem.schedule), Structure(1, False, False)
    )
    theta = np.pad(problem.poisson(0) * (problem.passes.costs > 0), ((0, 0), (0, 3)))
    return Ascent(objective, theta, np.array([problem.decay_range[1]])).run(500, 0.01).value
