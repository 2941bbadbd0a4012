"""From files or a Dask data frame to `StoredEvents`, in one pass that checks every row."""

import os
from collections.abc import Iterable, Sequence
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np

from hawkeskit.data.clock import Clock, unit_name
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import merged, read_gaps, with_daily
from hawkeskit.data.labels import Labels, as_labels, recode, sort_codes
from hawkeskit.data.zones import in_zone
from hawkeskit.errors import InputError, RowError
from hawkeskit.forks import fork_safe
from hawkeskit.reading import columns as cols
from hawkeskit.reading import doubts
from hawkeskit.reading.arrow import ParquetReader, from_table
from hawkeskit.reading.frames import from_pandas
from hawkeskit.reading.paths import parquet_paths, partitions_of
from hawkeskit.reading.read import Names, listed
from hawkeskit.reading.selection import columns_in
from hawkeskit.reading.side_tables import read_gap_table
from hawkeskit.reading.table import Source
from hawkeskit.reading.times import Spelling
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
    time_format: str | None = None,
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
    spelling = Spelling(date_order, time_format, None, unit_name(time_unit))
    reader = Reader(listed(time), listed(type), where, spelling, letter_case, zone, Clock())
    window = {"start": start, "end": end}
    if client is None and not hasattr(source, "to_delayed"):
        return _scan_files(source, None, reader, window, gaps, unit, labels)
    return _scan(source, client, reader, window, gaps, unit, labels)


@fork_safe
def _scan_files(*arguments: Any) -> StoredEvents:
    return _scan(*arguments)


def _with_columns(reader: Reader, head: Source) -> tuple[Reader, list[str]]:
    """With its columns named as the source names them; and those that must be read."""
    types = cols.find_columns(head, reader.type, "type")
    times = cols.find_columns(head, reader.time, "time")
    times = times or [doubts.guess_time_column(head, types, reader.spelling)]
    names = [
        [head.names[at] for at in group] for group in (times, types, columns_in(head, reader.where))
    ]
    # A field is read with the record that holds it.
    stored = (
        next((own for own in head.names[: head.own] if name.startswith(f"{own}.")), name)
        if name not in head.names[: head.own]
        else name
        for group in names
        for name in group
    )
    return reader._replace(time=names[0], type=names[1]), list(dict.fromkeys(stored))


def _scan(
    source: Any,
    client: Any,
    reader: Reader,
    window: dict[str, Any],
    gaps: Any,
    unit: str | None,
    labels: Iterable[Any] | None,
) -> StoredEvents:
    head, parts_for = _open(source, client)
    reader, columns = _with_columns(reader, head)
    parts, where, letter_case = parts_for(columns), reader.where, reader.letter_case
    with job():
        try:
            firsts = parts.first_times(reader)
            if firsts is None:
                raise InputError(
                    "There are no events: the source has no rows, or none meets where."
                )
            times, own_zone = firsts
            times, zone = in_zone(times, own_zone, reader.zone)
        except RowError as error:
            raise InputError(f"In the first rows: {error.problem}") from None
        _require_plain_times(times, reader.spelling)
        if isinstance(gaps, str | os.PathLike):
            gaps = read_gap_table(gaps, reader.spelling.date_order, times)
        clock = Clock.suited_to(times[np.isfinite(times)], zone, unit, reader.time_unit)
        reader = reader._replace(clock=clock, first=times[0], zoned=own_zone is not None)
        edges = [
            None if edge is None else float(clock.read(name, edge, reader.time_unit)[0])
            for name, edge in window.items()
        ]
        watch = Watch(-np.inf if edges[0] is None else edges[0], gaps)
        batches = parts.censuses(reader, watch, SAMPLE_SIZE)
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
        head = from_pandas(source._meta_nonempty)
        return head, lambda columns: cluster.ClusterParts.of_frame(client, source, columns)
    if not (paths := parquet_paths(source)):
        raise InputError(
            f"{source!r} is not a Parquet file, folder or glob, or a Dask data frame. "
            "Use read_events."
        )
    files = map(ParquetReader, paths)
    path, first = next(
        (pair for pair in zip(paths, files, strict=True) if pair[1].metadata.num_rows),
        (paths[0], None),
    )
    if first is None:
        raise InputError("There are no events: the source has no rows.")
    head = from_table(next(first.batches(first.names, 200)))
    for name, value in partitions_of(path).items():
        head.add_constant(name, value)
    if client is not None:
        return head, lambda columns: cluster.ClusterParts.of_files(client, paths, columns)
    return head, lambda columns: ParquetParts.of(paths, columns)


def _require_plain_times(times: Any, spelling: Spelling) -> None:
    if times.dtype.kind not in "iu" or spelling.time_unit is not None:
        return
    try:
        doubts.require_no_packed_clock(times)
        plain = doubts.compact_dates(times, spelling.date_order) is times
    except RowError:
        plain = False
    if not plain:
        raise InputError(
            f"Times such as {times[0]} look like dates or times of day. Give their time_format "
            "(--time-format), or the numbers' time_unit (--time-unit)."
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
                "and name the files in order of time. If folders hold the dates, give those in "
                "time too."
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
