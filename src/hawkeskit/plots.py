"""Matplotlib plots. Each takes `ax`, or makes one, and returns it.

What is drawn is bounded, whatever the data: long series are averaged in bins, and of many types
only the leading ones are shown.
"""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
lazy from matplotlib import pyplot

from hawkeskit.analysis.check import Check
from hawkeskit.analysis.forecast import Forecast
from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.clock import Clock
from hawkeskit.data.events import Events
from hawkeskit.data.labels import positions, recode
from hawkeskit.data.zones import zone_info
from hawkeskit.fitting.result import Fit
from hawkeskit.model import Hawkes
from hawkeskit.tables import cell

__all__ = [
    "baseline",
    "branching",
    "counts",
    "forecast",
    "gain",
    "intensity",
    "kernels",
    "network",
    "qq",
]

_COLOURS = ["#14307f", "#ef7d00", "#1b8a5a", "#b0328c", "#0e8fb3", "#7a5230", "#6b52c9", "#5c6470"]
_LINES = 6
_INHIBITION = "#c0392b"


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _name(label: Any) -> str:
    """A label as short text. Matplotlib would read dollars as mathematics."""
    text = cell(str(label))
    return (text if len(text) <= 22 else text[:21] + "\u2026").replace("$", r"\$")


def _leading(sizes: Array, count: int = _LINES) -> Ints:
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def _legend(ax: Axes, lines: list[Any], names: list[str], total: int) -> None:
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


def _time_axis(ax: Axes, clock: Clock, times: Floats) -> Array:
    if not clock.dated:
        ax.set_xlabel(f"time ({clock.unit})" if clock.unit else "time")
        return times
    zone = zone_info(clock.zone or "UTC")
    ax.xaxis.set_major_locator(locator := AutoDateLocator(zone))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))
    return clock.readings(times).astype("datetime64[us]")


def counts(events: Events, ax: Axes | None = None, bins: int = 150) -> Axes:
    """The number of events over time, for the busiest types, summed over sequences."""
    ax = _axes(ax)
    edges = np.linspace(events.start, events.end, bins + 1)
    shown, x = _leading(events.counts), _time_axis(ax, events.clock, edges)
    times = events.times[events.scored()]
    types = events.types[events.scored()]
    lines = []
    for i, colour in zip(shown, _COLOURS, strict=False):
        found = np.histogram(times[types == i], bins, (events.start, events.end))[0]
        lines += ax.step(x, np.append(found, found[-1]), where="post", color=colour, linewidth=1)
    ax.set(ylabel=f"events in {events.clock.length(edges[1] - edges[0])}", ylim=(0, None))
    _legend(ax, lines, [_name(events.labels[i]) for i in shown], events.n_types)
    return ax


