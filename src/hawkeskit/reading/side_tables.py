"""Tables that go with the events: covariates, and gaps in observation."""

from typing import Any

import numpy as np
import polars as pl

from hawkeskit.arrays import Array, Floats
from hawkeskit.data.assembly import Coded
from hawkeskit.data.clock import require_finite
from hawkeskit.errors import InputError, listing
from hawkeskit.forks import fork_safe
from hawkeskit.reading import columns as cols
from hawkeskit.reading.layout import TIME_NAMES, Format, simplified
from hawkeskit.reading.sources import opened
from hawkeskit.reading.table import Source, restated
from hawkeskit.reading.times import Spelling, read_times

_SEQUENCE_NAMES = {"sequence", "trial"}
_EDGE_NAMES = {"from", "start", "begin"}, {"to", "end", "until", "stop"}


def _times(table: Source, at: int, date_order: str | None) -> Any:
    values, zone = read_times(table, [at], Spelling(date_order))
    return values if zone is None else pl.Series(values).dt.replace_time_zone("UTC")


def _find(table: Source, given: str | None, usual: set[str], role: str) -> int | None:
    if given is not None:
        return cols.find_column(table, str(given), f"the covariates' {role}")
    found = [at for at, name in enumerate(table.names) if simplified(name) in usual]
    if len(found) > 1:
        names = listing([table.names[at] for at in found])
        raise InputError(f"The covariates' {role} could be any of {names}. Give {role}.")
    return found[0] if found else None


@fork_safe
def read_covariates(
    source: Any, time: str | None, sequence: str | None
) -> tuple[list[str], Floats, Array | None, str | None, Coded | None]:
    """The covariates' names and values; and each row's time, with their zone, and its sequence,
    where there are any."""
    wanted = [str(name) for name in (time, sequence) if name is not None]
    with (
        opened(source, Format(wanted, later_fields=True), "covariates") as table,
        restated(table, "covariates"),
    ):
        when = _find(table, time, TIME_NAMES, "time")
        run = _find(table, sequence, _SEQUENCE_NAMES, "sequence")
        rest = [at for at in range(table.own) if at not in (when, run)]
        names = [table.names[at] for at in rest]
        if not rest or (when is None and run is None) or len(set(names)) < len(names):
            raise InputError(
                f"The covariates have the columns {table.listed()}. They need one of times "
                "or of sequences (name it with time or sequence), and one of each covariate."
            )
        values = [cols.as_numbers(table, at, f"covariate {table.names[at]!r}") for at in rest]
        times, zone = None, None
        if when is not None:
            found, zone = read_times(table, [when], Spelling())
            require_finite(times := found.copy())
        runs = None if run is None else cols.as_codes(table, [run], "sequence", "keep")
        return names, np.column_stack(values), times, zone, runs


@fork_safe
def read_gap_table(source: Any, date_order: str | None, times: Array) -> list[tuple[Any, Any]]:
    """A row for each gap. `times` are some of the events', as they were read."""
    with opened(source, Format([]), "gaps") as table, restated(table, "gaps"):
        named = [
            [at for at, name in enumerate(table.names) if simplified(name) in usual]
            for usual in _EDGE_NAMES
        ]
        if not (known := all(len(found) == 1 for found in named)) and table.own != 2:
            raise InputError(f"The gaps have the columns {table.listed()}. Give two: from, and to.")
        edges = [
            _times(table, at, date_order)
            for at in ([found[0] for found in named] if known else (0, 1))
        ]
        if times.dtype.kind == "M" and np.asarray(edges[0]).dtype.kind in "iuf":
            raise InputError("The events have dates, so give the gaps as dates too.")
        return list(zip(*map(list, edges), strict=True))


@fork_safe
def read_grid(source: Any) -> tuple[Floats, Floats]:
    """The values and the bounds of a grid, from a row for each cell: first its middle, and last its
    value. Cells that have no row are zero."""
    with opened(source, Format([]), "grid") as table, restated(table, "grid"):
        if table.own < 3:
            raise InputError("A grid needs three columns: two for a cell's middle, and its value.")
        first, second, given = (cols.as_numbers(table, at, "value") for at in (0, 1, table.own - 1))
        if simplified(table.names[0]).startswith("lat") or simplified(table.names[0]) == "y":
            first, second = second, first
    (columns, west, east), (rows, south, north) = _cells(first), _cells(second)
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    if shape[0] * shape[1] > max(100 * given.size, 10_000):
        raise InputError("The grid's middles are not evenly spaced. Give cells of one size.")
    if np.unique(rows * shape[1] + columns).size < given.size:
        raise InputError("The grid has two rows for one cell. Keep one.")
    values = np.zeros(shape)
    values[rows, columns] = given
    return values, np.array([west, south, east, north])


def _cells(middles: Floats) -> tuple[Array, float, float]:
    """Along one axis: each one's cell, and the two outer edges."""
    distinct = np.unique(middles)
    if distinct.size < 2:
        raise InputError("A grid needs two cells or more each way, to show their size.")
    side = np.ptp(distinct) / np.rint(np.diff(distinct) / np.diff(distinct).min()).sum()
    steps = (middles - distinct[0]) / side
    if np.abs(steps - np.rint(steps)).max() > 0.05:
        raise InputError("The grid's middles are not evenly spaced. Give cells of one size.")
    return np.rint(steps).astype(np.int64), distinct[0] - side / 2, distinct[-1] + side / 2
