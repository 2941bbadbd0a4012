"""Held-out scores: how much better than Poisson a model predicts events that it has not seen."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hawkeskit.analysis.intensity import rows
from hawkeskit.arrays import frozen
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.parts.process import Process
from hawkeskit.tables import Page, type_table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Score(Page):
    """Held-out log-likelihoods in nats, and the model's lead in bits an event."""

    log_likelihood: float
    poisson_log_likelihood: float
    bits_per_event: float

    def to_dict(self) -> dict[str, Any]:
        names = ("log_likelihood", "poisson_log_likelihood", "bits_per_event")
        return {name: getattr(self, name) for name in names} | {"types": self.tables[0].to_dict()}


def score(process: Process, train: Events, test: Events) -> Score:
    """Both sets of events are in the model's codes."""
    if not len(test):
        raise InputError("There are no held-out events. Hold out more.")
    # A baseline of exactly 0, or a type new to the test, would otherwise score minus infinity.
    floor = 0.5 / train.duration
    if process.linear:
        least = process.schedule.flat(np.full(process.n_types, floor))
        process = replace(process, levels=frozen(np.maximum(process.levels, least)))
    found, counts = rows(process, test), test.counts
    logs = np.log(np.maximum(found.rates, floor))
    ours = np.bincount(test.types[test.scored()], logs, test.n_types) - found.totals
    rates = np.maximum(train.counts / train.duration, floor)
    poisson = counts * np.log(rates) - rates * test.duration
    bits = float((ours - poisson).sum() / len(test) / np.log(2))
    columns = {
        "events": counts,
        "log_likelihood": ours,
        "poisson": poisson,
        "bits_per_event": (ours - poisson) / np.where(counts > 0, counts, np.nan) / np.log(2),
    }
    floored = "baselines" if process.linear else "intensities at events"
    return Score(
        f"Held-out score on {len(test):,} events, after training on {len(train):,}",
        {
            "over Poisson": f"{bits:.4g} bits an event",
            "log-likelihood": f"{ours.sum():.3f} (Poisson {poisson.sum():.3f})",
        },
        [type_table(test.labels, columns, "", counts)],
        [f"For both models, {floored} are floored at half an event over the training span."],
        log_likelihood=float(ours.sum()),
        poisson_log_likelihood=float(poisson.sum()),
        bits_per_event=bits,
    )
