"""Penalties on a block of the parameters. Each is in nats, and is taken off the log-likelihood."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hawkeskit.arrays import Floats, checked
from hawkeskit.parts.layout import BlockName


@dataclass(frozen=True)
class Penalty:
    """`strength` times the sum of a convex function of each entry of the `block`."""

    feature: ClassVar[str]
    block: ClassVar[BlockName] = "branching"
    # Whether it sets entries to exactly zero, which then do not count as parameters.
    selects: ClassVar[bool] = False
    strength: float | None = None

    def __post_init__(self) -> None:
        if self.strength is not None:
            object.__setattr__(self, "strength", float(checked("strength", [self.strength]).max()))

    def function(self, entries: Floats) -> tuple[Floats, Floats | float, Floats | float]:
        """Its value, slope and curvature at each entry. One that `selects` has a corner at zero,
        and its slope is asked for only above that."""
        raise NotImplementedError

    def strengths(self, events_each: float) -> Floats:
        """A rising series from which to choose, for types of this many events."""
        raise NotImplementedError

    def value(self, entries: Floats) -> Floats:
        """Of each row."""
        return (self.strength or 0.0) * self.function(entries)[0].sum(axis=-1)

    def slopes(self, entries: Floats) -> tuple[Floats | float, Floats | float]:
        """Its gradient and curvature."""
        _, slope, curvature = self.function(entries)
        return (self.strength or 0.0) * slope, (self.strength or 0.0) * curvature


@dataclass(frozen=True)
class L1(Penalty):
    """`strength * sum(abs(branching))`, which sets weak links to exactly zero.

    With no strength, a fit chooses it by held-out likelihood.
    """

    feature = "an L1 penalty"
    selects = True

    def function(self, entries: Floats) -> tuple[Floats, float, float]:
        return np.abs(entries), 1.0, 0.0

    def strengths(self, events_each: float) -> Floats:
        # A link's score has a spread of about the root of its source's count.
        return np.sqrt(events_each) * 2 ** np.arange(-5, 6, 0.5)


@dataclass(frozen=True)
class Ridge(Penalty):
    """`strength * sum(branching**2) / 2`, which shrinks every link.

    With no strength, a fit chooses it by held-out likelihood.
    """

    feature = "a ridge penalty"

    def function(self, entries: Floats) -> tuple[Floats, Floats, float]:
        return entries**2 / 2, entries, 1.0

    def strengths(self, events_each: float) -> Floats:
        # A link's curvature is about its source's count.
        return events_each * 2.0 ** np.arange(-12, 8)
