"""What a source adds in space, with its derivatives, and their products with columns in time.

The spatial parameters are, in order: the marks' exponent, the log of the kernel's variance, that
log's growth with the mark, and the log of its tail. A `tail` of 0 stands for the Gaussian kernel.
"""

import math

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.bits import log_of
from hawkeskit.loops.compiling.jit import borrowing, fade
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import WIDTH, add_to, filled, load, load_like

# The columns of a source. Its weight's log has the derivatives SENSITIVITY and BEND.
X, Y, Z, TIME, WEIGHT, PRECISION, SENSITIVITY, BEND, SCORE = range(9)
N_SPATIAL = 4
# A value, its derivative in each spatial parameter, and those in each pair of them.
N_FEATURES = 15
# Pairs are taken this many at a time.
BLOCK = 128
# The rows of a block's work. The value and its derivatives in the logs of the variance and the tail
# come first, and are then made into features.
VALUE, BY_WIDTH, BY_TAIL, WIDTH_WIDTH, WIDTH_TAIL, TAIL_TAIL = range(9, 15)
FEATURES = 15
WORK_ROWS = FEATURES + N_FEATURES


@borrowing
def densities(tail: float, squares: Floats, count: int, slopes: bool, work: Floats) -> None:
    """At squared distances over the variance. The VALUE row holds what to multiply them by."""
    if tail == 0:
        for n in range(count):
            half = squares[n] / 2
            work[VALUE, n] = value = work[VALUE, n] * fade(half) / (2 * math.pi)
            work[BY_WIDTH, n] = value * (half - 1)
            work[WIDTH_WIDTH, n] = value * (half - 1) * (half - 1) - value * half
        return
    for n in range(count):
        work[BY_TAIL, n] = log_of(1 + squares[n])
    for n in range(count):
        work[VALUE, n] *= fade((1 + tail) * work[BY_TAIL, n]) * (tail / math.pi)
    for n in range(count * slopes):
        value, spent = work[VALUE, n], tail * work[BY_TAIL, n]
        near = 1 / (1 + squares[n])
        by_width, by_tail = tail - (1 + tail) * near, 1 - spent
        work[BY_WIDTH, n] = value * by_width
        work[BY_TAIL, n] = value * by_tail
        work[WIDTH_WIDTH, n] = value * (by_width * by_width - (1 + tail) * near * (1 - near))
        work[WIDTH_TAIL, n] = value * (by_width * by_tail + tail * (1 - near))
        work[TAIL_TAIL, n] = value * (by_tail * by_tail - spent)


@borrowing
def masses(
    tail: float, precision: float, squares: Floats, weights: Floats, n: int, work: Floats
) -> None:
    """The weighted sum of the mass within each squared distance, as entry n of the work."""
    value = by_width = by_tail = width_width = width_tail = tail_tail = 0.0
    if tail == 0:
        for k in range(squares.size):
            half = squares[k] * precision / 2
            beyond = weights[k] * fade(half)
            value += weights[k] - beyond
            by_width -= beyond * half
            width_width -= beyond * half * (half - 1)
    else:
        for k in range(squares.size):
            near = 1 / (1 + squares[k] * precision)
            spent, pull = tail * log_of(1 + squares[k] * precision), tail * (1 - near)
            beyond = weights[k] * fade(spent)
            value += weights[k] - beyond
            by_width -= beyond * pull
            by_tail += beyond * spent
            width_width -= beyond * pull * (pull - near)
            width_tail -= beyond * pull * (1 - spent)
            tail_tail += beyond * spent * (1 - spent)
    work[VALUE, n], work[BY_WIDTH, n], work[BY_TAIL, n] = value, by_width, by_tail
    work[WIDTH_WIDTH, n], work[WIDTH_TAIL, n] = width_width, width_tail
    work[TAIL_TAIL, n] = tail_tail


@borrowing
def _chain_rule(count: int, work: Floats) -> None:
    for n in range(count):
        value, sensitivity = work[VALUE, n], work[SENSITIVITY, n]
        work[FEATURES, n] = value
        work[FEATURES + 1, n] = value * sensitivity
        work[FEATURES + 5, n] = value * (sensitivity * sensitivity + work[BEND, n])
    for n in range(count):
        by_width, sensitivity, score = work[BY_WIDTH, n], work[SENSITIVITY, n], work[SCORE, n]
        work[FEATURES + 2, n] = by_width
        work[FEATURES + 3, n] = by_width * score
        work[FEATURES + 6, n] = by_width * sensitivity
        work[FEATURES + 7, n] = by_width * sensitivity * score
    for n in range(count):
        work[FEATURES + 4, n] = work[BY_TAIL, n]
        work[FEATURES + 8, n] = work[BY_TAIL, n] * work[SENSITIVITY, n]
        work[FEATURES + 14, n] = work[TAIL_TAIL, n]
    for n in range(count):
        twice, across, score = work[WIDTH_WIDTH, n], work[WIDTH_TAIL, n], work[SCORE, n]
        work[FEATURES + 9, n] = twice
        work[FEATURES + 10, n] = twice * score
        work[FEATURES + 11, n] = across
        work[FEATURES + 12, n] = twice * score * score
        work[FEATURES + 13, n] = across * score


@borrowing
def add_products(
    work: Floats, delayed: Floats, count: int, terms: int, used: int, slopes: bool, out: Floats
) -> None:
    """To `out[f, c]`, the sum of feature f times column c. Second derivatives in space meet only
    the `terms`, and without `slopes` there is one feature."""
    width = delayed.shape[1]
    if not slopes:
        for c in stride(0, terms, WIDTH):
            total = filled(0.0)
            for n in range(count):
                total = total + load(delayed, n * width + c) * work[VALUE, n]
            add_to(out, c, total)
        return
    _chain_rule(count, work)
    for first in stride(0, N_FEATURES, 5):
        row = (FEATURES + first) * BLOCK
        for c in stride(0, terms if first else used, WIDTH):
            # Five sums at once hide the latency of each.
            one = two = three = four = five = filled(0.0)
            for n in range(count):
                columns = load(delayed, n * width + c)
                one = one + columns * load_like(work, row + n, 0.0)
                two = two + columns * load_like(work, row + BLOCK + n, 0.0)
                three = three + columns * load_like(work, row + 2 * BLOCK + n, 0.0)
                four = four + columns * load_like(work, row + 3 * BLOCK + n, 0.0)
                five = five + columns * load_like(work, row + 4 * BLOCK + n, 0.0)
            add_to(out, first * width + c, one)
            add_to(out, (first + 1) * width + c, two)
            add_to(out, (first + 2) * width + c, three)
            add_to(out, (first + 3) * width + c, four)
            add_to(out, (first + 4) * width + c, five)
