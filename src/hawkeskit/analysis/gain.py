"""What given events say of a model's hidden gain."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from hawkeskit.arrays import Floats, sum_by
from hawkeskit.data.events import Events
from hawkeskit.data.labels import named
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.errors import InputError
from hawkeskit.families.choice import family_of
from hawkeskit.families.gained.family import Gained
from hawkeskit.families.gained.track import Track, smoothed
from hawkeskit.loops.gain import Terms
from hawkeskit.loops.stream import longest_delay
from hawkeskit.parts.process import Process
from hawkeskit.tables import Page, Table

# This many of the latest events tell the present gain as well as all do.
_RECENT = 20_000


def _read(process: Process, events: Events, cuts: Floats | None = None) -> tuple[Track, Terms]:
    family = family_of(process)
    if not isinstance(family, Gained):
        raise InputError("The model has no hidden gain. Fit it with baseline=hk.HiddenGain().")
    piece = PieceArrays.of(process.weighed(events), process.schedule.timeline(events, cuts))
    return family.read(process, longest_delay(piece.stream), piece)[:2]


def _until(events: Events, run: int, time: float) -> Events:
    """One sequence, just before a time that may lie beyond its window."""
    own = events.within(run, events.starts[run], max(time, events.starts[run]))
    return own.only(own.times < time)


def _ended_by(track: Track, times: Floats) -> Any:
    """The steps that end at these cuts, shape (gains, times), or -1 before the first."""
    pieces = np.searchsorted(track.timeline.begins, times) - 1
    return np.where(pieces >= 0, track.at_ends[:, pieces], -1)


def gain_before(process: Process, events: Events, run: int, times: Floats) -> Floats:
    """Its mean just before each time, given the events until then, shape (times, gains)."""
    gain, cuts = process.schedule.gain, np.unique(times)
    track, terms = _read(process, _until(events, run, cuts.max(initial=-np.inf)), cuts)
    found = np.append(track.filtered(gain, terms).gains, gain.levels @ gain.chances)
    return found[_ended_by(track, times)].T


def chances_before(process: Process, events: Events, run: int, times: Floats) -> Floats:
    """As `gain_before`, of each level: shape (times, gains, levels)."""
    gain, cuts = process.schedule.gain, np.unique(times)
    track, terms = _read(process, _until(events, run, cuts[-1]), cuts)
    chances = np.tile(gain.chain.law, (terms.heads.size + 1, 1))
    track.filtered(gain, terms, chances)
    return chances[_ended_by(track, times).T]


def background_between(process: Process, events: Events, run: int, grid: Floats) -> Floats:
    """The integral of each type's background rate between ascending times."""
    gain = process.schedule.gain
    track, terms = _read(process, _until(events, run, grid[-1]), grid)
    timeline, spent = track.timeline, track.filtered(gain, terms).spent
    n_gains, n_pieces = track.at_ends.shape
    amounts = sum_by(track.pieces * n_gains + track.owners, spent, n_pieces * n_gains)
    amounts = amounts.reshape(n_pieces, n_gains)
    if not gain.per:
        rates = timeline.rates(process.levels)
        amounts = amounts * rates / np.maximum(rates.sum(axis=1, keepdims=True), 1e-300)
    reached = np.vstack([np.zeros(process.n_types), np.cumsum(amounts, axis=0)])
    return np.diff(reached[np.searchsorted(timeline.begins, grid)], axis=0)


def conditioned(process: Process, events: Events, time: float) -> Process:
    """With the gain's chances at this time, given the one sequence's events until then."""
    gain, end = process.gain, min(time, events.end)
    if gain is None or end <= events.start:
        return process
    seen = int(np.searchsorted(events.times, end, "right"))
    since = events.times[seen - _RECENT] if seen > _RECENT and not gain.per else -np.inf
    track, terms = _read(process, events.within(0, max(events.start, since), end))
    renewals = gain.renewals(events)
    if ((renewals > track.timeline.begins[-1]) & (renewals <= end)).any():
        return process
    states = track.filtered(gain, terms).states
    return process.with_gain(replace(gain, start=states))


