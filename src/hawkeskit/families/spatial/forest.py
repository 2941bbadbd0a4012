"""Building the trees whose nodes stand in for distant sources."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.spatial.trees import GREATEST, LEAF_BITS, LEVEL_BITS, VARIANCE, Forest
from hawkeskit.work import in_order

_LEAF = 1 << LEAF_BITS
# Time parts only sources that share a place.
_TIME_COUNTS = 1e-200


def _in_leaves(points: Floats, depth: int) -> Ints:
    """The order in which each block is halved, this often, across its longest side."""
    size = _LEAF << depth
    order = np.arange(len(points) // size * size, dtype=np.int32)
    axes = np.ascontiguousarray((points * [1, 1, 1, _TIME_COUNTS]).T)
    for _ in range(depth):
        nodes = order.reshape(-1, size)
        # A sample shows the longest side well enough.
        some = axes[:, np.ascontiguousarray(nodes[:, :: max(size // 16, 1)].T)]
        sides = np.ptp(some, axis=1).argmax(axis=0)
        size //= 2
        halves = np.argpartition(axes[sides[:, None], nodes], size, axis=1)
        order = np.take_along_axis(nodes, halves, axis=1).ravel()
    return order


def _gather_up(join: np.ufunc, values: Floats, depth: int, nodes: Floats) -> None:
    """Fill in one level's nodes from the values of its sources, which are in its order."""
    leaves = len(values) // _LEAF
    nodes[leaves:] = values[::_LEAF]
    for k in range(1, _LEAF):
        join(nodes[leaves:], values[k::_LEAF], out=nodes[leaves:])
    for _ in range(depth):
        children = nodes[leaves : 2 * leaves]
        leaves //= 2
        join(children[::2], children[1::2], out=nodes[leaves : 2 * leaves])


class Trees(NamedTuple):
    """A forest whose boxes are known, and whose amplitudes and variances are still to come."""

    forest: Forest

    @staticmethod
    def of(points: Floats) -> Trees:
        count = len(points)
        depths = range(0, max(count.bit_length() - LEAF_BITS - 1, 1), LEVEL_BITS)
        sizes = [2 * (count >> (LEAF_BITS + depth) << depth) for depth in depths]
        firsts, shape = np.cumsum([0, *sizes]), (len(sizes), count)
        bounds, order = np.zeros((firsts[-1], 2 * GREATEST)), np.zeros(shape, np.int32)

        def grow(level: int) -> None:
            own, nodes = (
                _in_leaves(points, depths[level]),
                bounds[firsts[level] : firsts[level + 1]],
            )
            order[level, : own.size] = own
            for join, low in ((np.minimum, 0), (np.maximum, GREATEST)):
                _gather_up(join, points[own], depths[level], nodes[:, low : low + VARIANCE])

        list(in_order(grow, range(len(sizes))))
        return Trees(Forest(firsts, bounds, np.zeros(firsts[-1]), order, np.zeros(shape)))

    def weighed(self, amplitudes: Floats, variances: Floats) -> Forest:
        """The same arrays serve each time, so an earlier result is no longer of use."""
        firsts, bounds, sums, order, singles = self.forest

        def weigh(level: int) -> None:
            nodes, depth = slice(firsts[level], firsts[level + 1]), LEVEL_BITS * level
            own = order[level, : (nodes.stop - nodes.start) // 2 * _LEAF]
            singles[level, : own.size] = amplitudes[own]
            _gather_up(np.add, singles[level, : own.size], depth, sums[nodes])
            for join, column in ((np.minimum, VARIANCE), (np.maximum, GREATEST + VARIANCE)):
                _gather_up(join, variances[own], depth, bounds[nodes, column])

        list(in_order(weigh, range(len(order))))
        return self.forest
