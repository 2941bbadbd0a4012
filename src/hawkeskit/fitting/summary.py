"""A fit in words and tables."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.labels import named
from hawkeskit.errors import listing
from hawkeskit.model import Hawkes
from hawkeskit.solvers.linked import lowest_values
from hawkeskit.solvers.search import decay_range
from hawkeskit.tables import Page, Table, type_table

if TYPE_CHECKING:
    import pandas as pd

    from hawkeskit.fitting.result import Fit

_MATRIX_TYPES = 10
_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Page):
    """Prints well in a terminal and a notebook."""

    model: Hawkes = field(kw_only=True)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each parameter: its name, its target, source or factor, and its estimate."""
        import pandas as pd

        model, count = self.model, self.model.n_types
        labels = named(model.labels, np.arange(count))
        blocks: list[dict[str, Any]] = [
            {"parameter": "baseline", "target": labels, "estimate": model.baseline}
        ]
        if model.rank is None:
            pairs = {"target": np.repeat(labels, count), "source": np.tile(labels, count)}
            blocks.append({"parameter": "branching", **pairs, "estimate": model.branching.ravel()})
        else:
            factor = np.tile(np.arange(model.rank), count).astype(object)
            for name, role, values in (("u", "target", model.u), ("v", "source", model.v)):
                place = {role: np.repeat(labels, model.rank), "factor": factor}
                blocks.append({"parameter": name, **place, "estimate": values.ravel()})
            own = {"target": labels, "source": labels}
            blocks.append({"parameter": "diagonal", **own, "estimate": model.diagonal})
        blocks.append({"parameter": "decay", "estimate": [model.kernel.decay]})
        frame = pd.concat(map(pd.DataFrame, blocks), ignore_index=True)
        order = ("parameter", "target", "source", "factor", "estimate")
        return frame[[name for name in order if name in frame]]


def summarise(fit: "Fit") -> Summary:
    model, events = fit.model, fit.events
    decay, per = model.kernel.decay or 0.0, f"per {model.unit or 'unit of time'}"
    runs = f" in {events.n_sequences:,} sequences" if events.n_sequences > 1 else ""
    radius = model.spectral_radius
    facts = {
        "window": f"{events.clock.show(events.start)} to {events.clock.show(events.end)}",
        "decay": f"{decay:.5g} {per}{'' if fit.decay_learned else ' (given)'}",
        "half-life": model.clock.length(math.log(2) / decay),
        **({} if model.process.linear else {"link": _link(model)}),
        "spectral radius": f"{radius:.4g} ({_stability(model)})",
        "log-likelihood": f"{fit.log_likelihood:.3f}",
        "AIC, BIC": f"{fit.aic:.1f}, {fit.bic:.1f}",
        "converged": "yes" if fit.converged else "NO",
    }
    rates = events.counts / events.duration
    types = {"events": events.counts, "baseline": model.baseline, "mean rate": rates}
    before = "" if model.process.linear else ", before the link"
    tables = [type_table(model.labels, types, f"Baselines ({per}{before})", rates), _links(model)]
    if model.rank is not None:
        tables.insert(1, _factors(model, events.counts))
    kinds = "1 type" if model.n_types == 1 else f"{model.n_types:,} types"
    heading = f"Hawkes fit to {len(events):,} events of {kinds}{runs}"
    return Summary(heading, facts, tables, notes_on(fit), model=model)


def _link(model: Hawkes) -> str:
    settings = [f"{name} {value:.4g}" for name, value in vars(model.link).items()]
    return ", ".join([model.link.name, *settings])


def _stability(model: Hawkes) -> str:
    sure = model.process.surely_stable
    if model.process.linear:
        return "stable" if sure else "unstable"
    return f"of the positive part; {'stable' if sure else 'may be unstable'}"


