"""The sum of log intensities for low-rank factors, with its gradient from a reverse scan."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hawkeskit.jax.data import OwnPast, Segments, sum_by_type
from hawkeskit.jax.recurrence import affine_scan, foldings


class Factors(NamedTuple):
    """`own` is each event's state from its own type, shape (segments, length), or None."""

    baseline: Array
    u: Array
    v: Array
    decay: Array
    diagonal: Array | None
    own: Array | None


def own_states(past: OwnPast, decay: Array) -> Array:
    factors = jnp.exp(-foldings(decay, past.gap))
    return affine_scan(factors, (factors * past.weight)[:, None], jnp.zeros(1))[0][past.place, 0]


def _with_blank(table: Array, value: float = 0.0) -> Array:
    """One more row, for padding and history."""
    return jnp.concatenate([table, jnp.full((1, *table.shape[1:]), value)])


def factor_sums(model: Factors, segments: Segments) -> tuple[Array, Factors]:
    """The sum and its gradient."""
    decay, nothing = model.decay, jnp.zeros(model.u.shape[1])
    u, v, baseline = _with_blank(model.u), _with_blank(model.v), _with_blank(model.baseline, 1.0)

    def forward(carry: Array, part: Segments) -> tuple[Array, Array, Array, Array]:
        steps = jnp.pad(foldings(decay, part.delay(jnp.s_[:-1], jnp.s_[1:])), 1)
        # Without the barrier each exponential would be worked out again for every factor.
        factors = jax.lax.optimization_barrier(jnp.exp(-steps))
        reach = factors[1:] if part.weight is None else factors[1:] * part.weight
        states, final = affine_scan(factors[1:], reach[:, None] * v[part.source], carry)
        return steps[:-1], factors[:-1], states, final

    def backward(
        after: tuple[Array, Array, Array, Array], inputs: tuple[Array, Segments, Array | None]
    ) -> tuple[tuple[Array, Array, Array, Array], Array | None]:
        (adjoint, logs, slope, table), (carry, part, own) = after, inputs
        steps, factors, states, _ = forward(carry, part)
        seen = states if part.first is None else states[part.first]
        excited = (u[part.target] * seen).sum(axis=1)
        if own is not None and model.diagonal is not None:
            strength = _with_blank(model.diagonal)[part.target]
            excited += strength * own
        intensity = baseline[part.target] + decay * excited
        scale = jnp.where(part.target < len(model.u), decay / intensity, 0.0)
        pull = scale[:, None] * u[part.target]
        adjoints, adjoint = affine_scan(factors, factors[:, None] * pull, adjoint, reverse=True)
        faded = (steps * (states * (adjoints + pull)).sum(axis=1)).sum()
        logs, slope = logs + jnp.log(intensity).sum(), slope + (scale * excited).sum() - faded

        at = part.tiles.events
        scales = scale[at][..., None]
        felt = adjoints[at if part.last is None else part.last[at]]
        weights = part.source[at] < len(model.u)
        weights = weights if part.weight is None else weights * part.weight[at]
        columns = [
            scales * states[at if part.first is None else part.first[at]],
            felt * weights[..., None],
            scales / decay,
            jnp.zeros_like(scales) if own is None else scales * own[at][..., None],
        ]
        table += sum_by_type(part.tiles, jnp.hstack([column.sum(axis=1) for column in columns]))
        return (adjoint, logs, slope, table), None if own is None else scale * strength

    carries = nothing[None]
    if len(segments.time) > 1:
        _, carries = jax.lax.scan(lambda c, part: (forward(c, part)[3], c), nothing, segments)
    rank, zero = len(nothing), jnp.zeros(())
    totals = nothing, zero, zero, jnp.zeros((len(model.u), 2 * rank + 2))
    (_, logs, slope, table), by_own = jax.lax.scan(
        backward, totals, (carries, segments, model.own), reverse=True
    )
    by_diagonal = None if model.diagonal is None else table[:, -1]
    by_u, by_v = table[:, :rank], table[:, rank : 2 * rank]
    return logs, Factors(table[:, -2], by_u, by_v, slope / decay, by_diagonal, by_own)
