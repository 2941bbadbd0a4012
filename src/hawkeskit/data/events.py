"""A table of events, sorted and checked once, with the windows in which they were observed."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from hawkeskit.arrays import Array, Floats, Ints, frozen
from hawkeskit.data.assembly import COLUMNS, assemble, columns_from, take
from hawkeskit.data.clock import Clock
from hawkeskit.data.gaps import Windows, cut_windows, inside
from hawkeskit.data.labels import Labels, decode, recode
from hawkeskit.data.observation import Observation
from hawkeskit.data.region import Region
from hawkeskit.data.zones import zone_info
from hawkeskit.errors import InputError

_DERIVED = ("counts", "sequences", "windows", "_history", "duration", "outside")
_OBSERVED = frozenset(field.name for field in dataclasses.fields(Observation))


def _observed(name: str) -> Any:
    """An attribute of the events' observation, as their own."""
    return property(attrgetter(f"observation.{name}"))


class Events:
    """Event times and types, in one or many sequences. Immutable.

    Parameters
    ----------
    times
        Numbers or dates, in any order. Or one array for each type: a list of arrays, or a
        dict from label to array. A list of such lists is one list for each sequence.
    types
        A label for each event, or a code into `labels` if those are text. Without it there is
        one type.
    start, end
        The window in which events were observed: one value, or a list or dict with one for
        each sequence. Events before `start` are history: they excite and are not scored.
        By default each sequence's first and last event.
    gaps
        Pairs of times between which nothing was observed, such as outages; with dates, also
        pairs of times of day, such as ("16:00", "09:30"). They do not count as quiet time, and
        events inside them are history.
    sequence
        A label for each event, naming the independent run that it belongs to.
    labels
        Every type, in the order wanted, including those with no events.
    marks
        A number for each event, such as its size. A fit uses it if told how, by `marks=`.
    weights
        How strongly each event excites, as a multiple of an ordinary event.
    places, lonlat
        Where each event was, shape (events, 2): on a plane, or as longitude and latitude.
    region
        Where events were observed: corners, a box as (west, south, east, north), GeoJSON or its
        file. Events outside it excite and are not scored. By default it is drawn around them.
    extras
        Further columns of numbers by name, such as the completeness at each event.
    unit
        The unit that results are wanted in. Dates count in seconds by default.
    time_unit
        The unit that numeric `times` are in, if it is not `unit`. So are numbers in `start`,
        `end` and `gaps`, and the times of a fit's covariates and steps.
    zone
        Where the events happened, such as "Europe/Paris". Days begin at its midnight, and dates
        with no zone of their own are its local times.
    sample_rate
        The samples in a second, if `times` count samples. Other numbers are then in `unit`.

    Attributes
    ----------
    times, types
        Sorted by sequence, time and type, history included. `types` are codes into `labels`.
        Dates and nanosecond epochs are held as time since `origin`.
    bounds, starts, ends
        Sequence `s` is events `bounds[s]:bounds[s + 1]`, observed from `starts[s]` to `ends[s]`.
    parents
        From `simulate(parents=True)`: the index of the event that triggered each one, -1 for
        the background and -2 for the history.
    notes
        What was done in reading the events, such as rows filtered out.
    """

    times: Floats
    types: Ints
    marks: Floats | None = None
    weights: Floats | None = None
    places: Floats | None = None
    extras: Array | None = None
    parents: Ints | None = None
    labels: Labels
    bounds: Ints
    observation: Observation
    clock: Clock = _observed("clock")
    sequence_labels: Labels = _observed("sequence_labels")
    starts: Floats = _observed("starts")
    ends: Floats = _observed("ends")
    gaps: Floats = _observed("gaps")
    daily_gaps: Floats = _observed("daily_gaps")
    openings: Floats | None = _observed("openings")
    first_starts: Floats = _observed("first_starts")
    periods: tuple[float, float] | None = _observed("periods")
    guessed: tuple[str, ...] = _observed("guessed")
    region: Region | None = _observed("region")
    notes: tuple[str, ...] = ()
    # Whether the rows were given in another order.
    reordered: bool = False
    # The rule of completeness that they have been cut to, if any.
    completeness: Any = None

    def __init__(
        self,
        times: Any,
        types: Any = None,
        *,
        start: Any = None,
        end: Any = None,
        gaps: Any = None,
        sequence: Any = None,
        labels: Iterable[Any] | None = None,
        marks: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        places: ArrayLike | None = None,
        lonlat: ArrayLike | None = None,
        region: Any = None,
        extras: Mapping[str, ArrayLike] | None = None,
        unit: str | None = None,
        time_unit: str | None = None,
        zone: str | None = None,
        sample_rate: float | None = None,
    ) -> None:
        columns = columns_from(times, types, sequence, labels)
        options: Any = {"marks": marks, "weights": weights, "unit": unit, "time_unit": time_unit}
        options |= {"sample_rate": sample_rate, "extras": extras}
        options |= {"places": places, "lonlat": lonlat, "region": region}
        self._set(**assemble(columns, start=start, end=end, gaps=gaps, zone=zone, **options))

    def _set(self, **fields: Any) -> None:
        for name in _DERIVED:
            self.__dict__.pop(name, None)
        if observed := {name: fields.pop(name) for name in _OBSERVED & fields.keys()}:
            earlier = fields.get("observation") or self.__dict__.get("observation")
            fields["observation"] = (
                dataclasses.replace(earlier, **observed) if earlier else Observation(**observed)
            )
        for name, value in fields.items():
            self.__dict__[name] = frozen(value) if isinstance(value, np.ndarray) else value

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("Events are immutable. Build new ones instead.")

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self._set(**fields)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in _DERIVED}

    def __sizeof__(self) -> int:
        # Dask goes by this in choosing whether to move the events or the work.
        held = *vars(self).values(), *vars(self.observation).values()
        return sum(getattr(value, "nbytes", 0) for value in held)

    def replaced(self, rows: Array | slice | None = None, **fields: Any) -> Events:
        """A copy with only the given rows and with other fields. Nothing is checked."""
        events = copy.copy(self)
        if rows is not None:
            taken = [name for name in COLUMNS if name not in fields]
            events._set(**take({name: getattr(self, name) for name in taken}, rows), parents=None)
        events._set(**fields)
        return events

    @classmethod
    def from_fields(cls, **fields: Any) -> Events:
        """Events from attributes that are already sorted and consistent. Nothing is checked."""
        events = cls.__new__(cls)
        events._set(**fields)
        return events

    @classmethod
    def blank(
        cls, labels: Labels, clock: Clock, start: float, end: float, sequences: Labels = (0,)
    ) -> Events:
        """Sequences with one window and no events."""
        count = len(sequences)
        return cls.from_fields(
            times=np.empty(0),
            types=np.empty(0, np.int32),
            labels=labels,
            sequence_labels=sequences,
            bounds=np.zeros(count + 1, np.int64),
            starts=np.full(count, float(start)),
            ends=np.full(count, float(end)),
            clock=clock,
        )

    def __len__(self) -> int:
        """The number of events in the windows and the region. History is not counted."""
        return self.times.size - self._history.size

    def __repr__(self) -> str:
        runs = f", {self.n_sequences:,} sequences" if self.n_sequences > 1 else ""
        history = f", {count:,} more as history" if (count := self._history.size) else ""
        window = f"{self.clock.show(self.start)} to {self.clock.show(self.end)}"
        return f"Events({len(self):,} of {self.n_types:,} types{runs}{history}, {window})"

    @property
    def n_history(self) -> int:
        """The number of events that are not scored."""
        return self._history.size

    @property
    def n_types(self) -> int:
        return len(self.labels)

    @property
    def n_sequences(self) -> int:
        return len(self.sequence_labels)

    @property
    def start(self) -> float:
        """The earliest start of any window."""
        return float(self.starts.min())

    @property
    def end(self) -> float:
        """The latest end of any window."""
        return float(self.ends.max())

    @cached_property
    def duration(self) -> float:
        """The time observed: the total length of the windows, without the gaps."""
        return float((self.windows.ends - self.windows.starts).sum())

    @cached_property
    def windows(self) -> Windows:
        """The stretches observed: one for each sequence, unless gaps cut it."""
        whole = Windows(self.bounds, self.starts, self.ends, frozen(np.arange(self.starts.size)))
        if not self.gaps.size:
            return whole
        return Windows(*map(frozen, cut_windows(self.times, whole, self.gaps)))

    @property
    def quiet_gaps(self) -> bool:
        """Whether no event lies in a gap, as when a market is shut."""
        return not (self.gaps.size and inside(self.gaps, self.times).any())

    def gaps_between(self, low: float, high: float) -> Floats:
        return self.observation.gaps_between(low, high)

    @property
    def unit(self) -> str | None:
        return self.clock.unit

    @property
    def origin(self) -> np.datetime64 | int | None:
        return self.clock.origin

    @cached_property
    def sequences(self) -> Ints:
        """Each event's sequence, as a code into `sequence_labels`."""
        return frozen(np.repeat(np.arange(self.n_sequences, dtype=np.int32), np.diff(self.bounds)))

    @cached_property
    def counts(self) -> Ints:
        """The number of events of each type in the windows."""
        if self.n_types == 1:
            return frozen(np.array([len(self)]))
        counts = -np.bincount(self.types[self._history], minlength=self.n_types)
        for low in range(0, self.times.size, 1 << 20):  # bincount copies its input to int64
            counts += np.bincount(self.types[low : low + (1 << 20)], minlength=self.n_types)
        return frozen(counts)

    def scored(self) -> Ints | slice:
        """An index of the events in the windows."""
        history = self._history
        if (self.windows.starts.size == 1 and self.region is None) or not history.size:
            return slice(history.size, None)
        return np.delete(np.arange(self.times.size), history)

    @cached_property
    def _history(self) -> Ints:
        bounds, starts, _, _ = self.windows
        if starts.size == 1:
            early = np.arange(np.searchsorted(self.times, starts[0]))
        else:
            early = np.flatnonzero(self.times < np.repeat(starts, np.diff(bounds)))
        return np.union1d(early, self.outside) if self.outside.size else early

    @cached_property
    def outside(self) -> Ints:
        """An index of the events that are not in the region."""
        if self.region is None or self.places is None:
            return np.empty(0, np.int64)
        return np.flatnonzero(~self.region.contains(self.places))

    def without_places(self) -> Events:
        """The events in the region, for a model of their times alone."""
        if self.region is None:
            return self
        inside = np.ones(self.times.size, bool)
        inside[self.outside] = False
        left_out = (f"{self.outside.size:,} events outside the region are left out.",)
        notes = self.notes + left_out * bool(self.outside.size)
        return self.only(inside).replaced(places=None, region=None, notes=notes)

    def relabelled(self, labels: Labels) -> Events:
        """With these labels, which must include those in use."""
        types = recode(self.types, self.labels, labels, "the model's labels")
        return self.replaced(types=types, labels=labels)

    def pooled(self) -> Events:
        """The same events as one type."""
        if self.n_types == 1:
            return self
        return self.replaced(types=np.zeros(self.times.size, np.int32), labels=(0,))

    def only(self, kept: Array) -> Events:
        """The events for which this is true, in the same windows."""
        return self.replaced(kept, bounds=np.append(0, np.cumsum(kept))[self.bounds])

    def sequence(self, run: int) -> tuple[Floats, Ints, Floats]:
        """The times, types and weights of the sequence with this code, history included."""
        rows = slice(self.bounds[run], self.bounds[run + 1])
        weights = np.ones(rows.stop - rows.start) if self.weights is None else self.weights[rows]
        return self.times[rows], self.types[rows], weights

    def locate(self, at: Any, sequence: Any) -> tuple[int, Floats]:
        """A sequence's code from its label, and times in it: `at`, or those of its events."""
        run = self.observation.code_of(sequence)
        if at is None:
            times = self.times[self.bounds[run] : self.bounds[run + 1]]
            return run, times[times >= self.starts[run]]
        return run, self.clock.read("at", at).ravel()

    def split(self, at: Any = 0.8, *, by: str | None = None) -> tuple[Events, Events]:
        """Training and test events.

        `at` is the share of the events (of the sequences, by sequence) that goes to training
        if it lies between 0 and 1, and otherwise the time or date of the cut. `by` is "time"
        or "sequence"; the default is by sequence where there are several and `at` is a share.
        By time, the test events keep the training events as history, so the two
        log-likelihoods add up to the whole.
        """
        share = isinstance(at, float) and 0 < at < 1
        by = by or ("sequence" if share and self.n_sequences > 1 else "time")
        if by == "time":
            return self._split_by_time(at, share)
        if by != "sequence" or not share or self.n_sequences < 2:
            raise InputError(
                f"Cannot split {self.n_sequences} sequence(s) at {at!r} by {by!r}. Split by "
                "'time', or several sequences by 'sequence' at a share between 0 and 1."
            )
        cut = min(max(round(at * self.n_sequences), 1), self.n_sequences - 1)
        return self.sequence_range(0, cut), self.sequence_range(cut, self.n_sequences)

    def sequence_range(self, low: int, high: int) -> Events:
        """The sequences with codes from `low` up to `high`."""
        return self.replaced(
            np.arange(self.bounds[low], self.bounds[high]),
            bounds=self.bounds[low : high + 1] - self.bounds[low],
            observation=self.observation.of_sequences(np.arange(low, high)),
        )

    def head(self, count: int) -> Events:
        """The events up to about this many, in windows that end with them."""
        run = int(np.searchsorted(self.bounds, count, "right")) - 1
        first = self.observation.of_sequences(np.arange(run + 1))
        return self.replaced(
            slice(count + 1),
            bounds=np.append(self.bounds[: run + 1], count + 1),
            observation=first.cut(-np.inf, self.times[count]),
        )

    def within(self, run: int, start: float, end: float) -> Events:
        """One sequence in another window, without the events after it."""
        low, high = self.bounds[run : run + 2]
        count = np.searchsorted(self.times[low:high], end, "right")
        own = self.observation.of_sequences(np.array([run]))
        return self.replaced(
            slice(low, low + count),
            bounds=np.array([0, count]),
            observation=own.moved(np.array([start], np.float64), np.array([end], np.float64)),
        )

    def _split_by_time(self, at: Any, share: bool) -> tuple[Events, Events]:
        if share and len(self):
            scored = self.times[self.scored()]
            rank = min(int(at * scored.size + 1e-9), scored.size - 1)
            cut = float(np.partition(scored, rank)[rank])
        else:
            cut = self.clock.one("at", at, after=self.start)
        if not self.start < cut <= self.end:
            raise InputError(f"A split at {self.clock.show(cut)} is not inside the window: {self}.")
        return self.until(cut), self.replaced(observation=self.observation.split(cut)[1])

    def until(self, time: float) -> Events:
        """Every sequence, as it was known just before this time."""
        before, after = self.observation.split(time)
        return self.only(self.times < after.starts[self.sequences]).replaced(observation=before)

    def columns(self) -> dict[str, Array]:
        """The events as named arrays, with labels and in the user's clock (UTC if zoned)."""
        columns = {"time": self.clock.readings(self.times), "type": decode(self.labels, self.types)}
        if self.n_sequences > 1:
            columns["sequence"] = decode(self.sequence_labels, self.sequences)
        if self.region is not None and self.places is not None:
            columns |= dict(zip(self.region.surface.names, self.places.T, strict=True))
        extras = {"mark": self.marks, "weight": self.weights, "parent": self.parents}
        return columns | {name: values for name, values in extras.items() if values is not None}

    def to_frame(self) -> pd.DataFrame:
        """A pandas data frame with a row for each event, history included."""

        frame = pd.DataFrame(self.columns())
        if self.clock.zone is not None:
            zone = zone_info(self.clock.zone)
            frame["time"] = frame["time"].dt.tz_localize("UTC").dt.tz_convert(zone)
        return frame
