"""All that a model says of places."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.data.region import Region
from hawkeskit.data.surfaces import PLANE, Plane
from hawkeskit.errors import InputError
from hawkeskit.parts.marks.rules import Marks
from hawkeskit.parts.spatial.backgrounds import Background, Uniform
from hawkeskit.parts.spatial.edges import EdgeView
from hawkeskit.parts.spatial.kernels import SpatialKernel, SpatialPowerLaw


@dataclass(frozen=True, eq=False)
class Space:
    """There is a background for each type."""

    kernel: SpatialKernel
    backgrounds: tuple[Background, ...]
    region: Region

    placed = True

    @property
    def surface(self) -> Plane:
        return self.region.surface

    def matched(self, events: Events) -> Events:
        """The events, as observed in this region."""
        if events.region is None:
            raise InputError(
                "The model has places, and the events have none. Give lonlat or place."
            )
        if events.region.surface != self.surface:
            kind = "lonlat" if self.region.lonlat else "on a plane"
            raise InputError(f"The model's places are {kind}, and the events' are not.")
        if events.region == self.region:
            return events
        if not events.region.guessed:
            raise InputError(
                f"The events' region is {events.region}, and the model's is {self.region}. "
                "Read them with region=model.region."
            )
        return events.replaced(region=self.region)

    def places_of(self, events: Events) -> Floats:
        assert events.places is not None
        return events.places

    def scores(self, rule: Marks | None, marks: Floats | None, count: int) -> Floats:
        """How far each mark lies above the kernel's reference."""
        if rule is None or marks is None:
            return np.zeros(count)
        reference = np.array([self.kernel.reference], np.float64)
        return rule.scores(marks) - (0.0 if np.isnan(reference[0]) else rule.scores(reference))

    def edge_view(self, places: Floats) -> EdgeView:
        if self.kernel.whole_plane:
            return EdgeView.endless(len(places))
        return EdgeView.of(self.region, places)

    def densities(self, places: Floats, types: Ints) -> Floats:
        """Of each one's own type's background."""
        found = np.empty(types.size)
        for code, background in enumerate(self.backgrounds):
            found[types == code] = background.density(self.region, places[types == code])
        return found

    def scattered(self, rng: np.random.Generator, places: Floats, scores: Floats) -> Floats:
        """A child's place for each of these parents. It is NaN if it is off the globe."""
        squares = self.kernel.squares_at(rng.standard_exponential(scores.size))
        distances = np.sqrt(squares) * np.sqrt(self.kernel.variances(scores))
        return self.surface.moved(places, distances, rng.uniform(0, 2 * np.pi, scores.size))

    def with_kernel(self, kernel: SpatialKernel) -> Space:
        return replace(self, kernel=kernel)


@dataclass(frozen=True, eq=False)
class Nowhere(Space):
    """For events with no places that need sums over pairs: all are at one point, where every
    density is 1."""

    placed = False

    @staticmethod
    def of(n_types: int) -> Nowhere:
        flat = SpatialPowerLaw(1 / math.sqrt(math.pi), 2.0, growth=0.0, whole_plane=True)
        return Nowhere(flat, (Uniform(1.0),) * n_types, None)  # type: ignore[arg-type]

    @property
    def surface(self) -> Plane:
        return PLANE

    def matched(self, events: Events) -> Events:
        return events.without_places()

    def places_of(self, events: Events) -> Floats:
        return np.zeros((events.times.size, 2))
