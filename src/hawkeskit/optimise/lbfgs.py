"""A first-order climb over non-negative parameters, for models too large for curvature.

L-BFGS runs on the parameters' square roots, which removes the bounds. Its first guess at the
curvature is the one that EM implies, so it starts as EM does and then outruns it.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats
from hawkeskit.loops.compiling.jit import compiled

_MEMORY = 8
_WINDOW = 20


class Slopes(NamedTuple):
    """A log-likelihood whose gradient in theta is `level - cost`, both parts non-negative.

    `slope` is its derivative in each shape parameter, and `triggered` the expected number of events
    that the shape parameter bears on, which is about the curvature there.
    """

    value: float
    level: Floats
    cost: Floats
    slope: Floats
    triggered: Floats


@compiled
def _dot(a: Array, b: Floats) -> float:
    total = 0.0
    for k in range(a.size):
        total += a[k] * b[k]
    return total


@compiled
def _add(target: Floats, scale: float, source: Array) -> None:
    for k in range(target.size):
        target[k] += scale * source[k]


@compiled
def _in_roots(roots: Floats, level: Floats, cost: Floats, gradient: Floats, scale: Floats) -> None:
    for k in range(level.size):
        gradient[k] = 2 * roots[k] * (level[k] - cost[k])
        total = level[k] + cost[k]
        scale[k] = 0.5 / total if total > 1e-200 and roots[k] != 0 else 0.0


class Ascent:
    """A climb that can be paused, so that several starts can race. Zeros in theta stay zero.

    The shape parameters move within `limits`, as `Problem.limits` gives them.
    """

    def __init__(
        self,
        evaluate: Callable[[Floats, Floats], Slopes],
        theta: Floats,
        shape_params: Floats,
        limits: Floats | None = None,
    ) -> None:
        self._evaluate = evaluate
        self._shape = theta.shape
        self._size = theta.size
        self._limits = np.array([shape_params, shape_params])
        if limits is not None:
            self._limits = np.where(np.isnan(limits), shape_params, limits)
        self._pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
        self._stalled = False
        self.passes = 0
        self._at = np.append(np.sqrt(theta), shape_params)
        value, self._gradient, self._scale = self._look(self._at)
        self._values = [value]

    @property
    def theta(self) -> Floats:
        return self._at[: self._size].reshape(self._shape) ** 2

    @property
    def shape_params(self) -> Floats:
        return self._at[self._size :].copy()

    @property
    def value(self) -> float:
        return self._values[-1]

    @property
    def recent_gain(self) -> float:
        """The gain of the last 20 steps, which stands in for the gain that is left. Where no step
        could be found, it is what the slope still promises."""
        if self._stalled:
            promised = _dot(self._gradient, self._gradient * self._scale)
            return promised if np.isfinite(promised + self.value) else np.inf
        return self.value - self._values[-_WINDOW - 1] if len(self._values) > _WINDOW else np.inf

    def _look(self, at: Floats) -> tuple[float, Floats, Floats]:
        self.passes += 1
        size, shape_params = self._size, at[self._size :].copy()
        found = self._evaluate(at[:size].reshape(self._shape) ** 2, shape_params)
        gradient, scale = np.empty((2, at.size))
        _in_roots(at, found.level.ravel(), found.cost.flatten(), gradient, scale)
        free = np.where(
            found.slope > 0, shape_params < self._limits[1], shape_params > self._limits[0]
        )
        gradient[size:] = np.where(free, found.slope, 0.0)
        scale[size:] = np.where(free, 1 / (found.triggered + abs(found.slope) + 1e-9), 0.0)
        return found.value, gradient, scale

    def _direction(self) -> Floats:
        direction = self._gradient.copy()
        weights = []
        for move, change, product in reversed(self._pairs):
            weights.append(_dot(move, direction) / product)
            _add(direction, -weights[-1], change)
        direction *= self._scale
        if self._pairs:
            _, change, product = self._pairs[-1]
            direction *= product / max(_dot(change, change * self._scale), 1e-300)
        for (move, change, product), weight in zip(self._pairs, reversed(weights), strict=True):
            _add(direction, weight - _dot(change, direction) / product, move)
        return direction

    def step(self) -> None:
        direction = self._direction()
        direction /= max(1.0, 2 * abs(direction[self._size :]).max(initial=0.0))
        rise = _dot(self._gradient, direction)
        for _ in range(4 if self._pairs else 20):
            at = self._at + direction
            at[self._size :] = np.clip(at[self._size :], *self._limits)
            value, gradient, scale = self._look(at)
            if value > self.value + 1e-4 * max(rise, 0.0) and np.isfinite(gradient.sum()):
                break
            direction /= 4
            rise /= 4
        else:
            self._stalled = not self._pairs
            self._pairs.clear()
            return
        move = at - self._at
        change = self._gradient - gradient
        if (product := _dot(move, change)) > 0:
            self._pairs.append((move, change, product))
        self._at = at
        self._gradient = gradient
        self._scale = scale
        self._values.append(value)

    def run(
        self, passes: int, tolerance: float, report: Callable[[Ascent], None] | None = None
    ) -> Ascent:
        """Climb until `passes` have been made in all, `recent_gain` is under `tolerance`, or no
        step can be found."""
        while self.passes < passes and not self._stalled and self.recent_gain >= tolerance:
            if report is not None:
                report(self)
            self.step()
        return self

    def rest(self) -> Ascent:
        """Free the memory of past steps while another start runs."""
        self._pairs.clear()
        return self
