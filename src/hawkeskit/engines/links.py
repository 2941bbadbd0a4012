"""Links, and their integrals over a gap in which the drive is `baseline + heights @ e`.

Here e is exp(-x) for each scale, and x is its decay times the delay since the gap opened. A gap's
share of the log-likelihood and of its derivatives is held in a column of `sums`:

    VALUE;
    the first derivative in the drive times 1, then for each scale times e, e x and e x^2 / 2;
    minus the second derivative times each product of two of the `basis`: 1, each e, and each
    derivative of the drive in a log decay.

`heights` has a row for each scale, and then one for each scale's first moment. The decays are a
tuple, so the loops over scales are compiled away. `basis` has a vector for each function, and one
to spare.
"""

import math

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.engines.compiled import (
    HORIZON,
    fade,
    greatest,
    helper,
    inline,
    kernel,
    least,
    log_one_plus,
)
from hawkeskit.engines.crossings import HEIGHTS, RATES, ROOTS, find_crossings, rescaled
from hawkeskit.engines.vectors import (
    WIDTH,
    Vector,
    add_to,
    filled,
    if_equal,
    if_less,
    load,
    load_like,
    size_of,
    store,
    total,
)

LINEAR, RELU, SOFTPLUS, EXP, SIGMOID = range(5)
VALUE, LEVEL, MOMENTS = range(3)
# The gaps in a block, and the length of its rows.
BLOCK = 256
ROOM = BLOCK + 8

Decays = tuple[float, ...]

# Gauss-Legendre nodes and weights on [0, 1]: three points, then six.
_RULES = np.hstack([np.array(np.polynomial.legendre.leggauss(n)) for n in (3, 6)])
_NODES, _WEIGHTS = (_RULES[0] + 1) / 2, _RULES[1] / 2


@inline
def _argument(link: int, scale: float, drive: Vector) -> Vector:
    return drive * (4 / scale) - 2.0 if link == SIGMOID else drive * (1 / scale)


@inline
def _smooth(link: int, scale: float, drive: Vector) -> tuple[Vector, Vector, Vector]:
    a = _argument(link, scale, drive)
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
        return _smooth(link, scale, drive)
    on = 1.0 if drive > 0 or link == LINEAR else 0.0
    return on * drive, on, 0.0


@inline
def product_row(scales: int, a: int, b: int) -> int:
    """The row of `sums` for basis functions a <= b."""
    return MOMENTS + 3 * scales + a * (2 * scales + 1) - a * (a + 1) // 2 + b


@inline
def n_sums(scales: int) -> int:
    return product_row(scales, 2 * scales, 2 * scales) + 1


@inline
def drive_at(
    baseline: float, decays: Decays, heights: Floats, n: int, delay: Vector, basis: Floats
) -> Vector:
    """The drive in gap n, or in a vector of gaps from there, leaving each e in `basis`."""
    drive = 0.0 * delay + baseline
    for p in range(len(decays)):
        e = fade(decays[p] * delay)
        store(basis, (1 + p) * WIDTH, e)
        drive = drive + load_like(heights, p * ROOM + n, e) * e
    return drive


