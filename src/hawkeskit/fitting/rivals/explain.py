"""Which explanation the events support, and whether excitation is needed under it.

Excitation imitates nearly every rival, and a hidden gain imitates slow excitation. So a rival is
accepted on clear evidence, and where neither side has that, the doubt is reported.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hawkeskit.arrays import Array
from hawkeskit.data.events import Events
from hawkeskit.fitting.estimate import Estimate
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.rivals.batches import Batches, batches_in, types_coincide
from hawkeskit.fitting.rivals.trials import (
    BATCHES,
    CLOSE,
    GAIN,
    LOWER,
    QUICK,
    SCALE,
    SLOW,
    Trial,
    Trials,
)
from hawkeskit.fitting.robust import Robust
from hawkeskit.inference import shared_drive
from hawkeskit.inference.uncertainty import Uncertainty
from hawkeskit.optimise.significance import FOUND
from hawkeskit.parts.baselines.whole import Baseline
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.parts.links import Linear

_ROUNDS = 3
# A rival is tried again on top of the winner if it gained this share of what the winner did.
_RUNNER_UP = 0.25
# No drive is modelled exactly, and what is left of one gives excitation up to this many nats an
# event, by the crowd of events within an effect's time. Below the first it is too quick for that.
_CROWDED, _LEFT_OVER = (QUICK, 1.0, 2.0, 6.0), (0.0, 1e-3, 1e-3, 3e-3)
# A drive with no excitation is preferred if it is this many nats better, by that crowd:
# the slowest excitation is the less likely story. Within `CLOSE`, it is a doubt.
_CROWDS, _LEADS = np.log([40, 150]), (3.5, -3.0)
# In nats an event: more than any types that follow a drive unevenly leave to the edges.
_PLENTY = 0.2
# With a larger p-value than this there is nothing to explain away.
_NOTHING = 0.2


@dataclass(frozen=True, eq=False)
class Explanation:
    """Claims are made from `estimate`, which has the `accepted` rivals in it.

    `p_value` is that of its excitation. The `doubts` explain the events about as well. Where events
    came in `batches`, it is of those. Under a link, `linear` is the
    explanation of the linear model, if that found a rival.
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
    def supported(self) -> Estimate:
        """Without its excitation, if a rival has explained that away."""
        return (
            self.estimate.alone
            if self.driven and not (self.found or self.linear)
            else self.estimate
        )

    @cached_property
    def errors(self) -> Uncertainty:
        """Where excitation is explained away its estimates are 0, and its upper limits remain."""
        errors, model = self.robust.errors, self.estimate.model
        if self.supported is self.estimate:
            return errors
        nothing = replace(self.supported.model.process, terms=model.process.scaled(1.0, 0.0).terms)
        parts = {"kernel": model.kernel, "marks": model.marks}
        return errors.beside(model.with_process(replace(nothing, **parts)))


def _slack(estimate: Estimate) -> float:
    """The nats to which rivals are fitted."""
    lead = estimate.log_likelihood - estimate.problem().source.poisson_value()
    return max(
        0.15, 2e-5 * len(estimate.events), 1e-3 * lead * (1 if estimate.crowd < QUICK else 0.3)
    )


def _p_under_drive(estimate: Estimate) -> float:
    left_over = np.interp(estimate.crowd, _CROWDED, _LEFT_OVER) * len(estimate.events)
    return estimate.chance_of(estimate.excitation_gain - left_over)


def _linear_recipe(recipe: Recipe, pooled: bool) -> Recipe:
    """With nothing held that belongs to a link or to a type."""
    baseline = Baseline(gain=recipe.baseline.gain) if recipe.holds_baseline else recipe.baseline
    zeros = (
        None if recipe.branching is None or pooled else np.where(recipe.branching == 0, 0.0, np.nan)
    )
    plain = replace(
        recipe, link=Linear(), baseline=baseline, branching=zeros, penalty=None, engine="numba"
    )
    if not pooled:
        return plain
    gain = baseline.gain and replace(baseline.gain, per=None)
    kernel = Exponential() if recipe.kernel.per else recipe.kernel
    return replace(plain.with_gain(gain), kernel=kernel, marks=None, structure=None)


