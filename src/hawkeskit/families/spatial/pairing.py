"""Which pairs of events are summed: all of them, or lists from the trees at a wanted accuracy."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.families.spatial.forest import Trees
from hawkeskit.loops.spatial.features import N_FEATURES, N_SPATIAL, PRECISION, WEIGHT
from hawkeskit.loops.spatial.pairs import Kernels, Lists, Targets, pair_effects, pair_sums, thin
from hawkeskit.loops.spatial.trees import Envelope, Forest, Precision, fill_lists
from hawkeskit.work import in_order

_TARGETS_A_TASK = 1024
_ENTRIES_AT_ONCE = 1 << 21
# A link or a term at zero is listed as if it had this branching, since a fit may raise it.
_LATENT = 0.003
# Lists that are kept are thinned below this part of the share that a node may err by.
_THINNED = 0.1
# The error is measured on this many targets.
_PILOT = 1500
# Choosing an entry of a list costs as much as summing this many.
_LISTING_COST = 8.0
_NOTHING = np.empty((0, 0))


class Batch(NamedTuple):
    """Some targets of type `code`, and their `rows` among all."""

    code: int
    rows: Ints
    targets: Targets
    lists: Lists

    def rates(self, kernels: Kernels, theta: Floats) -> Floats:
        rates, nothing = np.empty(self.rows.size), np.empty((0, 0, 0))
        pair_sums(kernels, self.targets, self.lists, theta[self.code], rates, nothing, _NOTHING)
        return rates

    def effects(self, kernels: Kernels, branching: Floats) -> Floats:
        """Of each entry, under `branching` (terms, targets, sources), if a tree made the lists."""
        out = np.empty(self.lists.sources.size)
        pair_effects(kernels, self.targets, self.lists, branching[:, self.code].copy(), out)
        return out

    def sums(self, kernels: Kernels, theta: Floats) -> tuple[float, Floats, Floats]:
        """Of the log rates; and the totals and the Gram matrix of `pair_sums`."""
        size = theta.shape[1] + kernels.delays.n_shape + N_SPATIAL + 1
        rates, gram = np.empty(self.rows.size), np.zeros((size, size))
        totals = np.zeros((len(theta), N_FEATURES, kernels.delays.cubics.shape[2]))
        pair_sums(kernels, self.targets, self.lists, theta[self.code], rates, totals, gram)
        return np.log(rates).sum() if rates.min() > 1e-150 else -np.inf, totals, gram


def backgrounds_of(targets: Targets, types: Ints, theta: Floats) -> Floats:
    """Each target's rate with no excitation."""
    return np.einsum("nk,nk->n", theta[types[:, None], targets.which], targets.value)


