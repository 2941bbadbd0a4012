"""What all plots share: axes, colours, names and legends."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import NullFormatter
lazy from matplotlib import pyplot

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.clock import Clock
from hawkeskit.data.zones import zone_info
from hawkeskit.tables import cell, shown_labels

COLOURS = ["#14307f", "#ef7d00", "#1b8a5a", "#b0328c", "#0e8fb3", "#7a5230", "#6b52c9", "#5c6470"]
LINES = 6
INHIBITION = "#c0392b"
_CUT = "\u2026"
# A figure under this width has its legend on top, in about this many characters a line.
_NARROW_INCHES, _NARROW_COLUMNS = 4.5, 50


def axes_of(ax: Axes | None) -> Axes:
    if ax is None:
        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


def _head(text: str, width: int) -> str:
    text = text[:width]
    while _width(text) > width:
        text = text[:-1]
    return text


def _shared(text: str, other: str) -> int:
    """The length of their common start."""
    return next((k for k, char in enumerate(text) if other[k : k + 1] != char), len(text))


def _shortened(text: str, width: int, others: list[str]) -> str:
    """Its start; and if another starts alike, the place where they part."""
    if _width(text) <= width:
        return text
    head = _head(text, width - 1)
    alike = [other for other in others if other != text and other.startswith(head)]
    if not alike:
        return head + _CUT
    parting = max(_shared(text, other) for other in alike)
    head = _head(text, width // 3) + _CUT
    room = width - _width(head) - 1
    ending = _head(text[::-1], room + 1)[::-1]
    if len(text) - len(ending) <= parting:
        return head + ending
    return head + _head(text[parting - 1 :], room) + _CUT


def short_names(labels: Sequence[Any], codes: Any, width: int = 22) -> list[str]:
    """These types' labels as short text, which keeps different ones apart."""
    texts = {code: cell(str(shown_labels(labels)[code])) for code in map(int, codes)}
    names = {code: _shortened(text, width, list(texts.values())) for code, text in texts.items()}
    if len(set(names.values())) < len(names):
        names = {code: f"{name} #{code + 1}" for code, name in names.items()}
    # Matplotlib would read dollars as mathematics.
    return [names[code].replace("$", r"\$") for code in map(int, codes)]


def is_narrow(ax: Axes) -> bool:
    return bool(ax.figure.bbox.width < _NARROW_INCHES * ax.figure.dpi)


def plain_log_labels(axis: Axis, spell: Callable[[float], str] = "{:g}".format) -> None:
    """Raised exponents are too small to read on a phone."""
    axis.set_major_formatter(lambda value, _: spell(value))
    axis.set_minor_formatter(NullFormatter())


def leading(sizes: Array, count: int = LINES) -> Ints:
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def add_legend(ax: Axes, lines: list[Any], names: list[str], total: int) -> None:
    if total <= 1:
        return
    title = f"{len(lines)} of {total:,}" if total > len(lines) else None
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    if is_narrow(ax):
        columns = max(_NARROW_COLUMNS // (max(map(_width, names), default=0) + 9), 1)
        place = {"loc": "lower center", "bbox_to_anchor": (0.45, 1), "ncols": columns}
    ax.legend(lines, names, title=title, frameon=False, fontsize="small", **place)


def time_axis(ax: Axes, clock: Clock, times: Floats) -> Array:
    if not clock.dated:
        ax.set_xlabel(f"time ({clock.unit})" if clock.unit else "time")
        ax.locator_params(axis="x", nbins=4 if is_narrow(ax) else "auto")
        return times
    zone = zone_info(clock.zone or "UTC")
    ax.set_xlabel(f"time ({clock.zone})" if clock.zone else "time", loc="left")
    few = {"minticks": 2, "maxticks": 6} if is_narrow(ax) else dict[str, Any]()
    ax.xaxis.set_major_locator(locator := AutoDateLocator(zone, **few))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))
    return clock.readings(times).astype("datetime64[us]")
