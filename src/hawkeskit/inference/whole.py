"""One target's information with all sources together, read in place from its Gram matrix."""

from typing import NamedTuple

import numpy as np
lazy from scipy.linalg.blas import dsymv

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import compiled
from hawkeskit.loops.compiling.strides import stride


@compiled
def _gather(gram: Floats, rows: Ints, columns: Ints, out: Floats) -> None:
    for a in stride(0, rows.size, 1):
        for b in stride(0, columns.size, 1):
            low, high = min(rows[a], columns[b]), max(rows[a], columns[b])
            out[a, b] = gram[np.uint64(low), np.uint64(high)] if low >= 0 else 0.0


class WholeInformation(NamedTuple):
    """Entry f of a row has row and column `places[f]` in the upper triangle `gram`. If that is -1,
    next to no event bears on it."""

    gram: Floats
    places: Ints

    def at(self, one: Ints, other: Ints) -> Floats:
        """For pairs of entries, which are broadcast."""
        rows, columns = self.places[one], self.places[other]
        low = np.minimum(rows, columns)
        return np.where(low >= 0, self.gram[low, np.maximum(rows, columns)], 0.0)

    def diagonal(self) -> Floats:
        return np.where(self.places >= 0, self.gram.diagonal()[self.places], 0.0)

    def among(self, rows: Ints, columns: Ints) -> Floats:
        """For each of some entries with each of others."""
        out = np.empty((rows.size, columns.size))
        _gather(self.gram, self.places[rows], self.places[columns], out)
        return out

    def times(self, vector: Floats) -> Floats:
        present = self.places >= 0
        packed = np.zeros(len(self.gram))
        packed[self.places[present]] = vector[present]
        return np.where(present, dsymv(1.0, self.gram.T, packed, lower=1)[self.places], 0.0)
