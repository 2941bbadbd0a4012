"""The curvature of many rows of theta, whole or source by source, and solving with it.

Source by source, each source's terms are taken about what the baseline's levels explain of them,
and the sources as unrelated beyond that. Work and memory are then linear in the types.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.optimise.quadratic import factorise_each, solve_each
from hawkeskit.parts.layout import Layout

# From vectors of shape (rows, any, entries) to the curvature's inverse times each.
Solver = Callable[[Floats], Floats]


def _solver(matrices: Floats, free: Array) -> Solver:
    """Of a stack of matrices, of which only the upper triangles count."""
    size = free.shape[-1]
    flat = np.ascontiguousarray(matrices).reshape(-1, size, size)
    usable = free.reshape(-1, size) & (np.einsum("naa->na", flat) > 0)
    factors = np.empty(flat.shape)
    factorise_each(flat, np.ascontiguousarray(usable), factors)

    def solve(vectors: Floats) -> Floats:
        out = np.array(vectors, order="C")
        solve_each(factors, np.ascontiguousarray(usable), out.reshape(len(flat), -1, size))
        return out

    return solve


def block_places(layout: Layout, gram: Floats) -> tuple[Ints, Ints]:
    """Where a Gram matrix of either kind has each source's products of terms, shape (sources,
    terms, terms). Only those of the upper triangles are filled in."""
    places = layout.places.T
    whole = gram.shape[-1] == gram.shape[-2]
    rows = places if whole else 0 * places + layout.n_levels + np.arange(layout.n_terms)
    return rows[:, :, None], places[:, None, :]


class Whole(NamedTuple):
    layout: Layout
    grams: Floats

    def solver(self, rows: Ints, free: Array, diagonal: Floats, blocks: Floats | None) -> Solver:
        """For the `free` entries of these rows, with more curvature on the diagonal, and within
        each source."""
        matrices = self.grams[rows]
        np.einsum("naa->na", matrices)[:] += diagonal
        if blocks is not None:
            matrices[:, *block_places(self.layout, matrices)] += blocks
        return _solver(matrices, free)


class BySource(NamedTuple):
    """Among the `levels`; `across` from those to each entry; and each source's `blocks`."""

    layout: Layout
    levels: Floats
    across: Floats
    blocks: Floats

    @staticmethod
    def of(layout: Layout, grams: Floats) -> BySource:
        levels, blocks = layout.levels, grams[:, *block_places(layout, grams)]
        across = grams[:, levels, layout.n_levels : layout.size]
        return BySource(layout, grams[:, levels, levels].copy(), across.copy(), blocks)

    def by_source(self, entries: Array) -> Array:
        """From (rows, any, terms * sources) to (rows, sources, any, terms)."""
        shape = *entries.shape[:2], self.layout.n_terms, self.layout.n_types
        return entries.reshape(shape).transpose(0, 3, 1, 2)

    def centred(self, rows: Ints, on_levels: Solver) -> tuple[Floats, Floats]:
        """The levels that stand in for a unit of each entry, and the blocks less those."""
        across = self.across[rows]
        means = on_levels(across.swapaxes(1, 2)).swapaxes(1, 2)
        explained = np.einsum("njcp,njcq->njpq", self.by_source(means), self.by_source(across))
        return means, self.blocks[rows] - explained

    def solver(self, rows: Ints, free: Array, diagonal: Floats, blocks: Floats | None) -> Solver:
        levels, edges = self.layout.levels, self.layout.branching
        matrices = self.levels[rows]
        np.einsum("naa->na", matrices)[:] += diagonal[:, levels]
        on_levels = _solver(matrices, free[:, levels])
        means, own = self.centred(rows, on_levels)
        np.einsum("njpp->njp", own)[:] += self.by_source(diagonal[:, None, edges])[:, :, 0]
        own += 0.0 if blocks is None else blocks
        on_sources = _solver(own, self.by_source(free[:, None, edges])[:, :, 0])

        def solve(vectors: Floats) -> Floats:
            rest = vectors[..., edges] - np.einsum("nkc,ncf->nkf", vectors[..., levels], means)
            moves = on_sources(self.by_source(rest)).transpose(0, 2, 3, 1).reshape(rest.shape)
            shifts = on_levels(vectors[..., levels]) - np.einsum("nkf,ncf->nkc", moves, means)
            return np.concatenate([shifts, moves], axis=2)

        return solve


def curvature_of(layout: Layout, batches: Iterable[Floats]) -> Whole | BySource:
    """From the Gram matrices of batches of rows."""
    grams = np.concatenate(list(batches))
    if grams.shape[1] == grams.shape[2]:
        return Whole(layout, np.ascontiguousarray(grams[:, : layout.size, : layout.size]))
    return BySource.of(layout, grams)
