"""All that a model says of places."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hawkeskit.arrays import Floats, Ints, sum_by
from hawkeskit.data.events import Events
from hawkeskit.data.region import Region
from hawkeskit.data.surfaces import PLANE, Plane
from hawkeskit.errors import InputError
from hawkeskit.parts.marks.rules import Marks
from hawkeskit.parts.spatial.backgrounds import Background, Uniform, density_at
from hawkeskit.parts.spatial.edges import EdgeView
from hawkeskit.parts.spatial.kernels import SpatialKernel, SpatialPowerLaw

# The share of children that a region keeps is averaged over so many places, and bins of marks.
_TYPICAL_PLACES, _MARK_BINS = 256, 8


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

    def densities(self, times: Floats, places: Floats, types: Ints) -> Floats:
        """Of each one's own type's background."""
        found = np.empty(types.size)
        for code, background in enumerate(self.backgrounds):
            own = types == code
            found[own] = density_at(background, self.region, places[own], times[own])
        return found

    def drawn(self, rng: np.random.Generator, times: Floats, types: Ints) -> Floats:
        """Places for background events."""
        places = np.empty((types.size, 2))
        for code, background in enumerate(self.backgrounds):
            index = np.flatnonzero(types == code)
            for rows, own in background.at(times[index]):
                places[index[rows]] = own.draw(self.region, rng, index[rows].size)
        return places

    def scattered(self, rng: np.random.Generator, places: Floats, scores: Floats) -> Floats:
        """A child's place for each of these parents. It is NaN if it is off the globe."""
        squares = self.kernel.squares_at(rng.standard_exponential(scores.size))
        distances = np.sqrt(squares) * np.sqrt(self.kernel.variances(scores))
        return self.surface.moved(places, distances, rng.uniform(0, 2 * np.pi, scores.size))

    def kept(self, rule: Marks | None) -> Floats:
        """For each type, about the share of its children that fall in the region."""
        count = len(self.backgrounds)
        if self.kernel.whole_plane:
            return np.ones(count)
        scores, weights = np.zeros(1), np.ones(1)
        if self.kernel.growth and rule is not None and rule.draw is not None:
            marks, chances, _ = rule.draw.atoms()
            own = self.scores(rule, marks, marks.size)
            bins = ((own - own.min()) / (np.ptp(own) or 1.0) * (_MARK_BINS - 1)).round().astype(int)
            each = chances * rule.weights(marks, np.zeros(marks.size, np.int32)) + 1e-300
            weights = np.maximum(sum_by(bins, each), 1e-300)
            scores = sum_by(bins, each * own) / weights
        variances = self.kernel.variances(scores)[:, None] * np.ones(_TYPICAL_PLACES)
        views = (_typical_view(own, self.region) for own in self.backgrounds)
        shares = [[view.shares(self.kernel, own).mean() for own in variances] for view in views]
        return np.minimum(np.average(shares, axis=1, weights=weights), 1.0)


@lru_cache(maxsize=64)
def _typical_view(background: Background, region: Region) -> EdgeView:
    """From where that background's events fall."""
    return EdgeView.of(region, background.draw(region, np.random.default_rng(0), _TYPICAL_PLACES))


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
