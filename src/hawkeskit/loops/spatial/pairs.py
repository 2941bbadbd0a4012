"""The sums of a likelihood with places: over listed pairs, and over the sources' integrals."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.loops.compiling.jit import borrowing, compiled, prefetch
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import WIDTH, filled, store
from hawkeskit.loops.linear.parents import keep_best
from hawkeskit.loops.spatial.boundary import Profiles
from hawkeskit.loops.spatial.delays import DelayTable, columns_at
from hawkeskit.loops.spatial.features import (
    BEND,
    BLOCK,
    N_FEATURES,
    N_SPATIAL,
    PRECISION,
    SCORE,
    SENSITIVITY,
    TAIL_TAIL,
    TIME,
    VALUE,
    WEIGHT,
    WORK_ROWS,
    X,
    Y,
    Z,
    add_products,
    densities,
    masses,
)

# A source is asked for this many entries before its use.
_AHEAD = 12


class Targets(NamedTuple):
    """Events of one type, at `points` of x, y, z and time. Sources `pasts[i, j, 0]` up to
    `pasts[i, j, 1]` are those of type j before target i. Its background is as in a `Timeline`."""

    points: Floats
    pasts: Ints
    which: Ints
    value: Floats

    def rows(self, rows: slice | Ints) -> Targets:
        return Targets._make(part[rows] for part in self)


class Lists(NamedTuple):
    """Entries `spans[i, j, 0]` up to `spans[i, j, 1]` are target i's sources of type j, each with
    the factor by which it stands in for others."""

    spans: Ints
    sources: Ints
    factors: Array


class Kernels(NamedTuple):
    """`sources` has a row for each, in order of type, sequence and time."""

    sources: Floats
    delays: DelayTable
    tail: float


class Steps(NamedTuple):
    """For sequence s, entries `firsts[s]:firsts[s + 1]` are the ascending times at which the share
    of events that is observed falls, and by how much."""

    firsts: Ints
    times: Floats
    falls: Floats


@borrowing
def _take_block(
    kernels: Kernels,
    point: Floats,
    lists: Lists,
    low: int,
    count: int,
    slopes: bool,
    work: Floats,
    delayed: Floats,
) -> None:
    sources, table, width = kernels.sources, kernels.delays, delayed.shape[1]
    x, y, z, time = point[X], point[Y], point[Z], point[TIME]
    for n in stride(0, count, 1):
        entry = np.uint64(low + n)
        j = np.uint32(lists.sources[entry])
        ahead = lists.sources[min(entry + np.uint64(_AHEAD), np.uint64(lists.sources.size - 1))]
        prefetch(sources, ahead * sources.shape[1] + X)
        prefetch(sources, ahead * sources.shape[1] + SCORE)
        square = (sources[j, X] - x) ** 2 + (sources[j, Y] - y) ** 2 + (sources[j, Z] - z) ** 2
        work[X, n] = square * sources[j, PRECISION]
        work[VALUE, n] = sources[j, WEIGHT] * sources[j, PRECISION] * lists.factors[entry]
        work[TIME, n] = time - sources[j, TIME]
        if slopes:
            work[SENSITIVITY, n], work[BEND, n] = sources[j, SENSITIVITY], sources[j, BEND]
            work[SCORE, n] = sources[j, SCORE]
    for c in stride(0, table.used, WIDTH):
        for n in stride(0, count, 1):
            store(delayed, n * width + c, columns_at(table, work[TIME, n], c))
    densities(kernels.tail, work[X], count, slopes, work)


@compiled
def pair_sums(
    kernels: Kernels,
    targets: Targets,
    lists: Lists,
    theta: Floats,
    rates: Floats,
    totals: Floats,
    gram: Floats,
) -> None:
    """Each target's rate under this row of theta. If there is a `gram`, it gains the upper outer
    product of the gradient of each log rate, in theta, the delay's parameters and the spatial ones;
    its last column gains that gradient; and `totals[j]` gains type j's products over the rate."""
    table, slopes = kernels.delays, gram.size > 0
    n_types, terms, width = lists.spans.shape[1], table.terms, table.cubics.shape[2]
    n_levels = theta.size - terms * n_types
    work, delayed = np.zeros((WORK_ROWS, BLOCK)), np.zeros((BLOCK, width))
    products = np.zeros((n_types, N_FEATURES if slopes else 1, width))
    flat, summed = products.reshape(-1), totals.reshape(-1)
    row = np.zeros(theta.size + table.n_shape + N_SPATIAL + 1)
    for i in range(len(rates)):
        for k in range(flat.size):
            flat[k] = 0.0
        for a in range(row.size):
            row[a] = 0.0
        for k in range(targets.which.shape[1]):
            row[targets.which[i, k]] += targets.value[i, k]
        for j in range(n_types):
            for low in stride(lists.spans[i, j, 0], lists.spans[i, j, 1], BLOCK):
                count = min(BLOCK, lists.spans[i, j, 1] - low)
                _take_block(kernels, targets.points[i], lists, low, count, slopes, work, delayed)
                add_products(work, delayed, count, terms, table.used, slopes, products[j])
            for p in stride(0, terms, 1):
                at = n_levels + p * n_types + j
                row[at] = products[j, 0, p]
                for h in stride(0, table.n_shape * slopes, 1):
                    row[theta.size + h] += theta[at] * products[j, 0, (1 + h) * terms + p]
                for h in stride(0, N_SPATIAL * slopes, 1):
                    row[theta.size + table.n_shape + h] += theta[at] * products[j, 1 + h, p]
        rate = 0.0
        for a in range(theta.size):
            rate += theta[a] * row[a]
        rates[i] = row[-1] = rate
        if not (slopes and rate > 1e-150):
            continue
        inverse = 1 / rate
        for k in range(flat.size):
            summed[k] += flat[k] * inverse
        for a in stride(0, row.size, 1):
            scale = row[a] * inverse * inverse
            if scale != 0:
                for b in stride(a, row.size, 1):
                    gram[a, b] += scale * row[b]


