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
    best_of,
    lead,
    log_grid,
    peaks_above,
    rough_climb,
    search_grid,
)
from hawkeskit.optimise.survey import Profile
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.work import announce

# In nats.
_WORTH_A_MOVE = 1e-3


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


def _climb_row(objective: Objective, theta: Floats, shape_params: Floats, rival: float) -> Solution:
    problem = objective.problem
    limits = problem.limits_around(objective.kernel, shape_params, False)
    enough = problem.tolerance / problem.n_types
    return maximise(objective, theta[None], shape_params, limits, enough, rival)


def _with_moves(problem: Problem, kernel: Delay, targets: range, best: Solution) -> Solution:
    """One target's fit, with its pairs moved to other time scales for as long as that gains."""
    announce("Trying other time scales for each pair", targets.start / problem.n_types)
    objective, few = Objective(problem, kernel, targets), problem.n_types <= FEW_TYPES
    faint = 0.01 * problem.poisson()[targets.start]
    for _ in range(3 * problem.n_types if few else 2):
        moves, fits = pair_moves(problem, targets.start, best.theta[0], best.shape_params), [best]
        # With many types the moves hardly interact, and are made together.
        for together in [[move] for move in moves] if few else [moves] * bool(moves):
            theta, shape_params = best.theta[0] + faint, best.shape_params.copy()
            for _, source, log_decay, branching in together:
                theta[problem.layout.places[0, source]], shape_params[source] = branching, log_decay
            fits.append(_climb_row(objective, theta, shape_params, best.value))
            if fits[-1].value > best.value + _WORTH_A_MOVE:
                break
        else:
            return best
        best = best_of(fits)
    return best


def climb_rows(
    problem: Problem, kernel: Delay, starts: list[list[tuple[Floats, Floats]]], marks: Floats
) -> list[Solution]:
    """Each target's best climb from its own starts, with the marks' shape parameter as in
    `marks`."""
    rows = []
    for (targets, own), mine in zip(kernel.groups(problem.n_types), starts, strict=True):
        announce("Fitting each target", targets.start / problem.n_types)
        objective = Objective(problem, own, targets)
        fits = list[Solution]()
        for theta, log_decays in mine:
            fits.append(
                _climb_row(objective, theta, problem.shape_params(log_decays, marks), lead(fits))
            )
        rows.append(best_of(fits))
    return rows


def _own_peaks(
    problem: Problem, profile: Profile, i: int, shared: float
) -> list[tuple[Floats, Floats]]:
    """Starts at the time scales where this target may do better than at the shared one."""
    grid = search_grid(problem)
    row = np.searchsorted(profile.fitted, i)
    if i not in profile.fitted:
        return []
    gains = profile.by_target[row]
    peaks = peaks_above(gains, 0.6 * gains.max())[:3]
    return [
        (start_at(profile, problem.poisson(0), g)[i], grid[[g]])
        for g in peaks
        if abs(grid[g] - shared) > 1 and gains[g] > 0
    ]


def _joined(problem: Problem, rows: list[Solution]) -> Solution:
    shape_params = np.concatenate([problem.own_shape_params(row.shape_params) for row in rows])
    return Solution(
        np.vstack([row.theta for row in rows]),
        problem.shape_params(shape_params, rows[0].shape_params),
        sum(row.value for row in rows),
        sum(row.gain_left for row in rows),
        all(row.converged for row in rows),
        max(row.passes for row in rows),
    )


def fit_own_decays(problem: Problem, kernel: Delay) -> Solution:
    """Targets are independent here, but for the marks' shape parameter."""
    count = problem.n_types
    known = kernel.shape_params()
    if not np.isnan(known).any():
        given = zip(problem.diffuse(), known.reshape(count, -1), strict=True)
        return settle_marks(
            problem,
            kernel,
            climb_rows(problem, kernel, [[s] for s in given], problem.shape_params([])),
        )
    one, profile = fit_one_scale(problem, Exponential())
    starts = [
        [
            (one.theta[i], one.shape_params[:1]),
            *_own_peaks(problem, profile, i, one.shape_params[0]),
        ]
        for i in range(count)
    ]
    by_target = Exponential(per="target")
    rows = settle_marks(
        problem, by_target, climb_rows(problem, by_target, starts, one.shape_params)
    )
    if kernel == by_target:
        return rows
    theta, log_decays = _nearest_exponentials(
        problem, problem.shape_params(one.shape_params[:1], rows.shape_params)
    )
    starts = [
        [(theta[i], log_decays[i]), (rows.theta[i], np.full(count, rows.shape_params[i]))]
        for i in range(count)
    ]
    climbed = climb_rows(problem, kernel, starts, rows.shape_params)
    groups = zip(kernel.groups(count), climbed, strict=True)
    moved = [_with_moves(problem, own, targets, row) for (targets, own), row in groups]
    return settle_marks(problem, kernel, moved)


def settle_marks(problem: Problem, kernel: Delay, rows: list[Solution]) -> Solution:
    """Secant steps in the marks' shape parameter, with every target refitted at each."""
    best = _joined(problem, rows)
    curvature = 0.0
    reach = 0.7
    if not problem.learns_marks:
        return best

    def slope_at(rows: list[Solution]) -> float:
        groups = zip(kernel.groups(problem.n_types), rows, strict=True)
        learn = np.arange(rows[0].shape_params.size) == rows[0].shape_params.size - 1
        return sum(
            Objective(problem, own, targets).first_order(*row[:2], learn).slope.item()
            for (targets, own), row in groups
        )

    slope = slope_at(rows)
    low, high = problem.limits(Exponential(), 0, 0)[:, -1]
    for _ in range(30):
        usual = curvature or 0.1 * problem.source.size
        shift = np.clip(
            np.clip(slope / usual, -reach, reach),
            low - problem.mark_param(best.shape_params),
            high - problem.mark_param(best.shape_params),
        )
        if curvature and shift * slope / 2 < problem.tolerance:
            return best
        starts = [[(row.theta[0], row.shape_params[:-1])] for row in rows]
        trial = climb_rows(problem, kernel, starts, best.shape_params[-1:] + shift)
        after, found = slope_at(trial), _joined(problem, trial)
        curvature = max((slope - after) / (shift or 1.0), usual / 30)
        if found.value >= best.value:
            rows, best, slope = trial, found, after
        else:
            reach = abs(shift) / 2
    return best._replace(converged=False)
