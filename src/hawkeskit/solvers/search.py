"""The best dense fit over all time scales: survey the decays, then climb each likely peak."""

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.engines.stream import gap_statistics, stream_of
from hawkeskit.solvers.lbfgs import Ascent, Slopes
from hawkeskit.solvers.newton import Solution, maximise
from hawkeskit.solvers.objective import Objective, first_order
from hawkeskit.solvers.significance import FOUND, excitation_p_value
from hawkeskit.solvers.survey import Profile, plan_sample, survey
from hawkeskit.work import announce

_SLOWEST = np.log(1e-5)


def decay_range(events: Events) -> tuple[float, float]:
    """log(decay) from the longest sequence to the least gap, beyond which no kernel gains."""
    _, least, longest = gap_statistics(stream_of(events))
    least = min(max(least, 1e-18 * longest), longest / 2)
    return -float(np.log(longest)), -float(np.log(least))


def log_grid(limits: tuple[float, float], ratio: float) -> Floats:
    """log(decay) from limit to limit, in steps of at most this ratio."""
    steps = np.ceil((limits[1] - limits[0]) / np.log(ratio) - 1e-6)
    return np.linspace(*limits, int(steps) + 1)


def peaks_above(gains: Floats, least: float) -> list[int]:
    """The highest local maximum, then in order the others that pass `least`."""
    padded = np.concatenate([[-np.inf], gains, [-np.inf]])
    peaks = np.flatnonzero((gains > padded[:-2]) & (gains >= padded[2:]))
    best, *rest = peaks[np.argsort(-gains[peaks], kind="stable")].tolist()
    return [best, *(g for g in rest if gains[g] > max(least, 1e-4))]


def poisson_theta(events: Events) -> Floats:
    theta = np.zeros((events.n_types, events.n_types + 1))
    theta[:, 0] = events.counts / events.duration
    return theta


def poisson_value(events: Events) -> float:
    counts = events.counts[events.counts > 0]
    return float((counts * (np.log(counts / events.duration) - 1)).sum())


def tolerance_for(events: Events) -> float:
    """In nats. Small fits go on to many digits, since another pass costs them nothing."""
    return min(1e-7 * events.n_types**2 + 1e-15 * events.times.size**2, 2e-3)


def start_at(events: Events, profile: Profile, g: int) -> Floats:
    theta = poisson_theta(events)
    theta[profile.fitted] = profile.thetas[g]
    return theta


def _exact_profile(objective: Objective, grid: Floats) -> Profile:
    """The profile from passes over all events, for where no sample settles it."""
    events, poisson = objective.events, poisson_theta(objective.events)
    fits = [maximise(objective, poisson, log_decay, None, 0.05) for log_decay in grid]
    gain = np.array([fit.value + fit.gain_left for fit in fits]) - poisson_value(events)
    return Profile(gain, gain, [fit.theta for fit in fits], np.arange(events.n_types))


def linear_profile(objective: Objective, grid: Floats) -> Profile:
    """Survey ever larger samples, until the best gain stands clear of the sampling noise."""
    events, effort = objective.events, 1.0
    while (sample := plan_sample(events.counts, effort)) is not None:
        announce(f"Searching {grid.size} time scales")
        profile = survey(events, np.exp(grid), sample)
        if (
            sample.complete
            or grid.size == 1
            or profile.assured.max() > 0.2 * profile.gain.max() > 0
        ):
            return profile
        effort *= 4
    return _exact_profile(objective, grid)


def _between(events: Events, profile: Profile, grid: Floats, g: int) -> tuple[Floats, float]:
    """A start at the top of the parabola through a peak and its neighbours."""
    theta = start_at(events, profile, g)
    if not 0 < g < grid.size - 1:
        return theta, grid[g]
    before, here, after = profile.gain[g - 1 : g + 2]
    offset = (after - before) / (2 * (2 * here - before - after))
    other = g + (1 if offset > 0 else -1)
    theta += abs(offset) * (start_at(events, profile, other) - theta)
    return theta, grid[g] + abs(offset) * (grid[other] - grid[g])


