"""Forecast the events that follow those in a file."""

import argparse
from functools import partial
from typing import Any

import hawkeskit as hk
from hawkeskit.cli import fit, options, space

EXAMPLES = """examples:
  hawkeskit forecast orders.csv --type type --horizon 60
  hawkeskit forecast quakes.csv --time time --model model.json --horizon 7d --json
  hawkeskit forecast quakes.csv --time time --unit d --mark mag --etas --horizon 7d --above 5,6
  hawkeskit forecast orders.csv --type type --horizon 60 --backtest 10
  hawkeskit forecast quakes.csv --time time --unit d --mark mag --lonlat lon,lat --etas \\
    --horizon 7d --map week.png --csep catalogues.csv
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fit.add_events_and_model(parser)
    options.add_streaming(parser)
    time = options.number_or_text
    parser.add_argument("--horizon", required=True, type=time, help="a number, or a span like 7d")
    parser.add_argument("--from", dest="origin", type=time, help="default: the window's end")
    parser.add_argument("--of", metavar="SEQUENCE", help="the sequence to continue, of several")
    parser.add_argument("--paths", type=int, help="default: up to 2000")
    parser.add_argument("--level", type=float, default=0.9, help="of the ranges (default: 0.9)")
    parser.add_argument(
        "--backtest",
        type=int,
        metavar="N",
        help="also forecast the last N horizons, beside what happened",
    )
    parser.add_argument(
        "--above",
        type=options.rows,
        metavar="M,M",
        help="also count events with at least these marks",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="write the simulated paths")
    group = parser.add_argument_group("with places")
    group.add_argument("--map", metavar="FILE", help=f"the events expected: {space.MAP_FILES}")
    meaning = "for pyCSEP: the paths as catalogues (.csv), or the map as a gridded forecast (.dat)"
    group.add_argument("--csep", metavar="FILE", help=meaning)
    space.add_cell(parser)


def run(arguments: argparse.Namespace) -> int:
    fitted = None if arguments.model else fit.fit_file(arguments)
    model, events = (fitted.model, fitted.events) if fitted else fit.saved_model(arguments)
    if arguments.map or arguments.csep:
        space.require_places(model)
    # A fit knows its own uncertainty, and a saved model has none.
    forecast = fitted.forecast if fitted else partial(model.forecast, events)
    backtest = fitted.backtest if fitted else partial(model.backtest, events)
    shared = {"level": arguments.level, "seed": arguments.seed, "sequence": arguments.of}
    horizon, extra = arguments.horizon, {}
    ahead: Any = forecast(horizon, start=arguments.origin, paths=arguments.paths, **shared)
    if arguments.above is not None:
        extra["above"] = ahead.above(arguments.above)
    elif arguments.etas and model.marks:
        least, largest = model.marks.draw.least, model.marks.draw.largest
        extra["above"] = ahead.above([least, *range(int(least // 1) + 1, int(largest // 1) + 1)])
    if arguments.backtest is not None:
        extra["backtest"] = backtest(horizon, windows=arguments.backtest, **shared)
    if arguments.output:
        hk.write_events(ahead.paths, arguments.output)
    if arguments.csep:
        ahead.to_csep(arguments.csep, *filter(None, [arguments.cell]))
    if arguments.map:
        space.write_map(ahead.map(arguments.cell), arguments.map)
    options.show(arguments, ahead, **extra)
    return 1 if fitted and not fitted.converged else 0
