"""Newton's method for every target at once, with the decay joined in by a Schur complement."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.engines.dense import Columns
from hawkeskit.solvers.objective import Local, Objective, first_order
from hawkeskit.solvers.quadratic import ALL_COLUMNS, bounded_step, choose_columns
from hawkeskit.work import announce, in_order

_MAX_PASSES = 200
_LONGEST_DECAY_STEP = 0.7


class Solution(NamedTuple):
    """`gain_left` estimates, in nats, how far `value` is below the maximum."""

    theta: Floats
    log_decay: float
    value: float
    gain_left: float
    converged: bool
    passes: int


class _Point(NamedTuple):
    """An evaluated point. `step + shift * response` is the best move for a shift of log(decay)."""

    log_decay: float
    cost: Floats
    theta: Floats
    values: Floats
    gradient: Floats
    step: Floats
    response: Floats
    gains: Floats
    slopes: Floats
    curvatures: Floats

    @property
    def slope(self) -> float:
        return float(self.slopes.sum())

    @property
    def curvature(self) -> float:
        return float(self.curvatures.sum())


def _columns(
    objective: Objective, theta: Floats, log_decay: float, previous: _Point | None
) -> Columns:
    targets, size = theta.shape
    every = Columns.every(targets)
    if objective.signed or size <= ALL_COLUMNS:
        return every
    known = previous or first_order(objective, theta, log_decay, False)
    gradient, cost, index = known.gradient, known.cost, every.chosen
    widths = [choose_columns(theta[i], gradient[i], cost, index[i]) for i in range(targets)]
    return Columns(index, np.array(widths))


def _evaluate(
    objective: Objective, theta: Floats, log_decay: float, learn: bool, previous: _Point | None
) -> _Point:
    columns = _columns(objective, theta, log_decay, previous)
    gradient, step, response = np.zeros((3, *theta.shape))
    values, gains, slopes, curvatures = np.zeros((4, len(theta)))

    def solve(task: tuple[Local, int]) -> None:
        local, b = task
        i = local.targets[b]
        width = int(columns.width[i])
        chosen, gram = columns.chosen[i, :width], local.curvature[b]
        values[i], gradient[i] = local.value[b], local.gradient[b]
        if not np.isfinite(values[i] + gram.trace()):
            values[i] = -np.inf
            return
        lowest = objective.lowest[chosen] - theta[i, chosen]
        move, responses = np.empty(width), local.coupling[b, :, :width].copy()
        gains[i] = bounded_step(gram, width, gradient[i, chosen], lowest, move, responses)
        step[i, chosen] = move
        if learn:
            response[i, chosen], cross = responses[0], local.coupling[b, 0]
            slopes[i] = local.slope[b, 0] - (cross[:width] * move).sum()
            curvatures[i] = cross[width] + (cross[:width] * responses[0]).sum()
        if width < theta.shape[1]:
            # By duality, columns left out can add no more than this.
            excess = np.delete(gradient[i] / np.maximum(local.cost, 1e-300), chosen).max()
            gains[i] += min(objective.events.counts[i] * max(excess, 0.0), 0.1)

    for local in objective(theta, log_decay, columns, learn):
        tasks = [(local, b) for b in range(len(local.targets))]
        width = local.curvature.shape[1]
        list(in_order(solve, tasks, len(tasks) * width**3 / 5 if width > 150 else 0))
    by_target = theta, values, gradient, step, response, gains, slopes, curvatures
    return _Point(log_decay, local.cost, *by_target)


def _decay_step(point: _Point, limits: tuple[float, float], reach: float) -> float:
    """The Newton step on the profile likelihood, or a stride uphill where that is not concave."""
    if abs(point.slope) < reach * point.curvature:
        shift = point.slope / point.curvature
    else:
        shift = reach * float(np.sign(point.slope))
    return min(max(shift, limits[0] - point.log_decay), limits[1] - point.log_decay)


def maximise(
    objective: Objective,
    theta: Floats,
    log_decay: float,
    limits: tuple[float, float] | None,
    tolerance: float,
    rival: float = -np.inf,
    max_passes: int | None = None,
) -> Solution:
    """Climb from a start until under `tolerance` nats are left.

    log(decay) moves within `limits`, or is held if there are none. The climb is given up once
    it clearly cannot reach the value `rival`.
    """
    learn = limits is not None
    point = _evaluate(objective, theta, log_decay, learn, None)
    lengths, reach = np.ones((len(theta), 1)), _LONGEST_DECAY_STEP
    max_passes = max_passes or _MAX_PASSES
    for passes in range(1, max_passes + 1):
        value, inner = float(point.values.sum()), float(point.gains.sum())
        shift = _decay_step(point, limits, _LONGEST_DECAY_STEP) if limits else 0.0
        outer = shift * (point.slope - shift * point.curvature / 2)
        left = inner + outer
        hopeless = passes > 1 and abs(shift) < 0.2 and value + 3 * left + 1 < rival
        if left < tolerance or hopeless or passes == max_passes or value == -np.inf:
            break
        announce(f"Fitting: pass {passes + 1}, about {left:.2g} nats to gain")
        # Far from the optimum at this decay, the profile's slope means little.
        settled = inner < max(1.0, 0.01 * len(objective.events)) and lengths.min() > 0.2
        shift = _decay_step(point, limits, reach) if limits and settled else 0.0
        trial = point.theta + lengths * (point.step + shift * point.response)
        np.maximum(trial, objective.lowest, out=trial)
        if not objective.signed:
            # A baseline keeps every intensity above zero, so it only vanishes at the last.
            cautious = (point.gains > 0.1) | (abs(shift) > 0.05)
            trial[:, 0] = np.maximum(trial[:, 0], 0.1 * cautious * point.theta[:, 0])
        after = _evaluate(objective, trial, point.log_decay + shift, learn, point)
        with np.errstate(invalid="ignore"):
            worse = ~(after.values >= point.values - 1e-14 * np.abs(point.values) - 1e-10)
        if shift == 0 or after.values.sum() >= value - 1e-14 * np.abs(point.values).sum() - 1e-9:
            # At one decay the targets are independent, so each keeps its better point.
            worse &= shift == 0
            for new, old in zip(after[2:], point[2:], strict=True):
                new[worse] = old[worse]
            point, reach = after, min(max(2 * reach, 0.01), _LONGEST_DECAY_STEP)
            lengths[:, 0] = np.where(worse, lengths[:, 0] / 3, np.minimum(3 * lengths[:, 0], 1))
        else:
            reach = abs(shift) / 3
            lengths[worse] /= 2 if abs(shift) < 0.1 else 1
    return Solution(
        point.theta,
        point.log_decay,
        value,
        left,
        bool(left < tolerance and value > -np.inf),
        passes,
    )
