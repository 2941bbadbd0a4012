"""The dense sums of `hawkeskit.loops` in JAX, for the same solver."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import factorial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.engines.engine import Engine, TargetSums
from hawkeskit.families.lowrank.objective import Structure
from hawkeskit.jax.dense import Past
from hawkeskit.jax.factor_engine import FactorEngine
from hawkeskit.jax.mixture_engine import MixtureEngine
from hawkeskit.jax.resident import DeviceEvents
from hawkeskit.jax.segments import Columns, Segments
from hawkeskit.jax.tiles import tile
from hawkeskit.loops.linear.dense import DenseTask
from hawkeskit.loops.linear.sums import Sums
from hawkeskit.parts.kernels.delay import Delay


class _Model(NamedTuple):
    """`branching` has a matrix for each of the `decays`."""

    levels: Array
    branching: Array
    decays: Array


@partial(jax.jit, static_argnames="moments")
def _gradient_pass(
    model: _Model, segments: Segments, columns: Columns, moments: tuple[int, ...]
) -> Any:
    """Sums by target; and each segment's carries, 1 / intensity and slopes of log intensity."""
    count = len(model.levels)
    scales = len(model.decays)
    firsts = np.cumsum([0, *moments])

    def add(before: Any, segment: Segments) -> tuple[Any, tuple[Array, ...]]:
        carries, logs, base, level = before
        part = segment.in_order()
        slots = segment.slots
        pasts = []
        rates = columns.baseline(model.levels, part)
        slopes = []
        leaning: Any = 0.0
        for p, decay in enumerate(model.decays):
            for c in range(len(moments)):
                weight = slots.weight * segment.sensitivities**c if c else slots.weight  # type: ignore[operator]
                pasts.append(
                    Past(
                        slots._replace(weight=weight), decay, carries[p, firsts[c] : firsts[c + 1]]
                    )
                )
            excited, *delayed = pasts[p * len(moments)].excitation(
                model.branching[p], min(moments[0], 2)
            )
            rates += decay * excited
            slopes += [decay * (excited - late) for late in delayed]
            if len(moments) > 1:
                leaning += decay * pasts[p * len(moments) + 1].excitation(model.branching[p], 1)[0]
        inverse = jnp.where(part.slots.target < count, 1 / rates, 0.0)
        totals = pasts[0].by_target(jnp.log(rates), inverse)
        if part.pieces is None:
            base += totals[:, 1:]
        else:
            index, value = columns.at(part.pieces, rates.shape)
            base = base.at[part.slots.target[:, None], index].add(
                value * inverse[:, None], mode="drop"
            )
        more = [
            past.weighted_states(past.decay * inverse, m) / factorial(m)
            for past in pasts
            for m in range(len(past.states))
        ]
        after = jnp.concatenate([past.carry for past in pasts]).reshape(carries.shape)
        rows = (
            carries[:, :1],
            inverse,
            jnp.array([*slopes, *[leaning] * (len(moments) > 1)]).reshape(-1, len(rates)) * inverse,
        )
        return (
            after,
            logs + totals[:, 0],
            base,
            level + jnp.stack(more).reshape(level.shape),
        ), rows

    blank = jnp.zeros((scales, sum(moments), count, count))
    start = blank[..., 0], jnp.zeros(count), jnp.zeros_like(model.levels), blank
    (_, *sums), rows = jax.lax.scan(add, start, segments)
    return tuple(sums), rows


