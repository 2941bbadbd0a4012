"""The best linear fit with any kernel. Some kernels have a search of their own."""

from collections.abc import Iterator
from dataclasses import replace
from functools import singledispatch

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.engines.engine import NUMBA
from hawkeskit.families.linear.one_scale import fit_one_scale
from hawkeskit.families.linear.own_decays import fit_own_decays, linear_targets
from hawkeskit.families.linear.scales import fit_held, fit_scales, slowest_first
from hawkeskit.optimise.newton import Solution, maximise
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.orthants import maximise_signed
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.search import (
    FEW,
    best_of,
    likely_peaks,
    log_grid,
    newton_race,
    profile_on,
    rough_climb,
    search_grid,
)
from hawkeskit.optimise.settings import SETTINGS
from hawkeskit.optimise.survey import plan_sample, survey
from hawkeskit.parts.baselines.whole import Baseline
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential, FreeForm
from hawkeskit.parts.kernels.smooth import Smooth
from hawkeskit.sources.source import MemorySource

_NOISY = 2000


def fit_linear(problem: Problem, kernel: Delay) -> Solution:
    """With a decay for each target or pair, the shape parameters hold them all, row by row."""
    if problem.penalty and problem.penalty.groups:  # which holds the kernel
        known = problem.shape_params(kernel.shape_params())
        return climb_from(problem, kernel, problem.poisson(kernel.n_terms), known)
    fits = [_search(kernel, problem)]
    if problem.source.size < _NOISY * (10 if kernel.per == "pair" else 1):
        # Noise makes many optima here, so the models nested in this one are starts too.
        for simpler in _simpler(problem):
            theta, shape_params, value, *_ = fit_linear(simpler, kernel)
            if value > best_of(fits).value:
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
        return linear_targets(problem, kernel).resumed(theta, shape_params)
    limits = problem.limits_around(kernel, shape_params)
    objective = Objective(problem, kernel)
    found = maximise_signed(objective, theta, shape_params, limits, problem.tolerance)
    return slowest_first(problem, found) if learns_scales(kernel) else found


@singledispatch
def _search(kernel: Delay, problem: Problem) -> Solution:
    return _from_guesses(problem, kernel)


@_search.register
def _search_decays(kernel: Exponential, problem: Problem) -> Solution:
    return (fit_own_decays if kernel.per else fit_scales)(problem, kernel)


@_search.register
def _search_smooth(kernel: Smooth, problem: Problem) -> Solution:
    return fit_held(problem, kernel)


def _likely_scales(problem: Problem) -> list[float]:
    """log(decay) at the peaks of the one-scale profile of a first sample."""
    grid, counts, width = search_grid(problem, 3), problem.source.counts, problem.layout.size
    sample = plan_sample(counts, width, 2.0) or plan_sample(counts, width, 1.0)
    assert sample is not None
    gain = survey(problem, np.exp(grid), sample, problem.poisson(0), problem.shape_params([])).gain
    return [grid[g] for g in likely_peaks(gain)]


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
    limits = problem.limits(kernel, *kernel.limits(*problem.decay_range))
    race = newton_race(Objective(problem, kernel), limits, 0.5 * problem.n_types * rough)
    theta = problem.diffuse(kernel.n_terms)
    likeliest, *others = _likely_scales(problem)
    first, *rest = kernel.starts(likeliest)
    race.run([_from_the_first_events(problem, kernel) or (theta, problem.shape_params(first))])
    # Other optima are likely only with few events, several time scales or unusual values.
    usual = race.best.converged and kernel.is_usual(
        problem.own_shape_params(race.best.shape_params)
    )
    if problem.source.size < _NOISY or others or not usual:
        rest += [kernel.starts(scale)[-1] for scale in others]
        distinct = {own.tobytes(): own for own in rest if (own != first).any()}
        race.run((theta, problem.shape_params(own)) for own in distinct.values())
    return race.leap(kernel.leaps(), theta).best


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
    diffuse = problem.diffuse(terms)

    def gain_at(g: int) -> float:
        theta = 0.1 * diffuse + 0.9 * (trials[-1].theta if trials else diffuse)
        start = theta, problem.shape_params(grid[[g]], one.shape_params)
        few = problem.source.size <= FEW
        trials.append(
            maximise(objective, *start, None, 0.1) if few else rough_climb(objective, *start, held)
        )
        return trials[-1].value

    values = profile_on(grid, gain_at)
    peaks = likely_peaks(values - values.min(), SETTINGS.exact_peaks)
    race = newton_race(objective, limits).run(trials[g][:2] for g in peaks)
    if race.lead < one.value:
        race.run([(problem.layout.with_new_term(one.theta, terms - 1), one.shape_params)])
    return race.best._replace(passes=sum(fit.passes for fit in (one, *trials, *race.fits)))
