"""The profile likelihood over a grid of decays, estimated from a sample of the events.

Keeping a random share of a type's events leaves a point process with that share of its
intensity, so each sample has an exact likelihood. Every event still excites.
"""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.loops.linear.grid import grid_rows, thin
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.rows import fit_rows
from hawkeskit.work import in_order

_LANES = 16
_TASK_BYTES = 1 << 24
# Targets x width^2 beyond which a first sample takes only some of the targets.
_WORK = 4e6
# Solving for a wide target costs as much as reading this many of its events.
_A_TARGET = 200
_MANY_LEVELS = 60


class Sample(NamedTuple):
    """`shares[i]` of type i's events are read; type i stands for `weights[i]` types."""

    shares: Floats
    weights: Floats

    @property
    def complete(self) -> bool:
        return bool(self.shares.min() == 1)


class Profile(NamedTuple):
    """For each decay, the gain that it would add on all events, and a start.

    `gain` is the central estimate and `assured` one that sampling could hardly overstate.
    `by_target` and `thetas` have a row for each of the `fitted` targets.
    """

    gain: Floats
    assured: Floats
    thetas: list[Floats]
    fitted: Ints
    by_target: Floats

    def joined(self, other: Profile) -> Profile:
        """With the decays of another, from the same sample, after its own."""
        gain, assured = np.append(self.gain, other.gain), np.append(self.assured, other.assured)
        by_target = np.hstack([self.by_target, other.by_target])
        return Profile(gain, assured, self.thetas + other.thetas, self.fitted, by_target)


def some_targets(counts: Ints, wanted: float) -> Floats:
    """How many types each stands for, or 0: a systematic sample, in proportion to the counts."""
    chances = np.minimum(wanted * counts / counts.sum(), 1.0)
    taken = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) > 0
    return np.where(taken, 1 / np.maximum(chances, 1e-300), 0.0)


def plan_sample(counts: Ints, width: int, effort: float) -> Sample | None:
    """A sample that grows with `effort`, or None where its rows would take too much memory."""
    total = counts.sum()
    rows = effort * np.maximum(
        max(256, min(3 * width, width + 800)), counts * max(4096 / total, 1 / 512)
    )
    shares = np.where(rows < 0.7 * counts, rows / np.maximum(counts, 1), 1.0)
    if effort > 1 and (shares * counts).max() * width > _TASK_BYTES / 2:
        return None
    weights = np.ones(counts.size)
    wanted = effort * max(_WORK / width**2, 12)
    if wanted < np.count_nonzero(counts) and ((counts + _A_TARGET) * width).sum() > 2e8 * effort:
        weights = some_targets(counts, wanted)
        shares = np.where((weights > 0) | (counts == 0), shares, 0.0)
    return Sample(shares, weights)


def baseline_rows(piece: PieceArrays, reads: Ints) -> Floats:
    """The baseline's columns at these events, shape (columns, events)."""
    stream, timeline = piece.stream, piece.timeline
    if timeline.steady:
        return np.ones((1, reads.size))
    windows = np.searchsorted(stream.bounds, reads, "right") - 1
    pieces = timeline.pieces_of(windows, stream.times[reads])
    rows = np.zeros((timeline.columns, reads.size))
    np.add.at(
        rows, (timeline.which[pieces], np.arange(reads.size)[:, None]), timeline.value[pieces]
    )
    return rows


