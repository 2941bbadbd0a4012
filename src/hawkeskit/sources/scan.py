"""From files or a Dask data frame to `StoredEvents`, in one pass that checks every row."""

import os
from collections.abc import Iterable, Sequence
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from hawkeskit.data.clock import Clock, unit_name
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import merged, read_gaps, with_daily
from hawkeskit.data.labels import Labels, as_labels, recode, sort_codes
from hawkeskit.errors import InputError, RowError
from hawkeskit.forks import fork_safe
from hawkeskit.reading import columns as cols
from hawkeskit.reading.arrow import parquet_file, valid
from hawkeskit.reading.read import Names, listed
from hawkeskit.reading.selection import columns_in
from hawkeskit.reading.side_tables import read_gap_table
from hawkeskit.reading.sources import Source, parquet_paths
from hawkeskit.sources.batches import Census, Reader, Watch
from hawkeskit.sources.parquet import ParquetParts
from hawkeskit.sources.pieces import Plan
from hawkeskit.sources.stored import StoredEvents
from hawkeskit.work import job

SAMPLE_SIZE = 1 << 20


def scan_events(
    source: Any,
    time: Names = None,
    type: Names = None,
    *,
    start: Any = None,
    end: Any = None,
    gaps: Any = None,
    unit: str | None = None,
    time_unit: str | None = None,
    zone: str | None = None,
    where: str | None = None,
    labels: Iterable[Any] | None = None,
    date_order: str | None = None,
    letter_case: str | None = None,
    client: Any = None,
) -> StoredEvents:
    """Refer to one sequence of events that is too large for memory. It must be sorted by time.

    Parameters
    ----------
    source
        A Parquet file, a folder of them, a glob or a list, whose files follow each other in the
        order of their names; or a Dask data frame.
    client
        A `distributed` client, or a scheduler's address, whose workers are to hold the events.
        For a Dask data frame the default is the current client.

    The other parameters are those of `read_events`.
    """
    options = {name: value for name, value in locals().items() if name != "client"}
    on_cluster = client is not None or hasattr(source, "to_delayed")
    return _scan(client, **options) if on_cluster else _scan_files(**options)


@fork_safe
def _scan_files(**options: Any) -> StoredEvents:
    return _scan(None, **options)


def _scan(
    client: Any,
    source: Any,
    time: Names,
    type: Names,
    start: Any,
    end: Any,
    gaps: Any,
    unit: str | None,
    time_unit: str | None,
    zone: str | None,
    where: str | None,
    labels: Iterable[Any] | None,
    date_order: str | None,
    letter_case: str | None,
) -> StoredEvents:
    head, parts_for = _open(source, client)
    types = cols.find_columns(head, listed(type), "type")
    times = cols.find_columns(head, listed(time), "time") or [cols.guess_time_column(head, types)]
    names = [[head.names[at] for at in group] for group in (times, types, columns_in(head, where))]
    parts = parts_for(list(dict.fromkeys(name for group in names for name in group)))
    reader = Reader(
        names[0], names[1], where, date_order, letter_case, unit_name(time_unit), zone, Clock()
    )
    with job():
        try:
            firsts = parts.first_times(reader)
        except RowError as error:
            raise InputError(f"In the first rows: {error.problem}") from None
        if firsts is None:
            raise InputError("There are no events: the source has no rows, or none meets where.")
        _require_plain_times(firsts[0], reader.time_unit, date_order)
        if isinstance(gaps, str | os.PathLike):
            gaps = read_gap_table(gaps, date_order, firsts[0])
        usable = firsts[0][np.isfinite(firsts[0])]
        reader = reader._replace(clock=Clock.suited_to(usable, firsts[1], unit, reader.time_unit))
        edges = [
            None if edge is None else float(reader.clock.read(name, edge, reader.time_unit)[0])
            for name, edge in (("start", start), ("end", end))
        ]
        batches = parts.censuses(
            reader, Watch(-np.inf if edges[0] is None else edges[0], gaps), SAMPLE_SIZE
        )
    found = _in_order([(name, census) for name, census, _ in batches if census], reader.clock)
    kinds = _labels(found, letter_case) if labels is None else as_labels(labels)
    frame = _frame(found, kinds, reader, edges, gaps)
    size, dropped = sum(census.size for census in found), sum(batch[2] for batch in batches)
    if where is not None:
        frame = frame.replaced(notes=(f"Kept {size:,} of {size + dropped:,} rows, where {where}.",))
    return _stored(parts, reader, frame, [census for _, census, _ in batches])


def _open(source: Any, client: Any) -> tuple[Source, Any]:
    """The first rows, and how to make the parts once the columns are known."""
    frame = hasattr(source, "to_delayed")
    if frame or client is not None:
        try:
            cluster = import_module("hawkeskit.sources.cluster")
            distributed = import_module("distributed")
        except ImportError:
            raise InputError(
                'Dask is not installed. In your clone, run: pip install ".[dask]"'
            ) from None
        try:
            client = (
                distributed.Client(client, timeout=10, set_as_default=False)
                if isinstance(client, str)
                else client or distributed.default_client()
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"There is no Dask scheduler to use: {str(error).splitlines()[0]}"
            ) from None
    if frame:
        empty = source._meta if source.index.name is None else source._meta.reset_index()
        head = Source([str(name) for name in empty], lambda _: pl.Series([], dtype=pl.String))
        return head, lambda columns: cluster.ClusterParts.of_frame(client, source, columns)
    if not (paths := parquet_paths(source)):
        raise InputError(
            f"{source!r} is not a Parquet file, folder or glob, or a Dask data frame. "
            "Use read_events."
        )
    with parquet_file(paths[0]) as file:
        rows = valid(next(file.iter_batches(200), file.schema_arrow.empty_table()))
        head = Source(rows.schema.names, lambda at: pl.Series(rows.column(at)))
    if client is not None:
        return head, lambda columns: cluster.ClusterParts.of_files(client, paths, columns)
    return head, lambda columns: ParquetParts.of(paths, columns)


