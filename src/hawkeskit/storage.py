"""The model file: versioned JSON whose fields are the arguments of `Hawkes`."""

import json
import math
from collections.abc import Mapping
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from hawkeskit.data.region import Region
from hawkeskit.errors import InputError, listing
from hawkeskit.files import PathLike, atomic_write
from hawkeskit.parts.baselines.covariates import Covariates
from hawkeskit.parts.baselines.gain import HiddenGain
from hawkeskit.parts.baselines.shapes import Periodic, Steps, Trend
from hawkeskit.parts.baselines.since_last import SinceLast
from hawkeskit.parts.baselines.whole import Baseline
from hawkeskit.parts.kernels.delay import KERNELS, Delay
from hawkeskit.parts.kernels.erlang import Exponential, FreeForm
from hawkeskit.parts.kernels.powerlaw import PowerLaw
from hawkeskit.parts.kernels.smooth import Smooth
from hawkeskit.parts.kernels.tapered import TaperedPowerLaw
from hawkeskit.parts.links import NAMED, FunctionLink, Link
from hawkeskit.parts.marks.completeness import Completeness
from hawkeskit.parts.marks.distributions import GutenbergRichter, Observed
from hawkeskit.parts.marks.rules import Marks
from hawkeskit.parts.spatial.backgrounds import BACKGROUNDS, Background
from hawkeskit.parts.spatial.kernels import SPATIAL_KERNELS, SpatialKernel

# Each format only adds to the one before.
FORMAT = 3
_REQUIRED = ("labels", "baseline", "kernel")
_OPTIONAL = (
    "branching",
    "u",
    "v",
    "diagonal",
    "link",
    "marks",
    "weights",
    "unit",
    "origin",
    "zone",
    "completeness",
)
# A model has all of these or none.
_SPATIAL = ("space", "background", "region", "lonlat")
# A user's kernel cannot take one of these names.
_OWN_KERNELS = {
    kind.name: kind for kind in (Exponential, PowerLaw, TaperedPowerLaw, FreeForm, Smooth)
}
_PARTS = {kind.name: kind for kind in (Steps, Trend, Periodic, Covariates, SinceLast, HiddenGain)}
_DRAWS = {"observed": Observed, "gutenberg-richter": GutenbergRichter}


