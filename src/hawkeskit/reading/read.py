"""From a table to `Events`."""

import codecs
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import polars as pl

from hawkeskit.arrays import Array, whole
from hawkeskit.data.assembly import Coded, Columns, assemble
from hawkeskit.data.clock import unit_name
from hawkeskit.data.counts import calendar_months, require_counts, with_counts
from hawkeskit.data.events import Events
from hawkeskit.data.labels import as_labels, recode
from hawkeskit.errors import InputError, RowError
from hawkeskit.forks import fork_safe
from hawkeskit.reading import columns as cols
from hawkeskit.reading import doubts
from hawkeskit.reading.layout import Format
from hawkeskit.reading.rows import Roles, Rows, one_to_an_event, select
from hawkeskit.reading.selection import columns_in, names_in, pool_rare
from hawkeskit.reading.sequences import is_blank
from hawkeskit.reading.side_tables import read_gap_table
from hawkeskit.reading.sources import opened
from hawkeskit.reading.table import Source, restated
from hawkeskit.reading.times import Spelling, read_times

Names = str | int | Sequence[str | int] | None

_COMPLETENESS = re.compile(r"(?i)mc|(mc_|completeness).*")
_DEGREES = re.compile(r"(?i)lat|latitude|lon|long|lng|longitude")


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
    count: str | int | Literal[False] | None = None,
    place: Names = None,
    lonlat: Names = None,
    region: Any = None,
    extras: Names = None,
    unit: str | None = None,
    time_unit: str | None = None,
    time_format: str | None = None,
    year: int | None = None,
    sample_rate: float | None = None,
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
    footer: int = 0,
    comment: str | None = None,
    quotes: bool = True,
) -> Events:
    """Read events from files or a data frame.

    Parameters
    ----------
    source
        Delimited text, JSON, Parquet, Arrow, Excel or NumPy, told apart by the file's suffix, and
        perhaps compressed; a folder, glob or list of such files; or a pandas, Polars or Arrow
        table.
    time, type, sequence, mark, weight
        Columns, by name or by number from 1. "user.followers" is a field of a record, and "file"
        the name of each row's file. `time` can be left out where only one column can be meant. It
        can be a date and a time of day, or columns from year to second. Several columns together
        can be the `type` or the `sequence`.
    count
        The column that says how many events fell in each row's period. False says that each row
        is one event, however evenly they are spaced.
    place, lonlat
        Two columns: x and y on a plane, or longitude and latitude.
    extras
        Further columns of numbers to keep, such as the completeness at each event. Beside marks,
        those named "mc", "mc_..." or "completeness..." are kept unasked.
    start, end
        As for `Events`, or the name of a column that holds each sequence's own.
    gaps
        As for `Events`, or a file with a row for each gap: its start, then its end.
    region, unit, time_unit, sample_rate, zone, labels
        As for `Events`.
    time_format
        How the times are written, as for `strptime`, with a blank between columns.
    year
        That of the first row, for dates that have none.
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
        The encoding of a text file, and the sheet of a workbook (by default the first that shows).
    footer
        The number of rows below the table, not counting empty ones.
    comment, quotes
        What lines of text begin with that are no rows, such as "#"; and whether quotation marks
        enclose fields.
    """
    given = {"time": time, "type": type, "sequence": sequence, "mark": mark, "weight": weight}
    given |= {"place": place, "lonlat": lonlat, "extras": extras}
    names = {role: listed(one) for role, one in given.items()}
    names["count"] = [] if count is False else listed(count)
    wanted = [piece for group in names.values() for name in group for piece in name.split(",")]
    form = Format(
        wanted,
        separator,
        _decimal(decimal),
        _encoding(encoding),
        sheet,
        whole("footer", footer, least=0),
        comment,
        bool(quotes),
    )
    form = form._replace(later_fields=any(isinstance(one, str) for one in (where, start, end)))
    spelling = Spelling(
        date_order, time_format, None if year is None else whole("year", year), unit_name(time_unit)
    )
    with opened(source, form, "events") as table:
        roles = _roles(table, names, {"start": start, "end": end}, where, spelling)
        table = one_to_an_event(table, roles)
        rows = select(table, roles, where, date_order, zone, start is not None and end is not None)
        with restated(rows.events):
            times, own_zone = _times(rows, roles, spelling, zone, sample_rate is not None)
            marks, weights, counts = (
                cols.as_numbers(rows.events, roles[role][0], role) if roles[role] else None
                for role in ("mark", "weight", "count")
            )
            space = {"places": _places(rows.events, roles, "place"), "region": region}
            space["lonlat"] = _places(rows.events, roles, "lonlat")
            copies = None if counts is None else require_counts(counts)
            if copies is not None:
                times, stamps = _periods(rows, roles, where, spelling, times)
        types = _types(rows, roles["type"], letter_case, min_count, labels, copies)
        with restated(observed := rows.with_more(rows.empty)):
            runs = (
                cols.as_codes(observed, roles["sequence"], "sequence", letter_case)
                if roles["sequence"]
                else None
            )
            shared = spelling.of_other_columns(len(roles["time"]) == 1)
            start, end = (
                _edge(observed, roles[name][0], runs, shared) if roles[name] else edge
                for name, edge in (("start", start), ("end", end))
            )
        columns = Columns(times, own_zone, types, runs and (runs[0][: times.size], runs[1]))
        if count is None:
            used = [at for group in roles.values() for at in group]
            doubts.require_no_counts(rows.events, columns, used)
        if isinstance(gaps, str | os.PathLike):
            gaps = read_gap_table(gaps, date_order, times)
        options: Any = {"start": start, "end": end, "gaps": gaps, "zone": zone, "unit": unit}
        options |= {"time_unit": time_unit, "sample_rate": sample_rate, **space}
        with restated(rows.events):
            options["extras"] = _extras(rows.events, roles)
            fields = assemble(columns, marks=marks, weights=weights, counts=copies, **options)
    if copies is not None:
        edges = fields["clock"].placed(stamps, own_zone, time_unit) if stamps.size else np.empty(0)
        fields = with_counts(fields, fields.pop("counts"), edges)
        rows.events.notes += (f"The {copies.size:,} rows stand for {copies.sum():,} events.",)
    return Events.from_fields(**fields, notes=rows.events.notes)


