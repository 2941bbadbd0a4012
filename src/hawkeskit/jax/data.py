"""Events laid out for JAX: equal segments, so that memory is bounded and shapes are fixed."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hawkeskit.arrays import Ints, whole
from hawkeskit.data.events import Events
from hawkeskit.jax.recurrence import FAR, affine_scan, foldings, require_float64

PADDING = 128


class Tiles(NamedTuple):
    """A segment's events in rows of one type each, so that sums by type need no atomic adds.

    Spare places point at the segment's last, padding, event. `last[j]` is type j's last row.
    """

    events: Array
    types: Array
    last: Array


class Segments(NamedTuple):
    """Arrays of shape (segments, length), or None where the events have no use for one.

    Padding has the time of the next real event. Its `source` is the number of types, as is the
    `target` of padding and of history. `first` and `last` bound each event's instant.
    """

    time: Array
    run: Array | None
    source: Array
    target: Array
    weight: Array | None
    first: Array | None
    last: Array | None
    tiles: Tiles

    def delay(self, earlier: Any, later: Any) -> Array:
        """The time between events of one segment, given as indices."""
        delay = self.time[later] - self.time[earlier]
        return (
            delay
            if self.run is None
            else jnp.where(self.run[later] == self.run[earlier], delay, FAR)
        )


class Tails(NamedTuple):
    """For the integral, in the places of the tiles: each event's weight, the time from it to the
    window's start (None with no history), and the time for which it then excites."""

    weight: Array | None
    unseen: Array | None
    seen: Array


class OwnPast(NamedTuple):
    """The events in order of type, for self-excitation. `place` is each one's instant there."""

    gap: Array
    weight: Array
    place: Array


class Data(NamedTuple):
    """A pytree of events, from `prepare`."""

    segments: Segments
    tails: Tails
    own: OwnPast | None
    duration: Array

    @property
    def n_types(self) -> int:
        return self.segments.tiles.last.shape[-1]


def sum_by_type(tiles: Tiles, by_tile: Array) -> Array:
    """Add up rows of shape (tiles, columns) for each type, in a fixed order."""
    same = (tiles.types == jnp.roll(tiles.types, 1)).at[0].set(False).astype(float)
    before, _ = affine_scan(same, by_tile, jnp.zeros(by_tile.shape[1]))
    totals = same[:, None] * before + by_tile
    return jnp.where(tiles.last[:, None] >= 0, totals[tiles.last], 0.0)


def exposure(data: Data, decay: Array) -> Array:
    """The kernel's mass inside the windows, summed over the events of each type."""
    weight, unseen, seen = data.tails
    mass = -jnp.expm1(-foldings(decay, seen))
    mass = mass if unseen is None else mass * jnp.exp(-foldings(decay, unseen))
    mass = mass if weight is None else mass * weight
    by_tile = mass.sum(axis=2, keepdims=True)
    return jax.vmap(sum_by_type)(data.segments.tiles, by_tile).sum(axis=0)[:, 0]


