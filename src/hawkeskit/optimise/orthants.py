"""Newton's climb over signed entries, under a penalty that has a corner at zero.

With each entry's sign fixed, the corner is a bound, as in a linear model. An entry that ends on it
changes sign if its slope beats the penalty's on the other side.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from hawkeskit.arrays import Array, Floats
from hawkeskit.loops.linear.sums import Columns
from hawkeskit.optimise.newton import Solution, maximise
from hawkeskit.optimise.objective import Local, Objective
from hawkeskit.optimise.settings import SETTINGS
from hawkeskit.optimise.wide import maximise_wide
from hawkeskit.parts.penalties import Penalty


class _Orthant(Objective):
    """In theta times the `signs`. `free` has no penalty."""

    signed = True

    def __init__(self, whole: Objective, free: Objective, penalty: Penalty, signs: Floats) -> None:
        super().__init__(whole.problem, whole.kernel)
        self.rows = whole.rows
        self.counts = whole.counts
        self.held = None if whole.held is None else whole.held * signs
        self.lowest = whole.lowest.copy()
        self.lowest[self.layout.block(penalty.block)] = 0.0
        self._free = free
        self._penalty = penalty
        self._signs = signs

    def __call__(
        self, theta: Floats, shape_params: Floats, columns: Columns | None, learn: Array | None
    ) -> Iterator[Local]:
        size = self.layout.size
        for local in self._free(theta * self._signs, shape_params, columns, learn):
            rows = slice(local.rows.start, local.rows.stop)
            signs = self._signs[rows]
            local.gradient[:] *= signs
            local.gram[:, :size] *= signs[:, :, None]
            local.gram[:, :, :size] *= signs[:, None]
            local.cross[:] *= signs[:, None, self.layout.branching]
            yield self._penalised(local, self._penalty, theta[rows], columns and columns.rows(rows))


def maximise_signed(
    objective: Objective,
    theta: Floats,
    shape_params: Floats,
    limits: Floats | None,
    tolerance: float,
    rival: float = -np.inf,
    max_passes: int | None = None,
) -> Solution:
    """As `maximise`, under any penalty."""
    penalty = objective.problem.penalty
    if objective.wide or (penalty and penalty.groups):
        return maximise_wide(objective, theta, shape_params, limits, tolerance, rival, max_passes)
    if penalty is None or not penalty.selects or not objective.signed:
        return maximise(objective, theta, shape_params, limits, tolerance, rival, max_passes)
    free = copy(objective)
    free.problem = replace(objective.problem, penalty=None)
    block, theta = objective.layout.block(penalty.block), objective.feasible(theta)
    movable = np.ones(theta.shape, bool) if objective.held is None else np.isnan(objective.held)
    signs = np.ones(theta.shape)
    found = None
    passes = 0
    for _ in range(1 if max_passes == 1 else SETTINGS.sign_changes):
        entries, slope = theta[:, block], free.first_order(theta, shape_params).gradient[:, block]
        wanted = np.where(np.where(entries == 0, slope, entries) < 0, -1.0, 1.0)
        eager = (abs(slope) > 1.0001 * penalty.slopes(0 * entries)[0]) & movable[:, block]
        if found and not (eager & (wanted != signs[:, block])).any():
            return found
        signs[:, block] = wanted
        orthant = _Orthant(objective, free, penalty, signs)
        found = maximise(
            orthant, theta * signs, shape_params, limits, tolerance, -np.inf, max_passes
        )
        theta, shape_params = found.theta * signs + 0.0, found.shape_params
        passes += found.passes + 1
        found = found._replace(theta=theta, passes=passes)
    assert found is not None
    return found._replace(converged=False)
