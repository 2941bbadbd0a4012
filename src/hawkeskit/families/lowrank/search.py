"""The low-rank fit: a race between seeded starts at the most promising time scales."""

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.families.linear.search import fit_linear, learns_scales
from hawkeskit.families.lowrank.objective import FactorObjective, Structure
from hawkeskit.loops.linear.lowrank import Factors
from hawkeskit.optimise.lbfgs import Ascent
from hawkeskit.optimise.newton import Solution
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.search import likely_peaks, log_grid, profile_on
from hawkeskit.optimise.settings import SETTINGS
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.sources.source import MemorySource
from hawkeskit.work import announce

_MAX_PASSES = 20_000
# Up to this many events times the rank squared, noise makes many optima, so the fit of a rank
# lower is a start too.
_NESTED = 100_000


def _pooled(problem: Problem, kernel: Delay) -> Floats:
    """The shape parameters of the events as one type."""
    weights = problem.weighed(problem.shape_params([])).source.resident.piece.stream.weights
    events = problem.source.frame.pooled().replaced(weights=weights if weights.size else None)
    pooled = Problem(MemorySource(events, problem.source.timeline), problem.schedule)
    found = fit_linear(pooled, kernel).shape_params
    return np.maximum(found, kernel.limits(*problem.decay_range)[0])


def _promising(objective: FactorObjective, margin: float) -> list[Floats]:
    """log(decay) at the peaks of a rank-one profile, and where the pooled events peak.

    With many types, fitting noise can hide a weak peak that the pooled events still show.
    """
    problem, pooled = objective.problem, _pooled(objective.problem, Exponential())
    grid, ample = log_grid(problem.decay_range, 6), max(200_000, 1000 * problem.n_types)
    if problem.source.size > 2 * ample and problem.source.timeline.steady:
        first = problem.source.frame.head(ample)
        problem = (
            Problem(MemorySource(first)) if len(first) > ample / 2 and first.duration else problem
        )
    plain = FactorObjective(problem, objective.structure)
    start, nothing = plain.start(1, np.random.default_rng(0)), problem.source.poisson_value()

    def gain_at(g: int) -> float:
        return Ascent(plain, start, problem.shape_params(grid[[g]])).run(6, 0).value - nothing

    best = likely_peaks(profile_on(grid, gain_at), SETTINGS.factor_peaks._replace(slack=margin))
    return [pooled, *(grid[[g]] for g in best if abs(grid[g] - pooled[0]) > np.log(4))]


def resumable(objective: FactorObjective, factors: Factors) -> Floats:
    """Theta from a model's factors. A zero would stay zero, so each entry gets a trace."""
    problem, (levels, u, v, own) = objective.problem, factors
    counts = problem.source.counts
    levels = levels + 1e-4 * problem.poisson(0) * (problem.source.costs > 0)
    u = u + 1e-4 * u.sum(axis=0) * (counts / counts.sum())[:, None]
    v = v + 1e-4 * v.mean() * (counts > 0)[:, None, None]
    if objective.structure.symmetric:
        mix, v = v.sum(axis=0) / np.maximum(u.sum(axis=0), 1e-300), np.zeros_like(v)
        v[0] = mix
    own = (own + 1e-5 * (counts > 0)[:, None]) * objective.structure.diagonal
    return objective.holding(Factors(levels, u, v, own).joined())


