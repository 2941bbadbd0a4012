"""A prior on the steps between neighbouring log rates, under a link that multiplies."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.parts.layout import Layout

# A step's spread is then 3, in the log of a rate, which only keeps a silence finite.
LEAST_SMOOTHNESS = 0.1


def steps_between(count: int, to_zero: bool = False) -> Floats:
    """The quadratic form of the squared steps along so many values, and from the last to zero."""
    steps = np.diff(np.eye(count + to_zero, count), axis=0)
    return steps.T @ steps


class Roughness(NamedTuple):
    """Quadratic forms in a row's `levels`, and in the `terms` of each of its sources, for a log
    rate that moves by 1 with the drive."""

    levels: Floats
    terms: Floats

    def pull(self, layout: Layout, theta: Floats) -> Floats:
        """The gradient of half the form."""
        levels = np.einsum("cd,nd->nc", self.levels, theta[:, layout.levels])
        return layout.joined(levels, np.einsum("pq,qnj->pnj", self.terms, layout.by_term(theta)))
