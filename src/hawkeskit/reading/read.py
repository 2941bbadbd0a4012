"""From a table to `Events`."""

import codecs
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hawkeskit.arrays import Array, Ints, whole
from hawkeskit.data.assembly import Coded, Columns, assemble
from hawkeskit.data.events import Events
from hawkeskit.data.labels import as_labels, recode
from hawkeskit.errors import InputError, RowError
from hawkeskit.forks import fork_safe
from hawkeskit.reading import columns as cols
from hawkeskit.reading.selection import columns_in, pool_rare, rows_where
from hawkeskit.reading.sequences import bare_rows, emptied_rows
from hawkeskit.reading.side_tables import read_gap_table
from hawkeskit.reading.sources import Format, Source, opened, restated

Names = str | int | Sequence[str | int] | None


class _Rows(NamedTuple):
    """The `events` are rows `kept` of the `whole` table, or all of them. `observed` has the same
    rows, and then one for each sequence that has no events."""

    whole: Source
    kept: Ints | None
    events: Source
    observed: Source


@fork_safe
def read_events(
    source: Any,
    time: Names = None,
    type: Names = None,
    *,
    start: Any = None,
    end: Any = None,
    gaps: Any = None,
    sequence: Names = None,
    mark: str | int | None = None,
    weight: str | int | None = None,
    unit: str | None = None,
    time_unit: str | None = None,
    zone: str | None = None,
    where: str | None = None,
    min_count: int | None = None,
    labels: Iterable[Any] | None = None,
    date_order: str | None = None,
    letter_case: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
) -> Events:
    """Read events from a file or a data frame.

    Parameters
    ----------
    source
        Delimited text, JSON Lines (either may be gzipped), Parquet, Arrow or Excel, told apart
        by the file's suffix; or a pandas, Polars or Arrow table.
    time, type, sequence, mark, weight
        Columns, by name or by number from 1. `time` can be left out where only one column can
        be meant, and can be a date column with a time-of-day column. Several columns together
        can be the `type` or the `sequence`.
    start, end
        As for `Events`, or the name of a column that holds each sequence's own.
    gaps
        As for `Events`, or a file with a row for each gap: its start, then its end.
    unit, time_unit, zone, labels
        As for `Events`.
    where
        An SQL condition that rows must meet, such as "mag >= 2.5 and net = 'ak'".
    min_count
        Types with fewer events are pooled as "other".
    date_order
        "dmy", "mdy" or "ymd", for dates that could be read in more than one way.
    letter_case
        "merge" or "keep", for labels that differ only in letter case.
    separator, decimal
        The marks between fields and before decimals. By default they are found.
    encoding, sheet
        The encoding of a text file, and the sheet of a workbook (by default the first).
    """
    roles = {"time": time, "type": type, "sequence": sequence, "mark": mark, "weight": weight}
    names = {role: listed(given) for role, given in roles.items()}
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal is {decimal!r}. Use '.' or ','.")
    try:
        encoding = codecs.lookup(encoding).name
    except LookupError:
        raise InputError(f"encoding is {encoding!r}. Use one such as cp1252 or utf-16.") from None
    wanted = [piece for group in names.values() for name in group for piece in name.split(",")]
    with opened(source, Format(wanted, separator, decimal, encoding, sheet), "events") as table:
        found = {role: cols.find_columns(table, names[role], role) for role in roles}
        if not found["time"]:
            found["time"] = _guessed_time(table, found)
        edges = [_edge_column(table, edge) for edge in (start, end)]
        rows = _select(
            table,
            found,
            edges,
            where,
            date_order,
            zone,
            all(edge is not None for edge in (start, end)),
        )
        with restated(rows.events):
            times, own_zone = _times(rows, found, date_order, zone)
            if times.dtype.kind in "iu" and time_unit is None:
                times = cols.compact_dates(times, date_order)
            types = _types(rows.events, found["type"], letter_case, min_count, labels)
            marks, weights = (
                cols.as_numbers(rows.events.column(found[role][0]), role, table.decimal)
                if found[role]
                else None
                for role in ("mark", "weight")
            )
        with restated(rows.observed):
            runs = _codes(rows.observed, found["sequence"], "sequence", letter_case)
            start, end = (
                given if at is None else _edge(rows.observed, at, runs, date_order)
                for given, at in zip((start, end), edges, strict=True)
            )
        if isinstance(gaps, str | os.PathLike):
            gaps = read_gap_table(gaps, date_order, times)
        with restated(rows.events):
            columns = Columns(times, own_zone, types, runs and (runs[0][: times.size], runs[1]))
            options: Any = {"start": start, "end": end, "unit": unit, "time_unit": time_unit}
            options |= {"gaps": gaps, "zone": zone, "marks": marks, "weights": weights}
            fields = assemble(columns, **options)
    return Events.from_fields(**fields, notes=rows.events.notes)


