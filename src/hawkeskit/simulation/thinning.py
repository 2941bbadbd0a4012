"""Thinning for exponential kernels under a link, at O(types) an event for each scale.

Between events each scale's share of a drive moves straight towards zero, so the baseline plus the
positive shares bounds the drive until the baseline's next change. Where large shares cancel, that
bound is far too high, and one that holds for only a short while takes its place.
"""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints, grown
from hawkeskit.loops.compiling.jit import compiled, fade, flushed, helper, inline
from hawkeskit.loops.linked.links import RELU, Decays, evaluate
from hawkeskit.loops.recursion import bank_of
from hawkeskit.loops.stream import is_shut
from hawkeskit.loops.timeline import Timeline, baseline_in, piece_at
from hawkeskit.parts.marks.distributions import Distribution
from hawkeskit.parts.process import Process
from hawkeskit.simulation.alias import Alias, alias_tables, draw
from hawkeskit.simulation.field import field_keys, new_cursors, next_point
from hawkeskit.simulation.request import Draws, Request
from hawkeskit.work import announce

_DONE, _PAUSED, _RUNAWAY = range(3)
_BETWEEN_INTERRUPTS = 1 << 24
_AHEAD = 256
# After this many refusals in a row, bounds are kept tight.
_PATIENCE = 256


class _Model(NamedTuple):
    """`jumps[j, p, i]` is what a type-j event adds to `heights[p, i]`. The row after the last
    type is empty, so that a refused candidate needs no branch. `baseline` is that of the moment.
    No event comes in the gaps whose edges are `shut`."""

    link: int
    scale: float
    decays: Decays
    levels: Floats
    jumps: Floats
    baseline: Floats
    heights: Floats
    end: float
    shut: Floats


class _Weights(NamedTuple):
    """A row for each type, of the weights that it draws from; and those drawn. Or all are empty."""

    values: Floats
    chances: Alias
    drawn: Floats


@inline
def _linked(model: _Model, drive: float) -> float:
    return max(drive, 0.0) if model.link <= RELU else evaluate(model.link, model.scale, drive)[0]


@inline
def _rate(model: _Model, i: int, bound: bool) -> float:
    drive = model.baseline[i]
    for p in range(len(model.decays)):
        drive += max(model.heights[p, i], 0.0) if bound else model.heights[p, i]
    return _linked(model, drive)


@inline
def _bound(model: _Model) -> float:
    total = 0.0
    for i in range(model.baseline.size):
        total += _rate(model, i, True)
    return total


@helper
def _tighten(model: _Model, span: float, bounds: Floats) -> tuple[float, float]:
    """Fill in bounds that hold for at most `span`, and waste few candidates. Returns their total,
    and how long they hold."""
    rate = 0.0
    for i in range(bounds.size):
        rate += _rate(model, i, False)
    while True:
        total = 0.0
        for i in range(bounds.size):
            drive = model.baseline[i]
            for p in range(len(model.decays)):
                height = model.heights[p, i]
                drive += height if height > 0 else height * fade(model.decays[p] * span)
            bounds[i] = _linked(model, drive)
            total += bounds[i]
        if total * span <= 2 or not total > 4 * rate or span == 0:
            return total, span
        span /= 4


@inline
def _pass(model: _Model, delay: float) -> None:
    for p in range(len(model.decays)):
        factor = fade(model.decays[p] * delay)
        for i in range(model.baseline.size):
            model.heights[p, i] *= factor


@inline
def _jump(model: _Model, kind: int, weight: float) -> None:
    for p in range(len(model.decays)):
        for i in range(model.baseline.size):
            jump = weight * model.jumps[np.uint32(kind), p, i]
            model.heights[p, i] = flushed(model.heights[p, i] + jump)


