"""What a reader must know before trusting a fit's numbers."""

from typing import TYPE_CHECKING

import numpy as np

from hawkeskit.data.labels import named
from hawkeskit.errors import listing
from hawkeskit.parts.powerlaw import GREATEST_EXPONENT, PowerLaw
from hawkeskit.solvers.linked import lowest_values
from hawkeskit.ties.settle import REDRAWN

if TYPE_CHECKING:
    from hawkeskit.fitting.result import Fit


def notes_on(fit: "Fit") -> list[str]:
    events, process = fit.events, fit.model.process
    notes = [*events.notes, *_tie_notes(fit)]
    if events.guessed:
        edges = {"start": "starts at the first event", "end": "ends at the last event"}
        said = " and ".join(edges[name] for name in events.guessed)
        notes.append(f"The window {said}. Give {' and '.join(events.guessed)} if you know better.")
    if not process.linear:
        sizes = process.levels.shape[1], process.n_types, np.array(process.decays)
        lowest = lowest_values(len(events) / events.duration, process.link, *sizes)
        if (extreme := (process.theta() < 0.2 * lowest).any(axis=1)).any():
            names = listing(named(events.labels, np.flatnonzero(extreme)).tolist())
            notes.append(
                f"The inhibition of type {names} is as good as total. "
                "The data sets no limit on it, so its size means nothing."
            )
    if process.low_rank:
        notes.append("A low-rank optimum is local: another seed may find a better one.")
    if history := events.n_history:
        place = "before the start or in gaps" if events.gaps.size else "before the start"
        notes.append(f"{history:,} events {place} excite but are not scored.")
    if len(events) < 10 * fit.n_parameters:
        notes.append(
            f"There is too little data to trust the estimates: {len(events):,} events "
            f"for {fit.n_parameters:,} parameters."
        )
    return notes + (_excitation_notes(fit) if fit.excites else [])


def _excitation_notes(fit: "Fit") -> list[str]:
    process, kernel = fit.model.process, fit.model.kernel
    if not fit.excitation_found:
        unknown = ", and the decay is unidentified" if fit.decay_learned else ""
        rival = "the baseline alone" if process.schedule.parts else "Poisson"
        return [
            f"No significant excitation overall: chance alone could beat {rival} by as much "
            f"(p = {fit.excitation_p_value:.2g}){unknown}."
        ]
    if isinstance(kernel, PowerLaw):
        if fit.decay_learned and (kernel.exponent or 0) > 0.9 * GREATEST_EXPONENT:
            return ["The exponent is at its limit: the kernel is as good as exponential."]
    elif fit.decay_learned and process.shared_scales and min(process.decays) * fit.span < 1 - 1e-9:
        return [
            "The excitation outlasts the window, so it may be a trend in the baseline. "
            "Its jumps are known better than its branching or decay."
        ]
    if process.linear and process.spectral_radius >= 1:
        return ["The fitted process is explosive. A changing baseline can look like this."]
    return []


def _tie_notes(fit: "Fit") -> list[str]:
    action, share, tick, reason, unmoved = fit.ties
    tied = f"{100 * share:.3g}% of events share a time with the one before"
    if action == "merge":
        return [f"{tied}. Each type's were merged, and branching is per original event."]
    if action == "keep" or tick is None:
        return [f"{tied}. They were kept{reason and f' ({reason})'}."] if share else []
    which = f"All but those of type {listing(unmoved)}" if unmoved else "All"
    spread = f"{tied}. {which} were spread at random within ticks of {fit.model.clock.length(tick)}"
    blurred = fit.excites and fit.model.process.peaks.max() * tick > 1
    if reason == REDRAWN:
        spread += f", and then {REDRAWN}, so the standard errors are too small"
    lost = "" if reason == REDRAWN else ", which also blurs the direction of links"
    hidden = (
        f"The clock cannot resolve the decay: most of the excitation falls within one tick{lost}."
    )
    return [f"{spread}.", *[hidden] * bool(blurred)]
