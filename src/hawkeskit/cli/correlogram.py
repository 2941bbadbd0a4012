"""Count pairs of events by their types and delay, with no model."""

import argparse

import hawkeskit as hk
from hawkeskit.cli import fit, options
lazy from hawkeskit.reading.write import write_columns

EXAMPLES = """examples:
  hawkeskit correlogram orders.csv --type type --source buy --target sell
  hawkeskit correlogram spikes.csv --type neuron --unit s --edges 0,1ms,2ms,5ms -o pairs.csv
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fit.add_file(parser)
    add = parser.add_argument
    add("--edges", type=options.listed, metavar="X,Y", help="of the bins (default: six a decade)")
    add("--source", action="append", metavar="TYPE", help="default: all")
    add("--target", action="append", metavar="TYPE", help="default: all")
    add("-o", "--output", metavar="FILE", help="write every row")
    add("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    events, types = options.read(arguments), (arguments.target, arguments.source)
    found = hk.correlogram(events, arguments.edges, targets=types[0], sources=types[1]).table()
    if arguments.output:
        write_columns({name: found[name] for name in found.columns}, events.clock, arguments.output)
    options.show(arguments, found)
    return 0
