"""The magnitude above which a catalogue holds every event, and the cut that leaves only those."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, checked
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import merged
from hawkeskit.errors import InputError
from hawkeskit.parts.marks.distributions import GutenbergRichter
from hawkeskit.parts.marks.rules import Marks

# Magnitudes this close are equal, as after a trip through float32.
_SLACK = 1e-6
# Cuts are tried this far apart, where they leave this many events and this range of magnitudes.
_STEP, _LEAST_EVENTS, _LEAST_RANGE, _MOST_CUTS = 0.1, 50, 1.0, 200
# A cut's b may fall short of that over the next unit of magnitude by this share, and this many
# standard errors. A catalogue that somebody has cut already gets the benefit of the doubt.
_AS_GIVEN, _STRICT = (0.12, 2.0), (0.06, 1.0)
# Nor may it be under this share of any b further up, as where networks of two reaches are mixed.
_GROSS = 0.6
# After a shock of magnitude M, completeness is M - 4.5 - 0.75 log10(days): Helmstetter, Kagan and
# Jackson (2006). Under 3 magnitudes above the cut, that lasts less than a quarter of an hour.
_BLIND_OFFSET, _BLIND_SLOPE, _LARGE = 4.5, 0.75, 3.0


def _slopes(ordered: Floats, cuts: Floats, step: float) -> tuple[Floats, Floats]:
    """b ln 10 above each cut, allowing for the largest magnitude; and the numbers of events."""
    firsts = np.searchsorted(ordered, cuts - _SLACK)
    counts = ordered.size - firsts
    floors = ordered[firsts] - step / 2
    excess = np.cumsum(ordered[::-1])[::-1][firsts] / counts - floors
    ranges, slopes = ordered[-1] + step / 2 - floors, 1 / np.maximum(excess, 1e-9)
    for _ in range(50):
        slopes = 1 / (excess + ranges / np.expm1(np.minimum(slopes * ranges, 700)))
    return slopes, counts.astype(np.float64)


def estimated_level(magnitudes: Floats) -> float:
    """The least cut above which b no longer rises. Missing small events make b too low."""
    ordered = np.sort(magnitudes)
    least = float(ordered[0])
    highest = min(ordered[-min(_LEAST_EVENTS, ordered.size)], ordered[-1] - _LEAST_RANGE)
    if not least + _STEP <= highest < least + _MOST_CUTS * _STEP:
        return least
    step = GutenbergRichter().fitted(ordered).step or 0.0
    above = np.arange(math.floor(least / _STEP + 1e-3) + 1, highest / _STEP + 1e-3) * _STEP
    cuts = np.append(least, above.round(9))
    slopes, counts = _slopes(ordered, cuts, step)
    surely = slopes * (1 - 3 / np.sqrt(counts))
    for k in range(cuts.size - 1):
        ahead = slice(k + 1, k + 1 + round(1 / _STEP))
        # The events above a higher cut are among those above a lower one.
        shared = np.minimum.outer(1 / counts[ahead], 1 / counts[ahead]).mean() - 1 / counts[k]
        share, errors = _STRICT if k else _AS_GIVEN
        allowed = share + errors * math.sqrt(max(shared, 0.0))
        if slopes[k] >= max(slopes[ahead].mean() * (1 - allowed), _GROSS * surely[k:].max()):
            return float(cuts[k])
    return float(cuts[-1])


@dataclass(frozen=True)
class Completeness:
    """A model is of the events from magnitude `least` up. Where their extra `column` is higher,
    only those above that were seen. With `after_shocks`, the time that a large shock hides smaller
    ones is a gap."""

    least: float
    column: str | None = None
    after_shocks: bool = False

    def __post_init__(self) -> None:
        self.__dict__["least"] = checked("completeness", self.least, signed=True).item(0)

    def settings(self) -> dict[str, Any]:
        return dict(vars(self))

    def levels(self, events: Events) -> Floats:
        """At each event. Events that lack the column, as simulated ones do, are complete."""
        if events.extras is None or self.column not in (events.extras.dtype.names or ()):
            return np.full(events.times.size, self.least)
        return np.maximum(
            checked(str(self.column), events.extras[self.column], signed=True), self.least
        )

    def met(self) -> Cut | None:
        """For simulated events, which are complete and need no column to say so."""
        return Cut(self, np.empty(0), np.array([self.least])) if self.column else None

    def require_column(self, events: Events) -> None:
        names = () if events.extras is None else events.extras.dtype.names or ()
        if (
            self.column
            and self.column not in names
            and events.times.size
            and not events.completeness
        ):
            raise InputError(
                f"The model's completeness changes with the column {self.column!r}, which these "
                f"events lack. Give it among their extras: {self.least:g} where they are complete."
            )

    def require_reached(self, marks: Floats) -> None:
        """Of events that come one by one, and so cannot be cut."""
        if marks.min() < self.least - _SLACK:
            raise InputError(
                f"A mark is {marks.min():g}, and the model is of the events from {self.least:g} "
                "up. Leave out the smaller ones."
            )

    def require_met(self, mark_range: Floats) -> None:
        """Of events that are streamed, and so cannot be cut."""
        if self.column or self.after_shocks or mark_range[0] < self.least - _SLACK:
            raise InputError(
                f"The catalogue is complete from magnitude {self.least:g}, and streamed events "
                "cannot be cut to that. Store only those above it, or use read_events."
            )

    def applied(self, events: Events) -> Events:
        if events.completeness is not None and events.completeness.rule == self:
            return events
        marks, levels = Marks("exp").marks_of(events), self.levels(events)
        steps = np.flatnonzero(np.diff(levels))
        if events.n_sequences > 1 and (steps.size or self.after_shocks):
            raise InputError("A completeness that changes takes one sequence. Fit them apart.")
        changes = (events.times[steps] + events.times[steps + 1]) / 2
        last = levels[-1] if levels.size else self.least
        cut = Cut(self, changes, np.append(levels[steps], last))
        kept = marks >= levels - _SLACK
        notes = events.notes
        if not kept.all():
            left = f"{kept.sum():,} of {kept.size:,} events"
            notes += (f"The catalogue is complete from {cut.describe()}, which leaves {left}.",)
        gaps = events.gaps
        if self.after_shocks:
            blind = _blind_times(events, marks - levels)
            gaps = merged(np.vstack([gaps, blind]))
            notes += (f"The time just after {len(blind):,} large shock(s) is not scored.",)
        return events.only(kept).replaced(gaps=gaps, notes=notes, completeness=cut)


def _blind_times(events: Events, excess: Floats) -> Floats:
    if events.unit is None:
        raise InputError("To allow for the time after large shocks, give the events a unit.")
    large = excess >= _LARGE
    days = 10 ** np.minimum((excess[large] - _BLIND_OFFSET) / _BLIND_SLOPE, 10)
    ends = events.times[large] + days * events.clock.span("a day", "1d")
    return np.column_stack([events.times[large], np.minimum(ends, events.end)])


class Cut(NamedTuple):
    """What a rule made of some events: `levels[k]` holds until `changes[k]`, and the last for
    ever."""

    rule: Completeness
    changes: Floats
    levels: Floats

    @property
    def hides_events(self) -> bool:
        """Whether some of the model's events were not seen."""
        return bool(self.levels.max() > self.rule.least)

    def describe(self) -> str:
        low, high = self.levels.min(), self.levels.max()
        return f"magnitude {low:g}" + f" to {high:g}, by the time" * bool(high > low)


