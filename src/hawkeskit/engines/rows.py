"""One value for each event: its intensity, its rescaled gap, and its likeliest parents.

The branching is given as `u @ v.T + diag(diagonal)`. A dense matrix is u, with v empty.
"""

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.engines.compiled import fade, flushed, inline, kernel
from hawkeskit.engines.stream import Stream, first_from, weight_of


@inline
def _settle(own: Floats, j: int | np.uint32, decay: float, start: float, now: float) -> None:
    """Bring type j's own state (level, waiting weight, time, mass spent in windows) up to now."""
    if now > own[j, 2]:
        held, unseen = own[j, 0] + own[j, 1], max(min(start, now) - own[j, 2], 0.0)
        level = held * fade(decay * (now - own[j, 2]))
        own[j, 3] += held * fade(decay * unseen) - level if held > 0 else 0.0
        own[j, 0], own[j, 1], own[j, 2] = level, 0.0, now


@kernel
def event_rows(
    stream: Stream,
    baseline: Floats,
    u: Floats,
    v: Floats,
    diagonal: Floats,
    decay: float,
    rates: Floats,
    gaps: Floats,
) -> None:
    """For each scored event, its type's intensity, and that intensity's integral since the
    type's last event. The windows are laid end to end, so no gap is cut short."""
    times, types, rank = stream.times, stream.types, u.shape[1]
    state, spent, before = np.zeros(rank), np.zeros(rank), np.zeros(baseline.size)
    own, elapsed, row = np.zeros((diagonal.size, 4)), 0.0, 0
    for k in range(diagonal.size):
        own[k, 2] = -np.inf
    for s in range(stream.starts.size):
        low, high, start = stream.bounds[s], stream.bounds[s + 1], stream.starts[s]
        taken, then = low, min(times[low], start) if low < high else start
        for n in range(low, high + 1):
            now = times[n] if n < high else stream.ends[s]
            if now > then:
                for m in range(taken, n):
                    j, weight = np.uint32(types[m]), weight_of(stream.weights, m)
                    if v.size:
                        for r in range(rank):
                            state[r] += weight * v[j, r]
                    else:
                        state[j] += weight
                factor = fade(decay * (now - then))
                seen = (1.0 if then >= start else fade(decay * (min(start, now) - then))) - factor
                for r in range(rank):
                    spent[r] += seen * state[r]
                    state[r] = flushed(factor * state[r])
                taken, then = n, now
            if n == high:
                break
            i = np.uint32(types[n])
            excited = total = 0.0
            for r in range(rank):
                excited += u[i, r] * state[r]
                total += u[i, r] * spent[r]
            if own.size:
                _settle(own, i, decay, start, now)
                own[i, 1] += weight_of(stream.weights, n)
                excited, total = excited + diagonal[i] * own[i, 0], total + diagonal[i] * own[i, 3]
            if now >= start:
                total += baseline[i] * (elapsed + (now - start))
                rates[row], gaps[row] = baseline[i] + decay * excited, max(total - before[i], 0.0)
                before[i], row = total, row + 1
        for r in range(rank):
            state[r] = 0.0
        for n in range(low, high if own.size else low):
            _settle(own, types[n], decay, start, stream.ends[s])
            own[types[n], 0], own[types[n], 1], own[types[n], 2] = 0.0, 0.0, -np.inf
        elapsed += stream.ends[s] - start


@kernel
def likeliest_parents(
    stream: Stream,
    ceilings: Floats,
    u: Floats,
    v: Floats,
    decay: float,
    log_heaviest: float,
    low: int,
    high: int,
    parents: Ints,
    scores: Floats,
) -> None:
    """For the scored events of [low, high): the earlier events with the greatest log of
    branching * weight * exp(-decay * delay), best first.

    Each source type's events are walked backwards until none can beat the worst one kept.
    With factors there is one walk over all other types, under the bound `ceilings[target, 0]`,
    and one over the target's own, at `ceilings[target, 1]`. Otherwise `ceilings` is the log of
    the matrix.
    """
    times, types, last = stream.times, stream.types, parents.shape[1] - 1
    earlier, latest = np.empty(high, np.int64), np.zeros(ceilings.shape[0], np.int64) - 1
    recent, row = np.zeros(ceilings.shape[0]) - np.inf, 0
    for s in range(stream.starts.size):
        first, stop = stream.bounds[s], min(stream.bounds[s + 1], high)
        scored = max(first_from(times, first, stop, stream.starts[s]), low)
        taken = first if scored < stop else stop
        for n in range(scored, stop):
            while times[taken] < times[n]:
                j = np.uint32(types[taken])
                earlier[taken], latest[j], recent[j] = latest[j], taken, times[taken]
                taken += 1
            i, worst = np.uint32(types[n]), -np.inf
            for walk in range(2 if v.size else ceilings.shape[1]):
                ceiling, m = ceilings[i, walk] + log_heaviest, latest[i if v.size else walk]
                if not v.size and ceiling - decay * (times[n] - recent[walk]) <= worst:
                    continue
                others = v.size > 0 and walk == 0
                m = taken - 1 if others else m
                while m >= first and ceiling - decay * (times[n] - times[m]) > worst:
                    score = ceilings[i, walk]
                    if others:
                        branching = 0.0
                        for r in range(u.shape[1]):
                            branching += u[i, r] * v[types[m], r]
                        score = np.log(branching) if types[m] != i else -np.inf
                    score -= decay * (times[n] - times[m])
                    if stream.weights.size:
                        score += np.log(stream.weights[m])
                    if score > worst:
                        k = last
                        while k and scores[row, k - 1] < score:
                            scores[row, k], parents[row, k] = (
                                scores[row, k - 1],
                                parents[row, k - 1],
                            )
                            k -= 1
                        scores[row, k], parents[row, k] = score, m
                        worst = scores[row, last]
                    m = m - 1 if others else earlier[m]
            row += 1
