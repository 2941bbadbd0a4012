"""The best fit under a link. Inhibition is invisible to a linear survey, so it has its own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.families.linear.one_scale import linear_profile, start_at
from hawkeskit.families.linear.scales import fit_scales, slowest_first
from hawkeskit.families.linked.objective import LinkObjective
from hawkeskit.families.linked.targets import target_samples
from hawkeskit.optimise.newton import Solution, maximise
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.search import best_of, lead, log_grid, peaks_above
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.parts.layout import Layout
from hawkeskit.parts.links import Link
from hawkeskit.work import announce

Start = tuple[Floats, Floats]

# Up to this many events, the search over decays is fine and each point is fitted closely.
_FEW = 20_000
# Inhibition can gain from a decay well above one over the least interval: it then makes a dead
# time.
_BEYOND = np.log(10)
_LAST_FLOORS = 0.2, 1e-2, 1e-4, 1e-7, 1e-10


def lowest_values(rate: float, link: Link, layout: Layout, decays: Floats) -> Floats:
    """The most negative entries of a row of theta, far beyond any real effect at this total rate.

    With few events the likelihood can rise for ever as inhibition grows, so there must be one.
    """
    rate = max(rate, link.size, decays.max())
    return -100 * rate * layout.with_terms(decays.size).row(1.0, 1 / decays[:, None])


def _lowest(problem: Problem, link: Link, shape_params: Floats) -> Floats:
    rate = problem.source.size / problem.source.duration
    return lowest_values(rate, link, problem.layout, np.exp(shape_params))


def link_objective(
    problem: Problem, link: Link, shape_params: Floats, sample: int = 0, floor: float = 0.0
) -> LinkObjective:
    objective = LinkObjective(problem, Exponential(scales=shape_params.size), link, sample, floor)
    objective.lowest = _lowest(problem, link, shape_params)
    return objective


def poisson_under(problem: Problem, link: Link, terms: int = 1) -> Floats:
    theta, source = problem.poisson(terms), problem.source
    drives = link.inverse(np.maximum(source.counts, 1e-9) / source.duration)
    theta[:, problem.layout.levels] = problem.schedule.flat(drives)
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


def _few(problem: Problem) -> bool:
    return problem.source.size <= _FEW and problem.n_types <= 20


def _sample_size(problem: Problem) -> int:
    return max(16_000, 20 * problem.n_types**2, 1000 * problem.layout.n_levels)


def _profile(
    problem: Problem, link: Link, starts: list[Start], before: Floats, rows: Ints
) -> Floats:
    """What these targets gain from each start's last scale."""
    few = _few(problem)
    grid = np.array([shape_params[-1] for _, shape_params in starts])
    whole = link_objective(problem, link, starts[0][1], _sample_size(problem), 1.0)
    objective, null = whole.only(rows), whole.only(rows)
    # Without the new scale, and with the rest fitted to the sample as they will be with it.
    without = problem.layout.with_new_term(before[rows])
    null.held = np.full(without.shape, np.nan) if null.held is None else null.held
    null.held[:, -problem.n_types :] = 0.0
    nothing = maximise(null, without, starts[0][1], None, 0.05, max_passes=10).value
    gains, middle = np.zeros(grid.size), np.log(problem.source.size / problem.source.duration)
    # From the middle outwards, since the rest need less care once a high peak is known.
    for done, g in enumerate(np.argsort(abs(grid - middle))):
        announce(f"Searching {grid.size} time scales for inhibition", done / grid.size)
        theta, shape_params = starts[g]
        # A point that fails or crawls, as a hard dead time does, only scores low.
        objective.lowest = _lowest(problem, link, shape_params)
        rough, passes = (0.05 if few else 0.5) + 0.02 * gains.max(), 25 if few else 8
        if abs(shape_params[:-1] - shape_params[-1]).min(initial=1) > 0.3:
            found = maximise(objective, theta[rows], shape_params, None, rough, max_passes=passes)
            gains[g] = max(found.value - nothing + min(found.gain_left, rough), 0.0)
    return gains


def _promising(
    problem: Problem, link: Link, grid: Floats, before: Start, start: Callable[[int], Floats]
) -> list[Start]:
    """Starts at the peaks of the profile of a sample, each decay joining the scales `before`."""
    kept = before[1]
    starts = [(start(g), np.append(kept, log_decay)) for g, log_decay in enumerate(grid)]
    gains = sum(
        (
            weight * _profile(problem, link, starts, before[0], rows)
            for rows, weight in target_samples(problem, grid)
        ),
        np.zeros(grid.size),
    )
    peaks = peaks_above(gains, 0.6 * gains.max() - 0.02)
    return [starts[g] for g in peaks[: 6 if _few(problem) and not kept.size else 3]]


