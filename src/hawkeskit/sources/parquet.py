"""Parquet files, read a batch at a time for each pass."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hawkeskit.errors import InputError
from hawkeskit.loops.recursion import Bank
from hawkeskit.reading.arrow import ParquetReader, parquet_rows
from hawkeskit.sources.batches import Reader
from hawkeskit.sources.census import Census, Watch, take_census
from hawkeskit.sources.pieces import (
    Change,
    Piece,
    PieceWork,
    Plan,
    build_piece,
    in_turn,
)
from hawkeskit.sources.source import Merge
from hawkeskit.work import announce

BATCH_ROWS = 1 << 20


def _ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The next item is made on another thread while this one is used."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def stamp_of(path: Path) -> tuple[int, int]:
    return path.stat().st_size, path.stat().st_mtime_ns


def changed(name: object) -> InputError:
    return InputError(f"{name} has changed since it was scanned. Scan it again.")


def _piece(reader: Reader, plan: Plan, table: Any) -> Piece:
    return build_piece(plan, reader(table))


@dataclass(frozen=True)
class ParquetParts:
    """Once `planned`, it holds how to make each batch a piece."""

    paths: tuple[Path, ...]
    columns: tuple[str, ...]
    stamps: tuple[tuple[int, int], ...]
    makers: tuple[Any, ...] = ()
    delays: tuple[float, ...] = ()
    changes: tuple[Change, ...] = ()

    @staticmethod
    def of(paths: Sequence[Path], columns: Sequence[str]) -> ParquetParts:
        return ParquetParts(
            tuple(path.absolute() for path in paths), tuple(columns), tuple(map(stamp_of, paths))
        )

    def _tables(self) -> Iterator[tuple[Path, int, Any]]:
        for path, stamp in zip(self.paths, self.stamps, strict=True):
            if stamp_of(path) != stamp:
                raise changed(path)
            offset = 0
            for table in ParquetReader(path).batches(self.columns, BATCH_ROWS):
                yield path, offset, table
                offset += len(table)

    def first_times(self, reader: Reader) -> tuple[Any, ...] | None:
        found = (reader.firsts(table) for _, _, table in self._tables())
        return next((one for one in found if one[0].size), None)

    def censuses(
        self, reader: Reader, watch: Watch, wanted: int
    ) -> list[tuple[str, Census | None, int]]:
        """For each batch: its name, its census, and the rows that it dropped."""
        total = parquet_rows(self.paths)
        owed = 0.0
        found = list[tuple[str, Census | None, int]]()
        for path, offset, table in _ahead(self._tables()):
            announce(f"Scanning {path.name}", len(found) * BATCH_ROWS / total)
            owed += len(table) * wanted / total
            quota = int(np.ceil(owed)) if owed >= min(1000, len(table)) else 0
            owed -= quota
            found.append((str(path), *take_census(reader, watch, table, quota, str(path), offset)))
        return found

    def planned(self, reader: Reader, plans: Sequence[Plan | None]) -> ParquetParts:
        makers = tuple(plan and partial(_piece, reader, plan) for plan in plans)
        return replace(self, makers=makers, delays=tuple(plan.delay for plan in plans if plan))

    def changed(self, change: Change) -> ParquetParts:
        return replace(self, changes=(*self.changes, change))

    def _pieces(self) -> Iterator[Piece]:
        for make, (_, _, table) in zip(self.makers, self._tables(), strict=True):
            if make is not None:
                piece = make(table)
                for change in self.changes:
                    piece = change(piece)
                yield piece

    def map_reduce(self, banks: list[Bank], work: PieceWork, merge: Merge) -> Any:
        return in_turn(_ahead(self._pieces()), self.delays, banks, work, merge)
