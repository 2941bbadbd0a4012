"""Places that repeat, as rounded ones and addresses do. Left as they are, they would reward a
kernel of no width without limit."""

import math

import numpy as np
lazy from scipy.spatial import KDTree

from hawkeskit.data.events import Events
from hawkeskit.errors import InputError

_TRIES = 30


def spread_places(events: Events, seed: int) -> Events:
    """Each event that shares its place is moved at random within a disc, as large as a cell of the
    grid on which such places seem to lie. None enters or leaves the region."""
    region, places = events.region, events.places
    if region is None or places is None:
        return events
    distinct, owners, sizes = np.unique(
        region.aligned(places) @ [1, 1j], return_inverse=True, return_counts=True
    )
    if distinct.size == len(places):
        return events
    if distinct.size == 1:
        raise InputError("All events have one place. Fit events.without_places().")
    points = region.surface.points(np.column_stack([distinct.real, distinct.imag]))
    apart = KDTree(points).query(points, [2])[0][:, 0]
    # A lone place that repeats, such as 0, 0 for rows that were not located, tells of no grid.
    side = min(np.median(apart[sizes > 1]), np.quantile(apart, 0.9))
    radius = float(side) / math.sqrt(math.pi)
    rng, moved = np.random.default_rng(seed), places.copy()
    waiting = np.flatnonzero(sizes[owners] > 1)
    unit = f" {region.surface.unit}".rstrip()
    note = (
        f"{waiting.size:,} events share their place with another, and were spread at random "
        f"within {radius:.2g}{unit} of it. Shorter distances cannot be resolved."
    )
    for _ in range(_TRIES):
        own = places[waiting]
        draws = radius * np.sqrt(rng.random(waiting.size)), 2 * np.pi * rng.random(waiting.size)
        tried = region.surface.moved(own, *draws)
        fine = (region.contains(tried) == region.contains(own)) & np.isfinite(tried).all(axis=1)
        moved[waiting[fine]], waiting = tried[fine], waiting[~fine]
    return events.replaced(places=moved, notes=(*events.notes, note))
