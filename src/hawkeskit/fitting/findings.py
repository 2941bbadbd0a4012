"""What a fit supports, in sentences and tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hawkeskit.analysis import verdict
from hawkeskit.analysis.check import Check
from hawkeskit.analysis.intensity import rows
from hawkeskit.fitting.estimate import Estimate
from hawkeskit.fitting.rivals.explanation import Explanation
from hawkeskit.fitting.rivals.trials import BATCHES, CYCLE, GAIN, SCALE, TREND, TRIAL, Trial
from hawkeskit.optimise.significance import FOUND
from hawkeskit.tables import Table

_CAUSES = {
    BATCHES: verdict.BATCHED,
    CYCLE: verdict.CYCLING,
    TRIAL: verdict.CYCLING,
    TREND: verdict.DRIFTING,
    GAIN: verdict.HIDDEN,
    SCALE: verdict.SECOND_SCALE,
}
# Where the check has seen the same thing, its own name for it stays.
_ALSO_CALLED = {
    verdict.CYCLING: verdict.DAILY,
    verdict.HIDDEN: verdict.DRIFTING,
    verdict.SECOND_SCALE: verdict.UNEVEN,
}
# A rival is clear at this level, or a stricter one.
_CLEAR = 1e-3


def triggered_share(explanation: Explanation) -> float:
    """Of the events, or of the batches. Under a link effects do not add up, so it is NaN."""
    estimate = explanation.estimate
    process = estimate.model.process
    if not (explanation.found and process.linear):
        return np.nan if explanation.found else 0.0
    if process.gain:
        found = rows(process, estimate.events)
        return float(1 - np.mean(found.baselines / np.maximum(found.rates, 1e-300)))
    background = (process.levels @ estimate.problem().source.costs).sum()
    return float(max(1 - background / len(estimate.events), 0.0))


def listed(trials: Sequence[Trial]) -> str:
    names = [trial.name for trial in trials]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _size(explanation: Explanation) -> str:
    radius = (explanation.linear or explanation).estimate.model.spectral_radius
    if explanation.linear is not None:
        return f"a linear model then has a spectral radius of {radius:.2g}"
    share, what = (
        triggered_share(explanation),
        "events" if explanation.batches is None else "batches",
    )
    triggered = "" if np.isnan(share) else f"{share:.0%} of the {what} are triggered, and "
    return f"{triggered}the spectral radius is {radius:.2g}"


def _of_named(named: Estimate, explanation: Explanation) -> str:
    radius = f"{named.model.spectral_radius:.2g}"
    if not named.excites:
        return ""
    if explanation.found:
        moved = (
            radius != f"{(explanation.linear or explanation).estimate.model.spectral_radius:.2g}"
        )
        return f"The model below lacks this, and has {radius}." * moved
    return (
        f"The model below lacks this, so its spectral radius of {radius} is no sign of triggering."
    )


def _doubt(explanation: Explanation) -> str:
    if not explanation.doubts:
        return "" if explanation.accepted else "No rival explanation does clearly better."
    doubt = explanation.doubts[0]
    radius = f"{doubt.radius:.2g}"
    if doubt.kind == SCALE:
        return f"The data cannot tell that drive from slower excitation, at a radius of {radius}."
    if doubt.estimate is not None and doubt.estimate.plain_p_value < FOUND:
        return f"But the data cannot tell its slow part from {doubt.name}, at a radius of {radius}."
    return f"But the data cannot tell it from {doubt.name} with no excitation at all."


def opening(named: Estimate, tested: Estimate, explanation: Explanation) -> str:
    """The answer, before the figures of the model that was `named`."""
    if not tested.excites:
        return ""
    rivals, p_value = listed(explanation.accepted), verdict.show_p(explanation.p_value)
    effect = "Excitation" if tested.model.process.linear else "Dependence on earlier events"
    if not (explanation.found or rivals):
        return f"No significant excitation was found (p-value {p_value}; it takes {FOUND})."
    if not explanation.found:
        rivals += " and the model's hidden gain" * bool(tested.model.process.gain)
        first = (
            f"No excitation is established: the clustering is explained by {rivals}, beside which "
            f"excitation has a p-value of {p_value}."
        )
        return f"{first} {_of_named(named, explanation)}".strip()
    sentences = [f"{effect} was found: {_size(explanation)}."]
    if rivals:
        sentences = [f"{effect} was found, and the events also show {rivals}."]
        sentences += [f"Allowing for that, {_size(explanation)}.", _of_named(named, explanation)]
    if explanation.estimate.plain_p_value >= FOUND:
        sentences.append("It shows only in all events together, so those figures are rough.")
    return " ".join(filter(None, [*sentences, _doubt(explanation)]))


def _verdict(trial: Trial, explanation: Explanation) -> str:
    if any(trial is own for own in explanation.accepted):
        return "accepted"
    if any(trial is own for own in explanation.doubts):
        return "cannot be ruled out"
    return "another does better" if trial.clear else "no clear sign"


def rival_table(named: Estimate, explanation: Explanation) -> Table:
    trials = explanation.trials
    names = ["the model as named", *(trial.name for trial in trials)]
    radii = [named.model.spectral_radius, *(trial.radius for trial in trials)]
    nats = [0.0, *(trial.nats for trial in trials)]
    verdicts = ["rejected" if explanation.accepted else "stands"]
    verdicts += [_verdict(trial, explanation) for trial in trials]
    if explanation.accepted and not explanation.found:
        names.append(f"{listed(explanation.accepted)}, with no excitation")
        radii.append(0.0)
        nats.append(-max((explanation.linear or explanation).estimate.excitation_gain, 0.0))
        verdicts.append("suffices")
    columns: dict[str, Any] = {
        "explanation": names,
        "gain": np.array(nats),
        "spectral_radius": np.array(radii),
        "verdict": verdicts,
    }
    return Table(
        columns, "Rival explanations (gain: in nats, over those accepted in earlier rounds)"
    )


def with_rivals(check: Check, named: Estimate, explanation: Explanation) -> Check:
    """Excitation can soak up a rival so well that the residuals look right."""
    if not explanation.accepted:
        return check
    sizes = dict(zip(check.causes, check.sizes, strict=True))
    each_event = len(named.events) * np.log(2)
    for trial in explanation.accepted:
        if np.isfinite(trial.nats):
            cause = _CAUSES[trial.kind]
            cause = _ALSO_CALLED[cause] if _ALSO_CALLED.get(cause) in sizes else cause
            sizes[cause] = max(sizes.get(cause, 0.0), trial.nats / each_event)
    beyond = max(trial.nats - trial.needed for trial in explanation.accepted)
    if not (sizes and (beyond > 0 or not check.passed)):
        return check
    p_value = float(np.fmin(check.p_value, _CLEAR * np.exp(-max(beyond, 0.0))))
    return check.with_causes(named.model.process, p_value, sizes)
