"""Plots over time, and of a model's check."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hawkeskit.analysis.check import Check
from hawkeskit.analysis.forecast import Forecast
from hawkeskit.arrays import Array, Floats, whole
from hawkeskit.data.events import Events
from hawkeskit.data.labels import recode
from hawkeskit.data.spans import rate_unit, round_span
from hawkeskit.fitting.result import Fit
from hawkeskit.model import Hawkes
from hawkeskit.plots.canvas import (
    COLOURS,
    add_legend,
    axes_of,
    leading,
    short_names,
    time_axis,
)

# A bin is drawn, scaled up, if this share of it was observed.
_LEAST_OBSERVED = 0.5


def _round_edges(events: Events, width: float) -> Floats:
    """Multiples of the width; with dates, from the midnight before the start."""
    clock, zero = events.clock, 0.0
    if clock.dated:
        zero = clock.one("start", np.datetime64(clock.show(events.start).partition(" ")[0]))
    first = np.floor((events.start - zero) / width + 1e-9)
    last = np.ceil((events.end - zero) / width - 1e-9)
    return zero + width * np.arange(first, max(last, first + 1) + 1)


def _time_observed(events: Events, edges: Floats) -> Floats:
    """In each bin, summed over the sequences."""

    def since(moments: Floats) -> Floats:
        moments = np.sort(moments - edges[0])
        passed = np.searchsorted(moments, edges - edges[0])
        return passed * (edges - edges[0]) - np.append(0.0, np.cumsum(moments))[passed]

    return np.diff(since(events.windows.starts) - since(events.windows.ends))


def counts(events: Events, ax: Axes | None = None, bins: int = 150) -> Axes:
    """The number of events over time, in up to about so many bins of a round length: for each
    type, or in all if they are many. Sequences that overlap are averaged, and time that was not
    observed is left blank."""
    ax = axes_of(ax)
    width = round_span(events.clock, (events.end - events.start or 1.0) / whole("bins", bins))
    edges = _round_edges(events, width)
    observed = _time_observed(events, edges) / width
    overlap = observed.max() > 1.01
    observed[observed < min(_LEAST_OBSERVED, observed.max() / 2) + 1e-9] = np.nan
    times, types = events.times[events.scored()], events.types[events.scored()]
    codes = np.arange(events.n_types if events.n_types <= len(COLOURS) else 0)
    x, lines = time_axis(ax, events.clock, edges), []
    for own, colour in zip([times[types == i] for i in codes] or [times], COLOURS, strict=False):
        found = np.histogram(own, edges)[0] / observed
        lines += ax.plot(x.repeat(2)[1:-1], found.repeat(2), color=colour, linewidth=1)
    length = events.clock.length(width) + " units" * (events.unit is None)
    label = f"events in {length}" + ", per sequence" * int(overlap)
    ax.set(ylabel=label, ylim=(0, None))
    if codes.size:
        add_legend(ax, lines, short_names(events.labels, codes), events.n_types)
    else:
        ax.set_title(f"all {events.n_types:,} types together", fontsize="small")
    return ax


def _per(events: Events, name: str) -> tuple[str, float]:
    """An axis's label, and the factor on its rates."""
    unit, length = rate_unit(events.clock, events.end - events.start)
    return f"{name} (per {unit})" if events.unit else name, length


def _in_gaps(events: Events, times: Floats) -> Array:
    return np.searchsorted(events.gaps.ravel(), times) % 2 == 1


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
    label, length = _per(events, "intensity")
    rates = rates * length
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
    ax.set_ylabel(label)
    add_legend(ax, lines, short_names(model.labels, shown), model.n_types)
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
    label, length = _per(events, "baseline")
    rates = model.link(rates) * length
    rates[_in_gaps(events, middles)] = np.nan
    shown = leading(events.counts)
    lines = []
    x = time_axis(ax, events.clock, edges[:-1])
    for i, colour in zip(shown, COLOURS, strict=False):
        lines += ax.plot(x, rates[:, i], color=colour, linewidth=1.2)
    ax.set_ylabel(label)
    ax.set_ylim(0, None)
    add_legend(ax, lines, short_names(model.labels, shown), model.n_types)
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
        values = np.where(_in_gaps(events, times)[:, None], np.nan, values)
        x, style = time_axis(ax, events.clock, times), "-"
    shown = leading(events.counts) if values.shape[1] > 1 else np.zeros(1, int)
    lines = []
    for i, colour in zip(shown, COLOURS, strict=False):
        lines += ax.plot(x, values[:, i], style, color=colour, linewidth=1.2, markersize=4)
    ax.set(ylabel="hidden gain", ylim=(0, None))
    add_legend(ax, lines, short_names(events.labels, shown), values.shape[1])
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
    ax.set(xlabel="rescaled wait, as the model expects", ylabel="rescaled wait, as observed")
    add_legend(ax, lines, short_names(check.labels, shown), sizes.size)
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
