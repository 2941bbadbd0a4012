"""The delays over which the events show any structure, from their correlogram."""

import numpy as np
from scipy.special import kl_div

from hawkeskit.analysis.correlogram import Correlogram, pairs_of, positive_intervals
from hawkeskit.arrays import Array
from hawkeskit.data.events import Events

# Only the busiest types are looked at, in the first events.
_TYPES, _EVENTS = 300, 1_000_000
# The chance that noise alone shows a change at some delay.
_LEVEL = 0.01
# With this many pairs of events a deviance is as good as chi-square; and so many of its spreads
# show that many pairs of types change a little.
_ENOUGH, _SPREADS = 20, 5.0


def _changes(found: Correlogram, events: Events) -> Array:
    """Whether some type's rate after another differs between the two bins before each inner edge
    but the outer two, and the two after it."""
    counts, expected, rates = found.counts, found.expected, found.mean_rates[:, None]
    before, early = (own[..., :-3] + own[..., 1:-2] for own in (counts, expected))
    after, late = (own[..., 2:-1] + own[..., 3:] for own in (counts, expected))
    share, both = early / np.maximum(early + late, 1e-300), before + after
    deviance = 2 * (kl_div(before, both * share) + kl_div(after, both * (1 - share)))
    # Types that come in clusters meet in clusters.
    excess = np.cumsum(np.einsum("iib->ib", counts - expected), axis=1)[:, 1:-2]
    clumps = np.maximum(1 + 2 * excess / np.maximum(rates * events.duration, 1.0), 1.0)
    # At long delays, each event near the end of a window counts for many pairs.
    ends = 4 * rates * found.edges[2:-2] ** 2 * events.windows.starts.size / events.duration
    spread = clumps[:, None] * clumps * (1 + ends[:, None] + ends)
    deviance = np.nan_to_num(deviance, posinf=0.0) / spread
    enough = both >= _ENOUGH
    tests = np.maximum(enough.sum(axis=(0, 1)), 8)
    many = ((deviance - 1.02) * enough).sum(axis=(0, 1)) > _SPREADS * np.sqrt(2 * tests)
    return many | (deviance.max(axis=(0, 1)) > 2 * np.log(deviance.size / _LEVEL) - 3)


def extent_of(events: Events) -> tuple[float, float]:
    """The shortest and the longest. Where nothing shows, they lie about the usual interval."""
    events = events.head(_EVENTS) if events.times.size > _EVENTS + 1 else events
    intervals = positive_intervals(events)
    window = float((events.windows.ends - events.windows.starts).max())
    usual = float(np.median(intervals)) if intervals.size else window
    least = max(float(intervals.min(initial=usual)), 1e-12 * window)
    doublings = max(int(np.log2(2 * window / least)), 4)
    edges = np.append(0.0, least * 2.0 ** np.arange(-1, doublings))
    busiest = np.sort(np.argsort(-events.counts, kind="stable")[:_TYPES])
    changing = edges[2:-2][_changes(pairs_of(events, edges, busiest, busiest), events)]
    if not changing.size:
        return usual / 4, 4 * usual
    shortest = 1.5 * float(changing[0])
    return shortest, max(float(changing[-1]) / 2, 4 * shortest)
