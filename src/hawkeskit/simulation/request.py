"""What every method of simulation is asked for, and what it gives back."""

from collections.abc import Callable
from typing import NamedTuple

from hawkeskit.arrays import Floats, Ints
from hawkeskit.errors import ExplosionError
from hawkeskit.work import memory_bytes

_UNSTABLE_BUDGET = 10_000_000
_BYTES_PER_EVENT = 64


class History(NamedTuple):
    """Events up to and including the start, in time order."""

    times: Floats
    types: Ints
    weights: Floats


class Budget:
    """How many events a simulation may make.

    By default, as many as fit in memory if the model is stable, and few enough to fail
    quickly if it is not.
    """

    def __init__(self, max_events: int | None, radius: Callable[[], float]) -> None:
        self._given, self._radius = max_events, radius
        self.limit = max_events or _UNSTABLE_BUDGET

    def require(self, count: float) -> None:
        """Raise unless this many events are allowed."""
        if count <= self.limit:
            return
        radius = self._radius()
        if self._given is None and radius < 1:
            self.limit = memory_bytes() // _BYTES_PER_EVENT
            if count <= self.limit:
                return
        if radius >= 1:
            cause = f"The model is explosive: its spectral radius is {radius:.4g}, not below 1."
            remedy = "Lower the branching, shorten the window, or raise max_events."
        else:
            cause = f"The window holds too many events, at spectral radius {radius:.4g}."
            remedy = "Shorten the window or raise max_events."
        raise ExplosionError(f"{cause} The simulation passes {self.limit:,} events. {remedy}")


class Request(NamedTuple):
    start: float
    end: float
    paths: int
    history: History
    budget: Budget
    parents: bool


class Draws(NamedTuple):
    """Simulated events, in any order. `paths` is None for one path.

    `parents` holds an index into these events, -1 for the background and -2 for the history.
    """

    times: Floats
    types: Ints
    paths: Ints | None
    parents: Ints | None = None
