"""The `hawkeskit` command: a thin face over the Python interface."""

import argparse
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Any

import hawkeskit as hk
from hawkeskit.cli import (
    anomalies,
    check,
    compare,
    completeness,
    correlogram,
    decluster,
    explore,
    fit,
    forecast,
    kernel,
    outputs,
    predict,
    report,
    simulate,
)
from hawkeskit.cli import compile as compiling
from hawkeskit.cli import map as maps
lazy from hawkeskit.work import job

_COMMANDS = {
    "fit": fit,
    "simulate": simulate,
    "check": check,
    "compare": compare,
    "forecast": forecast,
    "predict": predict,
    "anomalies": anomalies,
    "kernel": kernel,
    "correlogram": correlogram,
    "completeness": completeness,
    "decluster": decluster,
    "map": maps,
    "report": report,
    "explore": explore,
    "compile": compiling,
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


def _steady_output() -> None:
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    if isinstance(sys.stdout.buffer, io.RawIOBase):  # which may write only a part, in silence
        sys.stdout = open(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, closefd=False)  # noqa: SIM115
    sys.stdout.reconfigure(errors="backslashreplace")


def _abandon_output() -> None:
    """What is still buffered would fail again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0; 1 for a fit that did not converge; 2 for bad input; 3 for a fault of ours."""
    arguments = _parser().parse_args(argv)
    _steady_output()
    try:
        outputs.require_safe(arguments)
        with warnings.catch_warnings(), job(getattr(arguments, "threads", None)):
            warnings.showwarning = _say  # type: ignore[assignment]
            code = int(arguments.run(arguments))
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        _abandon_output()
        return 141
    except hk.InputError as error:
        _say(error)
    except MemoryError:
        _say("There is not enough memory for this. Use fewer events, types or paths.")
    except OSError as error:
        _say(f"{error.filename}: {error.strerror}. Check the path." if error.filename else error)
        try:
            sys.stdout.flush()
        except OSError:
            _abandon_output()
    except KeyboardInterrupt:
        _say("stopped")
        return 130
    except Exception:
        traceback.print_exc()
        return 3
    return 2
