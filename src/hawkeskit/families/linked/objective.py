"""The log-likelihood of a dense model under a link, with its derivatives."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Self

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.loops.linear.sums import Columns, Sums
from hawkeskit.loops.linked.carried import Carried
from hawkeskit.loops.linked.intervals import LinkTask
from hawkeskit.loops.linked.links import Decays
from hawkeskit.loops.linked.mixture import Mixture
from hawkeskit.loops.linked.panels import Accuracy
from hawkeskit.loops.linked.scales import Scales, link_bank
from hawkeskit.optimise.curvature import block_places
from hawkeskit.optimise.objective import Local, Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.jacobian import Jacobian
from hawkeskit.parts.layout import Layout
from hawkeskit.parts.links import Link
from hawkeskit.parts.roughness import Roughness


def lowest_values(rate: float, link: Link, layout: Layout, sharpness: Floats) -> Floats:
    """The most negative entries of a row of theta, far beyond any real effect at this total rate.

    With few events the likelihood can rise for ever as inhibition grows, so there must be one.
    """
    return -100 * max(rate, link.size, sharpness.max()) * layout.row(1.0, 1 / sharpness)


def link_task(
    link: Link,
    scales: Floats,
    theta: Floats,
    targets: Ints,
    decays: Decays | None,
    jacobian: Jacobian,
    accuracy: Accuracy | None = None,
) -> LinkTask:
    """Row b of theta is that of type `targets[b]`. Shared `decays`, if the kernel has those and
    nothing else is learned, take a quicker loop. With an `accuracy`, drives are carried, and there
    is no curvature."""
    n_types, bank = jacobian.n_types, jacobian.bank
    if accuracy is not None:
        carried = Carried(link.code, scales, targets, bank, jacobian.reading(theta), accuracy)
        return LinkTask(carried, bank, n_types)
    if decays is not None:
        bank = link_bank(decays, n_types)
        return LinkTask(Scales(link.code, scales, decays, theta, targets), bank, n_types)
    reading = jacobian.reading(theta, 0, True)
    columns = Columns.every(len(theta), reading.places.size)
    model = Mixture(link.code, scales, targets, bank, jacobian.distinct, reading, columns)
    return LinkTask(model, bank, n_types)


def roughness_of(problem: Problem, kernel: Delay) -> Roughness | None:
    """Of the parts that have any, at their smoothness."""
    levels, terms = problem.schedule.roughness(), kernel.roughness()
    return Roughness(levels, terms) if levels.any() or terms.any() else None


class LinkObjective(Objective):
    """Under a link the parameters are signed, and the engine's sums include the integral."""

    signed = True
    divisible = True
    rows: Ints

    def __init__(
        self, problem: Problem, kernel: Delay, link: Link, targets: range | None = None
    ) -> None:
        super().__init__(problem, kernel, targets)
        self.rows = np.array(self.targets)
        self.lowest = self.lowest - np.inf
        self.link = link
        self._sample = 0
        self._rates = problem.rates[self.rows]
        self._scales = np.full(self.rows.size, link.size)
        self._lead_in = 0.0
        self.corner_widths = np.zeros(self.rows.size)
        self.roughness = roughness_of(problem, kernel) if link.multiplies else None

    @property
    def log_slopes(self) -> Floats:
        return self.link.log_slopes(self._rates)

    @property
    def is_sample(self) -> bool:  # type: ignore[override]
        return 0 < self._sample < self.problem.source.size / 2

    def eased(self, shape_params: Floats, sample: int = 0, floor: float = 0.0) -> Self:
        """For a climb from these shape parameters. With `sample`, about that many events are
        scored, in stretches.

        ReLU's logarithm is softened below `floor` times the least intensity to expect at an
        event, which is about the mean rate over the root of the count. Before a sequence's
        first event the drive is the baseline alone, which gives the likelihood a corner where that
        is zero. Newton's steps jam on it, so it is rounded off over the same width.
        """
        eased, source = copy(self), self.problem.source
        rate = source.size / source.duration
        eased.lowest = lowest_values(rate, self.link, self.layout, self._sharpness(shape_params))
        eased._sample = sample
        if self.link.clips:
            counts = np.maximum(self.counts, 1) * min(sample / max(source.size, 1) or 1.0, 1.0)
            eased._scales = self._rates * np.minimum(floor / np.sqrt(counts), 0.3)
        rounds = self.link.clips and floor > 0 and not sample and self.layout.n_levels == 1
        eased._lead_in = source.lead_in if rounds else 0.0
        eased.corner_widths = eased._scales * (eased._lead_in > 0)
        if self.held is not None:
            eased.corner_widths[~np.isnan(self.held[:, 0])] = 0.0
        return eased

    def _sharpness(self, shape_params: Floats) -> Floats:
        own = self.problem.own_shape_params(shape_params)
        return self.kernel.sharpness(own, self.problem.source.span)

    def slack(self, theta: Floats) -> float:
        """The most that rounding takes off, in the rows that are on their corner."""
        return self._lead_in * self.corner_widths[abs(theta[:, 0]) < self.corner_widths].sum() / 4

    def _round_corners(self, local: Local, theta: Floats) -> None:
        """Put a parabola in the place of max(baseline, 0)."""
        if not self._lead_in:
            return
        levels, widths = theta[local.rows, 0], self.corner_widths[local.rows]
        rows = np.flatnonzero(abs(levels) < widths)
        level, width = levels[rows], widths[rows]
        local.value[rows] -= self._lead_in * (width - abs(level)) ** 2 / (4 * width)
        local.gradient[rows, 0] += self._lead_in * ((level > 0) - (level + width) / (2 * width))
        if local.gram.size:
            local.gram[rows, 0, 0] += self._lead_in / (2 * width)

    def _smooth(self, local: Local, theta: Floats) -> None:
        """Take off the roughness."""
        if self.roughness is None:
            return
        layout, own = self.layout, theta[local.rows]
        units = self.log_slopes[local.rows] ** 2
        pull = self.roughness.pull(layout, own) * units[:, None]
        local.value[:] -= np.einsum("nf,nf->n", own, pull) / 2
        local.gradient[:] -= pull
        if local.gram.size:
            levels, terms = (np.multiply.outer(units, form) for form in self.roughness)
            local.gram[:, layout.levels, layout.levels] += levels
            local.gram[:, *block_places(layout, local.gram)] += terms[:, None]

    def reach(self, theta: Floats, shape_params: Floats) -> Floats:
        units = self.layout.row(1.0, self._sharpness(shape_params))
        return 1 / self.log_slopes[:, None] / units + np.abs(theta) * (not self.link.multiplies)

    def _damp(self, local: Local, theta: Floats, units: Floats) -> None:
        """Where the link is straight nothing curves the likelihood, so limit each step to about
        what would reach the next bend. An entry of 1 moves the drive by its `units`."""
        size, rows = self.layout.size, slice(local.rows.start, local.rows.stop)
        reach = self._rates[rows, None] / units + np.abs(theta[rows])
        diagonal = np.einsum("baa->ba", local.gram[:, :size, :size])
        np.maximum(diagonal, np.abs(local.gradient) / (2 * reach), out=diagonal)

    def only(self, rows: Ints) -> Self:
        part = copy(self)
        for name in ("rows", "counts", "corner_widths", "_rates", "_scales"):
            setattr(part, name, getattr(self, name)[rows])
        part.held = None if self.held is None else self.held[rows]
        return part

    def _sums(
        self,
        theta: Floats,
        shape_params: Floats,
        columns: Columns | None,
        learn: Array | None,
        derivatives: bool,
    ) -> tuple[Iterable[tuple[range, Sums]], Jacobian]:
        source, jacobian = self._at(shape_params, learn)
        decays = None
        if self.kernel.shared_scales and len(jacobian.bank.moments) == 1:
            decays = tuple(np.exp(self.problem.own_shape_params(shape_params)).tolist())
        task = link_task(self.link, self._scales, theta, self.rows, decays, jacobian)
        task = task._replace(derivatives=derivatives, sample=self._sample)
        return source.by_target(self.problem.engine.linked, task).batches, jacobian

    def __call__(
        self, theta: Floats, shape_params: Floats, columns: Columns | None, learn: Array | None
    ) -> Iterator[Local]:
        batches, jacobian = self._sums(theta, shape_params, columns, learn, True)
        units = self.layout.row(1.0, self._sharpness(shape_params))
        mass = np.zeros((sum(jacobian.bank.moments), self.problem.n_types, jacobian.bank.n_rates))
        nothing = mass, np.zeros(self.layout.size)
        for batch, sums in batches:
            with np.errstate(invalid="ignore", over="ignore"):  # at an impossible point
                local = self._local(batch, sums, theta, columns, jacobian, *nothing)
                self._round_corners(local, theta)
                self._smooth(local, theta)
                if not self.wide:
                    self._damp(local, theta, units)
            yield local

    def values(self, theta: Floats, shape_params: Floats) -> Floats:
        """Of each row, with no penalty or roughness."""
        batches, _ = self._sums(theta, shape_params, None, None, False)
        return np.concatenate([sums.logs for _, sums in batches])

    def value(self, theta: Floats, shape_params: Floats) -> float:
        return float(self.values(theta, shape_params).sum())
