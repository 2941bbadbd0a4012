"""Signs that events follow a clock: cycles, and periods that each have their own level."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.clock import NANOSECONDS
from hawkeskit.data.cycles import recurrences
from hawkeskit.data.events import Events

# A day in days, hours, minutes, seconds and milliseconds, for times whose unit is not known.
_DAYS = (1.0, 24.0, 1440.0, 86_400.0, 86_400_000.0)
_MOST_BINS = 1 << 17
# The spectrum of the events' own clustering is the median of this many frequencies.
_NEIGHBOURS = 32
_LEAST_CYCLES = 2.5
_BUSIEST = 3


class Rhythm(NamedTuple):
    """`nats` is about what it would gain, and `searched` what chance gains in the search for it."""

    period: float
    nats: float
    searched: float


def calendar_periods(events: Events) -> list[float]:
    """The calendar's periods that the events show a trace of."""
    periods = list(_DAYS)
    if events.unit is not None:
        periods = [NANOSECONDS[name] / NANOSECONDS[events.unit] for name in "dwy"]
    times = events.times[:: events.times.size // 50_000 + 1] - events.start
    span = events.end - events.start

    def power(frequency: float) -> float:
        """Rayleigh's statistic, which for Poisson events is standard exponential."""
        turns = np.exp(2j * np.pi * frequency * times)
        return float(max(abs((turns**k).sum()) ** 2 for k in (1, 2, 3)) / times.size)

    shown = {
        p: found for p in periods if 1.9 * p <= span < 20_000 * p and (found := power(1 / p)) > 6
    }
    if events.unit is not None:
        return list(shown)
    # Clustering raises the power everywhere, so a mere guess has to stand above its neighbours.
    near = {p: np.median([power(1 / p + k / span) for k in range(1, 6)]) for p in shown}
    return sorted((p for p in shown if shown[p] > 4 * near[p]), key=lambda p: -shown[p])[:2]


def are_trials(events: Events) -> bool:
    lengths = events.ends - events.starts
    return bool(events.n_sequences >= 3 and lengths.min() > 0.5 * lengths.max())


def _watched(events: Events, edges: Floats) -> Floats:
    """The time observed between each two edges, summed over the sequences."""
    _, starts, ends, _ = events.windows
    reached = np.zeros(edges.size)
    for times, sign in ((np.sort(starts - edges[0]), 1), (np.sort(ends - edges[0]), -1)):
        passed = np.searchsorted(times, edges - edges[0])
        reached += sign * (passed * (edges - edges[0]) - np.append(0.0, np.cumsum(times))[passed])
    return np.maximum(np.diff(reached), 0.0)


def _peak(excess: Floats) -> tuple[float, float]:
    """The most that any frequency stands above its neighbours, and its cycles in the window."""
    power = np.abs(np.fft.rfft(excess, 2 * excess.size)) ** 2
    groups = power[: power.size // (2 * _NEIGHBOURS) * 2 * _NEIGHBOURS].reshape(-1, 2 * _NEIGHBOURS)
    usual = np.median(groups, axis=1) / np.log(2)
    # A median of few values is noisy, and clustering only lowers the power as the frequency rises.
    usual = np.maximum(usual, np.maximum(np.append(usual[1:], 0.0), np.median(usual)))
    heights = (groups / np.maximum(usual, 1e-300)[:, None]).ravel()
    first = int(2 * _LEAST_CYCLES)
    # What falls from the lowest frequency on is a trend.
    heights[1:] *= heights[1:] >= np.where(
        np.arange(1, heights.size) < 2 * _NEIGHBOURS, np.maximum.accumulate(heights)[:-1], 0.0
    )
    best = first + int(heights[first:].argmax())
    return float(heights[best]), best / 2


def strongest_cycle(events: Events) -> Rhythm:
    """Among all events together, or in one of the busiest types."""
    span, scored = events.end - events.start, events.scored()
    bins = min(1 << max(len(events).bit_length(), 8), _MOST_BINS)
    cells = np.minimum(
        ((events.times[scored] - events.start) * (bins / span)).astype(np.int32), bins - 1
    )
    watched = _watched(events, np.linspace(events.start, events.end, bins + 1))
    busiest = np.argsort(-events.counts, kind="stable")[: _BUSIEST * (events.n_types > 1)]
    counts = [
        np.bincount(own, minlength=bins)
        for own in (cells, *(cells[events.types[scored] == i] for i in busiest))
    ]
    excesses = [own - watched * (own.sum() / watched.sum()) for own in counts]
    peaks = [_peak(excess) for excess in excesses]
    which = int(np.argmax([height for height, _ in peaks]))
    nats, cycles = peaks[which]
    turns = -2j * np.pi * np.arange(bins) / bins
    for width in (0.25, 0.05):
        sizes = np.abs([np.exp(turns * (cycles + k * width)) @ excesses[which] for k in (-1, 0, 1)])
        bend = max(2 * sizes[1] - sizes[0] - sizes[2], 1e-300)
        cycles += width * np.clip((sizes[2] - sizes[0]) / (2 * bend), -1, 1)
    known = [period for period in calendar_periods(events) if abs(span / period - cycles) < 0.25]
    return Rhythm(known[0] if known else span / cycles, nats, float(np.log(bins * len(counts))))


def _round_lengths(events: Events) -> list[float]:
    if events.unit is not None:
        return [
            NANOSECONDS[name] / NANOSECONDS[events.unit] for name in ("s", "min", "h", "d", "w")
        ]
    tens = 10 ** (np.floor(np.log10(events.end - events.start)) - np.arange(5))
    # A window often holds a round number of periods, whatever their length.
    counts = np.append(np.outer((10, 100), (1, 1.2, 1.5, 2, 3, 4, 5, 6, 8, 9)), (7, 14, 28, 365))
    lengths = np.append(np.outer(tens, (1, 2, 2.5, 3, 4, 5)), (events.end - events.start) / counts)
    return [*lengths.tolist(), 7.0, 60.0, 3600.0, *_DAYS]


def uneven_periods(events: Events, tick: float | None) -> Rhythm | None:
    """The round length whose periods differ most, against stretches that straddle two of them."""
    span, best = events.end - events.start, None
    times = events.times[events.scored()]
    for length in dict.fromkeys([*_round_lengths(events), tick or np.inf]):
        # A gain that is new for every event or two would be excitation by another name.
        least = events.duration / len(events) * (0.5 if length == tick else 2.0)
        if not (least < length < span / 8 and span < 4 * len(events) * length):
            continue
        edges = recurrences(
            events.clock, length, np.array([0, length / 2]), events.start, events.end
        ).ravel()
        if events.n_sequences == 1:
            halves = np.diff(np.searchsorted(times, edges))
        else:
            halves = np.bincount(np.searchsorted(edges, times, "right"), minlength=edges.size)[1:]
        watched = _watched(events, edges)
        seen = watched > 1e-6 * length
        rates = np.sqrt(halves / np.where(seen, watched, np.inf))
        steps = np.where(seen[1:] & seen[:-1], np.diff(rates) ** 2, np.nan)
        contrast = steps[1::2] - steps[: steps.size // 2 * 2 : 2]
        contrast = contrast[~np.isnan(contrast)]
        z = contrast.sum() / np.sqrt(max(contrast @ contrast, 1e-300))
        if z > 0 and (best is None or z**2 / 2 > best.nats):
            best = Rhythm(length, z**2 / 2, 3.0)
    return best
