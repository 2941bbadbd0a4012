"""From a recipe and its problem to a model: the right solver, from a search or an earlier model."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.clock import Clock
from hawkeskit.data.events import Events
from hawkeskit.data.labels import Labels, positions
from hawkeskit.engines.lowrank import Factors
from hawkeskit.engines.stream import stream_of
from hawkeskit.errors import InputError
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.model import Hawkes
from hawkeskit.parts.kernels import Delay, Exponential
from hawkeskit.parts.marks import observed_weights
from hawkeskit.parts.powerlaw import PowerLaw
from hawkeskit.solvers import small
from hawkeskit.solvers.factors import FactorObjective, fit_factors, fit_factors_baseline, resumable
from hawkeskit.solvers.linked import climb_linked, fit_linked, fit_linked_baseline
from hawkeskit.solvers.newton import Solution
from hawkeskit.solvers.problem import Problem
from hawkeskit.solvers.scales import fit_scales
from hawkeskit.solvers.search import fit_baseline
from hawkeskit.solvers.shapes import climb_from, fit_linear, learns_scales


class Solved(NamedTuple):
    model: Hawkes
    solution: Solution
    log_likelihood: float
    n_parameters: int


def dials_of(model: Hawkes, problem: Problem, own: Delay | None = None) -> Floats:
    """A model's dials as a solver holds them; with `own`, those of one group of its targets."""
    exponent = getattr(model.marks, "exponent", None) or 0.0
    marks = None
    if problem.weigher is not None and problem.learns_marks:
        marks = np.array([exponent * problem.weigher.unit])
    return problem.dials((own or model.process.delay).dials(), marks)


def baseline_value(recipe: Recipe, problem: Problem) -> float:
    """The greatest log-likelihood with no excitation, and with no level held."""
    problem = replace(problem, levels=None)
    if problem.columns == 1:
        return problem.passes.poisson_value()
    if recipe.structure is not None:
        return fit_factors_baseline(problem)
    return (
        fit_baseline(problem) if recipe.linear else fit_linked_baseline(problem, recipe.link)
    ).value


def _without_links(recipe: Recipe, problem: Problem, kernel: Delay) -> Solution:
    """With every link known to be zero, the dials mean nothing, and stay at a plain value."""
    found = fit_baseline(problem) if recipe.linear else fit_linked_baseline(problem, recipe.link)
    groups = kernel.groups(problem.n_types)
    usual = np.log(problem.passes.size / problem.passes.duration)
    own = np.concatenate([part.dials() for _, part in groups])
    guess = [-usual, np.log(2)] if isinstance(kernel, PowerLaw) else usual
    theta = np.pad(
        found.theta[:, : problem.columns], ((0, 0), (0, kernel.n_terms * problem.n_types))
    )
    return found._replace(theta=theta, dials=problem.dials(np.where(np.isnan(own), guess, own)))


def _resumed(
    recipe: Recipe, problem: Problem, kernel: Delay, initial: Hawkes, labels: Labels
) -> Solution:
    """The climb from an earlier model. Types that are new to it start with no links."""
    process, places, corner = initial.process, positions(initial.labels), problem.columns
    rank = recipe.structure and recipe.structure.rank
    if (
        recipe.linear
        and rank is None
        and process.shared_scales
        and learns_scales(kernel)
        and kernel.n_terms > len(process.terms)
    ):
        fewer = _resumed(recipe, problem, Exponential(scales=len(process.terms)), initial, labels)
        return fit_scales(problem, Exponential(scales=kernel.n_terms), fewer)
    alike = [(type(k), k.n_terms, getattr(k, "per", None)) for k in (kernel, process.delay)]
    if alike[0] != alike[1] or rank != initial.rank or type(recipe.link) is not type(initial.link):
        raise InputError(
            f"initial is {initial!r}. It must have the kernel, link and rank of this fit."
        )
    old = np.array(
        [places.get(str(label), -1) if len(places) + len(labels) > 2 else 0 for label in labels]
    )
    known, levels = old >= 0, problem.poisson(0)
    same = process.levels.shape[1] == corner
    earlier = (process.levels if same else problem.schedule.flat(process.baseline))[old]
    # New events may come where the old model allowed none.
    levels[known] = (np.maximum(earlier, 1e-3 * levels) if recipe.linear else earlier)[known]
    own = process.delay.dials()
    if per := getattr(kernel, "per", None):
        shaped = own.reshape((initial.n_types,) * (1 + (per == "pair")))
        own = shaped[np.ix_(*[old] * shaped.ndim)].ravel()
    given = np.resize(kernel.dials(), own.size)
    dials = problem.dials(np.where(np.isnan(given), own, given), dials_of(initial, problem))
    if recipe.structure is not None and isinstance(kernel, Exponential):
        objective = FactorObjective(problem, recipe.structure, kernel.n_terms)
        rest = ((part[old].T * known).T for part in process.factors()[1:])
        start = resumable(objective, Factors(levels, *rest)), dials
        return fit_factors(objective, kernel, recipe.seed, recipe.tolerance, start)
    terms = (term.matrix[np.ix_(old, old)] * np.outer(known, known) for term in process.terms)
    theta = np.hstack([levels, *terms])
    if not recipe.linear:
        return climb_linked(problem, recipe.link, (theta, dials), bool(np.isnan(given).any()))
    return climb_from(problem, kernel, theta, dials)


