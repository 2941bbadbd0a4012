"""A part of the baseline that follows measured values, such as a stimulus or the temperature."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints, checked
from hawkeskit.data.clock import Clock
from hawkeskit.data.events import Events
from hawkeskit.data.labels import Labels, positions
from hawkeskit.errors import InputError, listing
from hawkeskit.parts.baselines.whole import Layer, Part, changes_within, clock_shift


class _Rows(NamedTuple):
    """A table in order of sequence and time. It has no `times`, or no `labels`, if its values do
    not depend on those."""

    names: list[str]
    values: Floats
    times: Floats | None
    runs: Ints
    labels: Labels | None


@dataclass(frozen=True, eq=False)
class Covariates(Part):
    """A baseline that moves in proportion to each column of a table.

    Each row holds from its time until the next, and the last one for ever. Values outside the
    range that was fitted count as its nearer end.

    Parameters
    ----------
    table
        A file, a data frame or a dict of columns: times, given as the events' were; or sequences;
        or both; and one column for each covariate.
    time, sequence
        The names of those columns, unless they are "time" and "sequence".
    lags
        Delays, as numbers or spans. Each covariate has an effect at each, which makes a lagged
        response. A lag that reaches before the first row takes that row.
    effects
        For a model that you build: the rise in each type's baseline for each unit of a
        covariate, shape (types, covariates, lags).
    ranges
        Each covariate's least and greatest value. By default those in the table.
    """

    name = "covariates"
    table: Any = field(repr=False)
    time: str | None = None
    sequence: str | None = None
    lags: Any = (0,)
    effects: Any = field(default=None, repr=False)
    ranges: Any = field(default=None, repr=False)

    @property
    def names(self) -> list[str]:
        return self.table.names

    def _rows(self, clock: Clock) -> _Rows:
        from hawkeskit.reading.side_tables import read_covariates

        names, values, times, coded = read_covariates(self.table, self.time, self.sequence, clock)
        runs, labels = coded or (np.zeros(len(values), np.int32), None)
        keys = runs + 1j * (0.0 if times is None else times)
        order = np.argsort(keys, kind="stable")
        if (twice := np.diff(keys[order]) == 0).any():
            at = order[twice.argmax()]
            place = f"time {clock.show(times[at])}" if times is not None else "one sequence"
            raise InputError(f"The covariates have two rows for {place}. Keep one.")
        return _Rows(
            names, values[order], None if times is None else times[order], runs[order], labels
        )

    def settled(self, clock: Clock, events: Events | None) -> "Covariates":
        rows = self.table if isinstance(self.table, _Rows) else self._rows(clock)
        given = self.lags if np.ndim(self.lags) else [self.lags]
        lags = checked("lags", [clock.span("lags", lag) for lag in given], signed=True)
        if not lags.size or (rows.times is None and lags.any()):
            raise InputError("lags needs at least one value, and a column of times to shift.")
        found = np.column_stack([rows.values.min(axis=0), rows.values.max(axis=0)])
        ranges = found if self.ranges is None else checked("ranges", self.ranges, signed=True)
        if ranges.shape != found.shape:
            raise InputError(f"ranges must hold two values for each of {listing(rows.names)}.")
        if (flat := ranges[:, 0] >= ranges[:, 1]).any():
            name = rows.names[flat.argmax()]
            raise InputError(f"The covariate {name!r} never changes, so it has no effect. Drop it.")
        effects = self.effects
        if effects is not None:
            effects = checked("effects", effects, signed=True)
            if not effects.size or effects.size % (len(ranges) * lags.size):
                raise InputError(f"effects must have shape (types, {len(ranges)}, {lags.size}).")
            effects = effects.reshape(-1, len(ranges), lags.size)
        return Covariates(rows, None, None, lags, effects, ranges)

    def following(
        self, table: Any, time: str | None, sequence: str | None, clock: Clock
    ) -> "Covariates":
        """The same effects, on other values."""
        rows = Covariates(table, time, sequence)._rows(clock)
        if missing := [name for name in self.names if name not in rows.names]:
            raise InputError(f"The table has no column {listing(missing)}, which the model uses.")
        values = rows.values[:, [rows.names.index(name) for name in self.names]]
        return replace(self, table=rows._replace(names=self.names, values=values))

    def partitions(self) -> list[int]:
        return [2] * (len(self.ranges) * self.lags.size)

    def levels(self) -> Floats | None:
        """At each covariate's least and greatest value."""
        if self.effects is None:
            return None
        return (self.effects[..., None] * self.ranges[:, None]).reshape(len(self.effects), -1)

    def with_levels(self, levels: Floats) -> tuple[Part, Floats]:
        low, high = np.moveaxis(levels.reshape(len(levels), len(self.ranges), -1, 2), 3, 0)
        effects = (high - low) / np.ptp(self.ranges, axis=1)[:, None]
        return replace(self, effects=effects), (low - effects * self.ranges[:, :1]).sum(axis=(1, 2))

    def _shares(self) -> Floats:
        """Each row's weight on the two ends of each covariate's range."""
        high = np.clip((self.table.values - self.ranges[:, 0]) / np.ptp(self.ranges, axis=1), 0, 1)
        return np.stack([1 - high, high], axis=2)

    def layers(self, events: Events, clock: Clock) -> list[Layer]:
        (_, starts, ends, runs), rows = events.windows, self.table
        own = np.zeros(runs.size, np.int64)
        if rows.labels is not None:
            places = positions(rows.labels)
            if missing := [label for label in events.sequence_labels if str(label) not in places]:
                raise InputError(
                    f"The covariates have no row for sequence {listing(missing)}. "
                    f"They cover {listing(rows.labels)}."
                )
            own = np.array([places[str(label)] for label in events.sequence_labels])[runs]
        firsts = np.searchsorted(rows.runs, own)
        times = np.full(rows.runs.size, starts.min())
        if rows.times is not None:
            times = rows.times + clock_shift(clock, events.clock)
        if (late := times[firsts] > starts + 1e-9 * (ends - starts)).any():
            first, start = (events.clock.show(a[late][0]) for a in (times[firsts], starts))
            raise InputError(
                f"The covariates begin at {first}, after the window's start, {start}. "
                "Add a row for the start."
            )
        value, layers = self._shares().reshape(rows.runs.size, -1), []
        for k, lag in enumerate(self.lags):
            keys = rows.runs + 1j * (times + lag)
            windows, places_, opening = changes_within(
                keys, own + 1j * starts, own + 1j * ends, events
            )
            begins = times[places_] + lag
            begins[opening] = starts
            columns = 2 * (np.arange(len(self.ranges)) * self.lags.size + k)[:, None] + (0, 1)
            index = np.broadcast_to(columns.ravel().astype(np.int32), value.shape)
            layers.append(
                Layer(windows, begins, np.maximum(places_, firsts[windows]), index, value)
            )
        return layers

    def usual(self) -> Floats:
        """Each row counts for as long as it holds, and a last row as much as the others do."""
        rows, lengths = self.table, np.ones(self.table.runs.size)
        if rows.times is not None and (inner := np.append(np.diff(rows.runs) == 0, False)).any():
            lengths[inner] = np.diff(rows.times)[inner[:-1]]
            lengths[~inner] = lengths[inner].mean()
        mean = np.average(self._shares(), axis=0, weights=lengths)
        return np.repeat(mean, self.lags.size, axis=0).ravel()

    def reported(self, clock: Clock) -> tuple[list[str], Floats]:
        lags = [f" after {clock.length(lag)}" if self.lags.any() else "" for lag in self.lags]
        spans = np.repeat(np.ptp(self.ranges, axis=1), len(lags))
        names = [f"per {name}{lag}" for name in self.names for lag in lags]
        return names, np.kron(np.diag(1 / spans), [-1.0, 1.0])

    def describe(self, clock: Clock) -> str:
        lags = f" at {self.lags.size} lags" if self.lags.size > 1 else ""
        return f"covariates {listing(self.names, 4)}{lags}"

    def settings(self) -> dict[str, Any]:
        names, values, times, runs, labels = self.table
        table = dict(zip(names, values.T.tolist(), strict=True))
        roles = {
            "time": None if times is None else times.tolist(),
            "sequence": None if labels is None else [labels[run] for run in runs],
        }
        settings = super().settings() | {"table": table}
        for role, column in roles.items():
            if column is not None:
                settings[role] = name = role + "_" * max(map(len, names)) * (role in names)
                table[name] = column
        return settings
