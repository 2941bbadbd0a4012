"""Where events are, and how work reaches them. A source knows nothing of models."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, partial
from typing import Any, Protocol, Self

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.engines.engine import TargetSums
from hawkeskit.loops.recursion import Bank, Opening
from hawkeskit.loops.stream import interval_statistics, lead_in, longest_delay
from hawkeskit.loops.timeline import Timeline, steady

# The events' weights, and their sensitivities or an empty array.
Weighting = Callable[[Events], tuple[Floats, Floats]]
TimelineOf = Callable[[Events], Timeline]
# From a piece and its opening for each bank, to a result. Results are merged in order, two at a
# time, by a function that must be associative.
Work = Callable[[PieceArrays, list[Opening | None]], Any]
Merge = Callable[[Any, Any], Any]


class TargetTask(Protocol):
    """Work that splits by target."""

    @property
    def bank(self) -> Bank: ...

    @property
    def widths(self) -> Ints: ...

    def rows(self, rows: slice) -> Self: ...


def added(one: Any, other: Any) -> Any:
    """The sum of arrays and numbers, in tuples and lists of the same shape."""
    if isinstance(one, tuple | list):
        parts = [added(a, b) for a, b in zip(one, other, strict=True)]
        return type(one)(*parts) if hasattr(one, "_fields") else parts
    return one if isinstance(one, range) else one + other


def _opened(work: Callable[[PieceArrays], Any], piece: PieceArrays, openings: list[Any]) -> Any:
    return work(piece.opened(openings[0]))


class Source:
    """`frame` has the windows, labels and clock, and `timeline` the baseline's pieces in them.
    `counts` is each type's scored events, and `costs` the integral of each of the baseline's
    columns."""

    # Whether a pass over some of the events costs only their share.
    samples_cheaply = False

    def __init__(self, frame: Events, counts: Ints, timeline: Timeline) -> None:
        self.frame = frame
        self.counts = counts
        self.timeline = timeline
        self.size = int(counts.sum())
        self.duration = frame.duration
        self.costs = timeline.costs()

    @property
    def span(self) -> float:
        """The longest delay."""
        raise NotImplementedError

    @property
    def least_interval(self) -> float:
        raise NotImplementedError

    @property
    def lead_in(self) -> float:
        """The time in sequences' first windows that comes before any of their events."""
        raise NotImplementedError

    @property
    def total_weights(self) -> Floats:
        """Of each type's scored events."""
        raise NotImplementedError

    def weighed(self, weighting: Weighting) -> Self:
        raise NotImplementedError

    def map_reduce(self, banks: list[Bank], work: Work, merge: Merge) -> Any:
        raise NotImplementedError

    def total(self, bank: Bank, work: Callable[[PieceArrays], Any]) -> Any:
        """The sum of the work over the pieces, each opened with this bank's state."""
        return self.map_reduce([bank], partial(_opened, work), added)

    def by_target[Task: TargetTask](
        self, sums: Callable[[Task, PieceArrays], TargetSums], task: Task
    ) -> TargetSums:
        """As `total`, without every target's sums in memory at once."""
        raise NotImplementedError

    @property
    def resident(self) -> MemorySource:
        """For work that picks events, which a streamed fit does on its sample."""
        raise NotImplementedError

    def poisson_value(self) -> float:
        counts = self.counts[self.counts > 0]
        return float((counts * (np.log(counts / self.duration) - 1)).sum())


class MemorySource(Source):
    """One piece, which is laid out once."""

    samples_cheaply = True

    def __init__(self, events: Events, timeline: Timeline | None = None) -> None:
        timeline = timeline or steady(events.windows.starts, events.windows.ends)
        super().__init__(events, events.counts, timeline)
        self.piece = PieceArrays.of(events, timeline)

    @cached_property
    def span(self) -> float:
        return longest_delay(self.piece.stream)

    @cached_property
    def least_interval(self) -> float:
        return interval_statistics(self.piece.stream)[1]

    @property
    def lead_in(self) -> float:
        return lead_in(self.piece.stream)

    @property
    def total_weights(self) -> Floats:
        return self.piece.totals[0]

    @property
    def resident(self) -> MemorySource:
        return self

    def weighed(self, weighting: Weighting) -> Self:
        source = copy(self)
        source.piece = self.piece.weighed(*weighting(self.frame))
        return source

    def map_reduce(self, banks: list[Bank], work: Work, merge: Merge) -> Any:
        return work(self.piece, [None] * len(banks))

    def by_target[Task: TargetTask](
        self, sums: Callable[[Task, PieceArrays], TargetSums], task: Task
    ) -> TargetSums:
        return sums(task, self.piece)
