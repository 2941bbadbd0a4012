"""One pass over the events for a dense matrix: the sums behind value, gradient and curvature.

A target's parameters are a row of `theta`: the levels of its baseline's columns, then its
branching from each source at each scale. Its intensity is linear in the state, and so is the
intensity's derivative in each shape parameter, which is a parameter of the kernel or the marks.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import add_log, borrowing, compiled
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import (
    WIDTH,
    add_to,
    load,
    padded,
    store,
)
from hawkeskit.loops.linear.one_decay import one_decay_sums
from hawkeskit.loops.linear.single import single_sums
from hawkeskit.loops.linear.sums import (
    Columns,
    Reading,
    Sums,
    add_curvature,
    add_pending,
    dot,
    in_sample,
    no_rows_pending,
)
from hawkeskit.loops.linked.links import LINEAR, log_intensity
from hawkeskit.loops.recursion import Bank, advance, clear, take_in_many
from hawkeskit.loops.stream import Stream, chunk_edges, first_from, window_of
from hawkeskit.loops.timeline import Timeline, baseline_in, piece_at
from hawkeskit.work import in_order

EVERY_EVENT = np.empty(0)
# The bound is loose, so that what is left out is about as much as rounding loses.
NEGLIGIBLE = 1e-12


@borrowing
def _log_slope(link: int, scale: float, drive: float) -> float:
    return log_intensity(link, scale, drive)[1]


@compiled
def chunk_sums(
    stream: Stream,
    timeline: Timeline,
    bank: Bank,
    state: Floats,
    low: int,
    high: int,
    reading: Reading,
    columns: Columns,
    shares: Floats,
    link: int,
    scales: Floats,
    sums: Sums,
) -> None:
    times, types, (logs, base, level, gram) = stream.times, stream.types, sums
    first_target, theta, weights, spans = reading[:4]
    targets, lanes, size = logs.size, bank.lanes.shape[1], state.size
    shape_params = spans.shape[0] - 1
    room = gram.shape[1]
    pending = no_rows_pending(timeline, bank, reading, gram, size)
    densities, products = pending.densities, np.ones(targets)
    # Between a target's events, so many others are worth taking in together.
    few, scratch = 8 if bank.n_rates == len(bank.moments) == 1 else high, np.zeros((2, 128))
    window = window_of(stream.bounds, low)
    piece = 0
    taken = low
    then = -np.inf
    if low < high:
        then = times[low]
    while low < high:
        stop = min(stream.bounds[window + 1], high)
        for event in stride(first_from(times, low, stop, stream.starts[window]), stop, 1):
            b = int(types[event]) - first_target
            if (b < 0) | (b >= targets) or not in_sample(shares, b, event):
                continue
            now = times[event]
            own = b * (shape_params + 1) * size
            until = stop if event - taken <= few else first_from(times, taken, event, now)
            limit = taken if until < stop else stop
            taken, then = advance(stream, bank, state, taken, limit, then, now), now
            if until < stop:
                take_in_many(stream, bank, state, taken, until, now, scratch)
                taken = until
            piece = piece_at(timeline, piece, window, now)
            intensity = baseline_in(timeline, piece, theta, b)
            intensity += dot(weights, own, state, 0, spans[0, 1])
            logs[b], products[b] = add_log(logs[b], products[b], 1.0 if link else intensity)
            if level.size == 0:
                continue
            inverse = _log_slope(link, scales[b], intensity) if link else 1 / intensity
            for lane in stride(0, bank.used, WIDTH):
                scale = load(bank.lanes, lane) * inverse
                for at in stride(lane, size, lanes):
                    density = load(state, at) * scale
                    add_to(level, b * size + at, density)
                    if room:
                        store(densities, at, density)
            for k in stride(0, timeline.which.shape[1], 1):
                base[b, np.uint32(timeline.which[piece, k])] += timeline.value[piece, k] * inverse
            if room:
                add_curvature(timeline, piece, reading, columns, pending, b, state, inverse, gram)
        low = stop
        window = window + 1
        if low < high and stream.heads[window] == window:
            clear(state)
            taken, then = low, -np.inf
    for b in range(targets):
        logs[b] += np.log(products[b])
        if room:
            add_pending(pending, b, columns.width[b] + shape_params, gram, timeline.columns)


def target_batches(widths: Ints, entries: int, most: int) -> list[range]:
    """Runs of targets whose Gram matrices, padded to the widest, have about this many entries."""
    batches, low, widest = [], 0, 0
    for target, width in enumerate(widths.tolist()):
        widest = max(widest, width)
        if target > low and ((target + 1 - low) * widest**2 > entries or target - low == most):
            batches.append(range(low, target))
            low, widest = target, width
    return [*batches, range(low, widths.size)]


class DenseTask(NamedTuple):
    """Without `columns` there is no `gram`, and without `gradient` there are only `logs`. With
    `shares`, only about that share of each target's events are scored. Under a `link`, with its
    setting for each target in `scales`, only the `gram` has a meaning. At most a `negligible` share
    of an intensity is left out.

    The reading may lack its weights, which are large and not always needed. `weigh` then makes them
    from theta. `decays` is given if each term is an exponential that all sources share, and lists
    the terms whose log decays are the shape parameters.
    """

    bank: Bank
    reading: Reading
    columns: Columns | None
    gradient: bool = True
    shares: Floats = EVERY_EVENT
    link: int = LINEAR
    scales: Floats = EVERY_EVENT
    negligible: float = NEGLIGIBLE
    weigh: Callable[[Floats], Floats] | None = None
    decays: Ints | None = None

    @property
    def widths(self) -> Ints:
        """Of each target's Gram matrix, beside the baseline's levels."""
        return self.columns.width if self.columns else np.zeros(len(self.reading.theta), np.int64)

    @property
    def wanted(self) -> Columns:
        return self.columns or Columns(np.zeros((self.widths.size, 0), np.int32), self.widths)

    @property
    def weighed(self) -> DenseTask:
        """With the reading's weights."""
        if self.weigh is None:
            return self
        reading = self.reading._replace(weights=self.weigh(self.reading.theta))
        return self._replace(reading=reading, weigh=None)

    def gram_rows(self, n_levels: int) -> int:
        """Of a Gram matrix that is taken source by source; 0 for a square one."""
        terms = self.columns.terms if self.columns else 0
        return n_levels + terms + len(self.reading.spans) if terms else 0

    def no_sums(self, n_levels: int) -> Sums:
        # The shape parameters, and one for a pass whose vectors begin with the baseline.
        more = len(self.reading.spans)
        size = n_levels + padded(int(self.widths.max()) + more) if self.columns else 0
        state = (sum(self.bank.moments), self.bank.lanes.shape[1]) if self.gradient else (0, 0)
        return Sums.zeros(len(self.reading.theta), n_levels, state, size, self.gram_rows(n_levels))

    def rows(self, rows: slice) -> DenseTask:
        columns = self.columns and self.columns.rows(rows)
        own: dict[str, Any] = {"shares": self.shares[rows], "scales": self.scales[rows]}
        return self._replace(reading=self.reading.rows(rows), columns=columns, **own)