def _warmed(
    objective: Objective, log_decay: float, limits: tuple[float, float] | None
) -> tuple[Floats, float]:
    """A start for targets that the survey left out. With many types, cheap first-order passes
    get much nearer than one Newton pass does."""
    events = objective.events

    def slopes(theta: Floats, log_decay: float) -> Slopes:
        announce("Finding a start")
        local = first_order(objective, theta, log_decay, limits is not None)
        cost = np.broadcast_to(local.cost, theta.shape)
        triggered = (theta[:, 1:] * cost[:, 1:]).sum()
        return Slopes(local.value.sum(), local.gradient + cost, cost, local.slope.sum(), triggered)

    theta = np.outer(events.counts, np.full(events.n_types + 1, 0.7 / len(events)))
    theta[:, 0] = 0.3 * events.counts / events.duration
    ascent = Ascent(slopes, theta, log_decay, limits or (log_decay, log_decay)).run(25, 0)
    theta = ascent.theta
    # Entries on their way to zero are put there, which keeps the Newton steps narrow.
    explained = theta[:, 1:] * np.maximum(events.counts, 1)
    theta[:, 1:] *= explained > 0.05 * np.minimum(explained.mean(axis=1, keepdims=True), 1.0) + 1e-3
    return theta, ascent.log_decay


def _climb(
    objective: Objective,
    profile: Profile,
    start: tuple[Floats, float],
    limits: tuple[float, float] | None,
    rival: float = -np.inf,
) -> Solution:
    events = objective.events
    if profile.fitted.size < 0.5 * np.count_nonzero(events.counts):
        start = _warmed(objective, start[1], limits)
    return maximise(objective, *start, limits, tolerance_for(events), rival)


def fit_dense(objective: Objective, decay: float | None) -> Solution:
    """The maximum over baselines, branching and, unless it is given, the decay."""
    events, tolerance = objective.events, tolerance_for(objective.events)
    if decay is not None:
        grid = np.log([decay])
        profile = linear_profile(objective, grid)
        return _climb(objective, profile, (start_at(events, profile, 0), grid[0]), None)
    slow, fast = decay_range(events)
    ratio = 2 if events.n_types <= 32 else 3 if events.n_types <= 300 else 4
    grid, spacing = log_grid((slow, fast), ratio), np.log(ratio)
    fits: list[Solution] = []

    def climb(grid: Floats) -> Profile:
        profile = linear_profile(objective, grid)
        for g in peaks_above(profile.gain, 0.6 * profile.assured.max() - 0.02):
            rival = max((fit.value for fit in fits), default=-np.inf)
            start = _between(events, profile, grid, g)
            fits.append(_climb(objective, profile, start, (slow, fast), rival))
        fits.sort(key=lambda fit: -fit.value)
        return profile

    gains = np.sort(climb(grid).gain)
    if gains[-1] > 1e-4 and gains[-1] - gains[-2] < 0.2 and gains[-1] - gains[-3:][0] < 2:
        # A flat top can hold several small peaks within one step of the grid.
        climb(np.unique(np.clip(fits[0].log_decay + spacing * np.linspace(-2, 2, 16), slow, fast)))
    best, passes = fits[0], sum(fit.passes for fit in fits)
    gain = best.value - poisson_value(events)
    at_edge, entries = best.log_decay < slow + 1e-9, np.count_nonzero(events.counts) ** 2
    if at_edge and excitation_p_value(gain, int(entries), fast - slow, False) < FOUND:
        # Memory longer than the window is followed only when there is excitation to explain.
        best = maximise(objective, best.theta, slow, (slow + _SLOWEST, fast), tolerance)
        passes += best.passes
    return best._replace(passes=passes)
