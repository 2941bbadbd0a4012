"""The sum of log intensities for a dense matrix, with its gradient.

The state is kept only at the first event of each block. An event reads it through one matrix
product, and adds the earlier events of its block pair by pair.
"""

from math import comb
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import optimization_barrier

from hawkeskit.jax.data import Data
from hawkeskit.jax.recurrence import affine_scan, foldings
from hawkeskit.jax.slots import Slots


class Matrix(NamedTuple):
    baseline: Array
    branching: Array
    decay: Array


def block_length(n_types: int) -> int:
    """Balances the products, which cost types^2 / length an event, against the pairs."""
    return 8 if n_types <= 32 else 16 if n_types <= 256 else 64 if n_types <= 2000 else 128


class Past:
    """What the events of one segment see. Moments are those of `loops.recursion`."""

    def __init__(self, slots: Slots, decay: Array, carry: Array) -> None:
        """`carry` has shape (moments, types)."""
        part = slots.in_order()
        self.part = part
        self.decay = decay
        self.n_types = carry.shape[1]
        self.size = size = block_length(self.n_types)
        events = jnp.arange(len(part.time), dtype=jnp.uint32)
        blocks, last = len(events) // size, len(events) - 1
        x = foldings(decay, part.delay(events, jnp.minimum((events // size + 1) * size, last)))
        trace = jnp.exp(-x) * (1.0 if part.weight is None else part.weight)
        heads = events[::size]
        step = foldings(decay, part.delay(heads, jnp.minimum(heads + size, last)))
        self.states: list[Array] = []
        finals = []
        for p in range(len(carry)):
            terms = jnp.zeros((blocks, self.n_types))
            terms = terms.at[events // size, part.source].add(trace * x**p, mode="drop")
            for k, lower in enumerate(self.states):
                terms += (comb(p, k) * step ** (p - k) * jnp.exp(-step))[:, None] * lower
            states, final = affine_scan(jnp.exp(-step), terms, carry[p])
            self.states.append(states)
            finals.append(final)
        self.carry = jnp.stack(finals)
        self.events = events

    def view(self, events: Array, after: Any = ()) -> tuple[Array, Array, Array, Array, Array]:
        """Each event's block and e-foldings since its head; then, for each event of that block,
        its type (out of range if it does not excite), its trace and its e-foldings."""
        part = self.part
        # Each caller works the pairs out anew: sharing them would write them all to memory.
        decay, _ = optimization_barrier((self.decay, after))
        block = events // self.size
        others = block[..., None] * self.size + jnp.arange(self.size, dtype=jnp.uint32)
        earlier = others < events[..., None]
        x = jnp.where(earlier, foldings(decay, part.delay(others, events[..., None])), 1000.0)
        trace = jnp.exp(-x) * (1.0 if part.weight is None else part.weight[others])
        since = foldings(self.decay, part.delay(block * self.size, events))
        return block, since, jnp.where(earlier, part.source[others], self.n_types), trace, x

    def excitation(self, branching: Array, moments: int) -> list[Array]:
        """`branching[target] @ state[p]` at every event, for each p below `moments`."""
        block, since, sources, trace, x = self.view(self.events)
        target = self.part.target
        padded = jnp.pad(branching, (0, 1))
        # Flat indices, since pairs of them cost a GPU a copy.
        real = target < self.n_types
        cell = jnp.where(real, block * self.n_types + target, 0)
        reads = [(states @ branching.T).ravel()[cell] * real for states in self.states[:moments]]
        pairs = padded.ravel()[target[:, None] * len(padded) + sources] * trace
        # One reduction for all moments, or XLA writes the pairs to memory to share them.
        near = jax.lax.reduce(
            [pairs * x**p for p in range(len(reads))],
            [0.0] * len(reads),
            lambda a, b: jax.tree.map(jnp.add, a, b),
            (1,),
        )
        return [
            jnp.exp(-since) * sum(comb(p, k) * since ** (p - k) * reads[k] for k in range(p + 1))
            + near[p]
            for p in range(len(reads))
        ]

    def weighted_states(self, scale: Array, moment: int) -> Array:
        """For each target, the sum over its events of `scale * state[moment]`."""
        block, since, sources, trace, x = self.view(self.events, after=(scale, jnp.asarray(moment)))
        target = self.part.target
        total = jnp.zeros((self.n_types, self.n_types))
        for k in range(moment + 1):
            weights = comb(moment, k) * scale * since ** (moment - k) * jnp.exp(-since)
            spread = jnp.zeros_like(self.states[k]).at[block, target].add(weights, mode="drop")
            total += spread.T @ self.states[k]
        return total.at[target[:, None], sources].add(
            scale[:, None] * trace * x**moment, mode="drop"
        )

    def by_target(self, *columns: Array) -> Array:
        """Sums over each type's events, shape (types, columns)."""
        # Several copies of the totals keep the atomic adds from queueing.
        copies = jnp.zeros((64, self.n_types, len(columns)))
        place = self.events // 32 % 64, self.part.target
        return copies.at[place].add(jnp.stack(columns, axis=1), mode="drop").sum(axis=0)


def _intensities(model: Matrix, part: Slots, excited: Array) -> tuple[Array, Array]:
    """The log of each event's intensity, and its inverse; both 0 where it is not scored."""
    intensity = jnp.append(model.baseline, 1.0)[part.target] + model.decay * excited
    return jnp.log(intensity), jnp.where(part.target < len(model.baseline), 1 / intensity, 0.0)


def matrix_sums(model: Matrix, data: Data) -> tuple[Array, Matrix]:
    """The sum and its gradient."""

    def add(
        before: tuple[Array, Array, Matrix], slots: Slots
    ) -> tuple[tuple[Array, Array, Matrix], None]:
        carry, total, gradient = before
        past = Past(slots, model.decay, carry)
        excited, delayed = past.excitation(model.branching, 2)
        logs, inverse = _intensities(model, past.part, excited)
        more = Matrix(
            past.by_target(inverse)[:, 0],
            past.weighted_states(model.decay * inverse, 0),
            (inverse * (excited - delayed)).sum(),
        )
        return (past.carry, total + logs.sum(), jax.tree.map(jnp.add, gradient, more)), None

    start = jnp.zeros((2, len(model.baseline))), jnp.zeros(()), jax.tree.map(jnp.zeros_like, model)
    (_, total, gradient), _ = jax.lax.scan(add, start, data.slots)
    return total, gradient
