"""The best linear fit with the other kernels. Each starts from the one-scale fit."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.engines.passes import Passes
from hawkeskit.parts.baselines.whole import Baseline
from hawkeskit.parts.kernels import Delay, Exponential, FreeForm
from hawkeskit.parts.powerlaw import GREATEST_EXPONENT, LEAST_EXPONENT, PowerLaw
from hawkeskit.solvers.newton import Solution, maximise
from hawkeskit.solvers.objective import Objective
from hawkeskit.solvers.problem import Problem
from hawkeskit.solvers.search import (
    FEW,
    best_of,
    fit_one_scale,
    fit_scales,
    lead,
    log_grid,
    peaks_above,
    rough_climb,
    search_grid,
    slowest_first,
    start_at,
)
from hawkeskit.solvers.survey import Profile, plan_sample, survey
from hawkeskit.work import announce

_NOISY = 2000


def fit_linear(problem: Problem, kernel: Delay) -> Solution:
    """With a decay for each target or pair, the dials hold them all, row by row."""
    fits = [_search(problem, kernel)]
    if problem.passes.size < _NOISY * (10 if getattr(kernel, "per", None) == "pair" else 1):
        # Noise makes many optima here, so the models nested in this one are starts too.
        for simpler in _simpler(problem):
            theta, dials, value, *_ = fit_linear(simpler, kernel)
            if value > lead(fits):
                levels = theta[:, : simpler.columns]
                levels = levels if simpler.columns > 1 else problem.schedule.flat(levels[:, 0])
                start = np.hstack([levels, theta[:, simpler.columns :]])
                dials = dials if simpler.weigher is problem.weigher else problem.dials(dials)
                fits.append(climb_from(problem, kernel, start, dials))
    return best_of(fits)


def _simpler(problem: Problem) -> Iterator[Problem]:
    events, timeline = problem.passes.events, problem.passes.timeline
    if problem.learns_marks:
        yield replace(problem, passes=Passes(events, timeline), weigher=None)
    if problem.columns > 1 and problem.levels is None:
        yield replace(problem, passes=Passes(events), schedule=Baseline())


def climb_from(problem: Problem, kernel: Delay, theta: Floats, dials: Floats) -> Solution:
    """To the nearest optimum."""
    if getattr(kernel, "per", None):
        rows = zip(theta, problem.own_dials(dials).reshape(len(theta), -1), strict=True)
        return _settle_marks(
            problem, kernel, _climb_rows(problem, kernel, [[row] for row in rows], dials)
        )
    limits = _dial_limits(problem, kernel, dials)
    found = maximise(Objective(problem, kernel), theta, dials, limits, problem.tolerance)
    return slowest_first(problem, found) if kernel == Exponential(scales=kernel.n_terms) else found


def _search(problem: Problem, kernel: Delay) -> Solution:
    if isinstance(kernel, PowerLaw):
        return _fit_power_law(problem, kernel)
    if isinstance(kernel, FreeForm):
        return _fit_free_form(problem, kernel)
    if isinstance(kernel, Exponential) and kernel.per is None:
        return fit_scales(problem, kernel)
    return _fit_own_decays(problem, kernel)


def _dial_limits(problem: Problem, kernel: Delay, dials: Floats, marks: bool = True) -> Floats:
    """The range of a group's dials, widened to hold these."""
    (slow, fast), own = problem.decay_range, problem.own_dials(dials)
    low, high = np.array([slow]), np.array([fast])
    if isinstance(kernel, PowerLaw):
        least = 1.001 if kernel.horizon == np.inf else LEAST_EXPONENT
        low, high = np.array([-fast - 2, np.log(least)]), np.log([np.exp(-slow), GREATEST_EXPONENT])
    elif isinstance(kernel, FreeForm):
        high += np.log(kernel.terms)
    return problem.limits(kernel, np.minimum(low, own), np.maximum(high, own), marks)


def _likely_scales(problem: Problem) -> list[float]:
    """log(decay) at the peaks of the one-scale profile of a first sample."""
    grid, before = search_grid(problem, 3), problem.poisson(0)
    problem.weigh(problem.dials([]))
    sample = plan_sample(problem.passes.counts, problem.columns + problem.n_types, 2.0)
    sample = sample or plan_sample(problem.passes.counts, problem.columns + problem.n_types, 1.0)
    assert sample is not None
    gain = survey(problem, np.exp(grid), sample, np.empty(0), before).gain
    return [grid[g] for g in peaks_above(gain, 0.5 * gain.max())[:2]]


