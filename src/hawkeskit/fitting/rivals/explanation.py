"""The explanation that the events support, and the errors under it."""

from dataclasses import dataclass, replace
from functools import cached_property

from hawkeskit.arrays import Array
from hawkeskit.fitting.estimate import Estimate
from hawkeskit.fitting.rivals.batches import Batches
from hawkeskit.fitting.rivals.trials import (
    SLOW,
    Trial,
)
from hawkeskit.fitting.robust import Robust
from hawkeskit.inference.uncertainty import Uncertainty
from hawkeskit.optimise.significance import FOUND

# In events times types times terms; and in nats for each term of each pair.
_FINER_WORK, _SLACK = 6e7, 0.003


@dataclass(frozen=True, eq=False)
class Explanation:
    """Claims are made from `estimate`, which has the `accepted` rivals in it.

    `p_value` is that of its excitation. The `doubts` explain the events about as well. Where events
    came in `batches`, it is of those. Under a link, `linear` is the explanation of the linear
    model, if that found a rival.
    """

    estimate: Estimate
    p_value: float
    trials: tuple[Trial, ...] = ()
    accepted: tuple[Trial, ...] = ()
    doubts: tuple[Trial, ...] = ()
    batches: Batches | None = None
    linear: Explanation | None = None

    @property
    def found(self) -> bool:
        return bool(self.p_value < FOUND)

    @property
    def driven(self) -> bool:
        """Whether something unseen moves the baseline."""
        drives = any(trial.drives for trial in self.accepted)
        return drives or self.estimate.model.process.gain is not None

    @property
    def inhibits(self) -> Array:
        """The negative edges that stand on their own test. Slow ones can imitate a drive, or undo
        one that was fitted."""
        trusted = self.linear is None or self.estimate.crowd < SLOW
        return (self.estimate.standard_errors.links.estimate < 0) & trusted

    @property
    def doubted(self) -> bool:
        """Whether the named model is known not to hold, or has a gain for what it lacks."""
        return bool(self.accepted) or self.driven or not self.estimate.plain_check.passed

    @cached_property
    def robust(self) -> Robust:
        return Robust(self.estimate, self.doubted)

    @cached_property
    def for_bands(self) -> Robust:
        """A kernel whose sharpness was chosen to predict well is biased by about its own error. So
        bands come from a finer one, where that is affordable. Under a model that is known to be
        wrong, blocks of the events widen them instead."""
        estimate = self.estimate
        model, finer = estimate.model, estimate.model.kernel.finer()
        if finer is None or model.rank is not None or estimate.recipe.by_term or self.doubted:
            return self.robust
        work = len(estimate.events) * model.n_types * finer.n_terms
        if work > (_FINER_WORK if model.process.linear else _FINER_WORK / 30):
            return self.robust
        slack = _SLACK * model.n_types**2 * finer.n_terms
        recipe = replace(estimate.recipe, kernel=finer, penalty=None, slack=slack)
        return Robust(estimate.variant(recipe), False)

    @cached_property
    def supported(self) -> Estimate:
        """Without its excitation, if a rival has explained that away."""
        explained = self.driven and not self.found and self.linear is None
        return self.estimate.alone if explained else self.estimate

    @cached_property
    def errors(self) -> Uncertainty:
        """Where excitation is explained away its estimates are 0, and its upper limits remain."""
        errors, model = self.robust.errors, self.estimate.model
        if self.supported is self.estimate:
            return errors
        nothing = replace(self.supported.model.process, terms=model.process.scaled(1.0, 0.0).terms)
        parts = {"kernel": model.kernel, "marks": model.marks}
        return errors.beside(model.with_process(replace(nothing, **parts)))
