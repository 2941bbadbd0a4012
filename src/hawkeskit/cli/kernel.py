"""What one event does to a type after each delay: its kernel, or all that follows from it."""

import argparse

import hawkeskit as hk
from hawkeskit.cli import fit, options
lazy from hawkeskit.tables import Table

EXAMPLES = """examples:
  hawkeskit kernel orders.csv --type type --source buy --target sell --delays 0.1,1,10
  hawkeskit kernel orders.csv --type type --kernel smooth --source buy --target buy --delays 0.1,1
  hawkeskit kernel orders.csv --type type --source buy --delays 1,10 --impulse-response
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fit.add_events_and_model(parser)
    add = parser.add_argument
    add("--source", metavar="TYPE", help="of the one event")
    add("--target", metavar="TYPE", help="whose intensity it moves")
    add("--delays", required=True, type=options.listed, metavar="X,Y", help="numbers or spans")
    add("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")
    meaning = "give the further events of each type within each delay, through every generation"
    add("--impulse-response", action="store_true", help=meaning)


def run(arguments: argparse.Namespace) -> int:
    if arguments.impulse_response and arguments.target is not None:
        raise hk.InputError("--impulse-response gives every target. Drop --target.")
    fitted = None if arguments.model else fit.fit_file(arguments)
    model = fitted.model if fitted else fit.saved_model(arguments)[0]
    delays, pair = model.delays(arguments.delays), (arguments.target, arguments.source)
    if arguments.impulse_response:
        counts = model.impulse_response(arguments.source, delays, seed=arguments.seed)
        columns = {f"of {label}": own for label, own in zip(model.labels, counts.T, strict=True)}
        title = "The further events that one more event brings within each delay"
        found = Table({"delay": delays} | columns, title)
    elif fitted:
        found = fitted.kernel_interval(delays, *pair, arguments.level)
    else:
        found = Table({"delay": delays, "estimate": model.kernel_at(delays, *pair)}, "The kernel")
    options.show(arguments, found)
    return 1 if fitted and not fitted.converged else 0
