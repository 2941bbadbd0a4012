"""Each event's type and time, as a model would have predicted them from the events before."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from hawkeskit.analysis.intensity import intensity
from hawkeskit.analysis.quiet import Quiet, delay_edges
from hawkeskit.arrays import Array, Floats
from hawkeskit.data.events import Events
from hawkeskit.data.labels import decode
from hawkeskit.errors import InputError
from hawkeskit.memory import require_memory
from hawkeskit.parts.process import Process
from hawkeskit.tables import Page, plain
from hawkeskit.work import announce, job

# Waits are followed for this many mean intervals, and go on from there at the last rate.
_HORIZON = 2000


def _mean_waits(hazards: Floats, edges: Floats) -> Floats:
    """With a steady rate within each cell."""
    hazards = np.minimum(np.maximum.accumulate(hazards, axis=1), 1e300)
    steps, widths = np.maximum(np.diff(hazards, axis=1), 1e-300), np.diff(edges)
    within = np.exp(-hazards[:, :-1]) * -np.expm1(-steps) / steps @ widths
    left = np.exp(-hazards[:, -1])
    with np.errstate(over="ignore"):
        beyond = np.where(steps[:, -1] > 1e-200, widths[-1] * (left / steps[:, -1]), np.inf)
    return within + np.where(left > 0, beyond, 0.0)


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """For each scored event, in order.

    Attributes
    ----------
    probabilities
        Of its being of each type, given its time and all earlier events. Shape (events, types).
    """

    probabilities: Floats
    events: Events
    _process: Process

    @cached_property
    def _since(self) -> Floats:
        """Just after the last earlier event, or else the start of the stretch observed."""
        events, (bounds, starts, _, _) = self.events, self.events.windows
        opens = np.repeat(starts, np.diff(bounds))
        before = np.append(-np.inf, events.times[:-1])
        before[events.bounds[:-1][np.diff(events.bounds) > 0]] = -np.inf
        # Tied events have the same past.
        fresh = np.where(before < events.times, np.arange(before.size), 0)
        before = before[np.maximum.accumulate(fresh)]
        return np.maximum(np.nextafter(before, np.inf), opens)[events.scored()]

    @cached_property
    def wait(self) -> Floats:
        """The mean wait for it after the event before, as it was known then."""
        events, waits = self.events, []
        edges = delay_edges(self._process, _HORIZON * (events.duration or 1.0) / len(events))
        runs = events.sequences[events.scored()]
        cuts = np.flatnonzero(np.diff(runs)) + 1
        with job():
            for run, starts in zip(
                runs[np.append(0, cuts)], np.split(self._since, cuts), strict=True
            ):
                announce("Predicting times", run / events.n_sequences)
                quiet = Quiet(self._process, events, run, starts, edges)
                waits += [_mean_waits(hazards, edges) for hazards in quiet.hazards()]
        return np.concatenate(waits)

    @property
    def time(self) -> Floats:
        """Its mean time, as it was expected after the event before: that one's, plus the `wait`.
        It counts as `events.times` does."""
        return self._since + self.wait

    @property
    def type(self) -> Array:
        """The label of the likeliest."""
        return decode(self.events.labels, self.probabilities.argmax(axis=1))

    @property
    def accuracy(self) -> float:
        """The share of the events that were of the likeliest type."""
        came = self.events.types[self.events.scored()]
        return float(np.mean(self.probabilities.argmax(axis=1) == came))

    @property
    def time_error(self) -> float:
        """The root of the mean squared error of `time`."""
        return float(np.sqrt(np.mean((self.time - self.events.times[self.events.scored()]) ** 2)))

    def _extra_columns(self) -> dict[str, Array]:
        came = self.events.types[self.events.scored()]
        return {
            "likeliest_type": self.type,
            "probability": self.probabilities[np.arange(came.size), came],
            "wait": np.maximum(self.events.times[self.events.scored()] - self._since, 0.0),
            "mean_wait": self.wait,
        }

    def columns(self) -> dict[str, Array]:
        """The scored events. `probability` is that of the type that came."""
        known = {name: own[self.events.scored()] for name, own in self.events.columns().items()}
        return known | self._extra_columns()

    def to_frame(self) -> pd.DataFrame:
        return self.events.to_frame().iloc[self.events.scored()].assign(**self._extra_columns())

    def to_dict(self) -> dict[str, Any]:
        errors = {"accuracy": self.accuracy, "time_error": plain(self.time_error)}
        return {"n_events": len(self.events), **errors}

    def _page(self) -> Page:
        usual = self.events.counts.max() / len(self.events)
        error = self.time_error
        facts = {
            "types named right": f"{self.accuracy:.1%} (by the commonest type, {usual:.1%})",
            "error in the time": self.events.clock.length(error) if error < np.inf else "no limit",
        }
        return Page(f"Predictions of {len(self.events):,} events, each from those before", facts)

    def __repr__(self) -> str:
        return repr(self._page())

    def _repr_html_(self) -> str:
        return self._page()._repr_html_()


def predict_next(process: Process, events: Events) -> Prediction:
    process.require_recursive()
    if not len(events):
        raise InputError(f"There are no events to predict: {events}.")
    what = f"The chances of {process.n_types:,} types at {len(events):,} events"
    require_memory(24 * len(events) * process.n_types, what, "Predict fewer events at a time.")
    runs = events.sequences[events.scored()]
    cuts = np.flatnonzero(np.diff(runs)) + 1
    each = zip(runs[np.append(0, cuts)], np.split(events.times[events.scored()], cuts), strict=True)
    rates = np.vstack(
        [intensity(process, events.sequence_range(run, run + 1), 0, times) for run, times in each]
    )
    # Where the model allows no event at all, it favours no type.
    rates[rates.sum(axis=1) == 0] = 1.0
    return Prediction(rates / rates.sum(axis=1, keepdims=True), events, process)
