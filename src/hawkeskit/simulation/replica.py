"""New events for the same sequences and windows as given ones."""

from typing import Any

import numpy as np

from hawkeskit.arrays import Array
from hawkeskit.data.assembly import COLUMNS, as_extras, time_order
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import NO_GAPS
from hawkeskit.parts.baselines.covariates import Covariates
from hawkeskit.parts.marks.completeness import hiding_cut
from hawkeskit.parts.process import Process
from hawkeskit.parts.spatial.space import Space
from hawkeskit.simulation.future import placed_future
from hawkeskit.simulation.methods import history_until, simulate
from hawkeskit.simulation.request import Draws


def sequences_named(process: Process) -> tuple[Any, ...]:
    """The sequences that the baseline's covariates are given for, if they differ by sequence."""
    tables = (part.table for part in process.schedule.parts if isinstance(part, Covariates))
    return next((table.labels for table in tables if table.labels is not None), ())


def replicate(process: Process, events: Events, rng: np.random.Generator, **options: Any) -> Events:
    """Each sequence keeps its history. Gaps hold events only if the given ones' do."""
    past = events.times < events.starts[events.sequences]
    lengths, remembers = events.ends - events.starts, np.zeros(events.n_sequences, bool)
    remembers[events.sequences[past]] = True
    # Sequences that differ only in length, or in what the baseline ignores, are drawn as paths.
    apart = np.where(remembers | bool(sequences_named(process)), np.arange(lengths.size), -1)
    clocked = np.column_stack([events.starts, events.first_starts])
    clocked *= bool(process.schedule.every_part or events.gaps.size)
    group = np.unique(np.column_stack([apart, clocked]), axis=0, return_inverse=True)[1].ravel()
    gaps = events.gaps if events.quiet_gaps else NO_GAPS
    parts = [_columns(events, events.times, events.sequences, past)]
    order = np.argsort(group, kind="stable")
    for runs in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        start = events.starts[runs[0]]
        frame = events.within(runs[0], start, start + lengths[runs].max()).replaced(gaps=gaps)
        history = history_until(frame, np.nextafter(start, -np.inf), process)
        drawn = simulate(process, frame, history, seed=rng, paths=runs.size, **options)
        owners = np.repeat(runs, drawn.sizes)
        times = drawn.times + (events.starts[owners] - start)
        parts.append(_columns(drawn, times, owners, times <= events.ends[owners]))
    times, types, marks, weights, owners = map(np.concatenate, zip(*parts, strict=True))
    ranks = time_order(times, types, owners)
    rows = slice(None) if ranks is None else ranks
    return events.replaced(
        times=times[rows],
        types=types[rows],
        marks=marks[rows] if process.marks else None,
        weights=weights[rows] if process.weights else None,
        parents=None,
        extras=None,
        periods=None,
        bounds=np.append(0, np.cumsum(np.bincount(owners, minlength=lengths.size))),
    )


def _columns(source: Events | Draws, times: Array, owners: Array, kept: Array) -> list[Array]:
    marks, weights = (
        np.ones(times.size) if column is None else column
        for column in (source.marks, source.weights)
    )
    return [column[kept] for column in (times, source.types, marks, weights, owners)]


def replicate_in_space(
    process: Process, space: Space, events: Events, rng: np.random.Generator
) -> Events:
    """As `replicate`, for a model with places. Events are missed as the given ones were."""
    parts = list[Events | Draws]()
    for run, (start, end) in enumerate(zip(events.starts, events.ends, strict=True)):
        past = events.within(run, start, np.nextafter(start, -np.inf))
        future = placed_future(process, space, past, start, end)
        frame = future.frame.replaced(gaps=events.gaps if events.quiet_gaps else NO_GAPS)
        parts += [past, future._replace(frame=frame, since=start).draw(process, seed=rng)]
    names = [name for name in COLUMNS if getattr(parts[-1], name, None) is not None]
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    bounds = np.cumsum([0, *(part.times.size for part in parts)])[::2]
    drawn = events.replaced(
        **dict.fromkeys(COLUMNS) | joined, periods=None, bounds=bounds, parents=None
    )
    if (cut := hiding_cut(events)) is None:
        return drawn
    levels = cut.levels[np.searchsorted(cut.changes, drawn.times)]
    drawn = drawn.replaced(extras=as_extras({str(cut.rule.column): levels}, levels.size))
    return drawn.only(joined["marks"] >= levels - 1e-6)
