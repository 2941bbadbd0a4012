"""The JAX engines: the same sums as `hawkeskit.engines`, for the same solvers."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.engines.dense import Columns, Sums
from hawkeskit.engines.lowrank import BASELINE, DIAGONAL, FactorSums
from hawkeskit.jax.data import Data, Slots, lay_out, prepare
from hawkeskit.jax.dense import Matrix, Past, intensities
from hawkeskit.jax.likelihood import factor_logs
from hawkeskit.jax.tiles import tile


@partial(jax.jit, static_argnames="diagonal")
def _factor_pass(theta: Array, log_decay: Array, data: Data, diagonal: bool) -> tuple[Array, ...]:
    rank = theta.shape[1] // 2 - 1

    def logs(theta: Array, log_decay: Array) -> Array:
        params = {"u": theta[:, :rank], "v": theta[:, rank : 2 * rank]}
        params |= {"baseline": theta[:, BASELINE], "decay": jnp.exp(log_decay)}
        return factor_logs(params | ({"diagonal": theta[:, DIAGONAL]} if diagonal else {}), data)

    value, gradient = jax.value_and_grad(logs, (0, 1))(theta, log_decay)
    return value, *gradient


class FactorEngine:
    def __init__(self, events: Events, rank: int, diagonal: bool) -> None:
        with jax.enable_x64():
            self._data, self._rank = prepare(events, rank, diagonal=diagonal, links=False), rank

    def __call__(self, theta: Floats, decay: float, diagonal: bool) -> FactorSums:
        # A lower rank is padded with empty factors, which spares a second compilation.
        rank = theta.shape[1] // 2 - 1
        columns = np.r_[:rank, self._rank : self._rank + rank, BASELINE, DIAGONAL]
        full = np.zeros((len(theta), 2 * self._rank + 2))
        full[:, columns] = theta
        with jax.enable_x64():
            logs, level, slope = jax.device_get(
                _factor_pass(full, np.log(decay), self._data, diagonal)
            )
        return FactorSums(float(logs), np.ascontiguousarray(level[:, columns]), float(slope))


@jax.jit
def _gradient_pass(model: Matrix, segments: Slots) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """Sums by target; and each segment's carry, 1 / intensity and slope of log intensity."""

    def add(before: Any, slots: Slots) -> tuple[Any, tuple[Array, ...]]:
        carry, scalars, level, delay = before
        past = Past(slots, model.decay, carry)
        excited, delayed, bent = past.excitation(model.branching)
        logs, inverse = intensities(model, past.part, excited)
        scale = model.decay * inverse
        scalars += past.by_target(logs, inverse, scale * bent)
        level, delay = (
            level + past.weighted_states(scale, 0),
            delay + past.weighted_states(scale, 1),
        )
        return (past.carry, scalars, level, delay), (
            carry[:1],
            inverse,
            scale * (excited - delayed),
        )

    count, blank = len(model.baseline), jnp.zeros_like(model.branching)
    start = jnp.zeros((3, count)), jnp.zeros((count, 3)), blank, blank
    (_, *sums), rows = jax.lax.scan(add, start, segments)
    return tuple(sums), rows


