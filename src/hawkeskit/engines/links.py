"""Links, and their integrals over a gap in which the drive is `baseline + heights @ e`.

Here e is exp(-x) for each scale, and x is its decay times the delay since the gap opened. A gap's
share of the log-likelihood and of its derivatives is held in a column of `sums`:

    VALUE;
    the first derivative in the drive times 1, then for each scale times e, e x and e x^2 / 2;
    minus the second derivative times each product of two of the `basis`: 1, each e, and each
    derivative of the drive in a log decay.

`heights` has a row for each scale, and then one for each scale's first moment. The decays are a
tuple, so the loops over scales are compiled away.
"""

import math

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.engines.compiled import HORIZON, fade, helper, inline, kernel
from hawkeskit.engines.crossings import HEIGHTS, RATES, ROOTS, find_crossings, rescaled

LINEAR, RELU, SOFTPLUS, EXP, SIGMOID = range(5)
VALUE, LEVEL, MOMENTS = range(3)

Decays = tuple[float, ...]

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
def product_row(scales: int, a: int, b: int) -> int:
    """The row of `sums` for basis functions a <= b."""
    return MOMENTS + 3 * scales + a * (2 * scales + 1) - a * (a + 1) // 2 + b


@inline
def n_sums(scales: int) -> int:
    return product_row(scales, 2 * scales, 2 * scales) + 1


@inline
def drive_at(
    baseline: float, decays: Decays, heights: Floats, n: int, delay: float, basis: Floats
) -> float:
    """The drive, leaving each e in `basis`."""
    for p in range(len(decays)):
        basis[1 + p] = fade(decays[p] * delay)
        baseline += heights[p, n] * basis[1 + p]
    return baseline


@inline
def _add(
    sums: Floats,
    n: int,
    decays: Decays,
    heights: Floats,
    delay: float,
    basis: Floats,
    first: float,
    second: float,
) -> None:
    """Add the derivatives in the drive at one delay, whose e's are in `basis`."""
    scales = len(decays)
    sums[LEVEL, n] += first
    for p in range(scales):
        x, e = min(decays[p] * delay, HORIZON), basis[1 + p]
        sums[MOMENTS + 3 * p, n] += first * e
        sums[MOMENTS + 3 * p + 1, n] += first * e * x
        sums[MOMENTS + 3 * p + 2, n] += first * e * x * x / 2
        basis[1 + scales + p] = e * (heights[p, n] * (1 - x) - heights[scales + p, n])
    for a in range(2 * scales + 1):
        weighted = second * basis[a]
        for b in range(a, 2 * scales + 1):
            sums[product_row(scales, a, b), n] += weighted * basis[b]


@inline
def add_event(
    link: int,
    scale: float,
    drive: float,
    decays: Decays,
    heights: Floats,
    gaps: Floats,
    n: int,
    basis: Floats,
    sums: Floats,
) -> None:
    """Add the log intensity of an event that closes gap n. `drive` is the baseline.

    For ReLU, `scale` is a floor below which the logarithm goes on as a parabola. That keeps a
    solver's trial points finite, and changes nothing where every event is above it.
    """
    for p in range(len(decays)):
        basis[1 + p] = gaps[1 + 4 * p, n]
        drive += heights[p, n] * basis[1 + p]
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
    _add(sums, n, decays, heights, gaps[0, n], basis, first, second)


@inline
def _masses(a: float, ea: float, b: float, eb: float) -> tuple[float, float, float]:
    """The integrals of e, e x and e x^2 / 2 over x in [a, b], where e falls from `ea` to `eb`."""
    w, a, b = b - a, min(a, HORIZON), min(b, HORIZON)
    mass = ea - eb if w > 1e-3 else ea * w * (1 - w / 2 * (1 - w / 3 * (1 - w / 4 * (1 - w / 5))))
    first = mass + a * ea - b * eb
    return mass, first, first + (a * a * ea - b * b * eb) / 2