def _tile(types: Ints, n_types: int, size: int, count: int, spare: int) -> tuple[Ints, Ints, Ints]:
    order = np.argsort(types.astype(np.uint16) if n_types < 2**16 else types, kind="stable")
    sizes = np.bincount(types, minlength=n_types)
    rows = -(-sizes // size)
    ends = np.cumsum(rows)
    shift = (ends - rows) * size - (np.cumsum(sizes) - sizes)
    events = np.full(count * size, spare, np.int32)
    events[np.arange(types.size) + np.repeat(shift, sizes)] = order
    owners = np.full(count, n_types, np.int32)
    owners[: ends[-1]] = np.repeat(np.arange(n_types), rows)
    return events.reshape(count, size), owners, np.where(rows > 0, ends - 1, -1).astype(np.int32)


def _own_past(events: Events, index: Ints) -> OwnPast:
    order = np.argsort(events.types, kind="stable")
    apart = (np.diff(events.types[order]) != 0) | (np.diff(events.sequences[order]) != 0)
    gap = np.append(np.where(apart, FAR, np.diff(events.times[order])), FAR)
    place = np.empty(order.size, np.int32)
    place[order] = np.maximum.accumulate(np.where(np.roll(gap, 1) > 0, np.arange(order.size), 0))
    weight = np.ones(order.size) if events.weights is None else events.weights[order]
    return OwnPast(*map(jnp.asarray, (gap, weight, place[index])))


def prepare(
    events: Events, rank: int | None = None, *, diagonal: bool = True, segment: int | None = None
) -> Data:
    """Lay events out for `log_likelihood`, on JAX's default device.

    Working memory is that of one segment of events. Its length suits a model of this `rank`
    (by default a dense one) unless `segment` gives it. Leave out `diagonal` if a low-rank
    model will have none, to save a sort.
    """
    require_float64()
    n_types = events.n_types
    if not events.times.size:  # one weightless event of history stands in
        bounds = np.minimum(np.arange(events.bounds.size), 1)
        one = {"times": events.starts[:1] - 1 - abs(events.start), "types": np.zeros(1, np.int32)}
        events = events.replaced(**one, weights=np.zeros(1), bounds=bounds)
    if segment is None:
        room = 1 << (20 if jax.default_backend() == "cpu" else 27)
        segment = room // (max(rank, 8) if rank else max(64, n_types // 16))
        segment = max(segment, 16 * n_types)
    times, total = events.times, events.times.size
    opens = np.ones(total + 1, bool)
    opens[1:-1] = times[1:] != times[:-1]
    opens[events.bounds] = True
    tied, pieces = not opens.all(), max(1, round(total / whole("segment", segment)))
    edges = np.arange(pieces + 1) * total // pieces
    if tied:
        firsts = np.maximum.accumulate(np.where(opens, np.arange(total + 1), 0))
        lasts = (
            np.minimum.accumulate(np.where(opens, np.arange(total + 1), total)[::-1])[::-1][1:] - 1
        )
        edges = np.unique(firsts[edges])
    length = (int(np.diff(edges).max()) // PADDING + 1) * PADDING
    places = np.arange(length, dtype=np.int32)
    real = places < np.diff(edges)[:, None]
    index = np.minimum(edges[:-1, None] + places, np.minimum(edges[1:], total - 1)[:, None])
    time = times[index]
    run = events.sequences[index] if events.n_sequences > 1 else None
    start, end = (edge[0 if run is None else run] for edge in (events.starts, events.ends))
    source = np.where(real, events.types[index], np.int32(n_types))
    history = time < start
    weight = None if events.weights is None else events.weights[index]
    instants = [
        np.where(real, bound[index] - edges[:-1, None], places).astype(np.int32)
        for bound in ((firsts, lasts) if tied else ())
    ] or [None, None]

    size = 1 << int(np.clip(np.log2(max(length / n_types, 1) / 4), 0, 9))
    parts = [events.types[low:high] for low, high in zip(edges[:-1], edges[1:], strict=True)]
    count = max(int((-(-np.bincount(part) // size)).sum()) for part in parts)
    tiled = [_tile(part, n_types, size, count, length - 1) for part in parts]
    tiles: Any = Tiles(*(np.stack(column) for column in zip(*tiled, strict=True)))

    def in_tiles(values: Any) -> Any:
        return np.stack([row[at] for row, at in zip(values, tiles.events, strict=True)])

    tails = Tails(
        None if weight is None else in_tiles(weight),
        in_tiles(np.maximum(start - time, 0.0)) if history.any() else None,
        in_tiles(np.where(real, end - np.maximum(time, start), 0.0)),
    )
    target = np.where(history, np.int32(n_types), source)
    columns: Any = (time, run, source, target, weight, *instants, tiles)
    own = _own_past(events, index) if rank and diagonal else None
    return jax.device_put(Data(Segments(*columns), tails, own, jnp.asarray(events.duration)))
