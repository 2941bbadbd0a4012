"""The best linear fit with several shared scales, which are added one at a time."""

import numpy as np

from hawkeskit.families.linear.one_scale import fit_one_scale, linear_profile, start_between
from hawkeskit.optimise.newton import Solution, maximise
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.search import (
    FEW,
    best_of,
    first_order_start,
    likely_peaks,
    rough_climb,
    sampled_race,
    search_grid,
)
from hawkeskit.optimise.settings import SETTINGS
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential


def _thorough(problem: Problem) -> bool:
    return problem.source.size <= FEW * min(10 / problem.n_types, 1)


def _with_scale(
    problem: Problem, fit: Solution, rough: bool, avoid: float = np.inf
) -> list[Solution]:
    """Fits with one more scale than this one, leaving out any near the log decay `avoid`."""
    own, grid = problem.own_shape_params(fit.shape_params), search_grid(problem, 2.5)
    kernel = Exponential(scales=own.size + 1)
    objective = Objective(problem, kernel)
    limits = problem.limits_around(kernel, fit.shape_params)
    profile, few = linear_profile(problem, grid, fit.theta, fit.shape_params), _thorough(problem)
    # With many types even noise gains clearly. With few, a scale may gain next to nothing.
    doubtful = profile.assured.max() <= 0 and problem.n_types <= 4
    rough &= not (few or doubtful)
    race = sampled_race(objective, limits)
    for g in likely_peaks(profile.gain, SETTINGS.added_peaks if few else SETTINGS.usual_peaks):
        theta, log_decay = start_between(profile, fit.theta, grid, g)
        start = theta, problem.shape_params([*own, log_decay], fit.shape_params)
        if rough:
            race.fits.append(rough_climb(objective, *start, limits))
        elif abs(log_decay - avoid) > 1:
            race.run([start])
    fits = race.fits
    if rough or avoid < np.inf:
        return fits
    if doubtful and not fit.converged:
        fewer = Exponential(scales=own.size)
        ranges = problem.limits_around(fewer, fit.shape_params)
        fit = maximise(Objective(problem, fewer), *fit[:2], ranges, problem.tolerance)
    if fit.converged and race.lead < fit.value:
        theta = problem.layout.with_new_term(fit.theta)
        shape_params = problem.shape_params(
            [*problem.own_shape_params(fit.shape_params), grid[profile.gain.argmax()]],
            fit.shape_params,
        )
        fits.append(maximise(objective, theta, shape_params, limits, problem.tolerance))
    return fits


def _reordered(problem: Problem, fit: Solution, scales: list[int]) -> Solution:
    """With only these scales, in this order."""
    layout = problem.layout
    theta = layout.joined(fit.theta[:, layout.levels], layout.by_term(fit.theta)[scales])
    return fit._replace(
        theta=theta, shape_params=problem.shape_params(fit.shape_params[scales], fit.shape_params)
    )


def slowest_first(problem: Problem, fit: Solution) -> Solution:
    return _reordered(problem, fit, np.argsort(problem.own_shape_params(fit.shape_params)).tolist())


def fit_held(problem: Problem, kernel: Delay) -> Solution:
    """With several terms, and a kernel that is known."""
    objective, limits = Objective(problem, kernel), problem.limits(kernel, 0.0, 0.0)
    start = problem.diffuse(kernel.n_terms), problem.shape_params(kernel.shape_params())
    wide = kernel.n_terms * problem.n_types > 150
    start = first_order_start(objective, start[1], limits) if wide else start
    return sampled_race(objective, limits).run([start]).best


def fit_scales(problem: Problem, kernel: Exponential, fewer: Solution | None = None) -> Solution:
    """Scales are added one at a time, so that more never fit worse: to `fewer`, if it is given."""
    count = kernel.n_terms
    if count == 1:
        return fit_one_scale(problem, kernel)[0]
    if kernel.decay is not None:
        return fit_held(problem, kernel)
    fit = fewer or fit_one_scale(problem, Exponential())[0]
    for scales in range(problem.own_shape_params(fit.shape_params).size + 1, count + 1):
        fits = [fit._replace(value=-np.inf), *_with_scale(problem, fit, scales < count)]
        for p in range(scales - 1 if _thorough(problem) and scales <= 6 else 0):
            # An early scale may have been a compromise, so each is sought again given the rest.
            best = best_of(fits[::-1])
            rest = _reordered(problem, best, [q for q in range(scales) if q != p])
            faint = 0.01 * problem.poisson(scales - 1)
            fits += _with_scale(
                problem, rest._replace(theta=rest.theta + faint), False, best.shape_params[p]
            )
        fit = best_of(fits[::-1])
    return slowest_first(problem, fit)
