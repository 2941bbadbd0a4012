"""Symmetric matrices, or stacks of them, whose entries may differ by orders of magnitude."""

from contextlib import suppress

import numpy as np

from hawkeskit.arrays import Array, Floats

_SMALL = 48


def symmetric(upper: Floats) -> Floats:
    return np.triu(upper) + np.triu(upper, 1).swapaxes(-1, -2)


def _scaled(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """With a diagonal of 1 or 0; the root of the diagonal; and what it was multiplied by."""
    roots = np.sqrt(np.maximum(np.einsum("...aa->...a", matrix), 0.0))
    scale = np.divide(1, roots, out=np.zeros(roots.shape), where=roots > 0)
    scales = scale[..., :, None] * scale[..., None, :]
    return matrix * scales, roots, scales


def _invert_lower(lower: Array) -> Array:
    """In place. SciPy's routine would hold the GIL."""
    if len(lower) <= _SMALL:
        lower[:] = np.linalg.inv(lower)
        return lower
    half = len(lower) // 2
    first, second = _invert_lower(lower[:half, :half]), _invert_lower(lower[half:, half:])
    lower[half:, :half] = -second @ (lower[half:, :half] @ first)
    return lower


def inverse(matrix: Floats) -> Floats:
    """Rows and columns with nothing on the diagonal stay empty."""
    unit, _, scales = _scaled(matrix)
    np.einsum("...aa->...a", unit)[:] += 1e-12
    if unit.ndim == 2 and len(unit) > 2 * _SMALL:
        with suppress(np.linalg.LinAlgError):  # rounding can leave it short of positive
            lower = np.linalg.cholesky(unit)
            # Where no row is nearly a mix of others, single precision gives five digits sooner.
            root = _invert_lower(
                lower.astype(np.float32) if lower.diagonal().min() > 0.2 else lower
            )
            return root.T @ root * scales
    return np.linalg.inv(unit) * scales


def root_of(covariance: Floats) -> Floats:
    """A matrix whose product with its own transpose is the covariance, which may be singular."""
    unit, roots, _ = _scaled(covariance)
    sizes, axes = np.linalg.eigh(unit)
    return roots[..., :, None] * axes * np.sqrt(np.maximum(sizes, 0.0))[..., None, :]
