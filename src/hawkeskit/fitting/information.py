"""Uncertainty from the observed information of a dense fit.

Each target's block is inverted alone, and the decay joins them through a Schur complement.
Entries held at zero push their neighbours off centre, so intervals are centred one Newton step
from the fit, with the bounds lifted.
"""

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.engines.dense import Columns
from hawkeskit.fitting.uncertainty import Spread, Uncertainty
from hawkeskit.model import Hawkes
from hawkeskit.solvers.objective import LinearObjective, LinkObjective
from hawkeskit.work import announce

# The squared z-score beyond which a zero is firm.
_FIRM = 11.0


def _radius_gradient(model: Hawkes) -> tuple[Floats, float]:
    """The spectral radius's gradient in the branching, and its lead over the next eigenvalue."""
    matrix = model.process.offspring.matrix
    values, right = np.linalg.eig(matrix)
    mirrored, left = np.linalg.eig(matrix.T)
    top = values.real.argmax()
    right, left = np.abs(right[:, top]), np.abs(left[:, mirrored.real.argmax()])
    lead = np.abs(np.delete(values, top) - values[top]).min(initial=np.inf)
    return np.outer(left, right) / max(left @ right, 1e-12) * (model.branching >= 0), float(lead)


def _inverse(information: Floats) -> Floats:
    scale = 1 / np.sqrt(np.diag(information))
    unit = information * np.outer(scale, scale) + 1e-12 * np.eye(scale.size)
    return np.linalg.inv(unit) * np.outer(scale, scale)


def from_information(model: Hawkes, events: Events, learned: bool, identified: bool) -> Uncertainty:
    linear, decay, size = model.process.linear, model.process.decay, model.n_types + 1
    theta = model.process.theta()
    objective = (
        LinearObjective(events)
        if linear
        else LinkObjective(events, model.link, np.full(size, -np.inf))
    )
    columns = Columns.every(model.n_types)
    pull, lead = _radius_gradient(model)
    pull = np.pad(pull, ((0, 0), (1, 0)))
    variance, step, response = np.zeros((3, *theta.shape))
    fitted = np.zeros(theta.shape, bool)
    slope = curvature = radius_variance = 0.0
    for local in objective(theta, float(np.log(decay)), columns, True):
        for b, i in enumerate(local.targets):
            announce("Standard errors", i / model.n_types)
            lower = np.tril(local.curvature[b, :size, :size])
            information, gradient = lower + np.tril(lower, -1).T, local.gradient[b]
            own = np.diag(information)
            free = own > 0
            if linear:
                # A zero with few events behind it, or pressed hard against the bound, stays put.
                loose = (gradient**2 < _FIRM * own) & ((gradient + local.cost) ** 2 > 5 * own)
                free &= (theta[i] > 0) | loose
            # What is held has only its own slope and curvature to go by.
            steepness = own + gradient**2 / _FIRM if linear else np.zeros(size)
            variance[i] = np.divide(1, steepness, out=np.full(size, np.inf), where=steepness > 0)
            step[i] = np.divide(gradient, steepness, out=np.zeros(size), where=steepness > 0)
            fitted[i] = free
            inverse, cross = _inverse(information[np.ix_(free, free)]), local.coupling[b, 0]
            variance[i, free], step[i, free] = np.abs(np.diag(inverse)), inverse @ gradient[free]
            response[i, free] = -inverse @ cross[:size][free]
            slope += float(local.slope[b, 0] - cross[:size][free] @ step[i, free])
            curvature += cross[size] + cross[:size] @ response[i]
            radius_variance += float(pull[i, free] @ inverse @ pull[i, free])
    wobble = 1 / curvature if learned and identified and curvature > 0 else 0.0
    shift = float(np.clip(slope * wobble, -0.5, 0.5))
    centre, smallest = theta + step + shift * response, np.zeros_like(theta)
    if linear:
        with np.errstate(divide="ignore"):
            smallest += 1 / local.cost
    error = np.sqrt(variance + response**2 * wobble)
    baselines, links = (
        Spread(*(part[:, which].ravel() for part in (theta, centre, error, smallest)))
        for which in (slice(1), slice(1, None))
    )
    jump_error = decay * np.sqrt(variance + (response + theta) ** 2 * wobble)[:, 1:].ravel()
    jump_centre = decay * (links.centre + shift * links.estimate)
    radius_error = np.sqrt(abs(radius_variance) + (pull * response).sum() ** 2 * wobble)
    moved = (pull * (centre - theta))[fitted].sum()
    radius = np.array([[model.spectral_radius], [model.spectral_radius + moved], [radius_error]])
    smooth = 4 * radius_error < min(lead, model.spectral_radius) or model.n_types == 1
    log_decay = np.log(decay) + np.array([[0.0], [shift]])
    decay_error = np.array([np.inf if learned and not wobble else np.sqrt(wobble)])
    targets, sources = np.divmod(np.arange(model.n_types**2), model.n_types)
    return Uncertainty(
        model,
        "the observed information",
        targets,
        sources,
        baselines,
        links,
        Spread(decay * links.estimate, jump_centre, jump_error, decay * links.smallest),
        Spread(log_decay[0], log_decay[1], decay_error),
        (links if model.n_types == 1 and linear else Spread(*radius)) if smooth else None,
    )
