"""The rungs of the ladder that take a link: for events that hold others back, or take turns."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import xlogy

from hawkeskit.analysis.correlogram import positive_intervals
from hawkeskit.data.events import Events
from hawkeskit.errors import ExplosionError, InputError
from hawkeskit.fitting.extent import extent_of
from hawkeskit.fitting.ladder import Ladder
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.result import Fit
from hawkeskit.parts.baselines.since_last import SinceLast
from hawkeskit.parts.baselines.whole import as_baseline
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.parts.kernels.smooth import USUAL_STAGES, Smooth
from hawkeskit.parts.links import Sigmoid, Softplus
from hawkeskit.simulation.replica import replicate

# In events times types; and times the terms of a smooth kernel.
_MOST_WORK, _MOST_SMOOTH_WORK = 1_000_000, 7_000_000
_LEAST_EVENTS, _MOST_TYPES = 100, 30
# In nats: what the last event may gain by chance.
_LEAD = 10.0
# A run with this many times the events of the fullest sequence has run away; this share may.
_RUNAWAY, _RARE = 3, 0.01
# So many runs are tried, in at most so many draws of all sequences.
_TRIAL_RUNS, _TRIAL_DRAWS = 60, 4
# What a ceiling is divided by.
_LOWER = 4


def _runs_away(fit: Fit) -> bool:
    """Whether events drawn like the given ones fall into a busy state that those never showed."""
    events, rng = fit.events, np.random.default_rng(0)
    most = _RUNAWAY * (np.diff(events.bounds).max() + 10)
    draw = partial(
        replicate, fit.model.process, events, rng, max_events=int(most * events.n_sequences)
    )
    draws = min(math.ceil(_TRIAL_RUNS / events.n_sequences), _TRIAL_DRAWS)
    try:
        sizes = np.concatenate([np.diff(draw().bounds) for _ in range(draws)])
    except ExplosionError:
        return True
    return bool((sizes > most).mean() > _RARE)


def _under_a_ceiling(ladder: Ladder, recipe: Recipe, needed: bool = False) -> Fit | None:
    """A smooth kernel whose effects multiply. The ceiling is lowered for as long as bursts feed
    themselves up to it, and a model in which they do leaves the ladder."""
    events = ladder.events
    quickest = 3 / float(np.quantile(positive_intervals(events), 0.05))
    busiest = events.counts.max() / events.duration
    ceiling, recipe = max(quickest, 10 * busiest), replace(recipe, kernel=Smooth())
    while ceiling > 2 * busiest:
        fit = ladder.fit(recipe, needed=needed, link=Sigmoid(float(f"{ceiling:.2g}")))
        if fit is None or not _runs_away(fit):
            return fit
        ladder.discard(fit)
        ceiling, recipe = ceiling / _LOWER, fit.recipe
    return None


def _worth_of_last_event(events: Events) -> float:
    """The log-likelihood of `SinceLast` alone, less a nat for each level that holds an event."""
    try:
        timeline = as_baseline(SinceLast()).settled(events.clock, events).timeline(events)
    except InputError:
        return -np.inf
    scored, bounds = events.scored(), events.windows.bounds
    windows = np.repeat(np.arange(bounds.size - 1), np.diff(bounds))[scored]
    columns = timeline.which[timeline.pieces_of(windows, events.times[scored]), 0]
    cells, counts = np.unique(columns * events.n_types + events.types[scored], return_counts=True)
    exposures = np.maximum(timeline.costs()[cells // events.n_types], 1e-300)
    return float((xlogy(counts, counts / exposures) - counts - 1).sum())


def _is_affordable(events: Events) -> bool:
    small = len(events) * events.n_types <= _MOST_WORK and events.n_types <= _MOST_TYPES
    if not (small and len(events) >= _LEAST_EVENTS):
        return False
    terms = Smooth.terms_for(*extent_of(events), USUAL_STAGES)
    return len(events) * events.n_types * terms <= _MOST_SMOOTH_WORK


def lead_of_last_event(rival: Fit) -> float:
    """What the last event alone tells beyond the rival, in nats an event by AIC."""
    events = rival.events
    if rival.recipe.holds_baseline or not _is_affordable(events):
        return -np.inf
    return (_worth_of_last_event(events) + rival.aic / 2 - _LEAD) / len(events)


def by_last_event(ladder: Ladder, recipe: Recipe) -> Fit | None:
    """With a smooth kernel beside it."""
    recipe = replace(recipe.with_gain(None), structure=None, engine="numba")
    if not recipe.baseline.follows_events:
        recipe = replace(recipe, baseline=recipe.baseline + SinceLast())
    return _under_a_ceiling(ladder, recipe, needed=True)


def with_inhibition(ladder: Ladder, start: Fit, best: Fit) -> Fit:
    """The best of it and of models that inhibit, if its check finds refractoriness."""
    events = ladder.events
    if len(events) * events.n_types > _MOST_WORK or "refractoriness" not in best.plain_check.causes:
        return best
    changes = list[dict[str, Any]]()
    if _is_affordable(events) and (bounded := _under_a_ceiling(ladder, start.recipe)):
        best = min(best, bounded, key=lambda fit: fit.bic)
    if events.counts.min() >= _LEAST_EVENTS and 2 * len(events) * events.n_types <= _MOST_WORK:
        # Nearly ReLU, but with no rate of zero, which new events could find impossible.
        link = Softplus(0.05 * events.counts.min() / events.duration)
        changes += [{"kernel": Exponential(scales=count), "link": link} for count in (1, 2)]
    return min(best, ladder.climb(start, changes, 3), key=lambda fit: fit.bic)
