"""The pass of `dense.py` for one decay and a steady baseline, in which the state need not age.

Time is cut into epochs, and the state stays as of the present one's beginning. An event enters
with the weight that would have faded to its own by then, and what an event reads is faded
afterwards. A block of events goes through one short loop after another, so that the processor can
work on several events at once.
"""

import math
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import add_log, borrowing, compiled, fade, inline
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import WIDTH, add_to, filled, if_equal, load, store, total
from hawkeskit.loops.gram import add_rows, in_vectors, on_cache_line
from hawkeskit.loops.linear.sums import BUFFERED, Columns, Reading, Sums, dot, in_sample
from hawkeskit.loops.recursion import Bank, age, clear
from hawkeskit.loops.stream import Stream, first_from, weight_of, window_of

_BLOCK = 256
# The most e-foldings in an epoch. Rounding errors grow with the square of this.
_EPOCH = 128.0

# The rows of a block. For each event: the time by which the state moves on before it; the
# e-foldings since its epoch began, and what is left after them; its weight in the state; its
# intensity, and the inverse.
_STEP, _AGE, _LEFT, _WEIGHT, _INTENSITY, _INVERSE = range(0, 6 * _BLOCK, _BLOCK)
# And of its indices. Its source; its row of theta, or -1 if it is not scored; and how many of the
# block's events are earlier.
_SOURCE, _TARGET, _EARLIER = range(0, 3 * _BLOCK, _BLOCK)


class _Block(NamedTuple):
    """Flat arrays, which take few registers."""

    values: Floats
    indices: Ints
    size: int


class _Waiting(NamedTuple):
    """Gradients of the log intensity that target b's Gram matrix still lacks: `counts[b]` of them,
    from `b * slot` on. They have `more` entries than the chosen branchings."""

    gradients: Floats
    counts: Ints
    slot: int
    more: int


@borrowing
def _age(bank: Bank, state: Floats, delay: float) -> None:
    age(bank, state, delay)


@inline
def _enter(bank: Bank, state: Floats, rows: int, source: int, weight: float, ahead: float) -> None:
    """Add an event that is so many e-foldings `ahead` of the state, with its weight there."""
    lanes, lane = bank.lanes.shape[1], source & -WIDTH
    trace = if_equal(load(bank.lanes, lanes + lane), source, weight, 0.0)
    add_to(state, lane, trace)
    if rows > 1:
        add_to(state, lanes + lane, trace * -ahead)
        add_to(state, 2 * lanes + lane, trace * (0.5 * ahead * ahead))


@inline
def _time(block: _Block, stream: Stream, low: int, epoch: float, decay: float) -> float:
    """The state is as of `epoch`. Returns the last event's."""
    values, times = block.values, stream.times[low : low + block.size]
    # With a power of two as their length, the epochs' beginnings are exact.
    length = math.ldexp(0.5, math.frexp(_EPOCH / decay)[1])
    for n in range(times.size):
        values[_STEP + n] = max(np.floor(times[n] / length) * length, epoch)
        values[_AGE + n] = (times[n] - values[_STEP + n]) * decay
    for n in stride(0, times.size, WIDTH):
        left = fade(load(values, _AGE + n))
        store(values, _LEFT + n, left)
        store(values, _WEIGHT + n, 1.0 / left)
    for n in stride(0, times.size if stream.weights.size else 0, 1):
        values[_WEIGHT + n] *= stream.weights[np.uint64(low + n)]
    earlier, then = 0, -np.inf
    for n in stride(0, times.size, 1):
        earlier, then = n if times[n] > then else earlier, times[n]
        block.indices[_EARLIER + n] = earlier
        values[_STEP + n], epoch = values[_STEP + n] - epoch, values[_STEP + n]
    return epoch


@inline
def _choose(
    block: _Block, types: Ints, low: int, scored: int, first: int, count: int, shares: Floats
) -> None:
    """Among `count` targets from `first` on, and events from `scored` on."""
    own, indices = types[low : low + block.size], block.indices
    for n in range(own.size):
        b = own[n] - first
        indices[_SOURCE + n] = own[n]
        indices[_TARGET + n] = b if (low + n >= scored) & (b >= 0) & (b < count) else -1
    for n in stride(0, own.size if shares.size else 0, 1):
        b = indices[_TARGET + n]
        indices[_TARGET + n] = b if in_sample(shares, max(b, 0), low + n) else -1


@inline
def _advance(block: _Block, bank: Bank, state: Floats, rows: int, taken: int, n: int) -> int:
    """Bring these `rows` of the state to the block's event n. Events at one instant wait, so that
    they do not excite each other."""
    values, indices = block.values, block.indices
    for m in stride(taken, indices[_EARLIER + n], 1):
        _enter(bank, state, rows, indices[_SOURCE + m], values[_WEIGHT + m], values[_AGE + m])
    if values[_STEP + n] > 0:
        _age(bank, state, values[_STEP + n])
    return indices[_EARLIER + n]


@borrowing
def _intensities(block: _Block, bank: Bank, state: Floats, theta: Floats, weights: Floats) -> None:
    """Only the state's first row is kept up."""
    values, taken, size = block.values, 0, weights.size // len(weights)
    for n in stride(0, block.size, 1):
        taken, b = _advance(block, bank, state, 1, taken, n), block.indices[_TARGET + n]
        if b >= 0:
            excitation = dot(weights, b * size, state, 0, bank.used)
            values[_INTENSITY + n] = theta[b, 0] + excitation * values[_LEFT + n]
    for n in stride(0, block.size, WIDTH):
        store(values, _INVERSE + n, 1.0 / load(values, _INTENSITY + n))


