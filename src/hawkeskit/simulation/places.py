"""Where simulated events fall, generation by generation."""

from dataclasses import dataclass

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.parts.marks.rules import Marks
from hawkeskit.parts.spatial.space import Space


@dataclass(frozen=True, eq=False)
class Placer:
    """`past` is the history that the simulation has. A place is held as the complex number x + iy,
    so that it is one more column, and is NaN for a child that falls outside the region."""

    space: Space
    rule: Marks | None
    past: Events

    def of_background(self, rng: np.random.Generator, times: Floats, types: Ints) -> Array:
        return self.space.drawn(rng, times, types).view(np.complex128)[:, 0]

    def of_children(self, rng: np.random.Generator, parents: Array, marks: Floats | None) -> Array:
        """One for each of these places and marks of parents."""
        scores = self.space.scores(self.rule, marks, parents.size)
        places = self.space.scattered(rng, as_pairs(parents), scores)
        return np.where(self.space.region.contains(places), places @ [1, 1j], np.nan)

    def of_heirs(self, rng: np.random.Generator, ancestors: Ints) -> Array:
        """One for each of these events of the history."""
        own = self.past.replaced(ancestors)
        return self.of_children(rng, self.space.places_of(own) @ [1, 1j], own.marks)


def as_pairs(places: Array) -> Floats:
    return np.column_stack([places.real, places.imag])
