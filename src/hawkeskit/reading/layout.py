"""Where the table lies in a text file or a sheet: its separator, header and first row."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hawkeskit.errors import InputError

SAMPLE_LINES = 120
BLANKS = " "
ONE_COLUMN = "\x1f"
TIME_NAMES = {"t", "time", "times", "timestamp", "time stamp", "ts", "date", "datetime"}

_VALUE = re.compile(r"[-+\u2212]?[.,]?\d|(?:[a-z]{3,9}\.?,? )+\d.*\d{4}|(?:nan?|-?inf)$", re.I)
_LONE_NUMBER = re.compile(r"[-+]?(?:\d*,\d+|\d{1,3}(?: \d{3})+[.,]\d+|[\d.]+)(?:e[-+]?\d+)?", re.I)
_LONE_DATE = re.compile(
    r"(?:[a-z]{3,9},? )?"
    r"(?:\d+[-/.]\w+[-/.]\d+|\d+ [a-z]{3,9}\.? \d{4}|[a-z]{3,9}\.? +\d+(?:,? \d{4}|(?= \d+:)))"
    r"(?:(?:t|,? )\d+:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?"
    r"(?: ?(?:z|utc|[a-z]{2,4}t|[-+][\d:]{4,5}))?(?: \d{4})?)?",
    re.I,
)
_LOGGED_TIME = re.compile(r"[^,;|\t]*\d:\d\d:\d\d,\d{3}\]? ")


class Layout(NamedTuple):
    """Data starts at row `first`, counted from 0. `names` is None where there is no header."""

    names: list[str] | None
    first: int
    width: int
    titles: int


def simplified(name: str) -> str:
    """A column's name without the differences that users do not mean."""
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


def split_line(line: str, separator: str) -> list[str]:
    line = re.sub(r"\s+", " ", line.strip()) if separator == BLANKS else line
    try:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        return [field.strip() for field in fields]
    except csv.Error:
        return [line]


def find_layout(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> Layout:
    """Tell titles, header and data apart by the columns that hold numbers or dates."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    if not filled:
        return Layout(None, 0, 1, 0)
    values = {at: {c for c, field in enumerate(rows[at]) if _VALUE.match(field)} for at in filled}
    tail = filled[len(filled) // 2 :]
    votes = Counter(c for at in tail for c in values[at])
    numeric = {c for c, count in votes.items() if 2 * count > len(tail)}
    data = next((at for at in filled if numeric and numeric <= values[at]), filled[-1] + 1)
    width = Counter(len(rows[at]) for at in tail).most_common(1)[0][0]
    used = Counter(sum(map(bool, rows[at])) for at in tail).most_common(1)[0][0]

    def is_full(at: int) -> bool:
        cells = sum(map(bool, rows[at]))
        return cells >= min(used, max(2, used - 1)) or (
            cells == used - 1 and len(rows[at]) == width and not rows[at][0]
        )

    asked = {simplified(name) for name in wanted if not name.isdigit()}
    above = [at for at in filled if at < data]
    named = [at for at in filled if asked and asked <= set(map(simplified, rows[at]))]
    # A row that holds one of the data's own labels is data, however damaged.
    labels = {
        (c, field) for at in filled if at >= data for c, field in enumerate(rows[at]) if field
    }
    labelled = {at for at in above if labels & set(enumerate(rows[at]))}
    wordy = [at for at in above if is_full(at) and not values[at] & numeric and at not in labelled]
    if named and (named[0] <= data or not wordy):
        header = named[0]
    elif wordy:
        # A damaged first row of data is wordy too, and must not pass for the header.
        header = max(
            wordy if numeric else wordy[:1],
            key=lambda at: (bool(TIME_NAMES & set(map(simplified, rows[at]))), all(rows[at]), at),
        )
    else:
        first = next(
            (at for at in above if (values[at] & numeric or at in labelled) and is_full(at)),
            min(data, filled[-1]),
        )
        return Layout(None, first, max(len(row) for row in rows[first:]), filled.index(first))
    names = [name.lstrip("#% ") or name for name in rows[header]]
    # As in "# time type" and "#Fields: time type".
    if rows[header][0].startswith(("#", "%")) and len(names) > width and all(rows[header]):
        names = names[1:]
    numbers = [row[0] for row in rows[header + 1 :] if len(row) == width and row[-1]]
    if (
        len(names) == width - 1
        and len(numbers) > 1
        and numbers == [str(n + 1) for n in range(len(numbers))]
    ):
        names = ["", *names]  # R numbers its rows, and gives that column no name
    widest = max(len(names), *(len(row) for row in rows[header:]))
    return Layout(names, header + 1, widest, filled.index(header))


def find_separator(lines: Sequence[str], wanted: Sequence[str], decimal: str | None) -> str:
    """The separator that splits the most lines evenly, and that finds a header if any does."""
    filled = [line.strip() for line in lines if line.strip()]
    tail = [line.strip('"') for line in filled[len(filled) // 2 :]]
    if decimal is None and tail and all(_LOGGED_TIME.match(line) for line in tail):
        raise InputError(
            f"The comma in {tail[0][:40]!r} may end a field, or come before milliseconds. Give "
            "separator (--separator) as ',', or as ' ' with the date and the time as time=[1, 2]."
        )
    scores: dict[str, int] = {}
    for separator in "\t;|" if decimal == "," else "\t;|,":
        scores |= _score(lines, separator)
    ranked = sorted(scores, key=lambda separator: -scores[separator])
    several = any(name.isdigit() and name != "1" for name in wanted)
    if not several and all(_LONE_DATE.fullmatch(line) for line in tail):
        header = find_layout([split_line(line, BLANKS) for line in lines], wanted).names or []
        return BLANKS if len(TIME_NAMES & set(map(simplified, header))) > 1 else ONE_COLUMN
    if not several and all(_LONE_NUMBER.fullmatch(line) for line in tail):
        ranked.append(ONE_COLUMN)
    elif set(ranked) <= {","}:
        ranked += _score(lines, BLANKS)
    for separator in ranked:
        if find_layout([split_line(line, separator) for line in lines], wanted).names is not None:
            return separator
    return (
        ranked[0]
        if ranked
        else ("," if decimal != "," and "," in "".join(filled[:1]) else ONE_COLUMN)
    )


def _score(lines: Sequence[str], separator: str) -> dict[str, int]:
    widths = [len(split_line(line, separator)) for line in lines if line.strip()]
    usual = Counter(widths[len(widths) // 2 :]).most_common(1)
    return {separator: widths.count(usual[0][0])} if usual and usual[0][0] > 1 else {}


class Format(NamedTuple):
    """What the user said about a file. `wanted` is the columns that they named."""

    wanted: Sequence[str]
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    footer: int = 0
    comment: str | None = None
    quotes: bool = True
    # Whether fields beside the wanted ones will be read, which a sample of records might lack.
    later_fields: bool = False
