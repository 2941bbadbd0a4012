"""Newton's method for every target at once, with the dials joined in by a Schur complement."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.engines.compiled import kernel
from hawkeskit.engines.dense import Columns
from hawkeskit.solvers.objective import LinkObjective, Local, Objective
from hawkeskit.solvers.quadratic import ALL_COLUMNS, bounded_step, choose_columns
from hawkeskit.work import announce, in_order

_MAX_PASSES = 200
_LONGEST_DIAL_STEP = 0.7
_CORRECTIONS = 4
# A step that promises fewer nats than this may fail through rounding alone.
_ROUNDING = 2e-3
# In standard deviations of a type's count.
_OVERSHOOT = 0.01
_KEPT_ENTRIES = 1 << 23
# The gradient that stands for "may not move".
_PINNED = -1e150


class Solution(NamedTuple):
    """`gain_left` estimates, in nats, how far `value` is below the maximum.
    `by_target`, where known, estimates each target's share of the maximum at these dials."""

    theta: Floats
    dials: Floats
    value: float
    gain_left: float
    converged: bool
    passes: int
    by_target: Floats | None = None


class _Rows(NamedTuple):
    """By target. `step + shift @ response` is the best move for a shift of the dials, and `slopes`
    and `curvatures` are those of the profile likelihood in them."""

    theta: Floats
    values: Floats
    gradient: Floats
    step: Floats
    response: Floats
    gains: Floats
    slopes: Floats
    curvatures: Floats


class _Point(NamedTuple):
    """`kept` holds the batches with their Gram matrices, unless those are too large to keep."""

    dials: Floats
    cost: Floats
    rows: _Rows
    columns: Columns
    kept: list[Local]


def _columns(objective: Objective, theta: Floats, dials: Floats, before: _Point | None) -> Columns:
    corner = objective.problem.columns
    columns = Columns.every(len(theta), theta.shape[1] - corner)
    if objective.signed or theta.shape[1] - corner < ALL_COLUMNS:
        return columns
    if before is None:
        local = objective.first_order(theta, dials)
    gradient, cost = (before.rows.gradient, before.cost) if before else (local.gradient, local.cost)
    free = theta if objective.held is None else np.where(np.isnan(objective.held), theta, 0.0)
    for b, index in enumerate(columns.chosen):
        columns.width[b] = choose_columns(
            free[b, corner:], gradient[b, corner:], cost[corner:], 0, index
        )
    return columns


@kernel
def _solve_rows(
    local: tuple[Floats, ...],
    columns: Columns,
    lowest: Floats,
    counts: Ints,
    first: int,
    low: int,
    high: int,
    out: _Rows,
) -> None:
    """For rows [low, high) of a batch that begins at `first`. `out` holds their gradients."""
    slope, grams, cross, bend, cost = local
    dials, corner = slope.shape[1], cost.size - cross.shape[2]
    for b in range(low, high):
        i, gram = first + b, grams[b]
        width, trace = corner + columns.width[i], 0.0
        for a in range(width + dials):
            trace += gram[a, a]
        if not np.isfinite(out.values[i] + trace):
            out.values[i] = -np.inf
            continue
        index, left_out = np.empty(width, np.int64), np.zeros(cost.size) + 1
        gradient, room, move = np.empty(width), np.empty(width), np.empty(width)
        coupling, responses = np.empty((dials, width)), np.empty((dials, width))
        for a in range(width):
            index[a] = f = a if a < corner else corner + columns.chosen[i, a - corner]
            gradient[a], left_out[f] = out.gradient[i, f], 0.0
            room[a] = 0.0 if gradient[a] == _PINNED else lowest[f] - out.theta[i, f]
            for h in range(dials):
                own = cross[b, h, f - corner] if a >= corner else 0.0
                coupling[h, a] = responses[h, a] = gram[a, width + h] - own
        out.gains[i] = bounded_step(gram, width, gradient, room, move, responses)
        for h in range(dials):
            out.slopes[i, h] = slope[b, h]
            for a in range(width):
                out.response[i, h, index[a]] = responses[h, a]
                out.slopes[i, h] -= coupling[h, a] * move[a]
            for g in range(dials):
                curvature = gram[width + min(g, h), width + max(g, h)] - bend[b, h, g]
                for a in range(width):
                    curvature += coupling[h, a] * responses[g, a]
                out.curvatures[i, h, g] = curvature
        excess = 0.0
        for a in range(width):
            out.step[i, index[a]] = move[a]
        for f in range(cost.size):
            excess = max(excess, left_out[f] * out.gradient[i, f] / max(cost[f], 1e-100))
        # By duality, columns left out can add no more than this.
        out.gains[i] += min(counts[i] * excess, 0.1)


def _with_old_curvature(
    objective: Objective, theta: Floats, dials: Floats, learn: Array, before: _Point
) -> Iterator[Local]:
    _, *fields, cost = objective.first_order(theta, dials, learn)
    for old in before.kept:
        own = (part[old.rows.start : old.rows.stop] for part in fields)
        yield Local(old.rows, *own, cost)._replace(gram=old.gram)  # type: ignore[call-arg]


