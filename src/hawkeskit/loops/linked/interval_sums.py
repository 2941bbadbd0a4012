"""What one interval adds under a link, where the drive is `baseline + heights @ e`.

Here e is exp(-x) for each scale, and x is its decay times the delay since the interval opened. An
interval's share of the log-likelihood and of its derivatives is held in a column of `sums`:

    VALUE;
    the first derivative in the drive times 1, then for each scale times e, e x and e x^2 / 2;
    minus the second derivative times each product of two of the `basis`: 1, each e, and each
    derivative of the drive in a log decay.

`heights` has a row for each scale, and then one for each scale's first moment. The decays are a
tuple, so the loops over scales are compiled away. `basis` has a vector for each function, and one
to spare.
"""

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import HORIZON, fade, helper, inline, least
from hawkeskit.loops.compiling.vectors import WIDTH, Vector, add_to, load_like, store
from hawkeskit.loops.linked.links import Decays, log_intensity

VALUE, LEVEL, MOMENTS = range(3)
# The intervals in a block, and the length of its rows.
BLOCK = 256
ROOM = BLOCK + 8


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
    """The drive in interval n, or in a vector of intervals from there, leaving each e in
    `basis`."""
    drive = 0.0 * delay + baseline
    for p in range(len(decays)):
        e = fade(decays[p] * delay)
        store(basis, (1 + p) * WIDTH, e)
        drive = drive + load_like(heights, p * ROOM + n, e) * e
    return drive


@inline
def add_derivatives(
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
    intervals: Floats,
    n: int,
    basis: Floats,
    sums: Floats,
) -> None:
    """Add the log intensity of an event that closes interval n. `drive` is the baseline."""
    for p in range(len(decays)):
        basis[1 + p, 0] = intervals[1 + 4 * p, n]
        drive += heights[p, n] * basis[1 + p, 0]
    value, first, second = log_intensity(link, scale, drive)
    sums[VALUE, n] += value
    add_derivatives(sums, n, decays, heights, intervals[0, n], basis, first, second)


@inline
def _masses(a: float, ea: float, b: float, eb: float) -> tuple[float, float, float]:
    """The integrals of e, e x and e x^2 / 2 over x in [a, b], where e falls from `ea` to `eb`."""
    w = b - a
    a = min(a, HORIZON)
    b = min(b, HORIZON)
    mass = ea - eb if w > 1e-3 else ea * w * (1 - w / 2 * (1 - w / 3 * (1 - w / 4 * (1 - w / 5))))
    first = mass + a * ea - b * eb
    return mass, first, first + (a * a * ea - b * b * eb) / 2


@inline
def subtract_straight(
    sums: Floats,
    n: int,
    rate: float,
    slope: float,
    decays: Decays,
    heights: Floats,
    intervals: Floats,
    low: float,
    high: float,
) -> None:
    """Take off the integral over delays [low, high] of `rate + slope * heights @ e`."""
    sums[VALUE, n] -= rate * (high - low)
    sums[LEVEL, n] -= slope * (high - low)
    for p in range(len(decays)):
        a, b = decays[p] * low, decays[p] * high
        last = intervals[1 + 4 * p, n] if high == intervals[0, n] else fade(b)
        masses = _masses(a, fade(a) if low else 1.0, b, last)
        unit = slope / decays[p]
        sums[VALUE, n] -= unit * heights[p, n] * masses[0]
        for m in range(3):
            sums[MOMENTS + 3 * p + m, n] -= unit * masses[m]


@helper
def describe_intervals(decays: Decays, intervals: Floats, count: int) -> None:
    """After each interval's length in row 0, fill in each scale's last e and its three masses."""
    for p in range(len(decays)):
        decay, row = decays[p], 1 + 4 * p
        for n in range(count):
            intervals[row, n] = fade(decay * intervals[0, n])
        for n in range(count):
            masses = _masses(0.0, 1.0, decay * intervals[0, n], intervals[row, n])
            for m in range(3):
                intervals[row + 1 + m, n] = masses[m] * (1 / decay)
