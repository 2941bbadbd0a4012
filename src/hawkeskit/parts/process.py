"""The parts of one model, together: what the layers below `Hawkes` work on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammainc

from hawkeskit.arrays import Floats, Ints, checked, frozen
from hawkeskit.data.clock import Clock
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.loops.compiling.vectors import padded
from hawkeskit.loops.linear.lowrank import Factors
from hawkeskit.loops.linked.positive import positive_masses
from hawkeskit.parts.baselines.gain import HiddenGain
from hawkeskit.parts.baselines.whole import Baseline, as_baseline
from hawkeskit.parts.combinations import GAIN, LINK, RANK, SINCE_LAST, require_combination
from hawkeskit.parts.excitation import Dense
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.parts.kernels.expansion import erlang_densities
from hawkeskit.parts.kernels.functions import Kernel, PairKernels
from hawkeskit.parts.kernels.jacobian import Jacobian
from hawkeskit.parts.layout import Layout
from hawkeskit.parts.links import FunctionLink, Link, LinkLike, as_link
from hawkeskit.parts.lowrank import LowRank
from hawkeskit.parts.marks.distributions import Observed
from hawkeskit.parts.marks.rules import Marks, MarksLike, as_marks

# No rate or jump may pass this, so that their sums and squares stay finite.
_LARGEST = 1e100
# Stands in for an infinite mean weight, where a matrix must be finite.
_ENDLESS = 1e30


@dataclass(frozen=True, eq=False)
class Process:
    """`levels` are those of the schedule's columns, and `terms` has the branching of each of the
    kernel's terms."""

    schedule: Baseline
    levels: Floats
    terms: tuple[Any, ...]
    kernel: Any
    link: Link
    marks: Marks | None = None
    # What each simulated event's own weight is drawn from, as `Marks` of the rule "weight".
    weights: Marks | None = None
    # With places: the share of each type's children that fall in the region, and so have their own.
    kept: Floats | None = None

    @property
    def n_types(self) -> int:
        return len(self.levels)

    @cached_property
    def baseline(self) -> Floats:
        return frozen(np.einsum("ic,c->i", self.levels, self.schedule.usual()))

    @cached_property
    def excitation(self) -> Dense | LowRank:
        """Summed over the terms."""
        first, count = self.terms[0], self.n_types
        if len(self.terms) == 1:
            return first
        if isinstance(first, Dense):
            return Dense("branching", sum(term.matrix for term in self.terms), count)
        _, u, v, diagonal = self.factors()
        return LowRank(u, v.sum(axis=1), diagonal.sum(axis=1), count)

    @property
    def gain(self) -> HiddenGain | None:
        return self.schedule.gain

    def with_gain(self, gain: HiddenGain | None) -> Process:
        return replace(self, schedule=replace(self.schedule, gain=gain))

    def scaled(self, baseline: Floats | float = 1.0, excitation: float = 1.0) -> Process:
        """For a linear model."""
        terms = tuple(term.times(np.full(self.n_types, excitation)) for term in self.terms)
        schedule = self.schedule.with_levels(self.levels * baseline, np.ones(self.levels.shape[1]))
        return replace(self, schedule=schedule, levels=frozen(self.levels * baseline), terms=terms)

    @property
    def low_rank(self) -> bool:
        return isinstance(self.terms[0], LowRank)

    @property
    def linear(self) -> bool:
        return not self.link.signed

    @property
    def branches(self) -> bool:
        """Whether events come in family trees, which nothing else in the past disturbs."""
        return self.linear and not self.schedule.follows_events

    @property
    def recursive(self) -> bool:
        """Whether the past collapses to a state, as it does unless the kernels are functions."""
        return isinstance(self.kernel, Delay)

    @property
    def shared_scales(self) -> bool:
        return self.recursive and self.kernel.shared_scales

    @property
    def plain(self) -> bool:
        """One decay, a constant baseline and no marks."""
        simple = len(self.terms) == 1 and not self.schedule.every_part and self.marks is None
        return simple and self.shared_scales

    def require_recursive(self) -> None:
        if not self.recursive:
            raise InputError(
                "A model whose kernels are functions can be simulated and gives its intensity, "
                "but this needs a kernel such as hk.Exponential."
            )

    @property
    def delay(self) -> Delay:
        self.require_recursive()
        return self.kernel

    @property
    def decays(self) -> tuple[float, ...]:
        """Those of shared scales."""
        if not self.delay.shared_scales:
            kind = self.delay.feature
            raise InputError(f"This needs exponential kernels with shared decays, not {kind}.")
        return tuple(self.delay.values().tolist())

    @property
    def named_link(self) -> Link:
        if isinstance(self.link, FunctionLink):
            raise InputError(
                "A model whose link is a function can be simulated and gives its intensity, "
                "but this needs a named link, such as 'softplus'."
            )
        return self.link

    @cached_property
    def pairs(self) -> PairKernels:
        """The excitation as a sum over past events, for what has no recursion."""
        return PairKernels(self.kernel, self.excitation.matrix)

    @property
    def memory(self) -> float:
        """The delay beyond which an event has no effect."""
        last = self.schedule.since_last()
        own = self.kernel.memory if self.recursive else self.pairs.reach
        return max(own, float(last[0].ages[-1])) if last else own

    @cached_property
    def mean_weights(self) -> Floats:
        """Of an event of each type, for the children that count."""
        means = np.ones(self.n_types) if self.kept is None else self.kept.copy()
        for rule in filter(None, (self.marks, self.weights)):
            means *= rule.mean_weights
        return means

    @property
    def finite_weights(self) -> Floats:
        return np.minimum(self.mean_weights, _ENDLESS)

    @cached_property
    def positive_masses(self) -> tuple[Floats, Floats]:
        """Shape (terms, types, types): each term's mass over the delays at which its pair's kernel
        is positive, and that mass's derivative in the term's log decay. For a dense model."""
        branching = np.stack([term.matrix for term in self.terms])
        masses, slopes = np.zeros(branching.shape), np.zeros(branching.shape)
        if self.linear or len(branching) == 1:
            return masses + (branching >= 0), slopes
        rates, maps, *_ = self.delay.mixture(0.0)
        _, orders, lanes = (places.copy() for places in np.nonzero(maps[0]))
        flat = (array.reshape(orders.size, -1) for array in (branching, masses, slopes))
        positive_masses(np.resize(rates, padded(rates.size)), orders, lanes, *flat)
        return masses, slopes

    @cached_property
    def offspring(self) -> Dense | LowRank:
        """The branching that decides stability: the integral of the positive part of each pair's
        kernel, for an event of the mean weight."""
        if not self.recursive:
            return Dense("branching", self.pairs.positive_branching, self.n_types)
        plain = self.excitation
        if not self.linear:
            terms = zip(self.terms, self.positive_masses[0], strict=True)
            matrix = np.maximum(sum(term.matrix * mass for term, mass in terms), 0.0)
            plain = Dense("branching", matrix, self.n_types)
        if self.marks is None and self.weights is None and self.kept is None:
            return plain
        return plain.times(self.finite_weights)

    @property
    def total_mass(self) -> float:
        """Of each term of the kernel, of which the branching may count only a part."""
        return self.kernel.total_mass if self.recursive else 1.0

    @cached_property
    def spectral_radius(self) -> float:
        radius = self.offspring.spectral_radius()
        return np.inf if radius > _ENDLESS**0.5 and np.isinf(self.mean_weights).any() else radius

    @property
    def surely_stable(self) -> bool:
        growth = self.spectral_radius * self.total_mass * self.link.growth
        return self.spectral_radius == 0 or growth < 1

    @property
    def layout(self) -> Layout:
        return Layout(self.levels.shape[1], self.n_types, len(self.terms))

    def theta(self, rows: slice = slice(None)) -> Floats:
        return self.layout.joined(self.levels[rows], (term.matrix[rows] for term in self.terms))

    def factors(self) -> Factors:
        v, diagonal = ([getattr(term, name) for term in self.terms] for name in ("v", "diagonal"))
        return Factors(
            self.levels, self.terms[0].u, np.stack(v, axis=1), np.stack(diagonal, axis=1)
        )

    @property
    def peaks(self) -> Floats:
        """Each term's value at delay 0, shaped to multiply its branching."""
        heights, orders, rates, *_ = self.delay.closed_form()
        peaks = np.zeros((len(self.terms), *rates.shape[1:]))
        np.add.at(
            peaks, self.delay.component_terms(), (heights * (orders == 0))[:, None, None] * rates
        )
        return peaks

    def jumps(self, targets: Ints, sources: Ints) -> Floats:
        """What one event adds at once, for these pairs."""
        peaks = np.broadcast_to(self.peaks, (len(self.terms), self.n_types, self.n_types))
        amounts = [term.entries(targets, sources) for term in self.terms]
        return (peaks[:, targets, sources] * amounts).sum(axis=0)

    def time_scales(self, targets: Ints, sources: Ints) -> tuple[float, float]:
        """The least and the greatest delay over which these pairs' kernels change."""
        if not self.recursive:
            return (self.pairs.reach / 5,) * 2
        rates = self.delay.closed_form().rates
        if targets.size:
            rates = np.broadcast_to(rates, (len(rates), self.n_types, self.n_types))[
                :, targets, sources
            ]
        return float(1 / rates.max()), float(self.delay.slowest_change(rates.min()))

    def weighed(self, events: Events) -> Events:
        """The events with the weights that their marks give them."""
        return (
            events
            if self.marks is None
            else events.replaced(weights=self.marks.weighting(events)[0])
        )

    def jacobians(self, span: float) -> Iterator[tuple[slice, Jacobian]]:
        """The targets that share a kernel, and how they read the state, for delays up to `span`."""
        for targets, own in self.delay.groups(self.n_types):
            jacobian = Jacobian(own.expand(own.shape_params(), span), self.n_types)
            yield slice(targets.start, targets.stop), jacobian

    def applied(self, rows: slice, amounts: Floats) -> Floats:
        """What these targets get from amounts of each term and source: (n, terms * sources)."""
        parts = zip(self.terms, np.split(amounts, len(self.terms), axis=1), strict=True)
        if self.low_rank:
            return sum(term.apply(part) for term, part in parts)  # type: ignore[return-value]
        return sum(part @ term.matrix[rows].T for term, part in parts)  # type: ignore[return-value]

    def response(self, target: int, source: int, delays: Floats, total: bool = False) -> Floats:
        """What one event of weight 1 adds to a target's drive after each delay; or its integral."""
        if not self.recursive:
            return self.pairs.shares(target, delays, np.full(delays.size, source))
        own = next(own for rows, own in self.kernel.groups(self.n_types) if target in rows)
        rates, maps, *_ = own.mixture(float(delays.max(initial=0.0)))
        pair, rates = (np.array([target]), np.array([source])), rates[min(source, len(rates) - 1)]
        amounts = np.einsum("p,pmr->mr", [term.entries(*pair)[0] for term in self.terms], maps[0])
        since = np.maximum(delays, 0.0)
        if total:
            values = gammainc(np.arange(len(amounts))[:, None] + 1, since[:, None, None] * rates)
        else:
            values = erlang_densities(rates, len(amounts), since)
        return np.einsum("nmr,mr->n", values, amounts) * (delays >= 0)


