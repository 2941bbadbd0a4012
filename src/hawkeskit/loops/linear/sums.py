"""What a pass over a dense matrix reads and sums, and how one point adds to its curvature."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import helper, inline
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import (
    PADDING,
    WIDTH,
    add_to,
    aligned,
    filled,
    load,
    store,
    total,
)
from hawkeskit.loops.gram import add_by_source, add_rows, in_vectors, on_cache_line
from hawkeskit.loops.recursion import Bank
from hawkeskit.loops.timeline import Timeline

BUFFERED = 64


class Columns(NamedTuple):
    """For each target b, the branchings whose curvature is wanted: `chosen[b, :width[b]]`. If
    the number of `terms` is given, all are chosen, and none is wanted between two sources. An
    event may count only on its diagonal once it has faded to this `faint` share."""

    chosen: Ints
    width: Ints
    terms: int = 0
    faint: float = 1e-3

    @staticmethod
    def every(targets: int, size: int, terms: int = 0) -> Columns:
        chosen = np.empty((targets, size), np.int32)
        chosen[:] = np.arange(size)
        return Columns(chosen, np.full(targets, size), terms)

    def rows(self, rows: slice) -> Columns:
        return self._replace(chosen=self.chosen[rows], width=self.width[rows])


class Reading(NamedTuple):
    """How the targets from `first` on read the state.

    `weights[b, 0]` gives target b's excitation and `weights[b, 1 + h]` its derivative in shape
    parameter h; each is zero but for runs of `PADDING` at the flat `range(*spans[h])`.
    `theta` gives the baseline.

    A unit of branching f adds the density at `places[f]`. If there is a `blend`, it adds that sum
    of source f's lanes instead. If there is a `mix`, term p is the sum over k of `mix[p, k, 1]`
    times the density at `mix[p, k, 0]`, counted from its source's first lane.
    """

    first: int
    theta: Floats
    weights: Floats
    spans: Ints
    places: Ints
    blend: Floats
    mix: Floats

    def rows(self, rows: slice) -> Reading:
        return self._replace(
            first=self.first + rows.start, theta=self.theta[rows], weights=self.weights[rows]
        )


class Sums(NamedTuple):
    """Sums over the events of each of a batch of targets, with L the intensity.

    `logs` is of log L, `base` of each baseline column over L, and `level` of each density (the
    state times its lane's rate) over L. `gram` holds the upper triangle of z z', where z is the
    gradient of log L: in the baseline, in the chosen branchings, and in the shape parameters.
    """

    logs: Floats
    base: Floats
    level: Floats
    gram: Floats

    @staticmethod
    def zeros(targets: int, columns: int, state: tuple[int, ...], size: int, rows: int = 0) -> Sums:
        arrays = aligned(targets, *state), np.zeros((targets, rows or size, size))
        return Sums(np.zeros(targets), np.zeros((targets, columns)), *arrays)


@inline
def dot(weights: Floats, offset: int, state: Floats, low: int, high: int) -> float:
    sums = filled(0.0)
    for at in stride(low, high, WIDTH):
        sums = sums + load(weights, offset + at) * load(state, at)
    return total(sums)


@inline
def in_sample(shares: Floats, b: int, event: int) -> bool:
    # Steps of the golden ratio cannot fall in step with a pattern in the data.
    return shares.size == 0 or bool(np.uint32(event * 2654435769) < shares[b] * 4294967296.0)


@inline
def _mixed(mix: Floats, term: int, densities: Floats, lane: int) -> float:
    density = 0.0
    for k in range(mix.shape[1]):
        density += mix[term, k, 1] * densities[lane + int(mix[term, k, 0])]
    return density


class Pending(NamedTuple):
    """Target b has `waiting[b]` rows in `buffers`, from `b * slot` on, that its Gram matrix still
    lacks. The next is made from `densities`, which are `in_place` if they are the row."""

    buffers: Floats
    waiting: Ints
    densities: Floats
    slot: int
    n_rates: int
    edges: int
    in_place: bool


@helper
def no_rows_pending(
    timeline: Timeline, bank: Bank, reading: Reading, gram: Floats, size: int
) -> Pending:
    """For a state of this size."""
    slot = max(gram.shape[2] - timeline.columns, 0) * BUFFERED
    in_place = reading.blend.size + reading.mix.size == 0
    for f in range(reading.places.size):
        in_place &= reading.places[f] == f
    buffers, densities = on_cache_line(len(gram) * slot), on_cache_line(size + bank.lanes.shape[1])
    waiting, edges = np.zeros(len(gram), np.int64), reading.places.size
    return Pending(buffers, waiting, densities, slot, bank.n_rates, edges, in_place)


@inline
def add_pending(pending: Pending, b: int, width: int, gram: Floats, n_levels: int) -> None:
    rows = pending.buffers, b * pending.slot, pending.waiting[b], width
    if gram.shape[1] == gram.shape[2]:
        add_rows(*rows, gram[b], n_levels)
    else:
        add_by_source(*rows, pending.edges, gram[b], n_levels)
    pending.waiting[b] = 0


@inline
def add_curvature(
    timeline: Timeline,
    piece: int,
    reading: Reading,
    columns: Columns,
    pending: Pending,
    b: int,
    state: Floats,
    scale: float,
    gram: Floats,
) -> None:
    """Add z z', where z is `scale` times the gradient of target b's drive at this state. The
    pending densities are scaled already."""
    _, _, weights, spans, places, blend, mix = reading
    buffers, waiting, densities, slot, n_rates, _, in_place = pending
    shape_params = spans.shape[0] - 1
    n_levels = timeline.columns
    width = columns.width[b]
    step = in_vectors(width + shape_params)
    row = b * slot + waiting[b] * step
    if in_place and width == places.size:
        for at in stride(0, width, WIDTH):
            store(buffers, row + at, load(densities, at))
    elif blend.size:
        for c in stride(0, width, 1):
            lane = columns.chosen[b, c] * blend.size
            buffers[row + c] = dot(blend, -lane, densities, lane, lane + blend.size)
    elif mix.size:
        for c in stride(0, width, 1):
            term, source = divmod(columns.chosen[b, c], places.size // len(mix))
            buffers[row + c] = _mixed(mix, term, densities, source * n_rates)
    else:
        for c in stride(0, width, 1):
            place = np.uint32(places[np.uint32(columns.chosen[b, c])])
            buffers[np.uint64(row + c)] = densities[place]
    for h in stride(1, shape_params + 1, 1):
        own = (b * (shape_params + 1) + h) * state.size
        slope = filled(0.0)
        for run in stride(spans[h, 0], spans[h, 1], spans[h, 2]):
            for at in range(0, PADDING, WIDTH):
                slope = slope + load(weights, own + run + at) * load(state, run + at)
        buffers[np.uint64(row + width + h - 1)] = total(slope) * scale
    # Few of the baseline's columns are on, so their rows are added one point at a time.
    for k in stride(0, timeline.which.shape[1], 1):
        column, value = timeline.which[piece, k], timeline.value[piece, k] * scale
        for other in stride(0, timeline.which.shape[1], 1):
            gram[b, np.uint32(column), np.uint32(timeline.which[piece, other])] += (
                value * timeline.value[piece, other] * scale
            )
        place = (b * gram.shape[1] + column) * gram.shape[2] + n_levels
        for at in stride(0, width + shape_params, WIDTH):
            add_to(gram, place + at, load(buffers, row + at) * value)
    waiting[b] += 1
    if waiting[b] == BUFFERED:
        add_pending(pending, b, width + shape_params, gram, n_levels)
