"""Value and gradient under a link, in time linear in the types.

Each target's drive is carried as the heights of the kernel's shapes. They decay, and an event of
type j adds column j. The gradient comes from the same recursion run backwards through a block of
spans: what an event adds to it is the integral of its shapes over all that follows.
"""

from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import HORIZON, compiled, fade, flushed, helper, inline
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import PADDING, WIDTH, add_to, aligned, filled, load, store
from hawkeskit.loops.gram import on_cache_line
from hawkeskit.loops.linear.sums import Reading, Sums
from hawkeskit.loops.linked.links import evaluate, log_intensity
from hawkeskit.loops.linked.panels import Accuracy, Panels, integrate, zero
from hawkeskit.loops.linked.trace import Trace
from hawkeskit.loops.linked.walk import UNOBSERVED, Intervals, Spans, spans_of
from hawkeskit.loops.recursion import RECIPROCALS, Bank, age, take_in
from hawkeskit.loops.stream import Stream, weight_of
from hawkeskit.loops.timeline import Timeline

# A block ends with work for every source, so it has at least as many spans as there are types.
_BLOCK = 128


class Carried(NamedTuple):
    """Distinct `targets`, each with its setting of the link's `scales` and its row of the
    `reading`. All sources share the bank's rates."""

    link: int
    scales: Floats
    targets: Ints
    bank: Bank
    reading: Reading
    accuracy: Accuracy

    def rows(self, rows: slice) -> Carried:
        own: dict[str, Any] = {"scales": self.scales[rows], "targets": self.targets[rows]}
        return self._replace(reading=self.reading.rows(rows), **own)

    def gram_size(self, n_levels: int) -> int:
        return 0

    def ns_per_interval(self, n_types: int) -> float:
        """For one target."""
        return 8 + self.bank.moments[0] * self.bank.n_rates

    def most_targets(self, n_types: int) -> int:
        """In a batch, whose heights must stay in the cache."""
        return 64 if self.bank.moments[0] * self.bank.n_rates <= 8 else 32


