"""Thinning under a link, at O(types) an event for each part of the kernel.

The baseline plus the peaks of the positive parts of the excitation bounds a drive until the
baseline's next change. Where large parts cancel, that bound is far too high, and one that holds for
only a short while takes its place.
"""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints, grown
from hawkeskit.loops.compiling.draws import exponential, uniform
from hawkeskit.loops.compiling.jit import compiled, helper, inline
from hawkeskit.loops.linked.links import RELU, evaluate
from hawkeskit.loops.stream import is_shut
from hawkeskit.loops.timeline import Timeline, baseline_in, piece_at
from hawkeskit.parts.process import Process
from hawkeskit.simulation.drives import (
    Drives,
    drives_of,
    excitation,
    jump,
    most_within,
    move_on,
)
from hawkeskit.simulation.field import field_keys, new_cursors, next_point
from hawkeskit.simulation.request import Draws, Request
from hawkeskit.work import announce

_DONE, _PAUSED, _EMPTIED, _RUNAWAY = range(4)
_BETWEEN_INTERRUPTS = 1 << 24
_AHEAD = 256
# After this many refusals in a row, bounds are kept tight.
_PATIENCE = 256


class _Recent(NamedTuple):
    """A baseline by the last event, if there are `ages`. Its levels begin at the column `first`.
    `last[0]` holds that event's time and type, and `last[1]` those at the start."""

    ages: Floats
    first: int
    last: Floats


class _Model(NamedTuple):
    """`baseline` is that of the moment. No event comes in the gaps whose edges are `shut`."""

    link: int
    scale: float
    levels: Floats
    baseline: Floats
    drives: Drives
    excites: bool
    end: float
    shut: Floats
    recent: _Recent


class _Weights(NamedTuple):
    """Type j's next event has the mark and weights `queues[:, j, used[j]]`, as
    `Request.draw_weights` gives them, and those of event n are put in `drawn[n]`. Or all are
    empty."""

    queues: Floats
    used: Ints
    drawn: Floats


@inline
def _linked(model: _Model, drive: float) -> float:
    return max(drive, 0.0) if model.link <= RELU else evaluate(model.link, model.scale, drive)[0]


@inline
def _rate(model: _Model, i: int) -> float:
    return _linked(model, model.baseline[i] + excitation(model.drives, i))


@inline
def _most(model: _Model, i: int, span: float) -> float:
    return _linked(model, model.baseline[i] + most_within(model.drives, i, span))


@inline
def _bound(model: _Model) -> float:
    total = 0.0
    for i in range(model.baseline.size):
        total += _most(model, i, np.inf)
    return total


@helper
def _tighten(model: _Model, span: float, bounds: Floats) -> tuple[float, float]:
    """Fill in bounds that hold for at most `span`, and waste few candidates. Returns their total,
    and how long they hold."""
    rate = 0.0
    for i in range(bounds.size):
        rate += _rate(model, i)
    while True:
        total = 0.0
        for i in range(bounds.size):
            bounds[i] = _most(model, i, span)
            total += bounds[i]
        if total * span <= 2 or not total > 4 * rate or span == 0:
            return total, span
        span /= 4


