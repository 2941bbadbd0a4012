"""What a fit returns."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
lazy import networkx as nx
lazy import pandas as pd

from hawkeskit.analysis.check import Check
from hawkeskit.analysis.scores import Score, score
from hawkeskit.arrays import chance, whole
from hawkeskit.data.events import Events
from hawkeskit.engines.arrays import stream_of
from hawkeskit.errors import ConvergenceWarning, ExplosionError, InputError
from hawkeskit.fitting.notes import notes_on
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.solve import model_at, solve, solve_small
from hawkeskit.fitting.summary import Summary, summarise
from hawkeskit.inference.bootstrap import from_bootstrap, refits
from hawkeskit.inference.covariance import Covariance
from hawkeskit.inference.information import Information
from hawkeskit.inference.network import as_graph, bootstrap_p_values, link_table
from hawkeskit.inference.uncertainty import Uncertainty
from hawkeskit.loops.stream import longest_delay
from hawkeskit.model import Hawkes
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.significance import FOUND, excitation_p_value
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.simulation.methods import Seed, seed_number
from hawkeskit.sources.stored import StoredEvents, in_memory
from hawkeskit.tables import Table, plain
from hawkeskit.ties.settle import Ties, settle_ties
from hawkeskit.work import job, job_threads

# What a pickled fit leaves behind, and works out again.
_REDONE = ("_information", "_covariance")


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model, with the events as they were used: spread or merged, if they were.

    For events that were streamed, `events` only refers to their source.
    `log_likelihood` is that of `model` on `events`, with no penalty. `passes` counts the solver's
    passes over them. `ladder` is the table of models that `choose` tried. Whatever is
    worked out later uses as many `threads` as the fit was given.
    """

    model: Hawkes
    events: Any
    log_likelihood: float
    converged: bool
    n_parameters: int
    passes: int
    ties: Ties
    recipe: Recipe
    ladder: Table | None = None
    threads: int | None = None

    def refit(self, events: Events, initial: Hawkes | None = None) -> Fit:
        """Fit other events in the same way, with their ties as they are. Values that are held for a
        type or a pair go by its label."""
        if self.recipe.by_type:
            events = self.model.matched(events)
        with job(self.threads):
            return fit_by(self.recipe, events, settle_ties(events, "keep", None, 0)[1], initial)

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

    def problem(self) -> Problem:
        """What was maximised, less any penalty."""
        return replace(self.recipe, engine="numba", penalty=None).problem(self.events)

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.n_parameters * math.log(len(self.events)) - 2 * self.log_likelihood

    @cached_property
    def _against_chance(self) -> tuple[float, float]:
        """The p-value of the excitation, and the range of log(decay) that was searched for it."""
        problem = self.problem()
        model = self.model
        slow, fast = problem.decay_range
        family = self.recipe.family
        with job(self.threads):
            gain = self.log_likelihood - family.baseline_value(problem)
        shapes = model.kernel.shape_params().size * self.decay_learned + problem.learns_marks
        entries, signed = family.freedom(problem, model.process, self.n_parameters, shapes)
        searched = (fast - slow) * self.decay_learned
        return excitation_p_value(gain, max(entries, 1), searched, signed), searched

    @property
    def excitation_p_value(self) -> float:
        """Of the gain over the same baseline alone, allowing for the search over decays."""
        return self._against_chance[0]

    @property
    def excitation_found(self) -> bool:
        return self.excitation_p_value < FOUND

    def _information_at(self, model: Hawkes) -> Information:
        def refit(kernel: Delay, problem: Problem) -> Hawkes:
            return solve(replace(self.recipe, kernel=kernel), problem, model).model

        known = self.recipe.kernel, self.problem(), self.excitation_found, self._against_chance[1]
        return Information(model, *known, refit)

    @cached_property
    def _information(self) -> Information:
        """A penalty shrinks the estimates, which intervals and tests must not follow."""
        if not (self.penalty and self.penalty.strength):
            return self._information_at(self.model)
        return self._information_at(solve(self.recipe, self.problem(), self.model).model)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _REDONE}

    @cached_property
    def standard_errors(self) -> Uncertainty:
        """From the observed information; for a low-rank model, from a bootstrap of 30 refits."""
        if self.model.rank is not None:
            if not (self.penalty and self.penalty.strength):
                return self.bootstrap(30, seed=0)
            free = fit_by(replace(self.recipe, penalty=None), self.events, self.ties, self.model)
            return free.standard_errors.beside(self.model)
        with job(self.threads):
            errors = self._information.uncertainty
            return errors if errors.model is self.model else errors.beside(self.model)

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
            return from_bootstrap(self.model, self.events, self._refits(seed), samples)

    @cached_property
    def _covariance(self) -> Covariance:
        with job(self.threads):
            return self._information.covariance()

    @property
    def covariance(self) -> pd.DataFrame:
        """Of a dense fit's parameters, labelled by parameter, target and source. Those that are
        held, or are at their bound of zero, have none."""
        if self.model.rank is not None:
            raise InputError(
                "Many factors give one matrix, so they have no covariance. Use fit.sample."
            )
        return self._covariance.to_frame()

    def sample(self, count: int = 100, seed: Seed = None) -> list[Hawkes]:
        """Models drawn from the estimate's uncertainty; for a low-rank fit, bootstrap refits."""
        count = whole("count", count)
        with job(self.threads):
            if self.model.rank is not None:
                return list(islice(self._refits(seed), count))
            rng = np.random.default_rng(seed_number(seed))
            problem = self.problem()
            draws = (self._covariance.draw(rng) for _ in range(count))
            return [model_at(self.recipe, problem, *draw) for draw in draws]

    def intervals(self, level: float = 0.95) -> Table:
        """A row for each parameter, with its standard error and interval."""
        return self.standard_errors.intervals(level)

    def links(
        self, level: float = 0.95, fdr: float = 0.05, errors: Uncertainty | None = None
    ) -> Table:
        """A row for each pair of types, significant ones first, with false discoveries held to
        the share `fdr`. `errors` may come from `bootstrap`."""
        errors, found = errors or self.standard_errors, self.excitation_found
        if self.model.rank is None:
            with job(self.threads):
                p_values = self._information.p_values.ravel()
        else:
            p_values = bootstrap_p_values(
                errors, errors.samples, self._against_chance[1] * (not found)
            )
        if not found and self.decay_learned:
            # This holds links to the stricter level at which excitation counts as found.
            p_values = np.minimum(p_values * 0.05 / FOUND, 1.0)
        return link_table(errors, p_values, self.recipe.free_links(self.model.n_types), level, fdr)

    def to_networkx(self, fdr: float | None = 0.05) -> nx.DiGraph[Any]:
        """The significant links, or with no `fdr` all that are not zero, from source to target."""
        links = self.links(fdr=fdr or 0.05)
        return as_graph(links, self.events, self.model.baseline, fdr is not None)

    def check(self, level: float = 0.05) -> Check:
        """`model.check` on the events as they were fitted."""
        with job(self.threads):
            return self.model.check(self.events, level)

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

    def summary(self) -> Summary:
        """The fit in words and tables, for a terminal or a notebook."""
        return summarise(self)

    def to_dict(self) -> dict[str, Any]:
        """The fit as plain values: what `hawkeskit fit --json` prints."""
        model = self.model.to_dict()
        del model["format"]
        # These keep one shape, whatever the model.
        for name in ("baseline", "branching", "v", "diagonal"):
            if name in model and (
                self.model.baseline_parts
                if name == "baseline"
                else len(self.model.process.terms) > 1
            ):
                whole = "baseline_parts" if name == "baseline" else f"{name}_by_term"
                model[whole], model[name] = model[name], getattr(self.model, name).tolist()
        if self.penalty is not None:
            model["penalty"] = {"type": type(self.penalty).__name__.lower(), **vars(self.penalty)}
        if self.ladder is not None:
            model["ladder"] = self.ladder.to_dict()
        return {
            "n_events": len(self.events),
            "log_likelihood": self.log_likelihood,
            "converged": self.converged,
            "aic": self.aic,
            "bic": self.bic,
            **model,
            "half_life": plain(getattr(self.model.kernel, "half_life", None)),
            "spectral_radius": self.model.spectral_radius,
            "excitation_p_value": self.excitation_p_value,
            "counts": self.events.counts.tolist(),
            "start": self.events.start,
            "end": self.events.end,
            "ties": self.ties._asdict() | {"unmoved": list(self.ties.unmoved)},
            "notes": notes_on(self),
        }

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return f"Fit({self.model}, log-likelihood {self.log_likelihood:.3f}, {state})"


def fit_by(
    recipe: Recipe, events: Events | StoredEvents, ties: Ties, initial: Hawkes | None = None
) -> Fit:
    """Of events whose ties are settled."""
    quick = solve_small(recipe, events) if initial is None else None
    model, found, value, size = quick or solve(recipe, recipe.problem(events), initial)
    fit = Fit(
        model, events, value, found.converged, size, found.passes, ties, recipe, None, job_threads()
    )
    if not found.converged:
        message = f"The fit stopped about {found.gain_left:.2g} nats short of the optimum."
        if len(events) < 3 * fit.n_parameters:
            message += (
                f" There are only {len(events):,} events for {fit.n_parameters:,} parameters, "
                "so fit fewer types or give a mask."
            )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return fit
