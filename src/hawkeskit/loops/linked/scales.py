"""What a block of intervals adds under a link, where the kernel is a few shared exponentials."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import helper, inline
from hawkeskit.loops.compiling.vectors import WIDTH
from hawkeskit.loops.gram import add_columns, column_block
from hawkeskit.loops.linear.sums import Sums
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
from hawkeskit.loops.linked.trace import Trace
from hawkeskit.loops.recursion import Bank, bank_of
from hawkeskit.loops.timeline import Timeline, baseline_in


class Scales(NamedTuple):
    """Some `targets`, each with its row of `theta` and its setting of the link's `scales`."""

    link: int
    scales: Floats
    decays: Decays
    theta: Floats
    targets: Ints

    def rows(self, rows: slice) -> Scales:
        return self._replace(
            scales=self.scales[rows], theta=self.theta[rows], targets=self.targets[rows]
        )

    def gram_size(self, n_levels: int) -> int:
        return self.theta.shape[1] + max(len(self.decays), 3)

    def ns_per_interval(self, n_types: int) -> float:
        """For one target."""
        return (6 if self.link == RELU else 30) + n_types / 4

    def most_targets(self, n_types: int) -> int:
        """In a batch, whose Gram matrices must fit in the cache."""
        return max((1 << 20) // (n_types + 2) ** 2, 1)


class ScaleBlock(NamedTuple):
    """`states[m, lane, n]` opens interval n, which lies in piece `marks[2, n]`, and events
    `marks[0, n]:marks[1, n]` close it. The other arrays are scratch."""

    states: Floats
    intervals: Floats
    marks: Ints
    heights: Floats
    basis: Floats
    sums: Floats
    columns: Floats


@helper
def _integrate(timeline: Timeline, model: Scales, block: ScaleBlock, count: int, i: int) -> float:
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
    timeline: Timeline, decays: Decays, block: ScaleBlock, count: int, b: int, out: Sums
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
def _add_branching_gram(decays: Decays, block: ScaleBlock, count: int, gram: Floats) -> None:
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
def add_block(
    model: Scales,
    types: Ints,
    timeline: Timeline,
    block: ScaleBlock,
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


@lru_cache(4)
def link_bank(decays: Decays, n_types: int) -> Bank:
    return bank_of(np.array([decays]), n_types, (3,))


@helper
def new_block(model: Scales, timeline: Timeline, state: Floats, out: Sums) -> ScaleBlock:
    scales = len(model.decays)
    lanes = model.theta.shape[1] - timeline.columns
    states, intervals = np.empty((3, lanes, ROOM)), np.empty((1 + 4 * scales, ROOM))
    marks = np.zeros((3, BLOCK), np.int64)
    sums = np.empty((n_sums(scales), ROOM))
    heights, basis = np.empty((2 * scales, ROOM)), np.zeros((2 * scales + 2, WIDTH)) + 1
    return ScaleBlock(states, intervals, marks, heights, basis, sums, column_block(lanes, BLOCK))


@inline
def keep_state(block: ScaleBlock, state: Floats, n: int) -> None:
    for m in range(3):
        for lane in range(block.states.shape[1]):
            block.states[m, lane, n] = state[m, lane]