class Seen(NamedTuple):
    """Above each of some levels: the share of a model's events; and the log of the whole weight
    over theirs, with its first two derivatives in the marks' exponent. An event that was seen
    carries that factor, for the children of those that were not (Mizrahi, Nandan and Wiemer 2021).
    """

    shares: Floats
    log_factors: Floats
    slopes: Floats
    bends: Floats

    @staticmethod
    def of(marks: Marks, exponent: float, levels: Floats) -> Seen:
        values, chances, _ = marks.distribution().atoms()
        order = np.argsort(values, kind="stable")
        excess = values[order] - values.min()
        weights = chances[order] * np.exp(exponent * excess)
        parts = np.array([chances[order], weights, weights * excess, weights * excess**2])
        above = np.cumsum(parts[:, ::-1], axis=1)[:, ::-1]
        means = above[2] / above[1]
        variances = above[3] / above[1] - means**2
        at = np.minimum(np.searchsorted(values[order], levels - _SLACK), values.size - 1)
        logs = np.log(above[1, 0] / above[1, at])
        return Seen(
            above[0, at] / above[0, 0], logs, means[0] - means[at], variances[0] - variances[at]
        )


def hiding_cut(events: Events) -> Cut | None:
    """The events' cut, if it leaves out some of the model's."""
    return events.completeness if events.completeness and events.completeness.hides_events else None


def with_unseen(marks: Marks | None, events: Events) -> Events:
    """With weights that stand for the events that were too small to be seen."""
    if (cut := hiding_cut(events)) is None or marks is None:
        return events
    seen = Seen.of(marks, marks.exponents[0], cut.rule.levels(events))
    own = 1.0 if events.weights is None else events.weights
    return events.replaced(weights=own * np.exp(seen.log_factors))
