"""One target's Newton step: the maximum of a concave quadratic over lower bounds."""

import math

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.loops.compiling.jit import compiled, helper, inline
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import WIDTH, load, store
from hawkeskit.loops.gram import add_four_rows, in_vectors
from hawkeskit.loops.recursion import clear

# Added to the diagonal, relatively, so that more sources than events is still solvable.
_RIDGE = 1e-11
# Up to this many entries, the curvature of all of them costs little.
ALL_COLUMNS = 48
# A factor of up to this many rows is made row by row.
_SMALL = 24


@inline
def _subtract(target: Floats, scale: float, source: Floats, low: int, high: int) -> None:
    whole = high - ((high - low) & (WIDTH - 1))
    for j in stride(low, whole, WIDTH):
        store(target, j, load(target, j) - load(source, j) * scale)
    for j in stride(whole, high, 1):
        target[j] -= scale * source[j]


@helper
def _factorise(hessian: Floats, free: Ints, count: int, factor: Floats) -> None:
    """The upper Cholesky factor of the free rows and columns.

    In a large one, what the rows so far take from the next four is summed at once.
    """
    step = factor.shape[1]
    taken = np.zeros((4 * (count > _SMALL), in_vectors(count)))
    for a in stride(0, count, 1):
        done = a - (a & 3) if count > _SMALL else 0
        for b in stride(0, count, 1):
            factor[a, b] = hessian[free[a], free[b]] if b >= a else 0.0
        if done == a > 0:
            clear(taken)
            add_four_rows(factor.reshape(factor.size), 0, a, step, a, count, taken, 0)
        if done:
            _subtract(factor[a], 1.0, taken[a - done], a, count)
        for p in stride(done, a, 1):
            _subtract(factor[a], factor[p, a], factor[p], a, count)
        pivot = math.sqrt(max(factor[a, a], _RIDGE * hessian[free[a], free[a]]))
        for b in stride(a + 1, count, 1):
            factor[a, b] /= pivot
        factor[a, a] = pivot


@helper
def _solve(factor: Floats, count: int, x: Floats) -> None:
    for a in range(count):
        x[a] /= factor[a, a]
        _subtract(x, x[a], factor[a], a + 1, count)
    for a in range(count - 1, -1, -1):
        known = 0.0
        for b in range(np.uint32(a + 1), np.uint32(count)):
            known += factor[a, b] * x[b]
        x[a] = (x[a] - known) / factor[a, a]


@helper
def _pin(factor: Floats, count: int, p: int) -> None:
    """Take variable p out of the factor, by rotating its row into the later ones."""
    for a in range(p):
        factor[a, p] = 0.0
    for a in range(p + 1, count):
        if factor[p, a] == 0:
            continue
        length = math.hypot(factor[a, a], factor[p, a])
        cosine, sine = factor[a, a] / length, factor[p, a] / length
        for b in range(np.uint32(a), np.uint32(count)):
            x, y = factor[a, b], factor[p, b]
            factor[a, b], factor[p, b] = cosine * x + sine * y, cosine * y - sine * x
        factor[p, a] = 0.0
    factor[p, p] = np.inf  # so that solving gives it 0


