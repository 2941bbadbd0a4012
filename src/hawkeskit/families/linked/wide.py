"""The objective under a link where rows are wide, and the choice of an objective."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Self

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.families.linked.objective import LinkObjective, link_task
from hawkeskit.loops.linear.dense import DenseTask
from hawkeskit.loops.linear.sums import Columns, Sums
from hawkeskit.loops.linked.panels import EXACT, ROUGH
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.jacobian import Jacobian
from hawkeskit.parts.links import Link

# Newton's method serves up to so many entries in a row, or about so many nanoseconds in a pass.
_NARROW, _QUICK = 24, 1e8
# The rows in one pass have this many entries, or are of at least that many targets.
_ENTRIES, _TARGETS = 1 << 21, 64


class WideObjective(LinkObjective):
    """Its passes take time linear in the types. Its curvature is the sum of the squared scores at
    the events, which is that of the likelihood if the model is right."""

    wide = True
    accuracy = EXACT

    @property
    def error(self) -> float:  # type: ignore[override]
        return self.accuracy.error

    @property
    def has_steady_curvature(self) -> bool:  # type: ignore[override]
        return self.link.log_linear

    def roughly(self) -> Self:
        rough = copy(self)
        rough.accuracy = ROUGH
        return rough

    def _runs(self, consecutive: bool) -> Iterator[slice]:
        """Of rows whose targets ascend."""
        steps, most = np.diff(self.rows), max(_ENTRIES // self.layout.size, _TARGETS)
        cuts: Ints = np.flatnonzero(steps != 1 if consecutive else steps < 1) + 1
        for low, high in zip([0, *cuts], [*cuts, self.rows.size], strict=True):
            yield from (slice(at, min(at + most, high)) for at in range(low, high, most))

    def _grams(
        self, theta: Floats, shape_params: Floats, columns: Columns, learn: Array | None, run: slice
    ) -> Iterable[tuple[range, Sums]]:
        source, jacobian = self._at(shape_params, learn)
        reading = jacobian.reading(theta[run], int(self.rows[run.start]), True)
        link = {"link": self.link.code, "scales": self._scales[run].copy()}
        task = DenseTask(jacobian.bank, reading, columns.rows(run), **link)  # type: ignore[arg-type]
        return source.by_target(self.problem.engine.dense, task).batches

    def _sums(
        self,
        theta: Floats,
        shape_params: Floats,
        columns: Columns | None,
        learn: Array | None,
        derivatives: bool,
    ) -> tuple[Iterable[tuple[range, Sums]], Jacobian]:
        source, jacobian = self._at(shape_params, learn)
        share = self._sample / source.size if self.is_sample else 1.0

        def batches() -> Iterator[tuple[range, Sums]]:
            for run in self._runs(columns is not None):
                own = self._scales[run], theta[run], self.rows[run]
                task = link_task(self.link, *own, None, jacobian, self.accuracy)
                task = task._replace(derivatives=derivatives, sample=self._sample)
                found = source.by_target(self.problem.engine.linked, task).batches
                rows = range(run.start, run.stop)
                if columns is None:
                    yield from ((rows[at.start : at.stop], sums) for at, sums in found)
                    continue
                whole = [*map(np.concatenate, zip(*(sums[:3] for _, sums in found), strict=True))]
                for at, sums in self._grams(theta, shape_params, columns, learn, run):
                    first_order = (part[at.start : at.stop] for part in whole)
                    yield rows[at.start : at.stop], Sums(*first_order, share * sums.gram)  # type: ignore[call-arg]

        return batches(), jacobian


def link_objective(
    problem: Problem, kernel: Delay, link: Link, targets: range | None = None
) -> LinkObjective:
    layout, source = problem.layout.with_terms(kernel.n_terms), problem.source
    width = layout.places.size
    each = 30 + width**2 * kernel.n_terms / 15 if kernel.shared_scales else 1500 + width**2
    slow = (source.size + source.timeline.begins.size) * problem.n_types * each > _QUICK
    wide = slow and (layout.size > _NARROW or not kernel.shared_scales)
    grouped = problem.penalty is not None and problem.penalty.groups
    kind = WideObjective if kernel.shares_rates and (wide or grouped) else LinkObjective
    return kind(problem, kernel, link, targets)
