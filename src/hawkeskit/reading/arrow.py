"""Parquet and Arrow files. PyArrow reads them, since Polars can abort on one that is damaged."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from hawkeskit.errors import InputError, damaged


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged(what, error) from None


@contextmanager
def parquet_file(
    path: Path, columns: Sequence[str] = (), data: bytes | None = None
) -> Iterator[Any]:
    """It must have these columns. `data` is its content, if that has been read already."""
    # Without a buffer size, a whole row group would be read at once.
    options = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
    source = path if data is None else pa.BufferReader(data)
    with _reading(f"{path} as Parquet"), pq.ParquetFile(source, **options) as file:
        if missing := [name for name in columns if name not in file.schema_arrow.names]:
            raise InputError(f"{path} has no column {missing[0]!r}, as the first file has.")
        yield file


def valid(table: Any) -> Any:
    table.validate(full=True)
    return table


def parquet_rows(paths: Sequence[Path]) -> int:
    total = 0
    for path in paths:
        with parquet_file(path) as file:
            total += file.metadata.num_rows
    return total


def parquet_column(paths: Sequence[Path], name: str, data: bytes | None = None) -> pl.Series:
    parts = []
    for path in paths:
        with parquet_file(path, [name], data) as file:
            column = valid(file.read([name])).column(0)
            if len(column) != file.metadata.num_rows:
                raise pa.ArrowInvalid(f"the column {name!r} has lost rows")
            parts.append(pl.Series(name, column))
    first, *rest = [part for part in parts if len(part)] or parts
    if rest and (odd := {str(p.dtype) for p in rest if _kind(p) != _kind(first)}):
        raise InputError(
            f"The column {name!r} is {first.dtype} in one file and {odd.pop()} in another."
        )
    if isinstance(first.dtype, pl.Datetime) and any(p.dtype != first.dtype for p in rest):
        return pl.concat([p.cast(pl.Datetime("ns", first.dtype.time_zone)) for p in (first, *rest)])
    return pl.concat([p.to_frame() for p in (first, *rest)], how="vertical_relaxed").to_series()


def _kind(column: pl.Series) -> Any:
    """Columns of one kind can be joined with nothing lost."""
    kind = column.dtype
    return "number" if kind.is_numeric() else (type(kind), not getattr(kind, "time_zone", None))


def arrow_table(path: Path, data: bytes) -> pl.DataFrame:
    with _reading(f"{path} as Arrow"):
        return pl.DataFrame(valid(pa.ipc.open_file(data).read_all()))
