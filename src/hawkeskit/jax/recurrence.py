"""The recursion as a blocked parallel scan. Every factor is at most 1, so nothing overflows."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import optimization_barrier
from jax.typing import ArrayLike

from hawkeskit.errors import InputError

BLOCK = 8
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


def affine_scan(
    factors: Array, terms: Array, carry: Array, reverse: bool = False
) -> tuple[Array, Array]:
    """Run `state = factors[n] * state + terms[n]`: the state before each step, and after the last.

    Steps join associatively. So each block is summed up as one step, the same scan runs over
    those summaries, and every block then unrolls from its own first state.
    """
    count = len(factors)
    size = min(BLOCK, count)
    if spare := -count % size:
        factors = jnp.pad(factors, (0, spare), constant_values=1.0)
        terms = jnp.pad(terms, ((0, spare), (0, 0)))
    factors, terms = factors.reshape(-1, size, 1), terms.reshape(-1, size, terms.shape[1])
    steps = range(size)[::-1] if reverse else range(size)
    product, total = factors[:, steps[0]], terms[:, steps[0]]
    for b in steps[1:]:
        product, total = product * factors[:, b], factors[:, b] * total + terms[:, b]
    if len(factors) == 1:
        state, final = carry[None], product[0] * carry + total[0]
    else:
        summaries = optimization_barrier((product[:, 0], total))
        state, final = optimization_barrier(affine_scan(*summaries, carry, reverse))
    # Selecting, where stacking would do, lets XLA make this one kernel.
    place, states = jnp.arange(size)[:, None], jnp.repeat(state[:, None], size, axis=1)
    for b in steps[:-1]:
        stepped = factors[:, None, b] * states + terms[:, None, b]
        states = jnp.where(place < b if reverse else place > b, stepped, states)
    return states.reshape(-1, terms.shape[2])[:count], final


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