def _as_one_type(estimate: Estimate, events: Events) -> Explanation:
    """Many parameters make a blunt test, and one type has few."""
    recipe = replace(_linear_recipe(estimate.recipe, True), slack=0.05)
    return explain(Estimate.of(recipe, events.pooled(), estimate.ties))


def _confirmed(estimate: Estimate, pooled: Explanation | None) -> float:
    """The p-value of excitation among several types under a drive.

    Types may follow a drive in different degrees, which a rival misses and edges take up. So
    excitation must show in all events together, in whose they are, or within one type.
    """
    events, own = estimate.events, estimate.plain_p_value
    plenty = estimate.excitation_gain > _PLENTY * len(events)
    if own < FOUND**3 and (estimate.crowd < QUICK or plenty):
        return own
    pooled = pooled or _as_one_type(estimate, events)
    if pooled.found or own >= FOUND:
        return pooled.p_value
    if events.n_types > shared_drive.MAX_TYPES:
        return _p_under_drive(estimate)
    process = estimate.model.process
    p_values, _ = shared_drive.shared_drive_scores(process, events).tests()
    least = min(pooled.p_value, p_values.min() * p_values.size)
    kinds = np.arange(events.n_types)
    owed = process.excitation.entries(kinds, kinds) ** 2 * events.counts
    if least >= FOUND and owed.any():
        alone = _as_one_type(estimate, events.only(events.types == owed.argmax()))
        least = min(least, alone.p_value * kinds.size)
    return max(least, own)


def _accepted(base: Estimate, slack: float) -> tuple[list[Trial], list[Trial]]:
    """Every trial, and those that won, each on top of the one before."""
    trials, accepted, kinds = list[Trial](), list[Trial](), None
    for _ in range(_ROUNDS):
        found = Trials(base, slack).of_kinds(kinds)
        trials += found
        if not (clear := [trial for trial in found if trial.clear]):
            break
        best = max(clear, key=lambda trial: trial.merit)
        accepted.append(best)
        assert best.estimate is not None
        base = best.estimate
        kinds = {t.kind for t in clear if t is not best and t.nats > _RUNNER_UP * best.nats}
    return trials, accepted


def _leads(base: Estimate, trials: list[Trial]) -> list[tuple[float, Trial]]:
    """How far each drive, with no excitation at all, does better than the excitation."""
    return [
        (own.log_likelihood - own.excitation_gain - base.log_likelihood - spare / 2, trial)
        for trial in trials
        if trial.drives and (own := trial.estimate) is not None
        for spare in [0 if trial.kind == GAIN else own.n_parameters - base.n_parameters]
    ]


def _lower_radii(estimate: Estimate, trials: list[Trial]) -> tuple[Trial, ...]:
    """A drive that does about as well beside quicker excitation, and leaves far less of it."""
    return tuple(
        trial
        for trial in trials
        if trial.kind == GAIN
        and trial.estimate is not None
        and trial.estimate.log_likelihood > estimate.log_likelihood - CLOSE
        and trial.radius < estimate.model.spectral_radius - LOWER
    )[:1]


def _under_drives(base: Estimate, slack: float) -> Explanation:
    trials, accepted = _accepted(base, slack)
    estimate = accepted[-1].estimate or base if accepted else base
    so_far = Explanation(estimate, 1.0, tuple(trials), tuple(accepted))
    several, slow = base.model.n_types > 1, base.crowd > SLOW / 2
    if so_far.driven:
        p_value = _confirmed(estimate, None) if several else _p_under_drive(estimate)
        doubts = (
            [t for t in trials if t.kind == SCALE and t.clear and t.nats > accepted[0].nats - CLOSE]
            if accepted and accepted[0].drives
            else []
        )
        return replace(so_far, p_value=p_value, doubts=tuple(doubts[:1]))
    plain = replace(so_far, p_value=estimate.plain_p_value, doubts=_lower_radii(estimate, trials))
    if not (slow and plain.found):
        return plain
    if several:
        return _by_pooling(base, plain, slack)
    if not (leads := _leads(estimate, trials[: len(trials) if not accepted else 0])):
        return plain
    lead, trial = max(leads, key=lambda pair: pair[0])
    assert trial.estimate is not None
    if lead > np.interp(np.log(base.crowd), _CROWDS, _LEADS):
        return replace(
            plain,
            estimate=trial.estimate,
            p_value=_p_under_drive(trial.estimate),
            accepted=(trial,),
            doubts=(),
        )
    return replace(plain, doubts=(trial,)) if lead > -CLOSE else plain


