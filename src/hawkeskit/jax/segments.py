"""Events on the device with all that a fit adds to them: a changing baseline, and marks."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hawkeskit.arrays import Ints
from hawkeskit.data.events import Events
from hawkeskit.jax.slots import Slots
from hawkeskit.loops.timeline import Timeline


class Segments(NamedTuple):
    """The slots, with each one's piece of the timeline and its sensitivity, where there are any."""

    slots: Slots
    pieces: Array | None
    sensitivities: Array | None

    def in_order(self) -> Segments:
        return jax.tree.map(lambda column: column.T.ravel(), self)


class Columns(NamedTuple):
    """Of a `Timeline`."""

    which: Array
    value: Array

    @staticmethod
    def of(timeline: Timeline) -> Columns:
        return Columns(jnp.asarray(timeline.which), jnp.asarray(timeline.value))

    def at(self, pieces: Array | None, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Each slot's columns and their values."""
        if pieces is None:
            return jnp.zeros((*shape, 1), jnp.int32), jnp.ones((*shape, 1))
        return self.which[pieces], self.value[pieces]

    def baseline(self, levels: Array, part: Segments) -> Array:
        """At each slot, or 1 where it is not scored."""
        target, (index, value) = part.slots.target, self.at(part.pieces, part.slots.target.shape)
        rates = (jnp.pad(levels, ((0, 1), (0, 0)))[target[:, None], index] * value).sum(axis=1)
        return jnp.where(target < len(levels), rates, 1.0)


def segments_of(events: Events, timeline: Timeline, slots: Slots, readers: Ints) -> Segments:
    """`slots` and `readers` are from `lay_out`."""
    if timeline.columns == 1:
        return Segments(slots, None, None)
    bounds = events.windows.bounds
    windows = np.repeat(np.arange(bounds.size - 1), np.diff(bounds))
    pieces: Any = timeline.pieces_of(windows, events.times).astype(np.int32)[readers]
    return Segments(slots, pieces, None)
