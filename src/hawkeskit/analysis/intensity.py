"""A model's intensity, its integral and its log-likelihood, on events in the model's codes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hawkeskit.analysis.gain import background_between, gain_before
from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import NO_GAPS
from hawkeskit.engines.arrays import PieceArrays, stream_of
from hawkeskit.families.choice import family_of
from hawkeskit.families.family import weighed_by
from hawkeskit.families.linked.family import trace_of
from hawkeskit.loops.linear.rows import since_last
from hawkeskit.loops.recursion import Bank, bank_of, states_at
from hawkeskit.loops.stream import longest_delay
from hawkeskit.memory import require_memory
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.baselines.whole import require_streamable
from hawkeskit.parts.process import Process
from hawkeskit.sources.source import Source
from hawkeskit.sources.stored import StoredEvents
from hawkeskit.sources.streamed import source_of

_ENTRIES_AT_ONCE = 1 << 20


def source_for(process: Process, events: Events | StoredEvents) -> Source:
    """With the weights that the model's marks give."""
    if isinstance(events, StoredEvents):
        require_streamable(process.schedule)
    return weighed_by(process, source_of(events, process.schedule.timeline))


def log_likelihood(process: Process, events: Events | StoredEvents) -> float:
    problem = Problem(source_for(process, events), process.schedule)
    return family_of(process).log_likelihood(process, problem)


def states_before(
    events: Events, run: int, bank: Bank, times: Floats, blocks: list[slice]
) -> Iterator[Floats]:
    """Of one sequence's weighed events, at each block of the ascending times."""
    stream, state = stream_of(events), bank.states()
    event, high = events.bounds[run : run + 2]
    for block in blocks:
        states, then = bank.states(times[block].size), times[max(block.start - 1, 0)]
        event = states_at(stream, bank, state, event, high, then, times[block], states)
        yield states


def _excitation(process: Process, events: Events, run: int, times: Floats, spent: bool) -> Floats:
    """At ascending times: each type's excitation or, if `spent`, its integral until then."""
    weighed, out = process.weighed(events), np.empty((times.size, process.n_types))
    low, high = events.bounds[run : run + 2]
    span = times.max(initial=-np.inf) - events.times[low] if low < high else 0.0
    for rows, jacobian in process.jacobians(max(span, 0.0)):
        bank, size = jacobian.bank, max(_ENTRIES_AT_ONCE // jacobian.bank.states().size, 1)
        blocks = [slice(first, first + size) for first in range(0, times.size, size)]
        lasting = bank_of(np.zeros((1, bank.n_rates)), process.n_types)
        counts, faded = (states_before(weighed, run, own, times, blocks) for own in (lasting, bank))
        for block, states in zip(blocks, faded, strict=True):
            densities = next(counts) - states.cumsum(axis=1) if spent else states * bank.lanes[0]
            out[block, rows] = process.applied(rows, jacobian.terms(densities))
    return out


def baseline_at(
    process: Process, events: Events, run: int, times: Floats, types: Ints | None = None
) -> Floats:
    """Shape (times, types); or, given a type for each time, only that one's."""
    if not process.schedule.parts or not times.size:
        return (
            np.tile(process.baseline, (times.size, 1)) if types is None else process.baseline[types]
        )
    last = times.max() + 1e-9 * (abs(times.max()) + np.ptp(times) + 1e-9)
    frame = events.within(run, times.min(), last).replaced(gaps=NO_GAPS)
    timeline = process.schedule.timeline(frame)
    pieces = timeline.pieces_of(np.zeros(times.size, int), times)
    if types is None:
        return timeline.rates(process.levels, pieces)
    own = process.levels[types[:, None], timeline.which[pieces]]
    return np.einsum("nk,nk->n", own, timeline.value[pieces])


def _require_room(process: Process, times: Floats) -> None:
    what = f"{process.n_types:,} types at {times.size:,} times"
    require_memory(32 * times.size * process.n_types, what, "Give fewer times with at.")


def intensity(process: Process, events: Events, run: int, times: Floats) -> Floats:
    _require_room(process, times)
    drives = baseline_at(process, events, run, times)
    if process.gain:
        drives *= gain_before(process, events, run, times)
    if process.recursive:
        order = np.argsort(times, kind="stable")
        drives[order] += _excitation(process, events, run, times[order], False)
        return process.link(drives)
    own, types, weights = events.sequence(run)
    for drive, now in zip(drives, times, strict=True):
        near = slice(*np.searchsorted(own, [now - process.pairs.reach, now]))
        drive += process.pairs.excitation(now - own[near], types[near], weights[near])
    return process.link(drives)


def integrated_intensity(process: Process, events: Events, run: int, times: Floats) -> Floats:
    """Over the time observed, from the window's start."""
    _require_room(process, times)
    process.require_recursive()
    times = np.append(times, events.starts[run])
    grid = np.union1d(times, np.clip(events.gaps, times.min(), times.max()))
    if process.gain:
        triggered = integrated_intensity(
            process.with_gain(None).scaled(0.0), events, run, times[:-1]
        )
        totals = np.zeros((grid.size, process.n_types))
        np.cumsum(background_between(process, events, run, grid), axis=0, out=totals[1:])
        return triggered + totals[np.searchsorted(grid, times[:-1])]
    if process.linear and not process.schedule.parts and not events.gaps.size:
        totals = _excitation(process, events, run, grid, True)
        totals += np.outer(grid - times[-1], process.baseline)
    else:
        totals = np.zeros((grid.size, process.n_types))
        np.cumsum(_between(process, events.within(run, grid[0], grid[-1]), grid), 0, out=totals[1:])
    found = totals[np.searchsorted(grid, times)]
    return found[:-1] - found[-1]


def integrated_baseline(process: Process, frame: Events, edges: Floats) -> Floats:
    """Of all types together, over the frame's windows, between ascending times."""
    return process.schedule.timeline(frame).integrals(process.levels.sum(axis=0), edges)


def _between(process: Process, events: Events, grid: Floats) -> Floats:
    """The integrals between neighbouring times, which span the one sequence's window."""
    timeline, sums = process.schedule.timeline(events, grid), np.zeros((grid.size, process.n_types))
    stretch = np.searchsorted(grid, timeline.begins, "right") - 1
    if not process.linear:
        piece = PieceArrays.of(process.weighed(events), timeline)
        trace = trace_of(process, longest_delay(piece.stream), piece, by_piece=True)
        np.add.at(sums, stretch, trace.by_piece)
        return sums[:-1]
    costs = np.zeros((grid.size, timeline.columns))
    np.add.at(costs, (stretch[:, None], timeline.which), timeline.value * timeline.lengths[:, None])
    triggered = np.diff(_excitation(process, events, 0, grid, True), axis=0)
    return costs[:-1] @ process.levels.T + triggered * (costs[:-1].sum(axis=1, keepdims=True) > 0)


class Rows(NamedTuple):
    """As `AtEvents`, but each residual is the integral since the last event of its own type."""

    rates: Floats
    residuals: Floats
    baselines: Floats
    totals: Floats


def rows(process: Process, events: Events) -> Rows:
    source = source_for(process, events).resident
    found = family_of(process).at_events(process, source.span, source.piece, ())
    since_last(events.types[events.scored()], found.reached, events.n_types)
    return Rows(*found)
