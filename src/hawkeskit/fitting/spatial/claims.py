"""Whether the triggering that a fit with places finds is real, and the errors that follow.

A patchy map and a rate that changes both imitate triggering, and no smoothing removes all of the
first. So triggering must also show where neither has a say: events that are close in space must be
close in time; or else the times alone must show it, under all of their rivals.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.fitting.result import Fit
from hawkeskit.inference.closeness import closeness_p_value
from hawkeskit.inference.uncertainty import Uncertainty
from hawkeskit.optimise.significance import FOUND
from hawkeskit.parts.marks.completeness import Completeness, hiding_cut
from hawkeskit.tables import Table
from hawkeskit.work import quietly

if TYPE_CHECKING:
    from hawkeskit.fitting.spatial.result import SpatialFit


@dataclass(frozen=True, eq=False)
class SpatialExplanation:
    """It answers what a `Fit` asks of an `Explanation`."""

    estimate: SpatialFit

    accepted = ()

    @cached_property
    def closeness(self) -> float:
        events = self.estimate.events
        return 1.0 if events.region is None else closeness_p_value(events)

    @cached_property
    def by_times(self) -> float:
        fit = self.estimate
        events = fit.events.without_places()
        if cut := hiding_cut(events):
            events = Completeness(float(cut.levels.max())).applied(events)
        if not len(events):
            return 1.0
        with quietly():
            recipe = replace(fit.recipe.in_time(), slack=0.05)
            return Fit.of(recipe, events, fit.ties).excitation_p_value

    @cached_property
    def p_value(self) -> float:
        if (plain := self.estimate.plain_p_value) >= FOUND:
            return plain
        tests = 1 if self.estimate.events.region is None else 2
        least = self.closeness
        if tests * least >= FOUND:
            least = min(least, self.by_times)
        return max(plain, min(tests * least, 1.0))

    @property
    def found(self) -> bool:
        return bool(self.p_value < FOUND)

    @property
    def doubted(self) -> bool:
        return not self.estimate.plain_check.passed

    @property
    def supported(self) -> SpatialFit:
        return self.estimate if self.found else self.estimate.alone

    @cached_property
    def errors(self) -> Uncertainty:
        """Where triggering is explained away its estimates are 0, and its upper limits remain."""
        fit = self.estimate
        errors = fit.information.uncertainty(self.doubted)
        if self.found or fit.plain_p_value >= FOUND:
            return errors
        nothing = fit.model.process.scaled(1.0, 0.0)
        alone = fit.alone.model.process
        return errors.beside(
            fit.model.with_process(replace(nothing, levels=alone.levels, schedule=alone.schedule))
        )

    @property
    def for_bands(self) -> SpatialExplanation:
        return self

    def kernel_at(self, target: int, source: int, delays: Floats) -> tuple[Floats, Floats]:
        """One pair's kernel at each delay, and its errors."""
        information, process = self.estimate.information, self.estimate.model.process
        slopes = np.zeros((*information.theta.shape, delays.size))
        for p, place in enumerate(process.layout.places[:, source]):
            one = np.eye(len(process.terms))[p, :, None, None] * np.ones((process.n_types,) * 2)
            terms = tuple(type(process.terms[0])("branching", own, process.n_types) for own in one)
            slopes[target, place] = replace(process, terms=terms).response(target, source, delays)
        by_shape = information.slopes(lambda own: own.process.response(target, source, delays))
        slopes = np.vstack([slopes.reshape(-1, delays.size), by_shape])
        sets = [information.deviations, *([information.by_blocks] if self.doubted else [])]
        errors = np.max([np.linalg.norm(own @ slopes, axis=0) for own in sets], axis=0)
        return process.response(target, source, delays), errors

    @property
    def triggered_share(self) -> float:
        if not self.found:
            return 0.0
        fit = self.estimate
        background = fit.model.process.levels @ fit.information.objective.exposure.costs
        return float(max(1 - background.sum() / len(fit.events), 0.0))

    def in_words(self) -> str:
        fit = self.estimate
        if not fit.excites:
            return "The model has no excitation."
        if self.found:
            beyond = "a lasting map and " * (fit.events.region is not None)
            return (
                f"There is triggering, beyond what {beyond}a changing rate explain: "
                f"{self.triggered_share:.0%} of the events are triggered, and the spectral radius "
                f"is {fit.model.spectral_radius:.2g}."
            )
        if fit.plain_p_value >= FOUND:
            return "No triggering is found: the background alone explains the events about as well."
        return (
            "No triggering is found. The model below has some, but lasting hot spots or a changing "
            f"rate would explain the events as well (p = {self.p_value:.2g})."
        )

    def table(self) -> Table:
        fit = self.estimate
        tests = {"the background alone": fit.plain_p_value}
        if fit.events.region is not None:
            tests["any lasting map, at any changing rate"] = self.closeness
        if 2 * self.closeness >= FOUND:
            tests["the rivals of the times alone"] = self.by_times
        p_values = np.array(list(tests.values()))
        columns: dict[str, Any] = {"explanation": list(tests), "p_value": p_values}
        columns["verdict"] = ["rejected" if own < FOUND else "stands" for own in p_values]
        return Table(columns, "Rival explanations, each with no triggering")
