"""A fit in words and tables."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
lazy import pandas as pd

from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.data.labels import named
from hawkeskit.data.spans import rate_unit
from hawkeskit.fitting import answer
from hawkeskit.fitting.notes import notes_on
from hawkeskit.inference.uncertainty import shape_param_labels, shape_param_values
from hawkeskit.model import Hawkes
from hawkeskit.tables import Page, Table, shown_labels, type_table

if TYPE_CHECKING:
    from hawkeskit.fitting.result import Fit

_MATRIX_TYPES = 10
_SHOWN = 20
_LADDER_ROWS = 5
_TESTED_TYPES = 100


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Page):
    """Prints well in a terminal and a notebook."""

    model: Hawkes = field(kw_only=True)

    def to_frame(self) -> pd.DataFrame:
        """A row for each parameter: its name, its target, source or factor, and its estimate."""

        model, count = self.model, self.model.n_types
        labels, terms = named(model.labels, np.arange(count)), model.process.terms
        blocks: list[dict[str, Any]] = [
            {"parameter": "baseline", "target": labels, "estimate": model.baseline}
        ]
        for name, levels in zip(*_levels(model), strict=True):
            blocks.append({"parameter": f"baseline {name}", "target": labels, "estimate": levels})
        if model.rank is None:
            pairs = {"target": np.repeat(labels, count), "source": np.tile(labels, count)}
            blocks.append({"parameter": "branching", **pairs, "estimate": model.branching.ravel()})
            for p, term in enumerate(terms if len(terms) > 1 else (), 1):
                blocks.append(
                    {"parameter": f"branching {p}", **pairs, "estimate": term.matrix.ravel()}
                )
        else:
            factor = np.tile(np.arange(model.rank), count).astype(object)
            for name, role, values in (("u", "target", model.u), ("v", "source", model.v)):
                place = {role: np.repeat(labels, model.rank), "factor": factor}
                blocks.append({"parameter": name, **place, "estimate": values.ravel()})
            own = {"target": labels, "source": labels}
            blocks.append({"parameter": "diagonal", **own, "estimate": model.diagonal})
        (names, *places), values = shape_param_labels(model), shape_param_values(model)
        given = model.kernel.values()
        values[: given.size] = given
        values[values.size - len(model.spatial_values) :] = list(model.spatial_values.values())
        targets, sources = (np.append(labels, np.nan)[codes] for codes in places)
        blocks.append(
            {"parameter": names, "target": targets, "source": sources, "estimate": values}
        )
        frame = pd.concat(map(pd.DataFrame, blocks), ignore_index=True)
        order = ("parameter", "target", "source", "factor", "estimate")
        return frame[[name for name in order if name in frame]]


def _levels(model: Hawkes) -> tuple[list[str], Floats]:
    """The names of the baseline's parameters, and their values, shape (parameters, types)."""
    names, weights = model.process.schedule.reported()
    return names, weights @ model.process.levels.T


def _baseline_unit(model: Hawkes, events: Events) -> tuple[str, float]:
    """Under a link the baselines are no rates, so they keep the model's unit."""
    return rate_unit(model.clock, (events.end - events.start) * model.process.linear)


def baseline_table(model: Hawkes, events: Events, decays: bool) -> Table:
    unit, length = _baseline_unit(model, events)
    rates = events.counts / events.duration * length
    types = {"events": events.counts, "baseline": model.baseline * length, "mean rate": rates}
    if decays and model.kernel.per == "target":
        types["decay"] = model.kernel.decay * length
    before = "" if model.process.linear else ", before the link"
    title = f"{'Mean baselines' if model.baseline_parts else 'Baselines'} (per {unit}{before})"
    return type_table(shown_labels(model.labels), types, title, rates)