@partial(jax.jit, static_argnames="n_types")
def _gram_pass(
    decay: Array,
    segments: tuple[Slots, Array, Array],
    rows: tuple[Array, ...],
    low: Array,
    chosen: Array,
    width: Array,
    n_types: int,
) -> Array:
    """Gram matrices of the targets from `low` on. Each tile of events is one matrix product."""
    count, size = chosen.shape
    _, n_tiles, length = segments[1].shape
    group = max(1, min(n_tiles, _room() // 16 // (size * max(size, length))))
    columns = jnp.arange(size)
    sources = jnp.where((columns > 0) & (columns < width[:, None]), chosen - 1, n_types + 1)
    places = jnp.full((count, n_types + 1), size)
    places = places.at[jnp.arange(count)[:, None], sources].set(columns, mode="drop")

    def add_segment(gram: Array, inputs: Any) -> tuple[Array, None]:
        (slots, tiled, owners), (carry, inverse, slope) = inputs
        past = Past(slots, decay, carry)
        begin, stop = jnp.searchsorted(owners, jnp.array([low, low + count]))

        def add_group(step: Array, gram: Array) -> Array:
            tiles = begin + step * group + jnp.arange(group)
            events = tiled[tiles].astype(jnp.uint32)
            owner = jnp.where(tiles < stop, owners[tiles] - low, count)
            block, since, others, trace, _ = past.view(events)
            z = (
                past.states[0]
                .at[block[:, :, None], sources[owner][:, None]]
                .get(mode="fill", fill_value=0.0)
            )
            z *= jnp.exp(-since)[..., None]
            cells = jnp.arange(group)[:, None, None], jnp.arange(length)[:, None]
            z = z.at[(*cells, places[owner[:, None, None], others])].add(trace, mode="drop")
            z = jnp.where(columns == 0, 1.0, decay * z) * inverse[events][..., None]
            z = jnp.where(columns == width[owner][:, None, None], slope[events][..., None], z)
            return gram.at[owner].add(jnp.einsum("gta,gtb->gab", z, z), mode="drop")

        return jax.lax.fori_loop(0, (stop - begin + group - 1) // group, add_group, gram), None

    return jax.lax.scan(add_segment, jnp.zeros((count, size, size)), (segments, rows))[0]


def _room() -> int:
    """Bytes of Gram matrices to hold on the device at a time."""
    return 1 << (27 if jax.default_backend() == "cpu" else 29)


def _to_host(array: Array) -> Array:
    """Start a copy. From a GPU, pinned memory is thirty times quicker to reach."""
    if jax.default_backend() != "gpu":
        return array
    return jax.device_put(array, array.sharding.with_memory_kind("pinned_host"))


class DenseEngine:
    def __init__(self, events: Events) -> None:
        # JAX starts and compiles on another thread, while the solver surveys the decays.
        worker = ThreadPoolExecutor(1)
        self._ready, self._size = worker.submit(self._set_up, events), 0
        worker.shutdown(wait=False)

    @staticmethod
    def _set_up(events: Events) -> tuple[Any, ...]:
        count = events.n_types
        with jax.enable_x64():
            slots, _, _ = lay_out(events, None, None)
            targets = slots.target.swapaxes(1, 2).reshape(len(slots.target), -1)
            slots = jax.device_put(slots)
            model = Matrix(jnp.ones(count), jnp.eye(count), jnp.ones(()))
            tiles = jax.device_put(tile(targets, count, 512))
            return slots, tiles, _gradient_pass.lower(model, slots).compile()

    def __call__(
        self, theta: Floats, decay: float, columns: Columns | None, learn_decay: bool
    ) -> Iterator[tuple[range, Sums]]:
        n_types, (slots, tiles, gradient_pass) = len(theta), self._ready.result()
        with jax.enable_x64():
            model = Matrix(*map(jnp.asarray, (theta[:, 0], theta[:, 1:], np.float64(decay))))
            sums, rows = gradient_pass(model, slots)
            scalars, level, delay = jax.device_get(sums)
        whole = scalars[:, 0], np.column_stack([scalars[:, 1], level]), delay, scalars[:, 2]
        if columns is None:
            yield range(n_types), Sums(*whole, np.empty((n_types, 0, 0)))
            return
        # Each size is compiled anew, so it is rounded up and never shrinks.
        needed = int(columns.width.max()) + 1
        if needed > self._size:
            self._size = min(n_types + 2, -(-int(1.15 * needed) // 64) * 64)
        count = int(np.clip(_room() // (8 * self._size**2), 1, n_types))
        chosen = np.pad(columns.chosen, ((0, count), (0, 1)))[:, : self._size]
        width = np.pad(columns.width, (0, count))

        def launch(low: int) -> Array:
            with jax.enable_x64():
                wanted = chosen[low : low + count], width[low : low + count]
                return _to_host(
                    _gram_pass(model.decay, (slots, *tiles), rows, low, *wanted, n_types)
                )

        coming = launch(0)
        for low in range(0, n_types, count):
            # The device works on the next batch while the solver takes this one.
            gram, high = coming, min(low + count, n_types)
            if high < n_types:
                coming = launch(high)
            logs, level, delay, bend = (part[low:high] for part in whole)
            yield range(low, high), Sums(logs, level, delay, bend, np.asarray(gram)[: high - low])
