"""The user's clock: units, an origin, and the way between dates and float64 times."""

import re
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa

from hawkeskit.arrays import Array, Floats
from hawkeskit.data.zones import zone_info, zone_name
from hawkeskit.errors import InputError, RowError
lazy from hawkeskit.data.spelling import parse_times

_SECOND = 10**9
NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "ms": 10**6,
    "s": _SECOND,
    "min": 60 * _SECOND,
    "h": 3600 * _SECOND,
    "d": 86400 * _SECOND,
    "w": 7 * 86400 * _SECOND,
    "y": 31_557_600 * _SECOND,
}
_SPELLINGS = {
    "nanosecond": "ns", "microsecond": "us", "µs": "us", "millisecond": "ms", "sec": "s",
    "second": "s", "m": "min", "minute": "min", "hr": "h", "hour": "h", "day": "d",
    "week": "w", "yr": "y", "year": "y",
}  # fmt: skip
_SPAN = re.compile(r"\s*([-+]?[\d.]+(?:e[-+]?\d+)?)\s*([a-zµ]+)\s*", re.IGNORECASE)
# Numbers with a stated unit that fall between 1980 and 2200 are read as time since 1970.
_EPOCH_RANGE_NS = (3.15e17, 7.3e18)


def unit_name(unit: str | None) -> str | None:
    """The short name of a time unit."""
    if unit is None:
        return None
    word = str(unit).strip().lower()
    for name in (word, _SPELLINGS.get(word), _SPELLINGS.get(word.removesuffix("s"))):
        if name in NANOSECONDS and unit != "M":
            return name
    raise InputError(f"Unknown time unit {unit!r}. Use one of {', '.join(NANOSECONDS)}.")


def as_times(values: Any) -> tuple[Array, str | None]:
    """Any column of times as numbers, timedelta64 or datetime64 (UTC if zoned), and its zone."""
    dtype = getattr(values, "dtype", None)
    if (zone := getattr(dtype, "tz", None)) is not None:
        utc = (values.dt if hasattr(values, "dt") else values).tz_convert(None)
        return np.asarray(utc), zone_name(zone)
    # Of Arrow, or of pandas backed by it.
    arrow = getattr(dtype, "pyarrow_dtype", None) or getattr(values, "type", None)
    if (zone := getattr(arrow, "tz", None)) is not None:
        return np.asarray(pa.array(values).cast(pa.timestamp(arrow.unit))), zone  # type: ignore[union-attr]
    if np.ma.is_masked(values):
        raise RowError(int(values.mask.argmax()), "the time is masked. Fill it in or drop the row.")
    array = np.atleast_1d(np.asarray(values))
    if array.dtype.kind in "iufmM":
        return array, getattr(dtype, "time_zone", None)
    items = array.ravel().tolist()
    if items and all(isinstance(item, timedelta) for item in items):
        return array.astype("timedelta64[ns]"), None

    parsed, zone = parse_times([None if item is None else str(item) for item in items])
    if items and (named := getattr(items[0], "tzinfo", None)) is not None:
        zone = zone_name(named)
    return parsed.reshape(array.shape), zone


def _is_span_text(when: Any) -> bool:
    return isinstance(when, str) and _SPAN.fullmatch(when) is not None


def require_finite(values: Array) -> None:
    """Refuse NaN, infinity and missing dates."""
    if not (fine := np.isfinite(values)).all():
        index = int(np.argmin(fine))
        raise RowError(index, f"the time is {values.flat[index]}. Correct it or drop the row.")


def _epoch_dates(values: Array, unit: str) -> Array:
    scale = NANOSECONDS[unit]
    if values.dtype.kind != "f":
        return (values.astype(np.int64) * scale).view("datetime64[ns]")
    whole = np.floor(values)
    part = np.rint((values - whole) * scale).astype(np.int64)
    return (whole.astype(np.int64) * scale + part).view("datetime64[ns]")


