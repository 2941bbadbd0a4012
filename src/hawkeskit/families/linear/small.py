"""The plain fit of a few thousand events, compiled whole, so that no time goes on Python.

It takes the steps of `search.fit_one_scale` with the same loops, but none of its safeguards. At
any sign of trouble it gives up, and leaves the events to that.
"""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import HORIZON, compiled, helper, inline, read_only
from hawkeskit.loops.compiling.vectors import PADDING, WIDTH
from hawkeskit.loops.gram import in_vectors, on_cache_line
from hawkeskit.loops.linear.grid import grid_rows
from hawkeskit.loops.linear.one_decay import one_decay_sums
from hawkeskit.loops.linear.single import single_sums
from hawkeskit.loops.linear.sums import Columns, Reading, Sums
from hawkeskit.loops.recursion import SPENT, Bank, summarise
from hawkeskit.loops.stream import Stream, first_from, interval_statistics
from hawkeskit.optimise.problem import tolerance_for
from hawkeskit.optimise.quadratic import bounded_step
from hawkeskit.optimise.rows import fit_rows

MAX_EVENTS, MAX_TYPES = 5000, 8
# The profile's fits then stop a step sooner. They only choose where to climb.
_SLACK = 0.02
# The columns of a result.
LOG_DECAY, VALUE, PASSES, TIED = range(4)

_tolerance_for = inline(tolerance_for)


class Spans(NamedTuple):
    """Fit k is of events `lows[k]:highs[k]`, observed from `starts[k]` to `ends[k]`."""

    lows: Ints
    highs: Ints
    starts: Floats
    ends: Floats


@helper
def _sums(stream: Stream, theta: Floats, decay: float) -> tuple[Sums, Floats]:
    """The engine's sums, and the states at the window's start less those at its end."""
    count = len(theta)
    size = stream.times.size
    start = stream.starts[0]
    end = stream.ends[0]
    width, room = in_vectors(count), 1 + in_vectors(count + 2)
    lanes = on_cache_line(3 * width).reshape((3, width))
    weights = on_cache_line(6 * count * width).reshape((count, 2, 3, width))
    states = on_cache_line((3 + count) * 3 * width).reshape((3 + count, 3, width))
    index = np.empty((count, count), np.int32)
    spans = np.zeros((2, 3), np.int64)
    spans[0, 2] = spans[1, 2] = PADDING
    widths, spans[0, 1], spans[1, 1] = np.zeros(count, np.int64), width, 2 * width
    for j in range(width):
        lanes[0, j], lanes[1, j], lanes[2, j] = decay, j, decay
    for i in range(count):
        for j in range(count):
            weights[i, 0, 0, j] = weights[i, 1, 0, j] = decay * theta[i, 1 + j]
            weights[i, 1, 1, j], index[i, j], widths[i] = -decay * theta[i, 1 + j], j, count
    bank = Bank(lanes, 1, WIDTH, WIDTH, count, (3,), HORIZON)
    none = np.empty(0)
    sums = Sums(np.zeros(count), np.zeros((count, 1)), states[3:], np.zeros((count, room, room)))
    if count == 1:
        single_sums(stream, 0, size, states[2], decay, theta, sums)
    else:
        reading = Reading(0, theta, weights, spans, index[0], none, none.reshape(0, 0, 2))
        columns = Columns(index, widths, 0, 0.0)
        one_decay_sums(stream, bank, states[2], 0, size, reading, columns, none, sums)
    summarise(stream, bank, states[0], 0, first_from(stream.times, 0, size, start), start, SPENT)
    summarise(stream, bank, states[1], 0, size, end, SPENT)
    for m in range(3):
        for j in range(count):
            states[0, m, j] -= states[1, m, j]
    return sums, states[0]


@compiled
def climb(
    stream: Stream, totals: Floats, theta: Floats, log_decay: float, learn: bool, out: Floats
) -> float:
    """Newton steps, in place. Returns the final log decay, or NaN if any step is doubtful."""
    count = len(theta)
    before = -np.inf
    duration = stream.ends[0] - stream.starts[0]
    steps = np.empty(theta.shape)
    responses = np.zeros((count, 1, count + 1))
    gradient, room, coupling = np.empty(count + 1), np.empty(count + 1), np.empty(count + 1)
    tolerance = _tolerance_for(count, int(totals.sum()))
    for _ in range(12):
        sums, edges = _sums(stream, theta, np.exp(log_decay))
        value = left = slope = curvature = 0.0
        for i in range(count):
            gram, level = sums.gram[i], sums.level[i]
            value += sums.logs[i] - theta[i, 0] * duration
            gradient[0], coupling[0] = sums.base[i, 0] - duration, gram[0, count + 1]
            curvature += gram[count + 1, count + 1]
            for j in range(count):
                mass = max(totals[j] + edges[0, j], 0.0)
                turn = level[0, j] - level[1, j] + edges[1, j]
                gradient[1 + j], coupling[1 + j] = level[0, j] - mass, gram[1 + j, count + 1] - turn
                value, slope = value - theta[i, 1 + j] * mass, slope + theta[i, 1 + j] * turn
                curvature -= theta[i, 1 + j] * (
                    turn - 2 * (level[1, j] - level[2, j] + edges[2, j])
                )
            for a in range(count + 1):
                room[a], responses[i, 0, a] = -theta[i, a], coupling[a]
            left += bounded_step(gram, count + 1, gradient, room, steps[i], responses[i])
            for a in range(count + 1):
                slope -= coupling[a] * steps[i, a]
                curvature += coupling[a] * responses[i, 0, a]
        shift = slope / max(curvature, abs(slope) / 0.5, 1e-300) if learn else 0.0
        out[VALUE], out[PASSES] = value, out[PASSES] + 1
        if not value > before - 1e-9:
            break
        if left + shift * (slope - shift * curvature / 2) < tolerance:
            return log_decay
        for i in range(count):
            for a in range(count + 1):
                theta[i, a] = max(theta[i, a] + steps[i, a] + shift * responses[i, 0, a], 0.0)
        before = value
        log_decay = log_decay + shift
    return np.nan


