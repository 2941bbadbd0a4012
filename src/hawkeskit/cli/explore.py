"""Write the interactive explorer as one HTML file, and open it."""

import argparse
import webbrowser
from pathlib import Path

import hawkeskit as hk

EXAMPLES = """examples:
  hawkeskit explore
  hawkeskit explore model.json -o page.html --no-open
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help="a saved model to start from")
    parser.add_argument(
        "-o", "--output", default="hawkeskit-explorer.html", help="default: %(default)s"
    )
    parser.add_argument("--no-open", action="store_true", help="do not open a browser")


def run(arguments: argparse.Namespace) -> int:
    hk.explore(hk.load(arguments.model) if arguments.model else None).save(arguments.output)
    path = Path(arguments.output).expanduser().resolve()
    print(path)
    if not arguments.no_open:
        webbrowser.open(path.as_uri())
    return 0
