"""Events laid out for JAX: equal segments, so that memory is bounded and shapes are fixed."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hawkeskit.arrays import Ints, whole
from hawkeskit.data.events import Events
from hawkeskit.jax.recurrence import FAR

BLOCK = 8
_PADDING = 128


class Slots(NamedTuple):
    """The steps of the recursion. A slot reads the state for its `target`, then adds its `source`.

    An event is one slot. Tied events take more, all their reads before any of their additions,
    so the scan knows nothing of ties and can be cut anywhere. The number of types stands for
    no target or no source. A segment ends in blank slots at the time of the next one's first.

    Shapes are (segments, BLOCK, blocks): slot `BLOCK * m + b` is at `[b, m]`.
    """

    time: Array
    run: Array | None
    source: Array
    target: Array
    weight: Array | None

    def delay(self, earlier: Any, later: Any) -> Array:
        """The time between slots of one segment, given as indices."""
        delay = self.time[later] - self.time[earlier]
        if self.run is None:
            return delay
        return jnp.where(self.run[later] == self.run[earlier], delay, FAR)

    def in_order(self) -> Slots:
        """One segment's arrays, flat and in order of time."""
        return jax.tree.map(lambda column: column.T.ravel(), self)


def _slot_events(events: Events) -> tuple[Ints, Ints]:
    """The event that each slot reads for and the one that it adds, or -1."""
    index = np.arange(events.times.size)
    opens = np.ones(index.size + 1, bool)
    opens[1:-1] = events.times[1:] != events.times[:-1]
    opens[events.bounds] = True
    if opens.all():
        return index, index
    sizes = np.diff(np.flatnonzero(opens))
    adds = index + np.repeat(np.cumsum(sizes - 1), sizes)
    readers, givers = np.full((2, adds[-1] + 1), -1)
    readers[adds - np.repeat(sizes - 1, sizes)], givers[adds] = index, index
    return readers, givers


def lay_out(events: Events, rank: int | None, segment: int | None) -> tuple[Any, Ints, Ints]:
    """`Slots` of NumPy arrays, and the events that each slot reads for and adds, or -1."""
    n_types = events.n_types
    if segment is None:
        room = 1 << (20 if jax.default_backend() == "cpu" else 27)
        segment = max(room // (max(rank, 8) if rank else max(64, n_types // 10)), 64 * n_types)
    readers, givers = _slot_events(events)
    pieces = max(1, round(readers.size / whole("segment", segment)))
    share = -(-readers.size // pieces)
    length = -(-(share + BLOCK) // _PADDING) * _PADDING

    def shaped(column: Any, blank: Any = None) -> Any:
        """With no `blank`, a segment is padded with the next one's first value."""
        out = np.empty((pieces, length), column.dtype)
        for s in range(pieces):
            part, after = column[s * share :][:share], min((s + 1) * share, column.size - 1)
            out[s, : part.size] = part
            out[s, part.size :] = column[after] if blank is None else blank
        return np.ascontiguousarray(out.reshape(pieces, -1, BLOCK).swapaxes(1, 2))

    plain = readers is givers
    at, adding, reading = (
        (slice(None),) * 3 if plain else (np.maximum(readers, givers), givers, readers)
    )
    blank = np.int32(n_types)
    scored = np.full(events.times.size, blank)
    scored[events.scored()] = events.types[events.scored()]
    slots = Slots(
        shaped(events.times[at]),
        # As floats: comparing these as int32 has crashed XLA's compiler for AVX-512.
        shaped(events.sequences[at].astype(np.float64)) if events.n_sequences > 1 else None,
        shaped(np.where(givers < 0, blank, events.types[adding]), blank).view(np.uint32),
        shaped(np.where(readers < 0, blank, scored[reading]), blank).view(np.uint32),
        None if events.weights is None else shaped(events.weights[adding]),
    )
    return slots, shaped(readers.astype(np.int32), -1), shaped(givers.astype(np.int32), -1)
