"""Linear models as family trees: background events, their children, and theirs, at O(1) each."""

import math
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats
from hawkeskit.engines.compiled import kernel
from hawkeskit.simulation.alias import Alias, alias_tables, draw
from hawkeskit.simulation.request import Draws, Request
from hawkeskit.work import announce

_BETWEEN_INTERRUPTS = 1 << 22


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
    rng: np.random.Generator,
    request: Request,
    baseline: Floats,
    routes: tuple[Floats, Floats],
    decay: float,
) -> Draws:
    """`routes` is each source's mean children by channel, and each channel's weights on types."""
    start, end, n_paths, history, budget, _ = request
    by_channel, by_type = routes
    mean = (by_channel if by_channel.size else by_type).sum(axis=1)
    offspring = _Offspring(mean, np.exp(-mean), alias_tables(by_channel), alias_tables(by_type))
    # The delay is memoryless, so the history acts as events at the start with less weight.
    ancestors = history.weights * np.exp(-decay * (start - history.times)) * n_paths
    first = int(np.argmax(ancestors > 0)) if ancestors.any() else ancestors.size
    ancestors = ancestors[first:]
    expected = baseline * ((end - start) * n_paths)
    budget.require(expected.sum() - 10 * np.sqrt(expected.sum()))
    background = rng.poisson(expected)
    roots = int(background.sum())
    count = ancestors.size + roots
    kinds = np.repeat(np.arange(baseline.size, dtype=np.int32), background)
    family = _Family(
        np.concatenate([np.full(ancestors.size, start), rng.uniform(start, end, roots)]),
        np.concatenate([history.types[first:], kinds]),
        np.full(count if request.parents else 0, -1),
        rng.integers(n_paths, size=count if n_paths > 1 else 0, dtype=np.int32),
    )
    parent, owed = -1, 0
    while owed or parent + 1 < count:
        if count + owed >= family.times.size:
            room = min(4 * (count + owed), ancestors.size + budget.limit + 1)
            family = _Family(*(_grown(column, count, room) for column in family))
        parent, count, owed = _breed(
            rng, offspring, decay, end, ancestors, n_paths, family, parent, count, owed
        )
        budget.require(count + owed - ancestors.size)
        announce(f"Simulating: {count:,} events", parent / count)
    times, types, parents, paths = (column[ancestors.size : count] for column in family)
    parents = np.where(parents < ancestors.size, -1 - (parents >= 0), parents - ancestors.size)
    return Draws(times, types, paths if n_paths > 1 else None, parents if request.parents else None)


def _grown(column: Array, used: int, room: int) -> Array:
    grown = np.empty(room if column.size else 0, column.dtype)
    grown[:used] = column[:used]
    return grown
