"""The best linear fit with any kernel. Some kernels have a search of their own."""

from collections.abc import Iterator
from dataclasses import replace
from functools import singledispatch

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.engines.engine import NUMBA
from hawkeskit.families.linear.one_scale import fit_one_scale
from hawkeskit.families.linear.own_decays import climb_rows, fit_own_decays, settle_marks
from hawkeskit.families.linear.scales import fit_scales, slowest_first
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
from hawkeskit.optimise.survey import plan_sample, survey
from hawkeskit.parts.baselines.whole import Baseline
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential, FreeForm
from hawkeskit.sources.source import MemorySource
from hawkeskit.work import announce

_NOISY = 2000


def fit_linear(problem: Problem, kernel: Delay) -> Solution:
    """With a decay for each target or pair, the shape parameters hold them all, row by row."""
    fits = [_search(kernel, problem)]
    if problem.source.size < _NOISY * (10 if kernel.per == "pair" else 1):
        # Noise makes many optima here, so the models nested in this one are starts too.
        for simpler in _simpler(problem):
            theta, shape_params, value, *_ = fit_linear(simpler, kernel)
            if value > lead(fits):
                levels = theta[:, simpler.layout.levels]
                levels = (
                    levels if simpler.layout.n_levels > 1 else problem.schedule.flat(levels[:, 0])
                )
                start = np.hstack([levels, theta[:, simpler.layout.branching]])
                shape_params = (
                    shape_params
                    if simpler.weigher is problem.weigher
                    else problem.shape_params(shape_params)
                )
                fits.append(climb_from(problem, kernel, start, shape_params))
    return best_of(fits)


def _simpler(problem: Problem) -> Iterator[Problem]:
    events, timeline = problem.source.frame, problem.source.timeline
    if problem.learns_marks:
        yield replace(problem, source=MemorySource(events, timeline), weigher=None, engine=NUMBA)
    if problem.layout.n_levels > 1 and problem.levels is None:
        yield replace(problem, source=MemorySource(events), schedule=Baseline(), engine=NUMBA)


def learns_scales(kernel: Delay) -> bool:
    return kernel.shared_scales and bool(np.isnan(kernel.shape_params()).all())


def climb_from(problem: Problem, kernel: Delay, theta: Floats, shape_params: Floats) -> Solution:
    """To the nearest optimum."""
    if kernel.per:
        rows = zip(
            theta, problem.own_shape_params(shape_params).reshape(len(theta), -1), strict=True
        )
        return settle_marks(
            problem, kernel, climb_rows(problem, kernel, [[row] for row in rows], shape_params)
        )
    limits = problem.limits_around(kernel, shape_params)
    found = maximise(Objective(problem, kernel), theta, shape_params, limits, problem.tolerance)
    return slowest_first(problem, found) if learns_scales(kernel) else found


@singledispatch
def _search(kernel: Delay, problem: Problem) -> Solution:
    return _from_guesses(problem, kernel)


@_search.register
def _search_decays(kernel: Exponential, problem: Problem) -> Solution:
    return (fit_own_decays if kernel.per else fit_scales)(problem, kernel)


def _likely_scales(problem: Problem) -> list[float]:
    """log(decay) at the peaks of the one-scale profile of a first sample."""
    grid, counts, width = search_grid(problem, 3), problem.source.counts, problem.layout.size
    sample = plan_sample(counts, width, 2.0) or plan_sample(counts, width, 1.0)
    assert sample is not None
    gain = survey(problem, np.exp(grid), sample, problem.poisson(0), problem.shape_params([])).gain
    return [grid[g] for g in peaks_above(gain, 0.5 * gain.max())[:2]]


