"""Choose and fit a model, and write one HTML page: counts, fit, network, checks and forecast."""

import argparse
from pathlib import Path

import hawkeskit as hk
from hawkeskit.cli import fit, options

EXAMPLES = """examples:
  hawkeskit report orders.csv --type type -o report.html
  hawkeskit report quakes.csv --time time --unit d --where "mag >= 2.5" --horizon 7d
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fit.add_events(parser)
    parser.add_argument(
        "-o", "--output", default="hawkeskit-report.html", help="default: %(default)s"
    )
    parser.add_argument("--title", help="default: the file's name")
    parser.add_argument(
        "--horizon",
        type=options.number_or_text,
        help="of the forecast (default: 5%% of the window)",
    )


def run(arguments: argparse.Namespace) -> int:
    fitted = fit.fit_file(arguments, auto=True)
    title = arguments.title or Path(arguments.file[0]).name
    hk.make_report(fitted, title, arguments.horizon, arguments.seed).save(arguments.output)
    print(Path(arguments.output).expanduser().resolve())
    return 0 if fitted.converged else 1
