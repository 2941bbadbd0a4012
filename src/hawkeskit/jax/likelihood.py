"""The log-likelihood as a pure function of a parameter pytree."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from hawkeskit.errors import InputError
from hawkeskit.jax.data import Data, triggered
from hawkeskit.jax.dense import Matrix, matrix_sums
from hawkeskit.jax.general import DenseTerms, FactorTerms, Linear, reweighed, slot_log_intensities
from hawkeskit.jax.lowrank import Factors, factor_sums, own_states
from hawkeskit.jax.params import checked
from hawkeskit.jax.recurrence import require_float64
from hawkeskit.jax.relu import relu_log_likelihood
from hawkeskit.jax.segments import Segments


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


def factor_logs(params: Mapping[str, Array], data: Data) -> Array:
    """The sum of log intensities of a low-rank model."""
    diagonal = params.get("diagonal")
    own = None
    if diagonal is not None and data.own is not None:
        own = own_states(data.own, params["decay"])
    factors = Factors(params["baseline"], params["u"], params["v"], params["decay"], diagonal, own)
    return _factor_logs(factors, data)


def log_likelihood(params: Mapping[str, Any], data: Data, link: str | None = None) -> Array:
    """The exact log-likelihood, differentiable in `params` to any order.

    Parameters
    ----------
    params
        "baseline" (types,) and "decay" (); with "branching" (types, types), or with "u" and
        optionally "v" (types, rank) and "diagonal" (types,). Types are in the order of
        `events.labels`. Keeping the values non-negative is up to you. With a "decay" for each of
        several scales, "branching", "v" and "diagonal" have a first axis of those. Data prepared
        `like` a model take its "levels" in place of "baseline", and its "mark_exponent".
    data
        From `prepare`. Pass it as an argument of a jitted function: closed over, it is copied
        into the program, which makes compiling slow.
    link
        "linear", or "relu" for a dense matrix and baselines of any sign. By default that of the
        model that `params` came from, or else linear.
    """
    given, link = _given(params, data, link)
    if link == "linear":
        return _log_likelihood(given, data)
    if link != "relu" or "u" in given or not _is_plain(given) or data.intervals is None:
        raise InputError(
            f"link is {link!r}. Use 'linear'; or 'relu' with branching, one decay, a constant "
            "baseline and prepare(links=True)."
        )
    return _relu(given["baseline"], given["branching"], given["decay"], data.slots, data.intervals)


def log_intensities(params: Mapping[str, Any], data: Data) -> Array:
    """The log of each scored event's intensity under a linear model, in the events' order."""
    given, link = _given(params, data, None)
    if link != "linear":
        raise InputError("log_intensities takes linear models. Use model.intensity.")
    return _log_intensities(given, data)


def _given(params: Mapping[str, Any], data: Data, link: str | None) -> tuple[dict[str, Array], str]:
    require_float64()
    if not isinstance(data, Data):
        raise InputError(f"data is {type(data).__name__}. Use hawkeskit.jax.prepare(events).")
    values = dict(params)
    own = (link or "linear") if values.pop("relu", None) is None else "relu"
    if link not in (None, own):
        raise InputError(f"link is {link!r}, but params are of a model with the {own} link.")
    return checked(values, data), own


def _is_plain(params: Mapping[str, Array]) -> bool:
    return "baseline" in params and not params["decay"].ndim and "mark_exponent" not in params


def _linear(params: Mapping[str, Array]) -> Linear:
    def by_scale(name: str) -> Any:
        return (
            params.get(name) if params["decay"].ndim or name not in params else params[name][None]
        )

    terms = (
        FactorTerms(params["u"], by_scale("v"))
        if "u" in params
        else DenseTerms(by_scale("branching"))
    )
    levels = params["levels"] if "levels" in params else params["baseline"][:, None]
    exponent = params.get("mark_exponent", jnp.zeros(()))
    return Linear(levels, by_scale("decay"), terms, by_scale("diagonal"), exponent)


def _by_slot(model: Linear, data: Data) -> Array:
    by_slot, _, own = data.sensitivities or (None, None, None)
    segments = Segments(data.slots, data.pieces, by_slot)
    return slot_log_intensities(model, segments, data.columns, data.own, own)


@jax.jit
def _log_intensities(params: dict[str, Array], data: Data) -> Array:
    return _by_slot(_linear(params), data).ravel()[data.scored]


@jax.jit
def _log_likelihood(params: dict[str, Array], data: Data) -> Array:
    model = _linear(params)
    if not _is_plain(params):
        logs = _by_slot(model, data).sum()
    elif "u" in params:
        logs = factor_logs(params, data)
    else:
        logs = _matrix_logs(Matrix(params["baseline"], params["branching"], params["decay"]), data)
    sensitivities = None if data.sensitivities is None else data.sensitivities.tails
    tails = data.tails._replace(weight=reweighed(data.tails.weight, sensitivities, model.exponent))
    offspring = model.terms.offspring() + (0.0 if model.diagonal is None else model.diagonal)
    excited = sum(triggered(tails, *scale) for scale in zip(model.decays, offspring, strict=True))
    return logs - model.levels.sum(axis=0) @ data.costs - excited
