"""Map the background, the residuals or the events of a model with places."""

import argparse

import hawkeskit as hk
from hawkeskit.cli import fit, options, space
lazy import hawkeskit.plots as plots

EXAMPLES = """examples:
  hawkeskit map quakes.csv --time time --unit d --mark mag --lonlat lon,lat --etas -o map.png
  hawkeskit map crimes.csv --time date --place x,y --show residuals --cell 500 -o cells.csv
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fit.add_events_and_model(parser)
    shown = ["background", "residuals", "events"]
    parser.add_argument("--show", choices=shown, default=shown[0], help="default: %(default)s")
    space.add_cell(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help=space.MAP_FILES)


def run(arguments: argparse.Namespace) -> int:
    if not (arguments.lonlat or arguments.place):
        space.require_places(None)
    if arguments.show == "events" and not space.is_picture(arguments.output or ""):
        raise hk.InputError("The events' map is a picture. Give -o, ending in .png, .svg or .pdf.")
    fitted = None if arguments.model else fit.fit_file(arguments)
    model, events = (fitted.model, fitted.events) if fitted else fit.saved_model(arguments)
    space.require_places(model)
    assert isinstance(model, hk.SpatialHawkes)
    events = model.layout.matched(events)
    if arguments.show == "events":
        space.write_picture(lambda ax: plots.places(fitted or events, ax), arguments.output)
    else:
        residuals = arguments.show == "residuals"
        cell = arguments.cell
        found = model.residual_map(events, cell) if residuals else model.background_map(cell)
        if arguments.output:
            space.write_map(found, arguments.output)
        options.show(arguments, found)
    return 1 if fitted and not fitted.converged else 0
