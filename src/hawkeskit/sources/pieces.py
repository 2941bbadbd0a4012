"""A source as pieces of one sequence, between which only a state passes."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.assembly import time_order
from hawkeskit.data.events import Events
from hawkeskit.data.labels import recode
from hawkeskit.engines.scan import Bank, join, summarise
from hawkeskit.engines.stream import stream_of
from hawkeskit.work import announce, quietly

if TYPE_CHECKING:  # which would load PyArrow and Polars
    from hawkeskit.sources.batches import Batch


class Plan(NamedTuple):
    """A piece is the time from `since` until `until`, and has `size` events.

    It takes over the last instant of the batches before it, whose types are `held`, and hands its
    own on. So events that are tied are always in one piece. The first `opens` the window.
    `checksum` is that of its batch when it was scanned.
    """

    since: float
    until: float
    size: int
    held: Ints
    opens: bool
    checksum: int


class Piece(NamedTuple):
    """The events' window is the part of the source's that the piece covers."""

    events: Events
    since: float
    until: float


def build_piece(frame: Events, plan: Plan, batch: "Batch") -> Piece:
    """`frame` has the source's labels, clock, window and gaps."""
    times, types, labels, _ = batch
    own = slice(plan.size - plan.held.size)
    times = np.append(np.full(plan.held.size, plan.since), times[own])
    types = np.append(plan.held, recode(types[own], labels, frame.labels))
    if (order := time_order(times, types, None)) is not None:
        types = types[order]
    start = frame.start if plan.opens else max(frame.start, plan.since)
    window = {"starts": np.array([start]), "ends": np.array([max(plan.until, start)])}
    events = frame.replaced(
        None,
        times=times,
        types=types,
        bounds=np.array([0, times.size]),
        **window,
        openings=frame.starts,
    )
    return Piece(events, plan.since, plan.until)


def summary_of(bank: Bank, piece: Piece) -> Floats:
    """The state that the piece's own events leave at its end."""
    state, size = bank.states(), piece.events.times.size
    summarise(stream_of(piece.events), bank, state, 0, size, piece.until, bank.reach)
    return state


# From a piece and the state at its beginning for each bank, to a result. Results are then merged
# in order, two at a time, by a function that must be associative.
Work = Callable[[Piece, list[Floats]], Any]
Merge = Callable[[Any, Any], Any]
Change = Callable[[Piece], Piece]


def added(one: Any, other: Any) -> Any:
    """The sum of arrays and numbers, in tuples and lists of the same shape."""
    if isinstance(one, tuple | list):
        parts = [added(a, b) for a, b in zip(one, other, strict=True)]
        return type(one)(*parts) if hasattr(one, "_fields") else parts
    return one if isinstance(one, range) else one + other


def scan_in_turn(
    pieces: Iterable[Piece], count: int, banks: list[Bank], work: Work, merge: Merge
) -> Any:
    """The work on about `count` pieces, one after another in this process."""
    result, states = None, [bank.states() for bank in banks]
    for done, piece in enumerate(pieces):
        announce(None, done / count)
        with quietly():
            found = work(piece, states)
        result = found if result is None else merge(result, found)
        before, states = states, [summary_of(bank, piece) for bank in banks]
        for bank, earlier, state in zip(banks, before, states, strict=True):
            join(bank, earlier, np.array([piece.until - piece.since]), state[None])
    return result
