"""Windows with too many or too few events.

A burst raises the intensity, and so explains itself event by event. A window's count is therefore
set against what the model expected when the window opened. Given the events that would then come
with no further excitation, the count is a Poisson number of clusters; simulation gives their mean
and spread, and the generalised Poisson law the far tails.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from hawkeskit.analysis.quiet import Quiet, delay_edges
from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import ranges
from hawkeskit.data.labels import named
from hawkeskit.errors import InputError
from hawkeskit.parts.process import Process
from hawkeskit.simulation.replica import replicate
from hawkeskit.tables import Table
from hawkeskit.work import announce

MAX_WINDOWS = 10_000_000
# The law comes from about so many simulated windows, unless they hold more events than this.
SIMULATED, SIMULATED_EVENTS = 5000, 300_000
_MOST_REPLICAS, _HIGHEST_RADIUS = 100, 0.99
# A window is significant if chance would make any of them as extreme this seldom.
_LEVEL = 0.05


class Windows(NamedTuple):
    """`calm` is the count to expect in each with no further event, and `leaders` its commonest
    type, or -1."""

    runs: Ints
    starts: Floats
    calm: Floats
    counts: Ints
    leaders: Ints

    @staticmethod
    def joined(parts: list[Windows]) -> Windows:
        return Windows._make(map(np.concatenate, zip(*parts, strict=True)))

    def only(self, rows: Any) -> Windows:
        return Windows._make(column[rows] for column in self)


class CountLaw(NamedTuple):
    """The mean is `slope * calm + offset`, and the variance `dispersion` times that."""

    slope: float
    offset: float
    dispersion: float

    @staticmethod
    def of(windows: Windows, proportional: bool) -> CountLaw:
        calm, counts = windows.calm, windows.counts
        if not counts.sum() > 0 < calm.sum():
            return CountLaw(1.0, 0.0, 1.0)
        slope = most = counts.sum() / calm.sum()
        if not proportional and calm.var() > 0:
            slope = np.clip(np.cov(calm, counts, bias=True)[0, 1] / calm.var(), 0.0, most)
        offset = max(counts.mean() - slope * calm.mean(), 0.0)
        squares = (counts - slope * calm - offset) ** 2
        return CountLaw(float(slope), float(offset), max(float(squares.sum() / counts.sum()), 0.01))

    def means(self, windows: Windows) -> Floats:
        return self.slope * windows.calm + self.offset

    def _deviate(self, means: Floats, bound: Any) -> Floats:
        """The normal deviate of a bound between two counts, by the saddle point."""
        growth = 1 - 1 / np.sqrt(max(self.dispersion, 1.0))
        seeds = means * (1 - growth)
        ratio = bound / (seeds + bound * growth)
        tilt = np.log(ratio) - growth * (ratio - 1)
        root = np.sign(tilt) * np.sqrt(2 * np.maximum(tilt * bound - seeds * (ratio - 1), 0.0))
        curved = 2 * np.sinh(tilt / 2) * np.sqrt(seeds * ratio / (seeds * ratio / bound) ** 3)
        clear = np.abs(root) > 0.01
        root[clear] += np.log(curved[clear] / root[clear]) / root[clear]
        return root

    def surprises(self, windows: Windows) -> Floats:
        """Minus the log of the chance of a count as far out, on either side."""
        means, counts = np.maximum(self.means(windows), 1e-12), windows.counts
        many = self._deviate(means, np.maximum(counts - 0.5, 0.5))
        few = self._deviate(means, counts + 0.5)
        empty = -means / np.sqrt(max(self.dispersion, 1.0))
        few, many = np.where(counts, few, ndtri_exp(empty)), np.where(counts, many, -np.inf)
        furthest = np.maximum(many, -few) / np.sqrt(min(self.dispersion, 1.0))
        return np.maximum(-np.log(2) - log_ndtr(-furthest), 0.0)


def _leaders(cells: Ints, types: Ints, count: int, n_types: int) -> Ints:
    pairs, sizes = np.unique(cells * np.int64(n_types) + types, return_counts=True)
    pairs = pairs[np.argsort(sizes, kind="stable")]
    leaders = np.full(count, -1)
    leaders[pairs // n_types] = pairs % n_types
    return leaders


def windows_of(process: Process, events: Events, length: float) -> Windows:
    """Whole ones, laid end to end from the start of each stretch that was observed."""
    bounds, opens, closes, runs = events.windows
    sizes = np.floor((closes - opens) / length + 1e-9)
    if not 0 < sizes.sum() <= MAX_WINDOWS:
        raise InputError(
            f"A window of {events.clock.length(length)} gives {sizes.sum():,.0f} whole windows. "
            f"Give one that makes from 1 to {MAX_WINDOWS:,}."
        )
    counts = sizes.astype(np.int64)
    places, stretches = ranges(0 * counts, counts)
    starts, own_runs = opens[stretches] + places * length, runs[stretches]
    theirs = np.repeat(np.arange(counts.size), np.diff(bounds))
    within = np.floor((events.times - opens[theirs]) / length)
    inside = (within >= 0) & (within < counts[theirs])
    cells = (np.cumsum(counts) - counts)[theirs[inside]] + within[inside].astype(np.int64)
    # Only a link or a last event makes the way to the window's end matter.
    edges = np.array([0.0, length]) if process.branches else delay_edges(process, length)
    cuts, calm = np.flatnonzero(np.diff(own_runs)) + 1, []
    for run, own in zip(own_runs[np.append(0, cuts)], np.split(starts, cuts), strict=True):
        calm += [found[:, -1] for found in Quiet(process, events, run, own, edges).hazards(True)]
    leaders = _leaders(cells, events.types[inside], starts.size, events.n_types)
    seen = np.bincount(cells, minlength=starts.size)
    return Windows(own_runs, starts, np.concatenate(calm), seen, leaders)


def count_law(process: Process, frame: Events, length: float) -> CountLaw:
    """From simulations in the frame's windows."""
    if process.linear and process.spectral_radius > _HIGHEST_RADIUS:
        process = process.scaled(1.0, _HIGHEST_RADIUS / process.spectral_radius)
    rng, parts, drawn = np.random.default_rng(0), list[Windows](), 0
    while len(parts) < _MOST_REPLICAS and drawn < SIMULATED_EVENTS:
        announce("Simulating usual windows")
        replica = replicate(process, frame, rng)
        parts.append(windows_of(process, replica, length))
        drawn += len(replica)
        # The spread of rare clusters takes many events as well as many windows.
        if len(parts) * parts[0].starts.size >= SIMULATED and drawn >= 4 * SIMULATED:
            break
    return CountLaw.of(Windows.joined(parts), process.branches)


