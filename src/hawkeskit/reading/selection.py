"""Choosing rows by a condition, and pooling rare types."""

import numpy as np
import polars as pl

from hawkeskit.arrays import Ints
from hawkeskit.data.assembly import Coded
from hawkeskit.data.spelling import parse_numbers, parse_times
from hawkeskit.data.zones import zone_info
from hawkeskit.errors import InputError, listing
from hawkeskit.reading.columns import find_column
from hawkeskit.reading.table import Column, Source

POOLED = "other"
_EXAMPLE = (
    "Write SQL, with text in single quotes and names with dots or blanks in double ones, such as: "
    "mag >= 2.5 and net = 'ak'."
)


def _local(dates: pl.Series, zone: str | None) -> pl.Series:
    """Dates that have a zone, on the clock of this one."""
    if zone is None:
        return dates
    if zone[0] in "+-":  # which Polars does not take
        return dates.dt.convert_time_zone("UTC").dt.replace_time_zone(None) + zone_info(
            zone
        ).utcoffset(None)
    return dates.dt.convert_time_zone(zone)


def _comparable(
    given: Column, decimal: str | None, date_order: str | None, zone: str | None
) -> pl.Series:
    """Text as numbers or dates where all of it is; codes such as 007 stay text."""
    column = given.values
    column = column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
    if column.dtype != pl.String:
        return _local(column, zone or given.offset) if given.zone else column
    text = column.str.strip_chars().replace("", None)
    known = text.set(text.str.contains(r"(?i)^(na|nan|null|n/a)$").fill_null(False), None)
    numbers = parse_numbers(known, decimal)
    if numbers.null_count() == known.null_count() < len(known):
        return text if text.str.contains(r"^0\d+$").any() else numbers
    try:
        dates, own = parse_times(known.drop_nulls(), date_order=date_order)
    except InputError:
        return text
    if dates.dtype.kind not in "mM":
        return text
    parsed = pl.Series(dates)
    if dates.dtype.kind == "m":
        parsed = parsed.to_physical().cast(pl.Time)
    found = parsed.clear(len(known)).scatter(known.is_not_null().arg_true(), parsed)
    if own is None or (zone or own) == "UTC":
        return found
    return _local(found.dt.replace_time_zone("UTC"), zone or own)


def _for_arithmetic(column: pl.Series) -> pl.Series:
    """NaN would pass for the greatest number, and narrow integers would wrap round."""
    if column.dtype.is_float():
        return column.fill_nan(None)
    return column.cast(pl.Int128) if column.dtype.is_integer() else column


def names_in(condition: str | None) -> list[str]:
    """Of the columns that an SQL condition reads."""
    try:
        return [] if condition is None else pl.sql_expr(condition).meta.root_names()
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"Cannot apply where={condition!r}. {reason}. {_EXAMPLE}") from None


def columns_in(source: Source, condition: str | None) -> list[int]:
    return [find_column(source, name, "where") for name in names_in(condition)]


def rows_where(
    source: Source, condition: str, date_order: str | None, zone: str | None, required: bool = True
) -> tuple[Ints, str]:
    """The rows that meet an SQL condition, and a note that counts the rest."""
    try:
        test = pl.sql_expr(condition)
        columns = {}
        for name in test.meta.root_names():
            column = source.get(find_column(source, name, "where"))
            columns[name] = _for_arithmetic(_comparable(column, source.decimal, date_order, zone))
        verdict = (
            pl.DataFrame(columns).sql(f"select ({condition}) as verdict from self").to_series()
        )
    except (InputError, pl.exceptions.PolarsError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"Cannot apply where={condition!r}. {reason}. {_EXAMPLE}") from None
    if verdict.dtype != pl.Boolean or not columns:
        raise InputError(f"where={condition!r} is not a condition on columns. {_EXAMPLE}")
    rows = verdict.arg_true().to_numpy().astype(np.int64)
    if required and not rows.size:
        raise InputError(f"None of the {len(verdict):,} rows meets where={condition!r}. Loosen it.")
    note = f"Kept {rows.size:,} of {len(verdict):,} rows, where {condition}."
    if unknown := verdict.null_count():
        note += f" Of the rest, {unknown:,} had an empty value there."
    return rows, note


def pool_rare(types: Coded, min_count: int, sizes: Ints | None) -> tuple[Coded, str]:
    """Types with fewer events than `min_count` as one last type, and a note that counts them.
    Rows stand for `sizes` events, if that is given."""
    codes, labels = types
    counts = np.bincount(codes, sizes, len(labels)).astype(np.int64)
    common = counts >= min_count
    if common.all():
        return types, f"No type has under {min_count:,} events, so none was pooled."
    kept = [label for label, keep in zip(labels, common, strict=True) if keep]
    name = POOLED
    while name in kept:
        name += "+"
    mapping = np.where(common, np.cumsum(common) - 1, len(kept)).astype(np.int32)
    rare = [label for label, keep in zip(labels, common, strict=True) if not keep]
    note = (
        f"Pooled {len(rare):,} type(s) with under {min_count:,} events each, "
        f"{counts[~common].sum():,} events in all, as {name!r}: {listing(rare, 5)}."
    )
    return (mapping[codes], (*kept, name)), note
