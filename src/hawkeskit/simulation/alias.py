"""Walker's alias method: a draw from any discrete distribution in constant time."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import compiled, inline


class Alias(NamedTuple):
    """One distribution a row. Slot k gives k with chance `keep[k]`, and otherwise `other[k]`."""

    keep: Floats
    other: Ints


def alias_tables(weights: Floats) -> Alias:
    totals = weights.sum(axis=1, keepdims=True)
    keep = np.ascontiguousarray(weights / np.where(totals > 0, totals, 1.0) * weights.shape[1])
    other = np.empty(keep.shape, np.int32)
    if keep.size:
        other[:] = keep.argmax(axis=1)[:, None]  # rounding's leftovers must not go to a zero
        _pair_up(keep, other)
    return Alias(keep, other)


@compiled
def _pair_up(keep: Floats, other: Ints) -> None:
    size = keep.shape[1]
    short, tall = np.empty(size, np.int32), np.empty(size, np.int32)
    for row in range(keep.shape[0]):
        shorts = talls = 0
        for k in range(size):
            if keep[row, k] < 1:
                short[shorts] = k
                shorts += 1
            else:
                tall[talls] = k
                talls += 1
        while shorts and talls:
            taker = short[shorts - 1]
            giver = tall[talls - 1]
            other[row, taker] = giver
            keep[row, giver] -= 1 - keep[row, taker]
            if keep[row, giver] < 1:
                short[shorts - 1] = giver
                talls -= 1
            else:
                shorts -= 1


@inline
def draw(tables: Alias, row: int, uniform: float) -> int:
    scaled = uniform * tables.keep.shape[1]
    slot = int(scaled)
    return slot if scaled - slot < tables.keep[row, slot] else tables.other[row, slot]