def listed(names: Names) -> list[str]:
    if names is None:
        return []
    return [str(name) for name in names] if isinstance(names, list | tuple) else [str(names)]


def _decimal(mark: str | None) -> str | None:
    if mark not in (None, ".", ","):
        raise InputError(f"decimal is {mark!r}. Use '.' or ','.")
    return mark


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise InputError(f"encoding is {name!r}. Use one such as cp1252 or utf-16.") from None


def _roles(
    table: Source,
    names: dict[str, list[str]],
    edges: dict[str, Any],
    where: str | None,
    spelling: Spelling,
) -> Roles:
    """The columns of each role. A window's edge has one only if it names one."""
    roles = {role: cols.find_columns(table, own, role) for role, own in names.items()}
    cols.require_single(roles)
    for name, edge in edges.items():
        named = isinstance(edge, str) and not edge.isdecimal() and cols.matches(table, edge)
        roles[name] = [cols.find_column(table, edge, "the window")] if named else []
    for name in names_in(where):  # so that fields of records are columns before any row is dropped
        cols.matches(table, name)
    if not roles["time"]:
        taken = [at for group in roles.values() for at in group]
        roles["time"] = [doubts.guess_time_column(table, taken, spelling)]
        if table.own > 1:
            table.notes += (f"The times are from column {table.names[roles['time'][0]]!r}.",)
    return roles


def _places(table: Source, roles: Roles, role: str) -> Array | None:
    if not roles[role]:
        return None
    if len(roles[role]) != 2:
        raise InputError(f"{role} names {len(roles[role])} column(s). Give two.")
    first, second = (table.names[at] for at in roles[role])
    if role == "lonlat" and (first.lower().startswith("lat") or second.lower().startswith("lon")):
        raise InputError(f"lonlat is {first!r}, {second!r}. Give the longitude first.")
    if role == "place" and any(_DEGREES.fullmatch(name) for name in (first, second)):
        raise InputError(f"{first!r} and {second!r} are no plane. Give them as lonlat (--lonlat).")
    return np.column_stack([cols.as_numbers(table, at, "place") for at in roles[role]])


