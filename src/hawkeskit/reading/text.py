"""Delimited text as a table."""

import codecs
import csv
import io
import re
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from hawkeskit.arrays import Array
from hawkeskit.errors import InputError
from hawkeskit.reading.content import Content, Mapped, require_short_lines
from hawkeskit.reading.layout import (
    BLANKS,
    SAMPLE_LINES,
    Format,
    Layout,
    find_layout,
    find_separator,
    split_line,
)
from hawkeskit.reading.table import Column, Source

_SAMPLE_BYTES = 1 << 20
_PLAIN_QUOTES = "If they mean nothing here, as in a log, give quotes=False (--no-quotes)."
_UNPAIRED = (
    "The quotation marks do not pair up. Put a field that has one in quotes, and double it. "
    + _PLAIN_QUOTES
)


def as_utf8(data: Content, encoding: str) -> Content:
    """UTF-8 goes as it is, for Polars to check."""
    if encoding.startswith("utf-8"):
        return data[3:] if data[:3] == codecs.BOM_UTF8 else data
    return str(data, encoding).removeprefix("\ufeff").encode()


def _without_footer(data: Content, lines: int) -> bytes:
    end = len(data)
    while lines and end:
        start = data.rfind(b"\n", 0, end - 1) + 1
        lines, end = lines - bool(data[start:end].strip(b" \t\r\n,;")), start
    return data[:end]


def _unescaped(data: Content, separator: str) -> Content:
    """Quotes behind a backslash, doubled as CSV has them. One that ends its field may follow a
    backslash that ends a path, so it takes one inside a field to show the style."""
    inner = rb'(?<!\\)(?:\\\\)*\\"(?![\r\n]|$|' + re.escape(separator.encode()) + b")"
    if b"\\" not in data or not re.search(inner, data):
        return data
    return re.sub(rb'\\([\\"])', lambda found: found[1] * (1 + (found[1] == b'"')), data)


def _cells(data: Content, separator: str, layout: Layout, quotes: bool) -> pl.DataFrame:
    # A spare column shows up overlong rows.
    schema = {str(c): pl.String for c in range(layout.width + 1)}
    try:
        cells = pl.read_csv(
            data.path if isinstance(data, Mapped) else data,
            glob=False,
            has_header=False,
            separator=separator,
            quote_char='"' if quotes else None,
            skip_lines=layout.first,
            schema=schema,
            missing_columns="insert",
            raise_if_empty=False,
        )
    except pl.exceptions.PolarsError:
        _count_rows(data, separator, layout, quotes)
        raise InputError(_UNPAIRED) from None
    # Polars lets a stray quote join lines, so a field of several lines gets a second opinion.
    if quotes and b'"' in data:
        breaks = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        lines = breaks + (data[-1:] != b"\n") - layout.first
        if cells.height < lines and (
            _count_rows(data, separator, layout, quotes) != cells.height or separator == BLANKS
        ):
            raise InputError(_UNPAIRED)
    return cells


def _count_rows(data: Content, separator: str, layout: Layout, quotes: bool) -> int:
    """By a strict reader, which names the row that is at fault."""
    body = islice(io.StringIO(str(data, "utf-8")), layout.first, None)
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader = csv.reader(body, delimiter=separator, quoting=quoting, strict=True)
    line = layout.first + 1
    count = 0
    limit = csv.field_size_limit(1 << 30)
    try:
        for row in reader:
            if any(field.strip() for field in row[layout.width :]):
                raise _overlong(f"Row {line}", layout.width)
            line = layout.first + reader.line_num + 1
            count = count + 1
    except csv.Error:
        raise InputError(
            f'Row {line}: a quotation mark is not closed properly. Inside quotes, write one as "".'
            f" {_PLAIN_QUOTES}"
        ) from None
    finally:
        csv.field_size_limit(limit)
    return count


