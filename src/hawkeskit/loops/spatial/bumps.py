"""A sum of round bumps, as a smoothed background is."""

import math

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import compiled, fade


@compiled
def add_bumps(points: Floats, bumps: Floats, gaussian: bool, out: Floats) -> None:
    """The rows of `bumps` are x, y, z, the variance and the mass."""
    xs, ys, zs, variances = bumps[0], bumps[1], bumps[2], bumps[3]
    heights = bumps[4] / (2 * variances) if gaussian else bumps[4] * variances
    for i in range(len(points)):
        x, y, z, total = points[i, 0], points[i, 1], points[i, 2], 0.0
        for j in range(xs.size):
            square = (xs[j] - x) ** 2 + (ys[j] - y) ** 2 + (zs[j] - z) ** 2
            if gaussian:
                total += heights[j] * fade(square / (2 * variances[j]))
            else:
                total += heights[j] / (variances[j] + square) ** 2
        out[i] += total / math.pi
