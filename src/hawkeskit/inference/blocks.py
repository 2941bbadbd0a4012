"""One target's share of the observed information, and what it says of that target's estimates.

Entries held at zero push their neighbours off centre, so intervals are centred one Newton step
away, with the bounds lifted. That step is sound only for entries that many events bear on. The rest
are lifted together, as one pooled entry for each term of the kernel.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.inference.by_source import SourceInformation
from hawkeskit.inference.whole import WholeInformation
from hawkeskit.optimise.matrices import inverse, root_of, symmetric
from hawkeskit.optimise.objective import Local
from hawkeskit.parts.layout import Layout

# The squared z-score beyond which a zero is firm.
_FIRM = 11.0
# An entry is lifted if this many events bear on it, and the target has this many for each entry.
_EVENTS_BEHIND, _EVENTS_AN_ENTRY = 20, 10


def shape_param_covariance(curvature: Floats) -> tuple[Floats, Array]:
    """The covariance of the shape parameters that the data pins down, and which those are."""
    known, covariance = np.diag(curvature) > 0, np.zeros(curvature.shape)
    while known.any():
        sizes, axes = np.linalg.eigh(own := curvature[np.ix_(known, known)])
        if sizes[0] > 0:
            covariance[np.ix_(known, known)] = inverse(own)
            break
        known[np.flatnonzero(known)[np.abs(axes[:, 0]).argmax()]] = False
    return covariance, known


def _pressed(gradient: Floats, curvature: Floats) -> Array:
    """So hard against zero that a step with the bound lifted would end far below it."""
    return np.minimum(gradient, 0.0) ** 2 >= _FIRM * curvature


class Row(NamedTuple):
    """One target's log-likelihood, to second order around `theta`.

    `information` is minus its Hessian in theta, with the diagonal `alone`; `coupling` is that in a
    shape parameter and theta, and `bend` that in two shape parameters. `cost` is the integral's
    gradient, and `count` the target's events.
    """

    theta: Floats
    held: Array
    value: float
    gradient: Floats
    cost: Floats
    information: Any
    alone: Floats
    slope: Floats
    coupling: Floats
    bend: Floats
    count: int  # type: ignore[assignment]

    @staticmethod
    def of(
        layout: Layout,
        local: Local,
        b: int,
        theta: Floats,
        held: Array,
        count: int,
        chosen: Ints | None = None,
    ) -> Row:
        """`chosen` lists the branchings that the Gram matrix has, if not all."""
        size, gram = theta.size, local.gram[b]
        edges = layout.places.ravel() if chosen is None else layout.n_levels + chosen
        width = layout.n_levels + edges.size
        shape_params = slice(width, width + local.slope.shape[1])
        if gram.shape[0] == gram.shape[1]:
            places, entries = np.full(size, -1), np.append(np.arange(layout.n_levels), edges)
            places[entries] = np.arange(width)
            information: Any = WholeInformation(np.require(gram, requirements=["C", "W"]), places)
            coupling, bend = (
                np.zeros((local.slope.shape[1], size)),
                gram[shape_params, shape_params],
            )
            coupling[:, entries] = gram[:width, shape_params].T
        else:
            information = SourceInformation(layout, gram)
            own = gram[layout.n_levels + layout.n_terms : -1]
            coupling, bend = own[:, :size].copy(), own[:, shape_params]
            coupling[:, layout.levels] = gram[layout.levels, shape_params].T
        coupling[:, layout.branching] -= local.cross[b]
        first = local.value[b], local.gradient[b], local.cost
        second = information, information.diagonal(), local.slope[b], coupling
        return Row(theta, held, *first, *second, symmetric(bend) - local.bend[b], count)

    @property
    def movable(self) -> Array:
        return (self.alone > 0) & ~self.held

    def rests_on(self, events: float) -> Array:
        """In a linear model: the entries on which more than so many events bear."""
        level = np.maximum(self.gradient + (1 - 1e-9) * self.cost, 0.0)  # less what rounding leaves
        return self.movable & (level**2 > events * self.alone)

    def regular(self, first: Array) -> Array:
        """The entries of a linear model in which it is as good as quadratic. If the events are too
        few for them all, only those that come `first`."""
        found = self.rests_on(_EVENTS_BEHIND)
        return found if _EVENTS_AN_ENTRY * found.sum() <= self.count else found & first

    @property
    def liftable(self) -> Array:
        """Of entries that were regular before they were put at zero: those that still nearly are,
        and are not pressed."""
        return self.rests_on(_EVENTS_BEHIND / 4) & ~_pressed(self.gradient, self.alone)

    def free(self, regular: Array) -> Array:
        """In a linear model: those above zero, and regular zeros that are not pressed hard."""
        loose = self.gradient**2 < _FIRM * self.alone
        return self.movable & ((self.theta > 0) | (regular & loose))


@dataclass(frozen=True, eq=False)
class Block:
    """One target's row of theta at fixed shape parameters.

    The `free` entries, and after them the `pools`, have a `covariance`; the others only their `own`
    variance. `response` is the row's move for each unit of a shape parameter, and `slope` and
    `curvature` are the profile's.
    """

    free: Array
    pools: Floats
    covariance: Any
    own: Floats
    step: Floats
    response: Floats
    slope: Floats
    curvature: Floats

    def within_sources(self, layout: Layout) -> Floats:
        """The covariance of each source's terms, shape (sources, terms, terms)."""
        at, blocks = layout.places.T, np.zeros((layout.n_types, layout.n_terms, layout.n_terms))
        j, p, q = np.nonzero(self.free[at][:, :, None] & self.free[at][:, None])
        places = (np.cumsum(self.free) - 1)[at]
        blocks[j, p, q] = self.covariance[places[j, p], places[j, q]]
        return blocks

    def variances(self, rows: Floats) -> Floats:
        """Of what each of these weighs of the entries that move."""
        moving = np.hstack([rows[:, self.free], rows @ self.pools.T])
        return np.einsum("rf,rf->r", moving @ self.covariance, moving)

    def root(self) -> Any:
        return root_of(self.covariance)