def survey(
    problem: Problem, decays: Floats, sample: Sample, before: Floats, shape_params: Floats
) -> Profile:
    """Fit the sample at each of the ascending decays, beside the scales of an earlier fit.

    That has theta `before`, with a positive intensity at every event, and these `shape_params`.
    """
    source = problem.weighed(shape_params).source.resident
    kept = np.exp(problem.own_shape_params(shape_params))
    layout, n_types = problem.layout.with_terms(kept.size), problem.n_types
    stream, counts, known = source.piece.stream, source.counts, layout.size
    levels, older = layout.levels, slice(layout.n_levels, known)
    reads = thin(stream, sample.shares, int((sample.shares * counts).sum()) + 64 * n_types)
    owners = stream.types[reads]
    sizes = np.bincount(owners, minlength=n_types)
    fitted = np.flatnonzero(sizes)
    shares = sizes[fitted] / counts[fitted]
    gains = np.zeros((fitted.size, decays.size))
    thetas = np.zeros((fitted.size, decays.size, known + n_types))
    # The rows hold states, so the parameters here are jumps.
    units = layout.row(1.0, kept[:, None])
    slack = 0.0 if sample.complete else 0.05

    def run(task: tuple[Ints, slice]) -> None:
        batch, lanes = task
        mine = np.flatnonzero((owners >= fitted[batch[0]]) & (owners <= fitted[batch[-1]]))
        order, places = np.argsort(owners[mine], kind="stable"), np.empty_like(mine)
        places[order] = np.arange(mine.size)
        rates, count = np.append(decays[lanes], kept), decays[lanes].size
        rows = np.empty((mine.size, n_types, rates.size), np.float32)
        edges = grid_rows(stream, rates, reads[mine], places, rows)
        spent = np.maximum(source.total_weights + edges.T, 0.0) / rates[:, None]
        costs = np.empty((count, known + n_types))
        costs[:, levels], costs[:, older] = source.costs, spent[count:].ravel()
        costs[:, known:], low = spent[:count], 0
        for k, i in zip(batch, fitted[batch], strict=True):
            own, allowed = slice(low, low := low + sizes[i]), problem.allowed[i].copy()
            x, start = np.empty((known + n_types, sizes[i]), np.float32), before[i] * units
            x[levels] = baseline_rows(source.piece, reads[mine[order[own]]])
            if kept.size:
                x[older] = (rows[own, :, count:] * allowed[:, None]).T.reshape(-1, sizes[i])
                x[older] *= x[older] > 1e-30
                start[levels] += 1e-3 * problem.schedule.flat(counts[[i]] / source.duration)[0]
            if problem.levels is not None:  # a level held at zero is only made very dear
                x[levels][problem.levels[i] == 0] *= 1e-4
            results, prices = (thetas[k, lanes], gains[k, lanes]), costs * shares[k]
            if not (kept.size and layout.n_levels > _MANY_LEVELS):
                fit_rows(rows[own], x, prices, allowed, start, layout.n_levels, slack, *results)
                continue
            # The fitted baseline keeps its shape, and is one column whose multiple is free.
            shape = start[levels].copy()
            x[0], prices[:, 0] = np.einsum("c,cn", shape, x[levels]), prices[:, levels] @ shape
            rest = slice(1, layout.n_levels)
            x[rest], prices[:, rest], start[rest], start[0] = 0.0, 0.0, 0.0, 1.0
            fit_rows(rows[own], x, prices, allowed, start, 1, slack, *results)
            thetas[k, lanes, levels] = thetas[k, lanes, :1] * shape

    lanes = int(np.clip(8 * _TASK_BYTES // (4 * n_types * sizes.max()), 1, _LANES))
    filled = np.cumsum(sizes[fitted]) * (4 * n_types * lanes) // _TASK_BYTES
    batches = np.split(np.arange(fitted.size), np.flatnonzero(np.diff(filled)) + 1)
    groups = [slice(low, low + lanes) for low in range(0, decays.size, lanes)]
    tasks = [(batch, group) for batch in batches for group in groups]
    list(in_order(run, tasks, 5.0 * decays.size * (stream.times.size / 8 + reads.size * n_types)))

    thetas[:, :, :known] /= units
    thetas[:, :, known:] /= decays[:, None]
    if problem.levels is not None:
        thetas[:, :, levels] *= np.where(problem.levels[fitted] == 0, 1e-4, 1.0)[:, None]
    # Each entry in use adds about half a nat by chance, however few events are read.
    used = np.count_nonzero(thetas[:, :, known:], axis=2)
    unread, scale = (1 - shares)[:, None], (sample.weights[fitted] / shares)[:, None]
    by_target = scale * (gains - unread * used / 2)
    spread = np.sqrt((scale * (scale - 1) * (2 * np.abs(gains) + used + 1)).sum(axis=0))
    assured = (scale * (gains - unread * used)).sum(axis=0) - 4 * spread
    # A fit to few rows is a better start once drawn back towards the one before.
    pull = (unread * (used + known) / (used + known + 2 * np.abs(gains)))[:, :, None]
    thetas *= 1 - pull
    thetas[:, :, :known] += pull * before[fitted, None]
    return Profile(by_target.sum(axis=0), assured, list(thetas.swapaxes(0, 1)), fitted, by_target)
