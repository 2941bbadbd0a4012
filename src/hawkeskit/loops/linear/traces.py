"""What one event sees when it looks back, and what that adds to its target's sums."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints, stable_order
from hawkeskit.loops.compiling.jit import compiled, fade, inline
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import PADDING, WIDTH, add_to, load, size_of, store
from hawkeskit.loops.linear.sums import Columns, Reading
from hawkeskit.loops.stream import Stream, weight_of

BLOCK = 16
# Traces under this share of an intensity change a gradient by less than any tolerance.
_GRADIENT_SHARE = 1e-7


class ByType(NamedTuple):
    """Type i's events, in order of time, are `events[firsts[i]:firsts[i + 1]]`."""

    events: Ints
    firsts: Ints

    @staticmethod
    def of(stream: Stream, n_types: int) -> ByType:
        counts = np.bincount(stream.types, minlength=n_types)
        return ByType(stable_order(stream.types, n_types), np.append(0, counts.cumsum()))


class Past(NamedTuple):
    """For each of the `rates`: what is `left` of each event's weight at the last event of its
    block, and a bound on the `states` of all sources together. The shape parameters are the logs
    of the `learned` rates."""

    rates: Floats
    left: Floats
    states: Floats
    learned: Ints


class Target(NamedTuple):
    """By rate and then by source: the jump in its intensity; that and the jump in a gradient whose
    size is the source's count; and the column in its Gram matrix, or -1. Then the sum of the
    squares of faint densities, and the present event's."""

    jumps: Floats
    stakes: Floats
    columns: Ints
    squares: Floats
    faint: Floats


class Point(NamedTuple):
    """The gradient of one log intensity, whose only entries are `values[columns[:count]]`."""

    values: Floats
    columns: Ints


class Traces(NamedTuple):
    """What is `left` now of recent events, in a row for each rate that ends with the latest. Those
    from event `counted[r]` on bear on the gradient, and those from `fresh[r]` on the curvature."""

    left: Floats
    counted: Ints
    fresh: Ints


@compiled
def fade_within_blocks(stream: Stream, rate: float, left: Floats) -> float:
    """Returns the bound on the state."""
    times, state, greatest = stream.times, 0.0, 0.0
    for low in stride(0, times.size, BLOCK):
        high, weights, kept = min(low + BLOCK, times.size), 0.0, 0.0
        for n in stride(low, high if high - low == BLOCK else low, WIDTH):
            store(left, n, fade(size_of((times[high - 1] - load(times, n)) * rate)))
        for n in stride(low, high, 1):
            weight = weight_of(stream.weights, n)
            left[n] *= weight
            weights, kept = weights + weight, kept + left[n]
        # Where a sequence begins, any factor will do, since the true state falls to zero.
        factor = fade(rate * abs(times[high - 1] - times[max(low - 1, 0)]))
        greatest = max(greatest, state + weights)
        state = state * factor + kept
    return greatest


@inline
def take_target(
    target: Target, rates: Floats, reading: Reading, columns: Columns, by_type: ByType, b: int
) -> float:
    """Returns its greatest stake."""
    count, edges = by_type.firsts.size - 1, reading.places.size
    n_levels, peak = reading.theta.shape[1] - edges, 0.0
    for r in stride(0, rates.size, 1):
        for j in stride(0, count, 1):
            at, events = np.uint64(r * count + j), by_type.firsts[j + 1] - by_type.firsts[j]
            target.jumps[at] = rates[r] * reading.theta[b, np.uint64(n_levels + at)]
            target.stakes[at] = target.jumps[at] + (rates[r] / events if events else 0.0)
            target.columns[at], target.squares[at], target.faint[at] = -1, 0.0, 0.0
            peak = max(peak, target.stakes[at])
    for c in stride(0, columns.width[b], 1):
        target.columns[columns.chosen[b, c]] = n_levels + c
    return peak


@inline
def _trace_some(
    stream: Stream, left: Floats, shift: int, rate: float, now: float, low: int, high: int
) -> None:
    """Of events that are no whole block. Event n goes to place `n + shift`."""
    times, first = stream.times, high - (high - low + WIDTH - 1) // WIDTH * WIDTH
    for n in stride(max(first, 0), high if first >= 0 else 0, WIDTH):
        store(left, n + shift, fade(size_of((now - load(times, n)) * rate)))
    for n in stride(low, high if first < 0 else low, 1):
        store(left, n + shift, fade((now - times[n]) * rate))
    for n in stride(low, high if stream.weights.size else low, 1):
        left[np.uint64(n + shift)] *= stream.weights[n]


@inline
def _shift(stream: Stream, r: int, event: int) -> int:
    """From an event to its place among the traces, before this one at rate r."""
    return (r + 1) * (stream.times.size + PADDING) - event