@inline
def _subtract_straight(
    sums: Floats,
    n: int,
    rate: float,
    slope: float,
    decays: Decays,
    heights: Floats,
    gaps: Floats,
    low: float,
    high: float,
) -> None:
    """Take off the integral over delays [low, high] of `rate + slope * heights @ e`."""
    sums[VALUE, n] -= rate * (high - low)
    sums[LEVEL, n] -= slope * (high - low)
    for p in range(len(decays)):
        a, b = decays[p] * low, decays[p] * high
        last = gaps[1 + 4 * p, n] if high == gaps[0, n] else fade(b)
        masses, unit = _masses(a, fade(a) if low else 1.0, b, last), slope / decays[p]
        sums[VALUE, n] -= unit * heights[p, n] * masses[0]
        for m in range(3):
            sums[MOMENTS + 3 * p + m, n] -= unit * masses[m]


@helper
def describe_gaps(decays: Decays, gaps: Floats, count: int) -> None:
    """After each gap's length in row 0, fill in each scale's last e and its three masses."""
    for p in range(len(decays)):
        decay, row = decays[p], 1 + 4 * p
        for n in range(count):
            gaps[row, n] = fade(decay * gaps[0, n])
        for n in range(count):
            masses = _masses(0.0, 1.0, decay * gaps[0, n], gaps[row, n])
            for m in range(3):
                gaps[row + 1 + m, n] = masses[m] * (1 / decay)


@inline
def _drive_range(
    baseline: float, scales: int, heights: Floats, gaps: Floats, n: int
) -> tuple[float, float]:
    """Bounds on the drive across a gap, which are reached if there is one scale."""
    low = high = baseline
    for p in range(scales):
        opens, closes = heights[p, n], heights[p, n] * gaps[1 + 4 * p, n]
        low, high = low + min(opens, closes), high + max(opens, closes)
    return low, high


@helper
def subtract_integrals(
    link: int,
    scale: float,
    baseline: float,
    decays: Decays,
    heights: Floats,
    gaps: Floats,
    count: int,
    basis: Floats,
    sums: Floats,
) -> None:
    """Set each gap's sums to minus its integral over time."""
    scales = len(decays)
    for k in range(VALUE if link > RELU else MOMENTS + 3 * scales, n_sums(scales)):
        for n in range(count):
            sums[k, n] = 0.0
    if link > RELU:
        for n in range(count):
            _subtract_smooth(link, scale, baseline, decays, heights, gaps, n, basis, sums)
        return
    # Most gaps lie wholly above or below zero, which needs no branch.
    for n in range(count):
        low, high = _drive_range(baseline, scales, heights, gaps, n)
        sums[LEVEL, n] = -1.0 if (low >= 0) & (high > 0) else 0.0
    for p in range(scales):
        for m in range(3):
            for n in range(count):
                sums[MOMENTS + 3 * p + m, n] = sums[LEVEL, n] * gaps[2 + 4 * p + m, n]
    for n in range(count):
        sums[LEVEL, n] *= gaps[0, n]
        value = baseline * sums[LEVEL, n]
        for p in range(scales):
            value += heights[p, n] * sums[MOMENTS + 3 * p, n]
        sums[VALUE, n] = value
    doubtful, found, work = np.empty(count + 1, np.uint32), 0, np.empty((5, scales + 1))
    for n in range(count):
        low, high = _drive_range(baseline, scales, heights, gaps, n)
        doubtful[found] = n
        found += (low < 0) & (high > 0)
    for k in range(found):
        _subtract_positive(baseline, decays, heights, gaps, doubtful[k], work, basis, sums)


@inline
def _subtract_positive(
    baseline: float,
    decays: Decays,
    heights: Floats,
    gaps: Floats,
    n: int,
    work: Floats,
    basis: Floats,
    sums: Floats,
) -> None:
    """ReLU's integral over a gap in which the drive may cross zero."""
    work[RATES, 0], work[HEIGHTS, 0], terms = 0.0, baseline, int(baseline != 0)
    for p in range(len(decays)):
        if heights[p, n] != 0:
            at, terms = terms, terms + 1
            while at and work[RATES, at - 1] > decays[p]:
                work[RATES, at], work[HEIGHTS, at] = work[RATES, at - 1], work[HEIGHTS, at - 1]
                at -= 1
            work[RATES, at], work[HEIGHTS, at] = decays[p], heights[p, n]
    if len(decays) == 1:
        roots, on = 1, baseline < 0
        work[ROOTS, 0] = min(math.log(-heights[0, n] / baseline) / decays[0], gaps[0, n])
    else:
        roots = find_crossings(work, terms, gaps[0, n])
        on = rescaled(work, HEIGHTS, 0, terms, (work[ROOTS, 0] if roots else gaps[0, n]) / 2)[0] > 0
    low = 0.0
    for k in range(roots + 1):
        high = work[ROOTS, k] if k < roots else gaps[0, n]
        if on:
            _subtract_straight(sums, n, baseline, 1.0, decays, heights, gaps, low, high)
        if k < roots:
            # Moving the crossing is what curves the integral.
            drive_at(baseline, decays, heights, n, high, basis)
            slope = 0.0
            for p in range(len(decays)):
                slope += decays[p] * heights[p, n] * basis[1 + p]
            _add(sums, n, decays, heights, high, basis, 0.0, 1 / max(abs(slope), 1e-100))
        low, on = high, not on


