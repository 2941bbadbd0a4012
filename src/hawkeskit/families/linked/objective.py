"""The log-likelihood of a dense model under a link, with its derivatives."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Self

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.loops.linear.dense import Columns, Sums
from hawkeskit.loops.linked.intervals import LinkTask, link_bank
from hawkeskit.optimise.objective import Local, Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.links import Link


class LinkObjective(Objective):
    """Under a link the parameters are signed, and the engine's sums include the integral."""

    signed = True
    divisible = True
    rows: Ints

    def __init__(
        self, problem: Problem, kernel: Delay, link: Link, sample: int = 0, floor: float = 0.0
    ) -> None:
        """With `sample`, about that many events are scored, in stretches.

        ReLU's logarithm is softened below `floor` times the least intensity to expect at an
        event, which is about the mean rate over the root of the count. Before a sequence's
        first event the drive is the baseline alone, which gives the likelihood a corner where that
        is zero. Newton's steps jam on it, so it is rounded off over the same width.
        """
        super().__init__(problem, kernel)
        source = problem.source
        counts = np.maximum(self.counts, 1)
        self.rows = np.arange(problem.n_types)
        self.lowest = self.lowest - np.inf
        self._link = link
        self._sample = sample
        self._rates = counts / (source.duration or 1.0)
        self._scales = np.full(counts.size, link.size)
        if link.clips:
            share = min(sample / max(source.size, 1) or 1.0, 1.0)
            self._scales = self._rates * np.minimum(floor / np.sqrt(counts * share), 0.3)
        rounds = link.clips and floor > 0 and not sample and self.layout.n_levels == 1
        self._lead_in = source.lead_in if rounds else 0.0
        self.corner_widths = self._scales * (self._lead_in > 0)
        if self.held is not None:
            self.corner_widths[~np.isnan(self.held[:, 0])] = 0.0

    def slack(self, theta: Floats) -> float:
        """The most that rounding takes off, in the rows that are on their corner."""
        return self._lead_in * self.corner_widths[abs(theta[:, 0]) < self.corner_widths].sum() / 4

    def _round_corners(self, local: Local, theta: Floats) -> None:
        """Put a parabola in the place of max(baseline, 0)."""
        levels, widths = theta[local.rows, 0], self.corner_widths[local.rows]
        rows = np.flatnonzero(abs(levels) < widths)
        level, width = levels[rows], widths[rows]
        local.value[rows] -= self._lead_in * (width - abs(level)) ** 2 / (4 * width)
        local.gradient[rows, 0] += self._lead_in * ((level > 0) - (level + width) / (2 * width))
        local.gram[rows, 0, 0] += self._lead_in / (2 * width)

    def only(self, rows: Ints) -> Self:
        part = copy(self)
        for name in ("rows", "counts", "corner_widths", "_rates", "_scales"):
            setattr(part, name, getattr(self, name)[rows])
        part.held = None if self.held is None else self.held[rows]
        return part

    def _sums(
        self, theta: Floats, shape_params: Floats, derivatives: bool
    ) -> Iterable[tuple[range, Sums]]:
        decays = tuple(np.exp(shape_params).tolist())
        model = self._link.code, self._scales, decays, theta, self.rows
        task = LinkTask(*model, link_bank(decays, self.problem.n_types), derivatives, self._sample)
        return self.problem.source.by_target(self.problem.engine.linked, task).batches

    def __call__(
        self, theta: Floats, shape_params: Floats, columns: Columns | None, learn: Array | None
    ) -> Iterator[Local]:
        _, jacobian = self._at(shape_params, learn)
        size, units = self.layout.size, self.layout.row(1.0, np.exp(shape_params)[:, None])
        nothing = np.zeros((3, self.problem.n_types, shape_params.size)), np.zeros(size)
        for batch, sums in self._sums(theta, shape_params, True):
            with np.errstate(invalid="ignore", over="ignore"):  # at an impossible point
                local = self._local(batch, sums, theta, columns, jacobian, *nothing)
                self._round_corners(local, theta)
                # Where the link is straight nothing curves the likelihood, so limit each step
                # to about what would reach the next bend.
                reach = self._rates[batch, None] / units + np.abs(theta[batch])
                diagonal = np.einsum("baa->ba", local.gram[:, :size, :size])
                np.maximum(diagonal, np.abs(local.gradient) / (2 * reach), out=diagonal)
            yield local

    def values(self, theta: Floats, shape_params: Floats) -> Floats:
        """Of each row."""
        batches = self._sums(theta, shape_params, False)
        return np.concatenate([sums.logs for _, sums in batches])

    def value(self, theta: Floats, shape_params: Floats) -> float:
        return float(self.values(theta, shape_params).sum())
