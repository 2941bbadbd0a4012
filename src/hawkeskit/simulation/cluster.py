"""Linear models as family trees: background events, their children, and theirs, at O(1) each."""

import math
from typing import Literal, NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints, grown
from hawkeskit.data.assembly import time_order
from hawkeskit.data.gaps import inside
from hawkeskit.loops.compiling.draws import exponential, poisson, uniform
from hawkeskit.loops.compiling.jit import compiled, exact_inline, helper
from hawkeskit.loops.stream import is_shut
from hawkeskit.parts.process import Process
from hawkeskit.simulation.alias import draw
from hawkeskit.simulation.background import Roots, background_of
from hawkeskit.simulation.places import as_pairs
from hawkeskit.simulation.request import Draws, Request
from hawkeskit.simulation.routes import Legacy, Routes, plan_routes
from hawkeskit.work import announce, in_order

_BETWEEN_INTERRUPTS = 1 << 22
_ROOTS_A_PART = 16_000
# After this many mean waits, no child is still to come.
_FORGOTTEN = 100


class _Family(NamedTuple):
    """Events in order of birth. The last five columns are empty where they are not wanted."""

    times: Array
    types: Array
    parents: Array
    paths: Array
    marks: Array
    weights: Array
    places: Array


@helper
def _wait(rng: np.random.Generator, within: float, stages: int) -> float:
    """In e-foldings, with each stage cut off where its chance of having ended is `within`."""
    wait = 0.0
    for _ in range(stages):
        wait += exponential(rng) if within == 1 else -math.log1p(-within * uniform(rng))
    return wait


@exact_inline
def _poisson_by_inversion(rest: float, mean: float, chance: float) -> int:
    """`chance` is that of 0. Small counts take no branch, which would be guessed wrong."""
    count = 0
    for k in range(1, 4):
        rest -= chance
        count += rest > 0
        chance *= mean * (1 / k)
    while (rest := rest - chance) > 0 and chance > 0:
        count += 1
        chance *= mean / count
    return count


@compiled
def _breed(
    rng: np.random.Generator,
    routes: Routes,
    end: float,
    shut: Floats,
    family: _Family,
    weights: Floats,
    room: Ints,
    ready: int,
    place: tuple[int, int, int],
) -> tuple[int, int, int]:
    """Give the events before `ready` their children, or as many as the arrays have room for.

    `place` is where to go on from, and is returned: the current parent, the number of events, and
    the children still owed to the parent. `weights` are those of the events just before `ready`.
    None is born in the gaps whose edges are `shut`. If there is `room`, it counts down the children
    that each path may still have.
    """
    (times, types, parents, paths, _, _, _), (parent, count, owed) = family, place
    means, childless, channels, stages, waits, within, rows, child_types = routes
    last = min(parent + _BETWEEN_INTERRUPTS, ready - 1)
    while True:
        if owed == 0:
            if parent + 1 == count or parent == last:
                return parent, count, 0
            parent += 1
            mean, chance = means[types[parent]], childless[types[parent]]
            if weights.size:
                mean *= weights[parent - ready]
                chance = math.exp(-mean)
            if mean > 20:
                owed = poisson(rng, min(mean, 1e18))
            else:
                owed = _poisson_by_inversion(uniform(rng), mean, chance)
            if room.size:
                path = paths[parent] if paths.size else 0
                owed = min(owed, room[path])
                room[path] -= owed
        if count + owed > times.size:
            return parent, count, owed
        time, source = times[parent], int(types[parent])
        for _ in range(owed):
            c = draw(channels, source, uniform(rng)) if stages.size > 1 else 0
            own = min(source, len(waits) - 1)
            if stages[c] == 1 and within[own, c] == 1:
                times[count] = time + waits[own, c] * exponential(rng)
            else:
                times[count] = time + waits[own, c] * _wait(rng, within[own, c], stages[c])
            row = rows[min(source, len(rows) - 1), c] if means.size > 1 else -1
            types[count] = source if row < 0 else draw(child_types, row, uniform(rng))
            if parents.size:
                parents[count] = parent
            if paths.size:
                paths[count] = paths[parent]
            count += times[count] <= end and not (shut.size and is_shut(shut, times[count]))
        owed = 0


