"""A fit's forecast: under the explanation that the events support, with the uncertainty of its
parameters, and widened by as much as it would have missed in the past."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, softmax, stdtrit

from hawkeskit.analysis.forecast import Forecast, assembled, counts_of, default_paths, quiet_chance
from hawkeskit.analysis.scenarios import Paths, Scenario, paths_of
from hawkeskit.arrays import Floats, chance, stable_order, whole
from hawkeskit.data.events import Events
from hawkeskit.errors import ExplosionError
from hawkeskit.fitting.estimate import Estimate
from hawkeskit.fitting.rivals.batches import Batches
from hawkeskit.fitting.rivals.explanation import Explanation
from hawkeskit.fitting.rivals.trials import GAIN
from hawkeskit.fitting.robust import Robust
from hawkeskit.inference.bootstrap import tamed
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.parts.process import Process
from hawkeskit.simulation.methods import Seed, seed_number
from hawkeskit.work import announce, quietly

# Models are drawn up to this many times, and fewer where events or parameters are many.
_MOST_MODELS, _LEAST_MODELS, _WORK = 100, 10, 4e6
# Up to this many events, a decay that is not known is drawn from a grid of this many.
_FEW_EVENTS, _DECAYS = 2000, 10
# A low-rank model is drawn by refitting, this often, if its events times types are this few.
_REFITS, _REFIT_WORK = 8, 2e6
# A path that may explode is stopped at this many times the usual count, and no sooner than here.
_CAP, _LEAST_CAP = 30, 10_000
# The past is forecast in this many windows, each up to this share of it and this many events.
_WINDOWS, _LONGEST, _MOST_EVENTS = 24, 1 / 6, 20_000
_LEAST_EVENTS, _EVENTS_A_WINDOW = 60, 1e5
# The model was fitted to that past, so only this share of its variance is taken off the misses.
_TRUSTED = 0.5
# A mean miss of this many standard errors is a bias.
_SURE = 3.0
# A horizon of this many windows is a guess that nothing changes.
_FAR = 3.0
# Of the log of the factor on a count.
_WIDEST = 1.2


def cap_for(events: Events, horizon: float) -> int:
    return int(
        min(max(_CAP * horizon * len(events) / (events.duration or horizon), _LEAST_CAP), 1e7)
    )


class Past(NamedTuple):
    """How forecasts of one sequence's past went: each window's miss in each type's log count, the
    variance that the model expected of it, the horizon in windows, and the separate windows."""

    misses: Floats
    expected: Floats
    stretch: float = 1.0
    windows: float = 1.0

    @classmethod
    def unknown(cls, n_types: int) -> Past:
        return cls(np.empty((0, n_types)), np.zeros(n_types))

    def bias(self) -> Floats:
        """The mean miss, as far as it is beyond doubt."""
        if not self.misses.size:
            return np.zeros(self.expected.size)
        mean = self.misses.mean(axis=0)
        doubt = _SURE**2 * self.misses.var(axis=0, ddof=1) / self.windows
        return mean * np.maximum(1 - doubt / np.maximum(mean**2, 1e-12), 0.0)

    def deviations(self) -> Floats:
        """Their squares add up to the variance that there was beyond the model's own."""
        if not self.misses.size:
            return self.misses
        squares = np.maximum(np.mean(np.square(self.misses), axis=0), 1e-12)
        # What the model lacks is taken to wander, so its variance grows with the horizon.
        excess = np.maximum(squares - _TRUSTED * self.expected, 0.0) * self.stretch
        # Few separate windows give a rough variance, and Student's quantile pays for that.
        excess *= (stdtrit(self.windows, 0.95) / ndtri(0.95)) ** 2
        return self.misses * np.sqrt(np.minimum(excess, _WIDEST**2) / squares / _WINDOWS)


def past_of(process: Process, events: Events, horizon: float, rng: np.random.Generator) -> Past:
    span = events.end - events.start
    if len(events) < _LEAST_EVENTS or not process.linear or not span > 0:
        return Past.unknown(events.n_types)
    length = min(horizon, _LONGEST * span, _MOST_EVENTS * span / len(events))
    paths = np.array([int(np.clip(_EVENTS_A_WINDOW * span / length / len(events), 8, 60))])
    scored = events.times[events.scored()], events.types[events.scored()]
    misses, expected = [], []
    for start in np.linspace(events.start + span / 8, events.end - length, _WINDOWS):
        known = replace(process, levels=process.schedule.held_from(start, process.levels))
        scenario = Scenario.of(known, events, start, start + length)
        logs = np.log(paths_of([scenario], paths, cap_for(events, length), rng).counts + 2.0)
        inside = slice(*np.searchsorted(scored[0], [start, start + length], "right"))
        observed = np.bincount(scored[1][inside], minlength=events.n_types)
        misses.append(np.log(observed + 2.0) - logs.mean(axis=0))
        expected.append(logs.var(axis=0, ddof=1) * (1 + 1 / paths))
    windows = min(span / length, _WINDOWS)
    return Past(np.array(misses), np.mean(expected, axis=0), horizon / length, windows)


def _over_decays(estimate: Estimate, count: int, rng: np.random.Generator) -> list[Process]:
    """Where no excitation stands out, the best decay is noise, and excitation at another could have
    gone unseen. So the models come from a grid of decays, by their likelihood."""
    rate = len(estimate.events) / estimate.events.duration
    decays = np.geomspace(min(5 / estimate.span, rate), 10 * rate, _DECAYS)
    fits = [estimate.variant(replace(estimate.recipe, kernel=Exponential(own))) for own in decays]
    # By Laplace's rule a decay also counts for the range of branching that it leaves open.
    rooms = [np.clip(fit.standard_errors.branching.mean(), 1e-3, 1.0) for fit in fits]
    sizes = rng.multinomial(count, softmax(np.log(rooms) + [fit.log_likelihood for fit in fits]))
    drawn = (
        Robust(fit, False).sample(size, rng) for fit, size in zip(fits, sizes, strict=True) if size
    )
    return [model.process for models in drawn for model in models]


