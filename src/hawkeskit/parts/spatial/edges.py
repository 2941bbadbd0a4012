"""The share of round kernels, each at its own place, that lies in a region."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, sum_by
from hawkeskit.data.region import Region
from hawkeskit.loops.spatial.boundary import MOST_KNOTS, Profiles, fill_profiles
from hawkeskit.parts.spatial.kernels import SpatialKernel
from hawkeskit.work import in_order

_AT_ONCE = 2048


class EdgeView(NamedTuple):
    """The region's edge from each of some places, and the squared distance to it."""

    profiles: Profiles
    nearest: Floats

    @staticmethod
    def of(region: Region, places: Floats) -> EdgeView:
        points, segments = region.surface.points(places), region.segments
        antipodes = places * [1, -1] + [180, 0]
        opposite = region.contains(antipodes) if region.lonlat else np.zeros(len(places), bool)
        nearest = np.empty(len(places))

        def some(low: int) -> tuple[Floats, ...]:
            rows = slice(low, low + _AT_ONCE)
            count = len(nearest[rows])
            squares, weights = np.empty((2, count * MOST_KNOTS))
            out = Profiles(np.zeros(count + 1, np.int64), squares, weights, 0.0)
            curvature = region.surface.curvature
            fill_profiles(points[rows], curvature, segments, opposite[rows], nearest[rows], out)
            used = slice(out.firsts[-1])
            return np.diff(out.firsts), out.squares[used].copy(), out.weights[used].copy()

        parts = zip(*in_order(some, range(0, max(len(places), 1), _AT_ONCE)), strict=True)
        sizes, squares, weights = map(np.concatenate, parts)
        return EdgeView(Profiles(np.append(0, np.cumsum(sizes)), squares, weights, 0.0), nearest)

    @staticmethod
    def endless(count: int) -> EdgeView:
        """For a region that holds all of every kernel."""
        profiles = Profiles(np.zeros(count + 1, np.int64), np.empty(0), np.empty(0), 1.0)
        return EdgeView(profiles, np.full(count, np.inf))

    def shares(self, kernel: SpatialKernel, variances: Floats) -> Floats:
        firsts, squares, weights, whole = self.profiles
        owners = np.repeat(np.arange(variances.size), np.diff(firsts))
        within = weights * kernel.within(squares / variances[owners])
        return np.maximum(sum_by(owners, within, variances.size) + whole, 0.0)
