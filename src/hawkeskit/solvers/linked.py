"""The best fit under a link. Inhibition is invisible to a linear survey, so it has its own."""

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.parts.links import Link, ReLU, Softplus
from hawkeskit.solvers.newton import Solution, maximise
from hawkeskit.solvers.objective import LinearObjective, LinkObjective
from hawkeskit.solvers.search import (
    decay_range,
    fit_dense,
    linear_profile,
    log_grid,
    peaks_above,
    poisson_theta,
    start_at,
    tolerance_for,
)
from hawkeskit.work import announce

# Up to this many events, the search over decays is fine and each point is fitted closely.
_FEW = 20_000
# Inhibition can gain from a decay well above one over the least gap: it then makes a dead time.
_BEYOND = np.log(10)


def lowest_values(events: Events, link: Link, decay: float) -> Floats:
    """The most negative baseline and branching of a fit, far beyond any real effect.

    With few events the likelihood can rise for ever as inhibition grows, so there must be one.
    """
    rate = max(len(events) / events.duration, link.size, decay)
    return -100 * np.append(rate, np.full(events.n_types, rate / decay))


def _poisson(events: Events, link: Link) -> Floats:
    theta = poisson_theta(events)
    theta[:, 0] = link.inverse(np.maximum(theta[:, 0], 1e-9 / events.duration))
    return theta


def _start(events: Events, link: Link, linear: Floats) -> Floats:
    """Near-linear links start from the linear fit, and the others from Poisson."""
    if isinstance(link, ReLU):
        return linear
    start = _poisson(events, link)
    if isinstance(link, Softplus):
        start[:, 1:] = linear[:, 1:]
        start[:, 0] = link.inverse(np.maximum(linear[:, 0], 0.1 * link(start[:, 0])))
    return start


def _sample_size(events: Events) -> int:
    return max(16_000, 100 * events.n_types**2)


def _promising(
    events: Events, link: Link, limits: tuple[float, float]
) -> list[tuple[Floats, float]]:
    """Starts at the peaks of the profile of a sample."""
    few = len(events) <= _FEW
    grid = log_grid(limits, 2 if few else 4)
    linear = linear_profile(LinearObjective(events), grid)
    lowest = np.full(events.n_types + 1, -np.inf)
    sample = LinkObjective(events, link, lowest, _sample_size(events), floor=1.0)
    nothing = maximise(sample, _poisson(events, link), grid[0], None, np.inf).value
    gains, thetas = np.zeros(grid.size), []
    for g, log_decay in enumerate(grid):
        announce(f"Searching {grid.size} time scales for inhibition", g / grid.size)
        # A point that fails or crawls, as a hard dead time does, only scores low.
        thetas.append(_start(events, link, start_at(events, linear, g)))
        sample.lowest = lowest_values(events, link, np.exp(log_decay))
        rough, passes = (0.05 if few else 0.5) + 0.02 * gains.max(), 25 if few else 8
        found = maximise(sample, thetas[g], log_decay, None, rough, max_passes=passes)
        gains[g] = max(found.value - nothing + min(found.gain_left, rough), 0.0)
    peaks = peaks_above(gains, 0.6 * gains.max() - 0.02)
    return [(thetas[g], grid[g]) for g in peaks[: 6 if few else 3]]


def _climb(
    events: Events,
    link: Link,
    start: tuple[Floats, float],
    limits: tuple[float, float] | None,
    rival: float,
) -> Solution:
    """Through growing samples and, for ReLU, falling floors, to the exact likelihood."""
    passes, near, lowest = 0, start, lowest_values(events, link, np.exp(start[1]))
    for size in (len(events) // 64, len(events) // 8):
        # A sample says little about a type that it hardly holds.
        if size >= _sample_size(events) / 2:
            rough = maximise(
                LinkObjective(events, link, lowest, size, 3.0), *near, limits, 1.0, max_passes=15
            )
            seen = events.counts * size / len(events) >= 30 * (events.n_types + 1)
            near = np.where(seen[:, None], rough.theta, start[0]), rough.log_decay
    exact, tolerance = LinkObjective(events, link, lowest), tolerance_for(events)
    relu = isinstance(link, ReLU)
    for floor, enough in ((20.0, 3e-4 * len(events)), (2.0, 10.0)) if relu else ():
        rough = maximise(
            LinkObjective(events, link, lowest, 0, floor), *near, limits, enough, rival
        )
        near, passes = (rough.theta, rough.log_decay), passes + rough.passes
    for floor in (0.2, 1e-2, 1e-4, 1e-7, 1e-10) if relu else ():
        soft = maximise(
            LinkObjective(events, link, lowest, 0, floor), *near, limits, tolerance, rival
        )
        near, passes = (soft.theta, soft.log_decay), passes + soft.passes
        check = maximise(exact, *near, limits, tolerance, max_passes=1)
        # The softened likelihood is never below the exact one, so its maximum bounds ours.
        if check.value > soft.value - tolerance or soft.value < rival:
            return soft._replace(value=check.value, passes=passes)
        if check.value > soft.value - 1:
            break
    found = maximise(exact, *near, limits, tolerance, rival)
    if found.value == -np.inf:
        found = maximise(exact, *start, limits, tolerance, rival)
    return found._replace(passes=passes + found.passes)


def fit_linked(events: Events, link: Link, decay: float | None) -> Solution:
    """The maximum over signed baselines and branching and, unless it is given, the decay."""
    linear, (slow, fast) = fit_dense(LinearObjective(events), decay), decay_range(events)
    limits = None if decay else (min(slow, linear.log_decay), fast + _BEYOND)
    starts = [(_start(events, link, linear.theta), linear.log_decay)]
    if decay is None:
        others = _promising(events, link, (slow, fast + _BEYOND))
        apart = np.log(1.5 if len(events) <= _FEW else 3)
        starts += [start for start in others if abs(start[1] - linear.log_decay) > apart]
    fits: list[Solution] = []
    for start in starts:
        rival = max((fit.value for fit in fits), default=-np.inf)
        fits.append(_climb(events, link, start, limits, rival))
    best = max(fits, key=lambda fit: fit.value)
    return best._replace(passes=sum(fit.passes for fit in fits))
