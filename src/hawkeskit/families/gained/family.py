"""The family of linear models with a hidden gain. All but the likelihood is the plain model's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hawkeskit.arrays import Floats, frozen
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.families.family import AtEvents, Family
from hawkeskit.families.gained.track import Track, smoothed
from hawkeskit.families.memory import Memory
from hawkeskit.loops.gain import Terms
from hawkeskit.loops.linear.parents import Weights
from hawkeskit.loops.linear.rows import add_baselines
from hawkeskit.loops.recursion import Opening
from hawkeskit.loops.timeline import Timeline
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.process import Process


def excitation_at_events(
    plain: Family, process: Process, span: float, piece: PieceArrays
) -> AtEvents:
    """With no baseline."""
    return plain.at_events(replace(process, levels=frozen(0 * process.levels)), span, piece, ())


def _shared_integrals(
    track: Track, levels: Floats, gains: Floats, piece: PieceArrays
) -> tuple[Floats, Floats]:
    """Of each event's own baseline until then, and of each type's in all, under a gain for each
    step."""
    timeline, pieces = track.timeline, track.pieces
    begins = np.append(0.0, np.full(pieces.size, np.nan))
    begins[track.at_events + 1] = track.events.times[track.events.scored()]
    openers = np.append(0, track.at_ends[0] + 1)
    begins[openers[:-1]] = timeline.begins
    value = timeline.value[pieces] * gains[:, None]
    fine = Timeline(
        openers[timeline.firsts],
        begins[:-1],
        track.lengths,
        timeline.which[pieces],
        value,
        timeline.columns,
    )
    out = np.zeros((3, track.at_events.size))
    add_baselines(piece.stream, fine, levels, out)
    return out[1], levels @ fine.costs()


def _own_integrals(track: Track, spent: Floats) -> tuple[Floats, Floats]:
    """The same where each type has its own gain, from the integral over each step."""
    reached = np.cumsum(spent)
    ends = reached[track.at_ends[:, -1]]
    before = np.append(0.0, ends[:-1])
    return reached[track.at_events] - before[track.types], ends - before


@dataclass(frozen=True)
class Gained(Family):
    """Its intensity is the mean over the levels, given the events so far."""

    plain: Family

    def read(
        self, process: Process, span: float, piece: PieceArrays
    ) -> tuple[Track, Terms, AtEvents]:
        """What the filter reads, and the excitation."""
        assert process.gain is not None
        track = Track.of(piece.events, piece.timeline, process.gain)
        excited = excitation_at_events(self.plain, process, span, piece)
        return track, track.terms(process.levels, excited.rates), excited

    def objective(self, problem: Problem, kernel: Delay, targets: range) -> Objective:
        """Of a problem whose baseline stands in for the gain."""
        return self.plain.objective(problem, kernel, targets)

    def log_likelihood(self, process: Process, problem: Problem) -> float:
        source = problem.source.resident
        _, terms, excited = self.read(process, source.span, source.piece)
        return smoothed(process.schedule.gain.chain, terms).value - float(excited.totals.sum())

    def at_events(
        self, process: Process, span: float, piece: PieceArrays, openings: Sequence[Opening | None]
    ) -> AtEvents:
        track, terms, excited = self.read(process, span, piece)
        gains, spent, _ = track.filtered(process.schedule.gain, terms)
        if len(track.at_ends) > 1:
            reached, totals = _own_integrals(track, spent)
        else:
            means = np.divide(spent, terms.exposure, out=0 * spent, where=terms.exposure > 0)
            reached, totals = _shared_integrals(track, process.levels, means, piece)
        baselines = (gains * terms.baseline)[track.at_events]
        return AtEvents(
            excited.rates + baselines, excited.reached + reached, baselines, excited.totals + totals
        )

    def memory(self, process: Process) -> Memory:
        return self.plain.memory(process)

    def parent_weights(self, process: Process) -> Weights:
        return self.plain.parent_weights(process)
