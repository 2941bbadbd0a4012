"""Links, and their integrals over a gap in which the drive is `baseline + height * exp(-x)`.

x counts e-foldings from the start of the gap. A gap's share of the log-likelihood and of its
derivatives is held in eleven sums over x, with e = exp(-x):

    VALUE, then the first derivative in the drive times 1, e, e x, e x^2,
    then minus the second derivative times 1, e, e x, e^2, e^2 x, e^2 x^2.
"""

import math

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.engines.compiled import HORIZON, fade, helper, inline, kernel

LINEAR, RELU, SOFTPLUS, EXP, SIGMOID = range(5)
VALUE, P, PE, PEX, PEXX, Q, QE, QEX, QEE, QEEX, QEEXX = range(11)
SUMS = 11

# Gauss-Legendre nodes and weights on [0, 1]: three points, then six.
_RULES = np.hstack([np.array(np.polynomial.legendre.leggauss(n)) for n in (3, 6)])
_NODES, _WEIGHTS = (_RULES[0] + 1) / 2, _RULES[1] / 2


@inline
def _argument(link: int, scale: float, drive: float) -> float:
    return 4 * drive / scale - 2 if link == SIGMOID else drive / scale


@inline
def evaluate(link: int, scale: float, drive: float) -> tuple[float, float, float]:
    """The intensity, its slope in the drive, and the curvature that its integral brings.

    The sigmoid is not convex, so its curvature is the expected one, which is never negative.
    """
    if link <= RELU:
        on = 1.0 if drive > 0 or link == LINEAR else 0.0
        return on * drive, on, 0.0
    a = _argument(link, scale, drive)
    if link == EXP:
        slope = math.exp(a)
        return scale * slope, slope, slope / scale
    small = fade(abs(a))
    upper = 1 / (1 + small)
    rise, rest = (upper, small * upper) if a > 0 else (small * upper, upper)
    if link == SOFTPLUS:
        return scale * (max(a, 0.0) + math.log1p(small)), rise, rise * rest / scale
    return scale * rise, 4 * rise * rest, 16 * rise * rest * rest / scale


@inline
def _add(sums: Floats, n: int, x: float, e: float, first: float, second: float) -> None:
    sums[P, n] += first
    sums[PE, n] += first * e
    sums[PEX, n] += first * e * x
    sums[PEXX, n] += first * e * x * x
    sums[Q, n] += second
    sums[QE, n] += second * e
    sums[QEX, n] += second * e * x
    sums[QEE, n] += second * e * e
    sums[QEEX, n] += second * e * e * x
    sums[QEEXX, n] += second * e * e * x * x


@inline
def add_event(
    link: int, scale: float, drive: float, x: float, e: float, sums: Floats, n: int
) -> None:
    """Add the log intensity of an event at x.

    For ReLU, `scale` is a floor below which the logarithm goes on as a parabola. That keeps a
    solver's trial points finite, and changes nothing where every event is above it.
    """
    a = _argument(link, scale, drive)
    if link == RELU and drive < scale:
        value, first, second = (
            np.log(scale) - (1 - a) * (3 - a) / 2,
            (2 - a) / scale,
            1 / (scale * scale),
        )
        value = value if scale > 0 else -np.inf
    elif link > RELU and (link == EXP or a < -40):
        value, first, second = math.log(scale) + a, (4 if link == SIGMOID else 1) / scale, 0.0
    else:
        rate, slope, bend = evaluate(link, scale, drive)
        value, first = np.log(rate), slope / rate
        second = 0.0 if link == SIGMOID else max(first * first - bend / rate, 0.0)
    sums[VALUE, n] += value
    _add(sums, n, x, e, first, second)


@inline
def _masses(a: float, ea: float, b: float, eb: float) -> tuple[float, float, float]:
    """The integrals of e, e x and e x^2 over [a, b], where e falls from `ea` to `eb`."""
    w, b = b - a, min(b, HORIZON)
    mass = ea - eb if w > 1e-3 else ea * w * (1 - w / 2 * (1 - w / 3 * (1 - w / 4 * (1 - w / 5))))
    return mass, mass + a * ea - b * eb, 2 * mass + a * (a + 2) * ea - b * (b + 2) * eb


@inline
def _subtract_straight(
    sums: Floats,
    n: int,
    rate: float,
    slope: float,
    height: float,
    a: float,
    ea: float,
    b: float,
    eb: float,
) -> None:
    """Take off the integral over [a, b] of `rate + slope * height * e`."""
    mass, first, second = _masses(a, ea, b, eb)
    sums[VALUE, n] -= rate * (b - a) + slope * height * mass
    sums[P, n] -= slope * (b - a)
    sums[PE, n] -= slope * mass
    sums[PEX, n] -= slope * first
    sums[PEXX, n] -= slope * second


@helper
def describe_gaps(gaps: Floats, count: int) -> None:
    """From each gap's e-foldings in row 0, fill in its last e and its three masses."""
    for n in range(count):
        gaps[1, n] = fade(gaps[0, n])
    for n in range(count):
        gaps[2, n], gaps[3, n], gaps[4, n] = _masses(0.0, 1.0, gaps[0, n], gaps[1, n])


