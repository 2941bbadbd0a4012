"""From deviations of a fit with places to the errors of what users read."""

from dataclasses import replace

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.inference.spatial.information import SpatialInformation
from hawkeskit.inference.uncertainty import Spread, Uncertainty, estimates_of
from hawkeskit.parts.excitation import Dense

# Stands in for an infinite deviation, which zeros must be able to multiply.
_ENDLESS = 1e100


def _pairs(information: SpatialInformation) -> tuple[Ints, Ints]:
    count = information.model.n_types
    return np.divmod(np.arange(count**2), count)


def moves_of(information: SpatialInformation, deviations: Floats) -> dict[str, Floats]:
    """Of each quantity of an `Uncertainty`, with a row for each deviation."""
    optimum, pairs, size = information.optimum, _pairs(information), information.theta.size
    sizes = {name: own.size for name, own in estimates_of(information.model, *pairs).items()}
    slopes = information.slopes(lambda own: np.hstack([*estimates_of(own, *pairs).values()]))
    by_shape = np.split(deviations[:, size:] @ slopes, np.cumsum([*sizes.values()])[:-1], axis=1)
    moves = dict(zip(sizes, by_shape, strict=True))
    theta = deviations[:, :size].reshape(len(deviations), *information.theta.shape)
    levels, edges = theta[:, :, optimum.layout.levels], theta[:, :, optimum.layout.places]
    schedule = information.model.process.schedule
    by_theta = {
        "baselines": levels @ schedule.usual(),
        "levels": levels @ schedule.reported()[1].T,
        "links": edges.sum(axis=2),
        "jumps": np.einsum("nipj,pij->nij", edges, optimum.peaks),
        "radius": np.einsum("nipj,pij->n", edges, optimum.radius_gradient.by_term),
    }
    for name, own in by_theta.items():
        moves[name] += own.reshape(moves[name].shape)
    return moves


def _errors(information: SpatialInformation, deviations: Floats) -> dict[str, Floats]:
    moves = moves_of(information, deviations)
    errors = {name: np.linalg.norm(own, axis=0) for name, own in moves.items()}
    return {name: np.where(own > _ENDLESS**0.5, np.inf, own) for name, own in errors.items()}


def _beyond_covariance(information: SpatialInformation) -> tuple[Floats, Floats]:
    """Deviations for entries that are firmly at zero, and for shape parameters that nothing pins
    down; and the step to the centre of the intervals, with the bounds lifted."""
    layout, (blocks, pinned, *_) = information.objective.layout, information.curvature
    # Beside a term that is fitted, a firm zero adds nothing to the pair's sum.
    counts = [own.free | ~layout.row(False, own.free[layout.places].any(axis=0)) for own in blocks]
    variances = np.where(counts, [own.own for own in blocks], 0.0)
    errors = np.minimum(np.sqrt(np.append(variances, 0.0 * pinned)), _ENDLESS)
    step = np.append(np.where(counts, [own.step for own in blocks], 0.0), 0.0 * pinned)
    return np.diag(errors)[errors > 0], step


def _with_smallest(information: SpatialInformation, spreads: dict[str, Spread]) -> None:
    """No upper limit is honest under one event's effect."""
    optimum, cost = information.optimum, information.curvature.cost
    one_event = np.divide(~optimum.held, cost, out=0 * information.theta, where=cost > 0)
    on_links = optimum.layout.by_term(one_event)
    smallest = {
        "baselines": one_event[:, optimum.layout.levels].any(axis=1)
        / optimum.problem.source.duration,
        "links": on_links.min(axis=0).ravel(),
        "jumps": (on_links * optimum.peaks).min(axis=0).ravel(),
    }
    spreads.update({name: spreads[name]._replace(smallest=own) for name, own in smallest.items()})


def uncertainty_of(information: SpatialInformation, doubted: bool) -> Uncertainty:
    """If the model is `doubted`, no error is less than the blocks give."""
    model, pairs, method = information.model, _pairs(information), "the observed information"
    apart, step = _beyond_covariance(information)
    errors = _errors(information, np.vstack([information.deviations, apart]))
    if doubted and len(blocks := information.by_blocks):
        method += f" and {len(blocks)} blocks of the events"
        errors = {
            name: np.maximum(errors[name], own)
            for name, own in _errors(information, blocks).items()
        }
    loose = np.eye(step.size)[information.theta.size :][
        information.learn & ~information.curvature.pinned
    ]
    errors["shape_params"][moves_of(information, loose)["shape_params"].any(axis=0)] = np.inf
    steps = moves_of(information, step[None])
    spreads = {
        name: Spread(own, own + steps[name][0], errors[name])
        for name, own in estimates_of(model, *pairs).items()
    }
    _with_smallest(information, spreads)
    # The radius is smooth in the entries only where its eigenvalue is well clear of the others.
    lead = min(information.optimum.radius_gradient.lead, model.spectral_radius)
    radius = spreads["radius"] if 4 * errors["radius"][0] < lead < np.inf else None
    names = "baselines", "levels", "links", "jumps", "shape_params"
    baselines, levels, links, jumps, shapes = (spreads[name] for name in names)
    return Uncertainty(model, method, *pairs, baselines, levels, links, jumps, shapes, radius)


def kernel_errors(
    information: SpatialInformation, target: int, source: int, delays: Floats, doubted: bool
) -> Floats:
    """Of one pair's kernel in time, at each delay."""
    process = information.model.process
    count, by_theta = process.n_types, np.zeros((*information.theta.shape, delays.size))
    for only, place in zip(
        np.eye(len(process.terms)), process.layout.places[:, source], strict=True
    ):
        terms = tuple(Dense("branching", np.full((count, count), own), count) for own in only)
        by_theta[target, place] = replace(process, terms=terms).response(target, source, delays)
    by_shape = information.slopes(lambda own: own.process.response(target, source, delays))
    slopes = np.vstack([by_theta.reshape(-1, delays.size), by_shape])
    errors = np.linalg.norm(information.deviations @ slopes, axis=0)
    if doubted:
        errors = np.maximum(errors, np.linalg.norm(information.by_blocks @ slopes, axis=0))
    return errors