class _SourceBlock(Block):
    """Its `covariance` is a `SourceCovariance`, and it has no pools."""

    def within_sources(self, layout: Layout) -> Floats:
        return self.covariance.blocks.copy()

    def variances(self, rows: Floats) -> Floats:
        return np.einsum("rf,rf->r", self.covariance.times(rows), rows)

    def root(self) -> Any:
        return self.covariance.root()[self.free]


def _block_by_source(row: Row, free: Array) -> Block:
    covariance = row.information.inverse(free)
    moves = covariance.times(np.vstack([row.gradient, -row.coupling]))
    slope = row.slope - row.coupling @ moves[0]
    curvature = row.bend + row.coupling @ moves[1:].T
    own = np.where(free | row.held, 0.0, np.inf)
    pools = np.zeros((0, free.size))
    return _SourceBlock(free, pools, covariance, own, moves[0], moves[1:], slope, curvature)


def block_of(row: Row, free: Array, linear: bool, pools: Floats | None = None) -> Block:
    """Each of the `pools` is 1 for some entries at zero, which then move as one."""
    if isinstance(row.information, SourceInformation):
        return _block_by_source(row, free)
    size, alone = row.theta.size, row.alone
    pools = np.zeros((0, size)) if pools is None else pools
    across = np.array([row.information.times(pool) for pool in pools]).reshape(pools.shape)
    bends = (across * pools).sum(axis=1)
    crowded = (pools @ (row.gradient + row.cost)) ** 2 > _EVENTS_BEHIND * bends
    lifted = crowded & ~_pressed(pools @ row.gradient, bends)
    pools, across = pools[lifted], across[lifted]
    # What stays put has only its own slope and curvature to go by.
    steepness = alone + row.gradient**2 / _FIRM if linear else np.zeros(size)
    curved = steepness > 1e-200
    own = np.divide(1, steepness, out=np.full(size, np.inf), where=curved)
    step = np.divide(row.gradient, steepness, out=np.zeros(size), where=curved)
    moving = free | pools.any(axis=0)
    own[moving | row.held], step[moving | row.held] = 0.0, 0.0
    entries = np.flatnonzero(free)
    information = row.information.among(entries, entries)
    if len(pools):
        beside = across[:, free]
        information = np.block([[information, beside.T], [beside, across @ pools.T]])
    covariance = inverse(information)
    pulls = np.vstack([row.gradient, -row.coupling])
    solved = np.hstack([pulls[:, free], pulls @ pools.T]) @ covariance
    moves = solved[:, free.sum() :] @ pools
    moves[:, free] = solved[:, : free.sum()]
    slope = row.slope - row.coupling @ moves[0]
    curvature = row.bend + row.coupling @ moves[1:].T
    return Block(free, pools, covariance, own, step + moves[0], moves[1:], slope, curvature)


class Quantities(NamedTuple):
    """`variance` is at fixed shape parameters, and `response` has a column for each shape
    parameter."""

    estimate: Floats
    step: Floats
    variance: Floats
    response: Floats


def _weighted(weights: Floats, variances: Floats) -> Floats:
    """`weights**2 * variances`, in which no weight means no variance, however great."""
    return weights**2 * np.where(weights != 0, variances, 0.0)


def quantities(
    layout: Layout, block: Block, theta: Floats, rows: Floats, by_pair: Floats
) -> Quantities:
    """Each of the `rows` weighs the whole of theta. Each of `by_pair`, shape (terms, types),
    weighs the terms of every source apart."""
    at, free = layout.places, block.free
    # Beside a term that is fitted, a firm zero adds nothing to the pair's sum.
    beside = layout.row(False, free[at].any(axis=0))
    own, step = (np.where(beside & ~free, 0.0, a) for a in (block.own, block.step))
    vectors = np.vstack([theta, step, block.response])
    pairs = np.einsum("kpj,vpj->vkj", by_pair, vectors[:, at]).reshape(len(vectors), -1)
    spreads = np.einsum("kpj,jpq,kqj->kj", by_pair, block.within_sources(layout), by_pair)
    spreads += _weighted(by_pair, own[at]).sum(axis=1)
    whole = block.variances(rows) + _weighted(rows, own).sum(axis=1)
    found = np.hstack([vectors @ rows.T, pairs])
    return Quantities(found[0], found[1], np.abs(np.append(whole, spreads)), found[2:].T)


def with_own_shape_params(
    block: Block, found: Quantities, own: int
) -> tuple[Quantities, Floats, Floats]:
    """The first `own` shape parameters belong to this target alone, so they join its quantities.
    Also the slope and curvature that it leaves for the shared shape parameters."""
    if not own:
        return found, block.slope, block.curvature
    mine, shared = slice(own), slice(own, None)
    response = np.vstack([found.response, np.eye(own, block.slope.size)])
    covariance, pinned = shape_param_covariance(block.curvature[mine, mine])
    follows = -covariance @ block.curvature[mine, shared]
    variance = np.append(found.variance, np.where(pinned, 0.0, np.inf))
    variance += ((response[:, mine] @ covariance) * response[:, mine]).sum(axis=1)
    estimate, step = np.pad(found.estimate, (0, own)), np.pad(found.step, (0, own))
    return (
        Quantities(estimate, step, variance, response[:, shared] + response[:, mine] @ follows),
        block.slope[shared] + block.slope[mine] @ follows,
        block.curvature[shared, shared] + block.curvature[shared, mine] @ follows,
    )
