"""Files and data frames as named Polars columns, with the row numbers that a user would see."""

import csv
import glob
import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hawkeskit.arrays import Ints
from hawkeskit.data.labels import natural_order
from hawkeskit.errors import InputError, RowError, damaged, listing
from hawkeskit.reading.content import read_content
from hawkeskit.reading.layout import BLANKS, Layout, find_layout, find_separator, split_line

_SAMPLE_LINES = 120
_PARQUET = (".parquet", ".pq")
_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Format(NamedTuple):
    """What the user said about a file. `wanted` is the columns that they named."""

    wanted: Sequence[str]
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None


@dataclass
class Source:
    """Columns are fetched by position, only when asked for."""

    names: list[str]
    column: Callable[[int], pl.Series]
    rows: Ints | None = None
    decimal: str | None = None
    notes: tuple[str, ...] = ()

    def row_number(self, index: int) -> int:
        return index + 1 if self.rows is None else int(self.rows[index])

    def only(self, rows: Ints, *notes: str) -> "Source":
        numbers = rows + 1 if self.rows is None else self.rows[rows]
        column = cache(lambda at: self.column(at)[rows])
        return Source(self.names, column, numbers, self.decimal, (*self.notes, *notes))


@contextmanager
def restated(table: Source) -> Iterator[None]:
    """A fault at a position among the table's rows gets the number that a user sees."""
    try:
        yield
    except RowError as error:
        raise InputError(f"Row {table.row_number(error.index)}: {error.problem}") from None


@contextmanager
def opened(source: Any, form: Format, content: str) -> Iterator[Source]:
    """The table. What goes wrong in reading it is put in the user's terms."""
    label = os.fspath(source) if isinstance(source, str | os.PathLike) else "the table"
    try:
        table = _open_source(source, form)
        if not table.names or table.column(0).is_empty():
            raise InputError(f"There are no {content} in {label}: it has no rows of data.")
        yield table
    except RowError as error:
        row = table.row_number(error.index)
        raise InputError(f"Row {row} of the {content}: {error.problem}") from None
    except UnicodeError:
        raise InputError(
            f"Cannot read {label} as {form.encoding.removesuffix('-sig')} text. Save it as UTF-8, "
            "or give its encoding (--encoding), such as cp1252 or utf-16."
        ) from None
    except BaseException as error:
        # Each Rust library has a class of its own for a panic.
        unreadable = isinstance(error, _UNREADABLE) or type(error).__name__ == "PanicException"
        if not unreadable or getattr(error, "filename", None):  # then the fault is the path's
            raise
        raise damaged(label, error) from None


def parquet_paths(source: Any) -> list[Path]:
    """The Parquet files of a file, folder, glob or list, in the order of their names; or none."""
    if isinstance(source, list | tuple):
        return [path for item in source for path in parquet_paths(item)]
    if not isinstance(source, str | os.PathLike):
        return []
    path = Path(source).expanduser()
    if path.is_dir():
        # Writers keep their own files and drafts under such names.
        found = [
            p
            for p in path.rglob("*")
            if not any(part[0] in "._" for part in p.relative_to(path).parts)
        ]
    elif path.exists():
        found = [path]
    else:
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    files = [p for p in found if p.suffix.lower() in _PARQUET and p.is_file()]
    return sorted(files, key=lambda file: natural_order(str(file)))


def _open_source(source: Any, form: Format) -> Source:
    if paths := parquet_paths(source):
        return _from_parquet(paths)
    if isinstance(source, str | os.PathLike | io.IOBase):
        return _open_file(source, form)
    if isinstance(source, pl.LazyFrame):
        return _from_lazy(source)
    if hasattr(source, "iloc"):
        frame = source.to_frame() if source.ndim == 1 else source
        if frame.index.name is not None or frame.index.dtype.kind == "M":
            frame = frame.reset_index(allow_duplicates=True)
        return Source([str(name) for name in frame], lambda at: _from_pandas(frame.iloc[:, at]))
    if isinstance(source, dict) or hasattr(source, "__arrow_c_stream__"):
        return _from_lazy(pl.DataFrame(source, strict=False).lazy())
    raise InputError(
        f"Cannot read a {type(source).__name__}. Give a path, or a pandas, Polars or Arrow table. "
        "For arrays, use hk.Events."
    )


