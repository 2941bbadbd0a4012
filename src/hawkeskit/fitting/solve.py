"""From a recipe and its problem to a model, by a search or from an earlier model."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.data.labels import positions
from hawkeskit.engines.arrays import stream_of
from hawkeskit.errors import InputError
from hawkeskit.families.family import Earlier, Family
from hawkeskit.families.linear import small
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.model import Hawkes
from hawkeskit.optimise.newton import Solution
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.symmetry import doubled, symmetrised
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.parts.kernels.expansion import overlaps
from hawkeskit.parts.links import Link
from hawkeskit.parts.marks.weigher import observed_weights
from hawkeskit.parts.penalties import GroupL1, Units


class Solved(NamedTuple):
    model: Hawkes
    solution: Solution
    log_likelihood: float
    n_parameters: int


def _without_edges(family: Family, problem: Problem, kernel: Delay) -> Solution:
    """With every edge known to be zero, the shape parameters mean nothing, and stay at a guess."""
    found, layout = family.without_excitation(problem), problem.layout
    usual = np.log(problem.source.size / problem.source.duration)
    own = np.concatenate([part.starts(usual)[0] for _, part in kernel.groups(problem.n_types)])
    theta = layout.with_new_term(found.theta[:, layout.levels], kernel.n_terms)
    return found._replace(theta=theta, shape_params=problem.shape_params(own))


def _require_alike(family: Family, problem: Problem, kernel: Delay, initial: Hawkes) -> None:
    unit = problem.source.frame.unit
    if None not in (initial.unit, unit) and initial.unit != unit:
        raise InputError(f"initial has rates per {initial.unit}, but the events are in {unit}.")
    theirs = initial.process.delay
    same = (kernel.name, kernel.n_terms, kernel.per) == (theirs.name, theirs.n_terms, theirs.per)
    same |= family.adds_terms(kernel, initial.process)
    if not same or family.rank != initial.rank or family.link.name != initial.link.name:
        raise InputError(
            f"initial is {initial!r}. It must have the kernel, link and rank of this fit."
        )


def _earlier_levels(problem: Problem, initial: Hawkes, places: Ints) -> Floats:
    process = initial.process
    levels = problem.poisson(0)
    known = places >= 0
    same = process.layout.n_levels == problem.layout.n_levels
    earlier = (process.levels if same else problem.schedule.flat(process.baseline))[places]
    # New events may come where the old model allowed none.
    levels[known] = (np.maximum(earlier, 1e-3 * levels) if process.linear else earlier)[known]
    return levels


def earlier_of(family: Family, problem: Problem, kernel: Delay, initial: Hawkes) -> Earlier:
    _require_alike(family, problem, kernel, initial)
    labels, old = problem.source.frame.labels, positions(initial.labels)
    unnamed = len(old) == len(labels) == 1
    places = np.array([0 if unnamed else old.get(str(label), -1) for label in labels])
    own = initial.kernel.shape_params()
    if kernel.per:
        shaped = own.reshape(np.shape(initial.kernel.decay))
        own = shaped[np.ix_(*[places] * shaped.ndim)].ravel()
    given = np.resize(kernel.shape_params(), own.size)
    before = problem.shape_params_of(initial.kernel, initial.marks)
    shape_params = problem.shape_params(np.where(np.isnan(given), own, given), before)
    return Earlier(initial.process, places, _earlier_levels(problem, initial, places), shape_params)


def _groups(problem: Problem) -> bool:
    return problem.penalty is not None and problem.penalty.groups


def grouped(problem: Problem, link: Link, kernel: Delay) -> Problem:
    """With its group penalty scaled for these events, under a kernel whose values are known."""
    assert isinstance(problem.penalty, GroupL1)
    source, rates = problem.source, problem.rates
    squares = np.diag(overlaps(kernel.mixture(source.span)))
    spreads = np.sqrt(np.outer(squares, np.maximum(source.counts, 1)))
    peaks = kernel.sharpness(kernel.shape_params(), source.span)
    units = Units(link.log_slopes(rates), np.sqrt(rates), spreads, peaks)
    return replace(problem, penalty=problem.penalty.scaled(units))


def _simpler_first(recipe: Recipe, problem: Problem) -> Hawkes | None:
    """A group penalty holds the kernel that is learned without it, and each type's mark exponent
    starts from one for all."""
    learned = np.isnan(recipe.kernel.shape_params()).any()
    if _groups(problem) and learned:
        return solve(recipe, replace(problem, penalty=None, slack=max(problem.slack, 0.05))).model
    if problem.weigher and problem.learns_marks and problem.n_mark_params > 1:
        return solve(recipe, replace(problem, weigher=problem.weigher.shared())).model
    return None


def _optimum(recipe: Recipe, problem: Problem, initial: Hawkes | None) -> tuple[Solution, float]:
    """And its value with no penalty."""
    family, kernel = recipe.family, recipe.kernel.settled(problem.source.span)
    if not problem.allows_edges:
        problem = replace(problem, penalty=None) if _groups(problem) else problem
        found = _without_edges(family, problem, kernel)
        return found, found.value + family.paid(problem, kernel, found.theta)
    if _groups(problem):
        if initial is not None:
            _require_alike(family, problem, kernel, initial)
            kernel = kernel.at(initial.kernel.shape_params())
        problem = grouped(problem, recipe.link, kernel)
    if initial is None:
        found = family.search(problem, kernel)
    else:
        found = family.resume(problem, kernel, earlier_of(family, problem, kernel, initial))
    return found, found.value + family.paid(problem, kernel, found.theta)


def solve(recipe: Recipe, problem: Problem, initial: Hawkes | None = None) -> Solved:
    if problem.allows_edges and initial is None:
        initial = _simpler_first(recipe, problem)
    if recipe.partners is None:
        found, unpenalised = _optimum(recipe, problem, initial)
    else:
        found, twice = _optimum(recipe, doubled(problem, recipe.partners), initial)
        found, unpenalised = found._replace(value=found.value / 2), twice / 2
    if found.value == -np.inf and problem.levels is not None:
        raise InputError(
            "With the baseline held as given, some event has no possible cause, as a first event "
            "has none. Let the baseline be fitted, or give a later start so that it is history."
        )
    model = model_at(recipe, problem, found.theta, found.shape_params)
    size = n_parameters_of(recipe, problem, found.theta)
    if recipe.partners is None:
        size -= recipe.family.shrinkage(problem, model.kernel, found)
    return Solved(model, found, float(unpenalised), max(round(size), 0))


def model_at(recipe: Recipe, problem: Problem, theta: Floats, shape_params: Floats) -> Hawkes:
    frame, kernel = problem.source.frame, recipe.kernel.settled(problem.source.span)
    layout = problem.layout.with_terms(kernel.n_terms)
    if recipe.partners is not None:
        theta = symmetrised(theta, recipe.partners, problem.schedule, layout)
    marks = problem.weigher.fitted(problem.mark_params(shape_params)) if problem.weigher else None
    return Hawkes(
        problem.schedule.with_levels(theta[:, layout.levels], problem.source.costs),
        kernel=kernel.at(problem.own_shape_params(shape_params)),
        link=recipe.link,
        marks=marks,
        weights=observed_weights(frame, marks),
        completeness=frame.completeness and frame.completeness.rule,
        labels=frame.labels,
        unit=frame.unit,
        origin=frame.origin,
        zone=frame.clock.zone,
        **recipe.family.excitation(theta, layout),
    )


def plain_model(theta: Floats, kernel: Any, log_decay: float, events: Events) -> Hawkes:
    """With one decay, in the events' labels and clock."""
    clock = events.clock
    kernel = kernel if kernel and kernel.decay else Exponential(math.exp(log_decay))
    return Hawkes(
        theta[:, 0],
        theta[:, 1:],
        kernel,
        labels=events.labels,
        unit=clock.unit,
        origin=clock.origin,
        zone=clock.zone,
    )


