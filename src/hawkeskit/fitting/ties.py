"""Tied timestamps: finding the clock's tick, and spreading, merging or keeping the ties."""

from typing import Literal, NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats
from hawkeskit.data.assembly import time_order
from hawkeskit.data.events import Events
from hawkeskit.engines.hashing import combine
from hawkeskit.engines.scan import states_at
from hawkeskit.engines.stream import gap_statistics, stream_of
from hawkeskit.errors import InputError
from hawkeskit.solvers.newton import Solution
from hawkeskit.solvers.objective import LinearObjective
from hawkeskit.solvers.search import fit_dense, poisson_value

TieRule = Literal["auto", "keep", "spread", "merge"]

_NEGLIGIBLE_SHARE = 0.01
_BLOCK = 1 << 18


class Ties(NamedTuple):
    """What was done about ties: "keep", "spread" or "merge", and why if it was chosen for you."""

    action: str
    share: float
    tick: float | None = None
    reason: str = ""


def settle_ties(
    events: Events, rule: TieRule, tick: float | None, seed: int
) -> tuple[Events, Ties]:
    """The events to fit, and a record of what was done to them."""
    if rule not in ("auto", "keep", "spread", "merge"):
        raise InputError(f"ties is {rule!r}. Use 'auto', 'keep', 'spread' or 'merge'.")
    share = gap_statistics(stream_of(events))[0] / events.times.size
    if rule == "merge":
        return merge(events), Ties("merge", share)
    if rule == "keep" or (rule == "auto" and share < _NEGLIGIBLE_SHARE):
        return events, Ties("keep", share, reason="too few to matter" if rule == "auto" else "")
    tick = tick or find_tick(events)
    if tick is None:
        raise InputError("The events of each sequence share one time. Give the clock's tick.")
    blurred = spread(events, tick, seed)
    if rule == "auto" and (reason := _why_real(events, blurred, tick, share)):
        return events, Ties("keep", share, tick, reason)
    return blurred, Ties("spread", share, tick)


