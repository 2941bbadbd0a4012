"""The plot of what a mark does to an event's effect."""

import numpy as np
from matplotlib.axes import Axes

from hawkeskit.errors import InputError
from hawkeskit.fitting.result import Fit
from hawkeskit.plots.canvas import (
    COLOURS,
    LINES,
    add_legend,
    axes_of,
    leading,
    plain_log_labels,
    short_names,
)

# Weights that are this many times apart go on a log axis.
_WIDE = 30


def marks(fit: Fit, ax: Axes | None = None) -> Axes:
    """An event's effect against its mark, beside that of an event with the median mark."""
    rule, events = fit.explanation.errors.model.marks, fit.events
    if rule is None or events.marks is None:
        raise InputError("The model has no marks. Fit it with marks= (--marks or --etas).")
    ax, lines = axes_of(ax), []
    shown = [i for i in leading(events.counts, LINES if rule.per else 1) if events.counts[i]]
    for code, colour in zip(shown, COLOURS, strict=False):
        own = events.marks[events.types == code] if rule.per else events.marks
        sizes = np.append(np.linspace(own.min(), own.max(), 200), np.median(own))
        weights = rule.weights(sizes, np.full(sizes.size, code))
        lines += ax.plot(sizes[:-1], weights[:-1] / (weights[-1] or 1.0), color=colour)
    if ax.dataLim.ymax > _WIDE * ax.dataLim.ymin > 0:
        ax.set_yscale("log")
        plain_log_labels(ax.yaxis)
    ax.set(xlabel="mark", ylabel="effect (1 at the median mark)")
    add_legend(ax, lines, short_names(events.labels, shown), events.n_types if rule.per else 1)
    return ax
