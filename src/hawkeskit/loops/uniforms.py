"""Sums for testing that residuals are independent and uniform, in linear time."""

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import compiled, fade
from hawkeskit.loops.compiling.strides import stride

_BLOCK = 2048
# Fewer values than this are quicker to sort.
_MANY, _BINS = 100_000, 1 << 16


@compiled
def as_uniform(residuals: Floats) -> Floats:
    """A standard exponential's distribution function."""
    uniform = np.empty(residuals.size)
    for n in range(residuals.size):
        uniform[n] = 1 - fade(residuals[n])
    return uniform


@compiled
def _lagged(values: Floats, mean: float, products: Floats) -> None:
    for low in stride(0, values.size, _BLOCK):
        for lag in stride(0, products.size, 1):
            later, earlier, total = values[low + lag : low + lag + _BLOCK], values[low:], 0.0
            for n in range(later.size):
                total += (later[n] - mean) * (earlier[n] - mean)
            products[lag] += total


def lagged(values: Floats, lags: int) -> Floats:
    """The sums of products about the mean, at each lag from 0."""
    products = np.zeros(lags + 1)
    _lagged(values, values.mean(), products)
    return products


@compiled
def _binned(uniform: Floats, counts: Ints, wanted: Ints, kept: Floats) -> None:
    """Count each bin's values, and keep those of the bins where `wanted` is 1."""
    used = 0
    for n in stride(0, uniform.size, 1):
        place = np.uint32(min(int(uniform[n] * _BINS), _BINS - 1))
        counts[place] += 1
        kept[used] = uniform[n]
        used += wanted[place]


def distance_from_uniform(uniform: Floats) -> float:
    """Kolmogorov's. Of many values, only those in bins where it may be reached are sorted."""
    size, passed_over = uniform.size, np.zeros(1)
    if size > _MANY:
        counts, wanted = np.zeros(_BINS, np.int32), np.zeros(_BINS, np.int32)
        _binned(uniform, counts, wanted, np.empty(1))
        after, edges = np.cumsum(counts), np.arange(_BINS + 1) / _BINS
        before = after - counts
        most = np.maximum(after / size - edges[:-1], edges[1:] - before / size)
        wanted[most >= np.abs(after / size - edges[1:]).max()] = 1
        own = counts * wanted
        _binned(uniform, 0 * counts, wanted, kept := np.empty(own.sum() + 1))
        uniform = kept[:-1]
        passed_over = np.repeat(after - np.cumsum(own), own)
    ranks = np.arange(0.5, uniform.size) + passed_over
    return float(np.abs(np.sort(uniform) - ranks / size).max() + 0.5 / size)
