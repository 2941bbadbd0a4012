"""The resolution of the clock that stamped events."""

import numpy as np

from hawkeskit.arrays import Array
from hawkeskit.data.events import Events


def find_tick(events: Events) -> float | None:
    """The greatest step of which nearly all gaps are multiples; or the least interval, if many are
    about that, as with a clock that is polled. None where the times show no tick."""
    count = min(events.times.size, 1 << 20)
    gaps = np.delete(np.diff(events.times[:count]), events.bounds[1:-1][_inner(events, count)] - 1)
    gaps = np.sort(gaps[gaps > 0])
    if not gaps.size:
        return None
    noise = 4 * np.spacing(np.abs(events.times[:count]).max())
    # A few stray rows on a finer clock must not set the tick.
    for least in np.unique(gaps[[0, gaps.size // 200]])[::-1]:
        near = gaps[: max(np.searchsorted(gaps, 50 * least), min(gaps.size, 20))]
        near = near[:: near.size // 2000 + 1]
        for parts in range(1, 101):
            steps = np.rint(near / (least / parts))
            slack = noise * (1 + near / least) + 1e-6 * least / parts
            fits = np.abs(near - steps * (least / parts)) <= slack
            if fits.mean() >= 0.99 and noise < 0.1 * least / parts:
                tick = near[fits].sum() / steps[fits].sum()
                short = float(f"{tick:.6g}" if noise < 1e-7 * tick else f"{tick:.2g}")
                return (
                    short
                    if abs(short - tick) <= noise / steps[fits].mean() + 1e-9 * tick
                    else float(tick)
                )
    polled = np.searchsorted(gaps, 1.5 * gaps[0]) >= max(0.02 * gaps.size, 8)
    return float(gaps[0]) if polled else None


def _inner(events: Events, count: int) -> Array:
    return (events.bounds[1:-1] > 0) & (events.bounds[1:-1] < count)


def on_ticks(events: Events, known: Events, tick: float) -> Array:
    """Whether each type's events fall on the ticks of the `known` ones."""
    filled = np.diff(known.bounds) > 0
    origins = np.full(filled.size, np.nan)
    origins[filled] = known.times[known.bounds[:-1][filled]]
    steps = (events.times - origins[events.sequences]) / tick
    astray = np.bincount(events.types, np.abs(steps - np.rint(steps)) > 0.01, events.n_types)
    return astray <= 0.01 * np.bincount(events.types, minlength=events.n_types)
