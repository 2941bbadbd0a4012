"""The best fit under a link. Inhibition is invisible to a linear survey, so it has its own."""

from collections.abc import Callable
from dataclasses import replace
from functools import singledispatch

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.families.linear.one_scale import linear_profile, start_at
from hawkeskit.families.linear.scales import slowest_first
from hawkeskit.families.linear.search import fit_linear
from hawkeskit.families.linked.climb import BEYOND, linked_race, linked_targets, sample_size
from hawkeskit.families.linked.objective import LinkObjective
from hawkeskit.families.linked.targets import target_samples
from hawkeskit.families.linked.wide import link_objective
from hawkeskit.optimise.newton import Solution
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.orthants import maximise_signed
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.search import Start, likely_peaks, log_grid, profile_on
from hawkeskit.optimise.settings import SETTINGS
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.parts.links import Link

# Up to this many events, the search over decays is fine and each point is fitted closely.
_FEW = 20_000
# Up to this many types, each pair's decay is tried at other time scales.
_FEW_TYPES = 6
# The events that a level is taken to hold beyond those seen.
_UNSEEN = 0.5


def poisson_under(problem: Problem, link: Link, terms: int = 1) -> Floats:
    theta, source = problem.poisson(terms), problem.source
    drives = link.inverse(np.maximum(source.counts, 1e-9) / source.duration)
    theta[:, problem.layout.levels] = problem.schedule.flat(drives)
    return theta


def _unexcited(problem: Problem, link: Link, terms: int = 1) -> Floats:
    """Where levels may differ by orders of magnitude, each starts from the events that it holds."""
    theta, source = poisson_under(problem, link, terms), problem.source
    if link.multiplies and (found := problem.schedule.since_last()):
        levels, costs = found[1], source.costs[found[1]]
        plain, rates = Problem(source, problem.schedule), problem.rates[:, None]
        local = Objective(plain, Exponential()).first_order(plain.poisson(), np.zeros(1))
        counts = (local.gradient[:, levels] + costs) * rates
        shares = (counts + _UNSEEN) / (rates * costs + _UNSEEN)
        theta[:, levels] += np.log(shares) / link.log_slopes(rates)
    return theta


def _start(problem: Problem, link: Link, linear: Floats) -> Floats:
    """Near-linear links start from the linear fit, and the others from Poisson."""
    if link.clips:
        return linear
    layout, source = problem.layout, problem.source
    by_term = layout.by_term(linear)
    if not link.nearly_linear:
        return poisson_under(problem, link, len(by_term))
    rates = np.einsum("ic,c->i", linear[:, layout.levels], source.costs)
    rates = np.maximum(rates, 0.1 * np.maximum(source.counts, 1e-9)) / source.duration
    return layout.joined(problem.schedule.flat(link.inverse(rates)), by_term)


def _first_start(problem: Problem, link: Link, kernel: Delay) -> Start:
    """A linear fit is made only if the link or the shape parameters have a use for it."""
    if link.multiplies and not np.isnan(kernel.shape_params()).any():
        return _unexcited(problem, link, kernel.n_terms), problem.shape_params(
            kernel.shape_params()
        )
    linear = fit_linear(_linear(problem), kernel)
    return _start(problem, link, linear.theta), linear.shape_params


def _few(problem: Problem) -> bool:
    return problem.source.size <= _FEW and problem.n_types <= 20


def _grid(problem: Problem, fine: bool) -> Floats:
    slow, fast = problem.decay_range
    return log_grid((slow, fast + BEYOND), 2 if fine else 4)


def _linear(problem: Problem) -> Problem:
    """With as much of what is known as a linear model can hold."""
    known = None if problem.branching is None else np.maximum(problem.branching, 0.0)
    return replace(problem, levels=None, branching=known)


def _roughly(objective: LinkObjective, start: Start, tolerance: float) -> Solution:
    """On a sample, at fixed shape parameters. A start that fails or crawls, as a hard dead time
    does, only scores low."""
    problem = objective.problem
    sample = objective.eased(start[1], sample_size(problem), 1.0)
    found = maximise_signed(sample, *start, None, tolerance, max_passes=25 if _few(problem) else 8)
    return found._replace(value=found.value + min(found.gain_left, tolerance))


def _profile(objective: LinkObjective, grid: Floats, starts: list[Start], before: Floats) -> Floats:
    """What the objective's targets gain from each start's last scale, which is on the grid."""
    problem, rows = objective.problem, objective.rows
    kept = problem.own_shape_params(starts[0][1])[:-1]
    # Without the new scale, and with the rest fitted to the sample as they will be with it.
    without = problem.layout.with_new_term(before[rows])
    null = objective.eased(starts[0][1], sample_size(problem), 1.0)
    null.held = np.full(without.shape, np.nan) if null.held is None else null.held.copy()
    null.held[:, -problem.n_types :] = 0.0
    nothing = maximise_signed(null, without, starts[0][1], None, 0.05, max_passes=10).value
    best = 0.0

    def gain_at(g: int) -> float:
        nonlocal best
        if abs(kept - grid[g]).min(initial=1) <= 0.3:
            return 0.0
        theta, shape_params = starts[g]
        tolerance = (0.05 if _few(problem) else 0.5) + 0.02 * best
        gain = max(_roughly(objective, (theta[rows], shape_params), tolerance).value - nothing, 0.0)
        best = max(best, gain)
        return gain

    # From the middle outwards, since the rest need less care once a high peak is known.
    return profile_on(grid, gain_at, np.log(problem.source.size / problem.source.duration))


