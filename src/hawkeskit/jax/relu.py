"""The ReLU log-likelihood, whose integral has a closed form in each gap."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from hawkeskit.jax.data import Intervals
from hawkeskit.jax.recurrence import affine_scan, foldings
from hawkeskit.jax.slots import Slots

_TARGETS_AT_ONCE = 8


def _integral(baseline: Array, height: Array, decay: Array, length: Array) -> Array:
    """Of max(baseline + height * exp(-decay * t), 0), from 0 to `length`."""
    closing = baseline + height * jnp.exp(-foldings(decay, length))
    opens = baseline + height > 0
    closes = closing > 0
    crosses = (opens != closes) & (baseline != 0)
    ratio = -jnp.where(crosses, height, -1.0) / jnp.where(crosses, baseline, 1.0)
    crossing = jnp.log(ratio) / decay
    begin = jnp.where(crosses & closes, crossing, 0.0)
    span = jnp.where(crosses & opens, crossing, length) - begin
    mass = -jnp.expm1(-foldings(decay, span)) * jnp.exp(-foldings(decay, begin)) / decay
    return jnp.where(opens | closes, baseline * span + height * mass, 0.0)


def relu_log_likelihood(
    baseline: Array, branching: Array, decay: Array, slots: Slots, gaps: Intervals
) -> Array:
    @jax.checkpoint
    def one_target(row: tuple[Array, Array, Array]) -> Array:
        target, rest, jumps = row

        @jax.checkpoint
        def add(carry: Array, segment: Any) -> tuple[Array, Array]:
            part, (unseen, seen) = segment[0].in_order(), (a.T.ravel() for a in segment[1:])
            factors = jnp.exp(
                -foldings(decay, jnp.pad(part.delay(jnp.s_[:-1], jnp.s_[1:]), (0, 1)))
            )
            added = jumps[part.source] * (1.0 if part.weight is None else part.weight)
            heights, carry = affine_scan(factors, (factors * added)[:, None], carry)
            drives = jnp.where(part.target == target, rest + heights[:, 0], 1.0)
            opening = (heights[:, 0] + added) * jnp.exp(-foldings(decay, unseen))
            logs = jnp.log(jnp.maximum(drives, 0.0)).sum()
            return carry, logs - _integral(rest, opening, decay, seen).sum()

        totals = jax.lax.scan(add, jnp.zeros(1), (slots, gaps.unseen, gaps.seen))[1]
        return totals.sum() - jnp.maximum(rest, 0.0) * gaps.idle

    targets = jnp.arange(len(baseline), dtype=jnp.uint32)
    rows = targets, baseline, jnp.pad(decay * branching, ((0, 0), (0, 1)))
    return jax.lax.map(one_target, rows, batch_size=min(_TARGETS_AT_ONCE, len(baseline))).sum()
