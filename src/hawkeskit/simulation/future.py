"""What follows given events: through any time that was not observed, and around the gaps."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import NO_GAPS, inside
from hawkeskit.loops.recursion import Bank, join
from hawkeskit.parts.baselines.whole import require_streamable
from hawkeskit.parts.marks.completeness import with_unseen
from hawkeskit.parts.process import Process
from hawkeskit.parts.spatial.space import Space
from hawkeskit.simulation.methods import history_until, simulate
from hawkeskit.simulation.places import Placer
from hawkeskit.simulation.request import Draws, History, Past
from hawkeskit.sources.stored import StoredEvents

# A stable process has forgotten its state after this many of its slowest time scales, for each
# generation that a cascade lasts.
_SETTLING = 150


class Future(NamedTuple):
    """The window of `frame`, with its gaps. The `past` is known until `since`, and what happened
    from then until the window opens is not. If the gaps are `quiet`, nothing happens in them."""

    frame: Events
    past: Past
    since: float
    quiet: bool = True
    placer: Placer | None = None

    @property
    def all_seen(self) -> bool:
        """Whether every event that will come falls in the window."""
        return self.since == self.frame.start and (self.quiet or not self.frame.gaps.size)

    def draw(self, process: Process, **options: Any) -> Draws:
        """The options are those of `simulate`."""
        frame = self.frame
        if self.all_seen:
            return simulate(process, frame, self.past, placer=self.placer, **options)
        since = max(self.since, frame.start - _settling_time(process))
        gaps = frame.gaps_between(since, frame.end) if self.quiet else NO_GAPS
        longer = frame.within(0, since, frame.end).replaced(gaps=gaps)
        drawn = simulate(process, longer, self.past, placer=self.placer, **options)
        return drawn.only((drawn.times > frame.start) & ~inside(frame.gaps, drawn.times))


def _settling_time(process: Process) -> float:
    forgets = process.memory < np.inf and process.gain is None
    if not (forgets and process.surely_stable) or process.spectral_radius >= 1:
        return np.inf
    every = np.empty(0, np.int64)
    return _SETTLING * process.time_scales(every, every)[1] / (1 - process.spectral_radius)


def future_of(process: Process, events: Events, start: float, end: float) -> Future:
    """`events` is one sequence. Those after `start` are not used. The frame holds the rest, with
    the weights that their marks give them."""
    since = min(start, events.end)
    history = history_until(events, since, process)
    known = history._asdict() | dict.fromkeys(("marks", "places", "extras"))
    known["bounds"] = np.array([0, history.times.size])
    frame = events.replaced(None, **known, gaps=events.gaps_between(since, end))
    return Future(frame.within(0, start, end), history, since, events.quiet_gaps)


def placed_future(
    process: Process, space: Space, events: Events, start: float, end: float
) -> Future:
    """As `future_of`, for a model with places."""
    future = future_of(process, with_unseen(process.marks, events), start, end)
    if not space.placed:
        return future
    assert isinstance(future.past, History)
    last = np.searchsorted(events.times, future.since, "right")
    past = events.replaced(slice(last - future.past.times.size, last))
    return future._replace(placer=Placer(space, process.marks, past))


@dataclass(frozen=True, eq=False)
class _StoredPast:
    """One sequence of stored events, until a time. Each new bank takes a pass over them."""

    stored: StoredEvents
    sequence: int
    until: float
    _states: dict[Any, Floats] = field(default_factory=dict)

    def span(self, start: float, end: float) -> float:
        return end - float(np.fmin(self.stored.firsts[self.sequence], start))

    def state(self, bank: Bank, start: float, n_types: int) -> Floats:
        key = bank.lanes[0].tobytes(), bank.moments
        if key not in self._states:
            self._states[key] = self.stored.state(bank, self.sequence, self.until)
        state = bank.states(1)
        join(bank, self._states[key].copy(), np.array([start - self.until]), state)
        return bank.by_source(state[0])

    def last(self) -> tuple[float, int]:
        """No baseline that follows it is streamed."""
        return -np.inf, 0


def stored_future(
    process: Process, stored: StoredEvents, sequence: int, start: float, end: float
) -> Future:
    """As `future_of`, for the sequence with this code."""
    process.require_recursive()
    require_streamable(process.schedule)
    frame = stored.frame.sequence_range(sequence, sequence + 1)
    since = min(start, frame.end)
    weighed = stored if process.marks is None else stored.weighed(process.marks.weighting)
    frame = frame.replaced(gaps=frame.gaps_between(since, end)).within(0, start, end)
    return Future(frame, _StoredPast(weighed, sequence, since), since, stored.quiet_gaps)
