"""A baseline as a constant plus parts, and as the columns that the engines read.

A part's columns come in partitions: runs of non-negative columns that sum to 1 at all times. So a
baseline that is never negative is one whose levels need not be, and fits keep one simple bound.
"""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints, checked
from hawkeskit.data.clock import Clock
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import ranges
from hawkeskit.errors import InputError
from hawkeskit.loops.timeline import Timeline, steady
from hawkeskit.parts.combinations import GAIN, SINCE_LAST, STREAMED, require_combination

MAX_COLUMNS = 2000
_MAX_PIECES = 100_000_000


class Layer(NamedTuple):
    """From `begins[k]` in window `windows[k]`, the columns `which[cells[k]]` have the values
    `value[cells[k]]`. Each window has an entry at its start."""

    windows: Ints
    begins: Floats
    cells: Ints
    which: Ints
    value: Floats


def changes_within(changes: Any, starts: Any, ends: Any, events: Events) -> tuple[Ints, Ints, Ints]:
    """For ascending `changes`: each window with the last one up to its start (-1 if none) and
    those inside it; and which of these entries open a window."""
    lows = np.searchsorted(changes, starts, "right") - 1
    # A window of no length is the last instant before a gap, and belongs to the time before it.
    instants = events.windows.starts == events.windows.ends
    lows[instants] = np.searchsorted(changes, starts[instants]) - 1
    highs = np.maximum(np.searchsorted(changes, ends), lows + 1)
    if (count := int((highs - lows).sum())) > _MAX_PIECES:
        raise InputError(
            f"The baseline cuts the windows into {count:,} pieces, and the limit is "
            f"{_MAX_PIECES:,}. Use fewer bins."
        )
    places, windows = ranges(lows, highs)
    return windows, places, np.flatnonzero(places == lows[windows])


def layer_of(changes: Floats, cells: Ints, events: Events, table: tuple[Ints, Floats]) -> Layer:
    """`cells[k + 1]` holds from `changes[k]` on, in every sequence."""
    _, starts, ends, _ = events.windows
    windows, places, opening = changes_within(changes, starts, ends, events)
    begins = np.append(changes, 0.0)[places]
    begins[opening] = starts
    return Layer(windows, begins, cells[places + 1], *table)


def clock_shift(ours: Clock, theirs: Clock) -> float:
    """What to add to our times to make theirs."""
    if ours.dated and theirs.dated:
        if (ours.zone is None) != (theirs.zone is None):  # then both are the local clock's
            wall = ours.show(0.0)
            return theirs.one("the model's origin", wall if ours.zone is None else wall[:-6])
        return float(theirs.offsets(np.array([ours.origin]))[0])
    if ours.dated or theirs.dated:
        return 0.0
    return float(int(ours.origin or 0) - int(theirs.origin or 0))


class Addable:
    # So that an array plus a part is left to `__radd__`.
    __array_ufunc__ = None

    def as_baseline(self) -> Baseline:
        raise NotImplementedError

    def __add__(self, other: Any) -> Baseline:
        one, two = as_baseline(self), as_baseline(other)
        constants = [c for c in (one.constant, two.constant) if c is not None]
        if len(constants) > 1:
            raise InputError("A baseline takes one constant. Add the numbers first.")
        if one.gain and two.gain:
            raise InputError("A baseline takes one hidden gain. Drop the other.")
        if one.follows_events and two.follows_events:
            raise InputError("A baseline takes one SinceLast. Drop the other.")
        constant = next(iter(constants), None)
        return Baseline(constant, one.parts + two.parts, gain=one.gain or two.gain)

    __radd__ = __add__


@dataclass(frozen=True, eq=False)
class Part(Addable):
    """What every part of a baseline answers. Times are numbers once it is `settled`."""

    name: ClassVar[str]
    # Whether the events themselves change it.
    follows_events: ClassVar[bool] = False

    def as_baseline(self) -> Baseline:
        return Baseline(None, (self,))

    def owned(self) -> Part:
        """With nothing that its maker could still change."""
        return deepcopy(self)

    def after_spread(self, events: Events, tick: float) -> Part:
        """As it must be once these events have been moved within their ticks."""
        return self

    def held_from(self, time: float, levels: Floats) -> Floats:
        """Its levels as a fit that ended at this time would have carried them on."""
        return levels

    def mirrored(self, partners: Ints) -> Ints:
        """For each column, the one that it becomes when each type is swapped with its partner."""
        return np.arange(sum(self.partitions()))

    def roughness(self) -> Floats:
        """A quadratic form in its levels, times its smoothness."""
        return np.zeros((sum(self.partitions()),) * 2)

    def settled(self, clock: Clock, events: Events | None) -> Part:
        """With its times in this clock, and what was left open taken from the events."""
        raise NotImplementedError

    def partitions(self) -> list[int]:
        raise NotImplementedError

    def levels(self) -> Floats | None:
        """Shape (types, columns), or None if they are to be learned."""
        raise NotImplementedError

    def with_levels(self, levels: Floats) -> tuple[Part, Floats]:
        """This part at those levels, and the constant that it leaves over."""
        raise NotImplementedError

    def layers(self, events: Events, clock: Clock) -> list[Layer]:
        raise NotImplementedError

    def usual(self) -> Floats:
        """The mean of each column, over the part's own period or span."""
        raise NotImplementedError

    def reported(self, clock: Clock) -> tuple[list[str], Floats]:
        """The name of each parameter, and the row of weights on the levels that gives it."""
        raise NotImplementedError

    def describe(self, clock: Clock) -> str:
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        """The arguments that build it, as plain values."""
        return {
            name: value.tolist() if isinstance(value, np.ndarray) else value
            for name, value in vars(self).items()
            if value is not None
        }


