"""The climb to the exact maximum under a link."""

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.families.linked.objective import LinkObjective
from hawkeskit.families.linked.wide import link_objective
from hawkeskit.optimise.newton import Solution
from hawkeskit.optimise.orthants import maximise_signed
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.search import Race, Start
from hawkeskit.optimise.targets import ByTarget
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.links import Link

# Inhibition can gain from a decay well above one over the least interval: it then makes a dead
# time.
BEYOND = np.log(10)
_LAST_FLOORS = 0.2, 1e-2, 1e-4, 1e-7, 1e-10


def sample_size(problem: Problem) -> int:
    return max(16_000, 20 * problem.n_types**2, 1000 * problem.layout.n_levels)


def _limits(objective: LinkObjective, shape_params: Floats, marks: bool) -> Floats:
    problem, kernel = objective.problem, objective.kernel
    slow, fast = problem.decay_range
    low, high = kernel.limits(slow, fast + BEYOND)
    own = problem.own_shape_params(shape_params)
    return problem.limits(kernel, np.minimum(low, own), np.maximum(high, own), marks)


def _on_samples(objective: LinkObjective, start: Start, limits: Floats) -> Start:
    problem, near = objective.problem, start
    count = problem.source.size
    for size in (count // 64, count // 8) if problem.source.samples_cheaply else ():
        # A sample says little about a type that it hardly holds, or about times that it skips.
        if size >= sample_size(problem) / 2 and problem.layout.n_levels == 1:
            sample = objective.eased(start[1], size, 3.0)
            rough = maximise_signed(sample, *near, limits, 1.0, max_passes=15)
            seen = objective.counts * size / count >= 30 * start[0].shape[1]
            near = np.where(seen[:, None], rough.theta, start[0]), rough.shape_params
    return near


def _climb(objective: LinkObjective, start: Start, limits: Floats, rival: float) -> Solution:
    """Through growing samples and, for ReLU, falling floors, to the exact likelihood."""
    problem, exact = objective.problem, objective.eased(start[1])
    near = _on_samples(objective, start, limits)
    tolerance = problem.tolerance * objective.rows.size / problem.n_types
    rough = (20.0, 3e-4 * objective.counts.sum()), (2.0, 10.0)
    floors = *rough, *((floor, tolerance) for floor in _LAST_FLOORS)
    widths = np.zeros(objective.rows.size)
    passes = 0
    for floor, enough in floors if objective.link.clips else ():
        softened = objective.eased(start[1], 0, floor)
        theta = near[0].copy()
        # A baseline on the rounded corner keeps its place there as the corner narrows.
        inside = abs(theta[:, 0]) < widths
        theta[inside, 0] *= softened.corner_widths[inside] / widths[inside]
        soft = maximise_signed(softened, theta, near[1], limits, max(enough, tolerance), rival)
        near = soft[:2]
        passes += soft.passes
        widths = softened.corner_widths
        if floor not in _LAST_FLOORS:
            continue
        check = maximise_signed(exact, *near, limits, tolerance, max_passes=1)
        slack = softened.slack(soft.theta)
        # The softened maximum, with what the rounding takes off, bounds the exact one.
        if check.value > soft.value + slack - tolerance or soft.value + slack < rival:
            return soft._replace(value=check.value, passes=passes)
        if check.value > soft.value - 1 and not slack:
            break
    found = maximise_signed(exact, *near, limits, tolerance, rival)
    if found.value == -np.inf:
        found = maximise_signed(exact, *start, limits, tolerance, rival)
    return found._replace(passes=passes + found.passes)


def linked_race(objective: LinkObjective, marks: bool = True) -> Race:
    """Without `marks`, their exponent is held."""

    def climb(theta: Floats, shape_params: Floats, rival: float) -> Solution:
        limits = _limits(objective, shape_params, marks)
        return _climb(objective, (theta, shape_params), limits, rival)

    return Race(climb)


def linked_targets(problem: Problem, link: Link, kernel: Delay) -> ByTarget[LinkObjective]:
    groups = kernel.groups(problem.n_types)
    objectives = [link_objective(problem, own, link, rows) for rows, own in groups]
    return ByTarget(problem, objectives, lambda objective: linked_race(objective, False))
