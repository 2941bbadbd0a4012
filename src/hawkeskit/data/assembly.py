"""From columns as users hold them to the sorted, checked attributes of `Events`."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hawkeskit.arrays import Array, Floats, Ints, checked, positive
from hawkeskit.data.clock import NANOSECONDS, Clock, as_times, require_finite, unit_name
from hawkeskit.data.gaps import read_gaps, with_daily
from hawkeskit.data.labels import Labels, as_labels, encode, recode, sort_codes
from hawkeskit.data.region import placed
from hawkeskit.data.windows import (
    guessed_edges,
    require_forwards,
    sequences_named_by,
    window_edges,
)
from hawkeskit.data.zones import in_zone
from hawkeskit.errors import InputError, RowError

Coded = tuple[Ints, Labels]
# The attributes with a value for each event. A name here is all that a further one needs.
COLUMNS = ("times", "types", "marks", "weights", "places", "extras")


class Columns(NamedTuple):
    """Parsed times with their zone, and coded types and sequences, in the user's row order."""

    times: Array
    zone: str | None
    types: Coded
    sequences: Coded | None


def columns_from(times: Any, types: Any, sequence: Any, labels: Iterable[Any] | None) -> Columns:
    """Parse and code the arguments of `Events`."""
    names = None if labels is None else as_labels(labels)
    if types is None and _is_nested(times):
        if sequence is not None:
            raise InputError("With an array for each type, give a list for each sequence.")
        return _flatten(times, names)
    values, zone = as_times(flat(times))
    if values.ndim != 1:
        raise InputError(f"times has shape {values.shape}. Give one time for each event.")
    if types is not None:
        codes, found = encode("type", flat(types))
    elif names is not None and len(names) > 1 and values.size:
        raise InputError("labels lists several types, but types is missing. Give types too.")
    else:
        codes = np.zeros(values.size, np.int32)
        found = (names or (0,))[:1]
    if (
        names
        and all(isinstance(name, str) for name in names)
        and set(found) <= set(range(len(names)))
    ):
        # Numbers beside labels that are all text are codes, as `events.types` is.
        numerals = {str(label) for label in found} & set(names)
        found = found if numerals else tuple(names[int(code)] for code in found)
    names = names or found or (0,)
    sequences = None if sequence is None else encode("sequence", flat(sequence))
    return Columns(values, zone, (recode(codes, found, names), names), sequences)


def flat(values: Any) -> Any:
    """A column of shape (n, 1), as spike sorters and MATLAB write them, as one of shape (n,)."""
    return values[:, 0] if isinstance(values, np.ndarray) and values.shape[1:] == (1,) else values


def _from_samples(samples: Array, rate: Any, time_unit: str | None) -> Floats:
    """Sample numbers as seconds."""
    if time_unit is not None or samples.dtype.kind not in "iuf":
        raise InputError("sample_rate is for times that count samples, and have no time_unit.")
    return samples / positive("sample_rate", rate)


def _is_nested(times: Any) -> bool:
    if isinstance(times, Mapping):
        return True
    listed = isinstance(times, list | tuple) or getattr(times, "dtype", None) == np.dtype(object)
    first = next(iter(times), None) if listed else None
    return isinstance(first, list | tuple) or getattr(first, "ndim", 0) > 0


