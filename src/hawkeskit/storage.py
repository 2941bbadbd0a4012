"""The model file: versioned JSON whose fields are the arguments of `Hawkes`."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from hawkeskit.errors import InputError, listing
from hawkeskit.files import PathLike, atomic_write
from hawkeskit.parts.kernels import Exponential
from hawkeskit.parts.links import NAMED, FunctionLink, Link

FORMAT = 1
_REQUIRED = ("labels", "baseline", "kernel")
_OPTIONAL = ("branching", "u", "v", "diagonal", "link", "unit", "origin", "zone")


def encode(fields: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `Hawkes` as plain JSON values."""
    if not isinstance(fields["kernel"], Exponential) or isinstance(fields["link"], FunctionLink):
        raise InputError("A model that holds Python functions cannot be saved. Keep its code.")
    return {"format": FORMAT} | {name: _plain(value) for name, value in fields.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, Exponential):
        return {"type": "exponential", "decay": value.decay}
    if isinstance(value, Link):
        return {"type": value.name, **vars(value)}
    if isinstance(value, np.datetime64):
        return str(value)
    return value.tolist() if isinstance(value, np.ndarray) else value


def write(path: PathLike, fields: dict[str, Any]) -> None:
    lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in encode(fields).items())
    with atomic_write(path) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def read(path: PathLike) -> dict[str, Any]:
    """The arguments of `Hawkes` that a file holds."""
    try:
        saved = json.loads(Path(path).expanduser().read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON ({error}).") from None
    if not isinstance(saved, dict) or type(version := saved.pop("format", None)) is not int:
        raise InputError('it has no "format" number, so it is not a hawkeskit model.')
    if version != FORMAT:
        raise InputError(f"it has format {version}, and this hawkeskit reads {FORMAT}. Upgrade it.")
    if missing := [name for name in _REQUIRED if saved.get(name) is None]:
        raise InputError(f"the field {listing(missing)} is missing.")
    if unknown := [name for name in saved if name not in _REQUIRED + _OPTIONAL]:
        raise InputError(f"the field {listing(unknown)} is unknown.")
    labels, kernel = saved["labels"], saved["kernel"]
    if not isinstance(labels, list) or any(type(label) not in (int, str) for label in labels):
        raise InputError('the field "labels" must be a list of text or whole numbers.')
    if not isinstance(kernel, dict) or kernel.get("type") != "exponential":
        raise InputError('the field "kernel" must hold "type": "exponential" and a "decay".')
    return saved | {"kernel": Exponential(kernel.get("decay")), "link": _link(saved.get("link"))}


def _link(saved: Any) -> Link:
    try:
        settings = dict({"type": "linear"} if saved is None else saved)
        link = NAMED[settings.pop("type")](**settings)
    except (KeyError, TypeError, ValueError):
        link = None
    if link is None or link != link.settled(None):
        raise InputError(
            f'the field "link" must hold a "type" of {", ".join(NAMED)}, and its setting.'
        )
    return link
