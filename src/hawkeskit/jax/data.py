"""All that the pure functions read of the events."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hawkeskit.arrays import Floats, Ints, stable_order, whole
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.jax.recurrence import FAR, foldings, require_float64
from hawkeskit.jax.segments import Columns, segments_of
from hawkeskit.jax.slots import Slots, lay_out
from hawkeskit.jax.tiles import Tiles, tile, tiles_for
from hawkeskit.loops.timeline import Timeline, steady
from hawkeskit.model import Hawkes
from hawkeskit.ties.settle import TieRule, settle_ties
from hawkeskit.work import job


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


class Intervals(NamedTuple):
    """For a link's integral: the time from each slot to its window's start, and from there to the
    next slot or the window's end. `idle` is the time in windows before any event."""

    unseen: Array
    seen: Array
    idle: Array


class Sensitivities(NamedTuple):
    """The derivative of each log weight in the marks' exponent: by slot, as the `Tails` have the
    events, and as `OwnPast` has them."""

    slots: Array
    tails: Array
    own: Array | None


class Data(NamedTuple):
    """A pytree of events, from `prepare`. `sources` is None where it would equal `targets`.

    `pieces` and `columns` place each slot in the baseline, whose levels have these `costs`.
    `scored` is the slot of each scored event, counted in order of time.
    """

    slots: Slots
    targets: Tiles
    sources: Tiles | None
    tails: Tails
    own: OwnPast | None
    intervals: Intervals | None
    pieces: Array | None
    columns: Columns
    costs: Array
    sensitivities: Sensitivities | None
    scored: Array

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


def _tails(events: Events, sensitivities: Floats | None) -> tuple[Tails, Array | None]:
    blanked = np.append(events.types, np.int32(events.n_types))
    places, types = tile(blanked[None], events.n_types, 512)
    start, end = _window(events)

    def tiled(values: Any) -> Any:
        return None if values is None else jnp.asarray(np.append(values, 0.0)[places[0]])

    unseen = np.maximum(start - events.times, 0.0) if events.n_history else None
    seen = end - np.maximum(events.times, start)
    tails = Tails(jnp.asarray(types[0]), tiled(events.weights), tiled(unseen), tiled(seen))
    return tails, tiled(sensitivities)


def own_past(events: Events, readers: Ints) -> OwnPast:
    order = stable_order(events.types, events.n_types)
    apart = (np.diff(events.types[order]) != 0) | (np.diff(events.sequences[order]) != 0)
    gap = np.append(np.where(apart, FAR, np.diff(events.times[order])), FAR)
    place = np.empty(order.size, np.int32)
    place[order] = np.maximum.accumulate(np.where(np.roll(gap, 1) > 0, np.arange(order.size), 0))
    weight = np.ones(order.size) if events.weights is None else events.weights[order]
    return OwnPast(*map(jnp.asarray, (gap, weight, place[readers])))


def _intervals(events: Events, givers: Ints) -> Intervals:
    times, (start, end), filled = events.times, _window(events), np.diff(events.bounds) > 0
    following = np.append(times[1:], np.inf)
    following[events.bounds[1:][filled] - 1] = np.inf
    seen = np.maximum(np.minimum(following, end) - np.maximum(times, start), 0.0)
    firsts = np.where(filled, times[np.minimum(events.bounds[:-1], times.size - 1)], events.ends)
    columns = (np.append(column, 0.0)[givers] for column in (np.maximum(start - times, 0.0), seen))
    return Intervals(*map(jnp.asarray, (*columns, np.maximum(firsts - events.starts, 0.0).sum())))


def prepare(
    events: Events,
    rank: int | None = None,
    *,
    like: Hawkes | None = None,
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
    so that both have the same optimum. The order of types, the baseline's parts and the marks' rule
    and reference are those of the model `like`, if one is given.
    """
    require_float64()
    if events.gaps.size:
        raise InputError("The pure JAX functions do not take gaps. Use fit(engine='jax').")
    with job():
        own = events if like is None else like.matched(events)
        settled = settle_ties(own, ties, tick, whole("seed", seed, least=0)).events
    if like is None:
        return lay_out_data(settled, rank, diagonal, links, segment)
    marks, sensitivities = like.marks, None
    if marks is not None and marks.rule == "weight":
        settled = like.process.weighed(settled)
    elif marks is not None:
        sensitivities = marks.centred(marks.marks_of(settled), settled.types)
    timeline = like.process.schedule.timeline(settled)
    return lay_out_data(
        settled, rank or like.rank, diagonal, links, segment, timeline, sensitivities
    )


def lay_out_data(
    events: Events,
    rank: int | None,
    diagonal: bool,
    links: bool,
    segment: int | None,
    timeline: Timeline | None = None,
    sensitivities: Floats | None = None,
) -> Data:
    timeline = timeline or steady(events.windows.starts, events.windows.ends)
    if not events.times.size:  # one weightless event of history stands in
        bounds = np.minimum(np.arange(events.bounds.size), 1)
        one = {"times": events.starts[:1] - 1 - abs(events.start), "types": np.zeros(1, np.int32)}
        events = events.replaced(None, **one, weights=np.zeros(1), bounds=bounds)
        sensitivities = None if sensitivities is None else np.zeros(1)
    slots, readers, givers = lay_out(events, rank, segment)
    alike = np.array_equal(slots.target, slots.source)
    tails, in_tails = _tails(events, sensitivities)
    by_exponent: Any = None
    if sensitivities is not None and in_tails is not None:
        own = sensitivities[stable_order(events.types, events.n_types)] if diagonal else None
        by_exponent = jax.device_put((sensitivities[givers], in_tails, own))
    scored = np.flatnonzero(slots.target.swapaxes(1, 2) < events.n_types)
    return Data(
        jax.device_put(slots),
        tiles_for(slots.target, events.n_types),
        None if alike else tiles_for(slots.source, events.n_types),
        tails,
        own_past(events, readers) if diagonal else None,
        _intervals(events, givers) if links else None,
        jax.device_put(segments_of(events, timeline, slots, readers).pieces),
        Columns.of(timeline),
        jnp.asarray(timeline.costs()),
        by_exponent and Sensitivities(*by_exponent),
        jnp.asarray(scored, jnp.uint32),
    )
