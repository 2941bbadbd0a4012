"""From a table to `Events`."""

import codecs
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from hawkeskit.arrays import Array, whole
from hawkeskit.data.assembly import Coded, Columns, assemble
from hawkeskit.data.events import Events
from hawkeskit.data.labels import as_labels, recode
from hawkeskit.errors import InputError, RowError
from hawkeskit.forks import fork_safe
from hawkeskit.reading import columns as cols
from hawkeskit.reading.selection import pool_rare, rows_where
from hawkeskit.reading.side_tables import read_gap_table
from hawkeskit.reading.sources import Format, Source, opened

Names = str | int | Sequence[str | int] | None
TimeParser = Callable[[list[int]], tuple[Array, str | None]]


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
    time, type, sequence, mark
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
    roles = {"time": time, "type": type, "sequence": sequence, "mark": mark}
    names = {role: listed(given) for role, given in roles.items()}
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal is {decimal!r}. Use '.' or ','.")
    try:
        encoding = codecs.lookup(encoding).name
    except LookupError:
        raise InputError(f"encoding is {encoding!r}. Use one such as cp1252 or utf-16.") from None
    wanted = [piece for group in names.values() for name in group for piece in name.split(",")]
    with opened(
        source, Format(wanted, separator, decimal, encoding, sheet), "events"
    ) as whole_table:
        table, parse = _selected(whole_table, where, date_order, zone)
        try:
            found = {role: cols.find_columns(table, names[role], role) for role in roles}
            times, own_zone = _times(table, found, parse, zone)
            if times.dtype.kind in "iu" and time_unit is None:
                times = cols.compact_dates(times, date_order)
            if isinstance(gaps, str | os.PathLike):
                gaps = read_gap_table(gaps, date_order, times)
            columns = Columns(times, own_zone, *_codes(table, found, letter_case))
            columns = columns._replace(types=_types(table, columns.types, min_count, labels))
            marks = [
                cols.as_numbers(table.column(at), "mark", table.decimal) for at in found["mark"]
            ]
            start, end = (_edge(table, edge, columns, date_order) for edge in (start, end))
            options: Any = {"start": start, "end": end, "unit": unit, "time_unit": time_unit}
            fields = assemble(
                columns, gaps=gaps, zone=zone, marks=marks[0] if marks else None, **options
            )
        except RowError as error:
            raise InputError(f"Row {table.row_number(error.index)}: {error.problem}") from None
    return Events.from_fields(**fields, notes=table.notes)


def listed(names: Names) -> list[str]:
    if names is None:
        return []
    return [str(name) for name in names] if isinstance(names, list | tuple) else [str(names)]


def _selected(
    table: Source, where: str | None, date_order: str | None, zone: str | None
) -> tuple[Source, TimeParser]:
    """The rows that meet the condition, and how to read times from their columns."""

    def parse(source: Source, columns: list[int]) -> tuple[Array, str | None]:
        return cols.as_time_array([source.column(at) for at in columns], date_order, table.decimal)

    if where is None:
        return table, partial(parse, table)
    rows, note = rows_where(table, where, date_order, zone)
    numbers = rows + 1 if table.rows is None else table.rows[rows]
    notes = (*table.notes, note)
    kept = Source(table.names, lambda at: table.column(at)[rows], numbers, table.decimal, notes)

    def parse_kept(columns: list[int]) -> tuple[Array, str | None]:
        # Rows that are left out may settle the dates' order, or may be unreadable.
        try:
            times, zone = parse(table, columns)
        except InputError:
            return parse(kept, columns)
        return times[rows], zone

    return kept, parse_kept


def _times(
    table: Source, found: dict[str, list[int]], parse: TimeParser, given_zone: str | None
) -> tuple[Array, str | None]:
    clock = found["time"]
    if not clock:
        clock = [cols.guess_time_column(table, [at for group in found.values() for at in group])]
        if len(table.names) > 1:
            table.notes += (f"The times are from column {table.names[clock[0]]!r}.",)
    times, zone = parse(clock)
    if (
        not given_zone
        and zone
        and zone[0] not in "+-"
        and zone != "UTC"
        and table.column(clock[0]).dtype == pl.String
    ):
        table.notes += (
            f"The dates' offsets are those of {zone}. If that is not the place, give zone.",
        )
    if times.dtype.kind == "m" and not found["sequence"]:
        cols.require_single_day(table, clock[0])
        cols.require_no_midnight(times)
    return times, zone


def _codes(
    table: Source, found: dict[str, list[int]], letter_case: str | None
) -> tuple[Coded, Coded | None]:
    types, sequences = (
        cols.as_codes([table.column(at) for at in found[role]], role, letter_case)
        if found[role]
        else None
        for role in ("type", "sequence")
    )
    return types or (np.zeros(len(table.column(0)), np.int32), (0,)), sequences


def _types(
    table: Source, types: Coded, min_count: int | None, labels: Iterable[Any] | None
) -> Coded:
    if min_count is not None:
        types, note = pool_rare(types, whole("min_count", min_count))
        table.notes += (note,)
    if labels is None:
        return types
    names = as_labels(labels)
    return recode(*types, names), names


def _edge(table: Source, edge: Any, columns: Columns, date_order: str | None) -> Any:
    """A window's edge as given, or for each sequence from the column that it names."""
    if not isinstance(edge, str) or edge.isdecimal() or not cols.matches(table, edge):
        return edge
    column = table.column(cols.find_column(table, edge, "the window"))
    values, zone = cols.as_time_array([column], date_order, table.decimal)
    runs = np.zeros(values.size, np.int32) if columns.sequences is None else columns.sequences[0]
    edges = values[np.unique(runs, return_index=True)[1]]
    if (differs := values != edges[runs]).any():
        raise RowError(int(differs.argmax()), f"{edge!r} changes within a sequence. Correct it.")
    return edges if zone is None else pl.Series(edges).dt.replace_time_zone("UTC")
