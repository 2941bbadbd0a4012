"""Fitting events that are streamed: a search on their sample, and a climb on them all."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.errors import InputError
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.result import Fit
from hawkeskit.fitting.solve import solve
from hawkeskit.fitting.tuning import tuned
from hawkeskit.model import Hawkes
from hawkeskit.sources.pieces import Piece
from hawkeskit.sources.stored import StoredEvents
from hawkeskit.ties.redraw import Redrawing
from hawkeskit.ties.settle import TieRule, Ties, settle_ties
from hawkeskit.ties.spreading import Origins, ends_after


def _settle_piece(
    ties: Ties, redrawing: Redrawing | None, seed: int, firsts: Floats, piece: Piece
) -> Piece:
    origins = Origins(piece.codes, firsts[piece.codes])
    return piece._replace(events=ties.applied(piece.events, seed, origins, redrawing))


def _settled(
    stored: StoredEvents, rule: TieRule, tick: Any, seed: int
) -> tuple[StoredEvents, Ties]:
    """What to do about ties is decided on the sample."""
    share, sample = stored.tied / (len(stored) + stored.n_history), stored.sample
    if rule == "merge":
        raise InputError("Streaming does not combine with ties='merge'. Use read_events.")
    if rule == "auto" and not share:
        return stored, Ties("keep", share, reason="too few to matter")
    if sample.weights is not None:  # the lumps are on no clock
        scored = np.zeros(sample.times.size, bool)
        scored[sample.scored()] = True
        sample = sample.only(scored).replaced(weights=None)
    _, ties, redrawing = settle_ties(sample, rule, tick, seed)
    ties = ties._replace(share=share)
    if ties.action == "keep" or ties.tick is None:
        return stored, ties
    return replace(
        stored,
        parts=stored.parts.changed(partial(_settle_piece, ties, redrawing, seed, stored.firsts)),
        frame=stored.frame.replaced(ends=ends_after(stored.frame.ends, stored.lasts, ties.tick)),
        least_interval=ties.tick / len(stored) ** 2,
        sample=ties.applied(stored.sample, seed, None, redrawing),
    ), ties


def fit_stored(
    recipe: Recipe, stored: StoredEvents, rule: TieRule, tick: Any, initial: Hawkes | None
) -> Fit:
    if recipe.penalty is not None and recipe.penalty.strength is None:
        raise InputError("Choosing a penalty's strength needs the events in memory. Give one.")
    used, ties = _settled(stored, rule, tick, recipe.seed)
    recipe = recipe.after(ties, stored.sample)
    recipe, initial = tuned(recipe, used.sample, initial)
    if initial is None or initial.kernel.n_terms < recipe.kernel.n_terms:
        sample, rough = used.sample, recipe
        if recipe.penalty is not None and recipe.penalty.strength and not recipe.penalty.groups:
            strength = recipe.penalty.strength * len(sample) / len(used)
            rough = replace(recipe, penalty=type(recipe.penalty)(strength))
        initial = solve(rough, rough.problem(sample), initial).model
    return Fit.of(recipe, used, ties, initial)
