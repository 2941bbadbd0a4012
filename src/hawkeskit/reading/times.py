"""A table's columns as times: numbers, times of day or dates."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.clock import NANOSECONDS
from hawkeskit.data.spelling import UNREADABLE, parse_times, refuse_first, to_array
from hawkeskit.errors import InputError, RowError
from hawkeskit.reading import formats
from hawkeskit.reading.columns import as_numbers, require_flat
from hawkeskit.reading.table import FILE, Source

_NANOSECOND_EPOCH = r"^[1-7]\d{9}(?:\.\d{1,9})?$"
# The seconds in each field of a clock, and its greatest value. Catalogues round up to 60.
_CLOCK = {"hour": (3600, 24), "minute": (60, 60), "second": (1, 61)}
_LONGEST_FOOTER = 20
_SAY_HOW = (
    "Give its time_format (--time-format), such as '%d/%b/%Y:%H:%M:%S', "
    "and its year (--year) if it has none."
)


class Spelling(NamedTuple):
    """What the user said about the times."""

    date_order: str | None = None
    time_format: str | None = None
    year: int | None = None
    time_unit: str | None = None

    def of_other_columns(self, shared: bool) -> Spelling:
        """Such as a window's edges, which have the times' format if it is `shared`."""
        return self if shared else Spelling(self.date_order)


def read_times(
    table: Source, columns: Sequence[int], spelling: Spelling
) -> tuple[Array, str | None]:
    """As `clock.as_times` gives them. A date may be spread over several columns."""
    for at in columns:
        require_flat(table, at, "time")
    try:
        return _read(table, list(columns), spelling)
    except RowError as error:
        raise _with_remedy(error, table, columns, spelling) from None


def _with_remedy(
    error: RowError, table: Source, columns: Sequence[int], spelling: Spelling
) -> RowError:
    tail = table.column(columns[0]).tail(_LONGEST_FOOTER).cast(pl.String)
    digits = tail.str.contains(r"^\W?\d").fill_null(False).arg_true()
    footer = len(tail) - 1 - digits[-1] if table.lines and len(digits) else 0
    if footer and error.index >= table.size - footer and table.size > 2 * footer + 2:
        return RowError(
            table.size - footer,
            f"from here on, the rows hold no times. If they are a footer, give footer={footer} "
            f"(--footer {footer}).",
        )
    # Where most rows fail, the fault is not the row's.
    if error.problem.endswith(UNREADABLE.partition("{}")[2]) and error.index == 0:
        rest = table.only(np.arange(1, min(table.size, 200)))
        try:
            alone = rest.size > 0 and _read(
                rest, list(columns), spelling._replace(date_order=spelling.date_order or "dmy")
            )
        except InputError:
            alone = False
        if not alone:
            return RowError(0, f"{error.problem.partition(' as a time')[0]} as a time. {_SAY_HOW}")
        return RowError(0, f"{error.problem[:-1]}, or give time_format (--time-format).")
    return error


def _text(table: Source, at: int) -> pl.Series:
    column = table.column(at)
    if column.dtype.is_float() and (column == column.round()).all() and column.is_finite().all():
        column = column.cast(pl.Int64)  # as a sheet holds whole numbers
    text = column.cast(pl.String).str.strip_chars().replace("", None)
    return text.str.replace(r" 00:00:00(\.0*)?$", "") if column.dtype == pl.Datetime else text


def _joined(table: Source, columns: list[int], layouts: Sequence[str] = ()) -> pl.Series:
    """The columns' text with blanks between. `layouts` are their formats, if those are known."""
    parts = [_text(table, at) for at in columns]
    for at, part in zip(columns, parts, strict=True):
        name = "the time" if len(columns) == 1 else repr(table.names[at])
        refuse_first(part.is_null(), part, f"{name} is empty. Fill it in or drop the row.")
    if len(layouts) == len(parts):
        parts = list(map(formats.zero_padded, parts, layouts, strict=True))
    if len(parts) == 1:
        return parts[0]
    day = parts[0].str.replace(r" 00:00:00(\.0*)?$", "")
    return pl.select(pl.concat_str(day, *parts[1:], separator=" ")).to_series()


def _file_starts(table: Source) -> Ints:
    """The rows at which a further file begins."""
    if FILE not in table.names[table.own :]:
        return np.empty(0, np.int64)
    names = table.column(table.names.index(FILE))
    return (names != names.shift()).arg_true().to_numpy().astype(np.int64)


