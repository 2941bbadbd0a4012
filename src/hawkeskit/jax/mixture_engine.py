"""The sums of `hawkeskit.loops` in JAX under any kernel, dense and of low rank."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hawkeskit.arrays import Floats, Ints, stable_order
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.engines.engine import Engine, TargetSums
from hawkeskit.jax.erlang import Listed, Steps, segment_length, states_before
from hawkeskit.loops.linear.dense import DenseTask
from hawkeskit.loops.linear.filtered import FilterTask
from hawkeskit.loops.linear.lowrank import Factors, FactorSums
from hawkeskit.loops.linear.sums import Reading, Sums
from hawkeskit.loops.stream import Stream, between_instants

_TILE = 64


def _make_up(reading: Reading, n_rates: int) -> tuple[Ints, Floats]:
    """For each branching: the places of the densities that a unit of it adds, and how much."""
    if reading.blend.size:
        places = np.arange(reading.places.size * n_rates).reshape(-1, n_rates)
        return places, np.broadcast_to(reading.blend, places.shape)
    if reading.mix.size:
        terms, sources = np.divmod(
            np.arange(reading.places.size), reading.places.size // len(reading.mix)
        )
        mix = reading.mix[terms]
        return mix[..., 0].astype(int) + n_rates * sources[:, None], mix[..., 1]
    return reading.places[:, None], np.ones((reading.places.size, 1))


def _grams(rows: Array, owners: Array, count: int) -> Array:
    """Each owner's sum of outer products. Its rows fill tiles, each of which is one product."""
    order = jnp.argsort(owners)
    sizes = jnp.bincount(owners, length=count + 1)
    tiles = -(-sizes // _TILE)
    skipped = _TILE * (jnp.cumsum(tiles) - tiles) - (jnp.cumsum(sizes) - sizes)
    total = len(rows) // _TILE + count + 1
    places = jnp.arange(len(rows)) + skipped[owners[order]]
    tiled = jnp.zeros((total * _TILE, rows.shape[1])).at[places].set(rows[order])
    tiled = tiled.reshape(total, _TILE, -1)
    holders = jnp.repeat(jnp.arange(count + 1), tiles, total_repeat_length=total)
    return jax.ops.segment_sum(jnp.einsum("tna,tnb->tab", tiled, tiled), holders, count)


@partial(jax.jit, static_argnames="moments")
def _dense_segment(
    events: Listed,
    steps: Steps,
    carry: Array,
    lanes: Array,
    moments: tuple[int, ...],
    reading: tuple[Any, ...],
    chosen: Array | None,
) -> tuple[Array, ...]:
    """`chosen[b]` picks the columns of target b's Gram matrix from its branchings, the shape
    parameters and a zero."""
    first, levels, weights, places, amounts = reading
    count, size = len(levels), len(events.types)
    own = (lanes[1] == events.types[:, None]) * events.weights[:, None]
    parts = []
    for power, before in enumerate(jnp.split(carry, np.cumsum(moments)[:-1])):
        fed = (
            jnp.zeros((size, *before.shape))
            .at[:, 0]
            .set(own * events.sensitivities[:, None] ** power)
        )
        parts.append(states_before(before, fed, lanes[0], steps.delays))
    states = jnp.concatenate(parts, axis=1)[steps.firsts]
    b = events.types - first
    scored = events.scored & (b >= 0) & (b < count)
    b = jnp.where(scored, b, count)
    baseline = (
        jnp.zeros((size, levels.shape[1]))
        .at[jnp.arange(size)[:, None], events.which]
        .add(events.value)
    )
    read = jnp.einsum("nhml,nml->nh", weights[b], states)
    intensity = jnp.where(scored, read[:, 0] + (baseline * levels[b]).sum(axis=1), 1.0)
    inverse = scored[:, None] / intensity[:, None]
    densities = states * lanes[0] * inverse[:, None]
    sums = [
        jax.ops.segment_sum(part, b, count)
        for part in (jnp.log(intensity), baseline * inverse, densities)
    ]
    if chosen is None:
        return *sums, jnp.empty((count, 0, 0))
    terms = (densities.reshape(size, -1)[:, places] * amounts).sum(axis=2)
    every = jnp.hstack([terms, read[:, 1:] * inverse, jnp.zeros((size, 1))])
    rows = jnp.hstack([baseline * inverse, jnp.take_along_axis(every, chosen[b], axis=1)])
    return *sums, _grams(rows, b, count)


def _felt(steps: Steps, amounts: Array, maps: Array, rates: Array) -> Array:
    """What each event feels of each factor, if events feed these amounts: (events, terms,
    factors)."""
    size, rows = len(amounts), maps.shape[1]
    length = segment_length(size, 8 * amounts.shape[2] * maps[0].size)

    def in_segments(array: Any) -> Array:
        whole = jnp.pad(array, [(0, -size % length)] + [(0, 0)] * (array.ndim - 1))
        return whole.reshape(-1, length, *array.shape[1:])

    @jax.checkpoint
    def add(carry: Array, segment: tuple[Array, Array]) -> tuple[Array, Array]:
        fed = jnp.einsum("npr,pmx->nrmx", segment[1], maps[:, ::-1] * rates)
        states = states_before(carry, fed, rates, segment[0])
        return states[-1] + fed[-1], states[:, :, -1].sum(axis=2)

    start = jnp.zeros((amounts.shape[2], rows, len(rates)))
    _, felt = jax.lax.scan(add, start, (in_segments(steps.delays), in_segments(amounts)))
    return felt.reshape(-1, amounts.shape[2])[steps.firsts]


@jax.jit
def _filter_pass(
    factors: Factors, maps: Array, rates: Array, events: Listed, steps: Steps, by_type: Any
) -> Any:
    """`by_type` has the events' order by type and the steps in that, if there is a diagonal."""

    def logs(factors: Any, nudges: Array) -> Array:
        levels, u, v, diagonal = factors
        kernel = maps[0] + jnp.tensordot(nudges[:-1], maps[1:], 1)
        weights = (events.weights * (1 + nudges[-1] * events.sensitivities))[:, None, None]
        felt = _felt(steps, weights * v[events.types], kernel, rates)
        intensity = (levels[events.types[:, None], events.which] * events.value).sum(axis=1)
        intensity += (u[events.types] * felt).sum(axis=1)
        if by_type is not None:
            order, own = by_type
            amounts = (weights * diagonal[events.types][:, :, None])[order]
            intensity = intensity.at[order].add(_felt(own, amounts, kernel, rates)[:, 0])
        return jnp.log(jnp.where(events.scored, intensity, 1.0)).sum()

    return jax.value_and_grad(logs, (0, 1))(factors, jnp.zeros(len(maps)))


class MixtureEngine(Engine):
    """For one piece, under any weights. What it last laid out stays on the device."""

    def __init__(self) -> None:
        self._latest: tuple[Stream | None, Any, Any] = None, None, None

    def _resident(self, piece: PieceArrays, lay_out: Any, setting: Any) -> Any:
        stream, before, laid_out = self._latest
        if stream is not piece.stream or before != setting:
            laid_out = lay_out(piece.stream, Listed.of(piece.stream, piece.timeline), setting)
            self._latest = piece.stream, setting, laid_out
        return laid_out

    def dense(self, task: DenseTask, piece: PieceArrays) -> TargetSums:
        if task.shares.size or not task.gradient:  # small work, which is not worth a compilation
            return super().dense(task, piece)
        with jax.enable_x64():
            return TargetSums(list(self._dense(task, piece)), piece.exposure(task.bank))

    def _dense(self, task: DenseTask, piece: PieceArrays) -> Iterator[tuple[range, Sums]]:
        bank, reading = task.bank, task.weighed.reading
        length = segment_length(piece.stream.times.size, reading.weights[0].size)
        edges, segments = self._resident(piece, _in_segments, length)
        levels = reading.theta[:, : piece.timeline.columns]
        known = jax.device_put(
            (reading.first, levels, reading.weights, *_make_up(reading, bank.n_rates))
        )
        chosen = _chosen(task)
        total: Any = (0.0,) * 4
        for (events, steps), carry in zip(segments, piece.carries(bank, edges), strict=True):
            sums = _dense_segment(events, steps, carry, bank.lanes, bank.moments, known, chosen)
            total = jax.tree.map(jnp.add, total, sums)
        yield range(len(levels)), Sums(*map(np.array, total))

    def filters(self, task: FilterTask, piece: PieceArrays) -> tuple[FactorSums, Floats]:
        factors = Factors.of(task.theta, piece.timeline.columns, task.maps.shape[1])
        with jax.enable_x64():
            laid_out = self._resident(piece, _whole, task.diagonal)
            found = _filter_pass(factors, task.maps, task.rates[0], *laid_out)
            logs, (level, slopes) = jax.device_get(found)
        return FactorSums(float(logs), level.joined(), np.array(slopes)), piece.exposure(task.bank)


def _chosen(task: DenseTask) -> Ints | None:
    """As `_dense_segment` takes them, in one of few widths."""
    if task.columns is None:
        return None
    size, shape_params = task.reading.places.size, len(task.reading.spans) - 1
    width = min(-(-int(task.columns.width.max()) // _TILE) * _TILE, size) + shape_params
    chosen = np.full((len(task.columns.width), width), size + shape_params)
    for row, own, count in zip(chosen, *task.columns[:2], strict=True):
        row[: count + shape_params] = np.append(own[:count], size + np.arange(shape_params))
    return chosen


def _in_segments(stream: Stream, events: Listed, length: int) -> tuple[Ints, list[Any]]:
    """Edges that split no tie, and what lies between them, padded to one length."""
    size = stream.times.size
    edges = between_instants(stream, np.append(np.arange(0, size, length), size))
    longest = -(-int(np.diff(edges).max()) // _TILE) * _TILE
    segments = []
    for rows in (slice(*pair) for pair in pairwise(edges)):
        steps = Steps.of(stream.times[rows], events.heads[rows])
        steps.delays[0] = 0.0  # the carry is at the first event
        own = jax.tree.map(itemgetter(rows), events), steps
        segments.append(jax.device_put(jax.tree.map(partial(_lengthened, longest), own)))
    return edges, segments


def _lengthened(length: int, column: Any) -> Any:
    return np.pad(column, [(0, length - len(column))] + [(0, 0)] * (column.ndim - 1))


def _whole(stream: Stream, events: Listed, diagonal: bool) -> Any:
    by_type = None
    if diagonal:
        order = stable_order(events.types, int(events.types.max()) + 1)
        runs = events.types[order] * np.int64(stream.starts.size) + events.heads[order]
        by_type = order, Steps.of(stream.times[order], runs)
    return jax.device_put((events, Steps.of(stream.times, events.heads), by_type))
