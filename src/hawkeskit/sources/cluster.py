"""Partitions that stay on a Dask cluster's workers. Only states and sums travel.

Every task is a pure function of the source, so Dask redoes what a dead worker held.
"""

import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import methodcaller
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from dask.delayed import delayed

from hawkeskit.arrays import Floats
from hawkeskit.loops.recursion import Bank, join
from hawkeskit.reading.arrow import ParquetReader
from hawkeskit.sources.batches import Reader
from hawkeskit.sources.census import Census, Watch, take_census
from hawkeskit.sources.parquet import changed
from hawkeskit.sources.pieces import (
    Change,
    Piece,
    PieceWork,
    Plan,
    build_piece,
    in_turn,
    summary_of,
)
from hawkeskit.sources.source import Merge

_PARTITION_ROWS = 1 << 22
# Results that one task merges.
_AT_ONCE = 8


@dataclass(frozen=True)
class _Whole:
    """An argument that Dask must not look inside, as it does with tuples."""

    value: Any


def _read(path: Path, size: int, groups: range, columns: list[str]) -> Any:
    if path.stat().st_size != size:
        raise changed(path)
    return ParquetReader(path).row_groups(columns, groups)


def _piece(reader: Reader, plan: Plan, name: str, table: Any) -> Piece:
    """A piece that was lost is read anew, perhaps long after the scan."""
    batch = reader(table)
    if batch.checksum() != plan.checksum:
        raise changed(name)
    return build_piece(plan, batch)


def _first_times(reader: _Whole, table: Any) -> tuple[Any, ...]:
    times, *rest = reader.value.firsts(table)
    return times[[0, -1]] if times.size else times, *rest


def first_rows(client: Any, frame: Any) -> Any:
    """Of a Dask data frame; or, if its first part has none, rows like them."""
    first = frame.partitions[0].map_partitions(methodcaller("head", 200), meta=frame._meta)
    rows = client.compute(first).result()
    return rows if len(rows) else frame._meta_nonempty


def _call(task: _Whole, *inputs: Any) -> Any:
    function, *arguments = task.value
    return function(*arguments, *inputs)


def _census(reader: Reader, watch: Watch, quota: int, place: tuple[str, int], table: Any) -> Any:
    return place[0], *take_census(reader, watch, table, quota, *place)


def _summaries(banks: _Whole, piece: Piece) -> list[Floats]:
    return [summary_of(bank, piece) for bank in banks.value]


def _work(work: _Whole, piece: Piece, states: _Whole) -> Any:
    return work.value(piece, [np.array(state) for state in states.value])


def _merged(merge: Merge, *results: Any) -> Any:
    return reduce(merge, results)


def _wait(futures: Sequence[Any], timeout: float | None = None) -> None:
    # `distributed.wait` works only with the default client.
    for future in futures:
        if not future.done():
            future.exception(timeout)


def _task(function: Any, *arguments: Any) -> Any:
    return delayed(function, pure=False, traverse=False)(*arguments)


def _after(change: Change, pieces: Sequence[Any]) -> list[Any]:
    return [_task(_call, _Whole((change,)), piece) for piece in pieces]


@dataclass(frozen=True)
class _RebuiltParts:
    """The same pieces with no cluster: each is made from its source when it is needed."""

    tasks: tuple[Any, ...] = ()
    delays: tuple[float, ...] = ()

    def changed(self, change: Change) -> _RebuiltParts:
        return replace(self, tasks=tuple(_after(change, self.tasks)))

    def map_reduce(self, banks: list[Bank], work: PieceWork, merge: Merge) -> Any:
        pieces = (task.compute(scheduler="synchronous") for task in self.tasks)
        return in_turn(pieces, self.delays, banks, work, merge)


