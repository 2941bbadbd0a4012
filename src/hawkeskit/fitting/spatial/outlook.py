"""A fit's forecast of times and places: with the uncertainty of its parameters, and moved and
widened by as much as it would have missed in the past."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hawkeskit.analysis.forecast import Forecast, default_paths
from hawkeskit.analysis.scenarios import Scenario, paths_of
from hawkeskit.analysis.spatial.forecast import forecast_of
from hawkeskit.arrays import chance, whole
from hawkeskit.data.events import Events
from hawkeskit.fitting.outlook import Past, cap_for, past_of, path_notes, widened
from hawkeskit.parts.marks.completeness import hiding_cut
from hawkeskit.simulation.future import placed_future
from hawkeskit.simulation.methods import Seed, seed_number
from hawkeskit.work import announce, quietly

if TYPE_CHECKING:
    from hawkeskit.fitting.spatial.result import SpatialFit

# Each model that is drawn takes a pass over the history.
_MOST_MODELS, _LEAST_MODELS, _WORK = 40, 10, 3e5


def _past(fit: SpatialFit, events: Events, horizon: float, rng: np.random.Generator) -> Past:
    """Of a model of the times alone, whose events have the mean share of children in the region."""
    if hiding_cut(events):
        return Past.unknown(events.n_types)
    process = fit.model.process
    terms = tuple(term.times(process.kept) for term in process.terms)
    process = replace(process, terms=terms, kept=None)
    return past_of(process, events.without_places(), horizon, rng)


def spatial_outlook(
    fit: SpatialFit,
    events: Events,
    start: float,
    horizon: float,
    paths: int | None,
    level: float,
    seed: Seed,
    marks: Any,
) -> Forecast:
    """`events` is one sequence of the fit's."""
    rng, level = np.random.default_rng(seed_number(seed)), chance("level", level)
    end, cap = start + horizon, cap_for(events, horizon)
    usual = horizon * len(events) / (events.duration or horizon)
    paths = default_paths(2 * usual + events.n_types) if paths is None else whole("paths", paths)
    count = min(int(np.clip(_WORK / len(fit.events), _LEAST_MODELS, _MOST_MODELS)), paths)
    announce("Forecasting")
    with quietly():
        models: list[Any] = fit.information.draws(count, rng, not fit.plain_check.passed)
        past = _past(fit, events, end - min(start, events.end), rng)
        # A map takes the ground of one long sequence for a lasting background, which the check
        # may not see.
        bias = past.bias()
        misses = past._replace(misses=past.misses - bias).deviations()
        if fit.plain_check.passed and not bias.any():
            misses = misses[:0]
        centre, *scenarios = (
            Scenario(own.process, placed_future(own.process, own.layout, events, start, end))
            for own in (fit.model, *models)
        )
        if bias.any():
            scenarios = [own.rescaled(np.exp(bias)) for own in scenarios]
        scenarios = widened(scenarios, misses, len(scenarios), rng)
        sizes = np.diff(np.arange(len(scenarios) + 1) * paths // len(scenarios))
        found = paths_of(scenarios, sizes, cap, rng, marks, parents=True)
    notes = path_notes(len(models), misses, found, cap)
    if bias.any():
        factor = np.exp(bias[np.abs(bias).argmax()])
        notes.append(
            f"Forecasts of the past were too {'high' if factor < 1 else 'low'}, so counts are "
            f"multiplied by as {'little' if factor < 1 else 'much'} as {factor:.2f}."
        )
    return forecast_of(centre, fit.model.layout, found.drawn, level, notes)
