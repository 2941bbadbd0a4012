"""What a family of models answers, so that nothing above it asks which one it is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.labels import Labels
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.errors import InputError
from hawkeskit.families.memory import Memory
from hawkeskit.loops.linear.parents import Weights
from hawkeskit.loops.recursion import Bank, Opening
from hawkeskit.memory import memory_bytes
from hawkeskit.optimise.newton import Solution
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.layout import Layout
from hawkeskit.parts.links import Link
from hawkeskit.parts.process import Process
from hawkeskit.sources.source import Source

MAX_DENSE_TYPES = 5000
# The solver holds about this many bytes for each entry of the matrix.
_BYTES_PER_ENTRY = 200
POOL = "pool rare types with min_count (--min-count)"


class Earlier(NamedTuple):
    """A model to climb from. Type i was its type `places[i]`, or is new to it if that is negative.
    `levels` and `shape_params` are in the new fit's terms."""

    process: Process
    places: Ints
    levels: Floats
    shape_params: Floats

    def theta(self) -> Floats:
        """New types start with no edges."""
        known, pairs = self.places >= 0, np.ix_(self.places, self.places)
        terms = (term.matrix[pairs] * np.outer(known, known) for term in self.process.terms)
        return self.process.layout.joined(self.levels, terms)


class AtEvents(NamedTuple):
    """For each scored event: its type's intensity, that intensity's integral over all windows until
    then, and its baseline if effects add up. `totals` is each type's integral in all."""

    rates: Floats
    reached: Floats
    baselines: Floats
    totals: Floats


@dataclass(frozen=True)
class Family:
    """The defaults suit a dense matrix, laid out as `Layout` says."""

    link: Link

    @property
    def rank(self) -> int | None:
        return None

    # The likelihood

    def objective(self, problem: Problem, kernel: Delay, targets: range) -> Objective:
        """Of targets that share this kernel."""
        raise NotImplementedError

    def log_likelihood(self, process: Process, problem: Problem) -> float:
        theta = process.theta()
        return sum(
            self.objective(problem, own, rows).value(
                theta[rows.start : rows.stop], own.shape_params()
            )
            for rows, own in process.delay.groups(process.n_types)
        )

    def banks(self, process: Process, span: float) -> list[Bank]:
        """Those of the openings that `at_events` takes."""
        return [jacobian.bank for _, jacobian in process.jacobians(span)]

    def at_events(
        self, process: Process, span: float, piece: PieceArrays, openings: Sequence[Opening | None]
    ) -> AtEvents:
        raise NotImplementedError

    def memory(self, process: Process) -> Memory:
        """For a tracker that has seen nothing."""
        raise InputError(f"A tracker does not combine with the {self.link.name} link.")

    def parent_weights(self, process: Process) -> Weights:
        """For attribution."""
        raise InputError(
            "Under a link, and with inhibition above all, an event has no parent: effects do not "
            "add up. Attribution needs a linear model."
        )

    # Fitting

    def require_room(self, kernel: Delay, n_types: int) -> None:
        if kernel.max_types is not None and n_types > kernel.max_types:
            raise too_many(f"with {kernel.feature}", kernel.max_types, n_types)
        needed = _BYTES_PER_ENTRY * n_types**2 * kernel.n_terms
        if n_types > MAX_DENSE_TYPES or (n_types > 500 and needed > memory_bytes()):
            raise InputError(
                f"A dense model of {n_types:,} types needs about {needed / 1e9:,.1f} GB of memory, "
                f"and the limit is {MAX_DENSE_TYPES:,} types or this machine's memory. "
                f"Give a rank (--rank 8), or {POOL}."
            )

    def search(self, problem: Problem, kernel: Delay) -> Solution:
        """The maximum, from no start."""
        raise NotImplementedError

    def resume(self, problem: Problem, kernel: Delay, earlier: Earlier) -> Solution:
        """The nearest optimum."""
        raise NotImplementedError

    def adds_terms(self, kernel: Delay, earlier: Process) -> bool:
        """Whether `resume` can go on to this kernel from a model with fewer terms."""
        return False

    def without_excitation(self, problem: Problem) -> Solution:
        raise NotImplementedError

    def baseline_value(self, problem: Problem) -> float:
        """The greatest log-likelihood with no excitation, and with no level held."""
        if problem.source.timeline.steady:
            return problem.source.poisson_value()
        return self.without_excitation(replace(problem, levels=None)).value

    def paid(self, problem: Problem, kernel: Delay, theta: Floats) -> float:
        """The penalty."""
        return float(np.sum(problem.paid(theta)))

    def shrinkage(self, problem: Problem, kernel: Delay, found: Solution) -> float:
        """The degrees of freedom that the smoothness of its parts takes away."""
        return 0.0

    def excitation(self, theta: Floats, layout: Layout) -> dict[str, Any]:
        """As arguments of `Hawkes`."""
        by_term = layout.by_term(theta)
        return {"branching": by_term if layout.n_terms > 1 else by_term[0]}

    def n_edge_parameters(self, problem: Problem, kernel: Delay, theta: Floats) -> int:
        """Those that were free. Where a penalty or the kernel selects, zeros do not count."""
        layout, penalty = problem.layout.with_terms(kernel.n_terms), problem.penalty
        held = problem.held(layout.n_terms)
        free = np.ones(theta.shape, bool) if held is None else np.isnan(held)
        if (penalty and penalty.selects) or (kernel.selects and not self.link.signed):
            free &= theta != 0
        return int(np.count_nonzero(free[:, layout.branching]))

    # Judging a fit

    def freedom(
        self, problem: Problem, process: Process, n_parameters: int, n_shape_params: int
    ) -> tuple[int, bool]:
        """The degrees of freedom of the gain that chance gives; and whether all of them count, or
        only the half that leave zero."""
        active = problem.source.counts > 0
        entries = np.count_nonzero(problem.allowed[active][:, active]) * len(process.terms)
        # Shape parameters choose what to fit. The search already pays for the first.
        return int(entries + 4 * max(n_shape_params - 1, 0)), False

    def notes(self, process: Process, labels: Labels, rate: float) -> list[str]:
        """On a fit to events of this total rate."""
        return []


def too_many(kind: str, limit: int, n_types: int) -> InputError:
    return InputError(f"A fit {kind} takes at most {limit} types, not {n_types:,}. You can {POOL}.")


def weighed_by(process: Process, source: Source) -> Source:
    """With the weights that the model's marks give."""
    return source if process.marks is None else source.weighed(process.marks.weighting)
