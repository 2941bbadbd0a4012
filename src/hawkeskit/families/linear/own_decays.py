"""The best linear fit with a decay for each target or pair, which splits by target."""

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.families.linear.one_scale import fit_one_scale, start_at
from hawkeskit.families.linear.pair_moves import FEW_TYPES, pair_moves
from hawkeskit.optimise.newton import Solution, maximise
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.search import (
    FEW,
    Race,
    best_of,
    first_order_start,
    likely_peaks,
    log_grid,
    rough_climb,
    search_grid,
)
from hawkeskit.optimise.survey import Profile
from hawkeskit.optimise.targets import ByTarget
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.work import announce

# In nats.
_WORTH_A_MOVE = 1e-3
# With many types, the climbs before the last stop this far short.
_SLACK = 0.2
_MANY_TYPES = 20


def _nearest_exponentials(problem: Problem, shape_params: Floats) -> tuple[Floats, Floats]:
    """Theta and a log decay for each pair, from a fit with every scale of a grid at once."""
    (slow, fast), count, layout = problem.decay_range, problem.n_types, problem.layout
    grid = log_grid((slow, fast), max(4, np.exp((fast - slow) / 15)))
    spectrum = Objective(problem, kernel := Exponential(np.exp(grid)))
    start = (
        problem.diffuse(grid.size),
        problem.shape_params(grid, shape_params),
        problem.limits(kernel, 0, 0, False),
    )
    if problem.source.size > FEW:
        found = rough_climb(spectrum, *start)
    else:
        if count > _MANY_TYPES:
            start = *first_order_start(spectrum, *start[1:]), start[2]
        found = maximise(spectrum, *start, 0.01 * count**2, max_passes=20)
    weights = found.theta[:, layout.branching].reshape(count, -1, count)
    fine = log_grid((slow, fast), 1.3)
    # Least squares over the delay, which weighs each scale as the likelihood does.
    overlap = np.einsum("igj,gf->ijf", weights, 2 / (1 + np.exp(fine - grid[:, None])))
    best = (overlap**2 * np.exp(fine)).argmax(axis=2)[..., None]
    branching = np.take_along_axis(overlap, best, axis=2)[..., 0]
    levels = found.theta[:, layout.levels] + 0.1 * problem.poisson(0)
    return np.hstack([levels, branching]), np.where(
        branching > 0, fine[best[..., 0]], shape_params[0]
    )


def _row_race(objective: Objective, slack: float = 0.0) -> Race:
    """To within `slack` nats, if that is more than the row's share of the tolerance."""
    problem = objective.problem

    def climb(theta: Floats, shape_params: Floats, rival: float) -> Solution:
        limits = problem.limits_around(objective.kernel, shape_params, False)
        enough = max(problem.tolerance / problem.n_types, slack)
        return maximise(objective, theta, shape_params, limits, enough, rival)

    return Race(climb)


def linear_targets(problem: Problem, kernel: Delay) -> ByTarget[Objective]:
    groups = kernel.groups(problem.n_types)
    return ByTarget(problem, [Objective(problem, own, rows) for rows, own in groups], _row_race)


def _with_moves(objective: Objective, best: Solution, slack: float) -> Solution:
    """One target's fit, with its pairs moved to other time scales for as long as that gains."""
    problem, target = objective.problem, objective.targets.start
    few = problem.n_types <= FEW_TYPES
    faint = 0.01 * problem.poisson()[target]
    for _ in range(3 * problem.n_types if few else 2):
        moves = pair_moves(problem, target, best.theta[0], best.shape_params)
        race = _row_race(objective, slack)
        race.fits.append(best)
        # With many types the moves hardly interact, and are made together.
        for together in [[move] for move in moves] if few else [moves] * bool(moves):
            theta, shape_params = best.theta + faint, best.shape_params.copy()
            for _, source, log_decay, branching in together:
                theta[0, problem.layout.places[0, source]] = branching
                shape_params[source] = log_decay
            if race.run([(theta, shape_params)]).lead > best.value + _WORTH_A_MOVE:
                break
        else:
            return best
        best = race.best
    return best


def _own_peaks(
    problem: Problem, profile: Profile, i: int, shared: float
) -> list[tuple[Floats, Floats]]:
    """Starts at the time scales where this target may do better than at the shared one."""
    grid = search_grid(problem)
    row = np.searchsorted(profile.fitted, i)
    if i not in profile.fitted:
        return []
    gains = profile.by_target[row]
    peaks = likely_peaks(gains)
    return [
        (start_at(profile, problem.poisson(0), g)[i], grid[[g]])
        for g in peaks
        if abs(grid[g] - shared) > 1 and gains[g] > 0
    ]


def fit_own_decays(problem: Problem, kernel: Delay) -> Solution:
    """Targets are independent here, but for the marks' exponent."""
    count, targets = problem.n_types, linear_targets(problem, kernel)
    if not np.isnan(known := kernel.shape_params()).any():
        return targets.resumed(problem.diffuse(), problem.shape_params(known))
    one, profile = fit_one_scale(problem, Exponential())
    shared = one.shape_params[:1]
    starts = [
        [(one.theta[i], shared), *_own_peaks(problem, profile, i, shared[0])] for i in range(count)
    ]
    by_target = linear_targets(problem, Exponential(per="target"))
    rows = by_target.settled(by_target.climbed(starts, one.shape_params))
    if kernel.per == "target":
        return rows
    theta, log_decays = _nearest_exponentials(
        problem, problem.shape_params(shared, rows.shape_params)
    )
    slack = _SLACK * (count > _MANY_TYPES)

    def of_target(i: int) -> Solution:
        objective, marks = targets.objectives[i], rows.shape_params
        nearest = theta[[i]], problem.shape_params(log_decays[i], marks)
        alike = rows.theta[[i]], problem.shape_params(np.full(count, marks[i]), marks)
        race = _row_race(objective, slack).run([nearest])
        # With many types, moves find what the second start would.
        if not slack or race.lead < objective.value(*alike):
            race.run([alike])
        best = _with_moves(objective, race.best, slack)
        return best_of([*_row_race(objective).run([best[:2]]).fits, best]) if slack else best

    announce("Trying time scales for each pair")
    return targets.settled(targets.each(of_target))
