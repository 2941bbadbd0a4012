"""When and where each sequence was observed, and by which clock. It knows nothing of the events."""

from dataclasses import dataclass, field, replace

import numpy as np

from hawkeskit.arrays import Floats, Ints, frozen
from hawkeskit.data.clock import Clock
from hawkeskit.data.gaps import NO_GAPS, with_daily
from hawkeskit.data.labels import Labels, positions
from hawkeskit.data.region import Region
from hawkeskit.errors import InputError, listing


@dataclass(frozen=True, eq=False)
class Observation:
    """Sequence s was observed from `starts[s]` to `ends[s]`, outside the `gaps`."""

    clock: Clock
    sequence_labels: Labels
    starts: Floats
    ends: Floats
    gaps: Floats = field(default_factory=lambda: NO_GAPS)
    # Times of day, which `gaps` repeats only as far as the windows reach.
    daily_gaps: Floats = field(default_factory=lambda: NO_GAPS)
    # When each sequence began, where a split has moved its start.
    openings: Floats | None = None
    # For events that were only counted: when the first period began, and how long each is.
    periods: tuple[float, float] | None = None
    # The edges that were taken from the events.
    guessed: tuple[str, ...] = ()
    # For events with places.
    region: Region | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                self.__dict__[name] = frozen(value)

    def __setstate__(self, fields: dict[str, object]) -> None:
        self.__dict__.update(fields)
        self.__post_init__()

    @property
    def first_starts(self) -> Floats:
        """When each sequence began: its start, as that was before any split."""
        return self.starts if self.openings is None else self.openings

    def code_of(self, sequence: object) -> int:
        """From a sequence's label, which may be None if there is only one."""
        labels = self.sequence_labels
        code = 0 if sequence is None else positions(labels).get(str(sequence), -1)
        if code < 0 or (sequence is None and len(labels) > 1):
            raise InputError(f"Give sequence as one of {listing(labels)}.")
        return code

    def gaps_between(self, low: float, high: float) -> Floats:
        """Those that reach between these times, which may lie beyond the windows."""
        gaps = with_daily(self.gaps, self.daily_gaps, self.clock, low, high)
        return gaps[(gaps[:, 1] > low) & (gaps[:, 0] < high)]

    def of_sequences(self, codes: Ints) -> Observation:
        return replace(
            self,
            sequence_labels=tuple(self.sequence_labels[code] for code in codes.tolist()),
            starts=self.starts[codes],
            ends=self.ends[codes],
            openings=None if self.openings is None else self.openings[codes],
        )

    def moved(self, starts: Floats, ends: Floats) -> Observation:
        """With other windows, and each sequence's beginning as it was."""
        return replace(self, starts=starts, ends=ends, openings=self.first_starts)

    def cut(self, since: float, until: float) -> Observation:
        """With no time before `since` in the first sequence, nor after `until` in the last."""
        starts, ends = self.starts.copy(), self.ends.copy()
        starts[0] = max(starts[0], since)
        ends[-1] = min(ends[-1], max(until, starts[-1]))
        return self.moved(starts, ends)

    def split(self, time: float) -> tuple[Observation, Observation]:
        """Before the time, and from it on. A sequence that ends earlier keeps its last instant."""
        cuts = np.clip(time, self.starts, self.ends)
        after = np.where(self.ends < time, np.nextafter(cuts, np.inf), cuts)
        early = replace(self, ends=cuts, guessed=("start",) * ("start" in self.guessed))
        late = self.moved(after, np.maximum(after, self.ends))
        return early, replace(late, guessed=("end",) * ("end" in self.guessed))
