"""Which column holds the times, and times that may not be what they seem."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from hawkeskit.arrays import Array, Ints
from hawkeskit.data.assembly import Columns
from hawkeskit.errors import InputError, RowError, listing
from hawkeskit.reading.layout import TIME_NAMES, simplified
from hawkeskit.reading.table import Source
from hawkeskit.reading.times import Spelling, read_times

_SAMPLE = 200
_CALENDAR = (
    {"year", "yr", "yyyy"},
    {"month", "mon", "mo", "mm"},
    {"day", "dy", "dd", "date", "doy"},
)


def _sample_times(source: Source, at: int, spelling: Spelling | None = None) -> Array | None:
    """A column's first values as times, or None if they are none."""
    sample = source.only(source.column(at).head(_SAMPLE).is_not_null().arg_true().to_numpy())
    sample.decimal = source.decimal or "."
    for order in ("dmy", "mdy", "ymd") if sample.size else ():
        try:
            return read_times(sample, [at], (spelling or Spelling())._replace(date_order=order))[0]
        except InputError:
            continue
    return None


def guess_time_column(source: Source, taken: Sequence[int], spelling: Spelling) -> int:
    """The one column that can be meant as the time."""
    free = [at for at in range(source.own) if at not in taken]
    named = [at for at in free if simplified(source.names[at]) in TIME_NAMES]
    candidates = named or free
    if len(candidates) > 1 and not named:
        found = {at: _sample_times(source, at, spelling) for at in free}
        samples = {at: times for at, times in found.items() if times is not None}
        candidates = [at for at, times in samples.items() if times.dtype.kind in "mM"]
        # Numbers are the time only if no other column has a clock that could not be read.
        if not candidates and not any(_has_clock(source.column(at)) for at in free):
            candidates = [at for at, times in samples.items() if _could_be_times(times)]
    if len(candidates) == 1:
        return candidates[0]
    names = listing([source.names[at] for at in candidates] or source.names[: source.own])
    raise InputError(f"Cannot tell which column holds the times. Give time (--time): {names}.")


def _has_clock(column: pl.Series) -> bool:
    return column.dtype == pl.String and bool(column.head(5).str.contains(r"\d:\d\d:\d\d").all())


def _could_be_times(values: Array) -> bool:
    """They do not count the rows, and are not a few codes in no order."""
    steps = np.diff(values.astype(np.float64))
    counts_rows = values.dtype.kind == "i" and values.size > 9 and bool((steps == 1).all())
    in_order = min((steps > 0).sum(), (steps < 0).sum()) <= steps.size / 10
    return not counts_rows and bool(in_order or 2 * np.unique(values).size > values.size)


def date_columns(source: Source, columns: Sequence[int]) -> list[list[int]]:
    """The groups of these columns that could each say on which day a row falls."""
    samples = {at: _sample_times(source, at) for at in columns}
    whole = [[at] for at, times in samples.items() if times is not None and times.dtype.kind == "M"]
    fields = [at for names in _CALENDAR for at in columns if simplified(source.names[at]) in names]
    return [*whole, fields]


def _several_dates(source: Source, columns: Sequence[int]) -> list[int]:
    groups = date_columns(source, columns)
    return next((g for g in groups if any(source.column(at).n_unique() > 1 for at in g)), [])


def several_days(days: Sequence[str], time: str, advice: str = "") -> InputError:
    return InputError(
        f"{time!r} holds times of day, and there are several dates in {listing(days)}. "
        f"Give them all (--time '{','.join([*days, time])}'){advice}, or the dates as sequence."
    )


def require_single_day(source: Source, time: int, times: Array, labelled: Sequence[int]) -> None:
    """Times of day from several days would be laid over each other. Numbers are times of day if
    they start again in the folder of each date. The `labelled` columns tell rows apart anyway."""
    clock = times.dtype.kind == "m"
    others = range(0 if clock else source.own, len(source.names))
    days = _several_dates(source, [at for at in others if at not in (time, *source.constants)])
    if not days or set(days) <= set(labelled):
        return
    if not clock:
        keys = pl.DataFrame({str(at): source.column(at) for at in days}).hash_rows()
        spans = (
            pl.DataFrame({"day": keys, "time": times})
            .group_by("day")
            .agg(low=pl.col("time").min(), high=pl.col("time").max())
            .sort("low")
        )
        if (spans["low"][1:] >= spans["high"][:-1]).all():
            return
    unit = "" if clock else " with the time's time_unit (--time-unit)"
    raise several_days([source.names[at] for at in days], source.names[time], unit)


