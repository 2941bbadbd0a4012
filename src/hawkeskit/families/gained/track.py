"""The events in the order in which a hidden gain's filter reads them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints, sum_by
from hawkeskit.data.events import Events
from hawkeskit.loops.gain import STARTS, Chain, Terms, filter_gain, smooth_gain
from hawkeskit.loops.timeline import Timeline
from hawkeskit.memory import require_memory
from hawkeskit.parts.baselines.gain import HiddenGain

_BYTES_A_STEP = 150


class Filtered(NamedTuple):
    """As `filter_gain` gives them."""

    gains: Floats
    spent: Floats
    states: Floats


class Smoothed(NamedTuple):
    """As `smooth_gain` gives them."""

    value: float
    by_excitation: Floats
    by_baseline: Floats
    gains: Floats
    sums: Floats


def smoothed(chain: Chain, terms: Terms) -> Smoothed:
    out, sums = np.empty((3, terms.heads.size)), np.zeros((STARTS + 1, chain.law.size))
    value = smooth_gain(chain, terms, out, sums)
    return Smoothed(value, out[0], out[1], out[2], sums)


@dataclass(frozen=True, eq=False)
class Track:
    """For each gain in turn, one for all types or one for each: its steps in time order.

    A step ends with one of the gain's events, or with a piece of the `timeline`. Scored event n
    ends step `at_events[n]`, and gain c's piece p ends step `at_ends[c, p]`. Each step has its
    gain among `owners`, its piece and its length, and is among the `heads` if it begins afresh.
    It is `tied` if the next event comes at the same instant.
    """

    events: Events
    timeline: Timeline
    at_events: Ints
    at_ends: Ints
    owners: Ints
    pieces: Ints
    lengths: Floats
    heads: Array
    tied: Array

    @staticmethod
    def of(events: Events, timeline: Timeline, gain: HiddenGain) -> Track:
        by_type = bool(gain.per)
        n_gains, n_pieces = events.n_types if by_type else 1, timeline.begins.size
        size = len(events) + n_gains * n_pieces
        require_memory(_BYTES_A_STEP * size, "A hidden gain", "Use fewer events or sequences.")
        windows, scored = events.windows, events.scored()
        times = events.times[scored]
        in_window = np.repeat(np.arange(windows.starts.size), np.diff(windows.bounds))[scored]
        cells = (
            timeline.pieces_of(in_window, times)
            + n_pieces * np.int64(by_type) * events.types[scored]
        )
        filled = np.bincount(cells, minlength=n_gains * n_pieces) + 1
        at_events = np.arange(times.size)
        if n_gains > 1:
            at_events[np.argsort(cells, kind="stable")] = np.arange(times.size)
        at_events += cells
        at_ends = np.cumsum(filled) - 1
        owners, pieces = np.divmod(np.repeat(np.arange(filled.size), filled), n_pieces)
        since = timeline.lengths[pieces]
        since[at_events] = np.clip(times - timeline.begins[pieces[at_events]], 0, since[at_events])
        lengths = np.diff(since, prepend=0.0)
        openers = at_ends - filled + 1
        lengths[openers] = since[openers]
        runs = np.repeat(windows.runs, np.diff(timeline.firsts))
        heads = np.zeros(size, bool)
        periods = np.searchsorted(gain.renewals(events), timeline.begins, "right")
        fresh = (np.diff(runs, prepend=-1) > 0) | (np.diff(periods, prepend=-1) > 0)
        heads[openers] = np.tile(fresh, n_gains)
        tied = np.append(lengths[1:] == 0, False)
        tied[at_ends], tied[at_ends - 1] = False, False
        by_gain = at_ends.reshape(n_gains, n_pieces)
        return Track(events, timeline, at_events, by_gain, owners, pieces, lengths, heads, tied)

    @property
    def types(self) -> Ints:
        """Of the scored events."""
        return self.events.types[self.events.scored()]

    @property
    def runs(self) -> Ints:
        """The sequence of each piece."""
        return np.repeat(self.events.windows.runs, np.diff(self.timeline.firsts))

    def terms(self, levels: Floats, excitation: Floats) -> Terms:
        """From the baseline's levels, and each scored event's excitation."""
        timeline, pieces = self.timeline, self.pieces[self.at_events]
        rates = timeline.rates(levels if len(self.at_ends) > 1 else levels.sum(axis=0)[None])
        own = levels[self.types[:, None], timeline.which[pieces]]
        baseline, excited = np.zeros(self.heads.size), np.ones(self.heads.size)
        baseline[self.at_events] = np.einsum("nk,nk->n", own, timeline.value[pieces])
        excited[self.at_events] = excitation
        return Terms(
            self.lengths * rates[self.pieces, self.owners], baseline, excited, self.heads, self.tied
        )

    def filtered(self, gain: HiddenGain, terms: Terms, chances: Floats | None = None) -> Filtered:
        """From the gain's `start`, if it has one. `chances` is as for `filter_gain`."""
        lasts, (gains, spent) = self.at_ends[:, -1].copy(), np.empty((2, self.heads.size))
        states = np.tile(gain.chain.law, (lasts.size, 1))
        if gain.start is not None and self.events.start not in gain.renewals(self.events):
            states[:], terms = gain.start, terms._replace(heads=self.heads.copy())
            terms.heads[np.append(0, lasts[:-1] + 1)] = False
        chances = np.empty((0, 0)) if chances is None else chances
        filter_gain(gain.chain, terms, gains, spent, lasts, states, chances)
        return Filtered(gains, spent, states)

    def means(self, gains: Floats) -> Floats:
        """Of each gain over the time observed, from its value in each step."""
        amounts = sum_by(self.owners, gains * self.lengths, len(self.at_ends))
        return amounts / self.timeline.lengths.sum()

    def standing_in(self, found: Smoothed) -> tuple[Timeline, Floats]:
        """A known baseline whose likelihood has the same gradient here as the hidden gain's; and
        what each type's levels must be multiplied by for it, if each has its own gain.

        Each event has a piece, whose value is the gain that its parents compete with. It has no
        length: the first of each run of pieces has their whole expected integral.
        """
        timeline, steps = self.timeline, self.at_events
        means = np.maximum(self.means(found.gains), 1e-100) if len(self.at_ends) > 1 else np.ones(1)
        gains = found.by_baseline[steps] / np.maximum(found.by_excitation[steps], 1e-300)
        gains = np.clip(gains / means[self.owners[steps]], 1e-100, 1e100)
        # Events at one instant are read in one piece, the last of theirs.
        pieces, times = self.pieces[steps], self.events.times[self.events.scored()]
        instants = np.cumsum((np.diff(times, prepend=0.0) != 0) | (np.diff(pieces, prepend=-1) > 0))
        gains = (sum_by(instants, gains)[1:] / np.bincount(instants)[1:])[instants - 1]
        shares = found.gains * self.lengths / means[self.owners] / means.size
        filled = np.bincount(pieces, minlength=timeline.begins.size) + 1
        openers = np.cumsum(filled) - filled
        old, own = np.repeat(np.arange(filled.size), filled), np.arange(steps.size) + pieces + 1
        begins, factors, lengths = timeline.begins[old], np.ones(old.size), np.zeros(old.size)
        begins[own], factors[own] = times, gains
        lengths[openers] = sum_by(self.pieces, shares, filled.size)
        firsts = np.append(openers, old.size)[timeline.firsts]
        value = timeline.value[old] * factors[:, None]
        return Timeline(
            firsts, begins, lengths, timeline.which[old], value, timeline.columns
        ), means
