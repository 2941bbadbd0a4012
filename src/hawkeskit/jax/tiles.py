"""Sums by type with no atomic adds, which on a GPU are slow and change with every run."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from hawkeskit.arrays import Array as HostArray
from hawkeskit.arrays import Ints, stable_order


class Tiles(NamedTuple):
    """The places of each lane of each segment, regrouped into tiles of one type.

    `places` has shape (segments, lanes, tiles, size); spare ones point at a lane's last place,
    which must be blank. Each of `merges` tiles the tiles before it in the same way, until the
    last has one for each type.
    """

    places: Array
    merges: tuple[Array, ...]


def _sizes(lines: HostArray, n_types: int) -> Ints:
    return np.stack([np.bincount(line, minlength=n_types + 1)[:-1] for line in lines])


def tile(lines: HostArray, n_types: int, largest: int, whole: bool = False) -> tuple[Ints, Ints]:
    """Tiles of places for each line of types, and the type of each tile. `n_types` means blank.

    Each line ends in a blank tile. With `whole`, every type gets exactly one tile.
    """
    sizes = _sizes(lines, n_types)
    size = min(largest, 1 << int(np.log2(max(lines.shape[1] / n_types / 3, 2))))
    size = max(int(sizes.max()), 1) if whole else size
    needed = np.maximum(-(-sizes // size), whole)
    count = int(needed.sum(axis=1).max()) + 1
    places = np.full((len(lines), count * size), lines.shape[1] - 1, np.int32)
    owners = np.full((len(lines), count), n_types, np.int32)
    for k, line in enumerate(lines):
        spare = needed[k] * size - sizes[k]
        filled = np.arange(sizes[k].sum()) + np.repeat(np.cumsum(spare) - spare, sizes[k])
        places[k, filled] = stable_order(line, n_types)[: filled.size]
        owners[k, : needed[k].sum()] = np.repeat(np.arange(n_types), needed[k])
    return places.reshape(len(lines), count, size), owners


def tiles_for(types: HostArray, n_types: int) -> Tiles:
    """For `types` of shape (segments, lanes, places)."""
    places, owners = tile(types.reshape(-1, types.shape[2]), n_types, 128)
    owners = owners.reshape(len(types), -1)
    merges = []
    done = False
    while not done:
        done = bool(_sizes(owners, n_types).max() * n_types <= 4 * max(owners.shape[1], n_types))
        merge, owners = tile(owners, n_types, 32, whole=done)
        merges.append(jnp.asarray(merge, jnp.uint32))
    return Tiles(
        jnp.asarray(places.reshape(*types.shape[:2], -1, places.shape[2]), jnp.uint32),
        tuple(merges),
    )


def sum_by_type(tiles: Tiles, by_tile: Array) -> Array:
    """From one segment's sums, shape (lanes, tiles, columns), to (types, columns)."""
    sums = by_tile.reshape(-1, by_tile.shape[-1])
    for merge in tiles.merges:
        sums = sums[merge].sum(axis=1)
    return sums[:-1]