class Batch(NamedTuple):
    """With the targets along the last axis. An event of type j adds `jumps[j]` to the heights, and
    is scored in `lanes[j]` unless that is negative."""

    jumps: Floats
    levels: Floats
    scales: Floats
    lanes: Ints
    targets: Ints

    @staticmethod
    def of(model: Carried, n_levels: int) -> Batch:
        bank, reading, count = model.bank, model.reading, model.targets.size
        depth = -(-reading.spans[0, 1] // bank.lanes.shape[1])
        width = -(-count // WIDTH) * WIDTH
        weights = reading.weights[:, 0, :depth, : bank.used].reshape(count, depth, -1, bank.n_rates)
        n_types = weights.shape[2]
        jumps, levels = aligned(n_types, depth, bank.n_rates, width), aligned(n_levels, width)
        jumps[..., :count] = weights.transpose(2, 1, 3, 0)
        levels[:, :count] = reading.theta[:, :n_levels].T
        lanes = np.full(n_types, -1)
        lanes[model.targets] = np.arange(count)
        flat = jumps.reshape(n_types, -1, width)
        return Batch(flat, levels, model.scales.copy(), lanes, model.targets.astype(np.int64))


class _Gradient(NamedTuple):
    """In the `levels`, and in each source's rows of the `state`. Empty if it is not wanted."""

    levels: Floats
    state: Floats


@inline
def shapes_after(rates: Floats, delay: float, shapes: Floats, n: int) -> None:
    for r in stride(0, rates.size, 1):
        x = min(rates[r] * delay, HORIZON)
        shape = fade(x)
        for m, k in enumerate(stride(r, shapes.shape[1], rates.size)):
            shapes[n, k] = shape
            shape *= x * RECIPROCALS[m]


@inline
def age_heights(heights: Floats, count: int, shapes: Floats, n: int) -> None:
    """A later stage passes into the earlier ones."""
    rows, size = heights.shape
    for low in stride(0, rows, count):
        for r in stride(0, count, 1):
            for b in stride(0, size, WIDTH):
                height = filled(0.0)
                for k in stride(r, rows - low, count):
                    height = height + load(heights, (low + k) * size + b) * shapes[n, k]
                store(heights, (low + r) * size + b, flushed(height))


@inline
def _add_later(moments: Floats, count: int, shapes: Floats, n: int) -> None:
    """Add to span n's moments those of all that follows it."""
    rows, size = shapes.shape[1], moments.shape[1]
    for high in stride(0, rows, count):
        for r in stride(0, count, 1):
            own, later = (n * rows + high + r) * size, ((n + 1) * rows + high + 2 * r) * size
            for b in stride(0, size, WIDTH):
                moment = load(moments, own + b)
                for k in stride(r, high + r + 1, count):
                    moment = moment + load(moments, later - k * size + b) * shapes[n, k]
                store(moments, own + b, flushed(moment))


@inline
def _add_multiple(target: Floats, at: int, factor: float, source: Floats, low: int, n: int) -> None:
    for k in stride(0, n, WIDTH):
        add_to(target, at + k, load(source, low + k) * factor)


@helper
def add_heights(bank: Bank, state: Floats, jumps: Floats, heights: Floats) -> None:
    """Add the heights that the sources' state gives."""
    (n_types, rows, size), count = jumps.shape, bank.n_rates
    for j in range(n_types):
        for k in range(rows):
            amount = state[k // count, j * count + k % count]
            if amount != 0:
                for low in stride(k, rows, count):
                    own = low - k + k % count
                    _add_multiple(heights, own * size, amount, jumps, (j * rows + low) * size, size)


@helper
def _add_earlier(bank: Bank, state: Floats, moments: Floats, out: Floats) -> None:
    """What the events before a block add to the gradient, from the state that they left."""
    (n_types, rows, size), count = out.shape, bank.n_rates
    for j in range(n_types):
        first = 0
        for depth in bank.moments:
            for m in stride(0, depth, 1):
                for r in stride(0, count, 1):
                    amount = state[first + m, j * count + r]
                    if amount != 0:
                        for k in stride(0, depth - m, 1):
                            at = (j * rows + (first + m + k) * count + r) * size
                            _add_multiple(out, at, amount, moments, (k * count + r) * size, size)
            first += depth


@helper
def _sweep_back(
    stream: Stream,
    bank: Bank,
    state: Floats,
    spans: Spans,
    block: tuple[int, int],
    shapes: Floats,
    moments: Floats,
    out: Floats,
) -> None:
    """Add a block's share of the gradient, and move the state to the block's end."""
    low, high = block
    rows, size, count = shapes.shape[1], moments.shape[1], bank.n_rates
    zero(moments, (high - low) * rows * size, (high - low + 1) * rows * size)
    for n in range(high - low - 1, -1, -1):
        for event in stride(spans.events[low + n], spans.events[low + n + 1], 1):
            weight = weight_of(stream.weights, event)
            at = stream.types[event] * out.shape[1] * size
            for depth in bank.moments:
                _add_multiple(out, at, weight, moments, (n + 1) * rows * size, depth * count * size)
                at += depth * count * size
                weight *= stream.sensitivities[event] if len(bank.moments) > 1 else 1.0
        _add_later(moments, count, shapes, n)
    _add_earlier(bank, state, moments, out)
    age(bank, state, spans.lengths[low:high].sum())
    delay = 0.0
    for n in range(high - 1, low - 1, -1):
        for event in stride(spans.events[n], spans.events[n + 1], 1):
            take_in(stream, bank, state, event, delay, bank.reach)
        delay += spans.lengths[n]


@inline
def _enter(timeline: Timeline, piece: int, levels: Floats, baselines: Floats) -> None:
    size = baselines.size
    zero(baselines, 0, size)
    for k in stride(0, timeline.which.shape[1], 1):
        low = timeline.which[piece, k] * size
        _add_multiple(baselines, 0, timeline.value[piece, k], levels, low, size)


@inline
def _leave(timeline: Timeline, piece: int, slopes: Floats, out: Floats) -> None:
    size = slopes.size
    for k in stride(0, timeline.which.shape[1] if out.size else 0, 1):
        at = timeline.which[piece, k] * size
        _add_multiple(out, at, timeline.value[piece, k], slopes, 0, size)
    zero(slopes, 0, size)


@inline
def _note_piece(targets: Ints, integrals: Floats, piece: int, trace: Trace) -> None:
    for b in stride(0, targets.size if trace.by_piece.size else 0, 1):
        trace.by_piece[piece, targets[b]] += integrals[b] - trace.totals[targets[b]]
        trace.totals[targets[b]] = integrals[b]


@compiled
def _chunk_sums(
    stream: Stream,
    timeline: Timeline,
    bank: Bank,
    state: Floats,
    intervals: Intervals,
    batch: Batch,
    panels: Panels,
    logs: Floats,
    out: _Gradient,
    trace: Trace,
) -> None:
    heights, rates, integrals = panels.heights, panels.rates, panels.integrals
    rows, size = len(panels.shapes), heights.shape[1]
    most = max(_BLOCK, len(batch.jumps))
    shapes = np.empty((most, rows))
    kept = (most + 1) * rows * (out.state.size > 0)
    moments = on_cache_line(kept * size).reshape((kept, size))
    spans = spans_of(intervals)
    piece = own = 0
    add_heights(bank, state, batch.jumps, heights)
    _enter(timeline, piece, batch.levels, panels.baselines)
    for low in range(0, spans.lengths.size, most):
        high = min(low + most, spans.lengths.size)
        for n in stride(0, high - low, 1):
            zero(moments, n * rows * size, (n + 1) * rows * size if kept else 0)
            at = 0.0
            for interval in stride(spans.intervals[low + n], spans.intervals[low + n + 1], 1):
                length, own = intervals.lengths[interval], intervals.pieces[interval]
                if own != UNOBSERVED:
                    if own != piece:
                        _leave(timeline, piece, panels.slopes, out.levels)
                        _enter(timeline, own, batch.levels, panels.baselines)
                        piece = own
                    integrate(panels, at, length, moments, n * rows)
                    _note_piece(batch.targets, integrals, piece, trace)
                at += length
            shapes_after(rates, at, shapes, n)
            age_heights(heights, rates.size, shapes, n)
            opens, closes = spans.events[low + n], spans.events[low + n + 1]
            for event in stride(opens, closes if own != UNOBSERVED else 0, 1):
                b = batch.lanes[stream.types[event]]
                if b < 0:
                    continue
                drive = panels.baselines[b]
                for r in stride(0, rates.size, 1):
                    drive += heights[r, b]
                value, slope, _ = log_intensity(panels.link, batch.scales[b], drive)
                logs[b] += value
                panels.slopes[b] += slope
                for k in stride(0, rows if kept else 0, 1):
                    moments[n * rows + k, b] += slope * shapes[n, k]
                if trace.totals.size:
                    trace.rates[event] = evaluate(panels.link, batch.scales[b], drive)[0]
                    trace.reached[event] = integrals[b]
            for event in stride(opens, closes, 1):
                weight, first = weight_of(stream.weights, event), stream.types[event] * heights.size
                _add_multiple(heights, 0, weight, batch.jumps, first, heights.size)
        if kept:
            _sweep_back(stream, bank, state, spans, (low, high), shapes, moments, out.state)
    _leave(timeline, piece, panels.slopes, out.levels)


def add_carried(
    stream: Stream,
    timeline: Timeline,
    state: Floats,
    intervals: Intervals,
    model: Carried,
    out: Sums,
    trace: Trace,
) -> None:
    """The sums over these intervals, from the state that opens them. There is no Gram matrix."""
    bank, count = model.bank, model.targets.size
    batch = Batch.of(model, timeline.columns)
    n_types, rows, size = batch.jumps.shape
    wanted = out.level.size > 0
    baselines, integrals, slopes = aligned(3, size)
    panels = Panels(
        model.link,
        float(model.scales[0]),
        model.accuracy,
        bank.lanes[0, : bank.n_rates].copy(),
        1 / bank.lanes[0, : bank.n_rates],
        aligned(rows, size),
        baselines,
        integrals,
        slopes,
        aligned(bank.moments[0] * bank.n_rates if wanted else rows, PADDING),
        np.empty(size + 1, np.int64),
    )
    gradient = _Gradient(
        aligned(timeline.columns * wanted, size),
        aligned(n_types * wanted, len(state) * bank.n_rates, size),
    )
    _chunk_sums(stream, timeline, bank, state, intervals, batch, panels, out.logs, gradient, trace)
    out.logs[:] -= panels.integrals[:count]
    if trace.totals.size:
        trace.totals[model.targets] = panels.integrals[:count]
    if wanted:
        out.base[:] = gradient.levels.T[:count]
        by_source = gradient.state.reshape(n_types, len(state), bank.n_rates, size)[..., :count]
        level = by_source.transpose(3, 1, 0, 2).reshape(count, len(state), -1)
        out.level[:, :, : bank.used] = level * bank.lanes[0, : bank.used]