def _factors(model: Hawkes, counts: Ints) -> Table:
    def leaders(weights: Floats) -> list[str]:
        order = np.argsort(-weights, axis=0, kind="stable")[:4].T
        return [
            ", ".join(str(model.labels[i]) for i in best if column[i] > 0.01 * column.max())
            for best, column in zip(order, weights.T, strict=True)
        ]

    fed = counts[:, None] * model.v
    columns: dict[str, Any] = {
        "factor": np.arange(model.u.shape[1]),
        "share of events": fed.sum(axis=0) * model.u.sum(axis=0) / counts.sum(),
        "leading sources": leaders(fed),
        "leading targets": leaders(model.u),
    }
    return Table(columns, "Factors (branching = u @ v.T + diagonal)", _SHOWN)


def _links(model: Hawkes) -> Table:
    if model.n_types <= _MATRIX_TYPES:
        names = [str(label) for label in model.labels]
        columns = {f"from {name}": model.branching[:, j] for j, name in enumerate(names)}
        title = "Who excites whom (branching: events of the row that one of the column triggers)"
        if not model.process.linear:
            title = "Who excites whom (branching from the column to the row; negative inhibits)"
        return Table({"to": names, **columns}, title)
    targets, sources, branching = model.excitation.strongest(_SHOWN)
    links = {
        "from": named(model.labels, sources),
        "to": named(model.labels, targets),
        "branching": branching,
        "jump": branching * (model.kernel.decay or 0.0),
    }
    return Table(links, "Who excites whom (the strongest links)")


def notes_on(fit: "Fit") -> list[str]:
    """What a reader must know before trusting the numbers."""
    events, decay = fit.events, fit.model.kernel.decay or 0.0
    notes = [*events.notes, *_tie_notes(fit)]
    if events.guessed:
        edges = {"start": "starts at the first event", "end": "ends at the last event"}
        said = " and ".join(edges[name] for name in events.guessed)
        notes.append(f"The window {said}. Give {' and '.join(events.guessed)} if you know better.")
    if not fit.model.process.linear:
        theta = fit.model.process.theta()
        extreme = (theta < 0.2 * lowest_values(events, fit.model.link, decay)).any(axis=1)
        if extreme.any():
            names = listing(named(events.labels, np.flatnonzero(extreme)).tolist())
            notes.append(
                f"The inhibition of type {names} is as good as total. "
                "The data sets no limit on it, so its size means nothing."
            )
    if fit.model.rank is not None:
        notes.append("A low-rank optimum is local: another seed may find a better one.")
    if history := events.times.size - len(events):
        notes.append(f"{history:,} events before the start excite but are not scored.")
    if len(events) < 10 * fit.n_parameters:
        notes.append(
            f"There is too little data to trust the estimates: {len(events):,} events "
            f"for {fit.n_parameters:,} parameters."
        )
    if not fit.excitation_found:
        unknown = ", and the decay is unidentified" if fit.decay_learned else ""
        notes.append(
            "No significant excitation overall: chance alone could beat Poisson by as much "
            f"(p = {fit.excitation_p_value:.2g}){unknown}."
        )
    elif fit.decay_learned and math.log(decay) < decay_range(events)[0]:
        notes.append(
            "The excitation outlasts the window, so it may be a trend in the baseline. "
            "Its jumps are known better than its branching or decay."
        )
    elif fit.model.process.linear and fit.model.spectral_radius >= 1:
        notes.append("The fitted process is explosive. A changing baseline can look like this.")
    return notes


def _tie_notes(fit: "Fit") -> list[str]:
    action, share, tick, reason = fit.ties
    tied = f"{100 * share:.3g}% of events share a time with the one before"
    if action == "merge":
        return [f"{tied}. Each type's were merged, and branching is per original event."]
    if action == "keep" or tick is None:
        return [f"{tied}. They were kept{reason and f' ({reason})'}."] if share else []
    notes = [f"{tied}. All were spread at random within ticks of {fit.model.clock.length(tick)}."]
    if (fit.model.kernel.decay or 0.0) * tick > 1:
        notes.append(
            "The clock cannot resolve the decay: most of the excitation falls within one tick, "
            "which also blurs the direction of links."
        )
    return notes
