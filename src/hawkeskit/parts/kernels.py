"""Kernels: the density of the delay between an event and one that it triggers."""

import math
from dataclasses import dataclass

from hawkeskit.arrays import positive


@dataclass(frozen=True)
class Exponential:
    """The kernel `decay * exp(-decay * delay)`.

    Parameters
    ----------
    decay
        The rate at which an event's influence fades, per unit of time. A fit holds a decay
        that is given, and learns one that is not.
    """

    decay: float | None = None

    def __post_init__(self) -> None:
        if self.decay is not None:
            object.__setattr__(self, "decay", positive("decay", self.decay))

    @property
    def half_life(self) -> float | None:
        """The time in which an event's influence halves."""
        return None if self.decay is None else math.log(2) / self.decay
