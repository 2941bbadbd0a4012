"""Where each named block of a dense model's parameters lies in theta."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hawkeskit.arrays import Array, Floats, Ints

BlockName = Literal["levels", "branching"]


class Layout(NamedTuple):
    """Theta has a row for each target: the levels of its baseline, and then for each term of the
    kernel its branching from each source."""

    n_levels: int
    n_types: int
    n_terms: int = 1

    @property
    def size(self) -> int:
        """Of a row."""
        return self.n_levels + self.n_terms * self.n_types

    @property
    def levels(self) -> slice:
        return slice(self.n_levels)

    @property
    def branching(self) -> slice:
        return slice(self.n_levels, None)

    def block(self, name: BlockName) -> slice:
        return {"levels": self.levels, "branching": self.branching}[name]

    def with_terms(self, n_terms: int) -> Layout:
        return self._replace(n_terms=n_terms)

    def by_term(self, theta: Array) -> Array:
        """The branching of these rows, shape (terms, rows, sources)."""
        return theta[:, self.branching].reshape(len(theta), -1, self.n_types).swapaxes(0, 1)

    def joined(self, levels: Floats, by_term: Iterable[Floats]) -> Floats:
        return np.ascontiguousarray(np.hstack([levels, *by_term]))

    def with_new_term(self, theta: Floats, count: int = 1) -> Floats:
        """With `count` more terms, at zero."""
        return np.pad(theta, ((0, 0), (0, count * self.n_types)))

    def row(self, levels: ArrayLike, branching: ArrayLike) -> Array:
        """A value for each entry. `branching` is broadcast to (terms, sources)."""
        row = np.empty(self.size, np.result_type(np.asarray(levels), np.asarray(branching)))
        row[self.levels] = levels
        row[self.branching].reshape(self.n_terms, self.n_types)[:] = branching
        return row

    @property
    def places(self) -> Ints:
        """Of the branching in a row, shape (terms, sources)."""
        return np.arange(self.n_levels, self.size).reshape(self.n_terms, self.n_types)

    @property
    def terms(self) -> Ints:
        """Of each entry of a row, or -1 for a level."""
        return self.row(-1, np.arange(self.n_terms)[:, None])

    @property
    def sources(self) -> Ints:
        """Of each entry of a row, or -1 for a level."""
        return self.row(-1, np.arange(self.n_types))
