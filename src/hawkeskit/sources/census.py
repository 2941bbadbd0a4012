"""What one batch holds. The censuses of all say what the whole source does."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints, sum_by
from hawkeskit.data.assembly import take
from hawkeskit.data.gaps import inside, read_gaps, with_daily
from hawkeskit.data.labels import Labels
from hawkeskit.data.windows import window_edges
from hawkeskit.errors import InputError, RowError
from hawkeskit.sources.batches import Batch, Reader

# Events before a batch's sampled stretch are lumped in at most this many bins for each type.
_LUMPS = 40
Columns = dict[str, Array]


class Stretch(NamedTuple):
    """A batch's rows from `cut` on, and weighted `lumps` for the earlier ones of its sequence."""

    cut: int
    rows: Columns
    lumps: Columns


class Census(NamedTuple):
    """Of one batch that is not empty, in its own codes.

    `firsts` and `lasts` are the times of each sequence's first and last rows. `counts` is of the
    scored events, and `tail` has the rows at its last instant.
    """

    labels: Labels
    sequences: Labels
    bounds: Ints
    firsts: Floats
    lasts: Floats
    counts: Ints
    in_gaps: int
    tied: int
    least_interval: float
    mark_range: Floats
    tail: Columns
    stretch: Stretch
    checksum: int


class Watch(NamedTuple):
    """The start and the gaps, as the user gave them."""

    start: Any
    gaps: Any


def take_census(
    reader: Reader, watch: Watch, table: Any, quota: int, name: str, offset: int
) -> tuple[Census | None, int]:
    """Also the number of rows dropped. About `quota` events are sampled."""
    try:
        batch = reader(table)
    except RowError as error:
        raise InputError(f"Row {offset + error.index + 1} of {name}: {error.problem}") from None
    times, bounds = batch.times, batch.bounds
    if not times.size:
        return None, batch.dropped
    firsts, lasts = times[bounds[:-1]], times[bounds[1:] - 1]
    unscored = np.zeros(times.size, bool)
    given = read_gaps(watch.gaps, reader.clock, reader.time_unit)
    if (gaps := with_daily(*given, reader.clock, firsts.min(), lasts.max())).size:
        unscored = inside(gaps, times)
    in_gaps = int(np.count_nonzero(unscored))
    if watch.start is not None:
        starts = window_edges("start", watch.start, batch.sequences, reader.clock, reader.time_unit)
        unscored |= times < np.repeat(starts, np.diff(bounds))
    scored = batch.types[~unscored] if unscored.any() else batch.types
    steps = np.diff(times)
    steps[bounds[1:-1] - 1] = np.inf
    tail = slice(_instant_of(batch, times.size - 1), None)
    marks = np.zeros(1) if batch.marks is None else batch.marks
    census = Census(
        batch.labels,
        batch.sequences,
        bounds,
        firsts,
        lasts,
        np.bincount(scored, minlength=len(batch.labels)),
        in_gaps,
        int(steps.size - np.count_nonzero(steps)),
        float(steps.min(initial=np.inf, where=steps > 0)),
        np.array([marks.min(), marks.max()]),
        {name: column[tail].copy() for name, column in batch.columns.items()},
        _stretch(batch, quota),
        batch.checksum(),
    )
    return census, batch.dropped


def _sequence_of(batch: Batch, row: int) -> int:
    """Its first row."""
    return int(batch.bounds[:-1][np.searchsorted(batch.bounds[:-1], row, "right") - 1])


def _instant_of(batch: Batch, row: int) -> int:
    """The first row that is tied with this one."""
    low = _sequence_of(batch, row)
    return low + int(np.searchsorted(batch.times[low:row], batch.times[row]))


def _stretch(batch: Batch, quota: int) -> Stretch:
    size, n_types = batch.times.size, len(batch.labels)
    cut = _instant_of(batch, max(size - quota, 0)) if quota else size
    earlier = cut - _sequence_of(batch, cut)
    bins = int(np.clip(quota // n_types, 1, _LUMPS)) if n_types <= max(quota, 100) else 0
    # Lumps grow with their distance from the stretch, so that each time scale is kept alike.
    reaches = np.geomspace(max(earlier, 1), 1, bins if earlier else 0).round().astype(np.int64)
    edges = np.unique(np.append(cut - reaches, cut))
    lumps = [_lumped(take(batch.columns, slice(*pair))) for pair in pairwise(edges)]
    rows = {name: column[cut:].copy() for name, column in batch.columns.items()}
    rows["weights"] = np.ones(size - cut)
    return Stretch(cut, rows, joined([take(rows, slice(0)), *lumps]))


def joined(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _lumped(rows: Columns) -> Columns:
    """One row for each type, at its mean time and mark, which weighs as they all do."""
    types = rows["types"]
    counts = np.bincount(types)
    present = np.flatnonzero(counts)
    means = {
        name: column[0] + sum_by(types, column - column[0])[present] / counts[present]
        for name, column in rows.items()
        if name != "types"
    }
    lumps = means | {"types": present.astype(np.int32), "weights": 1.0 * counts[present]}
    return take(lumps, np.argsort(means["times"]))
