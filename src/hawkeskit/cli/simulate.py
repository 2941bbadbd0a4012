"""Simulate events from a model."""

import argparse
import sys

import hawkeskit as hk
from hawkeskit.cli import options
lazy from hawkeskit.reading.write import (
    as_frame,
    empty_sequences,
    with_offset,
    write_events,
    write_text,
)

EXAMPLES = """examples:
  hawkeskit simulate model.json --end 3600 --seed 1 -o events.csv
  hawkeskit simulate model.json --end 60 --paths 100 --parents -o paths.parquet
  hawkeskit simulate --baseline 0.5 --branching 0.6 --decay 2 --end 1000
  hawkeskit simulate --baseline 0.5,0.2 --branching "0,0;0.6,0" --decay 2 --end 1000
  hawkeskit simulate --baseline 1 --branching=-2 --decay 1 --link relu --end 1000
"""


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
    parser.add_argument("--sequence", help="the one to draw, where covariates differ by sequence")
    parser.add_argument(
        "--covariates", metavar="FILE", help="other values of the model's covariates"
    )
    parser.add_argument("--max-events", type=int, metavar="N", help="fail past this many events")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help=".csv, .csv.gz, .jsonl or .parquet (default: stdout)"
    )
    group = parser.add_argument_group("a model without a file")
    group.add_argument("--baseline", type=options.rows, help="a rate for each type, as 0.5,0.2")
    group.add_argument(
        "--branching", type=options.rows, help="a row for each target, as '0,0;0.6,0'"
    )
    group.add_argument("--decay", type=options.rows, help="one, or one for each scale")
    group.add_argument("--labels", type=lambda text: text.split(","), help="as buy,sell")
    options.add_link(group)


def _model(arguments: argparse.Namespace) -> hk.Hawkes:
    parts = [arguments.baseline, arguments.branching, arguments.decay]
    if arguments.model and all(part is None for part in [*parts, arguments.labels, arguments.link]):
        return options.load(arguments)
    if arguments.model or None in parts or arguments.covariates:
        raise hk.InputError("Give either a model file, or --baseline, --branching and --decay.")
    kernel, link = hk.Exponential(options.single(parts[2])), options.link(arguments)
    return hk.Hawkes(parts[0], parts[1], kernel, link=link, labels=arguments.labels)


def run(arguments: argparse.Namespace) -> int:

    names = ("start", "seed", "paths", "parents", "method", "max_events", "sequence")
    events = _model(arguments).simulate(arguments.end, **{n: getattr(arguments, n) for n in names})
    if arguments.output:
        write_events(events, arguments.output)
        print(f"Wrote {len(events):,} events to {arguments.output}", file=sys.stderr)
    else:
        frame = as_frame(events.columns(), events.clock, empty_sequences(events))
        write_text(with_offset(frame, events.clock), sys.stdout.buffer)
    return 0