@dataclass(frozen=True)
class ClusterParts:
    """`places` names each of the `tables`, with the number of rows before it there."""

    client: Any
    tables: tuple[Any, ...]
    places: tuple[tuple[str, int], ...]
    pieces: tuple[Any, ...] = ()
    rebuilt: _RebuiltParts = field(default_factory=_RebuiltParts)

    @staticmethod
    def of_frame(client: Any, frame: Any, columns: Sequence[str]) -> ClusterParts:
        tables = frame[[name for name in frame.columns if str(name) in columns]].to_delayed()
        return ClusterParts(
            client, tuple(tables), tuple((f"partition {k}", 0) for k in range(len(tables)))
        )

    @staticmethod
    def of_files(client: Any, paths: Sequence[Path], columns: Sequence[str]) -> ClusterParts:
        tables, places = [], []
        for path in paths:
            metadata = ParquetReader(path).metadata
            sizes = [metadata.row_group(g).num_rows for g in range(metadata.num_row_groups)]
            offsets = np.cumsum([0, *sizes])
            firsts = np.unique(offsets[:-1] // _PARTITION_ROWS, return_index=True)[1].tolist()
            for low, high in zip(firsts, [*firsts[1:], len(sizes)], strict=False):
                where = path.absolute(), path.stat().st_size, range(low, high), list(columns)
                tables.append(_task(_call, _Whole((_read, *where))))
                places.append((str(path), int(offsets[low])))
        return ClusterParts(client, tuple(tables), tuple(places))

    def _results(self, tasks: Any) -> Any:
        return self.client.gather(self.client.compute(tasks))

    def first_times(self, reader: Reader) -> tuple[Any, ...] | None:
        found = (self._results(_task(_first_times, _Whole(reader), table)) for table in self.tables)
        return next((one for one in found if one[0].size), None)

    def censuses(
        self, reader: Reader, watch: Watch, wanted: int
    ) -> list[tuple[str, Census | None, int]]:
        every = len(self.tables) // 1000 + 1
        quotas = (
            wanted * every // len(self.tables) * (k % every == 0) for k in range(len(self.tables))
        )
        return self._results(
            [
                _task(_call, _Whole((_census, reader, watch, quota, place)), table)
                for table, quota, place in zip(self.tables, quotas, self.places, strict=True)
            ]
        )

    def planned(self, reader: Reader, plans: Sequence[Plan | None]) -> ClusterParts:
        tasks = tuple(
            _task(_call, _Whole((_piece, reader, plan, name)), table)
            for plan, table, (name, _) in zip(plans, self.tables, self.places, strict=True)
            if plan
        )
        rebuilt = _RebuiltParts(tasks, tuple(plan.delay for plan in plans if plan))
        return replace(self, pieces=tuple(self.client.compute(list(tasks))), rebuilt=rebuilt)

    def changed(self, change: Change) -> ClusterParts:
        pieces = tuple(self.client.compute(_after(change, self.pieces)))
        return replace(self, pieces=pieces, rebuilt=self.rebuilt.changed(change))

    def __reduce__(self) -> tuple[Any, ...]:
        """A client and its futures mean nothing in another process."""
        return pickle.loads, (cloudpickle.dumps(self.rebuilt),)

    def _in_place(self, submit: Callable[[list[Any]], Any]) -> Any:
        """Results of tasks that are bound to the workers that hold the pieces, lest Dask move a
        piece to an idle one. If one of those dies, they are submitted anew."""
        while True:
            _wait(self.pieces)
            held = self.client.who_has(self.pieces)
            holders = [held[piece.key][:1] for piece in self.pieces]
            futures, needed = submit(holders), set().union(*holders)
            while True:
                with suppress(TimeoutError):
                    _wait(futures, timeout=1)
                    return self.client.gather(futures)
                if not needed <= set(self.client.nthreads()):
                    break
            self.client.cancel(futures)

    def _each(self, function: Any, shared: Any, holders: list[Any], *columns: Any) -> list[Any]:
        once = self.client.submit(copy, _Whole(shared), pure=False)
        return [
            self.client.submit(function, once, *own, workers=holder or None, pure=False)
            for holder, *own in zip(holders, self.pieces, *columns, strict=True)
        ]

    def map_reduce(self, banks: list[Bank], work: PieceWork, merge: Merge) -> Any:
        """Two rounds: each piece's summary, which are joined here, and then the work itself."""
        states = [bank.states(len(self.pieces)) for bank in banks]
        summaries = self._in_place(partial(self._each, _summaries, banks))[:-1]
        for k, (bank, own) in enumerate(zip(banks, states, strict=True) if summaries else ()):
            own[1:] = [summary[k] for summary in summaries]
            join(bank, bank.states(), np.array(self.rebuilt.delays[:-1]), own[1:])
        openings = [_Whole([own[p] for own in states]) for p in range(len(self.pieces))]

        def submit(holders: list[Any]) -> list[Any]:
            results = self._each(_work, work, holders, openings)
            while len(results) > 1:
                results = [
                    self.client.submit(_merged, merge, *results[k : k + _AT_ONCE], pure=False)
                    for k in range(0, len(results), _AT_ONCE)
                ]
            return results

        return self._in_place(submit)[0]
