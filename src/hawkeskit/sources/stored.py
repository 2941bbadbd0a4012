"""What is known of events that stay where they are."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats, Ints, sum_by
from hawkeskit.data.clock import Clock
from hawkeskit.data.events import Events
from hawkeskit.data.labels import Labels, positions, recode
from hawkeskit.errors import InputError
from hawkeskit.loops.recursion import Bank
from hawkeskit.sources.pieces import Parts, Piece, state_at
from hawkeskit.sources.source import Weighting, added

# With this many bins a type's mean weight errs by at most 3e-6, at the steepest exponent.
_MARK_BINS = 4096
_MARK_CELLS = 4_000_000


class _NotInMemoryError(InputError, AttributeError):
    """For what only `Events` has."""


def _refusal(purpose: str) -> str:
    return (
        f"{purpose} needs the events in memory, and these are streamed. "
        "Read them, or a part of them, with read_events."
    )


@dataclass(frozen=True, eq=False, repr=False)
class StoredEvents:
    """Events in Parquet files or on a Dask cluster, from `scan_events`.

    It has the `labels`, `counts`, `start`, `end`, `duration` and `notes` that `Events` has.
    `fit`, `log_likelihood`, `check` and `forecast` take it, and read the events anew for each pass.
    """

    parts: Parts
    # The labels, clock, windows and gaps, with no events.
    frame: Events
    counts: Ints
    n_history: int
    # The times of each sequence's first and last event, or NaN.
    firsts: Floats
    lasts: Floats
    quiet_gaps: bool
    tied: int
    least_interval: float
    mark_range: Floats
    # About a million events in stretches, with weighted lumps for those between them.
    sample: Events
    _histograms: dict[Any, Any] = field(default_factory=dict, init=False)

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
    def n_sequences(self) -> int:
        return self.frame.n_sequences

    @property
    def sequence_labels(self) -> Labels:
        return self.frame.sequence_labels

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
        return float((self.frame.ends - np.fmin(self.firsts, self.frame.starts)).max())

    def relabelled(self, labels: Labels) -> StoredEvents:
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

    def weighed(self, weighting: Weighting) -> StoredEvents:
        return replace(self, parts=self.parts.changed(partial(_weigh_piece, weighting)))

    def state(self, bank: Bank, sequence: int, time: float) -> Floats:
        """Of the sequence with this code, just after a time."""
        return self.parts.map_reduce([bank], partial(state_at, bank, sequence, time), added)

    def mark_histogram(self, logarithmic: bool) -> tuple[Events, Floats]:
        """An event for each type in each narrow bin, at the mean mark there; and their counts."""
        if logarithmic not in self._histograms:
            bins = int(np.clip(_MARK_CELLS // self.n_types, 64, _MARK_BINS))
            work = partial(_bin_marks, self.mark_range, bins, logarithmic)
            counts, sums = self.parts.map_reduce([], work, added)
            used = np.flatnonzero(counts)
            means = sums[used] / counts[used]
            marks = np.clip(np.exp(means) if logarithmic else means, *self.mark_range)
            columns = {"times": np.zeros(used.size), "types": (used // bins).astype(np.int32)}
            typical = self.frame.replaced(None, **columns, marks=marks)
            self._histograms[logarithmic] = typical, counts[used].astype(np.float64)
        return self._histograms[logarithmic]


def _relabel_piece(labels: Labels, piece: Piece) -> Piece:
    return piece._replace(events=piece.events.relabelled(labels))


def _weigh_piece(weighting: Weighting, piece: Piece) -> Piece:
    weights, sensitivities = weighting(piece.events)
    return piece._replace(
        events=piece.events.replaced(weights=weights), sensitivities=sensitivities
    )


def _bin_marks(
    extremes: Floats, bins: int, logarithmic: bool, piece: Piece, _: Any
) -> tuple[Ints, Floats]:
    events = piece.events
    assert events.marks is not None
    scores, (low, high) = (np.log(a) if logarithmic else a for a in (events.marks, extremes))
    cells = ((scores - low) * ((bins - 1) / (high - low or 1.0))).astype(np.int64)
    cells += events.types * np.int64(bins)
    size = events.n_types * bins
    return np.bincount(cells, minlength=size), sum_by(cells, scores, size)


def in_memory(events: Any, purpose: str) -> Events:
    if isinstance(events, StoredEvents):
        raise InputError(_refusal(purpose))
    return events


def frame_of(events: Events | StoredEvents) -> Events:
    """What has their windows, labels and clock."""
    return events.frame if isinstance(events, StoredEvents) else events
