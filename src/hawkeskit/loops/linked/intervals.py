"""One pass for a dense matrix under a link, whose integral has to be taken interval by interval.

Intervals that share a baseline are gathered in blocks, with the state just after the instant that
opens each one. The events that close an interval are scored with it. The sums are those of
`dense.py` with the integral already taken off, and every column is chosen.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import compiled, helper, inline
from hawkeskit.loops.compiling.vectors import WIDTH
from hawkeskit.loops.gram import add_columns, column_block
from hawkeskit.loops.linear.dense import Sums, summed, target_batches
from hawkeskit.loops.linked.interval_sums import (
    BLOCK,
    LEVEL,
    MOMENTS,
    ROOM,
    VALUE,
    add_event,
    describe_intervals,
    drive_at,
    n_sums,
    product_row,
)
from hawkeskit.loops.linked.links import RELU, Decays, evaluate
from hawkeskit.loops.linked.relu import subtract_relu
from hawkeskit.loops.linked.smooth import subtract_smooth
from hawkeskit.loops.recursion import Bank, Opening, age, bank_of, clear, take_in
from hawkeskit.loops.stream import Stream, between_instants, chunk_edges, window_of
from hawkeskit.loops.timeline import Timeline, baseline_in, piece_at
from hawkeskit.work import in_order

_STRETCHES = 16


class _Model(NamedTuple):
    """A batch of `targets`, each with its row of `theta` and its setting of the link's `scales`."""

    link: int
    scales: Floats
    decays: Decays
    theta: Floats
    targets: Ints


class _Block(NamedTuple):
    """`states[m, lane, n]` opens interval n, which lies in piece `marks[2, n]`, and events
    `marks[0, n]:marks[1, n]` close it. The other arrays are scratch."""

    states: Floats
    intervals: Floats
    marks: Ints
    heights: Floats
    basis: Floats
    sums: Floats
    columns: Floats


class Trace(NamedTuple):
    """Each event's intensity and its type's integral until then; each type's integral in all;
    and, unless it is empty, each type's in each piece of the timeline."""

    rates: Floats
    reached: Floats
    totals: Floats
    by_piece: Floats


@helper
def _integrate(timeline: Timeline, model: _Model, block: _Block, count: int, i: int) -> float:
    """Fill in row i's heights and minus its integrals. Returns its baseline."""
    states = block.states
    heights = block.heights
    decays = model.decays
    theta = model.theta
    scales, n_types = len(decays), states.shape[1] // len(decays)
    for m in range(2):
        for p in range(scales):
            row, first = m * scales + p, timeline.columns + p * n_types
            for n in range(count):
                heights[row, n] = 0.0
            # Two sources at a time halve the traffic through `heights`.
            for j in range(0, n_types, 2):
                other = min(j + 1, n_types - 1)
                one = decays[p] * theta[i, first + j]
                two = decays[p] * theta[i, first + other] * (other > j)
                left, right = states[m, j * scales + p], states[m, other * scales + p]
                for n in range(count):
                    heights[row, n] += one * left[n] + two * right[n]
    baseline = baseline_in(timeline, block.marks[2, 0], theta, i)
    rest = decays, heights, block.intervals, count, block.basis, block.sums
    if model.link > RELU:
        subtract_smooth(model.link, model.scales[i], baseline, *rest)
    else:
        subtract_relu(baseline, *rest)
    return baseline


@inline
def _sum_of(values: Floats, count: int) -> float:
    found = 0.0
    for n in range(count):
        found += values[n]
    return found


