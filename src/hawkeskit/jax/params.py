"""From a model to a pytree of its parameters, and back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from hawkeskit.errors import InputError, listing
from hawkeskit.jax.data import Data
from hawkeskit.jax.recurrence import require_float64
from hawkeskit.model import Hawkes
from hawkeskit.parts.combinations import GAIN, JAX, OWN_EXPONENTS, require_combination
from hawkeskit.parts.kernels.erlang import Exponential

_EXCITATION = ("branching", "u", "v", "diagonal")


def parameters(model: Hawkes) -> dict[str, Array]:
    """A model's parameters, as `log_likelihood` takes them.

    Those of a ReLU model have an empty array named "relu", which any mapping over them keeps.
    """
    require_float64()
    process, fields = model.process, model.arguments()
    if process.gain:
        require_combination({JAX, GAIN})
    if not process.shared_scales:
        raise InputError(
            f"These functions take exponential kernels of shared decays, not {model!r}."
        )
    if not (process.linear or (model.link.clips and process.plain)):
        raise InputError(
            "These functions take the linear link and ReLU, the latter with one decay and a "
            f"constant baseline, not {model!r}."
        )
    values = {"levels": process.levels} if model.baseline_parts else {"baseline": model.baseline}
    values |= {name: fields[name] for name in _EXCITATION if name in fields}
    values["decay"] = model.kernel.decay
    if model.marks is not None and model.marks.exponent is not None:
        require_combination({JAX, *[OWN_EXPONENTS] * bool(model.marks.per)})
        values["mark_exponent"] = np.array(model.marks.exponent)
    if not process.linear:
        values["relu"] = np.zeros(0)
    return {name: jnp.asarray(value) for name, value in values.items()}


def to_model(params: Mapping[str, Any], like: Hawkes | None = None) -> Hawkes:
    """The model with these parameters, and all else, such as labels and unit, as in `like`."""
    values: dict[str, Any] = {name: np.asarray(value, np.float64) for name, value in params.items()}
    fields = {} if like is None else like.arguments()
    fields = {name: value for name, value in fields.items() if name not in _EXCITATION}
    if "decay" not in values or ("levels" in values) == ("baseline" in values):
        raise InputError(f"params has {listing(list(params))}. It needs a decay and a baseline.")
    fields["kernel"] = Exponential(values.pop("decay").tolist())
    if values.pop("relu", None) is not None:
        fields["link"] = "relu"
    if (levels := values.pop("levels", None)) is not None:
        if like is None or like.process.levels.shape != levels.shape:
            raise InputError("For levels, give like: a model with the baseline's parts.")
        fields["baseline"] = like.process.schedule.with_levels(
            levels, like.process.schedule.usual()
        )
    if (exponent := values.pop("mark_exponent", None)) is not None:
        if like is None or like.marks is None:
            raise InputError("For mark_exponent, give like: a model with the marks' rule.")
        fields["marks"] = replace(like.marks, exponent=float(exponent))
    if unknown := set(values) - {"baseline", *_EXCITATION}:
        raise InputError(f"params has {listing(sorted(unknown))}, which no model has.")
    return Hawkes(**fields | values)


def checked(params: Mapping[str, Any], data: Data) -> dict[str, Array]:
    """As float64, with the names and shapes that these data need."""
    given = {name: jnp.asarray(value, jnp.float64) for name, value in params.items()}
    count = data.n_types
    scales = given["decay"].shape[:1] if "decay" in given else ()
    shapes: dict[str, tuple[int, ...]] = {"baseline": (count,)}
    if data.pieces is not None:
        shapes = {"levels": (count, data.costs.size)}
    shapes["decay"] = scales
    if "u" in given:
        shapes["u"] = (count, *given["u"].shape[-1:])
        shapes["v"] = (*scales, *shapes["u"])
        given.setdefault("v", given["u"])
        shapes |= {"diagonal": (*scales, count)} if "diagonal" in given else {}
    else:
        shapes["branching"] = (*scales, count, count)
    if data.sensitivities is not None:
        shapes["mark_exponent"] = ()
    if set(given) != set(shapes):
        raise InputError(
            f"params has {listing(list(params))}. It needs {listing(list(shapes))}. "
            "For marks or a changing baseline, use prepare(events, like=model)."
        )
    for name, shape in shapes.items():
        if given[name].shape != shape:
            raise InputError(f"{name} has shape {given[name].shape}. These events need {shape}.")
    if "diagonal" in given and data.own is None:
        raise InputError("A diagonal needs data from prepare(events, diagonal=True).")
    return given
