"""Where the events that nothing triggers fall: a density over the region."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hawkeskit.arrays import Array, Floats, checked, positive, sum_by, whole
from hawkeskit.data.region import Region
from hawkeskit.data.surfaces import Plane
from hawkeskit.errors import InputError
from hawkeskit.loops.spatial.bumps import EXPONENT, add_bumps
from hawkeskit.parts.spatial.kernels import SpatialGaussian, SpatialKernel, SpatialPowerLaw
from hawkeskit.work import in_order
lazy from hawkeskit.reading.side_tables import read_grid

_AT_ONCE = 128
# Places are proposed at most this many at a time.
_PROPOSED = 2_000_000
MAX_CELLS = 4_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Background:
    name: ClassVar[str]

    def at(self, times: Floats) -> Iterator[tuple[Array | slice, Background]]:
        """The maps that hold at these times, each with its rows."""
        yield slice(None), self

    def density(self, region: Region, places: Floats) -> Floats:
        raise NotImplementedError

    def _proposed(self, region: Region, rng: np.random.Generator, count: int) -> Floats:
        """Places, of which those in the region have its density."""
        raise NotImplementedError

    def draw(self, region: Region, rng: np.random.Generator, count: int) -> Floats:
        found, tried = np.empty((0, 2)), 0
        while len(found) < count:
            wanted = int(
                min(1.2 * (count - len(found)) * (tried + 1) / (len(found) + 1), _PROPOSED)
            )
            places = self._proposed(region, rng, wanted + 8)
            found, tried = np.vstack([found, places[region.contains(places)]]), tried + len(places)
        return found[:count]

    def describe(self) -> str:
        return self.name

    def settings(self) -> dict[str, Any]:
        given = ((name, getattr(self, name)) for name in self.__dataclass_fields__)
        return {
            name: own.tolist() if isinstance(own, np.ndarray) else own
            for name, own in given
            if own is not None and name != "name"
        }

    def __repr__(self) -> str:
        return f"<{self.describe()}>"


@dataclass(frozen=True, eq=False, repr=False)
class Uniform(Background):
    """A background that is the same all over the region.

    Parameters
    ----------
    area
        The region's area, as a published model has it. By default it is measured.
    """

    name = "uniform"
    area: float | None = None

    def __post_init__(self) -> None:
        if self.area is not None:
            self.__dict__["area"] = positive("area", self.area)

    def density(self, region: Region, places: Floats) -> Floats:
        return np.full(len(places), 1 / (self.area or region.area))

    def _proposed(self, region: Region, rng: np.random.Generator, count: int) -> Floats:
        return region.draw(rng, count)


@dataclass(frozen=True, eq=False, repr=False)
class Grid(Background):
    """A background that is given on even cells.

    Parameters
    ----------
    values
        In proportion to the rate for each unit of area, shape (rows, columns). The first row is the
        southernmost, and the first column the westernmost.
    bounds
        The grid's (west, south, east, north). Beyond them the background is zero. By default they
        are the region's.
    """

    name = "grid"
    values: Any
    bounds: Any = None

    def __post_init__(self) -> None:
        values = checked("the grid's values", self.values)
        if values.ndim != 2 or not 0 < values.size <= MAX_CELLS:
            raise InputError(
                f"The grid has shape {values.shape}. Give rows of up to {MAX_CELLS:,} cells in all."
            )
        self.__dict__["values"] = values
        if self.bounds is not None:
            bounds = checked("bounds", self.bounds, signed=True)
            if bounds.shape != (4,) or not (bounds[:2] < bounds[2:]).all():
                raise InputError("The grid's bounds are (west, south, east, north), and rise.")
            self.__dict__["bounds"] = bounds

    @staticmethod
    def read(source: Any) -> Grid:
        """From a file or a data frame with a row for each cell: first the two coordinates of its
        middle, and last its value, as a map is saved. Cells that have no row are zero."""
        return Grid(*read_grid(source))

    def _edges(self, region: Region) -> tuple[Floats, Floats]:
        box = np.reshape(region.polygon.bounds if self.bounds is None else self.bounds, (2, 2))
        middle = box.mean(axis=0, keepdims=True)
        (west, south), (east, north) = box + region.aligned(middle) - middle
        rows, columns = self.values.shape
        return np.linspace(west, east, columns + 1), np.linspace(south, north, rows + 1)

    @cached_property
    def _known_areas(self) -> dict[Region, Floats]:
        return {}

    def _areas(self, region: Region) -> Floats:
        if region not in self._known_areas:
            self._known_areas[region] = region.cell_areas(*self._edges(region))
        if not (self._known_areas[region] * self.values).any():
            raise InputError("The background's grid is zero all over the region. Check its bounds.")
        return self._known_areas[region]

    def density(self, region: Region, places: Floats) -> Floats:
        covered, cells = np.ones(len(places), bool), []
        for edges, own in zip(self._edges(region), region.aligned(places).T, strict=True):
            covered &= (edges[0] <= own) & (own <= edges[-1])
            cells.append(np.searchsorted(edges[1:-1], own, "right"))
        return covered * self.values[cells[1], cells[0]] / (self._areas(region) * self.values).sum()

    def _proposed(self, region: Region, rng: np.random.Generator, count: int) -> Floats:
        (across, up), surface = self._edges(region), region.surface
        heights = np.diff(surface.flattened(np.column_stack([0 * up, up]))[:, 1])
        masses = self.values * heights[:, None] * (self._areas(region) > 0)
        chosen = rng.choice(masses.size, count, p=masses.ravel() / masses.sum())
        rows, columns = np.unravel_index(chosen, masses.shape)
        low, high = (
            surface.flattened(np.column_stack([across[columns + k], up[rows + k]])) for k in (0, 1)
        )
        return surface.unflattened(rng.uniform(low, high))


@dataclass(frozen=True, eq=False, repr=False)
class Smoothed(Background):
    """A background that a fit smooths from the events, each weighted by its chance of being
    background, so that a lasting hot spot is not taken for triggering.

    Parameters
    ----------
    neighbours
        Each event is spread over the distance to this nearest neighbour. By default the fit mixes
        several such smoothings and a uniform one, as they best predict events at other times.
    least
        The least such distance.
    gaussian
        Whether the bumps are normal. By default their tails are heavy.
    leave_out
        Whether, within the time fitted, each twentieth of the events has the map of the others.
        Without that a cluster that comes and goes passes for background, but some published fits
        are made so.
    """

    name = "smoothed"
    neighbours: int | None = None
    least: float | None = None
    gaussian: bool = False
    leave_out: bool = True

    def __post_init__(self) -> None:
        if self.neighbours is not None:
            whole("neighbours", self.neighbours)
        elif not self.leave_out:
            raise InputError("With leave_out=False no smoothing can be chosen. Give neighbours.")
        if self.least is not None:
            positive("least", self.least)


@dataclass(frozen=True, eq=False, repr=False)
class Bumps(Background):
    """What smoothing gives: the share `uniform`, and layers of bumps at the `centres`.

    `widths` and `factors` have a row for each layer. A bump's mass, with what lies outside the
    region, is its factor times its centre's share of the weight. A row of `weights` is a stretch of
    time, a centre and a weight. Between its two `cuts`, if there are any, a stretch's own weights
    do not count.
    """

    name = "bumps"
    centres: Any
    widths: Any
    factors: Any
    weights: Any
    uniform: float
    cuts: Any = ()
    gaussian: bool = False

    def __post_init__(self) -> None:
        own = {
            name: checked(name, getattr(self, name), signed=True) for name in ("centres", "cuts")
        }
        own |= {
            name: checked(name, getattr(self, name)) for name in ("widths", "factors", "weights")
        }
        self.__dict__.update(own, uniform=checked("uniform", self.uniform).item(0))
        count = len(self.centres)
        shapes = (
            self.centres.shape,
            self.widths.shape[1:],
            self.factors.shape,
            self.weights.shape[1:],
        )
        if shapes != ((count, 2), (count,), self.widths.shape, (3,)) or not (
            0 <= self.weights[:, 1].max(initial=-1) < count and self.weights[:, 2].any()
        ):
            raise InputError("Each bump needs two coordinates, widths, factors and weights.")
        if not (self.widths.all() and self.factors.all()):
            raise InputError("The bumps' widths and factors must be above zero.")

    @staticmethod
    def kernel_of(gaussian: bool) -> SpatialKernel:
        return SpatialGaussian(1.0) if gaussian else SpatialPowerLaw(1.0, EXPONENT)

    def at(self, times: Floats) -> Iterator[tuple[Array | slice, Background]]:
        stretches = np.searchsorted(self.cuts, times, "right") - 1
        stretches[stretches == self.cuts.size - 1] = -1
        for stretch in np.unique(stretches):
            own, weights = copy(self), self.weights[self.weights[:, 0] != stretch]
            own.__dict__.update(weights=weights, cuts=self.cuts[:0], _points=self._points)
            yield stretches == stretch, own if weights[:, 2].any() else Uniform()

    @cached_property
    def _points(self) -> dict[Plane, Floats]:
        """Those of the centres, once they are known."""
        return {}

    @property
    def _masses(self) -> Floats:
        _, owners, weights = self.weights.T
        by_centre = sum_by(owners.astype(np.int64), weights, len(self.centres))
        return (self.factors * by_centre / by_centre.sum()).ravel()

    def density(self, region: Region, places: Floats) -> Floats:
        surface, masses = region.surface, self._masses
        points, out = surface.points(places), np.full(len(places), self.uniform / region.area)
        if surface not in self._points:
            self._points[surface] = np.tile(surface.points(self.centres).T, len(self.widths)).copy()
        bumps = np.vstack([self._points[surface], self.widths.ravel() ** 2, masses])

        def add(low: int) -> None:
            rows = slice(low, low + _AT_ONCE)
            add_bumps(points[rows], bumps, bool(self.gaussian), out[rows])

        list(in_order(add, range(0, out.size, _AT_ONCE), 0.5 * out.size * masses.size))
        return out

    def _proposed(self, region: Region, rng: np.random.Generator, count: int) -> Floats:
        masses = np.append(self._masses, self.uniform)
        chosen = rng.choice(masses.size, count, p=masses / masses.sum())
        even = chosen == masses.size - 1
        bumps, places = chosen[~even], np.empty((count, 2))
        squares = self.kernel_of(self.gaussian).squares_at(rng.standard_exponential(bumps.size))
        distances = self.widths.ravel()[bumps] * np.sqrt(squares)
        centres, bearings = self.centres[bumps % len(self.centres)], rng.random(bumps.size)
        places[~even] = region.surface.moved(centres, distances, 2 * np.pi * bearings)
        places[even] = region.draw(rng, int(even.sum()))
        return places

    def describe(self) -> str:
        return f"smoothed around {len(self.centres):,} places, {self.uniform:.0%} of it uniform"


def density_at(background: Background, region: Region, places: Floats, times: Floats) -> Floats:
    found = np.empty(times.size)
    for rows, own in background.at(times):
        found[rows] = own.density(region, places[rows])
    return found


BACKGROUNDS = {kind.name: kind for kind in (Uniform, Grid, Bumps)}


def as_backgrounds(given: Any, default: Background, n_types: int) -> tuple[Background, ...]:
    """One for each type, from one for all or a list."""
    words = {"uniform": Uniform(), "smoothed": Smoothed(), None: default}
    each = list(given) if isinstance(given, list | tuple) else [given] * n_types
    found = tuple(words.get(own) if isinstance(own, str | None) else own for own in each)
    if len(found) != n_types or not all(isinstance(own, Background) for own in found):
        raise InputError(
            "background must be 'smoothed', 'uniform' or a Grid, for all types or for each."
        )
    return found  # type: ignore[return-value]
