"""One pass for branching = u @ v.T + diagonal, at O(rank) an event.

The state has one entry for each factor: an event of type j adds v[j], and an event of type i
reads u[i] @ state. The gradient in v comes from the same recursion run backwards.

A type's parameters share a row of `theta`, so an event touches little memory: u, v, then the
baseline and the diagonal.
"""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.engines.compiled import HORIZON, add_log, fade, flushed, kernel, prefetch
from hawkeskit.engines.scan import carries
from hawkeskit.engines.stream import Stream, chunk_edges, sequence_of, weight_of
from hawkeskit.work import in_order

BASELINE, DIAGONAL = -2, -1
_AHEAD = 12


class FactorSums(NamedTuple):
    """The sum of log intensities, its gradient in theta, and its derivative in log(decay)."""

    logs: float
    level: Floats
    slope: float


@kernel
def _forward(
    stream: Stream,
    low: int,
    decay: float,
    theta: Floats,
    state: Floats,
    own: Floats,
    work: Floats,
    level: Floats,
) -> tuple[float, float]:
    """Fill `work` with each event's fading factor and decay / intensity.

    `state` holds moments 0 and 1 of the factors. If there is a diagonal, `own[j]` holds those
    of type j alone, the weight waiting at its last instant, that instant, and its sequence.
    """
    rank, count = state.shape[1], work.shape[1]
    times, types = stream.times[low : low + count], stream.types[low : low + count]
    later, factors = times[1:], work[0, 1:]
    for n in range(later.size):
        factors[n] = fade(abs(decay * (later[n] - times[n])))
    work[0, 0] = 1.0
    logs, product, slope = 0.0, 1.0, 0.0
    sequence, taken = sequence_of(stream.bounds, low), 0
    stop, start = stream.bounds[sequence + 1] - low, stream.starts[sequence]
    for n in range(count):
        if theta.size > 1 << 16 and n + _AHEAD < count:
            for k in range(0, theta.shape[1] + 7, 8):
                prefetch(theta, types[n + _AHEAD], k)
                prefetch(level, types[n + _AHEAD], k)
        if n == stop:
            sequence = sequence_of(stream.bounds, low + n)
            stop, start = stream.bounds[sequence + 1] - low, stream.starts[sequence]
            work[0, n] = 0.0
        if n and (times[n] != times[n - 1] or work[0, n] == 0):
            for m in range(taken, n):
                j, weight = np.uint32(types[m]), weight_of(stream.weights, low + m)
                for r in range(rank):
                    state[0, r] += weight * theta[j, np.uint32(rank + r)]
            taken, factor = n, work[0, n]
            x = min(abs(decay * (times[n] - times[n - 1])), HORIZON)
            for r in range(rank):
                state[1, r] = flushed(factor * (state[1, r] + x * state[0, r]))
                state[0, r] = flushed(factor * state[0, r])
        i = np.uint32(types[n])
        excited = delayed = alone = 0.0
        for r in range(rank):
            excited += theta[i, r] * state[0, r]
            delayed += theta[i, r] * state[1, r]
        if own.size:
            if own[i, 3] != times[n] or own[i, 4] != sequence:
                x = (
                    min(decay * (times[n] - own[i, 3]), HORIZON)
                    if own[i, 4] == sequence
                    else HORIZON
                )
                factor, held = fade(x), own[i, 0] + own[i, 2]
                own[i, 0], own[i, 1] = factor * held, factor * (own[i, 1] + x * held)
                own[i, 2], own[i, 3], own[i, 4] = 0.0, times[n], sequence
            own[i, 2] += weight_of(stream.weights, low + n)
            alone = own[i, 0]
            excited += theta[i, DIAGONAL] * alone
            delayed += theta[i, DIAGONAL] * own[i, 1]
        if times[n] < start:
            work[1, n] = 0.0
            continue
        intensity = theta[i, BASELINE] + decay * excited
        logs, product = add_log(logs, product, intensity)
        inverse = 1 / intensity
        work[1, n] = scale = decay * inverse
        slope += scale * (excited - delayed)
        level[i, BASELINE] += inverse
        level[i, DIAGONAL] += scale * alone
        for r in range(rank):
            level[i, r] += scale * state[0, r]
    return logs + np.log(product), slope


@kernel
def _backward(stream: Stream, low: int, theta: Floats, work: Floats, level: Floats) -> Floats:
    """Add the gradient in v, and return the gradient in the state at the chunk's start."""
    rank, count = theta.shape[1] // 2 - 1, work.shape[1]
    times, types = stream.times[low : low + count], stream.types[low : low + count]
    adjoint, taken = np.zeros(rank), count
    for n in range(count - 1, -1, -1):
        if theta.size > 1 << 16 and n >= _AHEAD:
            for k in range(0, rank + 7, 8):
                prefetch(theta, types[n - _AHEAD], k)
                prefetch(level, types[n - _AHEAD], rank + k)
        j, weight = np.uint32(types[n]), weight_of(stream.weights, low + n)
        for r in range(rank):
            level[j, np.uint32(rank + r)] += weight * adjoint[r]
        if n == 0 or times[n] != times[n - 1] or work[0, n] == 0:
            for m in range(n, taken):
                i, scale = np.uint32(types[m]), work[1, m]
                for r in range(rank):
                    adjoint[r] += scale * theta[i, r]
            taken, factor = n, work[0, n]
            for r in range(rank):
                adjoint[r] = flushed(factor * adjoint[r])
    return adjoint


def factor_sums(stream: Stream, theta: Floats, decay: float, diagonal: bool) -> FactorSums:
    """With no `diagonal`, that column of theta is neither read nor differentiated."""
    n_types, rank = theta.shape[0], theta.shape[1] // 2 - 1
    ns_per_event = 10 + rank
    edges = chunk_edges(stream, ns_per_event, least=25 * n_types)
    states = carries(stream, decay, edges, 3, n_types)

    def run(c: int) -> FactorSums:
        low, level = edges[c], np.zeros(theta.shape)
        if low == edges[c + 1]:
            return FactorSums(0.0, level, 0.0)
        # The carry is by type, so it also tells which v the chunk's first state came from.
        live = np.flatnonzero(states[c, 0])
        state = np.einsum("pj,jr->pr", states[c, :2][:, live], theta[live, rank : 2 * rank])
        own = np.zeros((n_types if diagonal else 0, 5))
        if diagonal:
            own[:, :2], own[:, 3] = states[c, :2].T, stream.times[low]
            own[:, 4] = np.searchsorted(stream.bounds, low, "right") - 1
        work = np.empty((2, edges[c + 1] - low))
        logs, slope = _forward(stream, low, decay, theta, state.copy("C"), own, work, level)
        adjoint = _backward(stream, low, theta, work, level)
        level[live, rank : 2 * rank] += states[c, 0, live, None] * adjoint
        return FactorSums(logs, level, slope)

    chunks = in_order(run, range(edges.size - 1), ns_per_event * stream.times.size)
    logs, level, slope = next(chunks)
    for part in chunks:
        logs, slope = logs + part.logs, slope + part.slope
        level += part.level
    return FactorSums(logs, level, slope)