def _from_lazy(frame: pl.LazyFrame) -> Source:
    names = frame.collect_schema().names()
    return Source(names, lambda at: frame.select(pl.nth(at)).collect().to_series())


def _from_parquet(paths: list[Path], data: bytes | None = None) -> Source:
    from hawkeskit.reading.arrow import parquet_column, parquet_file

    with parquet_file(paths[0], data=data) as file:
        names = file.schema_arrow.names
    return Source(names, cache(lambda at: parquet_column(paths, names[at], data)))


def _from_pandas(column: Any) -> pl.Series:
    # Polars' own conversion refuses a column of mixed objects, and offsets as time zones.
    if (zone := getattr(column.dtype, "tz", None)) is not None:
        dates = pl.Series(column.to_numpy(dtype="datetime64[ns]")).dt.replace_time_zone("UTC")
        return dates.dt.convert_time_zone(getattr(zone, "key", "UTC"))
    values = column.to_numpy()
    if values.dtype.kind in "mM":
        return pl.Series(values.astype(f"{values.dtype.kind}8[ns]"))
    if values.dtype.kind in "iufb":
        return pl.Series(values)
    text = column.astype(str).to_numpy(dtype=object, copy=True)
    text[column.isna().to_numpy()] = None
    return pl.Series(text.tolist(), dtype=pl.String)


def _open_file(source: Any, form: Format) -> Source:
    if isinstance(source, io.IOBase):
        data = read_content(source, "The input", lines=True)
        return _from_text(data if isinstance(data, str) else data.decode(form.encoding), form)
    path = Path(source).expanduser()
    name = path.name.lower()
    zipped, suffix = name.endswith(".gz"), Path(name.removesuffix(".gz")).suffix
    lines = suffix not in (*_PARQUET, *_SHEETS, ".arrow", ".feather", ".json")
    with path.open("rb") as file:
        data = read_content(gzip.open(file) if zipped else file, str(path), lines, file)  # noqa: SIM115
    if suffix in _PARQUET:
        return _from_parquet([path], data)
    if suffix in (".arrow", ".feather"):
        from hawkeskit.reading.arrow import arrow_table

        return _from_lazy(arrow_table(path, data).lazy())
    if suffix in _SHEETS:
        return _from_sheet(data, form)
    text = data.decode(form.encoding)
    if suffix in (".jsonl", ".ndjson", ".json"):
        read = pl.read_json if text.lstrip().startswith("[") else pl.read_ndjson
        return _from_lazy(read(text.encode(), infer_schema_length=None).lazy())
    return _from_text(text, form)


_UNREADABLE = (pl.exceptions.PolarsError, EOFError, zlib.error, OSError)


def _from_sheet(data: bytes, form: Format) -> Source:
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        if not book.sheet_names:
            raise EOFError("it has no sheets")
        sheet = form.sheet or book.sheet_names[0]
        if sheet not in book.sheet_names:
            raise InputError(f"There is no sheet {sheet!r}. Use {listing(book.sheet_names)}.")

        def load(**options: Any) -> pl.DataFrame:
            return pl.DataFrame(book.load_sheet(sheet, header_row=None, **options))

        top = load(skip_rows=0, n_rows=_SAMPLE_LINES, dtypes="string").fill_null("")
        layout = find_layout([[cell.strip() for cell in row] for row in top.rows()], form.wanted)
        cells = load(skip_rows=layout.first, schema_sample_rows=None)
        # A cell with only a time of day has the date on which Excel's calendar starts.
        bare = [c.name for c in cells if c.dtype == pl.Datetime and (c.dt.year() == 1899).all()]
        table = _from_cells(cells.with_columns(pl.col(bare).dt.time()), layout, None)
    except fastexcel.FastExcelError as error:
        raise InputError(f"The workbook cannot be read: {str(error).splitlines()[0]}.") from None
    if form.sheet is None and len(book.sheet_names) > 1:
        table.notes += (f"Read the first sheet, {sheet!r}, of {len(book.sheet_names)}.",)
    return table


