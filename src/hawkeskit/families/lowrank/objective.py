"""The log-likelihood of non-negative factors, with its gradient."""

from functools import partial
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.loops.linear.lowrank import Factors, FactorTask, factor_bank
from hawkeskit.optimise.lbfgs import Slopes
from hawkeskit.optimise.problem import Problem


class Structure(NamedTuple):
    rank: int
    symmetric: bool
    diagonal: bool

    def n_parameters(self, n_types: int, scales: int = 1) -> int:
        """In the branching. Each factor has one scale that changes nothing."""
        sources = scales if self.symmetric else scales * n_types
        factors = self.rank * (n_types + sources - 1)
        return min(factors + self.diagonal * scales * n_types, scales * n_types**2)


class FactorObjective:
    """The log-likelihood in the engine's layout.

    If symmetric, each scale's v is u times a weight for each factor. The weights stand in the v
    of theta's first row, and the other rows' v are zero.
    """

    def __init__(self, problem: Problem, structure: Structure, scales: int = 1) -> None:
        self.problem = problem
        self.structure = structure
        self.scales = scales

    def views(self, theta: Floats) -> Factors:
        return Factors.of(theta, self.problem.layout.n_levels, self.scales)

    def __call__(self, theta: Floats, shape_params: Floats) -> Slopes:
        levels, u, v, own = self.views(theta)
        sensitive = self.problem.learns_marks
        source = self.problem.weighed(shape_params, sensitive).source
        decays = tuple(np.exp(shape_params[: self.scales]).tolist())
        if self.structure.symmetric:
            mix = v[0].copy()
            v[:] = u[:, None] * mix
        bank = factor_bank(decays, len(theta), sensitive)
        task = FactorTask(theta, decays, self.structure.diagonal, bank)
        (logs, level, slopes), mass = source.total(bank, partial(self.problem.engine.factors, task))
        reach = np.einsum("ir->r", u)
        cost = np.empty_like(theta)
        offspring = np.einsum("jpr,r->jp", v, reach) + own
        costs = self.views(cost)
        costs.levels[:] = source.costs
        costs.u[:] = np.einsum("jpr,jp->r", v, mass[0])
        costs.diagonal[:] = mass[0]
        np.multiply(mass[0][:, :, None], reach, out=costs.v)
        for part in map(self.views, (level, cost) if self.structure.symmetric else ()):
            part.u[:] += np.einsum("jpr,pr->jr", part.v, mix)
            part.v[0] = np.einsum("jpr,jr->pr", part.v, u)
        triggered, *moved = np.einsum("jp,qjp->qp", offspring, mass)
        value = logs - triggered.sum() - np.einsum("ic,c", levels, source.costs).sum()
        slopes -= np.append(triggered - moved[0], moved[-1].sum() * sensitive)
        bearing = np.append(triggered, triggered.sum())
        return Slopes(value, level, cost, slopes[: shape_params.size], bearing[: shape_params.size])

    def start(self, rank: int, rng: np.random.Generator) -> Floats:
        """Random factors that explain half of the events. Equal factors would never separate."""
        problem, counts, scales = self.problem, self.problem.source.counts, self.scales
        theta = np.zeros((counts.size, problem.layout.n_levels + (scales + 1) * rank + scales))
        levels, u, v, own = self.views(theta)
        u[:] = rng.uniform(0.2, 1.8, u.shape) * (counts / counts.sum())[:, None]
        if self.structure.symmetric:
            u *= np.sqrt(0.5 * counts.sum() / (counts @ u @ u.sum(axis=0)))
            v[0] = 1 / scales
        else:
            active = np.bincount(problem.source.frame.types, minlength=counts.size) > 0
            v[:] = rng.uniform(0.2, 1.8, v.shape) * active[:, None, None] * 0.5 / rank / scales
        levels[:] = 0.5 * problem.poisson(0) * (problem.source.costs > 0)
        own[:] = 0.1 / scales * self.structure.diagonal * (counts > 0)[:, None]
        return theta

    def tidied(self, theta: Floats, order: Floats) -> Floats:
        """The scales by `order`, the busiest factor first, and each column of u summing to 1
        unless u is v."""
        _, u, v, own = self.views(theta)
        if self.structure.symmetric:
            size = v[0].sum(axis=0)
            u *= np.sqrt(size)
            v[:] = u[:, None] * (v[0] / np.where(size > 0, size, 1.0))
        else:
            reach = u.sum(axis=0)
            u /= np.where(reach > 0, reach, 1.0)
            v *= reach
        busiest = np.argsort(-u.sum(axis=0) * np.einsum("j,jpr->r", self.problem.source.counts, v))
        scales = np.argsort(order)
        u[:], v[:], own[:] = u[:, busiest], v[:, scales][:, :, busiest], own[:, scales]
        return theta