@compiled
def integrals(
    kernels: Kernels, profiles: Profiles, runs: Ints, steps: Steps, shares: Floats, out: Floats
) -> None:
    """To `out`, the products of these sources' masses in the region and in their sequences'
    windows. The table is of the delay's integral. `shares` receives each one's mass in space,
    and then each term's in time."""
    sources, table = kernels.sources, kernels.delays
    width = table.cubics.shape[2]
    work, delayed = np.zeros((WORK_ROWS, BLOCK)), np.zeros((BLOCK, width))
    for low in stride(0, len(sources), BLOCK):
        count = min(BLOCK, len(sources) - low)
        for n in stride(0, count, 1):
            j = low + n
            first, last = profiles.firsts[j], profiles.firsts[j + 1]
            squares, weights = profiles.squares[first:last], profiles.weights[first:last]
            masses(kernels.tail, sources[j, PRECISION], squares, weights, n, work)
            shares[j, 0] = work[VALUE, n] = max(work[VALUE, n] + profiles.whole, 0.0)
            for part in stride(VALUE, TAIL_TAIL + 1, 1):
                work[part, n] *= sources[j, WEIGHT]
            for part in stride(SENSITIVITY, SCORE + 1, 1):
                work[part, n] = sources[j, part]
            for c in stride(0, table.used, WIDTH):
                spent = filled(0.0)
                for s in stride(steps.firsts[runs[j]], steps.firsts[runs[j] + 1], 1):
                    delay = steps.times[s] - sources[j, TIME]
                    if delay > 0:
                        spent = spent + columns_at(table, delay, c) * steps.falls[s]
                store(delayed, n * width + c, spent)
            for p in stride(0, table.terms, 1):
                shares[j, 1 + p] = delayed[n, p]
        add_products(work, delayed, count, table.terms, table.used, True, out)


@compiled
def pair_effects(
    kernels: Kernels, targets: Targets, lists: Lists, branching: Floats, out: Floats
) -> None:
    """What each entry adds to its target under `branching` (terms, types). The lists must not
    overlap."""
    width = kernels.delays.cubics.shape[2]
    work, delayed = np.zeros((WORK_ROWS, BLOCK)), np.zeros((BLOCK, width))
    for i in range(len(lists.spans)):
        for j in range(branching.shape[1]):
            for low in stride(lists.spans[i, j, 0], lists.spans[i, j, 1], BLOCK):
                count = min(BLOCK, lists.spans[i, j, 1] - low)
                _take_block(kernels, targets.points[i], lists, low, count, False, work, delayed)
                for n in stride(0, count, 1):
                    effect = 0.0
                    for p in stride(0, len(branching), 1):
                        effect += branching[p, j] * delayed[n, p]
                    out[low + n] = effect * work[VALUE, n]


@compiled
def thin(lists: Lists, effects: Floats, backgrounds: Floats, share: float, draws: Floats) -> int:
    """Keep an entry that adds less than this share of its target's rate only by chance, and let it
    count for those that are dropped. Returns the number kept, which move to the front."""
    used = 0
    for i in range(backgrounds.size):
        least = share * (
            backgrounds[i] + effects[lists.spans[i, 0, 0] : lists.spans[i, -1, 1]].sum()
        )
        # Even steps from one draw keep the right amount more surely than a draw for each would.
        reached = draws[i]
        for j in range(lists.spans.shape[1]):
            first = used
            for entry in stride(lists.spans[i, j, 0], lists.spans[i, j, 1], 1):
                chance = min(max(effects[entry], 0.0) / (least + 1e-300), 1.0)
                reached += chance
                if reached >= 1:
                    reached -= 1
                    lists.sources[used] = lists.sources[entry]
                    lists.factors[used] = lists.factors[entry] / chance
                    used += 1
            lists.spans[i, j, 0], lists.spans[i, j, 1] = first, used
    return used


@compiled
def pair_parents(
    lists: Lists, effects: Floats, draws: Floats, parents: Ints, best: Floats, drawn: Ints
) -> None:
    """Each target's strongest sources, with what they add. And the one at which its running sum
    passes its entry of `draws`, if any."""
    for i in range(len(draws)):
        left, least = draws[i], 0.0
        for entry in stride(lists.spans[i, 0, 0], lists.spans[i, -1, 1], 1):
            if 0 <= left < effects[entry]:
                drawn[i] = lists.sources[entry]
            left -= effects[entry]
            own = effects[entry] / lists.factors[entry]
            if own > least:
                least = keep_best(parents, best, i, lists.sources[entry], own)
