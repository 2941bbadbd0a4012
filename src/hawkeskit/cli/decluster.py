"""Give each event its chance of being background, and its likeliest parent."""

import argparse

import hawkeskit as hk
from hawkeskit.cli import fit, options
lazy from hawkeskit.reading.write import write_columns

EXAMPLES = """examples:
  hawkeskit decluster quakes.csv --time time --unit d --mark mag --lonlat lon,lat --etas -o all.csv
  hawkeskit decluster quakes.csv --time time --unit d --mark mag --etas --background-events own.csv
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fit.add_events_and_model(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="write the events with their causes")
    meaning = "write a declustered catalogue: each event, kept with its chance of being background"
    parser.add_argument("--background-events", metavar="FILE", help=meaning)


def run(arguments: argparse.Namespace) -> int:
    fitted = None if arguments.model else fit.fit_file(arguments)
    if fitted:
        causes = fitted.decluster()
    else:
        model, events = fit.saved_model(arguments)
        causes = model.attribute(events)
    if arguments.output:
        write_columns(causes.columns(), causes.events.clock, arguments.output)
    if arguments.background_events:
        hk.write_events(causes.draw(arguments.seed), arguments.background_events)
    options.show(arguments, causes)
    return 1 if fitted and not fitted.converged else 0
