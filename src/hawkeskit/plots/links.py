"""Plots of who excites whom."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from hawkeskit.arrays import Floats, Ints
from hawkeskit.fitting.answer import RankedLinks
from hawkeskit.fitting.result import Fit
from hawkeskit.model import Hawkes
from hawkeskit.plots.canvas import COLOURS, INHIBITION, axes_of, is_narrow, leading, short_names

# The types that a narrow figure holds, and a wide one; and the characters of a name in the first.
_FEW, _MANY, _SHORT = 12, 40, 12
_ARROWS = 30
# Of a link that is off the scale, since its source has only a few events.
_SLIGHT = "#c4c4c4"


def _first_types(targets: Ints, sources: Ints, most: int) -> Ints:
    ranked = dict.fromkeys([*np.column_stack([targets, sources]).ravel(), *range(most)])
    return np.sort(list(ranked)[:most])


def _tested_matrix(fit: Fit, most: int) -> tuple[Ints, Floats, float]:
    """The types that are shown; their links, NaN unless significant; and the top of the scale."""
    found, count = RankedLinks.significant(fit), fit.model.n_types
    first = found.leading(most**2, 0)
    shown = _first_types(first.targets, first.sources, most) if count > most else np.arange(count)
    found = found.picked(np.isin(found.targets, shown) & np.isin(found.sources, shown))
    matrix = np.full((shown.size, shown.size), np.nan)
    cells = np.searchsorted(shown, found.targets), np.searchsorted(shown, found.sources)
    matrix[cells] = found.column("estimate")
    return shown, matrix, found.scale()


def _whole_matrix(model: Hawkes, most: int) -> tuple[Ints, Floats, float]:
    shown = np.arange(model.n_types)
    if model.n_types > most:
        shown = _first_types(*model.excitation.strongest(2000)[:2], most)
    entries = model.excitation.entries(np.repeat(shown, shown.size), np.tile(shown, shown.size))
    return shown, entries.reshape(shown.size, -1), float(np.abs(entries).max()) or 1.0


def branching(model: Hawkes | Fit, ax: Axes | None = None) -> Axes:
    """The matrix as a heat map; of a fit, only its significant links. Of many types, those with
    the leading links."""
    ax = axes_of(ax)
    most = _FEW if is_narrow(ax) else _MANY
    if isinstance(model, Fit):
        shown, matrix, top = _tested_matrix(model, most)
        model = model.model
    else:
        shown, matrix, top = _whole_matrix(model, most)
    if model.n_types > most:
        ax.set_title(f"{most} of {model.n_types:,} types", fontsize="small")
    colours, bottom = ("RdBu", -top) if (matrix < 0).any() else ("Blues", 0.0)
    shades = colormaps[colours].with_extremes(over=_SLIGHT, under=_SLIGHT)
    image = ax.imshow(matrix, cmap=shades, vmin=bottom, vmax=top, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="branching")
    names = short_names(model.labels, shown, _SHORT if is_narrow(ax) else 22)
    size = "small" if shown.size <= 16 else 5
    ax.set_xticks(
        range(shown.size),
        names,
        rotation=90 if max(map(len, names)) * len(names) > 20 else 0,
        fontsize=size,
    )
    ax.set_yticks(range(shown.size), names, fontsize=size)
    ax.set(xlabel="source", ylabel="target")
    if shown.size <= (5 if is_narrow(ax) else 8):
        for i, j in np.argwhere(~np.isnan(matrix)):
            colour = "white" if 0.6 * top < abs(matrix[i, j]) <= top else "black"
            text = f"{matrix[i, j]:.2f}" if not 0 < abs(matrix[i, j]) < 0.005 else "≈0"
            ax.text(j, i, text, ha="center", va="center", color=colour, fontsize="small")
    return ax


def network(fit: Fit, ax: Axes | None = None, *, fdr: float = 0.05) -> Axes:
    """The leading significant links, as arrows. A ring marks a type's effect on itself."""
    ax, found = axes_of(ax), RankedLinks.significant(fit, fdr)
    most = _FEW if is_narrow(ax) else _MANY
    first = found.leading(_ARROWS, _ARROWS if fit.model.n_types <= _FEW else 0)
    nodes = leading(fit.events.counts, _FEW)
    if first.rows.size and fit.model.n_types > _FEW:
        ends = np.column_stack([first.targets, first.sources]).ravel()
        nodes = np.sort(list(dict.fromkeys(ends))[:most])
    drawn = first.picked(np.isin(first.targets, nodes) & np.isin(first.sources, nodes))
    if drawn.rows.size < found.rows.size:
        title = f"{drawn.rows.size} of {found.rows.size:,} significant links"
        ax.set_title(title, fontsize="small")
    estimates = drawn.column("estimate")
    angles = np.pi / 2 - 2 * np.pi * np.arange(nodes.size) / nodes.size
    spots = dict(
        zip(nodes.tolist(), np.column_stack([np.cos(angles), np.sin(angles)]), strict=True)
    )
    strongest = drawn.scale()
    for source, target, value in zip(drawn.sources, drawn.targets, estimates, strict=True):
        colour, width = COLOURS[0] if value > 0 else INHIBITION, 0.4 + 3 * abs(value) / strongest
        if abs(value) > strongest:
            colour, width = _SLIGHT, 1.5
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
    names = short_names(fit.model.labels, nodes, _SHORT if is_narrow(ax) else 22)
    for name, spot in zip(names, spots.values(), strict=True):
        ax.plot(*spot, "o", color="#5c6470", markersize=7)
        side = "left" if spot[0] > 0.3 else "right" if spot[0] < -0.3 else "center"
        ax.text(
            1.25 * spot[0],
            1.25 * spot[1],
            name,
            ha=side,
            va="center",
            fontsize="small" if nodes.size <= 16 else 6,
        )
    if not found.rows.size:
        ax.text(0, 0, "no significant links", ha="center")
    ax.set(xlim=(-1.7, 1.7), ylim=(-1.4, 1.4), aspect="equal")
    ax.set_axis_off()
    return ax
