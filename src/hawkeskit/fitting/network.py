"""The links of a fit, with tests and false-discovery control."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr

from hawkeskit.arrays import Array, Floats, chance
from hawkeskit.data.events import Events
from hawkeskit.data.labels import named
from hawkeskit.fitting.uncertainty import Uncertainty
from hawkeskit.solvers.significance import search_factor
from hawkeskit.tables import Table

if TYPE_CHECKING:
    import networkx as nx


def _q_values(p_values: Floats, tests: int) -> Floats:
    """Benjamini and Hochberg's least false-discovery rate at which each link is kept."""
    order = np.argsort(p_values, kind="stable")
    scaled = p_values[order] * tests / np.arange(1, order.size + 1)
    q_values = np.empty(order.size)
    q_values[order] = np.minimum(np.minimum.accumulate(scaled[::-1])[::-1], 1.0)
    return q_values


def link_table(
    errors: Uncertainty, free: Array, searched: float, level: float, fdr: float
) -> Table:
    """Only the `free` pairs are tested. `searched` is the range of log(decay) that could have
    been picked to flatter a link."""
    model, links, linear = errors.model, errors.links, errors.model.process.linear
    level, fdr = chance("level", level), chance("fdr", fdr)
    z = np.divide(links.centre, links.error, out=np.zeros(links.error.size), where=links.error > 0)
    p_values = np.where(links.estimate > 0, ndtr(-z), 1.0) if linear else 2 * ndtr(-np.abs(z))
    if searched:
        # The factor of 5 holds links to the stricter level at which excitation counts as found.
        p_values = np.minimum(5 * p_values * search_factor(z, searched), 1.0)
    tested, (lower, upper) = free[errors.targets, errors.sources], links.interval(level, linear)
    tests = int(tested.sum()) if tested.size == free.size else free.size
    q_values = np.full(z.size, np.nan)
    p_values[~tested], q_values[tested] = np.nan, _q_values(p_values[tested], tests)
    columns: dict[str, Any] = {
        "source": named(model.labels, errors.sources),
        "target": named(model.labels, errors.targets),
        "estimate": links.estimate,
        "standard_error": links.error,
        "lower": lower,
        "upper": upper,
        "p_value": p_values,
        "q_value": q_values,
        "significant": q_values <= fdr,
    }
    if linear and model.spectral_radius < 1 and z.size == model.n_types**2:
        columns["total"] = model.total_influence.ravel()
    order = np.lexsort((-np.abs(links.estimate), ~(q_values <= fdr)))
    found = int((q_values <= fdr).sum())
    title = (
        f"Links: {found:,} of {tests:,} are significant at a false-discovery rate "
        f"of {100 * fdr:g}% ({100 * level:g}% intervals)"
    )
    return Table({name: column[order] for name, column in columns.items()}, title, 25)


def as_graph(
    links: Table, events: Events, baseline: Floats, significant: bool
) -> "nx.DiGraph[Any]":
    import networkx as nx

    graph: nx.DiGraph[Any] = nx.DiGraph()
    for label, count, rate in zip(events.labels, events.counts, baseline, strict=True):
        graph.add_node(label, events=int(count), baseline=float(rate))
    columns = {name: links[name] for name in links.columns}
    for row in np.flatnonzero(columns["significant"] if significant else columns["estimate"]):
        fields = {name: column[row : row + 1].tolist()[0] for name, column in columns.items()}
        graph.add_edge(
            fields.pop("source"), fields.pop("target"), weight=fields["estimate"], **fields
        )
    return graph
