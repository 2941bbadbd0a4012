"""Predict each event's type and time from those before it, and say how well that goes."""

import argparse

from hawkeskit.cli import fit, options
lazy from hawkeskit.reading.write import write_columns

EXAMPLES = """examples:
  hawkeskit predict orders.csv --type type
  hawkeskit predict today.csv --type type --model model.json -o predictions.csv
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fit.add_events_and_model(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="write a row for each event")


def run(arguments: argparse.Namespace) -> int:
    model, events, code = fit.model_and_events(arguments)
    found = model.predict_next(events)
    if arguments.output:
        write_columns(found.columns(), events.clock, arguments.output)
    options.show(arguments, found)
    return code
