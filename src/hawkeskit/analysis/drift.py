"""Tests for a baseline that changes: over the window, or with the time of day.

Excitation can soak up a changing baseline so well that the residuals look right. So a linear
model is set against one whose baseline is free in each bin and whose excitation is rescaled.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from hawkeskit.analysis.intensity import Rows
from hawkeskit.arrays import Floats, Ints, sum_by
from hawkeskit.data.clock import NANOSECONDS
from hawkeskit.data.events import Events
from hawkeskit.data.labels import stable_order
from hawkeskit.parts.process import Process
from hawkeskit.solvers.lbfgs import Ascent, Slopes

_LEVELS = 96
_DAY_BINS = 12


class Statistic(NamedTuple):
    chi_square: float
    freedom: int

    def p_value(self, dispersion: float = 1.0) -> float:
        return float(chdtrc(self.freedom, self.chi_square / dispersion))


class Drift:
    def __init__(self, process: Process, events: Events, rows: Rows) -> None:
        self._events, self._rows, self._process = events, rows, process
        self._times = events.times[events.scored()]
        if process.linear:
            self._background = rows.baselines / rows.rates
            # An event enters only through its background share, so like ones are lumped.
            self._level = (np.sqrt(np.sqrt(self._background)) * (_LEVELS - 1)).astype(np.int32)

    @cached_property
    def over_window(self) -> Statistic | None:
        """None with too few events."""
        events, count = self._events, min(32, len(self._events) // 50)
        if count < 2:
            return None
        width = (events.end - events.start) / count
        bins = np.minimum(((self._times - events.start) / width).astype(np.int32), count - 1)
        return self._test(bins, events.start + width * np.arange(1, count), count)

    def dispersion(self) -> float:
        """How much more neighbouring bins differ in background than they should.

        The two largest differences are left out, as those may be the shifts that are sought.
        """
        events, count = self._events, min(64, len(self._events) // 25)
        if not self._process.linear or count < 10:
            return 1.0
        bins = ((self._times - events.start) / (events.end - events.start) * count).astype(np.int32)
        background = sum_by(np.minimum(bins, count - 1), self._background, count)
        if self._process.schedule.parts or events.gaps.size:
            background -= self._expected(
                np.linspace(events.start, events.end, count + 1)[1:-1], count
            )
        # Trimming lowers the mean square by about a fifth.
        squares = np.sort(np.diff(background) ** 2)[:-2]
        return float(squares.mean() / 0.8 / max(2 * (self._background**2).sum() / count, 1e-9))

    @cached_property
    def over_day(self) -> Statistic | None:
        """None where the events do not span two known days."""
        events = self._events
        if events.unit is None or len(events) < 50 * _DAY_BINS:
            return None
        width = NANOSECONDS["d"] / NANOSECONDS[events.unit] / _DAY_BINS
        if events.end - events.start < 2 * _DAY_BINS * width:
            return None
        first, last = (int(edge // width) for edge in (events.start, events.end))
        if last - first > 5_000_000:
            return None
        bins = (np.floor(self._times / width).astype(np.int64) - first) % _DAY_BINS
        return self._test(bins, width * np.arange(first + 1.0, last + 1), _DAY_BINS)

    def _expected(self, cuts: Floats, count: int) -> Floats:
        """The background of all types, in bins that take turns at the `cuts`."""
        timeline = self._process.schedule.timeline(self._events, cuts)
        total = timeline.rates(self._process.levels.sum(axis=0, keepdims=True))[:, 0]
        owners = np.searchsorted(cuts, timeline.begins, "right") % count
        return sum_by(owners, total * timeline.lengths, count)

    def _test(self, bins: Ints, cuts: Floats, count: int) -> Statistic | None:
        if not self._process.linear:
            return self._residual_test(bins, count)
        expected = self._expected(cuts, count)
        cells = bins * _LEVELS + self._level
        counts = np.bincount(cells, minlength=count * _LEVELS)
        shares = np.bincount(cells, self._background, counts.size)
        used = np.flatnonzero(counts)
        owner, weight, share = used // _LEVELS, counts[used], shares[used] / counts[used]
        cost = np.append(expected, max(self._rows.totals.sum() - expected.sum(), 0.0))

        def slopes(scales: Floats, none: Floats) -> Slopes:
            ratio = scales[owner] * share + scales[-1] * (1 - share)
            level: Any = np.bincount(owner, weight * share / ratio, cost.size)
            level[-1] = (weight * (1 - share) / ratio).sum()
            return Slopes(weight @ np.log(ratio) - (scales - 1) @ cost, level, cost, none, none)

        gain = Ascent(slopes, np.ones(cost.size), np.empty(0)).run(60, 0.01).value
        return Statistic(2 * max(gain, 0.0), int(np.count_nonzero(cost)))

    def _residual_test(self, bins: Ints, count: int) -> Statistic | None:
        """Each gap is binned by the event before it, which is known before the gap is."""
        order = stable_order(self._events.types[self._events.scored()], self._events.n_types)
        sizes = np.bincount(bins[order[:-1]], minlength=count)
        excess = np.bincount(bins[order[:-1]], self._rows.gaps[order[1:]] - 1, count)
        if not (enough := sizes >= 20).any():
            return None
        return Statistic((excess[enough] ** 2 / sizes[enough]).sum(), int(enough.sum()))