def followed(
    process: Process, events: Events, excitation: Floats
) -> tuple[Process, Floats, Floats]:
    """Through one sequence's window, from the gain's `start`, given each scored event's excitation:
    the process at the end, each such event's background rate, and the integral of all types' up to
    each event and to the end."""
    gain, times = process.schedule.gain, np.append(events.times, events.end)
    track = Track.of(events, process.schedule.timeline(events, np.unique(times)), gain)
    terms = track.terms(process.levels, excitation)
    gains, spent, states = track.filtered(gain, terms)
    reached = np.append(0.0, np.cumsum(sum_by(track.pieces, spent)))
    after = process.with_gain(replace(gain, start=states))
    rates = (gains * terms.baseline)[track.at_events]
    return after, rates, reached[np.searchsorted(track.timeline.begins, times)]


def calm_background(process: Process, frame: Events) -> float:
    """Minus the log of the chance of no background event in the one sequence's window."""
    gain, timeline = process.schedule.gain, process.schedule.timeline(frame)
    rows = process.levels if gain.per else process.levels.sum(axis=0)[None]
    periods = np.searchsorted(gain.renewals(frame), timeline.begins, "right")
    exposures = np.zeros((periods[-1] - periods[0] + 1, len(rows)))
    np.add.at(exposures, periods - periods[0], timeline.rates(rows) * timeline.lengths[:, None])
    chances = np.tile(gain.chain.law, (*exposures.shape, 1))
    chances[0] = chances[0] if gain.start is None else gain.start
    return -float(logsumexp(-exposures[:, :, None] * gain.chain.levels, 2, chances).sum())


def competing_backgrounds(process: Process, events: Events) -> Floats:
    """For each scored event, the background rate that its possible parents compete with, given all
    events."""
    track, terms = _read(process, events)
    found, steps = smoothed(process.schedule.gain.chain, terms), track.at_events
    return (terms.baseline * found.by_baseline / np.maximum(found.by_excitation, 1e-300))[steps]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Gain(Page):
    """A hidden gain's mean, given all the events. With a gain for each type, arrays have a last
    axis of types.

    Attributes
    ----------
    levels
        Each sequence's, as its mean over the time observed.
    """

    levels: Floats
    _process: Process
    _events: Events

    def at(self, times: Any = None, *, sequence: Any = None) -> Floats:
        """At these times or dates; by default, at the events' own."""
        events, gain = self._events, self._process.schedule.gain
        run, wanted = events.locate(times, sequence)
        track, terms = _read(self._process, events.sequence_range(run, run + 1), np.unique(wanted))
        steps = _ended_by(track, wanted)
        steps = np.where(steps < 0, np.append(0, track.at_ends[:-1, -1] + 1)[:, None], steps)
        found = smoothed(gain.chain, terms).gains[steps]
        return found.T if gain.per else found[0]

    def to_dict(self) -> dict[str, Any]:
        return self.tables[0].to_dict()


def gain_of(process: Process, events: Events) -> Gain:
    track, terms = _read(process, events)
    gain, n_gains = process.schedule.gain, len(track.at_ends)
    gains = smoothed(gain.chain, terms).gains
    cells, size = track.runs[track.pieces] * n_gains + track.owners, events.n_sequences * n_gains
    # A sequence of no length has the gain that its one instant tells.
    weights = track.lengths + 1e-200
    levels = sum_by(cells, gains * weights, size) / np.maximum(sum_by(cells, weights, size), 1e-300)
    runs, kinds = np.divmod(np.arange(size), n_gains)
    lowest, highest = np.full(size, np.inf), np.zeros(size)
    np.minimum.at(lowest, cells, gains)
    np.maximum.at(highest, cells, gains)
    columns: dict[str, Any] = {"sequence": named(events.sequence_labels, runs)}
    columns |= {"type": named(events.labels, kinds)} if gain.per else {}
    table = Table(columns | {"level": levels, "lowest": lowest, "highest": highest})
    return Gain(
        "The hidden gain, which multiplies the baseline",
        {},
        [table],
        levels=levels.reshape(-1, n_gains) if gain.per else levels,
        _process=process,
        _events=events,
    )