@inline
def _enter(timeline: Timeline, model: _Model, piece: int, now: float) -> tuple[int, float]:
    """Take up the baseline of the piece that holds `now`. Returns that piece and its end."""
    piece = piece_at(timeline, piece, 0, now)
    for i in range(model.baseline.size):
        model.baseline[i] = baseline_in(timeline, piece, model.levels, i)
    edge = timeline.begins[piece + 1] if piece + 1 < timeline.begins.size else model.end
    ages, first, last = model.recent
    for k in range(ages.size):
        if now < last[0, 0] + ages[k]:
            own = first + int(last[0, 1]) * ages.size + k
            # The timeline has no events, so it holds the level of long after any.
            later = first + model.baseline.size * ages.size
            for i in range(model.baseline.size):
                model.baseline[i] += model.levels[i, own] - model.levels[i, later]
            return piece, min(edge, last[0, 0] + ages[k])
    return piece, edge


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
    piece, edge = _enter(timeline, model, 0, now)
    bound = _bound(model)
    waits = np.empty(_AHEAD)
    levels = np.empty(_AHEAD)
    used = _AHEAD
    bounds = np.empty(n_types)
    refused = 0
    tight = False
    last, follows = model.recent.last, model.recent.ages.size > 0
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
                waits[k], levels[k] = exponential(rng), uniform(rng)
            used = 0
        wait, level, used = waits[used] / bound, levels[used] * bound, used + 1
        if not now + wait <= until:
            move_on(model.drives, until - now)
            now = until
            if until < edge:
                continue
            if edge == model.end:
                path = path + 1
                now = timeline.begins[0]
                piece = 0
                if path == sizes.size:
                    return _DONE, (path, count, now)
                for k in range(opening.size):
                    model.drives.heights.flat[k] = opening.flat[k]
                last[0, 0], last[0, 1] = last[1, 0], last[1, 1]
            piece, edge = _enter(timeline, model, piece, now)
            bound = _bound(model)
            continue
        move_on(model.drives, wait)
        now = now + wait
        kind = 0
        for i in range(n_types):
            level -= _rate(model, i)
            kind += level >= 0
        if model.shut.size and is_shut(model.shut, now):
            kind = n_types
        refused = (refused + 1) * (kind == n_types)
        weight = 1.0
        weighed = weights.drawn.size > 0 and kind < n_types
        if weighed:
            for row in range(2):
                weights.drawn[count, row] = weights.queues[row, kind, weights.used[kind]]
            weight = weights.queues[2, kind, weights.used[kind]]
            weights.used[kind] += 1
        jump(model.drives, kind, weight)
        if follows and kind < n_types:
            last[0, 0], last[0, 1] = now, kind
            piece, edge = _enter(timeline, model, piece, now)
        if model.excites or follows:  # with only inhibition the bound stays put
            bound = _bound(model)
        times[count], types[count] = now, kind
        count += kind < n_types
        sizes[path] += kind < n_types
        if weighed and weights.used[kind] == weights.queues.shape[2]:
            return _EMPTIED, (path, count, now)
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
        move_on(model.drives, min(time, until) - now)
        now = min(time, until)
        if time > until:
            piece, edge = _enter(timeline, model, piece, now)
        elif height < _rate(model, kind) and not is_shut(model.shut, now):
            jump(model.drives, kind, 1.0)
            times[count], types[count] = now, kind
            count += 1
    return _PAUSED, count, now


def _refill(rng: np.random.Generator, request: Request, weights: _Weights) -> None:
    types, places = np.nonzero(np.arange(weights.queues.shape[2]) < weights.used[:, None])
    if types.size:
        weights.queues[:, types, places] = request.draw_weights(rng, types)
        weights.used[:] = 0


def _recent(process: Process, request: Request) -> _Recent:
    if (found := process.schedule.since_last()) is None:
        return _Recent(np.empty(0), 0, np.zeros((2, 2)))
    last = np.tile(request.history.last(), (2, 1)).astype(np.float64)
    return _Recent(found[0].ages.copy(), found[1].start, last)


def simulate_thinning(request: Request, process: Process, on_field: bool) -> Draws:
    start = request.start
    end = request.end
    n_types = process.n_types
    drives = drives_of(process, request.history, start, end)
    opening, link = drives.heights.copy(), process.link
    baseline = process.levels, np.empty(n_types)
    model = _Model(
        link.code,
        link.size,
        *baseline,
        drives,
        bool(drives.jumps.max() > 0),
        end,
        request.gaps.flatten(),
        _recent(process, request),
    )
    timeline = request.timeline
    rng, sizes = np.random.default_rng(request.seed), np.zeros(request.paths, np.int64)
    times, types = np.empty(1024), np.empty(1024, np.int32)
    status = _PAUSED
    path = 0
    count = 0
    now = start
    cursors = new_cursors(n_types * on_field)
    weighed = bool(request.marks or request.weights)
    queued = max(256, 16_384 // n_types) * weighed
    weights = _Weights(
        np.empty((3, n_types, queued)),
        np.full(n_types, queued),
        np.empty((times.size * weighed, 2)),
    )
    candidates, done = 0, 0.0
    while path < request.paths:
        earlier = count, done
        if count == times.size:
            room = count * min(1.2 / max(done, 1e-9), 128 if count < 1e5 else 4) + count
            room = int(min(room, request.budget.limit + 1))
            times, types = grown(times, count, room), grown(types, count, room)
            if weighed:
                weights = weights._replace(drawn=np.pad(weights.drawn, ((0, room - count), (0, 0))))
        _refill(rng, request, weights)
        if on_field:
            keys = field_keys(request.seed, path, n_types)
            before = count
            status, count, now = _on_field(keys, cursors, timeline, model, times, types, count, now)
            sizes[path] += count - before
            if status == _DONE:
                path, now, drives.heights[:], cursors[:] = path + 1, start, opening, -np.inf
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
    marks = weights.drawn[:count, 0].copy() if request.marks else None
    own = weights.drawn[:count, 1].copy() if request.weights else None
    return Draws(times[:count], types[:count], sizes, None, marks, own)
