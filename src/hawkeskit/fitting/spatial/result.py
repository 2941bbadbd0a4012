"""What a fit with places returns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri
lazy import pandas as pd

from hawkeskit.analysis.check import Check
from hawkeskit.analysis.forecast import Forecast, one_sequence
from hawkeskit.analysis.spatial.residuals import check_in_space
from hawkeskit.analysis.spatial.scores import SpatialScore, place_gain, score_in_space
from hawkeskit.arrays import Floats, whole
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.families.spatial.likelihood import Likelihood
from hawkeskit.families.spatial.objective import IN_SPACE, OF_MARKS
from hawkeskit.families.spatial.search import given_shape, search
from hawkeskit.fitting.estimate import Stamps, judged
from hawkeskit.fitting.network import EdgeTests
from hawkeskit.fitting.result import Fit
from hawkeskit.fitting.solve import n_parameters_of
from hawkeskit.fitting.spatial.claims import SpatialExplanation
from hawkeskit.fitting.spatial.outlook import spatial_outlook
from hawkeskit.fitting.spatial.recipe import SpatialRecipe
from hawkeskit.fitting.summary import Summary
from hawkeskit.fitting.tuning import tuned
from hawkeskit.inference.covariance import covariance_frame
from hawkeskit.inference.spatial.closeness import link_p_value
from hawkeskit.inference.spatial.edges import edge_p_values
from hawkeskit.inference.spatial.errors import moves_of, uncertainty_of
from hawkeskit.inference.spatial.information import SpatialInformation
from hawkeskit.inference.uncertainty import Uncertainty, in_logs, shape_param_labels
from hawkeskit.model import Hawkes
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.significance import FOUND, excitation_p_value
from hawkeskit.simulation.methods import Seed, seed_number
from hawkeskit.simulation.replica import replicate_in_space
from hawkeskit.spatial_model import SpatialHawkes
from hawkeskit.tables import Table
from hawkeskit.ties.places import spread_places
from hawkeskit.ties.settle import Ties
from hawkeskit.work import job, job_threads, quietly

# About the e-foldings of width that a search can tell apart, for each of the delay.
_WIDTHS = 4
# A spectral radius below which the fit is set beside the background alone.
_FAINT = 0.25
# A link with a p-value above this needs no further test.
_HOPEFUL = 0.2


@dataclass(frozen=True, eq=False, repr=False)
class SpatialFit(Fit):
    """A `Fit` whose `model` is a `SpatialHawkes`. Triggering is claimed only if it outlasts any
    lasting map and any changing rate."""

    model: SpatialHawkes
    recipe: SpatialRecipe

    @property
    def spreads_places(self) -> bool:
        """Unless ties were to be kept."""
        return bool(self.ties.reason) or self.ties.action != "keep"

    @classmethod
    def of(  # type: ignore[override]
        cls,
        recipe: SpatialRecipe,
        events: Events,
        ties: Ties,
        initial: Hawkes | None = None,
        stamps: Stamps | None = None,
    ) -> Self:
        kernel = tuned(recipe.in_time(), events.without_places(), initial)[0].kernel
        recipe = replace(recipe, kernel=kernel)
        objective = recipe.objective(events)
        start = None if initial is None else recipe.start_at(objective, initial)
        found, backgrounds = search(objective, start)
        model = recipe.model_at(objective, backgrounds.found, found.theta, found.shape_params)
        value = Likelihood(model.process, model.layout, objective.catalogue).value
        learned = np.isnan(given_shape(objective)) & objective.problem.allows_edges
        size = n_parameters_of(recipe, objective.problem, found.theta) + learned[IN_SPACE].sum()
        reached = value, found.converged, round(size), found.passes
        fit = cls(model, events, *reached, ties, recipe, job_threads())
        # A map that is smoothed in rounds can settle where the background alone does better.
        faint = backgrounds.learned and recipe.branching is None and model.spectral_radius < _FAINT
        if faint and fit.excitation_gain < 0:
            names = "model", "log_likelihood", "converged"
            return replace(fit, **{name: getattr(fit.alone, name) for name in names})
        if recipe.open_space and model.layout.kernel.capped:
            return cls.of(recipe.with_gaussian(), events, ties)
        return judged(fit, found, found.shape_params[OF_MARKS])

    def caps_reached(self, mark_params: Floats) -> list[str]:
        capped = self.model.layout.kernel.capped and not self.recipe.space.capped
        said = "the kernel in space is as good as Gaussian. Fit that one"
        return super().caps_reached(mark_params) + [said] * capped

    def variant(self, recipe: SpatialRecipe, initial: Hawkes | None = None) -> SpatialFit:  # type: ignore[override]
        with quietly():
            return SpatialFit.of(recipe, self.events, self.ties, initial)

    def refit(self, events: Events, initial: Hawkes | None = None) -> SpatialFit:
        with job(self.threads):
            return SpatialFit.of(
                replace(self.recipe, open_space=False),
                self.model.matched(events),
                Ties("keep", 0.0),
                initial,
            )

    @cached_property
    def _problem(self) -> Problem:
        return self.recipe.problem(self.events.without_places())

    @property
    def span(self) -> float:
        return self.problem().source.span

    @cached_property
    def alone(self) -> SpatialFit:
        """The background alone, with its map smoothed anew."""
        if not self.excites:
            return self
        with job(self.threads):
            return self.variant(self.recipe.without_excitation(self.model.n_types))

    @cached_property
    def excitation_gain(self) -> float:
        return self.log_likelihood - self.alone.log_likelihood

    @property
    def searched(self) -> float:
        widths = _WIDTHS if self.model.space and self.recipe.space.width is None else 0
        return max(super().searched * max(widths, 1), widths)

    def chance_of(self, gain: float) -> float:
        levels = self.alone.n_parameters
        return excitation_p_value(
            gain, max(2 * (self.n_parameters - levels), 1), self.searched, False
        )

    @cached_property
    def information(self) -> SpatialInformation:
        with job(self.threads):
            objective, layout = self.recipe.objective(self.events), self.model.layout
            theta, shape_params = (
                self.model.process.theta(),
                self.recipe.start_at(objective, self.model)[1],
            )
            densities = layout.densities(*objective.catalogue.scored[:3])
            pairing = objective.paired(densities, theta, shape_params)
            model_at = partial(self.recipe.model_at, objective, layout.backgrounds)
            learn = np.isnan(given_shape(objective)) & self.excites
            point = theta, shape_params, learn, self.plain_p_value < FOUND
            return SpatialInformation(objective, pairing, *point, model_at)

    @cached_property
    def standard_errors(self) -> Uncertainty:
        """If the model is right, and its map is: from the observed information."""
        with job(self.threads):
            return replace(uncertainty_of(self.information, False), model=self.model)

    @cached_property
    def edge_p_values(self) -> Floats:
        if self.model.n_types == 1:
            return np.array([self.plain_p_value])
        with job(self.threads):
            return edge_p_values(self.information, self.searched * (self.plain_p_value >= FOUND))

    @cached_property
    def explanation(self) -> SpatialExplanation:  # type: ignore[override]
        tested: Any = self.unrestricted
        return SpatialExplanation(self) if tested is None else tested.explanation

    @cached_property
    def edge_tests(self) -> EdgeTests:
        """No edge is surer than triggering as a whole."""
        with job(self.threads):
            found = self.explanation
            p_values = found.estimate.edge_p_values
            if self.model.n_types > 1:
                plain, wide = found.estimate.standard_errors.links.error, found.errors.links.error
                ratios = np.divide(
                    plain, wide, out=np.ones(wide.size), where=(wide > 0) & (wide < np.inf)
                )
                p_values = np.maximum(p_values, ndtr(ndtri(np.maximum(p_values, 1e-300)) * ratios))
                p_values = self._beyond_maps(p_values)
            least = found.p_value if found.found else min(found.p_value * 0.05 / FOUND, 1.0)
            return EdgeTests(np.maximum(p_values, least))

    def _beyond_maps(self, p_values: Floats) -> Floats:
        """A rare type's map is rough, and a busy type's events seem to excite it by tracing its
        hot spots. So where closeness shows triggering at all, each link must show it."""
        if self.events.region is None or self.explanation.closeness >= FOUND:
            return p_values
        tested = p_values.copy()
        for pair in np.flatnonzero(p_values < _HOPEFUL):
            target, source = divmod(int(pair), self.model.n_types)
            tested[pair] = max(tested[pair], link_p_value(self.events, target, source))
        return tested

    def _doubted_errors(self) -> Uncertainty:
        return uncertainty_of(self.information, True)

    @property
    def covariance(self) -> pd.DataFrame:
        """Of the parameters, labelled by parameter, target and source."""
        with job(self.threads):
            information, model = self.information, self.model
            errors, deviations = self.standard_errors.shape_params, information.deviations
            slopes = np.where(in_logs(shape_param_labels(model)[0]), np.exp(errors.estimate), 1.0)
            own = moves_of(information, deviations)["shape_params"]
            moves = np.hstack([deviations[:, : information.theta.size], own])
            return covariance_frame(moves.T @ moves, model, slopes)

    def sample(self, count: int = 100, seed: Seed = None) -> list[Hawkes]:
        """Models drawn from the estimate's uncertainty. All have its map of the background."""
        with job(self.threads):
            rng = np.random.default_rng(seed_number(seed))
            return self.information.draws(whole("count", count), rng, False)

    def _refits(self, seed: Seed) -> Iterator[Hawkes]:
        rng, model = np.random.default_rng(seed_number(seed)), self.model
        while True:
            if len(replica := replicate_in_space(model.process, model.layout, self.events, rng)):
                with quietly():
                    yield self.refit(replica, model).model

    def rivals(self) -> Table:
        """Each explanation that has no triggering, and whether the events reject it."""
        with job(self.threads):
            return self.explanation.table()

    @property
    def excitation_p_value(self) -> float:
        with job(self.threads):
            return self.explanation.p_value

    @property
    def excitation_found(self) -> bool:
        return self.excitation_p_value < FOUND

    @property
    def triggered_share(self) -> float:
        with job(self.threads):
            return self.explanation.triggered_share

    @property
    def finding(self) -> str:
        with job(self.threads):
            return self.explanation.in_words()

    def gain(self) -> Any:
        raise InputError("A model with places has no hidden gain. Fit events.without_places().")

    @cached_property
    def _diagnosis(self) -> tuple[Check, float]:
        """Both take the rates at the events, which are dear."""
        with job(self.threads):
            likelihood = replace(self.model.likelihood_of(self.events), rough=True)
            return check_in_space(likelihood, 0.05), place_gain(likelihood)

    @cached_property
    def plain_check(self) -> Check:
        return self._diagnosis[0]

    @property
    def place_gain(self) -> float:
        return self._diagnosis[1]

    def check(self, level: float = 0.05) -> Check:
        """`model.check` on the events as they were fitted."""
        with job(self.threads):
            return self.plain_check if level == 0.05 else self.model.check(self.events, level)

    def score(self, test: Events) -> SpatialScore:
        """On other events, beside the background alone, and split into time and place. Their ties
        and repeated places are treated as the fit's were."""
        with job(self.threads):
            test = self.model.matched(test)
            if len(test):
                test = self.ties.applied(test, 0)
            test = spread_places(test, 0) if self.spreads_places else test
            ours, alone = ((own.model.process, own.model.layout) for own in (self, self.alone))
            return score_in_space(ours, alone, self.events, test)

    def forecast(
        self,
        horizon: Any,
        *,
        start: Any = None,
        paths: int | None = None,
        level: float = 0.9,
        seed: Seed = None,
        sequence: Any = None,
        marks: Any = None,
    ) -> Forecast:
        """As `model.forecast` after the fitted events, with the parameters' uncertainty, and from
        the background alone if no triggering is found. It has a `map`."""
        with job(self.threads):
            one, span = one_sequence(self.events, sequence, horizon)
            first = one.end if start is None else one.clock.one("start", start)
            own = self.explanation.supported
            return spatial_outlook(own, one, first, span, paths, level, seed, marks)

    def summary(self) -> Summary:
        page, model = super().summary(), self.model
        if model.space is None:
            return page
        facts = {"region": repr(model.region)}
        facts["background"] = "; ".join(
            dict.fromkeys(own.describe() for own in model.background[:3])
        )
        if self.excites:
            facts["in space"] = model.space.describe(model.region.surface.unit)
            facts["children in the region"] = f"about {model.layout.kept(model.marks).mean():.0%}"
        first, *rest = page.facts.items()
        doubt = self.excites and self.plain_p_value < FOUND and model.space.doubt()
        notes = [*page.notes, doubt] if doubt else page.notes
        return replace(page, facts=dict([first, *facts.items(), *rest]), notes=notes)
