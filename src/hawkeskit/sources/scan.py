"""From files or a Dask data frame to `StoredEvents`, in one pass that checks every row."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.assembly import Columns
from hawkeskit.data.clock import Clock, unit_name
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import read_gaps, with_daily
from hawkeskit.data.labels import Labels, as_labels, positions, recode, sort_codes
from hawkeskit.data.windows import require_forwards, sequences_named_by, window_edges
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
from hawkeskit.reading.times import Spelling, read_times
from hawkeskit.sources.batches import Reader
from hawkeskit.sources.census import Census, Watch
from hawkeskit.sources.parquet import ParquetParts
from hawkeskit.sources.planning import Placed, plan_pieces, sample_of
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
    sequence: Names = None,
    mark: str | int | None = None,
    count: Literal[False] | None = None,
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
    """Refer to events that are too many for memory. Each sequence's rows must be together, and
    sorted by time.

    Parameters
    ----------
    source
        A Parquet file, a folder of them, a glob or a list, whose files follow each other in the
        order of their names; or a Dask data frame.
    client
        A `distributed` client, or a scheduler's address, whose workers are to hold the events.
        For a Dask data frame the default is the current client.

    The other parameters are those of `read_events`, but `start` and `end` cannot be columns, and
    `count` can only be False.
    """
    if count not in (None, False):
        raise InputError("Streaming does not combine with count (--count). Use read_events.")
    spelling = Spelling(date_order, time_format, None, unit_name(time_unit))
    given = {"time": time, "type": type, "sequence": sequence, "mark": mark}
    roles = {role: listed(names) for role, names in given.items()}
    reader = Reader(roles, where, spelling, letter_case, zone, Clock())
    window = {"start": start, "end": end}
    if client is None and not hasattr(source, "to_delayed"):
        return _scan_files(source, None, reader, window, gaps, unit, labels, count)
    return _scan(source, client, reader, window, gaps, unit, labels, count)


@fork_safe
def _scan_files(*arguments: Any) -> StoredEvents:
    return _scan(*arguments)


def _with_columns(reader: Reader, head: Source) -> tuple[Reader, list[str]]:
    """With its columns named as the source names them; and those that must be read."""
    places = reader.columns(head)
    if not places["time"]:
        taken = [at for group in places.values() for at in group]
        places["time"] = [doubts.guess_time_column(head, taken, reader.spelling)]
    cols.require_single(places)
    places["day"] = (
        [] if places["sequence"] else doubts.days_beside(head, places["time"], reader.spelling)
    )
    roles = {role: [head.names[at] for at in group] for role, group in places.items()}
    needed = [at for group in (*places.values(), columns_in(head, reader.where)) for at in group]
    own = head.names[: head.own]

    def holder(at: int) -> str:
        """A field is read with its record."""
        records = (name for name in own if at >= head.own and head.names[at].startswith(f"{name}."))
        return next(records, head.names[at])

    return reader._replace(roles=roles), list(dict.fromkeys(map(holder, needed)))


def _scan(
    source: Any,
    client: Any,
    reader: Reader,
    window: dict[str, Any],
    gaps: Any,
    unit: str | None,
    labels: Iterable[Any] | None,
    count: Literal[False] | None,
) -> StoredEvents:
    head, parts_for = _open(source, client)
    reader, columns = _with_columns(reader, head)
    if count is None:
        _require_no_counts(reader, head)
    parts = parts_for(columns)
    where = reader.where
    letter_case = reader.letter_case
    with job():
        try:
            firsts = parts.first_times(reader)
            if firsts is None:
                raise InputError(
                    "There are no events: the source has no rows, or none meets where."
                )
            times, own_zone, day = firsts
            times, zone = in_zone(times, own_zone, reader.zone)
        except RowError as error:
            raise InputError(f"In the first rows: {error.problem}") from None
        _require_plain_times(times, reader.spelling)
        if isinstance(gaps, str | os.PathLike):
            gaps = read_gap_table(gaps, reader.spelling.date_order, times)
        clock = Clock.suited_to(times[np.isfinite(times)], zone, unit, reader.time_unit)
        reader = reader._replace(clock=clock, first=times[0], zoned=own_zone is not None, day=day)
        batches = parts.censuses(reader, Watch(window["start"], gaps), SAMPLE_SIZE)
    found = _in_order([(name, census) for name, census, _ in batches if census], reader.clock)
    kinds = _labels([c.labels for c in found], letter_case) if labels is None else as_labels(labels)
    stored = _stored(parts, reader, [census for _, census, _ in batches], kinds, window, gaps)
    if where is None:
        return stored
    size = len(stored) + stored.n_history
    dropped = sum(batch[2] for batch in batches)
    note = f"Kept {size:,} of {size + dropped:,} rows, where {where}."
    return replace(stored, frame=stored.frame.replaced(notes=(note,)))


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
        head = from_pandas(cluster.first_rows(client, source))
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


def _require_no_counts(reader: Reader, head: Source) -> None:
    places = reader.columns(head)
    try:
        times, zone = read_times(head, places["time"], reader.spelling)
        types, runs = (
            cols.as_codes(head, places[role], role, "keep") if places[role] else None
            for role in ("type", "sequence")
        )
    except InputError:  # the scan itself names the row, if it meets the condition
        return
    columns = Columns(times, zone, types or (np.zeros(times.size, np.int32), (0,)), runs)
    doubts.require_no_counts(head, columns, [at for group in places.values() for at in group])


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
        first, last = after.firsts[0], before.lasts[-1]
        if _resumes(before, after) and first < last:
            overlap = after.lasts[0] > before.firsts[-1]
            fault = f"{one} and {two} {'overlap' if overlap else 'are out of order'}"
            raise InputError(
                f"{f'{one} is not sorted by time' if one == two else fault}: time "
                f"{clock.show(first)} follows {clock.show(last)}. Sort the events, "
                "and name the files in order of time. If folders hold the dates, give those in "
                "time too."
            )
    return [census for _, census in named]


def _resumes(before: Census, after: Census) -> bool:
    return str(before.sequences[-1]) == str(after.sequences[0])


def _labels(groups: Iterable[Iterable[Any]], letter_case: str | None) -> Labels:
    distinct = list(dict.fromkeys(label for group in groups for label in group))
    words = [str(label) for label in distinct]
    if cols.one_case(words, letter_case) != words:
        raise InputError("Labels differ in letter case from one part to another. Make them agree.")
    mixed = len({isinstance(label, int) for label in distinct}) > 1
    return sort_codes(np.empty(0, np.int32), list(words) if mixed else distinct)[1]


def _placed(found: Sequence[Census], labels: Labels, sequences: Labels) -> list[Placed]:
    joins = [False, *(_resumes(*pair) for pair in pairwise(found)), False]
    places = positions(sequences)
    batches = [
        Placed(
            census,
            recode(np.arange(len(census.labels), dtype=np.int32), census.labels, labels),
            np.array([places[str(label)] for label in census.sequences]),
            *joins[k : k + 2],
        )
        for k, census in enumerate(found)
    ]
    begun = np.bincount(np.concatenate([one.sequences[one.resumes :] for one in batches]))
    if begun.max() > 1:
        raise InputError(
            f"The rows of sequence {sequences[begun.argmax()]!r} are not together. "
            "Sort by sequence, and then by time."
        )
    return batches


def _frame(
    blank: Events, ranges: Floats, reader: Reader, window: dict[str, Any], gaps: Any
) -> Events:
    """With the windows. `ranges` has each sequence's first and last time, or NaN."""
    clock = reader.clock
    guessed = tuple(name for name, edge in window.items() if edge is None)
    if guessed and np.isnan(ranges).any():
        raise InputError("A sequence has no events, so the window is unknown. Give start and end.")
    starts, ends = (
        own
        if edge is None
        else window_edges(name, edge, blank.sequence_labels, clock, reader.time_unit)
        for (name, edge), own in zip(window.items(), ranges.copy(), strict=True)
    )
    if (late := ranges[1] > ends).any():
        time, end = clock.show(ranges[1][late][0]), clock.show(ends[late][0])
        raise InputError(f"Time {time} is after end={end}. Raise end.")
    require_forwards(starts, ends, clock)
    once, daily = read_gaps(gaps, clock, reader.time_unit)
    unseen = with_daily(once, daily, clock, starts.min(), ends.max())
    return blank.replaced(starts=starts, ends=ends, gaps=unseen, daily_gaps=daily, guessed=guessed)


