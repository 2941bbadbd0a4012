"""Tied timestamps: finding the clock's tick, and spreading, merging or keeping the ties."""

from typing import Any, Literal, NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, positive
from hawkeskit.data.events import Events
from hawkeskit.engines.hashing import combine
from hawkeskit.engines.passes import Passes
from hawkeskit.engines.scan import bank_of, states_at
from hawkeskit.engines.stream import gap_statistics, stream_of
from hawkeskit.errors import InputError
from hawkeskit.fitting.redraw import in_time_order, redraw
from hawkeskit.parts.kernels import Exponential
from hawkeskit.solvers.newton import Solution
from hawkeskit.solvers.problem import Problem
from hawkeskit.solvers.search import fit_one_scale

TieRule = Literal["auto", "keep", "spread", "merge"]

NEGLIGIBLE_SHARE = 0.01
_BLOCK = 1 << 18
# Times are redrawn where decay x tick is above this, and the excitation gains this many nats.
_BLURRED, _CLEAR_GAIN = 0.4, 15.0
REDRAWN = "redrawn under the fitted model"


class Ties(NamedTuple):
    """What was done about ties: "keep", "spread" or "merge", and why if it was chosen for you."""

    action: str
    share: float
    tick: float | None = None
    reason: str = ""


def settle_ties(events: Events, rule: TieRule, tick: Any, seed: int) -> tuple[Events, Ties]:
    """The events to fit, and a record of what was done to them."""
    if rule not in ("auto", "keep", "spread", "merge"):
        raise InputError(f"ties is {rule!r}. Use 'auto', 'keep', 'spread' or 'merge'.")
    tick = None if tick is None else positive("tick", events.clock.span("tick", tick))
    share = gap_statistics(stream_of(events))[0] / events.times.size
    if rule == "merge":
        return merge(events), Ties("merge", share)
    if rule == "keep" or (rule == "auto" and share < NEGLIGIBLE_SHARE):
        return events, Ties("keep", share, reason="too few to matter" if rule == "auto" else "")
    tick = tick or find_tick(events)
    if tick is None:
        raise InputError("The events of each sequence share one time. Give the clock's tick.")
    moved, room = spread(events, tick, seed)
    blurred = in_time_order(moved)
    if rule == "spread":
        return blurred, Ties("spread", share, tick)
    pooled, found = _pooled_fit(blurred)
    if reason := _why_real(events, pooled, found, tick, share):
        return events, Ties("keep", share, tick, reason)
    excited = found.value - pooled.poisson_value() > _CLEAR_GAIN
    quick = found.dials[0] + np.log(tick) > np.log(_BLURRED)
    if excited and quick and (redrawn := redraw(moved, events.times, room, seed)) is not None:
        return redrawn, Ties("spread", share, tick, REDRAWN)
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


def spread(
    events: Events, tick: float, seed: int, first: float | None = None
) -> tuple[Events, Floats]:
    """Each event moved uniformly within the tick that begins at its time, but in its old place
    in the order; and how far it may move.

    The draw is a hash of the event and the seed, so row order and units do not change it.
    Ticks count from each sequence's first event, or from `first` in a piece of a longer one.
    """
    lasts = events.times[np.maximum(events.bounds[1:] - 1, 0)]
    # A window that ends on an event's tick takes in the whole of that tick.
    closed = (np.diff(events.bounds) > 0) & (lasts > events.ends - 1e-6 * tick)
    ends = np.where(closed, lasts + tick, events.ends)
    repeats, (times, room) = _repeats(events), np.empty((2, events.times.size))
    edges = np.append(events.gaps.ravel(), np.inf)
    first_of_kind = 0
    for low in range(0, times.size, _BLOCK):
        rows = np.arange(low, min(low + _BLOCK, times.size))
        run, given = np.searchsorted(events.bounds, rows, "right") - 1, events.times[rows]
        firsts = np.maximum.accumulate(np.where(repeats[rows], first_of_kind, rows))
        first_of_kind = firsts[-1]
        ticks = (
            np.rint((given - (events.times[events.bounds[run]] if first is None else first)) / tick)
            % 2.0**62
        )
        bits = np.full(rows.size, seed % 2**64, np.uint64)
        for field in (run, ticks, events.types[rows], rows - firsts):
            bits = combine(bits, field.astype(np.uint64))
        # History stays history, and nothing leaves the window.
        limit = np.where(given < events.starts[run], events.starts[run], ends[run])
        if events.gaps.size:  # nor does anything enter or leave a gap
            after = np.searchsorted(edges, given)
            limit = np.minimum(limit, edges[after + (edges[after] == given) * (after % 2)])
        room[rows] = np.clip(np.nextafter(limit, -np.inf) - given, 0.0, tick)
        times[rows] = np.minimum(given + bits / 2.0**64 * room[rows], given + room[rows])
    return events.replaced(times=times, ends=ends), room


def merge(events: Events) -> Events:
    """One event for each type at each instant, weighing as much as those it stands for."""
    firsts = np.flatnonzero(~_repeats(events))
    weights = np.ones(events.times.size) if events.weights is None else events.weights
    bounds = np.searchsorted(firsts, events.bounds)
    return events.replaced(firsts, weights=np.add.reduceat(weights, firsts), bounds=bounds)


def _pooled_fit(events: Events) -> tuple[Passes, Solution]:
    pooled = Passes(events.pooled())
    return pooled, fit_one_scale(Problem(pooled), Exponential())[0]


def _expected_ties(events: Events, fit: Solution, tick: float) -> float:
    """The share of events that a one-type fit expects to be followed within their own tick.

    Events are uniform in their ticks, so this averages over the part of the tick that is left.
    """
    (baseline, branching), decay = fit.theta[0], float(np.exp(fit.dials[0]))
    left = (np.arange(16) + 0.5) / 16 * tick
    rows = np.unique(np.linspace(0, events.times.size - 1, 4096).astype(np.int64))
    runs = np.searchsorted(events.bounds, rows, "right") - 1
    bank, stream = bank_of(np.array([[decay]]), 1), stream_of(events)
    states = bank.states(rows.size)
    for run in np.unique(runs):
        low, high = np.searchsorted(runs, [run, run + 1])
        first, stop, at = *events.bounds[run : run + 2], events.times[rows[low:high]]
        states_at(stream, bank, bank.states(), first, stop, at[0], at, states[low:high])
    expected = baseline * left - branching * (states[:, 0, :1] + 1) * np.expm1(-decay * left)
    return float(-np.expm1(-expected).mean())


def _why_real(
    events: Events, pooled: Passes, spread_fit: Solution, tick: float, share: float
) -> str:
    """The evidence that tied events truly coincide, or "" if a coarse clock explains them."""
    expected = _expected_ties(pooled.events, spread_fit, tick)
    if share > 5 * expected:
        return f"rounding would tie only {expected:.2%}"
    if np.exp(spread_fit.dials[0]) * tick > 2.5 and events.duration > 0:
        pooled, kept_fit = _pooled_fit(events)
        gain = kept_fit.value - pooled.poisson_value()
        if np.exp(kept_fit.dials[0]) * tick < 0.1 and gain > max(0.005 * len(events), 7):
            return "they come in batches, far quicker than the rest of the excitation"
    return ""
