"""One target's fit at each of many decays, on a sample of its events held in memory."""

import numpy as np
from numpy.typing import NDArray

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import add_log, compiled, helper
from hawkeskit.loops.gram import add_columns, column_block, in_tiles
from hawkeskit.optimise.quadratic import bounded_step, choose_columns

_BLOCK = 512


@helper
def _combine(x: NDArray[np.float32], weights: Floats, out: Floats) -> None:
    for n in range(out.size):
        out[n] = 0.0
    for j in range(weights.size):
        weight = weights[j]
        if weight != 0:
            for n in range(out.size):
                out[n] += weight * x[j, n]


@helper
def _maximise(
    x: NDArray[np.float32], cost: Floats, theta: Floats, always: int, floor: float, slack: float
) -> float:
    """Maximise sum(log(theta @ x)) - theta @ cost over theta >= 0, in place.

    Returns the gain over `floor`, to within about 0.02 nats plus the share `slack` of it.
    """
    size, count = x.shape
    inverse, change = np.empty(count), np.empty(count)
    gradient, direction, index = np.empty(size), np.empty(size), np.empty(size, np.int32)
    chosen, lowest, step = np.empty(size), np.empty(size), np.empty(size)
    for _ in range(40):
        _combine(x, theta, inverse)
        value, product = -floor, 1.0
        for n in range(count):
            value, product = add_log(value, product, inverse[n])
        value += np.log(product)
        for n in range(count):
            inverse[n] = 1 / inverse[n]
        for j in range(size):
            level = 0.0
            for n in range(count):
                level += x[j, n] * inverse[n]
            gradient[j], direction[j] = level - cost[j], 0.0
            value -= theta[j] * cost[j]
        width = choose_columns(theta, gradient, cost, always, index)
        block = column_block(width, min(count, _BLOCK))
        gram = np.zeros((in_tiles(width), in_tiles(width)))
        for low in range(0, count, _BLOCK):
            scales = inverse[low : low + _BLOCK]
            for c in range(width):
                column = x[index[c], low : low + _BLOCK]
                for n in range(scales.size):
                    block[c, n] = column[n] * scales[n]
            add_columns(block, width, scales.size, gram)
        for c in range(width):
            chosen[c], lowest[c] = gradient[index[c]], -theta[index[c]]
        gain = bounded_step(gram, width, chosen, lowest, step, np.zeros((0, 0)))
        for c in range(width):
            direction[index[c]] = step[c]
        # No intensity may fall by more than 80% in a step: Newton climbs back only slowly.
        _combine(x, direction, change)
        fall = 0.8
        for n in range(count):
            fall = max(fall, -change[n] * inverse[n])
        for j in range(size):
            theta[j] = max(0.0, theta[j] + 0.8 / fall * direction[j])
        if gain < 0.02 + slack * (10 + abs(value)):
            return value + gain
    return value


@compiled
def fit_rows(
    rows: NDArray[np.float32],
    x: NDArray[np.float32],
    costs: Floats,
    allowed: Floats,
    start: Floats,
    always: int,
    slack: float,
    thetas: Floats,
    gains: Floats,
) -> None:
    """Fit each decay of `rows`, shape (events, types, decays), starting from its neighbour's fit.

    `x` has shape (columns, events): the columns that every fit has, whose parameters begin at
    `start`, and then room for the types'. `costs[g]` is the integral of each. `thetas[g]` receives
    the parameters, and `gains[g]` what the types' columns add to the log-likelihood.
    """
    (count, n_types, _), known = rows.shape, start.size
    floor = _maximise(x[:known], costs[0, :known], start, always, 0.0, 0.0)
    for g in range(gains.size - 1, -1, -1):
        for low in range(0, count, 64):
            for j in range(n_types):
                least = 1e-30 if allowed[j] else np.inf
                for n in range(np.uint32(low), np.uint32(min(low + 64, count))):
                    x[known + j, n] = rows[n, j, g] if rows[n, j, g] > least else 0.0
        for j in range(known + n_types):
            if g + 1 < gains.size and costs[g, j] > 0:
                thetas[g, j] = 0.9 * thetas[g + 1, j] * costs[g + 1, j] / costs[g, j]
        for j in range(known):
            thetas[g, j] += 0.1 * start[j] if g + 1 < gains.size else start[j]
        gains[g] = _maximise(x, costs[g], thetas[g], always, floor, slack)
