"""Which targets stand for all in the search over decays under a link, where each one is dear."""

import numpy as np
from scipy.special import kl_div

from hawkeskit.arrays import Floats, Ints
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.survey import some_targets
from hawkeskit.parts.kernels.erlang import Exponential

_ALL, _TYPICAL, _UNUSUAL = 24, 8, 4


def _departures(problem: Problem, grid: Floats) -> Floats:
    """For each decay and target: the deviance from Poisson of its events that closely follow
    each source's. A linear pass gives that cheaply, and it shows inhibition too."""
    plain, edges = Problem(problem.source, problem.schedule), problem.layout.branching
    objective = Objective(plain, Exponential())
    found = []
    rates = problem.source.counts / problem.source.duration
    for log_decay in grid:
        local = objective.first_order(plain.poisson(), np.array([log_decay]))
        expected = local.cost[edges]
        seen = np.maximum(local.gradient[:, edges] + expected, 0.0)
        deviance = kl_div(seen, np.maximum(expected, 1e-9)).sum(axis=1)
        # An exponential weighs as many events as a window of twice its mean delay holds.
        found.append(deviance * rates * 2 / np.exp(log_decay))
    return np.array(found)


def target_samples(problem: Problem, grid: Floats) -> list[tuple[Ints, float]]:
    """Groups of targets, each with the weight of its gain: those that stand out at some decay,
    and a sample of the rest."""
    if problem.n_types <= _ALL:
        return [(np.arange(problem.n_types), 1.0)]
    departures, rest = _departures(problem, grid), problem.source.counts.copy()
    # Chance gives half a nat for each source, and far more at decays as slow as the window.
    usual = np.maximum(np.median(departures, axis=1, keepdims=True), problem.n_types / 2)
    excess = (departures / usual).max(axis=0)
    unusual = np.argsort(-excess, kind="stable")[:_UNUSUAL]
    rest[unusual] = 0
    if not rest.any():
        return [(unusual, 1.0)]
    typical = np.flatnonzero(some_targets(rest, _TYPICAL))
    return [(unusual, 1.0), (typical, rest.sum() / rest[typical].sum())]
