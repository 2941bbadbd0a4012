"""Linear models as family trees: background events, their children, and theirs, at O(1) each."""

import math
from typing import Literal, NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, grown
from hawkeskit.data.assembly import time_order
from hawkeskit.engines.compiled import kernel
from hawkeskit.simulation.alias import Alias, alias_tables, draw
from hawkeskit.simulation.request import Draws, Request
from hawkeskit.work import announce, in_order

_BETWEEN_INTERRUPTS = 1 << 22
_ROOTS_A_PART = 16_000


class _Offspring(NamedTuple):
    """An event of type j has Poisson(`mean[j]`) children, and none with chance `childless[j]`.

    Each child takes a channel, from `channels[j]` or j itself if there are none, and its type
    from that row of `types`. The channel after the last row keeps the parent's type.
    """

    mean: Floats
    childless: Floats
    channels: Alias
    types: Alias


class _Family(NamedTuple):
    """Events in order of birth. `parents` and `paths` are empty where they are not wanted."""

    times: Array
    types: Array
    parents: Array
    paths: Array


@kernel
def _breed(
    rng: np.random.Generator,
    offspring: _Offspring,
    decay: float,
    end: float,
    ancestors: Floats,
    n_paths: int,
    family: _Family,
    parent: int,
    count: int,
    owed: int,
) -> tuple[int, int, int]:
    """Give each event its children, until all have them or the arrays are full.

    The first events stand for the history, with the weights `ancestors`. Returns where to go
    on from: the current parent, the number of events, and the children still owed to the parent.
    """
    times, types, parents, paths = family
    means, childless, channels, child_types = offspring
    pause, scale = parent + _BETWEEN_INTERRUPTS, 1 / decay
    while True:
        if owed == 0:
            if parent + 1 == count or parent == pause:
                return parent, count, 0
            parent += 1
        time, source = times[parent], types[parent]
        # Near the end, only children that would be born in the window are drawn.
        inside = 1.0 if decay * (end - time) > 37 else -math.expm1(-decay * (end - time))
        if owed == 0:
            mean, chance = means[source], childless[source]
            if inside < 1 or parent < ancestors.size:
                mean *= inside * (ancestors[parent] if parent < ancestors.size else 1.0)
                chance = math.exp(-mean)
            if mean > 20:
                owed = rng.poisson(min(mean, 1e18))
            else:
                rest = rng.random() - chance
                while rest > 0 and chance > 0:
                    owed += 1
                    chance *= mean / owed
                    rest -= chance
        if count + owed > times.size:
            return parent, count, owed
        for _ in range(owed):
            wait = (
                rng.standard_exponential() if inside == 1 else -math.log1p(-inside * rng.random())
            )
            times[count] = min(time + wait * scale, end)
            types[count] = source
            if means.size > 1:
                row = draw(channels, source, rng.random()) if channels.keep.size else source
                if row < child_types.keep.shape[0]:
                    types[count] = draw(child_types, row, rng.random())
            if parents.size:
                parents[count] = parent
            if paths.size:
                inherited = parent >= ancestors.size
                paths[count] = paths[parent] if inherited else int(rng.random() * n_paths)
            count += 1
        owed = 0


