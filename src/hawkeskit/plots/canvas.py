"""What all plots share: axes, colours, names and legends."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
lazy from matplotlib import pyplot

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.clock import Clock
from hawkeskit.data.zones import zone_info
from hawkeskit.tables import cell

COLOURS = ["#14307f", "#ef7d00", "#1b8a5a", "#b0328c", "#0e8fb3", "#7a5230", "#6b52c9", "#5c6470"]
LINES = 6
INHIBITION = "#c0392b"


def axes_of(ax: Axes | None) -> Axes:
    if ax is None:
        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def short_name(label: Any) -> str:
    """A label as short text. Matplotlib would read dollars as mathematics."""
    text = cell(str(label))
    return (text if len(text) <= 22 else text[:21] + "\u2026").replace("$", r"\$")


def leading(sizes: Array, count: int = LINES) -> Ints:
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def add_legend(ax: Axes, lines: list[Any], names: list[str], total: int) -> None:
    if total > 1:
        title = f"{len(lines)} of {total:,}" if total > len(lines) else None
        ax.legend(
            lines,
            names,
            title=title,
            frameon=False,
            fontsize="small",
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )


def time_axis(ax: Axes, clock: Clock, times: Floats) -> Array:
    if not clock.dated:
        ax.set_xlabel(f"time ({clock.unit})" if clock.unit else "time")
        return times
    zone = zone_info(clock.zone or "UTC")
    ax.xaxis.set_major_locator(locator := AutoDateLocator(zone))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))
    return clock.readings(times).astype("datetime64[us]")
