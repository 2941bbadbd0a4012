"""Deciding what to do about ties, and doing it."""

from typing import Any, Literal, NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints, positive
from hawkeskit.data.events import Events
from hawkeskit.data.labels import Labels
from hawkeskit.engines.arrays import stream_of
from hawkeskit.errors import InputError
from hawkeskit.loops.stream import interval_statistics
from hawkeskit.ties.redraw import Redrawing, redraw
from hawkeskit.ties.spreading import (
    Origins,
    as_batches,
    as_stamped,
    in_time_order,
    merge,
    repeated,
    spread,
)
from hawkeskit.ties.ticks import find_tick, on_ticks
lazy from hawkeskit.ties.evidence import judge

TieRule = Literal["auto", "keep", "spread", "merge"]

NEGLIGIBLE_SHARE = 0.01
# However few they are in all, ties matter to a type of which this many, and this share, have one.
NOTABLE_COUNT, _NOTABLE_SHARE = 10, 0.05
_CUTS = (NEGLIGIBLE_SHARE, 0.03, 0.1, 0.3)
REDRAWN = "redrawn under the fitted model"
_BATCHES = "the clock does not explain them, so they are batches or duplicated rows"


class Ties(NamedTuple):
    """What was done about ties: "keep", "spread" or "merge", and why if it was chosen for you.
    Of a spread, the `unmoved` types have a finer clock, or truly coincide. `choose` may also
    "batch" events that are within a `tick` of each other."""

    action: str
    share: float
    tick: float | None = None
    reason: str = ""
    unmoved: Labels = ()

    def applied(
        self,
        events: Events,
        seed: int,
        origins: Origins | None = None,
        redrawing: Redrawing | None = None,
    ) -> Events:
        """Other events, treated as these were. They are redrawn only with the `redrawing`."""
        if self.action == "merge":
            return merge(as_stamped(events))
        if self.action == "keep" or self.tick is None:
            return events
        if self.action == "batch":
            return as_batches(events, self.tick)[0]
        stamped = as_stamped(events)
        moved, room = spread(stamped, self.tick, seed, self.unmoved, origins)
        return in_time_order(
            redrawing.applied(moved, stamped.times, room, seed) if redrawing else moved
        )


class Settled(NamedTuple):
    """The events to fit, and a record of what was done to them."""

    events: Events
    ties: Ties
    redrawing: Redrawing | None = None


def settle_ties(events: Events, rule: TieRule, tick: Any, seed: int) -> Settled:
    if rule not in ("auto", "keep", "spread", "merge"):
        raise InputError(f"ties is {rule!r}. Use 'auto', 'keep', 'spread' or 'merge'.")
    tick = None if tick is None else positive("tick", events.clock.span("tick", tick))
    periods = None if rule == "keep" else events.periods
    if periods is not None:
        events = as_stamped(events)
        tick = tick or periods[1]
    tied, least_interval = interval_statistics(stream_of(events))
    share = tied / max(events.times.size, 1)
    if rule == "auto" and periods is not None:
        every = np.ones(events.n_types, bool)
        return _spread(events, Ties("spread", share, tick), every, every, seed)
    if rule == "auto":
        return _decided(events, tick, seed, tied)
    if rule == "spread" and (tick := tick or find_tick(events) or least_interval) == np.inf:
        raise InputError("The events of each sequence share one time. Give the clock's tick.")
    ties = Ties(rule, share, tick if rule == "spread" else None)
    return Settled(ties.applied(events, seed), ties)


def _tied_by_type(events: Events) -> tuple[Ints, Floats]:
    """The number and the share of each type's events that share their time with another."""
    follows = np.concatenate([[False], events.times[1:] == events.times[:-1], [False]])
    follows[events.bounds] = False
    tied = np.bincount(events.types[follows[1:] | follows[:-1]], minlength=events.n_types)
    return tied, tied / np.maximum(np.bincount(events.types, minlength=events.n_types), 1)


def _clock_of_ties(events: Events, shares: Floats) -> tuple[float | None, Array]:
    """The coarsest tick of the types that have these `shares` of ties, and the types that it
    stamped. Others may have a finer clock."""
    tick, stamped = find_tick(events), np.ones(events.n_types, bool)
    # Types on a coarser clock have more ties, so each cut leaves out some that are not.
    cuts = {(tied := shares >= least).tobytes(): tied for least in _CUTS}
    for tied in cuts.values():
        if tied.any() and not tied.all():
            own = events.only(tied[events.types])
            coarser = find_tick(own) if own.times.size >= 3 * NOTABLE_COUNT else None
            if coarser is not None and coarser > 1.5 * (tick or 0.0):
                tick, stamped = coarser, tied | on_ticks(events, own, coarser)
    return tick, stamped


def _duplicated(events: Events) -> bool:
    """Whether every row stands twice, or more times, which no clock would bring about."""
    firsts = np.append(np.flatnonzero(~repeated(events)), events.times.size)
    return firsts.size > NOTABLE_COUNT and int(np.gcd.reduce(np.diff(firsts))) > 1


def _decided(events: Events, tick: float | None, seed: int, tied: int) -> Settled:
    share = tied / max(events.times.size, 1)
    few = Ties("keep", share, reason="too few to matter")
    if share < NEGLIGIBLE_SHARE and (2 * tied < NOTABLE_COUNT or events.n_types == 1):
        return Settled(events, few)
    counts, shares = _tied_by_type(events)
    notable = (counts >= NOTABLE_COUNT) & (shares >= _NOTABLE_SHARE)
    if share < NEGLIGIBLE_SHARE and not notable.any():
        return Settled(events, few)
    moves = np.ones(events.n_types, bool)
    if tick is None:
        tick, moves = _clock_of_ties(events, shares)
    if _duplicated(events):
        return Settled(events, Ties("keep", share, tick, "every row is duplicated"))
    if tick is None:
        return Settled(events, Ties("keep", share, None, _BATCHES))

    batched, blurred = judge(events if moves.all() else events.only(moves[events.types]), tick)
    if batched.any() and not (blurred & (shares >= NEGLIGIBLE_SHARE)).any():
        return Settled(events, Ties("keep", share, tick, _BATCHES))
    return _spread(events, Ties("spread", share, tick), moves & ~batched, blurred, seed)


def _spread(events: Events, ties: Ties, moves: Array, blurred: Array, seed: int) -> Settled:
    """Of the types that it `moves`, those whose links are `blurred` are then redrawn."""
    unmoved = tuple(label for label, own in zip(events.labels, moves, strict=True) if not own)
    moved, room = spread(events, ties.tick or 0.0, seed, unmoved)
    moved, redrawing = redraw(moved, events.times, room, blurred & moves, seed)
    ties = ties._replace(reason=REDRAWN if redrawing else "", unmoved=unmoved)
    return Settled(in_time_order(moved), ties, redrawing)
