"""One pass for a dense matrix under a link, whose integral has to be taken interval by interval.

Intervals that share a baseline are gathered in blocks, with the state just after the instant that
opens each one. The events that close an interval are scored with it. The sums are those of
`dense.py` with the integral already taken off, and every column is chosen.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import by_class, compiled, inline
from hawkeskit.loops.linear.dense import summed, target_batches
from hawkeskit.loops.linear.sums import Sums
from hawkeskit.loops.linked import mixture, scales
from hawkeskit.loops.linked.trace import NO_TRACE, Trace
from hawkeskit.loops.recursion import Bank, Opening, age, clear, take_in
from hawkeskit.loops.stream import Stream, between_instants, chunk_edges, window_of
from hawkeskit.loops.timeline import Timeline, piece_at
from hawkeskit.work import in_order

Model = scales.Scales | mixture.Mixture

_STRETCHES = 16
_new_block = by_class({scales.Scales: scales.new_block, mixture.Mixture: mixture.new_block}, True)
_add_block = by_class({scales.Scales: scales.add_block, mixture.Mixture: mixture.add_block}, True)
_keep_state = by_class(
    {scales.ScaleBlock: scales.keep_state, mixture.MixtureBlock: mixture.keep_state}
)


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
    model: Model,
    out: Sums,
    trace: Trace,
) -> None:
    """Add the events [low, high), and the time until event `high` from `now`, which is that of
    the state."""
    times = stream.times
    bounds = stream.bounds
    block = _new_block(model, timeline, state, out)
    intervals = block.intervals
    marks = block.marks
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
            if count == marks.shape[1] or (count and not _alike(timeline, piece, marks[2, 0])):
                _add_block(model, stream.types, timeline, block, count, out, trace)
                count = 0
            _keep_state(block, state, count)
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
    _add_block(model, stream.types, timeline, block, count, out, trace)


class LinkTask(NamedTuple):
    """With `sample`, about that many events are scored, in stretches spread evenly."""

    model: Model
    bank: Bank
    n_types: int
    derivatives: bool = False
    sample: int = 0

    @property
    def widths(self) -> Ints:
        """Of each target's Gram matrix."""
        return np.full(self.model.targets.size, self.model.gram_size(0) * self.derivatives)

    def rows(self, rows: slice) -> LinkTask:
        return self._replace(model=self.model.rows(rows))


def _plan(task: LinkTask, targets: int) -> tuple[list[range], float]:
    """Batches of so many targets, and the nanoseconds that one of them takes for an event."""
    batches = target_batches(np.full(targets, task.n_types + 2), 1 << 20, targets)
    return batches, (20 + targets * task.model.ns_per_interval(task.n_types)) / len(batches)


def _chunks(stream: Stream, task: LinkTask) -> tuple[Ints, range]:
    """Edges, and the chunks between them that are scored."""
    total = stream.times.size
    if 0 < task.sample < total / 2:
        firsts = np.arange(_STRETCHES) * total // _STRETCHES
        cuts = np.column_stack([firsts, firsts + task.sample // _STRETCHES]).ravel()
        edges = between_instants(stream, np.append(cuts, total))
        return edges, range(0, edges.size - 1, 2)
    edges = chunk_edges(stream, _plan(task, task.n_types)[1])
    return edges, range(edges.size - 1)


def link_sums(
    stream: Stream,
    timeline: Timeline,
    task: LinkTask,
    opening: Opening | None,
    carry: Callable[[Ints], Floats],
) -> Iterator[tuple[range, Sums]]:
    """As `dense_sums`."""
    batches, ns_per_event = _plan(task, task.model.targets.size)
    edges, chunks = _chunks(stream, task)
    states = carry(edges)
    size = task.model.gram_size(timeline.columns) * task.derivatives

    def run(batch: range, c: int) -> Sums:
        sums = Sums.zeros(len(batch), timeline.columns, states.shape[1:], size)
        now, state = (stream.times[edges[c]], states[c]) if c else opening or (-np.inf, states[0])
        span = now, edges[c], edges[c + 1]
        model = task.model.rows(slice(batch.start, batch.stop))
        _chunk_sums(stream, timeline, task.bank, state.copy(), *span, model, sums, NO_TRACE)
        return sums

    return summed(run, batches, chunks, ns_per_event * np.diff(edges)[chunks].sum())


def link_trace(
    stream: Stream, timeline: Timeline, task: LinkTask, opening: Opening | None, trace: Trace
) -> None:
    """Fill in the trace of the task's targets."""
    bank, targets, count = task.bank, task.model.targets.size, stream.times.size
    now, state = opening or (-np.inf, bank.states())

    def run(batch: range) -> None:
        model = task.model.rows(slice(batch.start, batch.stop))
        sums = Sums.zeros(len(batch), 0, (0, 0), 0)
        _chunk_sums(stream, timeline, bank, state.copy(), now, 0, count, model, sums, trace)

    # The integrals run on through time, so it is the targets that are shared out.
    batches = target_batches(np.zeros(targets, np.int64), 1, min((targets + 1) // 2, 32))
    list(in_order(run, batches, _plan(task, targets)[1] * count))
