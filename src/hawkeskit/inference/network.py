"""The links of a fit, with tests and false-discovery control."""

from typing import Any

import numpy as np
from scipy.special import ndtri, stdtr
lazy import networkx as nx

from hawkeskit.arrays import Array, Floats, chance
from hawkeskit.data.events import Events
from hawkeskit.data.labels import named
from hawkeskit.inference.uncertainty import Uncertainty
from hawkeskit.optimise.significance import q_values, tail
from hawkeskit.tables import Table


def bootstrap_p_values(errors: Uncertainty, samples: int, searched: float) -> Floats:
    """For a low-rank model, whose entries cannot be dropped one by one."""
    links = errors.links
    error = np.hypot(links.error, links.smallest)
    scores = np.maximum(np.minimum(links.centre, links.estimate), 0.0) / error
    gains = ndtri(np.maximum(stdtr(samples - 1, -scores), 1e-300)) ** 2 / 2
    return tail(gains, np.ones(1), np.full(1, 0.5), searched)


def link_table(
    errors: Uncertainty,
    p_values: Floats,
    free: Array,
    level: float,
    fdr: float,
    beside: dict[str, Floats],
) -> Table:
    """`p_values` are of the pairs that the errors cover, of which only the `free` are tested.
    So are the columns that go `beside` them."""
    model, links, linear = errors.model, errors.links, errors.model.process.linear
    level, fdr = chance("level", level), chance("fdr", fdr)
    tested = free[errors.targets, errors.sources]
    lower, upper = links.interval(level, linear)
    tests = int(tested.sum()) if tested.size == free.size else free.size
    p_values, rates = np.where(tested, p_values, np.nan), np.full(tested.size, np.nan)
    rates[tested] = q_values(p_values[tested], tests)
    columns: dict[str, Any] = {
        "source": named(model.labels, errors.sources),
        "target": named(model.labels, errors.targets),
        "estimate": links.estimate,
        "standard_error": links.error,
        "lower": lower,
        "upper": upper,
        "p_value": p_values,
        "q_value": rates,
        "significant": rates <= fdr,
    }
    if model.process.branches and model.spectral_radius < 1 and tested.size == model.n_types**2:
        columns["total"] = model.total_influence.ravel()
    columns |= {name: np.where(tested, own, np.nan) for name, own in beside.items()}
    order = np.lexsort((-np.abs(links.estimate), ~(rates <= fdr)))
    found = int((rates <= fdr).sum())
    title = (
        f"Links: {found:,} of {tests:,} are significant at a false-discovery rate "
        f"of {100 * fdr:g}% ({100 * level:g}% intervals)"
    )
    return Table({name: column[order] for name, column in columns.items()}, title, 25)


def as_graph(links: Table, events: Events, baseline: Floats, significant: bool) -> nx.DiGraph[Any]:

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
