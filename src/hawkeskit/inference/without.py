"""The best that a target can do without one of its sources, with the shape parameters held."""

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.families.linked.objective import LinkObjective
from hawkeskit.families.linked.search import poisson_under
from hawkeskit.optimise.newton import maximise
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem

# In nats, for each target.
_TOLERANCE = 0.03
_MOST_PASSES = 40
# ReLU's logarithm stays softened, which can only flatter the fit without the source.
_FLOORS = 2.0, 0.2


def _known(objective: Objective, theta: Floats, dropped: Array) -> Floats:
    """With the dropped entries at zero, unless they are held at some other value."""
    known = np.full(theta.shape, np.nan) if objective.held is None else objective.held
    return np.where(dropped & np.isnan(known), 0.0, known)


def _of_sources(problem: Problem, theta: Floats, sources: Ints) -> Array:
    """The entries of each row that belong to its source."""
    owners = problem.layout.with_terms(len(problem.layout.by_term(theta))).sources
    return (owners >= 0) & (owners == sources[:, None])


def linear_without_sources(
    objective: Objective, theta: Floats, shape_params: Floats, sources: Ints
) -> Floats:
    """Each row's value without its source. A row whose source is negative is passed over."""
    problem = objective.problem
    dropped = _of_sources(problem, theta, sources)
    known = _known(objective, theta, dropped)
    chosen = sources >= 0
    while chosen.any():
        part = objective.of_some(chosen, np.where(chosen[:, None], known, theta))
        enough = _TOLERANCE * np.sqrt(chosen.sum())
        found = maximise(part, theta, shape_params, None, enough, max_passes=_MOST_PASSES)
        assert found.by_target is not None
        if found.value > -np.inf:
            return np.where(chosen, found.by_target, -np.inf)
        chosen &= found.by_target > -np.inf  # in the others some event has no cause left
    return np.full(len(theta), -np.inf)


def linked_without_sources(
    whole: LinkObjective, theta: Floats, shape_params: Floats, rows: Ints, sources: Ints
) -> Floats:
    """The value of each of these rows without its source. A row may come several times."""
    problem, link = whole.problem, whole.link
    dropped = _of_sources(problem, theta[rows], sources)
    start = np.where(dropped, 0.0, theta[rows])
    plain = poisson_under(problem, link, whole.kernel.n_terms)[whole.rows[rows]]
    for floor in _FLOORS if link.clips else (0.0,):
        objective = whole.eased(shape_params, 0, floor).only(rows)
        objective.held = _known(objective, start, dropped)
        # Without the inhibition that held it in check, a drive may run away.
        values = [objective.values(objective.feasible(own), shape_params) for own in (start, plain)]
        start = np.where((values[0] >= values[1])[:, None], start, plain)
        enough = _TOLERANCE * np.sqrt(rows.size)
        found = maximise(objective, start, shape_params, None, enough, max_passes=_MOST_PASSES)
        start = found.theta
    assert found.by_target is not None
    return found.by_target
