"""Time zones: by name, from a column's offsets, and for dates that have none."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
lazy import pandas as pd

from hawkeskit.arrays import Array, Ints
from hawkeskit.errors import InputError, RowError

# Tried first, so that of zones with the same rules a well-known one is named.
_USUAL = (
    "America/New_York America/Chicago America/Denver America/Los_Angeles America/Anchorage "
    "Europe/London Europe/Paris Europe/Athens Australia/Sydney Pacific/Auckland "
    "America/Halifax America/Mexico_City America/Santiago America/Sao_Paulo Asia/Jerusalem"
)


def zone_info(zone: str) -> tzinfo:
    """A time zone from its name or its offset, such as +01:00."""
    try:
        if zone[:1] in "+-":
            return datetime.strptime(zone, "%z").tzinfo or UTC
        return UTC if zone == "UTC" else ZoneInfo(zone)
    except KeyError, ValueError, OSError:
        raise InputError(f"Unknown time zone {zone!r}. Use a name such as Europe/Paris.") from None


def zone_name(zone: tzinfo) -> str:
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    if (file := getattr(zone, "_filename", None)) is not None:  # dateutil's
        return str(file).rpartition("zoneinfo/")[2]
    return datetime(2000, 1, 1, tzinfo=zone).isoformat()[19:] if zone.utcoffset(None) else "UTC"


def zone_of(moments: Array, east: Ints) -> str:
    """A zone whose clocks were `east` minutes ahead at these moments of UTC. Where there is none,
    the rows come from several places, and it is UTC."""
    if (east == (first := int(east[0]))).all():
        return (
            f"{'-' if first < 0 else '+'}{abs(first) // 60:02}:{abs(first) % 60:02}"
            if first
            else "UTC"
        )
    order = np.argsort(moments, kind="stable")
    changes = np.flatnonzero(np.diff(east[order]))[:500]
    telling = order[
        np.concatenate([changes, changes + 1, np.linspace(0, east.size - 1, 200, dtype=int)])
    ]
    seconds, ahead = moments[telling].astype("datetime64[s]").astype(np.int64), 60 * east[telling]

    def fits(zone: tzinfo) -> bool:
        clocks = (datetime.fromtimestamp(second, zone).utcoffset() for second in seconds.tolist())
        return all(
            own is not None and own.total_seconds() == wanted
            for own, wanted in zip(clocks, ahead, strict=True)
        )

    known = available_timezones()
    names = [name for name in _USUAL.split() if name in known] + sorted(known)
    return next((name for name in names if fits(ZoneInfo(name))), "UTC")


def in_zone(times: Array, own: str | None, zone: str | None) -> tuple[Array, str | None]:
    """Times from `as_times`, placed in the zone that the user names. Dates that have none of
    their `own` are readings of its clocks."""
    if zone is None:
        return times, own
    local = zone_info(str(zone))
    if times.dtype.kind != "M" or own is not None:
        return times, str(zone)

    wall = pd.DatetimeIndex(times)
    first, second = (
        wall.tz_localize(local, ambiguous=np.full(wall.size, early), nonexistent="NaT")
        .tz_convert(None)
        .to_numpy()
        for early in (True, False)
    )
    unclear, placed = np.isnat(first) & ~np.isnat(times), first.copy()
    twice = np.flatnonzero((first != second) & ~np.isnat(first))
    # The order of the rows tells the two rounds of a repeated hour apart, by one clear step back.
    twice = twice if times.size and times[0] <= times[-1] else twice[::-1]
    days = times[twice].astype("datetime64[D]")
    for rows in (twice[days == day] for day in np.unique(days)):
        steps = np.diff(times[rows]) / np.timedelta64(1, "s")
        if np.count_nonzero(steps < 0) == 1 and steps.min() < -60:
            later = rows[steps.argmin() + 1 :]
            placed[later] = second[later]
        else:
            unclear[rows] = True
    if unclear.any():
        row = int(unclear.argmax())
        problem = f"{wall[row]} came twice or never in {zone}, as the clocks changed."
        raise RowError(row, f"{problem} Write the times with their offsets.")
    return placed, str(zone)
