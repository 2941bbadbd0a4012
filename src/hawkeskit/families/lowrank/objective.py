"""The log-likelihood of non-negative factors, with its gradient."""

from functools import partial
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.loops.linear.filtered import FilterTask
from hawkeskit.loops.linear.lowrank import Factors, FactorSums, FactorTask
from hawkeskit.loops.recursion import bank_of
from hawkeskit.optimise.lbfgs import Slopes
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.parts.penalties import Penalty
from hawkeskit.sources.source import Source


class Structure(NamedTuple):
    rank: int
    symmetric: bool
    diagonal: bool

    def n_parameters(self, n_types: int, scales: int = 1) -> int:
        """In the branching. Each factor has one scale that changes nothing."""
        sources = scales if self.symmetric else scales * n_types
        factors = self.rank * (n_types + sources - 1)
        return min(factors + self.diagonal * scales * n_types, scales * n_types**2)


def ridge(penalty: Penalty, factors: Factors) -> tuple[float, Factors]:
    """A penalty on the squares of the matrices' entries, and its gradient, without the matrices."""
    levels, u, v, own = factors
    _, curvature = penalty.slopes(np.zeros(1))
    selves = np.einsum("jr,jpr->jp", u, v)
    by_u = np.einsum("is,rs->ir", u, np.einsum("jpr,jps->rs", v, v)) + np.einsum(
        "jp,jpr->jr", own, v
    )
    by_v = np.einsum("jps,rs->jpr", v, np.einsum("ir,is->rs", u, u)) + own[:, :, None] * u[:, None]
    squares = (by_v * v).sum() + (own * (own + selves)).sum()
    gradient = Factors(0 * levels, *(curvature * part for part in (by_u, by_v, own + selves)))
    return float(curvature * squares / 2), gradient


class FactorObjective:
    """The log-likelihood in the engine's layout.

    If symmetric, each scale's v is u times a weight for each factor. The weights stand in the v
    of theta's first row, and the other rows' v are zero.
    """

    def __init__(self, problem: Problem, structure: Structure, kernel: Delay | None = None) -> None:
        self.problem = problem
        self.structure = structure
        self.kernel = kernel or Exponential()
        self.scales = self.kernel.n_terms

    def views(self, theta: Floats) -> Factors:
        return Factors.of(theta, self.problem.layout.n_levels, self.scales)

    def holding(self, theta: Floats) -> Floats:
        """With the baseline's known values in place."""
        if (known := self.problem.levels) is not None:
            np.copyto(self.views(theta).levels, known, where=~np.isnan(known))
        return theta

    def _sums(self, source: Source, theta: Floats, own: Floats) -> tuple[FactorSums, Floats]:
        """Also the integral of each source's terms: shape (types, terms), then its derivative in
        each shape parameter, and lastly in the marks' exponent if that is learned."""
        engine, diagonal = self.problem.engine, self.structure.diagonal
        rates, maps, (few, some, _), reach, _ = self.kernel.expand(own, source.span, True)
        maps = maps[: 1 + own.size, :, :some]
        bank = bank_of(
            rates, len(theta), (some, few) if self.problem.learns_marks else (some,), reach
        )
        if self.kernel.shared_scales:
            work = partial(
                engine.factors, FactorTask(theta, tuple(rates[0].tolist()), diagonal, bank)
            )
        else:
            work = partial(engine.filters, FilterTask(theta, rates, maps, diagonal, bank))
        sums, mass = source.total(bank, work)
        masses = np.zeros((len(maps) + self.problem.learns_marks, len(theta), self.scales))
        for d, p, m in np.argwhere(maps.any(axis=3)):
            masses[d, :, p] += np.einsum("jx,x->j", mass[m], maps[d, p, m])
        if self.problem.learns_marks:
            masses[-1] = np.einsum("mjx,pmx->jp", mass[some:], maps[0, :, :few])
        return sums, masses

    def __call__(self, theta: Floats, shape_params: Floats) -> Slopes:
        problem, (levels, u, v, own) = self.problem, self.views(theta)
        source = problem.weighed(shape_params, problem.learns_marks).source
        if self.structure.symmetric:
            mix = v[0].copy()
            v[:] = u[:, None] * mix
        (logs, level, slopes), mass = self._sums(
            source, theta, problem.own_shape_params(shape_params)
        )
        reach = np.einsum("ir->r", u)
        cost = np.empty_like(theta)
        offspring = np.einsum("jpr,r->jp", v, reach) + own
        costs = self.views(cost)
        costs.levels[:] = source.costs
        costs.u[:] = np.einsum("jpr,jp->r", v, mass[0])
        costs.diagonal[:] = mass[0]
        np.multiply(mass[0][:, :, None], reach, out=costs.v)
        triggered, *moved = np.einsum("jp,qjp->qp", offspring, mass)
        value = logs - triggered.sum() - np.einsum("ic,c", levels, source.costs).sum()
        slopes[: len(moved)] -= np.sum(moved, axis=1)
        if problem.penalty is not None:
            paid, gradient = ridge(problem.penalty, self.views(theta))
            value -= paid
            cost += gradient.joined()
        for part in map(self.views, (level, cost)):
            if self.structure.symmetric:
                part.u[:] += np.einsum("jpr,pr->jr", part.v, mix)
                part.v[0] = np.einsum("jpr,jr->pr", part.v, u)
            if problem.levels is not None:  # with no slope and no curvature, they stay put
                part.levels[~np.isnan(problem.levels)] = 0.0
        bearing = np.full(shape_params.size, triggered.sum())
        if self.kernel.shared_scales:
            bearing[: self.scales] = triggered
        return Slopes(value, level, cost, slopes[: shape_params.size], bearing)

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
        return self.holding(theta)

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
        return self.holding(theta)