def dense_sums(
    stream: Stream, timeline: Timeline, task: DenseTask, carry: Callable[[Ints], Floats]
) -> Iterator[tuple[range, Sums]]:
    """The sums, a batch of the task's rows at a time. `carry` gives the states at chunks' edges."""
    task = task.weighed
    bank, reading, columns, gradient, shares, link, *_ = task
    targets = len(reading.theta)
    n_levels = timeline.columns
    state = sum(bank.moments), bank.lanes.shape[1]
    most = max(34, targets // 40) if columns else max(128, targets // 8) if gradient else targets
    rows = task.gram_rows(n_levels)
    # Each is the side of a square of as many entries as the target's Gram matrix has.
    widths = np.sqrt(rows * task.widths).astype(np.int64) if rows else task.widths
    batches = target_batches(widths + n_levels, 1 << 22, most)
    widest = int(widths.max())
    scored = shares.mean() if shares.size else 1.0
    each = (10 + state[0] * state[1] / 5 + widest**2 / 100) * scored
    ns_per_event = 2 + each * targets * bank.n_rates / state[1] / len(batches)
    # Each chunk has sums of its own, which must cost little beside its events.
    least = targets * (2048 if columns else 256 if gradient else 8)
    edges = chunk_edges(stream, ns_per_event, least)
    states = carry(edges)
    one_decay = bank.n_rates == 1 and timeline.steady and task.decays is not None
    alone = one_decay and bank.used == 1 and not shares.size

    def run(batch: range, c: int) -> Sums:
        part = task.rows(slice(batch.start, batch.stop))
        sums = part.no_sums(n_levels)
        low = edges[c]
        high = edges[c + 1]
        own = bank.states()
        own[:] = states[c]
        model = part.reading, part.wanted, part.shares
        if alone and (not columns or widest):
            single_sums(stream, low, high, own, bank.lanes[0, 0], reading.theta, sums)
        elif one_decay:
            one_decay_sums(stream, bank, own, low, high, *model, sums)
        else:
            chunk_sums(stream, timeline, bank, own, low, high, *model, link, part.scales, sums)
        return sums

    return summed(run, batches, range(edges.size - 1), ns_per_event * stream.times.size)


def summed(
    run: Callable[[range, int], Sums], batches: list[range], chunks: range, cost_ns: float
) -> Iterator[tuple[range, Sums]]:
    """Each batch's sums over the chunks, worked out on threads and added in order."""
    results = in_order(lambda task: run(*task), [(b, c) for b in batches for c in chunks], cost_ns)
    for batch in batches:
        whole = next(results)
        for _ in chunks[1:]:
            for sums, part in zip(whole, next(results), strict=True):
                sums += part
        yield batch, whole
