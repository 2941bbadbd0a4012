"""A climb for rows too wide for Newton's method, and for penalties that remove whole edges.

Each row has its own L-BFGS, which starts from the curvature that its events show, and rows leave
the passes as they finish. A penalty's corner is met by its steepest slope, and a step that would
pass through it ends there. The shape parameters then climb the profile by secants.
"""

from collections import deque
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.loops.linear.sums import Columns
from hawkeskit.optimise.curvature import BySource, Solver, Whole, curvature_of
from hawkeskit.optimise.newton import Solution
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.search import Start
from hawkeskit.optimise.settings import SETTINGS
from hawkeskit.optimise.steps import profile_step
from hawkeskit.work import announce

_MEMORY = 12
# The rows that climb together have about this many entries of theta and curvature.
_ENTRIES = 1 << 23
# Passes for each that Newton's method would be given.
_PATIENCE = 5
# The curvature is taken anew after these passes, unless it never changes.
_RENEWALS = (2, 5, 10, 20, 40, 80, 160, 320)
# What is left is estimated from stale curvature, so it is held to this share of the tolerance.
_CAUTION = 0.3
# Rough passes will do for a tolerance of this many times what their error hides.
_ROUGH_ENOUGH = 200
# A first step of a shape parameter, which shows its curvature.
_PROBE = 0.15


def _dots(one: Floats, other: Floats) -> Floats:
    return np.einsum("nf,nf->n", one, other)


class _Pair(NamedTuple):
    """A step of each row and the fall of its slope. `inverse` is 0 for rows that did not move."""

    move: Floats
    change: Floats
    inverse: Floats


