"""The search over time scales: a grid, a profile on it, and a race between climbs from its peaks.

Each family and kernel says only how to score a point of the grid, and how to start and climb there.
"""

from collections.abc import Callable, Iterable
from copy import copy
from typing import Self

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.optimise.lbfgs import Ascent, Slopes
from hawkeskit.optimise.newton import Solution, maximise
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.settings import SETTINGS, Peaks
from hawkeskit.work import announce

# Up to this many events, searches are thorough and every climb is on all of them.
FEW = 150_000
# Theta and the shape parameters.
Start = tuple[Floats, Floats]


def log_grid(limits: tuple[float, float], ratio: float) -> Floats:
    """log(decay) from limit to limit, in steps of at most this ratio."""
    steps = np.ceil((limits[1] - limits[0]) / np.log(ratio) - 1e-6)
    return np.linspace(*limits, int(steps) + 1)


def search_grid(problem: Problem, least: float = 2) -> Floats:
    ratio = 2 if problem.n_types <= 32 else 3 if problem.n_types <= 300 else 4
    return log_grid(problem.decay_range, max(ratio, least))


def peaks_above(gains: Floats, least: float) -> list[int]:
    """The highest local maximum, then in order the others that pass `least`."""
    padded = np.concatenate([[-np.inf], gains, [-np.inf]])
    peaks = np.flatnonzero((gains > padded[:-2]) & (gains >= padded[2:]))
    best, *rest = peaks[np.argsort(-gains[peaks], kind="stable")].tolist() or [0]
    return [best, *(g for g in rest if gains[g] > max(least, 1e-4))]


def best_of(fits: list[Solution]) -> Solution:
    """With the passes of all."""
    return max(fits, key=lambda fit: fit.value)._replace(passes=sum(fit.passes for fit in fits))


def profile_on(grid: Floats, gain_at: Callable[[int], float], middle: float = -np.inf) -> Floats:
    """The gain at each point, taken in order of their distance from the `middle`."""
    gains = np.zeros(grid.size)
    for done, g in enumerate(np.argsort(abs(grid - max(middle, grid[0])), kind="stable")):
        announce(f"Searching {grid.size} time scales", done / grid.size)
        gains[g] = gain_at(g)
    return gains


def likely_peaks(
    gains: Floats, rule: Peaks = SETTINGS.usual_peaks, assured: float | None = None
) -> list[int]:
    """`assured` is what the highest gain is sure to be, if noise may have flattered it."""
    best = gains.max() if assured is None else assured
    return peaks_above(gains, rule.share * best - rule.slack)[: rule.most]


class Race:
    """Climbs from several starts. `climb` takes theta, the shape parameters, and the value of the
    leader, short of which it may give up."""

    def __init__(self, climb: Callable[[Floats, Floats, float], Solution]) -> None:
        self._climb = climb
        self.fits: list[Solution] = []

    @property
    def lead(self) -> float:
        return max((fit.value for fit in self.fits), default=-np.inf)

    @property
    def best(self) -> Solution:
        return best_of(self.fits)

    def run(self, starts: Iterable[Start]) -> Self:
        for theta, shape_params in starts:
            self.fits.append(self._climb(theta, shape_params, self.lead))
        return self

    def leap(self, leaps: Floats, theta: Floats) -> Self:
        """Start from `theta` at each of these moves of the leader's first shape parameters, for as
        long as that gains."""
        reached = -np.inf
        while self.lead > reached + SETTINGS.leap_nats:
            reached, own = self.lead, self.best.shape_params
            moves = np.pad(leaps, ((0, 0), (0, own.size - leaps.shape[1])))
            self.run((theta, own + move) for move in moves)
        return self


def newton_race(objective: Objective, limits: Floats, tolerance: float | None = None) -> Race:
    def climb_within(theta: Floats, shape_params: Floats, rival: float) -> Solution:
        inside = np.fmin(np.fmax(shape_params, limits[0]), limits[1])
        enough = tolerance or objective.problem.tolerance
        return maximise(objective, theta, inside, limits, enough, rival)

    return Race(climb_within)


def first_order_start(
    objective: Objective, shape_params: Floats, limits: Floats, near: Floats | None = None
) -> tuple[Floats, Floats]:
    """With many types, cheap first-order passes get much nearer than one Newton pass does. They
    begin at a diffuse theta, or close to the one that is `near`."""
    problem, objective = objective.problem, copy(objective)
    objective.negligible = SETTINGS.rough_share
    learn = ~np.isnan(limits[0])
    edges, terms = objective.layout.branching, objective.kernel.n_terms

    def slopes(theta: Floats, shape_params: Floats) -> Slopes:
        announce("Finding a start")
        local = objective.first_order(theta, shape_params, learn)
        slope = np.zeros(shape_params.size)
        cost, slope[learn] = np.broadcast_to(local.cost, theta.shape), local.slope.sum(axis=0)
        triggered = np.einsum("if,if", theta[:, edges], cost[:, edges]) / terms
        return Slopes(local.value.sum(), local.gradient + cost, cost, slope, triggered)

    start = problem.diffuse(terms)
    start = objective.feasible(start if near is None else 0.7 * near + 0.3 * start)
    passes = SETTINGS.first_order_passes // (1 if near is None else 2)
    ascent = Ascent(slopes, start, shape_params, limits).run(passes, 0)
    theta = ascent.theta
    # Entries on their way to zero are put there, which keeps the Newton steps narrow.
    explained = theta[:, edges] * np.tile(np.maximum(problem.source.counts, 1), terms)
    least = 0.05 * np.minimum(explained.mean(axis=1, keepdims=True), 1.0) + 1e-3
    theta[:, edges] *= explained > least
    return theta, ascent.shape_params


def rough_climb(
    objective: Objective, theta: Floats, shape_params: Floats, limits: Floats
) -> Solution:
    """On a sample of the events, to within that sample's own noise."""
    problem, size = objective.problem, max(objective.problem.source.size // 32, 20_000)
    sample = Objective(problem, objective.kernel, objective.targets, size)
    noise = theta.size * problem.source.size / size
    found = maximise(sample, theta, shape_params, limits, 0.05 * noise, max_passes=20)
    # Events outside the sample need a baseline too.
    faint = 0.01 * problem.poisson(objective.kernel.n_terms)[objective.rows]
    return found._replace(theta=np.maximum(found.theta, faint), passes=0, converged=False)


def sampled_race(objective: Objective, limits: Floats) -> Race:
    """For starts that may be far off: each is climbed on a sample first, if there are many
    events."""

    def climb(theta: Floats, shape_params: Floats, rival: float) -> Solution:
        if objective.problem.source.size > FEW:
            theta, shape_params, *_ = rough_climb(objective, theta, shape_params, limits)
        return maximise(objective, theta, shape_params, limits, objective.problem.tolerance, rival)

    return Race(climb)
