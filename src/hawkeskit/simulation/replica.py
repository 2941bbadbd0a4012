"""New events for the same sequences and windows as given ones."""

from typing import Any

import numpy as np

from hawkeskit.arrays import Array
from hawkeskit.data.assembly import time_order
from hawkeskit.data.events import Events
from hawkeskit.parts.baselines.covariates import Covariates
from hawkeskit.parts.process import Process
from hawkeskit.simulation.methods import history_until, simulate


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
    clocked = np.column_stack([events.starts, events.first_starts]) * bool(process.schedule.parts)
    _, group = np.unique(np.column_stack([apart, clocked]), axis=0, return_inverse=True)
    marks = np.zeros(past.size) if events.marks is None else events.marks
    parts: list[tuple[Array, ...]] = [
        (events.times[past], events.types[past], marks[past], events.sequences[past])
    ]
    order = np.argsort(group, kind="stable")
    for runs in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        start = events.starts[runs[0]]
        frame = events.within(runs[0], start, start + lengths[runs].max())
        history = history_until(frame, np.nextafter(start, -np.inf), process)
        drawn = simulate(process, frame, history, seed=rng, paths=runs.size, **options)
        owners = np.repeat(runs, drawn.sizes)
        times = drawn.times + (events.starts[owners] - start)
        columns = (
            times,
            drawn.types,
            np.zeros(times.size) if drawn.marks is None else drawn.marks,
            owners,
        )
        parts.append(tuple(column[times <= events.ends[owners]] for column in columns))
    times, types, marks, owners = (np.concatenate(column) for column in zip(*parts, strict=True))
    rows = time_order(times, types, owners)
    rows = np.arange(times.size) if rows is None else rows
    if events.gaps.size and events.times.size - len(events) == past.sum():
        rows = rows[np.searchsorted(events.gaps.ravel(), times[rows]) % 2 == 0]
    return events.replaced(
        times=times[rows],
        types=types[rows],
        marks=marks[rows] if process.marks else None,
        weights=None,
        parents=None,
        bounds=np.append(0, np.cumsum(np.bincount(owners[rows], minlength=lengths.size))),
    )
