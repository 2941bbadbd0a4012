"""One pass for branching = u @ v.T + diagonal, at O(rank) an event for each time scale.

The state has one entry for each factor: an event of type j adds v[j], and an event of type i
reads u[i] @ state. The gradient in v comes from the same recursion run backwards.

The scales share u, and each has its own v and diagonal. A type's parameters share a row of
`theta`, so an event touches little memory: its baseline's levels, u, each v, and each diagonal.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Index
from hawkeskit.loops.compiling.jit import (
    HORIZON,
    add_log,
    compiled,
    fade,
    flushed,
    inline,
    prefetch,
)
from hawkeskit.loops.recursion import Bank, Opening, carries
from hawkeskit.loops.stream import Stream, chunk_edges, weight_of, window_of
from hawkeskit.loops.timeline import Timeline, baseline_in, piece_at
from hawkeskit.work import in_order

Decays = tuple[float, ...]

_AHEAD = 12
# A type's own record: its last instant and that instant's sequence, the weight waiting there
# and its sensitivity; then three rows of the state for each scale.
_WHEN, _HEAD, _WAITING, _SENSITIVE, _OWN = range(5)


class Factors(NamedTuple):
    """Views of `theta`, shaped (types, columns), (types, rank), (types, scales, rank) and
    (types, scales)."""

    levels: Floats
    u: Floats
    v: Floats
    diagonal: Floats

    @staticmethod
    def of(theta: Floats, columns: int, scales: int) -> Factors:
        rank = (theta.shape[1] - columns - scales) // (scales + 1)
        v = theta[:, columns + rank : -scales].reshape(-1, scales, rank)
        return Factors(
            theta[:, :columns], theta[:, columns : columns + rank], v, theta[:, -scales:]
        )

    def joined(self) -> Floats:
        return np.ascontiguousarray(np.hstack([part.reshape(len(part), -1) for part in self]))


class FactorSums(NamedTuple):
    """The sum of log intensities, its gradient in theta, and its derivatives in each log decay
    and then in the marks' exponent."""

    logs: float
    level: Floats
    slopes: Floats


@inline
def _settle(own: Floats, i: Index, decays: Decays, now: float, head: int) -> None:
    if own[i, _WHEN] != now or own[i, _HEAD] != head:
        for p in range(len(decays)):
            x, at = min(decays[p] * (now - own[i, _WHEN]), HORIZON), _OWN + 3 * p
            x = x if own[i, _HEAD] == head else HORIZON
            factor = fade(x)
            held = own[i, at] + own[i, _WAITING]
            own[i, at], own[i, at + 1] = factor * held, factor * (own[i, at + 1] + x * held)
            own[i, at + 2] = factor * (own[i, at + 2] + own[i, _SENSITIVE])
        own[i, _WAITING], own[i, _SENSITIVE], own[i, _WHEN], own[i, _HEAD] = 0.0, 0.0, now, head


