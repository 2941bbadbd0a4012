"""The best linear fit with one shared decay: survey the decays, then climb each peak."""

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.optimise.newton import Solution, maximise
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import MARKS_LIMIT, Problem
from hawkeskit.optimise.search import (
    FEW,
    Race,
    Start,
    best_of,
    first_order_start,
    likely_peaks,
    newton_race,
    peaks_above,
    profile_on,
    sampled_race,
    search_grid,
)
from hawkeskit.optimise.settings import SETTINGS
from hawkeskit.optimise.significance import FOUND, excitation_p_value
from hawkeskit.optimise.survey import Profile, Sample, plan_sample, survey
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.work import announce

_SLOWEST = np.log(1e-5)
# Up to this many events times types, the search also starts from other exponents of the marks,
# unless the first has gained so many nats, which a few marks cannot rival.
_EVERY_EXPONENT = 30_000
_PLAIN_GAIN = 100.0
# From this many types, first-order passes mend a sample's start for less than Newton's do.
_WIDE = 80
# At twice the grid's step, the highest peak still shows more than this share of the best gain.
_WORTH_A_LOOK = 0.3
_NO_SCALES = np.empty(0)


def start_at(profile: Profile, before: Floats, g: int) -> Floats:
    theta = np.zeros((len(before), before.shape[1] + len(before)))
    theta[:, : before.shape[1]], theta[profile.fitted] = before, profile.thetas[g]
    return theta


def fit_baseline(problem: Problem) -> Solution:
    """The maximum with no excitation."""
    null, source = problem.without_excitation(), problem.source
    shape_params = np.array([problem.decay_range[1]])
    theta = null.poisson()
    if problem.source.timeline.steady and problem.levels is None and not np.any(null.paid(theta)):
        return Solution(theta, shape_params, source.poisson_value(), 0.0, True, 0)
    return maximise(Objective(null, Exponential()), theta, shape_params, None, problem.tolerance)


def _exact_profile(problem: Problem, grid: Floats, shape_params: Floats) -> Profile:
    """The profile from passes over all events, for where no sample settles it.

    The excitation is then weak. So where every pair has many events within reach of each other,
    the likelihood is as good as quadratic, and one pass gives its maximum.
    """
    objective = Objective(problem, Exponential())
    counts = problem.source.counts
    fits, gains = list[Solution](), list[float]()
    null = fit_baseline(problem)
    crowded = np.log(float(counts[counts > 0].min()) ** 2 / problem.source.duration / 10)
    theta = 0.999 * null.theta + 0.001 * problem.poisson()

    # Peaks are broad, so a close grid is taken at every other point.
    close = grid.size > 8 and grid[1] - grid[0] < np.log(2.5)
    taken = _every_other(grid) if close else np.arange(grid.size)
    # Where pairs seldom meet, an entry is either zero or explains an event or so.
    sparse = 0.999 * null.theta + problem.layout.row(0.0, 1 / np.maximum(counts, 1))
    sparse = np.where(counts[:, None] > 0, sparse, 0.0)

    def gain_at(k: int) -> float:
        own = problem.shape_params(grid[taken[[k]]], shape_params)
        start = theta if grid[taken[k]] < crowded else sparse
        found = maximise(objective, start, own, None, 0.3, max_passes=1)
        gains.append(found.value + found.gain_left - null.value)
        if start is sparse and gains[-1] > _WORTH_A_LOOK * max(gains):
            found = maximise(objective, start, own, None, max(0.3, gains[-1] / 10))
        fits.append(found)
        return found.value + found.gain_left - null.value

    gain = profile_on(grid[taken], gain_at)
    by_target = np.array([fit.by_target for fit in fits]).T
    by_target -= by_target.min(axis=1, keepdims=True)
    thetas = [fit.theta for fit in fits]
    return _spread_over(grid, taken, Profile(gain, gain, thetas, np.arange(counts.size), by_target))


def _spread_over(grid: Floats, taken: Ints, profile: Profile) -> Profile:
    """From these points of the grid, in any order, to all of them."""
    order = np.argsort(taken)
    gain, assured, *by_target = (
        np.interp(grid, grid[taken[order]], own[order])
        for own in (profile.gain, profile.assured, *profile.by_target)
    )
    thetas = [profile.thetas[k] for k in order[np.searchsorted(taken[order], np.arange(grid.size))]]
    return Profile(gain, assured, thetas, profile.fitted, np.array(by_target))


def _every_other(grid: Floats) -> Ints:
    return np.union1d(np.arange(0, grid.size, 2), grid.size - 1)


def _surveyed(
    problem: Problem, grid: Floats, sample: Sample, before: Floats, shape_params: Floats
) -> Profile:
    """With many types each point is dear, so every other one is taken only where a peak may be."""
    known = sample, before, shape_params
    if problem.n_types < _WIDE or sample.complete or grid.size < 8:
        return survey(problem, np.exp(grid), *known)
    taken = _every_other(grid)
    coarse = survey(problem, np.exp(grid[taken]), *known)
    peaks = taken[peaks_above(coarse.gain, _WORTH_A_LOOK * coarse.gain.max())]
    between = np.setdiff1d(np.clip([peaks - 1, peaks + 1], 0, grid.size - 1), taken)
    if not between.size:
        return _spread_over(grid, taken, coarse)
    return _spread_over(
        grid,
        np.append(taken, between),
        coarse.joined(survey(problem, np.exp(grid[between]), *known)),
    )


