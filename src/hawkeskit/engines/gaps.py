"""One pass for a dense matrix under a link, whose integral has to be taken gap by gap.

Gaps are gathered in blocks, with the state just after the instant that opens each one. The
events that close a gap are scored with it. The sums are those of `dense.py` with the integral
already taken off, and every column is chosen.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.engines import links
from hawkeskit.engines.compiled import HORIZON, fade, helper, kernel
from hawkeskit.engines.dense import Sums, summed, target_batches
from hawkeskit.engines.gram import add_gram, column_block
from hawkeskit.engines.links import PE, PEX, PEXX, QE, QEE, QEEX, QEEXX, QEX, VALUE, P, Q
from hawkeskit.engines.scan import age, carries
from hawkeskit.engines.stream import Stream, between_instants, chunk_edges, sequence_of, weight_of

_BLOCK = 256
_STRETCHES = 16


class _Block(NamedTuple):
    """`states[p, j, n]` opens gap n, and events `closers[0, n]:closers[1, n]` close it."""

    states: Floats
    gaps: Floats
    closers: Ints


@helper
def _add_block(
    types: Ints,
    block: _Block,
    count: int,
    link: int,
    scales: Floats,
    decay: float,
    theta: Floats,
    first_target: int,
    out: Sums,
) -> None:
    states, gaps, closers = block
    links.describe_gaps(gaps, count)
    n_types, last = states.shape[1], states.shape[1] + 1
    sums, heights = np.empty((links.SUMS, _BLOCK + 8)), np.empty((3, _BLOCK + 8))
    mixed, curved = np.empty(_BLOCK), np.empty(_BLOCK, np.int64)
    columns = column_block(n_types + 1, _BLOCK)
    # The events that close the gaps, as a list for each target.
    latest, size = np.empty(n_types, np.int64), 0
    for j in range(n_types):
        latest[j] = -1
    for n in range(count):
        size += closers[1, n] - closers[0, n]
    chain, size = np.empty((size, 2), np.int64), 0
    for n in range(count):
        for event in range(closers[0, n], closers[1, n]):
            chain[size, 0], chain[size, 1], latest[types[event]] = n, latest[types[event]], size
            size += 1
    for b in range(out.logs.size):
        i, scale = first_target + b, scales[first_target + b]
        for p in range(3):
            for n in range(count):
                heights[p, n] = 0.0
            # Two sources at a time halve the traffic through `heights`.
            for j in range(0, n_types, 2):
                other = min(j + 1, n_types - 1)
                one, two = decay * theta[i, j + 1], decay * theta[i, other + 1] * (other > j)
                for n in range(count):
                    heights[p, n] += one * states[p, j, n] + two * states[p, other, n]
        baseline, h, h1, h2 = theta[i, 0], heights[0], heights[1], heights[2]
        links.subtract_integrals(link, scale, baseline, decay, h, gaps, count, sums)
        k = latest[i]
        while k >= 0:
            n, k = chain[k, 0], chain[k, 1]
            x, e = min(gaps[0, n], HORIZON), gaps[1, n]
            links.add_event(link, scale, baseline + h[n] * e, x, e, sums, n)
        value = level = bend = 0.0
        for n in range(count):
            value += sums[VALUE, n]
            level += sums[P, n]
            bend += sums[PE, n] * h2[n] + 2 * sums[PEX, n] * h1[n] + sums[PEXX, n] * h[n]
        out.logs[b] += value
        if not out.gram.size:
            continue
        out.level[b, 0] += level
        out.bend[b] += bend
        gram, kept = out.gram[b], 0
        both = twice = alone = 0.0
        for n in range(count):
            d = h[n] - h1[n]
            mixed[n] = sums[QEE, n] * d - sums[QEEX, n] * h[n]
            both += sums[QE, n] * d - sums[QEX, n] * h[n]
            twice += d * mixed[n] - h[n] * (sums[QEEX, n] * d - sums[QEEXX, n] * h[n])
            alone += sums[Q, n]
        gram[0, 0] += alone
        gram[last, 0] += both
        gram[last, last] += twice
        for j in range(n_types):
            first = delayed = with_baseline = with_decay = 0.0
            for n in range(count):
                first += sums[PE, n] * states[0, j, n]
                delayed += sums[PE, n] * states[1, j, n] + sums[PEX, n] * states[0, j, n]
                with_baseline += sums[QE, n] * states[0, j, n]
                with_decay += mixed[n] * states[0, j, n]
            out.level[b, j + 1] += decay * first
            out.delay[b, j] += decay * delayed
            gram[j + 1, 0] += decay * with_baseline
            gram[last, j + 1] += decay * with_decay
        for n in range(count):
            curved[kept] = n
            kept += sums[QEE, n] > 0
        for k in range(kept):
            mixed[k] = decay * np.sqrt(sums[QEE, curved[k]])
        for j in range(n_types):
            for k in range(kept):
                columns[j + 1, k] = mixed[k] * states[0, j, np.uint32(curved[k])]
        add_gram(columns, n_types + 1, kept, gram)


@kernel
def _chunk_sums(
    stream: Stream,
    low: int,
    high: int,
    state: Floats,
    link: int,
    scales: Floats,
    decay: float,
    theta: Floats,
    first_target: int,
    out: Sums,
) -> None:
    """Add the gaps that follow events [low, high), and those that open their sequences."""
    times, types, bounds, n_types = stream.times, stream.types, stream.bounds, state.shape[1]
    states, gaps = np.empty((3, n_types, _BLOCK + 8)), np.empty((5, _BLOCK + 8))
    closers = np.empty((2, _BLOCK), np.int64)
    block, count = _Block(states, gaps, closers), 0
    # Empty sequences belong to the chunk that holds the event before them.
    sequence = sequence_of(bounds, low) if low else 0
    event, opening = low, low == bounds[sequence]
    while sequence < stream.starts.size:
        stop, start = bounds[sequence + 1], stream.starts[sequence]
        if event >= high and event < stop and high < times.size:
            break
        now = -np.inf if opening else times[event]
        while event < stop and times[event] == now:
            state[0, np.uint32(types[event])] += weight_of(stream.weights, event)
            event += 1
        until = times[event] if event < stop else stream.ends[sequence]
        if now < start <= until:
            x = min(decay * (start - now), HORIZON)
            age(state, x, fade(x))
            now = start
        if until >= start:
            closer = event
            while closer < stop and times[closer] == until:
                closer += 1
            for p in range(3):
                for j in range(n_types):
                    states[p, j, count] = state[p, j]
            gaps[0, count], closers[0, count], closers[1, count] = (
                decay * (until - now),
                event,
                closer,
            )
            count += 1
            if count == _BLOCK:
                _add_block(types, block, count, link, scales, decay, theta, first_target, out)
                count = 0
        opening = event == stop
        x = HORIZON if opening else min(decay * (until - now), HORIZON)
        age(state, x, fade(x))
        sequence += opening
    _add_block(types, block, count, link, scales, decay, theta, first_target, out)


class GapEngine:
    """Passes over all events, or over `sample` of them in stretches spread evenly."""

    def __init__(self, stream: Stream, link: int, scales: Floats, sample: int = 0) -> None:
        """`scales` holds the link's setting for each target."""
        self._stream, self._link, self._scales, n_types = stream, link, scales, scales.size
        each = n_types * (6 if link == links.RELU else 80)
        self._batches = target_batches(np.full(n_types, n_types + 2), 1 << 20, n_types)
        self._ns_per_event = (20 + each + n_types**2 / 4) / len(self._batches)
        self._edges = chunk_edges(stream, self._ns_per_event)
        self._chunks, total = range(self._edges.size - 1), stream.times.size
        if 0 < sample < total / 2:
            firsts = np.arange(_STRETCHES) * total // _STRETCHES
            cuts = np.column_stack([firsts, firsts + sample // _STRETCHES]).ravel()
            self._edges = between_instants(stream, np.append(cuts, total))
            self._chunks = range(0, self._edges.size - 1, 2)
        self._carried: tuple[float, Floats] = (0.0, np.empty(0))

    def __call__(
        self, theta: Floats, decay: float, derivatives: bool
    ) -> Iterator[tuple[range, Sums]]:
        n_types, edges = len(theta), self._edges
        if self._carried[0] != decay:
            self._carried = decay, carries(self._stream, decay, edges, 3, n_types)
        states, size = self._carried[1], (n_types + 5) // 4 * 4 * derivatives

        def run(batch: range, c: int) -> Sums:
            sums, state = Sums.zeros(len(batch), n_types, size), states[c].copy()
            model = self._link, self._scales, decay, theta
            _chunk_sums(self._stream, edges[c], edges[c + 1], state, *model, batch.start, sums)
            return sums

        events = np.diff(edges)[self._chunks].sum()
        return summed(run, self._batches, self._chunks, self._ns_per_event * events)
