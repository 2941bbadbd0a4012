"""What a reader must know before trusting a fit's numbers."""

from typing import TYPE_CHECKING

from hawkeskit.errors import listing
from hawkeskit.optimise.significance import FOUND
from hawkeskit.ties.settle import REDRAWN

if TYPE_CHECKING:
    from hawkeskit.fitting.result import Fit


def notes_on(fit: Fit) -> list[str]:
    events, process = fit.events, fit.model.process
    notes = [*events.notes, *_tie_notes(fit)]
    if events.guessed:
        edges = {"start": "starts at the first event", "end": "ends at the last event"}
        said = " and ".join(edges[name] for name in events.guessed)
        notes.append(f"The window {said}. Give {' and '.join(events.guessed)} if you know better.")
    notes += fit.recipe.family.notes(process, events.labels, len(events) / events.duration)
    region = getattr(events, "region", None)
    outside = 0 if region is None else events.outside.size
    if region is not None and region.guessed:
        notes.append("The region is drawn around the events. Give region if you know better.")
    if outside:
        notes.append(f"{outside:,} events outside the region excite but are not scored.")
    if history := events.n_history - outside:
        place = "before the start or in gaps" if events.gaps.size else "before the start"
        notes.append(f"{history:,} events {place} excite but are not scored.")
    if scarce := too_few_events(fit):
        notes.append(scarce)
    return notes + (_excitation_notes(fit) if fit.excites else [])


def too_few_events(fit: Fit) -> str:
    return (
        f"There is too little data to trust the estimates: {len(fit.events):,} events "
        f"for {fit.n_parameters:,} parameters."
    ) * (len(fit.events) < 10 * fit.n_parameters)


def _excitation_notes(fit: Fit) -> list[str]:
    process, kernel = fit.model.process, fit.model.kernel
    if fit.plain_p_value >= FOUND:
        unknown = ", and the decay is unidentified" if fit.decay_learned else ""
        rival = "the baseline alone" if process.schedule.every_part else "Poisson"
        return [
            f"No significant excitation overall: chance alone could beat {rival} by as much "
            f"(p = {fit.plain_p_value:.2g}){unknown}."
        ]
    if fit.decay_learned and (doubt := kernel.doubt(fit.span)):
        return [doubt]
    if process.linear and process.spectral_radius >= 1:
        return ["The fitted process is explosive. A changing baseline can look like this."]
    return []


def _tie_notes(fit: Fit) -> list[str]:
    action, share, tick, reason, unmoved = fit.ties
    tied = f"{100 * share:.3g}% of events share a time with the one before"
    if action == "batch":
        apart = f"within {fit.model.clock.length(tick)} of" if tick else "at the time of"
        return [
            f"{100 * share:.3g}% of the rows come {apart} one of their type, as batches or "
            "duplicates do. Each batch counts as one event."
        ]
    if action == "merge":
        return [f"{tied}. Each type's were merged, and branching is per original event."]
    if action == "keep" or tick is None:
        return [f"{tied}. They were kept{reason and f' ({reason})'}."] if share else []
    which = f"All but those of type {listing(unmoved)}" if unmoved else "All"
    spread = f"{tied}. {which} were spread at random within ticks of {fit.model.clock.length(tick)}"
    blurred = fit.excites and fit.model.process.peaks.max() * tick > 1
    if reason == REDRAWN:
        spread += f", and then {REDRAWN}"
    lost = "" if reason == REDRAWN else ", which also blurs the direction of links"
    hidden = (
        f"The clock cannot resolve the decay: most of the excitation falls within one tick{lost}."
    )
    return [f"{spread}.", *[hidden] * bool(blurred)]
