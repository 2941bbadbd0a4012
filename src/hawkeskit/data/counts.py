"""Rows that each stand for a number of events within a period."""

from typing import Any

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.assembly import COLUMNS, take, time_order
from hawkeskit.data.gaps import with_daily
from hawkeskit.errors import RowError
from hawkeskit.memory import require_memory

# Months, and days on which the clocks change, differ by less than this ratio.
_ALIKE = 1.15
# Events keep this share of a period from its edges, so that rounding leaves them in it.
_MARGIN = 1e-4


def require_counts(counts: Floats) -> Ints:
    if (wrong := (counts < 0) | (counts % 1 != 0)).any():
        row = int(wrong.argmax())
        raise RowError(
            row, f"the count {counts[row]:g} is not a whole number, 0 or more. Correct it."
        )
    require_memory(100 * counts.sum(), f"{counts.sum():,.0f} events", "Check the column of counts.")
    return counts.astype(np.int64)


def calendar_months(dates: Array) -> tuple[Array, Array] | None:
    """If these are all the first days of months, quarters or years, or all the last: the start of
    each one's period, and every edge between periods."""
    if dates.dtype.kind != "M":
        return None
    for day in (0, 1):
        shifted = dates + np.timedelta64(day, "D")
        months = shifted.astype("datetime64[M]")
        step = int(np.gcd.reduce(np.diff(np.unique(months)).astype(np.int64)))
        if step and (months == shifted).all():
            period = np.timedelta64(step, "M")
            months = months - day * period
            edges = np.arange(months.min(), months.max() + 2 * period, period)
            return months.astype(dates.dtype), edges.astype(dates.dtype)
    return None


def _periods(times: Floats, edges: Floats) -> tuple[Floats, float | None]:
    """How long each row lasts, and the one length if all are equal. Rows on no schedule last for
    no time, and their events are tied."""
    stamps = np.union1d(times, edges)
    places = np.searchsorted(stamps, times)
    steps = np.diff(stamps)
    near = steps <= _ALIKE * steps.min(initial=np.inf)
    if not steps.size or near.mean() < 0.5:
        return np.zeros(times.size), None
    usual = float(np.median(steps[near]))
    # A row that is missing had no events.
    lengths = np.append(np.where(near, steps, usual), usual)
    ticks = (stamps - stamps[0]) / usual
    return lengths[places], usual if np.abs(ticks - np.rint(ticks)).max() < _MARGIN / 2 else None


def with_counts(fields: dict[str, Any], counts: Ints, edges: Floats) -> dict[str, Any]:
    """From the attributes of `Events` with one for each row, to those of the rows' events. Each
    is put at random within its row's period, in the same way each time. Periods also begin at the
    `edges`."""
    times, bounds = fields["times"], fields["bounds"]
    lengths, tick = _periods(times, edges)
    rows = np.repeat(np.arange(times.size), counts)
    columns = take({name: fields[name] for name in COLUMNS}, rows)
    columns["times"] += lengths[rows] * np.random.default_rng(0).uniform(
        _MARGIN, 1 - _MARGIN, rows.size
    )
    sizes = np.diff(np.append(0, np.cumsum(counts))[bounds])
    order = time_order(columns["times"], columns["types"], np.repeat(np.arange(sizes.size), sizes))
    # A window takes in the whole of its last period.
    filled, ends = np.diff(bounds) > 0, fields["ends"].copy()
    lasts = bounds[1:][filled] - 1
    ends[filled] = np.maximum(ends[filled], times[lasts] + lengths[lasts])
    gaps = with_daily(
        fields["gaps"], fields["daily_gaps"], fields["clock"], fields["starts"].min(), ends.max()
    )
    return (
        fields
        | (columns if order is None else take(columns, order))
        | {
            "bounds": np.append(0, np.cumsum(sizes)),
            "ends": ends,
            "gaps": gaps,
            "guessed": () if lengths.any() else fields["guessed"],
            "periods": None if tick is None else (float(times.min()), tick),
        }
    )
