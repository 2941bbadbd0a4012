"""Tables and pages of them, rendered for a terminal, a notebook or pandas."""

import html
import math
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
lazy import pandas as pd

from hawkeskit.arrays import Array


def cell(value: Any) -> str:
    """A value as short text, with no character that could drive a terminal."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return ""
        return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e9 else f"{value:.4g}"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    return "".join(char if _is_harmless(char) else repr(char)[1:-1] for char in str(value))


def _is_harmless(char: str) -> bool:
    """Spaces of any width are, and the joiners that Persian and emoji are spelt with."""
    return char.isprintable() or unicodedata.category(char) == "Zs" or char in "\u200c\u200d"


def roughly(value: float, digits: int = 2) -> str:
    """To so many digits, with an exponent only where it is very small or large."""
    if not 1e-6 <= abs(value) < 1e12:
        return f"{value + 0.0:.{digits}g}"
    rounded = float(f"{value:.{digits}g}")
    places = max(digits - 1 - math.floor(math.log10(abs(rounded))), 0)
    text = f"{rounded:,.{places}f}"
    return text.removesuffix(".0") if digits == 2 else text


def plain(value: Any) -> Any:
    """A number, date or array of them as JSON can hold it."""
    if isinstance(value, np.ndarray | list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float | np.floating):
        return float(value) if np.isfinite(value) else None
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, np.generic):
        return str(value) if isinstance(value, np.datetime64) else value.item()
    return value


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Named columns of equal length. Only the first `shown` rows are printed."""

    columns: Mapping[str, Array | Sequence[Any]]
    title: str = ""
    shown: int = 20

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self.columns[name])

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def head(self, count: int) -> Table:
        return Table({name: column[:count] for name, column in self.columns.items()}, self.title)

    def to_frame(self) -> pd.DataFrame:
        """Every row, as a pandas data frame."""

        return pd.DataFrame(self.columns)

    def to_dict(self) -> dict[str, list[Any]]:
        """Every row, as columns of plain values. Numbers that are not finite become None."""
        return {name: plain(values) for name, values in self.columns.items()}

    def _cells(self) -> list[list[str]]:
        """Each column as text under its name. Columns of objects are labels, not quantities."""
        texts = []
        for name, values in self.columns.items():
            show = (
                (lambda value: cell("" if value is None else str(value)))
                if _is_text(values)
                else cell
            )
            texts.append([cell(name), *map(show, values[: self.shown])])
        return texts

    def _rest(self) -> str:
        return f"... and {len(self) - self.shown:,} more" if len(self) > self.shown else ""

    def __repr__(self) -> str:
        padded = []
        for texts, values in zip(self._cells(), self.columns.values(), strict=True):
            pad = str.ljust if _is_text(values) else str.rjust
            width = max(map(len, texts))
            padded.append([pad(text, width) for text in texts])
        rows = [("  " + "  ".join(row)).rstrip() for row in zip(*padded, strict=True)]
        return "\n".join(
            line for line in (self.title, *rows, self._rest() and f"  {self._rest()}") if line
        )

    def _repr_html_(self) -> str:
        head, *body = zip(*self._cells(), strict=True)
        texts = [_is_text(values) for values in self.columns.values()]
        rows = _html_row("th", head, texts) + "".join(_html_row("td", row, texts) for row in body)
        caption = f"<caption>{html.escape(self.title)}</caption>" if self.title else ""
        return f"<table>{caption}{rows}</table>" + (self._rest() and f"<p>{self._rest()}</p>")


def shown_labels(labels: Sequence[Any]) -> Sequence[Any]:
    """Events that were given no types have one, whose number would only puzzle."""
    return ["all events"] if len(labels) == 1 and labels[0] == 0 else labels


def type_table(
    labels: Sequence[Any], columns: Mapping[str, Array], title: str, priority: Array
) -> Table:
    """A row for each type. If they are too many to print, the highest `priority` comes first."""
    order = (
        np.argsort(-priority, kind="stable")
        if len(labels) > Table.shown
        else np.arange(len(labels))
    )
    named = {"type": np.array(labels, dtype=object), **columns}
    return Table({name: column[order] for name, column in named.items()}, title)


def _is_text(values: Array | Sequence[Any]) -> bool:
    return not isinstance(values, np.ndarray) or values.dtype.kind in "OU"


def _html_row(tag: str, cells: Sequence[str], texts: Sequence[bool]) -> str:
    """The cells that are `texts` may wrap, and numbers may not."""
    opened = (f'<{tag} class="text">' if text else f"<{tag}>" for text in texts)
    pairs = zip(opened, map(html.escape, cells), strict=True)
    return "<tr>" + "".join(f"{start}{own}</{tag}>" for start, own in pairs) + "</tr>"


@dataclass(frozen=True, eq=False, repr=False)
class Page:
    """A heading, named facts, tables and notes."""

    heading: str
    facts: Mapping[str, str]
    tables: Sequence[Table] = ()
    notes: Sequence[str] = field(default_factory=list)
    # Paragraphs that come before all else, and how many of the tables come before the facts.
    opening: Sequence[str] = field(default=(), kw_only=True)
    leading: int = field(default=0, kw_only=True)

    def to_frame(self) -> pd.DataFrame:
        """The first table, in full."""
        return self.tables[0].to_frame()

    def __repr__(self) -> str:
        width = max(map(len, self.facts), default=0)
        facts = "\n".join(f"  {name:{width}}  {cell(text)}" for name, text in self.facts.items())
        notes = "\n".join(
            textwrap.fill(cell(note), 96, initial_indent="- ", subsequent_indent="  ")
            for note in self.notes
        )
        parts = (
            cell(self.heading),
            *(textwrap.fill(cell(paragraph), 96) for paragraph in self.opening),
            *map(repr, self.tables[: self.leading]),
            facts,
            *map(repr, self.tables[self.leading :]),
            notes and f"Notes\n{notes}",
        )
        return "\n\n".join(part for part in parts if part)

    def _repr_html_(self) -> str:
        facts = "".join(_html_row("td", pair, (True, True)) for pair in self.facts.items())
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        tables = [table._repr_html_() for table in self.tables]
        tables.insert(self.leading, f'<table class="facts">{facts}</table>')
        heading = self.heading and f"<p><strong>{html.escape(self.heading)}</strong></p>"
        heading += "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in self.opening)
        return f"<div>{heading}{''.join(tables)}<ul>{notes}</ul></div>"
