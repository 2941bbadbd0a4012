"""Events that come as one: duplicated rows, and batches at an instant or a moment apart."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, gammaln, xlogy

from hawkeskit.analysis.effects import leading_scales
from hawkeskit.arrays import Array, Ints
from hawkeskit.data.events import Events
from hawkeskit.errors import ExplosionError
from hawkeskit.fitting.estimate import Estimate
from hawkeskit.simulation.replica import replicate
from hawkeskit.ties.spreading import as_batches, intervals_before, repeated

# Batches matter once this share of the events follow another in one. Ties excite nothing, so they
# only make chance look larger.
_NOTABLE, _NOTABLE_TIES = 0.005, 0.05
# A batch lasts for this many of the quickest time scale, and for under this share of a mean gap.
_LASTS, _BRIEF = 12, 0.3
# Its gaps have one time scale: their quartiles lie within this ratio. An exponential's have 4.8.
_ONE_SCALE = 10.0
# And a lull follows: up to this many times the reach, gaps beyond chance are under this share.
_LULL, _IN_LULL = 4.0, 0.08
_LARGEST_SIZE, _SAMPLE = 5, 50_000


class Batches(NamedTuple):
    """One event for each type in each batch, with the number that each stands for. `nats` is the
    evidence against the fitted model, where events do not share their stamps."""

    events: Events
    sizes: Ints
    reach: float
    nats: float


def _size_counts(events: Events, reach: float) -> Ints:
    sizes = np.diff(np.flatnonzero(np.append(intervals_before(events) > reach, True)))
    return np.bincount(np.minimum(sizes, _LARGEST_SIZE), minlength=_LARGEST_SIZE + 1)[1:]


def _unlike_any_cascade(counts: Ints) -> float:
    """In nats: how far these counts of each size are from Borel's law, which cascades follow."""
    sizes, means = np.arange(1, counts.size)[:, None], np.linspace(0.001, 0.999, 999)
    chances = np.exp((sizes - 1) * np.log(means * sizes) - means * sizes - gammaln(sizes + 1))
    chances = np.vstack([chances, np.maximum(1 - chances.sum(axis=0), 1e-300)])
    return float(xlogy(counts, counts / counts.sum()).sum() - (counts @ np.log(chances)).max())


def _unlike_cascades(estimate: Estimate, reach: float) -> float:
    """In nats: how far the batches' sizes are from those of the fitted excitation, or of any."""
    events = estimate.events
    events = events.head(_SAMPLE) if events.times.size > 2 * _SAMPLE else events
    try:
        replica = replicate(estimate.model.process, events, np.random.default_rng(0))
    except ExplosionError:
        return 0.0
    counts = np.array([_size_counts(own, reach) for own in (events, replica)]) + 0.5
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    nats = float((counts * np.log(counts / expected)).sum())
    return min(nats, _unlike_any_cascade(_size_counts(events, reach)))


def _near_batches(estimate: Estimate) -> tuple[float, float]:
    """The longest gap within a batch and the evidence, or zeros."""
    events, process = estimate.events, estimate.model.process
    usual = events.duration / len(events)
    reach = _LASTS * leading_scales(process)[0]
    if reach > _BRIEF * usual or not process.linear:
        return 0.0, 0.0
    gaps = intervals_before(events)
    inside = gaps[(gaps > 0) & (gaps <= reach)]
    if (
        inside.size < _NOTABLE * gaps.size
        or np.divide(*np.quantile(inside, [0.75, 0.25])) > _ONE_SCALE
    ):
        return 0.0, 0.0
    after = np.count_nonzero((gaps > reach) & (gaps <= _LULL * reach))
    by_chance = -np.count_nonzero(gaps > reach) * np.expm1(-_LULL * reach / usual)
    if after > _IN_LULL * inside.size + by_chance + 3 * np.sqrt(by_chance):
        return 0.0, 0.0
    if not process.low_rank:  # within a batch no type comes first
        flows = process.excitation.matrix * events.counts
        if np.abs(flows - flows.T).sum() > flows.sum():
            return 0.0, 0.0
    nats = _unlike_cascades(estimate, reach)
    return (reach, nats) if chdtrc(_LARGEST_SIZE - 2, 2 * nats) < 1e-3 else (0.0, 0.0)


def batches_in(estimate: Estimate) -> Batches | None:
    events = estimate.events
    reach, nats = _near_batches(estimate)
    if not (reach or _are_many(repeated(events))):
        return None
    return Batches(*as_batches(events, reach), reach, nats)


def _are_many(ties: Array) -> bool:
    return bool(np.count_nonzero(ties) >= max(_NOTABLE_TIES * ties.size, 5))


def types_coincide(events: Events) -> bool:
    """Whether many events share their time with one of another type."""
    return events.n_types > 1 and _are_many((intervals_before(events) == 0) & ~repeated(events))
