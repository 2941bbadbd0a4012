"""ReLU's integral over intervals, in closed form between the drive's crossings of zero."""

import math

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import helper, inline
from hawkeskit.loops.linked.crossings import HEIGHTS, RATES, ROOTS, find_crossings, rescaled
from hawkeskit.loops.linked.interval_sums import (
    LEVEL,
    MOMENTS,
    VALUE,
    add_derivatives,
    drive_at,
    n_sums,
    subtract_straight,
)
from hawkeskit.loops.linked.links import Decays


@inline
def _drive_range(
    baseline: float, scales: int, heights: Floats, intervals: Floats, n: int
) -> tuple[float, float]:
    """Bounds on the drive across an interval, which are reached if there is one scale."""
    low = high = baseline
    for p in range(scales):
        opens, closes = heights[p, n], heights[p, n] * intervals[1 + 4 * p, n]
        low, high = low + min(opens, closes), high + max(opens, closes)
    return low, high


@helper
def subtract_relu(
    baseline: float,
    decays: Decays,
    heights: Floats,
    intervals: Floats,
    count: int,
    basis: Floats,
    sums: Floats,
) -> None:
    """Set each interval's sums to minus its integral over time."""
    scales = len(decays)
    for k in range(MOMENTS + 3 * scales, n_sums(scales)):
        for n in range(count):
            sums[k, n] = 0.0
    # Most intervals lie wholly above or below zero, which needs no branch.
    for n in range(count):
        low, high = _drive_range(baseline, scales, heights, intervals, n)
        sums[LEVEL, n] = -1.0 if (low >= 0) & (high > 0) else 0.0
    for p in range(scales):
        for m in range(3):
            for n in range(count):
                sums[MOMENTS + 3 * p + m, n] = sums[LEVEL, n] * intervals[2 + 4 * p + m, n]
    for n in range(count):
        sums[LEVEL, n] *= intervals[0, n]
        value = baseline * sums[LEVEL, n]
        for p in range(scales):
            value += heights[p, n] * sums[MOMENTS + 3 * p, n]
        sums[VALUE, n] = value
    doubtful = np.empty(count + 1, np.uint32)
    found = 0
    work = np.empty((5, scales + 1))
    for n in range(count):
        low, high = _drive_range(baseline, scales, heights, intervals, n)
        doubtful[found] = n
        found += (low < 0) & (high > 0)
    for k in range(found):
        _subtract_positive(baseline, decays, heights, intervals, doubtful[k], work, basis, sums)


@inline
def _subtract_positive(
    baseline: float,
    decays: Decays,
    heights: Floats,
    intervals: Floats,
    n: int,
    work: Floats,
    basis: Floats,
    sums: Floats,
) -> None:
    """ReLU's integral over an interval in which the drive may cross zero."""
    work[RATES, 0], work[HEIGHTS, 0], terms = 0.0, baseline, int(baseline != 0)
    for p in range(len(decays)):
        if heights[p, n] != 0:
            at, terms = terms, terms + 1
            while at and work[RATES, at - 1] > decays[p]:
                work[RATES, at], work[HEIGHTS, at] = work[RATES, at - 1], work[HEIGHTS, at - 1]
                at -= 1
            work[RATES, at], work[HEIGHTS, at] = decays[p], heights[p, n]
    if len(decays) == 1:
        roots = 1
        on = baseline < 0
        work[ROOTS, 0] = min(math.log(-heights[0, n] / baseline) / decays[0], intervals[0, n])
    else:
        roots = find_crossings(work, terms, intervals[0, n])
        on = (
            rescaled(work, HEIGHTS, 0, terms, (work[ROOTS, 0] if roots else intervals[0, n]) / 2)[0]
            > 0
        )
    low = 0.0
    for k in range(roots + 1):
        high = work[ROOTS, k] if k < roots else intervals[0, n]
        if on:
            subtract_straight(sums, n, baseline, 1.0, decays, heights, intervals, low, high)
        if k < roots:
            # Moving the crossing is what curves the integral.
            drive_at(baseline, decays, heights, n, high, basis)
            slope = 0.0
            for p in range(len(decays)):
                slope += decays[p] * heights[p, n] * basis[1 + p, 0]
            add_derivatives(sums, n, decays, heights, high, basis, 0.0, 1 / max(abs(slope), 1e-100))
        low, on = high, not on
