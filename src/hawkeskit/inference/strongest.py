"""A test of excitation by the strongest edges alone.

Where pairs far outnumber what the events can show, a test of all edges together misses even plain
excitation. Here a few edges must gain more than any choice of as many could by chance.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from hawkeskit.arrays import Floats
from hawkeskit.model import Hawkes
from hawkeskit.parts.excitation import Dense
from hawkeskit.parts.process import Process
from hawkeskit.sources.source import Source

# With fewer pairs, the test of all is as sharp.
MANY_PAIRS = 100
# This test may raise the false alarms of the other by one part in so many.
_ALLOWANCE = 20
_GROWTH = 8


class Strongest(NamedTuple):
    """With only so many `edges`, a model has at least this log-likelihood."""

    edges: int
    value: float


def _with_edges(process: Process, kept: Floats, source: Source) -> Process:
    """The other edges' events go to the background."""
    terms = tuple(Dense("branching", term.matrix * kept, len(kept)) for term in process.terms)
    orphans = (process.excitation.matrix * (1 - kept)) @ source.counts / source.duration
    return replace(process, terms=terms, levels=process.levels + process.schedule.flat(orphans))


def strongest_of(model: Hawkes, events: Any, source: Source) -> Iterator[Strongest]:
    """Of a dense linear model: ever fewer of the edges that stand out."""
    process, count = model.process, model.n_types
    jumps = process.jumps(*np.divmod(np.arange(count**2), count)).reshape(count, count)
    rates = np.maximum(source.counts, 1) / source.duration
    promise = process.excitation.matrix * source.counts * np.log1p(jumps / rates[:, None])
    promising = np.flatnonzero(promise > 4 * np.log(count**2))
    ranked = promising[np.argsort(-promise.flat[promising], kind="stable")]
    edges = ranked.size
    while edges:
        kept = np.zeros((count, count))
        kept.flat[ranked[:edges]] = 1.0
        sparse = model.with_process(_with_edges(process, kept, source))
        yield Strongest(edges, sparse.log_likelihood(events))
        edges //= _GROWTH


def chance_of_strongest(edges: int, gain: float, pairs: int, each: int, searched: float) -> float:
    """That any `edges` of the pairs, with `each` parameters, gain this much over no excitation.

    It is Chernoff's bound for chi-square, times the number of choices: of the edges, of how many
    they are, and of a decay within `searched` e-foldings.
    """
    half = edges * each / 2
    if not gain > half:
        return 1.0
    choices = gammaln(pairs + 1) - gammaln(edges + 1) - gammaln(pairs - edges + 1)
    choices += np.log(_ALLOWANCE * edges * (edges + 1) * (1 + searched * np.sqrt(gain)))
    return float(np.exp(min(choices + half - gain + half * np.log(gain / half), 0.0)))
