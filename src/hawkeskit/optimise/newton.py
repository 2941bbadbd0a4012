"""Newton's method: which step to take next, and when to stop."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.settings import SETTINGS
from hawkeskit.optimise.steps import Point, at_fixed_shape, evaluate, profile_step, stepped
from hawkeskit.work import announce


class Solution(NamedTuple):
    """`gain_left` estimates, in nats, how far `value` is below the maximum. `by_target`, where
    known, estimates each target's share of the maximum at these shape parameters."""

    theta: Floats
    shape_params: Floats
    value: float
    gain_left: float
    converged: bool
    passes: int
    by_target: Floats | None = None


class _Outlook(NamedTuple):
    """From one point: what theta can gain at these shape parameters, their `shift`, and what is
    `left` in all. It is `blocked` if no step can be found, though the slope promises one."""

    value: float
    in_theta: float
    shift: Floats
    left: float
    blocked: bool

    @property
    def stride(self) -> float:
        return float(abs(self.shift).max(initial=0.0))

    @property
    def hangs_on_theta(self) -> bool:
        return self.in_theta > SETTINGS.theta_share * self.left


class _Climb:
    """Each row takes its share in `lengths` of its step, and the shape parameters move by at most
    `reach`. Failures cut both."""

    def __init__(
        self, objective: Objective, theta: Floats, shape_params: Floats, limits: Floats | None
    ) -> None:
        self.objective = objective
        self.learn = np.zeros(shape_params.size, bool) if limits is None else ~np.isnan(limits[0])
        self.bounds = np.empty((2, 0)) if limits is None else limits[:, self.learn]
        self.point = evaluate(objective, objective.feasible(theta), shape_params, self.learn, None)
        self.passes = 1
        self.lengths = np.ones((len(theta), 1))
        self.reach = SETTINGS.longest_stride
        self.reuses_curvature = False
        self.was_left = np.inf

    def _shift(self, reach: float) -> tuple[Floats, float]:
        """Of the shape parameters, with the gain that it promises."""
        rows = self.point.rows
        slope, curvature = rows.slopes.sum(axis=0), rows.curvatures.sum(axis=0)
        room = self.bounds - self.point.shape_params[self.learn]
        shift = profile_step(slope, curvature, room, reach)
        return shift, float(shift @ (slope - curvature @ shift / 2))

    def outlook(self) -> _Outlook:
        value, in_theta = float(self.point.rows.values.sum()), float(self.point.rows.gains.sum())
        if value == -np.inf:  # an impossible event leaves no slope to follow
            return _Outlook(value, in_theta, np.empty(0), np.inf, True)
        shift, promised = self._shift(SETTINGS.longest_stride)
        if self.reach > SETTINGS.stuck_reach:
            return _Outlook(value, in_theta, shift, in_theta + max(promised, 0.0), False)
        # Under a link, steps also fail on a corner of the profile, which is a true maximum.
        blocked = not self.objective.signed and promised > SETTINGS.rounding_nats
        return _Outlook(value, in_theta, 0 * shift, in_theta + promised * blocked, blocked)

    def solution(self, outlook: _Outlook, tolerance: float) -> Solution:
        rows = self.point.rows
        converged = bool(outlook.left < tolerance) and not outlook.blocked
        by_target = rows.values if outlook.blocked else rows.values + rows.gains
        reached = rows.theta, self.point.shape_params, outlook.value
        return Solution(*reached, outlook.left, converged, self.passes, by_target)

    def stragglers(self, outlook: _Outlook) -> Ints:
        """The few rows that have most of what is left to gain."""
        gains = self.point.rows.gains
        behind = np.flatnonzero(gains > SETTINGS.straggler_share * gains.max())
        few = SETTINGS.straggler_ratio * behind.size <= gains.size
        worth = gains.max() > SETTINGS.straggler_nats and outlook.in_theta > outlook.left / 2
        return behind if few and worth else behind[:0]

    def catch_up(self, behind: Ints) -> None:
        theta, shape_params = self.point.rows.theta.copy(), self.point.shape_params
        found = maximise(
            self.objective.only(behind),
            theta[behind],
            shape_params,
            None,
            SETTINGS.straggler_tolerance,
            max_passes=SETTINGS.straggler_passes,
        )
        theta[behind] = found.theta
        self.lengths[behind] = 1.0
        self.passes += found.passes * behind.size // len(theta)
        self.point = evaluate(self.objective, theta, shape_params, self.learn, self.point)

    def judge_curvature(self, outlook: _Outlook, tolerance: float) -> None:
        left = outlook.left
        stale = self.reuses_curvature and left * (left / self.was_left) ** 2 > tolerance
        closing = left < self.was_left / SETTINGS.closing_ratio
        self.reuses_curvature = (
            outlook.stride < SETTINGS.short_stride
            and closing
            and not stale
            and bool(self.point.kept)
            and bool((self.point.rows.gains <= SETTINGS.near_nats * self.objective.counts).all())
        )
        self.was_left = left

    def theta_goes_first(self, outlook: _Outlook) -> bool:
        far = outlook.in_theta >= max(1.0, SETTINGS.far_nats * self.objective.counts.sum())
        # From next to no excitation, any stride looks good until theta has moved.
        blind = self.passes == 2 and outlook.stride >= SETTINGS.longest_stride
        doubtful = blind or self.lengths.min() < 1
        return bool(outlook.stride == 0 or far or (doubtful and outlook.hangs_on_theta))

    def step_theta(self, reuse: bool) -> None:
        self.point = at_fixed_shape(self.objective, self.point, self.learn, self.lengths, reuse)

    def step_all(self, outlook: _Outlook, max_passes: int) -> None:
        objective, point = self.objective, self.point
        free = self.reach == SETTINGS.longest_stride
        shift = outlook.shift if free else self._shift(self.reach)[0]
        moved = point.shape_params.copy()
        moved[self.learn] += shift
        theta = stepped(objective, point, self.lengths, shift)
        after = evaluate(objective, theta, moved, self.learn, point, self.reuses_curvature)
        # Less than this is a loss, and no rounding.
        floor = outlook.value - 1e-14 * np.abs(point.rows.values).sum() - 1e-9
        if after.rows.values.sum() < floor:
            floor += SETTINGS.earnest_share * outlook.in_theta
        after, lengths = self._corrected(after, floor, max_passes)
        if after.rows.values.sum() >= floor:
            self.point = after
            self.lengths = lengths
            trusted = min(2 * self.reach, SETTINGS.stride_growth * float(abs(shift).max()))
            self.reach = min(max(trusted, SETTINGS.restored_reach), SETTINGS.longest_stride)
            return
        self.reach = min(float(abs(shift).max()), self.reach) / SETTINGS.retreat
        if outlook.hangs_on_theta and self.passes < max_passes:
            self.passes += 1
            self.step_theta(False)

    def _corrected(self, point: Point, floor: float, max_passes: int) -> tuple[Point, Floats]:
        """After steps in theta, for as long as they might bring it up to the floor."""
        lengths = np.ones(self.lengths.shape)
        for _ in range(min(SETTINGS.corrections, max_passes - self.passes)):
            if not 0 < floor - point.rows.values.sum() < point.rows.gains.sum():
                break
            point = at_fixed_shape(self.objective, point, self.learn, lengths)
            self.passes += 1
        return point, lengths