def _by_term(name: str, values: ArrayLike, terms: int, shape: tuple[int, ...]) -> Any:
    """A value of this shape for each term of the kernel."""
    if terms == 1:
        return [values]
    array = checked(name, values, signed=True)
    if array.shape != (terms, *shape) and not array.size == terms == terms * np.prod(shape):
        raise InputError(
            f"{name} has shape {array.shape}, but the kernel has {terms} terms. "
            f"Give one for each: shape {(terms, *shape)}."
        )
    return array.reshape(terms, *shape)


def _dense_terms(name: str, values: Any, terms: int, count: int, signed: bool) -> list[Dense]:
    dense = [Dense(name, matrix, count) for matrix in _by_term(name, values, terms, (count, count))]
    for term in dense:
        if not signed and (negative := np.argwhere(term.matrix < 0)).size:
            raise InputError(
                f"{name}{negative[0].tolist()} is {term.matrix[tuple(negative[0])]:g}, and the "
                'linear link needs it to be 0 or more. For inhibition give link="relu".'
            )
    return dense


def _factor_terms(factors: tuple[Any, Any, Any], terms: int, count: int) -> list[LowRank]:
    u, v, diagonal = factors
    if v is None and terms > 1:
        raise InputError(f"With {terms} scales, give v for each: shape ({terms}, types, rank).")
    own = [None] * terms if diagonal is None else _by_term("diagonal", diagonal, terms, (count,))
    sources = _by_term("v", v, terms, checked("u", u).shape)
    return [LowRank(u, *pair, count) for pair in zip(sources, own, strict=True)]


