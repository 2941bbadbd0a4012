"""Where places lie: on a plane, or on the globe as longitude and latitude.

Loops see a place as a point in three dimensions, and a distance as a straight line. On a sphere, as
on a plane, the area within such a distance r is exactly pi r^2, so one kernel serves both.
"""

import math
from dataclasses import dataclass

import numpy as np

from hawkeskit.arrays import Floats, checked
from hawkeskit.errors import InputError, RowError

# In km: the equator's, which the ETAS programs in common use also take.
EARTH_RADIUS = 6378.1
# Beyond this a squared distance could overflow.
_FARTHEST = 1e100


@dataclass(frozen=True)
class Plane:
    """Places are (x, y), in any one unit."""

    names = ("x", "y")
    unit, area_unit = "", "unit of area"
    # 1 over the radius.
    curvature = 0.0
    # What can be added to a first coordinate with no change of place.
    turns = (0.0,)

    def checked(self, given: object) -> Floats:
        """Shape (places, 2)."""
        places = checked("places", given, signed=True)  # type: ignore[arg-type]
        places = places.reshape(-1, 2) if places.shape in ((0,), (2,)) else places
        if places.ndim != 2 or places.shape[1] != 2:
            raise InputError(f"places has shape {places.shape}. Give two numbers for each.")
        if (far := np.abs(places).max(axis=1, initial=0.0) > _FARTHEST).any():
            raise RowError(int(far.argmax()), "the place is too far to compute. Correct it.")
        return places

    def points(self, places: Floats) -> Floats:
        return np.column_stack([places, np.zeros(len(places))])

    def moved(self, places: Floats, distances: Floats, bearings: Floats) -> Floats:
        """NaN where there is no place that far away."""
        distances = np.where(distances < _FARTHEST / 1e3, distances, np.nan)
        return places + distances[:, None] * np.column_stack([np.sin(bearings), np.cos(bearings)])

    def flattened(self, places: Floats) -> Floats:
        """On a map that keeps areas."""
        return places

    def unflattened(self, flat: Floats) -> Floats:
        return flat

    def together(self, places: Floats) -> Floats:
        """The same places, with no seam running between them."""
        return places

    def straight_length(self, size: float) -> float:
        """In coordinates: how long a piece of the edge of a region this large is still straight."""
        return math.inf


@dataclass(frozen=True)
class Globe(Plane):
    """Places are (longitude, latitude) in degrees, and distances are in km."""

    names = ("longitude", "latitude")
    unit, area_unit = "km", "km^2"
    curvature = 1 / EARTH_RADIUS
    turns = (0.0, 360.0, -360.0)  # type: ignore[assignment]

    def checked(self, given: object) -> Floats:
        places = super().checked(given)
        for axis, limit in ((1, 90), (0, 360)):
            if (beyond := np.abs(places[:, axis]) > limit).any():
                row = int(beyond.argmax())
                raise RowError(
                    row,
                    f"the {self.names[axis]} {places[row, axis]:g} is beyond {limit} degrees. "
                    "Give the longitude first, and then the latitude.",
                )
        return places

    def points(self, places: Floats) -> Floats:
        east, north = np.radians(places).T
        across = np.cos(north)
        axes = across * np.cos(east), across * np.sin(east), np.sin(north)
        return EARTH_RADIUS * np.column_stack(axes)

    def moved(self, places: Floats, distances: Floats, bearings: Floats) -> Floats:
        halves = distances / (2 * EARTH_RADIUS)
        arcs = 2 * np.arcsin(np.where(halves <= 1, halves, np.nan))
        north = np.radians(places[:, 1])
        ahead = np.sin(arcs) * np.cos(bearings)
        outward = np.cos(north) * np.cos(arcs) - np.sin(north) * ahead
        upward = np.sin(north) * np.cos(arcs) + np.cos(north) * ahead
        sideways = np.sin(arcs) * np.sin(bearings)
        longitudes = places[:, 0] + np.degrees(np.arctan2(sideways, outward))
        latitudes = np.degrees(np.arctan2(upward, np.hypot(outward, sideways)))
        return np.column_stack([_wrapped(longitudes), latitudes])

    def flattened(self, places: Floats) -> Floats:
        east, north = np.radians(places).T
        return EARTH_RADIUS * np.column_stack([east, np.sin(north)])

    def unflattened(self, flat: Floats) -> Floats:
        east, height = flat.T / EARTH_RADIUS
        return np.column_stack([_wrapped(np.degrees(east)), np.degrees(np.arcsin(height))])

    def together(self, places: Floats) -> Floats:
        longitudes = _wrapped(places[:, 0])
        ordered = np.sort(longitudes)
        west = ordered[np.diff(ordered, prepend=ordered[-1] - 360).argmax()]
        return np.column_stack([longitudes + 360 * (longitudes < west), places[:, 1]])

    def straight_length(self, size: float) -> float:
        """It sags by a millionth of the size."""
        return math.degrees(math.sqrt(8e-6 * size / EARTH_RADIUS))


def _wrapped(longitudes: Floats) -> Floats:
    return np.where(np.abs(longitudes) > 180, (longitudes + 180) % 360 - 180, longitudes)


PLANE, GLOBE = Plane(), Globe()
