"""The profile likelihood over a grid of decays, estimated from a sample of the events.

Keeping a random share of a type's events leaves a point process with that share of its
intensity, so each sample has an exact likelihood. Every event still excites.
"""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.engines.grid import grid_rows, thin
from hawkeskit.engines.stream import stream_of, total_weights
from hawkeskit.solvers.rows import fit_rows
from hawkeskit.work import in_order

_LANES = 16
_TASK_BYTES = 1 << 24
# Targets x width^2 beyond which a first sample takes only some of the targets.
_WORK = 4e6


class Sample(NamedTuple):
    """`shares[i]` of type i's events are read; type i stands for `weights[i]` types."""

    shares: Floats
    weights: Floats

    @property
    def complete(self) -> bool:
        return bool(self.shares.min() == 1)


class Profile(NamedTuple):
    """For each decay, the gain over Poisson that all events would give, and a start.

    `gain` is the central estimate and `assured` one that sampling could hardly overstate.
    """

    gain: Floats
    assured: Floats
    thetas: list[Floats]
    fitted: Ints


def plan_sample(counts: Ints, effort: float) -> Sample | None:
    """A sample that grows with `effort`, or None where its rows would take too much memory."""
    width, total = counts.size + 1, counts.sum()
    rows = effort * np.maximum(
        max(256, min(3 * width, width + 800)), counts * max(4096 / total, 1 / 512)
    )
    shares = np.where(rows < 0.7 * counts, rows / np.maximum(counts, 1), 1.0)
    if effort > 1 and (shares * counts).max() * width > _TASK_BYTES / 2:
        return None
    weights = np.ones(counts.size)
    wanted = effort * max(_WORK / width**2, 12)
    if wanted < np.count_nonzero(counts) and (counts * width).sum() > 2e8 * effort:
        # Systematic sampling, with chances in proportion to the counts.
        chances = np.minimum(wanted * counts / total, 1.0)
        taken = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) > 0
        weights = np.where(taken, 1 / np.maximum(chances, 1e-300), 0.0)
        shares = np.where(taken | (counts == 0), shares, 0.0)
    return Sample(shares, weights)


def survey(events: Events, decays: Floats, sample: Sample) -> Profile:
    """Fit the sample at each of the ascending decays."""
    stream, totals, n_types = stream_of(events), total_weights(events), events.n_types
    reads = thin(stream, sample.shares, int((sample.shares * events.counts).sum()) + 64 * n_types)
    owners = events.types[reads]
    sizes = np.bincount(owners, minlength=n_types)
    fitted = np.flatnonzero(sizes)
    shares = sizes[fitted] / events.counts[fitted]
    gains = np.zeros((fitted.size, decays.size))
    thetas = np.zeros((fitted.size, decays.size, n_types + 1))

    slack = 0.0 if sample.complete else 0.05

    def run(task: tuple[Ints, slice]) -> None:
        batch, lanes = task
        mine = np.flatnonzero((owners >= fitted[batch[0]]) & (owners <= fitted[batch[-1]]))
        places = np.empty_like(mine)
        places[np.argsort(owners[mine], kind="stable")] = np.arange(mine.size)
        rates = decays[lanes].copy()
        rows = np.empty((mine.size, n_types, rates.size), np.float32)
        edges = grid_rows(stream, rates, reads[mine], places, rows)
        costs = np.empty((rates.size, n_types + 1))
        costs[:, 0] = events.duration
        costs[:, 1:] = np.maximum(totals + edges.T, 0.0) / rates[:, None]
        low = 0
        for k in batch:
            high = low + sizes[fitted[k]]
            fit_rows(rows[low:high], costs * shares[k], slack, thetas[k, lanes], gains[k, lanes])
            low = high

    lanes = int(np.clip(8 * _TASK_BYTES // (4 * n_types * sizes.max()), 1, _LANES))
    filled = np.cumsum(sizes[fitted]) * (4 * n_types * lanes) // _TASK_BYTES
    batches = np.split(np.arange(fitted.size), np.flatnonzero(np.diff(filled)) + 1)
    groups = [slice(low, low + lanes) for low in range(0, decays.size, lanes)]
    tasks = [(batch, group) for batch in batches for group in groups]
    list(in_order(run, tasks, 5.0 * decays.size * (events.times.size / 8 + reads.size * n_types)))

    thetas[:, :, 1:] /= decays[:, None]
    # Each entry in use adds about half a nat by chance, however few events are read.
    used = np.count_nonzero(thetas[:, :, 1:], axis=2)
    unread, scale = (1 - shares)[:, None], (sample.weights[fitted] / shares)[:, None]
    gain = (scale * (gains - unread * used / 2)).sum(axis=0)
    spread = np.sqrt((scale * (scale - 1) * (2 * np.abs(gains) + used + 1)).sum(axis=0))
    assured = (scale * (gains - unread * used)).sum(axis=0) - 4 * spread
    # A fit to few rows is a better start once drawn towards Poisson.
    pull = unread * (used + 1) / (used + 1 + 2 * np.abs(gains))
    thetas *= 1 - pull[:, :, None]
    thetas[:, :, 0] += pull * (events.counts[fitted] / events.duration)[:, None]
    return Profile(gain, assured, list(thetas.swapaxes(0, 1)), fitted)
