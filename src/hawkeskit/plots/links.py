"""Plots of who excites whom."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from hawkeskit.data.labels import positions
from hawkeskit.fitting.result import Fit
from hawkeskit.model import Hawkes
from hawkeskit.plots.canvas import COLOURS, INHIBITION, axes_of, leading, short_name


def branching(model: Hawkes, ax: Axes | None = None) -> Axes:
    """The matrix as a heat map. Of over 40 types, the 40 with the strongest links."""
    ax = axes_of(ax)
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
    names, size = [short_name(model.labels[i]) for i in shown], 9 if shown.size <= 16 else 5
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
    ax = axes_of(ax)
    links = fit.links(fdr=fdr)
    places = positions(fit.model.labels)
    rows = np.flatnonzero(links["significant"])[:30]
    pairs = [[places[str(links[end][row])] for end in ("source", "target")] for row in rows]
    nodes = np.unique(pairs) if pairs and len(places) > 12 else leading(fit.events.counts, 12)
    angles = np.pi / 2 - 2 * np.pi * np.arange(nodes.size) / nodes.size
    spots = dict(
        zip(nodes.tolist(), np.column_stack([np.cos(angles), np.sin(angles)]), strict=True)
    )
    strongest = np.abs(links["estimate"][rows]).max(initial=0.0)
    for (source, target), value in zip(pairs, links["estimate"][rows], strict=True):
        colour, width = COLOURS[0] if value > 0 else INHIBITION, 0.4 + 3 * abs(value) / strongest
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
            short_name(fit.model.labels[node]),
            ha=side,
            va="center",
            fontsize=9 if nodes.size <= 16 else 6,
        )
    if not rows.size:
        ax.text(0, 0, "no significant links", ha="center")
    ax.set(xlim=(-1.7, 1.7), ylim=(-1.4, 1.4), aspect="equal")
    ax.set_axis_off()
    return ax
