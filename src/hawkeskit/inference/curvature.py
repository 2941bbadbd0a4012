"""A dense fit's log-likelihood near its optimum, one target at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.linalg import eig

from hawkeskit.arrays import Array, Floats
from hawkeskit.families.choice import family_of
from hawkeskit.inference.blocks import Row
from hawkeskit.loops.linear.sums import Columns
from hawkeskit.model import Hawkes
from hawkeskit.optimise.objective import Local
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.layout import Layout
from hawkeskit.work import announce


class RadiusGradient(NamedTuple):
    """In each term's branching, and in its log decay; and the lead over the next eigenvalue."""

    by_term: Floats
    by_decay: Floats
    lead: float


@dataclass(frozen=True, eq=False)
class Optimum:
    """`model` maximises `problem`. `learn` marks the shape parameters of one group whose errors
    count."""

    model: Hawkes
    problem: Problem
    learn: Array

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
        values, left, right = eig(process.offspring.matrix, left=True)
        top = values.real.argmax()
        right, left = np.abs(right[:, top]), np.abs(left[:, top])
        lead = np.abs(np.delete(values, top) - values[top]).min(initial=np.inf)
        gradient = np.outer(left, right * process.finite_weights) / max(left @ right, 1e-12)
        masses, slopes = process.positive_masses
        by_decay = (gradient * slopes * self.model.branching_by_term).sum(axis=(1, 2))
        return RadiusGradient(gradient * masses, by_decay, float(lead))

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
            every = Columns.every(len(theta), self.layout.places.size) if objective.signed else None
            for local in objective(theta, shape_params, every, self.learn):
                yield (
                    slice(targets.start + local.rows.start, targets.start + local.rows.stop),
                    local,
                )

    def rows(self, zeros_bend: bool = True) -> Iterator[tuple[int, Delay, Row]]:
        """Each target with its kernel. Without `zeros_bend`, an entry at zero has its expected
        curvature with the shape parameters, so that its noise has no say in them."""
        theta, count = self.theta, self.model.n_types
        for targets, own, objective, shape_params in self.groups():
            every = Columns.every(targets.stop - targets.start, self.terms * count)
            for local in objective(theta[targets], shape_params, every, self.learn):
                for b, i in enumerate(targets.start + np.array(local.rows)):
                    announce("Standard errors", i / count)
                    if not zeros_bend:
                        local.cross[b] *= theta[i, self.problem.layout.branching] != 0
                    events = self.problem.source.counts[i]
                    yield i, own, Row.of(local, b, theta[i], self.held[i], events)
