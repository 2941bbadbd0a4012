"""The delays and distances over which events cluster, from each event's nearest sources."""

import numpy as np
lazy from scipy.spatial import KDTree

from hawkeskit.arrays import Floats
from hawkeskit.families.spatial.catalogue import Catalogue

_TARGETS = 1500
# The sources that are nearest in space, and the latest ones.
_NEAREST, _LATEST = 96, 32
# In the logs of the grid's delays and variances.
_DELAY_STEP, _VARIANCE_STEP = 1.2, 1.8
_SHARES = np.array([0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8])


def _near_pairs(catalogue: Catalogue, rows: slice) -> tuple[Floats, Floats]:
    """Delays and squared distances, with a row for each target. Pairs that cannot trigger have an
    infinite delay."""
    events, index = catalogue.events, catalogue.index[rows]
    points = catalogue.space.surface.points(catalogue.places)
    sources = np.maximum(index[:, None] - np.arange(1, _LATEST + 1), 0)
    if catalogue.space.placed:
        ranks = np.arange(1, min(_NEAREST, len(points)) + 1)
        nearest = KDTree(points, balanced_tree=False).query(points[index], ranks)[1]
        sources = np.hstack([sources, nearest])
    sources.sort(axis=1)
    delays = events.times[index, None] - events.times[sources]
    counts = (np.diff(sources, prepend=-1) > 0) & (delays > 0)
    counts &= events.sequences[sources] == events.sequences[index, None]
    return np.where(counts, delays, np.inf), ((points[sources] - points[index, None]) ** 2).sum(2)


def peaks(catalogue: Catalogue, densities: Floats, delays: Floats, variances: Floats) -> Floats:
    """Rows of a log delay, a log variance and the share of events triggered, best first. `delays`
    and `variances` are the ranges of those logs."""
    events = catalogue.events
    rows = slice(None, None, len(events) // _TARGETS + 1)
    waits, squares = _near_pairs(catalogue, rows)
    log_delays = np.arange(delays[0], delays[1] + 1e-9, _DELAY_STEP)
    log_variances = np.arange(variances[1], variances[0] - 1e-9, -_VARIANCE_STEP)
    scales, widths = np.exp(log_delays), np.exp(log_variances)
    in_time = scales / (scales + waits[:, :, None]) ** 2
    in_space = widths / (np.pi * (widths + squares[:, :, None]) ** 2)
    usual = densities[rows] * len(events) / events.duration
    ratios = np.einsum("nsd,nsv->dvn", in_time, in_space) / np.maximum(usual, 1e-300)
    by_share = np.array([np.log(1 - share + share * ratios).sum(axis=2) for share in _SHARES])
    gains = by_share.max(axis=0)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(gains, 1, "edge"), (3, 3))
    found = np.argwhere(gains >= around.max(axis=(2, 3)))
    d, v = found[np.argsort(-gains[tuple(found.T)], kind="stable")].T
    return np.column_stack(
        [log_delays[d], log_variances[v], _SHARES[by_share.argmax(axis=0)[d, v]]]
    )
