"""Where a sum of exponentials crosses zero, which is where a ReLU intensity stops or starts."""

import math

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import fade, helper, inline

# The rows of the scratch array: the terms, a derivative's heights, and two lists of roots.
RATES, HEIGHTS, _DERIVED, _TURNS, ROOTS = range(5)


@inline
def rescaled(work: Floats, row: int, first: int, count: int, delay: float) -> tuple[float, float]:
    """The terms from `first` on, over the first's exponential, and the slope of that."""
    value, slope = work[row, first], 0.0
    for p in range(first + 1, count):
        rate = work[RATES, p] - work[RATES, first]
        term = work[row, p] * fade(rate * delay)
        value, slope = value + term, slope - rate * term
    return value, slope


@inline
def _root(work: Floats, first: int, count: int, low: float, high: float, rising: bool) -> float:
    """Newton's method inside a bracket on which the sum is monotone."""
    if count - first == 2:
        ratio = -work[_DERIVED, first + 1] / work[_DERIVED, first]
        return min(max(math.log(ratio) / (work[RATES, first + 1] - work[RATES, first]), low), high)
    at = low
    for _ in range(200):
        value, slope = rescaled(work, _DERIVED, first, count, at)
        low, high = (at, high) if (value < 0) == rising else (low, at)
        following = at - value / slope
        if abs(following - at) <= 1e-14 * at or high - low <= 1e-14 * high:
            break
        at = following if low < following < high else (low + high) / 2
    return at


@helper
def find_crossings(work: Floats, count: int, length: float) -> int:
    """The roots in (0, length) of `count` terms in order of rate. Returns how many.

    Dividing by the slowest term and differentiating leaves a sum of one term fewer. Between that
    sum's roots this one is monotone, so working up from two terms finds every root.
    """
    found = 0
    for first in range(count - 2, -1, -1):
        for p in range(first, count):
            work[_DERIVED, p] = work[HEIGHTS, p]
            for slower in range(first):
                work[_DERIVED, p] *= work[RATES, slower] - work[RATES, p]
        turns, found, low = found, 0, 0.0
        for k in range(turns):
            work[_TURNS, k] = work[ROOTS, k]
        before = rescaled(work, _DERIVED, first, count, 0.0)[0]
        for k in range(turns + 1):
            high = work[_TURNS, k] if k < turns else length
            after = rescaled(work, _DERIVED, first, count, high)[0]
            if (before < 0 < after) or (after < 0 < before):
                work[ROOTS, found] = _root(work, first, count, low, high, before < 0)
                found += 1
            low, before = high, after
    return found