@helper
def _profile(stream: Stream, counts: Ints, totals: Floats, grid: Floats, thetas: Floats) -> Floats:
    """The gain over Poisson at each log decay. `thetas` is by type and decay, in jumps."""
    n_types = counts.size
    size = counts.sum()
    duration = stream.ends[0] - stream.starts[0]
    decays, gains, own = np.exp(grid), np.zeros(grid.size), np.empty(grid.size)
    reads = np.empty(size, np.int64)
    places = np.empty(size, np.int64)
    free = np.zeros(n_types, np.int64)
    for i in range(1, n_types):
        free[i] = free[i - 1] + counts[i - 1]
    for n in range(size):
        reads[n] = stream.times.size - size + n
        places[n] = free[stream.types[reads[n]]]
        free[stream.types[reads[n]]] += 1
    rows = np.empty((size, n_types, grid.size), np.float32)
    costs = np.empty((grid.size, n_types + 1))
    edges = grid_rows(stream, decays, reads, places, rows)
    for g in range(grid.size):
        costs[g, 0] = duration
        for j in range(n_types):
            costs[g, 1 + j] = max(totals[j] + edges[j, g], 0.0) / decays[g]
    for i in range(n_types):
        if counts[i]:
            x = np.empty((n_types + 1, counts[i]), np.float32)
            start = np.zeros(1) + counts[i] / duration
            for n in range(counts[i]):
                x[0, n] = 1.0
            mine = rows[free[i] - counts[i] : free[i]]
            fit_rows(mine, x, costs, np.zeros(n_types) + 1, start, 1, _SLACK, thetas[i], own)
            for g in range(grid.size):
                gains[g] += own[g]
    return gains


@helper
def _fit(stream: Stream, given: float, best: Floats, out: Floats) -> None:
    n_types = len(best)
    times = stream.times
    start = stream.starts[0]
    counts, totals = np.zeros(n_types, np.int64), np.zeros(n_types)
    for n in range(first_from(times, 0, times.size, start), times.size):
        counts[stream.types[n]] += 1
        totals[stream.types[n]] += 1
    if counts.sum() < 20 or not stream.ends[0] > start:
        return
    tied, least = interval_statistics(stream)
    span = stream.ends[0] - min(start, times[0])
    learn = np.isnan(given)
    slow = -np.log(span)
    fast = -np.log(min(max(least, 1e-18 * span), span / 2))
    out[TIED] = tied / times.size
    grid = np.empty(int(np.ceil((fast - slow) / np.log(2) - 1e-6)) + 1 if learn else 1)
    for g in range(grid.size):
        grid[g] = slow + g * (fast - slow) / (grid.size - 1) if learn else given
    thetas = np.zeros((n_types, grid.size, n_types + 1))
    theta = np.empty(best.shape)
    gains = _profile(stream, counts, totals, grid, thetas)
    found = np.nan
    value = -np.inf
    top = gains.max()
    rivals = np.zeros(2, np.int64)
    for gain in gains:
        rivals[0], rivals[1] = rivals[0] + (gain > top - 0.2), rivals[1] + (gain > top - 2)
    if rivals[0] > 1 and rivals[1] > 2:  # a flat top
        return
    for g in range(grid.size):
        left, right = gains[max(g - 1, 0)], gains[min(g + 1, grid.size - 1)]
        if gains[g] < max(left, right) or gains[g] < 0.6 * top - 0.02:
            continue
        if learn and (g in (0, grid.size - 1) or top < 5):
            return
        offset = (right - left) / (2 * (2 * gains[g] - left - right)) if learn else 0.0
        other, share = g + int(np.sign(offset)), abs(offset)
        for i in range(n_types):
            for a in range(n_types + 1):
                one, two = (1.0, 1.0) if a == 0 else (np.exp(-grid[g]), np.exp(-grid[other]))
                theta[i, a] = (1 - share) * one * thetas[i, g, a] + share * two * thetas[
                    i, other, a
                ]
        log_decay = climb(
            stream, totals, theta, grid[g] + share * (grid[other] - grid[g]), learn, out
        )
        if np.isnan(log_decay) or (learn and not slow < log_decay < fast):
            return
        if out[VALUE] > value:
            found, value = log_decay, out[VALUE]
            for i in range(n_types):
                for a in range(n_types + 1):
                    best[i, a] = theta[i, a]
    out[LOG_DECAY], out[VALUE] = found, value


@compiled
def fit_small(stream: Stream, spans: Spans, given: float, thetas: Floats, results: Floats) -> None:
    """Fit each span of events that have no weights, at the log decay `given` unless that is NaN.

    `results[k, LOG_DECAY]` stays as it is where a fit was given up.
    """
    times, types, weights, sensitivities, _, _, _, heads = stream
    for k in range(len(results)):
        low = spans.lows[k]
        high = spans.highs[k]
        bounds = np.zeros(2, np.int64)
        bounds[1] = high - low
        window = read_only(bounds), spans.starts[k : k + 1], spans.ends[k : k + 1], heads[:1]
        if high - low <= MAX_EVENTS:
            _fit(
                Stream(times[low:high], types[low:high], weights, sensitivities, *window),
                given,
                thetas[k],
                results[k],
            )