def _extras(table: Source, roles: Roles) -> dict[str, Array]:
    found = {}
    for at, name in enumerate(table.names if roles["mark"] else ()):
        if _COMPLETENESS.fullmatch(name):
            with suppress(InputError):  # nobody asked for it
                found[name] = cols.as_numbers(table, at, "completeness")
    return found | {table.names[at]: cols.as_numbers(table, at, "value") for at in roles["extras"]}


def _parsed(rows: Rows, columns: list[int], spelling: Spelling) -> tuple[Array, str | None]:
    if rows.kept is not None:
        # Rows that are left out may settle the dates' order, or may be unreadable.
        with suppress(InputError):
            times, zone = read_times(rows.whole, columns, spelling)
            return times[rows.kept], zone
    return read_times(rows.events, columns, spelling) if rows.events.size else (np.empty(0), None)


def _times(
    rows: Rows, roles: Roles, spelling: Spelling, given_zone: str | None, sampled: bool
) -> tuple[Array, str | None]:
    table, first = rows.events, roles["time"][0]
    times, zone = _parsed(rows, roles["time"], spelling)
    inferred = zone and zone[0] not in "+-" and zone != "UTC"
    if inferred and not given_zone and not table.column(first).dtype.is_temporal():
        table.notes += (
            f"The dates' offsets are those of {zone}. If that is not the place, give zone.",
        )
    if not times.size or times.dtype.kind == "M":
        return times, zone
    if times.dtype.kind in "iu" and spelling.time_unit is None and not sampled:
        if (dates := doubts.compact_dates(times, spelling.date_order)) is not times:
            return dates, None
        doubts.require_no_packed_clock(times)
        if roles["count"]:
            doubts.require_no_packed_periods(times)
    if not sampled:
        doubts.require_one_epoch(times, times[0])
    if not roles["sequence"]:
        doubts.require_single_day(table, first, times, roles["type"] * (times.dtype.kind != "m"))
        if times.dtype.kind == "m":
            doubts.require_no_midnight(times)
    return times, zone


def _periods(
    rows: Rows, roles: Roles, where: str | None, spelling: Spelling, times: Array
) -> tuple[Array, Array]:
    """When each row of counts begins; and other times at which periods do."""
    stamps = times[:0]
    if roles["count"][0] in columns_in(rows.whole, where):  # what it leaves out was a period too
        with suppress(InputError):
            stamps = read_times(rows.whole, roles["time"], spelling)[0]
    if (months := calendar_months(np.append(stamps, times))) is None:
        return times, stamps
    starts, edges = months
    if (starts[stamps.size :] != times).any():
        rows.events.notes += ("Each date is the last day of its period.",)
    return starts[stamps.size :], edges


def _types(
    rows: Rows,
    columns: list[int],
    letter_case: str | None,
    min_count: int | None,
    labels: Iterable[Any] | None,
    counts: Array | None,
) -> Coded:
    types: Coded = np.zeros(rows.events.size, np.int32), (0,)
    if columns:
        with restated(table := rows.with_more(rows.silent)):
            codes, found = cols.as_codes(table, columns, "type", letter_case)
        types = codes[: rows.events.size], found
    if min_count is not None:
        types, note = pool_rare(types, whole("min_count", min_count), counts)
        rows.events.notes += (note,)
    if labels is None:
        return types
    names = as_labels(labels)
    return recode(*types, names), names


def _edge(table: Source, at: int, sequences: Coded | None, spelling: Spelling) -> Any:
    """A window's edge for each sequence, from a column."""
    name = table.names[at]
    runs, labels = sequences or (np.zeros(table.size, np.int32), ())
    if (blank := is_blank(table.column(at))).any():
        row = int(blank.argmax())
        owner = f" for sequence {labels[runs[row]]!r}" if labels else ""
        remedy = f'Fill it in, or leave such rows out with where (--where): "{name}" is not null.'
        raise RowError(row, f"{name!r} is empty{owner}. {remedy}")
    values, zone = read_times(table, [at], spelling)
    edges = values[np.unique(runs, return_index=True)[1]]
    if (differs := values != edges[runs]).any():
        raise RowError(int(differs.argmax()), f"{name!r} changes within a sequence. Correct it.")
    return edges if zone is None else pl.Series(edges).dt.replace_time_zone("UTC")
