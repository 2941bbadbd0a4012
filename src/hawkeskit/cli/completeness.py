"""Estimate the magnitude from which a catalogue holds every event."""

import argparse
from typing import Any

import hawkeskit as hk
from hawkeskit.cli import fit, options
lazy from hawkeskit.tables import Table

EXAMPLES = """examples:
  hawkeskit completeness quakes.csv --time time --mark mag
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fit.add_file(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    events = options.read(arguments)
    level = hk.completeness(events)
    above = int((events.marks >= level - 1e-6).sum())
    columns: dict[str, Any] = {
        "completeness": [level],
        "events_above": [above],
        "events": [events.marks.size],
    }
    options.show(arguments, Table(columns))
    return 0
