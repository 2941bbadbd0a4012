"""What every method of simulation is asked for, and what it gives back."""

from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints, frozen
from hawkeskit.errors import ExplosionError
from hawkeskit.loops.recursion import Bank, summarise
from hawkeskit.loops.stream import Stream
from hawkeskit.loops.timeline import Timeline
from hawkeskit.memory import memory_bytes
from hawkeskit.parts.marks.distributions import Distribution
from hawkeskit.parts.marks.rules import Marks
from hawkeskit.parts.process import Process
from hawkeskit.simulation.places import Placer

# Several paths take twice this, with their own column and their counts.
_BYTES_PER_EVENT = 64
_CANDIDATES_AN_EVENT = 1000


class Past(Protocol):
    """What came before a simulation: its events, or only the state that they left."""

    def span(self, start: float, end: float) -> float:
        """The longest delay that matters."""

    def state(self, bank: Bank, start: float, n_types: int) -> Floats:
        """The state just after the start, shape (rows, sources, rates)."""

    def last(self) -> tuple[float, int]:
        """The time and type of the last event, for a baseline that follows it."""


def whole_state(past: Past, bank: Bank, start: float, n_types: int) -> Floats:
    """In the bank's own shape."""
    state, own = bank.states(), past.state(bank, start, n_types)
    state[:, : own[0].size] = own.reshape(len(own), -1)
    return state


class History(NamedTuple):
    """Events up to and including the start, in time order."""

    times: Floats
    types: Ints
    weights: Floats

    def span(self, start: float, end: float) -> float:
        return end - float(self.times.min(initial=start))

    def state(self, bank: Bank, start: float, n_types: int) -> Floats:
        state = bank.states()
        count = self.times.size
        if count:
            window = np.array([0, count]), np.array([start]), np.array([start]), np.zeros(1, int)
            stream = Stream(*map(frozen, (*self, np.empty(0), *window)))
            summarise(stream, bank, state, 0, count, start, bank.reach)
        return bank.by_source(state)

    def last(self) -> tuple[float, int]:
        return (float(self.times[-1]), int(self.types[-1])) if self.times.size else (-np.inf, 0)


class Budget:
    """How many events a simulation may make.

    By default, as many as fit in memory if the model is sure to be stable, and otherwise
    `quick`, which the method makes in about a second. `advice` ends a refusal.
    """

    def __init__(
        self, max_events: int | None, quick: int, process: Process, paths: int, advice: str
    ) -> None:
        self._given = max_events
        self._process = process
        self._advice = advice
        self._bytes_each = _BYTES_PER_EVENT * (2 if paths > 1 else 1)
        self.limit = max_events or quick

    @cached_property
    def most(self) -> int:
        """No count above this is allowed."""
        roomy = self._given is None and self._process.surely_stable
        return max(memory_bytes() // self._bytes_each, self.limit) if roomy else self.limit

    def require(self, count: float) -> None:
        """Raise unless this many events are allowed. Infinity stands for a runaway intensity."""
        if count <= self.limit:
            return
        radius, stable = self._process.spectral_radius, self._process.surely_stable
        self.limit = self.most
        if count <= self.limit:
            return
        if stable:
            cause = f"The window holds too many events, at spectral radius {radius:.4g}."
        elif radius >= 1:
            cause = f"The model is explosive: its spectral radius is {radius:.4g}, not below 1."
        elif self._process.linear:
            cause = f"The kernel's tail triggers more than spectral radius {radius:.4g} counts."
        else:
            cause = f"The link is steep enough to explode at spectral radius {radius:.4g}."
        if count == float("inf"):
            raise ExplosionError(f"{cause} The intensity runs away. Lower the excitation.")
        raise ExplosionError(f"{cause} The simulation passes {self.limit:,} events. {self._advice}")

    def require_candidates(self, count: float) -> None:
        """Those that thinning refuses take time too."""
        self.require(count / _CANDIDATES_AN_EVENT)

    def expect(self, count: float) -> None:
        """Raise early if about this many events are on their way, and are far too many."""
        if count <= 2 * self.limit:
            return
        if self._process.surely_stable:
            self.require(count / 2)
        elif self._given is None:  # such a model's burst may yet die down
            self.require(count / 10)


class Request(NamedTuple):
    start: float
    end: float
    paths: int
    seed: int
    # A `History`, or for family trees any `Past`.
    history: Any
    budget: Budget
    parents: bool
    timeline: Timeline
    marks: tuple[Marks, Distribution] | None
    weights: Distribution | None
    # Times at which no event can come, in pairs.
    gaps: Floats
    # When a hidden gain is drawn afresh.
    renewals: Floats
    # If not 0, family trees stop growing once a path has had this many children.
    cap: int
    # For family trees that have places.
    placer: Placer | None = None

    def draw_weights(self, rng: np.random.Generator, types: Ints) -> Floats:
        """Rows of these events' marks, their own weights, and what each then weighs in all."""
        drawn = np.ones((3, types.size))
        if self.marks:
            rule, distribution = self.marks
            drawn[0] = distribution.quantiles(rng.random(types.size), types)
            drawn[2] = rule.weights(drawn[0], types)
        if self.weights:
            drawn[1] = self.weights.quantiles(rng.random(types.size), types)
            drawn[2] *= drawn[1]
        return drawn


class Draws(NamedTuple):
    """Simulated events in order of path and time, with the number in each path.

    `parents` holds an index into these events, -1 for the background and -2 for the history.
    """

    times: Floats
    types: Ints
    sizes: Ints
    parents: Ints | None = None
    marks: Floats | None = None
    weights: Floats | None = None
    places: Floats | None = None

    def only(self, kept: Array) -> Draws:
        """A parent that is left out counts as history."""
        before = np.append(0, np.cumsum(kept))
        sizes = np.diff(before[np.append(0, np.cumsum(self.sizes))])
        parents = None if self.parents is None else self.parents[kept]
        if parents is not None:
            own = np.maximum(parents, 0)
            parents = np.where(parents < 0, parents, np.where(kept[own], before[own], -2))
        rest = (None if part is None else part[kept] for part in self[4:])
        return Draws(self.times[kept], self.types[kept], sizes, parents, *rest)

    def repeated(self, sizes: Ints) -> Draws:
        """Each event as a batch of this size, with no parents."""
        before = np.append(0, np.cumsum(sizes))
        paths = np.diff(before[np.append(0, np.cumsum(self.sizes))])
        rows = np.repeat(np.arange(sizes.size), sizes)
        rest = (None if part is None else part[rows] for part in self[4:])
        return Draws(self.times[rows], self.types[rows], paths, None, *rest)

    @staticmethod
    def joined(parts: list[Draws]) -> Draws:
        """The paths of them all. Of parents, only those below 0 keep their meaning."""
        columns = zip(*parts, strict=True)
        return Draws._make(None if own[0] is None else np.concatenate(own) for own in columns)
