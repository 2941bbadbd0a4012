"""The report's sections. Each is empty where it has nothing to show."""

from dataclasses import replace
from typing import Any

import numpy as np

from hawkeskit import plots
from hawkeskit.fitting import answer
from hawkeskit.fitting.answer import RankedLinks
from hawkeskit.fitting.result import Fit
from hawkeskit.fitting.summary import Summary, baseline_table
from hawkeskit.plots.canvas import COLOURS
from hawkeskit.report import markup
from hawkeskit.report.pictures import square, wide
from hawkeskit.tables import Table, shown_labels

_UNTESTED = "There are no intervals or tests: they need simulations of the model, which explode."
# Each costs a curve, so only so many links are given a delay.
_TIMED = 200
_MANY_TYPES, _STRONGEST = 100, 10
# An estimate under this share of its error is rounding.
_NOISE = 1e-6
_EVENTS_A_BIN, _BINS = 25, (40, 150)


def first_screen(fit: Fit, found: RankedLinks | None, forecast: str) -> str:
    """`found` is None if there is no excitation, or if it could not be tested."""
    links = answer.link_sentences(fit, found) if found else [_UNTESTED] * fit.excitation_found
    marks = answer.mark_sentence(fit) if found else ""
    trusted = "passed" if fit.converged and answer.supported_check(fit).passed else "rejected"
    return (
        markup.paragraph(answer.share_sentence(fit), kind="lead")
        + markup.bullets([*links, marks])
        + markup.paragraph(forecast)
        + markup.paragraph(*answer.trust_sentences(fit), kind=trusted)
    )


def _link_table(fit: Fit, found: RankedLinks, title: str) -> Table:
    # Links between types come first.
    found = found.picked(np.argsort(found.targets == found.sources, kind="stable"))
    pairs = zip(found.targets[:_TIMED], found.sources[:_TIMED], strict=True)
    delays = [answer.half_delay(fit, *pair) for pair in pairs]
    size = "events brought about" if fit.model.process.linear else "strength"
    columns = {"from": found.column("source"), "to": found.column("target")}
    columns[f"{size} (95% range)"] = answer.sizes_of(fit, found)
    columns["half within"] = delays + ["not given"] * (found.rows.size - len(delays))
    return Table(columns, title)


def _strongest_between(fit: Fit, links: Table) -> str:
    """Among very many pairs, even a real link can seldom be told from chance."""
    rows = np.flatnonzero((links["source"] != links["target"]) & (links["estimate"] != 0))
    strongest = RankedLinks.at(fit, links, rows).picked(slice(_STRONGEST))
    title = (
        f"The {strongest.rows.size} strongest links between types, none significant among so many"
    )
    return markup.table(_link_table(fit, strongest, title), "fit.links()") if rows.size else ""


def network(fit: Fit, found: RankedLinks | None) -> str:
    if found is None or fit.model.n_types == 1 or not found.rows.size:
        return ""
    off_scale = np.abs(found.column("estimate")).max() > found.scale()
    grey = " Grey ones are large, but their source has few events." * bool(off_scale)
    arrows = square(
        "The network",
        "An arrow is a significant link, and a ring is a type's effect on itself. Thicker is "
        f"stronger.{grey}" + " Red lowers the rate." * (not fit.model.process.linear),
        lambda ax: plots.network(fit, ax),
    )
    cells = square(
        "Heat map",
        "Each cell is the link from its column to its row. Blank cells are not significant." + grey,
        lambda ax: plots.branching(fit, ax),
    )
    tested = len(found.links) < fit.model.n_types**2
    cut = f"Of so many types, only the {len(found.links):,} strongest links were tested." * tested
    title = "Significant links: between types first, most events first"
    listed = markup.table(_link_table(fit, found, title), "fit.links()")
    if fit.model.n_types > _MANY_TYPES and (found.targets == found.sources).all():
        listed = _strongest_between(fit, found.links) + listed
    return f'<div class="pair">{arrows}{cells}</div>{listed}{markup.paragraph(cut)}'


def speed(fit: Fit, found: RankedLinks | None) -> str:
    if found is None or not found.rows.size:
        return ""
    effect = "adds to" if fit.model.process.linear else "does to"
    caption = f"What one event {effect} its target's rate after each delay, with its 95% range."
    shown = wide("Kernels", caption, lambda ax: plots.kernels(fit, ax))
    if answer.mark_sentence(fit):
        caption = "How an event's effect on later ones goes with its mark."
        shown += wide("Marks", caption, lambda ax: plots.marks(fit, ax))
    return shown


