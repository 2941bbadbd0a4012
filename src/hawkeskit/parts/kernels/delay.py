"""What every kernel that can be fitted answers.

A kernel has one or more terms, each with its own branching matrix, and shape parameters: the logs
of its own parameters.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from hawkeskit.arrays import Floats, Ints, positive
from hawkeskit.data.clock import Clock
from hawkeskit.errors import InputError
from hawkeskit.loops.compiling.jit import HORIZON
from hawkeskit.loops.linear.parents import ClosedForm
from hawkeskit.parts.kernels.expansion import Erlang, Expansion, expand_mixture, overlaps

MAX_STAGES = 48
# By the name that their files have.
KERNELS: dict[str, type[Delay]] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Delay:
    """The density of the delay between an event and one that it triggers.

    A new kernel is a subclass with a `name`, a field for each of its positive parameters, which a
    fit learns if it is None, and the methods `components`, `guesses` and `bounds`.
    """

    name: ClassVar[str]
    # The work for an event grows faster with the types than under shared scales.
    max_types: ClassVar[int | None] = 200
    # Whether a linear fit leaves most terms at zero, which then do not count as parameters.
    selects: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            KERNELS[cls.name] = cls

    def __post_init__(self) -> None:
        if "__dataclass_fields__" not in vars(type(self)) and type(self).__annotations__:
            raise InputError(
                f"Put @dataclass(frozen=True, eq=False, repr=False) above {type(self).__name__}."
            )
        for name in self.shape_param_names():
            if (value := getattr(self, name)) is not None:
                self.__dict__[name] = positive(name, value)
        if not np.isnan(self.shape_params()).any():
            shares, stages, _ = self._components()
            fine = shares.min() >= 0 and abs(shares.sum() - 1) < 1e-9
            if not (fine and np.isin(stages, np.arange(1, MAX_STAGES + 1)).all()):
                raise InputError(
                    f"The components of {self!r} must have shares that add up to 1, "
                    f"and 1 to {MAX_STAGES} stages."
                )

    def components(self, *values: float) -> Sequence[Erlang]:
        """The mixture at these values of the parameters. Shares and rates are smooth in them."""
        raise NotImplementedError

    def guesses(self, delay: float) -> Sequence[Sequence[float]]:
        """Values from which to climb, likeliest first, if the events show this mean delay."""
        raise NotImplementedError

    def bounds(self, shortest: float, longest: float) -> Sequence[tuple[float, float]]:
        """The range of each parameter, for events that can show delays between these."""
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        """The arguments that build this kernel, without those left at None."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: value.tolist() if isinstance(value, np.ndarray) else value
            for name, value in given.items()
            if value is not None
        }

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.settings() == other.settings()

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self.settings().items())
        return f"{type(self).__name__}({listed})"

    # Its parameters

    @property
    def n_terms(self) -> int:
        return 1

    @property
    def per(self) -> str | None:
        """ "target" or "pair", if each of those has its own shape parameters."""
        return None

    @property
    def shared_scales(self) -> bool:
        """Whether each term is one exponential, whose decay all pairs share."""
        return False

    @property
    def shares_rates(self) -> bool:
        """Whether all pairs have the same shape parameters."""
        return self.per is None

    def shape_param_names(self) -> list[str]:
        return [field.name for field in fields(self)]

    def values(self) -> Floats:
        """Of the parameters, with NaN for those that are to be learned."""
        return np.array([getattr(self, name) or np.nan for name in self.shape_param_names()])

    def shape_params(self) -> Floats:
        return np.log(self.values())

    def shape_param_places(self, n_types: int) -> Ints:
        """The target and the source that each belongs to, or -1 for all. Shape (2, parameters)."""
        return np.full((2, self.shape_params().size), -1)

    def at(self, shape_params: Floats) -> Self:
        """This kernel with what was to be learned filled in."""
        named = zip(self.shape_param_names(), np.exp(shape_params).tolist(), strict=True)
        return replace(self, **{name: getattr(self, name) or value for name, value in named})

    def groups(self, n_types: int) -> list[tuple[range, Delay]]:
        """The targets that share their shape parameters, each with the kernel that they have."""
        return [(range(n_types), self)]

    # Fitting it

    def settled(self, span: float) -> Self:
        """For a fit to events whose longest delay is this."""
        return self

    def in_clock(self, clock: Clock) -> Self:
        """With any spans as numbers."""
        return self

    def finer(self) -> Self | None:
        """One that comes closer to any true shape, if its own likeness is only approximate."""
        return None

    def roughness(self) -> Floats:
        """A quadratic form in an edge's terms, times its smoothness."""
        return np.zeros((self.n_terms, self.n_terms))

    def starts(self, log_decay: float) -> Floats:
        """`guesses` as shape parameters, with those that are given in their places."""
        known = self.shape_params()
        return np.where(np.isnan(known), np.log(self.guesses(math.exp(-log_decay))), known)

    def limits(self, slow: float, fast: float) -> Floats:
        """`bounds` as shape parameters, from the range of log(decay). Shape (2, parameters)."""
        return np.log(self.bounds(math.exp(-fast), math.exp(-slow))).T

    def is_usual(self, shape_params: Floats) -> bool:
        """Whether an optimum here leaves no reason to try the other guesses on many events."""
        return False

    def leaps(self) -> Floats:
        """Moves of the shape parameters from one optimum to others that `guesses` may miss."""
        axes = np.eye(self.shape_params().size)[np.isnan(self.shape_params())] * math.log(10)
        return np.vstack([axes, -axes])

    def require_countable(self, fitting: bool = False) -> None:
        """Refuse values at which the branching would be infinite."""

    # Computing with it

    def _components(self) -> Floats:
        return np.array(self.components(*self.values())).T

    def expand(self, shape_params: Floats, span: float, derivatives: bool = False) -> Expansion:
        """Accurate for delays up to `span`."""
        return expand_mixture(self.components, shape_params, derivatives)

    def mixture(self, span: float) -> Expansion:
        """An expansion with no negative weight, from which delays can be drawn."""
        return self.expand(self.shape_params(), span)

    def sharpness(self, shape_params: Floats, span: float) -> Floats:
        """About each term's greatest value, for each source or all: an exponential's decay."""
        expansion = self.expand(shape_params, span)
        at_once = expansion.maps[0, :, 0] @ expansion.rates[0]
        return np.maximum(at_once, 2 * np.diag(overlaps(expansion)))[:, None]

    def closed_form(self) -> ClosedForm:
        shares, stages, rates = self._components()
        orders = stages.astype(np.int64) - 1
        heights = shares / [math.factorial(order) for order in orders]
        return ClosedForm(heights, orders, rates.reshape(-1, 1, 1).copy(), 0.0)

    def component_terms(self) -> Ints:
        """The term that each component of the closed form belongs to."""
        return np.arange(self.closed_form().orders.size) % self.n_terms

    @property
    def total_mass(self) -> float:
        """The integral of each term over all delays."""
        return 1.0

    @property
    def memory(self) -> float:
        """The delay beyond which an event has no effect."""
        return HORIZON / float(self.closed_form().rates.min())

    @property
    def tracked_span(self) -> float:
        """The `span` for an expansion that must serve for ever."""
        return 0.0

    def slowest_change(self, rate: float) -> float:
        """The greatest delay over which it changes, where its least rate is this."""
        order = self.closed_form().orders.max()
        return max((order + 3 * order**0.5) / 5, 1) / rate

    # Describing it

    @property
    def feature(self) -> str:
        """As a refusal names it."""
        return f"a {self.name} kernel"

    @property
    def title(self) -> str:
        """As a list of models names it."""
        return self.name.replace("-", " ")

    def facts(self, clock: Clock, given: str) -> dict[str, str]:
        """Lines for a summary. `given` follows values that were not learned."""
        named = zip(self.shape_param_names(), self.values(), strict=True)
        listed = ", ".join(f"{name} {value:.5g}" for name, value in named)
        return {"kernel": f"{self.title}, {listed}{given}"}

    def term_columns(self, clock: Clock) -> dict[str, Any]:
        """What tells its terms apart, for a table of them."""
        return {}

    def doubt(self, span: float) -> str | None:
        """What a reader should know of values learned from events whose longest delay is this."""
        return None
