"""What a block of intervals adds under a link, where the kernel is any mixture.

In each interval a target's excitation is a `Drive`. The link of that is integrated by Gauss panels,
which under ReLU end where it crosses zero.
"""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import HORIZON, borrowing, fade, helper, inline, least
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import (
    WIDTH,
    add_to,
    filled,
    if_less,
    load,
    padded,
    size_of,
    store,
    total,
)
from hawkeskit.loops.linear.sums import (
    Columns,
    Pending,
    Reading,
    Sums,
    add_curvature,
    add_pending,
    no_rows_pending,
)
from hawkeskit.loops.linked.drive import Drive, bounds_on, next_crossing, shapes_at, value_at
from hawkeskit.loops.linked.links import EXP, RELU, SIGMOID, argument, evaluate, log_intensity
from hawkeskit.loops.linked.smooth import NODES, WEIGHTS, widest_panel
from hawkeskit.loops.linked.trace import Trace
from hawkeskit.loops.recursion import RECIPROCALS, Bank, add_scaled, clear
from hawkeskit.loops.timeline import Timeline, baseline_in

_BLOCK = 32
# On a panel that is x e-foldings wide, six points err by about 2e-16 x^12 of a shape's size. Up to
# these sums of size times x^12, six and three points err by 1e-9.
_ROUGH, _SMOOTH = 5e6, 1e-5


