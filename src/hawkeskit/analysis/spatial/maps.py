"""Values on even cells over a region."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from hawkeskit.arrays import Floats, positive
from hawkeskit.data.clock import Clock
from hawkeskit.data.region import Region
from hawkeskit.errors import InputError
from hawkeskit.files import PathLike
from hawkeskit.parts.spatial.backgrounds import MAX_CELLS
from hawkeskit.parts.spatial.space import Space
from hawkeskit.tables import Table, cell
lazy from hawkeskit.reading.write import write_columns

# By default, about this many cells cover the region's box.
_USUAL_CELLS = 2500
# A background is drawn at least this often, and this often for each cell, up to the last.
_LEAST_DRAWS, _DRAWS_A_CELL, _MOST_DRAWS = 300_000, 30, 5_000_000


@dataclass(frozen=True, eq=False)
class Cells:
    """Their edges are whole multiples of their side."""

    region: Region
    across: Floats
    up: Floats

    @staticmethod
    def of(region: Region, side: float | None, count: float = _USUAL_CELLS) -> Cells:
        """By default the `side` is a round number that gives about this `count`."""
        low, high = np.reshape(region.polygon.bounds, (2, 2))
        if side is None:
            rough = math.sqrt(np.prod(high - low) / count)
            sides = np.array([1, 2, 5, 10]) * 10.0 ** math.floor(math.log10(rough))
            side = sides[np.abs(np.log(sides / rough)).argmin()]
        side = positive("cell", side)
        firsts, lasts = np.floor(low / side + 1e-9), np.ceil(high / side - 1e-9)
        if (size := np.prod(lasts - firsts)) > MAX_CELLS:
            raise InputError(
                f"cell={side:g} gives {size:,.0f} cells, of at most {MAX_CELLS:,}. Raise it."
            )
        digits = 9 - math.floor(math.log10(side))
        edges = (np.arange(a, max(b, a + 1) + 1) * side for a, b in zip(firsts, lasts, strict=True))
        across, up = (own.round(digits) for own in edges)
        return Cells(region, across, up.clip(-90, 90) if region.lonlat else up)

    @cached_property
    def areas(self) -> Floats:
        """Of the region, in each."""
        return self.region.cell_areas(self.across, self.up)

    def counted(self, places: Floats) -> Floats:
        """Of places in the region. Shape (rows, columns)."""
        across, up = self.region.aligned(places).T
        rows = np.searchsorted(self.up[1:-1], up, "right")
        columns = np.searchsorted(self.across[1:-1], across, "right")
        counts = np.bincount(rows * (self.across.size - 1) + columns, minlength=self.areas.size)
        return counts.reshape(self.areas.shape).astype(np.float64)

    def background(self, space: Space, counts: Floats) -> Floats:
        """Where so many background events of each type are expected, from many draws."""
        rng, expected = np.random.default_rng(0), np.zeros(self.areas.shape)
        draws = np.clip(_DRAWS_A_CELL * expected.size, _LEAST_DRAWS, _MOST_DRAWS)
        for background, count in zip(space.backgrounds, counts, strict=True):
            if count:
                places = background.draw(space.region, rng, int(draws * count / counts.sum()) + 1)
                # A cell that no draw has reached may yet have events.
                drawn = self.counted(places) + 0.1 * self.areas / self.areas.max()
                expected += count * drawn / drawn.sum()
        return expected


@dataclass(frozen=True, eq=False, repr=False)
class Map:
    """Named `layers` on the cells, each of shape (rows, columns) from the south-west, with NaN
    outside the region. `values` is the first."""

    cells: Cells
    layers: dict[str, Floats]
    title: str

    def __post_init__(self) -> None:
        inside = self.cells.areas > 0
        self.__dict__["layers"] = {k: np.where(inside, v, np.nan) for k, v in self.layers.items()}

    @property
    def values(self) -> Floats:
        return next(iter(self.layers.values()))

    @property
    def edges(self) -> tuple[Floats, Floats]:
        """Of the columns, and of the rows."""
        return self.cells.across, self.cells.up

    def table(self) -> Table:
        """A row for each cell in the region: its middle, its area there, and its values."""
        rows, columns = np.nonzero(self.cells.areas)
        across, up = (((own[1:] + own[:-1]) / 2) for own in self.edges)
        middles = zip(self.cells.region.surface.names, (across[columns], up[rows]), strict=True)
        values = {"area": self.cells.areas, **self.layers}
        named = {name: layer[rows, columns] for name, layer in values.items()}
        return Table(dict(middles) | named, self.title, 10)

    def to_frame(self) -> pd.DataFrame:
        return self.table().to_frame()

    def to_dict(self) -> dict[str, Any]:
        return self.table().to_dict()

    def save(self, path: PathLike) -> None:
        """Write the table as CSV, TSV, JSON Lines or Parquet."""
        write_columns(dict(self.table().columns), Clock(), path)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        table, side = self.table(), cell(float(np.diff(self.cells.across)[0]))
        order = np.argsort(-np.abs(table[next(iter(self.layers))]), kind="stable")
        title = f"{self.title}: {len(table):,} cells of side {side}, the 10 largest"
        columns: dict[str, Any] = {name: table[name][order[:10]] for name in table.columns}
        for name in self.cells.region.surface.names:
            columns[name] = [f"{middle:.9g}" for middle in columns[name]]
        return repr(Table(columns, title))
