"""The integral of many targets' intensities over one interval, a vector of targets at a time.

All targets share the kernel's rates, so they share its shapes at each node of a Gauss panel, and
differ only in their heights. Panels are short enough for those shapes. A vector of targets whose
drives move too far within a panel goes over it again in shorter ones.
"""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import HORIZON, borrowing, fade, greatest, inline, least
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import (
    PADDING,
    WIDTH,
    Vector,
    add_to,
    filled,
    if_less,
    load,
    store,
    total,
)
from hawkeskit.loops.linked.links import EXP, RELU, argument, smooth_link
from hawkeskit.loops.recursion import RECIPROCALS

_RULE = np.polynomial.legendre.leggauss(4)
_NODES, _WEIGHTS = np.resize((_RULE[0] + 1) / 2, PADDING), _RULE[1] / 2
# After this many halvings a panel is lost in rounding.
_HALVINGS = 40
# Under the exp link, an argument above this rules a model out however roughly it is integrated.
_ABSURD = 40.0


class Accuracy(NamedTuple):
    """A panel spans at most so many `foldings` of a fresh shape. Those, and four times the move of
    the link's argument, add up to at most the `reach`. Under ReLU, a panel that holds a crossing
    may have this many events in `doubt`. About this share of the integral is `error`."""

    foldings: float
    reach: float
    doubt: float
    error: float


EXACT = Accuracy(1.0, 1.5, 1e-9, 1e-9)
ROUGH = Accuracy(3.0, 9.0, 1e-2, 2e-4)


class Panels(NamedTuple):
    """`heights[m * rates.size + r, b]` is that of shape m at rate r in target b's drive, and
    `baselines[b]` is the rest of it. `integrals[b]` and `slopes[b]` sum its intensity and minus
    that intensity's derivative. `means` are one over the `rates`. `shapes` and `doubtful` are
    scratch."""

    link: int
    scale: float
    accuracy: Accuracy
    rates: Floats
    means: Floats
    heights: Floats
    baselines: Floats
    integrals: Floats
    slopes: Floats
    shapes: Floats
    doubtful: Ints


@inline
def _place_nodes(panels: Panels, at: float, width: float) -> None:
    delays = load(_NODES, 0) * width + at
    count = panels.rates.size
    for r in stride(0, count, 1):
        x = least(delays * panels.rates[r], HORIZON)
        shape = fade(x)
        for m, k in enumerate(stride(r, len(panels.shapes), count)):
            store(panels.shapes, k * PADDING, shape)
            shape = shape * (x * RECIPROCALS[m])


@inline
def _unsettled(panels: Panels, low: Vector, high: Vector, b: int, width: float, x: float) -> float:
    """How many of the drives, which range so far in a panel of x foldings, need a shorter one."""
    link, scale, spread = panels.link, panels.scale, high - low
    if link == RELU:
        near = least(high + 0.25 * spread, 0.25 * spread - low)
        return total(if_less(panels.accuracy.doubt, near * width, 1.0, 0.0))
    low, high = argument(link, scale, low), argument(link, scale, high)
    usual = argument(link, scale, load(panels.baselines, b))
    # Far from its usual rate a target is silent, or its link is straight.
    far = usual - high if link == EXP else greatest(low, least(usual, 0.0) - high)
    allowed = (panels.accuracy.reach - x) / 4 + 0.1 * greatest(far, 0.0)
    allowed = if_less(_ABSURD if link == EXP else np.inf, high, np.inf, allowed)
    return total(if_less(allowed, high - low, 1.0, 0.0))


@inline
def _linked(link: int, scale: float, drive: Vector) -> tuple[Vector, Vector]:
    if link == RELU:
        return greatest(drive, 0.0), if_less(0.0, drive, 1.0, 0.0)
    rate, slope, _ = smooth_link(link, scale, drive)
    return rate, slope


@inline
def _add_panel(panels: Panels, b: int, width: float, x: float, moments: Floats, row: int) -> bool:
    """For the vector of targets from b on, unless it needs shorter panels. A negative x takes it
    as it is."""
    shapes, heights, size = panels.shapes, panels.heights, panels.baselines.size
    d0 = d1 = d2 = d3 = load(panels.baselines, b)
    for k in stride(0, len(heights), 1):
        height = load(heights, k * size + b)
        d0, d1 = d0 + height * shapes[k, 0], d1 + height * shapes[k, 1]
        d2, d3 = d2 + height * shapes[k, 2], d3 + height * shapes[k, 3]
    low, high = least(least(d0, d1), least(d2, d3)), greatest(greatest(d0, d1), greatest(d2, d3))
    if x >= 0 and _unsettled(panels, low, high, b, width, x):
        return False
    link, scale = panels.link, panels.scale
    (r0, s0), (r1, s1) = _linked(link, scale, d0), _linked(link, scale, d1)
    (r2, s2), (r3, s3) = _linked(link, scale, d2), _linked(link, scale, d3)
    outer, inner = width * _WEIGHTS[0], width * _WEIGHTS[1]
    add_to(panels.integrals, b, (r0 + r3) * outer + (r1 + r2) * inner)
    if moments.size:
        s0, s1, s2, s3 = s0 * -outer, s1 * -inner, s2 * -inner, s3 * -outer
        add_to(panels.slopes, b, (s0 + s1) + (s2 + s3))
        for k in stride(0, len(shapes), 1):
            first = s0 * shapes[k, 0] + s1 * shapes[k, 1] + s2 * shapes[k, 2] + s3 * shapes[k, 3]
            add_to(moments, (row + k) * size + b, first)
    return True


@borrowing
def _add_finely(
    panels: Panels, b: int, at: float, whole: float, x: float, moments: Floats, row: int
) -> None:
    done, share = 0.0, 0.5
    while done < 1:
        share = min(share, 1 - done)
        _place_nodes(panels, at + done * whole, share * whole)
        own = share * x if share > 0.5**_HALVINGS else -1.0
        if _add_panel(panels, b, share * whole, own, moments, row):
            done = 1.0 if share == 1 - done else done + share
            share *= 1.3
        else:
            share /= 2


@inline
def _widest(panels: Panels, at: float) -> float:
    """A panel errs by its foldings to the eighth, so it widens as a shape fades."""
    later = len(panels.heights) // panels.rates.size - 1
    rising = later / (8 + later)
    width = np.inf
    for r in stride(0, panels.rates.size, 1):
        faded = max(panels.rates[r] * (at / (8 + later)) - rising, 0.0)
        width = min(width, (1 + faded * (1 + faded * (0.5 + faded / 6))) * panels.means[r])
    # Later stages rise more steeply than the first falls.
    return panels.accuracy.foldings * width * (0.8 if later else 1.0)


@inline
def integrate(panels: Panels, at: float, length: float, moments: Floats, row: int) -> None:
    """Over this length of delays from `at` on. Unless `moments` is empty, add to its rows from
    `row` on the integral of each shape times minus the link's slope."""
    while length > 0:
        widest = _widest(panels, at)
        width = min(widest, length)
        x = panels.accuracy.foldings * width / widest
        _place_nodes(panels, at, width)
        count = 0
        for b in stride(0, panels.baselines.size, WIDTH):
            panels.doubtful[count] = b
            count += not _add_panel(panels, b, width, x, moments, row)
        for k in stride(0, count, 1):
            _add_finely(panels, panels.doubtful[k], at, width, x, moments, row)
        at += width
        length -= width


@inline
def zero(array: Floats, low: int, high: int) -> None:
    for at in stride(low, high, WIDTH):
        store(array, at, filled(0.0))