class Mixture(NamedTuple):
    """Some `targets`, each with its setting of the link's `scales`, and its row of the `reading`
    and the `columns`. The rates of the bank's lanes repeat after `distinct` of them."""

    link: int
    scales: Floats
    targets: Ints
    bank: Bank
    distinct: int
    reading: Reading
    columns: Columns

    def rows(self, rows: slice) -> Mixture:
        own = {name: getattr(self, name).rows(rows) for name in ("reading", "columns")}
        return self._replace(scales=self.scales[rows], targets=self.targets[rows], **own)

    def gram_size(self, n_levels: int) -> int:
        return n_levels + padded(self.reading.places.size + len(self.reading.spans) - 1)

    def ns_per_interval(self, n_types: int) -> float:
        """For one target."""
        return (1 if self.link == RELU else 6) * (200 + self.reading.weights[0, 0].size)

    def most_targets(self, n_types: int) -> int:
        """In a batch, whose Gram matrices must fit in the cache."""
        return max((1 << 20) // (n_types + 2) ** 2, 1)


class MixtureBlock(NamedTuple):
    """`states[n]` opens interval n, and `marks` are as for `ScaleBlock`. The rest is scratch:
    `moments` sums each shape times the first derivative in the drive, and `aged` is a state."""

    states: Floats
    intervals: Floats
    marks: Ints
    drive: Drive
    shapes: Floats
    moments: Floats
    aged: Floats
    pending: Pending


class _Place(NamedTuple):
    """Target b in interval n."""

    b: int
    n: int
    baseline: float


@helper
def new_block(model: Mixture, timeline: Timeline, state: Floats, out: Sums) -> MixtureBlock:
    bank = model.bank
    depth = -(-model.reading.spans[0, 1] // state.shape[1])
    drive = Drive(bank.lanes[0, : bank.period], np.zeros((depth + 1, bank.period)))
    return MixtureBlock(
        np.empty((_BLOCK, *state.shape)),
        np.empty((1, _BLOCK)),
        np.zeros((3, _BLOCK), np.int64),
        drive,
        np.zeros((bank.moments[0], bank.period)),
        np.zeros((bank.moments[0], bank.period)),
        np.zeros(state.shape),
        no_rows_pending(timeline, bank, model.reading, out.gram, state.size),
    )


@inline
def keep_state(block: MixtureBlock, state: Floats, n: int) -> None:
    clear(block.states[n])
    add_scaled(block.states[n], 1.0, state)


@inline
def _set_heights(model: Mixture, block: MixtureBlock, b: int, n: int) -> None:
    state, weights = block.states[n], model.reading.weights[b, 0]
    heights, lanes, period = block.drive.heights, state.shape[1], model.bank.period
    for m in range(len(heights) - 1):
        for first in stride(0, period, WIDTH):
            height = filled(0.0)
            for k in range(len(heights) - 1 - m):
                for at in stride(k * lanes + first, (k + 1) * lanes, period):
                    height = height + load(state, at) * load(weights, at + m * lanes)
            store(heights, m * period + first, height)
        # Sources that cancel would loosen the bounds if they stood apart.
        for lane in range(period - 1, model.distinct - 1, -1):
            heights[m, lane - model.distinct] += heights[m, lane]
            heights[m, lane] = 0.0


@inline
def _carry_on(bank: Bank, state: Floats, shapes: Floats, out: Floats) -> None:
    """Set `out` to the state after the delay at which the shapes have these values."""
    lanes = state.shape[1]
    for first in stride(0, bank.period, WIDTH):
        for lane in stride(first, lanes, bank.period):
            row = lane
            for moments in bank.moments:
                for m in range(moments):
                    level = filled(0.0)
                    for k in range(m + 1):
                        shape = load(shapes, (m - k) * bank.period + first)
                        level = level + load(state, row + k * lanes) * shape
                    store(out, row + m * lanes, level)
                row += moments * lanes


@borrowing
def _add_bend(
    model: Mixture,
    timeline: Timeline,
    block: MixtureBlock,
    place: _Place,
    bend: float,
    gram: Floats,
) -> None:
    """At the delay of the block's `shapes`."""
    aged, root = block.aged, np.sqrt(bend)
    _carry_on(model.bank, block.states[place.n], block.shapes, aged)
    for lane in stride(0, aged.shape[1], WIDTH):
        scale = load(model.bank.lanes, lane) * root
        for at in stride(lane, aged.size, aged.shape[1]):
            store(block.pending.densities, at, load(aged, at) * scale)
    known = timeline, block.marks[2, place.n], model.reading, model.columns, block.pending
    add_curvature(*known, place.b, aged, root, gram)


@inline
def _add_point(
    model: Mixture,
    timeline: Timeline,
    block: MixtureBlock,
    place: _Place,
    delay: float,
    first: float,
    second: float,
    out: Sums,
) -> None:
    """Add the first derivative in the drive at one delay, and minus the second."""
    if not out.gram.size:
        return
    piece = block.marks[2, place.n]
    shapes_at(block.drive.rates, delay, block.shapes)
    add_scaled(block.moments, first, block.shapes)
    for k in range(timeline.which.shape[1]):
        out.base[place.b, timeline.which[piece, k]] += timeline.value[piece, k] * first
    if second > 0:
        _add_bend(model, timeline, block, place, second, out.gram)


@inline
def _roughness(drive: Drive, gain: float, at: float, width: float) -> tuple[float, float]:
    """From the delay `at` on: the sum of each shape's size times its e-foldings in this width to
    the 12th; and of the sizes. Shapes of no height count too, for the derivatives in them."""
    rates, heights = drive
    rough = sizes = filled(0.0)
    for lane in stride(0, rates.size, WIDTH):
        x = least(load(rates, lane) * at, HORIZON)
        shape = fade(x)
        size = ahead = filled(0.0)
        for m in range(len(heights)):
            ahead = if_less(x, m, 1.0, shape)
            size = size + size_of(load(heights, m * rates.size + lane)) * (gain * ahead)
            shape = shape * (x * RECIPROCALS[m])
        # The link adds quicker harmonics to a large shape, and later stages are steeper.
        quicker = (1.0 + 2.5 * size / (size + 0.15)) * (1.5 if len(heights) > 2 else 1.0)
        x = least(load(rates, lane) * quicker * width, 1e20)
        fourth = (x * x) * (x * x)
        rough = rough + (size + 0.1 * ahead) * (fourth * fourth * fourth)
        sizes = sizes + size
    return total(rough), total(sizes)


@inline
def _integrate(
    model: Mixture,
    timeline: Timeline,
    block: MixtureBlock,
    place: _Place,
    at: float,
    end: float,
    out: Sums,
) -> float:
    """Of the intensity between two delays; under ReLU, where it is above zero."""
    drive, link, scale = block.drive, model.link, model.scales[place.b]
    gain = 0.0 if link == RELU else (4 if link == SIGMOID else 1) / scale
    top = argument(link, scale, place.baseline + value_at(drive, end)[0]) if gain else 0.0
    integral = 0.0
    while at < end:
        width = end - at
        rough, size = _roughness(drive, gain, at, width)
        if not size < 1e50:
            return np.inf
        if rough > _ROUGH:
            width *= (_ROUGH / rough) ** (1 / 12)
        coarse = rough < _SMOOTH
        if gain:
            a = argument(link, scale, place.baseline + value_at(drive, at)[0])
            top = max(top, a)
            if not abs(a) < 1e50 or (link == EXP and top > HORIZON):
                return np.inf
            _, _, falls, rises = bounds_on(drive, at, at + width)
            speed = gain * max(-falls, rises, 1e-300)
            width = min(width, widest_panel(link, a, top, size, speed, at))
            coarse &= speed * width < 0.2
        for k in range(0 if coarse else 3, 3 if coarse else 9):
            node, weight = at + width * NODES[k], width * WEIGHTS[k]
            rate, slope, bend = evaluate(link, scale, place.baseline + value_at(drive, node)[0])
            integral += weight * rate
            _add_point(model, timeline, block, place, node, -weight * slope, weight * bend, out)
        at = end if width >= end - at else at + width
    return integral


@inline
def _integrate_interval(
    model: Mixture, timeline: Timeline, block: MixtureBlock, place: _Place, out: Sums
) -> float:
    drive, end = block.drive, block.intervals[0, place.n]
    clips = model.link == RELU
    on = not clips or place.baseline + value_at(drive, 0.0)[0] > 0
    integral = low = 0.0
    while low < end:
        high = next_crossing(drive, place.baseline, low, end, on) if clips else end
        if on:
            integral += _integrate(model, timeline, block, place, low, high, out)
        if high < end:  # moving the crossing is what curves the integral
            bend = 1 / max(abs(value_at(drive, high)[1]), 1e-100)
            _add_point(model, timeline, block, place, high, 0.0, bend, out)
        low, on = high, not on
    return integral


@inline
def _add_moments(bank: Bank, block: MixtureBlock, place: _Place, out: Sums) -> None:
    aged = block.aged
    _carry_on(bank, block.states[place.n], block.moments, aged)
    for lane in stride(0, aged.shape[1], WIDTH):
        for at in stride(lane, aged.size, aged.shape[1]):
            add_to(out.level, place.b * aged.size + at, load(aged, at) * load(bank.lanes, lane))
    clear(block.moments)


@borrowing
def add_block(
    model: Mixture,
    types: Ints,
    timeline: Timeline,
    block: MixtureBlock,
    count: int,
    out: Sums,
    trace: Trace,
) -> None:
    marks, link = block.marks, model.link
    for b, i in enumerate(model.targets):
        baseline = baseline_in(timeline, marks[2, 0], model.reading.theta, b)
        for n in range(count):
            place, end = _Place(b, n, baseline), block.intervals[0, n]
            _set_heights(model, block, b, n)
            integral = _integrate_interval(model, timeline, block, place, out)
            out.logs[b] -= integral
            if trace.totals.size:
                trace.totals[i] += integral
            if trace.by_piece.size:
                trace.by_piece[marks[2, n], i] += integral
            for event in range(marks[0, n], marks[1, n]):
                if types[event] != i:
                    continue
                drive = baseline + value_at(block.drive, end)[0]
                value, first, second = log_intensity(link, model.scales[b], drive)
                out.logs[b] += value
                _add_point(model, timeline, block, place, end, first, second, out)
                if trace.totals.size:
                    trace.rates[event] = evaluate(link, model.scales[b], drive)[0]
                    trace.reached[event] = trace.totals[i]
            if out.gram.size:
                _add_moments(model.bank, block, place, out)
        if out.gram.size:
            width = model.columns.width[b] + len(model.reading.spans) - 1
            add_pending(block.pending, b, width, out.gram, timeline.columns)
