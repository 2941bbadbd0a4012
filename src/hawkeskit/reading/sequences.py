"""Sequences that were observed and hold no event. Leaving them out would raise every rate."""

import numpy as np
import polars as pl

from hawkeskit.arrays import Array, Ints
from hawkeskit.reading.table import Source


def is_blank(column: pl.Series) -> Array:
    if column.dtype == pl.String:
        return (column == "").fill_null(True).to_numpy()
    return (column.fill_nan(None) if column.dtype.is_float() else column).is_null().to_numpy()


def _keys(table: Source, columns: list[int]) -> pl.Series:
    """One value for each row, which is equal where these columns are."""
    return pl.DataFrame({str(at): table.column(at) for at in columns}).hash_rows()


def bare_rows(table: Source, time: int, sequence: list[int], edges: list[int]) -> Array:
    """Whether each row is its sequence's only one, and holds no more than its label and window."""
    bare = is_blank(table.column(time)).copy()
    for at in {*range(table.own), *sequence} if bare.any() else ():
        if at not in edges:
            bare &= is_blank(table.column(at)) != (at in sequence)
    return bare & _keys(table, sequence).is_unique().to_numpy() if bare.any() else bare


def emptied_rows(table: Source, kept: Ints, sequence: list[int], tested: list[int]) -> Ints:
    """A row of each sequence that a condition on the `tested` columns has left without events.

    A column that never changes within a sequence chooses sequences, and not events.
    """
    runs = _keys(table, sequence)
    lost = runs.is_first_distinct() & ~runs.is_in(runs[kept].unique().implode())
    if not lost.any():
        return np.empty(0, np.int64)
    count = runs.n_unique()
    steady = [at for at in tested if _keys(table, [*sequence, at]).n_unique() == count]
    if steady:
        values = _keys(table, steady)
        lost &= values.is_in(values[kept].unique().implode())
    return lost.arg_true().to_numpy().astype(np.int64)
