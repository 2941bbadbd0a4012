"""Uncertainty from the observed information of a dense fit.

Each target's block is inverted alone, and the dials join them through a Schur complement.
"""

from collections.abc import Iterator

import numpy as np

from hawkeskit.arrays import Array, Floats
from hawkeskit.engines.dense import Columns
from hawkeskit.fitting.blocks import (
    Quantities,
    block_of,
    dial_covariance,
    quantities,
    with_own_dials,
)
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.solve import dials_of
from hawkeskit.fitting.uncertainty import Spread, Uncertainty, dial_values
from hawkeskit.model import Hawkes
from hawkeskit.parts.kernels import Delay
from hawkeskit.solvers.objective import LinkObjective, Objective
from hawkeskit.solvers.problem import Problem
from hawkeskit.work import announce


def _radius_gradient(model: Hawkes) -> tuple[Floats, float]:
    """The spectral radius's gradient in each term, and its lead over the next eigenvalue."""
    from scipy.linalg import eig

    values, left, right = eig(model.process.offspring.matrix, left=True)
    top = values.real.argmax()
    right, left = np.abs(right[:, top]), np.abs(left[:, top])
    lead = np.abs(np.delete(values, top) - values[top]).min(initial=np.inf)
    weights = 1.0 if model.marks is None else model.marks.mean_weights
    gradient = np.outer(left, right * weights) / max(left @ right, 1e-12)
    return gradient * (model.branching_by_term >= 0), float(lead)


def _peak_slopes(kernel: Delay, span: float, n_types: int) -> Floats:
    """How each term's value at delay 0 moves with each dial, shape (dials, terms, sources)."""
    rates, maps, *_ = kernel.expand(kernel.dials(), span, True)
    shared = len(rates) == 1
    slopes = np.einsum(
        "hpr,jr->hpj", maps[1 : 1 + (kernel.dials().size if shared else 1), :, 0], rates
    )
    return slopes if shared else slopes * np.eye(n_types)[:, None]


def _by_target(
    model: Hawkes, problem: Problem, learn: Array, apart: int, levels: Floats, pull: Floats
) -> Iterator[tuple[Quantities, Floats, Floats, Floats]]:
    """What `with_own_dials` gives, and the effect of one event on each entry of the row.

    The quantities are the `levels` of the baseline, the target's `pull` on the spectral radius,
    its branchings, its jumps, and the `apart` dials that are its own.
    """
    process, count, corner = model.process, model.n_types, problem.columns
    terms, theta = len(process.terms), process.theta()
    held = (
        np.zeros(theta.shape, bool) if (known := problem.held(terms)) is None else ~np.isnan(known)
    )
    held[:, :corner] |= process.schedule.redundant(process.levels, problem.passes.costs)
    peaks = np.broadcast_to(process.peaks, (terms, count, count))
    levels = np.pad(levels, ((0, 0), (0, terms * count)))
    for targets, own in process.delay.groups(count):
        objective = (
            Objective(problem, own, targets)
            if process.linear
            else LinkObjective(problem, own, model.link)
        )
        dials, every = dials_of(model, problem, own), Columns.every(len(targets), terms * count)
        turning = _peak_slopes(own, problem.passes.span, count)[learn[: own.dials().size]]
        for local in objective(theta[targets.start : targets.stop], dials, every, learn):
            for b, i in enumerate(targets[local.rows.start : local.rows.stop]):
                announce("Standard errors", i / count)
                block = block_of(local, b, theta[i], held[i], process.linear)
                rows = np.vstack([levels, np.append(np.zeros(corner), pull[:, i]) * block.free])
                found = quantities(
                    block, theta[i], rows, np.stack([np.ones((terms, count)), peaks[:, i]])
                )
                branching = theta[i, corner:].reshape(terms, count)
                found.response[-count:, : len(turning)] += (turning * branching).sum(axis=1).T
                counted = (local.cost > 0) & process.linear
                effects = np.divide(~held[i], local.cost, out=0 * theta[i], where=counted)
                yield *with_own_dials(block, found, apart), effects


def from_information(
    model: Hawkes, recipe: Recipe, problem: Problem, identified: bool
) -> Uncertainty:
    process, count, corner = model.process, model.n_types, problem.columns
    pull, lead = _radius_gradient(model)
    usual = process.schedule.usual()
    seen = problem.passes.costs > 0
    levels = np.vstack(
        [usual * seen * usual.sum() / (usual @ seen), process.schedule.reported()[1]]
    )
    groups = recipe.kernel.groups(count)
    wanted = np.append(np.isnan(groups[0][1].dials()), problem.learns_marks)
    learn = (wanted if problem.weigher else wanted[:-1]) & (identified and problem.linked)
    apart = int(learn[: wanted.size - 1].sum()) * (len(groups) > 1)
    rows, slopes, curvatures, effects = zip(
        *_by_target(model, problem, learn, apart, levels, pull), strict=True
    )
    covariance, pinned = dial_covariance(np.sum(curvatures, axis=0))
    shift = np.clip(covariance @ np.sum(slopes, axis=0), -0.5, 0.5)
    estimate, step, variance, response = map(np.array, zip(*rows, strict=True))
    centre = estimate + step + response @ shift
    error = np.sqrt(variance + ((response @ covariance) * response).sum(axis=2))
    cuts = np.cumsum([1, len(levels) - 1, 1, count, count])
    baselines, parts, pulls, links, jumps, decays = (
        Spread(*(column.ravel() for column in part))
        for part in zip(
            *(np.split(a, cuts, axis=1) for a in (estimate, centre, error)), strict=True
        )
    )
    on_levels, on_links = np.split(np.array(effects), [corner], axis=1)
    on_links = on_links.reshape(count, -1, count).swapaxes(0, 1)
    links = links._replace(smallest=on_links.min(axis=0).ravel())
    total, value = response[:, cuts[1]].sum(axis=0), model.spectral_radius
    spread = np.sqrt(variance[:, cuts[1]].sum() + total @ covariance @ total)
    radius = Spread(*np.array([[value], [value + (pulls.centre - pulls.estimate).sum()], [spread]]))
    if count == 1 and process.linear and model.marks is None:
        radius = links
    shared = np.where(pinned, np.sqrt(np.diag(covariance)), np.inf)
    return Uncertainty(
        model,
        "the observed information",
        *np.divmod(np.arange(count**2), count),
        baselines._replace(
            estimate=model.baseline, smallest=on_levels.any(axis=1) / problem.passes.duration
        ),
        parts._replace(smallest=(on_levels @ (levels[1:].T == 1)).ravel()),
        links,
        jumps._replace(smallest=(on_links * process.peaks).min(axis=0).ravel()),
        _dial_spread(model, problem, wanted, decays if apart else None, shift, shared),
        radius if 4 * spread < min(lead, value) or count == 1 else None,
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
        moves[size:] = moves[size:] / problem.weigher.unit
        error[size:] = error[size:] / problem.weigher.unit
    return Spread(values, values + moves, error)
