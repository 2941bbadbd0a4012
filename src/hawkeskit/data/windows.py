"""The stretch of time over which each sequence was observed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.clock import Clock
from hawkeskit.data.labels import Label, Labels, as_label
from hawkeskit.errors import InputError, listing


def is_per_sequence(edge: Any) -> bool:
    """Whether a window's edge is given by sequence label: a dict or a pandas Series."""
    return isinstance(edge, Mapping) or hasattr(edge, "keys")


def window_edges(
    name: str, edge: Any, sequences: Labels, clock: Clock, time_unit: str | None
) -> Floats:
    """`start` or `end`, given once or for each sequence, as one time for each."""
    if is_per_sequence(edge):
        given = {str(as_label(label)): value for label, value in edge.items()}
        if missing := [label for label in sequences if str(label) not in given]:
            raise InputError(f"{name} has no entry for sequence {listing(missing)}. Add one.")
        edge = [given[str(label)] for label in sequences]
    edges = clock.read(name, edge, time_unit)
    if edges.shape not in ((1,), (len(sequences),)):
        raise InputError(
            f"{name} has {edges.size} values for {len(sequences)} sequences. "
            "Give one value, or one for each sequence."
        )
    return np.resize(edges, len(sequences))


def guessed_edges(name: str, times: Floats, bounds: Ints) -> Floats:
    """Each sequence's first or last event."""
    if (np.diff(bounds) == 0).any():
        subject = "A sequence has" if times.size else "There are"
        raise InputError(f"{subject} no events, so the window is unknown. Give start and end.")
    return times[bounds[:-1]] if name == "start" else times[bounds[1:] - 1]


def sequences_named_by(*edges: Any) -> list[Label]:
    """Those that only a window names were observed too, and held no event."""
    return [as_label(key) for edge in edges if is_per_sequence(edge) for key, _ in edge.items()]


def require_forwards(starts: Floats, ends: Floats, clock: Clock) -> None:
    if (backwards := starts > ends).any():
        low, high = (clock.show(edge[backwards][0]) for edge in (starts, ends))
        raise InputError(f"The window starts at {low}, after its end, {high}. Check start and end.")