def _from_text(text: str, form: Format) -> Source:
    if "\0" in text[:4096]:
        raise InputError("The file is not text in this encoding. Give encoding (--encoding).")
    if "\n" not in text:
        text = text.replace("\r", "\n")
    lines = [line.rstrip("\r") for line in text[: 1 << 20].split("\n", _SAMPLE_LINES)]
    lines = lines[:-1] if len(lines) > _SAMPLE_LINES or len(text) > 1 << 20 else lines
    separator = form.separator or find_separator(lines, form.wanted, form.decimal)
    separator = {"\\t": "\t", "tab": "\t"}.get(separator, separator)
    if len(separator.encode()) != 1:
        raise InputError(f"separator is {separator!r}. Give one character.")
    layout = find_layout([split_line(line, separator) for line in lines], form.wanted)
    text = text[
        sum(len(line) + 1 for line in text[: 1 << 20].split("\n", layout.first)[: layout.first]) :
    ]
    if separator == BLANKS:
        tidy = pl.Series([text]).str.replace_all(r"[^\S\n]+", " ").str.replace_all(r"(?m)^ | $", "")
        text = tidy.item()
    elif f'{separator} "' in text[: 1 << 20]:
        text = re.sub(f'(?<={re.escape(separator)}) +(?=")', "", text)
    # A header of our own fixes the width, with a spare column that shows up overlong rows.
    header = separator.join(str(c) for c in range(layout.width + 1))
    try:
        cells = pl.read_csv(f"{header}\n{text}".encode(), separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        raise InputError(_malformed(text, separator, layout)) from None
    decimal = form.decimal or ("," if separator == ";" and _has_decimal_commas(lines) else None)
    return _from_cells(cells, layout, decimal)


def _has_decimal_commas(lines: list[str]) -> bool:
    body = ";".join(lines[len(lines) // 2 :]) + ";"
    return bool(re.search(r"\d,\d+\"?;", body)) and not re.search(r"\d\.(?!\d{3}\D)\d+\"?;", body)


def _malformed(text: str, separator: str, layout: Layout) -> str:
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True)
    line = layout.first + 1
    try:
        for row in reader:
            if len(row) > layout.width:
                return _overlong(line, layout.width)
            line = layout.first + reader.line_num + 1
    except csv.Error:
        return f"Row {line}: a quotation mark is not closed properly. Correct the row."
    return "The file's quotation marks do not pair up. Put fields that hold one in quotes."


def _overlong(row: int, width: int) -> str:
    return (
        f"Row {row}: there are more than the {width} fields of the other rows. "
        "Put quotes around values that hold the separator, or give separator (--separator)."
    )


def _from_cells(cells: pl.DataFrame, layout: Layout, decimal: str | None) -> Source:
    """Drop empty rows, refuse overlong ones, and name the columns."""

    def empty(frame: pl.DataFrame) -> pl.DataFrame:
        blanked = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
        return blanked.select(pl.all().is_null())

    keep = np.ones(cells.height, dtype=bool)
    if cells.width:
        suspects = np.flatnonzero(empty(cells.select(pl.nth(0))).to_series().to_numpy())
        keep[suspects] = ~empty(cells[suspects]).to_numpy().all(axis=1)
    rows = np.flatnonzero(keep) + layout.first + 1
    cells = cells if keep.all() else cells.filter(keep)
    names = layout.names or [""] * layout.width
    for spare in empty(cells[:, len(names) :]):
        if not spare.all():
            raise InputError(_overlong(rows[(~spare).arg_true()[0]], len(names)))
    # A separator at the end of each line makes no column.
    while (
        len(names) > 1
        and not names[-1]
        and empty(cells[:, len(names) - 1 :][:, :1]).to_numpy().all()
    ):
        names = names[:-1]
    names = [name or str(c + 1) for c, name in enumerate(names)]
    notes = (f"Skipped {layout.titles} title row(s) above the table.",) if layout.titles else ()
    blank = pl.Series([None] * cells.height, dtype=pl.String)
    return Source(names, lambda c: cells[:, c] if c < cells.width else blank, rows, decimal, notes)
