"""What a recipe leaves to the data before its fit: a smooth kernel's range and sharpness, the
smoothness of its parts, and a penalty's strength."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hawkeskit.analysis.correlogram import positive_intervals
from hawkeskit.data.events import Events
from hawkeskit.families.linked.objective import roughness_of
from hawkeskit.families.linked.smoothness import supported_smoothness
from hawkeskit.families.linked.wide import link_objective
from hawkeskit.fitting.extent import extent_of
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.solve import Solved, solve
from hawkeskit.fitting.strength import with_strength
from hawkeskit.model import Hawkes
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.smooth import MAX_TERMS, USUAL_STAGES, Smooth
from hawkeskit.parts.roughness import LEAST_SMOOTHNESS, Roughness
from hawkeskit.sources.stored import StoredEvents
from hawkeskit.work import announce

# The nanoseconds, roughly, that all trial fits together may take.
_BUDGET = 1.2e10
_MOST_STAGES, _STRETCH = 24, 3.0
# Trial fits are made to this many nats; and those that only show the smoothness, to that share.
_SLACK, _SLACK_AN_EVENT = 0.05, 1e-4
# With this many events, a first fit at the least smoothness shows it well.
_MANY = 10_000
# In nats: more terms must beat their price by this much.
_MARGIN = 2.0
# The first term covers about this many intervals for each pair of types, or more.
_MEETINGS = 20
# A delay that the time observed holds fewer times than this is a trend.
_REPEATS = 30


def _rounded(delay: float) -> float:
    return float(f"{delay:.3g}")


def _first_guess(kernel: Smooth, events: Events) -> Smooth:
    shortest, longest = kernel.shortest, kernel.longest
    if not kernel.has_range:
        low, high = extent_of(events)
        high = min(high, events.duration / _REPEATS)
        shortest = shortest or _rounded(min(low, (longest or np.inf) / 4))
        longest = longest or _rounded(max(high, 4 * shortest))
    stages = kernel.stages or USUAL_STAGES
    while (
        not kernel.stages and stages > 1 and Smooth.terms_for(shortest, longest, stages) > MAX_TERMS
    ):
        stages -= 1
    return replace(kernel, shortest=shortest, longest=longest, stages=stages)


def _price(found: Solved) -> float:
    return found.n_parameters - found.log_likelihood


class _Search:
    """By AIC, one change at a time, for as long as the budget lasts."""

    def __init__(self, recipe: Recipe, problem: Problem, kernel: Smooth) -> None:
        self._recipe = recipe
        self._problem = replace(problem, slack=max(problem.slack, _SLACK))
        self._left = _BUDGET
        # At shorter delays few events meet, and a likelihood would reward a spike at each.
        intervals = np.sort(positive_intervals(problem.source.frame))
        self._soonest = intervals[: _MEETINGS * problem.n_types**2].max(initial=0.0)
        self._best: Solved | None = None
        self.kernel = kernel

    def _cost(self, kernel: Smooth) -> float:
        source, stages = self._problem.source, kernel.stages or 1
        states = self._problem.n_types * kernel.n_terms * stages
        if self._recipe.link.signed:
            return 1000.0 * (source.size + source.timeline.begins.size / 4) * (states + 50)
        return 8.0 * source.size * (states * (3 + stages / 3) + (states / stages) ** 2 / 50)

    def _fit(self, kernel: Smooth) -> Solved:
        announce("Finding the kernel's range")
        self._left -= self._cost(kernel)
        return solve(replace(self._recipe, kernel=kernel), self._problem)

    def tries(self, **changes: float) -> bool:
        """Whether the changes were affordable, and helped."""
        wanted: dict[str, Any] = self.kernel.settings() | changes
        ends = wanted["shortest"], wanted["longest"]
        if not min(self._soonest, self.kernel.shortest) <= ends[0] < ends[1]:
            return False
        source = self._problem.source
        if ends[1] > max(min(source.duration / _REPEATS, source.span), self.kernel.longest):
            return False
        if Smooth.terms_for(*ends, wanted["stages"]) > MAX_TERMS:
            return False
        other = Smooth(**wanted)
        if self._cost(other) + self._cost(self.kernel) * (self._best is None) > self._left:
            return False
        self._best = self._best or self._fit(self.kernel)
        found = self._fit(other)
        margin = _MARGIN * (other.n_terms > self.kernel.n_terms)
        if helps := _price(found) + margin < _price(self._best):
            self._best, self.kernel = found, other
        return helps

    def stretch(self, end: str, factor: float) -> bool:
        """For as long as that helps."""
        moved = False
        while self.tries(**{end: _rounded(getattr(self.kernel, end) * factor)}):
            moved = True
        return moved

    @property
    def model(self) -> Hawkes | None:
        return self._best and self._best.model


def _with_shape(recipe: Recipe, events: Events | StoredEvents) -> tuple[Smooth, Hawkes | None]:
    asked = recipe.kernel
    assert isinstance(asked, Smooth)
    own = events if isinstance(events, Events) else events.sample
    kernel = _first_guess(asked, own)
    if recipe.structure or recipe.by_term:
        return kernel, None
    plain = replace(recipe.with_gain(None), kernel=kernel, penalty=None, engine="numba")
    search = _Search(plain, plain.problem(own), kernel)
    if asked.longest is None and not search.stretch("longest", _STRETCH):
        search.stretch("longest", 1 / _STRETCH)
    if asked.shortest is None and not search.stretch("shortest", 1 / _STRETCH):
        search.stretch("shortest", _STRETCH)
    while asked.stages is None and (stages := 2 * (search.kernel.stages or 1)) <= _MOST_STAGES:
        if not search.tries(stages=stages):
            break
    return search.kernel, search.model


def _with_smoothness(recipe: Recipe, levels: float, terms: float) -> Recipe:
    parts = tuple(
        replace(part, smoothness=_rounded(levels)) if _is_open(part) else part  # type: ignore[call-arg]
        for part in recipe.baseline.parts
    )
    kernel = recipe.kernel
    kernel = replace(kernel, smoothness=_rounded(terms)) if _is_open(kernel) else kernel  # type: ignore[call-arg]
    return replace(recipe, kernel=kernel, baseline=replace(recipe.baseline, parts=parts))


def _with_ages(recipe: Recipe, events: Events | StoredEvents) -> Recipe:
    """So that refits to other events have the same levels."""
    if not (recipe.baseline.follows_events and isinstance(events, Events)):
        return recipe
    parts = tuple(
        part.settled(events.clock, events) if part.follows_events else part
        for part in recipe.baseline.parts
    )
    return replace(recipe, baseline=replace(recipe.baseline, parts=parts))


def _is_open(part: object) -> bool:
    return "smoothness" in vars(part) and vars(part)["smoothness"] is None


def _smoothed(
    recipe: Recipe, events: Events | StoredEvents, initial: Hawkes | None
) -> tuple[Recipe, Hawkes | None]:
    def forms_at(multiple: float) -> Iterator[np.ndarray]:
        own = _with_smoothness(recipe, multiple, multiple)
        return iter(roughness_of(own.problem(events), own.kernel) or ())

    found = np.full(2, LEAST_SMOOTHNESS)
    rough = replace(recipe, slack=max(recipe.slack, _SLACK_AN_EVENT * len(events)), penalty=None)
    objective = link_objective(rough.problem(events), recipe.kernel, recipe.link)
    if recipe.penalty is not None or not objective.affords_whole_curvature:
        return _with_smoothness(recipe, *found), initial
    unit = Roughness(*(two - one for one, two in zip(forms_at(1), forms_at(2), strict=True)))
    for _ in range(1 if len(events) > _MANY else 2):
        announce("Finding the smoothness")
        own = _with_smoothness(rough, *found)
        problem = own.problem(events)
        initial, solution, *_ = solve(own, problem, initial)
        objective = link_objective(problem, initial.kernel, own.link)
        found = supported_smoothness(objective, *solution[:2], unit, found)
    return _with_smoothness(recipe, *found), initial


def tuned(
    recipe: Recipe, events: Events | StoredEvents, initial: Hawkes | None = None
) -> tuple[Recipe, Hawkes | None]:
    """With nothing left open, and a model from which to climb if one was made on the way. An
    `initial` model's kernel has its say first."""
    recipe, kernel = _with_ages(recipe, events), recipe.kernel
    if isinstance(kernel, Smooth) and not (kernel.has_range and kernel.stages):
        if initial is not None and isinstance(initial.kernel, Smooth):
            kernel = Smooth(**initial.kernel.settings() | kernel.settings())
        else:
            kernel, made = _with_shape(recipe, events)
            initial = initial or made
        recipe = replace(recipe, kernel=kernel)
        recipe.require_possible(events.n_types)
    if recipe.link.multiplies and any(map(_is_open, (kernel, *recipe.baseline.parts))):
        recipe, initial = _smoothed(recipe, events, initial)
    if isinstance(events, Events):
        recipe, made = with_strength(recipe, events)
        initial = made or initial
    return recipe, initial
