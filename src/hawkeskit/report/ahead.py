"""The report's forecast: a sentence for the top of the page, and a section."""

from typing import Any, NamedTuple

import numpy as np

from hawkeskit import plots
from hawkeskit.analysis.forecast import count_range
from hawkeskit.data.spans import round_span
from hawkeskit.errors import ExplosionError
from hawkeskit.fitting.result import Fit
from hawkeskit.report import markup, pictures
from hawkeskit.tables import Table, roughly

# The default horizon is the first round length past this share of the last sequence.
_SHARE = 1 / 30


class Ahead(NamedTuple):
    sentence: str
    section: str = ""


def _by_type(counts: Table) -> Table:
    means = np.array([roughly(mean) for mean in counts["mean"]])
    ends = zip(counts["lower"], counts["upper"], strict=True)
    ranges = [f"{lower:,} to {upper:,}" for lower, upper in ends]
    return Table({"type": counts["type"], "expected": means, "90% range": ranges}, "By type")


def ahead_of(fit: Fit, horizon: Any, seed: int) -> Ahead:
    events, asked = fit.events, horizon is not None
    if horizon is None:
        last = float(events.ends[-1] - events.starts[-1] or events.duration)
        horizon = round_span(events.clock, _SHARE * last)
    span = events.clock.span("horizon", horizon)
    expected = len(events) / events.duration * span
    paths = int(np.clip(1e6 / max(expected + events.n_types, 1), 100, 2000))
    try:
        found = fit.forecast(horizon, paths=paths, seed=seed, sequence=events.sequence_labels[-1])
    except ExplosionError as error:
        if asked and fit.model.process.surely_stable:
            raise
        return Ahead(f"There is no forecast. {error}")
    low, middle, high = count_range(found.counts.sum(axis=1), 0.9)
    length = events.clock.length(span) + " units of time" * (events.unit is None)
    where = f" of sequence {events.sequence_labels[-1]}" * (events.n_sequences > 1)
    sentence = (
        f"In the next {length}{where}, expect about {roughly(middle) if middle > 99 else middle} "
        f"event{'s' * int(middle != 1)} (90% range {low:,} to {high:,})."
    )
    caption = (
        "The running count. Half of the simulated futures stay in the dark band, 90% in the pale."
    )
    section = pictures.wide("Forecast", caption, lambda ax: plots.forecast(found, ax))
    if events.n_types > 1:
        section += markup.table(_by_type(found.tables[0]), "fit.forecast()")
    return Ahead(sentence, section + markup.bullets(found.notes))
