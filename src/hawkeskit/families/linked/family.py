"""The family whose drive, of any sign, passes through a link."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hawkeskit.data.labels import Labels, named
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.errors import listing
from hawkeskit.families.family import AtEvents, Earlier, Family, too_many
from hawkeskit.families.linked.objective import LinkObjective
from hawkeskit.families.linked.search import (
    climb_linked,
    fit_linked,
    fit_linked_baseline,
    lowest_values,
)
from hawkeskit.loops.linked.intervals import LinkTask, Trace, link_bank, link_trace
from hawkeskit.loops.recursion import Bank, Opening
from hawkeskit.optimise.newton import Solution
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.parts.process import Process

_MAX_TYPES = 1000


def trace_of(process: Process, piece: PieceArrays, by_piece: bool = False) -> Trace:
    link, count = process.named_link, process.n_types
    model = link.code, np.full(count, link.size), process.decays, process.theta(), np.arange(count)
    task = LinkTask(*model, link_bank(process.decays, count))
    return link_trace(piece.stream, piece.timeline, task, piece.opening, by_piece)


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
        return LinkObjective(problem, kernel, self.link)

    def banks(self, process: Process, span: float) -> list[Bank]:
        return [link_bank(process.decays, process.n_types)]

    def at_events(
        self, process: Process, span: float, piece: PieceArrays, openings: Sequence[Opening | None]
    ) -> AtEvents:
        trace = trace_of(process, piece.opened(openings[0] if openings else None))
        scored = piece.events.scored()
        return AtEvents(trace.rates[scored], trace.reached[scored], np.empty(0), trace.totals)

    def require_room(self, kernel: Delay, n_types: int) -> None:
        if n_types > _MAX_TYPES:
            raise too_many("under a link", _MAX_TYPES, n_types)
        super().require_room(kernel, n_types)

    def search(self, problem: Problem, kernel: Delay) -> Solution:
        assert isinstance(kernel, Exponential)
        return fit_linked(problem, self.link, kernel)

    def resume(self, problem: Problem, kernel: Delay, earlier: Earlier) -> Solution:
        learn = bool(np.isnan(kernel.shape_params()).any())
        return climb_linked(problem, self.link, (earlier.theta(), earlier.shape_params), learn)

    def without_excitation(self, problem: Problem) -> Solution:
        return fit_linked_baseline(problem, self.link)

    def freedom(
        self, problem: Problem, process: Process, n_parameters: int, n_shape_params: int
    ) -> tuple[int, bool]:
        entries, _ = super().freedom(problem, process, n_parameters, n_shape_params)
        spare = _spare_freedom(problem, max(process.decays), len(process.decays))
        return entries + round(spare), True

    def notes(self, process: Process, labels: Labels, rate: float) -> list[str]:
        lowest = lowest_values(rate, self.link, process.layout, np.array(process.decays))
        extreme = np.flatnonzero((process.theta() < 0.2 * lowest).any(axis=1))
        if not extreme.size:
            return []
        return [
            f"The inhibition of type {listing(named(labels, extreme).tolist())} is as good as "
            "total. The data sets no limit on it, so its size means nothing."
        ]
