"""`lowrank.py`'s pass, and `rows.py`'s values at events, for factors under any kernel."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import add_log, compiled, inline
from hawkeskit.loops.linear.filters import Filter, feed, felt, filters_of, to_come
from hawkeskit.loops.linear.lowrank import Factors, FactorSums, added_up
from hawkeskit.loops.recursion import Bank, Opening, age, carries, clear
from hawkeskit.loops.stream import Stream, chunk_edges, weight_of
from hawkeskit.loops.timeline import Timeline, baseline_in
from hawkeskit.work import in_order


class _Chunk(NamedTuple):
    """Events as in a `Stream`, each with the first window of its sequence."""

    times: Floats
    types: Ints
    weights: Floats
    sensitivities: Floats
    heads: Ints


class _States(NamedTuple):
    """A filter's, each with its time and the first window of its sequence."""

    states: Floats
    times: Floats
    heads: Ints

    @staticmethod
    def at(states: Floats, chunk: _Chunk, n: int) -> _States:
        return _States(
            states, *(np.full(len(states), own[n]) for own in (chunk.times, chunk.heads))
        )


@inline
def _bring(one: Filter, held: _States, slot: int, chunk: _Chunk, n: int) -> None:
    """Move that state to event n from before or after it."""
    state = held.states[slot]
    if held.heads[slot] != chunk.heads[n]:
        clear(state)
    elif held.times[slot] != chunk.times[n]:
        age(one.bank, state, abs(chunk.times[n] - held.times[slot]))
    held.times[slot], held.heads[slot] = chunk.times[n], chunk.heads[n]


@inline
def _tied(chunk: _Chunk, one: int, other: int) -> bool:
    return chunk.times[one] == chunk.times[other] and chunk.heads[one] == chunk.heads[other]


@compiled
def _forward(one: Filter, held: _States, chunk: _Chunk, out: Floats, intensities: Floats) -> None:
    """Set `out[n]` to what event n feels of each factor, and add that to its intensity."""
    types, taken = chunk.types, 0
    for n in range(types.size):
        while not _tied(chunk, taken, n):
            state = held.states[types[taken] * one.by_type]
            feed(one, state, types[taken], weight_of(chunk.weights, taken))
            taken += 1
        _bring(one, held, types[n] * one.by_type, chunk, n)
        state = held.states[types[n] * one.by_type]
        for r in range(out.shape[1]):
            out[n, r] = felt(one, state, r)
            intensities[n] += one.u[types[n], r] * out[n, r]


@compiled
def _score(
    timeline: Timeline,
    pieces: Ints,
    types: Ints,
    theta: Floats,
    factors: Floats,
    intensities: Floats,
    level: Floats,
) -> float:
    """Turn excitations into one over the intensity, or 0 where the piece is negative. Adds the
    gradient in the baseline and u, and returns the sum of log intensities."""
    logs, product = 0.0, 1.0
    for n in range(types.size):
        i, piece = types[n], pieces[n]
        if piece < 0:
            intensities[n] = 0.0
            continue
        intensity = intensities[n] + baseline_in(timeline, piece, theta, i)
        logs, product = add_log(logs, product, intensity)
        intensities[n] = inverse = 1 / intensity
        for k in range(timeline.which.shape[1]):
            level[i, timeline.which[piece, k]] += timeline.value[piece, k] * inverse
        for r in range(factors.shape[1]):
            level[i, timeline.columns + r] += factors[n, r] * inverse
    return logs + np.log(product)


@compiled
def _backward(
    one: Filter, held: _States, chunk: _Chunk, inverses: Floats, level: Floats, slopes: Floats
) -> None:
    """Add the gradient in v, and in the shape parameters. Each state is the recursion run
    backwards, and is left at the first event."""
    types, n_rates, taken = chunk.types, one.bank.n_rates, chunk.types.size - 1
    for n in range(types.size - 1, -2, -1):
        while taken > n and (n < 0 or not _tied(chunk, taken, n)):
            state = held.states[types[taken] * one.by_type]
            for r in range(one.u.shape[1]):
                for x in range(np.uint32(r * n_rates), np.uint32((r + 1) * n_rates)):
                    state[0, x] += one.u[types[taken], r] * inverses[taken]
            taken -= 1
        if n < 0:
            break
        j, weight = types[n], weight_of(chunk.weights, n)
        _bring(one, held, j * one.by_type, chunk, n)
        state = held.states[j * one.by_type]
        sensitivity = chunk.sensitivities[n] if chunk.sensitivities.size else 0.0
        for k in range(len(one.entries)):
            d, p, m = one.entries[k, 0], one.entries[k, 1], one.entries[k, 2]
            for r in range(one.u.shape[1]):
                pull, first = 0.0, np.uint32(r * n_rates)
                for x in range(np.uint32(n_rates)):
                    pull += one.maps[d, p, m, x] * state[m, first + x]
                level[j, p, r] += weight * pull * (d == 0)
                slopes[d - 1] += weight * pull * one.v[j, p, r] * (1.0 if d else sensitivity)
    for slot in range(len(held.states)):
        _bring(one, held, slot, chunk, 0)


