"""Who excites whom: the branching matrix, and what a model asks of it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hawkeskit.arrays import Floats, Ints, checked, frozen
from hawkeskit.engines.dense import dense_sums
from hawkeskit.engines.stream import Stream
from hawkeskit.errors import InputError


def radius(matrix: Floats) -> float:
    """The largest size of any eigenvalue."""
    return float(np.abs(np.linalg.eigvals(matrix)).max())


class Links(NamedTuple):
    """Entries of the branching matrix."""

    targets: Ints
    sources: Ints
    branching: Floats

    def top(self, count: int) -> "Links":
        """The largest that are not zero, largest first."""
        sizes = np.abs(self.branching)
        best = (
            np.argpartition(-sizes, count)[:count] if count < sizes.size else np.arange(sizes.size)
        )
        best = best[np.lexsort((best, -sizes[best]))]
        best = best[sizes[best] > 0]
        return Links(self.targets[best], self.sources[best], self.branching[best])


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

    def fields(self) -> dict[str, Floats]:
        """The arguments of `Hawkes` that build this."""
        return {"branching": self.matrix}

    def apply(self, sources: Floats) -> Floats:
        """`sources @ branching.T`: what amounts of each source give each target."""
        return sources @ self.matrix.T

    def spectral_radius(self) -> float:
        return radius(self.matrix)

    def total_effect(self, direct: Floats) -> Floats:
        """`direct` with all that it triggers in turn: (I - branching)^-1 @ direct."""
        return np.linalg.solve(np.eye(len(direct)) - self.matrix, direct).astype(np.float64)

    def factors(self) -> tuple[Floats, Floats, Floats]:
        """u, v and the diagonal, as `engines.rows` takes them."""
        return self.matrix, frozen(np.empty((0, 0))), frozen(np.empty(0))

    def entries(self, targets: Ints, sources: Ints) -> Floats:
        return self.matrix[targets, sources]

    def routes(self) -> tuple[Floats, Floats]:
        """For simulation: each source's children by channel, and each channel's types."""
        return np.empty((0, 0)), self.matrix.T

    def strongest(self, count: int) -> Links:
        targets, sources = np.nonzero(self.matrix)
        return Links(targets, sources, self.matrix[targets, sources]).top(count)

    def sum_of_logs(self, stream: Stream, baseline: Floats, decay: float) -> float:
        """The sum of log intensities at the scored events."""
        theta = np.column_stack([baseline, self.matrix])
        batches = dense_sums(stream, theta, decay, None, False, gradient=False)
        return sum(float(sums.logs.sum()) for _, sums in batches)