@compiled
def bounded_step(
    gram: Floats, width: int, gradient: Floats, lowest: Floats, step: Floats, coupling: Floats
) -> float:
    """Maximise gradient.d - d'Hd/2 over d >= lowest, and return the gain.

    H is the leading `width` rows of the upper triangle `gram`. Each row of `coupling` is a cross
    term with one parameter of the kernel, and is replaced by the change of d for each unit of
    that parameter. Coordinate sweeps guess which bounds hold; Cholesky solves finish exactly.
    """
    hessian, factor = np.empty((width, width)), np.empty((width, width))
    residual, move, free = np.empty(width), np.empty(width), np.empty(width, np.int64)
    for a in stride(0, width, 1):
        for b in stride(0, a, 1):
            hessian[a, b] = hessian[b, a] = gram[b, a]
        hessian[a, a] = gram[a, a] * (1 + _RIDGE)
        residual[a], step[a] = gradient[a], 0.0
    count = 0
    for _ in range(50):
        for _ in range(2 + min(width // 16, 10)):
            for a in stride(0, width, 1):
                if hessian[a, a] > 0:
                    moved = max(lowest[a], step[a] + residual[a] / hessian[a, a])
                else:
                    moved = lowest[a] if gradient[a] < 0 else 0.0
                if moved != step[a]:
                    _subtract(residual, moved - step[a], hessian[a], 0, width)
                    step[a] = moved
        count = 0
        for a in stride(0, width, 1):
            if step[a] > lowest[a] and hessian[a, a] > 0:
                free[count] = a
                count += 1
        _factorise(hessian, free, count, factor)
        remaining = 1.0
        for _ in range(count):
            for a in stride(0, count, 1):
                move[a] = remaining * residual[free[a]]
            _solve(factor, count, move)
            share, blocking = 1.0, -1
            for a in stride(0, count, 1):
                room = lowest[free[a]] - step[free[a]]
                if share * move[a] < room:
                    share, blocking = room / move[a], a
            for a in stride(0, count, 1):
                step[free[a]] = max(lowest[free[a]], step[free[a]] + share * move[a])
            if blocking < 0:
                break
            step[free[blocking]] = lowest[free[blocking]]
            _pin(factor, count, blocking)
            remaining *= 1 - share
        for a in stride(0, width, 1):
            residual[a] = gradient[a]
        for a in stride(0, width, 1):
            if step[a] != 0:
                _subtract(residual, step[a], hessian[a], 0, width)
        blocked = 0.0
        for a in stride(0, width, 1):
            if step[a] == lowest[a] and residual[a] > 0 and hessian[a, a] > 0:
                blocked += residual[a] ** 2 / hessian[a, a]
        gain = 0.0
        for a in stride(0, width, 1):
            gain += step[a] * (gradient[a] + residual[a]) / 2
        if blocked <= 1e-14 + 1e-5 * gain:
            break
    for h in stride(0, coupling.shape[0], 1):
        for a in stride(0, count, 1):
            move[a] = -coupling[h, free[a]]
        _solve(factor, count, move)
        for a in stride(0, width, 1):
            coupling[h, a] = 0.0
        for a in stride(0, count, 1):
            coupling[h, free[a]] = move[a]
    return gain


@compiled
def factorise_each(matrices: Floats, free: Array, factors: Floats) -> None:
    """Cholesky factors with which `solve_each` gives 0 for each entry that is not free."""
    size = free.shape[1]
    chosen = np.empty(size, np.int64)
    for n in range(len(free)):
        count = 0
        for a in stride(0, size, 1):
            chosen[count] = a
            count += free[n, a]
        _factorise(matrices[n], chosen, count, factors[n])


@compiled
def solve_each(factors: Floats, free: Array, vectors: Floats) -> None:
    """In place, for `vectors[n, k]` and each k."""
    size = free.shape[1]
    x = np.empty(size)
    for n in range(len(free)):
        for k in stride(0, vectors.shape[1], 1):
            count = 0
            for a in stride(0, size, 1):
                x[count] = vectors[n, k, a]
                count += free[n, a]
            _solve(factors[n], count, x)
            count = 0
            for a in stride(0, size, 1):
                vectors[n, k, a] = x[count] if free[n, a] else 0.0
                count += free[n, a]


@compiled
def choose_columns(theta: Floats, gradient: Floats, cost: Floats, always: int, index: Ints) -> int:
    """Fill `index` with the entries worth a step: the first `always`, those in use, and the most
    promising others.

    Most entries of a wide row stay at zero, and curvature costs the square of the width.
    """
    scores, finite = np.empty(theta.size), np.empty(theta.size)
    used = rising = rivals = 0
    low = high = 0.0
    for j in range(theta.size):
        level = gradient[j] + cost[j]
        if j < always or theta[j] != 0 or theta.size - always < ALL_COLUMNS:
            scores[j] = np.inf
            used += 1
        elif level > 1e-3 * cost[j]:
            scores[j] = gradient[j] / math.sqrt(level)
            finite[rivals] = scores[j]
            rising, rivals = rising + (scores[j] > 0), rivals + 1
            low, high = min(low, scores[j]), max(high, scores[j])
        else:
            scores[j] = -np.inf
    room = min(max(64, used), 2 * rising + 8)
    for _ in range(30 if rivals > room else 0):
        middle = (low + high) / 2
        count = 0
        for k in range(rivals):
            count += finite[k] >= middle
        low, high = (middle, high) if count >= room else (low, middle)
        if count == room:
            break
    width = 0
    for j in range(theta.size):
        if scores[j] >= low:
            index[width] = j
            width += 1
    return width