@helper
def _subtract_smooth(
    link: int,
    scale: float,
    baseline: float,
    decays: Decays,
    heights: Floats,
    gaps: Floats,
    n: int,
    basis: Floats,
    sums: Floats,
) -> None:
    """Gauss panels that are short wherever the link bends, then a closed form for the flat tail.

    Across a panel the link's argument moves by at most 2, or by 40% of its distance from where
    the link bends or matters. Six points then err by under 1e-9.
    """
    scales, end, gain = len(decays), gaps[0, n], (4 if link == SIGMOID else 1) / scale
    lowest, highest = _drive_range(baseline, scales, heights, gaps, n)
    top = _argument(link, scale, highest)
    if not abs(lowest * gain) + abs(top) < 1e300 or (link == EXP and top > 700 and scales == 1):
        sums[VALUE, n] = -np.inf
        return
    # With several scales the bound may be far above the drive, so only values seen count.
    at, top = 0.0, top if scales == 1 else -np.inf
    while at < end:
        a = _argument(link, scale, drive_at(baseline, decays, heights, n, at, basis))
        size, speed, quickest, width = 0.0, 0.0, 0.0, end - at
        for p in range(scales):
            own, x = abs(heights[p, n]) * basis[1 + p] * gain, decays[p] * at
            size, speed = size + own, speed + own * decays[p]
            if x < 30 or own > 1e-13:
                width = min(width, (1.0 if own > 0.05 else 2.5) / decays[p])
                quickest = max(quickest, decays[p])
        if size <= 1e-5:
            break
        if link == EXP and a > 700:
            sums[VALUE, n] = -np.inf
            return
        top = max(top, a)
        far = top - a - 25 if link == EXP else max(a, min(top, 0.0) - a - 25)
        # A panel narrower than rounding would never advance.
        width = min(width, max(max(2.0, 0.4 * far) / speed, 1e-11 * (at + size / speed)))
        low, high = (0, 3) if width * (quickest + speed) < 0.2 else (3, 9)
        for k in range(low, high):
            node, weight = at + width * _NODES[k], width * _WEIGHTS[k]
            drive = drive_at(baseline, decays, heights, n, node, basis)
            rate, slope, bend = evaluate(link, scale, drive)
            sums[VALUE, n] -= weight * rate
            _add(sums, n, decays, heights, node, basis, -weight * slope, weight * bend)
        at = end if width == end - at else at + width
    if at < end:
        rate, slope, bend = evaluate(link, scale, baseline)
        _subtract_straight(sums, n, rate, slope, decays, heights, gaps, at, end)
        sums[product_row(scales, 0, 0), n] += bend * (end - at)
        for p in range(scales):
            e, last = basis[1 + p], gaps[1 + 4 * p, n]
            mass = bend * (e - last) / decays[p]
            sums[LEVEL, n] -= 0.0 if link == SIGMOID else mass * heights[p, n]
            sums[product_row(scales, 0, 1 + p), n] += mass
            for q in range(p, scales):
                both = e * basis[1 + q] - last * gaps[1 + 4 * q, n]
                sums[product_row(scales, 1 + p, 1 + q), n] += bend * both / (decays[p] + decays[q])


@kernel
def apply_link(link: int, scale: float, drives: Floats) -> None:
    """Turn drives into intensities, in place."""
    for n in range(drives.size):
        drives[n] = evaluate(link, scale, drives[n])[0]
