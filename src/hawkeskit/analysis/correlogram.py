"""The raw rate of one type after an event of another, with no model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import pandas as pd

from hawkeskit.arrays import Floats, Ints, checked
from hawkeskit.data.events import Events
from hawkeskit.data.labels import Labels, code_of, named
from hawkeskit.engines.arrays import stream_of
from hawkeskit.errors import InputError
from hawkeskit.loops.pairs import count_pairs
from hawkeskit.memory import require_memory
from hawkeskit.sources.stored import in_memory
from hawkeskit.tables import Table
from hawkeskit.work import job

_BINS_A_DECADE = 6
# Of the events' intervals: this share is shorter than the first bin's end.
_SHORTEST = 0.002


@dataclass(frozen=True, eq=False, repr=False)
class Correlogram:
    """Arrays have the shape (targets, sources, bins). Bin b holds the delays above `edges[b]` and
    up to `edges[b + 1]`.

    Attributes
    ----------
    counts
        The pairs of events in which the target follows the source.
    expected
        What `counts` would be if the events were independent.
    mean_rates
        Of each target.
    """

    targets: Labels
    sources: Labels
    edges: Floats
    counts: Floats
    expected: Floats
    mean_rates: Floats

    @property
    def delays(self) -> Floats:
        """The middle of each bin."""
        return (self.edges[1:] + self.edges[:-1]) / 2

    @property
    def ratios(self) -> Floats:
        """The target's rate after an event of the source, over its mean rate. Unlike a kernel, it
        includes what comes through other events, and from causes that both share."""
        unknown = np.full(self.counts.shape, np.nan)
        return np.divide(self.counts, self.expected, out=unknown, where=self.expected > 0)

    @property
    def rates(self) -> Floats:
        return self.ratios * self.mean_rates[:, None, None]

    def table(self) -> Table:
        targets, sources, bins = np.indices(self.counts.shape).reshape(3, -1)
        columns = {
            "source": named(self.sources, sources),
            "target": named(self.targets, targets),
            "from": self.edges[bins],
            "to": self.edges[bins + 1],
            "pairs": self.counts.ravel().astype(np.int64),
            "expected": self.expected.ravel(),
            "ratio": self.ratios.ravel(),
            "rate": self.rates.ravel(),
        }
        return Table(columns, "Pairs of events by delay, beside what chance would give")

    def to_frame(self) -> pd.DataFrame:
        return self.table().to_frame()

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def pairs_of(events: Events, edges: Floats, targets: Ints, sources: Ints) -> Correlogram:
    """For distinct codes."""
    shape = targets.size, edges.size - 1, sources.size + 1
    what = f"A correlogram of {targets.size:,} by {sources.size:,} types"
    require_memory(40 * int(np.prod(shape)), what, "Name some with targets and sources.")
    rows, columns = np.full(events.n_types, -1), np.full(events.n_types, sources.size)
    rows[targets], columns[sources] = np.arange(targets.size), np.arange(sources.size)
    counts, seen = np.zeros(shape), np.zeros(shape[:2])
    count_pairs(stream_of(events), edges.copy(), rows, columns, counts, seen)
    rates = events.counts / events.duration
    ours, theirs = (tuple(events.labels[code] for code in own) for own in (targets, sources))
    expected = seen[:, None] * rates[sources, None]
    return Correlogram(
        ours, theirs, edges, counts[..., :-1].swapaxes(1, 2), expected, rates[targets]
    )


def positive_intervals(events: Events) -> Floats:
    """Between neighbouring events of a sequence."""
    steps = np.diff(events.times)[np.diff(events.sequences) == 0]
    return steps[steps > 0]


def _usual_edges(events: Events) -> Floats:
    intervals = positive_intervals(events)
    if not intervals.size:
        raise InputError("No sequence has events at two different times, so there are no delays.")
    low = float(np.quantile(intervals, _SHORTEST))
    high = max(float((events.windows.ends - events.windows.starts).max()) / 10, 10 * low)
    count = int(np.ceil(np.log10(high / low) * _BINS_A_DECADE))
    return np.append(0.0, np.geomspace(low, high, count + 1))


def correlogram(
    events: Events,
    edges: Any = None,
    *,
    targets: Sequence[Any] | None = None,
    sources: Sequence[Any] | None = None,
) -> Correlogram:
    """Count the pairs of events within each window, by their types and delay.

    Parameters
    ----------
    edges
        Ascending delays, as numbers or spans such as "5ms". By default six bins to a decade, from
        the shortest intervals to a tenth of the longest window.
    targets, sources
        Labels. By default all.
    """
    events = in_memory(events, "A correlogram")
    if not isinstance(events, Events) or not 0 < events.duration < np.inf:
        raise InputError("A correlogram takes Events whose window has a length.")
    events = events.without_places()
    if edges is None:
        cuts = _usual_edges(events)
    else:
        cuts = checked("edges", [events.clock.span("edges", edge) for edge in np.ravel(edges)])
    if cuts.size < 2 or not (np.diff(cuts) > 0).all():
        raise InputError("edges must be two or more delays, in ascending order.")

    def codes(name: str, given: Any) -> Ints:
        if given is None:
            return np.arange(events.n_types)
        own = given if isinstance(given, list | tuple | np.ndarray) else [given]
        return np.array(list({code_of(name, label, events.labels): 0 for label in own}), np.int64)

    with job():
        return pairs_of(events, cuts, codes("targets", targets), codes("sources", sources))
