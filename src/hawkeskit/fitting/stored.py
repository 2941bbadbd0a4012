"""Fitting events that are streamed: a search on their sample, and a climb on them all."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hawkeskit.errors import InputError
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.result import Fit, fit_by
from hawkeskit.fitting.solve import solve
from hawkeskit.model import Hawkes
from hawkeskit.sources.pieces import Piece
from hawkeskit.sources.stored import StoredEvents
from hawkeskit.ties.settle import REDRAWN, TieRule, Ties, settle_ties


def _spread_piece(ties: Ties, seed: int, first: float, piece: Piece) -> Piece:
    events = ties.applied(piece.events, seed, first)
    return piece._replace(events=events, until=piece.until + (events.end - piece.events.end))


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
        rows = np.arange(sample.times.size)[sample.scored()]
        sample = sample.replaced(rows, weights=None, bounds=np.array([0, rows.size]))
    ties = settle_ties(sample, rule, tick, seed)[1]._replace(share=share)
    if ties.reason == REDRAWN:
        raise InputError(
            f"The clock's tick of {stored.clock.length(ties.tick or 0)} hides the order of linked "
            "events, and recovering that needs them in memory. Use read_events on a part of them, "
            "or give ties='spread' (--ties spread) and accept that directions are blurred."
        )
    if ties.action == "keep" or ties.tick is None:
        return stored, ties
    step, moved = ties.tick, ties.applied(stored.sample, seed, stored.first)
    end = stored.last + step if stored.last > stored.end - 1e-6 * step else stored.end
    sample, ends = moved.replaced(ends=np.array([end])), np.array([end])
    parts = stored.parts.changed(partial(_spread_piece, ties, seed, stored.first))
    changes = {"frame": stored.frame.replaced(ends=ends), "least_gap": step / len(stored) ** 2}
    return replace(stored, parts=parts, sample=sample, **changes), ties  # type: ignore[arg-type]


def fit_stored(
    recipe: Recipe, stored: StoredEvents, rule: TieRule, tick: Any, initial: Hawkes | None
) -> Fit:
    if recipe.penalty is not None and recipe.penalty.strength is None:
        raise InputError("Choosing a penalty's strength needs the events in memory. Give one.")
    used, ties = _settled(stored, rule, tick, recipe.seed)
    recipe = recipe.after(ties, stored.sample)
    if initial is None or initial.kernel.n_terms < recipe.kernel.n_terms:
        sample, rough = used.sample, recipe
        if recipe.penalty is not None and recipe.penalty.strength:
            strength = recipe.penalty.strength * len(sample) / len(used)
            rough = replace(recipe, penalty=type(recipe.penalty)(strength))
        initial = solve(rough, rough.problem(sample), sample.labels, sample.clock, initial).model
    return fit_by(recipe, used, ties, initial)
