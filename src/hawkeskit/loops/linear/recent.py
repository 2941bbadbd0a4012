"""The pass of `dense.py` where an event has far fewer recent events than there are sources.

No state is carried. Each event looks back over those before it, until all the rest together could
change its intensity by no more than rounding does. Work then does not grow with the types, and a
target's sums stay in the processor's cache.
"""

from collections.abc import Iterator

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import add_log, compiled, prefetch
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import PADDING
from hawkeskit.loops.linear.dense import DenseTask, target_batches
from hawkeskit.loops.linear.sums import Columns, Reading, Sums, in_sample
from hawkeskit.loops.linear.traces import (
    BLOCK,
    ByType,
    Past,
    Point,
    Target,
    Traces,
    add_entry,
    add_levels,
    add_square,
    add_traces,
    fade_within_blocks,
    look_back,
    take_target,
)
from hawkeskit.loops.stream import Stream, window_of
from hawkeskit.loops.timeline import Timeline, baseline_in, piece_at
from hawkeskit.work import in_order

# With fewer sources or events it never pays, and with more traces their room might be refused.
_LEAST_SOURCES, _LEAST_EVENTS, _MOST_TRACES = 48, 1000, 1 << 29


@compiled
def _target_sums(
    stream: Stream,
    timeline: Timeline,
    by_type: ByType,
    past: Past,
    reading: Reading,
    columns: Columns,
    shares: Floats,
    negligible: float,
    sums: Sums,
) -> None:
    times, (logs, base, level, gram), rates = stream.times, sums, past.rates
    edges, cuts = reading.places.size, np.empty((2, rates.size), np.int64)
    # Memory is taken only as far as the traces are used.
    traces = Traces(np.empty(rates.size * (times.size + PADDING)), cuts[0], cuts[1])
    target = Target(
        np.empty(edges),
        np.empty(edges),
        np.empty(edges, np.int64),
        np.empty(edges),
        np.empty(edges),
    )
    point = Point(np.zeros(gram.shape[1] + 1), np.empty(gram.shape[1] + 1, np.int64))
    for b in range(logs.size):
        peak = take_target(target, rates, reading, columns, by_type, b)
        product, piece, window, stop = 1.0, 0, 0, by_type.firsts[reading.first + b + 1]
        for k in stride(by_type.firsts[reading.first + b], stop, 1):
            event, ahead = by_type.events[k], by_type.events[min(k + 2, stop - 1)]
            for back in range(0, 64, 8):
                prefetch(times, ahead - back)
                prefetch(past.left, ahead - back)
                prefetch(stream.types, ahead - back)
            if event >= stream.bounds[window + 1]:
                window = window_of(stream.bounds, event)
            now, oldest = times[event], stream.bounds[stream.heads[window]]
            if now < stream.starts[window] or not in_sample(shares, b, event):
                continue
            while event > oldest and times[event - 1] == now:
                event -= 1
            piece = piece_at(timeline, piece, window, now)
            intensity = baseline_in(timeline, piece, reading.theta, b)
            limits = negligible, columns.faint if gram.size else np.inf
            known = (oldest, event), now, intensity, peak, limits
            intensity = look_back(stream, past, traces, target.jumps, *known)
            logs[b], product = add_log(logs[b], product, intensity)
            if level.size == 0:
                continue
            inverse, entries = 1 / intensity, 0
            add_levels(stream, rates, traces, event, now, inverse, level, b)
            for n in stride(0, timeline.which.shape[1], 1):
                column, value = timeline.which[piece, n], timeline.value[piece, n] * inverse
                base[b, column] += value
                if gram.size:
                    entries = add_entry(point, entries, column, value)
            if gram.size:
                read = event, now, inverse, columns.faint
                shapes = timeline.columns + columns.width[b]
                entries = add_traces(stream, past, traces, target, *read, point, entries, shapes)
                add_square(point, entries, gram, b)
        logs[b] += np.log(product)
        for c in stride(0, columns.width[b], 1):
            column = timeline.columns + c
            gram[b, column, column] += target.squares[columns.chosen[b, c]]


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
        wide and _LEAST_EVENTS <= size <= _MOST_TRACES / bank.n_rates and task.decays is not None
    ):
        return False
    # In e-foldings. An event's own cluster adds a few to what the share alone asks for.
    reach = 5 - np.log(task.negligible)
    recent = _events_within(stream, reach / bank.lanes[0, : bank.n_rates])
    fresh = recent.sum() * (1 - np.log(task.wanted.faint)) / reach
    squares, rows = float((task.widths**2).mean()), bank.moments[0] * task.gradient
    pieces = task.widths.size * timeline.begins.size / size
    products = squares * min(fresh / bank.used, 1) ** 2 + 8 * fresh * bool(squares)
    looking = (2 + rows / 2) * (recent + BLOCK).sum() + pieces + products
    ageing = 0.0 if bank.n_rates == 1 and timeline.steady else 0.3 * bank.moments[0]
    return bool(looking < bank.used * (0.5 + 0.4 * rows + ageing) + squares / 16)


def recent_sums(
    stream: Stream, timeline: Timeline, by_type: ByType, task: DenseTask
) -> Iterator[tuple[range, Sums]]:
    """As `dense_sums`."""
    rates, reading = task.bank.lanes[0, : task.bank.n_rates], task.reading
    left = np.zeros((rates.size, stream.times.size))
    states = [fade_within_blocks(stream, *pair) for pair in zip(rates, left, strict=True)]
    assert task.decays is not None
    past = Past(rates, left, np.array(states), task.decays)
    most = max(len(reading.theta) // 16, 1)
    batches = target_batches(task.widths + timeline.columns, 1 << 21, most)

    def run(batch: range) -> tuple[range, Sums]:
        part = task.rows(slice(batch.start, batch.stop))
        sums = part.no_sums(timeline.columns)
        model = part.reading, part.wanted, part.shares, part.negligible
        _target_sums(stream, timeline, by_type, past, *model, sums)
        return batch, sums

    return in_order(run, batches)
