"""Uncertainty from the observed information of a dense fit.

Each target's block is inverted alone, and the dials join them through a Schur complement.
Entries held at zero push their neighbours off centre, so intervals are centred one Newton step
from the fit, with the bounds lifted.
"""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats
from hawkeskit.engines.dense import Columns
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.solve import dials_of
from hawkeskit.fitting.uncertainty import Spread, Uncertainty, dial_values
from hawkeskit.model import Hawkes
from hawkeskit.solvers.objective import LinkObjective, Local, Objective
from hawkeskit.solvers.problem import Problem
from hawkeskit.work import announce

# The squared z-score beyond which a zero is firm.
_FIRM = 11.0


def _radius_gradient(model: Hawkes) -> tuple[Floats, float]:
    """The spectral radius's gradient in each term, and its lead over the next eigenvalue."""
    matrix = model.process.offspring.matrix
    values, right = np.linalg.eig(matrix)
    mirrored, left = np.linalg.eig(matrix.T)
    top = values.real.argmax()
    right, left = np.abs(right[:, top]), np.abs(left[:, mirrored.real.argmax()])
    lead = np.abs(np.delete(values, top) - values[top]).min(initial=np.inf)
    weights = 1.0 if model.marks is None else model.marks.mean_weights
    gradient = np.outer(left, right * weights) / max(left @ right, 1e-12)
    return gradient * (model.branching_by_term >= 0), float(lead)


def _inverse(information: Floats) -> Floats:
    scale = 1 / np.sqrt(np.diag(information))
    unit = information * np.outer(scale, scale) + 1e-12 * np.eye(scale.size)
    return np.linalg.inv(unit) * np.outer(scale, scale)


def _wobble(curvature: Floats) -> tuple[Floats, Array]:
    """The covariance of the dials that the data pins down, and which those are."""
    known = np.diag(curvature) > 0
    while known.any() and np.linalg.eigvalsh(curvature[np.ix_(known, known)])[0] <= 0:
        weakest = np.abs(np.linalg.eigh(curvature[np.ix_(known, known)])[1][:, 0]).argmax()
        known[np.flatnonzero(known)[weakest]] = False
    covariance = np.zeros(curvature.shape)
    covariance[np.ix_(known, known)] = _inverse(curvature[np.ix_(known, known)])
    return covariance, known


class _Block(NamedTuple):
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


def _block(local: Local, b: int, theta: Floats, held: Array, linear: bool) -> _Block:
    size, dials, gradient = theta.size, local.slope.shape[1], local.gradient[b]
    upper = np.triu(local.gram[b, : size + dials, : size + dials])
    information = upper + np.triu(upper, 1).T
    coupling, curvature = information[size:, :size], information[size:, size:] - local.bend[b]
    coupling[:, size - local.cross.shape[2] :] -= local.cross[b]
    alone = np.diag(information)[:size]
    free = (alone > 0) & ~held
    if linear:
        # A zero with few events behind it, or pressed hard against the bound, stays put.
        loose = (gradient**2 < _FIRM * alone) & ((gradient + local.cost) ** 2 > 5 * alone)
        free &= (theta > 0) | loose
    # What stays put has only its own slope and curvature to go by.
    steepness = alone + gradient**2 / _FIRM if linear else np.zeros(size)
    own = np.divide(1, steepness, out=np.full(size, np.inf), where=steepness > 0)
    step = np.divide(gradient, steepness, out=np.zeros(size), where=steepness > 0)
    own[free | held], step[held], covariance = 0.0, 0.0, np.zeros((size, size))
    covariance[np.ix_(free, free)] = inverse = _inverse(information[np.ix_(free, free)])
    step[free], response = inverse @ gradient[free], -coupling @ covariance
    slope = local.slope[b] - coupling @ (step * free)
    return _Block(free, covariance, own, step, response, slope, curvature + coupling @ response.T)


def _weighted(weights: Floats, variances: Floats) -> Floats:
    """`weights**2 * variances`, in which no weight means no variance, however great."""
    return weights**2 * np.where(weights != 0, variances, 0.0)


