"""The family whose effects add up, with a dense matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.families.family import AtEvents, Earlier, Family
from hawkeskit.families.linear.one_scale import fit_baseline
from hawkeskit.families.linear.scales import fit_scales
from hawkeskit.families.linear.search import climb_from, fit_linear, learns_scales
from hawkeskit.families.memory import DenseMemory, Memory
from hawkeskit.loops.compiling.vectors import aligned, padded
from hawkeskit.loops.linear.parents import Weights
from hawkeskit.loops.linear.rows import add_baselines, dense_rows
from hawkeskit.loops.recursion import Opening
from hawkeskit.optimise.newton import Solution
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.parts.kernels.jacobian import Jacobian
from hawkeskit.parts.process import Process


@dataclass(frozen=True)
class DenseLinear(Family):
    def objective(self, problem: Problem, kernel: Delay, targets: range) -> Objective:
        return Objective(problem, kernel, targets)

    def at_events(
        self, process: Process, span: float, piece: PieceArrays, openings: Sequence[Opening | None]
    ) -> AtEvents:
        out = np.zeros((3, len(piece.events)))
        totals = process.levels @ piece.timeline.costs()
        for k, (rows, jacobian) in enumerate(process.jacobians(span)):
            own = piece.opened(openings[k] if openings else None)
            costs = jacobian.costs(own.exposure(jacobian.bank))
            totals[rows] += process.applied(rows, costs[None])[0]
            self._add_excitation(process, rows, jacobian, own, out)
        add_baselines(piece.stream, piece.timeline, process.levels, out)
        return AtEvents(out[0], out[1], out[2], totals)

    def _add_excitation(
        self, process: Process, rows: slice, jacobian: Jacobian, piece: PieceArrays, out: Floats
    ) -> None:
        bank, work = jacobian.bank, jacobian.bank.states(2)
        since, work[0] = piece.opening or (-np.inf, 0.0)
        heights = jacobian.reading(process.theta(rows)).weights
        weights = aligned(len(heights), 2, *heights.shape[2:])
        weights[:, :1] = heights
        weights[:, 1:] = np.cumsum(heights[:, :, ::-1], axis=2)[:, :, ::-1] / bank.lanes[0]
        dense_rows(piece.stream, bank, work, since, rows.start, weights, out)

    def memory(self, process: Process) -> Memory:
        return DenseMemory(process, -np.inf)

    def parent_weights(self, process: Process) -> Weights:
        pairs = np.stack([process.terms[p].matrix for p in process.delay.component_terms()], axis=1)
        pairs = np.pad(pairs, ((0, 0), (0, 0), (0, padded(len(pairs)) - len(pairs))))
        return Weights(np.ascontiguousarray(pairs), np.empty((0, 0)), np.empty((0, 0, 0)))

    def search(self, problem: Problem, kernel: Delay) -> Solution:
        return fit_linear(problem, kernel)

    def adds_terms(self, kernel: Delay, earlier: Process) -> bool:
        fewer = earlier.shared_scales and len(earlier.terms) < kernel.n_terms
        return fewer and learns_scales(kernel)

    def resume(self, problem: Problem, kernel: Delay, earlier: Earlier) -> Solution:
        start = earlier.theta(), earlier.shape_params
        if not self.adds_terms(kernel, earlier.process):
            return climb_from(problem, kernel, *start)
        fewer = climb_from(problem, Exponential(scales=len(earlier.process.terms)), *start)
        return fit_scales(problem, Exponential(scales=kernel.n_terms), fewer)

    def without_excitation(self, problem: Problem) -> Solution:
        return fit_baseline(problem)
