"""A table as named Polars columns, whose rows have the places that a user would see."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from hawkeskit.arrays import Array, Ints
from hawkeskit.errors import InputError, RowError, listing

# The column that holds the name of each row's file.
FILE = "file"


class Column(NamedTuple):
    """Polars has no zones such as +05:30, so dates in one are in UTC, beside their `offset`."""

    values: pl.Series
    offset: str | None = None

    @property
    def zone(self) -> str | None:
        return self.offset or getattr(self.values.dtype, "time_zone", None)


def _numbered(index: int) -> str:
    return f"Row {index + 1}"


@dataclass
class Source:
    """Columns are fetched by position, only when asked for.

    The first `own` are the table's. Any others come from its files' names and folders, or from
    inside its records. A `vacant` row is no event, but names a type or a sequence that has none.
    """

    names: list[str]
    fetch: list[Callable[[], Column]]
    size: int
    place: Callable[[int], str] = _numbered
    decimal: str | None = None
    notes: tuple[str, ...] = ()
    own: int = -1
    vacant: Array | None = None
    # Whether it is text or a sheet, which can have a footer.
    lines: bool = False
    # The columns that are known, without being fetched, to hold one value.
    constants: tuple[int, ...] = ()
    _fetched: dict[int, Column] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.own = len(self.names) if self.own < 0 else self.own

    @staticmethod
    def of(frame: pl.DataFrame) -> Source:
        return Source(frame.columns, [partial(Column, column) for column in frame], frame.height)

    def get(self, at: int) -> Column:
        if at not in self._fetched:
            self._fetched[at] = self.fetch[at]()
        return self._fetched[at]

    def column(self, at: int) -> pl.Series:
        return self.get(at).values

    def listed(self) -> str:
        """Its own columns, for a message."""
        return listing(self.names[: self.own])

    def add(self, name: str, fetch: Callable[[], Column]) -> int:
        self.names, self.fetch = [*self.names, name], [*self.fetch, fetch]
        return len(self.names) - 1

    def add_constant(self, name: str, value: str | None) -> None:
        """Unless the table has a column of that name."""
        if name.casefold() not in map(str.casefold, self.names):
            constant = pl.repeat(value, self.size, dtype=pl.String)
            self.constants += (self.add(name, lambda: Column(pl.select(constant).to_series())),)

    def _regathered(self, rows: Ints, gather: Callable[[int], pl.Series]) -> Source:
        def fetch(at: int) -> Column:
            return self.get(at)._replace(values=gather(at))

        return replace(
            self,
            fetch=[partial(fetch, at) for at in range(len(self.names))],
            size=rows.size,
            place=lambda index: self.place(int(rows[index])),
            vacant=None if self.vacant is None else self.vacant[rows],
        )

    def only(self, rows: Ints) -> Source:
        return self._regathered(rows, lambda at: self.column(at)[rows])

    def exploded(self, time: int) -> tuple[Source, Ints]:
        """A row for each item of the lists in this column, and the row that each was in."""
        lengths = self.column(time).list.len().fill_null(0).to_numpy().astype(np.int64)
        rows = np.repeat(np.arange(self.size), np.maximum(lengths, 1))

        def gather(at: int) -> pl.Series:
            column = self.column(at)
            if column.dtype != pl.List:
                return column[rows]
            if (odd := column.list.len().fill_null(0).to_numpy() != lengths).any():
                both = f"{self.names[at]!r} and {self.names[time]!r}"
                raise InputError(f"{self.place(int(odd.argmax()))}: {both} differ in length.")
            return pl.select(pl.when(column.list.len() > 0).then(column)).to_series().explode()

        return replace(self._regathered(rows, gather), vacant=lengths[rows] == 0), rows


@contextmanager
def restated(table: Source, content: str = "") -> Iterator[None]:
    """A fault at a position among the table's rows gets the place that a user sees."""
    try:
        yield
    except RowError as error:
        place = table.place(error.index) + (content and f" of the {content}")
        raise InputError(f"{place}: {error.problem}") from None


def kind_of(column: pl.Series) -> str:
    """Columns of one kind can be joined with nothing lost."""
    dtype = column.dtype
    if dtype == pl.Datetime or dtype == pl.Date:
        return "dates with a zone" if getattr(dtype, "time_zone", None) else "dates with no zone"
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    return "numbers" if dtype.is_numeric() else f"values of type {dtype.base_type()}"


def _joined(name: str, parts: dict[str, Column]) -> Column:
    filled = {file: part for file, part in parts.items() if part.values.count()} or parts
    (file, first), *rest = filled.items()
    for other, part in rest:
        if kind_of(part.values) != kind_of(first.values):
            raise InputError(
                f"The column {name!r} holds {kind_of(first.values)} in {file}, and "
                f"{kind_of(part.values)} in {other}. Store it in one way."
            )
    dtypes, dtype = {part.values.dtype for part in filled.values()}, first.values.dtype
    zones = {part.zone for part in filled.values()}
    if len(dtypes) > 1 and kind_of(first.values).startswith("dates"):
        unit = "ns" if any(getattr(own, "time_unit", "") == "ns" for own in dtypes) else "us"
        zone = getattr(dtype, "time_zone", None)
        dtype = pl.Datetime(unit, zone if len(zones) == 1 else "UTC")  # type: ignore[arg-type]
    elif len(dtypes) > 1:
        empty = [part.values.clear().to_frame("one") for part in filled.values()]
        dtype = (
            pl.String()
            if kind_of(first.values) == "text"
            else pl.concat(empty, how="vertical_relaxed").dtypes[0]
        )
    values = pl.concat([part.values.cast(dtype) for part in parts.values()])
    return Column(values, first.offset if len(zones) == 1 else None)


def stacked(tables: dict[str, Source], match: Callable[[Source, str], Sequence[int]]) -> Source:
    """The rows of each file in turn. `match` finds a column by its name."""
    if len(tables) == 1:
        return next(iter(tables.values()))
    files, parts = list(tables), list(tables.values())
    lead = next((file for file, table in tables.items() if table.own), files[0])
    starts = np.cumsum([0, *(table.size for table in parts)])

    def fetch(name: str) -> Column:
        found = {}
        for file, table in tables.items():
            if places := match(table, name):
                found[file] = table.get(places[0])
            elif table.own:
                raise InputError(
                    f"{file} has no column {name!r}, as {lead} has. It has {listing(table.names)}."
                )
            else:
                found[file] = Column(pl.Series([None] * table.size))
        return _joined(name, found)

    def place(index: int) -> str:
        k = int(np.searchsorted(starts, index, "right")) - 1
        return f"{parts[k].place(index - starts[k])} of {files[k]}"

    if len(decimals := {table.decimal for table in parts if table.decimal}) > 1:
        raise InputError("The files have different decimal marks. Save them in one way.")
    vacant = [np.zeros(t.size, bool) if t.vacant is None else t.vacant for t in parts]
    return Source(
        tables[lead].names,
        [partial(fetch, name) for name in tables[lead].names],
        int(starts[-1]),
        place,
        next(iter(decimals), None),
        (f"Read {len(files):,} files.", *dict.fromkeys(n for table in parts for n in table.notes)),
        tables[lead].own,
        np.concatenate(vacant) if any(rows.any() for rows in vacant) else None,
    )