def _from_the_first_events(problem: Problem, kernel: Delay) -> tuple[Floats, Floats] | None:
    """A start from a sixteenth of many events. Every event feeds a kernel's slow lanes, so scoring
    only a sample of them would save little."""
    if problem.source.size < FEW / 3:
        return None
    events = problem.source.frame.head(problem.source.frame.times.size // 16)
    if len(events) < FEW / 100 or not events.duration > 0:
        return None
    weigher = problem.weigher and problem.weigher.of(events)
    first = Problem(MemorySource(events), weigher=weigher, branching=problem.branching)
    theta, found, *_ = _from_guesses(first, kernel, rough=True)
    shape_params = problem.shape_params(first.own_shape_params(found))
    if weigher is not None and problem.weigher is not None and problem.learns_marks:
        shape_params[-1] = first.mark_param(found) * problem.weigher.unit / weigher.unit
    start = problem.layout.joined(problem.schedule.flat(theta[:, 0]), first.layout.by_term(theta))
    return 0.99 * start + 0.01 * problem.diffuse(kernel.n_terms), shape_params


def _from_guesses(problem: Problem, kernel: Delay, rough: bool = False) -> Solution:
    """Climbs from the kernel's own guesses at the time scales that the events show."""
    objective = Objective(problem, kernel)
    fits = list[Solution]()
    tolerance = 0.5 * problem.n_types if rough else problem.tolerance
    limits = problem.limits(kernel, *kernel.limits(*problem.decay_range))

    def climb_from_start(theta: Floats, shape_params: Floats) -> None:
        inside = np.fmin(np.fmax(shape_params, limits[0]), limits[1])
        fits.append(maximise(objective, theta, inside, limits, tolerance, lead(fits)))

    def start_at(own: Floats) -> tuple[Floats, Floats]:
        return problem.diffuse(kernel.n_terms), problem.shape_params(own)

    likeliest, *others = _likely_scales(problem)
    first, *rest = kernel.starts(likeliest)
    climb_from_start(*_from_the_first_events(problem, kernel) or start_at(first))
    # Other optima are likely only with few events, several time scales or unusual values.
    usual = fits[0].converged and kernel.is_usual(problem.own_shape_params(fits[0].shape_params))
    if problem.source.size < _NOISY or others or not usual:
        rest += [kernel.starts(scale)[-1] for scale in others]
        for own in {own.tobytes(): own for own in rest if (own != first).any()}.values():
            climb_from_start(*start_at(own))
    reached = -np.inf
    while lead(fits) > reached + 1:
        reached = lead(fits)
        for own in problem.own_shape_params(best_of(fits).shape_params) + kernel.leaps():
            climb_from_start(*start_at(own))
    return best_of(fits)


@_search.register
def _search_free_form(kernel: FreeForm, problem: Problem) -> Solution:
    objective, terms = Objective(problem, kernel), kernel.terms
    one = fit_one_scale(problem, Exponential(kernel.decay))[0]
    limits, grid = problem.limits_around(kernel, one.shape_params), one.shape_params[:1]
    if kernel.decay is None:
        # The one-scale fit knows the mean delay, and the stages are that much quicker.
        grid = np.unique(
            np.clip(log_grid((grid[0] - 1, grid[0] + np.log(6 * terms)), 1.6), *limits[:, 0])
        )
    trials = list[Solution]()
    held = np.full(limits.shape, np.nan)
    for g, log_decay in enumerate(grid):
        announce(f"Searching {grid.size} time scales", g / grid.size)
        theta = problem.diffuse(terms) * 0.1 + 0.9 * (
            trials[-1].theta if trials else problem.diffuse(terms)
        )
        start = theta, problem.shape_params([log_decay], one.shape_params)
        few = problem.source.size <= FEW
        trials.append(
            maximise(objective, *start, None, 0.1) if few else rough_climb(objective, *start, held)
        )
    values = np.array([trial.value for trial in trials])
    fits = list[Solution]()
    for g in peaks_above(values - values.max() + 3, 0.0)[:3]:
        fits.append(maximise(objective, *trials[g][:2], limits, problem.tolerance, lead(fits)))
    if lead(fits) < one.value:
        theta = problem.layout.with_new_term(one.theta, terms - 1)
        fits.append(maximise(objective, theta, one.shape_params, limits, problem.tolerance))
    return best_of(fits)._replace(passes=sum(fit.passes for fit in (one, *trials, *fits)))
