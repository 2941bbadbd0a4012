"""The events of a linear model that nothing triggers."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.gain import draw_background
from hawkeskit.loops.timeline import Timeline
from hawkeskit.parts.process import Process
from hawkeskit.simulation.request import Request


class Roots(NamedTuple):
    """Without `paths`, each event is as likely to be in any."""

    times: Floats
    types: Ints
    paths: Ints | None = None


class Background:
    """Each column of the baseline as a line on which its events fall evenly."""

    # Whether stretches of one path can be drawn apart.
    divisible = True

    def __init__(self, timeline: Timeline, levels: Floats) -> None:
        amounts = (timeline.value * timeline.lengths[:, None]).ravel()
        order = np.argsort(timeline.which.ravel(), kind="stable")
        order = order[amounts[order] > 0]
        pieces, self._costs = order // timeline.which.shape[1], timeline.costs()
        self._begins, self._lengths = timeline.begins[pieces], timeline.lengths[pieces]
        self._edges = np.append(0.0, np.cumsum(amounts[order]))
        self._means = levels * self._costs
        self.expected = float(self._means.sum())

    def draw(self, rng: np.random.Generator, stretch: Floats, paths: int) -> Roots:
        """The events on this share of each line."""
        counts = rng.poisson(self._means * (np.ptp(stretch) * paths))
        types = np.repeat(np.arange(len(counts), dtype=np.int32), counts.sum(axis=1))
        shares = rng.uniform(stretch[0], stretch[1], types.size)
        piece = 0
        if self._begins.size != 1:
            columns = np.repeat(np.tile(np.arange(self._costs.size), len(counts)), counts.ravel())
            places = (np.cumsum(self._costs) - self._costs)[columns] + shares * self._costs[columns]
            piece = np.searchsorted(self._edges[1:-1], places, "right")  # type: ignore[assignment]
            shares = np.clip((places - self._edges[piece]) / np.diff(self._edges)[piece], 0, 1)
        return Roots(self._begins[piece] + shares * self._lengths[piece], types)


class GainedBackground:
    """Under a hidden gain, which has to be followed from event to event."""

    divisible = False

    def __init__(self, request: Request, process: Process) -> None:
        self._gain, self._levels = process.schedule.gain, process.levels
        self._timeline, self._budget = request.timeline, request.budget
        self._renewals = request.renewals
        # Only a guide to how the work is cut, as a rare high level may never come.
        self.expected = min(float((self._levels @ self._timeline.costs()).sum()), 1e6)

    def _of_one(
        self, rng: np.random.Generator, row: Floats, start: Floats, paths: int
    ) -> tuple[Floats, Ints, Ints]:
        """The times, pieces and paths under one gain, on a baseline with this row of levels."""
        timeline, sizes = self._timeline, np.zeros(paths, np.int64)
        rates = timeline.rates(row[None])[:, 0]
        edges = np.append(0.0, np.cumsum(rates * timeline.lengths))
        periods = np.searchsorted(self._renewals, timeline.begins, "right")
        ends = np.append(edges[1:-1][np.diff(periods) > 0], edges[-1])
        most = self._budget.most + 1
        places = draw_background(rng, self._gain.chain, start, ends, most, sizes)
        self._budget.require(places.size)
        pieces = np.searchsorted(edges, places, "right") - 1
        times = timeline.begins[pieces] + (places - edges[pieces]) / rates[pieces]
        return times, pieces, np.repeat(np.arange(paths, dtype=np.int32), sizes)

    def _types_in(self, rng: np.random.Generator, pieces: Ints) -> Ints:
        """First one of the columns that are on, and then a type by its level there."""
        timeline, totals = self._timeline, self._levels.sum(axis=0)
        which = timeline.which[pieces]
        reached = np.cumsum(totals[which] * timeline.value[pieces], axis=1)
        chosen = (reached < rng.random((pieces.size, 1)) * reached[:, -1:]).sum(axis=1)
        columns = which[np.arange(pieces.size), chosen]
        shares = np.cumsum(self._levels / np.maximum(totals, 1e-300), axis=0)
        line = (np.minimum(shares, 1.0) + np.arange(totals.size)).T.ravel()
        found = np.searchsorted(line, columns + rng.random(pieces.size), "right")
        return np.clip(found - columns * len(shares), 0, len(shares) - 1).astype(np.int32)

    def draw(self, rng: np.random.Generator, stretch: Floats, paths: int) -> Roots:
        gain = self._gain
        rows = self._levels if gain.per else self._levels.sum(axis=0)[None]
        starts = np.tile(gain.chain.law, (len(rows), 1)) if gain.start is None else gain.start
        drawn = [self._of_one(rng, *own, paths) for own in zip(rows, starts, strict=True)]
        times, pieces, owners = map(np.concatenate, zip(*drawn, strict=True))
        if not gain.per:
            return Roots(times, self._types_in(rng, pieces), owners)
        sizes = [own[0].size for own in drawn]
        return Roots(times, np.repeat(np.arange(len(rows), dtype=np.int32), sizes), owners)


def background_of(request: Request, process: Process) -> Background | GainedBackground:
    if process.gain:
        return GainedBackground(request, process)
    return Background(request.timeline, process.levels)
