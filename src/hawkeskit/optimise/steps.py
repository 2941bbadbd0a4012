"""Newton's step for every target at once. The shape parameters join in by a Schur complement."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.loops.compiling.jit import compiled, inline
from hawkeskit.loops.linear.sums import Columns
from hawkeskit.optimise.objective import Local, Objective
from hawkeskit.optimise.quadratic import ALL_COLUMNS, bounded_step, choose_columns
from hawkeskit.optimise.settings import SETTINGS
from hawkeskit.work import in_order

# The gradient that stands for "may not move".
_PINNED = -1e150
# An entry whose gradient is this many times its cost is far below its best.
_STARVED = 2.0


class _Rows(NamedTuple):
    """By target. `step + shift @ response` is the best move for a shift of the shape parameters,
    and `slopes` and `curvatures` are those of the profile likelihood in them."""

    theta: Floats
    values: Floats
    gradient: Floats
    step: Floats
    response: Floats
    gains: Floats
    slopes: Floats
    curvatures: Floats


class Point(NamedTuple):
    """`kept` holds the batches with their Gram matrices, unless those are too large to keep."""

    shape_params: Floats
    cost: Floats
    rows: _Rows
    columns: Columns
    kept: list[Local]


def _columns(
    objective: Objective, theta: Floats, shape_params: Floats, before: Point | None
) -> Columns:
    edges, width = objective.layout.branching, objective.layout.places.size
    columns = Columns.every(len(theta), width)
    if objective.signed or width < ALL_COLUMNS:
        return columns
    if before is None:
        local = objective.first_order(theta, shape_params)
    gradient, cost = (before.rows.gradient, before.cost) if before else (local.gradient, local.cost)
    free = theta if objective.held is None else np.where(np.isnan(objective.held), theta, 0.0)
    for b, index in enumerate(columns.chosen):
        columns.width[b] = choose_columns(free[b, edges], gradient[b, edges], cost[edges], 0, index)
    return columns


@inline
def _leap(gradient: float, curvature: float, cost: float, move: float) -> tuple[float, float]:
    """A longer move for an entry whose events have far too little intensity, which Newton's steps
    would only double; and what that adds to the gain.

    By Jensen's inequality, it gains at least as much as if so many `events` bore on it alike.
    """
    level = gradient + cost
    events, share = level**2 / curvature, min(move * curvature / gradient, 1.0)
    gain = events * (np.log(level / cost) - gradient / level) - gradient**2 / curvature / 2
    return max(move, share * gradient / curvature * level / cost), share * gain


@compiled
def _solve_rows(
    local: tuple[Floats, ...],
    columns: Columns,
    lowest: Floats,
    counts: Ints,
    linear: bool,
    first: int,
    low: int,
    high: int,
    out: _Rows,
) -> None:
    """For rows [low, high) of a batch that begins at `first`. `out` holds their gradients."""
    slope, grams, cross, bend, cost = local
    n_shape, n_levels = slope.shape[1], cost.size - cross.shape[2]
    for b in range(low, high):
        i, gram = first + b, grams[b]
        width = n_levels + columns.width[i]
        trace = 0.0
        for a in range(width + n_shape):
            trace += gram[a, a]
        if not np.isfinite(out.values[i] + trace):
            out.values[i] = -np.inf
            continue
        index = np.empty(width, np.int64)
        left_out = np.zeros(cost.size) + 1
        gradient, room, move = np.empty(width), np.empty(width), np.empty(width)
        coupling, responses = np.empty((n_shape, width)), np.empty((n_shape, width))
        for a in range(width):
            index[a] = f = a if a < n_levels else n_levels + columns.chosen[i, a - n_levels]
            gradient[a], left_out[f] = out.gradient[i, f], 0.0
            room[a] = 0.0 if gradient[a] == _PINNED else lowest[f] - out.theta[i, f]
            for h in range(n_shape):
                own = cross[b, h, f - n_levels] if a >= n_levels else 0.0
                coupling[h, a] = responses[h, a] = gram[a, width + h] - own
        out.gains[i] = bounded_step(gram, width, gradient, room, move, responses)
        for h in range(n_shape):
            out.slopes[i, h] = slope[b, h]
            for a in range(width):
                out.response[i, h, index[a]] = responses[h, a]
                out.slopes[i, h] -= coupling[h, a] * move[a]
            for g in range(n_shape):
                curvature = gram[width + min(g, h), width + max(g, h)] - bend[b, h, g]
                for a in range(width):
                    curvature += coupling[h, a] * responses[g, a]
                out.curvatures[i, h, g] = curvature
        excess = 0.0
        for a in range(width):
            out.step[i, index[a]] = move[a]
            if linear and move[a] > 0 and gradient[a] > _STARVED * cost[index[a]] > 1e-100:
                leap, more = _leap(gradient[a], gram[a, a], cost[index[a]], move[a])
                out.step[i, index[a]] = leap
                out.gains[i] += more
        for f in range(cost.size):
            excess = max(excess, left_out[f] * out.gradient[i, f] / max(cost[f], 1e-100))
        # By duality, columns left out can add no more than this.
        out.gains[i] += min(counts[i] * excess, 0.1)


def _with_old_curvature(
    objective: Objective, theta: Floats, shape_params: Floats, learn: Array, before: Point
) -> Iterator[Local]:
    _, *fields, cost = objective.first_order(theta, shape_params, learn)
    for old in before.kept:
        own = (part[old.rows.start : old.rows.stop] for part in fields)
        yield Local(old.rows, *own, cost)._replace(gram=old.gram)  # type: ignore[call-arg]


def evaluate(
    objective: Objective,
    theta: Floats,
    shape_params: Floats,
    learn: Array,
    before: Point | None,
    near: bool = False,
) -> Point:
    """If the point `before` is `near`, its Gram matrices serve again, which halves the pass."""
    count, size = theta.shape
    moving = np.count_nonzero(learn)
    kept = []
    if near and before is not None and before.kept:
        columns = before.columns
        batches = _with_old_curvature(objective, theta, shape_params, learn, before)
    else:
        columns = _columns(objective, theta, shape_params, before)
        batches = objective(theta, shape_params, columns, learn)
    shapes = (), (size,), (size,), (moving, size), (), (moving,), (moving, moving)
    rows = _Rows(theta, *(np.zeros((count, *shape)) for shape in shapes))
    keep = not objective.signed and objective.counts.sum() > SETTINGS.reuse_events
    keep &= columns.width.max() > SETTINGS.reuse_width
    keep &= (
        count * (int(columns.width.max()) + objective.layout.n_levels) ** 2 < SETTINGS.reuse_entries
    )

    def solve(task: tuple[Local, int, int]) -> None:
        local, low, high = task
        model = columns, objective.lowest, objective.counts.copy(), not objective.signed
        _solve_rows(local[3:], *model, local.rows.start, low, high, rows)

    for local in batches:
        own, count, width = slice(local.rows.start, local.rows.stop), *local.gram.shape[:2]
        rows.values[own], rows.gradient[own] = local.value, local.gradient
        if objective.held is not None:
            rows.gradient[own][~np.isnan(objective.held[own])] = _PINNED
        tasks = (
            [(local, b, b + 1) for b in range(count)]
            if width > SETTINGS.wide_row
            else [(local, 0, count)]
        )
        list(in_order(solve, tasks))
        kept += [local] if keep else []
    return Point(shape_params, local.cost, rows, columns, kept)


def profile_step(slope: Floats, curvature: Floats, room: Floats, reach: float) -> Floats:
    """The Newton step on the profile likelihood, or a stride uphill where that is not concave.

    `room` is how far each shape parameter may fall and rise.
    """
    if slope.size == 1:
        shift = slope[0] / max(curvature[0, 0], abs(slope[0]) / reach, 1e-300)
        return np.array([min(max(shift, room[0, 0]), room[1, 0])])
    # The decay of a pair that has no branching bears on nothing.
    shift, free = np.zeros(slope.size), (slope != 0) | curvature.any(axis=0)
    while free.any():
        sizes, axes = np.linalg.eigh(curvature[np.ix_(free, free)])
        along = (slope - curvature @ shift)[free] @ axes
        shift[free] = axes @ (along / np.maximum(np.maximum(sizes, abs(along) / reach), 1e-300))
        if not (over := (shift < room[0]) | (shift > room[1])).any():
            break
        # Those that meet a limit stop there, and the others are solved for again.
        free &= ~over
        shift = np.where(free, 0.0, np.clip(shift, *room))
    return shift


def _response(objective: Objective, point: Point, theta: Floats, shift: Floats) -> Floats:
    """To a shift of the shape parameters. Columns that are nearly alike trade large amounts, which
    cancel only until one of them meets zero, so a row that would pass zero by much stops there."""
    move = np.einsum("h,bhf->bf", shift, point.rows.response)
    if objective.signed:
        return move
    beyond = np.maximum(-move - theta, 0.0) * point.cost
    serious = beyond > SETTINGS.overshoot * np.sqrt(objective.counts)[:, None]
    if not serious.any():
        return move
    shares = np.divide(theta, -move, out=np.ones_like(move), where=serious & (move < 0))
    return move * np.clip(shares.min(axis=1, keepdims=True), 0.0, 1.0)


def stepped(objective: Objective, point: Point, lengths: Floats, shift: Floats) -> Floats:
    rows = point.rows
    trial = rows.theta + lengths * rows.step
    if shift.any():
        trial += _response(objective, point, trial, shift)
    np.maximum(trial, np.minimum(objective.lowest, rows.theta), out=trial)
    if not objective.signed:
        far = abs(shift).max(initial=0.0) > SETTINGS.cautious_stride
        kept = SETTINGS.kept_baseline * ((rows.gains > SETTINGS.cautious_nats) | far)[:, None]
        levels = objective.layout.levels
        np.maximum(trial[:, levels], kept * rows.theta[:, levels], out=trial[:, levels])
    return trial


def at_fixed_shape(
    objective: Objective, point: Point, learn: Array, lengths: Floats, near: bool = False
) -> Point:
    """One step. The targets are independent here, so each keeps its better point, and has its own
    entry of `lengths` shortened or restored."""
    rows = point.rows
    trial = stepped(objective, point, lengths, np.zeros(rows.slopes.shape[1]))
    after = evaluate(objective, trial, point.shape_params, learn, point, near)
    worse = ~(after.rows.values >= rows.values - 1e-14 * np.abs(rows.values) - 1e-10)
    for new, old in zip(after.rows, rows, strict=True) if worse.any() else ():
        new[worse] = old[worse]
    lengths[:, 0] = np.where(
        worse, lengths[:, 0] / SETTINGS.retreat, np.minimum(SETTINGS.retreat * lengths[:, 0], 1)
    )
    return after
