"""The links, from a drive to an intensity."""

import math

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import compiled, fade, greatest, inline, log_one_plus
from hawkeskit.loops.compiling.vectors import Vector, if_less, size_of

LINEAR, RELU, SOFTPLUS, EXP, SIGMOID = range(5)

Decays = tuple[float, ...]


@inline
def argument(link: int, scale: float, drive: Vector) -> Vector:
    return drive * (4 / scale) - 2.0 if link == SIGMOID else drive * (1 / scale)


@inline
def smooth_link(link: int, scale: float, drive: Vector) -> tuple[Vector, Vector, Vector]:
    a = argument(link, scale, drive)
    small = fade(size_of(a))
    if link == EXP:
        slope = if_less(a, 0.0, small, 1.0 / small)
        return scale * slope, slope, slope * (1 / scale)
    upper = 1.0 / (1.0 + small)
    rise, rest = if_less(0.0, a, upper, small * upper), if_less(0.0, a, small * upper, upper)
    if link == SOFTPLUS:
        return scale * (greatest(a, 0.0) + log_one_plus(small)), rise, rise * rest * (1 / scale)
    return scale * rise, 4.0 * rise * rest, rise * rest * rest * (16 / scale)


@inline
def evaluate(link: int, scale: float, drive: float) -> tuple[float, float, float]:
    """The intensity, its slope in the drive, and the curvature that its integral brings.

    The sigmoid is not convex, so its curvature is the expected one, which is never negative.
    """
    if link > RELU:
        return smooth_link(link, scale, drive)
    on = 1.0 if drive > 0 or link == LINEAR else 0.0
    return on * drive, on, 0.0


@inline
def log_intensity(link: int, scale: float, drive: float) -> tuple[float, float, float]:
    """With its slope in the drive, and minus its curvature.

    For ReLU, `scale` is a floor below which the logarithm goes on as a parabola. That keeps a
    solver's trial points finite, and changes nothing where every event is above it.
    """
    a = argument(link, scale, drive)
    if link == RELU and drive < scale:
        value = np.log(scale) - (1 - a) * (3 - a) / 2
        first = (2 - a) / scale
        second = 1 / (scale * scale)
        value = value if scale > 0 else -np.inf
    elif link > RELU and (link == EXP or a < -40):
        value = math.log(scale) + a
        first = (4 if link == SIGMOID else 1) / scale
        second = 0.0
    else:
        rate, slope, bend = evaluate(link, scale, drive)
        value, first = np.log(rate), slope / rate
        second = 0.0 if link == SIGMOID else max(first * first - bend / rate, 0.0)
    return value, first, second


@compiled
def apply_link(link: int, scale: float, drives: Floats) -> None:
    """Turn drives into intensities, in place."""
    for n in range(drives.size):
        drives[n] = evaluate(link, scale, drives[n])[0]