def from_text(data: Content, form: Format) -> Source:
    """`data` is in UTF-8."""
    if b"\0" in data[:4096]:
        raise UnicodeError
    require_short_lines(data)
    if b"\n" not in data:
        data = data[:].replace(b"\r", b"\n")
    data = _without_footer(data, form.footer) if form.footer else data
    top = data[:_SAMPLE_BYTES].split(b"\n", SAMPLE_LINES)
    top = top[:-1] if len(top) > SAMPLE_LINES or len(data) > _SAMPLE_BYTES else top
    lines = [line.decode().rstrip("\r") for line in top]
    lines = lines if form.quotes else [line.replace('"', "'") for line in lines]
    separator = form.separator or find_separator(lines, form.wanted, form.decimal)
    separator = {"\\t": "\t", "tab": "\t"}.get(separator, separator)
    if len(separator.encode()) != 1:
        raise InputError(f"separator is {separator!r}. Give one character.")
    layout = find_layout([split_line(line, separator) for line in lines], form.wanted)
    if form.comment:
        data, comments = re.subn(b"(?m)^" + re.escape(form.comment.encode()) + b".*", b"", data)
    if separator == BLANKS:
        data = _single_blanks(data)
    elif f'{separator} "'.encode() in data[:_SAMPLE_BYTES]:
        data = re.sub(f'(?<={re.escape(separator)}) +(?=")'.encode(), b"", data)
    decimal = form.decimal or ("," if separator == ";" and _has_decimal_commas(lines) else None)
    data = _unescaped(data, separator) if form.quotes else data
    table = from_cells(_cells(data, separator, layout, form.quotes), layout)
    if form.comment:
        table.notes += (f"{comments:,} line(s) begin with {form.comment!r}, and are no events.",)
    table.decimal = decimal
    table.lines = True
    return table


def _single_blanks(data: Content) -> Content:
    octets = np.frombuffer(data, np.uint8)
    blocks = (octets[low : low + _SAMPLE_BYTES + 1] for low in range(0, len(data), _SAMPLE_BYTES))
    if data[:1] != b" " and all(map(_has_single_blanks, blocks)):
        return data
    lines = pl.Series([str(data, "utf-8")]).str.replace_all(r"[^\S\n]+", " ")
    return lines.str.replace_all(r"(?m)^ | $", "").item().encode()


def _has_single_blanks(octets: Array) -> bool:
    blank, unprinted = octets == ord(" "), octets <= ord(" ")
    runs = (blank[1:] & unprinted[:-1]) | (blank[:-1] & unprinted[1:])
    return not (runs.any() or octets.max() > 127 or ord("\t") in octets)


def _has_decimal_commas(lines: list[str]) -> bool:
    body = ";".join(lines[len(lines) // 2 :]) + ";"
    return bool(re.search(r"\d,\d+\"?;", body)) and not re.search(r"\d\.(?!\d{3}\D)\d+\"?;", body)


def _overlong(place: str, width: int) -> InputError:
    return InputError(
        f"{place}: there are more than the {width} fields of the other rows. Put quotes around "
        "values that hold the separator, or give separator (--separator) or footer (--footer)."
    )


def _blank(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String or column.null_count() == len(column):
        return column.is_null()
    return (column.str.strip_chars() == "").fill_null(True)


def _empty_rows(cells: pl.DataFrame) -> pl.Series:
    first = pl.nth(0)
    # Blanks sort before all that is printed.
    suspect = first.is_null() | (first < "!") if cells.dtypes[0] == pl.String else first.is_null()
    rows = cells.select(suspect.arg_true()).to_series()
    for column in cells:
        rows = rows.filter(_blank(column[rows]))
    return rows


def from_cells(cells: pl.DataFrame, layout: Layout) -> Source:
    """Drop empty rows, refuse overlong ones, and name the columns."""
    empty = _empty_rows(cells).to_numpy().astype(np.int64) if cells.width else np.empty(0, np.int64)
    if empty.size:
        cells = cells.filter(pl.repeat(True, cells.height, eager=True).scatter(empty, False))

    def place(index: int) -> str:
        skipped = np.searchsorted(empty - np.arange(empty.size), index, "right")
        return f"Row {layout.first + index + skipped + 1}"

    names = layout.names or [""] * layout.width
    for spare in cells[:, len(names) :]:
        if not (blank := _blank(spare)).all():
            raise _overlong(place((~blank).arg_true()[0]), len(names))
    columns = cells.get_columns()
    columns += [pl.Series(dtype=pl.String).clear(cells.height)] * (len(names) - cells.width)
    # A separator at the end of each line makes no column.
    while len(names) > 1 and not names[-1] and _blank(columns[len(names) - 1]).all():
        names = names[:-1]
    names = [name or str(c + 1) for c, name in enumerate(names)]
    notes = (f"Skipped {layout.titles} title row(s) above the table.",) if layout.titles else ()
    fetch = [partial(Column, column) for column in columns[: len(names)]]
    return Source(names, list(fetch), cells.height, place, notes=notes)
