"""Events laid out for JAX: equal segments, so that memory is bounded and shapes are fixed."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hawkeskit.arrays import Ints, whole
from hawkeskit.data.events import Events
from hawkeskit.data.labels import stable_order
from hawkeskit.errors import InputError
from hawkeskit.jax.recurrence import FAR, foldings, require_float64
from hawkeskit.jax.tiles import Tiles, tile, tiles_for
from hawkeskit.ties.settle import TieRule, settle_ties
from hawkeskit.work import job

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

    def in_order(self) -> "Slots":
        """One segment's arrays, flat and in order of time."""
        return jax.tree.map(lambda column: column.T.ravel(), self)


class Tails(NamedTuple):
    """For the integral, in tiles of these types: each event's weight, the time from it to its
    window's start (None with no history), and the time for which it then excites."""

    types: Array
    weight: Array | None
    unseen: Array | None
    seen: Array


class OwnPast(NamedTuple):
    """The events in order of type, for self-excitation. `place` is each slot's instant there."""

    gap: Array
    weight: Array
    place: Array


class Gaps(NamedTuple):
    """For a link's integral: the time from each slot to its window's start, and from there to the
    next slot or the window's end. `idle` is the time in windows before any event."""

    unseen: Array
    seen: Array
    idle: Array


class Data(NamedTuple):
    """A pytree of events, from `prepare`. `sources` is None where it would equal `targets`."""

    slots: Slots
    targets: Tiles
    sources: Tiles | None
    tails: Tails
    own: OwnPast | None
    gaps: Gaps | None
    duration: Array

    @property
    def n_types(self) -> int:
        return self.targets.merges[-1].shape[1] - 1


def triggered(tails: Tails, decay: Array, offspring: Array) -> Array:
    """The integral of all excitation, given each type's mean number of children."""
    types, weight, unseen, seen = tails
    mass = -jnp.expm1(-foldings(decay, seen))
    mass = mass if unseen is None else mass * jnp.exp(-foldings(decay, unseen))
    mass = mass if weight is None else mass * weight
    return mass.sum(axis=1) @ jnp.append(offspring, 0.0)[types]


def _window(events: Events) -> tuple[Any, Any]:
    """Each event's start and end."""
    run = events.sequences if events.n_sequences > 1 else 0
    return events.starts[run], events.ends[run]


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


def _tails(events: Events) -> Tails:
    places, types = tile(
        np.append(events.types, np.int32(events.n_types))[None], events.n_types, 512
    )
    start, end = _window(events)

    def tiled(values: Any) -> Array:
        return jnp.asarray(np.append(values, 0.0)[places[0]])

    return Tails(
        jnp.asarray(types[0]),
        None if events.weights is None else tiled(events.weights),
        tiled(np.maximum(start - events.times, 0.0)) if len(events) < events.times.size else None,
        tiled(end - np.maximum(events.times, start)),
    )


def own_past(events: Events, readers: Ints) -> OwnPast:
    order = stable_order(events.types, events.n_types)
    apart = (np.diff(events.types[order]) != 0) | (np.diff(events.sequences[order]) != 0)
    gap = np.append(np.where(apart, FAR, np.diff(events.times[order])), FAR)
    place = np.empty(order.size, np.int32)
    place[order] = np.maximum.accumulate(np.where(np.roll(gap, 1) > 0, np.arange(order.size), 0))
    weight = np.ones(order.size) if events.weights is None else events.weights[order]
    return OwnPast(*map(jnp.asarray, (gap, weight, place[readers])))


def _gaps(events: Events, givers: Ints) -> Gaps:
    times, (start, end), filled = events.times, _window(events), np.diff(events.bounds) > 0
    following = np.append(times[1:], np.inf)
    following[events.bounds[1:][filled] - 1] = np.inf
    seen = np.maximum(np.minimum(following, end) - np.maximum(times, start), 0.0)
    firsts = np.where(filled, times[np.minimum(events.bounds[:-1], times.size - 1)], events.ends)
    columns = (np.append(column, 0.0)[givers] for column in (np.maximum(start - times, 0.0), seen))
    return Gaps(*map(jnp.asarray, (*columns, np.maximum(firsts - events.starts, 0.0).sum())))


def prepare(
    events: Events,
    rank: int | None = None,
    *,
    diagonal: bool = True,
    links: bool = True,
    segment: int | None = None,
    ties: TieRule = "auto",
    tick: Any = None,
    seed: int = 0,
) -> Data:
    """Lay events out for `log_likelihood`, on JAX's default device.

    Working memory is that of one segment of events. Its length suits a model of this `rank`
    (by default a dense one) unless `segment` gives it. Turning `diagonal` or `links` off
    saves time and memory, for models that have none. `ties`, `tick` and `seed` are as for `fit`,
    so that both have the same optimum.
    """
    require_float64()
    if events.gaps.size:
        raise InputError("The pure JAX functions do not take gaps. Use fit(engine='jax').")
    with job():
        settled, _ = settle_ties(events, ties, tick, whole("seed", seed, least=0))
    return lay_out_data(settled, rank, diagonal, links, segment)


def lay_out_data(
    events: Events, rank: int | None, diagonal: bool, links: bool, segment: int | None
) -> Data:
    if not events.times.size:  # one weightless event of history stands in
        bounds = np.minimum(np.arange(events.bounds.size), 1)
        one = {"times": events.starts[:1] - 1 - abs(events.start), "types": np.zeros(1, np.int32)}
        events = events.replaced(None, **one, weights=np.zeros(1), bounds=bounds)
    slots, readers, givers = lay_out(events, rank, segment)
    targets = tiles_for(slots.target, events.n_types)
    alike = np.array_equal(slots.target, slots.source)
    return Data(
        jax.device_put(slots),
        targets,
        None if alike else tiles_for(slots.source, events.n_types),
        _tails(events),
        own_past(events, readers) if diagonal else None,
        _gaps(events, givers) if links else None,
        jnp.asarray(events.duration),
    )
