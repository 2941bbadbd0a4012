"""Whatever holds a table, opened as a `Source`."""

import codecs
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy import pyarrow as pa

from hawkeskit.errors import InputError, listing, unreadable
from hawkeskit.reading import frames
from hawkeskit.reading.columns import matches
from hawkeskit.reading.content import Content, contents, read_stream
from hawkeskit.reading.layout import Format
from hawkeskit.reading.paths import (
    PACKINGS,
    file_labels,
    find_files,
    format_of,
    is_path,
    left_out,
    partitions_of,
)
from hawkeskit.reading.table import FILE, Source, stacked
from hawkeskit.reading.text import as_utf8, from_text
lazy from hawkeskit.reading.arrow import ParquetReader, from_ipc, from_table
lazy from hawkeskit.reading.sheets import from_sheet

_BY_PYARROW = ("Parquet", "Arrow")


@contextmanager
def opened(source: Any, form: Format, content: str) -> Iterator[Source]:
    """The table. What goes wrong in reading it is put in the user's terms."""
    label = os.fspath(source) if isinstance(source, str | os.PathLike) else "the table"
    try:
        table = _open(source, form)
        if not table.own or not table.size:
            raise InputError(f"There are no {content} in {label}: it has no rows of data.")
        yield table
    except BaseException as error:
        # Each Rust library has a class of its own for a panic.
        if isinstance(error, pl.exceptions.PolarsError) or type(error).__name__ == "PanicException":
            raise unreadable(label, error) from None
        raise


def _open(source: Any, form: Format) -> Source:
    if is_path(source):
        table = _from_files(paths := find_files(source), form)
        if others := left_out(source, paths):
            table.notes += (f"Left out files of other formats: {listing(others, 5)}.",)
        return table
    if isinstance(source, io.IOBase):
        data = read_stream(source, "The input")
        if isinstance(data, str):
            data = data.encode()
            form = form._replace(encoding="utf-8")
        return _from_content(Path("the input"), data, form)
    if isinstance(source, pl.DataFrame):
        return Source.of(source)
    if isinstance(source, pl.LazyFrame):
        return frames.from_lazy(source)
    if hasattr(source, "to_delayed"):
        raise InputError("Give a Dask data frame to scan_events, or its compute() to read_events.")
    if hasattr(source, "iloc"):
        return frames.from_pandas(source)
    if isinstance(source, dict):
        return frames.from_columns(source)
    if hasattr(source, "__arrow_c_stream__"):
        return from_table(pa.table(source))
    raise InputError(
        f"Cannot read a {type(source).__name__}. Give a path, or a pandas, Polars or Arrow table. "
        "For arrays, use hk.Events."
    )


def _from_files(paths: list[Path], form: Format) -> Source:
    stems = {path.stem for path in paths if path.suffix.lower() == ".npy"}
    if stems & set(form.wanted):  # a spike sorter's files, of which each is a column
        named = (path for path in paths if path.stem in form.wanted)
        return frames.from_columns(
            {
                name: array
                for path in named
                for name, array in frames.numpy_arrays(*contents(path)[0]).items()
            }
        )
    tables = {
        name: table for path in paths for name, table in _tables_in(path, form, len(paths) > 1)
    }
    if not tables:
        return Source([], [], 0)
    for (path, table), label in zip(tables.items(), file_labels(list(tables)), strict=True):
        if not table.size and len(tables) > 1:
            table = tables[path] = Source([], [], 1, vacant=np.ones(1, bool))
        for name, value in (partitions_of(path) | {FILE: label}).items():
            table.add_constant(name, value)
    return stacked({str(path): table for path, table in tables.items()}, matches)


def _tables_in(path: Path, form: Format, several: bool) -> Iterator[tuple[Path, Source]]:
    if format_of(path) in _BY_PYARROW and path.suffix.lower() not in PACKINGS:
        yield path, _by_pyarrow(path, None)
        return
    found = contents(path)
    for name, data in found:
        try:
            yield name, _from_content(name, data, form)
        except InputError as error:
            if str(name) in str(error) or (not several and len(found) == 1):
                raise
            raise InputError(f"In {name}: {error}") from None


def _by_pyarrow(path: Path, data: bytes | None) -> Source:
    """With no `data`, it reads the file itself."""

    return (
        from_ipc(path, data) if format_of(path) == "Arrow" else ParquetReader(path, data).source()
    )


def _from_content(path: Path, data: Content, form: Format) -> Source:
    kind = format_of(path)
    if kind in _BY_PYARROW:
        return _by_pyarrow(path, data[:])
    if kind == "Excel":
        return from_sheet(data[:], form)
    if kind == "NumPy":
        arrays = frames.numpy_arrays(path, data)
        if path.suffix.lower() == ".npy":
            return frames.from_array(arrays[path.stem])
        return frames.from_columns({n: a for n, a in arrays.items() if n in form.wanted} or arrays)
    try:
        text = as_utf8(data, form.encoding)
        return frames.from_json(path, text, form) if kind == "JSON" else from_text(text, form)
    except UnicodeError:
        raise _not_text(path, data, form.encoding.removesuffix("-sig")) from None


def _not_text(path: Path, data: Content, encoding: str) -> InputError:
    top = data[:4096]
    wide = top.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or top.count(0) > len(top) / 3
    if 0 < top.count(0) < top.count(b"\n") and not wide:
        row = top.count(b"\n", 0, top.find(0)) + 1
        return InputError(f"Row {row} of {path} holds a NUL byte. Remove it.")
    if 0 in top and not (wide and top.strip(b"\0")):
        return InputError(
            f"{path} is not text. Its suffix must name its format, such as .parquet, .xlsx or .gz."
        )
    if encoding != "utf-8":
        return InputError(f"{path} is not {encoding} text. Give another encoding (--encoding).")
    return InputError(
        f"Cannot read {path} as utf-8 text. Save it as UTF-8, or give its encoding (--encoding), "
        "such as cp1252 or utf-16."
    )
