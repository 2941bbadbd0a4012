"""What is known of events that stay where they are."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats, Ints, sum_by
from hawkeskit.data.clock import Clock
from hawkeskit.data.events import Events
from hawkeskit.data.labels import Labels, positions, recode
from hawkeskit.errors import InputError


class _NotInMemoryError(InputError, AttributeError):
    """For what only `Events` has."""


def _refusal(purpose: str) -> str:
    return (
        f"{purpose} needs the events in memory, and these are streamed. "
        "Read them, or a part of them, with read_events."
    )


@dataclass(frozen=True, eq=False, repr=False)
class StoredEvents:
    """One sequence of events in Parquet files or on a Dask cluster, from `scan_events`.

    It has the `labels`, `counts`, `start`, `end`, `duration` and `notes` that `Events` has.
    `fit`, `log_likelihood` and `check` take it, and read the events anew for each pass.
    """

    parts: Any
    # The labels, clock, window and gaps, with no events.
    frame: Events
    counts: Ints
    n_history: int
    first: float
    last: float
    tied: int
    least_gap: float
    # About a million events in stretches, with weighted lumps in the gaps between them.
    sample: Events

    n_sequences = 1

    def __getattr__(self, name: str) -> Any:
        if name[0] != "_" and (hasattr(Events, name) or name in Events.__annotations__):
            raise _NotInMemoryError(_refusal("This"))
        raise AttributeError(name)

    def __len__(self) -> int:
        return int(self.counts.sum())

    def __repr__(self) -> str:
        window = f"{self.clock.show(self.start)} to {self.clock.show(self.end)}"
        return f"StoredEvents({len(self):,} of {self.n_types:,} types, {window})"

    @property
    def labels(self) -> Labels:
        return self.frame.labels

    @property
    def n_types(self) -> int:
        return self.frame.n_types

    @property
    def clock(self) -> Clock:
        return self.frame.clock

    @property
    def unit(self) -> str | None:
        return self.frame.unit

    @property
    def start(self) -> float:
        return self.frame.start

    @property
    def end(self) -> float:
        return self.frame.end

    @property
    def duration(self) -> float:
        return self.frame.duration

    @property
    def gaps(self) -> Floats:
        return self.frame.gaps

    @property
    def guessed(self) -> tuple[str, ...]:
        return self.frame.guessed

    @property
    def notes(self) -> tuple[str, ...]:
        return self.frame.notes

    @property
    def span(self) -> float:
        """The longest delay."""
        return self.end - min(self.first, self.start)

    def relabelled(self, labels: Labels) -> "StoredEvents":
        """With these labels, which must include those in use."""
        places = positions(labels)
        known = np.array([places.get(str(label), 0) for label in self.labels])
        recode(np.flatnonzero(self.counts), self.labels, labels, "the model's labels")
        return replace(
            self,
            parts=self.parts.changed(partial(_relabel_piece, labels)),
            frame=self.frame.relabelled(labels),
            counts=sum_by(known, self.counts.astype(np.float64), len(labels)).astype(np.int64),
            sample=self.sample.relabelled(labels),
        )


def _relabel_piece(labels: Labels, piece: Any) -> Any:
    return piece._replace(events=piece.events.relabelled(labels))


def in_memory(events: Any, purpose: str) -> Events:
    if isinstance(events, StoredEvents):
        raise InputError(_refusal(purpose))
    return events
