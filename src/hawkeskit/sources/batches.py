"""One batch of rows: its times and types, and the census that says what the whole source holds."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints, sum_by
from hawkeskit.data.assembly import Coded
from hawkeskit.data.clock import Clock, require_finite
from hawkeskit.data.gaps import inside, read_gaps, with_daily
from hawkeskit.data.labels import Labels
from hawkeskit.data.zones import in_zone
from hawkeskit.errors import InputError, RowError
from hawkeskit.forks import fork_safe
from hawkeskit.reading import columns as cols
from hawkeskit.reading import doubts
from hawkeskit.reading.arrow import from_table
from hawkeskit.reading.frames import from_pandas
from hawkeskit.reading.selection import rows_where
from hawkeskit.reading.table import Source
from hawkeskit.reading.times import Spelling, read_times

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
    """How to read a table's columns. The `clock` is found from the `first` time of all, as it was
    read, and `zoned` says whether that had a zone of its own."""

    time: list[str]
    type: list[str]
    where: str | None
    spelling: Spelling
    letter_case: str | None
    zone: str | None
    clock: Clock
    first: Any = None
    zoned: bool = False

    @property
    def time_unit(self) -> str | None:
        return self.spelling.time_unit

    def raw(self, table: Any) -> tuple[Source, Array, str | None, Ints | None]:
        """The rows that meet the condition; their times and own zone; and their places."""
        source, rows = from_pandas(table) if hasattr(table, "iloc") else from_table(table), None
        times = cols.find_columns(source, self.time, "time")
        cols.find_columns(source, self.type, "type")  # a record's field is found before rows go
        if self.where is not None and source.size:
            rows = rows_where(source, self.where, self.spelling.date_order, self.zone, False)[0]
            source = source.only(rows)
        if not source.size:
            return source, np.empty(0), None, rows
        try:
            return source, *read_times(source, times, self.spelling), rows
        except RowError as error:
            raise _placed(error, rows) from None

    @fork_safe
    def __call__(self, table: Any) -> Batch:
        kept, times, own, rows = self.raw(table)
        types: Coded = np.zeros(times.size, np.int32), (0,) * bool(times.size)
        if not times.size:
            return Batch(times, *types, len(table))
        try:
            self._require_like_the_first(times, own)
            times, _ = in_zone(times, own, self.zone)
            require_finite(times)
            if self.type:
                columns = cols.find_columns(kept, self.type, "type")
                types = cols.as_codes(kept, columns, "type", self.letter_case)
            times = self.clock.offsets(times, self.time_unit)
            if (back := times[1:] < times[:-1]).any():
                shown = [self.clock.show(times[back.argmax() + k]) for k in (1, 0)]
                problem = f"time {shown[0]} comes after {shown[1]}. Sort the rows by time."
                raise RowError(int(back.argmax()) + 1, problem)
        except RowError as error:
            raise _placed(error, rows) from None
        return Batch(times, *types, len(table) - times.size)

    def _require_like_the_first(self, times: Array, own: str | None) -> None:
        found, first = _kind(times, own is not None), _kind(self.first, self.zoned)
        if found != first:
            problem = f"the times are {found}, and the first were {first}. Store them in one way."
            raise RowError(0, problem)
        offset = self.zone is None and self.clock.zone and self.clock.zone[0] in "+-"
        if offset and own != self.clock.zone:
            raise InputError("The dates' offset from UTC changes. Give their zone (--zone).")
        doubts.require_one_epoch(times, self.first)


def _kind(times: Any, zoned: bool) -> str:
    dates = f"dates with {'a' if zoned else 'no'} zone"
    return {"M": dates, "m": "times of day"}.get(times.dtype.kind, "numbers")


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
