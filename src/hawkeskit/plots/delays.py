"""The plot of kernels, with their bands and the raw correlogram."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hawkeskit.analysis.correlogram import Correlogram, pairs_of
from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.clock import Clock
from hawkeskit.data.labels import code_of
from hawkeskit.data.spans import rate_unit, round_span
from hawkeskit.errors import InputError
from hawkeskit.fitting.answer import RankedLinks
from hawkeskit.fitting.result import Fit
from hawkeskit.model import Hawkes
from hawkeskit.plots.canvas import (
    COLOURS,
    LINES,
    add_legend,
    axes_of,
    is_narrow,
    plain_log_labels,
    short_names,
)
from hawkeskit.sources.stored import in_memory

_POINTS, _BINS = 300, 40
# Time scales that are this many times apart go on a log axis.
_WIDE = 30
# A log axis of rates reaches down to this share of the greatest at most.
_DEPTH = 1e-12
_ONSET = 0.005
# Left-to-right marks keep the arrow from turning round between Arabic or Hebrew labels.
_ARROW = "\u200e{}\u200e \u2192 {}"


def _pairs(model: Hawkes, fit: Fit | None, given: Any) -> tuple[Ints, Ints]:
    """Targets and sources."""
    if given is None and fit is None:
        return model.excitation.strongest(LINES)[:2]
    if given is None and fit is not None:
        found = RankedLinks.significant(fit).leading(LINES, LINES // 3)
        return found.targets, found.sources
    if len(given) > len(COLOURS) or any(np.shape(pair) != (2,) for pair in given):
        raise InputError(f"pairs must list up to {len(COLOURS)} pairs, each as (source, target).")
    codes = [[code_of("pairs", label, model.labels) for label in pair] for pair in given]
    sources, targets = np.reshape(codes, (-1, 2)).astype(np.int64).T
    return targets, sources


def _shown(model: Hawkes, fit: Fit | None, target: int, drives: Floats) -> Floats:
    """Under a link, as the factor on the target's usual rate."""
    if model.process.linear:
        return drives
    usual = model.baseline[[target]]
    if fit is not None:
        usual = model.link.inverse(fit.problem().rates[[target]])
    rate = model.link(usual)[0]
    return model.link(usual + drives) / rate if rate > 0 else np.full(drives.size, np.nan)


def _raw(found: Correlogram, linear: bool) -> Floats:
    return found.rates[0, 0] - found.mean_rates[0] if linear else found.ratios[0, 0]


def _onset(model: Hawkes, targets: Ints, sources: Ints, ends: tuple[float, float]) -> float:
    """Before this delay the links have had so little of their effect that bands say nothing."""
    delays = np.geomspace(*ends, _POINTS)
    pairs = zip(targets, sources, strict=True)
    effects = sum(np.abs(model.process.response(i, j, delays, True)) for i, j in pairs)
    return float(delays[np.argmax(effects >= _ONSET * np.max(effects))])


def _delay_axis(ax: Axes, clock: Clock, wide: bool, reach: float) -> None:
    """Its ticks are round lengths, each in its own unit."""
    ax.set_xlabel("delay")
    low, high = ax.get_xlim()
    if wide:
        powers = 10.0 ** np.arange(np.ceil(np.log10(low)), np.log10(high))
        stride = -(-powers.size // (4 if is_narrow(ax) else 8)) or 1
        ticks = np.array([round_span(clock, own) for own in powers[::stride]])
        ticks = ticks[ticks <= high]
    else:
        ticks = np.arange(0, reach, round_span(clock, reach / 5))
    labels = [clock.length(tick) if tick else "0" for tick in ticks]
    ax.set_xticks(ticks, labels)
    ax.minorticks_off()


def _scale(ax: Axes, model: Hawkes, curves: Floats, wide: bool, reach: float) -> None:
    ax.set_xscale("log" if wide else "linear")
    _delay_axis(ax, model.clock, wide, reach)
    if not model.process.linear:
        ax.axhline(1, color="0.6", linewidth=0.5)
        # A band may have no upper end where a target is all but silent.
        top = 1.5 * max(np.nan_to_num(curves).max(initial=0.0), 1.0)
        ax.set(ylabel="gain (times the usual rate)", ylim=(0, min(top, 1e9)))
        return
    unit = rate_unit(model.clock, reach)[0]
    ax.set_ylabel(f"added rate (per {unit})" if model.unit else "added rate")
    if wide and curves.any():
        bottom = max(curves[:, -1].max(), _DEPTH * curves.max())
        ax.set(yscale="log", ylim=(bottom, 3 * curves.max()))
        plain_log_labels(ax.yaxis)


def kernels(
    model: Hawkes | Fit,
    ax: Axes | None = None,
    *,
    pairs: Sequence[tuple[Any, Any]] | None = None,
    correlogram: bool = False,
    level: float = 0.95,
) -> Axes:
    """What one event does to its target over time: the intensity that it adds, or under a link
    its factor on the target's usual rate.

    `pairs` lists (source, target). By default they are a model's strongest links, or a fit's
    significant ones that account for most events. A fit has bands, and with `correlogram` the raw
    rates as dots. Where the time scales lie far apart, the delay is on a log axis.
    """
    fit, model = (model, model.model) if isinstance(model, Fit) else (None, model)
    if correlogram and fit is None:
        raise InputError("A correlogram needs the events. Give the fit, not its model.")
    ax, (targets, sources) = axes_of(ax), _pairs(model, fit, pairs)
    quick, slow = model.process.time_scales(targets, sources)
    wide = slow > _WIDE * quick
    ends = (quick / 20, 5 * slow) if wide else (5 * slow / _POINTS, 5 * slow)
    if wide and fit is not None and targets.size:
        ends = (max(ends[0], _onset(model, targets, sources, ends)), ends[1])
    spaced = np.geomspace if wide else np.linspace
    delays, lines = spaced(*ends, _POINTS), []
    length = rate_unit(model.clock, ends[1])[1] if model.process.linear else 1.0
    for i, j, colour in zip(targets, sources, COLOURS, strict=False):
        drives = model.process.response(i, j, delays)
        if fit is not None:
            band = fit.kernel_interval(delays, model.labels[i], model.labels[j], level)
            lower, upper = (length * _shown(model, fit, i, band[end]) for end in ("lower", "upper"))
            ax.fill_between(delays, lower, np.minimum(upper, 1e30), color=colour, alpha=0.2, lw=0)
            drives = band["estimate"]
        lines += ax.plot(delays, length * _shown(model, fit, i, drives), color=colour)
        if correlogram and fit is not None:
            events = in_memory(fit.events, "A correlogram")
            found = pairs_of(events, spaced(*ends, _BINS + 1), np.array([i]), np.array([j]))
            raw = length * _raw(found, model.process.linear)
            ax.plot(found.delays, raw, ".", color=colour, ms=3)
    _scale(
        ax, model, np.reshape([line.get_ydata() for line in lines], (-1, _POINTS)), wide, ends[1]
    )
    if fit is not None and not lines:
        ax.text(0.5, 0.5, "no significant links", ha="center", transform=ax.transAxes)
    types = short_names(model.labels, np.append(sources, targets), 18)
    names = [_ARROW.format(*pair) for pair in zip(types, types[sources.size :], strict=False)]
    add_legend(ax, lines, names, model.n_types**2 * bool(lines))
    return ax
