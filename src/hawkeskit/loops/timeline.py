"""A baseline as the hot loops read it: pieces of time, in each of which a few columns are on."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Index, Ints, sum_by
from hawkeskit.loops.compiling.jit import inline
from hawkeskit.loops.compiling.strides import stride


class Timeline(NamedTuple):
    """Window w is cut into pieces `firsts[w]:firsts[w + 1]`.

    Piece k begins at `begins[k]`. Type i's baseline in it is `levels[i, which[k]] @ value[k]`,
    where `levels` has `columns` columns.
    """

    firsts: Ints
    begins: Floats
    lengths: Floats
    which: Ints
    value: Floats
    columns: int

    @property
    def steady(self) -> bool:
        """Whether one column is always on, at 1."""
        whole = self.columns == 1 and self.begins.size < self.firsts.size
        return whole and bool((self.value == 1).all())

    def costs(self) -> Floats:
        """The integral of each column."""
        amounts = self.value * self.lengths[:, None]
        return sum_by(self.which.ravel(), amounts.ravel(), self.columns)

    def pieces_of(self, windows: Ints, times: Floats) -> Ints:
        """The piece of its window that holds each time, or else the nearest one."""
        if self.begins.size == self.firsts.size - 1:
            return windows
        if self.firsts.size == 2:
            return np.maximum(np.searchsorted(self.begins, times, "right") - 1, 0)
        # Complex numbers sort by their real part first.
        owners = np.repeat(np.arange(self.firsts.size - 1), np.diff(self.firsts))
        found = np.searchsorted(owners + 1j * self.begins, windows + 1j * times, "right") - 1
        return np.maximum(found, self.firsts[windows])

    def integrals(self, levels: Floats, edges: Floats) -> Floats:
        """Of the baseline with this row of levels, over all windows, between ascending times."""
        rates = self.rates(levels[None])[:, 0]
        ends = self.begins + self.lengths
        slopes, reached = np.zeros(edges.size + 1), np.zeros(edges.size + 1)
        # A piece adds a ramp from its beginning, and takes one off from its end.
        for times, own in ((self.begins, rates), (ends, -rates)):
            after = np.searchsorted(edges, times, "right")
            slopes += sum_by(after, own, slopes.size)
            ahead = edges[np.minimum(after, edges.size - 1)] - times
            reached += sum_by(after, own * ahead, slopes.size)
        return np.maximum(np.cumsum(slopes)[:-2] * np.diff(edges) + reached[1:-1], 0.0)

    def rates(self, levels: Floats, pieces: Ints | slice = slice(None)) -> Floats:
        """Each type's baseline in these pieces, shape (pieces, types)."""
        parts = zip(self.which[pieces].T, self.value[pieces].T, strict=True)
        return sum(levels.T[index] * value[:, None] for index, value in parts)  # type: ignore[return-value]


def steady(starts: Floats, ends: Floats) -> Timeline:
    """One column that is always on."""
    count = starts.size
    index, value = np.zeros((count, 1), np.int32), np.ones((count, 1))
    return Timeline(np.arange(count + 1), starts.copy(), ends - starts, index, value, 1)


@inline
def piece_at(timeline: Timeline, piece: int, window: int, now: float) -> int:
    """The piece that holds `now`, looking on from one that does not begin after it."""
    piece = max(piece, timeline.firsts[window])
    while piece + 1 < timeline.firsts[window + 1] and timeline.begins[piece + 1] <= now:
        piece += 1
    return max(piece, 0)  # which tells the compiler that it is not negative


@inline
def baseline_in(timeline: Timeline, piece: int, levels: Floats, row: Index) -> float:
    rate = 0.0
    for k in stride(0, timeline.which.shape[1], 1):
        rate += levels[row, np.uint32(timeline.which[piece, k])] * timeline.value[piece, k]
    return rate
