"""A part of the baseline that follows measured values, such as a stimulus or the temperature."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints, checked, frozen, whole
from hawkeskit.data.assembly import Coded
from hawkeskit.data.clock import Clock
from hawkeskit.data.events import Events
from hawkeskit.data.labels import Labels, positions
from hawkeskit.errors import InputError, listing
from hawkeskit.memory import require_memory
from hawkeskit.parts.baselines.whole import Layer, Part, changes_within, clock_shift
lazy from hawkeskit.reading.side_tables import read_covariates


class _Table(NamedTuple):
    """As `read_covariates` gives it, in no clock yet."""

    names: list[str]
    values: Floats
    times: Array | None
    zone: str | None
    sequences: Coded | None

    def times_in(self, clock: Clock) -> Floats | None:
        if self.times is None:
            return None
        epochs = self.times.dtype.kind in "iuf" and self.times.min() > 3e8
        if epochs and clock.dated and not clock.time_unit:
            raise InputError("The events have dates, so give the covariates' times as dates too.")
        return clock.placed(self.times, self.zone, clock.time_unit)


class _Rows(NamedTuple):
    """A table in order of sequence and time. It has no `times`, or no `labels`, if its values do
    not depend on those."""

    names: list[str]
    values: Floats
    times: Floats | None
    runs: Ints
    labels: Labels | None
    # Each label's code, by its text.
    places: dict[str, int]


def _follows_events(rows: _Rows, events: Events, tick: float) -> bool:
    """Whether the rows are on no schedule, and fall in the ticks of events beyond chance."""
    if rows.times is None:
        return False
    steps = np.diff(rows.times)[np.diff(rows.runs) == 0]
    if not steps.size or np.ptp(steps) < tick / 2:
        return False
    runs = np.zeros(events.times.size)
    if rows.labels is not None:
        runs = np.array([rows.places.get(str(label), -1) for label in events.sequence_labels])
        runs = runs[events.sequences]
    stamps = np.sort(runs + 1j * events.times)
    watched = (rows.times >= events.start) & (rows.times <= events.end)
    keys = (rows.runs + 1j * rows.times)[watched]

    def hits(shift: float) -> int:
        middles = keys + 1j * shift
        low, high = np.searchsorted(stamps, [middles - 0.5j * tick, middles + 0.5j * tick])
        return int(np.count_nonzero(high > low))

    own, nearby = hits(0.0), max(hits(-tick), hits(tick))
    missed = 2 * int(watched.sum()) - own - nearby
    return bool(own - nearby > 3 * np.sqrt((own + nearby) * missed / max(2 * keys.size, 1)))


@dataclass(frozen=True, eq=False)
class Covariates(Part):
    """A baseline that moves in proportion to each column of a table.

    Each row holds from just after its time until the next, and the last one for ever: an event
    never sees a row that has its own stamp. Values outside the range that was fitted count as
    its nearer end.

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
    basis
        With many lags: the number of smooth bumps that make up the response, narrow at the first
        lags and wide at the last. `effects` then has one for each bump, and `response` their sum at
        each lag.
    """

    name = "covariates"
    table: Any = field(repr=False)
    time: str | None = None
    sequence: str | None = None
    lags: Any = (0,)
    effects: Any = field(default=None, repr=False)
    ranges: Any = field(default=None, repr=False)
    basis: int | None = None

    @property
    def names(self) -> list[str]:
        return self.table.names

    @property
    def _width(self) -> int:
        """The effects of each covariate."""
        return self.basis or self.lags.size

    @property
    def bumps(self) -> Floats:
        """Each effect's share at each lag, shape (lags, effects)."""
        count = self.lags.size
        if self.basis is None:
            return np.eye(count)
        # Quadratic B-splines, in a logarithm that leaves the first bump about one lag wide.
        places = np.log1p(np.arange(count) / (count / self.basis if count < 4 * self.basis else 3))
        apart = np.abs(places[:, None] / places[-1] * (self.basis - 1) - np.arange(self.basis))
        shares = np.where(apart < 0.5, 0.75 - apart**2, np.maximum(1.5 - apart, 0.0) ** 2 / 2)
        return shares / shares.sum(axis=0)

    @property
    def response(self) -> Floats:
        """The effect at each lag, shape (types, covariates, lags)."""
        return self.effects @ self.bumps.T

    def _read(self) -> _Table:
        if isinstance(self.table, _Table):
            return self.table

        return _Table(*read_covariates(self.table, self.time, self.sequence))

    def owned(self) -> Covariates:
        table = self.table if isinstance(self.table, _Rows) else self._read()
        settings = {name: deepcopy(getattr(self, name)) for name in ("lags", "effects", "ranges")}
        return replace(self, table=table, **settings)

    def after_spread(self, events: Events, tick: float) -> Covariates:
        """Rows that are written when events happen take effect a tick later, lest an event that
        was moved within its tick see its own row."""
        own = self.settled(events.clock, events)
        if not _follows_events(own.table, events, tick):
            return self
        return replace(self, lags=np.where((own.lags >= 0) & (own.lags < tick), tick, own.lags))

    def _rows(self, clock: Clock) -> _Rows:
        table = self._read()
        names, values, times = table.names, table.values, table.times_in(clock)
        runs, labels = table.sequences or (np.zeros(len(values), np.int32), None)
        keys = runs + 1j * (0.0 if times is None else times)
        order = np.argsort(keys, kind="stable")
        if (twice := np.diff(keys[order]) == 0).any():
            at = order[twice.argmax()]
            place = f"time {clock.show(times[at])}" if times is not None else "one sequence"
            raise InputError(f"The covariates have two rows for {place}. Keep one.")
        times = None if times is None else frozen(times[order])
        return _Rows(
            names,
            frozen(values[order]),
            times,
            frozen(runs[order]),
            labels,
            positions(labels or ()),
        )

    def settled(self, clock: Clock, events: Events | None) -> Covariates:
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
        basis = None if self.basis is None else whole("basis", self.basis, least=2)
        if basis and not (2 * basis <= lags.size and (np.diff(lags) >= 0).all()):
            raise InputError(
                f"A basis of {basis} needs {2 * basis} or more lags, in ascending order."
            )
        effects, width = self.effects, basis or lags.size
        if effects is not None:
            effects = checked("effects", effects, signed=True)
            if not effects.size or effects.size % (len(ranges) * width):
                raise InputError(f"effects must have shape (types, {len(ranges)}, {width}).")
            effects = effects.reshape(-1, len(ranges), width)
        return Covariates(rows, None, None, lags, effects, ranges, basis)

    def following(
        self, table: Any, time: str | None, sequence: str | None, clock: Clock
    ) -> Covariates:
        """The same effects, on other values."""
        rows = Covariates(table, time, sequence)._rows(clock)
        if missing := [name for name in self.names if name not in rows.names]:
            raise InputError(f"The table has no column {listing(missing)}, which the model uses.")
        values = rows.values[:, [rows.names.index(name) for name in self.names]]
        return replace(self, table=rows._replace(names=self.names, values=values))

    def partitions(self) -> list[int]:
        return [2] * (len(self.ranges) * self._width)

    def levels(self) -> Floats | None:
        """At each covariate's least and greatest value."""
        if self.effects is None:
            return None
        return (self.effects[..., None] * self.ranges[:, None]).reshape(len(self.effects), -1)

    def with_levels(self, levels: Floats) -> tuple[Part, Floats]:
        low, high = np.moveaxis(levels.reshape(len(levels), len(self.ranges), -1, 2), 3, 0)
        effects = (high - low) / np.ptp(self.ranges, axis=1)[:, None]
        return replace(self, effects=effects), (low - effects * self.ranges[:, :1]).sum(axis=(1, 2))

    def _shares(self, values: Floats) -> Floats:
        """Each row's weight on the two ends of each covariate's range."""
        high = np.clip((values - self.ranges[:, 0]) / np.ptp(self.ranges, axis=1), 0, 1)
        return np.stack([1 - high, high], axis=2)

    def layers(self, events: Events, clock: Clock) -> list[Layer]:
        (_, starts, ends, runs), rows = events.windows, self.table
        own = np.zeros(runs.size, np.int64)
        if rows.labels is not None:
            places = rows.places
            if missing := [label for label in events.sequence_labels if str(label) not in places]:
                raise InputError(
                    f"The covariates have no row for sequence {listing(missing)}. "
                    f"They cover {listing(rows.labels)}."
                )
            own = np.array([places[str(label)] for label in events.sequence_labels])[runs]
        # Only these sequences' rows, as the sequences may be asked for one by one.
        near = slice(*np.searchsorted(rows.runs, np.array([own.min(), own.max() + 1], np.int32)))
        stamps = None if rows.times is None else rows.times[near]
        rows = rows._replace(values=rows.values[near], times=stamps, runs=rows.runs[near])
        firsts = np.searchsorted(rows.runs, own)
        times = np.full(rows.runs.size, starts.min())
        shift = clock_shift(clock, events.clock)
        if rows.times is not None:
            times = rows.times + shift
        if (late := times[firsts] > starts + 1e-9 * (ends - starts)).any():
            first, start = (events.clock.show(a[late][0]) for a in (times[firsts], starts))
            raise InputError(
                f"The covariates begin at {first}, after the window's start, {start}. "
                "Add a row for the start."
            )
        value = self._shares(rows.values).reshape(rows.runs.size, -1)
        layers = []
        for k, lag in enumerate(self.lags):
            # An event at a row's own time comes before the row, also after rounding.
            changes = times + lag + 4 * np.spacing(np.abs(times) + abs(lag) + abs(shift) + 1e-200)
            keys = rows.runs + 1j * changes
            windows, places_, opening = changes_within(
                keys, own + 1j * starts, own + 1j * ends, events
            )
            begins = changes[places_]
            begins[opening] = starts
            columns = 2 * (np.arange(len(self.ranges)) * self.lags.size + k)[:, None] + (0, 1)
            index = np.broadcast_to(columns.ravel().astype(np.int32), value.shape)
            layers.append(
                Layer(windows, begins, np.maximum(places_, firsts[windows]), index, value)
            )
        return layers if self.basis is None else [self._blended(layers)]

    def _blended(self, by_lag: list[Layer]) -> Layer:
        """One layer, whose columns are those of the bumps."""
        keys = [layer.windows + 1j * layer.begins for layer in by_lag]
        joint = np.unique(np.concatenate(keys))
        # On a regular grid, changes at different lags differ only by rounding.
        opens = np.diff(joint.real, prepend=-1) > 0
        apart = np.abs(np.diff(joint, append=joint[-1] + 1)) > 1e-7 * np.ptp(self.lags) / len(keys)
        joint = joint[opens | apart]
        size = joint.size * len(self.ranges) * self._width
        require_memory(48 * size, "The lagged covariates", "Use fewer rows or lags.")
        value = np.zeros((joint.size, len(self.ranges), self._width, 2))
        for layer, key, shares in zip(by_lag, keys, self.bumps, strict=True):
            own = layer.value[layer.cells[np.searchsorted(key, joint, "right") - 1]]
            for bump in np.flatnonzero(shares):
                value[:, :, bump] += shares[bump] * own.reshape(joint.size, -1, 2)
        value = value.reshape(joint.size, -1)
        which = np.broadcast_to(np.arange(value.shape[1], dtype=np.int32), value.shape)
        windows, cells = joint.real.astype(np.int64), np.arange(joint.size)
        return Layer(windows, joint.imag.copy(), cells, which, value)

    def usual(self) -> Floats:
        """Each row counts for as long as it holds, and a last row as much as the others do."""
        rows, lengths = self.table, np.ones(self.table.runs.size)
        if rows.times is not None and (inner := np.append(np.diff(rows.runs) == 0, False)).any():
            lengths[inner] = np.diff(rows.times)[inner[:-1]]
            lengths[~inner] = lengths[inner].mean()
        mean = np.average(self._shares(rows.values), axis=0, weights=lengths)
        return np.repeat(mean, self._width, axis=0).ravel()

    def reported(self, clock: Clock) -> tuple[list[str], Floats]:
        lags = [f" after {clock.length(lag)}" if self.lags.any() else "" for lag in self.lags]
        if self.basis:
            lags = [f" around {clock.length(lag)} later" for lag in self.lags @ self.bumps]
        spans = np.repeat(np.ptp(self.ranges, axis=1), len(lags))
        names = [f"per {name}{lag}" for name in self.names for lag in lags]
        return names, np.kron(np.diag(1 / spans), [-1.0, 1.0])

    def describe(self, clock: Clock) -> str:
        lags = f" at {self.lags.size} lags" if self.lags.size > 1 else ""
        return f"covariates {listing(self.names, 4)}{lags}"

    def settings(self) -> dict[str, Any]:
        names, values, times, runs, labels, _ = self.table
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
