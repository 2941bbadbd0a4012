"""Assembling the report. It claims only what its own checks support."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import replace
from html import escape
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from hawkeskit import plots
from hawkeskit.analysis.effects import half_life
from hawkeskit.data.events import Events
from hawkeskit.errors import ExplosionError
from hawkeskit.fitting.choose import choose
from hawkeskit.fitting.result import Fit
from hawkeskit.pages import HtmlPage
from hawkeskit.tables import Page, Table

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_UNTESTED = "There are no intervals or tests: they need simulations of the model, which explode."


def _picture(description: str, width: float, draw: Callable[[Any], Any]) -> str:
    buffer = io.BytesIO()
    # Text stays text in the SVG, so the reader's fonts show labels in any script. The user's own
    # settings, such as TeX, have no say.
    with (
        style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": "hawkeskit"}]),
        warnings.catch_warnings(),
    ):
        figure = Figure((width, 3.0 if width > 6 else 3.7), layout="constrained")
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(figure.subplots())
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    data = base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{data}">'


def _body(page: Page, **changes: Any) -> str:
    return replace(Page("", page.facts, page.tables, page.notes), **changes)._repr_html_()


def _finding(fit: Fit) -> str:
    """The main result, as far as the rivals and the check bear it out."""
    if not fit.converged:
        return "The fit did not converge, so nothing below should be relied on."
    if not fit.excitation_found:
        return fit.finding
    estimate = fit.explanation.estimate
    life = fit.model.clock.length(half_life(estimate.model.process, estimate.span))
    return f"{fit.finding} Half of an event's effect comes within {life}."


def _forecast(fit: Fit, horizon: Any, seed: int) -> str:
    events = fit.events
    asked = horizon is not None
    if horizon is None:
        horizon = float(events.ends[-1] - events.starts[-1] or events.duration) / 20
    expected = len(events) / events.duration * events.clock.span("horizon", horizon)
    paths = int(np.clip(1e6 / max(expected + events.n_types, 1), 100, 2000))
    try:
        ahead = fit.forecast(horizon, paths=paths, seed=seed, sequence=events.sequence_labels[-1])
    except ExplosionError as error:
        if asked and fit.model.process.surely_stable:
            raise
        return f"<p>There is no forecast. {escape(str(error))}</p>"
    notes = list(ahead.notes)
    if events.n_sequences > 1:
        notes.append(f"This continues the last sequence, {events.sequence_labels[-1]}.")
    return _picture("Forecast fan", 9.5, lambda ax: plots.forecast(ahead, ax)) + _body(
        ahead, notes=notes
    )


def _maps(fit: Any) -> str:
    background = fit.explanation.supported.model.background_map()
    pictures = _picture("Map of the events", 4.9, lambda ax: plots.places(fit, ax))
    pictures += _picture("Map of the background", 4.9, lambda ax: plots.map(background, ax))
    return f'<div class="pair">{pictures}</div>'


def _links(fit: Fit) -> Table | None:
    """None where they need a bootstrap, and the model cannot be simulated."""
    try:
        return fit.links()
    except ExplosionError:
        return None


def make_report(
    fit: Fit | Events, title: str = "Hawkes fit", horizon: Any = None, seed: int = 0
) -> HtmlPage:
    """A self-contained page with the counts, fit, network, checks and forecast.

    Given events, it chooses a model for them. The forecast's `horizon` is by default a twentieth
    of the window.
    """
    fit = choose(fit, seed=seed) if isinstance(fit, Events) else fit
    ladder, check = fit.ladder, fit.check()
    ahead = _forecast(fit, horizon, seed)
    summary, links = fit.summary(), _links(fit)
    tables = [table for table in summary.tables if table is not ladder]
    if links:
        intervals = fit.intervals()
        shown = intervals["parameter"].tolist().index("baseline") + fit.model.n_types
        tables = [*tables[: -1 if fit.excites else None], intervals.head(min(shown, 20))]
    shapes = (
        ""
        if fit.model.process.plain or not fit.excites
        else _picture("Kernels", 9.5, lambda ax: plots.kernels(fit.model, ax))
    )
    if fit.model.baseline_parts:
        shapes += _picture("Baselines", 9.5, lambda ax: plots.baseline(fit.model, fit.events, ax))
    if fit.explanation.supported.model.process.gain:
        shapes += _picture("Hidden gain", 9.5, lambda ax: plots.gain(fit, ax))
    pictures = ""
    if fit.model.n_types > 1 and fit.excites:
        pictures = _picture("Branching heat map", 4.9, lambda ax: plots.branching(fit.model, ax))
        pictures += (
            _picture("Significant links", 4.9, lambda ax: plots.network(fit, ax)) if links else ""
        )
    tested = links._repr_html_() if links else f"<p>{_UNTESTED}</p>"
    sections = {
        "Events over time": _picture(
            "Counts over time", 9.5, lambda ax: plots.counts(fit.events, ax)
        )
        + f'<p class="{"passed" if check.passed else "rejected"}">'
        + f"{escape(_finding(fit))} {escape(check.verdict)}</p>",
        "The fit": _body(summary, tables=tables) + shapes,
        "Maps": getattr(fit.events, "region", None) and _maps(fit),
        "Rival explanations": (fit.excites or ladder) and fit.rivals()._repr_html_(),
        "The choice of model": ladder and ladder._repr_html_(),
        "The network": fit.excites and f'<div class="pair">{pictures}</div>{tested}',
        "Checks": _picture("QQ plot", 5.9, lambda ax: plots.qq(check, ax)) + _body(check, notes=[]),
        "Forecast": ahead,
    }
    body = "".join(f"<h2>{name}</h2>{content}" for name, content in sections.items() if content)
    css = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    return HtmlPage(
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<link rel="icon" href="data:,">'
        f"<title>{escape(title)}</title><style>{css}</style></head>"
        f"<body><h1>{escape(title)}</h1><p>{escape(summary.heading)}</p>{body}"
        f"<footer>Made by hawkeskit {version('hawkeskit')}.</footer></body></html>"
    )
