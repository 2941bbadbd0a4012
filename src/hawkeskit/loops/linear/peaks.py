"""The likeliest parents under a kernel that peaks after a delay.

They lie around its peaks, however many events came since, so each search starts from there.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from hawkeskit.arrays import Floats, Index, Ints, stable_order
from hawkeskit.loops.compiling.jit import compiled, fade, inline
from hawkeskit.loops.linear.parents import keep_best
from hawkeskit.loops.stream import Stream, first_from, weight_of, window_of

_GRID = 0.02


class Humps(NamedTuple):
    """Pair [i, j] has the kernel `rate * exp(-x) * sum(branching[i, j, p] * x**p / p!)`, where x is
    `rate` times the delay. In x, `turns[i, j]` lists a valley, a peak, a valley and so on."""

    rate: float
    branching: Floats
    turns: Floats


class Sources(NamedTuple):
    """Type j's events are `events[firsts[j]:firsts[j + 1]]`. For each place there, `heavier` has
    the nearest place before it with a greater weight, and the nearest after it."""

    events: Ints
    firsts: Ints
    heavier: Ints
    heaviest: Floats


def humps_of(rate: float, branching: Floats) -> Humps:
    terms = branching.shape[2]
    x, orders = np.arange(0, terms + _GRID, _GRID), np.arange(terms)[:, None]
    densities = np.exp(xlogy(orders, x) - x - gammaln(orders + 1))
    turns = np.full((*branching.shape[:2], terms + 3), np.inf)
    for i, j in np.ndindex(branching.shape[:2]):
        slopes = np.diff(branching[i, j], append=0.0) @ densities
        slopes[0] = slopes[0] or slopes[1]
        at = np.flatnonzero((slopes[:-1] > 0) != (slopes[1:] > 0))[:terms]
        found = x[at] + _GRID * slopes[at] / (slopes[at] - slopes[at + 1])
        found = np.append([0.0] if slopes[0] > 0 else [0.0, 0.0], found)
        turns[i, j, : found.size] = found
    return Humps(rate, np.ascontiguousarray(branching), turns)


@compiled
def _find_heavier(weights: Floats, sources: Sources) -> None:
    events, firsts, heavier, heaviest = sources
    for j in range(heaviest.size):
        low, high = firsts[j], firsts[j + 1]
        for side, step in enumerate((-1, 1)):
            for k in range(high - low):
                place = high - 1 - k if side else low + k
                weight, other = weight_of(weights, events[place]), place + step
                while low <= other < high and weight_of(weights, events[other]) <= weight:
                    other = heavier[side, other]
                heavier[side, place], heaviest[j] = other, max(heaviest[j], weight)


def sources_of(stream: Stream, n_types: int) -> Sources:
    events = stable_order(stream.types, n_types)
    firsts = np.append(0, np.cumsum(np.bincount(stream.types, minlength=n_types)))
    sources = Sources(events, firsts, np.empty((2, events.size), np.int64), np.zeros(n_types))
    _find_heavier(stream.weights, sources)
    return sources


@inline
def _height(humps: Humps, i: Index, j: Index, x: float) -> float:
    total = 0.0
    for p in range(humps.branching.shape[2] - 1, -1, -1):
        total = humps.branching[i, j, p] + total * min(x, 1e3) / (p + 1)
    return humps.rate * total * fade(x)


@compiled
def parents_near_peaks(
    stream: Stream, humps: Humps, sources: Sources, scored: Ints, parents: Ints, best: Floats
) -> None:
    """For each of the `scored` events: the earlier events that add most, best first."""
    times, (events, firsts, heavier, heaviest) = stream.times, sources
    for row, n in enumerate(scored):
        i, now, worst = stream.types[n], times[n], 0.0
        opening = stream.bounds[stream.heads[window_of(stream.bounds, n)]]
        closing = first_from(times, opening, n, now)
        for j in range(heaviest.size):
            for k in range(1, humps.turns.shape[2] - 1, 2):
                peak = humps.turns[i, j, k]
                if peak == np.inf or _height(humps, i, j, peak) * heaviest[j] <= worst:
                    continue
                middle = first_from(times, opening, closing, now - peak / humps.rate)
                start = first_from(events, firsts[j], firsts[j + 1], middle)
                for side, step in enumerate((-1, 1)):
                    place = start if side else start - 1
                    while firsts[j] <= place < firsts[j + 1] and opening <= events[place] < closing:
                        event = events[place]
                        x = humps.rate * (now - times[event])
                        height = _height(humps, i, j, x)
                        within = humps.turns[i, j, k - 1] <= x < humps.turns[i, j, k + 1]
                        if not within or height * heaviest[j] <= worst:
                            break
                        effect = height * weight_of(stream.weights, event)
                        if effect > worst:
                            worst = keep_best(parents, best, row, event, effect)
                            place += step
                        else:
                            place = heavier[side, place]
