"""Assembling the explorer's page from its template, its scripts and a model."""

import json
import math
import re
from importlib.resources import files
from typing import Any

import numpy as np
lazy from plotly.offline import get_plotlyjs

from hawkeskit.errors import InputError
from hawkeskit.model import Hawkes
from hawkeskit.pages import HtmlPage

MAX_TYPES = 8
_SCRIPTS = ("field", "process", "state", "export", "plot", "controls")
_IMPORT = re.compile(r"^import [^;]*;", re.MULTILINE)


def explore(model: Hawkes | None = None) -> HtmlPage:
    """A page of sliders for a two-type process, or for a model of up to 8 types."""

    def source(name: str) -> str:
        return files(__package__).joinpath(name).read_text(encoding="utf-8")

    pieces = {
        "style": source("style.css"),
        "plotly": get_plotlyjs(),
        # With no "<" in it, no label can close the script element.
        "settings": json.dumps(_default() if model is None else _fitted(model)).replace(
            "<", r"\u003c"
        ),
        # The modules become one script, in which they need no imports.
        "script": _IMPORT.sub("", "\n".join(source(f"{name}.js") for name in _SCRIPTS)),
    }
    return HtmlPage(re.sub(r"/\* (\w+) \*/", lambda slot: pieces[slot[1]], source("page.html")))


def _default() -> dict[str, Any]:
    start = {"baseline": [1, 0.6], "jump": [0, 0, 0, 0], "decay": 2, "end": 40, "link": "linear"}

    def preset(**changes: Any) -> dict[str, Any]:
        return start | changes

    return {
        "labels": ["Type 1", "Type 2"],
        "unit": None,
        "scales": {"softplus": 0.5, "exp": 1, "sigmoid": 8},
        "ranges": {
            "baseline": [[0, 5]] * 2,
            "jump": [[-4, 4]] * 4,
            "decay": [0.1, 20],
            "end": [5, 400],
        },
        "presets": {
            "Independent": start,
            "Self-exciting": preset(baseline=[0.5, 0.4], jump=[1.4, 0, 0, 1.2]),
            "One drives two": preset(baseline=[0.5, 0.1], jump=[0, 0, 3, 0]),
            "Near critical": preset(baseline=[0.2, 0.2], jump=[1, 0.9, 0.9, 1]),
            "Refractory": preset(baseline=[3, 2], jump=[-4, 0, 0, -4], link="relu"),
            "Rivals": preset(baseline=[1, 1], jump=[0.7, -2, -2, 0.7], decay=1, link="relu"),
            "Explosive": preset(jump=[1.2, 1, 1, 1.2]),
        },
    }


def _round_up(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value))
    return float(f"{next(step for step in (1, 2, 5, 10) if step * power >= value) * power:.1g}")


def _fitted(model: Hawkes) -> dict[str, Any]:
    if not isinstance(model, Hawkes):
        raise InputError(f"explore takes a model, not {type(model).__name__}. Give fit.model.")
    if model.n_types > MAX_TYPES:
        raise InputError(
            f"The explorer shows at most {MAX_TYPES} types, and the model has {model.n_types:,}. "
            "Fit fewer, by pooling rare types with min_count (--min-count)."
        )
    if model.process.delay and not model.process.plain:
        raise InputError(
            "The explorer shows models with one decay, a constant baseline and no marks, "
            f"and this is {model!r}."
        )
    (decay,), link = model.process.decays, model.process.named_link
    stable = model.process.linear and model.spectral_radius < 1
    rate = float((model.stationary_rates if stable else link(model.baseline)).sum()) or decay
    end, each = _round_up(100 / rate), rate / model.n_types
    tops = [_round_up(max(2.5 * abs(value), each / 5)) for value in model.baseline]
    jumps = model.jump * model.process.mean_weights  # the page's events all weigh the same
    reach = _round_up(max(1.5 * float(np.abs(jumps).max()), decay))
    start = {"baseline": model.baseline.tolist(), "decay": decay, "end": end, "link": link.name}
    scales = {"softplus": each / 5, "exp": each, "sigmoid": 10 * rate}
    return {
        "labels": list(model.labels),
        "unit": model.unit,
        "scales": scales | ({link.name: link.size} if link.name in scales else {}),
        "ranges": {
            "baseline": [[0 if model.process.linear else -top, top] for top in tops],
            "jump": [[-reach, reach]] * model.n_types**2,
            "decay": [decay / 20, decay * 20],
            "end": [min(end / 20, 20 / decay), end * 10],
        },
        "presets": {
            "The model": start | {"jump": jumps.ravel().tolist()},
            "No excitation": start | {"jump": [0] * model.n_types**2},
        },
    }
