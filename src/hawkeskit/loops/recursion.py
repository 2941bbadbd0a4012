"""The recursion: the past as a bank of decaying states.

A lane is one source at one rate. Row m of the state holds, for each lane, the sum of `weight * x**m
/ m! * exp(-x)` over that source's earlier events, where x is rate * delay. Times the rate, that is
the Erlang density of m + 1 stages. Every kernel is a mixture of these, and so are its derivatives.
Further rows repeat this with weights times the sensitivity, for a learned mark exponent.
"""

import math
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import HORIZON, compiled, fade, flushed, inline, least
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import (
    PADDING,
    WIDTH,
    add_to,
    aligned,
    filled,
    if_equal,
    load,
    padded,
    store,
)
from hawkeskit.loops.stream import Stream, first_from, weight_of
from hawkeskit.work import in_order

# A time, and the state just before it that events held elsewhere have left.
Opening = tuple[float, Floats]

MAX_MOMENTS = 64
RECIPROCALS = 1 / np.arange(1.0, MAX_MOMENTS + 1)
# Past this many e-foldings, and two more for each stage, a kernel's mass is spent to rounding.
SPENT = 45.0


class Bank(NamedTuple):
    """Lane `j * n_rates + r` is source j at its r-th rate.

    `lanes` has three rows: each lane's rate, its source, and the least rate in its run of
    `PADDING`. The rates repeat every `period` lanes, and every `narrow_period` for vectors of
    half that width. Those from `used` on are padding. `moments[c]` rows of the state carry the
    sensitivity's c-th power. An event is forgotten after `reach` e-foldings.
    """

    lanes: Floats
    n_rates: int
    period: int
    narrow_period: int
    used: int
    moments: tuple[int, ...]
    reach: float

    def states(self, *shape: int) -> Floats:
        return aligned(*shape, sum(self.moments), self.lanes.shape[1])

    def by_source(self, state: Floats) -> Floats:
        """One state without its padding, shape (rows, sources, rates)."""
        return state[:, : self.used].reshape(len(state), -1, self.n_rates)


