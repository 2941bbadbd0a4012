"""The best linear fit with the other kernels. Each starts from the one-scale fit."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.engines.passes import Passes
from hawkeskit.parts.baselines.whole import Baseline
from hawkeskit.parts.kernels import Delay, Exponential, FreeForm
from hawkeskit.parts.powerlaw import PowerLaw
from hawkeskit.solvers.limits import dial_limits
from hawkeskit.solvers.newton import Solution, maximise
from hawkeskit.solvers.objective import Objective
from hawkeskit.solvers.own_decays import climb_rows, fit_own_decays, settle_marks
from hawkeskit.solvers.problem import Problem
from hawkeskit.solvers.scales import fit_scales, slowest_first
from hawkeskit.solvers.search import (
    FEW,
    best_of,
    fit_one_scale,
    lead,
    log_grid,
    peaks_above,
    rough_climb,
    search_grid,
)
from hawkeskit.solvers.survey import plan_sample, survey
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


def learns_scales(kernel: Delay) -> bool:
    return isinstance(kernel, Exponential) and kernel.per is None and kernel.decay is None


def climb_from(problem: Problem, kernel: Delay, theta: Floats, dials: Floats) -> Solution:
    """To the nearest optimum."""
    if getattr(kernel, "per", None):
        rows = zip(theta, problem.own_dials(dials).reshape(len(theta), -1), strict=True)
        return settle_marks(
            problem, kernel, climb_rows(problem, kernel, [[row] for row in rows], dials)
        )
    limits = dial_limits(problem, kernel, dials)
    found = maximise(Objective(problem, kernel), theta, dials, limits, problem.tolerance)
    return slowest_first(problem, found) if learns_scales(kernel) else found


def _search(problem: Problem, kernel: Delay) -> Solution:
    if isinstance(kernel, PowerLaw):
        return _fit_power_law(problem, kernel)
    if isinstance(kernel, FreeForm):
        return _fit_free_form(problem, kernel)
    if isinstance(kernel, Exponential) and kernel.per is None:
        return fit_scales(problem, kernel)
    return fit_own_decays(problem, kernel)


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
        limits = dial_limits(problem, kernel, problem.dials([dials[0], np.log(2)]))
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
    limits, grid = dial_limits(problem, kernel, one.dials), one.dials[:1]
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
