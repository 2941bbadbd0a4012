"""Refusing, before any work, an output that cannot be written or that would destroy something."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from hawkeskit.errors import InputError
from hawkeskit.files import descriptor_of, require_writable
lazy from hawkeskit.reading.paths import find_files

_OUTPUTS = ("output", "graph", "causes", "map", "csep", "background_events")
# Not `initial`: a refit may well take the place of the model that it began from.
_INPUTS = ("model", "covariates", "gaps", "mask", "branching", "region", "background")


def _is(target: Path, other: Any) -> bool:
    """Whether the other, a path or a stream, is this file. It may be neither."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        named = isinstance(other, str | Path)
        found = Path(other).expanduser().stat() if named else os.fstat(other.fileno())
        return os.path.samestat(target.stat(), found)
    return False


def _inputs(arguments: argparse.Namespace) -> Iterator[Any]:

    others = (getattr(arguments, name, None) for name in _INPUTS)
    for given in (*getattr(arguments, "file", ()), *others):
        if given == "-":
            yield sys.stdin
        elif isinstance(given, str):
            with suppress(OSError):  # numbers as typed are too long for a name
                yield from find_files(given)


def require_safe(arguments: argparse.Namespace) -> None:
    taken = set()
    for output in filter(None, (getattr(arguments, name, None) for name in _OUTPUTS)):
        require_writable(output)
        target = Path(output).expanduser()
        if target.exists() and not target.is_file():
            continue
        if target.exists() and any(_is(target, source) for source in _inputs(arguments)):
            raise InputError(f"The output {output} would replace the input. Name another file.")
        if descriptor_of(target) is not None:
            continue
        if target.resolve() in taken or _is(target, sys.stdout) or _is(target, sys.stderr):
            raise InputError(f"Two outputs would both go to {output}. Name another file for one.")
        taken.add(target.resolve())
