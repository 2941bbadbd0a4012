"""The family whose drive, of any sign, passes through a link."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.labels import Labels, named
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.errors import listing
from hawkeskit.families.family import AtEvents, Earlier, Family
from hawkeskit.families.linked.objective import link_task, lowest_values, roughness_of
from hawkeskit.families.linked.search import (
    climb_linked,
    fit_linked,
    fit_linked_baseline,
)
from hawkeskit.families.linked.smoothness import shrinkage
from hawkeskit.families.linked.wide import link_objective
from hawkeskit.loops.linked.intervals import LinkTask, link_trace
from hawkeskit.loops.linked.panels import EXACT
from hawkeskit.loops.linked.trace import Trace
from hawkeskit.loops.recursion import Bank, Opening
from hawkeskit.optimise.newton import Solution
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.process import Process

# From this many targets on, carrying their drives is quicker.
_MANY = 8


def _tasks(process: Process, span: float) -> Iterator[LinkTask]:
    link, groups = process.named_link, process.delay.groups(process.n_types)
    for (targets, own), (rows, jacobian) in zip(groups, process.jacobians(span), strict=True):
        decays = tuple(own.values().tolist()) if own.shared_scales else None
        scales = np.full(len(targets), link.size)
        many = len(targets) >= (_MANY if own.shared_scales else 2)
        own_rows = process.theta(rows), np.array(targets)
        yield link_task(link, scales, *own_rows, decays, jacobian, EXACT if many else None)


def trace_of(
    process: Process,
    span: float,
    piece: PieceArrays,
    openings: Sequence[Opening | None] = (),
    by_piece: bool = False,
) -> Trace:
    size, count = piece.stream.times.size, process.n_types
    pieces = np.zeros((piece.timeline.begins.size * by_piece, count))
    trace = Trace(np.zeros(size), np.zeros(size), np.zeros(count), pieces)
    for k, task in enumerate(_tasks(process, span)):
        link_trace(piece.stream, piece.timeline, task, openings[k] if openings else None, trace)
    return trace


def _sharpness(process: Process, span: float) -> Iterator[tuple[range, Floats]]:
    for targets, own in process.delay.groups(process.n_types):
        yield targets, own.sharpness(own.shape_params(), span)


def _spare_freedom(problem: Problem, decay: float, terms: int) -> float:
    """What chance adds to the degrees of freedom of all edges under a link, where few events meet
    or each target has few for its parameters. Measured on Poisson events."""
    counts = np.maximum(problem.source.counts, 1)
    meetings = np.outer(counts, counts) / problem.source.duration / decay
    crowding = np.minimum(terms * problem.allowed.sum(axis=1) / counts, 1.0)
    active = np.outer(*[problem.source.counts > 0] * 2) * problem.allowed
    return float((active * (1 / (1 + meetings) + terms * crowding[:, None])).sum())


@dataclass(frozen=True)
class Linked(Family):
    def objective(self, problem: Problem, kernel: Delay, targets: range) -> Objective:
        return link_objective(problem, kernel, self.link, targets)

    def banks(self, process: Process, span: float) -> list[Bank]:
        return [task.bank for task in _tasks(process, span)]

    def at_events(
        self, process: Process, span: float, piece: PieceArrays, openings: Sequence[Opening | None]
    ) -> AtEvents:
        trace = trace_of(process, span, piece, openings)
        scored = piece.events.scored()
        return AtEvents(trace.rates[scored], trace.reached[scored], np.empty(0), trace.totals)

    def paid(self, problem: Problem, kernel: Delay, theta: Floats) -> float:
        paid = super().paid(problem, kernel, theta)
        if not self.link.multiplies or (roughness := roughness_of(problem, kernel)) is None:
            return paid
        slopes = self.link.log_slopes(problem.rates)
        pull = roughness.pull(problem.layout.with_terms(kernel.n_terms), theta)
        return paid + float(np.einsum("n,nf,nf", slopes**2, theta, pull)) / 2

    def shrinkage(self, problem: Problem, kernel: Delay, found: Solution) -> float:
        if not self.link.multiplies or problem.penalty or kernel.per:
            return 0.0
        return shrinkage(link_objective(problem, kernel, self.link), *found[:2])

    def search(self, problem: Problem, kernel: Delay) -> Solution:
        return fit_linked(kernel, problem, self.link)

    def resume(self, problem: Problem, kernel: Delay, earlier: Earlier) -> Solution:
        return climb_linked(problem, self.link, kernel, (earlier.theta(), earlier.shape_params))

    def without_excitation(self, problem: Problem) -> Solution:
        return fit_linked_baseline(problem, self.link)

    def freedom(
        self, problem: Problem, process: Process, n_parameters: int, n_shape_params: int
    ) -> tuple[int, bool]:
        entries, _ = super().freedom(problem, process, n_parameters, n_shape_params)
        sharpest = max(own.max() for _, own in _sharpness(process, problem.source.span))
        spare = _spare_freedom(problem, sharpest, len(process.terms))
        return entries + round(spare), True

    def notes(self, process: Process, labels: Labels, rate: float) -> list[str]:
        lowest = np.empty(process.theta().shape)
        for targets, own in _sharpness(process, 1 / rate):
            lowest[targets] = lowest_values(rate, self.link, process.layout, own)
        extreme = np.flatnonzero((process.theta() < 0.2 * lowest).any(axis=1))
        if not extreme.size:
            return []
        return [
            f"The inhibition of type {listing(named(labels, extreme).tolist())} is as good as "
            "total. The data sets no limit on it, so its size means nothing."
        ]
