"""Test whether a model describes a file of events, and say why not."""

import argparse

from hawkeskit.cli import fit, options
lazy from hawkeskit.reading.write import write_columns

EXAMPLES = """examples:
  hawkeskit check orders.csv --type type
  hawkeskit check today.csv --type type --model model.json --json
  hawkeskit check orders.csv --type type --causes causes.csv
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fit.add_events_and_model(parser)
    options.add_streaming(parser)
    parser.add_argument("--level", type=float, default=0.05, help="default: %(default)s")
    parser.add_argument(
        "--causes",
        metavar="FILE",
        help="also attribute the events, and write each one's causes as CSV",
    )


def run(arguments: argparse.Namespace) -> int:
    fitted = None if arguments.model else fit.fit_file(arguments)
    model, events = (fitted.model, fitted.events) if fitted else fit.saved_model(arguments)
    extra = {}
    if arguments.causes:
        extra["causes_of_events"] = causes = model.attribute(events)
        write_columns(causes.columns(), events.clock, arguments.causes)
    check = fitted.check(arguments.level) if fitted else model.check(events, arguments.level)
    options.show(arguments, check, **extra)
    return 1 if fitted and not fitted.converged else 0
