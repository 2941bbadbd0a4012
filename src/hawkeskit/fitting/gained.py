"""Fitting with a hidden gain, by turns: the gain under a known excitation, and then all else under
a known baseline that stands in for the gain."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hawkeskit.analysis.effects import leading_scales
from hawkeskit.families.choice import family_of
from hawkeskit.families.family import weighed_by
from hawkeskit.families.gained.family import excitation_at_events
from hawkeskit.families.gained.learning import Learned, first_gain, learn_gain, suits
from hawkeskit.families.gained.stand_in import stand_in_from
from hawkeskit.families.gained.track import Track
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.solve import Solved, model_at, solve
from hawkeskit.model import Hawkes
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.baselines.gain import HiddenGain
from hawkeskit.work import announce, quietly

# In nats. The law's last gains are a long crawl, as those of any mixture are.
_TOLERANCE, _TOLERANCE_AN_EVENT = 0.02, 2e-6
_MAX_ROUNDS = 60


class Turn(NamedTuple):
    """A model without its gain, the best gain for it, and their log-likelihood less any penalty."""

    model: Hawkes
    learned: Learned
    value: float


class Turns:
    """`problem` has the gain as it was asked for."""

    def __init__(self, recipe: Recipe, problem: Problem) -> None:
        self.asked: HiddenGain = problem.schedule.gain
        self.recipe = recipe.with_gain(None)
        self.problem = replace(problem, schedule=replace(problem.schedule, gain=None))
        self.source = problem.source.resident
        self.track = Track.of(self.source.frame, self.source.timeline, self.asked)
        self.tolerance = max(_TOLERANCE + _TOLERANCE_AN_EVENT * self.source.size, recipe.slack)
        self.passes = 0
        # With no excitation and one level, the gain's own climb does it all.
        self.settled_at_once = (
            not problem.allows_edges
            and problem.layout.n_levels == 1
            and not self.asked.per
            and self.asked.levels is None
        )

    def gain_for(
        self, model: Hawkes, start: HiddenGain, multiple: float | None, tolerance: float
    ) -> Turn:
        """The excitation is rescaled too, from this `multiple`, unless that is None."""
        process, problem = model.process.with_gain(None), self.problem
        source = weighed_by(process, self.source).resident
        excited = excitation_at_events(family_of(process), process, source.span, source.piece)
        cost = float(excited.totals.sum())
        held = problem.branching is not None and np.nan_to_num(problem.branching).any()
        fixed = multiple is None or held or problem.penalty is not None or not cost
        terms = self.track.terms(process.levels, excited.rates)
        known = self.asked, start, terms, self.track.at_events, np.nan if fixed else cost
        learned = learn_gain(*known, tolerance, 1.0 if fixed else multiple or 0.0)
        self.passes += learned.passes
        value = learned.value - cost * fixed
        return Turn(model.with_process(process.scaled(1.0, learned.multiple)), learned, value)

    def rest_for(self, turn: Turn, search: bool) -> Solved:
        problem, process = stand_in_from(
            self.problem, turn.model.process, self.track, turn.learned.smoothed
        )
        model = turn.model.with_process(process)
        solved = solve(
            self.recipe, replace(problem, slack=self.tolerance / 10), None if search else model
        )
        theta, before = solved.solution.theta, model.process.levels
        ratios = np.divide(turn.model.process.levels, before, out=1 + 0 * before, where=before > 0)
        theta[:, problem.layout.levels] *= ratios
        self.passes += solved.solution.passes
        return solved

    def turn_at(self, solved: Solved, before: Turn, earlier: Solved | None, reach: float) -> Turn:
        """At the solution, or beyond it by `reach` times the move from an `earlier` one."""
        theta, shape_params = solved.solution[:2]
        if earlier is not None:
            theta = np.maximum(theta + reach * (theta - earlier.solution.theta), theta / 4)
            move = np.clip(reach * (shape_params - earlier.solution.shape_params), -0.5, 0.5)
            limits = self.problem.limits_around(
                self.recipe.kernel.groups(self.problem.n_types)[0][1], shape_params
            )
            if limits.shape[1] == move.size:
                move = np.nan_to_num(np.clip(move, *(limits - shape_params)))
            shape_params = shape_params + move
        model = model_at(self.recipe, self.problem, theta, shape_params)
        turn = self.gain_for(model, before.learned.gain, 1.0, self.tolerance / 2)
        paid = self.recipe.family.paid(self.problem, model.kernel, theta)
        return turn._replace(value=turn.value - paid)

    def whole(self, turn: Turn) -> Hawkes:
        """With its gain, whose mean over these events is 1 unless something held forbids it."""
        gain, process = turn.learned.gain, turn.model.process
        if self.asked.levels is None and self.problem.levels is None:
            means = self.track.means(turn.learned.smoothed.gains)
            weights = process.levels @ self.source.costs if means.size > 1 else np.ones(1)
            mean = float(means @ weights / max(weights.sum(), 1e-300)) or 1.0
            gain, process = replace(gain, levels=gain.levels / mean), process.scaled(mean)
        return turn.model.with_process(process.with_gain(gain))


def _first_turn(turns: Turns, initial: Hawkes | None) -> tuple[Turn, bool]:
    """Also whether the kernel is still to be searched for."""
    asked, problem, kernel = turns.asked, turns.problem, turns.recipe.kernel
    gain = None if initial is None else initial.process.gain
    plain = None if initial is None else initial.with_process(initial.process.with_gain(None))
    if plain is not None and gain is not None and suits(asked, gain):
        same = plain.labels == turns.source.frame.labels
        same &= plain.process.layout.n_levels == problem.layout.n_levels
        unexcited = problem.allows_edges and not plain.excitation.largest()
        alike = (plain.kernel.name, plain.kernel.n_terms) == (kernel.name, kernel.n_terms)
        if same and (alike or unexcited):
            start = replace(asked, **gain.settings() | asked.settings())
            return turns.gain_for(plain, start, 1.0, turns.tolerance), unexcited
    model = solve(turns.recipe, problem, plain).model
    if problem.levels is None:
        # Where excitation took the whole of a drive, the baseline must begin by taking it back.
        levels = (model.process.levels + problem.poisson(0)) / 2
        model = model.with_process(replace(model.process, levels=levels).scaled())
    return turns.gain_for(model, first_gain(asked), 0.5, 10 * turns.tolerance), True


def _climbed(recipe: Recipe, problem: Problem, initial: Hawkes | None) -> Solved:
    turns = Turns(recipe, problem)
    turn, search = _first_turn(turns, initial)
    # That model need not be one that the recipe allows, so the first round always counts as a gain.
    turn = turn._replace(value=-np.inf)
    earlier, reach, left = None, 1.0, np.inf
    for done in range(_MAX_ROUNDS):
        announce(f"Fitting the hidden gain: round {done + 1}")
        with quietly():
            solved = turns.rest_for(turn, search and not done)
            after = turns.turn_at(solved, turn, earlier, reach)
            reach *= 1.5
            if earlier is not None and after.value < turn.value + turns.tolerance:
                after = max(
                    after, turns.turn_at(solved, turn, None, 0.0), key=lambda one: one.value
                )
                reach = 1.0
        left, earlier = after.value - turn.value, solved if done else None
        turn = after if left > 0 else turn
        left = 0.0 if turns.settled_at_once else left
        if left < turns.tolerance:
            break
    model = turns.whole(turn)
    converged = left < turns.tolerance and turn.learned.converged
    found = solved.solution._replace(
        gain_left=max(left, 0.0), converged=converged, passes=turns.passes
    )
    size = solved.n_parameters + turns.asked.n_parameters
    return Solved(model, found, model.log_likelihood(turns.source.frame), size)


def solve_gained(recipe: Recipe, problem: Problem, initial: Hawkes | None = None) -> Solved:
    """With no `initial` model it starts from the fit without a gain. If the kernel then stays slow
    enough to have kept the drive for itself, it also starts from a gain without excitation."""
    found = _climbed(recipe, problem, initial)
    process, source = found.model.process, problem.source
    slowest = leading_scales(process)[1]
    dense = problem.allows_edges and recipe.structure is None
    if initial is not None or not dense or slowest * source.size < source.duration:
        return found
    unexcited = recipe.without_excitation(problem.n_types)
    alone = _climbed(unexcited, unexcited.problem(source.frame), None).model
    return max(found, _climbed(recipe, problem, alone), key=lambda one: one.log_likelihood)
