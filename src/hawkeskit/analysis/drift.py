"""Tests for a baseline that changes: over the window, or with the time of day.

Excitation can soak up a changing baseline so well that the residuals look right. So a linear
model is set against one whose baseline is free in each bin and whose excitation is rescaled.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from hawkeskit.analysis.intensity import Rows, integrated_baseline
from hawkeskit.arrays import Floats, Ints, sum_by
from hawkeskit.data.clock import NANOSECONDS
from hawkeskit.data.events import Events
from hawkeskit.loops.compiling.jit import compiled
from hawkeskit.optimise.lbfgs import Ascent, Slopes
from hawkeskit.parts.process import Process

_LEVELS = 96
_DAY_BINS = 12


class Statistic(NamedTuple):
    chi_square: float
    freedom: int

    def p_value(self, dispersion: float = 1.0) -> float:
        return float(chdtrc(self.freedom, self.chi_square / dispersion))


class Drift(NamedTuple):
    """A test is None with too few events, or where they do not span two known days.

    `dispersion` is how much more neighbouring bins differ in background than they should.
    """

    over_window: Statistic | None
    over_day: Statistic | None
    dispersion: float


class Bins(NamedTuple):
    """`steps` stretches of one `width` from the `origin`, which take turns at `size` bins."""

    origin: float
    width: float
    steps: int
    size: int


def binnings(frame: Events, n_events: int) -> list[Bins | None]:
    """For each field of `Drift`."""
    coarse, fine = (
        Bins(frame.start, (frame.end - frame.start) / size, size, size) if size >= least else None
        for size, least in ((min(32, n_events // 50), 2), (min(64, n_events // 25), 10))
    )
    if frame.unit is None or n_events < 50 * _DAY_BINS:
        return [coarse, None, fine]
    width = NANOSECONDS["d"] / NANOSECONDS[frame.unit] / _DAY_BINS
    first, last = (int(edge // width) for edge in (frame.start, frame.end))
    known = 2 * _DAY_BINS * width <= frame.end - frame.start and last - first <= 5_000_000
    return [
        coarse,
        Bins(first * width, width, last - first + 1, _DAY_BINS) if known else None,
        fine,
    ]


@compiled
def _fill(bins: Bins, times: Floats, background: Floats, places: Ints, cells: Floats) -> None:
    """Each event's bin, or each cell's sums: whichever is not empty."""
    step = 0
    own = 0
    scale = 1 / bins.width
    for n in range(times.size):
        reached = min(int((times[n] - bins.origin) * scale), bins.steps - 1)
        if reached != step:
            step, own = reached, reached % bins.size
        if places.size:
            places[n] = own
            continue
        share = background[n]
        level = int(np.sqrt(np.sqrt(np.float32(min(share, 1.0)))) * (_LEVELS - 1))
        cells[own, level, 0] += 1
        cells[own, level, 1] += share
        cells[own, level, 2] += share * share


def _cells_of(every: list[Bins | None], times: Floats, background: Floats) -> list[Floats]:
    """An event enters only through its background share, so like ones are lumped in a cell.

    Cells hold the sums of the shares' powers 0, 1 and 2, and add up over stretches of events.
    """
    found = [np.zeros((bins.size if bins else 0, _LEVELS, 3)) for bins in every]
    for bins, cells in zip(every, found, strict=True):
        if bins:
            _fill(bins, times, background, np.empty(0, np.int32), cells)
    return found


def _expected(process: Process, frame: Events, bins: Bins) -> Floats:
    """The background of all types."""
    parts = integrated_baseline(
        process, frame, bins.origin + bins.width * np.arange(bins.steps + 1)
    )
    parts[parts < 1e-12 * parts.max()] = 0.0  # what rounding leaves in a gap
    return sum_by(np.arange(bins.steps) % bins.size, parts, bins.size)


def _ratio_test(cells: Floats, expected: Floats, total: float) -> Statistic:
    owner, level = np.nonzero(cells[:, :, 0])
    weight, share = cells[owner, level, 0], cells[owner, level, 1] / cells[owner, level, 0]
    cost = np.append(expected, max(total - expected.sum(), 0.0))

    def slopes(scales: Floats, none: Floats) -> Slopes:
        ratio = np.maximum(scales[owner] * share + scales[-1] * (1 - share), 1e-100)
        level: Any = np.bincount(owner, weight * share / ratio, cost.size)
        level[-1] = (weight * (1 - share) / ratio).sum()
        return Slopes(weight @ np.log(ratio) - (scales - 1) @ cost, level, cost, none, none)

    gain = Ascent(slopes, np.ones(cost.size), np.empty(0)).run(60, 0.01).value
    return Statistic(2 * max(gain, 0.0), int(np.count_nonzero(cost)))


def _dispersion(cells: Floats, expected: Floats) -> float:
    """The two largest differences are left out, as those may be the shifts that are sought."""
    squares = np.sort(np.diff(cells[:, :, 1].sum(axis=1) - expected) ** 2)[:-2]
    # Trimming lowers the mean square by about a fifth.
    return float(squares.mean() / 0.8 / max(2 * cells[:, :, 2].sum() / len(cells), 1e-9))


def _linear_drift(
    process: Process, frame: Events, every: list[Bins | None], cells: list[Floats], total: float
) -> Drift:
    window, day = (
        _ratio_test(own, _expected(process, frame, bins), total) if bins else None
        for bins, own in zip(every[:2], cells, strict=False)
    )
    fine = every[2]
    return Drift(window, day, _dispersion(cells[2], _expected(process, frame, fine)) if fine else 1)


@compiled
def _sum_residuals(
    types: Ints, places: Ints, residuals: Floats, before: Ints, sums: Floats
) -> None:
    for n in range(types.size):
        i = np.uint32(types[n])
        if before[i] >= 0:
            sums[0, before[i]] += 1
            sums[1, before[i]] += residuals[n] - 1
        before[i] = places[n]


def _residual_sums(every: list[Bins | None], events: Events, residuals: Floats) -> list[Floats]:
    """For the first two binnings: each bin's number of residuals, and their excess over 1. A
    residual is binned by the event before it, which is known first."""
    times, types = events.times[events.scored()], events.types[events.scored()]
    found = [np.zeros((2, bins.size if bins else 0)) for bins in every[:2]]
    for bins, sums in zip(every, found, strict=False):
        if bins:
            places = np.empty(times.size, np.int32)
            _fill(bins, times, residuals, places, np.empty((0, 0, 0)))
            _sum_residuals(types, places, residuals, np.full(events.n_types, -1), sums)
    return found


def _residual_test(sizes: Floats, excess: Floats) -> Statistic | None:
    if not (enough := sizes >= 20).any():
        return None
    return Statistic((excess[enough] ** 2 / sizes[enough]).sum(), int(enough.sum()))


def _has_known_background(process: Process) -> bool:
    return process.linear and process.gain is None


def drift_sums(
    process: Process, every: list[Bins | None], events: Events, rows: Rows
) -> list[Floats]:
    """What `drift_from` needs of these events. It adds up over stretches of them."""
    if not _has_known_background(process):
        return _residual_sums(every, events, rows.residuals)
    shares = rows.baselines / np.maximum(rows.rates, 1e-300)
    return _cells_of(every, events.times[events.scored()], shares)


def drift_from(
    process: Process, frame: Events, every: list[Bins | None], sums: list[Floats], total: float
) -> Drift:
    """`total` is the number of events that the model expects."""
    if _has_known_background(process):
        return _linear_drift(process, frame, every, sums, total)
    return Drift(_residual_test(*sums[0]), _residual_test(*sums[1]), 1.0)


def drift_of(process: Process, events: Events, rows: Rows) -> Drift:
    every = binnings(events, len(events))
    sums = drift_sums(process, every, events, rows)
    return drift_from(process, events, every, sums, rows.totals.sum())