@inline
def _enter(timeline: Timeline, model: _Model, piece: int, now: float) -> tuple[int, float]:
    """Take up the baseline of the piece that holds `now`. Returns that piece and its end."""
    piece = piece_at(timeline, piece, 0, now)
    for i in range(model.baseline.size):
        model.baseline[i] = baseline_in(timeline, piece, model.levels, i)
    return piece, timeline.begins[piece + 1] if piece + 1 < timeline.begins.size else model.end


@compiled
def _ogata(
    rng: np.random.Generator,
    timeline: Timeline,
    model: _Model,
    opening: Floats,
    weights: _Weights,
    times: Floats,
    types: Ints,
    sizes: Ints,
    place: tuple[int, int, float],
) -> tuple[int, tuple[int, int, float]]:
    """Fresh candidates at the total bound. `place` is the path, count and time to go on from."""
    (path, count, now), n_types = place, model.baseline.size
    # With only inhibition the bound stays put, so it need not be worked out again.
    excites = model.jumps.max() > 0
    piece, edge = _enter(timeline, model, 0, now)
    bound = _bound(model)
    waits = np.empty(_AHEAD)
    levels = np.empty(_AHEAD)
    used = _AHEAD
    bounds = np.empty(n_types)
    refused = 0
    tight = False
    span = model.end - timeline.begins[0]
    for _ in range(_BETWEEN_INTERRUPTS // n_types):
        if count == times.size:
            break
        until = edge
        if tight or refused > _PATIENCE or not bound * abs(now) < 1e15:
            bound, span = _tighten(model, min(4 * span, model.end - timeline.begins[0]), bounds)
            tight = True
            until = min(now + span, edge)
            if not bound * abs(now) < 1e15 or now == until < edge:
                return _RUNAWAY, (path, count, now)
        if used == _AHEAD:
            for k in range(_AHEAD):
                waits[k], levels[k] = rng.standard_exponential(), rng.random()
            used = 0
        wait, level, used = waits[used] / bound, levels[used] * bound, used + 1
        if not now + wait <= until:
            _pass(model, until - now)
            now = until
            if until < edge:
                continue
            if edge == model.end:
                path = path + 1
                now = timeline.begins[0]
                piece = 0
                if path == sizes.size:
                    return _DONE, (path, count, now)
                for p in range(len(opening)):
                    for i in range(n_types):
                        model.heights[p, i] = opening[p, i]
            piece, edge = _enter(timeline, model, piece, now)
            bound = _bound(model)
            continue
        _pass(model, wait)
        now = now + wait
        kind = 0
        for i in range(n_types):
            level -= _rate(model, i, False)
            kind += level >= 0
        if model.shut.size and is_shut(model.shut, now):
            kind = n_types
        refused = (refused + 1) * (kind == n_types)
        weight = 1.0
        if weights.drawn.size and kind < n_types:
            weight = weights.values[kind, draw(weights.chances, kind, rng.random())]
            weights.drawn[count] = weight
        _jump(model, kind, weight)
        if excites:
            bound = _bound(model)
        times[count], types[count] = now, kind
        count += kind < n_types
        sizes[path] += kind < n_types
    return _PAUSED, (path, count, now)


@compiled
def _on_field(
    keys: Array,
    cursors: Floats,
    timeline: Timeline,
    model: _Model,
    times: Floats,
    types: Ints,
    count: int,
    now: float,
) -> tuple[int, int, float]:
    bounds = np.empty(keys.size)
    piece, edge = _enter(timeline, model, 0, now)
    span = model.end - timeline.begins[0]
    for _ in range(_BETWEEN_INTERRUPTS // 64 // keys.size + 1):
        if count == times.size:
            break
        span = _tighten(model, min(4 * span, model.end - timeline.begins[0]), bounds)[1]
        until = min(now + span, edge)
        time, kind, height = next_point(keys, cursors, bounds, now)
        if kind == -2 or now == until < edge:
            return _RUNAWAY, count, now
        if time > until == model.end:
            return _DONE, count, now
        _pass(model, min(time, until) - now)
        now = min(time, until)
        if time > until:
            piece, edge = _enter(timeline, model, piece, now)
        elif height < _rate(model, kind, False) and not is_shut(model.shut, now):
            _jump(model, kind, 1.0)
            times[count], types[count] = now, kind
            count += 1
    return _PAUSED, count, now


def _weights_to_draw(distribution: Distribution | None, n_types: int, room: int) -> _Weights:
    if distribution is None:
        return _Weights(np.empty((0, 0)), alias_tables(np.empty((0, 0))), np.empty(0))
    values, chances, types = distribution.atoms()
    owners = np.zeros(values.size, np.int32) if types is None else types
    places = np.arange(values.size) - np.searchsorted(owners, owners)
    tables = np.zeros((2, owners[-1] + 1, places.max() + 1))
    tables[:, owners, places] = values, chances
    by_type = np.ascontiguousarray(np.broadcast_to(tables, (2, n_types, tables.shape[2]))).copy()
    return _Weights(by_type[0], alias_tables(by_type[1]), np.empty(room))


def simulate_thinning(request: Request, process: Process, on_field: bool) -> Draws:
    start = request.start
    end = request.end
    n_types = process.n_types
    decays = process.decays
    jumps = np.zeros((n_types + 1, len(decays), n_types))
    for p, term in enumerate(process.terms):
        jumps[:-1, p] = decays[p] * term.matrix.T
    state = request.history.state(bank_of(np.array([decays]), n_types), start, n_types)[0]
    opening = np.ascontiguousarray(np.einsum("jp,jpi->pi", state, jumps[:-1]))
    link, arrays = process.link, (process.levels, jumps, np.empty(n_types), opening.copy())
    model = _Model(link.code, link.size, decays, *arrays, end, request.gaps.flatten())
    timeline = request.timeline
    rng, sizes = np.random.default_rng(request.seed), np.zeros(request.paths, np.int64)
    times, types = np.empty(1024), np.empty(1024, np.int32)
    status = _PAUSED
    path = 0
    count = 0
    now = start
    cursors = new_cursors(n_types * on_field)
    weights = _weights_to_draw(request.weights, n_types, times.size)
    candidates, done = 0, 0.0
    while path < request.paths:
        earlier = count, done
        if count == times.size:
            room = count * min(1.2 / max(done, 1e-9), 128 if count < 1e5 else 4) + count
            room = int(min(room, request.budget.limit + 1))
            times, types = grown(times, count, room), grown(types, count, room)
            if request.weights:
                weights = weights._replace(drawn=grown(weights.drawn, count, room))
        if on_field:
            keys = field_keys(request.seed, path, n_types)
            before = count
            status, count, now = _on_field(keys, cursors, timeline, model, times, types, count, now)
            sizes[path] += count - before
            if status == _DONE:
                path, now, model.heights[:], cursors[:] = path + 1, start, opening, -np.inf
        else:
            place = path, count, now
            status, (path, count, now) = _ogata(
                rng, timeline, model, opening, weights, times, types, sizes, place
            )
        request.budget.require(np.inf if status == _RUNAWAY else count)
        done = (path + (now - start) / (end - start or 1)) / request.paths
        if status == _PAUSED and count < times.size:
            # The first turn is free, as it is over in a moment.
            request.budget.require_candidates(candidates)
            candidates += _BETWEEN_INTERRUPTS // n_types
        if count - earlier[0] > 1e5 and earlier[0]:
            ahead = (count - earlier[0]) * (1 - done) / max(done - earlier[1], 1e-300)
            # A baseline that changes may be at its highest now.
            steady = not (process.schedule.parts and process.surely_stable)
            request.budget.expect(ahead / (2 if steady else 1000))
        announce(f"Simulating: {count:,} events", done)
    drawn = weights.drawn[:count] if request.weights else None
    return Draws(times[:count], types[:count], sizes, weights=drawn)