@inline
def _add(
    sums: Floats,
    n: int,
    decays: Decays,
    heights: Floats,
    delay: Vector,
    basis: Floats,
    first: Vector,
    second: Vector,
) -> None:
    """Add the derivatives in the drive at one delay, whose e's are in `basis`."""
    scales = len(decays)
    add_to(sums, LEVEL * ROOM + n, first)
    for p in range(scales):
        x, e = least(decays[p] * delay, HORIZON), load_like(basis, (1 + p) * WIDTH, delay)
        at = (MOMENTS + 3 * p) * ROOM + n
        add_to(sums, at, first * e)
        add_to(sums, at + ROOM, first * e * x)
        add_to(sums, at + 2 * ROOM, first * e * x * x * 0.5)
        level = load_like(heights, p * ROOM + n, e)
        moment = load_like(heights, (scales + p) * ROOM + n, e)
        store(basis, (1 + scales + p) * WIDTH, e * (level * (1.0 - x) - moment))
    for a in range(2 * scales + 1):
        weighted = second * load_like(basis, a * WIDTH, delay)
        for b in range(a, 2 * scales + 1):
            product = weighted * load_like(basis, b * WIDTH, delay)
            add_to(sums, product_row(scales, a, b) * ROOM + n, product)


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
        basis[1 + p, 0] = gaps[1 + 4 * p, n]
        drive += heights[p, n] * basis[1 + p, 0]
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
        for n in range(count + WIDTH):
            sums[k, n] = 0.0
    if link > RELU:
        for row in range(2 * scales):
            store(heights, row * ROOM + count, filled(0.0))
        store(gaps, count, filled(0.0))
        for first in range(0, count, WIDTH):
            _subtract_smooth(link, scale, baseline, decays, heights, gaps, first, basis, sums)
            for n in range(first, min(first + WIDTH, count)):
                at = basis[-1, n - first]
                if at < gaps[0, n]:
                    _subtract_flat(link, scale, baseline, decays, heights, gaps, n, at, basis, sums)
                if np.isnan(sums[VALUE, n]):
                    sums[VALUE, n] = -np.inf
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
                slope += decays[p] * heights[p, n] * basis[1 + p, 0]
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
    """For a vector of gaps: Gauss panels that are short wherever the link bends, until it is flat.

    Across a panel the link's argument moves by at most 2, or by 40% of its distance from where
    the link bends or matters. Six points then err by under 1e-9. The last row of `basis` is left
    with the delay reached, or NaN where the integral overflows.
    """
    scales, end, gain = len(decays), load(gaps, n), (4 if link == SIGMOID else 1) / scale
    at, top = filled(0.0), filled(-np.inf)
    # With one scale the drive is monotone. With several, only values seen count.
    if scales == 1:
        top = _argument(link, scale, drive_at(baseline, decays, heights, n, end, basis))
    while total(if_less(at, end, 1.0, 0.0)):
        a = _argument(link, scale, drive_at(baseline, decays, heights, n, at, basis))
        size, speed, quickest, width = filled(0.0), filled(0.0), filled(0.0), end - at
        for p in range(scales):
            own = size_of(load(heights, p * ROOM + n)) * load(basis, (1 + p) * WIDTH) * gain
            size, speed = size + own, speed + own * decays[p]
            live = if_less(decays[p] * at, 30.0, 1.0, if_less(1e-13, own, 1.0, 0.0))
            width = least(if_less(0.05, own, 1.0, 2.5) / (live * decays[p]), width)
            quickest = greatest(quickest, live * decays[p])
        top = greatest(top, a)
        far = top - a - 25.0 if link == EXP else greatest(a, least(top, 0.0) - a - 25.0)
        # A panel narrower than rounding would never advance.
        most = greatest(greatest(0.4 * far, 2.0), 1e-11 * (at * speed + size)) / speed
        width = if_less(1e-5, size, least(most, width), 0.0)
        width = if_less(size_of(a) + size, 1e300, width, np.nan)
        width = if_less(top, HORIZON if link == EXP else np.inf, width, np.nan)
        coarse = total(if_less(width * (quickest + speed), 0.2, 0.0, 1.0)) == 0
        for k in range(0 if coarse else 3, 3 if coarse else 9):
            node, weight = at + width * _NODES[k], width * -_WEIGHTS[k]
            drive = drive_at(baseline, decays, heights, n, node, basis)
            rate, slope, bend = _smooth(link, scale, drive)
            add_to(sums, VALUE * ROOM + n, weight * rate)
            _add(sums, n, decays, heights, node, basis, weight * slope, 0.0 - weight * bend)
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
    gaps: Floats,
    n: int,
    at: float,
    basis: Floats,
    sums: Floats,
) -> None:
    """The rest of a gap from the delay `at`, where the excitation has faded, in closed form."""
    scales, end, (rate, slope, bend) = len(decays), gaps[0, n], evaluate(link, scale, baseline)
    drive_at(baseline, decays, heights, n, at, basis)
    _subtract_straight(sums, n, rate, slope, decays, heights, gaps, at, end)
    sums[product_row(scales, 0, 0), n] += bend * (end - at)
    for p in range(scales):
        e, last = basis[1 + p, 0], gaps[1 + 4 * p, n]
        mass = bend * (e - last) / decays[p]
        sums[LEVEL, n] -= 0.0 if link == SIGMOID else mass * heights[p, n]
        sums[product_row(scales, 0, 1 + p), n] += mass
        for q in range(p, scales):
            both = e * basis[1 + q, 0] - last * gaps[1 + 4 * q, n]
            sums[product_row(scales, 1 + p, 1 + q), n] += bend * both / (decays[p] + decays[q])


@kernel
def apply_link(link: int, scale: float, drives: Floats) -> None:
    """Turn drives into intensities, in place."""
    for n in range(drives.size):
        drives[n] = evaluate(link, scale, drives[n])[0]
