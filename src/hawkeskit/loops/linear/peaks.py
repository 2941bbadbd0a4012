"""The likeliest parents under a kernel that peaks after a delay.

They lie around its peaks, however many events came since, so each search starts from there.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from hawkeskit.arrays import Floats, Index, Ints, stable_order
from hawkeskit.loops.compiling.jit import HORIZON, compiled, fade, inline
from hawkeskit.loops.linear.parents import keep_best
from hawkeskit.loops.stream import Stream, first_from, weight_of, window_of

# Turns are sought at this step in the log of the delay, from this share of the quickest stage.
_GRID, _SOONEST = 0.01, 1e-3


class Humps(NamedTuple):
    """Pair [i, j] has `amounts[i, j, c]` of the Erlang density of `orders[c] + 1` stages at
    `rates[c]`. As delays, `turns[i, j]` lists a valley, a peak, a valley and so on."""

    rates: Floats
    orders: Ints
    amounts: Floats
    turns: Floats


class Sources(NamedTuple):
    """Type j's events are `events[firsts[j]:firsts[j + 1]]`. For each place there, `heavier` has
    the nearest place before it with a greater weight, and the nearest after it."""

    events: Ints
    firsts: Ints
    heavier: Ints
    heaviest: Floats


def humps_of(rates: Floats, orders: Ints, amounts: Floats) -> Humps:
    count = rates.size
    ends = np.log([_SOONEST / rates.max(), ((orders + 1) / rates).max()])
    delays = np.exp(np.arange(ends[0], ends[1] + _GRID, _GRID))
    x, m = np.outer(rates, delays), orders[:, None]
    rises = rates[:, None] * np.exp(xlogy(m, x) - x - gammaln(m + 1)) * (m - x)
    turns = np.full((*amounts.shape[:2], 2 * count + 3), np.inf)
    for i, j in np.ndindex(amounts.shape[:2]):
        slopes = amounts[i, j] @ rises
        at = np.flatnonzero((slopes[:-1] > 0) != (slopes[1:] > 0))[: 2 * count]
        found = delays[at] * np.exp(_GRID * slopes[at] / (slopes[at] - slopes[at + 1]))
        found = np.append([0.0] if slopes[0] > 0 else [0.0, 0.0], found)
        turns[i, j, : found.size] = found
    return Humps(rates.copy(), orders.copy(), np.ascontiguousarray(amounts), turns)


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
def _height(humps: Humps, i: Index, j: Index, delay: float) -> float:
    total = rate = shape = x = 0.0
    order = 0
    for c in range(humps.rates.size):
        if humps.rates[c] != rate or humps.orders[c] < order:
            rate, order = humps.rates[c], 0
            x = min(rate * delay, HORIZON)
            shape = rate * fade(x)
        while order < humps.orders[c]:
            order += 1
            shape *= x / order
        total += humps.amounts[i, j, c] * shape
    return total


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
                middle = first_from(times, opening, closing, now - peak)
                start = first_from(events, firsts[j], firsts[j + 1], middle)
                for side, step in enumerate((-1, 1)):
                    place = start if side else start - 1
                    while firsts[j] <= place < firsts[j + 1] and opening <= events[place] < closing:
                        event = events[place]
                        delay = now - times[event]
                        height = _height(humps, i, j, delay)
                        within = humps.turns[i, j, k - 1] <= delay < humps.turns[i, j, k + 1]
                        if not within or height * heaviest[j] <= worst:
                            break
                        effect = height * weight_of(stream.weights, event)
                        if effect > worst:
                            worst = keep_best(parents, best, row, event, effect)
                            place += step
                        else:
                            place = heavier[side, place]
