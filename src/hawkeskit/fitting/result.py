"""What a fit returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hawkeskit.analysis.check import Check
from hawkeskit.analysis.scores import Score, score
from hawkeskit.arrays import chance
from hawkeskit.data.events import Events
from hawkeskit.fitting.bootstrap import from_bootstrap
from hawkeskit.fitting.information import from_information
from hawkeskit.fitting.network import as_graph, link_table
from hawkeskit.fitting.summary import Summary, notes_on, summarise
from hawkeskit.fitting.ties import TieRule, Ties, settle_ties
from hawkeskit.fitting.uncertainty import Uncertainty
from hawkeskit.model import Hawkes
from hawkeskit.simulation.methods import Seed
from hawkeskit.solvers.search import decay_range, poisson_value
from hawkeskit.solvers.significance import FOUND, excitation_p_value
from hawkeskit.tables import Table
from hawkeskit.work import job

if TYPE_CHECKING:
    import networkx as nx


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
    # Fits other events in the same way, with their ties as they are.
    refit: Callable[[Events], "Fit"]

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.n_parameters * math.log(len(self.events)) - 2 * self.log_likelihood

    @cached_property
    def _searched(self) -> float:
        slow, fast = decay_range(self.events)
        return (fast - slow) * self.decay_learned

    @cached_property
    def excitation_p_value(self) -> float:
        """Of the gain over Poisson, allowing for the search over decays."""
        model, gain = self.model, self.log_likelihood - poisson_value(self.events)
        active, signed = int(np.count_nonzero(self.events.counts)), not model.process.linear
        entries = active**2
        if model.rank is not None:
            # Factors choose what to fit, so on noise they gain more than their number suggests.
            entries, signed = min(2 * self.n_parameters, entries), True
        return excitation_p_value(gain, entries, self._searched, signed)

    @property
    def excitation_found(self) -> bool:
        return self.excitation_p_value < FOUND

    @cached_property
    def standard_errors(self) -> Uncertainty:
        """From the observed information; for a low-rank model, from a bootstrap of 30 refits."""
        if self.model.rank is not None:
            return self.bootstrap(30, seed=0)
        with job():
            return from_information(
                self.model, self.events, self.decay_learned, self.excitation_found
            )

    def bootstrap(self, samples: int = 100, seed: Seed = None) -> Uncertainty:
        """Standard errors and intervals from refitting simulations of the fitted model."""
        with job():
            return from_bootstrap(
                self.model, self.events, lambda e: self.refit(e).model, samples, seed
            )

    def intervals(self, level: float = 0.95) -> Table:
        """A row for each parameter, with its standard error and interval."""
        return self.standard_errors.intervals(level)

    def links(
        self, level: float = 0.95, fdr: float = 0.05, errors: Uncertainty | None = None
    ) -> Table:
        """A row for each pair of types, significant ones first, with false discoveries held to
        the share `fdr`. `errors` may come from `bootstrap`."""
        searched = 0.0 if self.excitation_found else self._searched
        return link_table(errors or self.standard_errors, searched, level, fdr)

    def to_networkx(self, fdr: float | None = 0.05) -> "nx.DiGraph[Any]":
        """The significant links, or with no `fdr` all that are not zero, from source to target."""
        links = self.links(fdr=fdr or 0.05)
        return as_graph(links, self.events, self.model.baseline, fdr is not None)

    def check(self, level: float = 0.05) -> Check:
        """`model.check` on the events as they were fitted."""
        return self.model.check(self.events, level)

    def score(self, test: Events) -> Score:
        """The score over Poisson on other events, whose ties are treated as the fit's were."""
        test, (action, _, tick, _) = self.model.matched(test), self.ties
        with job():
            settled = settle_ties(test, cast(TieRule, action), tick, 0)[0] if len(test) else test
            return score(self.model.process, self.events, settled)

    def holdout(self, share: float = 0.2, by: str | None = None) -> Score:
        """Refit without the last `share` of the events, or of the sequences, and score on those."""
        train, test = self.events.split(1 - chance("share", share), by=by)
        return self.refit(train).score(test)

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
            "excitation_p_value": self.excitation_p_value,
            "counts": self.events.counts.tolist(),
            "start": self.events.start,
            "end": self.events.end,
            "ties": self.ties._asdict(),
            "notes": notes_on(self),
        }

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return f"Fit({self.model}, log-likelihood {self.log_likelihood:.3f}, {state})"
