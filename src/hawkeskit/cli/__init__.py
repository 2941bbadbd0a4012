"""The `hawkeskit` command: a thin face over the Python interface."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import hawkeskit as hk
from hawkeskit.cli import check, explore, fit, forecast, report, simulate

_COMMANDS = {
    "fit": fit,
    "simulate": simulate,
    "check": check,
    "forecast": forecast,
    "report": report,
    "explore": explore,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hawkeskit",
        description="Fit, check, forecast and simulate multivariate Hawkes processes.",
        epilog="Each command has examples in its own help, such as: hawkeskit fit --help",
    )
    parser.add_argument("--version", action="version", version=f"hawkeskit {hk.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            epilog=module.EXAMPLES,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _say(message: Any, *_: Any) -> None:
    print(f"hawkeskit: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, or 1 for a fit that did not converge, or 2 for bad input."""
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _say  # type: ignore[assignment]
            code = int(arguments.run(arguments))
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except hk.InputError as error:
        _say(error)
    except OSError as error:
        _say(f"{error.filename}: {error.strerror}. Check the path." if error.filename else error)
    except KeyboardInterrupt:
        _say("stopped")
        return 130
    return 2
