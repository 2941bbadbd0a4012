"""One piece of the events, as an engine reads it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats, Ints, frozen
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.loops.linear.traces import ByType
from hawkeskit.loops.recursion import Bank, Opening, carries, exposure
from hawkeskit.loops.stream import Stream, total_weights
from hawkeskit.loops.timeline import Timeline

_NONE = frozen(np.empty(0))


def stream_of(events: Events) -> Stream:
    if events.outside.size:
        raise InputError("This takes times alone, so give it events.without_places().")
    bounds, starts, ends, runs = events.windows
    weights = _NONE if events.weights is None else events.weights
    heads = frozen(np.searchsorted(runs, runs)) if events.gaps.size else runs
    return Stream(events.times, events.types, weights, _NONE, bounds, starts, ends, heads)


@dataclass(frozen=True, eq=False)
class PieceArrays:
    """`totals` are as `total_weights` gives them. The `opening` is what earlier pieces left."""

    events: Events
    stream: Stream
    timeline: Timeline
    totals: Floats
    opening: Opening | None = None
    # Passes at fixed decays need the same states at the chunks' edges again and again.
    _carried: dict[Any, Floats] = field(default_factory=dict, init=False)

    @staticmethod
    def of(events: Events, timeline: Timeline, stream: Stream | None = None) -> PieceArrays:
        stream = stream or stream_of(events)
        return PieceArrays(events, stream, timeline, total_weights(stream, events.counts))

    @cached_property
    def by_type(self) -> ByType:
        return ByType.of(self.stream, self.events.n_types)

    def weighed(self, weights: Floats, sensitivities: Floats) -> PieceArrays:
        stream = self.stream._replace(weights=weights, sensitivities=sensitivities)
        return PieceArrays.of(self.events, self.timeline, stream)

    def opened(self, opening: Opening | None) -> PieceArrays:
        return self if opening is self.opening else replace(self, opening=opening)

    def carries(self, bank: Bank, edges: Ints) -> Floats:
        """The state at the first event of each chunk. It must not be written to."""
        key = bank.lanes[0].tobytes(), bank.moments, bank.reach, edges.tobytes()
        if (states := self._carried.get(key)) is None:
            self._carried.clear()
            states = self._carried[key] = carries(self.stream, bank, edges, self.opening)
        return states

    def exposure(self, bank: Bank, last: tuple[int, Floats] | None = None) -> Floats:
        return exposure(self.stream, bank, self.totals, self.opening, last)
