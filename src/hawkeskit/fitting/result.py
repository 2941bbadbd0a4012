"""What a fit returns: the estimate of the model that was named, and claims that outlast it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy import networkx as nx

from hawkeskit.analysis.attribution import Attribution
from hawkeskit.analysis.backtest import backtest
from hawkeskit.analysis.check import Check
from hawkeskit.analysis.forecast import Forecast, one_sequence
from hawkeskit.analysis.gain import Gain
from hawkeskit.arrays import chance
from hawkeskit.data.events import Events
from hawkeskit.data.labels import code_of
from hawkeskit.errors import InputError
from hawkeskit.fitting import findings
from hawkeskit.fitting.estimate import Estimate
from hawkeskit.fitting.network import EdgeTests, edge_tests, intervals_under
from hawkeskit.fitting.notes import notes_on
from hawkeskit.fitting.outlook import outlook
from hawkeskit.fitting.rivals.batches import Batches
from hawkeskit.fitting.rivals.explain import explain
from hawkeskit.fitting.rivals.explanation import Explanation
from hawkeskit.fitting.robust import Robust
from hawkeskit.fitting.summary import Summary, summarise
from hawkeskit.inference.network import as_graph, link_table
from hawkeskit.inference.uncertainty import Spread, Uncertainty
from hawkeskit.simulation.methods import Seed
from hawkeskit.sources.stored import in_memory
from hawkeskit.tables import Table, cell, plain
from hawkeskit.work import job, quietly

# A backtest's first fit has at least this many events.
_LEAST_PAST = 10


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Estimate):
    """A fitted model, with the events as they were used: spread or merged, if they were.

    `model`, `standard_errors`, `covariance` and `sample` belong to the named model. Claims do not:
    `excitation_found`, `links`, `intervals`, `triggered_share`, `check` and `forecast` first try
    its `rivals`, and are made under the explanation that the events support.

    `ladder` is the table of models that `choose` tried. If it chose a structure by the same events,
    claims start from the model that was `unrestricted`. Its events may stand for `batches`.
    """

    ladder: Table | None = None
    unrestricted: Fit | None = field(default=None, kw_only=True)
    batches: Batches | None = field(default=None, kw_only=True)

    @property
    def _tested(self) -> Estimate:
        return self.unrestricted or self

    @cached_property
    def explanation(self) -> Explanation:
        with job(self.threads):
            found = explain(self) if self.unrestricted is None else self.unrestricted.explanation
            return found if self.batches is None else replace(found, batches=self.batches)

    def rivals(self) -> Table:
        """Each rival explanation, what it gains, and the spectral radius under it."""
        with job(self.threads):
            found = self.explanation
            trials = found.trials or explain(self._tested, thorough=True).trials
            return findings.rival_table(self._tested, replace(found, trials=trials))

    @property
    def excitation_p_value(self) -> float:
        """Under the explanation that the events support, allowing for the search over decays."""
        return self.explanation.p_value

    @property
    def excitation_found(self) -> bool:
        return self.explanation.found

    @property
    def triggered_share(self) -> float:
        """Of the events: 0 where no excitation is found, and NaN under a link."""
        with job(self.threads):
            return findings.triggered_share(self.explanation)

    @property
    def finding(self) -> str:
        """The summary's first lines."""
        with job(self.threads):
            return findings.opening(self, self._tested, self.explanation)

    def decluster(self, top: int = 3) -> Attribution:
        """Each event's chance of being `background`, and its `top` likeliest parents, under the
        explanation that the events support. Its `draw` gives a declustered catalogue."""
        with job(self.threads):
            own = self.explanation.supported
            return own.model.attribute(own.events, top)

    def gain(self) -> Gain:
        """The hidden gain in each sequence and over time: the model's, or that of its rival."""
        own: Estimate = self
        if self.model.process.gain is None:
            own = (self.explanation.linear or self.explanation).supported
        if own.model.process.gain is None:
            raise InputError(
                "The events need no hidden gain. To fit one, give HiddenGain() (--hidden-gain)."
            )
        return own.model.gain(own.events)

    def intervals(self, level: float = 0.95) -> Table:
        """A row for each parameter, with its standard error and interval."""
        with job(self.threads):
            theirs = self.explanation.errors.intervals(level)
            if self.explanation.estimate is self:
                return theirs
            same = self.explanation.estimate is self.unrestricted
            # Only its rows are needed, and one factor's would take a bootstrap.
            spared = same and self.model.rank is not None
            if spared:
                own = theirs
            else:
                errors = Robust(self, False).errors if same else self._doubted_errors()
                own = errors.intervals(level)
            return intervals_under(own, theirs, [trial.name for trial in self.explanation.accepted])

    def _doubted_errors(self) -> Uncertainty:
        """Those of the named model, where it is known not to hold."""
        return Robust(self, True).errors

    def kernel_interval(
        self, delays: Any, target: Any = None, source: Any = None, level: float = 0.95
    ) -> Table:
        """What one event of the source adds to the target's drive, as `model.kernel_at` gives it:
        a row for each delay, with its standard error and interval."""
        model, level = self.model, chance("level", level)
        pair = code_of("target", target, model.labels), code_of("source", source, model.labels)
        if not (spans := model.delays(delays)).size:
            raise InputError("delays is empty. Give one or more.")
        with job(self.threads):
            found = self.explanation
            centre, errors = found.for_bands.kernel_at(*pair, spans)
            own = self.model if found.estimate is self._tested else found.errors.model
        estimate = own.process.response(*pair, spans)
        lower, upper = Spread(estimate, centre, errors, 0.0, centre).interval(
            level, model.process.linear
        )
        columns = {"delay": spans, "estimate": estimate, "standard_error": errors}
        columns |= {"lower": lower, "upper": upper, "fitted": model.process.response(*pair, spans)}
        names = (cell(str(model.labels[code])) for code in pair[::-1])
        return Table(columns, f"The kernel from {' to '.join(names)}, with {level:.0%} intervals")

    @cached_property
    def edge_tests(self) -> EdgeTests:
        if self.unrestricted is not None:
            return self.unrestricted.edge_tests
        with job(self.threads):
            return edge_tests(self._tested, self.explanation)

    def links(
        self, level: float = 0.95, fdr: float = 0.05, errors: Uncertainty | None = None
    ) -> Table:
        """A row for each pair of types, significant ones first, with false discoveries held to
        the share `fdr`. `errors` may come from `bootstrap`."""
        tested, (p_values, delays) = self._tested, self.edge_tests
        with job(self.threads):
            own = self.explanation.errors
        pairs = own.targets, own.sources
        beside = {"fitted": self.model.excitation.entries(*pairs)}
        theirs = tested.standard_errors
        beside["plain_p_value"] = theirs.of_pairs(tested.edge_p_values, *pairs)
        beside |= {} if delays is None else {"delay": delays}
        if errors is not None:
            p_values = own.of_pairs(p_values, errors.targets, errors.sources)
            beside = {
                name: own.of_pairs(part, errors.targets, errors.sources)
                for name, part in beside.items()
            }
        free = tested.recipe.free_links(self.model.n_types)
        return link_table(errors or own, p_values, free, level, fdr, beside)

    def to_networkx(self, fdr: float | None = 0.05) -> nx.DiGraph[Any]:
        """The significant links, or with no `fdr` all that are not zero, from source to target."""
        links = self.links(fdr=fdr or 0.05)
        return as_graph(links, self.events, self.model.baseline, fdr is not None)

    def check(self, level: float = 0.05) -> Check:
        """`model.check` on the events as they were fitted. An accepted rival rejects it too."""
        with job(self.threads):
            own = self.plain_check if level == 0.05 else self.model.check(self.events, level)
            return findings.with_rivals(own, self, self.explanation)

    def forecast(
        self,
        horizon: Any,
        *,
        start: Any = None,
        paths: int | None = None,
        level: float = 0.9,
        seed: Seed = None,
        sequence: Any = None,
        marks: Any = None,
    ) -> Forecast:
        """As `model.forecast` after the fitted events, with all that is uncertain: the parameters,
        the rivals, the present gain, and how far forecasts of the past would have missed."""
        options = {"paths": paths, "level": level, "seed": seed, "marks": marks}
        with job(self.threads):
            # Events that are streamed are too many to leave any doubt of the parameters.
            if not isinstance(self.events, Events):
                return self.model.forecast(
                    self.events, horizon, start=start, sequence=sequence, **options
                )
            one, span = one_sequence(self.explanation.estimate.events, sequence, horizon)
            first = one.end if start is None else one.clock.one("start", start)
            return outlook(self.explanation, one, first, span, **options)

    def backtest(
        self,
        horizon: Any,
        *,
        windows: int = 20,
        paths: int = 500,
        level: float = 0.9,
        seed: Seed = None,
        sequence: Any = None,
    ) -> Table:
        """For each of the last `windows` horizons: refit to the events before it, and set that
        fit's forecast beside what happened."""
        events = in_memory(self.events, "A backtest")
        one, span = one_sequence(events, sequence, horizon)
        if len(events) <= _LEAST_PAST:
            raise InputError(f"A backtest needs more than {_LEAST_PAST} events.")
        # Each fit needs a past, which other sequences may supply.
        earliest = np.partition(events.times[events.scored()], _LEAST_PAST)[_LEAST_PAST]
        later = one.within(0, min(max(one.start, earliest), one.end), one.end)

        def ahead(start: float, rng: np.random.Generator) -> Forecast:
            past = events.until(start)
            with quietly():
                fit = self.of(self.recipe, past, self.ties)
                return fit.forecast(span, paths=paths, level=level, seed=rng, sequence=sequence)

        with job(self.threads):
            return backtest(ahead, later, span, windows, level, seed)

    def summary(self) -> Summary:
        """The fit in words and tables, for a terminal or a notebook."""
        return summarise(self)

    def to_dict(self) -> dict[str, Any]:
        """The fit as plain values: what `hawkeskit fit --json` prints."""
        model = self.model.to_dict()
        del model["format"]
        # These keep one shape, whatever the model.
        for name in ("baseline", "branching", "v", "diagonal"):
            if name in model and (
                self.model.baseline_parts
                if name == "baseline"
                else len(self.model.process.terms) > 1
            ):
                whole = "baseline_parts" if name == "baseline" else f"{name}_by_term"
                model[whole], model[name] = model[name], getattr(self.model, name).tolist()
        if self.penalty is not None:
            model["penalty"] = {"type": type(self.penalty).__name__.lower(), **vars(self.penalty)}
        if self.ladder is not None:
            model["ladder"] = self.ladder.to_dict()
        return {
            "n_events": len(self.events),
            "log_likelihood": self.log_likelihood,
            "converged": self.converged,
            "aic": self.aic,
            "bic": self.bic,
            **model,
            "half_life": plain(getattr(self.model.kernel, "half_life", None)),
            "spectral_radius": self.model.spectral_radius,
            "excitation_p_value": self.excitation_p_value,
            "excitation_found": self.excitation_found,
            "plain_p_value": self.plain_p_value,
            "triggered_share": plain(self.triggered_share),
            "finding": self.finding,
            "counts": self.events.counts.tolist(),
            "start": self.events.start,
            "end": self.events.end,
            "ties": self.ties._asdict() | {"unmoved": list(self.ties.unmoved)},
            "notes": notes_on(self),
        }

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return f"Fit({self.model}, log-likelihood {self.log_likelihood:.3f}, {state})"
