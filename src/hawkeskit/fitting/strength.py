"""Choosing a penalty's strength."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, chdtri

from hawkeskit.analysis.scores import score
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.solve import grouped, solve
from hawkeskit.model import Hawkes
from hawkeskit.optimise.significance import q_values
from hawkeskit.parts.kernels.expansion import overlaps
from hawkeskit.parts.penalties import GroupL1, Penalty, ScaledGroupL1
from hawkeskit.work import announce

# Of the edges that a group penalty keeps, chance should account for this share. Those that follow
# from others take the rest of 5%.
_FDR = 0.02
# With this many pairs, their median shows how far the scores of absent edges spread; but a
# dense network has few of those, so only up to that factor.
_MANY_PAIRS, _MOST_SPREAD = 50, 3.0


def _by_held_out(recipe: Recipe, events: Events, penalty: Penalty) -> Penalty:
    """Fit the first 80% at rising strengths, each from the last fit, and score the rest."""
    if len(events) < 50:
        raise InputError(f"{len(events)} events are too few to choose a strength. Give one.")
    train, test = events.split(0.8)
    ladder = penalty.strengths(len(events) / events.n_types)
    trials = list[tuple[float, Penalty]]()
    model = None
    for done, strength in enumerate([0.0, *ladder]):
        announce("Choosing the penalty's strength", done / ladder.size)
        trial = replace(recipe, penalty=type(penalty)(float(f"{strength:.3g}")))
        model = solve(trial, trial.problem(train), model).model
        trials.append((score(model.process, train, test).log_likelihood, trial.penalty or penalty))
        if trials[-1][0] < max(value for value, _ in trials) - 20 or not model.excitation.largest():
            break
    return max(trials[::-1], key=lambda trial: trial[0])[1]


def _beyond_chance(recipe: Recipe, events: Events) -> tuple[Penalty, Hawkes]:
    """From each edge's score in the fit that has none between types, which comes second."""
    announce("Choosing the penalty's strength")
    alone = replace(recipe, penalty=GroupL1(1e12), slack=max(recipe.slack, events.n_types / 2))
    problem = alone.problem(events)
    model, found, *_ = solve(alone, problem)
    kernel, layout = model.kernel, model.process.layout
    penalty = grouped(problem, recipe.link, kernel).penalty
    assert isinstance(penalty, ScaledGroupL1)
    objective = recipe.family.objective(problem, kernel, range(events.n_types))
    objective.problem = replace(problem, penalty=None)
    gradient = objective.roughly().first_order(*found[:2]).gradient[:, layout.branching]
    gradient = gradient if recipe.link.signed else np.maximum(gradient, 0.0)
    tested = recipe.free_links(events.n_types) & ~np.eye(events.n_types, dtype=bool)
    squares = penalty.scores(gradient)[:, 0][tested] ** 2
    # An edge's terms are much alike, so its score is a multiple of a chi-square of fewer degrees.
    products = overlaps(kernel.mixture(problem.source.span))
    likeness = (products**2 / np.outer(*[np.diag(products)] * 2)).sum()
    freedom, multiple = kernel.n_terms**2 / likeness, likeness / kernel.n_terms
    if squares.size >= _MANY_PAIRS:
        multiple *= np.clip(np.median(squares) / multiple / chdtri(freedom, 0.5), 1, _MOST_SPREAD)
    kept = int((q_values(chdtrc(freedom, squares / multiple), squares.size) <= _FDR).sum())
    strength = np.sqrt(multiple * chdtri(freedom, _FDR * max(kept, 1) / max(squares.size, 1)))
    return GroupL1(float(f"{strength:.3g}")), model


def with_strength(recipe: Recipe, events: Events) -> tuple[Recipe, Hawkes | None]:
    """And a model from which to climb, if one was made on the way."""
    penalty, plain = recipe.penalty, recipe.with_gain(None)
    if penalty is None or penalty.strength is not None:
        return recipe, None
    if not penalty.groups:
        return replace(recipe, penalty=_by_held_out(plain, events, penalty)), None
    penalty, model = _beyond_chance(plain, events)
    return replace(recipe, penalty=penalty), model