def _read(table: Source, columns: list[int], spelling: Spelling) -> tuple[Array, str | None]:
    layout, year = spelling.time_format, spelling.year
    as_written = partial(parse_times, date_order=spelling.date_order, decimal=table.decimal)
    if len(columns) == 1 and table.column(columns[0]).dtype.is_temporal():
        return _as_stored(table, columns[0])
    if layout is not None and formats.lacks_year(layout) != (year is not None):
        raise InputError(
            "time_format has no year. Give that of the first row with year (--year)."
            if year is None
            else "year is for dates that have none, and time_format has one or no date. Drop year."
        )
    if layout is not None:
        text = _joined(table, columns, layout.split(" "))
        if year is None:
            return formats.by_format(text, layout)
        return formats.in_years(
            text, year, partial(formats.by_format, layout=f"%Y {layout}"), _file_starts(table)
        )
    if year is not None:
        return formats.in_years(
            _joined(table, columns),
            year,
            partial(as_written, date_order="ymd"),
            _file_starts(table),
        )
    if len(columns) > 1:
        return _from_fields(table, columns, spelling) or as_written(_joined(table, columns))
    column = table.column(columns[0])
    if column.dtype.is_float() or column.dtype.is_integer():
        return _as_stored(table, columns[0])
    text = column.cast(pl.String)
    times, zone = as_written(text)
    return _to_the_nanosecond(text, times) or (times, zone)


def _as_stored(table: Source, at: int) -> tuple[Array, str | None]:
    column = table.column(at)
    refuse_first(column.is_null(), column, "the time is empty. Fill it in or drop the row.")
    if column.dtype == pl.Time:
        return column.to_physical().to_numpy().view("timedelta64[ns]"), None
    return to_array(column), table.get(at).zone


def _to_the_nanosecond(text: pl.Series, times: Array) -> tuple[Array, str] | None:
    """Epoch seconds to nine places have more digits than float64."""
    if times.dtype.kind != "f" or not times.size or not 1e9 < times[0] < 8e9:
        return None
    if (text.str.len_bytes() < 20).all():
        return None
    text = text.str.strip_chars()
    if not (text.str.contains(_NANOSECOND_EPOCH).all() and text.str.contains(r"\.\d{9}$").any()):
        return None
    nanoseconds = text.cast(pl.Decimal(19, 9)).to_physical().cast(pl.Int64)
    return nanoseconds.to_numpy().view("datetime64[ns]"), "UTC"


def _is_numeric(table: Source, at: int) -> bool:
    first = table.column(at).head(1).cast(pl.String).item()
    return re.fullmatch(r"\s*-?\d+(?:[.,]\d*)?(?:e-?\d+)?\s*", first or "") is not None


def _from_fields(
    table: Source, columns: list[int], spelling: Spelling
) -> tuple[Array, str | None] | None:
    """A date in one column or three, and then perhaps its clock. None if no field is a number."""
    numeric = [_is_numeric(table, at) for at in columns]
    split = (
        3
        if len(columns) >= 3
        and (numeric[0] or not _text(table, columns[0]).head(1).str.contains(r"\d").all())
        else 1
    )
    calendar, clock = columns[:split], columns[split:]
    in_fields = 1 + (split == 1) <= len(clock) <= len(_CLOCK) and all(numeric[split:])
    since_midnight = len(clock) == 1 and numeric[-1] and spelling.time_unit is not None
    fields = [_field(table, at) for at in calendar] if split == 3 and all(numeric[:3]) else []
    year_first = bool(fields) and np.abs(fields[0]).max() > 99
    if fields and not clock and np.abs(fields).max() < 100 and spelling.date_order is None:
        raise InputError(
            "Three columns of two digits could be a date or a time of day. Give date_order "
            "(--date-order), or time_format (--time-format) as '%H %M %S'."
        )
    if not (year_first or in_fields or since_midnight):
        return None
    if year_first:
        dates = formats.from_calendar(*fields)
        zone = None
    else:
        dates, zone = parse_times(_joined(table, calendar), date_order=spelling.date_order)
        if dates.dtype.kind != "M":
            return None
    if since_midnight:
        scale = NANOSECONDS[str(spelling.time_unit)] / 1e9
        return formats.with_clock(dates, _field(table, clock[0]) * scale), zone
    if in_fields or not clock:
        return formats.with_clock(dates, _seconds(table, clock)), zone
    days = pl.Series(dates).cast(pl.String).str.zfill(10)
    return parse_times(days + " " + _joined(table, clock))


def _field(table: Source, at: int) -> Floats:
    return as_numbers(table, at, f"field {table.names[at]!r}")


def _seconds(table: Source, clock: list[int]) -> Floats:
    total = np.zeros(table.size)
    for at, (name, (seconds, most)) in zip(clock, _CLOCK.items(), strict=False):
        values = _field(table, at)
        if (wrong := (values < 0) | (values > most)).any():
            row = int(wrong.argmax())
            raise RowError(
                row,
                f"{table.names[at]!r} is {values[row]:g}, which is no {name}. Give the columns "
                "from year to second, or give time_format (--time-format).",
            )
        total += seconds * values
    return total
