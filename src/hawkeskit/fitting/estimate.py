"""The maximum-likelihood fit of a named model, and what follows if that model is right."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
lazy import pandas as pd

from hawkeskit.analysis.check import Check
from hawkeskit.analysis.effects import half_life
from hawkeskit.analysis.scores import Score, score
from hawkeskit.arrays import Floats, chance, whole
from hawkeskit.data.events import Events
from hawkeskit.engines.arrays import stream_of
from hawkeskit.errors import ConvergenceWarning, ExplosionError, InputError
from hawkeskit.families.gained.stand_in import stand_in
from hawkeskit.fitting.gained import solve_gained
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.solve import model_at, solve, solve_small
from hawkeskit.fitting.tuning import tuned
from hawkeskit.inference.bootstrap import counted, from_bootstrap, refits, tamed
from hawkeskit.inference.covariance import Covariance
from hawkeskit.inference.information import Information
from hawkeskit.inference.network import bootstrap_p_values
from hawkeskit.inference.strongest import MANY_PAIRS, Strongest, chance_of_strongest, strongest_of
from hawkeskit.inference.uncertainty import Spread, Uncertainty
from hawkeskit.loops.stream import longest_delay
from hawkeskit.model import Hawkes
from hawkeskit.optimise.newton import Solution
from hawkeskit.optimise.problem import MARKS_LIMIT, Problem
from hawkeskit.optimise.significance import FOUND, excitation_p_value
from hawkeskit.optimise.symmetry import doubled
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.simulation.methods import Seed, seed_number
from hawkeskit.sources.stored import StoredEvents, in_memory
from hawkeskit.ties.redraw import Redrawing
from hawkeskit.ties.settle import Ties, settle_ties
from hawkeskit.work import job, job_threads, quietly

# Of what is worked out later, a pickle takes only this.
_KEPT = frozenset(("standard_errors",))
# For the errors of a low-rank model.
_REFITS = 30
# In nats: what a fit may fall short by, if only errors and tests are taken from it.
_SLACK_AN_EDGE = 1e-4


class Stamps(NamedTuple):
    """Events as they were given, and how their tied times were redrawn."""

    events: Events
    redrawing: Redrawing


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A fitted model, with the events as they were used: spread or merged, if they were.

    For events that were streamed, `events` only refers to their source.
    `log_likelihood` is that of `model` on `events`, with no penalty. `passes` counts the solver's
    passes over them. Whatever is worked out later uses as many `threads` as the fit was given.
    """

    model: Hawkes
    events: Any
    log_likelihood: float
    converged: bool
    n_parameters: int
    passes: int
    ties: Ties
    recipe: Recipe
    threads: int | None = None
    stamps: Stamps | None = None

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        events: Events | StoredEvents,
        ties: Ties,
        initial: Hawkes | None = None,
        stamps: Stamps | None = None,
    ) -> Self:
        """Of events whose ties are settled."""
        recipe, initial = tuned(recipe, events, initial)
        quick = solve_small(recipe, events) if initial is None else None
        solver = solve_gained if recipe.baseline.gain else solve
        model, found, value, size = quick or solver(recipe, recipe.problem(events), initial)
        reached = value, found.converged, size, found.passes
        estimate = cls(model, events, *reached, ties, recipe, job_threads(), stamps)
        return judged(estimate, found, found.shape_params[model.kernel.shape_params().size :])

    def caps_reached(self, mark_params: Floats) -> list[str]:
        """What it means that each learned exponent is on its cap, for those that are."""
        learned = self.recipe.marks is not None and self.recipe.marks.exponent is None
        capped = learned and bool((np.abs(mark_params) >= MARKS_LIMIT).any())
        return ["only the extreme marks excite. Hold the marks' exponent"] * capped

    def variant(self, recipe: Recipe, initial: Hawkes | None = None) -> Estimate:
        """Another model of the same events."""
        with quietly():
            return Estimate.of(recipe, self.events, self.ties, initial, self.stamps)

    def refit(self, events: Events, initial: Hawkes | None = None) -> Estimate:
        """Fit other events in the same way, with their ties as they are. Values that are held for a
        type or a pair go by its label."""
        if self.recipe.by_type:
            events = self.model.matched(events)
        with job(self.threads):
            return Estimate.of(
                self.recipe, events, settle_ties(events, "keep", None, 0)[1], initial
            )

    @property
    def penalty(self) -> Any:
        """With the strength that was given or chosen."""
        return self.recipe.penalty

    @property
    def decay_learned(self) -> bool:
        return bool(np.isnan(self.recipe.kernel.shape_params()).any())

    @property
    def excites(self) -> bool:
        """Whether any link was allowed."""
        return self.recipe.branching is None or bool((self.recipe.branching != 0).any())

    @property
    def span(self) -> float:
        """The longest delay that the events could show."""
        stored = isinstance(self.events, StoredEvents)
        return self.events.span if stored else longest_delay(stream_of(self.events))

    @cached_property
    def _problem(self) -> Problem:
        return replace(self.recipe, engine="numba", penalty=None).problem(self.events)

    def problem(self) -> Problem:
        """What was maximised, less any penalty."""
        return self._problem

    @cached_property
    def _tested_problem(self) -> Problem:
        """That of which the estimate is a free optimum."""
        partners = self.recipe.partners
        return self.problem() if partners is None else doubled(self.problem(), partners)

    @cached_property
    def crowd(self) -> float:
        """The events that come, at the mean rate, in the time that an effect lasts."""
        lasts = half_life(self.model.process, self.span) / math.log(2)
        return lasts * len(self.events) / self.events.duration

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.n_parameters * math.log(len(self.events)) - 2 * self.log_likelihood

    @cached_property
    def alone(self) -> Estimate:
        """The same baseline with no excitation. The further it falls short, the rougher its fit."""
        if not self.excites:
            return self
        recipe = self.recipe.without_excitation(self.model.n_types)
        slack = len(self.events) / 50
        found = self.variant(replace(recipe, slack=slack))
        while (finer := max(0.05, (self.log_likelihood - found.log_likelihood) / 100)) < slack / 2:
            slack = finer
            found = self.variant(replace(recipe, slack=slack), found.model)
        return found

    @cached_property
    def excitation_gain(self) -> float:
        """In nats, over the same baseline alone."""
        with job(self.threads):
            if self.model.process.gain:
                return self.log_likelihood - self.alone.log_likelihood
            problem = self._tested_problem
            copies = problem.source.size / self.problem().source.size
            return self.log_likelihood - self.recipe.family.baseline_value(problem) / copies

    @property
    def searched(self) -> float:
        """The range of log(decay) that was tried."""
        slow, fast = self.problem().decay_range
        return (fast - slow) * self.decay_learned

    def chance_of(self, gain: float) -> float:
        """That all of the excitation gains this much where there is none."""
        problem, model = self.problem(), self.model
        shapes = model.kernel.shape_params().size * self.decay_learned
        shapes += problem.learns_marks * problem.n_mark_params
        entries, signed = self.recipe.family.freedom(
            problem, model.process, self.n_parameters, shapes
        )
        together = excitation_p_value(gain, max(entries, 1), self.searched, signed)
        if together < FOUND**3 or model.rank is not None or signed:
            return together
        pairs, each = int(problem.allowed.sum()), len(model.process.terms) + bool(model.kernel.per)
        if pairs < MANY_PAIRS:
            return together
        without = self.log_likelihood - gain
        few = (
            chance_of_strongest(min(edges, pairs), value - without, pairs, each, self.searched)
            for edges, value in self._strongest
        )
        return min([together, *few])

    @cached_property
    def _strongest(self) -> list[Strongest]:
        with job(self.threads):
            return list(strongest_of(self.model, self.events, self.problem().source))

    @cached_property
    def plain_p_value(self) -> float:
        """Of the excitation, against the same baseline alone and no other rival."""
        return self.chance_of(self.excitation_gain)

    @cached_property
    def unpenalised(self) -> Hawkes:
        """A penalty shrinks the estimates, which intervals and tests must not follow."""
        if not (self.penalty and self.penalty.strength):
            return self.model
        slack = max(self.recipe.slack, _SLACK_AN_EDGE * self.model.n_types**2)
        free = replace(self.recipe, penalty=None, engine="numba", slack=slack)
        return self.variant(free, self.model).model

    @cached_property
    def _information(self) -> Information:
        problem, process = stand_in(self._tested_problem, self.unpenalised.process)
        model, recipe = self.unpenalised, replace(self.recipe.with_gain(None), partners=None)
        model = model if process is model.process else model.with_process(process)

        def refit(kernel: Delay, problem: Problem) -> Hawkes:
            return solve(replace(recipe, kernel=kernel), problem, model).model

        identified = self.plain_p_value < FOUND
        asked = recipe.kernel, problem, self.recipe.partners
        return Information(model, *asked, identified, self.searched, refit)

    @property
    def _units(self) -> Floats:
        """Each type's baseline over that of the stand-in for its hidden gain."""
        theirs = self._information.model.baseline
        return np.divide(self.unpenalised.baseline, theirs, out=1 + 0 * theirs, where=theirs != 0)

    def __getstate__(self) -> dict[str, Any]:
        kept = _KEPT | {field.name for field in fields(self)}
        return {name: value for name, value in vars(self).items() if name in kept}

    @cached_property
    def standard_errors(self) -> Uncertainty:
        """If the model is right: from the observed information; for a low-rank model, from a
        bootstrap of 30 refits."""
        if self.model.rank is not None:
            if not (self.penalty and self.penalty.strength):
                return from_bootstrap(self.model, self.events, self._usual_refits)
            free = self.variant(replace(self.recipe, penalty=None), self.model)
            return free.standard_errors.beside(self.model)
        with job(self.threads):
            errors = self._information.uncertainty
            if self.model.process.gain:
                baselines = Spread(*(part * self._units for part in errors.baselines[:4]))
                errors = replace(errors, model=self.unpenalised, baselines=baselines)
            return errors if errors.model is self.model else errors.beside(self.model)

    @cached_property
    def edge_p_values(self) -> Floats:
        """If the model is right, of each pair that the errors cover."""
        found = self.plain_p_value < FOUND
        if self.model.rank is None:
            with job(self.threads):
                p_values = self._information.p_values.ravel()
        else:
            errors = self.standard_errors
            p_values = bootstrap_p_values(errors, errors.samples, self.searched * (not found))
        # This holds links to the stricter level at which excitation counts as found.
        return (
            p_values
            if found or not self.decay_learned
            else np.minimum(p_values * 0.05 / FOUND, 1.0)
        )

    def kernel_variances(self, target: int, source: int, delays: Floats) -> Floats:
        """If the model is right, of one pair's kernel at each delay."""
        if self.model.rank is None:
            return self._information.kernel_variances(target, source, delays)
        drawn = (model.process.response(target, source, delays) for model in self._usual_refits)
        own = tamed(self.model, self.events).process.response(target, source, delays)
        return np.mean([(values - own) ** 2 for values in drawn], axis=0)

    @cached_property
    def _usual_refits(self) -> list[Hawkes]:
        with job(self.threads):
            return list(counted(self._refits(0), _REFITS))

    @cached_property
    def plain_check(self) -> Check:
        with job(self.threads):
            return self.model.check(self.events)

    def _refits(self, seed: Seed) -> Iterator[Hawkes]:
        events = in_memory(self.events, "A bootstrap")
        try:
            yield from refits(self.model, events, lambda replica: self.refit(replica).model, seed)
        except ExplosionError:
            raise ExplosionError(
                "These errors come from simulating the fitted model, which explodes: its spectral "
                f"radius is {self.model.spectral_radius:.4g}. A dense fit needs none."
            ) from None

    def bootstrap(self, samples: int = 100, seed: Seed = None) -> Uncertainty:
        """Standard errors and intervals from refitting simulations of the fitted model."""
        with job(self.threads):
            return from_bootstrap(self.model, self.events, counted(self._refits(seed), samples))

    @cached_property
    def joint(self) -> Covariance:
        with job(self.threads):
            return self._information.covariance()

    def deviated(self, deviation: Floats) -> Hawkes:
        """The model at a deviation in the terms of `joint`."""
        theta, shape_params = self.joint.point(deviation)
        gain, problem = self.unpenalised.process.gain, self.problem()
        if gain:
            theta[:, problem.layout.levels] *= self._units[:, None]
            problem = replace(problem, schedule=replace(problem.schedule, gain=gain))
        return model_at(self.recipe, problem, theta, shape_params)

    @property
    def covariance(self) -> pd.DataFrame:
        """Of a dense fit's parameters, labelled by parameter, target and source. Those that are
        held, or are at their bound of zero, have none."""
        if self.model.rank is not None:
            raise InputError(
                "Many factors give one matrix, so they have no covariance. Use fit.sample."
            )
        return self.joint.to_frame()

    def sample(self, count: int = 100, seed: Seed = None) -> list[Hawkes]:
        """Models drawn from the estimate's uncertainty; for a low-rank fit, bootstrap refits."""
        count = whole("count", count)
        with job(self.threads):
            if self.model.rank is not None:
                return list(islice(self._refits(seed), count))
            rng = np.random.default_rng(seed_number(seed))
            return [self.deviated(self.joint.deviation(rng)) for _ in range(count)]

    def score(self, test: Events) -> Score:
        """The score over Poisson on other events, whose ties are treated as the fit's were."""
        test = self.model.matched(test)
        with job(self.threads):
            settled = self.ties.applied(test, 0) if len(test) else test
            return score(self.model.process, self.events, settled)

    def holdout(self, share: float = 0.2, by: str | None = None) -> Score:
        """Refit without the last `share` of the events, or of the sequences, and score on those."""
        train, test = in_memory(self.events, "A held-out refit").split(
            1 - chance("share", share), by=by
        )
        return self.refit(train).score(test)


def judged[Found: Estimate](estimate: Found, solution: Solution, mark_params: Floats) -> Found:
    """With a warning, if it is no maximum."""
    events, size = estimate.events, estimate.n_parameters
    if estimate.recipe.slack:  # a rough fit is only a step of other work
        return estimate
    message = f"The fit stopped about {solution.gain_left:.2g} nats short of the optimum."
    if len(events) < 3 * size:
        message += (
            f" There are only {len(events):,} events for {size:,} parameters, "
            "so fit fewer types or give a mask."
        )
    if not estimate.converged:
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    return with_caps(estimate, estimate.caps_reached(mark_params))


def with_caps[Found: Estimate](estimate: Found, caps: list[str]) -> Found:
    """Not converged, if there are any of these `caps_reached`. Where there is no excitation, an
    exponent means nothing."""
    if not (caps and estimate.converged and estimate.plain_p_value < FOUND):
        return estimate
    message = f"An exponent ended on its cap, so this is no maximum: {caps[0]}."
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
    return replace(estimate, converged=False)
