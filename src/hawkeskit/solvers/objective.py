"""The log-likelihood of a dense linear model, with its derivatives, from an engine's sums."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.engines.dense import Columns, Sums, dense_sums
from hawkeskit.engines.scan import exposure
from hawkeskit.engines.stream import stream_of, total_weights

DenseEngine = Callable[[Floats, float, Columns | None, bool], Iterator[tuple[range, Sums]]]


class Local(NamedTuple):
    """The log-likelihood of a batch of targets, to second order around a point.

    `curvature[b]` is the lower triangle of minus the Hessian over the chosen columns. `slope`
    is the gradient in the kernel's free parameters, and `coupling[b]` their rows of minus the
    Hessian: against the chosen columns, then against each other. `cost` is the part of the
    gradient that comes from the integral, with its sign turned.
    """

    targets: range
    value: Floats
    gradient: Floats
    slope: Floats
    curvature: Floats
    coupling: Floats
    cost: Floats


class Objective(Protocol):
    """A log-likelihood that splits by target once the log of the decay is known.

    Without `columns` it gives no curvature.
    """

    events: Events
    signed: bool

    def __call__(
        self, theta: Floats, log_decay: float, columns: Columns | None, learn_decay: bool
    ) -> Iterator[Local]: ...


class LinearObjective:
    signed = False

    def __init__(self, events: Events, engine: DenseEngine | None = None) -> None:
        self.events = events
        self._stream = stream_of(events)
        self._totals = total_weights(events)
        self._engine = engine or (lambda *arguments: dense_sums(self._stream, *arguments))

    def __call__(
        self, theta: Floats, log_decay: float, columns: Columns | None, learn_decay: bool
    ) -> Iterator[Local]:
        decay = float(np.exp(log_decay))
        mass, mass_slope, mass_bend = exposure(self._stream, decay, self._totals)
        cost = np.concatenate([[self.events.duration], mass])
        for batch, sums in self._engine(theta, decay, columns, learn_decay):
            rows = slice(batch.start, batch.stop)
            value = sums.logs - (theta[rows] * cost).sum(axis=1)
            slope = np.zeros((len(batch), int(learn_decay)))
            coupling = np.zeros((len(batch), int(learn_decay), sums.gram.shape[1]))
            if learn_decay:
                branching, level = theta[rows, 1:], sums.level[:, 1:]
                cross = np.zeros_like(sums.level)
                cross[:, 1:] = level - sums.delay - mass_slope
                slope[:, 0] = (branching * cross[:, 1:]).sum(axis=1)
            if learn_decay and columns is not None:
                bend = sums.bend + (branching * (level - 3 * sums.delay - mass_bend)).sum(axis=1)
                for b, width in enumerate(columns.width[rows]):
                    coupling[b, 0] = sums.gram[b, width]
                    coupling[b, 0, :width] -= cross[b, columns.chosen[batch[b], :width]]
                    coupling[b, 0, width] -= bend[b]
            yield Local(batch, value, sums.level - cost, slope, sums.gram, coupling, cost)


def first_order(objective: Objective, theta: Floats, log_decay: float, learn_decay: bool) -> Local:
    """Value and gradient for all targets together."""
    parts = list(objective(theta, log_decay, None, learn_decay))
    joined = (np.concatenate([part[k] for part in parts]) for k in range(1, len(Local._fields) - 1))
    return Local(range(len(theta)), *joined, parts[0].cost)  # type: ignore[call-arg]
