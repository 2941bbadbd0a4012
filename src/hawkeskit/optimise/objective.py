"""The log-likelihood of a dense model, with its derivatives, from an engine's sums."""

from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.loops.linear.dense import EVERY_EVENT, NEGLIGIBLE
from hawkeskit.loops.linear.sums import Columns, Sums
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.kernels.jacobian import Jacobian
from hawkeskit.parts.penalties import Penalty
from hawkeskit.sources.source import Source

_FEW_SOURCES, _FEW_ENTRIES = 30, 400


class Local(NamedTuple):
    """The log-likelihood of a batch of theta's rows, to second order around a point.

    `slope` is the gradient in the shape parameters that are learned. Minus the Hessian is `gram`,
    an upper triangle over the baseline, the chosen branchings and the shape parameters, less the
    intensity's own second derivatives: `cross` in a shape parameter and a branching, and `bend` in
    two shape parameters. `cost` is the part of the gradient that comes from the integral, with its
    sign turned.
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
    """A linear model's, which splits by target once the shape parameters are known.

    Theta has a row for each of the `targets`. With `sample`, about that many events are scored,
    each standing for those left out.
    """

    signed = False
    # Whether a pass over some of the rows costs only their share, through `only`.
    divisible = False
    # Whether its curvature is too dear or too rough for Newton's method, and never changes.
    wide = has_steady_curvature = False
    is_sample = False
    # Of a row's value, for each of its events.
    error = 1e-14
    negligible = NEGLIGIBLE

    def __init__(
        self, problem: Problem, kernel: Delay, targets: range | None = None, sample: int = 0
    ) -> None:
        self.problem = problem
        self.kernel = kernel
        self.layout = problem.layout.with_terms(kernel.n_terms)
        self.targets = targets or range(problem.n_types)
        self.rows: slice | Ints = slice(self.targets.start, self.targets.stop)
        self.counts = problem.source.counts[self.rows]
        held = problem.held(kernel.n_terms)
        self.held = None if held is None else held[self.rows]
        # The least value of each entry of a row of theta.
        self.lowest = np.zeros(self.layout.size)
        # The latest of `_at`, by its arguments, as most passes leave the shape parameters alone.
        self._latest: dict[Any, Jacobian] = {}
        self._shares = EVERY_EVENT
        if sample:
            wanted = np.maximum(self.counts * sample / problem.source.size, 30 * self.layout.size)
            self._shares = np.minimum(wanted / np.maximum(self.counts, 1), 1.0)

    def only(self, rows: Ints) -> Self:
        """For these of theta's rows."""
        return _SomeRows(self, rows)  # type: ignore[return-value]

    def roughly(self) -> Self:
        """With quicker passes, if a greater `error` allows any."""
        return self

    @property
    def target_list(self) -> Ints:
        """Of theta's rows."""
        return np.arange(self.problem.n_types)[self.rows]

    @property
    def affords_whole_curvature(self) -> bool:
        """For each pass of a first-order climb, as opposed to that within each source."""
        return self.layout.n_types <= _FEW_SOURCES and self.layout.places.size <= _FEW_ENTRIES

    def reach(self, theta: Floats, shape_params: Floats) -> Floats:
        """How far each entry may move before the slope in it has changed much."""
        rates = self.problem.rates[self.rows, None]
        return np.abs(theta) + np.where(self.layout.terms < 0, rates, 1.0)

    def of_some(self, chosen: Array, held: Floats) -> Objective:
        """With these known values, and no time spent on the events of rows that are not chosen."""
        part = copy(self)
        part.held = held
        part._shares = EVERY_EVENT if chosen.all() else chosen.astype(np.float64)
        return part

    def _at(self, shape_params: Floats, learn: Array | None) -> tuple[Source, Jacobian]:
        problem = self.problem
        own = problem.own_shape_params(shape_params)
        free = None if learn is None else learn[: own.size].nonzero()[0]
        sensitive = learn is not None and bool(learn[own.size :].any())
        source, variances = problem.weighed(shape_params, sensitive)
        key = shape_params.tobytes(), None if learn is None else learn.tobytes()
        if key not in self._latest:
            self._latest.clear()
            moves = free is not None and free.size > 0
            expansion = self.kernel.expand(own, problem.source.span, moves)
            self._latest[key] = Jacobian(
                expansion, problem.n_types, free, variances, problem.n_mark_params > 1
            )
        return source, self._latest[key]

    def __call__(
        self, theta: Floats, shape_params: Floats, columns: Columns | None, learn: Array | None
    ) -> Iterator[Local]:
        """Without `columns` there is no curvature. `learn` marks the shape parameters to
        differentiate in."""
        source, jacobian = self._at(shape_params, learn)
        task = jacobian.task(theta, self.targets.start, columns)
        task = task._replace(shares=self._shares, negligible=self.negligible)
        batches, mass = source.by_target(self.problem.engine.dense, task)
        cost = np.concatenate([source.costs, jacobian.costs(mass)])
        for batch, sums in batches:
            for part in sums if self._shares.size else ():
                part.T[:] /= np.maximum(self._shares[batch.start : batch.stop], 1e-300)
            yield self._local(batch, sums, theta, columns, jacobian, mass, cost)

    def _local(
        self,
        batch: range,
        sums: Sums,
        theta: Floats,
        columns: Columns | None,
        jacobian: Jacobian,
        mass: Floats,
        cost: Floats,
    ) -> Local:
        rows = slice(batch.start, batch.stop)
        own = theta[rows]
        gradient, slope, cross, bend = jacobian.slopes(sums.level, mass, own)
        value = sums.logs - np.einsum("bf,f->b", own, cost)
        gradient = np.concatenate([sums.base - cost[self.layout.levels], gradient], axis=1)
        local = Local(batch, value, gradient, slope, sums.gram, cross, bend, cost)
        if self.problem.penalty is None:
            return local
        return self._penalised(local, self.problem.penalty, own, columns and columns.rows(rows))

    def _penalised(
        self, local: Local, penalty: Penalty, theta: Floats, columns: Columns | None
    ) -> Local:
        layout, block = self.layout, self.layout.block(penalty.block)
        slope, curvature = penalty.slopes(theta[:, block])
        local.gradient[:, block] -= slope
        # What each unit pays from zero on is a cost, as the integral's is.
        cost, gram = local.cost.copy(), local.gram
        cost[block] += penalty.slopes(np.zeros(cost[block].size))[0]
        if columns and np.any(curvature):
            bends, gram = np.zeros(theta.shape), np.array(gram)  # a device's cannot be written to
            bends[:, block] = curvature
            for own, bend, chosen, width in zip(gram, bends, *columns[:2], strict=True):
                added = np.append(bend[layout.levels], bend[layout.branching][chosen[:width]])
                np.einsum("aa->a", own)[: added.size] += added
        return local._replace(value=local.value - self.problem.paid(theta), gram=gram, cost=cost)

    def first_order(self, theta: Floats, shape_params: Floats, learn: Array | None = None) -> Local:
        """Value and gradient for all rows together."""
        _, *fields, costs = zip(*self(theta, shape_params, None, learn), strict=True)
        return Local(range(len(theta)), *map(np.concatenate, fields), costs[0])  # type: ignore[call-arg]

    def value(self, theta: Floats, shape_params: Floats) -> float:
        """With no penalty."""
        source, jacobian = self._at(shape_params, None)
        task = jacobian.task(theta, self.targets.start, None)._replace(gradient=False)
        batches, mass = source.by_target(self.problem.engine.dense, task)
        cost = np.concatenate([source.costs, jacobian.costs(mass)])
        logs = sum(sums.logs.sum() for _, sums in batches)
        return float(logs - np.einsum("bf,f", theta, cost).sum())

    def feasible(self, theta: Floats) -> Floats:
        """A start with the known values in place, at which every event has a cause if any can."""
        if self.held is None:
            return theta
        faint = 1e-3 * self.problem.diffuse(self.kernel.n_terms)[self.rows]
        known = ~np.isnan(self.held)
        moved = (known & (theta != self.held)).any(axis=1, keepdims=True)
        # A free background is cause enough, and keeps a row narrow.
        moved &= self.signed | known[:, self.layout.levels].any(axis=1, keepdims=True)
        return np.where(known, self.held, theta + faint * moved + self._orphans(theta))

    def _orphans(self, theta: Floats) -> Floats:
        """The background for the events that lose their cause where a branching is held lower."""
        assert self.held is not None
        problem, added = self.problem, np.zeros(theta.shape)
        if not self.signed:
            lost = self.layout.by_term(np.fmax(theta - self.held, 0.0)).sum(axis=0)
            rates = lost @ problem.source.total_weights / problem.source.duration
            added[:, self.layout.levels] = problem.schedule.flat(rates) * (problem.source.costs > 0)
        return added


class _SomeRows(Objective):
    """The events of the other rows are passed over."""

    def __init__(self, whole: Objective, rows: Ints) -> None:
        vars(self).update(vars(whole))
        self._whole = whole
        self._chosen = rows
        self.rows = whole.target_list[rows]
        self.counts = whole.counts[rows]
        self.held = None if whole.held is None else whole.held[rows]

    def only(self, rows: Ints) -> Self:
        return type(self)(self._whole, self._chosen[rows])

    def __call__(
        self, theta: Floats, shape_params: Floats, columns: Columns | None, learn: Array | None
    ) -> Iterator[Local]:
        chosen = np.zeros(len(self.targets), bool)
        every = np.zeros((chosen.size, theta.shape[1]))
        chosen[self._chosen], every[self._chosen] = True, theta
        columns = columns and Columns.every(len(every), self.layout.places.size, columns.terms)
        done = 0
        some = self._whole.of_some(chosen, every)
        for rows, *fields, cost in some(every, shape_params, columns, learn):
            own = [part[chosen[rows.start : rows.stop]] for part in fields]
            yield Local(range(done, done + len(own[0])), *own, cost)  # type: ignore[call-arg]
            done += len(own[0])
