"""The power-law kernel, as a mixture of exponentials.

(s + c)^-p is the integral over log x of x^p exp(-x (s + c)) / Gamma(p). The trapezoid rule errs
by the same ratio at every delay. Its endless slow tail is interpolated from a few rates.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import exprel, gammaln, loggamma

from hawkeskit.arrays import Floats, positive
from hawkeskit.data.clock import Clock
from hawkeskit.errors import InputError
from hawkeskit.loops.linear.parents import ClosedForm
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.expansion import Expansion, differences, nudges_of

LEAST_EXPONENT, GREATEST_EXPONENT = 0.01, 30.0

_STEPS = 0.5 * 0.9 ** np.arange(20)
# Rates below this over the span make the tail, which reaches this many e-foldings further down.
_SLOW, _TAIL = 0.8, 20.0
_CHEBYSHEV = (1 - np.cos(np.pi * (np.arange(7) + 0.5) / 7)) / 2
# A tracker follows it over this many of its offsets.
_TRACKED = 1e16


@cache
def _tail(step: float) -> tuple[Floats, Floats]:
    """The tail's rates as shares of its first, and how each is made from the Chebyshev ones."""
    shares = np.exp(-step * np.arange(math.ceil(_TAIL / step)))[::-1]
    powers = np.vander(_CHEBYSHEV), np.vander(shares, _CHEBYSHEV.size)
    return shares, np.linalg.solve(powers[0].T, powers[1].T).astype(np.float64)


class Trapezoid(NamedTuple):
    """Rates, tail first, and the step between their logs."""

    rates: Floats
    step: float

    def heights(self, offsets: Floats, exponents: Floats) -> Floats:
        """Of the exponentials that add up to (1 + delay / offset)^-exponent: a row for each."""
        scaled = self.rates * offsets
        heights = self.step * np.exp(exponents * np.log(scaled) - scaled - gammaln(exponents))
        heights[:, :1] /= -np.expm1(-exponents * self.step)  # and all that are slower still
        return heights


def trapezoid(offset: float, exponent: float, span: float) -> Trapezoid:
    ripples = 2 * np.exp(loggamma(exponent + 2j * np.pi / _STEPS).real - gammaln(exponent))
    step = float(_STEPS[np.argmax(ripples < 5e-8)])
    slow = _SLOW / max(span, offset)
    count = math.ceil(math.log((20 + 2.5 * exponent) / offset / slow) / step)
    count += -(count + _CHEBYSHEV.size) % 8  # whole vectors, on any machine
    return Trapezoid(slow * np.append(_tail(step)[0], np.exp(step * np.arange(1, count + 1))), step)


def slow_tail(rule: Trapezoid, heights: Floats) -> tuple[Floats, Floats]:
    """The rates and heights, once a few rates stand in for the tail."""
    shares, lagrange = _tail(rule.step)
    slow = np.einsum("nt,ct->nc", heights[:, : shares.size], lagrange)
    rates = np.append(rule.rates[shares.size - 1] * _CHEBYSHEV, rule.rates[shares.size :])
    return rates, np.hstack([slow, heights[:, shares.size :]])


