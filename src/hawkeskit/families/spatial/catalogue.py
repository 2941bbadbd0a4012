"""Events with places, laid out once for every pass over their pairs."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints, stable_order
from hawkeskit.data.events import Events
from hawkeskit.loops.spatial.pairs import Steps, Targets
from hawkeskit.parts.baselines.whole import Baseline
from hawkeskit.parts.marks.completeness import Seen, hiding_cut
from hawkeskit.parts.marks.rules import Marks
from hawkeskit.parts.spatial.edges import EdgeView
from hawkeskit.parts.spatial.space import Space


class Exposure(NamedTuple):
    """The time observed, weighed by the share of events that were seen: as the integral of each
    column of the baseline, and as steps."""

    costs: Floats
    steps: Steps


class Queries(NamedTuple):
    """Where an intensity is wanted."""

    times: Floats
    places: Floats
    types: Ints
    sequences: Ints


class Catalogue:
    """Every event is a source. Source s is event `order[s]`, and those of type j are
    `bounds[j]:bounds[j + 1]`. Of the `space`, only its region and `whole_plane` count here."""

    def __init__(
        self, events: Events, space: Space, schedule: Baseline, marks: Marks | None
    ) -> None:
        self.events = events
        self.space = space
        self.schedule = schedule
        self.marks = marks
        self.places = space.places_of(events)
        self.order = stable_order(events.types, events.n_types)
        self.bounds = np.searchsorted(events.types[self.order], np.arange(events.n_types + 1))
        self.runs = events.sequences[self.order]
        self.points = self._points(self.places[self.order], events.times[self.order])
        self.index = np.arange(events.times.size)[events.scored()]
        columns = events.times, self.places, events.types, events.sequences
        self.scored = Queries._make(column[self.index] for column in columns)
        self.cut = hiding_cut(events)

    def _points(self, places: Floats, times: Floats) -> Floats:
        return np.column_stack([self.space.surface.points(places), times])

    @property
    def span(self) -> float:
        """The longest delay."""
        return max(self.events.end - float(self.events.times.min(initial=np.inf)), 0.0)

    @cached_property
    def edge_view(self) -> EdgeView:
        return self.space.edge_view(self.places[self.order])

    def seen_shares(self, levels: Floats) -> Floats:
        assert self.marks is not None
        return Seen.of(self.marks, 0.0, levels).shares

    @cached_property
    def log_seen(self) -> Floats:
        """For each scored event, the log of the share of events that were seen at its time."""
        if self.cut is None:
            return np.zeros(self.index.size)
        return np.log(self.seen_shares(self.cut.rule.levels(self.events)[self.index]))

    def exposure_of(self, frame: Events) -> Exposure:
        """Over the windows of these events, which are some of its own."""
        _, starts, ends, runs = frame.windows
        changes = np.empty(0) if self.cut is None else self.cut.changes
        shares = np.ones(1) if self.cut is None else self.seen_shares(self.cut.levels)
        timeline = self.schedule.timeline(frame, np.unique(changes) if changes.size else None)
        seen = shares[np.searchsorted(changes, timeline.begins, "right")]
        costs = timeline._replace(lengths=timeline.lengths * seen).costs()
        # Only one sequence can have changes.
        windows = np.minimum(np.searchsorted(ends, changes, "right"), ends.size - 1)
        within = (starts[windows] < changes) & (changes < ends[windows])
        opening = shares[np.searchsorted(changes, starts, "right")]
        closing = shares[np.searchsorted(changes, ends, "left")]
        lasting = np.tile(starts < ends, 2)
        times = np.append(np.append(starts, ends)[lasting], changes[within])
        falls = np.append(np.append(-opening, closing)[lasting], -np.diff(shares)[within])
        owners = np.append(np.tile(runs, 2)[lasting], runs[windows[within]])
        order = np.lexsort((times, owners))
        firsts = np.searchsorted(owners[order], np.arange(frame.n_sequences + 1))
        return Exposure(costs, Steps(firsts, times[order], falls[order]))

    @cached_property
    def exposure(self) -> Exposure:
        return self.exposure_of(self.events)

    def targets(self, queries: Queries, which: Ints, value: Floats) -> Targets:
        """With these columns of the baseline."""
        # Complex numbers sort by their real part first.
        keys, wanted = self.runs + 1j * self.points[:, 3], queries.sequences + 1j * queries.times
        pasts = np.empty((queries.times.size, self.events.n_types, 2), np.int64)
        for j in range(self.events.n_types):
            own = slice(self.bounds[j], self.bounds[j + 1])
            pasts[:, j, 0] = own.start + np.searchsorted(self.runs[own], queries.sequences)
            pasts[:, j, 1] = own.start + np.searchsorted(keys[own], wanted)
        return Targets(self._points(queries.places, queries.times), pasts, which, value)

    @cached_property
    def scored_targets(self) -> Targets:
        """Their backgrounds are still to be multiplied by the density at each place."""
        timeline, bounds = self.schedule.timeline(self.events), self.events.windows.bounds
        windows = np.searchsorted(bounds, self.index, "right") - 1
        pieces = timeline.pieces_of(windows, self.scored.times)
        return self.targets(self.scored, timeline.which[pieces], timeline.value[pieces])