def _starts(
    objective: FactorObjective,
    seed: int,
    tolerance: float | None,
    margin: float,
) -> list[tuple[Floats, Floats]]:
    problem = objective.problem
    structure = objective.structure
    kernel = objective.kernel
    rng = np.random.default_rng(seed)
    if not np.isnan(kernel.shape_params()).any():
        scales = [kernel.shape_params()]
    elif not kernel.shared_scales:
        likely = _promising(objective, margin / structure.rank)
        scales = [_pooled(problem, kernel), *(kernel.starts(own[0])[0] for own in likely)]
    elif kernel.n_terms == 1:
        scales = _promising(objective, margin / structure.rank)
    else:
        scales = [_pooled(problem, kernel)]
    starts = [(objective.start(structure.rank, rng), problem.shape_params(own)) for own in scales]
    if learns_scales(kernel) and kernel.n_terms > 1:
        # The fit with a scale fewer, given a faint new one where it is most lacking.
        lower = FactorObjective(problem, structure, Exponential(scales=kernel.n_terms - 1))
        fewer = fit_factors(lower, seed, tolerance)
        own = problem.own_shape_params(fewer.shape_params)
        levels, u, *rest = lower.views(fewer.theta)
        new = scales[0][abs(scales[0][:, None] - own).min(axis=1).argmax()]
        v, diagonal = (
            np.concatenate([a, 0.02 * a.sum(axis=1, keepdims=True)], axis=1) for a in rest
        )
        theta = resumable(objective, Factors(levels, u, v, diagonal))
        starts.append((theta, problem.shape_params([*own, new], fewer.shape_params)))
    return starts


def _from_lower_rank(
    objective: FactorObjective, seed: int, tolerance: float | None
) -> tuple[Floats, Floats]:
    """The fit with a factor fewer, given a faint new one."""
    structure = objective.structure
    lower = FactorObjective(
        objective.problem, structure._replace(rank=structure.rank - 1), objective.kernel
    )
    fewer = fit_factors(lower, seed, tolerance)
    levels, u, v, diagonal = lower.views(fewer.theta)
    _, new_u, new_v, _ = objective.views(objective.start(1, np.random.default_rng(seed)))
    new_v = new_u[:, None] * new_v[0] if structure.symmetric else new_v
    factors = Factors(levels, np.hstack([u, 0.1 * new_u]), np.dstack([v, 0.1 * new_v]), diagonal)
    return resumable(objective, factors), fewer.shape_params


def fit_factors(
    objective: FactorObjective,
    seed: int,
    tolerance: float | None,
    start: tuple[Floats, Floats] | None = None,
) -> Solution:
    """A local maximum. `tolerance` is in nats an event, over 20 steps."""
    problem, count = objective.problem, objective.problem.source.size
    kernel = objective.kernel
    size = objective.structure.n_parameters(problem.n_types, objective.scales)
    size += problem.n_types * problem.layout.n_levels
    # Past 50,000 parameters, the last gains are a long crawl that only fits noise.
    enough = tolerance * count if tolerance else max(2e-5 * count, (size - 5e4) / 1000)
    # Fitting noise alone is worth about half a nat a parameter.
    margin, budget = size / 2, 30

    def report(ascent: Ascent) -> None:
        announce(f"Fitting: pass {ascent.passes}, log-likelihood {ascent.value:,.1f}")

    racers = running = [
        Ascent(objective, theta, shape_params, problem.limits_around(kernel, shape_params))
        for theta, shape_params in (
            [start] if start else _starts(objective, seed, tolerance, margin)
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
        theta, shape_params = _from_lower_rank(objective, seed, tolerance)
        racers.append(
            Ascent(objective, theta, shape_params, problem.limits_around(kernel, shape_params))
        )
        best = max(best, racers[-1].run(_MAX_PASSES, enough, report), key=lambda racer: racer.value)
    left = best.recent_gain
    passes = sum(racer.passes for racer in racers)
    own = problem.own_shape_params(best.shape_params)
    order = own if learns_scales(kernel) else np.arange(float(kernel.n_terms))
    own = np.sort(own) if learns_scales(kernel) else own
    shape_params = problem.shape_params(own, best.shape_params)
    theta = objective.tidied(best.theta, order)
    return Solution(theta, shape_params, float(best.value), left, bool(left < enough), passes)


def fit_factors_baseline(problem: Problem) -> float:
    """The greatest log-likelihood with no excitation, found without a types x types array."""
    objective = FactorObjective(
        Problem(problem.source, problem.schedule), Structure(1, False, False)
    )
    theta = np.pad(problem.poisson(0) * (problem.source.costs > 0), ((0, 0), (0, 3)))
    return Ascent(objective, theta, np.array([problem.decay_range[1]])).run(500, 0.01).value
