"""Smoothing one type's background from its events, by their chances of being background."""

import math

import numpy as np
lazy from scipy.spatial import KDTree

from hawkeskit.arrays import Floats, sum_by
from hawkeskit.data.region import Region
from hawkeskit.optimise.quadratic import bounded_step
from hawkeskit.parts.spatial.backgrounds import Background, Bumps, Smoothed, Uniform, density_at
from hawkeskit.parts.spatial.edges import EdgeView

# The default's layers are these multiples of the distance to this neighbour. A nearer neighbour's
# distance would tell a bump where that neighbour is, and flatter the map.
_NEIGHBOUR, _MULTIPLES = 16, np.array([0.015, 0.08, 0.35, 1.0, 4.0])
# At least this share is uniform, since an event may come where none has.
_LEAST_UNIFORM = 0.01
# More events than the first are gathered around centres: one for so many, up to the most. The
# narrowest layers would then show only the centres.
_MOST_EVENTS, _EVENTS_A_CENTRE, _MOST_CENTRES = 30_000, 16, 8192
_GATHERED_MULTIPLES = np.array([0.35, 0.8, 3.0])
# A layer must gain this many nats, lest noise in the map be fitted.
_WORTH = 2.0
# A hot spot is lasting if it shows in the other stretches of time, of this many.
_STRETCHES = 20


def _mixed(columns: Floats, others: Floats, cost: float, shares: Floats) -> tuple[Floats, float]:
    """The shares that maximise sum(log(others + shares @ columns)) - cost sum(shares), and that."""
    step = np.empty(shares.size)
    for _ in range(30):
        scaled = columns / (others + np.einsum("k,kn->n", shares, columns))
        gram, gradient = np.einsum("an,bn->ab", scaled, scaled), scaled.sum(axis=1) - cost
        gain = bounded_step(gram, shares.size, gradient, -shares, step, np.zeros((0, 0)))
        # No rate may fall by more than 80% in a step.
        shares = shares + step * 0.8 / max(0.8, -np.einsum("k,kn->n", step, scaled).min())
        if gain < 0.01:
            break
    rates = others + np.einsum("k,kn->n", shares, columns)
    return shares, float(np.log(rates).sum() - cost * shares.sum())


class Smoother:
    """`densities` are those of the latest `background` at the events."""

    def __init__(self, rule: Smoothed, region: Region, places: Floats, times: Floats) -> None:
        self._rule = rule
        self._region = region
        self._places = places
        self._times = times
        self._cuts = np.empty(0)
        if rule.leave_out and times.size:
            self._cuts = np.quantile(times, np.linspace(0, 1, _STRETCHES + 1))
            self._cuts[-1] = np.nextafter(self._cuts[-1], np.inf)
        self._kernel = Bumps.kernel_of(rule.gaussian)
        self.background: Background = Uniform()
        self.densities = self.background.density(region, places)
        self._stretches = np.searchsorted(self._cuts[1:-1], times, "right")
        self._owners, self._centres, multiples = np.arange(len(places)), places, _MULTIPLES
        if len(places) > _MOST_EVENTS:
            multiples = _GATHERED_MULTIPLES
            self._gather(region.surface.points(places))
        centres, rank = region.surface.points(self._centres), rule.neighbours or _NEIGHBOUR
        widths = KDTree(centres).query(centres, [min(rank + 1, max(len(centres), 1))])[0].T
        widths = widths if rule.neighbours else widths * multiples[:, None]
        size = math.sqrt(region.area)
        self._widths = np.maximum(widths, rule.least or 1e-6 * size)
        view = EdgeView.of(region, self._centres)
        self._inside = np.maximum([view.shares(self._kernel, own**2) for own in self._widths], 0.01)

    def _gather(self, points: Floats) -> None:
        count = min(len(points) // _EVENTS_A_CENTRE, _MOST_CENTRES)
        seeds = np.random.default_rng(0).choice(len(points), count, replace=False)
        nearest = KDTree(points[seeds]).query(points)[1]
        _, self._owners, sizes = np.unique(nearest, return_inverse=True, return_counts=True)
        aligned = self._region.aligned(self._places).T
        self._centres = np.column_stack([sum_by(self._owners, axis) / sizes for axis in aligned])

    def _bumps(self, shares: Floats, weights: Floats) -> Background:
        """With these shares of the layers, each of whose bumps counts only within the region."""
        if not (used := shares > 0).any():
            return Uniform()
        layers = self._widths[used], (shares[:, None] / self._inside)[used]
        uniform = max(1 - shares.sum(), 0.0)
        return Bumps(self._centres, *layers, weights, uniform, self._cuts, self._rule.gaussian)

    def update(self, levels: Floats, triggered: Floats, expected: float) -> float:
        """At each event the rate is `levels * densities + triggered`, and the baseline brings so
        many `expected` events. Returns the nats gained. A smoothing that loses is not taken, since
        triggering would otherwise feed on the hot spots that it had been given."""
        chances = levels * self.densities / (levels * self.densities + triggered)
        if chances.size < 2 or chances.sum() < 1e-6:
            return 0.0
        used, cells = np.unique(
            self._stretches * len(self._centres) + self._owners, return_inverse=True
        )
        weights = np.column_stack([*np.divmod(used, len(self._centres)), sum_by(cells, chances)])
        alone = (self._bumps(shares, weights) for shares in np.eye(len(self._widths)))
        columns = np.array(
            [density_at(own, self._region, self._places, self._times) for own in alone]
        )
        if self._rule.neighbours:
            shares = np.array([1 - _LEAST_UNIFORM * self._rule.leave_out])
        else:
            shares = self._best_shares(columns, levels, triggered, expected)
        even = (1 - shares.sum()) / self._region.area
        densities = even + np.einsum("k,kn->n", shares, columns)
        before, after = (levels * own + triggered for own in (self.densities, densities))
        gain = float(np.log(np.maximum(after, 1e-300) / before).sum())
        # One that was asked for by its neighbours is taken as it is.
        if gain > 0 or self._rule.neighbours:
            self.densities, self.background = densities, self._bumps(shares, weights)
        return abs(gain) if self._rule.neighbours else max(gain, 0.0)

    def _best_shares(
        self, columns: Floats, levels: Floats, triggered: Floats, expected: float
    ) -> Floats:
        even = levels / self._region.area
        columns = np.vstack([(1 - _LEAST_UNIFORM) * columns * levels + _LEAST_UNIFORM * even, even])
        start = np.full(len(columns), 1 / len(columns))
        shares, value = _mixed(columns, triggered, expected, start)
        if value < _mixed(columns[-1:], triggered, expected, np.ones(1))[1] + _WORTH:
            return np.zeros(len(columns) - 1)
        return (1 - _LEAST_UNIFORM) * shares[:-1] / shares.sum()
