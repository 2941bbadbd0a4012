"""Options that several commands share."""

import argparse
import json
import sys
from inspect import signature
from typing import Any

import hawkeskit as hk
lazy from hawkeskit.memory import memory_bytes
lazy from hawkeskit.reading.arrow import parquet_rows
lazy from hawkeskit.reading.paths import parquet_paths

# What reading a table into memory takes at its peak.
BYTES_A_ROW = 50

_READING = {
    "time": ("COL", "the column of times; or several, as DATE,TIME or from year to second"),
    "type": (
        "COL",
        "the column of types, several as A,B, or file for its name (default: one type)",
    ),
    "sequence": ("COL", "the column that names independent runs, such as trials"),
    "mark": ("COL", "the column of marks, such as sizes or magnitudes"),
    "weight": ("COL", "the column of weights: how strongly each event excites"),
    "count": ("COL", "the column that says how many events fell in each row's period"),
    "lonlat": ("LON,LAT", "the columns of longitude and latitude"),
    "place": ("X,Y", "the columns of a place on a plane"),
    "region": ("AREA", "where events were observed: W,S,E,N; corners as 'X,Y;X,Y;...'; or GeoJSON"),
    "extras": ("COL", "further columns of numbers to keep, such as the completeness"),
    "start": ("X", "when observation began, or a column; earlier events are history"),
    "end": ("X", "when observation ended, or a column (default: the last event)"),
    "gaps": ("FILE", "a table of gaps in observation: from, to"),
    "unit": ("UNIT", "the unit for results: ns, us, ms, s, min, h, d, w or y (dates: s)"),
    "time_unit": ("UNIT", "the unit that a numeric time column is in"),
    "time_format": ("FORMAT", "how the times are written, such as '%%y%%m%%d %%H%%M%%S'"),
    "year": ("YEAR", "that of the first row, for dates that have none"),
    "sample_rate": ("HZ", "the samples in a second, if the times count samples"),
    "zone": ("NAME", "where the events happened, such as Europe/Paris: its days and its clocks"),
    "where": ("SQL", "keep only rows that meet a condition, such as 'mag >= 2.5'"),
    "min_count": ("N", "pool types with fewer events than this as 'other'"),
    "date_order": ("ORDER", "dmy, mdy or ymd, where the dates do not show it"),
    "letter_case": ("RULE", "merge or keep labels that differ only in letter case"),
    "separator": ("CHAR", "the mark between fields (default: found)"),
    "decimal": ("CHAR", "the decimal mark (default: found)"),
    "encoding": ("NAME", "the encoding of a text file (default: UTF-8)"),
    "sheet": ("NAME", "the sheet of a workbook (default: the first that shows)"),
    "footer": ("N", "the number of rows below the table"),
    "comment": ("TEXT", "what lines begin with that are no rows, such as #"),
}


def number_or_text(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def listed(text: str) -> list[Any]:
    return [number_or_text(piece.strip()) for piece in text.split(",")]


def rows(text: str) -> Any:
    """Numbers as 1,2 or 1,2;3,4, or as JSON. A blank is None."""
    try:
        if text.lstrip().startswith("["):
            return json.loads(text)
        found = [
            [float(v) if v.strip() else None for v in row.split(",")] for row in text.split(";")
        ]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not numbers such as 0,0;0.6,0") from None
    return found if len(found) > 1 else found[0]


def single(values: Any) -> Any:
    """A list of one value as that value."""
    return values[0] if isinstance(values, list) and len(values) == 1 else values


def _region(text: str) -> Any:
    """Numbers, or else the name of a file."""
    try:
        return rows(text)
    except argparse.ArgumentTypeError:
        return text


def add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading events (a column is a name, or a number from 1)")
    kinds: dict[str, Any] = {"min_count": int, "start": number_or_text, "end": number_or_text}
    kinds |= {"year": int, "footer": int, "sample_rate": float, "region": _region}
    for name, (metavar, meaning) in _READING.items():
        group.add_argument(
            f"--{name.replace('_', '-')}",
            metavar=metavar,
            help=meaning,
            type=kinds.get(name, str),
            action="append" if name in ("time", "type", "sequence", "where") else "store",
        )
    meaning = "each row is one event, however evenly they are spaced"
    group.add_argument("--no-count", dest="count", action="store_false", default=None, help=meaning)
    meaning = "quotation marks are plain text, as in a log"
    group.add_argument(
        "--no-quotes", dest="quotes", action="store_false", default=None, help=meaning
    )
    meaning = "a gap in observation; with dates, 16:00,09:30 recurs daily"
    group.add_argument("--gap", action="append", type=listed, metavar="FROM,TO", help=meaning)


def add_streaming(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("larger than memory (Parquet, sorted by time)")
    meaning = "read it anew for each pass (default: if it would not fit in memory)"
    group.add_argument("--stream", action=argparse.BooleanOptionalAction, help=meaning)
    group.add_argument("--scheduler", metavar="ADDRESS", help="keep it on a Dask cluster's workers")


def _streams(path: str | list[str], arguments: argparse.Namespace) -> bool:
    if "stream" not in arguments or arguments.stream is False:
        return False
    if arguments.stream or arguments.scheduler:
        return True

    if not (paths := parquet_paths(path)):
        return False

    return parquet_rows(paths) * BYTES_A_ROW > memory_bytes()


def read(arguments: argparse.Namespace, **overrides: Any) -> Any:
    path = single(arguments.file)
    given = {
        name: value
        for name in (*_READING, "quotes")
        if (value := getattr(arguments, name)) is not None
    }
    if len(tests := given.get("where", [])) > 0:
        given["where"] = tests[0] if len(tests) == 1 else " and ".join(f"({t})" for t in tests)
    if arguments.gap:
        if "gaps" in given:
            raise hk.InputError("Give either --gap or --gaps.")
        given["gaps"] = arguments.gap
    if isinstance(column := getattr(arguments, "completeness", None), str):
        given["extras"] = [*filter(None, [given.get("extras")]), column]
    given |= overrides
    if _streams(path, arguments):
        if others := sorted(set(given) - set(signature(hk.scan_events).parameters)):
            option = f"--{others[0].replace('_', '-')}"
            raise hk.InputError(f"Streaming does not combine with {option}. Drop one.")
        return hk.scan_events(path, **given, client=arguments.scheduler)
    return hk.read_events(sys.stdin.buffer if path == "-" else path, **given)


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


def load(arguments: argparse.Namespace) -> hk.Hawkes:
    model = hk.load(arguments.model)
    return (
        model.with_covariates(arguments.covariates, time_unit=getattr(arguments, "time_unit", None))
        if arguments.covariates
        else model
    )


def show(arguments: argparse.Namespace, result: Any, printed: Any = None, **extra: Any) -> None:
    """Print a result, or `printed` in its place, and any extra ones; or all as one JSON object."""
    if arguments.json:
        print(json.dumps(result.to_dict() | {name: part.to_dict() for name, part in extra.items()}))
    else:
        print(*(printed() if printed else result, *extra.values()), sep="\n\n")
