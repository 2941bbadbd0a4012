"""What happens next, and where: as catalogues, as a map, and as the files that pyCSEP reads."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
lazy import polars as pl

from hawkeskit.analysis.forecast import Forecast, assembled, counts_of
from hawkeskit.analysis.scenarios import Scenario
from hawkeskit.analysis.spatial.maps import Cells, Map
from hawkeskit.arrays import Array, Floats
from hawkeskit.errors import InputError
from hawkeskit.files import PathLike, atomic_write
from hawkeskit.parts.spatial.space import Space
from hawkeskit.simulation.request import Draws

# CSEP's magnitude bins are this wide. Its files need depths, which the model has none of.
_BIN, _DEPTHS = 0.1, (0.0, 30.0)
_CATALOGUE = ("lon", "lat", "mag", "time_string", "depth", "catalog_id", "event_id")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SpatialForecast(Forecast):
    """The events in (start, end] and in the region. Its `paths` have places."""

    _space: Space
    _triggered: Array

    def _share_from(self, marks: Floats) -> Floats:
        """Of the events, that have at least each of these marks."""
        rule = self._origin[0].marks
        assert rule is not None
        values, chances, _ = rule.distribution().atoms()
        return np.array([chances[values >= mark - 1e-9].sum() for mark in marks]) / chances.sum()

    def map(self, cell: float | None = None, above: float | None = None) -> Map:
        """The events expected in each cell, of this side in degrees or in the places' unit; or only
        those with a mark of at least `above`."""
        paths, cells = self.paths, Cells.of(self._space.region, cell)
        assert paths.places is not None
        # The background's map is known, so no cell is left empty by chance.
        plain = np.bincount(paths.types[~self._triggered], minlength=paths.n_types)
        expected = cells.background(self._space, plain.astype(np.float64))
        expected += cells.counted(paths.places[self._triggered])
        expected /= paths.n_sequences
        title = f"Events expected within {paths.clock.length(self.end - self.start)}"
        if above is not None:
            expected *= self._share_from(self._marks_asked("above", above)[:1])
            title += f", of mark {above:g} or more"
        return Map(cells, {"expected": expected}, title)

    def to_csep(self, path: PathLike, cell: float = 0.1) -> None:
        """Write what pyCSEP loads: to a .csv, the paths as a catalogue-based forecast; to a .dat,
        the map as a gridded one, in cells of this side and in magnitude bins of 0.1."""
        suffix, paths = Path(path).suffix.lower(), self.paths
        if not (self._space.region.lonlat and paths.marks is not None):
            raise InputError("CSEP's files need longitudes, latitudes and magnitudes.")
        if suffix not in (".csv", ".dat"):
            raise InputError(f"Cannot write {path} for CSEP. End it in .csv or .dat.")
        frame = self._catalogues() if suffix == ".csv" else self._gridded(cell)
        with atomic_write(path) as file:
            separator = "," if suffix == ".csv" else "\t"
            frame.write_csv(file, separator=separator, include_header=suffix == ".csv")

    def _catalogues(self) -> pl.DataFrame:
        paths = self.paths
        if not paths.clock.dated:
            raise InputError("CSEP's catalogues need dates, and these events' times are numbers.")
        assert paths.places is not None
        times = np.datetime_as_string(paths.clock.readings(paths.times), "us")
        own = times, np.full(times.size, np.mean(_DEPTHS)), paths.sequences, np.arange(times.size)
        places = self._space.region.aligned(paths.places)  # as the grid has them
        events = pl.DataFrame(dict(zip(_CATALOGUE, (*places.T, paths.marks, *own), strict=True)))
        # A catalogue with no event is a row that holds only its number.
        empty = pl.DataFrame({"catalog_id": np.flatnonzero(np.diff(paths.bounds) == 0)})
        both = pl.concat([events, empty], how="diagonal_relaxed")
        return both.sort("catalog_id", maintain_order=True)

    def _gridded(self, cell: float) -> pl.DataFrame:
        found = self.map(cell)
        values = self._origin[0].marks.distribution().atoms().values  # type: ignore[union-attr]
        first, last = np.floor(np.array([values.min(), values.max()]) / _BIN + 1e-6)
        magnitudes = (np.arange(first, last + 2) * _BIN).round(9)
        shares = -np.diff(self._share_from(magnitudes))
        columns, rows = (own.repeat(shares.size) for own in np.nonzero(found.cells.areas.T))
        bins, (across, up) = np.resize(np.arange(shares.size), rows.size), found.edges
        box = across[columns], across[columns + 1], up[rows], up[rows + 1]
        depths = (np.full(rows.size, depth) for depth in _DEPTHS)
        rates = found.values[rows, columns] * shares[bins]
        parts = *box, *depths, magnitudes[bins], magnitudes[bins + 1], rates, np.ones_like(rows)
        return pl.DataFrame({str(k): part for k, part in enumerate(parts)})


def forecast_of(
    scenario: Scenario, space: Space, drawn: Draws, level: float, notes: Any = ()
) -> Forecast:
    """From paths that were drawn with their parents."""
    assert drawn.parents is not None
    counts = counts_of(drawn, scenario.process.n_types)
    plain = assembled(*scenario, drawn._replace(parents=None), counts, level, None, None, notes)
    if not space.placed:
        return plain
    known = {own.name: getattr(plain, own.name) for own in fields(plain)}
    return SpatialForecast(**known, _space=space, _triggered=drawn.parents != -1)
