"""One pass for a dense matrix under a link, whose integral has to be taken interval by interval.

The sums are those of `dense.py` with the integral already taken off. For the exact curvature,
intervals that share a baseline are gathered in blocks, with the state that opens each one, and
every column is chosen. Without it, `carried.py` is quicker.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import by_class, compiled, inline
from hawkeskit.loops.compiling.vectors import PADDING, padded
from hawkeskit.loops.linear.dense import summed
from hawkeskit.loops.linear.sums import Sums
from hawkeskit.loops.linked import mixture, scales
from hawkeskit.loops.linked.carried import Carried, add_carried
from hawkeskit.loops.linked.trace import NO_TRACE, Trace
from hawkeskit.loops.linked.walk import UNOBSERVED, Intervals, intervals_of
from hawkeskit.loops.recursion import Bank, Opening, age, take_in
from hawkeskit.loops.stream import Stream, between_instants, chunk_edges
from hawkeskit.loops.timeline import Timeline
from hawkeskit.work import in_order

Curved = scales.Scales | mixture.Mixture

_STRETCHES = 16
# A chunk begins and ends with work for every pair of types.
_EVENTS_A_TYPE = 200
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
    intervals: Intervals,
    model: Curved,
    out: Sums,
    trace: Trace,
) -> None:
    block = _new_block(model, timeline, state, out)
    marks = block.marks
    count = 0
    for n in range(intervals.lengths.size):
        piece, opens, closes = intervals.pieces[n], intervals.events[n], intervals.events[n + 1]
        if piece != UNOBSERVED:
            if count == marks.shape[1] or (count and not _alike(timeline, piece, marks[2, 0])):
                _add_block(model, stream.types, timeline, block, count, out, trace)
                count = 0
            _keep_state(block, state, count)
            block.intervals[0, count] = intervals.lengths[n]
            marks[0, count], marks[1, count], marks[2, count] = opens, closes, piece
            count += 1
        age(bank, state, intervals.lengths[n])
        for event in range(opens, closes):
            take_in(stream, bank, state, event, 0.0, 0.0)
    _add_block(model, stream.types, timeline, block, count, out, trace)


class LinkTask(NamedTuple):
    """With `sample`, about that many events are scored, in stretches spread evenly."""

    model: Curved | Carried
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


def _add_chunk(
    stream: Stream,
    timeline: Timeline,
    task: LinkTask,
    opening: Opening,
    events: tuple[int, int],
    out: Sums,
    trace: Trace,
) -> None:
    intervals, state = intervals_of(stream, timeline, opening[0], *events), opening[1].copy()
    if isinstance(task.model, Carried):
        add_carried(stream, timeline, state, intervals, task.model, out, trace)
    else:
        _chunk_sums(stream, timeline, task.bank, state, intervals, task.model, out, trace)


def _batches(targets: int, most: int) -> list[range]:
    """Of about equal size, in whole vectors where they hold several."""
    size = -(-targets // -(-targets // most))
    size = padded(size) if most > PADDING else size
    return [range(low, min(low + size, targets)) for low in range(0, targets, size)]


def _plan(task: LinkTask, targets: int) -> tuple[list[range], float]:
    """Batches of so many targets, and the nanoseconds that one of them takes for an event."""
    batches = _batches(targets, task.model.most_targets(task.n_types))
    return batches, (20 + targets * task.model.ns_per_interval(task.n_types)) / len(batches)


def _chunks(stream: Stream, task: LinkTask) -> tuple[Ints, range]:
    """Edges, and the chunks between them that are scored."""
    total = stream.times.size
    if 0 < task.sample < total / 2:
        firsts = np.arange(_STRETCHES) * total // _STRETCHES
        cuts = np.column_stack([firsts, firsts + task.sample // _STRETCHES]).ravel()
        edges = between_instants(stream, np.append(cuts, total))
        return edges, range(0, edges.size - 1, 2)
    edges = chunk_edges(stream, _plan(task, task.n_types)[1], _EVENTS_A_TYPE * task.n_types)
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
    level = states.shape[1:] if task.derivatives else (0, 0)

    def run(batch: range, c: int) -> Sums:
        sums = Sums.zeros(len(batch), timeline.columns, level, size)
        start = (stream.times[edges[c]], states[c]) if c else opening or (-np.inf, states[0])
        own = task.rows(slice(batch.start, batch.stop))
        _add_chunk(stream, timeline, own, start, (edges[c], edges[c + 1]), sums, NO_TRACE)
        return sums

    return summed(run, batches, chunks, ns_per_event * np.diff(edges)[chunks].sum())


def link_trace(
    stream: Stream, timeline: Timeline, task: LinkTask, opening: Opening | None, trace: Trace
) -> None:
    """Fill in the trace of the task's targets."""
    targets, count = task.model.targets.size, stream.times.size
    start = opening or (-np.inf, task.bank.states())

    def run(batch: range) -> None:
        own = task.rows(slice(batch.start, batch.stop))
        sums = Sums.zeros(len(batch), 0, (0, 0), 0)
        _add_chunk(stream, timeline, own, start, (0, count), sums, trace)

    # The integrals run on through time, so it is the targets that are shared out.
    batches = _batches(targets, min((targets + 1) // 2, 32))
    list(in_order(run, batches, _plan(task, targets)[1] * count))