class _Rows:
    """Some of the rows of an objective that has no penalty, at fixed shape parameters."""

    def __init__(
        self, whole: Objective, free: Objective, rows: Ints, theta: Floats, shape_params: Floats
    ) -> None:
        self._objective = free.only(rows)
        self._penalty = whole.problem.penalty
        self._targets = whole.target_list[rows]
        self._layout = whole.layout
        self._penalised = whole.layout.block(self._penalty.block if self._penalty else "branching")
        self._shape_params = shape_params
        held = self._objective.held
        self._movable = np.ones(theta.shape, bool) if held is None else np.isnan(held)
        self._lowest = np.minimum(whole.lowest, theta)
        self._pairs: deque[_Pair] = deque(maxlen=_MEMORY)
        self._lengths = np.ones(rows.size)
        self._curvature: Whole | BySource | None = None
        self.theta = theta.copy()
        self.values = np.zeros(rows.size)
        self._gradient = np.zeros(theta.shape)
        self.left = np.full(rows.size, np.inf)
        self.passes = 0.0

    def _look(self, objective: Objective, rows: Ints, theta: Floats) -> tuple[Floats, Floats]:
        """The value with the penalty, and the gradient without."""
        self.passes += rows.size / self.values.size
        local = objective.only(rows).first_order(theta, self._shape_params)
        values = local.value
        if self._penalty:
            entries = theta[:, self._penalised]
            values = values - self._penalty.of(self._targets[rows]).value(entries)
        fine = np.isfinite(values) & (np.abs(local.gradient).max(axis=1) < 1e100)
        return np.where(fine, values, -np.inf), np.where(fine[:, None], local.gradient, 0.0)

    def _slope(self, rows: Ints, theta: Floats, gradient: Floats) -> Floats:
        """The steepest that the bounds and the penalty allow."""
        bound = theta <= self._lowest[rows]
        slope = np.where(self._movable[rows] & ~(bound & (gradient < 0)), gradient, 0.0)
        if self._penalty:
            edges, penalty = self._penalised, self._penalty.of(self._targets[rows])
            slope[:, edges] = penalty.steepest(theta[:, edges], slope[:, edges])
        return np.where(self._movable[rows] & ~(bound & (slope < 0)), slope, 0.0)

    def _solver(self, rows: Ints, slope: Floats) -> Solver:
        assert self._curvature is not None
        theta, edges = self.theta[rows], self._penalised
        # Where no event has come, only the slope says how far the next bend may be.
        diagonal = np.abs(slope) / self._objective.only(rows).reach(theta, self._shape_params)
        blocks = None
        if self._penalty:
            penalty = self._penalty.of(self._targets[rows])
            bends, blocks = penalty.bends(theta[:, edges])
            diagonal[:, edges] += bends
        return self._curvature.solver(rows, slope != 0, diagonal, blocks)

    def _direction(self, rows: Ints, slope: Floats) -> Floats:
        solve, free = self._solver(rows, slope), slope != 0
        direction, weights = slope.copy(), []
        pairs = [_Pair(*(part[rows] for part in pair)) for pair in self._pairs]
        for move, change, inverse in reversed(pairs):
            weights.append(_dots(move, direction) * inverse)
            direction -= weights[-1][:, None] * change
        direction = solve(direction[:, None])[:, 0]
        for (move, change, inverse), weight in zip(pairs, reversed(weights), strict=True):
            direction += (weight - _dots(change, direction) * inverse)[:, None] * move
        direction *= free
        if (lost := ~(_dots(direction, slope) > 0)).any():
            direction[lost] = solve(slope[:, None])[lost, 0]
        return direction

    def _trial(self, rows: Ints, slope: Floats, direction: Floats) -> Floats:
        theta, edges = self.theta[rows], self._penalised
        trial = np.maximum(theta + self._lengths[rows, None] * direction, self._lowest[rows])
        if self._penalty:
            penalty = self._penalty.of(self._targets[rows])
            passed = penalty.passes_corner(theta[:, edges], trial[:, edges], slope[:, edges])
            trial[:, edges][passed & self._movable[rows, edges]] = 0.0
        return trial

    def _step(self, objective: Objective, rows: Ints, slope: Floats, direction: Floats) -> None:
        trial = self._trial(rows, slope, direction)
        values, gradient = self._look(objective, rows, trial)
        after, move = self._slope(rows, trial, gradient), trial - self.theta[rows]
        gain = values - self.values[rows]
        # Slopes show a gain that is lost in the error of the values.
        faint = np.abs(gain) < objective.error * (objective.counts[rows] + 100)
        better = np.where(faint, _dots(slope + after, move), gain) > 0
        moved = rows[better]
        pair = _Pair(0 * self.theta, 0 * self.theta, np.zeros(self.values.size))
        smooth = ((slope != 0) & (after != 0))[better]
        pair.move[moved] = move[better] * smooth
        pair.change[moved] = (slope - after)[better] * smooth
        products = _dots(pair.move, pair.change)
        np.divide(1, products, out=pair.inverse, where=products > 1e-14)
        if moved.size:
            self._pairs.append(pair)
        self.theta[moved], self.values[moved] = trial[better], values[better]
        self._gradient[moved] = gradient[better]
        self._lengths[moved] = np.minimum(SETTINGS.retreat * self._lengths[moved], 1.0)
        self._lengths[rows[~better]] /= SETTINGS.retreat
        for old in self._pairs:
            old.inverse[self._lengths < SETTINGS.retreat**-2.5] = 0.0

    def _renew(self) -> None:
        objective, layout = self._objective, self._layout
        terms = 0 if objective.affords_whole_curvature else layout.n_terms
        every = Columns.every(len(self.theta), layout.places.size, terms)
        grams = (local.gram for local in objective(self.theta, self._shape_params, every, None))
        self._curvature = curvature_of(layout, grams)

    def climb(self, objective: Objective, tolerance: float, passes: int) -> None:
        """`objective` is for all of these rows, and `tolerance` for each."""
        rows = np.arange(self.values.size)
        self.values, self._gradient = self._look(objective, rows, self.theta)
        self._lengths[:] = 1.0
        rows = rows[self.values > -np.inf]
        for done in range(passes):
            renew = done in _RENEWALS and not objective.has_steady_curvature
            if self._curvature is None or renew:
                self._renew()
            slope = self._slope(rows, self.theta[rows], self._gradient[rows])
            direction = self._direction(rows, slope) if rows.size else slope
            self.left[rows] = _dots(slope, direction) / 2
            going = (self.left[rows] > tolerance) & (self._lengths[rows] > SETTINGS.stuck_reach)
            if objective.error > self._objective.error:  # steps may fail through that error alone
                blurred = self.left[rows] < objective.error * objective.counts[rows]
                going &= ~(blurred & (self._lengths[rows] < 0.2))
            if not going.any() or done + 1 == passes:
                return
            announce(f"Fitting: pass {done + 1}, about {self.left.sum():.2g} nats to gain")
            rows = rows[going]
            self._step(objective, rows, slope[going], direction[going])

    def run(self, tolerance: float, precision: float, passes: int) -> None:
        """With rough passes first; and only those, if values are wanted to no more `precision`."""
        exact, rough = self._objective, self._objective.roughly()
        enough = _CAUTION * tolerance
        noise = rough.error * rough.counts.mean() / 1000
        if rough.error > exact.error and passes > 1:
            self.climb(rough, max(enough, noise), passes)
            if exact.is_sample or precision > _ROUGH_ENOUGH * noise:
                return
        self.climb(exact, enough, passes)


