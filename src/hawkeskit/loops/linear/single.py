"""The pass of `dense.py` for one type, whose state fits in registers.

Only the recursion itself runs event by event. Exponentials and sums are vectorised over a
block, which makes it five times quicker than the general loop.
"""

from typing import Any

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import HORIZON, add_log, compiled, fade
from hawkeskit.loops.stream import Stream, first_from, weight_of, window_of

_BLOCK = 512


@compiled
def single_sums(
    stream: Stream, low: int, high: int, state: Floats, decay: float, theta: Floats, sums: Any
) -> None:
    """Fill in as much of the `Sums` as there is room for."""
    baseline, branching = theta[0, 0], theta[0, 1]
    steps, factors, rates = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK)
    levels, firsts, seconds = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK)
    level, first, second = state[0, 0], 0.0, 0.0
    if state.shape[0] > 1:
        first, second = state[1, 0], state[2, 0]
    logs, product, pending = 0.0, 1.0, 0.0
    aa = ba = bb = ca = cb = cc = sum_a = sum_b = delay = bend = 0.0
    window = window_of(stream.bounds, low)
    opening = True
    while low < high:
        stop = min(stream.bounds[window + 1], high)
        times = stream.times[low : min(low + _BLOCK, stop)]
        later, gaps = times[1:], steps[1:]
        steps[0] = 0.0 if opening or low == stop else decay * (times[0] - stream.times[low - 1])
        for n in range(later.size):
            gaps[n] = decay * (later[n] - times[n])
        for n in range(times.size):
            factors[n] = fade(steps[n])
        for n in range(times.size):
            x = min(steps[n], HORIZON)
            if x > 0:  # events at one instant wait, so that they do not excite each other
                level += pending
                kept, pending = factors[n], 0.0
                second = kept * (second + x * (first + 0.5 * x * level))
                first = kept * (first + x * level)
                level *= kept
            levels[n], firsts[n], seconds[n] = level, first, second
            pending += weight_of(stream.weights, low + n)
        scored = first_from(times, 0, times.size, stream.starts[window])
        for n in range(np.uint32(scored), np.uint32(times.size)):
            rates[n] = baseline + branching * decay * levels[n]
            a = 1 / rates[n]
            b, late = decay * a * levels[n], decay * a * firsts[n]
            c = branching * (b - late)
            sum_a = sum_a + a
            sum_b = sum_b + b
            delay = delay + late
            bend += decay * a * seconds[n]
            aa = aa + a * a
            ba = ba + b * a
            bb = bb + b * b
            ca, cb, cc = ca + c * a, cb + c * b, cc + c * c
        for n in range(np.uint32(scored), np.uint32(times.size)):
            logs, product = add_log(logs, product, rates[n])
        low += times.size
        opening &= times.size == 0
        if low == stop < high:
            window += 1
            if stream.heads[window] == window:
                level = first = second = pending = 0.0
                opening = True
    sums.logs[0], sums.base[0, 0], moments = logs + np.log(product), sum_a, (sum_b, delay, bend)
    for m in range(sums.level.shape[1]):
        sums.level[0, m, 0] = moments[m]
    if sums.gram.size:
        gram = sums.gram[0]
        gram[0, 0] = aa
        gram[0, 1] = ba
        gram[0, 2] = ca
        gram[1, 1] = bb
        gram[1, 2] = cb
        gram[2, 2] = cc
