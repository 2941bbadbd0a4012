"""The search for each event's likeliest parents."""

from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.engines.compiled import fade, inline, kernel
from hawkeskit.engines.stream import Stream, first_from


class Shape(NamedTuple):
    """A kernel in closed form. Term p is `heights[p] * x**orders[p] * exp(-x)`, where x is
    `rates[p, target, source]` times the delay; `rates` may have one target, or one source, for all.

    With an `exponent`, the one term is `heights[0] * (1 + x)**-exponent` instead.
    """

    heights: Floats
    orders: Ints
    rates: Floats
    exponent: float


class Weights(NamedTuple):
    """`pairs[i, j, p]` is the branching. With factors there is none, and it is `u[i] @ v[j, p]`,
    which for i itself is `pairs[i, 0, p]`, and for other types is at most `pairs[i, 1, p]`."""

    pairs: Floats
    u: Floats
    v: Floats


@inline
def _effect(
    shape: Shape, amounts: Floats, at: tuple[Any, int], j: Any, delay: float, bound: bool
) -> float:
    """What one event adds at this delay, with branching `amounts[at]`; or at most, from then on."""
    effect, rates = 0.0, shape.rates
    for p in range(shape.orders.size):
        rate = rates[p, min(at[0], rates.shape[1] - 1), min(j, rates.shape[2] - 1)]
        x = max(rate * delay, shape.orders[p] * bound)
        value = (1 + x) ** -shape.exponent if shape.exponent else fade(x)
        for _ in range(shape.orders[p]):
            value *= x
        effect += amounts[at[0], at[1], p] * shape.heights[p] * rate * value
    return effect


@kernel
def likeliest_parents(
    stream: Stream, shape: Shape, weights: Weights, low: int, high: int, parents: Ints, best: Floats
) -> None:
    """For the scored events of [low, high): the earlier events that add most, best first.

    Each source's events are walked backwards. Once one cannot beat the worst that is kept, only
    heavier ones before it could, so the walk goes on along those. With factors there is one walk
    over the target's own type, and one over all others.
    """
    times, types, last, (pairs, u, v) = stream.times, stream.types, parents.shape[1] - 1, weights
    marked, n_types, peaked = stream.weights.size > 0, len(pairs), shape.orders[-1] > 0
    # For each event: the one before, and the last heavier one; within its type, then among all.
    earlier = np.empty((2 if v.size else 1, 2 if marked else 1, high), np.int64)
    latest, row, taken = np.zeros(n_types, np.int64) - 1, 0, 0
    heaviest, exact = np.zeros(n_types + 1), pairs.copy()
    for w in range(stream.starts.size):
        first, stop = stream.bounds[stream.heads[w]], min(stream.bounds[w + 1], high)
        scored = max(first_from(times, min(stream.bounds[w], stop), stop, stream.starts[w]), low)
        taken = max(taken, first)
        for n in range(scored, stop):
            while times[taken] < times[n]:
                j, weight = np.uint32(types[taken]), stream.weights[taken] if marked else 1.0
                for walk in range(earlier.shape[0]):
                    earlier[walk, 0, taken] = m = taken - 1 if walk else latest[j]
                    while marked and m >= first and stream.weights[m] <= weight:
                        m = earlier[walk, 1, m]
                    earlier[walk, -1, taken] = m
                latest[j], heaviest[j] = taken, max(heaviest[j], weight)
                heaviest[n_types], taken = max(heaviest[n_types], weight), taken + 1
            i, worst = np.int64(types[n]), 0.0
            for walk in range(pairs.shape[1]):
                others = v.size > 0 and walk == 1
                source = i if v.size else walk
                m = taken - 1 if others else latest[source]
                if m < first or (shape.orders.size == 1 and pairs[i, walk, 0] == 0):
                    continue
                while m >= first:
                    delay, weight = times[n] - times[m], stream.weights[m] if marked else 1.0
                    effect = ceiling = _effect(shape, pairs, (i, walk), source, delay, True)
                    if ceiling * heaviest[n_types if others else source] <= worst:
                        break
                    if ceiling * weight <= worst:
                        m = earlier[int(others), -1, m]
                        continue
                    if others:
                        for p in range(v.shape[1]):
                            exact[i, 1, p] = 0.0
                            for r in range(u.shape[1] if types[m] != i else 0):
                                exact[i, 1, p] += u[i, r] * v[types[m], p, r]
                    if others or peaked:
                        effect = _effect(shape, exact, (i, walk), source, delay, False)
                    effect *= weight
                    if effect > worst:
                        k = last
                        while k and best[row, k - 1] < effect:
                            best[row, k], parents[row, k] = best[row, k - 1], parents[row, k - 1]
                            k -= 1
                        best[row, k], parents[row, k] = effect, m
                        worst = best[row, last]
                    m = earlier[int(others), 0, m]
            row += 1