def bank_of(
    rates: Floats, n_types: int, moments: tuple[int, ...] = (1,), reach: float = HORIZON
) -> Bank:
    """`rates` has a row for each source, or one row for all."""
    count = rates.shape[1]
    lanes = aligned(3, size := padded(n_types * count))
    order = np.arange(size)
    lanes[0], lanes[1] = rates.ravel()[order % rates.size], order // count
    lanes[2] = lanes[0].reshape(-1, PADDING).min(axis=1).repeat(PADDING)
    wide, narrow = (min(math.lcm(rates.size, width), size) for width in (PADDING, PADDING // 2))
    return Bank(lanes, count, wide, narrow, n_types * count, moments, reach)


@inline
def age(bank: Bank, state: Floats, delay: float) -> None:
    """Move the state on by `delay`."""
    size = bank.lanes.shape[1]
    period = bank.period if WIDTH == PADDING else bank.narrow_period
    for first in stride(0, min(period, bank.used), WIDTH):
        x = least(load(bank.lanes, first) * delay, HORIZON)
        factor = fade(x)
        for lane in stride(first, bank.used, period):
            row = lane
            for moments in bank.moments:
                if moments == 1:
                    level = load(state, row) * factor
                    store(state, row, flushed(level))
                elif moments == 3:
                    level, second = load(state, row), load(state, row + size)
                    third = load(state, row + 2 * size)
                    aged = level * factor
                    kept = if_equal(flushed(aged), 0.0, 0.0, factor)
                    store(state, row, kept * level)
                    store(state, row + size, kept * (second + x * level))
                    store(state, row + 2 * size, kept * (third + x * (second + 0.5 * x * level)))
                else:
                    for done in stride(0, moments, 1):
                        m = moments - 1 - done
                        level = load(state, row)
                        for k in stride(1, m + 1, 1):
                            level = load(state, row + k * size) + level * (x * RECIPROCALS[m - k])
                        level = level * factor
                        store(state, row + m * size, flushed(level))
                row += moments * size


@inline
def add_weight(
    bank: Bank,
    state: Floats,
    source: int,
    weight: float,
    sensitivity: float,
    delay: float,
    reach: float,
) -> None:
    """Add an event that is `delay` old, to the lanes where that is within `reach` e-foldings."""
    size, first = bank.lanes.shape[1], source * bank.n_rates
    for lane in stride(first - (first & (WIDTH - 1)), first + bank.n_rates, WIDTH):
        trace = if_equal(load(bank.lanes, size + lane), source, weight, 0.0)
        x = filled(0.0)
        if delay > 0:
            if (bank.lanes[2, lane] if bank.n_rates > 1 else bank.lanes[0, source]) * delay > reach:
                continue
            x = load(bank.lanes, lane) * delay
            trace = trace * fade(x)
        row = lane
        for moments in bank.moments:
            term = trace
            add_to(state, row, term)
            for m in stride(0, moments - 1 if delay > 0 else 0, 1):
                term = term * (x * RECIPROCALS[m])
                add_to(state, row + (m + 1) * size, term)
            row += moments * size
            trace = trace * sensitivity


@inline
def take_in(
    stream: Stream, bank: Bank, state: Floats, event: int, delay: float, reach: float
) -> None:
    at = np.uint64(event)
    sensitivity = stream.sensitivities[at] if len(bank.moments) > 1 else 1.0
    weight = weight_of(stream.weights, at)
    add_weight(bank, state, int(stream.types[at]), weight, sensitivity, delay, reach)


@inline
def advance(
    stream: Stream, bank: Bank, state: Floats, event: int, stop: int, then: float, now: float
) -> int:
    """Move the state from `then` to `now`, taking in events from `event` on that precede `now`.

    Events at `now` stay outside, so ties never excite each other. Returns the next event.
    """
    if now > then:
        while event < stop and stream.times[np.uint64(event)] == then:
            take_in(stream, bank, state, event, 0.0, 0.0)
            event += 1
        age(bank, state, now - then)
    while event < stop and stream.times[np.uint64(event)] < now:
        take_in(stream, bank, state, event, now - stream.times[np.uint64(event)], bank.reach)
        event += 1
    return event


@inline
def take_in_many(
    stream: Stream, bank: Bank, state: Floats, event: int, stop: int, now: float, room: Floats
) -> None:
    """As `take_in` for each event before `stop`, where each source has one rate and there are no
    sensitivities. The factors are worked out together, in the two rows of `room`."""
    size, block = bank.lanes.shape[1], room.shape[1]
    for low in stride(event, stop, block):
        times, types = stream.times[low : min(low + block, stop)], stream.types[low:]
        for n in stride(0, times.size, 1):
            room[0, n] = min(bank.lanes[0, np.uint32(types[n])] * (now - times[n]), HORIZON)
        for n in stride(0, times.size, WIDTH):
            store(room, block + n, fade(load(room, n)))
        for n in stride(0, times.size, 1):
            term = room[1, n] * weight_of(stream.weights, np.uint64(low + n))
            add_to(state, types[n], term)
            for m in stride(1, bank.moments[0], 1):
                term *= room[0, n] * RECIPROCALS[np.uint64(m - 1)]
                add_to(state, m * size + types[n], term)


@inline
def clear(state: Floats) -> None:
    for at in stride(0, state.size, WIDTH):
        store(state, at, filled(0.0))


@inline
def add_scaled(target: Floats, scale: float, state: Floats) -> None:
    for at in stride(0, state.size, WIDTH):
        add_to(target, at, load(state, at) * scale)


@compiled
def summarise(
    stream: Stream, bank: Bank, state: Floats, low: int, high: int, now: float, reach: float
) -> None:
    """Add what events [low, high) of one sequence leave at a time that none of them follows."""
    for event in range(first_from(stream.times, low, high, now - reach / _slowest(bank)), high):
        take_in(stream, bank, state, event, now - stream.times[event], reach)


@inline
def _slowest(bank: Bank) -> float:
    rate = np.inf
    for lane in stride(0, bank.period, WIDTH):
        rate = min(rate, bank.lanes[2, lane])
    return rate


@compiled
def join(bank: Bank, earlier: Floats, delays: Floats, states: Floats) -> None:
    """Add to each summary the one before it, aged by its delay. `earlier` precedes the first."""
    for c in range(delays.size):
        age(bank, earlier, delays[c])
        add_scaled(earlier, 1.0, states[c])
        clear(states[c])
        add_scaled(states[c], 1.0, earlier)


def carries(stream: Stream, bank: Bank, edges: Ints, opening: Opening | None = None) -> Floats:
    """The state at the first event of each chunk, shape (chunks, rows, lanes)."""
    states = bank.states(edges.size - 1)
    if opening is not None and stream.times.size:
        join(bank, opening[1].copy(), stream.times[:1] - opening[0], states[:1])
    if edges.size > 2:
        windows = np.searchsorted(stream.bounds, edges[1:-1], "right") - 1
        firsts, times = stream.bounds[stream.heads[windows]], stream.times[edges[:-1]]
        longest = (stream.ends - stream.starts).max() or np.inf
        remembered = min(1.0, bank.reach * edges.size / bank.lanes[0].min() / longest)

        def summary(c: int) -> None:
            low = max(edges[c - 1], firsts[c - 1])
            summarise(stream, bank, states[c], low, edges[c], times[c], bank.reach)

        list(in_order(summary, range(1, edges.size - 1), 4 * remembered * stream.times.size))
        delays = np.where(firsts <= edges[:-2], np.diff(times), np.inf)
        join(bank, states[0].copy(), delays, states[1:])
    return states


@compiled
def states_at(
    stream: Stream,
    bank: Bank,
    state: Floats,
    event: int,
    stop: int,
    then: float,
    at: Floats,
    out: Floats,
) -> int:
    """`advance` to each of the ascending times `at`, and add the state there to `out`."""
    for q in range(at.size):
        event, then = advance(stream, bank, state, event, stop, then, at[q]), at[q]
        add_scaled(out[q], 1.0, state)
    return event


@compiled
def _edge_states(stream: Stream, bank: Bank, since: float, out: Floats) -> None:
    """Sum the states at the windows' starts in `out[0]`, and at their ends in `out[1]`. `out[2]`
    is an opening state at `since`, if that is finite. Only events near an edge are visited."""
    reach = SPENT + 2 * bank.moments[0]
    bounds = stream.bounds
    for w in range(stream.starts.size):
        start, end, stop = stream.starts[w], stream.ends[w], bounds[w + 1]
        scored = first_from(stream.times, bounds[w], stop, start)
        then = stream.ends[w - 1] if stream.heads[w] < w else -np.inf if w else since
        if then == -np.inf and (w + 1 == stream.heads.size or stream.heads[w + 1] != w):
            summarise(stream, bank, out[0], bounds[w], scored, start, reach)
            summarise(stream, bank, out[1], bounds[w], stop, end, reach)
            continue
        age(bank, out[2], start - then)
        summarise(stream, bank, out[2], bounds[w], scored, start, reach)
        add_scaled(out[0], 1.0, out[2])
        age(bank, out[2], end - start)
        summarise(stream, bank, out[2], scored, stop, end, reach)
        add_scaled(out[1], 1.0, out[2])


def exposure(
    stream: Stream,
    bank: Bank,
    totals: Floats,
    opening: Opening | None,
    last: tuple[int, Floats] | None,
) -> Floats:
    """The mass of each row's density inside the windows, shape (rows, sources, rates).

    `totals[c]` is each type's weight in the windows, times the sensitivity's c-th power. The mass
    that is still to come is the sum of the rows up to one's own, so only the edges' states are
    needed. `last` is an event and the state there, if one is known, which spares a scan.
    """
    edges = bank.states(3)
    if (
        last
        and not opening
        and stream.starts.size == 1
        and stream.times[last[0]] >= stream.starts[0]
    ):
        (event, state), end = last, stream.ends[0]
        scored = int(np.searchsorted(stream.times, stream.starts[0]))
        summarise(stream, bank, edges[0], 0, scored, stream.starts[0], bank.reach)
        summarise(stream, bank, edges[1], event, stream.times.size, end, bank.reach)
        join(bank, state.copy(), np.array([end - stream.times[event]]), edges[1:2])
    else:
        since, edges[2] = opening or (-np.inf, 0.0)
        _edge_states(stream, bank, since, edges)
    mass = bank.by_source(edges[0] - edges[1])
    row = 0
    for c, moments in enumerate(bank.moments):
        mass[row] += totals[c][:, None]
        np.cumsum(mass[row : row + moments], axis=0, out=mass[row : row + moments])
        row += moments
    # A mass that is lost in rounding must not let a branching grow for nothing.
    rounding = 1e-14 * (totals[0][:, None] + edges[0, 0, : mass[0].size].reshape(mass[0].shape))
    np.maximum(mass[: bank.moments[0]], rounding, out=mass[: bank.moments[0]])
    return mass