def _flatten(times: Any, labels: Labels | None) -> Columns:
    """One array for each type, perhaps for each sequence too."""
    if isinstance(times, Mapping):
        runs, keys = [list(times.values())], as_labels(times)
    else:
        runs = list(times) if _is_nested(next(iter(times))) else [times]
        keys = labels or tuple(range(len(runs[0])))
    if not keys or any(len(run) != len(keys) for run in runs):
        raise InputError(f"times must hold one array for each of the {len(keys)} types.")
    parsed = [as_times(array) for run in runs for array in run]
    filled = [(array.ravel(), zone) for array, zone in parsed if array.size]
    values = np.concatenate([array for array, _ in filled] or [np.empty(0)])
    owner = np.repeat(np.arange(len(parsed), dtype=np.int32), [array.size for array, _ in parsed])
    types = (recode(owner % len(keys), keys, labels or keys), labels or keys)
    sequences = (owner // len(keys), tuple(range(len(runs)))) if len(runs) > 1 else None
    return Columns(values, filled[0][1] if filled else None, types, sequences)


def assemble(
    columns: Columns,
    *,
    start: Any,
    end: Any,
    unit: str | None,
    time_unit: str | None,
    marks: ArrayLike | None,
    weights: ArrayLike | None = None,
    gaps: Any = None,
    zone: str | None = None,
    counts: Ints | None = None,
    sample_rate: float | None = None,
    places: ArrayLike | None = None,
    lonlat: ArrayLike | None = None,
    region: Any = None,
    extras: Mapping[str, ArrayLike] | None = None,
) -> dict[str, Any]:
    """The attributes of `Events`. Any `counts` are among them, sorted as the rows are."""
    require_finite(columns.times)
    time_unit = unit_name(time_unit)
    times, zone = in_zone(columns.times, columns.zone, zone)
    if sample_rate is not None:
        unit = unit_name(unit) or "s"
        times = _from_samples(times, sample_rate, time_unit) * (1e9 / NANOSECONDS[unit])
    clock = Clock.suited_to(times, zone, unit, time_unit)
    runs, names = _with_empty_sequences(columns.sequences, start, end)
    fields: dict[str, Any] = {
        "times": clock.offsets(times, time_unit),
        "types": columns.types[0],
        "marks": None if marks is None else checked("marks", flat(marks), signed=True),
        "weights": None if weights is None else checked("weights", flat(weights)),
    }
    if counts is not None:
        fields["counts"] = counts
    size = columns.times.size
    fields["extras"] = as_extras(extras, size) if extras else None
    for name, column in (*fields.items(), ("sequence", runs)):
        if column is not None and column.shape != (size,):
            raise InputError(f"times has {size} values but {name} has {column.size}.")
    fields["places"], area = placed(places, lonlat, region)
    if area is not None and len(fields["places"]) != size:
        raise InputError(f"times has {size} values but there are {len(fields['places'])} places.")
    order = time_order(fields["times"], fields["types"], runs)
    if order is not None:
        fields = take(fields, order)
    sizes = [size] if runs is None else np.bincount(runs, minlength=len(names))
    bounds = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
    given = {"start": start, "end": end}
    starts, ends = (
        guessed_edges(name, fields["times"], bounds)
        if edge is None
        else window_edges(name, edge, names, clock, time_unit)
        for name, edge in given.items()
    )
    require_forwards(starts, ends, clock)
    filled = np.flatnonzero(sizes)
    last = bounds[filled + 1] - 1
    if (late := fields["times"][last] > ends[filled]).any():
        at = last[late][0]
        time, limit = clock.show(fields["times"][at]), clock.show(ends[filled][late][0])
        problem = f"time {time} is after end={limit}. Raise end or drop the row."
        raise RowError(at if order is None else order[at], problem)
    once, daily = read_gaps(gaps, clock, time_unit)
    return fields | {
        "labels": columns.types[1],
        "sequence_labels": names,
        "bounds": bounds,
        "starts": starts,
        "ends": ends,
        "gaps": with_daily(once, daily, clock, starts.min(), ends.max()),
        "daily_gaps": daily,
        "clock": clock,
        "region": area,
        "reordered": order is not None,
        "guessed": tuple(name for name, edge in given.items() if edge is None),
    }


def as_extras(columns: Mapping[str, ArrayLike], size: int) -> Array:
    """Named columns of numbers, as one array with a record for each event."""
    extras = np.empty(size, [(str(name), np.float64) for name in columns])
    for name, column in columns.items():
        if np.shape(column) != (size,):
            raise InputError(
                f"There are {size:,} events but {name} has {np.size(column):,} values."
            )
        try:
            extras[str(name)] = column
        except TypeError, ValueError:
            raise InputError(f"{name} must be numbers.") from None
    return extras


def _with_empty_sequences(
    sequences: Coded | None, start: Any, end: Any
) -> tuple[Ints | None, Labels]:
    if sequences is None:
        return None, (0,)
    keys = sequences_named_by(start, end)
    codes, labels = sort_codes(sequences[0], [*sequences[1], *keys]) if keys else sequences
    return (codes, labels) if labels else (None, (0,))


def take(fields: dict[str, Any], rows: Array | slice) -> dict[str, Any]:
    """The given rows of every column that is present."""
    return {name: None if column is None else column[rows] for name, column in fields.items()}


def time_order(times: Floats, types: Ints, sequences: Ints | None) -> Ints | None:
    """The order that sorts by sequence, time and type, or None where they are sorted."""
    rising = times[1:] > times[:-1]
    if not rising.all():
        rising |= (times[1:] == times[:-1]) & (types[1:] >= types[:-1])
    if sequences is not None:
        rising = np.where(sequences[1:] == sequences[:-1], rising, sequences[1:] > sequences[:-1])
    if rising.all():
        return None
    # The stable sort is quick on long runs, and the default one on shuffled rows.
    order = np.argsort(times, kind="stable" if rising.mean() > 0.75 else None)
    if sequences is not None:
        order = order[np.argsort(sequences[order], kind="stable")]
    # Ties go by type, so that the order of the rows changes no sum.
    same = np.diff(times[order]) == 0
    if sequences is not None:
        same &= np.diff(sequences[order]) == 0
    follows = np.concatenate([[False], same])
    tied = np.flatnonzero(follows | np.append(same, False))
    key = np.cumsum(~follows[tied]) * (int(types.max()) + 1) + types[order[tied]]
    order[tied] = order[tied[np.argsort(key, kind="stable")]]
    return order
