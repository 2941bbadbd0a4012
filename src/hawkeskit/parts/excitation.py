"""Who excites whom: the branching matrix, and what a model asks of it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hawkeskit.arrays import Floats, Ints, checked
from hawkeskit.errors import InputError
from hawkeskit.parts.spectrum import radius


class Edges(NamedTuple):
    """Entries of the branching matrix."""

    targets: Ints
    sources: Ints
    branching: Floats

    def top(self, count: int) -> Edges:
        """The largest that are not zero, largest first."""
        sizes = np.abs(self.branching)
        best = (
            np.argpartition(-sizes, count)[:count] if count < sizes.size else np.arange(sizes.size)
        )
        best = best[np.lexsort((best, -sizes[best]))]
        best = best[sizes[best] > 0]
        return Edges(self.targets[best], self.sources[best], self.branching[best])


class Offspring(NamedTuple):
    """Source j has `amounts[j, k]` children by route k, whose types are in proportion to row
    `rows[j, k]` of `types`, or are j if that is negative. `rows` may have one row for all."""

    amounts: Floats
    rows: Ints
    types: Floats


class Dense:
    """A branching matrix held whole: row = target, column = source."""

    def __init__(self, name: str, matrix: ArrayLike | None, n_types: int) -> None:
        self.matrix = checked(name, matrix, signed=True)
        if n_types == 1 and self.matrix.size == 1:
            self.matrix = self.matrix.reshape(1, 1)
        if self.matrix.shape != (n_types, n_types):
            raise InputError(
                f"{name} has shape {self.matrix.shape}, but baseline has {n_types} values. "
                f"Give a {n_types} x {n_types} matrix, with a row for each target."
            )

    def apply(self, sources: Floats) -> Floats:
        """`sources @ branching.T`: what amounts of each source give each target."""
        return sources @ self.matrix.T

    def largest(self) -> float:
        """No entry's size is above this."""
        return float(max(self.matrix.max(), -self.matrix.min()))

    def spectral_radius(self) -> float:
        return radius(self.matrix)

    def total_effect(self, direct: Floats) -> Floats:
        """`direct` with all that it triggers in turn: (I - branching)^-1 @ direct."""
        return np.linalg.solve(np.eye(len(direct)) - self.matrix, direct).astype(np.float64)

    def times(self, sources: Floats) -> Dense:
        """With each source's column multiplied."""
        return Dense("branching", self.matrix * sources, len(self.matrix))

    def rescaled(self, factors: Floats) -> Dense:
        """For a process in which each type is this many times as frequent."""
        return Dense("branching", self.matrix * factors[:, None] / factors, len(self.matrix))

    def offspring(self) -> Offspring:
        count = len(self.matrix)
        return Offspring(self.matrix.sum(axis=0)[:, None], np.arange(count)[:, None], self.matrix.T)

    def entries(self, targets: Ints, sources: Ints) -> Floats:
        return self.matrix[targets, sources]

    def strongest(self, count: int) -> Edges:
        targets, sources = np.nonzero(self.matrix)
        return Edges(targets, sources, self.matrix[targets, sources]).top(count)
