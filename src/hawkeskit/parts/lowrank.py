"""A branching matrix held as non-negative factors. It is never formed unless asked for."""

import numpy as np
from numpy.typing import ArrayLike

from hawkeskit.arrays import Floats, Ints, checked, frozen
from hawkeskit.errors import InputError
from hawkeskit.memory import memory_bytes
from hawkeskit.parts.excitation import Edges, Offspring
from hawkeskit.parts.spectrum import radius

# The strongest links are sought among this many of the strongest targets and sources.
_CANDIDATES = 4096


class LowRank:
    """branching = u @ v.T + diag(diagonal). It answers what `Dense` answers."""

    def __init__(
        self, u: ArrayLike, v: ArrayLike | None, diagonal: ArrayLike | None, n_types: int
    ) -> None:
        self.u = checked("u", u)
        self.v = self.u if v is None else checked("v", v)
        self.diagonal = checked("diagonal", np.zeros(n_types) if diagonal is None else diagonal)
        if self.u.ndim != 2 or len(self.u) != n_types or not self.u.size:
            raise InputError(f"u has shape {self.u.shape}. It must be ({n_types}, rank).")
        if self.v.shape != self.u.shape:
            raise InputError(f"v has shape {self.v.shape}. It must be {self.u.shape}, as u is.")
        if self.diagonal.shape != (n_types,):
            raise InputError(f"diagonal has shape {self.diagonal.shape}. It must be ({n_types},).")

    @property
    def matrix(self) -> Floats:
        if 32 * len(self.u) ** 2 > memory_bytes():
            raise InputError(
                f"The branching of {len(self.u):,} types would take {8e-9 * len(self.u) ** 2:,.0f} "
                "GB as a matrix. Use model.u, model.v and model.diagonal."
            )
        matrix = self.u @ self.v.T
        matrix[np.diag_indices_from(matrix)] += self.diagonal
        return frozen(matrix)

    def apply(self, sources: Floats) -> Floats:
        return sources @ self.v @ self.u.T + sources * self.diagonal

    def largest(self) -> float:
        u, v = float(self.u.max()), float(self.v.max())
        return max(u, v, u * v, float(self.diagonal.max()))

    def _loop_gain(self, growth: float) -> Floats:
        """From factor to factor, through any run of self-excitation, discounted by `growth`."""
        return self.v.T @ (self.u / (growth - self.diagonal)[:, None])

    def spectral_radius(self) -> float:
        """The growth above the diagonal at which the loop gain's own radius is 1."""
        plain = radius(self.v.T @ self.u)
        low = float(self.diagonal.max())
        if low == 0:
            return plain
        high = low + plain
        while high - low > 1e-13 * high:
            middle = (low + high) / 2
            low, high = (middle, high) if radius(self._loop_gain(middle)) > 1 else (low, middle)
        return high

    def total_effect(self, direct: Floats) -> Floats:
        kept = 1 - self.diagonal
        loop = np.eye(self.u.shape[1]) - self._loop_gain(1.0)
        return (direct + self.u @ np.linalg.solve(loop, self.v.T @ (direct / kept))) / kept

    def times(self, sources: Floats) -> LowRank:
        return LowRank(self.u, self.v * sources[:, None], self.diagonal * sources, len(self.u))

    def rescaled(self, factors: Floats) -> LowRank:
        column = factors[:, None]
        return LowRank(self.u * column, self.v / column, self.diagonal, len(self.u))

    def offspring(self) -> Offspring:
        amounts = np.column_stack([self.v * self.u.sum(axis=0), self.diagonal])
        return Offspring(amounts, np.append(np.arange(self.u.shape[1]), -1)[None], self.u.T)

    def entries(self, targets: Ints, sources: Ints) -> Floats:
        own = self.diagonal[targets] * (targets == sources)
        return (self.u[targets] * self.v[sources]).sum(axis=1) + own

    def strongest(self, count: int) -> Edges:
        targets = np.argsort(-self.u @ self.v.max(axis=0), kind="stable")[:_CANDIDATES]
        sources = np.argsort(-self.v @ self.u.max(axis=0), kind="stable")[:_CANDIDATES]
        selves = np.arange(len(self.u))
        found = [Edges(selves, selves, self.entries(selves, selves)).top(count)]
        for rows in np.array_split(targets, -(-targets.size // 64)):
            block = self.u[rows] @ self.v[sources].T * (rows[:, None] != sources)
            pairs = np.repeat(rows, sources.size), np.tile(sources, rows.size)
            found.append(Edges(*pairs, block.ravel()).top(count))
        return Edges(*(np.concatenate(column) for column in zip(*found, strict=True))).top(count)
