"""Simulate events from a model."""

import argparse
import json
import sys
from typing import Any

import hawkeskit as hk
from hawkeskit.cli import options

EXAMPLES = """examples:
  hawkeskit simulate model.json --end 3600 --seed 1 -o events.csv
  hawkeskit simulate model.json --end 60 --paths 100 --parents -o paths.parquet
  hawkeskit simulate --baseline 0.5 --branching 0.6 --decay 2 --end 1000
  hawkeskit simulate --baseline 0.5,0.2 --branching "0,0;0.6,0" --decay 2 --end 1000
  hawkeskit simulate --baseline 1 --branching=-2 --decay 1 --link relu --end 1000
"""


def _rows(text: str) -> Any:
    try:
        if text.lstrip().startswith("["):
            return json.loads(text)
        rows = [[float(value) for value in row.split(",")] for row in text.split(";")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not numbers such as 0,0;0.6,0") from None
    return rows if len(rows) > 1 else rows[0]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    time = options.number_or_text
    parser.add_argument("model", nargs="?", help="a file saved by hawkeskit fit -o")
    parser.add_argument("--end", required=True, type=time, help="a time, a date or a span like 7d")
    parser.add_argument("--start", type=time, help="default: 0, the model's origin")
    parser.add_argument("--seed", type=int, help="the same seed gives the same events")
    parser.add_argument("--paths", type=int, default=1, help="independent runs (default: 1)")
    parser.add_argument("--parents", action="store_true", help="add the row, from 0, of each cause")
    parser.add_argument(
        "--method",
        choices=["auto", "field"],
        default="auto",
        help="field: thin a fixed Poisson field",
    )
    parser.add_argument("--max-events", type=int, metavar="N", help="fail past this many events")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help=".csv, .csv.gz, .jsonl or .parquet (default: stdout)"
    )
    group = parser.add_argument_group("a model without a file")
    group.add_argument("--baseline", type=_rows, help="a rate for each type, as 0.5,0.2")
    group.add_argument("--branching", type=_rows, help="a row for each target, as '0,0;0.6,0'")
    group.add_argument("--decay", type=float)
    group.add_argument("--labels", type=lambda text: text.split(","), help="as buy,sell")
    options.add_link(group)


def _model(arguments: argparse.Namespace) -> "hk.Hawkes":
    parts = [arguments.baseline, arguments.branching, arguments.decay]
    if arguments.model and all(part is None for part in [*parts, arguments.labels, arguments.link]):
        return hk.load(arguments.model)
    if arguments.model or None in parts:
        raise hk.InputError("Give either a model file, or --baseline, --branching and --decay.")
    kernel, link = hk.Exponential(parts[2]), options.link(arguments)
    return hk.Hawkes(parts[0], parts[1], kernel, link=link, labels=arguments.labels)


def run(arguments: argparse.Namespace) -> int:
    from hawkeskit.reading.write import as_frame, write_events, write_text

    options.check_output(arguments.output, arguments.model)
    names = ("start", "seed", "paths", "parents", "method", "max_events")
    events = _model(arguments).simulate(arguments.end, **{n: getattr(arguments, n) for n in names})
    if arguments.output:
        write_events(events, arguments.output)
        print(f"Wrote {len(events):,} events to {arguments.output}", file=sys.stderr)
    else:
        write_text(as_frame(events.columns(), events.clock), sys.stdout.buffer)
    return 0
