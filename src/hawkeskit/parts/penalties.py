"""Penalties on the branching. Each is subtracted from the log-likelihood, so it is in nats."""

from dataclasses import dataclass

from hawkeskit.arrays import checked


@dataclass(frozen=True)
class Penalty:
    strength: float | None = None

    def __post_init__(self) -> None:
        if self.strength is not None:
            object.__setattr__(self, "strength", float(checked("strength", [self.strength]).max()))


@dataclass(frozen=True)
class L1(Penalty):
    """`strength * sum(branching)`, which sets weak links to exactly zero.

    With no strength, a fit chooses it by held-out likelihood.
    """


@dataclass(frozen=True)
class Ridge(Penalty):
    """`strength * sum(branching**2) / 2`, which shrinks every link.

    With no strength, a fit chooses it by held-out likelihood.
    """