def find_tick(events: Events) -> float | None:
    """The greatest step of which nearly all gaps are multiples, or else the least gap."""
    count = min(events.times.size, 1 << 20)
    gaps = np.delete(np.diff(events.times[:count]), events.bounds[1:-1][_inner(events, count)] - 1)
    gaps = np.sort(gaps[gaps > 0])
    if not gaps.size:
        return None
    noise = 4 * np.spacing(np.abs(events.times[:count]).max())
    # A few stray rows on a finer clock must not set the tick.
    for least in np.unique(gaps[[0, gaps.size // 200]])[::-1]:
        near = gaps[: max(np.searchsorted(gaps, 50 * least), min(gaps.size, 20))]
        near = near[:: near.size // 2000 + 1]
        for parts in range(1, 101):
            steps = np.rint(near / (least / parts))
            slack = noise * (1 + near / least) + 1e-6 * least / parts
            fits = np.abs(near - steps * (least / parts)) <= slack
            if fits.mean() >= 0.99 and noise < 0.1 * least / parts:
                tick = near[fits].sum() / steps[fits].sum()
                short = float(f"{tick:.6g}" if noise < 1e-7 * tick else f"{tick:.2g}")
                return (
                    short
                    if abs(short - tick) <= noise / steps[fits].mean() + 1e-9 * tick
                    else float(tick)
                )
    return float(gaps[0])


def _inner(events: Events, count: int) -> Array:
    return (events.bounds[1:-1] > 0) & (events.bounds[1:-1] < count)


def _repeats(events: Events) -> Array:
    """Whether each event has the time, type and sequence of the one before."""
    same = (events.times[1:] == events.times[:-1]) & (events.types[1:] == events.types[:-1])
    same = np.concatenate([[False], same, [False]])
    same[events.bounds] = False
    return same[:-1]


def spread(events: Events, tick: float, seed: int) -> Events:
    """Move each event uniformly within the tick that begins at its time.

    The draw is a hash of the event and the seed, so row order and units do not change it.
    """
    lasts = events.times[np.maximum(events.bounds[1:] - 1, 0)]
    # A window that ends on an event's tick takes in the whole of that tick.
    closed = (np.diff(events.bounds) > 0) & (lasts > events.ends - 1e-6 * tick)
    ends = np.where(closed, lasts + tick, events.ends)
    repeats, times = _repeats(events), np.empty(events.times.size)
    first_of_kind = 0
    for low in range(0, times.size, _BLOCK):
        rows = np.arange(low, min(low + _BLOCK, times.size))
        run, given = np.searchsorted(events.bounds, rows, "right") - 1, events.times[rows]
        firsts = np.maximum.accumulate(np.where(repeats[rows], first_of_kind, rows))
        first_of_kind = firsts[-1]
        ticks = np.rint((given - events.times[events.bounds[run]]) / tick) % 2.0**62
        bits = np.full(rows.size, seed % 2**64, np.uint64)
        for field in (run, ticks, events.types[rows], rows - firsts):
            bits = combine(bits, field.astype(np.uint64))
        # History stays history, and nothing leaves the window.
        limit = np.where(given < events.starts[run], events.starts[run], ends[run])
        moved = given + bits / 2.0**64 * np.minimum(tick, limit - given)
        times[rows] = np.minimum(moved, np.maximum(np.nextafter(limit, -np.inf), given))
    order = time_order(times, events.types, events.sequences if events.n_sequences > 1 else None)
    return events.replaced(order, times=times if order is None else times[order], ends=ends)


def merge(events: Events) -> Events:
    """One event for each type at each instant, weighing as much as those it stands for."""
    firsts = np.flatnonzero(~_repeats(events))
    weights = np.ones(events.times.size) if events.weights is None else events.weights
    bounds = np.searchsorted(firsts, events.bounds)
    return events.replaced(firsts, weights=np.add.reduceat(weights, firsts), bounds=bounds)


def _pooled_fit(events: Events) -> tuple[Events, Solution]:
    pooled = events.pooled()
    return pooled, fit_dense(LinearObjective(pooled), None)


def _expected_ties(events: Events, fit: Solution, tick: float) -> float:
    """The share of events that a one-type fit expects to be followed within their own tick.

    Events are uniform in their ticks, so this averages over the part of the tick that is left.
    """
    (baseline, branching), decay = fit.theta[0], float(np.exp(fit.log_decay))
    left = (np.arange(16) + 0.5) / 16 * tick
    rows = np.unique(np.linspace(0, events.times.size - 1, 4096).astype(np.int64))
    runs = np.searchsorted(events.bounds, rows, "right") - 1
    states: Floats = np.empty((rows.size, 1))
    for run in np.unique(runs):
        low, high = np.searchsorted(runs, [run, run + 1])
        states_at(stream_of(events), decay, run, events.times[rows[low:high]], states[low:high])
    expected = baseline * left - branching * (states + 1) * np.expm1(-decay * left)
    return float(-np.expm1(-expected).mean())


def _why_real(events: Events, blurred: Events, tick: float, share: float) -> str:
    """The evidence that tied events truly coincide, or "" if a coarse clock explains them."""
    pooled, spread_fit = _pooled_fit(blurred)
    expected = _expected_ties(pooled, spread_fit, tick)
    if share > 5 * expected:
        return f"rounding would tie only {expected:.2%}"
    if np.exp(spread_fit.log_decay) * tick > 2.5 and events.duration > 0:
        pooled, kept_fit = _pooled_fit(events)
        gain = kept_fit.value - poisson_value(pooled)
        if np.exp(kept_fit.log_decay) * tick < 0.1 and gain > max(0.005 * len(events), 7):
            return "they come in batches, far quicker than the rest of the excitation"
    return ""
