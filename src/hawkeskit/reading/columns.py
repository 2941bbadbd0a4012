"""Finding the columns that a user means, and turning them into times, labels and numbers."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from hawkeskit.arrays import Array, Floats
from hawkeskit.data.assembly import Coded
from hawkeskit.data.labels import Label, as_label, encode, sort_codes
from hawkeskit.data.spelling import parse_numbers, parse_times, refuse_first
from hawkeskit.errors import InputError, RowError, listing
from hawkeskit.reading.layout import TIME_NAMES, simplified
from hawkeskit.reading.sources import Source

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_NANOSECOND_EPOCH = r"^[1-7]\d{9}(?:\.\d{1,9})?$"


def matches(source: Source, name: str) -> list[int]:
    """The columns with this name, or failing that with it in another letter case."""
    exact = [at for at, found in enumerate(source.names) if found == name]
    loose = [at for at, found in enumerate(source.names) if simplified(found) == simplified(name)]
    return exact or loose


def find_column(source: Source, name: str, role: str) -> int:
    """A column by its name, or by its number from 1."""
    found = matches(source, name)
    if len(found) == 1:
        return found[0]
    if found:
        numbers = " or ".join(str(at + 1) for at in found)
        raise InputError(f"Several columns are called {name!r}. Give {role} as {numbers}.")
    if name.isdecimal() and 1 <= int(name) <= len(source.names):
        return int(name) - 1
    raise InputError(
        f"There is no column {name!r} for {role}. Use one of {listing(source.names, 30)}."
    )


def find_columns(source: Source, names: Sequence[str], role: str) -> list[int]:
    """Several columns, given apart or joined by commas."""
    pieces = [[name] if matches(source, name) else name.split(",") for name in names]
    return [find_column(source, piece, role) for group in pieces for piece in group]


def _sample_times(source: Source, at: int) -> Array | None:
    """A column's first values as times, or None if they are none."""
    column = source.column(at).head(200).drop_nulls()
    for order in ("dmy", "mdy"):
        try:
            return as_time_array([column], order, source.decimal or ".")[0] if len(column) else None
        except InputError:
            continue
    return None


def guess_time_column(source: Source, taken: Sequence[int]) -> int:
    """The one column that can be meant as the time."""
    free = [at for at in range(len(source.names)) if at not in taken]
    named = [at for at in free if simplified(source.names[at]) in TIME_NAMES]
    candidates = named or free
    if len(candidates) > 1 and not named:
        samples = {at: times for at in free if (times := _sample_times(source, at)) is not None}
        dates = [at for at, times in samples.items() if times.dtype.kind in "mM"]
        counters = [at for at, times in samples.items() if _counts_rows(times)]
        candidates = dates or [at for at in samples if at not in counters]
    if len(candidates) == 1:
        return candidates[0]
    names = listing([source.names[at] for at in candidates] or source.names)
    raise InputError(f"Cannot tell which column holds the times. Give time (--time): {names}.")


def _counts_rows(values: Array) -> bool:
    return values.dtype.kind == "i" and values.size > 9 and bool((np.diff(values) == 1).all())


def require_single_day(source: Source, time: int) -> None:
    """Times of day from several days would be laid over each other."""
    for at, name in enumerate(source.names):
        sample = None if at == time else _sample_times(source, at)
        dated = sample is not None and (sample.dtype.kind == "M" or simplified(name) == "date")
        if dated and source.column(at).n_unique() > 1:
            raise InputError(
                f"{source.names[time]!r} holds times of day, and {name!r} holds several dates. "
                f"Give both (--time '{name},{source.names[time]}'), or the dates as sequence."
            )


def require_no_midnight(times: Array) -> None:
    """In a file that is in order, a step back of over 12 hours is a new day."""
    steps = np.diff(times) / np.timedelta64(1, "h")
    if times.max() < np.timedelta64(1, "D") and (steps < -12).sum() == (steps < 0).sum() == 1:
        problem = "the time of day passes midnight. Add the dates, or sort the rows of one day."
        raise RowError(int(steps.argmin()) + 1, problem)


def compact_dates(times: Array, date_order: str | None) -> Array:
    """Whole numbers such as 20240131 or 20240131235959 as dates; other numbers as they are."""
    low, high = int(times.min()), int(times.max())
    short = low >= 19000101 and high <= 21001231
    if not short and not (low >= 19000101 * 10**6 and high <= 21001231 * 10**6):
        return times
    text = pl.Series(times).cast(pl.String).str.pad_end(14, "0")
    dates = text.str.to_datetime("%Y%m%d%H%M%S", strict=False)
    if dates.null_count():
        return times
    if short and date_order != "ymd":
        raise RowError(
            0,
            f"{times[0]} and all the other times could be dates or numbers. Give date_order "
            "(--date-order) as ymd, or the numbers' time_unit (--time-unit).",
        )
    return dates.to_numpy()


