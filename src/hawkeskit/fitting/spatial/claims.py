"""Whether the triggering that a fit with places finds is real, and the errors that follow.

A patchy map and a rate that changes both imitate triggering, and no smoothing removes all of the
first. So triggering must also show where neither has a say: events that are close in space must be
close in time. Where there are no places, it must outlast the rivals of the times.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.fitting.findings import listed, triggered_share
from hawkeskit.fitting.result import Fit
from hawkeskit.fitting.rivals.explanation import Explanation
from hawkeskit.fitting.rivals.trials import BATCHES, SCALE, Trial
from hawkeskit.inference.spatial.closeness import closeness_p_value
from hawkeskit.inference.spatial.errors import kernel_errors, uncertainty_of
from hawkeskit.inference.uncertainty import Uncertainty
from hawkeskit.optimise.significance import FOUND
from hawkeskit.parts.baselines.shapes import Steps
from hawkeskit.parts.baselines.whole import Baseline
from hawkeskit.parts.marks.completeness import Completeness, hiding_cut
from hawkeskit.tables import Table
from hawkeskit.work import quietly

if TYPE_CHECKING:
    from hawkeskit.fitting.spatial.result import SpatialFit


# Places that tell this many nats for each triggered event leave no room for a changing rate to have
# swollen the triggering.
_TELLING = 1.0
# Triggering that the times show of this share of the events, beyond all their rivals, stands.
_MOST = 0.5
# Steps stand in for a hidden gain: one for so many events, up to the most.
_EVENTS_A_STEP, _MOST_STEPS = 40, 200


@dataclass(frozen=True, eq=False)
class SpatialExplanation:
    """It answers what a `Fit` asks of an `Explanation`."""

    named: SpatialFit

    @cached_property
    def _by_times(self) -> Explanation | None:
        """That of the times alone, of the events that are large enough to be seen throughout."""
        fit = self.named
        events = fit.events.without_places()
        if cut := hiding_cut(events):
            events = Completeness(float(cut.levels.max())).applied(events)
        if not len(events):
            return None
        with quietly():
            return Fit.of(replace(fit.recipe.in_time(), slack=0.05), events, fit.ties).explanation

    @cached_property
    def closeness(self) -> float:
        """The p-value of Knox's test, for events with places."""
        return closeness_p_value(self.named.events)

    @cached_property
    def _rivalled(self) -> float:
        """The p-value of triggering, in a test that no map or rate can fool."""
        if self.named.events.region is None:
            return self._by_times.p_value if self._by_times else 1.0
        p_value = self.closeness
        if p_value < FOUND or self.named.plain_p_value >= FOUND or not (times := self._by_times):
            return p_value
        # One sequence of aftershocks is close in time throughout, so places can add nothing.
        plain = triggered_share(times) > _MOST and not times.doubts
        return min(p_value, times.p_value) if plain else p_value

    @cached_property
    def accepted(self) -> tuple[Trial, ...]:
        """The changes in the rate that the times show, if they could swell the triggering."""
        fit = self.named
        if fit.plain_p_value >= FOUND or self._rivalled >= FOUND or fit.recipe.holds_baseline:
            return ()
        if fit.place_gain > _TELLING or self._by_times is None:
            return ()
        return tuple(own for own in self._by_times.accepted if own.kind not in (BATCHES, SCALE))

    @cached_property
    def estimate(self) -> SpatialFit:
        """With the accepted rivals in it."""
        fit = self.named
        if not (self.accepted and self._by_times):
            return fit
        theirs = self._by_times.estimate.recipe.baseline
        steps = Steps(int(np.clip(len(fit.events) // _EVENTS_A_STEP, 2, _MOST_STEPS)))
        parts = (*theirs.parts, steps) if theirs.gain else theirs.parts
        return fit.variant(replace(fit.recipe, baseline=Baseline(parts=parts)))

    @cached_property
    def p_value(self) -> float:
        if self.named.plain_p_value >= FOUND:
            return self.named.plain_p_value
        return max(self.named.plain_p_value, self._rivalled, self.estimate.plain_p_value)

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
        errors = uncertainty_of(fit.information, self.doubted)
        if self.found or self.named.plain_p_value >= FOUND:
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
        errors = kernel_errors(self.estimate.information, target, source, delays, self.doubted)
        return self.estimate.model.process.response(target, source, delays), errors

    @property
    def triggered_share(self) -> float:
        if not self.found:
            return 0.0
        fit = self.estimate
        background = fit.model.process.levels @ fit.information.objective.exposure.costs
        return float(max(1 - background.sum() / len(fit.events), 0.0))

    def in_words(self) -> str:
        fit = self.named
        if not fit.excites:
            return "The model has no excitation."
        if fit.plain_p_value >= FOUND:
            return "No triggering is found: the background alone explains the events about as well."
        rivals = "lasting hot spots and " * (fit.events.region is not None) + "a changing rate"
        if not self.found:
            return (
                f"No triggering is found. The model below has some, but {rivals} would explain the "
                f"events as well (p-value {self.p_value:.2g}; it takes {FOUND})."
            )
        names = listed(self.accepted)
        allowing = f" That allows for {names}, which the model below lacks." * bool(names)
        return (
            f"There is triggering beyond {rivals}: {self.triggered_share:.0%} of the events are "
            f"triggered, and the spectral radius is {self.estimate.model.spectral_radius:.2g}."
            f"{allowing}"
        )

    def table(self) -> Table:
        placed = self.named.events.region is not None
        rival = "any lasting map, at any changing rate" if placed else "the rivals of the times"
        tests = {"the background alone": self.named.plain_p_value, rival: self._rivalled}
        if self.accepted:
            names = listed(self.accepted)
            tests[f"the background, with {names}"] = self.estimate.plain_p_value
        p_values = np.array(list(tests.values()))
        columns: dict[str, Any] = {"explanation": list(tests), "p_value": p_values}
        columns["verdict"] = ["rejected" if own < FOUND else "stands" for own in p_values]
        return Table(columns, "Rival explanations, each with no triggering")
