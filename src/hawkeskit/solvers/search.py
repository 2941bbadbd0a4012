"""The best linear fit with one shared decay: survey the decays, then climb each peak."""

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.parts.kernels import Exponential
from hawkeskit.solvers.lbfgs import Ascent, Slopes
from hawkeskit.solvers.newton import Solution, maximise
from hawkeskit.solvers.objective import Objective
from hawkeskit.solvers.problem import MARKS_LIMIT, Problem
from hawkeskit.solvers.significance import FOUND, excitation_p_value
from hawkeskit.solvers.survey import Profile, plan_sample, survey
from hawkeskit.work import announce

_SLOWEST = np.log(1e-5)
# Up to this many events, searches are thorough and every climb is on all of them.
FEW = 150_000
# Up to this many events times types, the search also starts from other exponents of the marks.
_EVERY_EXPONENT = 30_000
_NO_SCALES = np.empty(0)


def log_grid(limits: tuple[float, float], ratio: float) -> Floats:
    """log(decay) from limit to limit, in steps of at most this ratio."""
    steps = np.ceil((limits[1] - limits[0]) / np.log(ratio) - 1e-6)
    return np.linspace(*limits, int(steps) + 1)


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


def start_at(profile: Profile, before: Floats, g: int) -> Floats:
    theta = np.zeros((len(before), before.shape[1] + len(before)))
    theta[:, : before.shape[1]], theta[profile.fitted] = before, profile.thetas[g]
    return theta


def fit_baseline(problem: Problem) -> Solution:
    """The maximum with no excitation."""
    null, passes = problem.without_excitation(), problem.passes
    dials, theta = np.array([problem.decay_range[1]]), null.poisson()
    if problem.columns == 1 and problem.levels is None:
        return Solution(theta, dials, passes.poisson_value(), 0.0, True, 0)
    return maximise(Objective(null, Exponential()), theta, dials, None, problem.tolerance)


def _exact_profile(problem: Problem, grid: Floats, dials: Floats) -> Profile:
    """The profile from passes over all events, for where no sample settles it.

    The excitation is then weak. So where every pair has many events within reach of each other,
    the likelihood is as good as quadratic, and one pass gives its maximum.
    """
    objective, counts, fits = Objective(problem, Exponential()), problem.passes.counts, []
    null = fit_baseline(problem)
    crowded = np.log(float(counts[counts > 0].min()) ** 2 / problem.passes.duration / 10)
    for g, at in enumerate(grid):
        announce(f"Searching {grid.size} time scales", g / grid.size)
        start = 0.999 * null.theta + 0.001 * problem.poisson(), problem.dials([at], dials)
        fits.append(maximise(objective, *start, None, 0.3, max_passes=1 if at < crowded else None))
    gain = np.array([fit.value + fit.gain_left for fit in fits]) - null.value
    by_target = np.array([fit.by_target for fit in fits]).T
    by_target -= by_target.min(axis=1, keepdims=True)
    return Profile(gain, gain, [fit.theta for fit in fits], np.arange(counts.size), by_target)


def linear_profile(problem: Problem, grid: Floats, before: Floats, dials: Floats) -> Profile:
    """Survey ever larger samples, until the best gain stands clear of the sampling noise.

    `before` and `dials` are a fit that the new scale is added to.
    """
    problem.weigh(dials)
    effort, kept, width = 1.0, np.exp(problem.own_dials(dials)), before.shape[1] + len(before)
    while (sample := plan_sample(problem.passes.counts, width, effort)) is not None:
        # A row of the survey costs about five times an event of a pass.
        read = (sample.shares * problem.passes.counts).sum()
        if effort > 1 and not kept.size and read > max(problem.passes.size / 10, FEW / 3):
            break
        announce(f"Searching {grid.size} time scales")
        profile, effort = survey(problem, np.exp(grid), sample, kept, before), effort * 4
        clear = profile.assured.max() > 0.2 * profile.gain.max() > 0
        # A further scale that 50,000 events hardly show can gain little by being placed well.
        ample = kept.size and read > 50_000
        if sample.complete or grid.size == 1 or clear or ample:
            return profile
    return profile if kept.size else _exact_profile(problem, grid, dials)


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


def first_order_start(objective: Objective, dials: Floats, limits: Floats) -> tuple[Floats, Floats]:
    """With many types, cheap first-order passes get much nearer than one Newton pass does."""
    problem, learn = objective.problem, ~np.isnan(limits[0])
    corner, terms = problem.columns, objective.kernel.n_terms

    def slopes(theta: Floats, dials: Floats) -> Slopes:
        announce("Finding a start")
        local, slope = objective.first_order(theta, dials, learn), np.zeros(dials.size)
        cost, slope[learn] = np.broadcast_to(local.cost, theta.shape), local.slope.sum(axis=0)
        triggered = np.einsum("if,if", theta[:, corner:], cost[:, corner:]) / terms
        return Slopes(local.value.sum(), local.gradient + cost, cost, slope, triggered)

    ascent = Ascent(slopes, objective.feasible(problem.diffuse(terms)), dials, limits).run(25, 0)
    theta = ascent.theta
    # Entries on their way to zero are put there, which keeps the Newton steps narrow.
    explained = theta[:, corner:] * np.tile(np.maximum(problem.passes.counts, 1), terms)
    least = 0.05 * np.minimum(explained.mean(axis=1, keepdims=True), 1.0) + 1e-3
    theta[:, corner:] *= explained > least
    return theta, ascent.dials