def _models(explanation: Explanation, most: int, rng: np.random.Generator) -> list[Process]:
    estimate = explanation.supported
    model, size = tamed(estimate.model, estimate.events), len(estimate.events)
    if model.rank is None:
        count = int(
            np.clip(_WORK / (size + 10 * estimate.n_parameters), _LEAST_MODELS, _MOST_MODELS)
        )
        vague = estimate.decay_learned and model.process.plain and not explanation.found
        if vague and estimate.excites and size <= _FEW_EVENTS:
            return _over_decays(estimate, min(count, most), rng)
        robust = explanation.robust if estimate is explanation.estimate else Robust(estimate, True)
        return [drawn.process for drawn in robust.sample(min(count, most), rng)]
    try:
        drawn = estimate.sample(_REFITS, rng) if size * model.n_types <= _REFIT_WORK else [model]
    except ExplosionError:
        drawn = [model]
    return [own.process for own in drawn]


def _in_batches(found: Paths, batches: Batches, rng: np.random.Generator) -> Paths:
    """Each event becomes a batch, of the size of one that its type has had."""
    events, sizes = batches.events, batches.sizes
    order = stable_order(events.types, events.n_types)
    counts, types = np.bincount(events.types, minlength=events.n_types), found.drawn.types
    picks = (np.cumsum(counts) - counts)[types] + (rng.random(types.size) * counts[types]).astype(
        int
    )
    drawn = found.drawn.repeated(sizes[order[np.minimum(picks, order.size - 1)]])
    return found._replace(drawn=drawn, counts=counts_of(drawn, events.n_types))


def widened(
    scenarios: list[Scenario], misses: Floats, count: int, rng: np.random.Generator
) -> list[Scenario]:
    """About this many, whose counts vary as the deviations of the `Past` did, if there were any."""
    if not misses.any():
        return scenarios
    shifts = rng.standard_normal(((count + 1) // 2, len(misses))) @ misses
    factors = np.exp(np.vstack([shifts, -shifts]))
    return [scenarios[k % len(scenarios)].rescaled(own) for k, own in enumerate(factors)]


def path_notes(models: int, misses: Floats, found: Paths, cap: int) -> list[str]:
    notes = [f"The paths come from {models} models, drawn from the fit's uncertainty."] * (
        models > 1
    )
    if (spread := float(np.sqrt((misses**2).sum(axis=0)).max(initial=0.0))) > 0.02:
        notes.append(
            "Forecasts of the past missed by more than the model allows, so each type's count "
            f"varies by a further factor of up to {np.exp(spread):.2f}."
        )
    if found.ran_away.any():
        notes.append(
            f"The fit is near or past criticality: {found.ran_away.mean():.1%} of the paths run "
            f"away, and were stopped near {cap:,} events. Means, and counts that high, are "
            "lower limits."
        )
    return notes


def outlook(
    explanation: Explanation,
    events: Events,
    start: float,
    horizon: float,
    paths: int | None,
    level: float,
    seed: Seed,
    marks: Any,
) -> Forecast:
    """`events` is one sequence of the explanation's."""
    rng, level = np.random.default_rng(seed_number(seed)), chance("level", level)
    fitted = explanation.supported
    model = tamed(fitted.model, fitted.events)
    process, end, cap = model.process, start + horizon, cap_for(events, horizon)
    centre = Scenario.of(process, events, start, end)
    announce("Forecasting")
    with quietly():
        models = _models(explanation, _MOST_MODELS if paths is None else whole("paths", paths), rng)
        misses = np.empty((0, events.n_types))
        if explanation.doubted or explanation.doubts or not process.surely_stable:
            misses = past_of(process, events, end - min(start, events.end), rng).deviations()
        scenarios = [Scenario.of(own.with_gain(None), events, start, end) for own in models]
        scenarios = [
            own._replace(process=own.process.with_gain(centre.process.gain)) for own in scenarios
        ]
        count = max(len(scenarios), _MOST_MODELS if events.n_types < 200 else _LEAST_MODELS)
        scenarios = widened(scenarios, misses, count, rng)
        if paths is None:
            some = scenarios[:: len(scenarios) // _LEAST_MODELS or 1]
            pilot = paths_of(some, np.ones(len(some), int), cap, rng, marks)
            paths = default_paths(pilot.counts.sum(axis=1).mean() + events.n_types)
        sizes = np.diff(np.arange(len(scenarios) + 1) * paths // len(scenarios))
        found = paths_of(scenarios, sizes, cap, rng, marks)
        chances = [quiet_chance(*own) for own in scenarios]
    if explanation.batches is not None:
        found = _in_batches(found, explanation.batches, rng)
    quiet = None if None in chances else float(np.mean(chances))  # type: ignore[arg-type]
    notes = [
        f"It allows for {trial.name}."
        for trial in explanation.accepted
        if trial.kind != GAIN or not explanation.linear
    ]
    if model is not fitted.model:
        notes.append("A few types seem to excite themselves without end, and were held back.")
    notes += path_notes(len(models), misses, found, cap)
    if horizon > _FAR * explanation.estimate.events.duration:
        notes.append(
            "The horizon is far longer than the time observed, whose pattern may not last."
        )
    return assembled(*centre, found.drawn, found.counts, level, None, quiet, notes)
