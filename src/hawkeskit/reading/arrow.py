"""Parquet and Arrow. PyArrow reads them, since Polars can abort on a file that is damaged."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
lazy import pandas as pd

from hawkeskit.errors import InputError, unreadable
from hawkeskit.reading.paths import partitions_of
from hawkeskit.reading.table import Column, Source


def _without_pandas_types(array: Any) -> Any:
    """Periods as their starts, and intervals as text."""
    kind = getattr(getattr(array.type, "value_type", array.type), "extension_name", "")
    if not kind.startswith("pandas.") or pa.types.is_list(array.type):
        return array
    if pa.types.is_dictionary(array.type):
        array = array.combine_chunks() if hasattr(array, "chunks") else array
        return pa.DictionaryArray.from_arrays(
            array.indices, _without_pandas_types(array.dictionary)
        )
    if kind == "pandas.period":
        return pa.array(pd.PeriodIndex(array.to_pandas()).to_timestamp())
    return pa.array(array.to_pandas().astype(str))


def from_arrow(array: Any) -> Column:
    array = _without_pandas_types(array)
    zone = getattr(array.type, "tz", None) or ""
    offset = None
    if zone[:1] in ("+", "-"):
        offset = f"{zone[:3]}:{zone[3:].lstrip(':') or '00'}"
        array = array.cast(pa.timestamp(array.type.unit, "UTC"))
    return Column(pl.DataFrame(pl.from_arrow(pa.table({"": array}), rechunk=False))[:, 0], offset)


def from_table(table: Any) -> Source:
    return Source(
        table.column_names,
        [partial(from_arrow, column) for column in table.columns],
        table.num_rows,
    )


@contextmanager
def _reading(path: Path, data: bytes | None, kind: str, magic: bytes) -> Iterator[None]:
    """Files of both kinds begin and end with their `magic`."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        with path.open("rb") if data is None else pa.BufferReader(data) as file:
            begins = file.read(len(magic)) == magic
            file.seek(-len(magic) * begins, 2)
            cut_short = begins and file.read() != magic
        raise unreadable(f"{path} as {kind}", error, cut_short) from None


class ParquetReader:
    """One file's columns, as valid Arrow tables. Spark's old times are given their zone, UTC."""

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        self._path = path
        self._data = data
        self._unit = "us"
        with self._opened() as file:
            self.metadata, self.names = file.metadata, file.schema_arrow.names
            leaves = list(file.schema)
        self._old_times = [leaf.path for leaf in leaves if leaf.physical_type == "INT96"]
        # Text is most often labels, which are far quicker as codes.
        texts = (leaf.path for leaf in leaves if leaf.logical_type.type == "STRING")
        self._texts = [name for name in texts if name in self.names]
        # Nanoseconds wrap round before 1678, so they are used only where the file has them.
        if self._old_times and (coarse := next(self.batches(self._old_times, 1000), None)):
            self._unit = "ns"
            fine = next(self.batches(self._old_times, 1000))
            rest = [
                (
                    ns.cast(pa.int64()).drop_null().to_numpy(),
                    us.cast(pa.int64()).drop_null().to_numpy(),
                )
                for ns, us in zip(fine.columns, coarse.columns, strict=True)
            ]
            needed = all((ns // 1000 == us).all() for ns, us in rest) and any(
                (ns % 1000).any() for ns, _ in rest
            )
            self._unit = "ns" if needed else "us"

    @contextmanager
    def _opened(self, **options: Any) -> Iterator[Any]:
        # Without a buffer size, a whole row group would be read at once.
        options |= {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
        source = self._path if self._data is None else pa.BufferReader(self._data)
        with (
            _reading(self._path, self._data, "Parquet", b"PAR1"),
            pq.ParquetFile(source, coerce_int96_timestamp_unit=self._unit, **options) as file,
        ):
            yield file

    def _stored(self, columns: Sequence[str]) -> list[str]:
        """Those of the columns that are in the file. Its folders must give the rest."""
        for name in columns:
            if name not in self.names and name not in partitions_of(self._path):
                raise InputError(f"{self._path} has no column {name!r}, as the first file has.")
        return [name for name in columns if name in self.names] or self.names[:1]

    def _finished(self, table: Any, columns: Sequence[str]) -> Any:
        table.validate(full=True)
        for at, name in enumerate(table.column_names):
            if name in self._old_times:
                table = table.set_column(
                    at, name, table[name].cast(pa.timestamp(self._unit, "UTC"))
                )
        for name, value in partitions_of(self._path).items():
            if name in columns and name not in self.names:
                table = table.append_column(
                    name, pa.repeat(pa.scalar(value, pa.string()), len(table))
                )
        return table

    def batches(self, columns: Sequence[str], rows: int) -> Iterator[Any]:
        with self._opened(read_dictionary=self._texts) as file:
            for batch in file.iter_batches(rows, columns=self._stored(columns), use_threads=False):
                yield self._finished(pa.Table.from_batches([batch]), columns)

    def row_groups(self, columns: Sequence[str], groups: range) -> Any:
        with self._opened(read_dictionary=self._texts) as file:
            table = file.read_row_groups(list(groups), self._stored(columns), use_threads=False)
            return self._finished(table, columns)

    def _column(self, name: str) -> Column:
        with self._opened(read_dictionary=self._texts) as file:
            column = self._finished(file.read([name]), [name]).column(0)
            if len(column) != self.metadata.num_rows:
                raise pa.ArrowInvalid(f"the column {name!r} has lost rows")
            return from_arrow(column)

    def source(self) -> Source:
        fetch = [partial(self._column, name) for name in self.names]
        return Source(self.names, list(fetch), self.metadata.num_rows)


def parquet_rows(paths: Sequence[Path]) -> int:
    return sum(ParquetReader(path).metadata.num_rows for path in paths)


def from_ipc(path: Path, data: bytes | None = None) -> Source:
    """An Arrow file or stream."""
    reading = partial(_reading, path, data, "Arrow", b"ARROW1")
    with reading(), pa.OSFile(str(path)) if data is None else pa.BufferReader(data) as file:
        opener = pa.ipc.open_file if file.read(6) == b"ARROW1" else pa.ipc.open_stream
        file.seek(0)
        table = opener(file).read_all()

    def fetch(column: Any) -> Column:
        with reading(), ThreadPoolExecutor() as threads:
            list(threads.map(lambda chunk: chunk.validate(full=True), column.chunks))
            return from_arrow(column)

    with reading():
        table.validate()
        return Source(table.column_names, [partial(fetch, c) for c in table.columns], len(table))