def maximise(
    objective: Objective,
    theta: Floats,
    shape_params: Floats,
    limits: Floats | None,
    tolerance: float,
    rival: float = -np.inf,
    max_passes: int | None = None,
) -> Solution:
    """Climb from a start until under `tolerance` nats are left.

    The shape parameters move within `limits`, as `Problem.limits` gives them. The climb is given up
    once it clearly cannot reach the value `rival`.
    """
    climb = _Climb(objective, theta, shape_params, limits)
    max_passes = max_passes or SETTINGS.max_passes
    while True:
        outlook = climb.outlook()
        settled = climb.passes > 1 and outlook.stride < SETTINGS.settled_stride
        hopeless = settled and outlook.value + SETTINGS.optimism * outlook.left + 1 < rival
        if outlook.blocked or outlook.left < tolerance or hopeless or climb.passes >= max_passes:
            return climb.solution(outlook, tolerance)
        climb.passes += 1
        announce(f"Fitting: pass {climb.passes}, about {outlook.left:.2g} nats to gain")
        if objective.divisible and (behind := climb.stragglers(outlook)).size:
            climb.catch_up(behind)
            continue
        climb.judge_curvature(outlook, tolerance)
        if climb.theta_goes_first(outlook):
            climb.step_theta(climb.reuses_curvature)
        else:
            climb.step_all(outlook, max_passes)
