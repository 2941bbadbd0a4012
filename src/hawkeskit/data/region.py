"""The part of a plane or of the globe in which events were observed."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
lazy import shapely

from hawkeskit.arrays import Array, Floats, checked
from hawkeskit.data.surfaces import GLOBE, PLANE, Plane
from hawkeskit.errors import InputError
from hawkeskit.tables import cell

_FORMS = "Give its corners, a box as (west, south, east, north), or a GeoJSON file."
MAX_CORNERS = 100_000


@dataclass(frozen=True, repr=False)
class Region:
    """A Shapely `polygon`, whose edges are straight in the coordinates and belong to it. It was
    `guessed` if it was drawn around the events."""

    polygon: Any
    surface: Plane = PLANE
    guessed: bool = field(default=False, compare=False)

    def __repr__(self) -> str:
        west, south, east, north = self.polygon.bounds
        first, second = self.surface.names
        unit = f" {self.surface.unit}^2" if self.surface.unit else ""
        extent = f"{first} {west:.5g} to {east:.5g}, {second} {south:.5g} to {north:.5g}"
        return f"an area of {cell(self.area)}{unit}, within {extent}"

    @property
    def lonlat(self) -> bool:
        return self.surface == GLOBE

    @cached_property
    def _outline(self) -> Any:
        """With edges short enough to be straight on the surface, and the inside on their left."""
        rough = shapely.transform(self.polygon, self.surface.flattened).area
        length = min(self.surface.straight_length(math.sqrt(rough)), self.polygon.length)
        return shapely.orient_polygons(shapely.segmentize(self.polygon, length))

    @cached_property
    def flat(self) -> Any:
        """On the surface's map that keeps areas."""
        return shapely.transform(self._outline, self.surface.flattened)

    @property
    def area(self) -> float:
        return float(self.flat.area)

    @property
    def rings(self) -> list[Floats]:
        """The corners of each closed line of its edge."""
        rings = shapely.get_rings(shapely.get_parts(self._outline))
        return [shapely.get_coordinates(ring) for ring in rings]

    @cached_property
    def segments(self) -> Floats:
        """The two ends of each piece of its edge, as points. Shape (pieces, 6)."""
        corners = map(self.surface.points, self.rings)
        return np.vstack([np.hstack([points[:-1], points[1:]]) for points in corners])

    def aligned(self, places: Floats) -> Floats:
        """With longitudes on the side of the date line that its own are on."""
        if not self.lonlat:
            return places
        west, _, east, _ = self.polygon.bounds
        turns = np.round((places[:, 0] - (west + east) / 2) / 360)
        return np.column_stack([places[:, 0] - 360 * turns, places[:, 1]])

    @cached_property
    def _wkb(self) -> bytes:
        return shapely.to_wkb(self.polygon)

    def contains(self, places: Floats) -> Array:
        # A prepared polygon is not safe in threads, and a copy costs little.
        polygon, found = shapely.from_wkb(self._wkb), np.zeros(len(places), bool)
        shapely.prepare(polygon)
        for turn in self.surface.turns:
            found |= shapely.intersects_xy(polygon, places[:, 0] + turn, places[:, 1])
        return found

    def cell_areas(self, across: Floats, up: Floats) -> Floats:
        """Its area in each cell between these edges, shape (rows, columns)."""
        across = self.surface.flattened(np.column_stack([across, 0 * across]))[:, 0]
        up = self.surface.flattened(np.column_stack([0 * up, up]))[:, 1, None]
        cells = shapely.box(across[:-1], up[:-1], across[1:], up[1:])
        shapely.prepare(self.flat)
        whole = shapely.contains(self.flat, cells)
        cut = ~whole & shapely.intersects(self.flat, cells)
        areas = shapely.area(cells) * whole
        areas[cut] = shapely.area(shapely.intersection(cells[cut], self.flat))
        return areas

    @cached_property
    def _triangles(self) -> tuple[Floats, Floats]:
        """Their corners on the flat map, and their shares of the area."""
        parts = shapely.get_parts(shapely.constrained_delaunay_triangles(self.flat))
        areas = shapely.area(parts)
        return shapely.get_coordinates(parts).reshape(-1, 4, 2)[:, :3], areas / areas.sum()

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Places that fall evenly."""
        corners, shares = self._triangles
        chosen = corners[rng.choice(shares.size, count, p=shares)]
        flat = np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), count), chosen)
        return self.surface.unflattened(flat)

    def settings(self) -> dict[str, Any]:
        """As GeoJSON."""
        return json.loads(shapely.to_geojson(self.polygon))


def as_region(given: Any, surface: Plane) -> Region:
    """From corners, a box, GeoJSON or its file, or anything with a `__geo_interface__`."""
    if isinstance(given, Region):
        if given.surface != surface:
            raise InputError("Either the region and the places are both lonlat, or neither is.")
        return given
    if isinstance(given, str | os.PathLike):
        polygon = _from_geojson(Path(given).expanduser().read_bytes())
    elif isinstance(given, Mapping) or hasattr(given, "__geo_interface__"):
        polygon = _from_geojson(json.dumps(getattr(given, "__geo_interface__", given), default=str))
    else:
        polygon = _from_corners(checked("region", given, signed=True), surface)
    if (count := shapely.get_num_coordinates(polygon)) > MAX_CORNERS:
        raise InputError(f"The region has {count:,} corners, and the limit is {MAX_CORNERS:,}.")
    if not (polygon.is_valid and polygon.area > 0):
        reason = "it has no area" if polygon.is_valid else shapely.is_valid_reason(polygon)
        raise InputError(f"The region is no proper polygon: {reason}. List its corners in turn.")
    west, south, east, north = polygon.bounds
    if surface == GLOBE and (max(-south, north) > 90 or east - west > 360):
        raise InputError("The region does not lie on the globe. Give longitudes, then latitudes.")
    return Region(polygon, surface)


def _from_geojson(text: str | bytes) -> Any:
    try:
        parts = shapely.get_parts(shapely.force_2d(shapely.from_geojson(text)))
    except shapely.errors.GEOSException as error:
        raise InputError(f"The region is not GeoJSON ({error}). {_FORMS}") from None
    polygons = parts[shapely.area(parts) > 0]
    if not polygons.size:
        raise InputError(f"The region's GeoJSON holds no polygon. {_FORMS}")
    return polygons[0] if polygons.size == 1 else shapely.union_all(shapely.make_valid(polygons))


def _from_corners(corners: Floats, surface: Plane) -> Any:
    if corners.shape in ((4,), (2, 2)):
        west, south, east, north = corners.ravel()
        east += 360 * (surface == GLOBE and east < west)
        if not (west < east and south < north):
            raise InputError("A box is (west, south, east, north), and must have an area.")
        return shapely.box(west, south, east, north)
    if corners.ndim != 2 or corners.shape[1] != 2 or len(corners) < 3:
        raise InputError(f"region has shape {corners.shape}. {_FORMS}")
    if surface == GLOBE and np.ptp(corners[:, 0]) < 360:  # an edge takes the short way round
        corners = np.column_stack([np.unwrap(corners[:, 0], period=360), corners[:, 1]])
    return shapely.Polygon(corners)


def region_around(places: Floats, surface: Plane) -> Region:
    """Their convex hull, grown by the area that a hull of so few places is likely to lack."""
    too_few = InputError("The places are too few, or on one line, to show a region. Give region.")
    if len(places) < 3:
        raise too_few
    hull = shapely.convex_hull(shapely.linestrings(surface.together(places)))
    if not hull.area > 1e-12 * hull.length**2:
        raise too_few
    corners = shapely.get_num_coordinates(hull) - 1
    margin = hull.area / hull.length * corners / max(len(places) - corners, 1)
    grown = shapely.buffer(hull, margin, join_style="mitre")
    if surface == GLOBE:
        middle = (hull.bounds[0] + hull.bounds[2]) / 2
        grown = shapely.intersection(grown, shapely.box(middle - 180, -90, middle + 180, 90))
    return Region(grown, surface, True)


def placed(places: Any, lonlat: Any, region: Any) -> tuple[Floats | None, Region | None]:
    """The arguments of `Events`, checked."""
    if places is None and lonlat is None:
        if region is not None:
            raise InputError("A region needs places. Give lonlat (--lonlat), or those on a plane.")
        return None, None
    if places is not None and lonlat is not None:
        raise InputError("Give places either on a plane or as lonlat.")
    surface = PLANE if lonlat is None else GLOBE
    known = surface.checked(places if lonlat is None else lonlat)
    if region is None:
        return known, region_around(known, surface)
    found = as_region(region, surface)
    if known.size and not found.contains(known).any():
        (west, south), (east, north) = known.min(axis=0), known.max(axis=0)
        raise InputError(
            f"No event lies in the region, which is {found}. They lie from ({west:g}, {south:g}) "
            f"to ({east:g}, {north:g}). A box is (west, south, east, north)."
        )
    return known, found