@helper
def _add_slopes(
    timeline: Timeline, decays: Decays, block: _Block, count: int, b: int, out: Sums
) -> None:
    states = block.states
    sums = block.sums
    gram = out.gram[b]
    piece = block.marks[2, 0]
    scales = len(decays)
    n_levels = timeline.columns
    n_types = states.shape[1] // scales
    last = n_levels + scales * n_types
    index = timeline.which[piece]
    value = timeline.value[piece]
    level, alone = _sum_of(sums[LEVEL], count), _sum_of(sums[product_row(scales, 0, 0)], count)
    for k in range(index.size):
        out.base[b, index[k]] += value[k] * level
        for other in range(index.size):
            gram[index[k], index[other]] += value[k] * value[other] * alone
    for p in range(scales):
        both = _sum_of(sums[product_row(scales, 0, 1 + scales + p)], count)
        for k in range(index.size):
            gram[index[k], last + p] += value[k] * both
        for q in range(p, scales):
            row = product_row(scales, 1 + scales + p, 1 + scales + q)
            gram[last + p, last + q] += _sum_of(sums[row], count)
        plain, row = product_row(scales, 0, 1 + p), MOMENTS + 3 * p
        for j in range(n_types):
            lane, column = j * scales + p, n_levels + p * n_types + j
            first = second = third = with_baseline = 0.0
            for n in range(count):
                x, y, z = states[0, lane, n], states[1, lane, n], states[2, lane, n]
                first += sums[row, n] * x
                second += sums[row, n] * y + sums[row + 1, n] * x
                third += sums[row, n] * z + sums[row + 1, n] * y + sums[row + 2, n] * x
                with_baseline += sums[plain, n] * x
            for m, found in enumerate((first, second, third)):
                out.level[b, m, lane] += decays[p] * found
            for k in range(index.size):
                gram[index[k], column] += value[k] * decays[p] * with_baseline
            for q in range(scales):
                mixed = product_row(scales, 1 + p, 1 + scales + q)
                with_decay = 0.0
                for n in range(count):
                    with_decay += sums[mixed, n] * states[0, lane, n]
                gram[column, last + q] += decays[p] * with_decay
    _add_branching_gram(decays, block, count, gram[n_levels:, n_levels:])


@helper
def _add_branching_gram(decays: Decays, block: _Block, count: int, gram: Floats) -> None:
    """Each interval's curvature between scales is factored, which makes it a sum of outer
    products."""
    states = block.states
    sums = block.sums
    columns = block.columns
    scales = len(decays)
    n_types = states.shape[1] // scales
    curved, factor = np.empty(count + 1, np.uint32), np.zeros((scales, count))
    for r in range(scales):
        kept = 0
        pivot = product_row(scales, 1 + r, 1 + r)
        for n in range(count):
            curved[kept] = n
            kept += sums[pivot, n] > 0
        for k in range(kept):
            n = curved[k]
            factor[r, k] = root = np.sqrt(sums[pivot, n])
            for p in range(r + 1, scales):
                factor[p, k] = sums[product_row(scales, 1 + r, 1 + p), n] / root
                for q in range(r + 1, p + 1):
                    row = product_row(scales, 1 + q, 1 + p)
                    sums[row, n] -= factor[p, k] * factor[q, k]
                if sums[row, n] < 1e-13 * factor[p, k] ** 2:
                    sums[row, n] = 0.0
        for p in range(scales):
            scale = decays[p] * (p >= r)
            for j in range(n_types):
                column, state = columns[p * n_types + j], states[0, j * scales + p]
                for k in range(kept):
                    column[k] = scale * factor[p, k] * state[curved[k]]
        add_columns(columns, scales * n_types, kept, gram)


