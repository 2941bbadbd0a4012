"""A smooth link's integral over intervals, by Gauss panels."""

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import HORIZON, greatest, helper, inline, least
from hawkeskit.loops.compiling.vectors import (
    WIDTH,
    Vector,
    add_to,
    filled,
    if_equal,
    if_less,
    load,
    size_of,
    store,
    total,
)
from hawkeskit.loops.linked.interval_sums import (
    LEVEL,
    ROOM,
    VALUE,
    add_derivatives,
    drive_at,
    n_sums,
    product_row,
    subtract_straight,
)
from hawkeskit.loops.linked.links import EXP, SIGMOID, Decays, argument, evaluate, smooth_link

# Gauss-Legendre nodes and weights on [0, 1]: three points, then six.
_RULES = np.hstack([np.array(np.polynomial.legendre.leggauss(n)) for n in (3, 6)])
NODES, WEIGHTS = (_RULES[0] + 1) / 2, _RULES[1] / 2
# An argument below this gives an intensity that no sum can feel.
_SILENT = -100.0


@inline
def widest_panel(
    link: int, a: Vector, top: Vector, size: Vector, speed: Vector, at: Vector
) -> Vector:
    """Across a panel the link's argument `a` moves by at most 2, or by 40% of its distance from
    where the link bends or matters. Six points then err by under 1e-9. `top` is the greatest
    argument seen, and `size` and `speed` bound its excitation and its slope."""
    top = greatest(top, _SILENT)
    far = top - a - 25.0 if link == EXP else greatest(a, least(top, 0.0) - a - 25.0)
    # A panel narrower than rounding would never advance.
    return greatest(greatest(0.4 * far, 2.0), 1e-11 * (at * speed + size)) / speed


@helper
def _subtract_panels(
    link: int,
    scale: float,
    baseline: float,
    decays: Decays,
    heights: Floats,
    intervals: Floats,
    n: int,
    basis: Floats,
    sums: Floats,
) -> None:
    """For a vector of intervals: Gauss panels that are short wherever the link bends, until it is
    flat.

    The last row of `basis` is left with the delay reached, or NaN where the integral overflows.
    """
    scales = len(decays)
    end = load(intervals, n)
    gain = (4 if link == SIGMOID else 1) / scale
    at = filled(0.0)
    top = argument(link, scale, drive_at(baseline, decays, heights, n, end, basis))
    while total(if_less(at, end, 1.0, 0.0)):
        a = argument(link, scale, drive_at(baseline, decays, heights, n, at, basis))
        size = filled(0.0)
        speed = filled(0.0)
        quickest = filled(0.0)
        width = end - at
        for p in range(scales):
            own = size_of(load(heights, p * ROOM + n)) * load(basis, (1 + p) * WIDTH) * gain
            size, speed = size + own, speed + own * decays[p]
            live = if_less(decays[p] * at, 30.0, 1.0, if_less(1e-13, own, 1.0, 0.0))
            width = least(if_less(0.05, own, 1.0, 2.5) / (live * decays[p]), width)
            quickest = greatest(quickest, live * decays[p])
        top = greatest(top, a)
        width = if_less(1e-5, size, least(widest_panel(link, a, top, size, speed, at), width), 0.0)
        width = if_less(size_of(a) + size, 1e300, width, np.nan)
        width = if_less(top, HORIZON if link == EXP else np.inf, width, np.nan)
        coarse = total(if_less(width * (quickest + speed), 0.2, 0.0, 1.0)) == 0
        for k in range(0 if coarse else 3, 3 if coarse else 9):
            node, weight = at + width * NODES[k], width * -WEIGHTS[k]
            drive = drive_at(baseline, decays, heights, n, node, basis)
            rate, slope, bend = smooth_link(link, scale, drive)
            add_to(sums, VALUE * ROOM + n, weight * rate)
            add_derivatives(
                sums, n, decays, heights, node, basis, weight * slope, 0.0 - weight * bend
            )
        at = if_equal(width, end - at, end, at + width)
        end = if_less(1e-5, size, end, at)
    store(basis, (2 * scales + 1) * WIDTH, at)


@helper
def _subtract_flat(
    link: int,
    scale: float,
    baseline: float,
    decays: Decays,
    heights: Floats,
    intervals: Floats,
    n: int,
    at: float,
    basis: Floats,
    sums: Floats,
) -> None:
    """The rest of an interval from the delay `at`, where the excitation has faded, in closed
    form."""
    scales = len(decays)
    end = intervals[0, n]
    rate, slope, bend = evaluate(link, scale, baseline)
    drive_at(baseline, decays, heights, n, at, basis)
    subtract_straight(sums, n, rate, slope, decays, heights, intervals, at, end)
    sums[product_row(scales, 0, 0), n] += bend * (end - at)
    for p in range(scales):
        e, last = basis[1 + p, 0], intervals[1 + 4 * p, n]
        mass = bend * (e - last) / decays[p]
        sums[LEVEL, n] -= 0.0 if link == SIGMOID else mass * heights[p, n]
        sums[product_row(scales, 0, 1 + p), n] += mass
        for q in range(p, scales):
            both = e * basis[1 + q, 0] - last * intervals[1 + 4 * q, n]
            sums[product_row(scales, 1 + p, 1 + q), n] += bend * both / (decays[p] + decays[q])


@helper
def subtract_smooth(
    link: int,
    scale: float,
    baseline: float,
    decays: Decays,
    heights: Floats,
    intervals: Floats,
    count: int,
    basis: Floats,
    sums: Floats,
) -> None:
    """Set each interval's sums to minus its integral over time."""
    for k in range(n_sums(len(decays))):
        for n in range(count + WIDTH):
            sums[k, n] = 0.0
    # The last vector is filled up with intervals of no length.
    for row in range(2 * len(decays)):
        store(heights, row * ROOM + count, filled(0.0))
    store(intervals, count, filled(0.0))
    for first in range(0, count, WIDTH):
        _subtract_panels(link, scale, baseline, decays, heights, intervals, first, basis, sums)
        for n in range(first, min(first + WIDTH, count)):
            at = basis[-1, n - first]
            if at < intervals[0, n]:
                _subtract_flat(
                    link, scale, baseline, decays, heights, intervals, n, at, basis, sums
                )
            if np.isnan(sums[VALUE, n]):
                sums[VALUE, n] = -np.inf