def solve_small(recipe: Recipe, events: Any) -> Solved | None:
    """The compiled fit, where it applies and succeeds."""
    if not (
        isinstance(events, Events)
        and events.n_sequences == 1
        and events.times.size <= small.MAX_EVENTS
        and recipe.suits_small(events)
    ):
        return None
    count = events.n_types
    given = recipe.kernel.shape_params()[0]
    thetas = np.zeros((1, count, count + 1))
    results = np.array([[np.nan, 0.0, 0.0, 0.0]])
    spans = small.Spans(events.bounds[:1], events.bounds[1:], events.starts, events.ends)
    small.fit_small(stream_of(events), spans, given, thetas, results)
    log_decay, value, passes, _ = results[0].tolist()
    if math.isnan(log_decay):
        return None
    found = Solution(thetas[0], results[0, :1], value, 0.0, True, int(passes))
    return Solved(
        plain_model(thetas[0], recipe.kernel, log_decay, events),
        found,
        value,
        thetas.size + math.isnan(given),
    )


def n_parameters_of(recipe: Recipe, problem: Problem, theta: Floats) -> float:
    """Those that were free. Under a symmetry, a parameter and its image are one."""
    kernel = recipe.kernel
    each = np.count_nonzero(problem.source.costs) - len(problem.schedule.partitions()) + 1
    free = np.full(problem.n_types, each)
    free = free if problem.levels is None else np.isnan(problem.levels).sum(axis=1)
    entries: float = int(free.sum()) + recipe.family.n_edge_parameters(problem, kernel, theta)
    if recipe.partners is not None:
        own = recipe.partners == np.arange(problem.n_types)
        known = np.nan if problem.branching is None else problem.branching
        among = replace(problem, branching=np.where(np.outer(own, own)[None], known, 0.0))
        unmoved = free[own].sum() + recipe.family.n_edge_parameters(among, kernel, theta)
        entries = (entries + unmoved) / 2
    shapes = np.isnan(kernel.shape_params()).sum()
    if kernel.per:
        owners = problem.allowed if kernel.per == "pair" else problem.allowed.any(axis=1)
        shapes *= np.count_nonzero(owners)
    marks = problem.learns_marks * problem.n_mark_params
    return float(entries + (shapes + marks) * problem.allows_edges)