def linear_profile(problem: Problem, grid: Floats, before: Floats, shape_params: Floats) -> Profile:
    """Survey ever larger samples, until the best gain stands clear of the sampling noise.

    `before` and `shape_params` are a fit that the new scale is added to.
    """
    effort = 1.0
    kept = np.exp(problem.own_shape_params(shape_params))
    width = before.shape[1] + len(before)
    while (sample := plan_sample(problem.source.counts, width, effort)) is not None:
        # A row of the survey costs about five times an event of a pass.
        read = (sample.shares * problem.source.counts).sum()
        if effort > 1 and not kept.size and read > max(problem.source.size / 10, FEW / 3):
            break
        announce(f"Searching {grid.size} time scales")
        profile = _surveyed(problem, grid, sample, before, shape_params)
        effort = effort * 4
        clear = profile.assured.max() > 0.2 * profile.gain.max() > 0
        # A further scale that 50,000 events hardly show can gain little by being placed well.
        ample = kept.size and read > 50_000
        if sample.complete or grid.size == 1 or clear or ample:
            return profile
    return profile if kept.size else _exact_profile(problem, grid, shape_params)


def start_between(profile: Profile, before: Floats, grid: Floats, g: int) -> tuple[Floats, float]:
    """A start at the top of the parabola through a peak and its neighbours."""
    theta = start_at(profile, before, g)
    if not 0 < g < grid.size - 1:
        return theta, grid[g]
    left, here, right = profile.gain[g - 1 : g + 2]
    offset = (right - left) / (2 * (2 * here - left - right))
    other = g + (1 if offset > 0 else -1)
    theta += abs(offset) * (start_at(profile, before, other) - theta)
    return theta, grid[g] + abs(offset) * (grid[other] - grid[g])


def _climb_peaks(
    race: Race, problem: Problem, kernel: Exponential, grid: Floats, shape_params: Floats
) -> Profile:
    """Run from each likely peak, with the marks' exponent as in `shape_params`."""
    objective, before = Objective(problem, kernel), problem.poisson(0)
    limits = problem.limits(kernel, *problem.decay_range)
    profile = linear_profile(problem, grid, before, problem.shape_params(_NO_SCALES, shape_params))

    def start(g: int) -> Start:
        theta, log_decay = start_between(profile, before, grid, g)
        own = problem.shape_params([log_decay], shape_params)
        if profile.fitted.size < 0.5 * np.count_nonzero(objective.counts):
            return first_order_start(objective, own, limits)
        if problem.n_types >= _WIDE and problem.source.size > FEW and profile.assured[g] > 0:
            # With the decay held, these passes cost a seventh of Newton's.
            return first_order_start(objective, own, np.nan * limits, theta)
        return theta, own

    race.run(map(start, likely_peaks(profile.gain, SETTINGS.noisy_peaks, profile.assured.max())))
    return profile


def fit_one_scale(problem: Problem, kernel: Exponential) -> tuple[Solution, Profile]:
    """The maximum over baselines, branching and the shape parameters, with the survey that led to
    it."""
    grid = search_grid(problem) if kernel.decay is None else kernel.shape_params()
    slow, fast = problem.decay_range
    objective, limits = Objective(problem, kernel), problem.limits(kernel, slow, fast)
    race = (sampled_race if problem.learns_marks else newton_race)(objective, limits)
    profile = _climb_peaks(race, problem, kernel, grid, problem.shape_params([0.0]))
    if (
        problem.learns_marks
        and kernel.decay is None
        and abs(problem.mark_param(race.best.shape_params)) > 0.3
    ):
        profile = _climb_peaks(race, problem, kernel, grid, race.best.shape_params)
    few = problem.learns_marks and problem.source.size * problem.n_types <= _EVERY_EXPONENT
    if few and race.lead - problem.source.poisson_value() < _PLAIN_GAIN:
        # Where a few large or small marks do the exciting, they do so at a time scale of their own.
        for exponent in MARKS_LIMIT * np.array([-1.0, -0.4, -0.15, 0.15, 0.4, 1.0]):
            _climb_peaks(race, problem, kernel, grid, np.array([exponent]))
    if kernel.decay is not None:
        return race.best, profile
    gains = np.sort(profile.gain)
    best = race.best
    if gains[-1] > 1e-4 and gains[-1] - gains[-2] < 0.2 and gains[-1] - gains[-3:][0] < 2:
        # A flat top can hold several small peaks within one step of the grid.
        near = best.shape_params[0] + (grid[1] - grid[0]) * np.linspace(-2, 2, 16)
        _climb_peaks(race, problem, kernel, np.unique(np.clip(near, slow, fast)), best.shape_params)
        best = race.best
    if best.shape_params[0] < slow + 1e-9:
        gain = best.value - fit_baseline(problem).value
        entries = int(profile.fitted.size) ** 2
        # Memory longer than the window is followed only when there is excitation to explain.
        if excitation_p_value(gain, entries, fast - slow, False) < FOUND:
            limits = problem.limits(kernel, slow + _SLOWEST, fast)
            race.fits.append(
                maximise(objective, best.theta, best.shape_params, limits, problem.tolerance)
            )
    return best_of(race.fits[::-1]), profile
