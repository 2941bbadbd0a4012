"""What a fit is asked for, checked; and the problem that this makes of given events."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats, Ints, checked, whole
from hawkeskit.data.events import Events
from hawkeskit.engines.engine import NUMBA, Engine
from hawkeskit.errors import InputError
from hawkeskit.families.choice import family_for
from hawkeskit.families.family import MAX_DENSE_TYPES, Family, too_many
from hawkeskit.families.linear import small
from hawkeskit.families.lowrank.objective import Structure
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.baselines.gain import HiddenGain
from hawkeskit.parts.baselines.whole import Baseline
from hawkeskit.parts.combinations import (
    GAIN,
    JAX,
    LINK,
    OWN_EXPONENTS,
    OWN_GAINS,
    RANK,
    SET_BASELINE,
    SINCE_LAST,
    STREAMED,
    SYMMETRY,
    require_combination,
)
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.parts.links import NAMED, FunctionLink, Link
from hawkeskit.parts.marks.rules import Marks
from hawkeskit.parts.marks.weigher import Weigher
from hawkeskit.parts.penalties import Penalty
from hawkeskit.sources.source import Source
from hawkeskit.sources.stored import StoredEvents, frame_of
from hawkeskit.sources.streamed import source_of
from hawkeskit.ties.settle import Ties

MAX_RANK = 512


@dataclass(frozen=True, eq=False)
class Recipe:
    """`branching` holds known values, shape (terms or 1, types, types), and NaN for the rest."""

    kernel: Delay
    link: Link
    marks: Marks | None
    baseline: Baseline
    branching: Floats | None
    penalty: Penalty | None
    structure: Structure | None
    tolerance: float | None
    engine: str
    seed: int
    # Under a symmetry, the type that each is swapped with.
    partners: Ints | None = None
    # As in `Problem`.
    slack: float = 0.0

    @cached_property
    def family(self) -> Family:
        return family_for(self.link, self.structure, self.seed, self.tolerance)

    @property
    def holds_baseline(self) -> bool:
        given = (
            [getattr(part, name, None) for name in ("rates", "effects")]
            for part in self.baseline.parts
        )
        return self.baseline.constant is not None or any(
            v is not None for both in given for v in both
        )

    @property
    def by_type(self) -> bool:
        """Whether it holds any value that belongs to one type or pair."""
        own_decays = self.kernel.per and not np.isnan(self.kernel.shape_params()).any()
        reference, draw = (getattr(self.marks, name, ()) for name in ("reference", "draw"))
        own_marks = np.size(reference) > 1 or getattr(draw, "types", None) is not None
        levels = self.holds_baseline and (self.baseline.parts or np.ndim(self.baseline.constant))
        own_marks |= np.size(getattr(self.marks, "exponent", 0)) > 1 or self.partners is not None
        return bool(self.branching is not None or levels or own_decays or own_marks)

    @property
    def by_term(self) -> bool:
        """Whether it holds values for each of the kernel's terms."""
        return self.branching is not None and len(self.branching) > 1

    def with_gain(self, gain: HiddenGain | None) -> Recipe:
        return replace(self, baseline=replace(self.baseline, gain=gain))

    def without_excitation(self, n_types: int) -> Recipe:
        nothing = np.broadcast_to(0.0, (1, n_types, n_types))
        plain = {"kernel": Exponential(), "marks": None, "penalty": None, "structure": None}
        return replace(self, branching=nothing, engine="numba", **plain)  # type: ignore[arg-type]

    def require_possible(self, n_types: int, streamed: bool = False) -> None:
        """Refuse parts that do not combine, and models too large to fit."""
        if not isinstance(self.kernel, Delay):
            raise InputError(
                f"kernel is {self.kernel!r}. Give a kernel, such as hk.Exponential(2.0)."
            )
        if not (self.penalty is None or isinstance(self.penalty, Penalty)):
            raise InputError(f"penalty is {self.penalty!r}. Use hk.L1(), GroupL1() or Ridge().")
        if isinstance(self.link, FunctionLink):
            raise InputError(f"A link that is a function cannot be fitted. Use {', '.join(NAMED)}.")
        if self.engine not in ("numba", "jax"):
            raise InputError(f"engine is {self.engine!r}. Use 'numba' or 'jax'.")
        require_combination(self.features(streamed))
        self.kernel.require_countable(fitting=True)
        self.family.require_room(self.kernel, n_types)
        if self.baseline.gain and n_types > MAX_DENSE_TYPES:  # its test is against a dense model
            raise too_many("with a hidden gain", MAX_DENSE_TYPES, n_types)
        self.kernel.groups(n_types)

    def features(self, streamed: bool) -> set[str]:
        """As `require_combination` names them."""
        present = {
            STREAMED: streamed,
            RANK: self.structure is not None,
            LINK: self.link.signed,
            JAX: self.engine == "jax",
            GAIN: self.baseline.gain is not None,
            OWN_GAINS: getattr(self.baseline.gain, "per", None),
            SET_BASELINE: self.holds_baseline or self.baseline.parts,
            "held branchings": self.branching is not None,
            SYMMETRY: self.partners is not None,
            OWN_EXPONENTS: getattr(self.marks, "per", None),
            SINCE_LAST: self.baseline.follows_events,
        }
        features = {name for name, given in present.items() if given}
        return features | {part.feature for part in (self.kernel, self.penalty) if part is not None}

    def require_ties(self, rule: str) -> None:
        if rule == "merge" and self.marks is not None:
            raise InputError("ties='merge' does not combine with marks. Drop one.")

    def after(self, ties: Ties, events: Events) -> Recipe:
        """For these events, as they were given, once their ties are settled."""
        if ties.action != "spread" or ties.tick is None:
            return self
        parts = tuple(part.after_spread(events, ties.tick) for part in self.baseline.parts)
        return replace(self, baseline=replace(self.baseline, parts=parts))

    def problem(self, events: Events | StoredEvents) -> Problem:
        schedule = self.baseline.settled(events.clock, frame_of(events))
        source = source_of(events, schedule.timeline)
        _require_exposure(source)
        return Problem(
            source,
            schedule,
            None if self.marks is None else _weigher(self.marks, events),
            self._held_levels(schedule, events.n_types),
            self.branching,
            self.penalty if self.penalty and self.penalty.strength else None,
            self._engine_for(source),
            self.slack,
        )

    def _held_levels(self, schedule: Baseline, n_types: int) -> Floats | None:
        if not self.holds_baseline:
            return None
        if not schedule.parts:
            return known_values("baseline", schedule.constant, (n_types,), self.link.signed)[
                :, None
            ]
        if len(levels := schedule.levels(self.link.signed)) != n_types:
            raise InputError(f"baseline must have a row for each of the {n_types} types.")
        return levels

    def _engine_for(self, source: Source) -> Engine:
        if self.engine == "numba":
            return NUMBA
        try:
            engines = import_module("hawkeskit.jax.engine")
        except ImportError as error:
            raise InputError(str(error)) from None
        return engines.engine_for(source.resident.piece, self.structure, self.kernel)

    def suits_small(self, events: Events) -> bool:
        """Whether `fit_small` can fit any short enough sequence of these events."""
        extras = (
            self.marks,
            self.branching,
            self.penalty,
            self.structure,
            self.partners,
            events.weights,
            self.baseline.constant,
        )
        simple = (
            self.kernel.shared_scales and self.kernel.n_terms == 1 and not self.baseline.every_part
        )
        simple &= not self.link.signed and self.engine == "numba"
        simple &= all(extra is None for extra in extras)
        return simple and events.n_types <= small.MAX_TYPES and not events.gaps.size

    def free_links(self, n_types: int) -> Any:
        """Whether each pair's branching is fitted, at any term."""
        if self.branching is None:
            return np.broadcast_to(True, (n_types, n_types))
        return np.isnan(self.branching).any(axis=0)