def _require_plain_times(times: Any, time_unit: str | None, date_order: str | None) -> None:
    if times.dtype.kind in "iu" and time_unit is None:
        try:
            plain = cols.compact_dates(times, date_order) is times
        except RowError:
            plain = False
        if not plain:
            raise InputError(
                f"Times such as {times[0]} look like dates. Store them as dates, or give time_unit."
            )


def _in_order(named: Sequence[tuple[str, Census]], clock: Clock) -> list[Census]:
    for (one, before), (two, after) in pairwise(named):
        if after.first < before.last:
            fault = (
                f"{one} and {two} {'overlap' if after.last > before.first else 'are out of order'}"
            )
            raise InputError(
                f"{f'{one} is not sorted by time' if one == two else fault}: time "
                f"{clock.show(after.first)} follows {clock.show(before.last)}. Sort the events, "
                "and name the files in order of time."
            )
    return [census for _, census in named]


def _labels(found: Sequence[Census], letter_case: str | None) -> Labels:
    distinct = list(dict.fromkeys(label for census in found for label in census.labels))
    words = [str(label) for label in distinct]
    if cols.one_case(words, letter_case) != words:
        raise InputError("Labels differ in letter case from one part to another. Make them agree.")
    mixed = len({isinstance(label, int) for label in distinct}) > 1
    return sort_codes(np.empty(0, np.int32), list(words) if mixed else distinct)[1]


def _frame(
    found: Sequence[Census], labels: Labels, reader: Reader, edges: list[float | None], gaps: Any
) -> Events:
    clock = reader.clock
    start = found[0].first if edges[0] is None else edges[0]
    end = found[-1].last if edges[1] is None else edges[1]
    if found[-1].last > end:
        raise InputError(
            f"Time {clock.show(found[-1].last)} is after end={clock.show(end)}. Raise end."
        )
    if start > end:
        raise InputError(f"The window starts at {clock.show(start)}, after its end. Check start.")
    guessed = tuple(
        name for name, edge in zip(("start", "end"), edges, strict=True) if edge is None
    )
    once, daily = read_gaps(gaps, clock, reader.time_unit)
    unseen = with_daily(once, daily, clock, start, end)
    frame = Events.blank(labels, clock, start, end)
    return frame.replaced(gaps=unseen, daily_gaps=daily, guessed=guessed)


def _stored(
    parts: Any, reader: Reader, frame: Events, censuses: Sequence[Census | None]
) -> StoredEvents:
    """Plan the pieces, and join the counts and the samples."""
    found = [census for census in censuses if census]
    counts = np.zeros(frame.n_types, np.int64)
    plans = list[Plan | None]()
    samples = []
    skipped = [frame.gaps]
    held, since = np.empty(0, np.int32), found[0].first
    for census in censuses:
        if census is None:
            plans.append(None)
            continue
        codes = recode(np.arange(len(census.labels), dtype=np.int32), census.labels, frame.labels)
        counts[codes] += census.counts
        times, types, weights = census.sample
        if census.lumps >= 0:
            resumed = times[census.lumps] if census.lumps < times.size else census.last
            skipped.append(np.array([[since, resumed]]))
            inside = np.nextafter(since, np.inf), np.nextafter(resumed, -np.inf)
            times = np.append(np.clip(times[: census.lumps], *inside), times[census.lumps :])
        samples.append((times, codes[types], weights))
        size = held.size + census.size
        rest = held, since == found[0].first, census.checksum
        if census is found[-1]:
            plans.append(Plan(since, frame.end, size, *rest))
        elif census.last == since:  # all of it is tied with what is held
            plans.append(None)
            held = np.append(held, codes[census.tail])
        else:
            plans.append(Plan(since, census.last, size - census.tail.size, *rest))
            held, since = codes[census.tail], census.last
    times, types, weights = (np.concatenate(column) for column in zip(*samples, strict=True))
    sample = frame.replaced(
        times=np.maximum.accumulate(times),
        types=types,
        weights=weights if len(skipped) > 1 else None,
        bounds=np.array([0, times.size]),
        gaps=merged(np.concatenate(skipped)),
    )
    steps = np.array([after.first - before.last for before, after in pairwise(found)])
    return StoredEvents(
        parts.planned(reader, frame, plans),
        frame,
        counts,
        sum(census.size for census in found) - int(counts.sum()),
        found[0].first,
        found[-1].last,
        sum(census.tied for census in found) + int((steps == 0).sum()),
        min([*(census.least_gap for census in found), *steps[steps > 0]]),
        sample,
    )
