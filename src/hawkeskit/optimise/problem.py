"""What is to be maximised, apart from the kernel: the events, and what is known or penalised."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.engines.engine import NUMBA, Engine
from hawkeskit.parts.baselines.whole import Baseline
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.layout import Layout
from hawkeskit.parts.marks.rules import Marks
from hawkeskit.parts.marks.weigher import Weigher
from hawkeskit.parts.penalties import Penalty
from hawkeskit.sources.source import Source

# In the units of `Weigher`, in which the marks span 8: the weights differ by at most e^32.
MARKS_LIMIT = 4.0


def tolerance_for(n_types: int, size: int) -> float:
    """In nats. Small fits go on to many digits, since another pass costs them nothing."""
    return min(1e-7 * n_types**2 + 1e-15 * size * size, 2e-3)


class Weighed(NamedTuple):
    """The events at one exponent of the marks; and the variance of each type's sensitivities, if
    those were asked for."""

    source: Source
    variances: Floats | None = None


@dataclass(eq=False)
class Problem:
    """`levels` (types, levels) and `branching` (terms or 1, types, types) hold the known values,
    with NaN for the rest.

    A solver's shape parameters are the kernel's and then, if there are marks, their exponents.
    """

    source: Source
    schedule: Baseline = field(default_factory=Baseline)
    weigher: Weigher | None = None
    levels: Floats | None = None
    branching: Floats | None = None
    penalty: Penalty | None = None
    engine: Engine = NUMBA
    # The nats that may be left, where a rough fit will do.
    slack: float = 0.0
    # The latest of `weighed`, by its arguments.
    _weighed: dict[tuple[bytes, bool], Weighed] = field(default_factory=dict, init=False)

    @property
    def n_types(self) -> int:
        return self.source.counts.size

    @property
    def rates(self) -> Floats:
        """Each type's mean rate, with an event for a type that has none."""
        return np.maximum(self.source.counts, 1) / (self.source.duration or 1.0)

    @cached_property
    def layout(self) -> Layout:
        """With one term."""
        return Layout(self.source.costs.size, self.n_types)

    @property
    def learns_marks(self) -> bool:
        return self.weigher is not None and bool(np.isnan(self.weigher.shape_params[0]))

    @property
    def n_mark_params(self) -> int:
        return 0 if self.weigher is None else self.weigher.shape_params.size

    @property
    def tolerance(self) -> float:
        return max(tolerance_for(self.n_types, self.source.size), self.slack)

    @cached_property
    def decay_range(self) -> tuple[float, float]:
        """log(decay) from the longest sequence to the least interval, beyond which no kernel
        gains."""
        least, longest = self.source.least_interval, self.source.span
        least = min(max(least, 1e-18 * longest), longest / 2)
        return -float(np.log(longest)), -float(np.log(least))

    def without_excitation(self) -> Problem:
        nothing = np.zeros((1, self.n_types, self.n_types))
        return replace(self, weigher=None, branching=nothing)

    def shape_params(self, own: Floats | list[float], before: Floats | None = None) -> Floats:
        """The kernel's shape parameters, then the marks': as in an earlier fit's shape parameters,
        or at their start."""
        if self.weigher is None:
            return np.array(own, dtype=np.float64)
        start = np.nan_to_num(self.weigher.shape_params)
        return np.append(own, start if before is None else self.mark_params(before))

    def own_shape_params(self, shape_params: Floats) -> Floats:
        return shape_params[: shape_params.size - self.n_mark_params]

    def limits(
        self, kernel: Delay, low: Floats | float, high: Floats | float, marks: bool = True
    ) -> Floats:
        """The range of each shape parameter, shape (2, shape parameters), with NaN for one that is
        held."""
        unknown = np.isnan(kernel.shape_params())
        limits = np.array([np.where(unknown, low, np.nan), np.where(unknown, high, np.nan)])
        if self.weigher is None:
            return limits
        reach = MARKS_LIMIT if marks and self.learns_marks else np.nan
        return np.hstack([limits, np.tile([[-reach], [reach]], self.n_mark_params)])

    def mark_params(self, shape_params: Floats) -> Floats:
        return shape_params[shape_params.size - self.n_mark_params :]

    def mark_param(self, shape_params: Floats) -> float:
        """For a search, which takes one exponent for all types."""
        return 0.0 if self.weigher is None else float(shape_params[-1])

    def shape_params_of(self, kernel: Delay, marks: Marks | None) -> Floats:
        """Those of a model's parts."""
        if self.weigher is None or marks is None or not self.learns_marks:
            return self.shape_params(kernel.shape_params())
        exponents = np.resize(marks.exponents, self.n_mark_params)
        return np.append(kernel.shape_params(), exponents * self.weigher.unit)

    def range_around(self, kernel: Delay, shape_params: Floats) -> tuple[Floats, Floats]:
        """The kernel's own `limits`, widened to hold these. One range for all holds them all."""
        low, high = kernel.limits(*self.decay_range)
        own = self.own_shape_params(shape_params)
        if low.size == 1:
            return np.minimum(low, own.min()), np.maximum(high, own.max())
        return np.minimum(low, own), np.maximum(high, own)

    def limits_around(self, kernel: Delay, shape_params: Floats, marks: bool = True) -> Floats:
        return self.limits(kernel, *self.range_around(kernel, shape_params), marks)

    def weighed(self, shape_params: Floats, sensitive: bool = False) -> Weighed:
        if self.weigher is None:
            return Weighed(self.source)
        own = self.mark_params(shape_params).copy()
        key = own.tobytes(), sensitive
        if (found := self._weighed.get(key)) is None:
            self._weighed.clear()
            norms = self.weigher.norms(own)
            source = self.source.weighed(partial(self.weigher.weights, own, norms, sensitive))
            found = self._weighed[key] = Weighed(source, norms[2] if sensitive else None)
        return found

    def paid(self, theta: Floats) -> Floats | float:
        """The penalty on each row."""
        return (
            self.penalty.value(theta[:, self.layout.block(self.penalty.block)])
            if self.penalty
            else 0.0
        )

    def held(self, terms: int) -> Floats | None:
        """Theta's known values. On the way to a kernel of other terms, only zeros are known."""
        if self.levels is None and self.branching is None:
            return None
        count, known = self.n_types, np.full((terms, self.n_types, self.n_types), np.nan)
        if self.branching is not None:
            same = len(self.branching) == terms
            known[:] = self.branching if same else np.where(self.allowed, np.nan, 0.0)
        levels = (
            np.full((count, self.layout.n_levels), np.nan) if self.levels is None else self.levels
        )
        return self.layout.joined(levels, known)

    @cached_property
    def allowed(self) -> Floats:
        """1 for each pair that is not known to have no link."""
        if self.branching is None:
            return np.broadcast_to(1.0, (self.n_types, self.n_types))
        return (self.branching != 0).any(axis=0).astype(np.float64)

    @property
    def allows_edges(self) -> bool:
        return self.branching is None or bool(self.allowed.any())

    def poisson(self, terms: int = 1) -> Floats:
        """Theta for each type's mean rate, with no excitation."""
        theta = np.zeros((self.n_types, self.layout.with_terms(terms).size))
        theta[:, self.layout.levels] = self.schedule.flat(self.source.counts / self.source.duration)
        return theta

    def diffuse(self, terms: int = 1, share: float = 0.7) -> Floats:
        """Theta for this share of each type's events being triggered, by all types alike."""
        theta = self.poisson(terms) * (1 - share)
        each = share * self.source.counts / max(self.source.size, 1) / terms
        theta[:, self.layout.branching] = each[:, None]
        return theta
