"""Which rivals of a linear model are accepted, and whether excitation is needed under them.

Excitation imitates nearly every rival, and a hidden gain imitates slow excitation. So a rival is
accepted on clear evidence, and where neither side has that, the doubt is reported.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hawkeskit.data.events import Events
from hawkeskit.fitting.estimate import Estimate
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.rivals.batches import batches_in, types_coincide
from hawkeskit.fitting.rivals.explanation import Explanation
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
from hawkeskit.inference import shared_drive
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
_CROWDS, _LEADS = np.log([40, 150]), (3.5, -6.0)
_TREND_MISFIT = 3e-4
# In nats an event: more than any types that follow a drive unevenly leave to the edges.
_PLENTY = 0.2
# With a larger p-value than this there is nothing to explain away.
NOTHING = 0.2


def _slack(estimate: Estimate) -> float:
    """The nats to which rivals are fitted."""
    lead = estimate.log_likelihood - estimate.problem().source.poisson_value()
    share = 1e-3 if estimate.crowd < QUICK else 3e-4
    return max(0.15, 2e-5 * len(estimate.events), share * lead)


def _p_under_drive(estimate: Estimate) -> float:
    left_over = np.interp(estimate.crowd, _CROWDED, _LEFT_OVER) * len(estimate.events)
    return estimate.chance_of(estimate.excitation_gain - left_over)


def linear_recipe(recipe: Recipe, pooled: bool) -> Recipe:
    """With nothing held that belongs to a link or to a type."""
    baseline = Baseline(gain=recipe.baseline.gain) if recipe.holds_baseline else recipe.baseline
    zeros = (
        None if recipe.branching is None or pooled else np.where(recipe.branching == 0, 0.0, np.nan)
    )
    free: dict[str, Any] = {"penalty": None, "partners": None, "engine": "numba"}
    plain = replace(recipe, link=Linear(), baseline=baseline, branching=zeros, **free)
    if not pooled:
        return plain
    gain = baseline.gain and replace(baseline.gain, per=None)
    kernel = Exponential() if recipe.kernel.per else recipe.kernel
    return replace(plain.with_gain(gain), kernel=kernel, marks=None, structure=None)


def _as_one_type(estimate: Estimate, events: Events) -> Explanation:
    """Many parameters make a blunt test, and one type has few."""
    recipe = replace(linear_recipe(estimate.recipe, True), slack=0.05)
    pooled = Estimate.of(recipe, events.pooled(), estimate.ties)
    if pooled.plain_p_value > NOTHING:
        return Explanation(pooled, pooled.plain_p_value)
    return under_rivals(pooled)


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


def _lead(base: Estimate, trial: Trial) -> float:
    """How far a drive, with no excitation at all, does better than the excitation."""
    if (own := trial.estimate) is None or not trial.drives:
        return -np.inf
    # Each free level gains half a nat by chance.
    spare = 0 if trial.kind == GAIN else own.n_parameters - base.n_parameters
    return own.log_likelihood - own.excitation_gain - spare / 2 - base.log_likelihood


def _rival_scales(trials: list[Trial], accepted: list[Trial]) -> tuple[Trial, ...]:
    """A further scale that does about as well as the drive that was preferred to it."""
    if not (accepted and accepted[0].drives):
        return ()
    least = accepted[0].nats - CLOSE
    return tuple(own for own in trials if own.kind == SCALE and own.clear and own.nats > least)[:1]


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
    estimate = (accepted and accepted[-1].estimate) or base
    so_far = Explanation(estimate, 1.0, tuple(trials), tuple(accepted))
    several = base.model.n_types > 1
    if so_far.driven:
        p_value = _confirmed(estimate, None) if several else _p_under_drive(estimate)
        return replace(so_far, p_value=p_value, doubts=_rival_scales(trials, accepted))
    plain = replace(so_far, p_value=estimate.plain_p_value, doubts=_lower_radii(estimate, trials))
    if base.crowd <= SLOW / 2 or not plain.found:
        return plain
    if several:
        return _by_pooling(base, plain, slack)
    return plain if accepted else _by_lead(base, plain)


def _by_lead(base: Estimate, plain: Explanation) -> Explanation:
    """A drive that adds little to slow excitation may yet do better in its place."""
    trial = max(plain.trials, key=lambda own: _lead(base, own))
    lead, theirs = _lead(base, trial), trial.estimate
    # A trend's misfit grows with the events, so it may fall short by more where they are many.
    leads = _LEADS[0], _LEADS[1] - _TREND_MISFIT * len(base.events)
    if theirs is not None and lead > np.interp(np.log(base.crowd), _CROWDS, leads):
        return Explanation(theirs, _p_under_drive(theirs), plain.trials, (trial,))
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


def under_rivals(base: Estimate) -> Explanation:
    """Of a linear estimate with no penalty, whose events are in memory. Batches come first, since
    they change the events."""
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
