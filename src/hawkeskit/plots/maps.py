"""Plots over a region."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from hawkeskit.analysis.spatial.maps import Map
from hawkeskit.data.events import Events
from hawkeskit.data.region import Region
from hawkeskit.errors import InputError
from hawkeskit.fitting.result import Fit
from hawkeskit.plots.canvas import (
    COLOURS,
    add_legend,
    axes_of,
    is_narrow,
    leading,
    plain_log_labels,
    short_names,
)

_MOST_DOTS = 20_000
# A log scale shows at most this ratio of values.
_RANGE = 1e4


def _frame(ax: Axes, region: Region) -> None:
    for ring in region.rings:
        ax.plot(*ring.T, color=COLOURS[-1], linewidth=0.8)
    west, south, east, north = region.polygon.bounds
    margin = 0.02 * max(east - west, north - south)
    ax.set(xlim=(west - margin, east + margin), ylim=(south - margin, north + margin))
    ax.set_xlabel(region.surface.names[0])
    ax.set_ylabel(region.surface.names[1])
    ax.set_aspect(1 / np.cos(np.radians((south + north) / 2)) if region.lonlat else 1.0)
    ax.locator_params(nbins=3 if is_narrow(ax) else 5)


def _dots(events: Events, region: Region) -> tuple[slice, np.ndarray, np.ndarray]:
    """Which of the scored events are drawn, where, and how large."""
    if events.places is None:
        raise InputError("The events have no places. Read them with lonlat or place.")
    rows = slice(None, None, len(events) // _MOST_DOTS + 1)
    places = region.aligned(events.places[events.scored()][rows])
    sizes = np.full(len(places), float(np.clip(5000 / max(len(places), 1), 1.0, 12.0)))
    if events.marks is not None and len(places):
        marks = events.marks[events.scored()][rows]
        sizes += 60 * ((marks - marks.min()) / (np.ptp(marks) or 1.0)) ** 3
    return rows, places, sizes


def map(found: Map, ax: Axes | None = None, *, events: Events | None = None) -> Axes:
    """A forecast's, a background's or the residuals' map, under any `events`."""
    if not isinstance(found, Map):
        raise InputError("Give a map, such as forecast.map() or model.background_map().")
    ax, values, region = axes_of(ax), found.values, found.cells.region
    top = float(np.nanmax(np.abs(values))) or 1.0
    if np.nanmin(values) < 0:
        colours, norm = "RdBu_r", Normalize(-max(top, 4), max(top, 4))
    else:
        colours, norm = "YlOrRd", LogNorm(np.clip(np.nanmin(values), top / _RANGE, top / 10), top)
    shown = np.maximum(values, norm.vmin or 0.0)
    mesh = ax.pcolormesh(*found.edges, shown, cmap=colours, norm=norm, rasterized=True)
    bar = ax.figure.colorbar(mesh, ax=ax, label=next(iter(found.layers)), shrink=0.8)
    plain_log_labels(bar.ax.yaxis)
    if events is not None:
        _, places, sizes = _dots(events, region)
        ax.scatter(
            places[:, 0], places[:, 1], s=sizes, color=COLOURS[0], linewidths=0, rasterized=True
        )
    ax.set_title(found.title.replace("$", r"\$"), fontsize="small", wrap=True)
    _frame(ax, region)
    return ax


def places(source: Fit | Events, ax: Axes | None = None) -> Axes:
    """The events on a map, by type; or a fit's, by their chance of being background. Larger marks
    have larger dots, and of more than 20,000 events an even sample is drawn."""
    events: Any = source.events if isinstance(source, Fit) else source
    ax, (rows, where, sizes) = axes_of(ax), _dots(events, events.region)
    style: dict[str, Any] = {"linewidths": 0, "rasterized": True}
    if isinstance(source, Fit):
        chances = source.decluster(1).background[rows]
        dots = ax.scatter(
            where[:, 0], where[:, 1], s=sizes, c=chances, cmap="coolwarm_r", vmin=0, vmax=1, **style
        )
        ax.figure.colorbar(dots, ax=ax, label="chance of being background", shrink=0.8)
    else:
        types, shown = events.types[events.scored()][rows], leading(events.counts)
        each = [
            ax.scatter(
                where[types == i, 0],
                where[types == i, 1],
                s=sizes[types == i],
                color=colour,
                **style,
            )
            for i, colour in zip(shown, COLOURS, strict=False)
        ]
        add_legend(ax, each, short_names(events.labels, shown), events.n_types)
    _frame(ax, events.region)
    return ax