def _add_opening(
    one: Filter, adjoint: Floats, sources: list[Floats], level: Floats, slopes: Floats
) -> None:
    """The share in the gradients of the events before the chunk, from their state by source and
    then perhaps that with the sensitivity."""
    live = np.flatnonzero(sources[0].any(axis=(0, 2)))
    _, _, depth, n_rates = one.maps.shape
    shape = depth, one.u.shape[1], n_rates
    own = adjoint[live if one.by_type else [0], :, : shape[1] * n_rates].reshape(-1, *shape)
    for power, state in enumerate(sources):
        for k, row in enumerate(state[:, live]):
            worth = np.einsum("dpmx,jmrx->djprx", one.maps[:, :, k:], own[:, : depth - k])
            pulls = np.einsum("djprx,jx->djpr", worth, row)
            moved = np.einsum("djpr,jpr->d", pulls, one.v[live])
            if power:
                slopes[-1] += moved[0]
            else:
                level[live] += pulls[0]
                slopes[:-1] += moved[1:]


class FilterTask(NamedTuple):
    """As `FactorTask`. `maps` are those of the value and of each first derivative."""

    theta: Floats
    rates: Floats
    maps: Floats
    diagonal: bool
    bank: Bank


def filter_sums(
    stream: Stream, timeline: Timeline, task: FilterTask, opening: Opening | None
) -> FactorSums:
    theta, rates, maps, diagonal, bank = task
    _, u, v, own = Factors.of(theta, timeline.columns, maps.shape[1])
    filters = filters_of(rates, maps, u, v, own if diagonal else None)
    ns_per_event = 50 + u.shape[1] * maps[0, 0].size * 2
    edges = chunk_edges(stream, ns_per_event, least=25 * len(theta))
    states = carries(stream, bank, edges, opening)

    def run(c: int) -> FactorSums:
        rows, level, slopes = slice(*edges[c : c + 2]), np.zeros(theta.shape), np.zeros(len(maps))
        if rows.start == rows.stop:
            return FactorSums(0.0, level, slopes)
        windows = np.searchsorted(stream.bounds, np.arange(rows.start, rows.stop), "right") - 1
        weights = stream.weights[rows], stream.sensitivities[rows]
        chunk = _Chunk(stream.times[rows], stream.types[rows], *weights, stream.heads[windows])
        sources = np.split(bank.by_source(states[c]), np.cumsum(bank.moments)[:-1])
        inverses = np.zeros(windows.size)
        factors = [np.empty((windows.size, one.u.shape[1])) for one in filters]
        for one, out in zip(filters, factors, strict=True):
            _forward(one, _States.at(one.opened(sources[0]), chunk, 0), chunk, out, inverses)
        scored = chunk.times >= stream.starts[windows]
        pieces = np.where(scored, timeline.pieces_of(windows, chunk.times), -1)
        logs = _score(timeline, pieces, chunk.types, theta, factors[0], inverses, level)
        _, _, by_v, by_own = Factors.of(level, timeline.columns, maps.shape[1])
        for one, place in zip(filters, (by_v, by_own[:, :, None]), strict=False):
            held, found = _States.at(one.states(), chunk, -1), np.zeros(one.v.shape)
            _backward(one, held, chunk, inverses, found, slopes)
            _add_opening(one, held.states, sources, found, slopes)
            place[:] = found
        return FactorSums(logs, level, slopes)

    return added_up(in_order(run, range(edges.size - 1), ns_per_event * stream.times.size))


@inline
def _watch(
    one: Filter, held: _States, spent: Floats, slot: int, start: float, until: float
) -> None:
    """Move a state on, and add to `spent` the integral of what it feels from the start."""
    state = held.states[slot]
    then = max(held.times[slot], min(start, until))
    if then > held.times[slot]:
        age(one.bank, state, then - held.times[slot])
    if then < until:
        for r in range(spent.shape[1]):
            spent[slot, r] += to_come(one, state, r)
        age(one.bank, state, until - then)
        for r in range(spent.shape[1]):
            spent[slot, r] -= to_come(one, state, r)
    held.times[slot] = max(then, until)


@inline
def _reach_window(
    one: Filter, held: _States, spent: Floats, slot: int, stream: Stream, window: int
) -> None:
    """Here `held.heads` is the window that each state has reached."""
    for left in range(held.heads[slot], window):
        _watch(one, held, spent, slot, stream.starts[left], stream.ends[left])
        if stream.heads[left + 1] != stream.heads[left]:
            clear(held.states[slot])
            held.times[slot] = -np.inf
            break
    held.heads[slot] = window


@compiled
def _rows(one: Filter, held: _States, stream: Stream, out: Floats) -> None:
    times, types = stream.times, stream.types
    spent, row = np.zeros((len(held.states), one.u.shape[1])), 0
    for w in range(stream.starts.size):
        taken, stop = stream.bounds[w], stream.bounds[w + 1]
        for n in range(stream.bounds[w], stop):
            i, slot = types[n], types[n] * one.by_type
            _reach_window(one, held, spent, slot, stream, w)
            _watch(one, held, spent, slot, stream.starts[w], times[n])
            if times[n] >= stream.starts[w]:
                for r in range(spent.shape[1]):
                    out[0, row] += one.u[i, r] * felt(one, held.states[slot], r)
                    out[1, row] += one.u[i, r] * spent[slot, r]
                row += 1
            if n + 1 == stop or times[n + 1] > times[n]:
                for tied in range(taken, n + 1):
                    state = held.states[types[tied] * one.by_type]
                    feed(one, state, types[tied], weight_of(stream.weights, tied))
                taken = n + 1


def filter_rows(one: Filter, stream: Stream, since: float, sources: Floats, out: Floats) -> None:
    """As `dense_rows`, from each source's state at the time `since`."""
    states = one.opened(sources)
    _rows(
        one, _States(states, np.full(len(states), since), np.zeros(len(states), int)), stream, out
    )
