"""Whether events that are close in space are also close in time: Knox's test, at many scales.

Without triggering, an event's place says nothing of its time, however patchy the map and however
the rate changes. So the test needs no model of either.
"""

import numpy as np
from scipy.special import pdtrc
lazy from scipy.spatial import KDTree

from hawkeskit.arrays import Ints
from hawkeskit.data.events import Events

# Events are close in space among these nearest neighbours, and in time among these next events.
_NEIGHBOURS, _STEP = (1, 4, 16, 64), 4
# Within these shares of the events, and of the neighbours, counts are as good as Poisson.
_LONGEST, _CROWDED = 1 / 32, 0.5
_MOST_TARGETS = 50_000


def _lags(count: int) -> Ints:
    return _STEP ** np.arange(int(np.log(max(_LONGEST * count, 1)) / np.log(_STEP)) + 1)


def closeness_p_value(events: Events) -> float:
    assert events.region is not None and events.places is not None
    scored = events.scored()
    points, times = events.region.surface.points(events.places[scored]), events.times[scored]
    count = times.size
    if count < 4:
        return 1.0
    targets = np.arange(0, count, count // _MOST_TARGETS + 1)
    nearest = KDTree(points).query(points[targets], min(_NEIGHBOURS[-1] + 1, count))[1]
    lags = _lags(count)
    chances = lags * (2 * count - 1 - lags) / (count * (count - 1))
    p_values = list[float]()
    for neighbours in _NEIGHBOURS:
        others = nearest[:, : neighbours + 1]
        early, late = np.minimum(others, targets[:, None]), np.maximum(others, targets[:, None])
        pairs = np.sort((early * count + late)[early < late])
        early, late = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], count)
        # Events at one instant never excite each other.
        apart = np.sort((late - early)[times[late] != times[early]])
        close = np.searchsorted(apart, lags, "right")
        tails = np.where(close > 0, pdtrc(np.maximum(close - 1, 0), early.size * chances), 1.0)
        p_values += tails[neighbours * chances <= _CROWDED].tolist()
    return min(min(p_values, default=1.0) * len(p_values), 1.0) if p_values else 1.0


def link_p_value(events: Events, target: int, source: int) -> float:
    """Whether the source's events that lie nearest to each of the target's came just before it."""
    assert events.region is not None and events.places is not None
    scored = events.scored()
    points, times = events.region.surface.points(events.places[scored]), events.times[scored]
    targets, sources = (np.flatnonzero(events.types[scored] == own) for own in (target, source))
    if not targets.size or sources.size < 2:
        return 1.0
    targets = targets[:: targets.size // _MOST_TARGETS + 1]
    itself = int(target == source)
    nearest = KDTree(points[sources]).query(
        points[targets], min(_NEIGHBOURS[-1] + itself, sources.size)
    )[1]
    earlier = np.searchsorted(sources, targets)[:, None]
    # In events of the source, and 0 for those that did not come before.
    back = (earlier - nearest) * (times[sources[nearest]] != times[targets, None])
    lags = _lags(sources.size)
    chances = np.minimum(lags, earlier).sum(axis=0) / (sources.size - itself)
    p_values = list[float]()
    for neighbours in _NEIGHBOURS:
        own = back[:, itself : neighbours + itself]
        close = np.searchsorted(np.sort(own[own > 0]), lags, "right")
        tails = pdtrc(np.maximum(close - 1, 0), own.shape[1] * chances)
        p_values += np.where(close > 0, tails, 1.0).tolist()
    return min(min(p_values) * len(p_values), 1.0)