@dataclass(frozen=True)
class Clock:
    """What a float64 time means: `unit`s since `origin`.

    The origin is a date where the events have dates (in UTC if there is a `zone`), an integer
    where their numbers are too long for float64, and otherwise None. `time_unit` is the unit that
    the events' numbers were given in.
    """

    unit: str | None = None
    origin: np.datetime64 | int | None = None
    zone: str | None = None
    time_unit: str | None = field(default=None, compare=False)

    @classmethod
    def suited_to(
        cls, values: Array, zone: str | None, unit: str | None, time_unit: str | None
    ) -> Clock:
        """The clock that keeps every digit of these times, which are in `time_unit` if numbers."""
        unit = unit_name(unit) or time_unit
        clock = cls._of(values, zone, unit, time_unit)
        if zone is not None and not clock.dated:
            raise InputError("A time zone needs dates, or epochs with their time_unit. Drop zone.")
        return clock

    @classmethod
    def _of(cls, values: Array, zone: str | None, unit: str | None, time_unit: str | None) -> Clock:
        if values.dtype.kind == "m":
            return cls(unit or "s")
        if values.dtype.kind == "M":
            first = values.min() if values.size else np.datetime64(0, "s")
            if np.datetime_data(first.dtype)[0] in ("Y", "M", "W", "D", "h", "m"):
                first = first.astype("datetime64[s]")
            return cls(unit or "s", first, zone)
        if not values.size or (time_unit is None and values.dtype.kind == "f"):
            return cls(unit)
        low, high = values.min(), values.max()
        if time_unit is not None and time_unit != "y":
            low_ns, high_ns = (float(edge) * NANOSECONDS[time_unit] for edge in (low, high))
            if _EPOCH_RANGE_NS[0] < low_ns and high_ns < _EPOCH_RANGE_NS[1]:
                return cls(
                    unit, _epoch_dates(np.array([low]), time_unit)[0], zone or "UTC", time_unit
                )
        too_long = values.dtype.kind != "f" and high > 2**53 and low > 0.75 * high
        return cls(
            unit, int(low) if too_long and time_unit in (None, unit) else None, None, time_unit
        )

    @property
    def dated(self) -> bool:
        return isinstance(self.origin, np.datetime64)

    @property
    def _nanoseconds(self) -> int:
        if self.unit is None:
            raise InputError("These times have no unit. Give a plain number, or set their unit.")
        return NANOSECONDS[self.unit]

    def offsets(self, values: Array, time_unit: str | None = None) -> Floats:
        """Times from `as_times` as a new float64 array. The origin is subtracted in integers."""
        if values.dtype.kind == "m":
            return values / np.timedelta64(self._nanoseconds, "ns")
        if self.dated and time_unit is not None and values.dtype.kind != "M":
            values = _epoch_dates(values, time_unit)
        if values.dtype.kind == "M":
            return self._since_origin(values)
        if isinstance(self.origin, int):
            near = np.abs(values) > self.origin / 2  # the rest are offsets already
            exact = np.where(near, values, self.origin).astype(np.int64) - self.origin
            return np.where(near, exact, values).astype(np.float64)
        numbers = np.array(values, dtype=np.float64)
        if time_unit is not None and self.unit not in (None, time_unit):
            numbers *= NANOSECONDS[time_unit]
            numbers /= self._nanoseconds
        return numbers

    def _since_origin(self, dates: Array) -> Floats:
        if not isinstance(self.origin, np.datetime64):
            raise InputError("A date was given, but these times are plain numbers. Give a number.")
        if dates.dtype == self.origin.dtype and dates.size:
            ticks, origin = dates.view(np.int64), int(self.origin.astype(np.int64))
            if max(int(ticks.max()) - origin, origin - int(ticks.min())) < 2**63:
                tick = np.diff(np.arange(2).view(dates.dtype))[0] / np.timedelta64(1, "ns")
                since = np.subtract(ticks, origin, out=np.empty(dates.shape))
                since *= tick
                since /= self._nanoseconds
                return since
        # Seconds and their fractions apart: centuries of nanoseconds overflow int64.
        seconds, first = dates.astype("datetime64[s]"), self.origin.astype("datetime64[s]")
        one = np.timedelta64(1, "ns")
        fraction = (dates - seconds) / one - (self.origin - first) / one
        whole = (seconds - first).astype(np.int64) * float(_SECOND)
        return (whole + fraction) / self._nanoseconds

    def read(self, name: str, when: Any, time_unit: str | None = None) -> Floats:
        """Times as a user gives them: numbers, dates, or spans after the origin such as "7d"."""
        if _is_span_text(when):
            return np.array([self.span(name, when)])
        try:
            values, zone = as_times(when)
            require_finite(values)
        except RowError as error:
            raise InputError(f"{name}: {error.problem.partition('. ')[0]}.") from None
        return self.placed(values, zone, time_unit)

    def placed(self, values: Array, zone: str | None, time_unit: str | None) -> Floats:
        """As `offsets`, but dates that have no zone are readings of this clock."""
        if values.dtype.kind == "M" and zone is None and self.zone not in (None, "UTC"):
            values = values - self._utc_offsets(values)
        return self.offsets(values, time_unit)

    def one(self, name: str, when: Any, after: float = 0.0) -> float:
        """A single time, as in `read`. A span counts from `after`."""
        if _is_span_text(when) or isinstance(when, timedelta | np.timedelta64):
            return after + self.span(name, when)
        times = self.read(name, when)
        if times.size != 1:
            raise InputError(f"{name} has {times.size} values. Give one time.")
        return float(times.item())

    def _utc_offsets(self, wall: Array) -> Array:
        zone = zone_info(str(self.zone))
        moments = wall.astype("datetime64[us]").ravel().tolist()
        shifts = [moment.replace(tzinfo=zone).utcoffset() for moment in moments]
        return np.array(shifts, dtype="timedelta64[s]").reshape(wall.shape)

    def span(self, name: str, length: Any) -> float:
        """A length of time in this clock's unit, from a number, a timedelta or text like "7d"."""
        try:
            if isinstance(length, str) and (match := _SPAN.fullmatch(length)):
                nanoseconds = float(match[1]) * NANOSECONDS[str(unit_name(match[2]))]
                return nanoseconds / self._nanoseconds
            if isinstance(length, timedelta | np.timedelta64):
                return float(self.offsets(as_times(length)[0])[0])
            if not isinstance(length, date | np.datetime64):
                return float(length)
        except InputError as error:
            raise InputError(f"{name}={length!r}: {error}") from None
        except TypeError, ValueError, OverflowError:
            pass
        raise InputError(f"{name}={length!r} is not a span. Give a number or text such as '7d'.")

    def readings(self, times: Floats) -> Array:
        """Float64 times as the user's clock shows them: dates (UTC if zoned) or numbers."""
        if isinstance(self.origin, int):
            return self.origin + np.rint(times).astype(np.int64)
        if self.origin is None:
            return times
        nanoseconds = times * self._nanoseconds
        reach = np.abs(nanoseconds).max(initial=0.0)
        origin_ns = float(self.origin.astype("datetime64[s]").astype(np.int64)) * _SECOND
        if abs(origin_ns) + reach > 9e18:  # outside 1678 to 2262
            step = np.rint(nanoseconds / 1e6).astype("timedelta64[ms]")
            return self.origin.astype("datetime64[ms]") + step
        # Over long spans float64 holds less than a nanosecond; do not show its rounding.
        grain = 10 ** max(0, int(np.ceil(np.log10(max(reach, 1.0) * 1e-15))))
        steps = np.rint(nanoseconds / grain).astype(np.int64) * grain
        return self.origin + steps.astype("timedelta64[ns]")

    def stamps(self, times: Floats) -> Array:
        """`readings` for a user: if there is a zone, as pandas timestamps that carry it."""
        if self.zone is None:
            return self.readings(times)

        dates = pd.DatetimeIndex(self.readings(times), tz="UTC").tz_convert(zone_info(self.zone))
        return dates.to_numpy(object)

    def length(self, span: float) -> str:
        """A span as text, in the largest unit of which it holds at least one."""
        if self.unit is None:
            return f"{span:.4g}"
        nanoseconds = span * self._nanoseconds
        held = [name for name, size in NANOSECONDS.items() if size <= nanoseconds and name != "w"]
        name = held[-1] if held else "ns"
        return f"{nanoseconds / NANOSECONDS[name]:.4g} {name}"

    def show(self, time: float) -> str:
        """One time, as text in the user's clock."""
        reading = self.readings(np.array([time], dtype=np.float64))[0]
        if not self.dated:
            return f"{reading:.15g}" if self.origin is None else str(reading)
        whole, _, fraction = str(reading).partition(".")
        fraction = f".{fraction}".rstrip("0").rstrip(".")
        if self.zone is None or len(whole) != 19:
            return whole.replace("T", " ") + fraction
        moment = datetime.fromisoformat(whole).replace(tzinfo=UTC)
        text = moment.astimezone(zone_info(self.zone)).isoformat(" ")
        return text[:19] + fraction + text[19:]


def stated_clock(unit: str | None, origin: Any, zone: str | None) -> Clock:
    """A clock from a user's or a file's values, checked."""
    if zone is not None:
        zone_info(zone := str(zone))
    if origin is None or (type(origin) is int and 0 < origin < 2**63):
        return Clock(unit_name(unit), origin)
    try:
        # NumPy reads its own spelling, which model files use, without loading Polars.
        own = isinstance(origin, str) and re.fullmatch(r"\d{4}-\d\d-\d\d(T[\d:.]+)?", origin)
        values, found = as_times(np.datetime64(origin) if own else origin)
    except ValueError:
        values = np.empty(0)
    if values.dtype.kind != "M" or values.size != 1 or np.isnat(values[0]):
        raise InputError(f"origin is {origin!r}. It must be a date or a positive integer.")
    return Clock.suited_to(values, zone or found, unit, None)
