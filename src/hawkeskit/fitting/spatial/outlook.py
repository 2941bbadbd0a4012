"""A fit's forecast of times and places: with the uncertainty of its parameters, and widened by as
much as it would have missed in the past."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hawkeskit.analysis.forecast import Forecast, default_paths
from hawkeskit.analysis.scenarios import Scenario, paths_of
from hawkeskit.analysis.spatial.forecast import forecast_of
from hawkeskit.arrays import Floats, chance, whole
from hawkeskit.data.events import Events
from hawkeskit.fitting.outlook import cap_for, past_misses, path_notes, widened
from hawkeskit.parts.marks.completeness import hiding_cut
from hawkeskit.simulation.future import placed_future
from hawkeskit.simulation.methods import Seed, seed_number
from hawkeskit.work import announce, quietly

if TYPE_CHECKING:
    from hawkeskit.fitting.spatial.result import SpatialFit

# Each model that is drawn takes a pass over the history.
_MOST_MODELS, _LEAST_MODELS, _WORK = 40, 10, 3e5


def _misses(fit: SpatialFit, events: Events, horizon: float, rng: np.random.Generator) -> Floats:
    """Of a model of the times alone, whose events have the mean share of children in the region."""
    if hiding_cut(events) or fit.plain_check.passed:
        return np.empty((0, events.n_types))
    process = fit.model.process
    terms = tuple(term.times(process.kept) for term in process.terms)
    process = replace(process, terms=terms, kept=None)
    return past_misses(process, events.without_places(), horizon, rng)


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
        misses = _misses(fit, events, end - min(start, events.end), rng)
        centre, *scenarios = (
            Scenario(own.process, placed_future(own.process, own.layout, events, start, end))
            for own in (fit.model, *models)
        )
        scenarios = widened(scenarios, misses, len(scenarios), rng)
        sizes = np.diff(np.arange(len(scenarios) + 1) * paths // len(scenarios))
        found = paths_of(scenarios, sizes, cap, rng, marks, parents=True)
    notes = path_notes(len(models), misses, found, cap)
    return forecast_of(centre, fit.model.layout, found.drawn, level, notes)
