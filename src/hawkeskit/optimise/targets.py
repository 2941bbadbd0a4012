"""Fits in which each target has its own shape parameters, and so can be climbed alone."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.engines.engine import NUMBA
from hawkeskit.optimise.newton import Solution
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import MARKS_LIMIT, Problem
from hawkeskit.optimise.search import Race, Start
from hawkeskit.optimise.settings import SETTINGS
from hawkeskit.sources.source import MemorySource
from hawkeskit.work import announce, in_order, with_one_blas_thread

_MANY = 8


def _joined(problem: Problem, rows: list[Solution]) -> Solution:
    shape_params = np.concatenate([problem.own_shape_params(row.shape_params) for row in rows])
    return Solution(
        np.vstack([row.theta for row in rows]),
        problem.shape_params(shape_params, rows[0].shape_params),
        sum(row.value for row in rows),
        sum(row.gain_left for row in rows),
        all(row.converged for row in rows),
        max(row.passes for row in rows),
    )


class ByTarget[Kind: Objective](NamedTuple):
    """`objectives` has one for each target, and `race` makes that in which one is climbed with the
    marks' exponent held."""

    problem: Problem
    objectives: list[Kind]
    race: Callable[[Kind], Race]

    def each(self, work: Callable[[int], Solution]) -> list[Solution]:
        """Targets are taken side by side if they are many, and otherwise their passes are."""
        targets, problem = range(len(self.objectives)), self.problem
        apart = len(targets) >= _MANY and problem.engine is NUMBA
        apart &= isinstance(problem.source, MemorySource)
        if not apart:
            return list(map(work, targets))
        with with_one_blas_thread():
            return list(in_order(work, targets))

    def climbed(self, starts: Sequence[Sequence[Start]], marks: Floats) -> list[Solution]:
        """Each target's best climb from its own rows of theta and log decays, with the marks'
        exponent as in the shape parameters `marks`."""

        def climb(target: int) -> Solution:
            own = starts[target]
            whole = ((theta[None], self.problem.shape_params(at, marks)) for theta, at in own)
            return self.race(self.objectives[target]).run(whole).best

        announce("Fitting each target")
        return self.each(climb)

    def resumed(self, theta: Floats, shape_params: Floats) -> Solution:
        own = self.problem.own_shape_params(shape_params).reshape(len(theta), -1)
        starts = [[row] for row in zip(theta, own, strict=True)]
        return self.settled(self.climbed(starts, shape_params))

    def _mark_slope(self, rows: list[Solution]) -> float:
        learn = np.arange(rows[0].shape_params.size) == rows[0].shape_params.size - 1
        return sum(
            objective.first_order(*row[:2], learn).slope.item()
            for objective, row in zip(self.objectives, rows, strict=True)
        )

    def settled(self, rows: list[Solution]) -> Solution:
        """All together, after secant steps in the marks' exponent with every target refitted."""
        problem, best = self.problem, _joined(self.problem, rows)
        if not problem.learns_marks:
            return best
        curvature = 0.0
        reach = SETTINGS.longest_stride
        slope = self._mark_slope(rows)
        for _ in range(30):
            usual = curvature or 0.1 * problem.source.size
            room = np.array([-MARKS_LIMIT, MARKS_LIMIT]) - problem.mark_param(best.shape_params)
            shift = np.clip(np.clip(slope / usual, -reach, reach), *room)
            if curvature and shift * slope / 2 < problem.tolerance:
                return best
            starts = [[(row.theta[0], row.shape_params[:-1])] for row in rows]
            trial = self.climbed(starts, best.shape_params[-1:] + shift)
            after, found = self._mark_slope(trial), _joined(problem, trial)
            curvature = max((slope - after) / (shift or 1.0), usual / 30)
            if found.value >= best.value:
                rows, best, slope = trial, found, after
            else:
                reach = abs(shift) / 2
        return best._replace(converged=False)
