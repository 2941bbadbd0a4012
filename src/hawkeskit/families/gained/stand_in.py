"""A known baseline in the place of a hidden gain, for all that takes a plain likelihood."""

from dataclasses import replace

from hawkeskit.families.choice import family_of
from hawkeskit.families.family import weighed_by
from hawkeskit.families.gained.family import Gained
from hawkeskit.families.gained.track import Smoothed, Track, smoothed
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.process import Process
from hawkeskit.sources.source import MemorySource


def stand_in_from(
    problem: Problem, process: Process, track: Track, found: Smoothed
) -> tuple[Problem, Process]:
    timeline, means = track.standing_in(found)
    source = MemorySource(track.events, timeline)
    known = replace(problem, source=source, schedule=replace(problem.schedule, gain=None))
    return known, process.with_gain(None).scaled(means[:, None])


def stand_in(problem: Problem, process: Process) -> tuple[Problem, Process]:
    """A problem and a model with no gain, whose likelihood has the same gradient there."""
    family, source = family_of(process), problem.source
    if not isinstance(family, Gained):
        return problem, process
    weighed = weighed_by(process, source)
    track, terms, _ = family.read(process, source.span, weighed.resident.piece)
    return stand_in_from(problem, process, track, smoothed(process.schedule.gain.chain, terms))
