"""The pass of `dense.py` where an event has far fewer recent events than there are sources.

No state is carried. Each event looks back over those before it, until all the rest together could
change its intensity by no more than rounding does. Work then does not grow with the types, and a
target's sums stay in the processor's cache.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints, stable_order
from hawkeskit.loops.compiling.jit import add_log, compiled, fade, inline, prefetch
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import WIDTH, add_to, load, store
from hawkeskit.loops.linear.dense import DenseTask, target_batches
from hawkeskit.loops.linear.sums import Columns, Reading, Sums, in_sample
from hawkeskit.loops.stream import Stream, weight_of, window_of
from hawkeskit.loops.timeline import Timeline, baseline_in, piece_at
from hawkeskit.work import in_order

_BLOCK = 16
# With fewer sources or events it never pays, and with more traces their room might be refused.
_LEAST_SOURCES, _LEAST_EVENTS, _MOST_TRACES = 48, 1000, 1 << 29


class ByType(NamedTuple):
    """Type i's events, in order of time, are `events[firsts[i]:firsts[i + 1]]`."""

    events: Ints
    firsts: Ints

    @staticmethod
    def of(stream: Stream, n_types: int) -> ByType:
        counts = np.bincount(stream.types, minlength=n_types)
        return ByType(stable_order(stream.types, n_types), np.append(0, counts.cumsum()))


class _Point(NamedTuple):
    """The gradient of one log intensity, whose only entries are `values[columns[:count]]`."""

    values: Floats
    columns: Ints


class _Traces(NamedTuple):
    """At each rate, of the events that the present one looks back over: rate times delay, and the
    weight that is left. Each row ends with the latest."""

    ages: Floats
    left: Floats


@compiled
def _greatest_state(stream: Stream, rate: float) -> float:
    """A bound on that of all sources together, as exp(-x) <= 1 / (1 + x)."""
    state = greatest = 0.0
    for n in stride(0, stream.times.size, 1):
        age = rate * abs(stream.times[n] - stream.times[max(n - 1, 0)])
        state = state * (1 / (1 + age)) + weight_of(stream.weights, n)
        greatest = max(greatest, state)
    return greatest


@inline
def _add_entry(point: _Point, count: int, column: int, value: float) -> int:
    point.columns[count] = column
    count += (point.values[column] == 0) & (value != 0)
    point.values[column] += value
    return count


@inline
def _add_square(point: _Point, count: int, gram: Floats, b: int) -> None:
    """And clear the point."""
    for k in stride(0, count, 1):
        one = np.uint32(point.columns[k])
        for m in stride(k, count, 1):
            other = np.uint32(point.columns[m])
            gram[b, min(one, other), max(one, other)] += point.values[one] * point.values[other]
        point.values[one] = 0.0


@inline
def _trace_block(
    stream: Stream, traces: _Traces, shift: int, rate: float, now: float, low: int, high: int
) -> float:
    """Event n goes to flat place `n + shift`. Returns the share that is left of the oldest."""
    whole = high - low == _BLOCK
    for n in stride(low, high if whole else low, WIDTH):
        ages = (now - load(stream.times, n)) * rate
        store(traces.ages, n + shift, ages)
        store(traces.left, n + shift, fade(ages))
    for n in stride(high if whole else low, high, 1):
        age = (now - stream.times[n]) * rate
        store(traces.ages, n + shift, age)
        store(traces.left, n + shift, fade(age))
    share = traces.left[np.uint64(low + shift)]
    for n in stride(low, high if stream.weights.size else low, 1):
        traces.left[np.uint64(n + shift)] *= stream.weights[n]
    return share


