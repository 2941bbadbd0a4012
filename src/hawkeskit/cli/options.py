"""Options that several commands share."""

import argparse
import errno
import json
import os
import sys
from pathlib import Path
from typing import Any

import hawkeskit as hk

_READING = {
    "time": ("COL", "the column of times, or a date and a time of day as DATE,TIME"),
    "type": ("COL", "the column of types, or several as A,B (default: one type)"),
    "sequence": ("COL", "the column that names independent runs, such as trials"),
    "start": ("X", "when observation began, or a column; earlier events are history"),
    "end": ("X", "when observation ended, or a column (default: the last event)"),
    "unit": ("UNIT", "the unit for results: ns, us, ms, s, min, h, d, w or y (dates: s)"),
    "time_unit": ("UNIT", "the unit that a numeric time column is in"),
    "where": ("SQL", "keep only rows that meet a condition, such as 'mag >= 2.5'"),
    "min_count": ("N", "pool types with fewer events than this as 'other'"),
    "date_order": ("ORDER", "dmy, mdy or ymd, where the dates do not show it"),
    "letter_case": ("RULE", "merge or keep labels that differ only in letter case"),
    "separator": ("CHAR", "the mark between fields (default: found)"),
    "decimal": ("CHAR", "the decimal mark (default: found)"),
    "encoding": ("NAME", "the encoding of a text file (default: UTF-8)"),
    "sheet": ("NAME", "the sheet of a workbook (default: the first)"),
}


def number_or_text(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading events (a column is a name, or a number from 1)")
    kinds: dict[str, Any] = {"min_count": int, "start": number_or_text, "end": number_or_text}
    for name, (metavar, meaning) in _READING.items():
        group.add_argument(
            f"--{name.replace('_', '-')}",
            metavar=metavar,
            help=meaning,
            type=kinds.get(name, str),
            action="append" if name in ("time", "type", "sequence", "where") else "store",
        )


def read(path: str, arguments: argparse.Namespace, **overrides: Any) -> "hk.Events":
    given = {name: value for name in _READING if (value := getattr(arguments, name)) is not None}
    if len(tests := given.get("where", [])) > 0:
        given["where"] = tests[0] if len(tests) == 1 else " and ".join(f"({t})" for t in tests)
    return hk.read_events(sys.stdin.buffer if path == "-" else path, **(given | overrides))


def add_link(group: argparse._ArgumentGroup) -> None:
    names = ["linear", "relu", "softplus", "exp", "sigmoid"]
    group.add_argument(
        "--link", choices=names, help="all but linear, the default, allow inhibition"
    )
    group.add_argument(
        "--link-scale",
        type=float,
        metavar="RATE",
        help="softplus's or exp's scale, sigmoid's ceiling",
    )


def link(arguments: argparse.Namespace) -> Any:
    if arguments.link_scale is None:
        return arguments.link or "linear"
    kinds = {"softplus": hk.Softplus, "exp": hk.Exp, "sigmoid": hk.Sigmoid}
    if arguments.link not in kinds:
        raise hk.InputError("--link-scale needs --link softplus, exp or sigmoid.")
    return kinds[arguments.link](arguments.link_scale)


def check_output(output: str | None, *inputs: str | None) -> None:
    """Refuse a bad output path now, rather than after the work."""
    if output is None:
        return
    target = Path(output).expanduser()
    if not target.parent.is_dir() or target.is_dir():
        code = errno.EISDIR if target.is_dir() else errno.ENOENT
        raise OSError(code, os.strerror(code), output)
    for source in inputs:
        if source and target.is_file() and Path(source).exists() and target.samefile(source):
            raise hk.InputError(f"The output {output} would replace the input. Name another file.")


def show(arguments: argparse.Namespace, result: Any, printed: Any = None, **extra: Any) -> None:
    """Print a result, or `printed` in its place, and any extra ones; or all as one JSON object."""
    if arguments.json:
        print(json.dumps(result.to_dict() | {name: part.to_dict() for name, part in extra.items()}))
    else:
        print(*(printed() if printed else result, *extra.values()), sep="\n\n")