@inline
def look_back(
    stream: Stream,
    past: Past,
    traces: Traces,
    jumps: Floats,
    events: tuple[int, int],
    now: float,
    intensity: float,
    peak: float,
    shares: tuple[float, float],
) -> float:
    """Add to the intensity what this range of events leaves. `shares` are the negligible and the
    faint one."""
    (oldest, event), (negligible, faint), left = events, shares, traces.left
    for r in stride(0, past.rates.size, 1):
        rate, shift, first = (
            past.rates[r],
            _shift(stream, r, event),
            r * jumps.size // past.rates.size,
        )
        traces.counted[r] = traces.fresh[r] = high = event
        while high > oldest:
            low, added = max((high - 1) & -BLOCK, oldest), 0.0
            factor = fade((now - stream.times[np.uint64(high - 1)]) * rate)
            rest, scale = past.states[r] * factor, min(intensity, peak)
            if rest * peak <= negligible * scale:
                break
            if rest * peak >= faint * scale or rest * rate >= intensity:
                traces.counted[r] = traces.fresh[r] = low
            elif rest * peak > _GRADIENT_SHARE * scale:
                traces.counted[r] = low
            if high - low == BLOCK:
                for k in range(0, BLOCK, WIDTH):
                    own = load(past.left, r * stream.times.size + low + k)
                    store(left, low + shift + k, own * factor)
                for k in range(BLOCK):
                    source = np.uint32(stream.types[np.uint64(low + k)])
                    added += jumps[np.uint64(first + source)] * left[np.uint64(low + shift + k)]
            else:
                _trace_some(stream, left, shift, rate, now, low, high)
                for n in stride(low, high, 1):
                    added += jumps[np.uint64(first + stream.types[n])] * left[np.uint64(n + shift)]
            intensity, high = intensity + added, low
    return intensity


@inline
def add_levels(
    stream: Stream,
    rates: Floats,
    traces: Traces,
    event: int,
    now: float,
    inverse: float,
    level: Floats,
    b: int,
) -> None:
    rows, lanes = level.shape[1:]
    for r in stride(0, rates.size, 1):
        scale, shift, first = rates[r] * inverse, _shift(stream, r, event), b * rows * lanes + r
        for n in stride(traces.counted[r], event if rows == 1 else 0, 1):
            density = traces.left[np.uint64(n + shift)] * scale
            add_to(level, first + stream.types[n] * rates.size, density)
        for n in stride(traces.counted[r], event if rows > 1 else 0, 1):
            density = traces.left[np.uint64(n + shift)] * scale
            place, age = first + stream.types[n] * rates.size, (now - stream.times[n]) * rates[r]
            add_to(level, place, density)
            add_to(level, place + lanes, density * age)
            add_to(level, place + 2 * lanes, density * age * age * 0.5)


@inline
def add_entry(point: Point, count: int, column: int, value: float) -> int:
    at = np.uint64(column)
    point.columns[np.uint64(count)] = column
    count += (point.values[at] == 0) & (value != 0)
    point.values[at] += value
    return count


@inline
def _add_faint(target: Target, place: int, density: float) -> None:
    """A source's faint traces keep the square of their sum, so that no entry has a slope and too
    little curvature."""
    at = np.uint64(place)
    target.squares[at] += density * (2 * target.faint[at] + density)
    target.faint[at] += density


@inline
def add_traces(
    stream: Stream,
    past: Past,
    traces: Traces,
    target: Target,
    event: int,
    now: float,
    inverse: float,
    faint: float,
    point: Point,
    count: int,
    shapes: int,
) -> int:
    """To a point that has `count` entries. The shape parameters' columns begin at `shapes`."""
    for r in stride(0, past.rates.size, 1):
        rate, shift, slope = past.rates[r], _shift(stream, r, event), 0.0
        first = r * target.jumps.size // past.rates.size
        for n in stride(traces.counted[r], traces.fresh[r], 1):
            density = traces.left[np.uint64(n + shift)] * (rate * inverse)
            _add_faint(target, first + stream.types[n], density)
        for n in stride(traces.fresh[r], event, 1):
            trace, at = traces.left[np.uint64(n + shift)], np.uint64(first + stream.types[n])
            density, share = trace * (rate * inverse), trace * max(target.stakes[at] * inverse, 1.0)
            if (share < faint) & (density < 1):
                _add_faint(target, first + stream.types[n], density)
                continue
            slope += target.jumps[at] * trace * (1 - (now - stream.times[n]) * rate)
            # The last of the values takes what has no column, and is never counted.
            chosen = target.columns[at] >= 0
            column = target.columns[at] if chosen else point.values.size - 1
            count = add_entry(point, count, column, density * chosen)
        for n in stride(traces.counted[r], event, 1):
            target.faint[np.uint64(first + stream.types[n])] = 0.0
        for h in stride(0, past.learned.size, 1):
            if past.learned[h] == r:
                count = add_entry(point, count, shapes + h, slope * inverse)
    return count


@inline
def add_square(point: Point, count: int, gram: Floats, b: int) -> None:
    """And clear the point."""
    size = gram.shape[2]
    for k in stride(0, count, 1):
        one = point.columns[k]
        value = point.values[np.uint64(one)]
        for m in stride(k, count, 1):
            other = point.columns[m]
            place = (b * size + min(one, other)) * size + max(one, other)
            add_to(gram, place, value * point.values[np.uint64(other)])
        point.values[np.uint64(one)] = 0.0