def _weigher(marks: Marks, events: Events | StoredEvents) -> Weigher:
    if isinstance(events, Events):
        return Weigher(marks, events)
    marks.marks_of(events.sample)
    marks.scores(events.mark_range)
    return Weigher(marks, *events.mark_histogram(marks.rule == "power"))


def _require_exposure(source: Source) -> None:
    """An event at a level that is never observed for any time would have no limit to its rate."""
    timeline, events = source.timeline, source.frame
    if timeline.columns == 1 or source.costs.all():
        return
    bounds, starts, ends, _ = events.windows
    for w in np.flatnonzero((starts == ends) & (np.diff(bounds) > 0)):
        piece = timeline.firsts[w]
        scored = events.times[bounds[w + 1] - 1] == starts[w]
        if scored and not source.costs[timeline.which[piece][timeline.value[piece] > 0]].all():
            raise InputError(
                f"The event at {events.clock.show(starts[w])} lies where the window "
                "meets a gap, in a part of the baseline that is never observed. Give start and end."
            )


def known_values(name: str, given: Any, shape: tuple[int, ...], signed: bool) -> Floats:
    """Numbers to hold, with NaN where None or NaN leaves one free. One number stands for all."""
    try:
        values = np.array(given, dtype=np.float64)
    except TypeError, ValueError:
        raise InputError(f"{name} must be numbers, with None for those to fit.") from None
    checked(name, np.where(np.isnan(values), 0.0, values), signed=signed)
    if values.ndim and values.shape != shape and not values.size == math.prod(shape) == max(shape):
        raise InputError(f"{name} has shape {values.shape}. For these events it must be {shape}.")
    return np.resize(values, shape)


def known_branching(
    branching: Any, mask: Any, terms: int, n_types: int, signed: bool
) -> Floats | None:
    if branching is None and mask is None:
        return None
    known = np.full((1, n_types, n_types), np.nan)
    if branching is not None:
        by_term = terms > 1 and (
            np.ndim(branching) == 3 or (n_types == 1 and np.size(branching) == terms)
        )
        known = known_values("branching", branching, (terms,) * by_term + known.shape[1:], signed)
        known = known.reshape(-1, n_types, n_types)
        if len(known) < terms and np.nan_to_num(known).any():
            shape = (terms, n_types, n_types)
            raise InputError(
                f"To hold a branching other than 0, give it for each term: shape {shape}."
            )
    if mask is not None:
        allowed = known_values("mask", mask, known.shape[1:], False)
        if not np.isin(allowed, (0, 1)).all():
            raise InputError("mask must hold True where a link may exist, and False where not.")
        if np.nan_to_num(known)[:, allowed == 0].any():
            raise InputError("branching holds a link at a value that the mask rules out. Drop one.")
        known[:, allowed == 0] = 0.0
    return known


def structure_of(
    n_types: int, rank: int | None, symmetric: bool, diagonal: bool
) -> Structure | None:
    if rank is None:
        if symmetric or diagonal:
            raise InputError("symmetric and diagonal belong to a low-rank model. Give a rank too.")
        return None
    if whole("rank", rank) > min(n_types, MAX_RANK):
        limit = f"the {n_types:,} types" if rank > n_types else f"{MAX_RANK}"
        raise InputError(f"rank is {rank}, more than {limit}. Lower it.")
    return Structure(int(rank), bool(symmetric), bool(diagonal))
