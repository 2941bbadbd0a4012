"""The recursion as a blocked parallel scan. Every factor is at most 1, so nothing overflows."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import optimization_barrier
from jax.typing import ArrayLike

from hawkeskit.errors import InputError

_STEPS = 4
_DIRECT = 64
# The delay between sequences: long enough to fade anything, and finite so that 0 * it is 0.
FAR = 1e250


def require_float64() -> None:
    if jnp.result_type(float) != jnp.float64:
        raise InputError(
            "Times need float64, which JAX has turned off. Call "
            'jax.config.update("jax_enable_x64", True) first, or use: with jax.enable_x64().'
        )


def foldings(decay: Array, delay: Array) -> Array:
    """decay * delay, capped where its exponential is exactly 0."""
    return jnp.minimum(decay * delay, 1000.0)


def _direct_scan(factors: Array, terms: Array, carry: Array, way: int) -> tuple[Array, Array]:
    """A few steps as one matrix product, which spares a GPU many tiny kernels."""
    edge = jnp.arange(len(factors) + 1)
    between = (edge[:, None, None] > edge[:-1]) & (edge[:-1] >= edge[:, None])
    reach = jnp.tril(jnp.where(between, factors[::way], 1.0).prod(axis=2))
    states = reach @ jnp.concatenate([carry[None], terms[::way]])
    return states[:-1][::way], states[-1]


def affine_scan(
    factors: Array, terms: Array, carry: Array, reverse: bool = False
) -> tuple[Array, Array]:
    """Run `state = factors[n] * state + terms[n]`: the state before each step, and after the last.

    Steps join associatively. So each block is summed up as one step, the same scan runs over
    those summaries, and every block then unrolls from its own first state.
    """
    count, width = terms.shape
    if count <= _DIRECT:
        return _direct_scan(factors, terms, carry, -1 if reverse else 1)
    factors = jnp.pad(factors, (0, -count % _STEPS), constant_values=1.0).reshape(-1, _STEPS, 1)
    terms = jnp.pad(terms, ((0, -count % _STEPS), (0, 0))).reshape(-1, _STEPS, width)
    steps = range(_STEPS)[::-1] if reverse else range(_STEPS)
    across, total = factors[:, steps[0]], terms[:, steps[0]]
    for b in steps[1:]:
        across, total = across * factors[:, b], factors[:, b] * total + terms[:, b]
    # Without barriers XLA would fuse the levels, and repeat each one's work in the next.
    across, total = optimization_barrier((across[:, 0], total))
    state, final = optimization_barrier(affine_scan(across, total, carry, reverse))
    states = {}
    for b in steps:
        states[b], state = state, factors[:, b] * state + terms[:, b]
    return jnp.stack([states[b] for b in range(_STEPS)], axis=1).reshape(-1, width)[:count], final


def scan(times: ArrayLike, jumps: ArrayLike, decay: ArrayLike) -> Array:
    """For each event, the sum of `jumps[m] * exp(-decay * delay)` over strictly earlier events.

    `times` is ascending, shape (events,). `jumps` and the result have shape (events, ...).
    """
    require_float64()
    times, jumps = jnp.asarray(times), jnp.asarray(jumps, jnp.float64)
    if times.dtype.kind == "f" and times.dtype != jnp.float64:
        raise InputError(f"times is {times.dtype}, which loses the gaps. Give float64.")
    if not len(times):
        return jumps
    gaps = jnp.diff(times, append=times[-1])
    factors = jnp.exp(-foldings(jnp.asarray(decay), gaps))
    flat = jumps.reshape(len(times), -1)
    states, _ = affine_scan(factors, factors[:, None] * flat, jnp.zeros(flat.shape[1]))
    # Tied events all read the state that the first of them saw.
    opens = jnp.where(jnp.roll(gaps, 1) > 0, jnp.arange(len(times)), 0)
    return states[jax.lax.cummax(opens)].reshape(jumps.shape)
