"""The log-likelihood of a dense model, with its derivatives, from an engine's sums."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.engines.dense import EVERY_EVENT, Columns, Sums
from hawkeskit.engines.gaps import GapEngine
from hawkeskit.engines.stream import lead_in
from hawkeskit.parts.chain import Chain
from hawkeskit.parts.kernels import Delay
from hawkeskit.parts.links import Link, ReLU
from hawkeskit.solvers.problem import Problem


class Local(NamedTuple):
    """The log-likelihood of a batch of theta's rows, to second order around a point.

    `slope` is the gradient in the dials that are learned. Minus the Hessian is `gram`, an upper
    triangle over the baseline, the chosen branchings and the dials, less the intensity's own
    second derivatives: `cross` in a dial and a branching, and `bend` in two dials. `cost` is the
    part of the gradient that comes from the integral, with its sign turned.
    """

    rows: range
    value: Floats
    gradient: Floats
    slope: Floats
    gram: Floats
    cross: Floats
    bend: Floats
    cost: Floats


class Objective:
    """A linear model's, which splits by target once the dials are known.

    Theta has a row for each of the `targets`. With `sample`, about that many events are scored,
    each standing for those left out.
    """

    signed = False

    def __init__(
        self, problem: Problem, kernel: Delay, targets: range | None = None, sample: int = 0
    ) -> None:
        self.problem, self.kernel = problem, kernel
        self.targets = targets or range(problem.n_types)
        self.rows: slice | Ints = slice(self.targets.start, self.targets.stop)
        self.counts, held = problem.passes.counts[self.rows], problem.held(kernel.n_terms)
        self.held = None if held is None else held[self.rows]
        # The least value of each entry of a row of theta.
        self.lowest = np.zeros(problem.columns + kernel.n_terms * problem.n_types)
        self._shares = EVERY_EVENT
        if sample:
            wanted = np.maximum(self.counts * sample / problem.passes.size, 30 * self.lowest.size)
            self._shares = np.minimum(wanted / np.maximum(self.counts, 1), 1.0)

    def of_some(self, chosen: Array, held: Floats) -> "Objective":
        """With these known values, and no time spent on the events of rows that are not chosen."""
        part = copy(self)
        part.held = held
        part._shares = EVERY_EVENT if chosen.all() else chosen.astype(np.float64)
        return part

    def chain(self, dials: Floats, learn: Array | None) -> Chain:
        problem, own = self.problem, self.problem.own_dials(dials)
        free = None if learn is None else learn[: own.size].nonzero()[0]
        moving = free is not None and free.size > 0
        variances = problem.weigh(dials, learn is not None and bool(learn[own.size :].any()))
        expansion = self.kernel.expand(own, problem.passes.span, moving)
        return Chain(expansion, problem.n_types, free, variances)

    def __call__(
        self, theta: Floats, dials: Floats, columns: Columns | None, learn: Array | None
    ) -> Iterator[Local]:
        """Without `columns` there is no curvature. `learn` marks the dials to differentiate in."""
        chain, passes, shares = self.chain(dials, learn), self.problem.passes, self._shares
        reading = chain.reading(theta, self.targets.start, columns is not None)
        batches = passes.dense(chain.bank, reading, columns, True, shares)
        mass = passes.exposure(chain.bank)
        cost = np.concatenate([passes.costs, chain.costs(mass)])
        for batch, sums in batches:
            for part in sums if shares.size else ():
                part.T[:] /= np.maximum(shares[batch.start : batch.stop], 1e-300)
            yield self._local(batch, sums, theta, columns, chain, mass, cost)

    def _local(
        self,
        batch: range,
        sums: Sums,
        theta: Floats,
        columns: Columns | None,
        chain: Chain,
        mass: Floats,
        cost: Floats,
    ) -> Local:
        problem, rows = self.problem, slice(batch.start, batch.stop)
        own, corner = theta[rows], problem.columns
        gradient, slope, cross, bend = chain.slopes(sums.level, mass, own)
        if problem.l1:
            cost = cost + problem.l1 * (np.arange(cost.size) >= corner)
            gradient = gradient - problem.l1
        value = sums.logs - np.einsum("bf,f->b", own, cost)
        if problem.ridge:
            value -= problem.ridge / 2 * (own[:, corner:] ** 2).sum(axis=1)
            gradient -= problem.ridge * own[:, corner:]
            sums = sums._replace(gram=np.array(sums.gram))  # a device's cannot be written to
            for gram, width in zip(sums.gram, columns.width[rows] if columns else (), strict=False):
                np.einsum("aa->a", gram)[corner : corner + width] += problem.ridge
        gradient = np.concatenate([sums.base - cost[:corner], gradient], axis=1)
        return Local(batch, value, gradient, slope, sums.gram, cross, bend, cost)

    def first_order(self, theta: Floats, dials: Floats, learn: Array | None = None) -> Local:
        """Value and gradient for all rows together."""
        _, *fields, costs = zip(*self(theta, dials, None, learn), strict=True)
        return Local(range(len(theta)), *map(np.concatenate, fields), costs[0])  # type: ignore[call-arg]

    def value(self, theta: Floats, dials: Floats) -> float:
        """With no penalty."""
        chain, passes = self.chain(dials, None), self.problem.passes
        batches = passes.dense(chain.bank, chain.reading(theta, self.targets.start), None, False)
        cost = np.concatenate([passes.costs, chain.costs(passes.exposure(chain.bank))])
        return float(
            sum(sums.logs.sum() for _, sums in batches) - np.einsum("bf,f", theta, cost).sum()
        )

    def feasible(self, theta: Floats) -> Floats:
        """A start with the known values in place, at which every event has a cause if any can."""
        if self.held is None:
            return theta
        faint = 1e-3 * self.problem.diffuse(self.kernel.n_terms)[self.rows]
        known = ~np.isnan(self.held)
        moved = (known & (theta != self.held)).any(axis=1, keepdims=True)
        return np.where(known, self.held, theta + faint * moved)


class LinkObjective(Objective):
    """Under a link the parameters are signed, and the engine's sums include the integral."""

    signed = True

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
        passes, counts = problem.passes, np.maximum(self.counts, 1)
        self.lowest, self._rates = self.lowest - np.inf, counts / (passes.duration or 1.0)
        scales = np.full(counts.size, link.size)
        if isinstance(link, ReLU):
            share = min(sample / max(passes.size, 1) or 1.0, 1.0)
            scales = self._rates * np.minimum(floor / np.sqrt(counts * share), 0.3)
        self._engine = GapEngine(passes.stream, passes.timeline, link.code, scales, sample)
        rounds = isinstance(link, ReLU) and floor > 0 and not sample and problem.columns == 1
        self._lead_in = lead_in(passes.stream) if rounds else 0.0
        self.corner_widths = scales * (self._lead_in > 0)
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

    def only(self, rows: Ints) -> "LinkObjective":
        """For these of theta's rows, at their share of the cost."""
        part = copy(self)
        part.rows = np.arange(self.problem.n_types)[self.rows][rows]
        part._engine = self._engine.only(rows)
        part.counts, part._rates = self.counts[rows], self._rates[rows]
        part.corner_widths = self.corner_widths[rows]
        part.held = None if self.held is None else self.held[rows]
        return part

    def __call__(
        self, theta: Floats, dials: Floats, columns: Columns | None, learn: Array | None
    ) -> Iterator[Local]:
        chain, decays, size = self.chain(dials, learn), np.exp(dials), theta.shape[1]
        n_types = self.problem.n_types
        units = np.append(np.ones(self.problem.columns), np.repeat(decays, n_types))
        nothing = np.zeros((3, n_types, decays.size)), np.zeros(size)
        for batch, sums in self._engine(theta, tuple(decays.tolist()), True):
            with np.errstate(invalid="ignore", over="ignore"):  # at an impossible point
                local = self._local(batch, sums, theta, columns, chain, *nothing)
                self._round_corners(local, theta)
                # Where the link is straight nothing curves the likelihood, so limit each step
                # to about what would reach the next bend.
                reach = self._rates[batch, None] / units + np.abs(theta[batch])
                diagonal = np.einsum("baa->ba", sums.gram[:, :size, :size])
                np.maximum(diagonal, np.abs(local.gradient) / (2 * reach), out=diagonal)
            yield local

    def values(self, theta: Floats, dials: Floats) -> Floats:
        """Of each row."""
        batches = self._engine(theta, tuple(np.exp(dials).tolist()), False)
        return np.concatenate([sums.logs for _, sums in batches])

    def value(self, theta: Floats, dials: Floats) -> float:
        return float(self.values(theta, dials).sum())
