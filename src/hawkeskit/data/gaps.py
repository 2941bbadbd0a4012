"""Gaps in observation, and the windows that they leave."""

from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints, frozen
from hawkeskit.data.clock import Clock, as_times
from hawkeskit.data.cycles import recurrences
from hawkeskit.errors import InputError, RowError

NO_GAPS = frozen(np.empty((0, 2)))


class Windows(NamedTuple):
    """Window w, of sequence `runs[w]`, is observed from `starts[w]` to `ends[w]`.

    It holds events `bounds[w]:bounds[w + 1]`, of which those before its start are not scored.
    """

    bounds: Ints
    starts: Floats
    ends: Floats
    runs: Ints


def read_gaps(gaps: Any, clock: Clock, time_unit: str | None) -> tuple[Floats, Floats]:
    """Pairs of times as intervals; and, with dates, pairs of times of day, which recur daily."""
    if gaps is None or not len(gaps):
        return NO_GAPS, NO_GAPS
    pairs = np.asarray(gaps.to_numpy() if hasattr(gaps, "columns") else gaps, dtype=object)
    pairs = pairs[None] if pairs.shape == (2,) else pairs
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise InputError("gaps must be pairs of times, such as [(10, 12), (30, 31)].")
    recurs = np.array([clock.dated and _is_time_of_day(pair[0]) for pair in pairs])
    once, daily = NO_GAPS, NO_GAPS
    if not recurs.all():
        once = clock.read("gaps", pairs[~recurs].ravel().tolist(), time_unit).reshape(-1, 2)
    if (backwards := once[:, 0] > once[:, 1]).any():
        first, last = (clock.show(time) for time in once[backwards][0])
        raise InputError(f"A gap runs from {first} back to {last}. Give its start first.")
    if recurs.any():
        daily = np.array([clock.read("gaps", pair.tolist()) for pair in pairs[recurs]])
        daily[:, 1] += clock.span("a day", "1d") * (daily[:, 1] < daily[:, 0])
    return once, daily


def with_daily(once: Floats, daily: Floats, clock: Clock, low: float, high: float) -> Floats:
    """Sorted, separate intervals, in which the daily ones are repeated from `low` to `high`."""
    days = [recurrences(clock, clock.span("a day", "1d"), phases, low, high) for phases in daily]
    return merged(np.concatenate([once, *days]))


def inside(gaps: Floats, times: Floats) -> Array:
    """Whether each time lies in a gap, whose two edges do not count."""
    left, right = (np.searchsorted(gaps.ravel(), times, side) for side in ("left", "right"))
    return (left == right) & (left % 2 == 1)


def merged(joined: Floats) -> Floats:
    """Intervals in order, with those that meet made one."""
    joined = joined[joined[:, 0] < joined[:, 1]]
    if not joined.size:
        return NO_GAPS
    begins, ends = joined[np.argsort(joined[:, 0])].T
    ends = np.maximum.accumulate(ends)
    apart = begins[1:] > ends[:-1]
    return np.column_stack([begins[np.append(True, apart)], ends[np.append(apart, True)]])


def _is_time_of_day(when: Any) -> bool:
    try:
        return bool(as_times(when)[0].dtype.kind == "m" and ":" in str(when))
    except RowError:
        return False


def ranges(lows: Ints, highs: Ints) -> tuple[Ints, Ints]:
    """Every index of each range [low, high) in turn, and the range that it is from."""
    sizes = highs - lows
    owners = np.repeat(np.arange(sizes.size), sizes)
    return np.arange(owners.size) + (lows - np.cumsum(sizes) + sizes)[owners], owners


def cut_windows(times: Floats, whole: Windows, gaps: Floats) -> Windows:
    """Each sequence's window without the gaps, whose two edges still count as observed."""
    lows = np.searchsorted(gaps[:, 1], whole.starts, "right")
    highs = np.maximum(np.searchsorted(gaps[:, 0], whole.ends), lows)
    padded = np.vstack([[-np.inf, -np.inf], gaps, [np.inf, np.inf]])
    lows += (padded[lows + 1, 0] < whole.starts) & (lows < highs)  # it opens inside a gap
    after, runs = ranges(lows, highs + 1)
    starts = np.maximum(padded[after, 1], whole.starts[runs])
    ends = np.minimum(padded[after + 1, 0], whole.ends[runs])
    # A sequence that ends inside a gap keeps a window of no length, for the events there.
    unseen = starts > ends
    starts[unseen] = ends[unseen] = np.nextafter(whole.ends[runs[unseen]], np.inf)
    owner = np.repeat(whole.runs, np.diff(whole.bounds))
    own = np.clip(np.searchsorted(gaps[:, 0], times), lows[owner], highs[owner]) - lows[owner]
    sizes = np.bincount(np.searchsorted(runs, whole.runs)[owner] + own, minlength=runs.size)
    return Windows(np.append(0, np.cumsum(sizes)), starts, ends, runs)