def _quantities(block: _Block, theta: Floats, rows: Floats, by_pair: Floats) -> tuple[Floats, ...]:
    """The estimate, step, variance and response to the dials of what one target reports.

    Each of the `rows` weighs the whole of theta. Each of `by_pair`, shape (terms, types), weighs
    the terms of every source apart.
    """
    terms, count = by_pair.shape[1:]
    corner, at = theta.size - terms * count, np.arange(terms * count).reshape(terms, count)
    # Beside a term that is fitted, a firm zero adds nothing to the pair's sum.
    beside = np.append(np.zeros(corner, bool), np.tile(block.free[corner + at].any(axis=0), terms))
    own, step = (np.where(beside & ~block.free, 0.0, a) for a in (block.own, block.step))
    vectors = np.vstack([theta, step, block.response])
    pairs = np.einsum("kpj,vpj->vkj", by_pair, vectors[:, corner + at]).reshape(len(vectors), -1)
    inner = block.covariance[corner + at[:, None], corner + at[None]]
    spreads = np.einsum("kpj,pqj,kqj->kj", by_pair, inner, by_pair) + _weighted(
        by_pair, own[corner + at]
    ).sum(axis=1)
    whole = np.einsum("rf,rf->r", rows @ block.covariance, rows) + _weighted(rows, own).sum(axis=1)
    estimate, moved, *response = np.hstack([vectors @ rows.T, pairs])
    return (
        estimate,
        moved,
        np.abs(np.append(whole, spreads)),
        np.reshape(response, (-1, estimate.size)).T,
    )


