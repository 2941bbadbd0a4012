"""Lengths of time as people choose and say them."""

import math

from hawkeskit.data.clock import NANOSECONDS, Clock
from hawkeskit.tables import roughly

_ROUND = {
    "s": (1, 2, 5, 10, 15, 30),
    "min": (1, 2, 5, 10, 15, 30),
    "h": (1, 2, 3, 6, 12),
    "d": (1, 2, 7, 14, 30, 90),
}
# A rate is per the largest unit that a span holds this often.
_HELD = 10


def _round_number(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= value * (1 - 1e-9))


def round_span(clock: Clock, span: float) -> float:
    """The least round length that is not shorter, such as 15 minutes or 7 days."""
    if clock.unit is None:
        return _round_number(span)
    unit, year = NANOSECONDS[clock.unit], NANOSECONDS["y"]
    nanoseconds = span * unit * (1 - 1e-9)
    if nanoseconds < NANOSECONDS["s"]:
        return _round_number(nanoseconds) / unit
    lengths = (step * NANOSECONDS[name] for name, steps in _ROUND.items() for step in steps)
    years = year * _round_number(max(nanoseconds / year, 1.0))
    return next((length for length in lengths if length >= nanoseconds), years) / unit


def rate_unit(clock: Clock, span: float) -> tuple[str, float]:
    """The unit for rates over this span, and its length. Dates are counted in seconds only for
    want of a unit, so they get one that suits them."""
    if not (clock.dated and clock.unit == "s"):
        return clock.unit or "unit of time", 1.0
    seconds = {name: NANOSECONDS[name] / NANOSECONDS["s"] for name in (*_ROUND, "y")}
    name = next((own for own in reversed(seconds) if _HELD * seconds[own] <= span), "s")
    return name, seconds[name]


def spoken(clock: Clock, span: float) -> str:
    """To two digits."""
    number, _, unit = clock.length(span).partition(" ")
    return f"{roughly(float(number))} {unit or 'units of time'}"
