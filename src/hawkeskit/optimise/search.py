"""What searches over time scales are made of: a grid, its peaks, and climbs from those."""

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.optimise.lbfgs import Ascent, Slopes
from hawkeskit.optimise.newton import Solution, maximise
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.work import announce

# Up to this many events, searches are thorough and every climb is on all of them.
FEW = 150_000


def log_grid(limits: tuple[float, float], ratio: float) -> Floats:
    """log(decay) from limit to limit, in steps of at most this ratio."""
    steps = np.ceil((limits[1] - limits[0]) / np.log(ratio) - 1e-6)
    return np.linspace(*limits, int(steps) + 1)


def search_grid(problem: Problem, least: float = 2) -> Floats:
    ratio = 2 if problem.n_types <= 32 else 3 if problem.n_types <= 300 else 4
    return log_grid(problem.decay_range, max(ratio, least))


def peaks_above(gains: Floats, least: float) -> list[int]:
    """The highest local maximum, then in order the others that pass `least`."""
    padded = np.concatenate([[-np.inf], gains, [-np.inf]])
    peaks = np.flatnonzero((gains > padded[:-2]) & (gains >= padded[2:]))
    best, *rest = peaks[np.argsort(-gains[peaks], kind="stable")].tolist() or [0]
    return [best, *(g for g in rest if gains[g] > max(least, 1e-4))]


def best_of(fits: list[Solution]) -> Solution:
    """With the passes of all."""
    return max(fits, key=lambda fit: fit.value)._replace(passes=sum(fit.passes for fit in fits))


def lead(fits: list[Solution]) -> float:
    return max((fit.value for fit in fits), default=-np.inf)


def first_order_start(
    objective: Objective, shape_params: Floats, limits: Floats
) -> tuple[Floats, Floats]:
    """With many types, cheap first-order passes get much nearer than one Newton pass does."""
    problem = objective.problem
    learn = ~np.isnan(limits[0])
    edges, terms = objective.layout.branching, objective.kernel.n_terms

    def slopes(theta: Floats, shape_params: Floats) -> Slopes:
        announce("Finding a start")
        local = objective.first_order(theta, shape_params, learn)
        slope = np.zeros(shape_params.size)
        cost, slope[learn] = np.broadcast_to(local.cost, theta.shape), local.slope.sum(axis=0)
        triggered = np.einsum("if,if", theta[:, edges], cost[:, edges]) / terms
        return Slopes(local.value.sum(), local.gradient + cost, cost, slope, triggered)

    ascent = Ascent(slopes, objective.feasible(problem.diffuse(terms)), shape_params, limits).run(
        25, 0
    )
    theta = ascent.theta
    # Entries on their way to zero are put there, which keeps the Newton steps narrow.
    explained = theta[:, edges] * np.tile(np.maximum(problem.source.counts, 1), terms)
    least = 0.05 * np.minimum(explained.mean(axis=1, keepdims=True), 1.0) + 1e-3
    theta[:, edges] *= explained > least
    return theta, ascent.shape_params


def rough_climb(
    objective: Objective, theta: Floats, shape_params: Floats, limits: Floats
) -> Solution:
    """On a sample of the events, to within that sample's own noise."""
    problem, size = objective.problem, max(objective.problem.source.size // 32, 20_000)
    sample = Objective(problem, objective.kernel, objective.targets, size)
    noise = theta.size * problem.source.size / size
    found = maximise(sample, theta, shape_params, limits, 0.05 * noise, max_passes=20)
    # Events outside the sample need a baseline too.
    faint = 0.01 * problem.poisson(objective.kernel.n_terms)[objective.rows]
    return found._replace(theta=np.maximum(found.theta, faint), passes=0, converged=False)


def climb(
    objective: Objective,
    theta: Floats,
    shape_params: Floats,
    limits: Floats,
    rival: float = -np.inf,
) -> Solution:
    """From a start that may be far off: on a sample first, if there are many events."""
    if objective.problem.source.size > FEW:
        theta, shape_params, *_ = rough_climb(objective, theta, shape_params, limits)
    return maximise(objective, theta, shape_params, limits, objective.problem.tolerance, rival)