def _batches(objective: Objective, count: int) -> Iterator[Ints]:
    layout = objective.layout
    depth = layout.size if objective.affords_whole_curvature else layout.n_levels + layout.n_terms
    size = max(_ENTRIES // (layout.size * (depth + _MEMORY)), 8)
    return iter(np.array_split(np.arange(count), -(-count // size)))


def _at_fixed_shape(
    objective: Objective, start: Start, tolerance: float, precision: float, passes: int
) -> Solution:
    (theta, shape_params), found = start, []
    for rows in _batches(objective, len(theta)):
        own = _Rows(objective, _unpenalised(objective), rows, theta[rows], shape_params)
        own.run(tolerance / len(theta), precision / len(theta), passes)
        found.append((own.theta, own.values, own.left, np.full(rows.size, own.passes)))
    theta, values, left, made = map(np.concatenate, zip(*found, strict=True))
    reached = theta, shape_params, float(values.sum()), float(left.sum())
    return Solution(*reached, bool(left.sum() < tolerance), round(made.mean()), values + left)


def _unpenalised(objective: Objective) -> Objective:
    free = copy(objective)
    free.problem = replace(objective.problem, penalty=None)
    return free


def _updated(curvature: Floats, shift: Floats, fall: Floats) -> Floats:
    """By BFGS, unless the profile is not concave along the shift."""
    if shift @ fall <= 0:
        return curvature / SETTINGS.retreat
    known = curvature @ shift
    return (
        curvature + np.outer(fall, fall) / (shift @ fall) - np.outer(known, known) / (shift @ known)
    )


def maximise_wide(
    objective: Objective,
    theta: Floats,
    shape_params: Floats,
    limits: Floats | None,
    tolerance: float,
    rival: float = -np.inf,
    max_passes: int | None = None,
) -> Solution:
    """As `maximise`."""
    most = 1 if max_passes == 1 else _PATIENCE * (max_passes or SETTINGS.max_passes)
    learn: Array = np.zeros(shape_params.size, bool) if limits is None else ~np.isnan(limits[0])
    theta, tolerance = objective.feasible(theta), max(tolerance, SETTINGS.rounding_nats)
    if limits is None or not learn.any() or most == 1:
        return _at_fixed_shape(objective, (theta, shape_params), tolerance, tolerance, most)

    def profile(theta: Floats, shape_params: Floats, enough: float) -> tuple[Solution, Floats]:
        # Points of the profile are compared, so even loose ones need their true values.
        enough = max(enough, tolerance / 2)
        found = _at_fixed_shape(objective, (theta, shape_params), enough, tolerance, most)
        local = _unpenalised(objective).first_order(found.theta, shape_params, learn)
        return found, np.nan_to_num(local.slope.sum(axis=0))

    best, slope = profile(theta, shape_params, 1.0)
    curvature = np.diag(np.abs(slope) / _PROBE + 1.0)
    passes, promised = best.passes, np.inf
    for done in range(max_passes or SETTINGS.max_passes // _PATIENCE):
        room = limits[:, learn] - best.shape_params[learn]
        shift = profile_step(slope, curvature, room, SETTINGS.longest_stride)
        promised = float(shift @ (slope - curvature @ shift / 2))
        settled = done > 0 and np.abs(shift).max() < SETTINGS.settled_stride
        hopeless = settled and best.value + SETTINGS.optimism * promised + 2 < rival
        if best.value == -np.inf or hopeless or (done and promised + best.gain_left < tolerance):
            break
        moved = best.shape_params.copy()
        moved[learn] += shift
        found, after = profile(best.theta, moved, min(promised / 100, 1.0))
        passes += found.passes + 1
        if found.value + found.gain_left >= best.value:
            curvature = _updated(curvature, shift, slope - after) if shift.any() else curvature
            best, slope = found, after
        else:
            curvature = curvature * SETTINGS.retreat
    left = best.gain_left + max(promised, 0.0)
    return best._replace(gain_left=left, converged=bool(left < tolerance), passes=passes)
