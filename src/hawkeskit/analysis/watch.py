"""The windows of a tracker, ranked as they close."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hawkeskit.analysis.anomalies import (
    MAX_WINDOWS,
    SIMULATED,
    SIMULATED_EVENTS,
    CountLaw,
    Windows,
    count_law,
    ranked,
)
from hawkeskit.analysis.intensity import integrated_baseline
from hawkeskit.arrays import Floats, Ints, checked
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import NO_GAPS
from hawkeskit.errors import InputError
from hawkeskit.parts.process import Process
from hawkeskit.simulation.request import Past
from hawkeskit.simulation.routes import owed_by
from hawkeskit.tables import Table

_KEPT = 100
# From a start and an end to the tracker's window between them.
FrameOf = Callable[[float, float], Events]


def _calm(process: Process, past: Past, frame: Events, edges: Floats) -> Floats:
    """Between the edges, if nothing happens in the frame; or NaN where that meets a gap."""
    if (gain := process.gain) is not None and gain.start is not None:
        process = process.with_gain(None).scaled((gain.start @ gain.chain.levels)[:, None])
    calm = integrated_baseline(process, frame, edges)
    calm += np.diff(owed_by(process, past, frame.start, edges - frame.start))
    cuts = frame.gaps.ravel()
    opened = np.searchsorted(cuts, edges[:-1], "right")
    calm[(opened % 2 == 1) | (opened < np.searchsorted(cuts, edges[1:]))] = np.nan
    return calm


def _no_windows() -> Windows:
    whole = np.empty(0, np.int64)
    return Windows(whole, np.empty(0), np.empty(0), whole, whole)


@dataclass
class Watch:
    """A tracker's windows: the open one, which is the `index`-th from the `origin`, and the most
    surprising of those that have closed. A `calm` of NaN marks a window that meets a gap."""

    length: float
    law: CountLaw
    counts: Ints
    origin: float = np.nan
    index: int = -1
    calm: float = np.nan
    closed: int = 0
    kept: Windows = field(default_factory=_no_windows)

    @staticmethod
    def of(process: Process, frame_of: FrameOf, now: float, length: float) -> Watch:
        each = length * process.baseline.sum() / max(1 - process.spectral_radius, 0.01)
        count = np.clip(SIMULATED_EVENTS / max(each, 1e-9), 20, SIMULATED)
        start = now if now > -math.inf else 0.0
        law = count_law(
            process, frame_of(start, start + count * length).replaced(gaps=NO_GAPS), length
        )
        return Watch(length, law, np.zeros(process.n_types, np.int64))

    def index_of(self, times: Any, now: float) -> Any:
        """Windows are laid from the start of tracking, which may be the first of these times."""
        origin = self.origin
        if math.isnan(origin):
            origin = float(np.min(times) if now == -math.inf else now)
        found = np.floor((times - origin) / self.length)
        if np.max(found) - self.index > MAX_WINDOWS:
            raise InputError(f"That is over {MAX_WINDOWS:,} windows ahead. Nothing was changed.")
        self.origin = origin
        return found

    def open_at(
        self, time: float, now: float, process: Process, past: Past, frame_of: FrameOf
    ) -> None:
        """The window that holds this time, as nothing happens from now until then."""
        if (index := int(self.index_of(time, now))) > self.index:
            edges = self.origin + np.arange(self.index + 1, index + 2) * self.length
            since = min(now, edges[0]) if now > -math.inf else edges[0]
            self._move_on(_calm(process, past, frame_of(since, edges[-1]), edges))

    @property
    def open(self) -> Windows:
        total = int(self.counts.sum())
        own = 0, self.origin + self.index * self.length, self.calm, total
        found = Windows._make(map(np.atleast_1d, (*own, self.counts.argmax() if total else -1)))
        return found.only(~np.isnan(found.calm))

    def _move_on(self, calm: Floats) -> None:
        """Through the following windows, all empty, and into the last of them."""
        steps = np.flatnonzero(~np.isnan(calm[:-1]))
        starts = self.origin + (self.index + 1 + steps) * self.length
        empty = Windows(0 * steps, starts, calm[steps], 0 * steps, 0 * steps - 1)
        windows = Windows.joined([self.kept, self.open, empty])
        self.closed += windows.starts.size - self.kept.starts.size
        order = np.argsort(-self.law.surprises(windows), kind="stable")
        self.kept = windows.only(order[:_KEPT])
        self.index += calm.size
        self.calm = float(calm[-1])
        self.counts[:] = 0

    def table(self, frame: Events) -> Table:
        """The open window is in it once it has more events than were expected."""
        present = self.open
        present = present.only(present.counts > self.law.means(present))
        tests = self.closed + present.starts.size
        return ranked(Windows.joined([self.kept, present]), self.law, frame, self.length, tests)

    def fields(self) -> dict[str, Any]:
        """As plain values."""
        numbers = self.length, *self.law, self.origin, self.calm
        return {
            "numbers": [repr(float(number)) for number in numbers],
            "places": [self.index, self.closed],
            "counts": self.counts.tolist(),
            "kept": [column.tolist() for column in self.kept],
        }

    @staticmethod
    def restored(saved: dict[str, Any], n_types: int) -> Watch:
        length, slope, offset, dispersion, origin, calm = map(float, saved["numbers"])
        index, closed = map(int, saved["places"])
        counts = checked("counts", saved["counts"]).astype(np.int64).reshape(n_types)
        pairs = zip(saved["kept"], _no_windows(), strict=True)
        kept = Windows._make(np.array(own, like.dtype) for own, like in pairs)
        fine = length > 0 < dispersion and len({column.shape for column in kept}) == 1
        if not fine or kept.leaders.max(initial=0) >= n_types:
            raise ValueError
        law = CountLaw(slope, offset, dispersion)
        return Watch(length, law, counts, origin, index, calm, closed, kept)