def _evaluate(
    objective: Objective,
    theta: Floats,
    dials: Floats,
    learn: Array,
    before: _Point | None,
    near: bool = False,
) -> _Point:
    """If the point `before` is `near`, its Gram matrices serve again, which halves the pass."""
    (count, size), moving, kept = theta.shape, np.count_nonzero(learn), []
    if near and before is not None and before.kept:
        columns = before.columns
        batches = _with_old_curvature(objective, theta, dials, learn, before)
    else:
        columns = _columns(objective, theta, dials, before)
        batches = objective(theta, dials, columns, learn)
    shapes = (), (size,), (size,), (moving, size), (), (moving,), (moving, moving)
    rows = _Rows(theta, *(np.zeros((count, *shape)) for shape in shapes))
    keep = not objective.signed and objective.counts.sum() > 50_000
    keep &= count * (int(columns.width.max()) + objective.problem.columns) ** 2 < _KEPT_ENTRIES

    def solve(task: tuple[Local, int, int]) -> None:
        local, low, high = task
        model = columns, objective.lowest, objective.counts
        _solve_rows(local[3:], *model, local.rows.start, low, high, rows)

    for local in batches:
        own, count, width = slice(local.rows.start, local.rows.stop), *local.gram.shape[:2]
        rows.values[own], rows.gradient[own] = local.value, local.gradient
        if objective.held is not None:
            rows.gradient[own][~np.isnan(objective.held[own])] = _PINNED
        tasks = [(local, b, b + 1) for b in range(count)] if width > 150 else [(local, 0, count)]
        list(in_order(solve, tasks))
        kept += [local] if keep else []
    return _Point(dials, local.cost, rows, columns, kept)


def _dial_step(slope: Floats, curvature: Floats, room: Floats, reach: float) -> Floats:
    """The Newton step on the profile likelihood, or a stride uphill where that is not concave.

    `room` is how far each dial may fall and rise.
    """
    if slope.size == 1:
        shift = slope[0] / max(curvature[0, 0], abs(slope[0]) / reach, 1e-300)
        return np.array([min(max(shift, room[0, 0]), room[1, 0])])
    shift, free = np.zeros(slope.size), np.ones(slope.size, bool)
    while free.any():
        sizes, axes = np.linalg.eigh(curvature[np.ix_(free, free)])
        along = (slope - curvature @ shift)[free] @ axes
        shift[free] = axes @ (along / np.maximum(np.maximum(sizes, abs(along) / reach), 1e-300))
        if not (over := (shift < room[0]) | (shift > room[1])).any():
            break
        # Dials that meet a limit stop there, and the others are solved for again.
        free &= ~over
        shift = np.where(free, 0.0, np.clip(shift, *room))
    return shift


def _response(objective: Objective, point: _Point, theta: Floats, shift: Floats) -> Floats:
    """To a shift of the dials. Columns that are nearly alike trade large amounts, which cancel
    only until one of them meets zero, so a row that would pass zero by much stops there."""
    move = np.einsum("h,bhf->bf", shift, point.rows.response)
    if objective.signed:
        return move
    beyond = np.maximum(-move - theta, 0.0) * point.cost
    serious = beyond > _OVERSHOOT * np.sqrt(objective.counts)[:, None]
    if not serious.any():
        return move
    shares = np.divide(theta, -move, out=np.ones_like(move), where=serious & (move < 0))
    return move * np.clip(shares.min(axis=1, keepdims=True), 0.0, 1.0)


def _stepped(objective: Objective, point: _Point, lengths: Floats, shift: Floats) -> Floats:
    rows = point.rows
    trial = rows.theta + lengths * rows.step
    if shift.any():
        trial += _response(objective, point, trial, shift)
    np.maximum(trial, np.minimum(objective.lowest, rows.theta), out=trial)
    if not objective.signed:
        # A baseline keeps every intensity above zero, so it only vanishes at the last.
        corner, far = objective.problem.columns, abs(shift).max(initial=0.0) > 0.05
        cautious = 0.1 * ((rows.gains > 0.1) | far)[:, None]
        np.maximum(trial[:, :corner], cautious * rows.theta[:, :corner], out=trial[:, :corner])
    return trial


def _at_fixed_dials(
    objective: Objective, point: _Point, learn: Array, lengths: Floats, near: bool = False
) -> _Point:
    """One step. The targets are independent here, so each keeps its better point, and has its own
    entry of `lengths` shortened or restored."""
    rows = point.rows
    trial = _stepped(objective, point, lengths, np.zeros(rows.slopes.shape[1]))
    after = _evaluate(objective, trial, point.dials, learn, point, near)
    worse = ~(after.rows.values >= rows.values - 1e-14 * np.abs(rows.values) - 1e-10)
    for new, old in zip(after.rows, rows, strict=True) if worse.any() else ():
        new[worse] = old[worse]
    lengths[:, 0] = np.where(worse, lengths[:, 0] / 3, np.minimum(3 * lengths[:, 0], 1))
    return after


