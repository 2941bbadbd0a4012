"""Fit two sets of events in the same way, and say which parameters differ."""

import argparse
from copy import copy

import hawkeskit as hk
from hawkeskit.cli import fit, options

EXAMPLES = """examples:
  hawkeskit compare monday.csv tuesday.csv --type type
  hawkeskit compare orders.csv --type type --split 43200
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fit.add_events(parser)
    meaning = "of one file: compare before and after this time or date, or this share of the events"
    parser.add_argument("--split", type=options.number_or_text, metavar="X", help=meaning)
    parser.add_argument("--level", type=float, default=0.95, help="of intervals (default: 0.95)")
    parser.add_argument("--fdr", type=float, default=0.05, help="of differences (default: 0.05)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _read(arguments: argparse.Namespace, path: str) -> hk.Events:
    own = copy(arguments)
    own.file = [path]
    return options.read(own)


def run(arguments: argparse.Namespace) -> int:
    if arguments.split is not None:
        parts = options.read(arguments).split(arguments.split, by="time")
    elif len(arguments.file) == 2:
        parts = [_read(arguments, path) for path in arguments.file]
    else:
        raise hk.InputError("Give two files to compare, or --split.")
    first, second = (fit.fit_file(arguments, events=events) for events in parts)
    options.show(arguments, hk.compare(first, second, arguments.level, arguments.fdr))
    return 0 if first.converged and second.converged else 1