def rough_climb(objective: Objective, theta: Floats, dials: Floats, limits: Floats) -> Solution:
    """On a sample of the events, to within that sample's own noise."""
    problem, size = objective.problem, max(objective.problem.passes.size // 32, 20_000)
    sample = Objective(problem, objective.kernel, objective.targets, size)
    noise = theta.size * problem.passes.size / size
    found = maximise(sample, theta, dials, limits, 0.05 * noise, max_passes=20)
    # Events outside the sample need a baseline too.
    faint = 0.01 * problem.poisson(objective.kernel.n_terms)[objective.rows]
    return found._replace(theta=np.maximum(found.theta, faint), passes=0, converged=False)


def climb(
    objective: Objective, theta: Floats, dials: Floats, limits: Floats, rival: float = -np.inf
) -> Solution:
    """From a start that may be far off: on a sample first, if there are many events."""
    if objective.problem.passes.size > FEW:
        theta, dials, *_ = rough_climb(objective, theta, dials, limits)
    return maximise(objective, theta, dials, limits, objective.problem.tolerance, rival)


def search_grid(problem: Problem, least: float = 2) -> Floats:
    ratio = 2 if problem.n_types <= 32 else 3 if problem.n_types <= 300 else 4
    return log_grid(problem.decay_range, max(ratio, least))


def _climb_peaks(
    problem: Problem, kernel: Exponential, grid: Floats, dials: Floats, fits: list[Solution]
) -> Profile:
    """Add to `fits` the one-scale fit from each likely peak, with the marks' dial from `dials`."""
    objective, before = Objective(problem, kernel), problem.poisson(0)
    limits = problem.limits(kernel, *problem.decay_range)
    profile = linear_profile(problem, grid, before, problem.dials(_NO_SCALES, dials))
    for g in peaks_above(profile.gain, 0.6 * profile.assured.max() - 0.02):
        theta, log_decay = start_between(profile, before, grid, g)
        start = theta, problem.dials([log_decay], dials)
        if profile.fitted.size < 0.5 * np.count_nonzero(objective.counts):
            start = first_order_start(objective, start[1], limits)
        if problem.learns_marks:
            fits.append(climb(objective, *start, limits, lead(fits)))
        else:
            fits.append(maximise(objective, *start, limits, problem.tolerance, lead(fits)))
    return profile


def fit_one_scale(problem: Problem, kernel: Exponential) -> tuple[Solution, Profile]:
    """The maximum over baselines, branching and the dials, with the survey that led to it."""
    grid = search_grid(problem) if kernel.decay is None else kernel.dials()
    fits, (slow, fast) = list[Solution](), problem.decay_range
    profile = _climb_peaks(problem, kernel, grid, problem.dials([0.0]), fits)
    if problem.learns_marks and kernel.decay is None and abs(best_of(fits).dials[-1]) > 0.3:
        profile = _climb_peaks(problem, kernel, grid, best_of(fits).dials, fits)
    if problem.learns_marks and problem.passes.size * problem.n_types <= _EVERY_EXPONENT:
        # Where a few large or small marks do the exciting, they do so at a time scale of their own.
        for exponent in MARKS_LIMIT * np.array([-1.0, -0.4, -0.15, 0.15, 0.4, 1.0]):
            _climb_peaks(problem, kernel, grid, np.array([exponent]), fits)
    if kernel.decay is not None:
        return best_of(fits), profile
    gains, best = np.sort(profile.gain), best_of(fits)
    if gains[-1] > 1e-4 and gains[-1] - gains[-2] < 0.2 and gains[-1] - gains[-3:][0] < 2:
        # A flat top can hold several small peaks within one step of the grid.
        near = best.dials[0] + (grid[1] - grid[0]) * np.linspace(-2, 2, 16)
        _climb_peaks(problem, kernel, np.unique(np.clip(near, slow, fast)), best.dials, fits)
        best = best_of(fits)
    if best.dials[0] < slow + 1e-9:
        gain, entries = best.value - fit_baseline(problem).value, int(profile.fitted.size) ** 2
        # Memory longer than the window is followed only when there is excitation to explain.
        if excitation_p_value(gain, entries, fast - slow, False) < FOUND:
            limits = problem.limits(kernel, slow + _SLOWEST, fast)
            objective = Objective(problem, kernel)
            fits.append(maximise(objective, best.theta, best.dials, limits, problem.tolerance))
    return best_of(fits[::-1]), profile
