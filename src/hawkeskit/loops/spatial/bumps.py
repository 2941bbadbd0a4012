"""A sum of round bumps, as a smoothed background is."""

import math

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import compiled, fade

# Within this share of its variance, a place is the bump's own.
OWN_PLACE = 1e-14


@compiled
def add_bumps(points: Floats, bumps: Floats, gaussian: bool, own: float, out: Floats) -> None:
    """The rows of `bumps` are x, y, z, the variance and the mass. A bump adds nothing within the
    share `own` of its variance."""
    xs, ys, zs, variances = bumps[0], bumps[1], bumps[2], bumps[3]
    heights = bumps[4] / (2 * variances) if gaussian else bumps[4] * variances
    for i in range(len(points)):
        x, y, z, total = points[i, 0], points[i, 1], points[i, 2], 0.0
        for j in range(xs.size):
            square = (xs[j] - x) ** 2 + (ys[j] - y) ** 2 + (zs[j] - z) ** 2
            height = heights[j] if square > own * variances[j] else 0.0
            if gaussian:
                total += height * fade(square / (2 * variances[j]))
            else:
                total += height / (variances[j] + square) ** 2
        out[i] += total / math.pi
