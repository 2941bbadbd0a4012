"""A dense fit's log-likelihood near its optimum, one target at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.families.choice import family_of
from hawkeskit.inference.blocks import Row
from hawkeskit.loops.linear.sums import Columns
from hawkeskit.model import Hawkes
from hawkeskit.optimise.objective import Local
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.layout import Layout
from hawkeskit.parts.spectrum import leading
from hawkeskit.work import announce, in_order, quietly, with_one_blas_thread

_WORK, _EVENTS_AN_ENTRY = 4e11, 10
# From this width on, a linear row has no curvature in entries whose events add under this share of
# what is usual to their slope.
_WIDE, _SLIGHT = 200, 1e-3
# Rows with this many entries in use are worth threads, which take so many at a time.
_WORTH_THREADS, _TOGETHER = 80, 8


class RadiusGradient(NamedTuple):
    """In each term's branching, and in its log decay; and the lead over the next eigenvalue."""

    by_term: Floats
    by_decay: Floats
    lead: float


@dataclass(frozen=True, eq=False)
class Optimum:
    """`model` maximises `problem`. `learn` marks the shape parameters of one group whose errors
    count. Under a symmetry with these `partners`, the problem is the doubled one."""

    model: Hawkes
    problem: Problem
    learn: Array
    partners: Ints | None = None

    @cached_property
    def copies(self) -> Floats:
        """For each pair, how often the problem has each event that bears on it."""
        count = self.model.n_types
        if self.partners is None:
            return np.broadcast_to(1.0, (count, count))
        return 1.0 + np.outer(*[self.partners == np.arange(count)] * 2)

    @cached_property
    def theta(self) -> Floats:
        return self.model.process.theta()

    @property
    def terms(self) -> int:
        return len(self.model.process.terms)

    @property
    def layout(self) -> Layout:
        return self.model.process.layout

    @cached_property
    def held(self) -> Array:
        process, problem = self.model.process, self.problem
        known = problem.held(self.terms)
        held = np.zeros(self.theta.shape, bool) if known is None else ~np.isnan(known)
        held[:, problem.layout.levels] |= process.schedule.redundant(
            process.levels, problem.source.costs
        )
        return held

    @cached_property
    def peaks(self) -> Floats:
        return np.broadcast_to(self.model.process.peaks, (self.terms, *self.model.branching.shape))

    @cached_property
    def radius_gradient(self) -> RadiusGradient:
        process = self.model.process
        _, left, right, lead = leading(process.offspring.matrix)
        gradient = np.outer(left, right * process.finite_weights) / max(float(left @ right), 1e-12)
        masses, slopes = process.positive_masses
        by_decay = (gradient * slopes * self.model.branching_by_term).sum(axis=(1, 2))
        return RadiusGradient(gradient * masses, by_decay, lead)

    def groups(self) -> Iterator[tuple[slice, Delay, Any, Floats]]:
        """The targets that share a kernel, with that kernel, their objective and their shape
        parameters."""
        process = self.model.process
        for targets, own in process.delay.groups(process.n_types):
            objective = family_of(process).objective(self.problem, own, targets)
            shape_params = self.problem.shape_params_of(own, process.marks)
            yield slice(targets.start, targets.stop), own, objective, shape_params

    def first_order(self) -> Iterator[tuple[slice, Local]]:
        """The gradients of runs of targets."""
        for targets, _, objective, shape_params in self.groups():
            theta = self.theta[targets]
            for local in objective(theta, shape_params, None, self.learn):
                yield (
                    slice(targets.start + local.rows.start, targets.start + local.rows.stop),
                    local,
                )

    def _rows(self, zeros_bend: bool) -> Iterator[tuple[int, Delay, Row]]:
        theta, count = self.theta, self.model.n_types
        for targets, own, objective, shape_params in self.groups():
            columns = self._columns(objective, theta[targets], shape_params)
            for local in objective(theta[targets], shape_params, columns, self.learn):
                for b, at in enumerate(local.rows):
                    i = targets.start + at
                    announce("Standard errors", i / count)
                    if not zeros_bend:
                        local.cross[b] *= theta[i, self.problem.layout.branching] != 0
                    yield i, own, self._row(local, b, i, columns.chosen[at, : columns.width[at]])

    def each[Result](
        self, work: Callable[[int, Delay, Row], Result], zeros_bend: bool = True
    ) -> list[Result]:
        """What comes of each target with its kernel. Without `zeros_bend`, an entry at zero has its
        expected curvature with the shape parameters, so that its noise has no say in them."""
        rows = self._rows(zeros_bend)
        if self.layout.size < _WORTH_THREADS:
            return [work(*row) for row in rows]
        results: list[Result] = []
        wide = np.count_nonzero(self.theta) > _WORTH_THREADS * len(self.theta)
        with with_one_blas_thread():
            for some in batched(rows, _TOGETHER, strict=False):
                with quietly():
                    results += in_order(lambda row: work(*row), some, np.inf if wide else 0.0)
        return results

    def row(self, target: int) -> tuple[Delay, Row]:
        """One target's, for its own share of the work."""
        targets, own, objective, shape_params = next(
            group for group in self.groups() if group[0].start <= target < group[0].stop
        )
        alone = objective.only(np.array([target - targets.start]))
        found = alone(self.theta[[target]], shape_params, self._every(objective, 1), self.learn)
        return own, self._row(next(local for local in found if local.rows), 0, target)

    def _row(self, local: Local, b: int, i: int, chosen: Ints | None = None) -> Row:
        own = self.theta[i], self.held[i], self.problem.source.counts[i]
        return Row.of(self.layout, local, b, *own, chosen)

    def _columns(self, objective: Any, theta: Floats, shape_params: Floats) -> Columns:
        """Where events are few, most sources never come shortly before a target."""
        columns, edges = self._every(objective, len(theta)), self.layout.branching
        width, counts = self.layout.places.size, self.problem.source.counts
        if objective.signed or width < _WIDE or np.median(counts) > width / 4:
            return columns
        local = objective.first_order(theta, shape_params)
        levels, unused = (local.gradient + local.cost)[:, edges], theta[:, edges] == 0
        usual = np.minimum(local.cost[edges], (levels * unused).mean(axis=1, keepdims=True))
        slight = unused & (levels <= _SLIGHT * usual + 1e-12 * local.cost[edges])
        chosen = np.argsort(slight, axis=1, kind="stable").astype(np.int32)
        return Columns(chosen, width - slight.sum(axis=1))

    def _every(self, objective: Any, rows: int) -> Columns:
        """Rows under a link are taken source by source where the whole is dear, or too noisy."""
        width, counts = self.layout.places.size, self.problem.source.counts
        dear = max(float(counts.sum()), 4.0 * counts.size * width) * width**2 > _WORK
        noisy = np.median(counts) < _EVENTS_AN_ENTRY * width
        apart = objective.wide and not objective.affords_whole_curvature and (dear or noisy)
        return Columns.every(rows, width, self.terms * bool(apart))
