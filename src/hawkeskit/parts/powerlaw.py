"""The power-law kernel, as a mixture of exponentials.

(s + c)^-p is the integral over log x of x^p exp(-x (s + c)) / Gamma(p). The trapezoid rule errs
by the same ratio at every delay. Its endless slow tail is interpolated from a few rates.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import exprel, gammaln, loggamma

from hawkeskit.arrays import Floats, positive
from hawkeskit.engines.parents import Shape
from hawkeskit.errors import InputError
from hawkeskit.parts.kernels import Delay, Expansion

LEAST_EXPONENT, GREATEST_EXPONENT = 0.01, 30.0

_STEPS = 0.5 * 0.9 ** np.arange(20)
# Rates below this over the span make the tail, which reaches this many e-foldings further down.
_SLOW, _TAIL = 0.8, 20.0
_CHEBYSHEV = (1 - np.cos(np.pi * (np.arange(7) + 0.5) / 7)) / 2
_NUDGE = 1e-4


@cache
def _tail(step: float) -> tuple[Floats, Floats]:
    """The tail's rates as shares of its first, and how each is made from the Chebyshev ones."""
    shares = np.exp(-step * np.arange(math.ceil(_TAIL / step)))[::-1]
    powers = np.vander(_CHEBYSHEV), np.vander(shares, _CHEBYSHEV.size)
    return shares, np.linalg.solve(powers[0].T, powers[1].T).astype(np.float64)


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

    def require_countable(self) -> None:
        if self.exponent and self.exponent <= 1 and self.horizon in (None, math.inf):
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
        offset, exponent = np.exp(self.dials())
        return float(1 / (offset * self._area(offset, exponent)))

    @property
    def total_mass(self) -> float:
        offset, exponent = np.exp(self.dials())
        return float(self.peak * offset / (exponent - 1)) if exponent > 1 else math.inf

    def dials(self) -> Floats:
        return np.log([self.offset or np.nan, self.exponent or np.nan])

    def dial_names(self) -> list[str]:
        return ["offset", "exponent"]

    def at(self, dials: Floats) -> "PowerLaw":
        offset, exponent = np.exp(dials)
        return replace(self, offset=self.offset or offset, exponent=self.exponent or exponent)

    def _trapezoid(
        self, dials: Floats, span: float, nudges: Floats
    ) -> tuple[Floats, Floats, float]:
        """Rates, tail first; the heights of their exponentials at each nudge; and the step."""
        offset, exponent = np.exp(dials)
        ripples = 2 * np.exp(loggamma(exponent + 2j * np.pi / _STEPS).real - gammaln(exponent))
        step, slow = float(_STEPS[np.argmax(ripples < 5e-8)]), _SLOW / max(span, offset)
        count = math.ceil(math.log((20 + 2.5 * exponent) / offset / slow) / step)
        count += -(count + _CHEBYSHEV.size) % 8  # whole vectors, on any machine
        rates = slow * np.append(_tail(step)[0], np.exp(step * np.arange(1, count + 1)))
        c, p = np.exp(dials + nudges).T[:, :, None]
        heights = step * np.exp(p * np.log(rates * c) - rates * c - gammaln(p))
        heights[:, :1] /= -np.expm1(-p * step)  # and all that are slower still
        return rates, heights / (c * self._area(c, p)), step

    def expand(self, dials: Floats, span: float, derivatives: bool = False) -> Expansion:
        moves = (0.0, _NUDGE, -_NUDGE) if derivatives else (0.0,)
        nudges = np.array([(a, b) for a in moves for b in moves])
        rates, heights, step = self._trapezoid(dials, span, nudges)
        shares, lagrange = _tail(step)
        slow = np.einsum("nt,ct->nc", heights[:, : shares.size], lagrange)
        rates = np.append(rates[shares.size - 1] * _CHEBYSHEV, rates[shares.size :])
        maps = np.hstack([slow, heights[:, shares.size :]]) / rates
        if derivatives:
            # The weights are smooth in the dials at fixed rates, so differences serve.
            grid = maps.reshape(3, 3, -1)
            first = [(line[1] - line[2]) / (2 * _NUDGE) for line in (grid[:, 0], grid[0])]
            own = [(line[1] + line[2] - 2 * line[0]) / _NUDGE**2 for line in (grid[:, 0], grid[0])]
            both = (grid[1, 1] + grid[2, 2] - grid[1, 2] - grid[2, 1]) / (4 * _NUDGE**2)
            maps = np.array([maps[0], *first, own[0], both, both, own[1]])
        # Slower lanes outweigh one that has faded this far.
        return Expansion(rates[None], maps[:, None, None], (1, 1, 1), 22 + 3 * math.exp(dials[1]))

    def mixture(self, span: float) -> Expansion:
        rates, heights, _ = self._trapezoid(self.dials(), span, np.zeros((1, 2)))
        return Expansion(rates[None], (heights / rates)[:, None, None], (1, 1, 1))

    def shape(self) -> Shape:
        offset, exponent = np.exp(self.dials())
        rates = np.full((1, 1, 1), 1 / offset)
        return Shape(np.array([self.peak * offset]), np.zeros(1, np.int64), rates, exponent)
