"""From a kernel's expansion to the tables that sums over pairs read."""

import math
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import HORIZON
from hawkeskit.loops.compiling.vectors import aligned, padded
from hawkeskit.loops.spatial.delays import PIECE_BITS, DelayTable
from hawkeskit.parts.kernels.expansion import Expansion

_PIECES = 1 << PIECE_BITS
# Chebyshev's extrema, of which neighbouring pieces share the ends.
_NODES = np.array([0.0, 0.25, 0.75, 1.0])
_TO_CUBIC = np.linalg.inv(np.vander(_NODES, increasing=True))
# From a cubic to its integral from 0 to each node.
_TO_INTEGRALS = _NODES[:, None] ** np.arange(1, 5) / np.arange(1, 5)


class DelayTables(NamedTuple):
    density: DelayTable
    integral: DelayTable


def _columns(expansion: Expansion, n_shape: int, delays: Floats) -> Floats:
    maps, rates = expansion.maps, expansion.rates[0]
    rows, columns = np.triu_indices(n_shape)
    maps = maps[np.append(np.arange(1 + n_shape), 1 + n_shape + rows * n_shape + columns)]
    maps = maps.reshape(-1, *maps.shape[2:])
    stages = np.multiply.outer(delays, rates)
    densities = rates * np.exp(-np.minimum(stages, HORIZON)) * (stages < HORIZON)
    found = np.zeros((delays.size, len(maps)))
    for order in range(maps.shape[1]):
        found += np.einsum("nr,cr->nc", densities, maps[:, order])
        densities = densities * stages / (order + 1)
    return found


def tables_of(expansion: Expansion, n_shape: int, span: float) -> DelayTables:
    """For delays up to `span`, with the derivatives in `n_shape` parameters that it holds."""
    rates, terms = expansion.rates[0], expansion.maps.shape[1]
    shift = 2.0 ** math.floor(-math.log2(rates.max()))
    octaves = int(math.log2(1 + min(span, HORIZON / rates.min()) / shift)) + 1
    steps = np.arange(octaves * _PIECES + 1)
    edges = shift * (2.0 ** (steps // _PIECES) * (1 + steps % _PIECES / _PIECES) - 1)
    lengths = np.diff(edges)
    delays = np.append(edges[:-1, None] + lengths[:, None] * _NODES[:-1], edges[-1])
    values = _columns(expansion, n_shape, delays)
    used = values.shape[1]
    density, integral = (aligned(edges.size, 4, padded(used)) for _ in range(2))
    at_nodes = values[3 * steps[:-1, None] + np.arange(4)]
    density[:-1, :, :used] = np.einsum("kn,pnc->pkc", _TO_CUBIC, at_nodes)
    gained = np.einsum("nk,pkc->pnc", _TO_INTEGRALS, density[:-1]) * lengths[:, None, None]
    integral[:-1] = np.einsum("kn,pnc->pkc", _TO_CUBIC, gained)
    integral[1:, 0] = np.cumsum(gained[:, -1], axis=0)
    return DelayTables(
        *(DelayTable(shift, own, terms, n_shape, used) for own in (density, integral))
    )
