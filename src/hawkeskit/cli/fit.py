"""Fit a model to a file of events."""

import argparse
import sys
from typing import Any

import hawkeskit as hk
from hawkeskit.cli import options

EXAMPLES = """examples:
  hawkeskit fit orders.csv --time time --type type -o model.json
  hawkeskit fit quakes.csv --time time --unit d --where "mag >= 2.5"
  hawkeskit fit trades.parquet --time ts --time-unit ms --unit s --type venue,side
  hawkeskit fit spikes.csv --type neuron --sequence trial --start 0 --end 13 --link relu
  hawkeskit fit messages.txt --time 3 --type 1 --rank 8 --diagonal --json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="CSV or other text, Parquet, JSON Lines or Excel; - for stdin")
    parser.add_argument("-o", "--output", metavar="FILE", help="save the model as JSON")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options.add_reading(parser)
    add_fitting(parser)


def add_fitting(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("fitting")
    group.add_argument("--decay", type=float, help="hold the decay fixed (default: learned)")
    options.add_link(group)
    group.add_argument("--rank", type=int, help="fit branching = u @ v.T with this many factors")
    group.add_argument("--symmetric", action="store_true", help="with --rank: hold u = v")
    group.add_argument("--diagonal", action="store_true", help="with --rank: add self-excitation")
    group.add_argument(
        "--tolerance", type=float, help="with --rank: the gain, in nats an event, at which to stop"
    )
    group.add_argument("--engine", choices=["numba", "jax"], help="jax uses a GPU if it has one")
    group.add_argument(
        "--ties",
        choices=["auto", "keep", "spread", "merge"],
        default="auto",
        help="what to do with events that share a time (default: auto)",
    )
    group.add_argument(
        "--tick", type=options.number_or_text, help="the clock's resolution (default: found)"
    )
    group.add_argument("--seed", type=int, default=0, help="for what is random (default: 0)")
    group.add_argument("--threads", type=int, help="default: every core")


def fit_options(arguments: argparse.Namespace) -> dict[str, Any]:
    names = "rank symmetric diagonal tolerance engine ties tick seed threads"
    plain = {
        name: value for name in names.split() if (value := getattr(arguments, name)) is not None
    }
    return plain | {"kernel": hk.Exponential(arguments.decay), "link": options.link(arguments)}


def run(arguments: argparse.Namespace) -> int:
    options.check_output(arguments.output, arguments.file)
    fit = hk.fit(options.read(arguments.file, arguments), **fit_options(arguments))
    if arguments.output:
        fit.model.save(arguments.output)
    if arguments.json:
        options.print_json(fit.to_dict())
    else:
        print(fit.summary())
    if arguments.output:
        print(f"Saved the model to {arguments.output}", file=sys.stderr)
    return 0 if fit.converged else 1
