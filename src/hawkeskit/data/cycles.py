"""Times that recur: the same hour of each day, or day of each week, on the local clock."""

import numpy as np
lazy import pandas as pd

from hawkeskit.arrays import Floats
from hawkeskit.data.clock import NANOSECONDS, Clock
from hawkeskit.data.zones import zone_info
from hawkeskit.errors import InputError

MAX_RECURRENCES = 50_000_000


def recurrences(clock: Clock, period: float, phases: Floats, low: float, high: float) -> Floats:
    """When each phase comes round, shape (cycles, phases), from before `low` to after `high`.

    With dates, phase 0 is local midnight, and Monday's if the period is whole weeks.
    """
    if (count := (high - low) / period * phases.size) > MAX_RECURRENCES:
        raise InputError(
            f"A period of {clock.length(period)} cuts the window into {count:.2g} pieces, and "
            f"the limit is {MAX_RECURRENCES:,}. Check the period and its unit."
        )
    zero, local = 0.0, False
    if isinstance(clock.origin, int):
        zero = -float(clock.origin % period if period % 1 else clock.origin % int(period))
    elif clock.origin is not None:
        unit = NANOSECONDS[str(clock.unit)]
        length = max(round(period * unit), 1)
        since = int(clock.origin.astype("datetime64[us]").astype(np.int64)) * 1000
        monday = 4 * NANOSECONDS["d"] * (length % NANOSECONDS["w"] == 0)
        zero = -((since - monday) % length) / unit
        local = clock.zone not in (None, "UTC") and length > NANOSECONDS["h"]
    spare = 1 + local * np.ceil(clock.span("a day", "1d") / period if local else 0)
    cycles = np.arange((low - zero) // period - spare, (high - zero) // period + spare + 1)
    times = zero + cycles[:, None] * period + phases
    return _from_wall_clock(clock, times) if local else times


def _from_wall_clock(clock: Clock, times: Floats) -> Floats:

    wall = pd.DatetimeIndex(clock.readings(times.ravel()))
    zoned = wall.tz_localize(
        zone_info(str(clock.zone)), ambiguous=np.ones(times.size, bool), nonexistent="shift_forward"
    )
    return clock.offsets(zoned.tz_convert(None).to_numpy()).reshape(times.shape)