def simulate_clusters(
    request: Request, baseline: Floats, routes: tuple[Floats, Floats], decay: float
) -> Draws:
    """`routes` is each source's mean children by channel, and each channel's weights on types."""
    start, end, history = request.start, request.end, request.history
    by_channel, by_type = routes
    mean = (by_channel if by_channel.size else by_type).sum(axis=1)
    offspring = _Offspring(mean, np.exp(-mean), alias_tables(by_channel), alias_tables(by_type))
    # The delay is memoryless, so the history acts as events at the start with less weight.
    ancestors = history.state(decay, start, baseline.size)
    expected = float(baseline.sum() * (end - start) * request.paths)
    request.budget.require(expected - 10 * np.sqrt(expected))
    # Families are independent, so they are grown and sorted in parts: runs of paths if there
    # are enough, and otherwise stretches of the times at which families are founded.
    count = int(expected // max(_ROOTS_A_PART, baseline.size)) + 1
    by_path, seeds = request.paths >= count, np.random.SeedSequence(request.seed).spawn(count)
    edges, firsts = (
        np.linspace(start, end, count + 1),
        np.arange(count + 1) * request.paths // count,
    )

    def grow(part: int) -> _Family:
        rng, own, stretch = np.random.default_rng(seeds[part]), request, edges[part : part + 2]
        if by_path:
            own, stretch = (
                request._replace(paths=int(firsts[part + 1] - firsts[part])),
                edges[[0, -1]],
            )
        roots = _found(rng, own, baseline, stretch, ancestors * own.paths * (by_path or part == 0))
        family = _sorted(_grow(rng, own, offspring, decay, *roots), own, None)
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
    if count > 1:
        joined = _Family(*(np.concatenate(column) for column in zip(*families, strict=True)))
        families = [joined if by_path else _sorted(joined, request, "stable")]
    times, types, parents, paths = families[0]
    sizes = np.bincount(paths, minlength=request.paths) if request.paths > 1 else [total]
    kinds = types if baseline.size > 1 else np.zeros(total, np.int32)
    return Draws(times, kinds, np.asarray(sizes), parents if request.parents else None)


def _found(
    rng: np.random.Generator, request: Request, baseline: Floats, stretch: Floats, ancestors: Floats
) -> tuple[_Family, Floats]:
    """The stand-ins for the history and their weights, followed by the stretch's background."""
    kinds, alive = np.arange(baseline.size, dtype=np.int32), ancestors > 0
    background = np.repeat(kinds, rng.poisson(baseline * (np.ptp(stretch) * request.paths)))
    count = int(alive.sum()) + background.size
    family = _Family(
        np.append(
            np.full(alive.sum(), request.start),
            rng.uniform(stretch[0], stretch[1], background.size),
        ),
        np.append(kinds[alive], background),
        np.full(count if request.parents else 0, -1),
        rng.integers(request.paths, size=count if request.paths > 1 else 0, dtype=np.int32),
    )
    return family, ancestors[alive]


def _grow(
    rng: np.random.Generator,
    request: Request,
    offspring: _Offspring,
    decay: float,
    family: _Family,
    ancestors: Floats,
) -> _Family:
    """Every descendant, without the stand-ins. With one type, `types` comes back empty."""
    parent, count, owed, skip = -1, family.times.size, 0, ancestors.size
    while owed or parent + 1 < count:
        if count + owed >= family.times.size:
            room = min(4 * (count + owed), skip + request.budget.limit + 1)
            family = _Family(*(grown(c, count, room) if c.size else c for c in family))
        parent, count, owed = _breed(
            rng,
            offspring,
            decay,
            request.end,
            ancestors,
            request.paths,
            family,
            parent,
            count,
            owed,
        )
        request.budget.require(count + owed - skip)
    times, types, parents, paths = (column[skip:count] for column in family)
    parents = np.where(parents < skip, -1 - (parents >= 0), parents - skip)
    return _Family(times, types if offspring.mean.size > 1 else types[:0], parents, paths)


def _sorted(family: _Family, request: Request, kind: Literal["stable"] | None) -> _Family:
    """In order of path and time. The stable sort is the quick one for joining sorted runs."""
    times, types, parents, paths = family
    if not (types.size or parents.size or paths.size):
        times.sort(kind=kind)
        return family
    # One sort on a joint key orders all but the closest pairs, which are put right after.
    key = times + paths * (2 * (request.end - request.start)) if paths.size else times
    order = np.argsort(key, kind=kind)
    if paths.size and (again := time_order(times[order], paths[order], paths[order])) is not None:
        order = order[again]
    times, types, parents, paths = (c[order] if c.size else c for c in family)
    if parents.size:
        place = np.empty_like(order)
        place[order] = np.arange(order.size)
        parents = np.where(parents < 0, parents, place[np.maximum(parents, 0)])
    return _Family(times, types, parents, paths)
