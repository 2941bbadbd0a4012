"""The log-likelihood of a dense model, with its derivatives, from an engine's sums."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.engines.dense import Columns, Sums, dense_sums
from hawkeskit.engines.gaps import GapEngine
from hawkeskit.engines.scan import exposure
from hawkeskit.engines.stream import stream_of, total_weights
from hawkeskit.parts.links import Link, ReLU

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
    # The least value of each entry of a row of theta.
    lowest: Floats

    def __call__(
        self, theta: Floats, log_decay: float, columns: Columns | None, learn_decay: bool
    ) -> Iterator[Local]: ...


class LinearObjective:
    signed = False

    def __init__(self, events: Events, engine: DenseEngine | None = None) -> None:
        self.events, self.lowest = events, np.zeros(events.n_types + 1)
        self._stream = stream_of(events)
        self._totals = total_weights(events)
        self._engine = engine or (lambda *arguments: dense_sums(self._stream, *arguments))

    def __call__(
        self, theta: Floats, log_decay: float, columns: Columns | None, learn_decay: bool
    ) -> Iterator[Local]:
        decay = float(np.exp(log_decay))
        mass = exposure(self._stream, decay, self._totals)
        cost = np.concatenate([[self.events.duration], mass[0]])
        for batch, sums in self._engine(theta, decay, columns, learn_decay):
            yield _chain(batch, sums, theta, columns, learn_decay, cost, mass)


class LinkObjective:
    """Under a link the parameters are signed, and the engine's sums include the integral."""

    signed = True

    def __init__(
        self, events: Events, link: Link, lowest: Floats, sample: int = 0, floor: float = 0.0
    ) -> None:
        """With `sample`, about that many events are scored.

        ReLU's logarithm is softened below `floor` times the least intensity to expect at an
        event, which is about the mean rate over the root of the count.
        """
        self.events, self.lowest, counts = events, lowest, np.maximum(events.counts, 1)
        scales = np.full(events.n_types, link.size)
        if isinstance(link, ReLU):
            share = min(sample / len(events) or 1.0, 1.0)
            scales = counts / events.duration * np.minimum(floor / np.sqrt(counts * share), 0.3)
        self._engine = GapEngine(stream_of(events), link.code, scales, sample)

    def __call__(
        self, theta: Floats, log_decay: float, columns: Columns | None, learn_decay: bool
    ) -> Iterator[Local]:
        decay, size = float(np.exp(log_decay)), theta.shape[1]
        rates = np.maximum(self.events.counts, 1) / self.events.duration
        units = np.append(1.0, np.full(size - 1, decay))
        for batch, sums in self._engine(theta, decay, True):
            # Where the link is straight nothing curves the likelihood, so limit each step
            # to about what would reach the next bend.
            reach = rates[batch, None] / units + np.abs(theta[batch])
            diagonal = np.einsum("baa->ba", sums.gram[:, :size, :size])
            with np.errstate(invalid="ignore", over="ignore"):  # at an impossible point
                np.maximum(diagonal, np.abs(sums.level) / (2 * reach), out=diagonal)
                nothing = np.zeros(size), np.zeros((3, 1))
                local = _chain(batch, sums, theta, columns, learn_decay, *nothing)
            yield local


def _chain(
    batch: range,
    sums: Sums,
    theta: Floats,
    columns: Columns | None,
    learn_decay: bool,
    cost: Floats,
    mass: Floats,
) -> Local:
    """From the state's moments to derivatives in log(decay). `mass` is as `exposure` gives it."""
    rows = slice(batch.start, batch.stop)
    value = sums.logs - (theta[rows] * cost).sum(axis=1)
    slope = np.zeros((len(batch), int(learn_decay)))
    coupling = np.zeros((len(batch), int(learn_decay), sums.gram.shape[1]))
    if learn_decay:
        branching, level = theta[rows, 1:], sums.level[:, 1:]
        cross = np.zeros_like(sums.level)
        cross[:, 1:] = level - sums.delay - mass[1]
        slope[:, 0] = (branching * cross[:, 1:]).sum(axis=1)
    if learn_decay and columns is not None:
        bend = sums.bend + (branching * (level - 3 * sums.delay - mass[2])).sum(axis=1)
        for b, width in enumerate(columns.width[rows]):
            coupling[b, 0] = sums.gram[b, width]
            coupling[b, 0, :width] -= cross[b, columns.chosen[batch[b], :width]]
            coupling[b, 0, width] -= bend[b]
    return Local(batch, value, sums.level - cost, slope, sums.gram, coupling, cost)


def first_order(objective: Objective, theta: Floats, log_decay: float, learn_decay: bool) -> Local:
    """Value and gradient for all targets together."""
    parts = list(objective(theta, log_decay, None, learn_decay))
    joined = (np.concatenate([part[k] for part in parts]) for k in range(1, len(Local._fields) - 1))
    return Local(range(len(theta)), *joined, parts[0].cost)  # type: ignore[call-arg]
