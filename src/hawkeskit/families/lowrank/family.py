"""The family whose effects add up, with a matrix of non-negative factors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.labels import Labels
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.families.family import Earlier
from hawkeskit.families.linear.family import DenseLinear
from hawkeskit.families.lowrank.objective import FactorObjective, Structure, ridge
from hawkeskit.families.lowrank.search import fit_factors, fit_factors_baseline, resumable
from hawkeskit.families.memory import FactorMemory, FilterMemory, Memory
from hawkeskit.loops.linear.filtered import filter_rows
from hawkeskit.loops.linear.filters import filters_of
from hawkeskit.loops.linear.lowrank import Factors
from hawkeskit.loops.linear.parents import Weights
from hawkeskit.loops.linear.rows import factor_rows
from hawkeskit.optimise.newton import Solution
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.jacobian import Jacobian
from hawkeskit.parts.layout import Layout
from hawkeskit.parts.process import Process


@dataclass(frozen=True)
class LowRankLinear(DenseLinear):
    """`seed` and `tolerance` are as for `fit`."""

    structure: Structure
    seed: int = 0
    tolerance: float | None = None

    @property
    def rank(self) -> int:
        return self.structure.rank

    def log_likelihood(self, process: Process, problem: Problem) -> float:
        objective = FactorObjective(problem, self.structure, process.delay)
        with np.errstate(invalid="ignore"):  # an impossible event has no gradient
            return float(objective(process.factors().joined(), process.delay.shape_params()).value)

    def _add_excitation(
        self, process: Process, rows: slice, jacobian: Jacobian, piece: PieceArrays, out: Floats
    ) -> None:
        bank = jacobian.bank
        since, state = piece.opening or (-np.inf, bank.states())
        if not process.shared_scales:
            _, u, v, diagonal = process.factors()
            rates = bank.lanes[:1, : bank.n_rates]
            sources = bank.by_source(state)
            for one in filters_of(rates, jacobian.maps, u, v, diagonal if diagonal.any() else None):
                filter_rows(one, piece.stream, since, sources, out)
            return
        for p, (term, decay) in enumerate(zip(process.terms, process.decays, strict=True)):
            own = term.diagonal if term.diagonal.any() else term.diagonal[:0]
            before = state[0, p :: bank.n_rates][: process.n_types].copy()
            factor_rows(piece.stream, term.u, term.v, own, decay, (since, before), out)

    def memory(self, process: Process) -> Memory:
        return (FactorMemory if process.shared_scales else FilterMemory)(process, -np.inf)

    def parent_weights(self, process: Process) -> Weights:
        _, u, *by_term = process.factors()
        v, diagonal = (part[:, process.delay.component_terms()] for part in by_term)
        second, first = np.sort(np.concatenate([0 * v[:1], v]), axis=0)[-2:]
        own, others = (
            np.einsum("ir,ipr->ip", u, w) for w in (v, np.where(v == first, second, first))
        )
        bounds = own + diagonal, others
        return Weights(*(np.array(part, order="C") for part in (np.stack(bounds, axis=2), u, v)))

    def require_room(self, kernel: Delay, n_types: int) -> None:
        """Factors take memory in proportion to the types."""

    def search(self, problem: Problem, kernel: Delay) -> Solution:
        objective = FactorObjective(problem, self.structure, kernel)
        return fit_factors(objective, self.seed, self.tolerance)

    def adds_terms(self, kernel: Delay, earlier: Process) -> bool:
        return False

    def resume(self, problem: Problem, kernel: Delay, earlier: Earlier) -> Solution:
        objective = FactorObjective(problem, self.structure, kernel)
        known = earlier.places >= 0
        rest = ((part[earlier.places].T * known).T for part in earlier.process.factors()[1:])
        start = resumable(objective, Factors(earlier.levels, *rest)), earlier.shape_params
        return fit_factors(objective, self.seed, self.tolerance, start)

    def baseline_value(self, problem: Problem) -> float:
        if problem.source.timeline.steady:
            return super().baseline_value(problem)
        return fit_factors_baseline(problem)

    def paid(self, problem: Problem, kernel: Delay, theta: Floats) -> float:
        if problem.penalty is None:
            return 0.0
        return ridge(problem.penalty, Factors.of(theta, problem.layout.n_levels, kernel.n_terms))[0]

    def excitation(self, theta: Floats, layout: Layout) -> dict[str, Any]:
        _, u, *by_source = Factors.of(theta, layout.n_levels, layout.n_terms)
        v, diagonal = (a.swapaxes(0, 1) if layout.n_terms > 1 else a[:, 0] for a in by_source)
        return {"u": u, "v": v, "diagonal": diagonal}

    def n_edge_parameters(self, problem: Problem, kernel: Delay, theta: Floats) -> int:
        return self.structure.n_parameters(problem.n_types, kernel.n_terms)

    def freedom(
        self, problem: Problem, process: Process, n_parameters: int, n_shape_params: int
    ) -> tuple[int, bool]:
        """Factors choose what to fit, so on noise they gain more than their number suggests."""
        return min(2 * n_parameters, int(np.count_nonzero(problem.source.counts)) ** 2), True

    def notes(self, process: Process, labels: Labels, rate: float) -> list[str]:
        return ["A low-rank optimum is local: another seed may find a better one."]
