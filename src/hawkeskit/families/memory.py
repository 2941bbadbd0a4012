"""What a live tracker remembers of the past: a state of fixed size."""

from typing import Any

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.vectors import aligned
from hawkeskit.loops.linear.filters import Filter
from hawkeskit.loops.linear.live import age_each, follow_dense, follow_factors, follow_filter
from hawkeskit.loops.recursion import Bank, bank_of, join
from hawkeskit.parts.process import Process
from hawkeskit.simulation.routes import channels_of


class Memory:
    """It stands in for a `History`. `arrays` is all that changes."""

    arrays: dict[str, Floats]
    _arguments: tuple[Any, ...]
    _follow: Any

    def __init__(self, process: Process, now: float) -> None:
        self.clock = np.array([now])
        self._span = process.delay.tracked_span
        # The time and type of the last event of the two latest instants, if the baseline needs it.
        self.recent = np.empty((0, 2))

    def follow(self, times: Floats, types: Ints, weights: Floats, out: Floats) -> None:
        self._follow(*self._arguments, self.clock, times, types, weights, out)

    def span(self, start: float, end: float) -> float:
        return self._span

    def remember(self, times: Floats, types: Ints) -> None:
        every = np.vstack([self.recent, np.column_stack([times, types])])
        every = every[np.lexsort(every.T[::-1])]
        self.recent = every[np.diff(every[:, 0], append=np.inf) > 0][-2:]

    def last(self) -> tuple[float, int]:
        time, kind = self.recent[-1] if self.recent.size else (-np.inf, 0)
        return float(time), int(kind)

    def possible(self, now: float) -> bool:
        """Whether events up to now could have left these arrays."""
        return bool(0 <= self.arrays["state"].min() <= self.arrays["state"].max() < 1e200)

    def state(self, bank: Bank, start: float, n_types: int) -> Floats:
        raise NotImplementedError


class DenseMemory(Memory):
    def __init__(self, process: Process, now: float) -> None:
        super().__init__(process, now)
        found, count = channels_of(process, self._span), process.n_types
        bank = found.bank()
        sources = np.arange(count)
        readers, self._states = aligned(count + 1, *bank.states().shape), bank.states(2)
        for c, (lane, stages) in enumerate(zip(found.lanes, found.stages, strict=True)):
            lanes = sources * bank.n_rates + lane
            children = found.shares()[found.rows[:, c]] * found.amounts[:, c, None]
            readers[:-1, stages - 1, lanes] += children.T * bank.lanes[0, lanes]
            readers[-1, :stages, lanes] += found.amounts[:, c, None]
        self.arrays = {"state": self._states[:, :, : count * bank.n_rates]}
        self._follow = follow_dense
        self._arguments = (bank.lanes, np.array(bank[1:5]), readers, self._states)

    def state(self, bank: Bank, start: float, n_types: int) -> Floats:
        state = bank.states(1)
        join(bank, self._states.sum(axis=0), start - self.clock, state)
        return bank.by_source(state[0])


class FactorMemory(Memory):
    def __init__(self, process: Process, now: float) -> None:
        super().__init__(process, now)
        (_, u, v, diagonal), self._decays = process.factors(), np.array(process.decays)
        theta = np.dstack(
            [np.broadcast_to(u[:, None], v.shape), v, diagonal, v @ u.sum(axis=0) + diagonal]
        )
        own, states = np.zeros((len(u), 2 + v.shape[1])), np.zeros((2, v.shape[1], u.shape[1] + 1))
        own[:, 0], self.arrays = -1e300, {"own": own, "state": states}
        self._follow = follow_factors
        self._arguments = (self._decays, np.ascontiguousarray(theta), own, states)

    def possible(self, now: float) -> bool:
        times, weights = self.arrays["own"][:, 0], self.arrays["own"][:, 1:]
        return super().possible(now) and bool(
            times.max() <= max(now, -1e300) and weights.min() >= 0
        )

    def state(self, bank: Bank, start: float, n_types: int) -> Floats:
        own = self.arrays["own"]
        delays = np.minimum(start - own[:, :1], 1e3 / self._decays)
        return ((own[:, 2:] + own[:, 1:2]) * np.exp(-self._decays * delays))[None]


class FilterMemory(Memory):
    """Of factors under any kernel."""

    def __init__(self, process: Process, now: float) -> None:
        super().__init__(process, now)
        _, u, v, diagonal = process.factors()
        rates, maps, *_ = process.delay.mixture(self._span)
        offspring = v @ u.sum(axis=0) + diagonal
        shared = Filter.of(rates, maps, np.pad(u, ((0, 0), (0, 1))), np.dstack([v, offspring]))
        self._bank = bank_of(rates, 1, (maps.shape[2],))
        self._own, self._lasts = self._bank.states(len(u)), np.tile([-1e300, 0.0], (len(u), 1))
        states = shared.bank.states(2)
        self.arrays = {"state": states, "own": self._own[:, :, : rates.size], "lasts": self._lasts}
        self._follow = follow_filter
        self._arguments = shared, states, self._bank, diagonal, self._own, self._lasts

    def possible(self, now: float) -> bool:
        times, weights = self._lasts.T
        least = min(weights.min(), self._own.min())
        return super().possible(now) and bool(times.max() <= max(now, -1e300) and least >= 0)

    def state(self, bank: Bank, start: float, n_types: int) -> Floats:
        own = self._own.copy()
        own[:, 0] += self._lasts[:, 1:]
        age_each(self._bank, own, start - self._lasts[:, 0])
        return own[:, :, : bank.n_rates].swapaxes(0, 1)