def _stored(
    parts: Any,
    reader: Reader,
    censuses: Sequence[Census | None],
    labels: Labels,
    window: dict[str, Any],
    gaps: Any,
) -> StoredEvents:
    found = [census for census in censuses if census]
    named = sequences_named_by(*window.values()) if reader.roles["sequence"] else []
    sequences = _labels([*(census.sequences for census in found), named], reader.letter_case)
    batches = _placed(found, labels, sequences)
    counts = np.zeros(len(labels), np.int64)
    ranges = np.full((2, len(sequences)), np.nan)
    for census, types, codes, *_ in batches:
        counts[types] += census.counts
        ranges[0, codes] = np.fmin(ranges[0, codes], census.firsts)
        ranges[1, codes] = census.lasts
    frame = _frame(
        Events.blank(labels, reader.clock, 0, 0, sequences), ranges, reader, window, gaps
    )
    plans = iter(plan_pieces(frame, batches, np.flatnonzero(np.isnan(ranges[0]))))
    steps = np.array([b.firsts[0] - a.lasts[-1] for a, b in pairwise(found) if _resumes(a, b)])
    marks = np.array([census.mark_range for census in found])
    return StoredEvents(
        parts=parts.planned(reader, [census and next(plans) for census in censuses]),
        frame=frame,
        counts=counts,
        n_history=int(sum(census.bounds[-1] for census in found) - counts.sum()),
        firsts=ranges[0],
        lasts=ranges[1],
        quiet_gaps=not any(census.in_gaps for census in found),
        tied=sum(census.tied for census in found) + int((steps == 0).sum()),
        least_interval=min([*(census.least_interval for census in found), *steps[steps > 0]]),
        mark_range=np.array([marks.min(), marks.max()]),
        sample=sample_of(frame, batches),
    )
