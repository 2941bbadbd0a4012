"""From any estimate to its explanation, by way of a linear one whose events are in memory."""

from dataclasses import replace

import numpy as np

from hawkeskit.data.events import Events
from hawkeskit.fitting.estimate import Estimate
from hawkeskit.fitting.rivals.explanation import Explanation
from hawkeskit.fitting.rivals.verdicts import NOTHING, linear_recipe, under_rivals

# In nats, and more for each event: a lead over the linear model that no drive could make up and
# yet leave the check passed.
_DECISIVE, _DECISIVE_AN_EVENT = 500.0, 0.01


def _under_link(estimate: Estimate, thorough: bool) -> Explanation:
    """Rivals are tried on the linear model, and those that a link can take are then fitted under
    it. Excitation must survive in both."""
    plain = Explanation(estimate, estimate.plain_p_value)
    straight = estimate.variant(replace(linear_recipe(estimate.recipe, False), slack=0.05))
    lead = estimate.log_likelihood - straight.log_likelihood - estimate.n_parameters / 2
    decisive = lead > _DECISIVE + _DECISIVE_AN_EVENT * len(estimate.events)
    if decisive and not thorough and estimate.plain_check.passed:
        return plain
    linear = explain(straight)
    plain = replace(plain, trials=linear.trials)
    if not (linear.driven or linear.batches is not None):
        return plain
    better = linear.batches is None and estimate.log_likelihood > linear.estimate.log_likelihood
    if better and estimate.plain_check.passed:
        return plain
    theirs, recipe = linear.estimate, replace(estimate.recipe, slack=0.05)
    if not recipe.holds_baseline:
        recipe = replace(recipe, baseline=theirs.recipe.with_gain(None).baseline)
    more_parts = recipe.baseline.parts != estimate.recipe.baseline.parts
    if more_parts or theirs.events is not estimate.events:
        estimate = Estimate.of(recipe, theirs.events, estimate.ties)
    found = replace(
        plain, estimate=estimate, accepted=linear.accepted, batches=linear.batches, linear=linear
    )
    inhibition = found.robust.p_values[found.inhibits].min(initial=1.0) * found.inhibits.size
    return replace(found, p_value=max(min(linear.p_value, inhibition), estimate.plain_p_value))


def _before_redrawing(estimate: Estimate) -> Explanation:
    """Redrawn times have the fitted excitation built in, so rivals are tried on spread ones."""
    assert estimate.stamps is not None
    events = estimate.ties.applied(estimate.stamps.events, estimate.recipe.seed)
    found = explain(Estimate.of(estimate.recipe, events, estimate.ties, estimate.model))
    # Times are even within a tick only because they were spread, which a gain for each tick fits.
    every = getattr(found.estimate.model.process.gain, "every", None) or np.inf
    if found.driven and not (found.found and every < 4 * (estimate.ties.tick or 0.0)):
        return found
    return Explanation(estimate, estimate.plain_p_value, found.trials)


def explain(estimate: Estimate, thorough: bool = False) -> Explanation:
    """Rivals are tried only if there is excitation for them to explain, unless it is `thorough`."""
    if not estimate.excites:
        return Explanation(estimate, 1.0)
    plain = Explanation(estimate, estimate.plain_p_value)
    if estimate.plain_p_value > NOTHING and not thorough:
        return plain
    base = estimate
    if not isinstance(estimate.events, Events):
        recipe = replace(estimate.recipe, penalty=None, slack=0.05)
        found = explain(Estimate.of(recipe, estimate.events.sample, estimate.ties, estimate.model))
    elif estimate.stamps is not None:
        return _before_redrawing(estimate)
    elif not estimate.model.process.linear:
        return _under_link(estimate, thorough)
    else:
        if estimate.penalty is not None or estimate.recipe.partners is not None:
            free = replace(estimate.recipe, penalty=None, partners=None)
            base = estimate.variant(free, estimate.model)
        found = under_rivals(base)
    if found.accepted or found.driven:
        return found
    return replace(plain, trials=found.trials, doubts=found.doubts)
