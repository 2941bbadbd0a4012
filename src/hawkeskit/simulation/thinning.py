"""Thinning for exponential kernels under a link, at O(types) an event.

Between events each drive moves straight towards its baseline, so the higher of the two bounds it.
"""

from typing import Any

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints, grown
from hawkeskit.engines.compiled import fade, flushed, inline, kernel
from hawkeskit.engines.links import RELU, evaluate
from hawkeskit.parts.links import Link
from hawkeskit.simulation.field import field_keys, new_cursors, next_point
from hawkeskit.simulation.request import Draws, Request
from hawkeskit.work import announce

_DONE, _PAUSED, _RUNAWAY = range(3)
_BETWEEN_INTERRUPTS = 1 << 24
_AHEAD = 256


@inline
def _rate(link: int, scale: float, drive: float) -> float:
    return max(drive, 0.0) if link <= RELU else evaluate(link, scale, drive)[0]


@inline
def _bound(link: int, scale: float, baseline: Floats, heights: Floats) -> float:
    total = 0.0
    for i in range(baseline.size):
        total += _rate(link, scale, baseline[i] + max(heights[i], 0.0))
    return total


@kernel
def _ogata(
    rng: np.random.Generator,
    link: int,
    scale: float,
    baseline: Floats,
    jumps: Floats,
    decay: float,
    opening: Floats,
    heights: Floats,
    window: tuple[float, float],
    times: Floats,
    types: Ints,
    sizes: Ints,
    place: tuple[int, int, float],
) -> tuple[int, tuple[int, int, float]]:
    """Fresh candidates at the total bound. `place` is the path, count and time to go on from."""
    (start, end), (path, count, now), n_types = window, place, baseline.size
    # With only inhibition the bound never moves, so candidates need not wait for each other.
    excites = False
    for j in range(n_types):
        for i in range(n_types):
            excites |= jumps[j, i] > 0
    bound = _bound(link, scale, baseline, heights)
    waits, levels, factors, used = np.empty(_AHEAD), np.empty(_AHEAD), np.empty(_AHEAD), _AHEAD
    for _ in range(_BETWEEN_INTERRUPTS // n_types):
        if count == times.size:
            break
        if not bound * abs(now) < 1e15:
            return _RUNAWAY, (path, count, now)
        if used == _AHEAD:
            for k in range(_AHEAD):
                waits[k], levels[k] = rng.standard_exponential(), rng.random()
            for k in range(0 if excites else _AHEAD):
                factors[k] = fade(decay * (waits[k] / bound))
            used = 0
        wait, level, factor = waits[used] / bound, levels[used] * bound, factors[used]
        now, used = now + wait, used + 1
        if not now <= end:
            path, now = path + 1, start
            if path == sizes.size:
                return _DONE, (path, count, now)
            for i in range(n_types):
                heights[i] = opening[i]
            bound = _bound(link, scale, baseline, heights)
            continue
        # The row after the last type is empty, so a refused candidate needs no branch.
        kind = 0
        if excites:
            factor = fade(decay * wait)
        for i in range(n_types):
            level -= _rate(link, scale, baseline[i] + heights[i] * factor)
            kind += level >= 0
        for i in range(n_types):
            heights[i] = flushed(heights[i] * factor + jumps[np.uint32(kind), i])
        if excites:
            bound = _bound(link, scale, baseline, heights)
        times[count], types[count] = now, kind
        count += kind < n_types
        sizes[path] += kind < n_types
    return _PAUSED, (path, count, now)


@kernel
def _on_field(
    keys: Array,
    cursors: Floats,
    link: int,
    scale: float,
    baseline: Floats,
    jumps: Floats,
    decay: float,
    heights: Floats,
    end: float,
    times: Floats,
    types: Ints,
    count: int,
    now: float,
) -> tuple[int, int, float]:
    bounds = np.empty(baseline.size)
    for _ in range(_BETWEEN_INTERRUPTS // 64 // baseline.size + 1):
        if count == times.size:
            break
        for i in range(baseline.size):
            bounds[i] = _rate(link, scale, baseline[i] + max(heights[i], 0.0))
        time, kind, height = next_point(keys, cursors, bounds, now)
        if kind == -2 or time > end:
            return _RUNAWAY if kind == -2 else _DONE, count, now
        factor, now = fade(decay * (time - now)), time
        kept = height < _rate(link, scale, baseline[kind] + heights[kind] * factor)
        for i in range(baseline.size):
            heights[i] = flushed(heights[i] * factor + kept * jumps[kind, i])
        times[count], types[count] = now, kind
        count += kept
    return _PAUSED, count, now


def simulate_thinning(
    request: Request, baseline: Floats, branching: Floats, decay: float, link: Link, on_field: bool
) -> Draws:
    start, end, history = request.start, request.end, request.history
    jumps = np.vstack([decay * branching.T, np.zeros(baseline.size)])
    jumps, baseline = np.ascontiguousarray(jumps), baseline.copy()
    opening = history.state(decay, start, baseline.size + 1) @ jumps
    model = link.code, link.size, baseline, jumps, decay
    rng, sizes = np.random.default_rng(request.seed), np.zeros(request.paths, np.int64)
    times, types, heights = np.empty(1024), np.empty(1024, np.int32), opening.copy()
    status, path, count, now, cursors = _PAUSED, 0, 0, start, new_cursors(baseline.size * on_field)
    while path < request.paths:
        if count == times.size:
            done = (path + (now - start) / (end - start)) / request.paths
            room = int(
                min(count * min(1.2 / max(done, 1e-9), 4096) + count, request.budget.limit + 1)
            )
            times, types = grown(times, count, room), grown(types, count, room)
        if on_field:
            keys, before = field_keys(request.seed, path, baseline.size), count
            status, count, now = _on_field(
                keys, cursors, *model, heights, end, times, types, count, now
            )
            sizes[path] += count - before
            if status == _DONE:
                path, now, heights, cursors[:] = path + 1, start, opening.copy(), -np.inf
        else:
            state: Any = opening, heights, (start, end), times, types, sizes, (path, count, now)
            status, (path, count, now) = _ogata(rng, *model, *state)
        request.budget.require(np.inf if status == _RUNAWAY else count)
        announce(
            f"Simulating: {count:,} events",
            (path + (now - start) / (end - start or 1)) / request.paths,
        )
    return Draws(times[:count], types[:count], sizes)
