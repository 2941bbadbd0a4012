"""Delay functions written in Python. With no recursion, they are summed event by event."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats, Ints, elementwise, positive
from hawkeskit.errors import InputError
from hawkeskit.parts.kernels.erlang import Exponential

_DELAYS = np.logspace(-12, 12, 24_001)


class Kernel:
    """Any function of the delay, negative values included. The branching multiplies it as given.

    Parameters
    ----------
    function
        Of a number or of an array of delays.
    envelope
        A non-increasing function that is at least `abs(function)` at every delay.
    support
        A delay beyond which the function counts as zero. Without an envelope, the bound is
        then a quarter above the largest value found at 8,000 delays.

    A value seen above its bound is an error, since the sample would be wrong.
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        envelope: Callable[[Any], Any] | None = None,
        support: float | None = None,
    ) -> None:
        if envelope is None and support is None:
            raise InputError("A kernel needs a non-increasing envelope or a finite support.")
        self.support = np.inf if support is None else positive("support", support)
        self._function = elementwise(function)
        self._envelope = None if envelope is None else elementwise(envelope)
        self._delays = _DELAYS
        if support is not None:
            spread = np.append(np.linspace(0, 1, 4001)[1:], np.logspace(-12, 0, 4000))
            self._delays = np.unique(spread) * self.support
        with np.errstate(all="ignore"):
            self._values = _where_defined(self._function, self._delays)
            self._ceiling = 1.25 * np.abs(self._values).max()
            bounds = _where_defined(self.bound, self._delays)
            self._require_finite_at_zero(bounds)
        if (rising := np.diff(bounds) > 1e-12 * bounds[:-1]).any():
            raise InputError(
                f"The envelope rises at delay {self._delays[1:][rising][0]:g}. It must not."
            )
        self._require_bounded(self._delays, self._values, bounds)
        # Beyond this, an event's trace is lost in rounding.
        matters = np.flatnonzero(bounds > 1e-20 * bounds[0])
        self.reach = self._delays[min(int(matters.max(initial=0)) + 1, self._delays.size - 1)]

    def _require_finite_at_zero(self, bounds: Floats) -> None:
        tops = np.abs(self._values) if self._envelope is None else bounds
        if not tops[0] <= 1.05 * tops[np.searchsorted(self._delays, 100 * self._delays[0])]:
            raise InputError(
                "The kernel, or its envelope, has no finite value at delay 0. "
                "Shift it, as in 1 / sqrt(delay + 0.001)."
            )

    def bound(self, delays: Floats) -> Floats:
        """What no value at this delay or later exceeds."""
        inside = delays <= self.support
        if self._envelope is None:
            return self._ceiling * inside
        return self._envelope(np.minimum(delays, self.support)) * inside

    def __call__(self, delays: Floats) -> Floats:
        values = self._function(np.minimum(delays, self.support)) * (delays <= self.support)
        self._require_bounded(delays, values, self.bound(delays))
        return values

    @staticmethod
    def _require_bounded(delays: Floats, values: Floats, bounds: Floats) -> None:
        if not (fine := np.abs(values) <= bounds * (1 + 1e-12) + 1e-290).all():
            delay, value, bound = (array[~fine][0] for array in (delays, values, bounds))
            raise InputError(
                f"The kernel is {value:g} at delay {delay:g}, beyond its bound of {bound:g}. "
                "Give an envelope that is at least the kernel's absolute value."
            )

    def mass(self, sign: float) -> float:
        """The integral of the part that has this sign, by the trapezoid rule."""
        return float(np.trapezoid(np.maximum(sign * self._values, 0.0), self._delays))

    def __repr__(self) -> str:
        return "Kernel(function)"


def _where_defined(function: Callable[[Floats], Floats], delays: Floats) -> Floats:
    """Far out, a formula may overflow on its way to zero."""
    try:
        values = function(delays)
        return np.where(np.isnan(values) & (delays > 100), 0.0, values)
    except OverflowError:
        half = delays.size // 2
        parts = [_where_defined(function, part) for part in (delays[:half], delays[half:]) if half]
        return np.concatenate(parts or [np.zeros(1)])


class PairKernels:
    """A kernel for each target and source. None means no link."""

    def __init__(self, kernels: Any, branching: Floats) -> None:
        count = len(branching)
        rows: Any = (
            [[kernels] * count] * count if isinstance(kernels, Kernel | Exponential) else kernels
        )
        if len(rows) != count or any(np.shape(row) != (count,) for row in rows):
            raise InputError(f"kernel must be {count} rows of {count}, with a row for each target.")
        self._branching = branching
        # Pairs that share a function are worked out in one call.
        self._shared: dict[Kernel, Floats] = {}
        made: dict[Any, Kernel] = {}
        for i, j in zip(*np.nonzero(branching), strict=True):
            if (given := rows[i][j]) is not None:
                kernel = made[given] = made.get(given) or _as_function(given)
                self._shared.setdefault(kernel, np.zeros((count, count)))[i, j] = branching[i, j]
        self.reach = max((kernel.reach for kernel in self._shared), default=0.0)

    def excitation(
        self, delays: Floats, types: Ints, weights: Floats, bound: bool = False
    ) -> Floats:
        """What these past events give each target now; or at most, from now on."""
        total = np.zeros(len(self._branching))
        for kernel, matrix in self._shared.items():
            near = (delays <= kernel.reach) & (np.abs(matrix).sum(axis=0) > 0)[types]
            if near.any():
                values = (kernel.bound if bound else kernel)(delays[near]) * weights[near]
                by_source = np.bincount(types[near], values, len(total))
                total += (np.abs(matrix) if bound else matrix) @ by_source
        return total

    def shares(self, target: int, delays: Floats, types: Ints) -> Floats:
        """What each of these past events gives one target now."""
        parts = (matrix[target, types] * kernel(delays) for kernel, matrix in self._shared.items())
        return sum(parts, np.zeros(delays.size)) if delays.size else delays

    @cached_property
    def positive_branching(self) -> Floats:
        """The integral of the positive part of each pair's function."""
        parts = [
            np.where(matrix > 0, matrix * kernel.mass(1), -matrix * kernel.mass(-1))
            for kernel, matrix in self._shared.items()
        ]
        return sum(parts, np.zeros_like(self._branching))


def _as_function(kernel: Any) -> Kernel:
    if isinstance(kernel, Exponential) and isinstance(decay := kernel.decay, float):

        def density(delays: Floats) -> Floats:
            return decay * np.exp(-decay * delays)

        return Kernel(density, density)
    if not isinstance(kernel, Kernel):
        raise InputError(f"{kernel!r} is not a kernel. Use hk.Kernel(function, envelope) or None.")
    return kernel
