"""Numbers and dates as people spell them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from hawkeskit.arrays import Array
from hawkeskit.data.zones import zone_of
from hawkeskit.errors import InputError, RowError
from hawkeskit.forks import fork_safe

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_TIME_OF_DAY = (
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"\s*(?P<half>[ap]\.?m\.?)?"
)
_ZONE = r"\s*(?P<utc>z|utc|gmt)?\s*(?P<offset>[-+]\d\d(?::?\d\d)?)?(?:\s*utc)?"
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
    rf"(?P<a>\d{{1,4}}|{_MONTH})(?:st|nd|rd|th)?(?P<mark>[-/. ])\s*"
    rf"(?P<b>\d{{1,2}}|{_MONTH})(?:st|nd|rd|th)?[-/., ]\s*(?P<c>\d{{1,4}})"
    rf"(?:(?:t|,?\s+(?:at\s+)?){_TIME_OF_DAY}{_ZONE})?$"
)
_COMPACT_DATE = r"^(\d{4})(\d\d)(\d\d)[t -](\d\d):?(\d\d):?(\d\d)"
_YEAR_LAST = r"^((?:[a-z]{3} )?[a-z]{3} +\d\d?) (\d\d:.*) (\d{4})$"  # Wed Oct 10 20:19:24 2018
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+(?:{1}\d+)?$"
_ISO_FORMATS = {
    "%Y-%m-%d %H:%M:%S%.f": None,
    "%Y-%m-%dT%H:%M:%S%.f": None,
    "%Y-%m-%dT%H:%M:%S%.fZ": "UTC",
}
# Years of two digits are those from 1950 to 2049.
_PIVOT = 50

UNREADABLE = "cannot read {} as a time like the others. Correct it or drop the row."


def refuse_first(bad: pl.Series, text: pl.Series, problem: str) -> None:
    """Raise for the first bad row, with its text in place of {} in the message."""
    if bad.any():
        index = bad.arg_true()[0]
        raise RowError(index, problem.replace("{}", repr(text[index])[:80]))


def full_years(short: pl.Series, text: pl.Series) -> pl.Series:
    """Of years with two digits."""
    if short.is_between(_PIVOT - 10, _PIVOT - 1).any():
        problem = "the century of {} cannot be told. Write the years with four digits."
        refuse_first(short.is_between(_PIVOT, _PIVOT + 9), text, problem)
    return short + 1900 + 100 * (short < _PIVOT).cast(pl.Int32)


def to_array(column: pl.Series) -> Array:
    """NumPy joins the chunks several times quicker, as it asks the system for large pages."""
    chunks = [chunk.to_numpy() for chunk in column.get_chunks()]
    return np.concatenate(chunks) if len(chunks) > 1 else column.to_numpy()


def _cast(text: pl.Series, decimal: str | None = None) -> pl.Series:
    """Of numbers with no marks between their thousands."""
    plain = pl.first()
    if decimal == ",":
        plain = pl.when(~plain.str.contains(".", literal=True)).then(plain)
        plain = plain.str.replace(",", ".", literal=True)

    def cast(values: pl.Series, dtype: type[pl.DataType]) -> pl.Series:
        # A lazy frame shares the work among threads.
        numbers = plain.cast(dtype, strict=False)
        return values.to_frame().lazy().select(numbers).collect().to_series()

    for trial in (text.head(100), text):
        integers = cast(trial, pl.Int64)
        if integers.null_count() > trial.null_count():
            return cast(text, pl.Float64)
    return integers


def parse_numbers(text: pl.Series, decimal: str | None = None) -> pl.Series:
    """Integers if all are, else floats; null where a value is no number."""
    numbers = _cast(text, decimal)
    if numbers.null_count() == text.null_count():
        return numbers
    text = text.str.strip_chars().str.replace_all("\u2212", "-", literal=True)
    spaced = text.str.contains(_GROUPED.format(r"[\s'\u2019]", "[.,]"))
    text = text.str.replace_all(r"[\s'\u2019]", "").zip_with(spaced.fill_null(False), text)
    commas = text.str.contains(",", literal=True)
    grouping = text.str.contains(_GROUPED.format(",", r"\."))
    if decimal is None:
        points = text.str.contains(r"^[^,]*\.\d*$").sum()
        decimals = (commas & ~grouping & text.str.contains(r"^[-+\d.,eE]+$")).sum()
        decimal = "," if decimals > points else "."
        if not decimals and not text.str.contains(r"\.|,.*,").any():
            advice = "Say which mark is the decimal one with decimal (--decimal)."
            refuse_first(grouping, text, f"the comma in {{}} can be read two ways. {advice}")
    group = "." if decimal == "," else ","
    grouped = text.str.contains(_GROUPED.format(f"[{group}]", f"[{decimal}]")).fill_null(False)
    plain = text.str.replace_all(group, "", literal=True)
    # A group mark out of place makes the value no number.
    plain = plain.set(~grouped & text.str.contains(group, literal=True).fill_null(False), None)
    return _cast(plain.str.replace(",", ".", literal=True))


def _plain_times(text: pl.Series, decimal: str | None) -> tuple[Array, str | None] | None:
    """Where all are numbers or ISO dates as programs write them, which takes one step."""
    if text.is_empty() or text.null_count():
        return None
    if not _cast(text.head(1), decimal).null_count():
        numbers = _cast(text, decimal)
        return None if numbers.null_count() else (to_array(numbers), None)
    for layout, zone in _ISO_FORMATS.items():
        if re.match(r"\d{4}-", text[0]) and not to_dates(text.head(1), layout, "ns").null_count():
            # Nanoseconds reach only from 1678 to 2262, and past that Polars wraps round.
            first, last = (
                text.to_frame().select(pl.first().min().alias("a"), pl.first().max()).row(0)
            )
            dates = to_dates(text, layout, "ns") if first >= "17" and last < "22" else None
            return None if dates is None or dates.null_count() else (to_array(dates), zone)
    return None


def to_dates(text: pl.Series, layout: str, unit: Any) -> pl.Series:
    """Null where a value does not follow the layout."""
    dates = pl.first().str.to_datetime(layout, time_unit=unit, strict=False, cache=False)
    return text.to_frame().lazy().select(dates).collect().to_series()


@fork_safe
def parse_times(
    values: pl.Series | Sequence[str | None],
    *,
    date_order: str | None = None,
    decimal: str | None = None,
) -> tuple[Array, str | None]:
    """Text as numbers, times of day (timedelta64) or dates (datetime64), with the dates' zone."""
    text = pl.Series(values, dtype=pl.String)
    if (plain := _plain_times(text, decimal)) is not None:
        return plain
    text = text.str.strip_chars()
    refuse_first(text.fill_null("") == "", text, "the time is empty. Fill it in or drop the row.")
    if text.is_empty():
        return np.empty(0), None
    sample = _normalised(text.head(200))
    abbreviated = sample.str.contains(r":\d\d(\.\d+)? [a-z]{2,4}t$") & ~sample.str.ends_with("gmt")
    advice = "Such names are not unique: write its offset, such as -05:00."
    refuse_first(abbreviated, text, f"{{}} ends in the short name of a time zone. {advice}")
    if 2 * sample.str.contains(_DATE).sum() >= len(sample):
        return _parse_dates(text, date_order)
    if 2 * sample.str.contains(f"^{_TIME_OF_DAY}$").sum() >= len(sample):
        parts = _normalised(text).str.extract_groups(f"^{_TIME_OF_DAY}$").struct.unnest()
        nanoseconds = parts.select(_nanosecond_of_day(hours=100)).to_series()
        refuse_first(parts["hour"].is_null() | nanoseconds.is_null(), text, UNREADABLE)
        return nanoseconds.to_numpy().view("timedelta64[ns]"), None
    numbers = parse_numbers(text, decimal)
    refuse_first(numbers.is_null(), text, UNREADABLE)
    return numbers.to_numpy(), None


