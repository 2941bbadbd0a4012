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
    likely_peaks,
    linear_profile,
    start_at,
    tolerance_for,
)
from hawkeskit.solvers.survey import Profile
from hawkeskit.work import announce

_SURVEY_PASSES = 8


def _starts(events: Events, link: Link, linear: Floats) -> Floats:
    """Near-linear links start from the linear fit, and the others from Poisson."""
    if isinstance(link, ReLU):
        return linear
    start = np.zeros_like(linear)
    start[:, 0] = link.inverse(np.maximum(events.counts, 1e-9) / events.duration)
    if isinstance(link, Softplus):
        start[:, 1:] = linear[:, 1:]
        start[:, 0] = link.inverse(np.maximum(linear[:, 0], 0.1 * link(start[:, 0])))
    return start


def fit_linked(events: Events, link: Link, decay: float | None) -> Solution:
    """The maximum over signed baselines and branching and, unless it is given, the decay."""
    objective, tolerance = LinkObjective(events, link), tolerance_for(events)
    linear = fit_dense(LinearObjective(events), decay)
    slow, fast = decay_range(events)
    limits = None if decay else (min(slow, linear.log_decay), fast)
    starts = [(_starts(events, link, linear.theta), linear.log_decay)]
    if limits is not None:
        grid = np.linspace(slow, fast, int(np.ceil((fast - slow) / np.log(4) - 1e-6)) + 1)
        profile = linear_profile(LinearObjective(events), grid)
        thetas = [_starts(events, link, start_at(events, profile, g)) for g in range(grid.size)]
        sample = LinkObjective(events, link, max(16_000, 100 * events.n_types**2))
        poisson = np.zeros_like(linear.theta)
        poisson[:, 0] = link.inverse(np.maximum(events.counts, 1e-9) / events.duration)
        floor = maximise(sample, poisson, slow, None, np.inf).value
        gains = np.zeros(grid.size)
        for g, log_decay in enumerate(grid):
            announce(f"Searching {grid.size} time scales for inhibition", g / grid.size)
            # A point that fails or crawls, as a hard dead time does, only scores low.
            rough = 0.5 + 0.01 * gains.max()
            found = maximise(sample, thetas[g], log_decay, None, rough, max_passes=_SURVEY_PASSES)
            gains[g] = max(found.value - floor, 0.0)
        for g in likely_peaks(Profile(gains, gains, thetas, profile.fitted))[:3]:
            if abs(grid[g] - linear.log_decay) > np.log(3):
                starts.append((thetas[g], grid[g]))
    fits: list[Solution] = []
    for start in starts:
        rival = max((fit.value for fit in fits), default=-np.inf)
        fits.append(maximise(objective, *start, limits, tolerance, rival))
    best = max(fits, key=lambda fit: fit.value)
    return best._replace(passes=sum(fit.passes for fit in fits))