def days_beside(source: Source, time: Sequence[int], spelling: Spelling) -> list[int]:
    """If the first rows hold times of day, the columns that say on which day they fall."""
    times = _sample_times(source, time[0], spelling) if len(time) == 1 else None
    if times is None or times.dtype.kind != "m":
        return []
    others = [at for at in range(len(source.names)) if at not in time]
    return list(dict.fromkeys(at for group in date_columns(source, others) for at in group))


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


def require_no_packed_clock(times: Ints) -> None:
    """Whole numbers whose digits always spell a time of day are hardly that by chance."""
    sample = times[:: times.size // 2000 + 1]
    for digits in (0, 3, 6):
        clocks = np.unique(sample // 10**digits)
        minutes, seconds = np.divmod(clocks, 100)
        varied = (
            clocks.size >= 20 and np.unique(seconds).size >= 10 and np.unique(minutes).size >= 3
        )
        valid = clocks[0] >= 0 and 10_000 <= clocks[-1] < 240_000
        if varied and valid and seconds.max() < 60 and (minutes % 100).max() < 60:
            layout = "%H%M%S" + "%f" * bool(digits)
            raise RowError(
                0,
                f"{times[0]} and the other times look like hours, minutes and seconds. Give "
                f"time_format (--time-format) as '{layout}', after any column of dates and its "
                "format; or the numbers' time_unit (--time-unit).",
            )


def require_no_packed_periods(times: Ints) -> None:
    """Months or weeks such as 202012 and 202101 are neighbours."""
    years, periods = np.divmod(np.unique(times), 100)
    if 1800 <= years[0] < years[-1] <= 2100 and 1 <= periods.min() <= periods.max() <= 53:
        raise RowError(
            0,
            f"{times[0]} and the other times look like years with months or weeks. Give "
            "time_format (--time-format) as '%Y%m' or '%G%V', or the numbers' time_unit "
            "(--time-unit).",
        )


def require_one_epoch(times: Array, first: Any) -> None:
    """Epochs that change their unit, as some exchanges' did, jump a thousandfold."""
    if times.dtype.kind not in "iuf" or not times.size or first < 3e8:
        return
    low, high = float(np.minimum(times.min(), first)), float(np.maximum(times.max(), first))
    if not 3e8 <= low < high / 300 < np.inf or ((times > 10 * low) & (times < 100 * low)).any():
        return
    row = int(((times > 10 * low) != (first > 10 * low)).argmax())
    raise RowError(
        row,
        f"the time {times[row]:.0f} is about {high / low:,.0f} times "
        f"{'larger' if times[row] > first else 'smaller'} than the first, {first:.0f}, so the "
        f"epochs change their unit. Convert them to one, or keep one kind with where (--where).",
    )


def require_no_counts(source: Source, columns: Columns, used: Sequence[int]) -> None:
    """One row for each period, of each type and sequence, is a table of counts."""
    times, own = columns.times[:10_000], columns.types[0][:10_000].astype(np.int64)
    if columns.sequences is not None:
        own += len(columns.types[1]) * columns.sequences[0][:10_000].astype(np.int64)
    ticks = times.astype(np.float64 if times.dtype.kind == "f" else np.int64)
    order = np.lexsort((ticks, own))
    steps = np.diff(ticks[order])[np.diff(own[order]) == 0]
    if steps.size < 7 or not steps.all():
        return
    # Months differ by a tenth, and working days skip the weekend.
    even = np.mean(steps <= steps.min() * (1.12 if times.dtype.kind == "M" else 1 + 1e-6))
    if even < (1 if steps.size < 20 else 0.75):
        return
    free = (at for at in range(source.own) if at not in used)
    samples = ((at, _sample_times(source, at)) for at in free)
    if numeric := [
        source.names[at]
        for at, v in samples
        if v is not None and v.dtype.kind in "iuf" and not (v.size > 2 and (np.diff(v) == 1).all())
    ]:
        raise InputError(
            "The times are evenly spaced, one to a row, as in a table of counts. Give the column "
            f"of counts with count (--count): {listing(numeric)}. If each row is one event, give "
            "count=False (--no-count)."
        )
