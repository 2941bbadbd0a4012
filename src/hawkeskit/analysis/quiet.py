"""The events that a model expects after given times, for as long as none comes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import gammainc, logsumexp

from hawkeskit.analysis.gain import chances_before
from hawkeskit.analysis.intensity import states_before
from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import NO_GAPS
from hawkeskit.loops.recursion import Bank
from hawkeskit.loops.timeline import Timeline
from hawkeskit.parts.kernels.expansion import erlang_densities
from hawkeskit.parts.kernels.jacobian import Jacobian
from hawkeskit.parts.process import Process
from hawkeskit.simulation.routes import channels_of

# Within a cell of delays this much longer than the one before, the rate is taken at the middle.
_GROWTH = 2 ** (1 / 8)
_ENTRIES_AT_ONCE = 1 << 21


def delay_edges(process: Process, horizon: float) -> Floats:
    """From 0 to the horizon, in cells over which nothing changes much."""
    every = np.empty(0, np.int64)
    first = min(process.time_scales(every, every)[0] / 30, horizon / 1e4)
    edges = np.geomspace(first, horizon, int(np.log(horizon / first) / np.log(_GROWTH)) + 2)
    last = process.schedule.since_last()
    ages = last[0].ages if last else np.empty(0)
    return np.union1d(np.append(0.0, edges), ages[ages < horizon])


class Quiet:
    """After ascending times in one sequence, given the events before each. `edges` are delays."""

    def __init__(
        self, process: Process, events: Events, run: int, starts: Floats, edges: Floats
    ) -> None:
        self._process = process
        self._events = events.sequence_range(run, run + 1) if events.n_sequences > 1 else events
        self._starts = starts
        self._edges = edges
        self._middles = (edges[1:] + edges[:-1]) / 2
        times = events.sequence(run)[0]
        self._span = starts[-1] + edges[-1] - float(times.min(initial=starts[0]))
        each = edges.size * (1 if process.linear and not process.gain else process.n_types + 20)
        size = max(_ENTRIES_AT_ONCE // max(each, 64 * process.n_types), 1)
        self._blocks = [slice(low, low + size) for low in range(0, starts.size, size)]

    def _states(self, bank: Bank) -> Iterator[Floats]:
        weighed = self._process.weighed(self._events)
        return states_before(weighed, 0, bank, self._starts, self._blocks)

    def _timeline(self) -> Timeline:
        """With no event, and so as it is long after any."""
        frame = self._events.within(0, self._starts[0], self._starts[-1] + self._edges[-1])
        blank = frame.only(np.zeros(frame.times.size, bool)).replaced(gaps=NO_GAPS)
        return self._process.schedule.timeline(blank)

    def _by_last(self, block: slice, levels: Floats) -> Floats | float:
        """What the last event adds to these rows of the baseline, shape (starts, cells, rows)."""
        times, types, _ = self._events.sequence(0)
        if (found := self._process.schedule.since_last()) is None or not times.size:
            return 0.0
        starts, own = self._starts[block], levels[:, found[1]].T
        last = np.searchsorted(times, starts) - 1
        ages = np.where(last >= 0, starts - times[last], np.inf)[:, None] + self._middles
        return own[found[0].columns_at(types[last, None], ages)] - own[-1]

    def _backgrounds(self) -> Iterator[Floats]:
        """In a linear model: the integral of each gain's baseline, shape (starts, edges, gains)."""
        process, timeline, widths = self._process, self._timeline(), np.diff(self._edges)
        apart = getattr(process.gain, "per", None)
        levels = process.levels if apart else process.levels.sum(axis=0)[None]
        knots = np.append(timeline.begins, timeline.begins[-1] + timeline.lengths[-1])
        amounts = timeline.rates(levels) * timeline.lengths[:, None]
        reached = np.pad(np.cumsum(amounts, axis=0), ((1, 0), (0, 0)))
        for block in self._blocks:
            times = self._starts[block, None] + self._edges
            found = np.dstack([np.interp(times, knots, own) for own in reached.T])
            found -= found[:, :1].copy()
            added = self._by_last(block, levels) * widths[:, None]
            found[:, 1:] += np.cumsum(added, axis=-2)
            yield found

    def _triggered(self) -> Iterator[Floats]:
        """In a linear model: the past's children that are due by each edge."""
        channels = channels_of(self._process, self._span)
        bank, shared = channels.bank(), len(channels.rates) == 1
        left = channels.stages - np.arange(bank.moments[0])[:, None, None]
        x = np.multiply.outer(channels.rates[:, channels.lanes], self._edges)
        due = gammainc(np.maximum(left, 1)[..., None], x) * (left > 0)[..., None]
        for states in self._states(bank):
            by_source = states[..., : bank.used].reshape(*states.shape[:2], -1, bank.n_rates)
            owed = by_source[..., channels.lanes] * channels.amounts
            yield np.tensordot(owed.sum(axis=2, keepdims=True) if shared else owed, due, 3)

    def _excitations(self, rows: slice, jacobian: Jacobian) -> Iterator[Floats]:
        """Of these targets at the middle of each cell, shape (starts, cells, targets)."""
        bank, distinct = jacobian.bank, jacobian.distinct
        weights = jacobian.reading(self._process.theta(rows)).weights[:, 0, :, : bank.used]
        weights = weights.reshape(*weights.shape[:2], -1, distinct)
        rates, depth = bank.lanes[0, :distinct], weights.shape[1]
        shapes = erlang_densities(rates, depth, self._middles) / rates
        for states in self._states(bank):
            own = states[..., : bank.used].reshape(len(states), *weights.shape[1:])
            heights = [
                np.einsum("nkjr,ikjr->nir", own[:, : depth - m], weights[:, m:], optimize=True)
                for m in range(depth)
            ]
            yield np.einsum("mnir,dmr->ndi", heights, shapes, optimize=True)

    def _under_link(self) -> Iterator[Floats]:
        process, timeline = self._process, self._timeline()
        groups = [self._excitations(*group) for group in process.jacobians(self._span)]
        for block, *excitations in zip(self._blocks, *groups, strict=True):
            times = self._starts[block, None] + self._middles
            pieces = timeline.pieces_of(np.zeros(times.size, int), times.ravel())
            drives = timeline.rates(process.levels, pieces).reshape(*times.shape, -1)
            drives += np.dstack(excitations) + self._by_last(block, process.levels)
            amounts = process.link(drives).sum(axis=2) * np.diff(self._edges)
            yield np.pad(np.cumsum(amounts, axis=1), ((0, 0), (1, 0)))

    def hazards(self, mean: bool = False) -> Iterator[Floats]:
        """For blocks of the starts: minus the log of the chance of no event by each edge. With
        `mean`, a hidden gain counts by its mean and so is not learned from the silence."""
        process = self._process
        if not process.linear:
            yield from self._under_link()
            return
        chances: Any = process.gain and chances_before(process, self._events, 0, self._starts)
        parts = zip(self._blocks, self._backgrounds(), self._triggered(), strict=True)
        for block, background, triggered in parts:
            if process.gain:
                levels, own = process.gain.chain.levels, chances[block, None]
                background = (
                    background * (own @ levels)
                    if mean
                    else -logsumexp(-background[..., None] * levels, 3, own)
                )
            yield background.sum(axis=2) + triggered
