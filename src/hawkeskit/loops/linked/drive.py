"""What past events add to one target's drive until the next event, under any kernel.

It is a signed sum of the shapes `x**m / m! * exp(-x)`, where x is a rate times the delay. Each
rises until x = m and then falls, which bounds the sum and its slope over any stretch of delays.
"""

import math
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import HORIZON, borrowing, fade, greatest, inline, least
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import WIDTH, filled, if_less, load, store, total
from hawkeskit.loops.recursion import MAX_MOMENTS, RECIPROCALS

PEAKS = np.array(
    [math.exp(m * math.log(m or 1) - m - math.lgamma(m + 1)) for m in range(MAX_MOMENTS)]
)
# In events: a stretch whose integral is known to within this hides no crossing that matters.
_NEGLIGIBLE = 1e-14


class Drive(NamedTuple):
    """Shape m at `rates[lane]` has `heights[m, lane]`. The last row of those is zero."""

    rates: Floats
    heights: Floats


@inline
def shapes_at(rates: Floats, delay: float, shapes: Floats) -> None:
    """Fill in each shape's value."""
    for lane in stride(0, rates.size, WIDTH):
        x = least(load(rates, lane) * delay, HORIZON)
        shape = fade(x)
        for m in range(len(shapes)):
            store(shapes, m * rates.size + lane, shape)
            shape = shape * (x * RECIPROCALS[m])


@inline
def value_at(drive: Drive, delay: float) -> tuple[float, float]:
    """And the slope."""
    rates, heights = drive
    value = slope = filled(0.0)
    for lane in stride(0, rates.size, WIDTH):
        rate = load(rates, lane)
        x = least(rate * delay, HORIZON)
        shape = fade(x)
        for m in range(len(heights) - 1):
            height = load(heights, m * rates.size + lane)
            value = value + height * shape
            slope = slope + rate * (load(heights, (m + 1) * rates.size + lane) - height) * shape
            shape = shape * (x * RECIPROCALS[m])
    return total(value), total(slope)


@inline
def bounds_on(drive: Drive, low: float, high: float) -> tuple[float, float, float, float]:
    """Lower and upper bounds on the value between two delays, and then on the slope."""
    rates, heights = drive
    bottom = top = falls = rises = filled(0.0)
    for lane in stride(0, rates.size, WIDTH):
        rate = load(rates, lane)
        a, b = least(rate * low, HORIZON), least(rate * high, HORIZON)
        first, last = fade(a), fade(b)
        for m in range(len(heights) - 1):
            lowest, highest = least(first, last), greatest(first, last)
            highest = if_less(a, m, if_less(m, b, PEAKS[m], highest), highest)
            height = load(heights, m * rates.size + lane)
            bottom = bottom + least(height * lowest, height * highest)
            top = top + greatest(height * lowest, height * highest)
            slope = rate * (load(heights, (m + 1) * rates.size + lane) - height)
            falls = falls + least(slope * lowest, slope * highest)
            rises = rises + greatest(slope * lowest, slope * highest)
            first, last = first * (a * RECIPROCALS[m]), last * (b * RECIPROCALS[m])
    return total(bottom), total(top), total(falls), total(rises)


@inline
def _root(drive: Drive, level: float, low: float, high: float, on: bool) -> float:
    """Newton's method inside a bracket."""
    at = (low + high) / 2
    for _ in range(200):
        value, slope = value_at(drive, at)
        low, high = (at, high) if (level + value > 0) == on else (low, at)
        following = at - (level + value) / slope
        if abs(following - at) <= 1e-14 * at or high - low <= 1e-14 * high:
            break
        at = following if low < following < high else (low + high) / 2
    return min(at * (1 + 1e-13), high) if at < high else high


@borrowing
def next_crossing(drive: Drive, level: float, at: float, end: float, on: bool) -> float:
    """The delay after `at` from which `level` plus the drive is no longer above zero if it is
    `on`, or is if it is not; or else the end."""
    width = end - at
    while at < end:
        until = min(at + width, end)
        bottom, top, falls, rises = bounds_on(drive, at, until)
        if level + bottom < 0 if on else level + top > 0:
            unsure = falls < 0 < rises and (top - bottom) * width > _NEGLIGIBLE
            if unsure and width > 1e-13 * at:
                width /= 4
                continue
            if (level + value_at(drive, until)[0] > 0) != on:
                return _root(drive, level, at, until, on)
        at = until
        width *= 2
    return end
