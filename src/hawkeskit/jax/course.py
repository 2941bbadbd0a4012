"""Events on the device with all that a fit adds to them: a changing baseline, and marks."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hawkeskit.arrays import Ints
from hawkeskit.engines.passes import Passes
from hawkeskit.jax.data import Slots, lay_out


class Segments(NamedTuple):
    """The slots, with each one's piece of the timeline and its tilt, where there are any."""

    slots: Slots
    pieces: Array | None
    tilts: Array | None

    def in_order(self) -> "Segments":
        return jax.tree.map(lambda column: column.T.ravel(), self)


class Columns(NamedTuple):
    """Of a `Timeline`."""

    which: Array
    value: Array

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


class Course:
    def __init__(self, passes: Passes, rank: int | None) -> None:
        stream, timeline = passes.stream, passes.timeline
        pieces: Any = None
        slots, self.readers, self._givers = lay_out(passes.events, rank, None)
        self.targets: Ints = slots.target
        if timeline.columns > 1:
            windows = np.repeat(np.arange(stream.starts.size), np.diff(stream.bounds))
            pieces = timeline.pieces_of(windows, stream.times).astype(np.int32)[self.readers]
        self._segments = jax.device_put(Segments(slots, pieces, None))
        self.columns = Columns(jnp.asarray(timeline.which), jnp.asarray(timeline.value))
        self._weights: Any = passes.events.weights

    def segments(self, passes: Passes) -> Segments:
        """With the weights and tilts that the events have now."""
        _, _, weights, tilts, *_ = passes.stream
        if weights.size and weights is not self._weights:
            slots = self._segments.slots._replace(weight=jnp.asarray(weights[self._givers]))
            leaning = jnp.asarray(tilts[self._givers]) if tilts.size else None
            self._segments, self._weights = Segments(slots, self._segments.pieces, leaning), weights
        return self._segments
