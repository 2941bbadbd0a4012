"""Forecasts of the past, beside what happened."""

from collections.abc import Callable

import numpy as np

from hawkeskit.analysis.forecast import Forecast, count_range
from hawkeskit.arrays import whole
from hawkeskit.data.events import Events
from hawkeskit.data.labels import named
from hawkeskit.errors import InputError
from hawkeskit.memory import require_memory
from hawkeskit.simulation.methods import Seed, seed_number
from hawkeskit.tables import Table
from hawkeskit.work import announce

_MAX_WINDOWS = 100_000


def backtest(
    forecast_at: Callable[[float, np.random.Generator], Forecast],
    events: Events,
    horizon: float,
    windows: int,
    level: float,
    seed: Seed,
) -> Table:
    """Forecasts for the last windows of one sequence, each from the events before it."""
    count = min(whole("windows", windows), int(min(events.duration / horizon + 1e-9, 1e18)))
    if count < 1:
        raise InputError("The horizon is longer than the events' window. Shorten it.")
    if count > _MAX_WINDOWS:
        raise InputError(f"A backtest takes at most {_MAX_WINDOWS:,} windows, not {count:,}.")
    require_memory(64 * count * events.n_types, "The backtest's table", "Use fewer windows.")
    starts = events.end - horizon * np.arange(count, 0, -1)
    rng = np.random.default_rng(seed_number(seed))
    # A window that a gap cuts into has no count to compare with.
    clear = np.searchsorted(events.gaps[:, 1], starts, "right") == np.searchsorted(
        events.gaps[:, 0], starts + horizon
    )
    starts = starts[clear]
    count = int(clear.sum())
    parts = []
    if not count:
        raise InputError("Every window of the backtest meets a gap. Shorten the horizon.")
    for done, start in enumerate(starts):
        announce("Backtest", done / count)
        ahead = forecast_at(start, rng)
        inside = slice(*np.searchsorted(events.times, [start, start + horizon], "right"))
        lower, _, upper = count_range(ahead.counts, level)
        parts.append(
            (np.bincount(events.types[inside], minlength=events.n_types), ahead.mean, lower, upper)
        )
    observed, mean, lower, upper = (np.concatenate(column) for column in zip(*parts, strict=True))
    covered = (lower <= observed) & (observed <= upper)
    shown = np.array([events.clock.show(start) for start in starts], dtype=object)
    columns = {
        "start": np.repeat(shown, events.n_types),
        "type": named(events.labels, np.tile(np.arange(events.n_types), count)),
        "observed": observed,
        "mean": mean,
        "lower": lower,
        "upper": upper,
        "covered": covered,
    }
    title = f"Backtest: the {level:.0%} ranges hold {covered.mean():.0%} of the counts"
    if skipped := clear.size - count:
        title += f"; {skipped} windows that meet a gap are left out"
    return Table(columns, title, 60)
