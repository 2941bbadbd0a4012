"""Stored events as pieces, between which only a state passes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.assembly import take, time_order
from hawkeskit.data.events import Events
from hawkeskit.data.labels import recode
from hawkeskit.engines.arrays import stream_of
from hawkeskit.loops.recursion import Bank, join, summarise
from hawkeskit.loops.stream import Stream
from hawkeskit.sources.source import Merge
from hawkeskit.work import announce, quietly
lazy from hawkeskit.sources.batches import Batch


class Plan(NamedTuple):
    """A piece has the windows and the bounds of `frame`, whose sequences have these `codes`.

    Its first sequence may go on from the piece before, `since` some time. It then takes over the
    last instant there, whose types and marks are `held`, so tied events are always in one piece.
    Its last sequence may likewise be handed on at `until`. Otherwise those times are infinite.
    `checksum` is that of its batch when it was scanned.
    """

    frame: Events
    codes: Ints
    since: float
    until: float
    held: dict[str, Array]
    checksum: int

    @property
    def delay(self) -> float:
        """By which the opening state has aged when it is handed on."""
        return self.until - self.since if self.codes.size == 1 else np.inf


class Piece(NamedTuple):
    """`sensitivities` go with the events' weights, as in a `Stream`."""

    events: Events
    codes: Ints
    since: float
    until: float
    sensitivities: Floats | None = None

    @property
    def stream(self) -> Stream:
        stream = stream_of(self.events)
        if self.sensitivities is None:
            return stream
        return stream._replace(sensitivities=self.sensitivities)


# From a piece and the state at its beginning for each bank, to a result.
PieceWork = Callable[[Piece, list[Floats]], Any]
Change = Callable[[Piece], Piece]


class Parts(Protocol):
    """Where pieces are kept."""

    def changed(self, change: Change) -> Parts: ...

    def map_reduce(self, banks: list[Bank], work: PieceWork, merge: Merge) -> Any: ...


def build_piece(plan: Plan, batch: Batch) -> Piece:
    frame = plan.frame
    columns = batch.columns | {"types": recode(batch.types, batch.labels, frame.labels)}
    size = frame.bounds[-1]
    columns = {
        name: np.append(plan.held[name], column)[:size] if plan.held else column[:size]
        for name, column in columns.items()
    }
    events = frame.replaced(None, **columns)
    runs = events.sequences if events.n_sequences > 1 else None
    if (order := time_order(events.times, events.types, runs)) is not None:
        events = events.replaced(None, **take(columns, order))
    return Piece(events, plan.codes, plan.since, plan.until)


def summary_of(bank: Bank, piece: Piece) -> Floats:
    """The state that the piece's own events hand on."""
    state = bank.states()
    if piece.until < np.inf:
        low, high = piece.events.bounds[-2:]
        summarise(piece.stream, bank, state, low, high, piece.until, bank.reach)
    return state


def state_at(bank: Bank, code: int, time: float, piece: Piece, states: list[Floats]) -> Floats:
    """That of one sequence just after a time, if this piece holds the time; or else zeros."""
    events = piece.events
    state = bank.states(1)
    for run in np.flatnonzero(piece.codes == code):
        since = piece.since if run == 0 else -np.inf
        until = piece.until if run == piece.codes.size - 1 else np.inf
        if since <= time < until:
            low, high = events.bounds[run : run + 2]
            high = low + np.searchsorted(events.times[low:high], time, "right")
            summarise(piece.stream, bank, state[0], low, high, time, bank.reach)
            join(bank, states[0].copy(), np.array([time - since]), state)
    return state[0]


def in_turn(
    pieces: Iterable[Piece],
    delays: Sequence[float],
    banks: list[Bank],
    work: PieceWork,
    merge: Merge,
) -> Any:
    """The work on each piece, one after another in this process. `delays` are their plans'."""
    result = None
    states = [bank.states() for bank in banks]
    for done, (piece, delay) in enumerate(zip(pieces, delays, strict=True)):
        announce(None, done / len(delays))
        with quietly():
            found = work(piece, states)
        result = found if result is None else merge(result, found)
        before = states
        states = [summary_of(bank, piece) for bank in banks]
        for bank, earlier, state in zip(banks, before, states, strict=True):
            join(bank, earlier, np.array([delay]), state[None])
    return result