@compiled
def _inherit(
    rng: np.random.Generator,
    routes: Routes,
    legacy: Legacy,
    kinds: Ints,
    waits: Floats,
    types: Ints,
) -> None:
    """The wait and the type of a child of the history, for each of these entries of its legacy."""
    for n, k in enumerate(kinds):
        source, c = legacy.sources[k], legacy.channels[k]
        own = min(source, len(routes.waits) - 1)
        row = routes.rows[min(source, len(routes.rows) - 1), c]
        waits[n] = routes.waits[own, c] * _wait(rng, routes.within[own, c], legacy.stages[k])
        types[n] = source if row < 0 else draw(routes.types, row, uniform(rng))


def simulate_clusters(request: Request, process: Process) -> Draws:
    if request.placer is None:
        return _simulate(request, process)
    drawn = _simulate(request._replace(parents=True), process)
    assert drawn.places is not None
    drawn = drawn.only(~np.isnan(drawn.places[:, 0]))
    return drawn if request.parents else drawn._replace(parents=None)


def _simulate(request: Request, process: Process) -> Draws:
    routes, legacy = plan_routes(process, request.history, request.start, request.end)
    background = background_of(request, process)
    expected = background.expected * request.paths
    request.budget.require(expected - 10 * np.sqrt(expected))
    # Families are independent, so they are grown and sorted in parts: runs of paths if there
    # are enough, and otherwise stretches of the times at which families are founded.
    count = int(expected // max(_ROOTS_A_PART, process.levels.size)) + 1
    if request.cap or not background.divisible:
        count = min(count, request.paths)
    by_path, seeds = request.paths >= count, np.random.SeedSequence(request.seed).spawn(count)
    edges, firsts = np.linspace(0, 1, count + 1), np.arange(count + 1) * request.paths // count

    def grow(part: int) -> _Family:
        rng = np.random.default_rng(seeds[part])
        own = request
        stretch = edges[part : part + 2]
        if by_path:
            own = request._replace(paths=int(firsts[part + 1] - firsts[part]))
            stretch = edges[[0, -1]]
        owed = legacy._replace(mean=legacy.mean * own.paths * (by_path or part == 0))
        roots = _found(rng, own, routes, owed, background.draw(rng, stretch, own.paths))
        family = _sorted(_grow(rng, own, routes, roots), own, None)
        if by_path and request.paths > 1:
            within = family.paths if own.paths > 1 else np.zeros(family.times.size, np.int32)
            return family._replace(paths=within + int(firsts[part]))
        return family

    families, total = [], 0
    announce("Simulating")
    for family in in_order(grow, range(count)):
        family.parents[family.parents >= 0] += total
        families.append(family)
        request.budget.require(total := total + family.times.size)
        if len(families) > 1:  # the first may hold all of the history's children
            request.budget.expect(total + (count - len(families)) * family.times.size)
    if count > 1:
        joined = _Family(*(np.concatenate(column) for column in zip(*families, strict=True)))
        families = [joined if by_path else _sorted(joined, request, "stable")]
    times, types, parents, paths, marks, weights, places = families[0]
    sizes = np.bincount(paths, minlength=request.paths) if request.paths > 1 else [total]
    kinds = types if process.n_types > 1 else np.zeros(total, np.int32)
    extras = parents if request.parents else None, marks if request.marks else None
    rest = weights if request.weights else None, as_pairs(places) if request.placer else None
    return Draws(times, kinds, np.asarray(sizes), *extras, *rest)


def _ancestors(
    rng: np.random.Generator, request: Request, routes: Routes, legacy: Legacy, kinds: Ints
) -> Ints:
    """The event of the history that each child is from, given its entry of the legacy."""
    times, types, weights = request.history
    found, order = np.empty(kinds.size, np.int64), np.argsort(kinds, kind="stable")
    entries, firsts = np.unique(kinds[order], return_index=True)
    for k, children in zip(entries, np.split(order, firsts[1:]), strict=False):
        source, channel = legacy.sources[k], legacy.channels[k]
        wait = routes.waits[min(source, len(routes.waits) - 1), channel]
        passed = routes.stages[channel] - legacy.stages[k]
        low = np.searchsorted(times, request.start - (_FORGOTTEN + 2 * passed) * wait)
        ages = (request.start - times[low:]) / wait
        reached = np.cumsum(weights[low:] * (types[low:] == source) * ages**passed * np.exp(-ages))
        found[children] = low + np.searchsorted(reached, reached[-1] * rng.random(children.size))
    return found


def _found(
    rng: np.random.Generator,
    request: Request,
    routes: Routes,
    legacy: Legacy,
    background: Roots,
) -> _Family:
    """The background's events, and the history's children."""
    times, types, known = background
    roots = times.size
    placer = request.placer
    places = placer.of_background(rng, times, types) if placer else np.empty(0, np.complex128)
    if legacy.mean.any():
        request.budget.require(legacy.mean.sum() / 2)
        kinds = np.repeat(np.arange(legacy.mean.size), rng.poisson(legacy.mean))
        waits, born = np.empty(kinds.size), np.empty(kinds.size, np.int32)
        _inherit(rng, routes, legacy, kinds, waits, born)
        waits += request.start
        kept = (waits <= request.end) & ~inside(request.gaps, waits)
        times, types = np.append(times, waits[kept]), np.append(types, born[kept])
        if placer:
            ancestors = _ancestors(rng, request, routes, legacy, kinds[kept])
            places = np.append(places, placer.of_heirs(rng, ancestors))
    paths = rng.integers(request.paths, size=times.size if request.paths > 1 else 0, dtype=np.int32)
    if known is not None and paths.size:
        paths[:roots] = known
    return _Family(
        np.minimum(times, request.end, out=times),
        types,
        np.repeat([-1, -2], [roots, times.size - roots]) if request.parents else np.empty(0, int),
        paths,
        np.empty(times.size if request.marks else 0),
        np.empty(times.size if request.weights else 0),
        places,
    )


def _weigh(rng: np.random.Generator, request: Request, family: _Family, rows: slice) -> Floats:
    """Draw these events' marks, own weights and places. Returns what each then weighs in all."""
    marks, own, weights = request.draw_weights(rng, family.types[rows])
    if request.marks:
        family.marks[rows] = marks
    if request.weights:
        family.weights[rows] = own
    if request.placer is None:
        return weights
    if rows.start:  # those that founded the families have their places
        parents = family.parents[rows]
        own = family.marks[parents] if request.marks else None
        family.places[rows] = request.placer.of_children(rng, family.places[parents], own)
    return weights * ~np.isnan(family.places[rows])


def _grow(rng: np.random.Generator, request: Request, routes: Routes, family: _Family) -> _Family:
    """With every descendant. With one type, `types` comes back empty."""
    parent = -1
    count = family.times.size
    owed = 0
    weights = np.empty(0)
    weighed, shut = bool(request.marks or request.weights or request.placer), request.gaps.flatten()
    ready = 0 if weighed else 2**62
    allowed = np.full(request.paths if request.cap else 0, request.cap)
    while owed or parent + 1 < count:
        if count + owed >= family.times.size:
            room = min(4 * (count + owed), request.budget.limit + 1)
            family = _Family(
                *(grown(c, count, max(room, count + owed)) if c.size else c for c in family)
            )
        if weighed and not owed and parent + 1 == ready:
            weights, ready = _weigh(rng, request, family, slice(ready, count)), count
        place = parent, count, owed
        parent, count, owed = _breed(
            rng, routes, request.end, shut, family, weights, allowed, ready, place
        )
        request.budget.require(count + owed)
    times, types, *rest = (column[:count] for column in family)
    return _Family(times, types if routes.mean.size > 1 else types[:0], *rest)


def _sorted(family: _Family, request: Request, kind: Literal["stable"] | None) -> _Family:
    """In order of path and time. The stable sort is the quick one for joining sorted runs."""
    times, paths = family.times, family.paths
    if not any(column.size for column in family[1:]):
        times.sort(kind=kind)
        return family
    # One sort on a joint key orders all but the closest pairs, which are put right after.
    key = times + paths * (2 * (request.end - request.start)) if paths.size else times
    order = np.argsort(key, kind=kind)
    if paths.size and (again := time_order(times[order], paths[order], paths[order])) is not None:
        order = order[again]
    family = _Family(*(c[order] if c.size else c for c in family))
    if not (parents := family.parents).size:
        return family
    place = np.empty_like(order)
    place[order] = np.arange(order.size)
    return family._replace(parents=np.where(parents < 0, parents, place[np.maximum(parents, 0)]))
