"""The log-likelihood as a pure function of a parameter pytree."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from hawkeskit.errors import InputError, listing
from hawkeskit.jax.data import Data, triggered
from hawkeskit.jax.dense import Matrix, matrix_sums
from hawkeskit.jax.lowrank import Factors, factor_sums, own_states
from hawkeskit.jax.recurrence import require_float64
from hawkeskit.jax.relu import relu_log_likelihood
from hawkeskit.model import Hawkes


def _with_own_gradient(sums: Callable[[Any, Data], Any]) -> Callable[[Any, Data], Array]:
    """Autodiff would keep every segment's states. These functions hold one segment at a time,
    and their gradients are plain JAX, so higher derivatives still follow."""

    @jax.custom_jvp
    def total(model: Any, data: Data) -> Array:
        return sums(model, data)[0]

    @total.defjvp
    def _(primals: Any, tangents: Any) -> tuple[Array, Array]:
        value, gradient = sums(*primals)
        parts = jax.tree.map(lambda slope, move: (slope * move).sum(), gradient, tangents[0])
        return value, jax.tree.reduce(jnp.add, parts)

    return total


_matrix_logs, _factor_logs = _with_own_gradient(matrix_sums), _with_own_gradient(factor_sums)
_relu = jax.jit(relu_log_likelihood)


def parameters(model: Hawkes) -> dict[str, Array]:
    """A model's parameters, as `log_likelihood` takes them.

    Those of a ReLU model have an empty array named "relu", which any mapping over them keeps.
    """
    require_float64()
    if not model.process.plain:
        raise InputError(
            f"These functions take one decay, a constant baseline and no marks, not {model!r}."
        )
    if model.link.name not in ("linear", "relu"):
        raise InputError(f"These functions take the linear link and ReLU, not {model!r}.")
    names = ["baseline", *(["branching"] if model.rank is None else ["u", "v", "diagonal"])]
    fields = {name: getattr(model, name) for name in names} | {"decay": model.kernel.decay}
    link = {} if model.process.linear else {"relu": jnp.zeros(0)}
    return {name: jnp.asarray(value) for name, value in fields.items()} | link


def factor_logs(params: Mapping[str, Array], data: Data) -> Array:
    """The sum of log intensities of a low-rank model."""
    diagonal, own = params.get("diagonal"), None
    if diagonal is not None:
        if data.own is None:
            raise InputError("A diagonal needs data from prepare(events, diagonal=True).")
        own = own_states(data.own, params["decay"])
    factors = Factors(params["baseline"], params["u"], params["v"], params["decay"], diagonal, own)
    return _factor_logs(factors, data)


def _checked(params: Mapping[str, Any], n_types: int) -> dict[str, Array]:
    given = {name: jnp.asarray(value, jnp.float64) for name, value in params.items()}
    shapes: dict[str, tuple[int, ...]] = {"baseline": (n_types,), "decay": ()}
    if "u" in given:
        given.setdefault("v", given["u"])
        shapes |= dict.fromkeys("uv", (n_types, *given["u"].shape[-1:]))
        shapes |= {"diagonal": (n_types,)} if "diagonal" in given else {}
    else:
        shapes["branching"] = (n_types, n_types)
    if set(given) != set(shapes):
        raise InputError(f"params has {listing(list(params))}. It needs {listing(list(shapes))}.")
    for name, shape in shapes.items():
        if given[name].shape != shape:
            raise InputError(f"{name} has shape {given[name].shape}. These events need {shape}.")
    return given


def log_likelihood(params: Mapping[str, Any], data: Data, link: str | None = None) -> Array:
    """The exact log-likelihood, differentiable in `params` to any order.

    Parameters
    ----------
    params
        "baseline" (types,) and "decay" (); with "branching" (types, types), or with "u" and
        optionally "v" (types, rank) and "diagonal" (types,). Types are in the order of
        `events.labels`. Keeping the values non-negative is up to you.
    data
        From `prepare`. Pass it as an argument of a jitted function: closed over, it is copied
        into the program, which makes compiling slow.
    link
        "linear", or "relu" for a dense matrix and baselines of any sign. By default that of the
        model that `params` came from, or else linear.
    """
    require_float64()
    if not isinstance(data, Data):
        raise InputError(f"data is {type(data).__name__}. Use hawkeskit.jax.prepare(events).")
    values = dict(params)
    own = (link or "linear") if values.pop("relu", None) is None else "relu"
    if link not in (None, own):
        raise InputError(f"link is {link!r}, but params are of a model with the {own} link.")
    given, link = _checked(values, data.n_types), own
    if link == "linear":
        return _log_likelihood(given, data)
    if link != "relu" or "u" in given or data.gaps is None:
        raise InputError(
            f"link is {link!r}. Use 'linear', or 'relu' with branching and prepare(links=True)."
        )
    return _relu(given["baseline"], given["branching"], given["decay"], data.slots, data.gaps)


@jax.jit
def _log_likelihood(params: dict[str, Array], data: Data) -> Array:
    baseline, decay = params["baseline"], params["decay"]
    if "u" in params:
        logs = factor_logs(params, data)
        offspring = params["v"] @ params["u"].sum(axis=0) + params.get("diagonal", 0.0)
    else:
        logs = _matrix_logs(Matrix(baseline, params["branching"], decay), data)
        offspring = params["branching"].sum(axis=0)
    return logs - baseline.sum() * data.duration - triggered(data.tails, decay, offspring)
