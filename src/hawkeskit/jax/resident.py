"""A fit's events, which stay on the device while their weights change."""

import jax
import jax.numpy as jnp

from hawkeskit.arrays import Ints
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.jax.segments import Columns, Segments, segments_of
from hawkeskit.jax.slots import lay_out
from hawkeskit.loops.stream import Stream


class DeviceEvents:
    def __init__(self, piece: PieceArrays, rank: int | None) -> None:
        slots, self.readers, self._givers = lay_out(piece.events, rank, None)
        self.targets: Ints = slots.target
        self.columns = Columns.of(piece.timeline)
        self._given = piece.stream.weights
        self._plain = jax.device_put(segments_of(piece.events, piece.timeline, slots, self.readers))
        self._latest = piece.stream, self._plain

    def segments(self, stream: Stream) -> Segments:
        """With this stream's weights and sensitivities."""
        if stream.weights is self._given:
            return self._plain
        if stream is not self._latest[0]:
            weight, moving = jnp.asarray(stream.weights[self._givers]), stream.sensitivities
            sensitivities = jnp.asarray(moving[self._givers]) if moving.size else None
            slots = self._plain.slots._replace(weight=weight)
            self._latest = stream, Segments(slots, self._plain.pieces, sensitivities)
        return self._latest[1]