@dataclass(frozen=True, eq=False)
class Pairing:
    """Every pair of a target and an earlier source."""

    targets: Targets
    types: Ints

    @property
    def n_pairs(self) -> int:
        return int(np.diff(self.targets.pasts).sum())

    def _tasks(self) -> list[tuple[int, Ints]]:
        each = ((int(code), np.flatnonzero(self.types == code)) for code in np.unique(self.types))
        size = min(_TARGETS_A_TASK, max(self.types.size // 8, 64))
        return [(code, own[k : k + size]) for code, own in each for k in range(0, own.size, size)]

    def _batches(self, code: int, rows: Ints) -> Iterator[Batch]:
        targets = self.targets.rows(rows)
        count = int(targets.pasts.max())
        lists = Lists(targets.pasts, np.arange(count, dtype=np.int32), np.ones(count, np.float32))
        yield Batch(code, rows, targets, lists)

    def map[Result](self, work: Callable[[Batch], Result]) -> Iterator[Result]:
        def run(task: tuple[int, Ints]) -> list[Result]:
            return [work(batch) for batch in self._batches(*task)]

        for results in in_order(run, self._tasks(), 4.0 * self.n_pairs):
            yield from results

    def rates(self, kernels: Kernels, theta: Floats) -> Floats:
        rates = np.empty(self.types.size)
        for rows, own in self.map(lambda batch: (batch.rows, batch.rates(kernels, theta))):
            rates[rows] = own
        return rates

    def kept(self) -> Pairing:
        """For many passes."""
        return self

    def with_backgrounds(self, value: Floats) -> Pairing:
        """The same pairs, with these values for the targets' columns of the baseline."""
        return replace(self, targets=self.targets._replace(value=value))

    def only(self, rows: Ints | slice) -> Pairing:
        return replace(self, targets=self.targets.rows(rows), types=self.types[rows])


@dataclass(frozen=True, eq=False)
class _Kept(Pairing):
    batches: list[Batch]

    def map[Result](self, work: Callable[[Batch], Result]) -> Iterator[Result]:
        return in_order(work, self.batches)

    def with_backgrounds(self, value: Floats) -> Pairing:
        batches = [
            own._replace(targets=own.targets._replace(value=value[own.rows]))
            for own in self.batches
        ]
        return _Kept(self.targets._replace(value=value), self.types, batches)


@dataclass(frozen=True, eq=False)
class TreePairing(Pairing):
    """Lists made as they are needed, which are most accurate at these `kernels` and `theta`."""

    forest: Forest
    envelope: Envelope
    kernels: Kernels
    theta: Floats
    precision: Precision

    @staticmethod
    def of(
        every: Pairing, trees: Trees, kernels: Kernels, theta: Floats, precision: Precision
    ) -> TreePairing:
        precisions, tail = kernels.sources[:, PRECISION], kernels.tail
        unit = float(np.exp(-np.log(precisions).mean()))
        widths = np.clip(-np.log(precisions * unit) * (tail or -1.0), -100, 100)
        amplitudes = kernels.sources[:, WEIGHT] * np.exp(widths) * (tail or 0.5) / (math.pi * unit)
        forest = trees.weighed(np.maximum(amplitudes, 1e-200), 1 / precisions)
        table, n_types = kernels.delays, len(theta)
        branching = theta[:, -table.terms * n_types :].reshape(n_types, table.terms, n_types)
        shares = np.maximum(branching, _LATENT).sum(axis=(0, 2))
        values = np.maximum(table.cubics[:, 0, : table.terms] @ (shares / shares.sum()), 0.0)
        highest = np.maximum.accumulate(values[::-1])[::-1]
        lowest = np.append(np.minimum.accumulate(values)[1:], 0.0)
        strengths = np.maximum(branching.sum(axis=1), _LATENT)
        limits = np.column_stack([highest, lowest])
        envelope = Envelope(table.shift, limits, strengths, tail, unit)
        return TreePairing(every.targets, every.types, forest, envelope, kernels, theta, precision)

    def _batches(self, code: int, rows: Ints) -> Iterator[Batch]:
        envelope = self.envelope._replace(strengths=self.envelope.strengths[code])
        room = _ENTRIES_AT_ONCE + self.forest.order.shape[1]
        while rows.size:
            targets = self.targets.rows(rows)
            backgrounds = backgrounds_of(targets, self.types[rows], self.theta)
            lists = Lists(0 * targets.pasts, np.empty(room, np.int32), np.empty(room, np.float32))
            done = fill_lists(self.forest, envelope, self.precision, targets, backgrounds, lists)
            used = slice(lists.spans[done - 1, -1, 1])
            lists = Lists(lists.spans[:done], lists.sources[used], lists.factors[used])
            yield Batch(code, rows[:done], targets.rows(slice(done)), lists)
            rows = rows[done:]

    def kept(self) -> Pairing:
        """Bounds on nodes are loose, so most entries add too little to be worth keeping."""
        terms, count = self.kernels.delays.terms, len(self.theta)
        branching = self.theta[:, -terms * count :].reshape(count, terms, count).swapaxes(0, 1)

        def thinned(batch: Batch) -> Batch:
            effects = batch.effects(self.kernels, np.maximum(branching, _LATENT))
            backgrounds = backgrounds_of(batch.targets, self.types[batch.rows], self.theta)
            draws = np.random.default_rng([self.precision.seed, batch.rows[0]]).random(
                batch.rows.size
            )
            used = thin(batch.lists, effects, backgrounds, _THINNED * self.precision.share, draws)
            spans, *entries = batch.lists
            return batch._replace(lists=Lists(spans, *(own[:used].copy() for own in entries)))

        return _Kept(self.targets, self.types, list(self.map(thinned)))

    def at(self, **changes: float) -> TreePairing:
        return replace(self, precision=self.precision._replace(**changes))  # type: ignore[arg-type]

    def _noise(self) -> tuple[float, float]:
        """The usual error of a log rate, from two draws; and the share of the pairs in a list."""
        sizes = self.map(lambda batch: batch.lists.sources.size)
        one, other = (self.at(seed=seed).rates(self.kernels, self.theta) for seed in (1, 2))
        misses = (one - other) / np.maximum(one + other, 1e-300)
        return math.sqrt(2 * np.mean(misses**2)), sum(sizes) / self.n_pairs

    def within(self, error: float) -> Pairing:
        """The quickest pairing whose log rates have no more than this usual error."""
        share = self.precision.share
        pilot = self.only(np.arange(0, self.types.size, self.types.size // _PILOT + 1))
        assert isinstance(pilot, TreePairing)
        while True:
            noise, listed = pilot.at(share=share)._noise()
            if listed * _LISTING_COST > 1:
                return Pairing(self.targets, self.types)
            if noise <= error:
                return self.at(share=share)
            # The variance falls about as the share does.
            share *= max(0.8 * (error / noise) ** 2, 0.1)
