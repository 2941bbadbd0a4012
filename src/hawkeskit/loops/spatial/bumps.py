"""A sum of round bumps, as a smoothed background is."""

import math

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import compiled, fade

# That of a bump that is a power law. A heavier tail would fill the empty parts of a map, and take
# the far children of the kernel in space for its own.
EXPONENT = 4


@compiled
def add_bumps(points: Floats, bumps: Floats, gaussian: bool, out: Floats) -> None:
    """The rows of `bumps` are x, y, z, the variance and the mass."""
    xs, ys, zs, precisions = bumps[0], bumps[1], bumps[2], 1 / bumps[3]
    heights = bumps[4] * precisions * (0.5 if gaussian else EXPONENT - 1) / math.pi
    for i in range(len(points)):
        x, y, z, total = points[i, 0], points[i, 1], points[i, 2], 0.0
        for j in range(xs.size):
            square = ((xs[j] - x) ** 2 + (ys[j] - y) ** 2 + (zs[j] - z) ** 2) * precisions[j]
            if gaussian:
                total += heights[j] * fade(square / 2)
            else:
                total += heights[j] / (1 + square) ** EXPONENT
        out[i] += total
