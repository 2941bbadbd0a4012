"""A kernel of any shape: bumps in the log of the delay."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import factorial

from hawkeskit.arrays import Floats, Ints, positive, whole
from hawkeskit.data.clock import Clock
from hawkeskit.errors import InputError
from hawkeskit.loops.linear.parents import ClosedForm
from hawkeskit.parts.kernels.delay import MAX_STAGES, Delay
from hawkeskit.parts.kernels.expansion import Expansion, stage_step
from hawkeskit.parts.roughness import LEAST_SMOOTHNESS, steps_between

MAX_TERMS = 96
USUAL_STAGES = 3
# In widths of a bump: from one to the next. Their sum then ripples by about a thousandth.
_SPACING = 1.2


@dataclass(frozen=True, eq=False, repr=False)
class Smooth(Delay):
    """A kernel of any shape, different for each pair, over delays of any order of magnitude.

    Its terms are bumps, evenly spaced in the log of the delay. In a linear model none is negative;
    under a link they take either sign. A fit finds what is not given from the events.

    Parameters
    ----------
    shortest, longest
        The mean delays of the first and the last bump, as numbers or spans such as "1ms". The first
        is an exponential, so that an effect can begin at once.
    stages
        A bump is an Erlang density of so many stages, about `1 / sqrt(stages)` wide in the log of
        the delay. More give sharper peaks, and more terms.
    smoothness
        Under the exp and sigmoid links: the precision of the step in log rate from one bump to the
        next. It keeps a silence finite, and shrinks what few events bear on.
    """

    name = "smooth"
    max_types = None
    selects = True
    shortest: Any = None
    longest: Any = None
    stages: int | None = None
    smoothness: float | None = None

    def __post_init__(self) -> None:
        for name in ("shortest", "longest", "smoothness"):
            value = getattr(self, name)
            if value is not None and (name == "smoothness" or not _is_span(value)):
                self.__dict__[name] = positive(name, value)
        if self.stages is not None:
            self.__dict__["stages"] = int(whole("stages", self.stages))
            if self.stages > MAX_STAGES:
                raise InputError(f"stages is {self.stages}. The limit is {MAX_STAGES}.")
        if self.has_range and self.shortest >= self.longest:
            raise InputError(f"shortest is {self.shortest:g}, so longest must be above that.")
        if self.n_terms > MAX_TERMS:
            raise InputError(
                f"That range takes {self.n_terms} terms, and the limit is {MAX_TERMS}. "
                "Narrow it, or give fewer stages."
            )

    @property
    def has_range(self) -> bool:
        return isinstance(self.shortest, float) and isinstance(self.longest, float)

    def in_clock(self, clock: Clock) -> Self:
        ends = {name: getattr(self, name) for name in ("shortest", "longest")}
        spans: dict[str, Any] = {
            name: clock.span(name, end) for name, end in ends.items() if _is_span(end)
        }
        return replace(self, **spans) if spans else self

    @staticmethod
    def terms_for(shortest: float, longest: float, stages: int) -> int:
        steps = math.log(longest / shortest) * math.sqrt(stages) / _SPACING
        return max(math.ceil(steps - 1e-9), 1) + 1

    @property
    def n_terms(self) -> int:
        if not self.has_range:
            return 2
        return self.terms_for(self.shortest, self.longest, self.stages or USUAL_STAGES)

    @property
    def delays(self) -> Floats:
        """The mean delay of each term."""
        return np.geomspace(self.shortest, self.longest, self.n_terms)

    @property
    def _orders(self) -> Ints:
        """Each term's stages, less one."""
        doubling = 2 ** np.minimum(np.arange(self.n_terms), 10)
        return np.minimum(doubling, self.stages or USUAL_STAGES) - 1

    @property
    def _rates(self) -> Floats:
        return (self._orders + 1) / self.delays

    def shape_param_names(self) -> list[str]:
        """It is never learned as a decay is, and all delays would scale with it."""
        return ["shortest"]

    def values(self) -> Floats:
        return np.array([self.shortest if self.has_range else np.nan])

    def guesses(self, delay: float) -> Sequence[Sequence[float]]:
        return [[delay]]

    def bounds(self, shortest: float, longest: float) -> Sequence[tuple[float, float]]:
        return [(shortest, longest)]

    def expand(self, shape_params: Floats, span: float, derivatives: bool = False) -> Expansion:
        terms, depth = np.arange(self.n_terms), int(self._orders.max()) + 1
        size = depth + 2 * derivatives
        maps = np.zeros((1 + 2 * derivatives, terms.size, size, terms.size))
        for k, own in enumerate(maps):
            own[terms, :, terms] = np.linalg.matrix_power(-stage_step(size), k)[self._orders]
        rates = self._rates * (self.shortest / math.exp(shape_params[0]))
        return Expansion(rates[None], maps, (depth, depth + derivatives, size), pure=True)

    def sharpness(self, shape_params: Floats, span: float) -> Floats:
        orders = self._orders.astype(np.float64)
        return (self._rates * orders**orders * np.exp(-orders) / factorial(orders))[:, None]

    def closed_form(self) -> ClosedForm:
        return ClosedForm(
            1 / factorial(self._orders), self._orders, self._rates[:, None, None], 0.0
        )

    def finer(self) -> Self | None:
        ends = self.shortest / 2, 2 * self.longest
        stages = min(2 * (self.stages or USUAL_STAGES), MAX_STAGES)
        if self.terms_for(*ends, stages) > MAX_TERMS:
            return None
        return replace(self, shortest=ends[0], longest=ends[1], stages=stages)

    def roughness(self) -> Floats:
        peaks = self.sharpness(self.shape_params(), 0.0)
        steps = steps_between(self.n_terms, to_zero=True)
        return (self.smoothness or LEAST_SMOOTHNESS) * peaks * steps * peaks.T

    @property
    def title(self) -> str:
        return "smooth kernel"

    def facts(self, clock: Clock, given: str) -> dict[str, str]:
        ends = f"{clock.length(self.shortest)} to {clock.length(self.longest)}"
        return {"kernel": f"smooth, {self.n_terms} terms from {ends}"}

    def term_columns(self, clock: Clock) -> dict[str, Any]:
        return {"mean delay": [clock.length(delay) for delay in self.delays]}


def _is_span(value: Any) -> bool:
    """As opposed to a number, or to nothing."""
    return value is not None and (
        isinstance(value, str | np.timedelta64) or hasattr(value, "total_seconds")
    )