@dataclass(frozen=True, eq=False, repr=False)
class PowerLaw(Delay):
    """A kernel in proportion to `(delay + offset) ** -exponent`: Omori's law.

    Parameters
    ----------
    offset, exponent
        A fit holds those that are given and learns the others.
    horizon
        The branching counts the events triggered within this delay; the kernel goes on beyond
        it. A fit's default is the length of the longest sequence. A model's is no limit, which
        needs an exponent above 1.
    """

    name = "power-law"
    offset: float | None = None
    exponent: float | None = None
    horizon: float | None = None

    def __post_init__(self) -> None:
        for name, value in self.settings().items():
            endless = name == "horizon" and value == math.inf
            self.__dict__[name] = math.inf if endless else positive(name, value)
        if self.exponent and not 0.999 * LEAST_EXPONENT < self.exponent < 1.001 * GREATEST_EXPONENT:
            raise InputError(
                f"exponent is {self.exponent:g}. "
                f"It must lie between {LEAST_EXPONENT} and {GREATEST_EXPONENT:g}."
            )

    def require_countable(self, fitting: bool = False) -> None:
        endless = self.horizon == math.inf or (self.horizon is None and not fitting)
        if self.exponent and self.exponent <= 1 and endless:
            raise InputError(
                f"With exponent {self.exponent:g} an event triggers others without end. "
                "Give the horizon within which the branching counts them."
            )

    def _area(self, offset: Floats | float, exponent: Floats | float) -> Floats:
        """The integral of (1 + x)^-exponent, for x = delay / offset, up to the horizon."""
        if self.horizon in (None, math.inf):
            return 1 / (np.asarray(exponent) - 1)
        decades = np.log1p(np.divide(self.horizon, offset))
        return decades * exprel((1 - exponent) * decades)

    @property
    def peak(self) -> float:
        """The kernel's value at delay 0."""
        offset, exponent = np.exp(self.shape_params())
        return float(1 / (offset * self._area(offset, exponent)))

    @property
    def total_mass(self) -> float:
        offset, exponent = np.exp(self.shape_params())
        return float(self.peak * offset / (exponent - 1)) if exponent > 1 else math.inf

    def shape_param_names(self) -> list[str]:
        return ["offset", "exponent"]

    def settled(self, span: float) -> PowerLaw:
        return replace(self, horizon=self.horizon or span)

    def guesses(self, delay: float) -> Sequence[Sequence[float]]:
        """A usual tail, a heavy one, and one that is nearly exponential."""
        return [(delay / math.e, 1.3), (delay / math.e**3, 1.1), (delay * math.e**1.5, 5.0)]

    def bounds(self, shortest: float, longest: float) -> Sequence[tuple[float, float]]:
        least = 1.001 if self.horizon == math.inf else LEAST_EXPONENT
        return [(shortest / math.e**2, longest), (least, GREATEST_EXPONENT)]

    def is_usual(self, shape_params: Floats) -> bool:
        return bool(0.5 < np.exp(shape_params[1]) < 5)

    def leaps(self) -> Floats:
        return np.empty((0, 2))

    @property
    def memory(self) -> float:
        return math.inf

    @property
    def tracked_span(self) -> float:
        return _TRACKED * self.values()[0]

    def slowest_change(self, rate: float) -> float:
        return min(1e6 ** (1 / self.values()[1]) / rate, (self.horizon or math.inf) / 5)

    @property
    def feature(self) -> str:
        return "a power law"

    def facts(self, clock: Clock, given: str) -> dict[str, str]:
        offset, exponent = self.values()[:2]
        horizon = "none"
        if self.horizon and self.horizon < math.inf:
            horizon = f"{clock.length(self.horizon)}, up to which the branching counts"
        shape = f"power law, exponent {exponent:.5g}, offset {clock.length(offset)}{given}"
        return {"kernel": shape, "horizon": horizon}

    @property
    def capped(self) -> bool:
        """Whether the exponent is at the greatest value that a fit allows."""
        return (self.exponent or 0.0) > 0.999 * GREATEST_EXPONENT

    def doubt(self, span: float) -> str | None:
        if self.values()[1] > 0.9 * GREATEST_EXPONENT:
            return "The exponent is at its limit: the kernel is as good as exponential."
        return None

    def _lanes(self, shape_params: Floats, span: float, nudges: Floats) -> tuple[Trapezoid, Floats]:
        """The heights of the rule's exponentials at each nudge."""
        offset, exponent = np.exp(shape_params)
        rule = trapezoid(offset, exponent, span)
        c, p = np.exp(shape_params + nudges).T[:, :, None]
        return rule, rule.heights(c, p) / (c * self._area(c, p))

    def expand(self, shape_params: Floats, span: float, derivatives: bool = False) -> Expansion:
        nudges = nudges_of(2) if derivatives else np.zeros((1, 2))
        rates, heights = slow_tail(*self._lanes(shape_params, span, nudges))
        maps = heights / rates
        if derivatives:
            # The weights are smooth in the shape parameters at fixed rates, so differences serve.
            first, second = differences(maps, 2)
            maps = np.vstack([maps[0], first, *second])
        # Slower lanes outweigh one that has faded this far.
        return Expansion(
            rates[None], maps[:, None, None], (1, 1, 1), 22 + 3 * math.exp(shape_params[1])
        )

    def mixture(self, span: float) -> Expansion:
        (rates, _), heights = self._lanes(self.shape_params(), span, np.zeros((1, 2)))
        return Expansion(rates[None], (heights / rates)[:, None, None], (1, 1, 1))

    def closed_form(self) -> ClosedForm:
        offset, exponent = np.exp(self.shape_params())
        rates = np.full((1, 1, 1), 1 / offset)
        return ClosedForm(np.array([self.peak * offset]), np.zeros(1, np.int64), rates, exponent)
