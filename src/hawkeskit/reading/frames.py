"""Data frames, JSON and NumPy's files as tables."""

import io
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy import pandas as pd
lazy import pyarrow as pa

from hawkeskit.arrays import Array
from hawkeskit.errors import InputError, unreadable
from hawkeskit.reading.content import Content
from hawkeskit.reading.layout import Format, simplified
from hawkeskit.reading.table import Column, Source
lazy from hawkeskit.reading.arrow import from_arrow

_SAMPLE_RECORDS = 1000
# How JSON begins whose rows are not records, by pandas' name for the layout.
_BY_PANDAS = {
    "values": rb"\s*\[\s*\[",
    "split": rb'\s*\{\s*"columns"\s*:\s*\[',
    "columns": rb'\s*\{\s*"[^"]*"\s*:\s*\{\s*"\d+"\s*:',
}


def _from_values(values: Any) -> Column:
    """Of pandas, NumPy or Arrow, or a list."""
    if isinstance(values, pl.Series | list | tuple | range):
        return Column(pl.Series(values, strict=False))
    if isinstance(values, np.ndarray):
        values = values[:, 0] if values.shape[1:] == (1,) else values
        if values.dtype.kind in "iufb" and values.ndim == 1:
            return Column(pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False)))

    if isinstance(values, pa.Array | pa.ChunkedArray):
        return from_arrow(values)
    column = pd.Series(list(values) if np.ndim(values) > 1 else values)
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    try:
        return from_arrow(pa.array(column, from_pandas=True))
    except pa.ArrowException, OverflowError, pl.exceptions.PolarsError:  # mixed objects
        texts = column.astype(str).to_numpy(object)
        return from_arrow(pa.array(texts, pa.string(), column.isna().to_numpy()))


def from_columns(columns: Mapping[Any, Any]) -> Source:
    sizes = {len(values) if hasattr(values, "__len__") else -1 for values in columns.values()}
    if len(sizes) > 1 or -1 in sizes:
        raise InputError("The columns must all have one value for each row.")
    fetch = [partial(_from_values, values) for values in columns.values()]
    return Source([str(name) for name in columns], list(fetch), max(sizes, default=0))


def from_pandas(table: Any) -> Source:
    """An index that says more than the row's number is a column too."""
    frame, index = table.to_frame() if table.ndim == 1 else table, table.index
    names = [
        ".".join(map(str, filter(lambda p: p != "", n))) if isinstance(n, tuple) else str(n)
        for n in frame
    ]
    fetch = [partial(_from_values, frame.iloc[:, at]) for at in range(len(names))]
    for level, name in enumerate(index.names):
        values = index.get_level_values(level)
        dated = values.dtype.kind == "M"
        if index.nlevels > 1 or name is not None or values.dtype.kind not in "iu":
            # Only a lone index of dates or with a name comes first, as pandas shows it.
            at = 0 if index.nlevels == 1 and (name is not None or dated) else len(names)
            unnamed = "index" if index.nlevels == 1 else f"level_{level}"
            names.insert(at, unnamed if name is None else str(name))
            fetch.insert(at, partial(_from_values, values))
    return Source(names, list(fetch), len(frame))


def from_lazy(frame: pl.LazyFrame) -> Source:
    def fetch(at: int) -> Column:
        return Column(frame.select(pl.nth(at)).collect().to_series())

    names, size = frame.collect_schema().names(), frame.select(pl.len()).collect().item()
    return Source(names, [partial(fetch, at) for at in range(len(names))], size)


def _has(schema: Mapping[str, Any], name: str) -> bool:
    """Whether it has this field, perhaps inside a record."""
    for key, dtype in schema.items():
        dtype = getattr(dtype, "inner", dtype)
        if simplified(key) == simplified(name):
            return True
        if name.startswith(f"{key}.") and dtype == pl.Struct:
            return _has(dtype.to_schema(), name[len(key) + 1 :])
    return False


def _fault_in(text: str, lines: bool) -> ValueError | None:
    """Polars' own message names neither the line nor the cause."""

    def refuse(word: str) -> None:
        raise ValueError(f"JSON has no {word}, so write null")

    for number, document in enumerate(text.split("\n") if lines else [text], 1):
        try:
            json.loads(document.strip() or "0", parse_constant=refuse)
        except (ValueError, RecursionError) as error:
            line = number + getattr(error, "lineno", 1) - 1
            return ValueError(f"line {line}: {getattr(error, 'msg', error)}")
    return None


def _from_pandas_json(data: Content, orient: str) -> Source:
    document = json.loads(data[:])
    frame = pd.DataFrame(**document) if orient == "split" else pd.DataFrame(document)
    return from_pandas(frame.rename(columns=lambda at: at + 1) if orient == "values" else frame)


def from_json(path: Path, data: Content, form: Format) -> Source:
    """One document, or a record on each line."""
    first, _, rest = data[: 1 << 20].lstrip().partition(b"\n")
    lines = first[:1] == b"{" and first.rstrip().endswith(b"}") and rest.lstrip()[:1] == b"{"
    lines |= first[:1] != b"[" and path.suffix.lower() in (".jsonl", ".ndjson")
    if not first:
        return Source([], [], 0)
    for orient, opening in () if lines else _BY_PANDAS.items():
        if re.match(opening, data[:4096]):
            with suppress(ValueError, TypeError, RecursionError):  # which is put better below
                return _from_pandas_json(data, orient)
    # The first records most often show every field and type, and then one pass is enough.
    if lines and not form.later_fields:
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_ndjson(data[:], infer_schema_length=_SAMPLE_RECORDS)
            if all(_has(frame.schema, name) for name in form.wanted):
                return Source.of(frame)
    read = pl.read_ndjson if lines else pl.read_json
    try:
        return Source.of(read(data[:], infer_schema_length=None))
    except pl.exceptions.PolarsError as error:
        cut_short = first[:1] in b"[{" and data[-4096:].rstrip()[-1:] not in b"]}"
        fault = _fault_in(str(data, "utf-8"), lines) or error
        raise unreadable(f"{path} as JSON", fault, cut_short) from None


def numpy_arrays(path: Path, data: Content) -> dict[str, Array]:
    """By name: an archive's own, or the file's."""
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        return {path.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except Exception as error:  # of many kinds, as its header is parsed as Python
        raise unreadable(f"{path} as NumPy arrays", error, "EOF" in str(error)) from None


def from_array(array: Array) -> Source:
    """One file's: of times, of columns, or of records."""
    if array.dtype.names:
        return from_columns({name: array[name] for name in array.dtype.names})
    if array.ndim > 2:
        raise InputError(f"The array has shape {array.shape}. Give a row for each event.")
    return from_columns({c + 1: column for c, column in enumerate(np.atleast_2d(array.T))})