def _by_pooling(base: Estimate, plain: Explanation, slack: float) -> Explanation:
    """A drive that only all events together show is accepted if it explains the edges away."""
    if base.recipe.holds_baseline:
        return plain
    pooled = _as_one_type(base, base.events)
    if not (pooled.driven or pooled.doubts):
        return plain
    theirs = (pooled.accepted or pooled.doubts)[0]
    assert theirs.estimate is not None
    baseline, trials = theirs.estimate.recipe.baseline, Trials(base, slack)
    if not theirs.drives:
        return plain
    trial = (
        trials.with_gain(baseline.gain)
        if theirs.kind == GAIN
        else trials.with_part(theirs.kind, baseline.parts[-1])
    )
    if trial.estimate is None:
        return plain
    others = (own for own in plain.trials if own.kind != trial.kind)
    plain = replace(plain, trials=(*others, trial))
    if trial.estimate.plain_p_value < FOUND**3 and trial.nats < trial.needed / 2:
        return plain
    p_value = _confirmed(trial.estimate, pooled if pooled.driven else replace(pooled, p_value=1.0))
    if p_value < FOUND and not trial.nats > trial.needed / 2:
        return plain
    if not pooled.driven:
        return replace(plain, doubts=(trial,)) if p_value >= FOUND else plain
    return replace(plain, estimate=trial.estimate, p_value=p_value, accepted=(trial,), doubts=())


def _under_batches(base: Estimate) -> Explanation:
    trial = Trial(BATCHES, BATCHES, 0.0, np.inf, base.model.spectral_radius)
    if (batches := batches_in(base)) is not None:
        base = Estimate.of(replace(base.recipe, slack=0.02), batches.events, base.ties)
        nats = batches.nats or np.nan
        trial = Trial(BATCHES, BATCHES, nats, 0.0, base.model.spectral_radius, base)
    found = _under_drives(base, _slack(base))
    if found.found and not found.driven and types_coincide(base.events):
        # The targets' chance gains then move together.
        found = replace(found, p_value=_confirmed(found.estimate, None))
    accepted = (trial,) * (batches is not None) + found.accepted
    return replace(found, trials=(trial, *found.trials), accepted=accepted, batches=batches)


def _under_link(estimate: Estimate) -> Explanation:
    """Rivals are tried on the linear model, and those that a link can take are then fitted under
    it. Excitation must survive in both."""
    plain = Explanation(estimate, estimate.plain_p_value)
    linear = explain(estimate.variant(replace(_linear_recipe(estimate.recipe, False), slack=0.05)))
    plain = replace(plain, trials=linear.trials)
    if not (linear.driven or linear.batches is not None):
        return plain
    comparable = linear.batches is None
    if (
        comparable
        and estimate.log_likelihood > linear.estimate.log_likelihood
        and estimate.plain_check.passed
    ):
        return plain
    theirs, recipe = linear.estimate, replace(estimate.recipe, slack=0.05)
    if not recipe.holds_baseline:
        recipe = replace(recipe, baseline=theirs.recipe.with_gain(None).baseline)
    if (
        theirs.events is not estimate.events
        or recipe.baseline.parts != estimate.recipe.baseline.parts
    ):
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
    if estimate.plain_p_value > _NOTHING and not thorough:
        return plain
    base = estimate
    if not isinstance(estimate.events, Events):
        recipe = replace(estimate.recipe, penalty=None, slack=0.05)
        found = explain(Estimate.of(recipe, estimate.events.sample, estimate.ties, estimate.model))
    elif estimate.stamps is not None:
        return _before_redrawing(estimate)
    elif not estimate.model.process.linear:
        return _under_link(estimate)
    else:
        if estimate.penalty is not None:
            base = estimate.variant(replace(estimate.recipe, penalty=None), estimate.model)
        found = _under_batches(base)
    if found.accepted or found.driven:
        return found
    return replace(plain, trials=found.trials, doubts=found.doubts)
