"""Assembling the explorer's page from its template, its scripts and a model."""

import json
import re
from importlib.resources import files

lazy from plotly.offline import get_plotlyjs

from hawkeskit.errors import InputError
from hawkeskit.explorer.settings import model_settings, teaching_settings
from hawkeskit.model import Hawkes
from hawkeskit.pages import HtmlPage

# Each comes after those that it imports.
_SCRIPTS = (
    *("links", "state", "model", "field", "drive", "run", "area", "simulate"),
    *("stability", "estimate", "dom", "curves", "crosses", "plot", "zoom", "export"),
    *("notices", "results", "scales", "slider", "controls", "main"),
)
_IMPORT = re.compile(r"^import [^;]*;", re.MULTILINE)


def explore(model: Hawkes | None = None) -> HtmlPage:
    """A page of sliders for a two-type process, or for a model's 8 busiest types.

    The page lists whatever it simplifies, such as marks or a baseline that changes.
    """
    if not (model is None or isinstance(model, Hawkes)):
        raise InputError(f"explore takes a model, not {type(model).__name__}. Give fit.model.")

    def source(name: str) -> str:
        return files(__package__).joinpath(name).read_text(encoding="utf-8")

    settings = teaching_settings() if model is None else model_settings(model)
    pieces = {
        "style": source("style.css"),
        "plotly": get_plotlyjs(),
        # With no "<" in it, no label can close the script element.
        "settings": json.dumps(settings).replace("<", r"\u003c"),
        # The modules become one script, in which they need no imports.
        "script": _IMPORT.sub("", "\n".join(source(f"{name}.js") for name in _SCRIPTS)),
    }
    return HtmlPage(re.sub(r"/\* (\w+) \*/", lambda slot: pieces[slot[1]], source("page.html")))
