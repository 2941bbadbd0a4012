"""The leading eigenvalue of a branching matrix.

In a large one it mostly stands well clear of the rest, and powers then find it far sooner than a
decomposition does.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import eig

from hawkeskit.arrays import Floats

_LARGE, _STEPS = 300, 200
# The other eigenvalues' sizes must be under this share of its own.
_CLEAR = 0.85


class Leading(NamedTuple):
    """The eigenvalue of greatest real part, the sizes of its vectors' entries, and how near
    another eigenvalue can be."""

    value: float
    left: Floats
    right: Floats
    lead: float


def _settled(matrix: Floats, vector: Floats) -> Floats | None:
    """The direction that powers lead to, unless they are slow to."""
    for done in range(_STEPS):
        following = matrix @ vector
        if not 0 < (length := np.linalg.norm(following)) < np.inf:
            return None
        moved, vector = np.linalg.norm(following / length - vector), following / length
        if moved < 1e-14:
            return vector
        if done > 20 and moved > _CLEAR**done:
            break
    return None


def _by_powers(matrix: Floats) -> Leading | None:
    if len(matrix) < _LARGE:
        return None
    rng = np.random.default_rng(0)
    right = _settled(matrix, rng.random(len(matrix)))
    left = None if right is None else _settled(matrix.T, rng.random(len(matrix)))
    if left is None or right is None or abs(left @ right) < 1e-3:
        return None
    value, rest, steps = float(right @ matrix @ right), rng.normal(size=len(matrix)), 40
    for _ in range(steps):
        rest = matrix @ rest / value
        rest -= right * (left @ rest) / (left @ right)
    others = float(np.linalg.norm(rest)) ** (1 / steps)
    return Leading(value, abs(left), abs(right), value * (1 - others)) if others < _CLEAR else None


def radius(matrix: Floats) -> float:
    """The largest size of any eigenvalue."""
    found = _by_powers(matrix)
    return found.value if found else float(np.abs(np.linalg.eigvals(matrix)).max())


def greatest_real_part(matrix: Floats) -> float:
    found = _by_powers(matrix)
    return found.value if found else float(np.linalg.eigvals(matrix).real.max())


def leading(matrix: Floats) -> Leading:
    if found := _by_powers(matrix):
        return found
    values, left, right = eig(matrix, left=True)
    top = values.real.argmax()
    lead = np.abs(np.delete(values, top) - values[top]).min(initial=np.inf)
    return Leading(values[top].real, np.abs(left[:, top]), np.abs(right[:, top]), float(lead))
