"""The best that a target can do without one of its sources, with the dials held."""

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.parts.links import Link, ReLU
from hawkeskit.solvers.linked import link_objective, poisson_under
from hawkeskit.solvers.newton import maximise
from hawkeskit.solvers.objective import Objective
from hawkeskit.solvers.problem import Problem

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
    owners = np.arange(theta.shape[1]) - problem.columns
    return (owners >= 0) & (owners % problem.n_types == sources[:, None])


def linear_without_sources(
    objective: Objective, theta: Floats, dials: Floats, cost: Floats, sources: Ints
) -> Floats:
    """Each row's value without its source. A row whose source is negative is passed over."""
    problem = objective.problem
    dropped = _of_sources(problem, theta, sources)
    start = np.where(dropped, 0.0, theta)
    # The events that are left without a cause begin in the background.
    orphans = (theta * dropped) @ cost / problem.passes.duration
    start[:, : problem.columns] += problem.schedule.flat(orphans) * (problem.passes.costs > 0)
    known, chosen = _known(objective, theta, dropped), sources >= 0
    while chosen.any():
        part = objective.of_some(chosen, np.where(chosen[:, None], known, theta))
        enough = _TOLERANCE * np.sqrt(chosen.sum())
        found = maximise(part, start, dials, None, enough, max_passes=_MOST_PASSES)
        assert found.by_target is not None
        if found.value > -np.inf:
            return np.where(chosen, found.by_target, -np.inf)
        chosen &= found.by_target > -np.inf  # in the others some event has no cause left
    return np.full(len(theta), -np.inf)


def linked_without_sources(
    problem: Problem, link: Link, theta: Floats, dials: Floats, targets: Ints, sources: Ints
) -> Floats:
    """The value of each of these targets without its source. A target may come several times."""
    dropped = _of_sources(problem, theta[targets], sources)
    start = np.where(dropped, 0.0, theta[targets])
    plain = poisson_under(problem, link, dials.size)[targets]
    for floor in _FLOORS if isinstance(link, ReLU) else (0.0,):
        objective = link_objective(problem, link, dials, 0, floor).only(targets)
        objective.held = _known(objective, start, dropped)
        # Without the inhibition that held it in check, a drive may run away.
        values = [objective.values(objective.feasible(rows), dials) for rows in (start, plain)]
        start = np.where((values[0] >= values[1])[:, None], start, plain)
        enough = _TOLERANCE * np.sqrt(targets.size)
        found = maximise(objective, start, dials, None, enough, max_passes=_MOST_PASSES)
        start = found.theta
    assert found.by_target is not None
    return found.by_target