def rivals(fit: Fit) -> str:
    if not (fit.excites or fit.ladder):
        return ""
    intro = "Events also cluster when their rate changes for other reasons, so those were tried."
    table, finding = fit.rivals(), fit.finding
    if not fit.excitation_found:
        kept = {name: own for name, own in table.columns.items() if name != "spectral_radius"}
        table, finding = replace(table, columns=kept), ""
    return markup.paragraph(intro, finding) + markup.table(table, "fit.rivals()")


def maps(fit: Any) -> str:
    if getattr(fit.events, "region", None) is None:
        return ""
    background = fit.explanation.supported.model.background_map()
    colours = "Blue ones are likely background, and red ones triggered." * fit.excitation_found
    dots = square(
        "Map of the events",
        f"Each dot is an event; of over 20,000 a sample is drawn. {colours}",
        lambda ax: plots.places(fit if fit.excitation_found else fit.events, ax),
    )
    caption = "Where events come that nothing earlier triggered."
    rates = square("Map of the background", caption, lambda ax: plots.map(background, ax))
    return f'<div class="pair">{dots}{rates}</div>'


def over_time(fit: Fit) -> str:
    events, model = fit.events, fit.explanation.supported.model
    blank = " Time that was not observed is blank." * bool(events.gaps.size)
    lines = events.n_types if events.n_types <= len(COLOURS) else 1
    bins = int(np.clip(len(events) / lines / _EVENTS_A_BIN, *_BINS))
    mean = " Trials that share a clock are averaged." * (events.n_sequences > 1)
    shown = wide(
        "Counts", f"Events as they came.{mean}{blank}", lambda ax: plots.counts(events, ax, bins)
    )
    if model.process.schedule.parts:
        first = ", in the first sequence" * (events.n_sequences > 1)
        own = fit.explanation.supported.events
        caption = f"The rate of events that nothing earlier triggered{first}."
        shown += wide("Baselines", caption, lambda ax: plots.baseline(model, own, ax))
    if model.process.gain:
        caption = "The unseen factor on the baselines. At 1 they are as usual."
        shown += wide("Hidden gain", caption, lambda ax: plots.gain(fit, ax))
    return shown


def trust(fit: Fit, summary: Summary) -> str:
    check = answer.supported_check(fit)
    caption = (
        "The waits between events, shortest to longest. A good model's follow the dashed line."
    )
    picture = square("The check", caption, lambda ax: plots.qq(check, ax))
    words = markup.paragraph(check.verdict) + markup.bullets(summary.notes)
    return f'<div class="pair">{picture}<div>{words}</div></div>'


def _intervals(fit: Fit) -> Table:
    table = fit.intervals()
    columns = {name: own for name, own in table.columns.items() if name != "fitted"}
    errors = np.nan_to_num(table["standard_error"], posinf=0.0)
    for name in ("estimate", "lower", "upper"):
        columns[name] = np.where(np.abs(table[name]) < _NOISE * errors, 0.0, table[name])
    if fit.model.n_types == 1:
        del columns["target"], columns["source"]
    columns["parameter"] = [name.replace("_", " ") for name in table["parameter"]]
    return replace(table, columns=columns)


def details(fit: Fit, summary: Summary, found: RankedLinks | None) -> str:
    """Where no excitation is found, its parameters are noise and are left out."""
    facts, tables = summary.facts, summary.tables[summary.leading :]
    tables = tables[: -1 if fit.ladder else None]
    if not fit.excitation_found:
        facts = {name: facts[name] for name in ("window", "observed", "converged") if name in facts}
        tables = [baseline_table(fit.explanation.supported.model, fit.events, False)]
    parameters = markup.facts(facts) + "".join(markup.table(own, "fit.summary()") for own in tables)
    if found:
        parameters += markup.table(_intervals(fit), "fit.intervals()")
    tests = answer.supported_check(fit).tables[0]
    if fit.model.n_types == 1:
        tests = replace(tests, columns={**tests.columns, "type": shown_labels(fit.model.labels)})
    folds = {
        "The parameters": parameters,
        "The check, type by type": markup.table(tests, "fit.check()"),
        "The models tried": markup.table(fit.ladder, "fit.ladder") if fit.ladder else "",
    }
    return "".join(markup.folded(*fold) for fold in folds.items())
