"""The sum of log intensities for low-rank factors, with its gradient from a reverse scan."""

from functools import reduce
from operator import mul
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import optimization_barrier

from hawkeskit.jax.data import Data, OwnPast
from hawkeskit.jax.recurrence import affine_scan, foldings
from hawkeskit.jax.slots import BLOCK, Slots
from hawkeskit.jax.tiles import Tiles, sum_by_type


class Factors(NamedTuple):
    """`own` is the state from its own type that each slot reads, or None."""

    baseline: Array
    u: Array
    v: Array
    decay: Array
    diagonal: Array | None
    own: Array | None


def own_states(past: OwnPast, decay: Array) -> Array:
    factors = jnp.exp(-foldings(decay, past.gap))
    return affine_scan(factors, (factors * past.weight)[:, None], jnp.zeros(1))[0][past.place, 0]


def with_blank(table: Array, value: float = 0.0) -> Array:
    """One more row, for padding and history."""
    return jnp.concatenate([table, jnp.full((1, *table.shape[1:]), value)])


class _Segment:
    """One segment as BLOCK lanes: lane b holds slot b of every block.

    Writing a state for every slot costs more than unrolling the blocks again, so they are
    unrolled wherever they are read. The barriers keep XLA from sharing that work through memory.
    """

    def __init__(self, model: Factors, slots: Slots) -> None:
        self.u = with_blank(model.u)
        self.v = with_blank(model.v)
        self.slots = slots
        opening = jnp.pad(slots.delay(jnp.s_[-1, :-1], jnp.s_[0, 1:]), (1, 0))
        gaps = [opening, *(slots.delay(b - 1, b) for b in range(1, BLOCK))]
        self.steps = [foldings(model.decay, gap) for gap in gaps]
        self.factors = optimization_barrier([jnp.exp(-step) for step in self.steps])
        self.across = reduce(mul, self.factors)
        self.empty = jnp.zeros(model.u.shape[1])

    def forward(self, state: Array, after: Any = ()) -> tuple[list[Array], Array]:
        """From the state before each block: those that its slots read, and the one it leaves."""
        v, source, state, _ = optimization_barrier((self.v, self.slots.source, state, after))
        states = []
        for b in range(BLOCK):
            states.append(self.factors[b][:, None] * state)
            added = v[source[b]]
            weight = 1.0 if self.slots.weight is None else self.slots.weight[b][:, None]
            state = states[b] + weight * added
        return states, state

    def backward(
        self, adjoint: Array, scales: list[Array]
    ) -> tuple[list[Array], list[Array], Array]:
        """The gradient in the state after each slot, before it, and before the whole block."""
        u, target, adjoint = optimization_barrier((self.u, self.slots.target, adjoint))
        after, before = [], []
        for b in reversed(range(BLOCK)):
            after.append(adjoint)
            before.append(adjoint + scales[b][:, None] * u[target[b]])
            adjoint = self.factors[b][:, None] * before[-1]
        return after[::-1], before[::-1], adjoint

    def across_blocks(
        self, totals: Array, carry: Array, reverse: bool = False
    ) -> tuple[Array, Array]:
        across, totals = optimization_barrier((self.across, totals))
        return affine_scan(across, totals, carry, reverse)


def _by_type(tiles: Tiles, *columns: list[Array]) -> Array:
    """Sum each lane's values, shape (blocks,) or (blocks, rank), by type."""
    lanes: list[Array] = []
    for b in range(BLOCK):
        # A lane at a time, so that what is gathered stays in the cache.
        values, lanes = optimization_barrier(([column[b] for column in columns], lanes))
        lanes.append(jnp.column_stack([value[tiles.places[b]].sum(axis=1) for value in values]))
    return sum_by_type(tiles, jnp.stack(lanes))


def factor_sums(model: Factors, data: Data) -> tuple[Array, Factors]:
    """The sum and its gradient."""
    decay = model.decay
    n_types, rank = model.u.shape
    lanes = range(BLOCK)
    baseline = with_blank(model.baseline, 1.0)
    diagonal = None if model.diagonal is None else with_blank(model.diagonal)

    def carry_over(carry: Array, slots: Slots) -> tuple[Array, Array]:
        part = _Segment(model, slots)
        return part.across_blocks(part.forward(part.empty)[1], carry)[1], carry

    def add(later: Any, inputs: Any) -> tuple[Any, Array | None]:
        (adjoint, logs, slope, table), (carry, slots, targets, sources, own) = later, inputs
        part, target = _Segment(model, slots), slots.target
        heads, _ = part.across_blocks(part.forward(part.empty)[1], carry)
        states, _ = part.forward(heads)
        excited = optimization_barrier([(part.u[target[b]] * states[b]).sum(axis=1) for b in lanes])
        if diagonal is not None:
            excited = [excited[b] + diagonal[target[b]] * own[b] for b in lanes]
        rates = [baseline[target[b]] + decay * excited[b] for b in lanes]
        scales = [jnp.where(target[b] < n_types, decay / rates[b], 0.0) for b in lanes]
        by_block = (
            reduce(jnp.add, map(jnp.log, rates)),
            reduce(jnp.add, map(mul, scales, excited, strict=True)),
        )
        scales, (scored, triggered) = optimization_barrier((scales, by_block))
        tails, adjoint = part.across_blocks(part.backward(part.empty, scales)[2], adjoint, True)
        felt, pulls, _ = part.backward(tails, scales)
        states, _ = part.forward(heads, after=scales)
        faded = reduce(jnp.add, (part.steps[b][:, None] * states[b] * pulls[b] for b in lanes))
        scaled = [scales[b][:, None] * states[b] for b in lanes]
        if slots.weight is not None:
            felt = [slots.weight[b][:, None] * felt[b] for b in lanes]
        # Spare places of a tile point at the last block, which is blank but feels what follows.
        real = jnp.arange(len(tails))[:, None] < len(tails) - 1
        felt = [jnp.where(real, felt[b], 0.0) for b in lanes]
        scaled, felt, faded = optimization_barrier((scaled, felt, faded))
        read = [scaled, scales] + ([] if diagonal is None else [list(jnp.stack(scales) * own)])
        if sources is None:
            more = _by_type(targets, felt, *read)
        else:
            more = jnp.hstack([_by_type(sources, felt), _by_type(targets, *read)])
        totals = (adjoint, logs + scored.sum(), slope + triggered.sum() - faded.sum(), table + more)
        return totals, None if diagonal is None else jnp.stack(scales) * diagonal[target]

    carries, zero = jnp.zeros((1, rank)), jnp.zeros(())
    if len(data.slots.time) > 1:
        _, carries = jax.lax.scan(carry_over, carries[0], data.slots)
    totals = (
        jnp.zeros(rank),
        zero,
        zero,
        jnp.zeros((n_types, 2 * rank + 1 + (diagonal is not None))),
    )
    inputs = carries, data.slots, data.targets, data.sources, model.own
    (_, logs, slope, table), by_own = jax.lax.scan(add, totals, inputs, reverse=True)
    by_diagonal = None if diagonal is None else table[:, -1]
    by_v, by_u, by_baseline = table[:, :rank], table[:, rank : 2 * rank], table[:, 2 * rank] / decay
    return logs, Factors(by_baseline, by_u, by_v, slope / decay, by_diagonal, by_own)