def summarise(fit: Fit) -> Summary:
    model, events, linked = fit.model, fit.events, fit.excites
    per = f"per {model.unit or 'unit of time'}"
    unit, length = _baseline_unit(model, events)
    runs = f" in {events.n_sequences:,} sequences" if events.n_sequences > 1 else ""
    facts = {"window": f"{events.clock.show(events.start)} to {events.clock.show(events.end)}"}
    if events.gaps.size:
        facts["observed"] = f"{events.clock.length(events.duration)}, outside the gaps"
    if model.baseline_parts:
        facts["baseline"] = " + ".join(part.describe(model.clock) for part in model.baseline_parts)
    if linked:
        facts |= model.kernel.facts(model.clock, " (given)" * (not fit.decay_learned))
        facts |= {"weight": model.marks.describe()} if model.marks else {}
    else:
        facts["excitation"] = "none"
    if not model.process.linear:
        settings = [f"{name} {value:.4g}" for name, value in vars(model.link).items()]
        facts["link"] = ", ".join([model.link.name, *settings])
    if fit.penalty is not None:
        facts["penalty"] = f"{type(fit.penalty).__name__}, strength {fit.penalty.strength:.4g}"
    facts |= {
        "spectral radius": f"{model.spectral_radius:.4g} ({_stability(model)})",
        "log-likelihood": f"{fit.log_likelihood:.3f}",
        "AIC, BIC": f"{fit.aic:.1f}, {fit.bic:.1f}",
        "converged": "yes" if fit.converged else "NO",
    }
    tables = [baseline_table(model, events, linked)]
    if model.process.gain:
        tables.append(replace(fit.gain().tables[0], title="The hidden gain", shown=10))
    if model.process.schedule.parts:
        names, levels = _levels(model)
        shown = np.sort(np.argsort(-events.counts)[:_MATRIX_TYPES])
        columns = {f"of {shown_labels(model.labels)[i]}": levels[:, i] * length for i in shown}
        tables.append(
            Table({"baseline": names, **columns}, f"The baseline's parts (per {unit})", 32)
        )
    if linked and len(model.process.terms) > 1:
        tables.append(_terms(model, events.counts))
    if model.rank is not None:
        tables.append(_factors(model, events.counts))
    if model.kernel.per == "pair" and model.n_types <= _MATRIX_TYPES:
        decays = np.where(model.branching > 0, model.kernel.decay, np.nan)
        tables.append(_matrix(model, decays, f"Decays ({per})"))
    kinds = "1 type" if model.n_types == 1 else f"{model.n_types:,} types"
    heading = f"Hawkes fit to {len(events):,} events of {kinds}{runs}"
    network = [_links(model)] if linked and model.n_types > 1 else []
    tables += [] if fit.ladder is None else [replace(fit.ladder, shown=_LADDER_ROWS)]
    front: dict[str, Any] = {"opening": _opening(fit), "leading": len(network)}
    return Summary(heading, facts, network + tables, notes_on(fit), model=model, **front)


def _opening(fit: Fit) -> list[str]:
    """Links are named only where testing them needs no bootstrap, stream or large matrix."""
    quick = fit.model.rank is None and fit.model.n_types <= _TESTED_TYPES
    if not (quick and isinstance(fit.events, Events) and fit.converged and fit.excitation_found):
        return [fit.finding]
    links = answer.link_sentences(fit, answer.RankedLinks.significant(fit))
    paragraphs = [" ".join([*links, answer.mark_sentence(fit)]).strip(), fit.finding]
    return [*paragraphs, answer.trust_sentences(fit)[0]]


def _stability(model: Hawkes) -> str:
    sure = model.process.surely_stable
    if model.process.total_mass > 1 and not sure and model.spectral_radius < 1:
        return "within the horizon; unstable in the long run"
    if model.process.linear:
        return "stable" if sure else "unstable"
    return f"of the positive part; {'stable' if sure else 'may be unstable'}"


def _terms(model: Hawkes, counts: Ints) -> Table:
    each = np.array([term.apply(counts).sum() for term in model.process.terms]) / counts.sum()
    columns = {"term": np.arange(1, each.size + 1), **model.kernel.term_columns(model.clock)}
    return Table(columns | {"branching of the mean event": each}, "The kernel's terms", 8)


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


def _matrix(model: Hawkes, values: Floats, title: str) -> Table:
    names = [str(label) for label in model.labels]
    return Table(
        {"to": names} | {f"from {name}": values[:, j] for j, name in enumerate(names)}, title
    )


def _links(model: Hawkes) -> Table:
    if model.n_types <= _MATRIX_TYPES:
        title = "Who excites whom (branching: events of the row that one of the column triggers)"
        if not model.process.linear:
            title = "Who excites whom (branching from the column to the row; negative inhibits)"
        return _matrix(model, model.branching, title)
    targets, sources, branching = model.excitation.strongest(_SHOWN)
    links = {
        "from": named(model.labels, sources),
        "to": named(model.labels, targets),
        "branching": branching,
        "jump": model.process.jumps(targets, sources),
    }
    return Table(links, "Who excites whom (the strongest links)")
