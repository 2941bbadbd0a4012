"""Each target's share of the quantities that have errors, and the shares joined."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats
from hawkeskit.inference.blocks import (
    Block,
    Quantities,
    Row,
    quantities,
    shape_param_covariance,
    with_own_shape_params,
)
from hawkeskit.inference.curvature import Optimum
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.expansion import erlang_densities

# A target's quantities, and its slope and curvature in the shared shape parameters.
Share = tuple[Quantities, Floats, Floats]


def term_values(kernel: Delay, span: float, delays: Floats, n_types: int) -> tuple[Floats, Floats]:
    """Each term's value, shape (delays, terms, sources); and how that moves with each shape
    parameter, shape (shape parameters, delays, terms, sources)."""
    rates, maps, *_ = kernel.expand(kernel.shape_params(), span, True)
    shared, count = len(rates) == 1, kernel.shape_params().size
    densities = erlang_densities(rates, maps.shape[2], delays)
    found = np.einsum("hpmr,nmjr->hnpj", maps[: 1 + (count if shared else 1)], densities)
    slopes = found[1:] if shared else found[1:] * np.eye(n_types)[:, None, None]
    shape = delays.size, kernel.n_terms, n_types
    return np.broadcast_to(found[0], shape), np.broadcast_to(slopes, (count, *shape))


class Joined(NamedTuple):
    """The targets' `quantities`, stacked; and the shared shape parameters' covariance, which of
    them the data pins down, and their move to the centre."""

    quantities: Quantities
    covariance: Floats
    pinned: Array
    shift: Floats

    @staticmethod
    def of(targets: Sequence[Share]) -> Joined:
        rows, slopes, curvatures = zip(*targets, strict=True)
        covariance, pinned = shape_param_covariance(np.sum(curvatures, axis=0))
        shift = np.clip(covariance @ np.sum(slopes, axis=0), -0.5, 0.5)
        stacked = Quantities(*map(np.array, zip(*rows, strict=True)))
        return Joined(stacked, covariance, pinned, shift)

    @property
    def centre(self) -> Floats:
        estimate, step, _, response = self.quantities
        return estimate + step + response @ self.shift

    @property
    def error(self) -> Floats:
        _, _, variance, response = self.quantities
        return np.sqrt(variance + ((response @ self.covariance) * response).sum(axis=2))


class Quantifier(NamedTuple):
    """A target's quantities are these sums of its `levels`, its pull on the spectral radius, its
    branchings, its jumps, and the shape parameters that it has `apart`."""

    levels: Floats
    learns_kernel: bool
    apart: int

    def at(self, optimum: Optimum) -> Callable[[int, Delay, Row, Block], Share]:
        count, layout, terms = optimum.model.n_types, optimum.layout, optimum.terms
        levels = layout.with_new_term(self.levels, terms)
        pulls, peaks = optimum.radius_gradient.by_term, optimum.peaks
        turnings: dict[bytes, Floats] = {}

        def turning_of(kernel: Delay) -> Floats:
            """How each term's jump moves with each shape parameter that is learned."""
            if (found := turnings.get(key := kernel.shape_params().tobytes())) is None:
                _, slopes = term_values(kernel, optimum.problem.source.span, np.zeros(1), count)
                turnings.clear()
                found = turnings[key] = slopes[optimum.learn[: len(slopes)], 0]
            return found

        def quantify(i: int, kernel: Delay, row: Row, block: Block) -> Share:
            pull = layout.row(0.0, pulls[:, i]) * (block.free | block.pools.any(axis=0))
            by_pair = np.stack([np.ones((terms, count)), peaks[:, i]])
            found = quantities(layout, block, row.theta, np.vstack([levels, pull]), by_pair)
            if self.learns_kernel:
                turning, branching = turning_of(kernel), row.theta[layout.places]
                found.response[-count:, : len(turning)] += (turning * branching).sum(axis=1).T
            if optimum.partners is None:
                return with_own_shape_params(block, found, self.apart)
            # What is its own mirror image has seen each event twice, as the radius and the kernel
            # have.
            copies = optimum.copies[i]
            found.variance[:] *= np.concatenate([[copies[i]] * len(levels), [2], copies, copies])
            return found, block.slope / 2, block.curvature / 2

        return quantify