def intensity(
    model: Hawkes,
    events: Events,
    ax: Axes | None = None,
    *,
    start: Any = None,
    end: Any = None,
    sequence: Any = None,
) -> Axes:
    """The busiest types' intensities, over their events. Past 1,000 events, as means in bins."""
    ax = _axes(ax)
    run, _ = events.locate(0.0, sequence)
    low = events.starts[run] if start is None else events.clock.one("start", start)
    high = events.ends[run] if end is None else events.clock.one("end", end, after=low)
    inside = slice(
        *events.bounds[run]
        + np.searchsorted(events.sequence(run)[0], [low, np.nextafter(high, np.inf)])
    )
    times = events.times[inside]
    types = (
        recode(events.types[inside], events.labels, model.labels)
        if model.n_types > 1
        else events.types[inside]
    )
    at = np.linspace(low, high, min(800, 20_000_000 // model.n_types))
    few = times.size <= 1000
    if few:
        at = np.unique(np.concatenate([at, times, np.nextafter(times, np.inf)]))
    if few or not (model.process.linear and model.process.recursive):
        rates = model.intensity(events, at, sequence=sequence)
    else:
        rates = np.diff(model.integrated_intensity(events, at, sequence=sequence), axis=0)
        rates, at = rates / np.diff(at)[:, None], (at[1:] + at[:-1]) / 2
        for edges in events.gaps.T:  # a bin that meets a gap has no mean
            rates[np.searchsorted(at, edges[(edges > at[0]) & (edges < at[-1])])] = np.nan
    shown = _leading(np.bincount(types, minlength=model.n_types))
    lines = []
    x = _time_axis(ax, events.clock, at)
    top = np.nan_to_num(rates[:, shown]).max() or 1.0
    for row, (i, colour) in enumerate(zip(shown, _COLOURS, strict=False), 1):
        lines += ax.plot(x, rates[:, i], color=colour, linewidth=1)
        ticks = times[types == i]
        ticks = _time_axis(ax, events.clock, ticks[:: ticks.size // 1000 + 1])
        ax.plot(
            ticks,
            np.full(ticks.size, -0.04 * row * top),
            "|",
            color=colour,
            markersize=4,
            alpha=1 if few else 0.2,
        )
    ax.set_yticks([tick for tick in ax.get_yticks() if 0 <= tick <= top])
    ax.set_ylabel(f"intensity (per {model.unit})" if model.unit else "intensity")
    _legend(ax, lines, [_name(model.labels[i]) for i in shown], model.n_types)
    return ax


def baseline(
    model: Hawkes, events: Events, ax: Axes | None = None, *, sequence: Any = None
) -> Axes:
    """The busiest types' baselines over one sequence's window: by default the first. A hidden
    gain is in them."""
    ax = _axes(ax)
    events = model.matched(events)
    sequence = events.sequence_labels[0] if sequence is None else sequence
    run, _ = events.locate(0.0, sequence)
    edges = np.linspace(
        events.starts[run], events.ends[run], min(1500, 20_000_000 // model.n_types)
    )
    middles = (edges[1:] + edges[:-1]) / 2
    rates = model.baseline_at(middles, events=events, sequence=sequence)
    if model.process.gain:
        rates *= model.gain(events).at(middles, sequence=sequence).reshape(middles.size, -1)
    shown = _leading(events.counts)
    lines = []
    x = _time_axis(ax, events.clock, edges[:-1])
    for i, colour in zip(shown, _COLOURS, strict=False):
        lines += ax.plot(x, rates[:, i], color=colour, linewidth=1.2)
    ax.set_ylabel(f"baseline (per {model.unit})" if model.unit else "baseline")
    ax.set_ylim(min(rates[:, shown].min(), 0), None)
    _legend(ax, lines, [_name(model.labels[i]) for i in shown], model.n_types)
    return ax


def gain(fit: Fit, ax: Axes | None = None, *, sequence: Any = None) -> Axes:
    """The hidden gain over one sequence; or, if there are several and none is named, each one's
    level, from the highest down."""
    ax, found, events = _axes(ax), fit.gain(), fit.events
    if sequence is None and events.n_sequences > 1:
        values = -np.sort(-found.levels.reshape(events.n_sequences, -1), axis=0)
        ranks = np.unique(np.linspace(0, len(values) - 1, 1500).round().astype(int))
        x, values, style = ranks + 1, values[ranks], "."
        ax.set_xlabel("sequences, by level")
    else:
        run, _ = events.locate(0.0, sequence)
        times = np.linspace(
            events.starts[run], events.ends[run], min(1500, 2_000_000 // events.n_types)
        )
        values = found.at(times, sequence=sequence).reshape(times.size, -1)
        x, style = _time_axis(ax, events.clock, times), "-"
    shown = _leading(events.counts) if values.shape[1] > 1 else np.zeros(1, int)
    lines = []
    for i, colour in zip(shown, _COLOURS, strict=False):
        lines += ax.plot(x, values[:, i], style, color=colour, linewidth=1.2, markersize=4)
    ax.set(ylabel="hidden gain", ylim=(0, None))
    _legend(ax, lines, [_name(events.labels[i]) for i in shown], values.shape[1])
    return ax


def branching(model: Hawkes, ax: Axes | None = None) -> Axes:
    """The matrix as a heat map. Of over 40 types, the 40 with the strongest links."""
    ax = _axes(ax)
    shown = np.arange(model.n_types)
    if model.n_types > 40:
        targets, sources, _ = model.excitation.strongest(2000)
        ranked = dict.fromkeys([*np.column_stack([targets, sources]).ravel(), *range(40)])
        shown = np.sort(list(ranked)[:40])
        ax.set_title(
            f"the 40 of {model.n_types:,} types with the strongest links", fontsize="small"
        )
    matrix = model.excitation.entries(np.repeat(shown, shown.size), np.tile(shown, shown.size))
    matrix, top = matrix.reshape(shown.size, -1), float(np.abs(matrix).max()) or 1.0
    colours, bottom = ("RdBu", -top) if matrix.min() < 0 else ("Blues", 0.0)
    image = ax.imshow(matrix, cmap=colormaps[colours], vmin=bottom, vmax=top, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="branching")
    names, size = [_name(model.labels[i]) for i in shown], 9 if shown.size <= 16 else 5
    ax.set_xticks(
        range(shown.size),
        names,
        rotation=90 if max(map(len, names)) * len(names) > 32 else 0,
        fontsize=size,
    )
    ax.set_yticks(range(shown.size), names, fontsize=size)
    ax.set(xlabel="source", ylabel="target")
    if shown.size <= 8:
        for (i, j), value in np.ndenumerate(matrix):
            colour = "white" if abs(value) > 0.6 * top else "black"
            ax.text(j, i, f"{value:.2f}", ha="center", va="center", color=colour, fontsize=8)
    return ax


def network(fit: Fit, ax: Axes | None = None, *, fdr: float = 0.05) -> Axes:
    """The 30 strongest significant links, as arrows. A ring marks a type's effect on itself."""
    ax = _axes(ax)
    links = fit.links(fdr=fdr)
    places = positions(fit.model.labels)
    rows = np.flatnonzero(links["significant"])[:30]
    pairs = [[places[str(links[end][row])] for end in ("source", "target")] for row in rows]
    nodes = np.unique(pairs) if pairs and len(places) > 12 else _leading(fit.events.counts, 12)
    angles = np.pi / 2 - 2 * np.pi * np.arange(nodes.size) / nodes.size
    spots = dict(
        zip(nodes.tolist(), np.column_stack([np.cos(angles), np.sin(angles)]), strict=True)
    )
    strongest = np.abs(links["estimate"][rows]).max(initial=0.0)
    for (source, target), value in zip(pairs, links["estimate"][rows], strict=True):
        colour, width = _COLOURS[0] if value > 0 else _INHIBITION, 0.4 + 3 * abs(value) / strongest
        if source == target:
            ax.plot(
                *spots[source],
                "o",
                markersize=17,
                fillstyle="none",
                color=colour,
                markeredgewidth=width,
            )
            continue
        look = {
            "arrowstyle": "-|>",
            "connectionstyle": "arc3,rad=0.15",
            "shrinkA": 11,
            "shrinkB": 11,
        }
        ax.annotate(
            "",
            spots[target],
            spots[source],
            arrowprops=look | {"color": colour, "linewidth": width, "alpha": 0.8},
        )
    for node, spot in spots.items():
        ax.plot(*spot, "o", color="#5c6470", markersize=7)
        side = "left" if spot[0] > 0.3 else "right" if spot[0] < -0.3 else "center"
        ax.text(
            1.25 * spot[0],
            1.25 * spot[1],
            _name(fit.model.labels[node]),
            ha=side,
            va="center",
            fontsize=9 if nodes.size <= 16 else 6,
        )
    if not rows.size:
        ax.text(0, 0, "no significant links", ha="center")
    ax.set(xlim=(-1.7, 1.7), ylim=(-1.4, 1.4), aspect="equal")
    ax.set_axis_off()
    return ax


def kernels(model: Hawkes, ax: Axes | None = None) -> Axes:
    """What one event adds to its target over time, for the strongest links.

    Where the time scales lie far apart, as in a power law, the delay is on a log axis.
    """
    ax = _axes(ax)
    targets, sources, _ = model.excitation.strongest(_LINES)
    quick, slow = model.process.time_scales(targets, sources)
    wide = slow > 30 * quick
    lines = []
    delays = np.geomspace(quick / 20, 5 * slow, 300) if wide else np.linspace(0, 5 * slow, 300)[1:]
    for i, j, colour in zip(targets, sources, _COLOURS, strict=False):
        lines += ax.plot(delays, model.process.response(i, j, delays), color=colour)
    if wide:
        ax.set_xscale("log")
        if model.process.linear and lines:
            values = np.array([line.get_ydata() for line in lines])
            ax.set(
                yscale="log",
                ylim=(max(values[:, -1].max(), 1e-12 * values.max()), 3 * values.max()),
            )
    ax.set(xlabel=f"delay ({model.unit})" if model.unit else "delay", ylabel="added intensity")
    names = [
        f"{_name(model.labels[j])} \u2192 {_name(model.labels[i])}"
        for i, j in zip(targets, sources, strict=True)
    ]
    _legend(ax, lines, names, model.n_types**2)
    return ax


def qq(check: Check, ax: Axes | None = None) -> Axes:
    """Rescaled gaps against the standard exponential. A good model follows the diagonal."""
    ax = _axes(ax)
    sizes = np.bincount(check.types, minlength=len(check.labels))
    sizes = sizes if check.binned is None else check.binned.sum(axis=1)
    shown = [i for i in _leading(sizes) if sizes[i]]
    lines = []
    reach = 1.0
    for i, colour in zip(shown, _COLOURS, strict=False):
        if check.binned is None:
            ranks = np.unique(sizes[i] - np.geomspace(1, sizes[i], 200).round().astype(int))
            found, below = np.sort(check.residuals[check.types == i])[ranks], ranks + 0.5
        else:
            found = -np.log1p(-np.arange(1, check.binned.shape[1]) / check.binned.shape[1])
            below = np.minimum(np.cumsum(check.binned[i])[:-1], sizes[i] - 0.5)
        expected = -np.log1p(-below / sizes[i])
        lines += ax.plot(expected, found, ".", color=colour, markersize=3)
        reach = max(reach, expected[-1])
    ax.plot([0, reach], [0, reach], color="#5c6470", linewidth=1, linestyle="--")
    ax.set(xlabel="standard exponential quantile", ylabel="rescaled gap")
    _legend(ax, lines, [_name(check.labels[i]) for i in shown], sizes.size)
    return ax


def forecast(ahead: Forecast, ax: Axes | None = None, *, observed: Events | None = None) -> Axes:
    """The running count of all types, as a fan of 50% and 90% ranges; and what then happened."""
    ax = _axes(ax)
    paths = ahead.paths
    steps = 100
    edges = np.linspace(ahead.start, ahead.end, steps + 1)
    cells = paths.sequences * np.int64(steps + 1) + np.searchsorted(edges, paths.times)
    totals = np.bincount(cells, minlength=paths.n_sequences * (steps + 1)).reshape(-1, steps + 1)
    bands = np.quantile(totals.cumsum(axis=1), [0.05, 0.25, 0.5, 0.75, 0.95], axis=0)
    x = _time_axis(ax, paths.clock, edges)
    for low, high, name in ((0, 4, "90%"), (1, 3, "50%")):
        ax.fill_between(
            x,
            bands[low],
            bands[high],
            color=_COLOURS[0],
            alpha=0.12 + 0.13 * low,
            linewidth=0,
            label=name,
        )
    ax.plot(x, bands[2], color=_COLOURS[0], label="median")
    if observed is not None:
        reached = np.searchsorted(np.sort(observed.times), edges, "right")
        ax.plot(x, reached - reached[0], color=_COLOURS[1], label="observed")
    ax.set_ylabel("events so far")
    ax.legend(frameon=False, fontsize="small", loc="upper left")
    return ax
