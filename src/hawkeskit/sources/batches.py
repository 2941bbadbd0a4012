"""One batch of rows: its times and types, and the census that says what the whole source holds."""

import zlib
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from hawkeskit.arrays import Array, Floats, Ints, sum_by
from hawkeskit.data.assembly import Coded
from hawkeskit.data.clock import Clock, require_finite
from hawkeskit.data.gaps import inside, read_gaps, with_daily
from hawkeskit.data.labels import Labels
from hawkeskit.data.zones import in_zone
from hawkeskit.errors import InputError, RowError
from hawkeskit.forks import fork_safe
from hawkeskit.reading import columns as cols
from hawkeskit.reading.selection import rows_where
from hawkeskit.reading.sources import Source

# Events before a batch's sampled stretch are lumped in at most this many bins for each type.
_LUMPS = 40


class Batch(NamedTuple):
    """`types` are codes into the batch's own `labels`. `dropped` rows failed the condition."""

    times: Floats
    types: Ints
    labels: Labels
    dropped: int

    def checksum(self) -> int:
        checksum = zlib.crc32(repr(self.labels).encode())
        for column in (self.times, self.types):
            checksum = zlib.crc32(np.ascontiguousarray(column).data, checksum)
        return checksum


class Reader(NamedTuple):
    """How to read a table's columns. The `clock` is found from the first rows."""

    time: list[str]
    type: list[str]
    where: str | None
    date_order: str | None
    letter_case: str | None
    time_unit: str | None
    zone: str | None
    clock: Clock

    def raw(self, table: Any) -> tuple[Any, Array, str | None, Ints | None]:
        """The rows that meet the condition, as Arrow; their times and zone; and their places."""
        table, rows = _as_arrow(table), None
        if self.where is not None and table.num_rows:
            source = Source(table.column_names, lambda at: pl.Series(table.column(at)))
            rows = rows_where(source, self.where, self.date_order, self.zone, required=False)[0]
            table = table.take(rows)
        if not table.num_rows:
            return table, np.empty(0), None, rows
        try:
            columns = [pl.Series(table.column(name)) for name in self.time]
            times, own = cols.as_time_array(columns, self.date_order, None)
            return table, *in_zone(times, own, self.zone), rows
        except RowError as error:
            raise _placed(error, rows) from None

    @fork_safe
    def __call__(self, table: Any) -> Batch:
        kept, times, zone, rows = self.raw(table)
        if self.clock.zone and self.clock.zone[0] in "+-" and zone not in (None, self.clock.zone):
            raise InputError("The dates' offset from UTC changes. Give their zone (--zone).")
        types: Coded = np.zeros(times.size, np.int32), (0,) * bool(times.size)
        try:
            require_finite(times)
            if self.type and times.size:
                types = self._codes([kept.column(name) for name in self.type])
            times = self.clock.offsets(times, self.time_unit)
            if (back := times[1:] < times[:-1]).any():
                shown = [self.clock.show(times[back.argmax() + k]) for k in (1, 0)]
                problem = f"time {shown[0]} comes after {shown[1]}. Sort the rows by time."
                raise RowError(int(back.argmax()) + 1, problem)
        except RowError as error:
            raise _placed(error, rows) from None
        return Batch(times, *types, len(table) - times.size)

    def _codes(self, columns: list[Any]) -> Coded:
        if len(columns) > 1 or columns[0].null_count or pa.types.is_integer(columns[0].type):
            return cols.as_codes(
                [pl.Series(column) for column in columns], "type", self.letter_case
            )
        # Each distinct text is read once.
        coded = (
            pa.chunked_array(columns[0]).unify_dictionaries().combine_chunks().dictionary_encode()
        )
        places = coded.indices.to_numpy()
        used = np.flatnonzero(np.bincount(places))
        try:
            codes, labels = cols.as_codes(
                [pl.Series(coded.dictionary.take(used))], "type", self.letter_case
            )
        except RowError as error:
            raise RowError(int((places == used[error.index]).argmax()), error.problem) from None
        lookup = np.zeros(len(coded.dictionary), np.int32)
        lookup[used] = codes
        return lookup[places], labels


def _as_arrow(table: Any) -> Any:
    if isinstance(table, pa.RecordBatch):
        return pa.Table.from_batches([table])
    if isinstance(table, pa.Table):
        return table
    return pa.Table.from_pandas(table, preserve_index=table.index.name is not None, nthreads=1)


def _placed(error: RowError, rows: Ints | None) -> RowError:
    return error if rows is None else RowError(rows[error.index], error.problem)


class Census(NamedTuple):
    """Of one batch that is not empty, in its own codes.

    `counts` is of the scored events, and `tail` has the types at its last instant. The `sample`
    is its last events, after weighted lumps that stand for the rest: times, types and weights.
    """

    size: int
    first: float
    last: float
    labels: Labels
    counts: Ints
    tied: int
    least_gap: float
    tail: Ints
    sample: tuple[Floats, Ints, Floats]
    lumps: int
    checksum: int


class Watch(NamedTuple):
    """The start and the gaps, as the user gave them."""

    start: float
    gaps: Any


def take_census(
    reader: Reader, watch: Watch, table: Any, quota: int, name: str, offset: int
) -> tuple[Census | None, int]:
    """Also the number of rows dropped. About `quota` events are sampled."""
    try:
        times, types, labels, dropped = batch = reader(table)
    except RowError as error:
        raise InputError(f"Row {offset + error.index + 1} of {name}: {error.problem}") from None
    if not times.size:
        return None, dropped
    scored = slice(np.searchsorted(times, watch.start), None)
    seen, steps = types[scored], np.diff(times)
    given = read_gaps(watch.gaps, reader.clock, reader.time_unit)
    if (gaps := with_daily(*given, reader.clock, times[0], times[-1])).size:
        seen = seen[~inside(gaps, times[scored])]
    cut = int(np.searchsorted(times, times[max(times.size - quota, 0)])) if quota else times.size
    # Lumps grow with their distance from the stretch, so that each time scale is kept alike.
    bins = (
        int(np.clip(quota // len(labels), 1, _LUMPS))
        if cut and len(labels) <= max(quota, 100)
        else 0
    )
    edges = np.unique(cut - np.geomspace(1, max(cut, 1), bins).round().astype(np.int64))
    edges[:1] = 0
    parts = [
        _lumped(times[a:b], types[a:b]) for a, b in zip(edges, [*edges[1:], cut], strict=False)
    ]
    lumps = sum(part[0].size for part in parts)
    parts.append((times[cut:], types[cut:], np.ones(times.size - cut)))
    census = Census(
        times.size,
        float(times[0]),
        float(times[-1]),
        labels,
        np.bincount(seen, minlength=len(labels)),
        int(steps.size - np.count_nonzero(steps)),
        float(steps.min(initial=np.inf, where=steps > 0)),
        types[np.searchsorted(times, times[-1]) :].copy(),
        tuple(np.concatenate(column) for column in zip(*parts, strict=True)),  # type: ignore[arg-type]
        lumps if cut else -1,
        batch.checksum(),
    )
    return census, dropped


def _lumped(times: Floats, types: Ints) -> tuple[Floats, Ints, Floats]:
    counts = np.bincount(types)
    present = np.flatnonzero(counts)
    means = times[0] + sum_by(types, times - times[0])[present] / counts[present]
    order = np.argsort(means)
    return means[order], present[order].astype(np.int32), counts[present][order].astype(np.float64)
