"""Choosing a penalty's strength by held-out likelihood."""

from dataclasses import replace

from hawkeskit.analysis.scores import score
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.solve import solve
from hawkeskit.parts.penalties import Penalty
from hawkeskit.work import announce


def choose_strength(recipe: Recipe, events: Events, penalty: Penalty) -> Penalty:
    """Fit the first 80% at rising strengths, each from the last fit, and score the rest."""
    if len(events) < 50:
        raise InputError(f"{len(events)} events are too few to choose a strength. Give one.")
    train, test = events.split(0.8)
    recipe = recipe.with_gain(None)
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
