"""Events as a file that `read_events` reads back."""

import gzip
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from hawkeskit.arrays import Array
from hawkeskit.data.clock import Clock
from hawkeskit.data.events import Events
from hawkeskit.data.labels import decode
from hawkeskit.data.zones import zone_info
from hawkeskit.errors import InputError
from hawkeskit.files import PathLike, atomic_write
from hawkeskit.forks import fork_safe

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}


def empty_sequences(events: Events) -> Array | None:
    """The labels of those that no row of events would name."""
    codes = np.flatnonzero(np.diff(events.bounds) == 0)
    return decode(events.sequence_labels, codes) if events.n_sequences > 1 and codes.size else None


def as_frame(columns: dict[str, Array], clock: Clock, empty: Array | None = None) -> pl.DataFrame:
    frame = pl.DataFrame(
        {n: v.tolist() if v.dtype == object else v for n, v in columns.items()}, strict=False
    )
    if empty is not None:
        rows = pl.DataFrame({"sequence": empty.tolist()})
        frame = pl.concat([frame, rows], how="diagonal_relaxed")
    if clock.zone is None:
        return frame
    zone = "UTC" if clock.zone[0] in "+-" else clock.zone
    naive = pl.selectors.datetime(time_zone=None)
    frame = frame.with_columns(naive.dt.replace_time_zone("UTC"))
    return frame.with_columns(pl.selectors.datetime().dt.convert_time_zone(zone))


def with_offset(frame: pl.DataFrame, clock: Clock) -> pl.DataFrame:
    """Dates as text, if their zone is an offset, which Polars cannot hold."""
    if clock.zone is None or clock.zone[0] not in "+-":
        return frame
    local = pl.selectors.datetime().as_expr() + zone_info(clock.zone).utcoffset(None)
    return frame.with_columns(local.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{clock.zone}"))


def _write_parquet(frame: pl.DataFrame, clock: Clock, file: IO[bytes]) -> None:
    if clock.zone is None or clock.zone[0] not in "+-":
        frame.write_parquet(file)
        return

    table = frame.to_arrow()
    fields = [
        field.with_type(pa.timestamp(field.type.unit, clock.zone))
        if pa.types.is_timestamp(field.type)
        else field
        for field in table.schema
    ]
    pq.write_table(table.cast(pa.schema(fields)), file)


def write_text(frame: pl.DataFrame, file: IO[bytes] | gzip.GzipFile, separator: str = ",") -> None:
    # The apostrophe keeps a spreadsheet from running a label as a formula.
    inert = pl.col(pl.String).str.replace(r"^('*[=+@\t\r-])", "'$1")
    for low in range(0, max(len(frame), 1), 1 << 20):
        part = frame.slice(low, 1 << 20).with_columns(inert)
        file.write(part.write_csv(separator=separator, include_header=low == 0).encode())


def write_events(events: Events, path: PathLike) -> None:
    """Write CSV, TSV (either may be gzipped), JSON Lines or Parquet, by the suffix.

    A sequence with no events gets a last row that holds only its label.
    """
    write_columns(events.columns(), events.clock, path, empty_sequences(events))


@fork_safe
def write_columns(
    columns: dict[str, Array], clock: Clock, path: PathLike, empty: Array | None = None
) -> None:
    frame = as_frame(columns, clock, empty)
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in _SEPARATORS and not name.endswith((".parquet", ".jsonl")):
        raise InputError(f"Cannot write {path}. End it in .csv, .csv.gz, .tsv, .jsonl or .parquet.")
    with atomic_write(path) as file:
        if suffix == ".parquet":
            _write_parquet(frame, clock, file)
            return
        frame = with_offset(frame, clock)
        if suffix == ".jsonl":
            frame.write_ndjson(file)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as zipped:
                write_text(frame, zipped, _SEPARATORS[suffix])
        else:
            write_text(frame, file, _SEPARATORS[suffix])
