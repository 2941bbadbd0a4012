"""The low-rank fit: a race between seeded starts at the most promising time scales."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.engines.lowrank import BASELINE, DIAGONAL, FactorSums, factor_sums
from hawkeskit.engines.scan import exposure
from hawkeskit.engines.stream import stream_of, total_weights
from hawkeskit.solvers.lbfgs import Ascent, Slopes
from hawkeskit.solvers.newton import Solution
from hawkeskit.solvers.objective import LinearObjective
from hawkeskit.solvers.search import decay_range, fit_dense, log_grid, peaks_above, poisson_value
from hawkeskit.work import announce

FactorEngine = Callable[[Floats, float, bool], FactorSums]

_MAX_PASSES = 20_000


class Structure(NamedTuple):
    rank: int
    symmetric: bool
    diagonal: bool

    def n_parameters(self, n_types: int) -> int:
        """Each factor of an asymmetric model has one scale that changes nothing."""
        factors = self.rank * (n_types if self.symmetric else 2 * n_types - 1)
        return n_types + min(factors + self.diagonal * n_types, n_types**2)


def split(theta: Floats) -> tuple[Floats, Floats]:
    """Views of u and v."""
    rank = theta.shape[1] // 2 - 1
    return theta[:, :rank], theta[:, rank : 2 * rank]


class FactorObjective:
    """The log-likelihood in the engine's layout. If symmetric, v is ignored and u stands in."""

    def __init__(self, events: Events, structure: Structure, engine: FactorEngine | None) -> None:
        self.events, self.structure = events, structure
        self._stream, self._totals = stream_of(events), total_weights(events)
        self._engine = engine or partial(factor_sums, self._stream)

    def __call__(self, theta: Floats, log_decay: float) -> Slopes:
        decay, (u, v) = float(np.exp(log_decay)), split(theta)
        if self.structure.symmetric:
            v[:] = u
        logs, level, slope = self._engine(theta, decay, self.structure.diagonal)
        mass, mass_slope, _ = exposure(self._stream, decay, self._totals)
        reach = np.einsum("ir->r", u)
        offspring = np.einsum("jr,r->j", v, reach) + theta[:, DIAGONAL]
        cost = np.empty_like(theta)
        split(cost)[0][:] = np.einsum("jr,j->r", v, mass)
        np.multiply(mass[:, None], reach, out=split(cost)[1])
        cost[:, BASELINE], cost[:, DIAGONAL] = self.events.duration, mass
        if self.structure.symmetric:
            for part in (level, cost):
                split(part)[0][:] += split(part)[1]
        triggered = (offspring * mass).sum()
        value = logs - triggered - theta[:, BASELINE].sum() * self.events.duration
        return Slopes(value, level, cost, slope - (offspring * mass_slope).sum(), triggered)

    def start(self, rank: int, rng: np.random.Generator) -> Floats:
        """Random factors that explain half of the events. Equal factors would never separate."""
        counts = self.events.counts
        theta = np.zeros((counts.size, 2 * rank + 2))
        u, v = split(theta)
        u[:] = rng.uniform(0.2, 1.8, u.shape) * (counts / counts.sum())[:, None]
        if self.structure.symmetric:
            u *= np.sqrt(0.5 * counts.sum() / (counts @ u @ u.sum(axis=0)))
        else:
            active = np.bincount(self.events.types, minlength=counts.size) > 0
            v[:] = rng.uniform(0.2, 1.8, v.shape) * active[:, None] * 0.5 / rank
        theta[:, BASELINE] = 0.5 * counts / self.events.duration
        theta[:, DIAGONAL] = 0.1 * self.structure.diagonal * (counts > 0)
        return theta


def _promising(
    objective: FactorObjective, limits: tuple[float, float], margin: float
) -> list[float]:
    """log(decay) at the peaks of a rank-one profile, and where the pooled events peak.

    With many types, fitting noise can hide a weak peak that the pooled events still show.
    """
    grid = log_grid(limits, 6)
    start, values = objective.start(1, np.random.default_rng(0)), []
    for g, log_decay in enumerate(grid):
        announce(f"Searching {grid.size} time scales", g / grid.size)
        values.append(Ascent(objective, start, log_decay, (log_decay, log_decay)).run(6, 0).value)
    gains = np.array(values) - poisson_value(objective.events)
    best = peaks_above(gains, gains.max() / 2 - margin)
    pooled = fit_dense(LinearObjective(objective.events.pooled()), None).log_decay
    scales = [float(grid[g]) for g in best[:2] if abs(grid[g] - pooled) > np.log(4)]
    return [max(pooled, limits[0]), *scales]


def _tidied(theta: Floats, objective: FactorObjective) -> Floats:
    """The busiest factor first, and each column of u summing to 1 unless u is v."""
    u, v = split(theta)
    if objective.structure.symmetric:
        v[:] = u
    else:
        reach = u.sum(axis=0)
        u /= np.where(reach > 0, reach, 1.0)
        v *= reach
    order = np.argsort(-u.sum(axis=0) * np.einsum("j,jr->r", objective.events.counts, v))
    u[:], v[:] = u[:, order], v[:, order]
    return theta


def fit_factors(
    objective: FactorObjective, decay: float | None, seed: int, tolerance: float | None
) -> Solution:
    """A local maximum. `tolerance` is in nats an event, over 20 steps."""
    events, rank = objective.events, objective.structure.rank
    rng, size = np.random.default_rng(seed), objective.structure.n_parameters(events.n_types)
    # Past 50,000 parameters, the last gains are a long crawl that only fits noise.
    enough = tolerance * len(events) if tolerance else max(2e-5 * len(events), (size - 5e4) / 1000)
    limits = decay_range(events) if decay is None else (float(np.log(decay)),) * 2
    # Fitting noise alone is worth about half a nat a parameter.
    margin = size / 2
    scales = _promising(objective, limits, margin / rank) if decay is None else [limits[0]]

    def report(ascent: Ascent) -> None:
        announce(f"Fitting: pass {ascent.passes}, log-likelihood {ascent.value:,.1f}")

    racers = running = [
        Ascent(objective, objective.start(rank, rng), scale, limits) for scale in scales
    ]
    budget = 30
    while len(running) > 1 and budget < _MAX_PASSES:
        lead = max(racer.run(budget, enough, report).rest().value for racer in running)
        # A start stays in the race while it might catch up, or is still finding its factors.
        slack = margin if budget < 100 else 0.0
        running = [r for r in running if r.value + 5 * r.recent_gain + slack >= lead]
        budget *= 2
    best = max(running, key=lambda racer: racer.value).run(_MAX_PASSES, enough, report)
    left, passes = best.recent_gain, sum(racer.passes for racer in racers)
    theta = _tidied(best.theta, objective)
    return Solution(theta, best.log_decay, float(best.value), left, bool(left < enough), passes)