@compiled
def _forward(
    stream: Stream,
    timeline: Timeline,
    low: int,
    decays: Decays,
    theta: Floats,
    state: Floats,
    own: Floats,
    work: Floats,
    level: Floats,
    slopes: Floats,
) -> float:
    """Fill `work` with each event's fading factor at each scale, and then 1 / intensity.

    `state[p]` has three rows for scale p's factors: moments 0 and 1, and moment 0 with the
    sensitivity. If there is a diagonal, `own[j]` is type j's own record.
    """
    scales = len(decays)
    rank = state.shape[2]
    count = work.shape[1]
    sensitive = stream.sensitivities.size > 0
    times, types = stream.times[low : low + count], stream.types[low : low + count]
    u = np.uint32(timeline.columns)
    diagonal = theta.shape[1] - scales
    later = times[1:]
    for p in range(scales):
        work[p, 0], factors = 1.0, work[p, 1:]
        for n in range(later.size):
            factors[n] = fade(abs(decays[p] * (later[n] - times[n])))
    logs = 0.0
    product = 1.0
    piece = 0
    traces = np.zeros((scales, 3))
    window = window_of(stream.bounds, low)
    taken = 0
    stop, start, head = stream.bounds[window + 1] - low, stream.starts[window], stream.heads[window]
    for n in range(count):
        if theta.size > 1 << 16 and n + _AHEAD < count:
            for k in range(0, theta.shape[1] + 7, 8):
                prefetch(theta, types[n + _AHEAD] * theta.shape[1] + k)
                prefetch(level, types[n + _AHEAD] * level.shape[1] + k)
        if n == stop:
            window = window_of(stream.bounds, low + n)
            stop, start = stream.bounds[window + 1] - low, stream.starts[window]
            for p in range(scales if stream.heads[window] != head else 0):
                work[p, n] = 0.0
            head = stream.heads[window]
        if n and (times[n] != times[n - 1] or work[0, n] == 0):
            for p in range(scales):
                v = np.uint32(u + (p + 1) * rank)
                for m in range(taken, n):
                    j, weight = np.uint32(types[m]), weight_of(stream.weights, low + m)
                    for r in range(np.uint32(rank)):
                        state[p, 0, r] += weight * theta[j, v + r]
                    for r in range(np.uint32(rank if sensitive else 0)):
                        state[p, 2, r] += weight * stream.sensitivities[low + m] * theta[j, v + r]
                x, factor = min(abs(decays[p] * (times[n] - times[n - 1])), HORIZON), work[p, n]
                for r in range(rank):
                    state[p, 1, r] = flushed(factor * (state[p, 1, r] + x * state[p, 0, r]))
                    state[p, 0, r] = flushed(factor * state[p, 0, r])
                for r in range(rank if sensitive else 0):
                    state[p, 2, r] = flushed(factor * state[p, 2, r])
            taken = n
        i = np.uint32(types[n])
        if own.size:
            _settle(own, i, decays, times[n], head)
            weight = weight_of(stream.weights, low + n)
            own[i, _WAITING] += weight
            own[i, _SENSITIVE] += weight * stream.sensitivities[low + n] if sensitive else 0.0
        if times[n] < start:
            work[scales, n] = 0.0
            continue
        piece = piece_at(timeline, piece, window, times[n])
        intensity = baseline_in(timeline, piece, theta, i)
        for p in range(scales):
            excited = delayed = leaning = 0.0
            for r in range(np.uint32(rank)):
                excited += theta[i, u + r] * state[p, 0, r]
                delayed += theta[i, u + r] * state[p, 1, r]
            for r in range(np.uint32(rank if sensitive else 0)):
                leaning += theta[i, u + r] * state[p, 2, r]
            if own.size:
                excited += theta[i, diagonal + p] * own[i, _OWN + 3 * p]
                delayed += theta[i, diagonal + p] * own[i, _OWN + 3 * p + 1]
                leaning += theta[i, diagonal + p] * own[i, _OWN + 3 * p + 2]
            traces[p, 0], traces[p, 1] = excited - delayed, leaning
            intensity += decays[p] * excited
        logs, product = add_log(logs, product, intensity)
        work[scales, n] = inverse = 1 / intensity
        for k in range(timeline.which.shape[1]):
            level[i, np.uint32(timeline.which[piece, k])] += timeline.value[piece, k] * inverse
        for p in range(scales):
            scale = decays[p] * inverse
            slopes[p] += scale * traces[p, 0]
            slopes[scales] += scale * traces[p, 1]
            if own.size:
                level[i, diagonal + p] += scale * own[i, _OWN + 3 * p]
            for r in range(np.uint32(rank)):
                level[i, u + r] += scale * state[p, 0, r]
    return logs + np.log(product)