def _listed(weights: Any) -> Observed:
    listed = weights if isinstance(weights, Observed) else Observed(weights)
    checked("weights", listed.values)
    return listed


def _require_computable(process: Process) -> None:
    sizes = {"baseline": np.abs(process.levels).max()}
    for term in process.terms:
        sizes["branching"] = max(sizes.get("branching", 0.0), term.largest())
    if process.recursive:
        sizes["kernel"] = np.exp(min(np.abs(process.kernel.shape_params()).max(), 700))
    for name, size in sizes.items():
        if not size <= _LARGEST:
            raise InputError(f"{name} has a value too extreme to compute: the limit is 1e100.")


def build_process(
    baseline: Any,
    branching: ArrayLike | None,
    jump: ArrayLike | None,
    factors: tuple[ArrayLike | None, ArrayLike | None, ArrayLike | None],
    kernel: Any,
    link: LinkLike,
    marks: MarksLike,
    weights: Any,
    clock: Clock,
) -> Process:
    """Check the arguments of `Hawkes`."""
    settled = as_link(link).settled(None)
    u, v, diagonal = factors
    rule = as_marks(marks)
    signed, schedule = settled.signed, as_baseline(baseline).settled(clock)
    if schedule.gain:
        schedule.gain.require_known()
    with np.errstate(over="ignore", invalid="ignore"):  # what overflows is refused below
        levels = frozen(schedule.levels(signed))
    kernel = kernel.in_clock(clock) if isinstance(kernel, Delay) else kernel
    custom = isinstance(kernel, Kernel | list | tuple)
    count = len(levels)
    if not custom and (not isinstance(kernel, Delay) or np.isnan(kernel.shape_params()).any()):
        raise InputError(
            f"kernel is {kernel!r}. Give one with a decay, as Exponential(2.0), or all its values."
        )
    if custom and u is not None:
        raise InputError("Low-rank factors take no kernel that is a function.")
    several = not custom and not (kernel.shared_scales and kernel.n_terms == 1)
    if (custom or isinstance(settled, FunctionLink)) and (
        rule or weights is not None or schedule.every_part or several
    ):
        raise InputError(
            "A kernel or link that is a function does not combine with marks, weights, a "
            "changing baseline or more than one decay. Drop one."
        )
    if not custom:
        present = {RANK: u is not None, LINK: signed, GAIN: schedule.gain, kernel.feature: True}
        present |= {SINCE_LAST: schedule.follows_events}
        require_combination({name for name, given in present.items() if given})
        kernel.groups(count)
        kernel.require_countable()
    if jump is not None and not isinstance(kernel, Exponential):
        raise InputError("jump belongs to an exponential kernel. Give branching.")
    if custom and branching is None:
        branching = np.ones((count, count))
    forms = sum(form is not None for form in (branching, jump, u))
    if forms != 1 or (u is None and (v is not None or diagonal is not None)):
        raise InputError("Give exactly one of branching, jump, and the factors u and v.")
    n_terms = 1 if custom else kernel.n_terms
    terms: list[Any]
    if u is not None:
        terms = _factor_terms(factors, n_terms, count)
    elif branching is not None:
        terms = _dense_terms("branching", branching, n_terms, count, signed)
    else:
        jumps = zip(
            _dense_terms("jump", jump, n_terms, count, signed),
            kernel.closed_form().rates,
            strict=True,
        )
        terms = [Dense("jump", term.matrix / decay, count) for term, decay in jumps]
    own = None if weights is None else Marks("weight", draw=_listed(weights)).settled(count)
    marked = rule and rule.settled(count)
    process = Process(schedule, levels, tuple(terms), kernel, settled, marked, own)
    _require_computable(process)
    if custom:
        _ = process.pairs  # checks the kernels now
    return process
