"""A power law whose tail is cut off by an exponential."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.clock import Clock
from hawkeskit.loops.compiling.jit import HORIZON
from hawkeskit.loops.linear.parents import ClosedForm
from hawkeskit.parts.kernels.expansion import Expansion, expand_mixture
from hawkeskit.parts.kernels.powerlaw import PowerLaw, slow_tail, trapezoid

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(200)
# The taper leaves nothing after this many of its lengths.
_LASTS = 50.0
# A taper this many times the longest delay is as good as none.
_NONE = 1000.0


@dataclass(frozen=True, eq=False, repr=False)
class TaperedPowerLaw(PowerLaw):
    """A kernel in proportion to `(delay + offset) ** -exponent * exp(-delay / taper)`, whose mass
    is finite at any exponent. A fit holds the values that are given. `horizon` is as for
    `PowerLaw`."""

    name = "tapered-power-law"
    taper: float | None = field(default=None, kw_only=True)

    def require_countable(self, fitting: bool = False) -> None:
        pass

    def _height(self, offset: float, exponent: float, taper: float, horizon: float | None) -> float:
        """The value at delay 0 that gives a mass of 1 within the horizon."""
        reach = math.log1p(min(horizon or math.inf, _LASTS * taper) / offset)
        logs = reach * (1 + _NODES) / 2
        values = np.exp((1 - exponent) * logs - np.expm1(logs) * offset / taper)
        return 2 / (offset * reach * float((values * _WEIGHTS).sum()))

    @property
    def peak(self) -> float:
        offset, exponent, taper = self.values()
        return self._height(offset, exponent, taper, self.horizon)

    @property
    def total_mass(self) -> float:
        offset, exponent, taper = self.values()
        return self.peak / self._height(offset, exponent, taper, None)

    def shape_param_names(self) -> list[str]:
        return ["offset", "exponent", "taper"]

    def guesses(self, delay: float) -> Sequence[Sequence[float]]:
        return [(delay / math.e, 1.2, 1e3 * delay), (delay / math.e**3, 0.8, 10 * delay)]

    def bounds(self, shortest: float, longest: float) -> Sequence[tuple[float, float]]:
        return [*PowerLaw().bounds(shortest, longest), (shortest, _NONE * longest)]

    def leaps(self) -> Floats:
        return np.empty((0, 3))

    @property
    def memory(self) -> float:
        return HORIZON * self.values()[2]

    @property
    def tracked_span(self) -> float:
        return _LASTS * self.values()[2]

    def slowest_change(self, rate: float) -> float:
        return min(super().slowest_change(rate), self.values()[2])

    def facts(self, clock: Clock, given: str) -> dict[str, str]:
        return super().facts(clock, given) | {"taper": clock.length(self.values()[2])}

    def doubt(self, span: float) -> str | None:
        if self.values()[2] > 10 * span:
            return "The taper is far longer than the time observed, which shows none."
        return super().doubt(span)

    def _components_over(self, shape_params: Floats, span: float, exact: bool) -> Any:
        """The power law's own lanes, each quickened by the taper."""
        offset, exponent, taper = np.exp(shape_params)
        rule = trapezoid(offset, exponent, min(span, _LASTS * taper))

        def components(offset: float, exponent: float, taper: float) -> Floats:
            rates, heights = rule.rates, rule.heights(np.array([[offset]]), np.array([[exponent]]))
            rates, heights = (rates, heights) if exact else slow_tail(rule, heights)
            shares = heights[0] * self._height(offset, exponent, taper, self.horizon)
            rates = rates + 1 / taper
            return np.column_stack([shares / rates, np.ones(rates.size), rates])

        return components

    def expand(self, shape_params: Floats, span: float, derivatives: bool = False) -> Expansion:
        components = self._components_over(shape_params, span, False)
        return expand_mixture(components, shape_params, derivatives)

    def mixture(self, span: float) -> Expansion:
        shape_params = self.shape_params()
        return expand_mixture(self._components_over(shape_params, span, True), shape_params, False)

    def closed_form(self) -> ClosedForm:
        offset, exponent, taper = self.values()
        heights, rates = np.array([self.peak * offset]), np.full((1, 1, 1), 1 / offset)
        return ClosedForm(heights, np.zeros(1, np.int64), rates, exponent, 1 / taper)
