"""The stretches of time over which every drive is smooth, in order."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import compiled, helper
from hawkeskit.loops.stream import Stream, window_of
from hawkeskit.loops.timeline import Timeline, piece_at

UNOBSERVED = -1


class Intervals(NamedTuple):
    """Interval n lies in piece `pieces[n]` of the timeline, or is `UNOBSERVED`, and the events
    `events[n]:events[n + 1]` close it. The one that leads into a sequence has no end of length,
    so nothing outlasts it."""

    lengths: Floats
    pieces: Ints
    events: Ints


@compiled
def intervals_of(stream: Stream, timeline: Timeline, now: float, low: int, high: int) -> Intervals:
    """From `now` on, through the events [low, high), and until event `high`."""
    times, bounds = stream.times, stream.bounds
    room = high - low + timeline.begins.size + 2 * stream.starts.size + 1
    lengths = np.empty(room)
    pieces = np.empty(room, np.int32)
    events = np.empty(room + 1, np.int64)
    window = window_of(bounds, low) if low else 0
    event = events[0] = low
    piece = count = 0
    while window < stream.starts.size:
        stop, start = bounds[window + 1], stream.starts[window]
        until = times[event] if event < stop else stream.ends[window]
        if now < start <= until:
            lengths[count], pieces[count], events[count + 1] = start - now, UNOBSERVED, event
            count += 1
            now = start
        while until >= start:
            piece = piece_at(timeline, piece, window, now)
            if piece + 1 == timeline.firsts[window + 1] or timeline.begins[piece + 1] > until:
                break
            reached = timeline.begins[piece + 1]
            lengths[count], pieces[count], events[count + 1] = reached - now, piece, event
            count += 1
            now = reached
        closer = event
        while closer < min(stop, high) and times[closer] == until:
            closer += 1
        lengths[count], events[count + 1] = until - now, closer
        pieces[count] = piece if until >= start else UNOBSERVED
        count += 1
        now = until
        if event == stop:
            window += 1
            if window < stream.starts.size and stream.heads[window] == window:
                now = -np.inf
        elif event >= high:
            break
        event = closer
    return Intervals(lengths[:count], pieces[:count], events[: count + 1])


class Spans(NamedTuple):
    """From each instant that has events to the next. Span n holds the intervals
    `intervals[n]:intervals[n + 1]`, and the events `events[n]:events[n + 1]` close it."""

    lengths: Floats
    intervals: Ints
    events: Ints


@helper
def spans_of(intervals: Intervals) -> Spans:
    size = intervals.lengths.size
    lengths = np.zeros(size)
    firsts = np.zeros(size + 1, np.int64)
    events = np.empty(size + 1, np.int64)
    events[0] = intervals.events[0]
    count = 0
    for n in range(size):
        lengths[count] += intervals.lengths[n]
        if intervals.events[n + 1] > intervals.events[n] or n + 1 == size:
            count += 1
            firsts[count], events[count] = n + 1, intervals.events[n + 1]
    return Spans(lengths[:count], firsts[: count + 1], events[: count + 1])