def climb_linked(
    problem: Problem, link: Link, start: Start, learn: bool, rival: float = -np.inf
) -> Solution:
    """Through growing samples and, for ReLU, falling floors, to the exact likelihood."""
    passes = 0
    near = start
    count = problem.source.size
    slow, fast = problem.decay_range
    ranges = np.minimum(slow, start[1]), np.maximum(fast + _BEYOND, start[1])
    limits = np.array(ranges) if learn else None

    def objective(sample: int = 0, floor: float = 0.0) -> LinkObjective:
        return link_objective(problem, link, start[1], sample, floor)

    for size in (count // 64, count // 8) if problem.source.samples_cheaply else ():
        # A sample says little about a type that it hardly holds, or about times that it skips.
        if size >= _sample_size(problem) / 2 and problem.layout.n_levels == 1:
            rough = maximise(objective(size, 3.0), *near, limits, 1.0, max_passes=15)
            seen = problem.source.counts * size / count >= 30 * start[0].shape[1]
            near = np.where(seen[:, None], rough.theta, start[0]), rough.shape_params
    exact = objective()
    tolerance = problem.tolerance
    floors = (20.0, 3e-4 * count), (2.0, 10.0), *((f, tolerance) for f in _LAST_FLOORS)
    widths = np.zeros(problem.n_types)
    for floor, enough in floors if link.clips else ():
        softened = objective(0, floor)
        theta = near[0].copy()
        # A baseline on the rounded corner keeps its place there as the corner narrows.
        inside = abs(theta[:, 0]) < widths
        theta[inside, 0] *= softened.corner_widths[inside] / widths[inside]
        soft = maximise(softened, theta, near[1], limits, enough, rival)
        near = soft[:2]
        passes = passes + soft.passes
        widths = softened.corner_widths
        if floor not in _LAST_FLOORS:
            continue
        check = maximise(exact, *near, limits, tolerance, max_passes=1)
        slack = softened.slack(soft.theta)
        # The softened maximum, with what the rounding takes off, bounds the exact one.
        if check.value > soft.value + slack - tolerance or soft.value + slack < rival:
            return soft._replace(value=check.value, passes=passes)
        if check.value > soft.value - 1 and not slack:
            break
    found = maximise(exact, *near, limits, tolerance, rival)
    if found.value == -np.inf:
        found = maximise(exact, *start, limits, tolerance, rival)
    return found._replace(passes=passes + found.passes)


def fit_linked_baseline(problem: Problem, link: Link) -> Solution:
    """The maximum with no excitation."""
    null = problem.without_excitation()
    return climb_linked(
        null, link, (poisson_under(null, link), np.array([null.decay_range[1]])), False
    )


def fit_linked(problem: Problem, link: Link, kernel: Exponential) -> Solution:
    """The maximum over signed baselines and branching and, unless they are given, the decays."""
    known = None if problem.branching is None else np.maximum(problem.branching, 0.0)
    plain = replace(problem, levels=None, branching=known)
    scales = kernel.n_terms
    linear = fit_scales(plain, kernel)
    slow, fast = problem.decay_range
    starts = [(_start(problem, link, linear.theta), linear.shape_params)]
    fits = list[Solution]()
    grid = log_grid((slow, fast + _BEYOND), 2 if _few(problem) and scales == 1 else 4)
    if kernel.decay is None and scales == 1:
        before = plain.poisson(0)
        none = np.empty(0)
        profile = linear_profile(plain, grid, before, none)

        def from_linear(g: int) -> Floats:
            return _start(problem, link, start_at(profile, before, g))

        others = _promising(
            problem, link, grid, (poisson_under(problem, link, 0), none), from_linear
        )
        apart = np.log(1.5 if _few(problem) else 3)
        starts += [start for start in others if abs(start[1] - linear.shape_params) > apart]
    elif kernel.decay is None:
        fewer = fit_linked(problem, link, Exponential(scales=scales - 1))
        theta = problem.layout.with_new_term(fewer.theta)
        starts = [*_promising(problem, link, grid, fewer[:2], lambda _: theta.copy()), *starts]
    for start in starts:
        fits.append(climb_linked(problem, link, start, kernel.decay is None, lead(fits)))
    return best_of(fits) if kernel.decay is not None else slowest_first(problem, best_of(fits))