@borrowing
def _add_waiting(waiting: _Waiting, b: int, width: int, gram: Floats) -> None:
    add_rows(waiting.gradients, b * waiting.slot, waiting.counts[b], width, gram[b], 0)
    waiting.counts[b] = 0


@borrowing
def _add_slopes(
    block: _Block,
    bank: Bank,
    state: Floats,
    weights: Floats,
    columns: Columns,
    waiting: _Waiting,
    level: Floats,
    gram: Floats,
) -> None:
    values, gradients, (rows, lanes) = block.values, waiting.gradients, state.shape
    decay, scratch, taken = bank.lanes[0, 0], gradients.size - lanes, 0
    for n in stride(0, block.size, 1):
        taken, b = _advance(block, bank, state, rows, taken, n), block.indices[_TARGET + n]
        if b < 0:
            continue
        scale, ahead = decay * values[_LEFT + n] * values[_INVERSE + n], values[_AGE + n]
        width, at, slope = columns.width[b], b * state.size, filled(0.0)
        row = b * waiting.slot + waiting.counts[b] * in_vectors(width + waiting.more)
        out = row + 1 if width == bank.used else scratch
        for lane in stride(0, bank.used if rows == 1 else 0, WIDTH):
            density = load(state, lane) * scale
            add_to(level, at + lane, density)
            store(gradients, out + lane, density)
        for lane in stride(0, bank.used if rows > 1 else 0, WIDTH):
            density, second = load(state, lane) * scale, load(state, lanes + lane) * scale
            third = (second + density * (0.5 * ahead)) * ahead
            second = second + density * ahead
            add_to(level, at + lane, density)
            add_to(level, at + lanes + lane, second)
            add_to(level, at + 2 * lanes + lane, third + load(state, 2 * lanes + lane) * scale)
            store(gradients, out + lane, density)
            slope = slope + load(weights, at * waiting.more + lane) * (density - second)
        if waiting.slot:
            for c in stride(0, width if width < bank.used else 0, 1):
                store(gradients, row + 1 + c, gradients[np.uint64(out + columns.chosen[b, c])])
            store(gradients, row + 1 + width, total(slope) * (1 / decay))
            store(gradients, row, values[_INVERSE + n])
            waiting.counts[b] += 1
            if waiting.counts[b] == BUFFERED:
                _add_waiting(waiting, b, width + waiting.more, gram)


@compiled
def one_decay_sums(
    stream: Stream,
    bank: Bank,
    state: Floats,
    low: int,
    high: int,
    reading: Reading,
    columns: Columns,
    shares: Floats,
    sums: Sums,
) -> None:
    times, (logs, base, level, gram) = stream.times, sums
    targets, decay = logs.size, bank.lanes[0, 0]
    slot = gram.shape[2] // WIDTH * WIDTH * (BUFFERED + 2)
    gradients = on_cache_line(targets * slot + state.shape[1])
    waiting = _Waiting(gradients, np.zeros(targets, np.int64), slot, len(reading.spans))
    values, indices = on_cache_line(6 * _BLOCK), np.empty(3 * _BLOCK, np.int64)
    products, ahead = np.ones(targets), on_cache_line(state.size).reshape(state.shape)
    window, taken, epoch = window_of(stream.bounds, low), low, times[low] if low < high else 0.0
    while low < high:
        stop = min(stream.bounds[window + 1], high, low + _BLOCK)
        if taken < low < stop and times[taken] == times[low]:  # a block for the rest of an instant
            stop = first_from(times, low, stop, np.nextafter(times[low], np.inf))
        elif low < stop:
            for event in stride(taken, low, 1):
                x = (times[event] - epoch) * decay
                weight = weight_of(stream.weights, event) / fade(x)
                _enter(bank, state, len(state), int(stream.types[event]), weight, x)
            taken = low
        block = _Block(values, indices, stop - low)
        scored = first_from(times, low, stop, stream.starts[window])
        epoch = _time(block, stream, low, epoch, decay)
        _choose(block, stream.types, low, scored, reading.first, targets, shares)
        for at in stride(0, state.size, WIDTH):
            store(ahead, at, load(state, at))
        _intensities(block, bank, ahead if level.size else state, reading.theta, reading.weights)
        if level.size:
            _add_slopes(block, bank, state, reading.weights, columns, waiting, level, gram)
        for n in stride(0, block.size, 1):
            if indices[_TARGET + n] >= 0:
                i = np.uint64(indices[_TARGET + n])
                logs[i], products[i] = add_log(logs[i], products[i], values[_INTENSITY + n])
                base[i, 0] += values[_INVERSE + n]
        if low < stop and indices[_EARLIER + block.size - 1]:
            taken = low + indices[_EARLIER + block.size - 1]
        low = stop
        if low == stream.bounds[window + 1] and low < high:
            window += 1
            if stream.heads[window] == window:
                clear(state)
                taken, epoch = low, times[low]
    for b in range(targets):
        logs[b] += np.log(products[b])
        if slot:
            _add_waiting(waiting, b, columns.width[b] + waiting.more, gram)
