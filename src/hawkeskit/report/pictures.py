"""Plots as captioned pictures, whose text can be read on a phone."""

import base64
import io
import warnings
from collections.abc import Callable
from html import escape
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

type Draw = Callable[[Any], Any]

# In inches. A phone shows the narrow one at its own size.
_WIDE, _NARROW = (9.5, 3.0), (3.7, 3.7)
# Text stays text in the SVG, so the reader's fonts show labels in any script.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "hawkeskit", "axes.formatter.useoffset": False}


def _drawn(draw: Draw, size: tuple[float, float]) -> str:
    buffer = io.BytesIO()
    # The user's own settings, such as TeX, have no say.
    with style.context(["default", _SETTINGS]), warnings.catch_warnings():
        figure = Figure(size, layout="constrained")
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(figure.subplots())
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _figure(kind: str, name: str, caption: str, sources: str, draw: Draw) -> str:
    return (
        f'<figure class="{kind}"><picture>{sources}'
        f'<img alt="{escape(name)}" src="{_drawn(draw, _NARROW)}"></picture>'
        f"<figcaption><b>{escape(name)}.</b> {escape(caption)}</figcaption></figure>"
    )


def square(name: str, caption: str, draw: Draw) -> str:
    """Two of these stand side by side where there is room."""
    return _figure("square", name, caption, "", draw)


def wide(name: str, caption: str, draw: Draw) -> str:
    """Drawn a second time for phones, since shrinking it would shrink its text."""
    source = f'<source media="screen and (min-width: 861px)" srcset="{_drawn(draw, _WIDE)}">'
    return _figure("wide", name, caption, source, draw)
