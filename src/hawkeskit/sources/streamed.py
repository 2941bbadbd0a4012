"""A source whose pieces stay in files or on a cluster."""

from collections.abc import Callable
from copy import copy
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.engines.engine import TargetSums
from hawkeskit.loops.linear.dense import target_batches
from hawkeskit.loops.recursion import Bank
from hawkeskit.sources.pieces import Piece
from hawkeskit.sources.source import (
    MemorySource,
    Merge,
    Source,
    TargetTask,
    TimelineOf,
    Weighting,
    Work,
)
from hawkeskit.sources.stored import StoredEvents

# The Gram entries that are summed in one reading of the source.
_ENTRIES = 1 << 23


def _on_piece(timeline_of: TimelineOf, work: Work, piece: Piece, states: list[Floats]) -> Any:
    arrays = PieceArrays.of(piece.events, timeline_of(piece.events), piece.stream)
    return work(arrays, [(piece.since, state) for state in states])


def _all_at_once(sums: Callable[..., TargetSums], task: Any, piece: PieceArrays) -> TargetSums:
    batches, mass = sums(task, piece)
    return TargetSums(list(batches), mass)


class StreamedSource(Source):
    def __init__(self, stored: StoredEvents, timeline_of: TimelineOf) -> None:
        super().__init__(stored.frame, stored.counts, timeline_of(stored.frame))
        self._stored = stored
        self._timeline_of = timeline_of

    @property
    def span(self) -> float:
        return self._stored.span

    @property
    def least_interval(self) -> float:
        return self._stored.least_interval

    @property
    def lead_in(self) -> float:
        _, starts, ends, runs = self.frame.windows
        opening = np.unique(runs, return_index=True)[1]
        until = np.fmin(ends[opening], self._stored.firsts[runs[opening]])
        return float(np.maximum(until - starts[opening], 0.0).sum())

    @property
    def total_weights(self) -> Floats:
        return self.map_reduce([], _total_weights, np.add)

    def weighed(self, weighting: Weighting) -> Self:
        source = copy(self)
        source._stored = self._stored.weighed(weighting)
        return source

    def map_reduce(self, banks: list[Bank], work: Work, merge: Merge) -> Any:
        return self._stored.parts.map_reduce(
            banks, partial(_on_piece, self._timeline_of, work), merge
        )

    def by_target[Task: TargetTask](
        self, sums: Callable[[Task, PieceArrays], TargetSums], task: Task
    ) -> TargetSums:
        def sums_of(run: range) -> TargetSums:
            own = task.rows(slice(run.start, run.stop))
            batches, mass = self.total(task.bank, partial(_all_at_once, sums, own))
            return TargetSums([(run[at.start : at.stop], part) for at, part in batches], mass)

        widths = task.widths
        first, *rest = target_batches(widths + self.costs.size, _ENTRIES, widths.size)
        batches, mass = sums_of(first)
        return TargetSums(chain(batches, (b for run in rest for b in sums_of(run).batches)), mass)


def _total_weights(piece: PieceArrays, _: Any) -> Floats:
    return piece.totals[0]


def source_of(events: Events | StoredEvents, timeline_of: TimelineOf) -> Source:
    if isinstance(events, StoredEvents):
        return StreamedSource(events, timeline_of)
    return MemorySource(events, timeline_of(events))