def _normalised(text: pl.Series) -> pl.Series:
    return (
        text.str.to_lowercase()
        .str.replace(_YEAR_LAST, "$1 $3 $2")
        .str.replace(_COMPACT_DATE, "$1-$2-$3 $4:$5:$6")
    )


def _number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)


def _nanosecond_of_day(hours: int = 24) -> pl.Expr:
    hour, minute, second = (_number(name).fill_null(0) for name in ("hour", "minute", "second"))
    afternoon = pl.col("half").str.starts_with("p").cast(pl.Int64)
    valid = (hour < hours) & (minute < 60) & (second <= 60) & (afternoon.is_null() | (hour <= 12))
    hour = pl.coalesce(hour % 12 + 12 * afternoon, hour)
    fraction = pl.col("fraction").str.slice(0, 9).str.pad_end(9, "0").cast(pl.Int64).fill_null(0)
    return pl.when(valid).then(((hour * 60 + minute) * 60 + second) * 10**9 + fraction)


def _day_number(year: str, month: str, day: str) -> pl.Expr:
    """Days since 1970, or null where the three fields make no date."""
    named = pl.col(month).str.slice(0, 3).replace_strict(_MONTHS, range(1, 13), default=None)
    short = _number(year) + pl.when(_number(year) < _PIVOT).then(2000).otherwise(1900)
    digits = pl.col(year).str.len_chars()
    full = pl.when(digits == 4).then(_number(year)).when(digits == 2).then(short)
    iso = pl.format("{}-{}-{}", full, pl.coalesce(_number(month), named), _number(day))
    return iso.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64)


