"""Paragraphs, lists, folds and tables as HTML. All text is escaped here."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from html import escape

from hawkeskit.tables import Page, Table, cell

# A table's further rows are in the page up to this many.
_MOST_ROWS = 5000


def paragraph(*sentences: str, kind: str = "") -> str:
    text = escape(cell(" ".join(filter(None, sentences))))
    return text and f"<p{kind and f' class={kind}'}>{text}</p>"


def bullets(items: Iterable[str]) -> str:
    listed = "".join(f"<li>{escape(cell(item))}</li>" for item in items if item)
    return listed and f"<ul>{listed}</ul>"


def folded(title: str, content: str) -> str:
    return content and f"<details><summary>{escape(title)}</summary>{content}</details>"


def facts(named: Mapping[str, str]) -> str:
    return Page("", named)._repr_html_()


def _rows(whole: Table, rows: slice, title: str) -> str:
    part = Table({name: column[rows] for name, column in whole.columns.items()}, title, _MOST_ROWS)
    return f'<div class="table">{part._repr_html_()}</div>'


def table(whole: Table, call: str, shown: int = 10) -> str:
    """Its first rows, and the rest folded. Those past a limit are left to the `call`."""
    spaced = {name: name.replace("_", " ") for name in whole.columns if name.isidentifier()}
    columns = {spaced.get(name, name): own for name, own in whole.columns.items()}
    whole = replace(whole, columns=columns)
    shown = len(whole) if len(whole) <= shown + 2 else shown
    first = _rows(whole, slice(shown), whole.title)
    if len(whole) == shown:
        return first
    rest = _rows(whole, slice(shown, _MOST_ROWS), "")
    if len(whole) > _MOST_ROWS:
        rest += paragraph(f"The last {len(whole) - _MOST_ROWS:,} rows are left out. See {call}.")
    return first + folded(f"{len(whole) - shown:,} more rows", rest)
