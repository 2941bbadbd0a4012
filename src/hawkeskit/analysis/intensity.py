"""A model's intensity, its integral and its log-likelihood, on events in the model's codes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import NO_GAPS
from hawkeskit.engines.gaps import GapEngine, Trace
from hawkeskit.engines.passes import Passes
from hawkeskit.engines.rows import add_baselines, dense_rows, factor_rows, since_last
from hawkeskit.engines.scan import Bank, Opening, bank_of, states_at
from hawkeskit.engines.stream import stream_of
from hawkeskit.engines.timeline import Timeline
from hawkeskit.engines.vectors import aligned
from hawkeskit.memory import require_memory
from hawkeskit.parts.combinations import LINK, STREAMED, require_combination
from hawkeskit.parts.process import Process
from hawkeskit.solvers.factors import FactorObjective, Structure
from hawkeskit.solvers.objective import LinkObjective, Objective
from hawkeskit.solvers.problem import Problem
from hawkeskit.sources.passes import StoredPasses
from hawkeskit.sources.stored import StoredEvents

_ENTRIES_AT_ONCE = 1 << 20


def require_streamable(process: Process) -> None:
    present = {STREAMED: True, LINK: not process.linear, "marks": process.marks is not None}
    require_combination({name for name, given in present.items() if given}, process.link.name)


def passes_over(process: Process, events: Events | StoredEvents) -> Passes:
    if isinstance(events, StoredEvents):
        require_streamable(process)
        return StoredPasses(events, process.schedule.timeline)
    return Passes(process.weighed(events), process.schedule.timeline(events))


def log_likelihood(process: Process, passes: Passes) -> float:
    problem, kernel, link = Problem(passes, process.schedule), process.delay, process.named_link
    if process.low_rank:
        factors = process.factors()
        structure = Structure(factors.u.shape[1], False, bool(factors.diagonal.any()))
        with np.errstate(invalid="ignore"):  # an impossible event has no gradient
            objective = FactorObjective(problem, structure, kernel.n_terms)
            return float(objective(factors.joined(), kernel.dials()).value)
    theta = process.theta()
    if not process.linear:
        return LinkObjective(problem, kernel, link).value(theta, kernel.dials())
    return sum(
        Objective(problem, own, rows).value(theta[rows.start : rows.stop], own.dials())
        for rows, own in kernel.groups(process.n_types)
    )


def _applied(process: Process, rows: slice, amounts: Floats) -> Floats:
    """What these targets get from amounts of each term and source, shape (n, terms * sources)."""
    parts = zip(process.terms, np.split(amounts, len(process.terms), axis=1), strict=True)
    if process.low_rank:
        return sum(term.apply(part) for term, part in parts)  # type: ignore[return-value]
    return sum(part @ term.matrix[rows].T for term, part in parts)  # type: ignore[return-value]


def _excitation(process: Process, events: Events, run: int, times: Floats, spent: bool) -> Floats:
    """At ascending times: each type's excitation or, if `spent`, its integral until then."""
    stream, out = stream_of(process.weighed(events)), np.empty((times.size, process.n_types))
    low, high = events.bounds[run : run + 2]
    span = times.max(initial=-np.inf) - events.times[low] if low < high else 0.0

    def follow(bank: Bank, blocks: list[slice]) -> Iterator[Floats]:
        state, event = bank.states(), low
        for block in blocks:
            states, then = bank.states(times[block].size), times[max(block.start - 1, 0)]
            event = states_at(stream, bank, state, event, high, then, times[block], states)
            yield states

    for rows, chain in process.chains(max(span, 0.0)):
        bank, size = chain.bank, max(_ENTRIES_AT_ONCE // chain.bank.states().size, 1)
        blocks = [slice(first, first + size) for first in range(0, times.size, size)]
        counts = follow(bank_of(np.zeros((1, bank.n_rates)), process.n_types), blocks)
        for block, states in zip(blocks, follow(bank, blocks), strict=True):
            densities = next(counts) - states.cumsum(axis=1) if spent else states * bank.lanes[0]
            out[block, rows] = _applied(process, rows, chain.terms(densities))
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
    if process.recursive:
        order = np.argsort(times, kind="stable")
        drives[order] += _excitation(process, events, run, times[order], False)
        return process.link(drives)
    own, types, weights = events.sequence(run)
    for drive, now in zip(drives, times, strict=True):
        near = slice(*np.searchsorted(own, [now - process.pairs.reach, now]))
        drive += process.pairs.excitation(now - own[near], types[near], weights[near])
    return process.link(drives)


def _trace(process: Process, events: Events, timeline: Timeline, by_piece: bool) -> Trace:
    link = process.named_link
    engine = GapEngine(stream_of(events), timeline, link.code, np.full(events.n_types, link.size))
    return engine.trace(process.theta(), process.decays, by_piece)


def integrated_intensity(process: Process, events: Events, run: int, times: Floats) -> Floats:
    """Over the time observed, from the window's start."""
    _require_room(process, times)
    times, _ = np.append(times, events.starts[run]), process.delay
    grid = np.union1d(times, np.clip(events.gaps, times.min(), times.max()))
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
        np.add.at(sums, stretch, _trace(process, events, timeline, True).by_piece)
        return sums[:-1]
    costs = np.zeros((grid.size, timeline.columns))
    np.add.at(costs, (stretch[:, None], timeline.which), timeline.value * timeline.lengths[:, None])
    triggered = np.diff(_excitation(process, events, 0, grid, True), axis=0)
    return costs[:-1] @ process.levels.T + triggered * (costs[:-1].sum(axis=1, keepdims=True) > 0)


class Rows(NamedTuple):
    """For each scored event: its type's intensity, that intensity's integral since the type's last
    event, with the windows laid end to end, and for a linear model its baseline. `totals` is each
    type's integral over all windows."""

    rates: Floats
    gaps: Floats
    baselines: Floats
    totals: Floats


def rows(process: Process, events: Events) -> Rows:
    passes, scored = passes_over(process, events), events.scored()
    if process.linear:
        (rates, reached, baselines), totals = linear_rows(process, passes, passes.span)
    else:
        trace = _trace(process, events, passes.timeline, False)
        rates, reached, totals = trace.rates[scored], trace.reached[scored], trace.totals
        baselines = np.empty(0)
    since_last(events.types[scored], reached, events.n_types)
    return Rows(rates, reached, baselines, totals)


def linear_rows(
    process: Process, passes: Passes, span: float, openings: Sequence[Opening] = ()
) -> tuple[Floats, Floats]:
    """Each scored event's intensity, its type's integral so far and its baseline; and the totals.

    There is an opening for each of the process's chains, or none.
    """
    out, stream, totals = np.zeros((3, passes.size)), passes.stream, process.levels @ passes.costs
    for k, (rows, chain) in enumerate(process.chains(span)):
        bank, work = chain.bank, chain.bank.states(2)
        passes.opening = openings[k] if openings else None
        since, work[0] = passes.opening or (-np.inf, 0.0)
        totals[rows] += _applied(process, rows, chain.costs(passes.exposure(bank))[None])[0]
        if process.low_rank:
            for p, (term, decay) in enumerate(zip(process.terms, process.decays, strict=True)):
                own = term.diagonal if term.diagonal.any() else term.diagonal[:0]
                before = work[0, 0, p :: bank.n_rates][: process.n_types].copy()
                factor_rows(stream, term.u, term.v, own, decay, (since, before), out)
            continue
        heights = chain.reading(process.theta(rows)).weights
        weights = aligned(len(heights), 2, *heights.shape[2:])
        weights[:, :1] = heights
        weights[:, 1:] = np.cumsum(heights[:, :, ::-1], axis=2)[:, :, ::-1] / bank.lanes[0]
        dense_rows(stream, bank, work, since, rows.start, weights, out)
    add_baselines(stream, passes.timeline, process.levels, out)
    return out, totals