def _days(parts: pl.DataFrame, text: pl.Series, date_order: str | None) -> Array:
    fields = {"dmy": ("c", "b", "a"), "mdy": ("c", "a", "b"), "ymd": ("a", "b", "c")}
    if date_order is not None and date_order not in fields:
        raise InputError(f"date_order is {date_order!r}. Use 'dmy', 'mdy' or 'ymd'.")
    if date_order is None:
        # Dots come only with the day first.
        orders = ["dmy"] if (parts["mark"] == ".").all() else ["dmy", "mdy", "ymd"]
        short = parts.select(pl.concat_str("a", "mark", "b", "c").str.contains(r"^\d\d\D\d{4}$"))
        orders = orders if short.to_series().all() else orders[:2]
    else:
        orders = [date_order]
    readings = [
        parts.select(
            pl.when(pl.col("a").str.contains(r"^\d{4}$"))
            .then(_day_number(*fields["ymd"]))
            .when(pl.col("a").str.contains("^[a-z]"))
            .then(_day_number(*fields["mdy"]))
            .when(pl.col("b").str.contains("^[a-z]") & (order == "mdy"))
            .then(_day_number(*fields["dmy"]))
            .otherwise(_day_number(*fields[order]))
        ).to_series()
        for order in orders
    ]
    best = min(readings, key=lambda days: days.null_count())
    refuse_first(best.is_null(), text, UNREADABLE)
    advice = "Give date_order (--date-order) as dmy, mdy or ymd."
    possible = {
        order: days for order, days in zip(orders, readings, strict=True) if not days.null_count()
    }
    for order, days in possible.items():
        doubt = (
            "the year may be first or last"
            if order == "ymd"
            else "day and month cannot be told apart"
        )
        refuse_first(days != best, text, f"{doubt} in {{}}, and no other row tells. {advice}")
    if not (parts["a"].str.len_bytes() == 4).any() and not (parts["c"].str.len_bytes() == 4).any():
        full_years(best.cast(pl.Date).dt.year() % 100, text)
    return best.to_numpy()


def _parse_dates(text: pl.Series, date_order: str | None) -> tuple[Array, str | None]:
    parts = _normalised(text).str.extract_groups(_DATE).struct.unnest()
    days = _days(parts, text, date_order)
    offset = pl.col("offset").str.replace(":", "").str.pad_end(5, "0")
    sign = pl.when(offset.str.starts_with("-")).then(-1).otherwise(1)
    minutes = offset.str.slice(1, 2).cast(pl.Int64) * 60 + offset.str.slice(3).cast(pl.Int64)
    clock = parts.select(
        wall=_nanosecond_of_day(),
        east=pl.coalesce(sign * minutes, pl.when(pl.col("utc").is_not_null()).then(0)),
    )
    refuse_first(clock["wall"].is_null() | (clock["east"].abs() >= 24 * 60), text, UNREADABLE)
    zoned = clock["east"].is_not_null()
    mixed = "{} and the first row differ in having a time zone. Give every row one, or none."
    refuse_first(zoned != zoned[0], text, mixed)
    within = (clock["wall"] - clock["east"].fill_null(0) * 60 * 10**9).to_numpy()
    within = within.view("timedelta64[ns]")
    if np.abs(days).max() > 106_000:  # nanoseconds reach only from 1678 to 2262
        within = within.astype("timedelta64[us]")
    dates = days.view("datetime64[D]") + within
    if not zoned[0]:
        return dates, None
    return dates, zone_of(dates, clock["east"].to_numpy())
