"""The passes of `engines.passes` over stored events: the same ones on each piece, added up."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.engines.dense import EVERY_EVENT, Columns, Reading, Sums, target_batches
from hawkeskit.engines.lowrank import Decays, FactorSums, factor_bank
from hawkeskit.engines.passes import Passes
from hawkeskit.engines.scan import Bank
from hawkeskit.engines.timeline import Timeline
from hawkeskit.sources.pieces import Piece, added
from hawkeskit.sources.stored import StoredEvents

TimelineOf = Callable[[Events], Timeline]

# The Gram entries that are summed in one reading of the source.
_ENTRIES = 1 << 23


def _on_piece(
    timeline_of: TimelineOf,
    bank: Bank,
    method: str,
    arguments: Any,
    piece: Piece,
    states: list[Floats],
) -> tuple[Any, Floats]:
    passes = Passes(piece.events, timeline_of(piece.events), (piece.since, states[0]))
    found = getattr(passes, method)(*arguments)
    return list(found) if method == "dense" else found, passes.exposure(bank)


class StoredPasses(Passes):
    """Each pass also finds the exposure, which its caller asks for next."""

    def __init__(self, stored: StoredEvents, timeline_of: TimelineOf) -> None:
        super().__init__(stored.frame, timeline_of(stored.frame))
        self._parts, self._timeline_of, self.counts = stored.parts, timeline_of, stored.counts
        self.span, self.least_gap = stored.span, stored.least_gap

    def _scan(self, bank: Bank, method: str, *arguments: Any) -> Any:
        work = partial(_on_piece, self._timeline_of, bank, method, arguments)
        found, self._mass = self._parts.scan([bank], work, added)
        return found

    def exposure(self, bank: Bank) -> Floats:
        return self._mass

    def dense(
        self,
        bank: Bank,
        reading: Reading,
        columns: Columns | None,
        gradient: bool = True,
        shares: Floats = EVERY_EVENT,
    ) -> Iterator[tuple[range, Sums]]:
        count = len(reading.theta)
        runs = (
            target_batches(columns.width + self.costs.size, _ENTRIES, count)
            if columns
            else [range(count)]
        )

        def sums_of(run: range) -> list[tuple[range, Sums]]:
            rows = slice(run.start, run.stop)
            own = reading.rows(rows), columns and columns.rows(rows), gradient, shares[rows]
            return [
                (run[batch.start : batch.stop], sums)
                for batch, sums in self._scan(bank, "dense", bank, *own)
            ]

        first = sums_of(runs[0])
        return (batch for run in runs for batch in (first if run is runs[0] else sums_of(run)))

    def factors(self, theta: Floats, decays: Decays, diagonal: bool) -> FactorSums:
        return self._scan(
            factor_bank(self.stream, decays, len(theta)), "factors", theta, decays, diagonal
        )
