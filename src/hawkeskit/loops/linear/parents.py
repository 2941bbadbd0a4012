"""The search for each event's likeliest parents, under a kernel that only falls."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Index, Ints
from hawkeskit.loops.compiling.jit import compiled, fade, inline
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import WIDTH, load, store
from hawkeskit.loops.stream import Stream, first_from


class ClosedForm(NamedTuple):
    """A kernel in closed form. Term p is `heights[p] * x**orders[p] * exp(-x)`, where x is
    `rates[p, target, source]` times the delay; `rates` may have one target, or one source, for all.

    With an `exponent`, the one term is `heights[0] * (1 + x)**-exponent` instead, which
    also fades at the rate `taper`.
    """

    heights: Floats
    orders: Ints
    rates: Floats
    exponent: float
    taper: float = 0.0


class Weights(NamedTuple):
    """`pairs[i, p, j]` is the branching. With factors there is none, and it is `u[i] @ v[j, p]`,
    which for i itself is `pairs[i, p, 0]`, and for other types is at most `pairs[i, p, 1]`.
    Without factors, rows of `pairs` are padded to whole vectors."""

    pairs: Floats
    u: Floats
    v: Floats


@inline
def _term(rate: float, exponent: float, delay: float) -> float:
    return rate * ((1 + rate * delay) ** -exponent if exponent else fade(rate * delay))


@inline
def _effect(shape: ClosedForm, amounts: Floats, i: Index, j: Index, delay: float) -> float:
    """What one event adds at this delay, by `amounts[i, :, j]`."""
    effect, rates = 0.0, shape.rates
    target, source = np.uint32(i * (rates.shape[1] > 1)), np.uint32(j * (rates.shape[2] > 1))
    for p in stride(0, shape.orders.size, 1):
        value = _term(rates[p, target, source], shape.exponent, delay)
        effect += amounts[i, p, j] * shape.heights[p] * value
    return effect * fade(shape.taper * delay) if shape.taper else effect


@inline
def _ceilings(
    shape: ClosedForm, pairs: Floats, i: Index, now: float, lasts: Floats, out: Floats
) -> None:
    """`_effect` for the last event of every walk, in a loop that vectorises if it can."""
    count = pairs.shape[2]
    if shape.exponent or shape.rates.size > shape.orders.size:
        for j in stride(0, count, 1):
            out[j] = _effect(shape, pairs, i, j, now - lasts[j]) if lasts[j] > -np.inf else 0.0
        return
    for p in stride(0, shape.orders.size, 1):
        rate, height = shape.rates[p, 0, 0], shape.heights[p]
        for j in stride(0, count, WIDTH):
            amounts = load(pairs, (i * shape.orders.size + p) * count + j) * (height * rate)
            value = amounts * fade(rate * (now - load(lasts, j)))
            store(out, j, value + load(out, j) if p else value)


@inline
def keep_best(parents: Ints, best: Floats, row: Index, event: int, effect: float) -> float:
    """Put the event in its place among the row's best, and return the worst that is kept."""
    for k in range(np.uint32(best.shape[1])):
        held, owner, better = best[row, k], parents[row, k], effect > best[row, k]
        best[row, k], parents[row, k] = max(effect, held), event if better else owner
        effect = min(effect, held)
        event = owner if better else event
    return best[row, best.shape[1] - 1]


@compiled
def likeliest_parents(
    stream: Stream,
    shape: ClosedForm,
    weights: Weights,
    low: int,
    high: int,
    parents: Ints,
    best: Floats,
) -> None:
    """For the scored events of [low, high): the earlier events that add most, best first.

    Each source's events are walked backwards. Once one cannot beat the worst that is kept, only
    heavier ones before it could, so the walk goes on along those. With factors there is one walk
    over the target's own type, and one over all others.
    """
    times, types, (pairs, u, v) = stream.times, stream.types, weights
    marked = stream.weights.size > 0
    n_types = len(pairs)
    # For each event: the one before, and the last heavier one; within its type, then among all.
    earlier = np.empty((2 if v.size else 1, 2 if marked else 1, high), np.int64)
    latest = np.zeros(n_types, np.int64) - 1
    row = 0
    taken = 0
    heaviest = np.zeros(n_types + 1)
    exact = pairs.copy() if v.size else pairs
    walks = 2 if v.size else n_types
    ceilings = np.zeros(pairs.shape[2])
    lasts = np.zeros(max(n_types, pairs.shape[2])) - np.inf
    for w in range(stream.starts.size):
        first, stop = stream.bounds[stream.heads[w]], min(stream.bounds[w + 1], high)
        scored = max(first_from(times, min(stream.bounds[w], stop), stop, stream.starts[w]), low)
        taken = max(taken, first)
        for n in stride(scored, stop, 1):
            while times[np.uint64(taken)] < times[n]:
                j, weight = np.uint32(types[taken]), stream.weights[taken] if marked else 1.0
                for walk in range(earlier.shape[0]):
                    earlier[walk, 0, taken] = m = taken - 1 if walk else latest[j]
                    while marked and m >= first and stream.weights[m] <= weight:
                        m = earlier[walk, 1, m]
                    earlier[walk, -1, taken] = m
                latest[j], lasts[j], heaviest[j] = taken, times[taken], max(heaviest[j], weight)
                heaviest[n_types], taken = max(heaviest[n_types], weight), taken + 1
            i = np.uint32(types[n])
            worst = 0.0
            if not v.size:
                _ceilings(shape, pairs, i, times[n], lasts, ceilings)
            for walk in stride(0, walks, 1):
                if not v.size and ceilings[walk] * heaviest[walk] <= worst:
                    continue
                others, source = v.size > 0 and walk == 1, np.uint32(i if v.size else walk)
                m = taken - 1 if others else latest[source]
                known = v.size == 0
                while m >= first:
                    at = np.uint64(m)
                    delay, weight = times[n] - times[at], stream.weights[at] if marked else 1.0
                    effect = ceilings[walk] if known else _effect(shape, pairs, i, walk, delay)
                    known = False
                    if effect * heaviest[np.uint32(n_types if others else source)] <= worst:
                        break
                    if effect * weight <= worst:
                        m = earlier[int(others), -1, at]
                        continue
                    if others:
                        for p in range(v.shape[1]):
                            exact[i, p, 1] = 0.0
                            for r in range(u.shape[1] if types[at] != i else 0):
                                exact[i, p, 1] += u[i, r] * v[types[at], p, r]
                        effect = _effect(shape, exact, i, walk, delay)
                    if effect * weight > worst:
                        worst = keep_best(parents, best, np.uint64(row), m, effect * weight)
                    m = earlier[int(others), 0, at]
            row += 1