def ranked(windows: Windows, law: CountLaw, frame: Events, length: float, tests: int) -> Table:
    """`frame` gives the labels and the clock, and there were this many `tests` in all."""
    surprises = law.surprises(windows)
    order = np.argsort(-surprises, kind="stable")
    windows, surprises = windows.only(order), surprises[order]
    means, significant = law.means(windows), surprises > np.log(max(tests, 1) / _LEVEL)
    columns: dict[str, Any] = {}
    if frame.n_sequences > 1:
        columns["sequence"] = named(frame.sequence_labels, windows.runs)
    columns |= {
        "start": frame.clock.stamps(windows.starts),
        "end": frame.clock.stamps(windows.starts + length),
        "observed": windows.counts,
        "expected": means,
        "surprise": surprises,
        "p_value": np.exp(-surprises),
        "significant": significant,
    }
    if frame.n_types > 1:
        columns["mostly"] = np.array([*frame.labels, None], object)[windows.leaders]
    title = (
        f"Windows of {frame.clock.length(length)}, most surprising first: {significant.sum():,} of "
        f"{tests:,} are beyond what the model's chance gives"
    )
    return Table(columns, title, 10)


def anomalies(process: Process, events: Events, length: float) -> Table:
    process.require_recursive()
    windows = windows_of(process, events, length)
    frame = events
    if events.times.size > SIMULATED_EVENTS + 1:
        first = events.head(SIMULATED_EVENTS)
        frame = first if (first.windows.ends - first.windows.starts).max() > 20 * length else events
    return ranked(windows, count_law(process, frame, length), events, length, windows.starts.size)
