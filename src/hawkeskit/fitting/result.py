"""What a fit returns."""

import math
from dataclasses import dataclass
from typing import Any

from hawkeskit.data.events import Events
from hawkeskit.fitting.summary import Summary, notes_on, summarise
from hawkeskit.fitting.ties import Ties
from hawkeskit.model import Hawkes


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model, with the events as they were used: spread or merged, if they were.

    `log_likelihood` is that of `model` on `events`. `passes` counts the solver's passes over them.
    """

    model: Hawkes
    events: Events
    log_likelihood: float
    converged: bool
    n_parameters: int
    passes: int
    ties: Ties
    decay_learned: bool

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.n_parameters * math.log(len(self.events)) - 2 * self.log_likelihood

    def summary(self) -> Summary:
        """The fit in words and tables, for a terminal or a notebook."""
        return summarise(self)

    def to_dict(self) -> dict[str, Any]:
        """The fit as plain values: what `hawkeskit fit --json` prints."""
        model = self.model.to_dict()
        del model["format"]
        return {
            "n_events": len(self.events),
            "log_likelihood": self.log_likelihood,
            "converged": self.converged,
            "aic": self.aic,
            "bic": self.bic,
            **model,
            "half_life": self.model.kernel.half_life,
            "spectral_radius": self.model.spectral_radius,
            "counts": self.events.counts.tolist(),
            "start": self.events.start,
            "end": self.events.end,
            "ties": self.ties._asdict(),
            "notes": notes_on(self),
        }

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return f"Fit({self.model}, log-likelihood {self.log_likelihood:.3f}, {state})"
