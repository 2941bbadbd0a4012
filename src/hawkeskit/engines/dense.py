"""One pass over the events for a dense matrix: the sums behind value, gradient and curvature.

A target's parameters are a row of `theta`: its baseline, then its branching from each source.
Its intensity is `theta[i] @ x`, where x is 1 followed by `decay * state[0]`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.engines.compiled import add_log, helper, kernel
from hawkeskit.engines.gram import add_gram, column_block
from hawkeskit.engines.scan import advance, carries
from hawkeskit.engines.single import single_sums
from hawkeskit.engines.stream import Stream, chunk_edges, first_from, sequence_of
from hawkeskit.work import in_order

_BUFFERED = 256
_TRIANGLE = np.tril_indices(3)


class Columns(NamedTuple):
    """For each target i, the entries of x whose curvature is wanted: `chosen[i, :width[i]]`."""

    chosen: Ints
    width: Ints

    @staticmethod
    def every(n_types: int) -> "Columns":
        chosen = np.tile(np.arange(n_types + 1, dtype=np.int32), (n_types, 1))
        return Columns(chosen, np.full(n_types, n_types + 1))


class Sums(NamedTuple):
    """Sums over the events of each of a batch of targets, with L the intensity.

    `logs` is of log L, `level` of x / L, `delay` of decay * state[1] / L, and `bend` of
    decay * (branching @ state[2]) / L. `gram` holds the lower triangle of z z', where z is the
    chosen entries of x / L followed by the derivative of log L in log(decay).
    """

    logs: Floats
    level: Floats
    delay: Floats
    bend: Floats
    gram: Floats

    @staticmethod
    def zeros(targets: int, sources: int, size: int) -> "Sums":
        shapes = (targets, sources + 1), (targets, sources), targets, (targets, size, size)
        return Sums(np.zeros(targets), *(np.zeros(shape) for shape in shapes))


@helper
def _flush(rows: Array, width: int, count: int, block: Floats, gram: Floats) -> None:
    for c in range(0, width, 4):
        for n in range(count):
            for k in range(4):
                block[np.uint32(c + k), n] = rows[n, np.uint32(c + k)]
    add_gram(block, width, count, gram)


@kernel
def _chunk_sums(
    stream: Stream,
    low: int,
    high: int,
    state: Floats,
    decay: float,
    theta: Floats,
    first_target: int,
    columns: Columns,
    sums: Sums,
) -> None:
    times, types, n_types = stream.times, stream.types, state.shape[1]
    logs, level, delay, bend, gram = sums
    index, widths = columns
    targets, size = logs.size, gram.shape[1]
    # Rows are gathered by target, and turned into columns only for the Gram matrix.
    buffers = np.zeros((targets, _BUFFERED if size else 0, size), np.float32)
    block = column_block(size, _BUFFERED)
    filled = np.zeros(targets, np.int64)
    products = np.zeros(targets) + 1.0
    sequence = sequence_of(stream.bounds, low)
    while low < high:
        stop = min(stream.bounds[sequence + 1], high)
        taken, then = low, times[low] if low < stop else 0.0
        for event in range(first_from(times, low, stop, stream.starts[sequence]), stop):
            i = np.uint32(types[event])
            b = np.uint32(types[event] - first_target)
            if b >= targets:
                continue
            taken = advance(stream, decay, state, taken, stop, then, times[event])
            then = times[event]
            excited = delayed = bent = 0.0
            if state.shape[0] == 1:
                for j in range(n_types):
                    excited += theta[i, j + 1] * state[0, j]
            else:
                for j in range(n_types):
                    excited += theta[i, j + 1] * state[0, j]
                    delayed += theta[i, j + 1] * state[1, j]
                    bent += theta[i, j + 1] * state[2, j]
            intensity = theta[i, 0] + decay * excited
            logs[b], products[b] = add_log(logs[b], products[b], intensity)
            if delay.shape[1] == 0:
                continue
            inverse = 1 / intensity
            scale = decay * inverse
            level[b, 0] += inverse
            for j in range(n_types):
                level[b, j + 1] += scale * state[0, j]
            if state.shape[0] > 1:
                bend[b] += scale * bent
                for j in range(n_types):
                    delay[b, j] += scale * state[1, j]
            if size == 0:
                continue
            width, row = np.uint32(widths[i]), np.uint32(filled[b])
            buffers[b, row, 0] = inverse
            if width > n_types:
                for j in range(n_types):
                    buffers[b, row, j + 1] = scale * state[0, j]
            else:
                for c in range(np.uint32(1), width):
                    buffers[b, row, c] = scale * state[0, np.uint32(index[i, c] - 1)]
            buffers[b, row, width] = scale * (excited - delayed)
            filled[b] += 1
            if filled[b] == _BUFFERED:
                _flush(buffers[b], widths[i] + 1, filled[b], block, gram[b])
                filled[b] = 0
        for p in range(state.shape[0]):
            for j in range(n_types):
                state[p, j] = 0.0
        low = stop
        sequence += 1
    for k in range(targets):
        logs[k] += np.log(products[k])
        if size:
            _flush(buffers[k], widths[first_target + k] + 1, filled[k], block, gram[k])


def target_batches(widths: Ints, entries: int, most: int) -> list[range]:
    """Runs of targets whose Gram matrices, padded to the widest, have about this many entries."""
    batches, low, widest = [], 0, 0
    for target, width in enumerate(widths.tolist()):
        widest = max(widest, width)
        if target > low and ((target + 1 - low) * widest**2 > entries or target - low == most):
            batches.append(range(low, target))
            low, widest = target, width
    return [*batches, range(low, widths.size)]


def dense_sums(
    stream: Stream,
    theta: Floats,
    decay: float,
    columns: Columns | None,
    learn_decay: bool,
    gradient: bool = True,
) -> Iterator[tuple[range, Sums]]:
    """The sums, a batch of targets at a time. Without `columns` there is no `gram`.

    Without `gradient`, there are only `logs`.
    """
    n_types, moments = theta.shape[0], 3 if learn_decay else 1
    wanted = columns or Columns(np.zeros((n_types, 0), np.int32), np.zeros(n_types, np.int64))
    most = max(34, n_types // 40) if columns else max(64, n_types // 8) if gradient else n_types
    batches = target_batches(wanted.width, 1 << 22, most)
    widest = int(wanted.width.max())
    ns_per_event = 2 + (n_types * moments / 3 + widest + widest**2 / 50) / len(batches)
    edges = chunk_edges(stream, ns_per_event, least=8 * n_types * (_BUFFERED if gradient else 1))
    states = carries(stream, decay, edges, moments, n_types)

    def run(batch: range, c: int) -> Sums:
        size = (int(wanted.width[batch.start : batch.stop].max()) + 4) // 4 * 4 if columns else 0
        sums = Sums.zeros(len(batch), n_types * gradient, size)
        low, high = edges[c], edges[c + 1]
        if n_types > 1:
            state = states[c].copy()
            _chunk_sums(stream, low, high, state, decay, theta, batch.start, wanted, sums)
            return sums
        single_sums(stream, low, high, states[c], decay, theta, out := np.empty(11))
        sums.logs[0] = out[0]
        if gradient:
            sums.level[0], sums.delay[0], sums.bend[0] = out[1:3], out[3], out[4]
        if columns:
            sums.gram[0, _TRIANGLE[0], _TRIANGLE[1]] = out[5:]
        return sums

    return summed(run, batches, range(edges.size - 1), ns_per_event * stream.times.size)


def summed(
    run: Callable[[range, int], Sums], batches: list[range], chunks: range, cost_ns: float
) -> Iterator[tuple[range, Sums]]:
    """Each batch's sums over the chunks, worked out on threads and added in order."""
    results = in_order(lambda task: run(*task), [(b, c) for b in batches for c in chunks], cost_ns)
    for batch in batches:
        total = next(results)
        for _ in chunks[1:]:
            for whole, part in zip(total, next(results), strict=True):
                whole += part
        yield batch, total
