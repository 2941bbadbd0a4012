"""Plots over time, and of a model's check."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hawkeskit.analysis.check import Check
from hawkeskit.analysis.forecast import Forecast
from hawkeskit.data.events import Events
from hawkeskit.data.labels import recode
from hawkeskit.fitting.result import Fit
from hawkeskit.model import Hawkes
from hawkeskit.plots.canvas import (
    COLOURS,
    add_legend,
    axes_of,
    leading,
    short_name,
    time_axis,
)


def counts(events: Events, ax: Axes | None = None, bins: int = 150) -> Axes:
    """The number of events over time, for the busiest types, summed over sequences."""
    ax = axes_of(ax)
    edges = np.linspace(events.start, events.end, bins + 1)
    shown, x = leading(events.counts), time_axis(ax, events.clock, edges)
    times = events.times[events.scored()]
    types = events.types[events.scored()]
    lines = []
    for i, colour in zip(shown, COLOURS, strict=False):
        found = np.histogram(times[types == i], bins, (events.start, events.end))[0]
        lines += ax.step(x, np.append(found, found[-1]), where="post", color=colour, linewidth=1)
    ax.set(ylabel=f"events in {events.clock.length(edges[1] - edges[0])}", ylim=(0, None))
    add_legend(ax, lines, [short_name(events.labels[i]) for i in shown], events.n_types)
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
    ax = axes_of(ax)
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
    shown = leading(np.bincount(types, minlength=model.n_types))
    lines = []
    x = time_axis(ax, events.clock, at)
    top = np.nan_to_num(rates[:, shown]).max() or 1.0
    for row, (i, colour) in enumerate(zip(shown, COLOURS, strict=False), 1):
        lines += ax.plot(x, rates[:, i], color=colour, linewidth=1)
        ticks = times[types == i]
        ticks = time_axis(ax, events.clock, ticks[:: ticks.size // 1000 + 1])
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
    add_legend(ax, lines, [short_name(model.labels[i]) for i in shown], model.n_types)
    return ax


def baseline(
    model: Hawkes, events: Events, ax: Axes | None = None, *, sequence: Any = None
) -> Axes:
    """The busiest types' baselines over one sequence's window: by default the first. A hidden
    gain is in them, and under a link they are the rates that the baselines give."""
    ax = axes_of(ax)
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
    rates = model.link(rates)
    shown = leading(events.counts)
    lines = []
    x = time_axis(ax, events.clock, edges[:-1])
    for i, colour in zip(shown, COLOURS, strict=False):
        lines += ax.plot(x, rates[:, i], color=colour, linewidth=1.2)
    ax.set_ylabel(f"baseline (per {model.unit})" if model.unit else "baseline")
    ax.set_ylim(0, None)
    add_legend(ax, lines, [short_name(model.labels[i]) for i in shown], model.n_types)
    return ax


def gain(fit: Fit, ax: Axes | None = None, *, sequence: Any = None) -> Axes:
    """The hidden gain over one sequence; or, if there are several and none is named, each one's
    level, from the highest down."""
    ax, found, events = axes_of(ax), fit.gain(), fit.events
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
        x, style = time_axis(ax, events.clock, times), "-"
    shown = leading(events.counts) if values.shape[1] > 1 else np.zeros(1, int)
    lines = []
    for i, colour in zip(shown, COLOURS, strict=False):
        lines += ax.plot(x, values[:, i], style, color=colour, linewidth=1.2, markersize=4)
    ax.set(ylabel="hidden gain", ylim=(0, None))
    add_legend(ax, lines, [short_name(events.labels[i]) for i in shown], values.shape[1])
    return ax


def qq(check: Check, ax: Axes | None = None) -> Axes:
    """Rescaled gaps against the standard exponential. A good model follows the diagonal."""
    ax = axes_of(ax)
    sizes = np.bincount(check.types, minlength=len(check.labels))
    sizes = sizes if check.binned is None else check.binned.sum(axis=1)
    shown = [i for i in leading(sizes) if sizes[i]]
    lines = []
    reach = 1.0
    for i, colour in zip(shown, COLOURS, strict=False):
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
    add_legend(ax, lines, [short_name(check.labels[i]) for i in shown], sizes.size)
    return ax


def forecast(ahead: Forecast, ax: Axes | None = None, *, observed: Events | None = None) -> Axes:
    """The running count of all types, as a fan of 50% and 90% ranges; and what then happened."""
    ax = axes_of(ax)
    paths = ahead.paths
    steps = 100
    edges = np.linspace(ahead.start, ahead.end, steps + 1)
    cells = paths.sequences * np.int64(steps + 1) + np.searchsorted(edges, paths.times)
    totals = np.bincount(cells, minlength=paths.n_sequences * (steps + 1)).reshape(-1, steps + 1)
    bands = np.quantile(totals.cumsum(axis=1), [0.05, 0.25, 0.5, 0.75, 0.95], axis=0)
    x = time_axis(ax, paths.clock, edges)
    for low, high, name in ((0, 4, "90%"), (1, 3, "50%")):
        ax.fill_between(
            x,
            bands[low],
            bands[high],
            color=COLOURS[0],
            alpha=0.12 + 0.13 * low,
            linewidth=0,
            label=name,
        )
    ax.plot(x, bands[2], color=COLOURS[0], label="median")
    if observed is not None:
        reached = np.searchsorted(np.sort(observed.times), edges, "right")
        ax.plot(x, reached - reached[0], color=COLOURS[1], label="observed")
    ax.set_ylabel("events so far")
    ax.legend(frameon=False, fontsize="small", loc="upper left")
    return ax
