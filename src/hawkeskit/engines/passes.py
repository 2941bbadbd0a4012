"""Passes over events in memory. Other engines and sources answer the same questions."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.engines.dense import EVERY_EVENT, Columns, Reading, Sums, dense_sums
from hawkeskit.engines.lowrank import Decays, FactorSums, factor_sums
from hawkeskit.engines.scan import Bank, Opening, carries, exposure
from hawkeskit.engines.stream import gap_statistics, longest_delay, stream_of, total_weights
from hawkeskit.engines.timeline import Timeline, steady


class Passes:
    """`counts` is each type's scored events, `duration` the time observed, and `costs` the
    integral of each of the baseline's columns."""

    counts: Ints
    duration: float
    costs: Floats
    # The last chunk's first event and state, for the bank of the latest pass.
    _carried: tuple[Bank, int, Floats] | None = None

    def __init__(
        self, events: Events, timeline: Timeline | None = None, opening: Opening | None = None
    ) -> None:
        self.events, self.stream, self.opening = events, stream_of(events), opening
        self.timeline = timeline or steady(self.stream.starts, self.stream.ends)
        self.counts = events.counts
        self.duration = events.duration
        self.costs = self.timeline.costs()
        self.totals = total_weights(self.stream, self.counts)

    @cached_property
    def size(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def span(self) -> float:
        return longest_delay(self.stream)

    @cached_property
    def least_gap(self) -> float:
        return gap_statistics(self.stream)[1]

    def reweigh(self, weights: Floats, tilts: Floats) -> None:
        self.stream = self.stream._replace(weights=weights, tilts=tilts)
        self.totals = total_weights(self.stream, self.counts)

    def exposure(self, bank: Bank) -> Floats:
        known = self._carried if self._carried and self._carried[0] is bank else None
        return exposure(self.stream, bank, self.totals, self.opening, known[1:] if known else None)

    def dense(
        self,
        bank: Bank,
        reading: Reading,
        columns: Columns | None,
        gradient: bool = True,
        shares: Floats = EVERY_EVENT,
    ) -> Iterator[tuple[range, Sums]]:
        def carry(edges: Ints) -> Floats:
            states = carries(self.stream, bank, edges, self.opening)
            self._carried = (bank, edges[-2], states[-1]) if edges.size > 2 else None
            return states

        return dense_sums(
            self.stream, self.timeline, bank, reading, columns, gradient, shares, carry
        )

    def factors(self, theta: Floats, decays: Decays, diagonal: bool) -> FactorSums:
        return factor_sums(self.stream, self.timeline, theta, decays, diagonal, self.opening)

    def poisson_value(self) -> float:
        counts = self.counts[self.counts > 0]
        return float((counts * (np.log(counts / self.duration) - 1)).sum())
