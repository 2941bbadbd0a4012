"""Sums by type with no atomic adds, which on a GPU are slow and change with every run."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from hawkeskit.arrays import Array as HostArray
from hawkeskit.arrays import Ints
from hawkeskit.jax.recurrence import affine_scan


class Tiles(NamedTuple):
    """The places of several rows of types, regrouped into tiles of one type each.

    `places` has shape (rows, tiles, size); spare ones point at a row's last place, which must
    be blank. `order` sorts all tiles by type, `types` is the result, and `last[j]` is where
    type j ends in it, or -1.
    """

    places: Array
    order: Array
    types: Array
    last: Array


def stable_order(types: Ints, n_types: int) -> Ints:
    # NumPy's stable sort is a radix sort on 16 bits.
    return np.argsort(types.astype(np.uint16) if n_types < 2**16 else types, kind="stable")


def tile(types: HostArray, n_types: int, largest: int = 128) -> Tiles:
    """Tiles for `types` of shape (segments, rows, places), where `n_types` means blank."""
    segments, rows, length = types.shape
    size = min(largest, 1 << int(np.log2(max(length / n_types / 3, 1))))
    lines = types.reshape(-1, length)
    sizes = np.stack([np.bincount(line, minlength=n_types + 1)[:-1] for line in lines])
    needed = -(-sizes // size)
    count = max(int(needed.sum(axis=1).max()), 1)
    places = np.full((len(lines), count * size), length - 1, np.int32)
    owners = np.full((len(lines), count), n_types, np.int32)
    for k, line in enumerate(lines):
        spare = needed[k] * size - sizes[k]
        filled = np.arange(sizes[k].sum()) + np.repeat(np.cumsum(spare) - spare, sizes[k])
        places[k, filled] = stable_order(line, n_types)[: filled.size]
        owners[k, : needed[k].sum()] = np.repeat(np.arange(n_types), needed[k])
    owners = owners.reshape(segments, -1)
    totals = needed.reshape(segments, rows, -1).sum(axis=1)
    last = np.where(totals > 0, np.cumsum(totals, axis=1) - 1, -1)
    fields = places.reshape(segments, rows, count, size), np.argsort(owners, kind="stable")
    return Tiles(*(jnp.asarray(f, jnp.int32) for f in (*fields, np.sort(owners), last)))


def sum_by_type(tiles: Tiles, by_tile: Array) -> Array:
    """From one segment's sums, shape (rows, tiles, columns), to (types, columns)."""
    by_tile = by_tile.reshape(-1, by_tile.shape[-1])[tiles.order]
    same = (tiles.types == jnp.roll(tiles.types, 1)).at[0].set(False).astype(float)
    before, _ = affine_scan(same, by_tile, jnp.zeros(by_tile.shape[1]))
    totals = same[tiles.last, None] * before[tiles.last] + by_tile[tiles.last]
    return jnp.where(tiles.last[:, None] >= 0, totals, 0.0)
