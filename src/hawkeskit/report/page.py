"""Assembling the report. It claims only what its own checks support."""

from html import escape
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from hawkeskit.data.events import Events
from hawkeskit.data.spans import spoken
from hawkeskit.errors import ExplosionError
from hawkeskit.fitting.answer import RankedLinks
from hawkeskit.fitting.choose import choose
from hawkeskit.fitting.result import Fit
from hawkeskit.pages import HtmlPage
from hawkeskit.report import markup, sections
from hawkeskit.report.ahead import ahead_of
from hawkeskit.report.terms import terms_in
from hawkeskit.sources.stored import in_memory

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def _significant(fit: Fit) -> RankedLinks | None:
    """None without excitation; and where links need a bootstrap, and the model explodes."""
    try:
        return RankedLinks.significant(fit) if fit.excitation_found else None
    except ExplosionError:
        return None


def _subject(events: Events) -> str:
    clock, words = events.clock, [f"{len(events):,} event" + "s" * (len(events) != 1)]
    words += [f"of {events.n_types:,} types"] * (events.n_types > 1)
    words += [f"in {events.n_sequences:,} sequences"] * (events.n_sequences > 1)
    if events.unit is not None:
        words.append(f"over {spoken(clock, events.end - events.start)}")
    if clock.dated:
        words.append(f"from {clock.show(events.start).partition(' ')[0]}")
    return " ".join(words) + f" ({clock.zone})" * bool(clock.zone)


def make_report(
    fit: Fit | Events, title: str = "Hawkes fit", horizon: Any = None, seed: int = 0
) -> HtmlPage:
    """A self-contained page that says who triggers whom, what comes next and how far to trust it.

    Given events, it chooses a model for them. The forecast's `horizon` is by default a round
    length near a twentieth of the window.
    """
    fit = choose(fit, seed=seed) if isinstance(fit, Events) else fit
    events = in_memory(fit.events, "A report")
    ahead, summary, found = ahead_of(fit, horizon, seed), fit.summary(), _significant(fit)
    parts = {
        "Who triggers whom": sections.network(fit, found),
        "How an event's effect unfolds": sections.speed(fit, found),
        "Rival explanations": sections.rivals(fit),
        "Maps": sections.maps(fit),
        "Events over time": sections.over_time(fit),
        "What comes next": ahead.section,
        "How far to trust it": sections.trust(fit, summary),
    }
    body = f"<header>{sections.first_screen(fit, found, ahead.sentence)}</header>"
    body += "".join(f"<h2>{name}</h2>{content}" for name, content in parts.items() if content)
    details = sections.details(fit, summary, found)
    body += f"<h2>Terms</h2>{terms_in(body + details)}<h2>Details</h2>{details}"
    css = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    return HtmlPage(
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<link rel="icon" href="data:,">'
        f"<title>{escape(title)}</title><style>{css}</style></head>"
        f"<body><h1>{escape(title)}</h1>{markup.paragraph(_subject(events), kind='aside')}{body}"
        f"<footer>Made by hawkeskit {version('hawkeskit')}.</footer></body></html>"
    )