def solve(
    recipe: Recipe, problem: Problem, labels: Labels, clock: Clock, initial: Hawkes | None = None
) -> Solved:
    kernel: Any = recipe.kernel_for(problem)
    if (
        initial is not None
        and None not in (initial.unit, clock.unit)
        and initial.unit != clock.unit
    ):
        raise InputError(
            f"initial has rates per {initial.unit}, but the events are in {clock.unit}."
        )
    if not problem.linked:
        found = _without_links(recipe, problem, kernel)
    elif initial is not None:
        found = _resumed(recipe, problem, kernel, initial, labels)
    elif recipe.structure is not None:
        objective = FactorObjective(problem, recipe.structure, kernel.n_terms)
        found = fit_factors(objective, kernel, recipe.seed, recipe.tolerance)
    else:
        found = (
            fit_linear(problem, kernel)
            if recipe.linear
            else fit_linked(problem, recipe.link, kernel)
        )
    if found.value == -np.inf and problem.levels is not None:
        raise InputError(
            "With the baseline held as given, some event has no possible cause, as a first event "
            "has none. Let the baseline be fitted, or give a later start so that it is history."
        )
    count, corner, terms = problem.n_types, problem.columns, kernel.n_terms
    branching, parts = found.theta[:, corner:], dict[str, Any]()

    def by_term(values: Floats) -> Floats:
        return values.swapaxes(0, 1) if terms > 1 else values[:, 0]

    if recipe.structure is None:
        parts["branching"] = by_term(branching.reshape(count, terms, count))
    else:
        _, u, v, diagonal = Factors.of(found.theta, corner, terms)
        parts = {"u": u, "v": by_term(v), "diagonal": by_term(diagonal)}
    marks = problem.weigher.fitted(found.dials[-1]) if problem.weigher else None
    model = Hawkes(
        problem.schedule.with_levels(found.theta[:, :corner], problem.passes.costs),
        kernel=kernel.at(problem.own_dials(found.dials)),
        link=recipe.link,
        marks=marks,
        weights=observed_weights(problem.passes.events, marks),
        labels=labels,
        unit=clock.unit,
        origin=clock.origin,
        zone=clock.zone,
        **parts,
    )
    paid = (
        problem.l1 * branching.sum() + problem.ridge * (branching**2).sum() / 2
        if recipe.penalty
        else 0
    )
    return Solved(model, found, float(found.value + paid), _count(recipe, problem, branching))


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
    count, given = events.n_types, recipe.kernel.dials()[0]
    thetas, results = np.zeros((1, count, count + 1)), np.array([[np.nan, 0.0, 0.0, 0.0]])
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


def _count(recipe: Recipe, problem: Problem, branching: Floats) -> int:
    """The free parameters. Under an L1 penalty, links at zero do not count."""
    kernel, count, corner = recipe.kernel, problem.n_types, problem.columns
    held = problem.held(kernel.n_terms)
    levels = np.count_nonzero(problem.passes.costs) - len(problem.schedule.partitions()) + 1
    levels = count * levels if problem.levels is None else np.isnan(problem.levels).sum()
    if recipe.structure is not None:
        links = recipe.structure.n_parameters(count, kernel.n_terms)
    else:
        free = (
            np.broadcast_to(True, branching.shape) if held is None else np.isnan(held[:, corner:])
        )
        links = int(np.count_nonzero(free & (branching > 0) if problem.l1 else free))
    dials = np.isnan(kernel.dials()).sum()
    if per := getattr(kernel, "per", None):
        dials *= np.count_nonzero(problem.allowed if per == "pair" else problem.allowed.any(axis=1))
    return int(levels + links + (dials + problem.learns_marks) * problem.linked)