@helper
def _add_block(
    types: Ints,
    timeline: Timeline,
    model: _Model,
    block: _Block,
    count: int,
    out: Sums,
    trace: Trace,
) -> None:
    marks = block.marks
    sums = block.sums
    decays = model.decays
    heights = block.heights
    describe_intervals(decays, block.intervals, count)
    # The events that close the intervals, as a list for each target, earliest first.
    head, size = np.zeros(block.states.shape[1] // len(decays), np.int64) - 1, 0
    for n in range(count):
        size += marks[1, n] - marks[0, n]
    closing_events = np.empty((size, 3), np.int64)
    for n in range(count - 1, -1, -1):
        for event in range(marks[0, n], marks[1, n]):
            size -= 1
            closing_events[size, 0], closing_events[size, 1], closing_events[size, 2] = (
                n,
                event,
                head[types[event]],
            )
            head[types[event]] = size
    for b, i in enumerate(model.targets):
        baseline = _integrate(timeline, model, block, count, b)
        scale = model.scales[b]
        k = head[i]
        for n in range(count if trace.totals.size else 0):
            trace.totals[i] -= sums[VALUE, n]
            if trace.by_piece.size:
                trace.by_piece[marks[2, n], i] -= sums[VALUE, n]
            while k >= 0 and closing_events[k, 0] == n:
                drive = drive_at(baseline, decays, heights, n, block.intervals[0, n], block.basis)
                trace.rates[closing_events[k, 1]] = evaluate(model.link, scale, drive)[0]
                trace.reached[closing_events[k, 1]], k = trace.totals[i], closing_events[k, 2]
        while k >= 0:
            n, k = closing_events[k, 0], closing_events[k, 2]
            add_event(
                model.link, scale, baseline, decays, heights, block.intervals, n, block.basis, sums
            )
        out.logs[b] += _sum_of(sums[VALUE], count)
        if out.gram.size:
            _add_slopes(timeline, decays, block, count, b, out)


@inline
def _alike(timeline: Timeline, one: int, other: int) -> bool:
    same = True
    for k in range(timeline.which.shape[1] if one != other else 0):
        same &= timeline.which[one, k] == timeline.which[other, k]
        same &= timeline.value[one, k] == timeline.value[other, k]
    return same


@compiled
def _chunk_sums(
    stream: Stream,
    timeline: Timeline,
    bank: Bank,
    state: Floats,
    now: float,
    low: int,
    high: int,
    model: _Model,
    out: Sums,
    trace: Trace,
) -> None:
    """Add the events [low, high), and the time until event `high` from `now`, which is that of
    the state."""
    times = stream.times
    bounds = stream.bounds
    scales = len(model.decays)
    lanes = model.theta.shape[1] - timeline.columns
    states, intervals = np.empty((3, lanes, ROOM)), np.empty((1 + 4 * scales, ROOM))
    marks = np.zeros((3, BLOCK), np.int64)
    sums = np.empty((n_sums(scales), ROOM))
    heights, basis = np.empty((2 * scales, ROOM)), np.zeros((2 * scales + 2, WIDTH)) + 1
    block = _Block(states, intervals, marks, heights, basis, sums, column_block(lanes, BLOCK))
    window = window_of(bounds, low) if low else 0
    event, piece, count = low, 0, 0
    while window < stream.starts.size:
        stop, start = bounds[window + 1], stream.starts[window]
        until, closer = times[event] if event < stop else stream.ends[window], event
        while closer < min(stop, high) and times[closer] == until:
            closer += 1
        if now < start <= until:
            age(bank, state, start - now)
            now = start
        while until >= start:
            piece = piece_at(timeline, piece, window, now)
            whole = piece + 1 == timeline.firsts[window + 1] or timeline.begins[piece + 1] > until
            reached = until if whole else timeline.begins[piece + 1]
            if count == BLOCK or (count and not _alike(timeline, piece, marks[2, 0])):
                _add_block(stream.types, timeline, model, block, count, out, trace)
                count = 0
            for m in range(3):
                for lane in range(lanes):
                    states[m, lane, count] = state[m, lane]
            intervals[0, count], marks[2, count] = reached - now, piece
            marks[0, count], marks[1, count] = event, closer if whole else event
            count += 1
            if whole:
                break
            age(bank, state, reached - now)
            now = reached
        age(bank, state, until - now)
        now = until
        if event == stop:
            window += 1
            if window < stream.starts.size and stream.heads[window] == window:
                clear(state)
                now = -np.inf
        elif event >= high:
            break
        for closing in range(event, closer):
            take_in(stream, bank, state, closing, 0.0, 0.0)
        event = closer
    _add_block(stream.types, timeline, model, block, count, out, trace)


_NO_TRACE = Trace(np.empty(0), np.empty(0), np.empty(0), np.empty((0, 0)))


class LinkTask(NamedTuple):
    """Row b of `theta` is that of type `targets[b]`, whose link has the setting `scales[b]`. With
    `sample`, about that many events are scored, in stretches spread evenly."""

    link: int
    scales: Floats
    decays: Decays
    theta: Floats
    targets: Ints
    bank: Bank
    derivatives: bool = False
    sample: int = 0

    @property
    def widths(self) -> Ints:
        """Of each target's Gram matrix."""
        return np.full(self.targets.size, self.theta.shape[1] * self.derivatives)

    def rows(self, rows: slice) -> LinkTask:
        return self._replace(
            scales=self.scales[rows], theta=self.theta[rows], targets=self.targets[rows]
        )

    def model(self, batch: range) -> _Model:
        return _Model(*self.rows(slice(batch.start, batch.stop))[:5])


def link_bank(decays: Decays, n_types: int) -> Bank:
    return bank_of(np.array([decays]), n_types, (3,))


def _plan(link: int, targets: int, n_types: int) -> tuple[list[range], float]:
    """Batches of targets, and the nanoseconds that one of them takes for an event."""
    batches = target_batches(np.full(targets, n_types + 2), 1 << 20, targets)
    each = (6 if link == RELU else 30) + n_types / 4
    return batches, (20 + targets * each) / len(batches)


def _chunks(stream: Stream, task: LinkTask, n_types: int) -> tuple[Ints, range]:
    """Edges, and the chunks between them that are scored."""
    total = stream.times.size
    if 0 < task.sample < total / 2:
        firsts = np.arange(_STRETCHES) * total // _STRETCHES
        cuts = np.column_stack([firsts, firsts + task.sample // _STRETCHES]).ravel()
        edges = between_instants(stream, np.append(cuts, total))
        return edges, range(0, edges.size - 1, 2)
    edges = chunk_edges(stream, _plan(task.link, n_types, n_types)[1])
    return edges, range(edges.size - 1)


def link_sums(
    stream: Stream,
    timeline: Timeline,
    task: LinkTask,
    opening: Opening | None,
    carry: Callable[[Ints], Floats],
) -> Iterator[tuple[range, Sums]]:
    """As `dense_sums`."""
    bank, scales = task.bank, len(task.decays)
    n_types = (task.theta.shape[1] - timeline.columns) // scales
    batches, ns_per_event = _plan(task.link, task.targets.size, n_types)
    edges, chunks = _chunks(stream, task, n_types)
    states = carry(edges)
    size = (task.theta.shape[1] + max(scales, 3)) * task.derivatives

    def run(batch: range, c: int) -> Sums:
        sums = Sums.zeros(len(batch), timeline.columns, states.shape[1:], size)
        now, state = (stream.times[edges[c]], states[c]) if c else opening or (-np.inf, states[0])
        span = now, edges[c], edges[c + 1]
        _chunk_sums(stream, timeline, bank, state.copy(), *span, task.model(batch), sums, _NO_TRACE)
        return sums

    return summed(run, batches, chunks, ns_per_event * np.diff(edges)[chunks].sum())


def link_trace(
    stream: Stream, timeline: Timeline, task: LinkTask, opening: Opening | None, by_piece: bool
) -> Trace:
    """The task has every type as a target."""
    bank, n_types, count = task.bank, task.targets.size, stream.times.size
    pieces = np.zeros((timeline.begins.size * by_piece, n_types))
    found = Trace(np.zeros(count), np.zeros(count), np.zeros(n_types), pieces)
    now, state = opening or (-np.inf, bank.states())

    def run(batch: range) -> None:
        model, sums = task.model(batch), Sums.zeros(len(batch), 0, (0, 0), 0)
        _chunk_sums(stream, timeline, bank, state.copy(), now, 0, count, model, sums, found)

    # The integrals run on through time, so it is the targets that are shared out.
    batches = target_batches(np.zeros(n_types, np.int64), 1, min((n_types + 1) // 2, 32))
    list(in_order(run, batches, _plan(task.link, n_types, n_types)[1] * count))
    return found
