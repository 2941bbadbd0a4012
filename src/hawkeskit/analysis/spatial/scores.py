"""Scores of times and of places, apart."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.analysis.scores import Score
from hawkeskit.analysis.spatial.residuals import rows_in_time
from hawkeskit.arrays import Floats, frozen, sum_by
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.families.spatial.likelihood import Likelihood
from hawkeskit.parts.process import Process
from hawkeskit.parts.spatial.space import Space
from hawkeskit.tables import type_table


class Split(NamedTuple):
    """A log-likelihood in nats: of the times and types, and of the places given those."""

    time: float
    place: float


def _by_type(likelihood: Likelihood) -> tuple[Floats, Floats]:
    """The log-likelihood of the times, and of the places."""
    types, count = likelihood.catalogue.scored.types, likelihood.process.n_types
    with np.errstate(divide="ignore", invalid="ignore"):
        in_time = np.log(rows_in_time(likelihood).rates)
        places = sum_by(types, likelihood.logs - in_time, count)
    return sum_by(types, in_time, count) - likelihood.totals, places


def split_of(likelihood: Likelihood) -> Split:
    return Split(*(float(part.sum()) for part in _by_type(likelihood)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SpatialScore(Score):
    """Its Poisson model is the background alone, with a map that was fitted for that. `time` and
    `place` are the model's log-likelihood in nats an event, and add up to the whole."""

    time: float
    place: float

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"time": self.time, "place": self.place}


def _floored(process: Process, space: Space, train: Events, test: Events) -> Likelihood:
    """A baseline of exactly 0 could score minus infinity."""
    least = process.schedule.flat(np.full(process.n_types, 0.5 / train.duration))
    return Likelihood.of(
        replace(process, levels=frozen(np.maximum(process.levels, least))), space, test
    )


def score_in_space(
    model: tuple[Process, Space], alone: tuple[Process, Space], train: Events, test: Events
) -> SpatialScore:
    if not (size := len(test)):
        raise InputError("There are no held-out events. Hold out more.")
    (times, places), plain = (_by_type(_floored(*own, train, test)) for own in (model, alone))
    ours, poisson, counts = times + places, np.sum(plain, axis=0), test.counts
    bits = float((ours - poisson).sum() / size / np.log(2))
    time, place = float(times.sum() / size), float(places.sum() / size)
    columns = {"events": counts, "log_likelihood": ours, "time": times, "place": places}
    columns["poisson"] = poisson
    facts = {
        "over the background alone": f"{bits:.4g} bits an event",
        "log-likelihood": f"{ours.sum():.3f} (the background alone {poisson.sum():.3f})",
        "in nats an event": f"{time + place:.4f}: {time:.4f} in time, {place:.4f} in place",
    }
    notes = ["For both models, baselines are floored at half an event over the training span."]
    if test.outside.size:
        notes.append(f"{test.outside.size:,} events outside the region excite but are not scored.")
    return SpatialScore(
        f"Held-out score on {size:,} events, after training on {len(train):,}",
        facts,
        [type_table(test.labels, columns, "", counts)],
        notes,
        log_likelihood=float(ours.sum()),
        poisson_log_likelihood=float(poisson.sum()),
        bits_per_event=bits,
        time=time,
        place=place,
    )


def place_gain(likelihood: Likelihood) -> float:
    """What the places of earlier events tell of later ones beyond the map, in nats for each event
    that is triggered."""
    densities = likelihood.space.densities(*likelihood.catalogue.scored[:3])
    by_map = np.log(np.maximum(rows_in_time(likelihood).rates * densities, 1e-300))
    triggered = (1 - likelihood.backgrounds / likelihood.rates).sum()
    return float((likelihood.logs - by_map).sum() / max(triggered, 1.0))
