"""What is to be maximised, apart from the kernel: the events, and what is known or penalised."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hawkeskit.arrays import Floats, frozen
from hawkeskit.engines.passes import Passes
from hawkeskit.parts.baselines.whole import Baseline
from hawkeskit.parts.kernels import Delay
from hawkeskit.parts.marks import Weigher

# In the units of `Weigher`, in which the marks span 8: the weights differ by at most e^32.
MARKS_LIMIT = 4.0
_NO_TILTS = frozen(np.empty(0))


def tolerance_for(n_types: int, size: int) -> float:
    """In nats. Small fits go on to many digits, since another pass costs them nothing."""
    return min(1e-7 * n_types**2 + 1e-15 * size * size, 2e-3)


@dataclass(eq=False)
class Problem:
    """`levels` (types, columns) and `branching` (terms or 1, types, types) hold the known values,
    with NaN for the rest. The penalty is `l1 * sum(branching) + ridge * sum(branching**2) / 2`.

    A solver's dials are the kernel's and then, if there are marks, theirs.
    """

    passes: Passes
    schedule: Baseline = field(default_factory=Baseline)
    weigher: Weigher | None = None
    levels: Floats | None = None
    branching: Floats | None = None
    l1: float = 0.0
    ridge: float = 0.0
    _weighed: tuple[float, bool, Floats] | None = field(default=None, init=False)

    @property
    def n_types(self) -> int:
        return self.passes.counts.size

    @property
    def columns(self) -> int:
        return self.passes.costs.size

    @property
    def learns_marks(self) -> bool:
        return self.weigher is not None and bool(np.isnan(self.weigher.dial))

    @property
    def tolerance(self) -> float:
        return tolerance_for(self.n_types, self.passes.size)

    @cached_property
    def decay_range(self) -> tuple[float, float]:
        """log(decay) from the longest sequence to the least gap, beyond which no kernel gains."""
        least, longest = self.passes.least_gap, self.passes.span
        least = min(max(least, 1e-18 * longest), longest / 2)
        return -float(np.log(longest)), -float(np.log(least))

    def without_excitation(self) -> "Problem":
        nothing = np.zeros((1, self.n_types, self.n_types))
        return replace(self, weigher=None, branching=nothing, l1=0.0, ridge=0.0)

    def dials(self, own: Floats | list[float], before: Floats | None = None) -> Floats:
        """The kernel's dials, then the marks': as in an earlier fit's dials, or at their start."""
        if self.weigher is None:
            return np.array(own, dtype=np.float64)
        return np.append(own, np.nan_to_num(self.weigher.dial) if before is None else before[-1])

    def own_dials(self, dials: Floats) -> Floats:
        return dials if self.weigher is None else dials[:-1]

    def limits(
        self, kernel: Delay, low: Floats | float, high: Floats | float, marks: bool = True
    ) -> Floats:
        """The range of each dial, shape (2, dials), with NaN for one that is held."""
        unknown = np.isnan(kernel.dials())
        limits = np.array([np.where(unknown, low, np.nan), np.where(unknown, high, np.nan)])
        if self.weigher is None:
            return limits
        reach = MARKS_LIMIT if marks and self.learns_marks else np.nan
        return np.column_stack([limits, [-reach, reach]])

    def weigh(self, dials: Floats, tilted: bool = False) -> Floats | None:
        """Give the events their weights. If `tilted`, returns the variances of their tilts."""
        if self.weigher is None:
            return None
        if self._weighed is None or self._weighed[:2] != (dials[-1], tilted):
            weights, tilts, variances = self.weigher(float(dials[-1]))
            self.passes.reweigh(weights, tilts if tilted else _NO_TILTS)
            self._weighed = dials[-1], tilted, variances
        return self._weighed[2] if tilted else None

    def held(self, terms: int) -> Floats | None:
        """Theta's known values. On the way to a kernel of other terms, only zeros are known."""
        if self.levels is None and self.branching is None:
            return None
        count, known = self.n_types, np.full((terms, self.n_types, self.n_types), np.nan)
        if self.branching is not None:
            same = len(self.branching) == terms
            known[:] = self.branching if same else np.where(self.allowed, np.nan, 0.0)
        levels = np.full((count, self.columns), np.nan) if self.levels is None else self.levels
        return np.hstack([levels, *known])

    @cached_property
    def allowed(self) -> Floats:
        """1 for each pair that is not known to have no link."""
        if self.branching is None:
            return np.broadcast_to(1.0, (self.n_types, self.n_types))
        return (self.branching != 0).any(axis=0).astype(np.float64)

    @property
    def linked(self) -> bool:
        return self.branching is None or bool(self.allowed.any())

    def poisson(self, terms: int = 1) -> Floats:
        """Theta for each type's mean rate, with no excitation."""
        theta = np.zeros((self.n_types, self.columns + terms * self.n_types))
        theta[:, : self.columns] = self.schedule.flat(self.passes.counts / self.passes.duration)
        return theta

    def diffuse(self, terms: int = 1, share: float = 0.7) -> Floats:
        """Theta for this share of each type's events being triggered, by all types alike."""
        theta = self.poisson(terms) * (1 - share)
        each = share * self.passes.counts / max(self.passes.size, 1) / terms
        theta[:, self.columns :] = each[:, None]
        return theta