@partial(jax.jit, static_argnames="n_levels")
def _gram_pass(
    decays: Array,
    on_device: tuple[Segments, Array, Array],
    columns: Columns,
    rows: tuple[Array, ...],
    low: Array,
    chosen: Array,
    width: Array,
    n_levels: int,
) -> Array:
    """Gram matrices of the targets from `low` on. Each tile of events is one matrix product.

    `chosen` has the branching that each place after the baseline's `n_levels` holds, up to `width`.
    """
    count, size = chosen.shape
    _, n_tiles, length = on_device[1].shape
    n_types = rows[0].shape[-1]
    group = max(1, min(n_tiles, _room() // 16 // (size * max(size, length))))
    order = jnp.arange(size)
    used = (order >= n_levels) & (order < width[:, None])
    owners_ = jnp.arange(count)[:, None]
    sources = [
        jnp.where(used & (chosen // n_types == p), chosen % n_types, n_types + 1)
        for p in range(len(decays))
    ]
    places = [
        jnp.full((count, n_types + 1), size).at[owners_, own].set(order, mode="drop")
        for own in sources
    ]

    def add_segment(gram: Array, inputs: Any) -> tuple[Array, None]:
        (segment, tiled, owners), (carries, inverse, slopes) = inputs
        pasts = [
            Past(segment.slots, decay, carry) for decay, carry in zip(decays, carries, strict=True)
        ]
        begin, stop = jnp.searchsorted(owners, jnp.array([low, low + count]))
        pieces = segment.in_order().pieces
        cells = (jnp.arange(group)[:, None, None], jnp.arange(length)[:, None])

        def add_group(step: Array, gram: Array) -> Array:
            tiles = begin + step * group + jnp.arange(group)
            events = tiled[tiles].astype(jnp.uint32)
            owner = jnp.where(tiles < stop, owners[tiles] - low, count)
            z: Any = 0.0
            for past, source, place in zip(pasts, sources, places, strict=True):
                block, since, others, trace, _ = past.view(events)
                own = (
                    past.states[0]
                    .at[block[:, :, None], source[owner][:, None]]
                    .get(mode="fill", fill_value=0.0)
                )
                own *= jnp.exp(-since)[..., None]
                z += past.decay * own.at[(*cells, place[owner[:, None, None], others])].add(
                    trace, mode="drop"
                )
            if pieces is None:
                z = jnp.where(order == 0, 1.0, z)
            else:
                index, value = columns.at(pieces[events], events.shape)
                z = z.at[(*cells, index)].add(value)
            z *= inverse[events][..., None]
            for h, slope in enumerate(slopes):
                z = jnp.where(order == width[owner][:, None, None] + h, slope[events][..., None], z)
            return gram.at[owner].add(jnp.einsum("gta,gtb->gab", z, z), mode="drop")

        return jax.lax.fori_loop(0, (stop - begin + group - 1) // group, add_group, gram), None

    return jax.lax.scan(add_segment, jnp.zeros((count, size, size)), (on_device, rows))[0]


def _room() -> int:
    """Bytes of Gram matrices to hold on the device at a time."""
    return 1 << (27 if jax.default_backend() == "cpu" else 29)


def _to_host(array: Array) -> Array:
    """Start a copy. From a GPU, pinned memory is thirty times quicker to reach."""
    if jax.default_backend() != "gpu":
        return array
    return jax.device_put(array, array.sharding.with_memory_kind("pinned_host"))


class DenseEngine(Engine):
    """For one piece, under any weights."""

    def __init__(self, piece: PieceArrays, kernel: Delay) -> None:
        # JAX starts and compiles on another thread, while the solver surveys the decays.
        worker = ThreadPoolExecutor(1)
        self._ready = worker.submit(self._set_up, piece, kernel)
        worker.shutdown(wait=False)
        self._size = 0

    def _set_up(self, piece: PieceArrays, kernel: Delay) -> tuple[DeviceEvents, Any]:
        count = piece.events.n_types
        learned = np.isnan(kernel.shape_params()).any()
        with jax.enable_x64():
            on_device = DeviceEvents(piece, None)
            scales = 1 if learned else kernel.n_terms
            targets = on_device.targets.swapaxes(1, 2).reshape(len(on_device.targets), -1)
            shapes = (count, piece.timeline.columns), (scales, count, count), (scales,)
            model = _Model(*map(jnp.ones, shapes))
            segments = on_device.segments(piece.stream)
            _gradient_pass(model, segments, on_device.columns, (3 if learned else 1,))
            return on_device, jax.device_put(tile(targets, count, 512))

    def dense(self, task: DenseTask, piece: PieceArrays) -> TargetSums:
        if task.shares.size or not task.gradient:  # small work, which is not worth a compilation
            return super().dense(task, piece)
        return TargetSums(self._batches(task, piece), piece.exposure(task.bank))

    def _batches(self, task: DenseTask, piece: PieceArrays) -> Iterator[tuple[range, Sums]]:
        bank, reading, columns, *_ = task
        n_types, n_levels = piece.events.n_types, piece.timeline.columns
        on_device, tiles = self._ready.result()
        branching = (
            reading.theta[:, n_levels:].reshape(n_types, bank.n_rates, n_types).swapaxes(0, 1)
        )
        with jax.enable_x64():
            model = _Model(
                *map(
                    jnp.asarray,
                    (reading.theta[:, :n_levels], branching, bank.lanes[0, : bank.n_rates]),
                )
            )
            segments = on_device.segments(piece.stream)
            sums, rows = _gradient_pass(model, segments, on_device.columns, bank.moments)
            logs, base, by_scale = jax.device_get(sums)
        level = bank.states(n_types)
        level[:, :, : n_types * bank.n_rates] = by_scale.transpose(2, 1, 3, 0).reshape(
            *level.shape[:2], -1
        )
        if columns is None:
            yield range(n_types), Sums(logs, base, level, np.empty((n_types, 0, 0)))
            return
        # Each size is compiled anew, so it is rounded up and never shrinks.
        shape_params = len(reading.spans) - 1
        needed = n_levels + int(columns.width.max()) + shape_params
        if needed > self._size:
            self._size = min(
                reading.theta.shape[1] + shape_params, -(-int(1.15 * needed) // 64) * 64
            )
        count = int(np.clip(_room() // (8 * self._size**2), 1, n_types))
        chosen = np.pad(columns.chosen, ((0, count), (n_levels, self._size)))[:, : self._size]
        width = np.pad(columns.width + n_levels, (0, count))

        def launch(low: int) -> Array:
            with jax.enable_x64():
                wanted = chosen[low : low + count], width[low : low + count], n_levels
                return _to_host(
                    _gram_pass(
                        model.decays, (segments, *tiles), on_device.columns, rows, low, *wanted
                    )
                )

        coming = launch(0)
        for low in range(0, n_types, count):
            # The device works on the next batch while the solver takes this one.
            gram, high = coming, min(low + count, n_types)
            if high < n_types:
                coming = launch(high)
            whole = logs[low:high], base[low:high], level[low:high]
            yield range(low, high), Sums(*whole, np.asarray(gram)[: high - low])


def engine_for(piece: PieceArrays, structure: Structure | None, kernel: Delay) -> Engine:
    if not kernel.shared_scales:
        return MixtureEngine()
    return DenseEngine(piece, kernel) if structure is None else FactorEngine(piece, structure)