def as_time_array(
    columns: Sequence[pl.Series], date_order: str | None, decimal: str | None
) -> tuple[Array, str | None]:
    """One column, or a date and a time of day, as in `clock.as_times`."""
    column = columns[0]
    if column.dtype.is_nested():
        raise InputError("The time column holds lists or records. Give one time in each row.")
    if len(columns) > 1:
        day, *rest = (part.cast(pl.String).str.strip_chars() for part in columns)
        day = day.str.replace(r" 00:00:00(\.0*)?$", "")
        column = pl.select(pl.concat_str(day, *rest, separator=" ")).to_series()
    refuse_first(column.is_null(), column, "the time is empty. Fill it in or drop the row.")
    if column.dtype == pl.Time:
        return column.to_physical().to_numpy().view("timedelta64[ns]"), None
    if column.dtype.is_temporal() or column.dtype.is_float() or column.dtype.is_integer():
        return column.to_numpy(), getattr(column.dtype, "time_zone", None)
    text = column.cast(pl.String)
    times, zone = parse_times(text, date_order=date_order, decimal=decimal)
    if times.dtype.kind == "f" and times.size and 1e9 < times[0] < 8e9:
        text = text.str.strip_chars()
        if text.str.contains(_NANOSECOND_EPOCH).all() and text.str.contains(r"\.\d{9}$").any():
            # Epoch seconds to nine places have more digits than float64.
            nanoseconds = text.cast(pl.Decimal(19, 9)).to_physical().cast(pl.Int64)
            return nanoseconds.to_numpy().view("datetime64[ns]"), "UTC"
    return times, zone


def as_numbers(column: pl.Series, role: str, decimal: str | None) -> Floats:
    numbers = column
    if not column.dtype.is_numeric():
        numbers = parse_numbers(column.cast(pl.String).str.strip_chars(), decimal)
    numbers = numbers.cast(pl.Float64)
    remedy = "Correct it, or leave such rows out with where (--where)."
    refuse_first(column.is_null(), column, f"the {role} is empty. {remedy}")
    bad = ~numbers.is_finite().fill_null(False)
    refuse_first(bad, column, f"the {role} {{}} is not a finite number. {remedy}")
    return numbers.to_numpy()


def as_codes(columns: Sequence[pl.Series], role: str, letter_case: str | None) -> Coded:
    """Codes and labels. Several columns give labels such as "4/-1"."""
    codes, labels = _column_codes(columns[0], role, letter_case)
    for column in columns[1:]:
        more, names = _column_codes(column, role, letter_case)
        pairs, codes = np.unique(codes * np.int64(len(names)) + more, return_inverse=True)
        joined: list[Label] = [f"{labels[p // len(names)]}/{names[p % len(names)]}" for p in pairs]
        if len(set(joined)) < len(joined):
            raise InputError(f"Joined by '/', two different {role}s get one label. Rename one.")
        codes, labels = sort_codes(codes, joined)
    return codes, labels


def _column_codes(column: pl.Series, role: str, letter_case: str | None) -> Coded:
    if column.dtype.is_nested():
        raise InputError(f"The {role} column holds lists or records. Give one label in each row.")
    empty = f"the {role} is empty. Fill it in, or leave such rows out with where (--where)."
    column = column.fill_nan(None) if column.dtype.is_float() else column
    refuse_first(column.is_null(), column, empty)
    if column.dtype.is_integer():
        return encode(role, column.to_numpy())
    if column.dtype.is_float():
        values, codes = np.unique(column.to_numpy(), return_inverse=True)
        distinct = pl.Series(values)
    else:
        # Each distinct text is tidied once.
        column = column.cast(pl.String)
        raw = column.unique()
        tidy = raw.str.strip_chars().str.normalize("NFC")
        if "" in tidy:
            refuse_first(column.str.strip_chars() == "", column, empty)
        distinct = tidy.unique().sort()
        places = column.cast(pl.Enum(raw)).to_physical().to_numpy()
        codes = distinct.search_sorted(tidy).to_numpy()[places]
    labels = [as_label(value) for value in distinct]
    if column.dtype == pl.String:
        # An apostrophe is how a spreadsheet, and `write_events`, keep a formula as text.
        words = one_case([re.sub(r"^'(?='*[=+@-])", "", word) for word in distinct], letter_case)
        whole = all(_INTEGER.fullmatch(word) for word in words)
        labels = [int(word) if whole else word for word in words]
    return sort_codes(codes.astype(np.int32), labels)


def one_case(words: list[str], letter_case: str | None) -> list[str]:
    if letter_case not in (None, "keep", "merge"):
        raise InputError(f"letter_case is {letter_case!r}. Use 'keep' or 'merge'.")
    spelling = {word.casefold(): word for word in words}
    merged = [spelling[word.casefold()] for word in words]
    if letter_case is None and merged != words:
        one, other = next(pair for pair in zip(words, merged, strict=True) if pair[0] != pair[1])
        raise InputError(
            f"The labels {one!r} and {other!r} differ only in letter case. "
            "Give letter_case (--letter-case) as merge or keep."
        )
    return merged if letter_case == "merge" else words