def _from_the_first_events(problem: Problem, kernel: PowerLaw) -> tuple[Floats, Floats] | None:
    """A start from a sixteenth of many events. Every event feeds a power law's slow lanes, so
    scoring only a sample of them would save little."""
    if problem.passes.size < FEW / 3:
        return None
    events = problem.passes.events.head(problem.passes.events.times.size // 16)
    if len(events) < FEW / 100 or not events.duration > 0:
        return None
    weigher = problem.weigher and problem.weigher.of(events)
    first = Problem(Passes(events), weigher=weigher, branching=problem.branching)
    theta, dials, *_ = _fit_power_law(first, kernel, rough=True)
    if weigher is not None and problem.weigher is not None:
        dials[-1] *= problem.weigher.unit / weigher.unit
    start = np.hstack([problem.schedule.flat(theta[:, 0]), theta[:, 1:]])
    return 0.99 * start + 0.01 * problem.diffuse(), problem.dials(
        dials[:2], dials if problem.learns_marks else None
    )


def _fit_power_law(problem: Problem, kernel: PowerLaw, rough: bool = False) -> Solution:
    objective, known, fits = Objective(problem, kernel), kernel.dials(), list[Solution]()
    tolerance = 0.5 * problem.n_types if rough else problem.tolerance

    def climb(theta: Floats, dials: Floats) -> None:
        limits = _dial_limits(problem, kernel, problem.dials([dials[0], np.log(2)]))
        dials = np.fmin(np.fmax(dials, limits[0]), limits[1])
        fits.append(maximise(objective, theta, dials, limits, tolerance, lead(fits)))

    def guess(log_offset: float, exponent: float) -> tuple[Floats, Floats]:
        own = np.where(np.isnan(known), [log_offset, np.log(exponent)], known)
        return problem.diffuse(), problem.dials(own)

    scales = _likely_scales(problem)
    climb(*_from_the_first_events(problem, kernel) or guess(-scales[0] - 1, 1.3))
    # Other optima are likely only with few events, several time scales or an extreme exponent.
    odd = not np.log(0.5) < fits[0].dials[1] < np.log(5) or not fits[0].converged
    if np.isnan(known[0]) and (problem.passes.size < _NOISY or len(scales) > 1 or odd):
        climb(*guess(-scales[0] - 3, 1.1))
        for scale in scales:
            climb(*guess(1.5 - scale, 5.0))
    return best_of(fits)


def _fit_free_form(problem: Problem, kernel: FreeForm) -> Solution:
    objective, terms = Objective(problem, kernel), kernel.terms
    one = fit_one_scale(problem, Exponential(kernel.decay))[0]
    limits, grid = _dial_limits(problem, kernel, one.dials), one.dials[:1]
    if kernel.decay is None:
        # The one-scale fit knows the mean delay, and the stages are that much quicker.
        grid = np.unique(
            np.clip(log_grid((grid[0] - 1, grid[0] + np.log(6 * terms)), 1.6), *limits[:, 0])
        )
    trials, held = list[Solution](), np.full(limits.shape, np.nan)
    for g, log_decay in enumerate(grid):
        announce(f"Searching {grid.size} time scales", g / grid.size)
        theta = problem.diffuse(terms) * 0.1 + 0.9 * (
            trials[-1].theta if trials else problem.diffuse(terms)
        )
        start = theta, problem.dials([log_decay], one.dials)
        few = problem.passes.size <= FEW
        trials.append(
            maximise(objective, *start, None, 0.1) if few else rough_climb(objective, *start, held)
        )
    values, fits = np.array([trial.value for trial in trials]), list[Solution]()
    for g in peaks_above(values - values.max() + 3, 0.0)[:3]:
        fits.append(maximise(objective, *trials[g][:2], limits, problem.tolerance, lead(fits)))
    if lead(fits) < one.value:
        theta = np.pad(one.theta, ((0, 0), (0, (terms - 1) * problem.n_types)))
        fits.append(maximise(objective, theta, one.dials, limits, problem.tolerance))
    return best_of(fits)._replace(passes=sum(fit.passes for fit in (one, *trials, *fits)))


def _nearest_exponentials(problem: Problem, dials: Floats) -> tuple[Floats, Floats]:
    """Theta and a log decay for each pair, from a fit with every scale of a grid at once."""
    (slow, fast), count, corner = problem.decay_range, problem.n_types, problem.columns
    grid = log_grid((slow, fast), max(4, np.exp((fast - slow) / 15)))
    spectrum = Objective(problem, kernel := Exponential(np.exp(grid)))
    start = (
        problem.diffuse(grid.size),
        problem.dials(grid, dials),
        problem.limits(kernel, 0, 0, False),
    )
    if problem.passes.size > FEW:
        found = rough_climb(spectrum, *start)
    else:
        found = maximise(spectrum, *start, 0.01 * count**2, max_passes=20)
    weights, fine = found.theta[:, corner:].reshape(count, -1, count), log_grid((slow, fast), 1.3)
    # Least squares over the delay, which weighs each scale as the likelihood does.
    overlap = np.einsum("igj,gf->ijf", weights, 2 / (1 + np.exp(fine - grid[:, None])))
    best = (overlap**2 * np.exp(fine)).argmax(axis=2)[..., None]
    branching = np.take_along_axis(overlap, best, axis=2)[..., 0]
    levels = found.theta[:, :corner] + 0.1 * problem.poisson(0)
    return np.hstack([levels, branching]), np.where(branching > 0, fine[best[..., 0]], dials[0])


def _climb_rows(
    problem: Problem, kernel: Delay, starts: list[list[tuple[Floats, Floats]]], marks: Floats
) -> list[Solution]:
    """Each target's best climb from its own starts, with the marks' dial as in `marks`."""
    rows = []
    for (targets, own), mine in zip(kernel.groups(problem.n_types), starts, strict=True):
        announce("Fitting each target", targets.start / problem.n_types)
        objective, fits = Objective(problem, own, targets), list[Solution]()
        for theta, log_decays in mine:
            dials = problem.dials(log_decays, marks)
            limits, enough = (
                _dial_limits(problem, own, dials, False),
                problem.tolerance / len(starts),
            )
            fits.append(maximise(objective, theta[None], dials, limits, enough, lead(fits)))
        rows.append(best_of(fits))
    return rows


def _own_peaks(
    problem: Problem, profile: Profile, i: int, shared: float
) -> list[tuple[Floats, Floats]]:
    """Starts at the time scales where this target may do better than at the shared one."""
    grid, row = search_grid(problem), np.searchsorted(profile.fitted, i)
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
    dials = np.concatenate([problem.own_dials(row.dials) for row in rows])
    return Solution(
        np.vstack([row.theta for row in rows]),
        problem.dials(dials, rows[0].dials),
        sum(row.value for row in rows),
        sum(row.gain_left for row in rows),
        all(row.converged for row in rows),
        max(row.passes for row in rows),
    )


def _fit_own_decays(problem: Problem, kernel: Delay) -> Solution:
    """Targets are independent here, but for the marks' dial."""
    count, known = problem.n_types, kernel.dials()
    if not np.isnan(known).any():
        given = zip(problem.diffuse(), known.reshape(count, -1), strict=True)
        return _settle_marks(
            problem, kernel, _climb_rows(problem, kernel, [[s] for s in given], problem.dials([]))
        )
    one, profile = fit_one_scale(problem, Exponential())
    starts = [
        [(one.theta[i], one.dials[:1]), *_own_peaks(problem, profile, i, one.dials[0])]
        for i in range(count)
    ]
    by_target = Exponential(per="target")
    rows = _settle_marks(problem, by_target, _climb_rows(problem, by_target, starts, one.dials))
    if kernel == by_target:
        return rows
    theta, log_decays = _nearest_exponentials(problem, problem.dials(one.dials[:1], rows.dials))
    starts = [
        [(theta[i], log_decays[i]), (rows.theta[i], np.full(count, rows.dials[i]))]
        for i in range(count)
    ]
    return _settle_marks(problem, kernel, _climb_rows(problem, kernel, starts, rows.dials))


def _settle_marks(problem: Problem, kernel: Delay, rows: list[Solution]) -> Solution:
    """Secant steps in the marks' dial, with every target refitted at each."""
    best, curvature, reach = _joined(problem, rows), 0.0, 0.7
    if not problem.learns_marks:
        return best

    def slope_at(rows: list[Solution]) -> float:
        groups = zip(kernel.groups(problem.n_types), rows, strict=True)
        learn = np.arange(rows[0].dials.size) == rows[0].dials.size - 1
        return sum(
            Objective(problem, own, targets).first_order(*row[:2], learn).slope.item()
            for (targets, own), row in groups
        )

    slope, (low, high) = slope_at(rows), problem.limits(Exponential(), 0, 0)[:, -1]
    for _ in range(30):
        usual = curvature or 0.1 * problem.passes.size
        shift = np.clip(
            np.clip(slope / usual, -reach, reach), low - best.dials[-1], high - best.dials[-1]
        )
        if curvature and shift * slope / 2 < problem.tolerance:
            return best
        starts = [[(row.theta[0], row.dials[:-1])] for row in rows]
        trial = _climb_rows(problem, kernel, starts, best.dials[-1:] + shift)
        after, found = slope_at(trial), _joined(problem, trial)
        curvature = max((slope - after) / (shift or 1.0), usual / 30)
        if found.value >= best.value:
            rows, best, slope = trial, found, after
        else:
            reach = abs(shift) / 2
    return best._replace(converged=False)
