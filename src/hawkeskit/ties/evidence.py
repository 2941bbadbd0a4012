"""Whether a clock made the ties, judged for each pair of types from pairs of events a few ticks
apart.

Rounding puts some linked events in one tick, but it parts others across a tick's edge: at decay x
tick = b, about one for every 2b that it ties. Batches and duplicated rows spill nothing over.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.events import Events

_LAGS = 4
# The first events are read, up to this many, and this many pairs of them within a tick.
_MOST_EVENTS, _MOST_PAIRS = 1 << 20, 5e7
# In standard deviations.
_CLEAR = 3.0
# What spills over at decay x tick = 10, for each pair that is tied.
_SPILL = 0.05


class Excess(NamedTuple):
    """Of pairs of events: in one tick over those one tick apart (`spike`), one over two apart
    (`spill`), and that less two over three apart (`bend`). `noise` is the variance of one count."""

    spike: Floats
    spill: Floats
    bend: Floats
    noise: Floats

    def summed(self, owners: Ints, chosen: Array, count: int) -> Excess:
        return Excess._make(np.bincount(owners, part * chosen, count) for part in self)

    def spikes(self, deviations: float) -> Array:
        return self.spike > deviations * np.sqrt(3 * self.noise + 4)

    def spills(self, deviations: float) -> Array:
        return self.spill > deviations * np.sqrt(2 * self.noise + 4)

    def batched(self) -> Array:
        """Whether they coincide. Where the counts cannot tell, the clock is taken as the cause."""
        telling = _SPILL * self.spike > 2 * np.sqrt(2 * self.noise)
        # Slower excitation makes the counts fall too, but it does not bend them.
        faint = self.spills(_CLEAR) & (self.bend > _CLEAR * np.sqrt(6 * self.noise + 4))
        return telling & ~faint & (self.spill < _SPILL / 2 * self.spike)


class Verdict(NamedTuple):
    """By type: whether its ties are `batched`, and whether the clock has `blurred` its links."""

    batched: Array
    blurred: Array


def _by_tick(events: Events, tick: float) -> Any:
    """Counts, shape (ticks, types), with long silences cut short."""
    count = min(events.times.size, _MOST_EVENTS)
    steps = np.clip(np.rint(np.diff(events.times[:count]) / tick), 0, _LAGS).astype(np.int64)
    steps[np.diff(events.sequences[:count]) != 0] = _LAGS
    rows = np.append(0, np.cumsum(steps))
    shape = rows[-1] + _LAGS, events.n_types
    counts = sparse.csr_array((np.ones(count), (rows, events.types[:count])), shape)
    work = np.cumsum(np.diff(counts.indptr).astype(np.float64) ** 2)
    return counts[: np.searchsorted(work, _MOST_PAIRS) + _LAGS]


def _pairs(events: Events, tick: float) -> tuple[Ints, Excess]:
    """For each ordered pair of types that come near each other: its first type, and its excess."""
    counts = _by_tick(events, tick)
    sizes = np.maximum(counts.sum(axis=0), 1.0)
    lags = [counts[: counts.shape[0] - lag].T @ counts[lag:] for lag in range(_LAGS)]
    lags = [(pairs + pairs.T).tocsr() for pairs in lags]
    one, other = sum(lags[1:], lags[0]).nonzero()
    same, next_, second, third = (np.ravel(pairs[one, other]) for pairs in lags)
    alike = one == other
    spike = same - 2 * counts.sum(axis=0)[one] * alike - next_
    # Events that come in lumps make their counts vary more.
    lumps = np.ones(sizes.size)
    lumps[one[alike]] += np.maximum(spike[alike], 0.0) / (2 * sizes[one[alike]])
    shared = np.where(alike, lumps[one] ** 2, spike**2 / (4 * sizes[one] * sizes[other]))
    noise = (next_ + second + third) / 3 * (lumps[one] * lumps[other] + shared)
    return one, Excess(spike, next_ - second, next_ - 2 * second + third, noise)


def judge(events: Events, tick: float) -> Verdict:
    """A type goes by its pairs that stand out, so that a busy bystander has no say."""
    owners, pairs = _pairs(events, tick)
    count = events.n_types
    clear = _CLEAR + np.sqrt(np.log(count)) / 2
    own = pairs.summed(owners, pairs.spikes(clear), count)
    # A type with ties that neither cause is ruled out for goes with the other such types.
    usual = pairs.summed(0 * owners, pairs.spikes(clear), 1).batched()
    batched = own.batched() | (usual & (own.spike > 0) & ~own.spills(_CLEAR))
    linked = pairs.spikes(clear) | pairs.spills(clear)
    known = np.bincount(owners, linked, count) > 0
    # Pairs too faint to stand out may do so together. Each is counted from both of its types.
    rest = pairs.summed(0 * owners, ~linked, 1)
    rest = rest._replace(noise=2 * rest.noise)
    if rest.spikes(_CLEAR)[0] and rest.batched()[0]:
        batched |= ~known
    elif rest.spikes(_CLEAR)[0] or rest.spills(_CLEAR)[0]:
        known[:] = True
    return Verdict(batched, known & ~batched)