@compiled
def _target_sums(
    stream: Stream,
    timeline: Timeline,
    by_type: ByType,
    rates: Floats,
    states: Floats,
    reading: Reading,
    columns: Columns,
    shares: Floats,
    negligible: float,
    sums: Sums,
) -> None:
    """`states` has the `_greatest_state` at each of the rates."""
    times, types, (logs, base, level, gram) = stream.times, stream.types, sums
    first_target, theta, weights, spans, places = reading[:5]
    n_rates, n_levels, lanes = rates.size, timeline.columns, weights.shape[3]
    # Memory is taken only as far as these are used.
    room = n_rates * times.size
    ages, left = traces = _Traces(np.empty(room), np.empty(room))
    firsts = np.empty(n_rates, np.int64)  # the oldest event traced at each rate
    point = _Point(np.zeros(gram.shape[1]), np.empty(gram.shape[1] + 1, np.int64))
    column_of, stakes, squares = np.empty(lanes, np.int64), np.empty(lanes), np.empty(lanes)
    for b in range(logs.size):
        heights, product, piece, peak = weights[b, 0, 0], 1.0, 0, 0.0
        for lane in stride(0, places.size, 1):
            source, r = divmod(lane, n_rates)
            # A lane adds to the intensity, and to a gradient whose size is its source's count.
            count = by_type.firsts[source + 1] - by_type.firsts[source]
            stakes[lane] = heights[lane] + (rates[r] / count if count else 0.0)
            column_of[lane], squares[lane], peak = -1, 0.0, max(peak, stakes[lane])
        for c in stride(0, columns.width[b], 1):
            column_of[places[columns.chosen[b, c]]] = n_levels + c
        stop = by_type.firsts[first_target + b + 1]
        for k in stride(by_type.firsts[first_target + b], stop, 1):
            event, ahead = by_type.events[k], by_type.events[min(k + 2, stop - 1)]
            for back in stride(0, 96, 8):
                prefetch(times, ahead - back)
                prefetch(types, ahead - back)
            now, window = times[event], window_of(stream.bounds, event)
            if now < stream.starts[window] or not in_sample(shares, b, event):
                continue
            oldest = stream.bounds[stream.heads[window]]
            while event > oldest and times[event - 1] == now:
                event -= 1
            piece = piece_at(timeline, piece, window, now)
            intensity = baseline_in(timeline, piece, theta, b)
            for r in stride(0, n_rates, 1):
                high, shift = event, (r + 1) * times.size - event
                while high > oldest:
                    low = max(high - _BLOCK, oldest)
                    rest = states[r] * _trace_block(stream, traces, shift, rates[r], now, low, high)
                    added = 0.0
                    for n in stride(low, high, 1):
                        at = np.uint64(types[n] * n_rates + r)
                        added += heights[at] * left[np.uint64(n + shift)]
                    intensity, high = intensity + added, low
                    if rest * peak <= negligible * min(intensity, peak):
                        break
                firsts[r] = high
            logs[b], product = add_log(logs[b], product, intensity)
            if level.size == 0:
                continue
            inverse, entries = 1 / intensity, 0
            for n in stride(0, timeline.which.shape[1], 1):
                column, value = timeline.which[piece, n], timeline.value[piece, n] * inverse
                base[b, column] += value
                if gram.size:
                    entries = _add_entry(point, entries, column, value)
            for r in stride(0, n_rates, 1):
                scale, shift = rates[r] * inverse, (r + 1) * times.size - event
                first = b * level.shape[1] * lanes + r
                for n in stride(firsts[r], event, 1):
                    place, density = first + types[n] * n_rates, left[np.uint64(n + shift)] * scale
                    add_to(level, place, density)
                    if level.shape[1] > 1:
                        age = ages[np.uint64(n + shift)]
                        add_to(level, place + lanes, density * age)
                        add_to(level, place + 2 * lanes, density * age * age * 0.5)
                for n in stride(firsts[r], event if gram.size else 0, 1):
                    trace, at = left[np.uint64(n + shift)], np.uint64(types[n] * n_rates + r)
                    column, density = column_of[at], trace * scale
                    share = trace * max(stakes[at] * inverse, 1.0)
                    if (share < columns.faint) & (density < 1):
                        # Its own square stays, so that no entry has a slope and no curvature.
                        squares[at] += density * density
                        continue
                    if column >= 0:
                        entries = _add_entry(point, entries, column, density)
                    for h in stride(1, len(spans) if heights[at] else 0, 1):
                        slope = weights[b, h, 0, at] + weights[b, h, 1, at] * ages[n + shift]
                        column = n_levels + columns.width[b] + h - 1
                        entries = _add_entry(point, entries, column, slope * trace * inverse)
            _add_square(point, entries, gram, b)
        logs[b] += np.log(product)
        for c in stride(0, columns.width[b], 1):
            gram[b, n_levels + c, n_levels + c] += squares[places[columns.chosen[b, c]]]


def _events_within(stream: Stream, spans: Floats) -> Floats:
    """How many lie within each span before an event, judged by a few events."""
    times = stream.times
    high = events = np.arange(512) * times.size // 512
    firsts = stream.bounds[stream.heads[np.searchsorted(stream.bounds, events, "right") - 1]]
    low, since = np.tile(firsts, (spans.size, 1)), times[events] - spans[:, None]
    for _ in range(times.size.bit_length()):
        middle = (low + high) // 2
        early = times[middle] < since
        low, high = np.where(early, middle + 1, low), np.where(early, high, middle)
    return (events - low).mean(axis=1)


def looks_back(stream: Stream, timeline: Timeline, task: DenseTask) -> bool:
    """Whether this pass can do the task, and in fewer nanoseconds an event than the other."""
    bank, size = task.bank, stream.times.size
    wide = bank.used >= _LEAST_SOURCES * bank.n_rates
    if not (
        wide and _LEAST_EVENTS <= size <= _MOST_TRACES / bank.n_rates and task.has_shared_decays
    ):
        return False
    # In e-foldings. An event's own cluster adds a few to what the share alone asks for.
    reach = 5 - np.log(task.negligible)
    recent = _events_within(stream, reach / bank.lanes[0, : bank.n_rates])
    fresh = recent.sum() * (1 - np.log(task.wanted.faint)) / reach
    squares = float((task.widths**2).mean())
    pieces = task.widths.size * timeline.begins.size / size
    looking = 4.5 * (recent + _BLOCK).sum() + pieces + squares * min(fresh / bank.used, 1) ** 2
    return bool(looking < bank.used * (0.6 + 0.7 * bank.moments[0] * task.gradient) + squares / 12)


def recent_sums(
    stream: Stream, timeline: Timeline, by_type: ByType, task: DenseTask
) -> Iterator[tuple[range, Sums]]:
    """As `dense_sums`."""
    bank, reading = task.bank, task.reading
    rates = bank.lanes[0, : bank.n_rates]
    states = np.array([_greatest_state(stream, rate) for rate in rates])
    most = max(len(reading.theta) // 16, 1)
    batches = target_batches(task.widths + timeline.columns, 1 << 21, most)

    def run(batch: range) -> tuple[range, Sums]:
        part = task.rows(slice(batch.start, batch.stop))
        sums = part.no_sums(timeline.columns)
        model = part.reading, part.wanted, part.shares, part.negligible
        _target_sums(stream, timeline, by_type, rates, states, *model, sums)
        return batch, sums

    return in_order(run, batches)
