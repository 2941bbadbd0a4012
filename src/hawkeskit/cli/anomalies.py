"""Rank the windows of a file that have too many or too few events."""

import argparse
from dataclasses import replace

from hawkeskit.cli import fit, options

EXAMPLES = """examples:
  hawkeskit anomalies orders.csv --type type --window 10
  hawkeskit anomalies today.csv --type alarm --model model.json --window 1min --top 20 --json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fit.add_events_and_model(parser)
    span = options.number_or_text
    parser.add_argument("--window", required=True, type=span, help="a number, or a span like 1min")
    parser.add_argument("--top", type=int, default=10, help="the rows to print (default: 10)")


def run(arguments: argparse.Namespace) -> int:
    model, events, code = fit.model_and_events(arguments)
    found = model.anomalies(events, arguments.window)
    options.show(arguments, replace(found, shown=max(arguments.top, 0)))
    return code