def _stragglers(gains: Floats, left: float) -> Ints:
    """The few rows that have most of what is left to gain, and are worth passes of their own."""
    behind = np.flatnonzero(gains > 0.01 * gains.max())
    worth = gains.max() > 0.5 and gains.sum() > left / 2 and 4 * behind.size <= gains.size
    return behind if worth else behind[:0]


def maximise(
    objective: Objective,
    theta: Floats,
    dials: Floats,
    limits: Floats | None,
    tolerance: float,
    rival: float = -np.inf,
    max_passes: int | None = None,
) -> Solution:
    """Climb from a start until under `tolerance` nats are left.

    The dials move within `limits`, as `Problem.limits` gives them. The climb is given up once it
    clearly cannot reach the value `rival`.
    """
    learn = np.zeros(dials.size, bool) if limits is None else ~np.isnan(limits[0])
    bounds = np.empty((2, 0)) if limits is None else limits[:, learn]
    point, passes = _evaluate(objective, objective.feasible(theta), dials, learn, None), 1
    lengths, reach = np.ones((len(theta), 1)), _LONGEST_DIAL_STEP
    max_passes, far = max_passes or _MAX_PASSES, max(1.0, 0.01 * float(objective.counts.sum()))
    was_left, near = np.inf, False
    while True:
        rows, room = point.rows, bounds - point.dials[learn]
        value, inner = float(rows.values.sum()), float(rows.gains.sum())
        if value == -np.inf:  # an impossible event leaves no slope to follow
            return Solution(rows.theta, point.dials, value, np.inf, False, passes, rows.values)
        profile = rows.slopes.sum(axis=0), rows.curvatures.sum(axis=0), room
        shift, stuck = _dial_step(*profile, _LONGEST_DIAL_STEP), reach <= 1e-7
        promised = float(shift @ (profile[0] - profile[1] @ shift / 2))
        if stuck and not objective.signed and promised > _ROUNDING:
            return Solution(
                rows.theta, point.dials, value, inner + promised, False, passes, rows.values
            )
        # Under a link, steps also fail on a corner of the profile, which is a true maximum.
        shift *= not stuck
        left = inner + max(promised * (not stuck), 0.0)
        stride = float(abs(shift).max(initial=0.0))
        hopeless = passes > 1 and stride < 0.2 and value + 3 * left + 1 < rival
        if left < tolerance or hopeless or passes >= max_passes:
            converged = bool(left < tolerance)
            return Solution(
                rows.theta, point.dials, value, left, converged, passes, rows.values + rows.gains
            )
        passes += 1
        announce(f"Fitting: pass {passes}, about {left:.2g} nats to gain")
        if isinstance(objective, LinkObjective) and (behind := _stragglers(rows.gains, left)).size:
            theta, part = rows.theta.copy(), objective.only(behind)
            caught_up = maximise(part, theta[behind], point.dials, None, 0.05, max_passes=30)
            theta[behind], lengths[behind] = caught_up.theta, 1.0
            passes += caught_up.passes * behind.size // len(theta)
            point = _evaluate(objective, theta, point.dials, learn, point)
            continue
        # The curvature hardly changes over a short step of a climb that is closing in.
        stale = near and left * (left / was_left) ** 2 > tolerance
        near = stride < 0.03 and left < was_left / 8 and bool(point.kept) and not stale
        near, was_left = near and bool((rows.gains <= 1e-3 * objective.counts).all()), left
        # Far from the optimum at these dials, the profile's slope means little.
        if stride == 0 or inner >= far or (lengths.min() < 1 and inner > 0.1 * left):
            point = _at_fixed_dials(objective, point, learn, lengths, near)
            continue
        shift = shift if reach == _LONGEST_DIAL_STEP else _dial_step(*profile, reach)
        moved, floor = point.dials.copy(), value - 1e-14 * np.abs(rows.values).sum() - 1e-9
        moved[learn] += shift
        after = _evaluate(
            objective, _stepped(objective, point, lengths, shift), moved, learn, point, near
        )
        own = np.ones(lengths.shape)
        # Correcting an overshoot can lead straight back here, so that has to gain in earnest.
        floor += 0.01 * inner * (after.rows.values.sum() < floor)
        # Theta's response to the dials is only linear, so a step that loses may need correcting.
        for _ in range(min(_CORRECTIONS, max_passes - passes)):
            if not 0 < floor - after.rows.values.sum() < after.rows.gains.sum():
                break
            after, passes = _at_fixed_dials(objective, after, learn, own), passes + 1
        if after.rows.values.sum() >= floor:
            point, lengths, reach = after, own, min(max(2 * reach, 0.01), _LONGEST_DIAL_STEP)
        else:
            reach = min(float(abs(shift).max()), reach) / 3
            if inner > 0.1 * left and passes < max_passes:  # the fault may be theta's own step
                point, passes = _at_fixed_dials(objective, point, learn, lengths), passes + 1
