"""What a fit is asked for, checked; and the problem that this makes of given events."""

import math
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats, checked, whole
from hawkeskit.data.events import Events
from hawkeskit.engines.passes import Passes
from hawkeskit.errors import InputError
from hawkeskit.memory import memory_bytes
from hawkeskit.parts.baselines.whole import Baseline
from hawkeskit.parts.combinations import (
    JAX,
    LINK,
    RANK,
    STREAMED,
    kernel_feature,
    require_combination,
)
from hawkeskit.parts.kernels import Delay, Exponential
from hawkeskit.parts.links import NAMED, FunctionLink, Linear, Link
from hawkeskit.parts.marks import Marks, Weigher
from hawkeskit.parts.penalties import L1, Penalty, Ridge
from hawkeskit.parts.powerlaw import PowerLaw
from hawkeskit.solvers import small
from hawkeskit.solvers.factors import Structure
from hawkeskit.solvers.problem import Problem
from hawkeskit.sources.passes import StoredPasses
from hawkeskit.sources.stored import StoredEvents
from hawkeskit.ties.settle import Ties

MAX_DENSE_TYPES = 5000
MAX_LINK_TYPES = 1000
MAX_OWN_DECAY_TYPES = 200
MAX_RANK = 512
# The solver holds about this many bytes for each entry of the matrix.
_BYTES_PER_ENTRY = 200
_POOL = "pool rare types with min_count (--min-count)"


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

    @property
    def linear(self) -> bool:
        return isinstance(self.link, Linear)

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
        own_decays = getattr(self.kernel, "per", None) and not np.isnan(self.kernel.dials()).any()
        reference, draw = (getattr(self.marks, name, ()) for name in ("reference", "draw"))
        own_marks = np.size(reference) > 1 or getattr(draw, "types", None) is not None
        levels = self.holds_baseline and (self.baseline.parts or np.ndim(self.baseline.constant))
        return bool(self.branching is not None or levels or own_decays or own_marks)

    def require_possible(self, n_types: int, streamed: bool = False) -> None:
        """Refuse parts that do not combine, and models too large to fit."""
        if not isinstance(self.kernel, Delay):
            raise InputError(
                f"kernel is {self.kernel!r}. Give a kernel, such as hk.Exponential(2.0)."
            )
        if not (self.penalty is None or isinstance(self.penalty, L1 | Ridge)):
            raise InputError(f"penalty is {self.penalty!r}. Use hk.L1() or hk.Ridge().")
        if isinstance(self.link, FunctionLink):
            raise InputError(f"A link that is a function cannot be fitted. Use {', '.join(NAMED)}.")
        if self.engine not in ("numba", "jax"):
            raise InputError(f"engine is {self.engine!r}. Use 'numba' or 'jax'.")
        present = {
            STREAMED: streamed,
            RANK: self.structure is not None,
            LINK: not self.linear,
            JAX: self.engine == "jax",
            "marks": self.marks is not None,
            "held values": self.branching is not None or self.holds_baseline,
            "an L1 penalty": isinstance(self.penalty, L1),
            "a ridge penalty": isinstance(self.penalty, Ridge),
        }
        features = {name for name, given in present.items() if given} | kernel_feature(self.kernel)
        require_combination(features, self.link.name)
        if isinstance(self.kernel, PowerLaw) and self.kernel.horizon == math.inf:
            self.kernel.require_countable()
        if self.structure is None:
            self._require_room(n_types)
        self.kernel.groups(n_types)

    def require_ties(self, rule: str) -> None:
        if rule == "merge" and self.marks is not None:
            raise InputError("ties='merge' does not combine with marks. Drop one.")

    def after(self, ties: Ties, events: Events) -> "Recipe":
        """For these events, as they were given, once their ties are settled."""
        if ties.action != "spread" or ties.tick is None:
            return self
        parts = tuple(part.after_spread(events, ties.tick) for part in self.baseline.parts)
        return replace(self, baseline=replace(self.baseline, parts=parts))

    def _require_room(self, n_types: int) -> None:
        own = not isinstance(self.kernel, Exponential) or self.kernel.per is not None
        if (limit := MAX_OWN_DECAY_TYPES if own else MAX_LINK_TYPES) < n_types and (
            own or not self.linear
        ):
            kind = f"with {min(kernel_feature(self.kernel))}" if own else "under a link"
            raise InputError(
                f"A fit {kind} takes at most {limit} types, not {n_types:,}. You can {_POOL}."
            )
        needed = _BYTES_PER_ENTRY * n_types**2 * self.kernel.n_terms
        if n_types > MAX_DENSE_TYPES or (n_types > 500 and needed > memory_bytes()):
            raise InputError(
                f"A dense model of {n_types:,} types needs about {needed / 1e9:,.1f} GB of memory, "
                f"and the limit is {MAX_DENSE_TYPES:,} types or this machine's memory. "
                f"Give a rank (--rank 8), or {_POOL}."
            )

    def problem(self, events: Events | StoredEvents) -> Problem:
        if isinstance(events, StoredEvents):
            schedule = self.baseline.settled(events.clock, events.frame)
            return self.posed(StoredPasses(events, schedule.timeline), schedule)
        schedule = self.baseline.settled(events.clock, events)
        engine = Passes
        if self.engine == "jax":
            try:
                engine = import_module("hawkeskit.jax.engine").passes_for(
                    self.structure, self.kernel
                )
            except ImportError as error:
                raise InputError(str(error)) from None
        weigher = None if self.marks is None else Weigher(self.marks, events)
        return self.posed(engine(events, schedule.timeline(events)), schedule, weigher)

    def posed(self, passes: Passes, schedule: Baseline, weigher: Weigher | None = None) -> Problem:
        _require_exposure(passes)
        strength, levels = getattr(self.penalty, "strength", None) or 0.0, None
        if self.holds_baseline and schedule.parts:
            levels = schedule.levels(not self.linear)
        elif self.holds_baseline:
            levels = known_values(
                "baseline", schedule.constant, passes.counts.shape, not self.linear
            )[:, None]
        if levels is not None and len(levels) != passes.counts.size:
            raise InputError(
                f"baseline must have a row for each of the {passes.counts.size} types."
            )
        l1, ridge = (strength * isinstance(self.penalty, kind) for kind in (L1, Ridge))
        return Problem(passes, schedule, weigher, levels, self.branching, l1, ridge)

    def suits_small(self, events: Events) -> bool:
        """Whether `fit_small` can fit any short enough sequence of these events."""
        extras = (
            self.marks,
            self.branching,
            self.penalty,
            self.structure,
            events.weights,
            self.baseline.constant,
        )
        kernel = self.kernel
        simple = isinstance(kernel, Exponential) and not (
            kernel.per or kernel.scales or self.baseline.parts
        )
        simple &= self.linear and self.engine == "numba" and all(extra is None for extra in extras)
        return simple and events.n_types <= small.MAX_TYPES and not events.gaps.size

    def kernel_for(self, problem: Problem) -> Delay:
        if isinstance(self.kernel, PowerLaw) and self.kernel.horizon is None:
            return replace(self.kernel, horizon=problem.passes.span)
        return self.kernel

    def free_links(self, n_types: int) -> Any:
        """Whether each pair's branching is fitted, at any term."""
        if self.branching is None:
            return np.broadcast_to(True, (n_types, n_types))
        return np.isnan(self.branching).any(axis=0)


def _require_exposure(passes: Passes) -> None:
    """An event at a level that is never observed for any time would have no limit to its rate."""
    timeline, stream = passes.timeline, passes.stream
    if timeline.columns == 1 or passes.costs.all():
        return
    for w in np.flatnonzero((stream.starts == stream.ends) & (np.diff(stream.bounds) > 0)):
        piece, scored = (
            timeline.firsts[w],
            stream.times[stream.bounds[w + 1] - 1] == stream.starts[w],
        )
        if scored and not passes.costs[timeline.which[piece][timeline.value[piece] > 0]].all():
            raise InputError(
                f"The event at {passes.events.clock.show(stream.starts[w])} lies where the window "
                "meets a gap, in a part of the baseline that is never observed. Give start and end."
            )


def known_values(name: str, given: Any, shape: tuple[int, ...], signed: bool) -> Floats:
    """Numbers to hold, with NaN where None or NaN leaves one free. One number stands for all."""
    try:
        values = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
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
