"""One target's share of the observed information, and what it says of that target's estimates.

Entries held at zero push their neighbours off centre, so intervals are centred one Newton step
from the fit, with the bounds lifted.
"""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats
from hawkeskit.solvers.objective import Local

# The squared z-score beyond which a zero is firm.
_FIRM = 11.0


def _inverse(information: Floats) -> Floats:
    scale = 1 / np.sqrt(np.diag(information))
    unit = information * np.outer(scale, scale) + 1e-12 * np.eye(scale.size)
    return np.linalg.inv(unit) * np.outer(scale, scale)


def _symmetric(upper: Floats) -> Floats:
    return np.triu(upper) + np.triu(upper, 1).T


def dial_covariance(curvature: Floats) -> tuple[Floats, Array]:
    """The covariance of the dials that the data pins down, and which those are."""
    known, covariance = np.diag(curvature) > 0, np.zeros(curvature.shape)
    while known.any():
        sizes, axes = np.linalg.eigh(own := curvature[np.ix_(known, known)])
        if sizes[0] > 0:
            covariance[np.ix_(known, known)] = _inverse(own)
            break
        known[np.flatnonzero(known)[np.abs(axes[:, 0]).argmax()]] = False
    return covariance, known


class Block(NamedTuple):
    """One target's row of theta at fixed dials.

    The `free` entries have a `covariance`; the others only their `own` variance. `response` is
    the row's move for each unit of a dial, and `slope` and `curvature` are the profile's.
    """

    free: Array
    covariance: Floats
    own: Floats
    step: Floats
    response: Floats
    slope: Floats
    curvature: Floats


def block_of(local: Local, b: int, theta: Floats, held: Array, linear: bool) -> Block:
    size, gram, gradient = theta.size, local.gram[b], local.gradient[b]
    dials = slice(size, size + local.slope.shape[1])
    coupling, alone = gram[:size, dials].T.copy(), np.diag(gram)[:size]
    coupling[:, size - local.cross.shape[2] :] -= local.cross[b]
    free = (alone > 0) & ~held
    if linear:
        # A zero with few events behind it, or pressed hard against the bound, stays put.
        loose = (gradient**2 < _FIRM * alone) & ((gradient + local.cost) ** 2 > 5 * alone)
        free &= (theta > 0) | loose
    # What stays put has only its own slope and curvature to go by.
    steepness = alone + gradient**2 / _FIRM if linear else np.zeros(size)
    own = np.divide(1, steepness, out=np.full(size, np.inf), where=steepness > 0)
    step = np.divide(gradient, steepness, out=np.zeros(size), where=steepness > 0)
    own[free | held], step[held], response = 0.0, 0.0, np.zeros(coupling.shape)
    covariance = _inverse(_symmetric(gram[np.ix_(*np.nonzero(free) * 2)]))
    step[free], response[:, free] = covariance @ gradient[free], -coupling[:, free] @ covariance
    slope = local.slope[b] - coupling @ (step * free)
    curvature = _symmetric(gram[dials, dials]) - local.bend[b] + coupling @ response.T
    return Block(free, covariance, own, step, response, slope, curvature)


class Quantities(NamedTuple):
    """`variance` is at fixed dials, and `response` has a column for each dial."""

    estimate: Floats
    step: Floats
    variance: Floats
    response: Floats


def _weighted(weights: Floats, variances: Floats) -> Floats:
    """`weights**2 * variances`, in which no weight means no variance, however great."""
    return weights**2 * np.where(weights != 0, variances, 0.0)


def quantities(block: Block, theta: Floats, rows: Floats, by_pair: Floats) -> Quantities:
    """Each of the `rows` weighs the whole of theta. Each of `by_pair`, shape (terms, types),
    weighs the terms of every source apart."""
    (terms, count), free = by_pair.shape[1:], block.free
    corner = theta.size - terms * count
    at = corner + np.arange(terms * count).reshape(terms, count)
    # Beside a term that is fitted, a firm zero adds nothing to the pair's sum.
    beside = np.append(np.zeros(corner, bool), np.tile(free[at].any(axis=0), terms))
    own, step = (np.where(beside & ~free, 0.0, a) for a in (block.own, block.step))
    vectors = np.vstack([theta, step, block.response])
    pairs = np.einsum("kpj,vpj->vkj", by_pair, vectors[:, at]).reshape(len(vectors), -1)
    places = np.where(free, np.cumsum(free), 0)[at]
    inner = np.pad(block.covariance, (1, 0))[places[:, None], places[None]]
    spreads = np.einsum("kpj,pqj,kqj->kj", by_pair, inner, by_pair)
    spreads += _weighted(by_pair, own[at]).sum(axis=1)
    whole = np.einsum("rf,rf->r", rows[:, free] @ block.covariance, rows[:, free])
    whole += _weighted(rows, own).sum(axis=1)
    found = np.hstack([vectors @ rows.T, pairs])
    return Quantities(found[0], found[1], np.abs(np.append(whole, spreads)), found[2:].T)


def with_own_dials(block: Block, found: Quantities, own: int) -> tuple[Quantities, Floats, Floats]:
    """The first `own` dials belong to this target alone, so they join its quantities. Also the
    slope and curvature that it leaves for the shared dials."""
    if not own:
        return found, block.slope, block.curvature
    mine, shared = slice(own), slice(own, None)
    response = np.vstack([found.response, np.eye(own, block.slope.size)])
    covariance, pinned = dial_covariance(block.curvature[mine, mine])
    follows = -covariance @ block.curvature[mine, shared]
    variance = np.append(found.variance, np.where(pinned, 0.0, np.inf))
    variance += ((response[:, mine] @ covariance) * response[:, mine]).sum(axis=1)
    estimate, step = np.pad(found.estimate, (0, own)), np.pad(found.step, (0, own))
    return (
        Quantities(estimate, step, variance, response[:, shared] + response[:, mine] @ follows),
        block.slope[shared] + block.slope[mine] @ follows,
        block.curvature[shared, shared] + block.curvature[shared, mine] @ follows,
    )
