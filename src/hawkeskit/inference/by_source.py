"""One target's information and covariance where sources are too many to take together.

Each source's terms are taken about what the baseline explains of them. Sources then count as
unrelated, but for what each shares with the sum of all others, as under a common drive.
"""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from hawkeskit.arrays import Array, Floats
from hawkeskit.optimise.curvature import block_places
from hawkeskit.optimise.matrices import inverse, root_of, symmetric
from hawkeskit.parts.layout import Layout

# No source is taken to share more of its variance with the others.
_MOST_SHARED = 0.95


class SourceCovariance(NamedTuple):
    """The sources' `blocks` are independent. The levels have their own covariance, and fall by
    `means` for each unit of an entry."""

    layout: Layout
    levels: Floats
    means: Floats
    blocks: Floats

    def times(self, rows: Floats) -> Floats:
        layout = self.layout
        rest = rows[:, layout.branching] - rows[:, layout.levels] @ self.means
        by_term = rest.reshape(len(rows), layout.n_terms, -1)
        moves = np.einsum("jpq,rqj->rpj", self.blocks, by_term).reshape(rest.shape)
        return np.hstack([rows[:, layout.levels] @ self.levels - moves @ self.means.T, moves])

    def root(self) -> Any:
        """A sparse one."""
        at = self.layout.places.T - self.layout.n_levels
        places = [own.ravel() for own in np.broadcast_arrays(at[:, :, None], at[:, None])]
        entries = sparse.csr_array((root_of(self.blocks).ravel(), places))
        follows = sparse.csr_array(-self.means @ entries)
        return sparse.block_array([[root_of(self.levels), follows], [None, entries]], format="csr")


class SourceInformation(NamedTuple):
    """From a Gram matrix as `add_by_source` makes it."""

    layout: Layout
    gram: Floats

    @property
    def _blocks(self) -> Floats:
        return self.gram[*block_places(self.layout, self.gram)]

    def diagonal(self) -> Floats:
        own = np.einsum("jpp->pj", self._blocks)
        return np.append(self.gram.diagonal()[self.layout.levels], own)

    def _shared(self, across: Floats, means: Floats, centred: Floats) -> Floats:
        """The squared correlation of each source with the sum of the others, for each term. These
        come with the shape (levels, terms, sources), and without the levels."""
        pooled = self.gram[-1, self.layout.places]
        with_all = pooled - np.einsum("cpj,cp->pj", means, across.sum(axis=2))
        rest = with_all.sum(axis=1, keepdims=True) - 2 * with_all + centred
        both = np.maximum(centred * rest, 1e-300)
        return np.where(rest > 0, np.minimum((with_all - centred) ** 2 / both, _MOST_SHARED), 0.0)

    def inverse(self, free: Array) -> SourceCovariance:
        layout = self.layout
        kept, moving = free[layout.levels], free[layout.places.T]
        levels = inverse(symmetric(self.gram[layout.levels, layout.levels]) * np.outer(kept, kept))
        across = self.gram[layout.levels][:, layout.places]
        means = np.einsum("cd,dpj->cpj", levels, across)
        blocks = symmetric(self._blocks) - np.einsum("cpj,cqj->jpq", means, across)
        shared = self._shared(across, means, np.maximum(np.einsum("jpp->pj", blocks), 0.0))
        alone = moving * np.sqrt(1 - shared.T)
        covariances = inverse(blocks * alone[:, :, None] * alone[:, None])
        return SourceCovariance(layout, levels, means.reshape(len(levels), -1), covariances)
