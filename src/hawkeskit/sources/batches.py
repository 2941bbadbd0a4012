"""One batch of rows, read and checked."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.assembly import Coded
from hawkeskit.data.clock import Clock, require_finite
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


class Batch(NamedTuple):
    """`types` are codes into the batch's own `labels`. Rows `bounds[s]:bounds[s + 1]` are of
    `sequences[s]`. `dropped` rows failed the condition."""

    times: Floats
    types: Ints
    labels: Labels
    marks: Floats | None
    sequences: Labels
    bounds: Ints
    dropped: int

    @property
    def columns(self) -> dict[str, Array]:
        marks = {} if self.marks is None else {"marks": self.marks}
        return {"times": self.times, "types": self.types, **marks}

    def checksum(self) -> int:
        checksum = zlib.crc32(repr((self.labels, self.sequences)).encode())
        for column in (self.bounds, *self.columns.values()):
            checksum = zlib.crc32(np.ascontiguousarray(column).data, checksum)
        return checksum


class Reader(NamedTuple):
    """How to read the columns of each role. The `clock` is found from the `first` time of all, as
    it was read, and `zoned` says whether that had a zone of its own. Times of day must all have the
    first one's `day`."""

    roles: dict[str, list[str]]
    where: str | None
    spelling: Spelling
    letter_case: str | None
    zone: str | None
    clock: Clock
    first: Any = None
    zoned: bool = False
    day: tuple[Any, ...] = ()

    @property
    def time_unit(self) -> str | None:
        return self.spelling.time_unit

    def columns(self, table: Source) -> dict[str, list[int]]:
        return {role: cols.find_columns(table, names, role) for role, names in self.roles.items()}

    def raw(self, table: Any) -> tuple[Source, Array, str | None, Ints | None]:
        """The rows that meet the condition; their times and own zone; and their places."""
        source = from_pandas(table) if hasattr(table, "iloc") else from_table(table)
        rows = None
        # A record's field must be found before rows go.
        times = self.columns(source)["time"]
        if self.where is not None and source.size:
            rows = rows_where(source, self.where, self.spelling.date_order, self.zone, False)[0]
            source = source.only(rows)
        if not source.size:
            return source, np.empty(0), None, rows
        try:
            return source, *read_times(source, times, self.spelling), rows
        except RowError as error:
            raise _placed(error, rows) from None

    def firsts(self, table: Any) -> tuple[Array, str | None, tuple[Any, ...]]:
        """The times of the rows that are kept, their own zone, and the first one's day."""
        kept, times, zone, _ = self.raw(table)
        days = self.columns(kept)["day"] if times.size else []
        return times, zone, tuple(kept.column(at)[0] for at in days)

    @fork_safe
    def __call__(self, table: Any) -> Batch:
        kept, times, own_zone, rows = self.raw(table)
        types: Coded = np.zeros(times.size, np.int32), (0,)
        batch = Batch(times, *types, None, (0,), np.array([0, times.size]), len(table) - times.size)
        if not times.size:
            return batch
        try:
            self._require_like_the_first(times, own_zone)
            times, _ = in_zone(times, own_zone, self.zone)
            require_finite(times)
            batch = self._with_roles(batch, kept)
            batch = batch._replace(times=self.clock.offsets(times, self.time_unit))
            self._require_sorted(batch)
        except RowError as error:
            raise _placed(error, rows) from None
        return batch

    def _with_roles(self, batch: Batch, table: Source) -> Batch:
        columns = self.columns(table)
        for at, first in zip(columns["day"], self.day, strict=True):
            if (table.column(at) != first).any():
                raise doubts.several_days([table.names[at]], self.roles["time"][0])
        if columns["type"]:
            types, labels = cols.as_codes(table, columns["type"], "type", self.letter_case)
            batch = batch._replace(types=types, labels=labels)
        if columns["mark"]:
            batch = batch._replace(marks=cols.as_numbers(table, columns["mark"][0], "mark"))
        if columns["sequence"]:
            runs, names = cols.as_codes(table, columns["sequence"], "sequence", self.letter_case)
            firsts = np.flatnonzero(np.diff(runs, prepend=-1))
            sequences = tuple(names[run] for run in runs[firsts])
            batch = batch._replace(sequences=sequences, bounds=np.append(firsts, runs.size))
        return batch

    def _require_sorted(self, batch: Batch) -> None:
        back = batch.times[1:] < batch.times[:-1]
        back[batch.bounds[1:-1] - 1] = False
        if back.any():
            row = int(back.argmax()) + 1
            later, earlier = (self.clock.show(batch.times[at]) for at in (row, row - 1))
            raise RowError(row, f"time {later} comes after {earlier}. Sort the rows by time.")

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