def listed(names: Names) -> list[str]:
    if names is None:
        return []
    return [str(name) for name in names] if isinstance(names, list | tuple) else [str(names)]


def _guessed_time(table: Source, found: dict[str, list[int]]) -> list[int]:
    at = cols.guess_time_column(table, [at for group in found.values() for at in group])
    if len(table.names) > 1:
        table.notes += (f"The times are from column {table.names[at]!r}.",)
    return [at]


def _select(
    table: Source,
    found: dict[str, list[int]],
    edges: list[int | None],
    where: str | None,
    date_order: str | None,
    zone: str | None,
    windows_known: bool,
) -> _Rows:
    kept, empty, notes = None, np.empty(0, np.int64), list[str]()
    if where is not None:
        kept, note = rows_where(table, where, date_order, zone)
        notes.append(note)
    if sequence := found["sequence"]:
        if kept is not None and windows_known:
            empty = emptied_rows(table, kept, sequence, columns_in(table, where))
        bare = bare_rows(table, found["time"][0], sequence, [at for at in edges if at is not None])
        if bare.any():
            chosen = np.arange(bare.size) if kept is None else kept
            kept, empty = chosen[~bare[chosen]], np.append(empty, chosen[bare[chosen]])
    if kept is None:
        return _Rows(table, None, table, table)
    notes += [f"{empty.size:,} sequence(s) were observed and have no events."] * bool(empty.size)
    events = table.only(kept, *notes)
    return _Rows(table, kept, events, table.only(np.append(kept, empty)) if empty.size else events)


def _parse(rows: _Rows, columns: list[int], date_order: str | None) -> tuple[Array, str | None]:
    def parse(table: Source) -> tuple[Array, str | None]:
        return cols.as_time_array([table.column(at) for at in columns], date_order, table.decimal)

    if rows.kept is None:
        return parse(rows.whole)
    # Rows that are left out may settle the dates' order, or may be unreadable.
    try:
        times, zone = parse(rows.whole)
    except InputError:
        return parse(rows.events)
    return times[rows.kept], zone


def _times(
    rows: _Rows, found: dict[str, list[int]], date_order: str | None, given_zone: str | None
) -> tuple[Array, str | None]:
    table, clock = rows.events, found["time"]
    times, zone = _parse(rows, clock, date_order)
    inferred = zone and zone[0] not in "+-" and zone != "UTC"
    if inferred and not given_zone and table.column(clock[0]).dtype == pl.String:
        table.notes += (
            f"The dates' offsets are those of {zone}. If that is not the place, give zone.",
        )
    if times.dtype.kind == "m" and not found["sequence"]:
        cols.require_single_day(table, clock[0])
        cols.require_no_midnight(times)
    return times, zone


def _codes(table: Source, columns: list[int], role: str, letter_case: str | None) -> Coded | None:
    values = [table.column(at) for at in columns]
    return cols.as_codes(values, role, letter_case) if columns else None


def _types(
    table: Source,
    columns: list[int],
    letter_case: str | None,
    min_count: int | None,
    labels: Iterable[Any] | None,
) -> Coded:
    found = _codes(table, columns, "type", letter_case)
    types: Coded = found or (np.zeros(len(table.column(0)), np.int32), (0,))
    if min_count is not None:
        types, note = pool_rare(types, whole("min_count", min_count))
        table.notes += (note,)
    if labels is None:
        return types
    names = as_labels(labels)
    return recode(*types, names), names


def _edge_column(table: Source, edge: Any) -> int | None:
    if not isinstance(edge, str) or edge.isdecimal() or not cols.matches(table, edge):
        return None
    return cols.find_column(table, edge, "the window")


def _edge(table: Source, at: int, sequences: Coded | None, date_order: str | None) -> Any:
    """A window's edge for each sequence, from a column."""
    values, zone = cols.as_time_array([table.column(at)], date_order, table.decimal)
    runs = np.zeros(values.size, np.int32) if sequences is None else sequences[0]
    edges = values[np.unique(runs, return_index=True)[1]]
    if (differs := values != edges[runs]).any():
        problem = f"{table.names[at]!r} changes within a sequence. Correct it."
        raise RowError(int(differs.argmax()), problem)
    return edges if zone is None else pl.Series(edges).dt.replace_time_zone("UTC")