@helper
def subtract_integrals(
    link: int,
    scale: float,
    baseline: float,
    decay: float,
    heights: Floats,
    gaps: Floats,
    count: int,
    sums: Floats,
) -> None:
    """Set each gap's sums to minus its integral over time."""
    unit = 1 / decay
    for k in range(VALUE if link > RELU else Q, SUMS):
        for n in range(count):
            sums[k, n] = 0.0
    if link > RELU:
        for n in range(count):
            _subtract_smooth(link, scale, baseline, heights[n], gaps[0, n], gaps[1, n], sums, n)
        for k in range(SUMS):
            for n in range(count):
                sums[k, n] *= unit
        return
    # Most gaps lie wholly above or below zero, which needs no branch.
    for n in range(count):
        opens, closes = baseline + heights[n] > 0, baseline + heights[n] * gaps[1, n] > 0
        sums[P, n] = -unit if opens & (closes | (baseline == 0)) else 0.0
    for k in range(3):
        for n in range(count):
            sums[PE + k, n] = sums[P, n] * gaps[2 + k, n]
    for n in range(count):
        sums[P, n] *= gaps[0, n]
        sums[VALUE, n] = baseline * sums[P, n] + heights[n] * sums[PE, n]
    crossings, found = np.empty(count + 1, np.uint32), 0
    for n in range(count if baseline != 0 else 0):
        crossings[found] = n
        found += (baseline + heights[n] > 0) != (baseline + heights[n] * gaps[1, n] > 0)
    for k in range(found):
        # The drive crosses zero here, and moving the crossing is what curves the integral.
        n = crossings[k]
        e = -baseline / heights[n]
        x = min(-math.log(e), gaps[0, n])
        _add(sums, n, x, e, 0.0, unit / abs(baseline))
        a, ea, b, eb = (0.0, 1.0, x, e) if baseline < 0 else (x, e, gaps[0, n], gaps[1, n])
        _subtract_straight(sums, n, baseline * unit, unit, heights[n], a, ea, b, eb)


@helper
def _subtract_smooth(
    link: int,
    scale: float,
    baseline: float,
    height: float,
    end: float,
    last: float,
    sums: Floats,
    n: int,
) -> None:
    """Gauss panels that are short wherever the link bends, then a closed form for the flat tail.

    Across a panel the link's argument moves by at most 2, or by 40% of its distance from where
    the link bends or matters. Six points then err by under 1e-9.
    """
    rest = _argument(link, scale, baseline)
    swing = _argument(link, scale, baseline + height) - rest
    top = rest + max(swing, swing * last)
    if not abs(swing) + abs(rest) < 1e300 or (link == EXP and top > 700):
        sums[VALUE, n] = -np.inf
        return
    x, e = 0.0, 1.0
    while x < end and abs(swing) * e > 1e-5:
        size, a = abs(swing) * e, rest + swing * e
        far = top - a - 25 if link == EXP else max(a, min(top, 0.0) - a - 25)
        # A panel narrower than rounding would never advance.
        width = min(
            end - x, max(max(2.0, 0.4 * far) / size, 1e-11 * (1 + x)), 1.0 if size > 0.05 else 2.5
        )
        low, high = (0, 3) if width * (1 + size) < 0.2 else (3, 9)
        for k in range(low, high):
            at, weight = x + width * _NODES[k], width * _WEIGHTS[k]
            faded = fade(at)
            rate, slope, bend = evaluate(link, scale, baseline + height * faded)
            sums[VALUE, n] -= weight * rate
            _add(sums, n, at, faded, -weight * slope, weight * bend)
        x = end if width == end - x else x + width
        e = fade(x)
    if x < end:
        rate, slope, bend = evaluate(link, scale, baseline)
        _subtract_straight(sums, n, rate, slope, height, x, e, end, last)
        sums[P, n] -= (0.0 if link == SIGMOID else bend) * height * (e - last)
        sums[Q, n] += bend * (end - x)
        sums[QE, n] += bend * (e - last)
        sums[QEE, n] += bend * (e * e - last * last) / 2


@kernel
def apply_link(link: int, scale: float, drives: Floats) -> None:
    """Turn drives into intensities, in place."""
    for n in range(drives.size):
        drives[n] = evaluate(link, scale, drives[n])[0]


@kernel
def gap_integrals(
    link: int, scale: float, baseline: float, decay: float, heights: Floats, gaps: Floats
) -> Floats:
    """The integral of one type's intensity over each gap."""
    block, sums, out = np.empty((5, 256)), np.empty((SUMS, 256)), np.empty(gaps.size)
    for low in range(0, gaps.size, 256):
        count = min(256, gaps.size - low)
        for n in range(count):
            block[0, n] = decay * gaps[low + n]
        describe_gaps(block, count)
        subtract_integrals(link, scale, baseline, decay, heights[low:], block, count, sums)
        for n in range(count):
            out[low + n] = -sums[VALUE, n]
    return out