def _promising(
    problem: Problem,
    link: Link,
    before: Start,
    start: Callable[[Floats], list[Floats]],
    target: int | None = None,
) -> list[Start]:
    """Starts at the peaks of the profile of a sample, or of one target, each decay joining the
    scales `before`. `start` gives theta at each point of a grid."""
    kept = problem.own_shape_params(before[1])
    fine = _few(problem) and not kept.size
    grid = _grid(problem, fine and target is None)
    starts = [
        (theta, problem.shape_params([*kept, log_decay], before[1]))
        for theta, log_decay in zip(start(grid), grid, strict=True)
    ]
    objective = link_objective(problem, Exponential(scales=kept.size + 1), link)
    samples: list[tuple[Ints, float]] = (
        target_samples(problem, grid) if target is None else [(np.array([target]), 1.0)]
    )
    gains = np.zeros(grid.size)
    for rows, weight in samples:
        gains += weight * _profile(objective.only(rows), grid, starts, before[0])
    rule = SETTINGS.noisy_peaks if fine else SETTINGS.usual_peaks
    return [starts[g] for g in likely_peaks(gains, rule)]


def fit_linked_baseline(problem: Problem, link: Link) -> Solution:
    """The maximum with no excitation."""
    null = problem.without_excitation()
    kernel = Exponential(np.exp(null.decay_range[1]))
    start = _unexcited(null, link), kernel.shape_params()
    return linked_race(link_objective(null, kernel, link)).run([start]).best


def climb_linked(problem: Problem, link: Link, kernel: Delay, start: Start) -> Solution:
    """To the nearest optimum."""
    if kernel.per:
        return linked_targets(problem, link, kernel).resumed(*start)
    return linked_race(link_objective(problem, kernel, link)).run([start]).best


@singledispatch
def fit_linked(kernel: Delay, problem: Problem, link: Link) -> Solution:
    """The maximum over signed baselines and branching, and whatever else is not given."""
    objective = link_objective(problem, kernel, link)
    race = linked_race(objective).run([_first_start(problem, link, kernel)])
    if not np.isnan(kernel.shape_params()).any():
        return race.best
    one = fit_linked(Exponential(), problem, link)
    theta = poisson_under(problem, link, kernel.n_terms)
    guesses = [
        _roughly(objective, (theta, problem.shape_params(own, one.shape_params)), 0.5)
        for own in kernel.starts(one.shape_params[0])
    ]
    values = np.array([guess.value for guess in guesses])
    peaks = likely_peaks(values - values.min(), SETTINGS.exact_peaks)
    race.run(guesses[g][:2] for g in peaks)
    if race.lead < one.value and 0 not in peaks:  # the first guess is the most like that fit
        race.run([guesses[0][:2]])
    return race.leap(kernel.leaps(), theta).best


@fit_linked.register
def _fit_decays(kernel: Exponential, problem: Problem, link: Link) -> Solution:
    return (_fit_own_decays if kernel.per else _fit_scales)(problem, link, kernel)


def _no_scales(problem: Problem, link: Link) -> Start:
    return poisson_under(problem, link, 0), problem.shape_params([])


def _fit_scales(problem: Problem, link: Link, kernel: Exponential) -> Solution:
    plain, scales = _linear(problem), kernel.n_terms
    starts = [_first_start(problem, link, kernel)]

    def from_linear(grid: Floats) -> list[Floats]:
        before = plain.poisson(0)
        profile = linear_profile(plain, grid, before, problem.shape_params([]))
        return [_start(problem, link, start_at(profile, before, g)) for g in range(grid.size)]

    if kernel.decay is None and scales == 1:
        others = _promising(problem, link, _no_scales(problem, link), from_linear)
        apart = np.log(1.5 if _few(problem) else 3)
        starts += [start for start in others if abs(start[1] - starts[0][1]).max() > apart]
    elif kernel.decay is None:
        fewer = _fit_scales(problem, link, Exponential(scales=scales - 1))
        theta = problem.layout.with_new_term(fewer.theta)
        starts = [*_promising(problem, link, fewer[:2], lambda grid: [theta] * grid.size), *starts]
    best = linked_race(link_objective(problem, kernel, link)).run(starts).best
    return best if kernel.decay is not None else slowest_first(problem, best)


def _fit_own_decays(problem: Problem, link: Link, kernel: Exponential) -> Solution:
    count, targets = problem.n_types, linked_targets(problem, link, kernel)
    linear = fit_linear(_linear(problem), kernel)
    theta = _start(problem, link, linear.theta)
    if kernel.decay is not None:
        return targets.resumed(theta, linear.shape_params)
    simpler = Exponential(per="target" if kernel.per == "pair" else None)
    nested = fit_linked(simpler, problem, link)
    own = problem.own_shape_params(linear.shape_params).reshape(count, -1)
    shared = np.broadcast_to(problem.own_shape_params(nested.shape_params)[:, None], own.shape)
    starts = [[(nested.theta[i], shared[i]), (theta[i], own[i])] for i in range(count)]
    plain = poisson_under(problem, link)
    for i in range(count if kernel.per == "target" else 0):
        before = _no_scales(problem, link)
        peaks = _promising(problem, link, before, lambda grid: [plain] * grid.size, i)
        starts[i] += [(plain[i], at[:1]) for _, at in peaks if abs(at[0] - shared[i, 0]) > 0.7]
    rows = targets.climbed(starts, nested.shape_params)
    for i in range(count if kernel.per == "pair" and count <= _FEW_TYPES else 0):
        race = targets.race(objective := targets.objectives[i])
        race.fits.append(rows[i])
        rows[i] = race.leap(objective.kernel.leaps(), plain[[i]]).best
    return targets.settled(rows)