def from_information(
    model: Hawkes, recipe: Recipe, problem: Problem, identified: bool
) -> Uncertainty:
    process, count, corner, costs = (
        model.process,
        model.n_types,
        problem.columns,
        problem.passes.costs,
    )
    terms, theta, known = len(process.terms), process.theta(), problem.held(len(process.terms))
    held = np.zeros(theta.shape, bool) if known is None else ~np.isnan(known)
    held[:, :corner] |= process.schedule.redundant(process.levels, costs)
    (pull, lead), usual = _radius_gradient(model), process.schedule.usual()
    mean = usual * (costs > 0) * usual.sum() / (usual @ (costs > 0))
    levels = np.pad(np.vstack([mean, process.schedule.reported()[1]]), ((0, 0), (0, terms * count)))
    peaks = np.broadcast_to(process.peaks, (terms, count, count))
    groups = process.delay.groups(count)
    wanted = np.isnan(recipe.kernel.groups(count)[0][1].dials())
    learn = np.append(wanted, [problem.learns_marks] * (problem.weigher is not None)).astype(bool)
    learn &= identified and problem.linked
    # Where each target has its own decays, those are the first `apart` of the dials learned.
    apart, moving = int(learn[: wanted.size].sum()) * (len(groups) > 1), int(learn.sum())
    slope, curvature, found = np.zeros(moving - apart), np.zeros((moving - apart,) * 2), []
    smallest = np.zeros(theta.shape)
    for targets, own in groups:
        objective = (
            Objective(problem, own, targets)
            if process.linear
            else LinkObjective(problem, own, model.link)
        )
        dials, every = dials_of(model, problem, own), Columns.every(len(targets), terms * count)
        rates, maps, *_ = own.expand(own.dials(), problem.passes.span, True)
        # How each term's value at delay 0 moves with each dial, shape (dials, terms, sources).
        turning = np.einsum(
            "hpr,jr->hpj", maps[1 : 1 + (wanted.size if len(rates) == 1 else 1), :, 0], rates
        )
        turning = (turning if len(rates) == 1 else turning * np.eye(count)[:, None])[
            learn[: wanted.size]
        ]
        for local in objective(theta[targets.start : targets.stop], dials, every, learn):
            for b, i in enumerate(targets[local.rows.start : local.rows.stop]):
                announce("Standard errors", i / count)
                block = _block(local, b, theta[i], held[i], process.linear)
                rows = np.vstack([levels, np.append(np.zeros(corner), pull[:, i]) * block.free])
                estimate, step, variance, response = _quantities(
                    block, theta[i], rows, np.stack([np.ones((terms, count)), peaks[:, i]])
                )
                response[-count:, : len(turning)] += (
                    (turning * theta[i, corner:].reshape(terms, count)).sum(axis=1).T
                )
                # The target's own dials are quantities too, and are then folded into the rest.
                response = np.vstack([response, np.eye(apart, moving)])
                wobble, pinned = _wobble(block.curvature[:apart, :apart])
                follows = -wobble @ block.curvature[:apart, apart:]
                variance = np.append(variance, np.where(pinned, 0.0, np.inf))
                variance += np.einsum(
                    "qh,hg,qg->q", response[:, :apart], wobble, response[:, :apart]
                )
                slope += block.slope[apart:] + block.slope[:apart] @ follows
                curvature += (
                    block.curvature[apart:, apart:] + block.curvature[apart:, :apart] @ follows
                )
                shared = response[:, apart:] + response[:, :apart] @ follows
                found.append(
                    (np.pad(estimate, (0, apart)), np.pad(step, (0, apart)), variance, shared)
                )
                if process.linear:
                    np.divide(~held[i], local.cost, out=smallest[i], where=local.cost > 0)
    wobble, pinned = _wobble(curvature)
    shift = np.clip(wobble @ slope, -0.5, 0.5)
    estimate, step, variance, response = (np.array(part) for part in zip(*found, strict=True))
    centre = estimate + step + response @ shift
    error = np.sqrt(variance + np.einsum("iqh,hg,iqg->iq", response, wobble, response))
    cuts = np.cumsum([1, len(levels) - 1, 1, count, count])
    baselines, parts, _, links, jumps, decays = (
        Spread(*(column.ravel() for column in part))
        for part in zip(
            *(np.split(a, cuts, axis=1) for a in (estimate, centre, error)), strict=True
        )
    )
    total, least = (
        response[:, cuts[1]].sum(axis=0),
        smallest[:, corner:].reshape(count, terms, count),
    )
    radius_error = np.sqrt(variance[:, cuts[1]].sum() + total @ wobble @ total)
    moved = (centre - estimate)[:, cuts[1]].sum()
    radius = Spread(
        *np.array([[model.spectral_radius], [model.spectral_radius + moved], [radius_error]])
    )
    smooth = 4 * radius_error < min(lead, model.spectral_radius) or count == 1
    links = links._replace(smallest=least.min(axis=1).ravel())
    if count == 1 and process.linear and model.marks is None:
        radius = links
    settings = _dial_spread(
        model,
        problem,
        np.append(wanted, problem.learns_marks),
        decays if apart else None,
        shift,
        np.where(pinned, np.sqrt(np.diag(wobble)), np.inf),
    )
    return Uncertainty(
        model,
        "the observed information",
        *np.divmod(np.arange(count**2), count),
        baselines._replace(
            estimate=model.baseline,
            smallest=smallest[:, :corner].any(axis=1) / problem.passes.duration,
        ),
        parts._replace(
            smallest=(smallest[:, :corner, None] * (levels[1:, :corner].T == 1)).sum(axis=1).ravel()
        ),
        links,
        jumps._replace(smallest=(least * peaks.swapaxes(0, 1)).min(axis=1).ravel()),
        settings,
        radius if smooth else None,
    )


def _dial_spread(
    model: Hawkes,
    problem: Problem,
    wanted: Array,
    own: Spread | None,
    shift: Floats,
    errors: Floats,
) -> Spread:
    """`wanted` marks what was learned of one group's dials and the marks'. `shift` and `errors`
    are for those that all targets share, and are empty if nothing is identified."""
    values, size = dial_values(model), model.kernel.dials().size
    learned = np.append(np.resize(wanted[:-1], size), wanted[-1:][: values.size - size])
    moves, error = np.zeros(values.size), np.where(learned, np.inf, 0.0)
    if own is not None:
        learned[:size], error[:size] = False, own.error
    if shift.size:
        moves[learned], error[learned] = shift, errors
    if problem.weigher is not None:
        moves[size:], error[size:] = (
            moves[size:] / problem.weigher.unit,
            error[size:] / problem.weigher.unit,
        )
    return Spread(values, values + moves, error)
