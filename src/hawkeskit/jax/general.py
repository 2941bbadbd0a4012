"""Each slot's log intensity under any linear model of shared scales, for autodiff.

The pure functions and the low-rank engine both rest on it. For one scale, a constant baseline and
fixed weights they have quicker sums, in `dense.py` and `lowrank.py`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hawkeskit.jax.data import OwnPast
from hawkeskit.jax.dense import Past
from hawkeskit.jax.lowrank import own_states, with_blank
from hawkeskit.jax.recurrence import affine_scan, foldings
from hawkeskit.jax.segments import Columns, Segments
from hawkeskit.jax.slots import Slots


class DenseTerms(NamedTuple):
    """Shape (scales, types, types)."""

    branching: Array

    def empty_states(self) -> Array:
        return jnp.zeros(self.branching.shape[:2])

    def excitation(self, p: int, decay: Array, slots: Slots, carry: Array) -> tuple[Array, Array]:
        """What scale p gives each slot of one segment, over its decay; and the state after."""
        past = Past(slots, decay, carry[None])
        return past.excitation(self.branching[p], 1)[0], past.carry[0]

    def offspring(self) -> Array:
        """Shape (scales, sources)."""
        return self.branching.sum(axis=1)


class FactorTerms(NamedTuple):
    """Shapes (types, rank) and (scales, types, rank). It answers what `DenseTerms` does."""

    u: Array
    v: Array

    def empty_states(self) -> Array:
        return jnp.zeros((len(self.v), self.u.shape[1]))

    def excitation(self, p: int, decay: Array, slots: Slots, carry: Array) -> tuple[Array, Array]:
        part = slots.in_order()
        fades = jnp.exp(-foldings(decay, jnp.pad(part.delay(jnp.s_[:-1], jnp.s_[1:]), (0, 1))))
        added = fades if part.weight is None else fades * part.weight
        states, carry = affine_scan(
            fades, added[:, None] * with_blank(self.v[p])[part.source], carry
        )
        return (with_blank(self.u)[part.target] * states).sum(axis=1), carry

    def offspring(self) -> Array:
        return self.v @ self.u.sum(axis=0)


class Linear(NamedTuple):
    """`diagonal` has shape (scales, types). Each weight is multiplied by the exponential of
    `exponent` times its sensitivity."""

    levels: Array
    decays: Array
    terms: DenseTerms | FactorTerms
    diagonal: Array | None
    exponent: Array


def reweighed(weight: Array | None, sensitivities: Array | None, exponent: Array) -> Any:
    if sensitivities is None:
        return weight
    return jnp.exp(exponent * sensitivities) * (1.0 if weight is None else weight)


def slot_log_intensities(
    model: Linear,
    segments: Segments,
    columns: Columns,
    past: OwnPast | None,
    own_sensitivities: Array | None,
) -> Array:
    """Shape (segments, slots), in order of time, and 0 where no event is scored."""
    own = None
    if model.diagonal is not None and past is not None:
        past = past._replace(weight=reweighed(past.weight, own_sensitivities, model.exponent))
        own = jnp.stack([own_states(past, decay) for decay in model.decays], axis=1)

    @jax.checkpoint
    def one_segment(carries: Array, inputs: tuple[Segments, Array | None]) -> tuple[Array, Array]:
        segment, own = inputs
        weight = reweighed(segment.slots.weight, segment.sensitivities, model.exponent)
        slots, part = segment.slots._replace(weight=weight), segment.in_order()
        rates = columns.baseline(model.levels, part)
        after = []
        for p, decay in enumerate(model.decays):
            excited, carry = model.terms.excitation(p, decay, slots, carries[p])
            if model.diagonal is not None and own is not None:
                excited += with_blank(model.diagonal[p])[part.slots.target] * own[p].T.ravel()
            rates += decay * excited
            after.append(carry)
        return jnp.stack(after), jnp.log(rates)

    return jax.lax.scan(one_segment, model.terms.empty_states(), (segments, own))[1]
