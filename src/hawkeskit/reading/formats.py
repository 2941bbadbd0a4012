"""Times whose spelling the user has stated: by a format, a year, or a column for each field."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.spelling import full_years, refuse_first, to_dates
from hawkeskit.data.zones import zone_of
from hawkeskit.errors import InputError, RowError

Parser = Callable[[pl.Series], tuple[Array, str | None]]

_WIDTHS = {
    "%Y": 4,
    "%y": 2,
    "%m": 2,
    "%d": 2,
    "%j": 3,
    "%H": 2,
    "%M": 2,
    "%S": 2,
    "%3f": 3,
    "%6f": 6,
    "%9f": 9,
}
_DIRECTIVE = re.compile(r"%[-_0.:#]*\d?[a-zA-Z%+]")
_YEARS, _DAYS = set("YyGgFDxcs+v"), set("mbBhdej")
# Nanoseconds reach from 1678 to 2262.
_NANOSECOND_DAYS = 106_000
# A leap year, in which every date exists.
_ANY_YEAR = 2000


def _letters(layout: str) -> set[str]:
    return {directive[-1] for directive in _DIRECTIVE.findall(layout)}


def lacks_year(layout: str) -> bool:
    return bool(_letters(layout) & _DAYS and not _letters(layout) & _YEARS)


def zero_padded(text: pl.Series, layout: str) -> pl.Series:
    """Digits that were held as a number have lost their leading zeros."""
    directives = _DIRECTIVE.findall(layout)
    if "".join(directives) != layout or not all(d in _WIDTHS or d == "%f" for d in directives):
        return text
    width = sum(_WIDTHS.get(directive, 0) for directive in directives)
    if "%f" in directives:  # which has 3, 6 or 9 digits
        width += -(-max(int(text.str.len_bytes().max() or 0) - width, 1) // 3) * 3  # type: ignore[arg-type]
    return text.str.zfill(width)


def _parsed(text: pl.Series, layout: str) -> pl.Series:
    """Python's %f is a fraction of any length, where Polars' counts nanoseconds."""
    layout = layout.replace(".%f", "%.f")
    if ",%f" in layout:
        text, layout = text.str.replace(r"(:\d\d),(\d)", "$1.$2"), layout.replace(",%f", "%.f")
    if _letters(layout) & set("HIkl") and not _letters(layout) & set("MRTr"):
        text = text + " 00"
        layout = f"{layout} %M"
    if _letters(layout) & set("VUW") and not _letters(layout) & set("aAuwdej"):
        text = text + (" 7" if "U" in _letters(layout) else " 1")  # the week's first day
        layout = f"{layout} %u"
    layouts = dict.fromkeys(layout.replace("%f", f"%{digits}f") for digits in (3, 6, 9))
    try:
        layout = min(layouts, key=lambda one: to_dates(text.head(100), one, "us").null_count())
        dates = to_dates(text, layout, "us")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"time_format cannot be used. {str(error).splitlines()[0]}") from None
    reach = dates.to_physical().abs().max() or 0
    fine = "f" in _letters(layout) and reach < _NANOSECOND_DAYS * 86_400 * 10**6  # type: ignore[operator]
    return to_dates(text, layout, "ns") if fine else dates


def by_format(text: pl.Series, layout: str) -> tuple[Array, str | None]:
    """Dates with their zone, or times of day."""
    letters = _letters(layout)
    given = text
    if "Z" in letters and not text.str.contains(r"UTC|GMT|Z\b").all():
        raise InputError(
            "The names of time zones are not unique. Write the name in time_format in place "
            "of %Z, and give zone (--zone)."
        )
    if not (dated := letters & (_YEARS | _DAYS)):
        text = "1970 1 1 " + text
        layout = f"%Y %m %d {layout}"
    dates = _parsed(text, layout)
    refuse_first(dates.is_null(), given, "{} does not follow time_format. Correct one of them.")
    if dated and "Y" in letters and (dates.dt.year() < 100).all():
        raise RowError(0, f"the year in {given[0]!r} has two digits, so write %y in time_format.")
    if "y" in letters:
        dates = dates.dt.replace(year=full_years(dates.dt.year() % 100, given))
    values = dates.to_numpy()
    if not dated:
        return values - np.datetime64(0, "s"), None
    if "z" not in letters:
        return values, "UTC" if letters & set("Zs+") else None
    offsets = text.str.extract_groups(r".*([-+])(\d\d):?(\d\d)?(?:\D*|\s\d{4})$").struct.unnest()
    hours, minutes = (offsets[name].cast(pl.Int64).fill_null(0).to_numpy() for name in "23")
    west = (offsets["1"] == "-").fill_null(False).to_numpy()
    return values, zone_of(values, np.where(west, -1, 1) * (60 * hours + minutes))


def in_years(text: pl.Series, year: int, parse: Parser, files: Ints) -> tuple[Array, str | None]:
    """`year` is the first row's. A log that is in order passes New Year where December meets
    January. `parse` reads text that begins with a year. Further `files` begin at these rows."""
    dates, _ = parse(f"{_ANY_YEAR} " + text)
    days = (dates - dates[0]) / np.timedelta64(1, "D")
    steps = np.diff(days)
    direction = 1 if np.count_nonzero(steps >= 0) >= np.count_nonzero(steps <= 0) else -1
    if (leaps := files[direction * steps[files - 1] > 180]).size:
        problem = (
            "this file begins over half a year after the one before, or else in the year before. "
            "List the files from the oldest on, or read each with its own year."
        )
        raise RowError(int(leaps[0]), problem)
    turns = direction * steps < -180
    if turns.any() and np.count_nonzero(direction * steps < -1) > turns.sum():
        turns[:] = False  # the rows are in no order, so all are of one year
    years = np.append(0, np.cumsum(turns))
    if (direction * days[years > 0] > 0).any():
        problem = (
            "the dates start again, and may be of this year or the next. "
            "Read each part with its own year."
        )
        raise RowError(int(turns.argmax()) + 1, problem)
    return parse(pl.Series(year + direction * years).cast(pl.String).str.zfill(4) + " " + text)


def from_calendar(year: Floats, month: Floats, day: Floats) -> Array:
    """Dates from three columns of numbers."""
    broken = np.any([part % 1 != 0 for part in (year, month, day)], axis=0) | (np.abs(year) > 9999)
    firsts = np.where(broken | (month < 1) | (month > 12), np.nan, 12 * (year - 1970) + month - 1)
    months = np.nan_to_num(firsts).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + np.where(broken, 0, np.clip(day, 0, 32) - 1).astype(
        int
    )
    if (wrong := np.isnan(firsts) | (dates.astype("datetime64[M]") != months)).any():
        row = int(wrong.argmax())
        named = "-".join(f"{part[row]:g}" for part in (year, month, day))
        raise RowError(
            row, f"there is no date {named}. Correct it, or leave it out with where (--where)."
        )
    return dates


def with_clock(dates: Array, seconds: Floats) -> Array:
    """So many seconds after each date."""
    days = np.abs(dates.astype("datetime64[D]").astype(np.int64))
    unit, scale = ("ns", 1e9) if days.max(initial=0) < _NANOSECOND_DAYS else ("us", 1e6)
    return dates.astype(f"datetime64[{unit}]") + np.rint(seconds * scale).astype(
        f"timedelta64[{unit}]"
    )