@compiled
def _backward(
    stream: Stream,
    low: int,
    u: int,
    v: int,
    theta: Floats,
    work: Floats,
    level: Floats,
    out: Floats,
) -> None:
    """For one scale: add the gradient in its v, and leave in `out` that in the first state.

    `work` holds its fading factors, and decay / intensity. u and v are columns of theta.
    """
    rank = np.uint32(out.size)
    count = work.shape[1]
    times, types = stream.times[low : low + count], stream.types[low : low + count]
    adjoint = np.zeros(rank)
    taken = count
    reader = np.uint32(u)
    giver = np.uint32(v)
    for n in range(count - 1, -1, -1):
        if theta.size > 1 << 16 and n >= _AHEAD:
            for k in range(0, out.size + 7, 8):
                prefetch(theta, types[n - _AHEAD] * theta.shape[1] + u + k)
                prefetch(level, types[n - _AHEAD] * level.shape[1] + v + k)
        j, weight = np.uint32(types[n]), weight_of(stream.weights, low + n)
        for r in range(rank):
            level[j, giver + r] += weight * adjoint[r]
        if n == 0 or times[n] != times[n - 1] or work[0, n] == 0:
            for m in range(n, taken):
                i, scale = np.uint32(types[m]), work[1, m]
                for r in range(rank):
                    adjoint[r] += scale * theta[i, reader + r]
            taken, factor = n, work[0, n]
            for r in range(rank):
                adjoint[r] = flushed(factor * adjoint[r])
    for r in range(rank):
        out[r] = adjoint[r]


class FactorTask(NamedTuple):
    """With no `diagonal`, those columns of theta are neither read nor differentiated. The pass
    starts from the `bank`'s states."""

    theta: Floats
    decays: Decays
    diagonal: bool
    bank: Bank


def factor_sums(
    stream: Stream, timeline: Timeline, task: FactorTask, opening: Opening | None
) -> FactorSums:
    theta, decays, diagonal, bank = task
    n_types = len(theta)
    scales = len(decays)
    columns = timeline.columns
    v = Factors.of(theta, columns, scales).v
    rank = v.shape[2]
    ns_per_event = (10 + rank) * scales
    edges = chunk_edges(stream, ns_per_event, least=25 * n_types)
    states = carries(stream, bank, edges, opening)[..., : n_types * scales]
    states = states.reshape(len(states), -1, n_types, scales)

    def run(c: int) -> FactorSums:
        low = edges[c]
        level = np.zeros(theta.shape)
        slopes = np.zeros(scales + 1)
        if low == edges[c + 1]:
            return FactorSums(0.0, level, slopes)
        # The carry is by type, so it also tells which v the chunk's first state came from.
        live, state = np.flatnonzero(states[c, 0].any(axis=1)), np.zeros((scales, 3, rank))
        state[:, : states.shape[1]] = np.einsum("qjp,jpr->pqr", states[c][:, live], v[live])
        own = np.zeros((n_types if diagonal else 0, _OWN + 3 * scales))
        if diagonal:
            own[:, _WHEN] = stream.times[low]
            own[:, _HEAD] = stream.heads[np.searchsorted(stream.bounds, low, "right") - 1]
            for q, rows in enumerate(states[c]):
                own[:, _OWN + q :: 3] = rows
        work, adjoint = np.empty((scales + 1, edges[c + 1] - low)), np.empty(rank)
        logs = _forward(stream, timeline, low, decays, theta, state, own, work, level, slopes)
        for p, decay in enumerate(decays):
            first = columns + (p + 1) * rank
            mine = work if scales == 1 else work[[p, scales]]
            mine[1] *= decay
            _backward(stream, low, columns, first, theta, mine, level, adjoint)
            level[live, first : first + rank] += states[c, 0, live, p, None] * adjoint
        return FactorSums(logs, level, slopes)

    return added_up(in_order(run, range(edges.size - 1), ns_per_event * stream.times.size))


def added_up(chunks: Iterator[FactorSums]) -> FactorSums:
    logs, level, slopes = next(chunks)
    for part in chunks:
        logs, slopes = logs + part.logs, slopes + part.slopes
        level += part.level
    return FactorSums(logs, level, slopes)
