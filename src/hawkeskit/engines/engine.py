"""The default engine, whose sums are Numba's loops. Another engine overrides those that it has."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.loops.linear.dense import DenseTask, dense_sums
from hawkeskit.loops.linear.filtered import FilterTask, filter_sums
from hawkeskit.loops.linear.lowrank import FactorSums, FactorTask, factor_sums
from hawkeskit.loops.linear.recent import looks_back, recent_sums
from hawkeskit.loops.linear.sums import Sums
from hawkeskit.loops.linked.intervals import LinkTask, link_sums


class TargetSums(NamedTuple):
    """The sums of each batch of targets, which may be worked out as they are asked for; and the
    mass of the bank's densities inside the windows."""

    batches: Iterable[tuple[range, Sums]]
    mass: Floats


class Engine:
    """Every result adds up over pieces."""

    def dense(self, task: DenseTask, piece: PieceArrays) -> TargetSums:
        if piece.opening is None and looks_back(piece.stream, piece.timeline, task):
            batches = recent_sums(piece.stream, piece.timeline, piece.by_type, task)
            return TargetSums(batches, piece.exposure(task.bank))
        last = None

        def carry(edges: Ints) -> Floats:
            nonlocal last
            states = piece.carries(task.bank, edges)
            last = (edges[-2], states[-1]) if edges.size > 2 else None
            return states

        batches = dense_sums(piece.stream, piece.timeline, task, carry)
        return TargetSums(batches, piece.exposure(task.bank, last))

    def factors(self, task: FactorTask, piece: PieceArrays) -> tuple[FactorSums, Floats]:
        """Also the mass."""
        sums = factor_sums(piece.stream, piece.timeline, task, piece.opening)
        return sums, piece.exposure(task.bank)

    def filters(self, task: FilterTask, piece: PieceArrays) -> tuple[FactorSums, Floats]:
        """As `factors`, under any kernel."""
        sums = filter_sums(piece.stream, piece.timeline, task, piece.opening)
        return sums, piece.exposure(task.bank)

    def linked(self, task: LinkTask, piece: PieceArrays) -> TargetSums:
        """These sums have the integral taken off already, so there is no mass."""
        carry = partial(piece.carries, task.bank)
        batches = link_sums(piece.stream, piece.timeline, task, piece.opening, carry)
        return TargetSums(batches, np.empty(0))


NUMBA = Engine()