@dataclass(frozen=True, eq=False)
class Baseline(Addable):
    """A constant for each type, plus parts whose times are in `clock`."""

    constant: Any = None
    parts: tuple[Part, ...] = ()
    clock: Clock = field(default_factory=Clock)
    # A `HiddenGain`, which multiplies it all.
    gain: Any = None

    def as_baseline(self) -> Baseline:
        return self

    @property
    def every_part(self) -> tuple[Any, ...]:
        """With the hidden gain last, if there is one."""
        return (*self.parts, self.gain) if self.gain else self.parts

    @property
    def follows_events(self) -> bool:
        return any(part.follows_events for part in self.parts)

    def columns_of(self) -> list[tuple[Any, slice]]:
        """Each part, with its columns."""
        cuts = np.cumsum([0, *(sum(part.partitions()) for part in self.parts)]).tolist()
        return [(part, slice(*cuts[k : k + 2])) for k, part in enumerate(self.parts)]

    def since_last(self) -> tuple[Any, slice] | None:
        """The part that follows the events, with its columns."""
        return next((own for own in self.columns_of() if own[0].follows_events), None)

    def mirrored(self, partners: Ints) -> Ints:
        own = [columns.start + part.mirrored(partners) for part, columns in self.columns_of()]
        return np.concatenate(own or [np.zeros(1, np.int64)])

    def owned(self) -> Baseline:
        parts = tuple(part.owned() for part in self.parts)
        return replace(self, constant=deepcopy(self.constant), parts=parts)

    def settled(self, clock: Clock, events: Events | None = None) -> Baseline:
        if not self.every_part:
            return self
        parts = tuple(part.settled(clock, events) for part in self.parts)
        whole = replace(self, parts=parts, clock=clock, gain=self.gain and self.gain.settled(clock))
        if (columns := sum(whole.partitions())) > MAX_COLUMNS:
            raise InputError(
                f"The baseline has {columns:,} levels for each type, and the limit is "
                f"{MAX_COLUMNS:,}. Use fewer bins, steps or lags."
            )
        return whole

    def partitions(self) -> list[int]:
        return [size for part in self.parts for size in part.partitions()] or [1]

    def _split(self, levels: Floats) -> list[Floats]:
        return np.split(levels, np.cumsum(self.partitions())[:-1], axis=-1)

    def levels(self, signed: bool) -> Floats:
        """Shape (types, columns). Every partition but the first has a least level of 0."""
        if not self.parts:
            constant = checked("baseline", self.constant, signed=signed)
            if constant.ndim != 1 or not constant.size:
                raise InputError(
                    f"baseline has shape {constant.shape}. Give one rate for each type."
                )
            return constant[:, None]
        own = [rows for part in self.parts if (rows := part.levels()) is not None]
        if len(own) < len(self.parts):
            raise InputError(
                "Every part of a model's baseline needs its values, as in Periodic(24, rates=...)."
            )
        constant = checked("baseline", 0 if self.constant is None else self.constant, signed=True)
        if len({len(rows) for rows in own} | ({constant.size} - {1})) > 1 or constant.ndim > 1:
            raise InputError("Every part of the baseline must have a row for each type.")
        first, *rest = self._split(levels := np.hstack(own))
        first += constant[:, None]
        size = np.abs(levels).max()
        for block in rest:
            first += (least := block.min(axis=1, keepdims=True))
            block -= least
        if not signed and first.min() < -1e-9 * size:
            raise InputError(
                f"The baseline can fall to {first.min():g}, and the linear link needs it to be 0 "
                'or more. Raise it, or give link="relu".'
            )
        return levels if signed else np.maximum(levels, 0.0)

    def with_levels(self, levels: Floats, costs: Floats) -> Baseline:
        """A column that was never observed takes the mean of its partition."""
        if not self.parts:
            return replace(self, constant=levels[:, 0])
        levels = levels.copy()
        blocks = self._split(levels)
        for block, seen in zip(blocks, self._split(costs), strict=True):
            block[:, seen == 0] = (block * seen).sum(axis=1, keepdims=True) / seen.sum()
        for block in blocks[1:]:
            blocks[0] += (least := block.min(axis=1, keepdims=True))
            block -= least
        own = (part.with_levels(levels[:, columns]) for part, columns in self.columns_of())
        parts, constants = zip(*own, strict=True)
        return Baseline(np.sum(constants, axis=0), parts, self.clock, self.gain)

    def held_from(self, time: float, levels: Floats) -> Floats:
        """As in `Part`."""
        if not self.parts:
            return levels
        return np.hstack([part.held_from(time, levels[:, at]) for part, at in self.columns_of()])

    def flat(self, rates: Floats) -> Floats:
        """Levels that give these rates at all times."""
        partitions = self.partitions()
        return np.repeat(rates[:, None] / len(partitions), sum(partitions), axis=1)

    def redundant(self, levels: Floats, costs: Floats) -> Any:
        """The least observed level of each later partition, which the first can stand in for."""
        found = np.zeros(levels.shape, bool)
        seen = self._split(np.where(costs > 0, levels, np.inf))
        for block, own in zip(self._split(found)[1:], seen[1:], strict=True):
            block[np.arange(len(block)), own.argmin(axis=1)] = True
        return found

    def roughness(self) -> Floats:
        form = np.zeros((sum(self.partitions()),) * 2)
        for part, columns in self.columns_of():
            form[columns, columns] = part.roughness()
        return form

    def usual(self) -> Floats:
        return np.concatenate([part.usual() for part in self.parts] or [np.ones(1)])

    def reported(self) -> tuple[list[str], Floats]:
        """Each part's parameters, as in `Part.reported`."""
        names = list[str]()
        weights = [np.zeros((0, size := sum(self.partitions())))]
        low = 0
        for part in self.parts:
            own, rows = part.reported(self.clock)
            weights.append(np.pad(rows, ((0, 0), (low, size - low - rows.shape[1]))))
            names = names + own
            low = low + rows.shape[1]
        return names, np.vstack(weights)

    def timeline(self, events: Events, cuts: Floats | None = None) -> Timeline:
        """Over the events' windows. Pieces also begin at the ascending `cuts`."""
        _, starts, ends, _ = events.windows
        if self.gain and self.gain.every:
            cuts = np.union1d(self.gain.renewals(events), [] if cuts is None else cuts)
        if not self.parts and cuts is None:
            return steady(starts, ends)
        layers = list[Layer]()
        columns = 0
        for part in self.parts:
            own = part.layers(events, self.clock)
            layers += [layer._replace(which=layer.which + columns) for layer in own]
            columns += sum(part.partitions())
        if cuts is not None:
            width = int(not self.parts)
            table = np.zeros((1, width), np.int32), np.ones((1, width))
            layers.append(layer_of(cuts, np.zeros(cuts.size + 1, np.int32), events, table))
        # Complex numbers sort by their real part first.
        keys = [layer.windows + 1j * layer.begins for layer in layers]
        joint = keys[0]
        if len(keys) > 1:
            joint = np.sort(np.concatenate(keys), kind="stable")  # which merges sorted runs
            joint = joint[np.append(True, joint[1:] != joint[:-1])[: joint.size]]
        windows, begins = joint.real.astype(np.int64), joint.imag.copy()
        cells = [
            layer.cells[np.searchsorted(key, joint, "right") - 1] if len(keys) > 1 else layer.cells
            for layer, key in zip(layers, keys, strict=True)
        ]
        index = np.hstack([layer.which[c] for layer, c in zip(layers, cells, strict=True)])
        value = np.hstack([layer.value[c] for layer, c in zip(layers, cells, strict=True)])
        firsts = np.searchsorted(windows, np.arange(starts.size + 1))
        following = np.append(begins[1:], 0.0)
        following[firsts[1:] - 1] = ends
        arrays = np.ascontiguousarray(index, np.int32), np.ascontiguousarray(value)
        return Timeline(firsts, begins, following - begins, *arrays, columns or 1)


def as_baseline(given: Any) -> Baseline:
    return given.as_baseline() if isinstance(given, Addable) else Baseline(given)


def require_streamable(baseline: Baseline) -> None:
    present = {GAIN: baseline.gain, SINCE_LAST: baseline.follows_events, STREAMED: True}
    require_combination({name for name, given in present.items() if given})