def encode(fields: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `Hawkes` as plain JSON values."""
    if not isinstance(fields["kernel"], Delay) or isinstance(fields["link"], FunctionLink):
        raise InputError("A model that holds Python functions cannot be saved. Keep its code.")
    if "name" not in vars(type(fields["kernel"])):
        raise InputError(f"{fields['kernel']!r} cannot be saved until its class has its own name.")
    return {"format": FORMAT} | {name: _plain(value) for name, value in fields.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, Delay):
        return {"type": value.name} | {k: v for k, v in value.settings().items() if v != math.inf}
    if isinstance(value, Link):
        return {"type": value.name, **vars(value)}
    if isinstance(value, Baseline):
        parts = [{"type": part.name, **part.settings()} for part in value.every_part]
        return {"constant": _plain(value.constant), "parts": parts}
    if isinstance(value, Marks):
        named = {name: _plain(getattr(value, name)) for name in ("rule", "exponent", "reference")}
        return named | {"draw": value.draw and value.draw.settings()}
    if isinstance(value, Observed | Completeness | Region):
        return value.settings()
    if isinstance(value, SpatialKernel | Background):
        return {"type": value.name, **value.settings()}
    if isinstance(value, tuple):
        return [_plain(part) for part in value]
    if isinstance(value, np.datetime64):
        return str(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def write(path: PathLike, encoded: dict[str, Any]) -> None:
    lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in encoded.items())
    with atomic_write(path) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def read_json(path: PathLike, newest: int = FORMAT) -> dict[str, Any]:
    try:
        return _versioned(json.loads(Path(path).expanduser().read_bytes()), newest)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON ({error}).") from None


def _versioned(saved: Any, newest: int) -> dict[str, Any]:
    if not isinstance(saved, dict) or type(version := saved.get("format")) is not int:
        raise InputError('it has no "format" number, so hawkeskit did not write it.')
    if not 1 <= version <= newest:
        raise InputError(
            f"it has format {version}, and this hawkeskit reads up to {newest}. Upgrade it."
        )
    return saved


def decode(encoded: Any) -> dict[str, Any]:
    """The arguments of `Hawkes`, from what `encode` made."""
    saved = {name: value for name, value in _versioned(encoded, FORMAT).items() if name != "format"}
    if missing := [name for name in _REQUIRED if saved.get(name) is None]:
        raise InputError(f"the field {listing(missing)} is missing.")
    spatial = _SPATIAL if "space" in saved else ()
    if missing := [name for name in spatial if name not in saved]:
        raise InputError(f"the field {listing(missing)} is missing.")
    if unknown := [name for name in saved if name not in _REQUIRED + _OPTIONAL + spatial]:
        raise InputError(f"the field {listing(unknown)} is unknown.")
    labels = saved["labels"]
    if not isinstance(labels, list) or any(type(label) not in (int, str) for label in labels):
        raise InputError('the field "labels" must be a list of text or whole numbers.')
    link = _built("link", saved.get("link") or {"type": "linear"}, NAMED)
    if link != link.settled(None):
        raise InputError('the field "link" must hold its setting.')
    parts = {"kernel": _built("kernel", saved["kernel"], KERNELS | _OWN_KERNELS), "link": link}
    if saved.get("weights") is not None:
        parts["weights"] = _built("weights", saved["weights"], {"observed": Observed})
    if isinstance(rule := saved.get("completeness"), dict):
        parts["completeness"] = _built(
            "completeness", rule | {"type": "cut"}, {"cut": Completeness}
        )
    if spatial and saved["space"] is not None:
        parts |= _space(saved)
    return (
        saved
        | parts
        | {"baseline": _baseline(saved["baseline"]), "marks": _marks(saved.get("marks"))}
    )


def _built(field: str, saved: Any, kinds: Mapping[str, Any]) -> Any:
    try:
        settings = dict(saved)
        return kinds[settings.pop("type")](**settings)
    except InputError as error:
        raise InputError(f'in the field "{field}", {error}') from None
    except KeyError, TypeError, ValueError:
        raise InputError(
            f'the field "{field}" must hold a "type" of {", ".join(kinds)}, and its settings.'
        ) from None


def _space(saved: dict[str, Any]) -> dict[str, Any]:
    # A path here would make loading a model read some other file.
    if not (isinstance(saved["region"], dict) and isinstance(saved["background"], list)):
        raise InputError('the field "region" must hold GeoJSON, and "background" a list.')
    backgrounds = [_built("background", own, BACKGROUNDS) for own in saved["background"]]
    return {"space": _built("space", saved["space"], SPATIAL_KERNELS), "background": backgrounds}


def _baseline(saved: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    if set(saved) != {"constant", "parts"} or not isinstance(saved["parts"], list):
        raise InputError('the field "baseline" must be a list, or hold "constant" and "parts".')
    parts = tuple(_built("baseline", part, _PARTS) for part in saved["parts"])
    # A path here would make loading a model read some other file.
    if any(not isinstance(getattr(part, "table", {}), dict) for part in parts):
        raise InputError('in the field "baseline", the covariates\' "table" must hold its columns.')
    return reduce(add, parts, Baseline(saved["constant"]))


def _marks(saved: Any) -> Marks | None:
    if saved is None:
        return None
    if not isinstance(saved, dict) or set(saved) != {"rule", "exponent", "reference", "draw"}:
        raise InputError('the field "marks" must hold "rule", "exponent", "reference" and "draw".')
    return Marks(**saved | {"draw": saved["draw"] and _built("marks", saved["draw"], _DRAWS)})
