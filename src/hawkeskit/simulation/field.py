"""A fixed Poisson field for each type: points of rate 1 over time and height.

An event is a point that lies under its type's intensity. The points depend on the key alone,
so raising the intensity only adds events. Layer 0 holds heights below 2^-40, and each further
layer doubles the ceiling. A layer is cut in time into cells of area 1, whose points come from
a hash of the cell. The explorer's `field.js` draws the same points.
"""

import math

import numpy as np

from hawkeskit.arrays import Array, Floats
from hawkeskit.loops.compiling.jit import compiled, helper, inline
from hawkeskit.loops.hashing import combine

LAYERS = 110
_LOWEST = -40

_combine = inline(combine)


def new_cursors(n_types: int) -> Floats:
    """For each type and layer, the time and height of the next point. None is known yet."""
    return np.full((n_types, LAYERS, 2), -np.inf)


@inline
def _uniform(cell_key: np.uint64, draw: int) -> float:
    return ((_combine(cell_key, np.uint64(draw)) >> np.uint64(12)) + 0.5) / 2.0**52


@helper
def _next_in_layer(key: np.uint64, layer: int, after: float) -> tuple[float, float]:
    depth = math.ldexp(1.0, _LOWEST + max(layer - 1, 0))
    cell = math.floor(after * depth)
    layer_key = _combine(key, np.uint64(layer))
    while True:
        cell_key = _combine(layer_key, np.uint64(cell))
        draw = 0
        place = -math.log(_uniform(cell_key, 0))
        while place < 1:
            time = (cell + place) / depth
            if time > after:
                return time, depth * (min(layer, 1) + _uniform(cell_key, draw + 1))
            draw += 2
            place = place - math.log(_uniform(cell_key, draw))
        cell += 1


@compiled
def next_point(
    keys: Array, cursors: Floats, bounds: Floats, after: float
) -> tuple[float, int, float]:
    """The first point after a time in the layers under each type's bound: time, type, height.

    The type is -1 if there is none, and -2 if a bound is too high for float64 to part its points.
    """
    best, kind, height = np.inf, -1, 0.0
    for i in range(bounds.size):
        if not bounds[i] * max(abs(after), 2.0**-16) < 2.0**50:
            return after, -2, 0.0
        layer, floor = 0, 0.0
        while floor < bounds[i]:
            if cursors[i, layer, 0] <= after:
                cursors[i, layer, 0], cursors[i, layer, 1] = _next_in_layer(keys[i], layer, after)
            if cursors[i, layer, 0] < best:
                best, kind, height = cursors[i, layer, 0], i, cursors[i, layer, 1]
            layer = layer + 1
            floor = max(2 * floor, 2.0**_LOWEST)
    return best, kind, height


def field_keys(seed: int, path: int, n_types: int) -> Array:
    return combine(
        combine(np.full(n_types, seed, np.uint64), np.full(1, path, np.uint64)),
        np.arange(n_types, dtype=np.uint64),
    )
