"""Penalties on a block of the parameters. Each is in nats, and is taken off the log-likelihood."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints, checked
from hawkeskit.parts.layout import BlockName


@dataclass(frozen=True)
class Penalty:
    """`strength` times the sum of a convex function of each entry of the `block`."""

    feature: ClassVar[str]
    block: ClassVar[BlockName] = "branching"
    # Whether it sets entries to exactly zero, which then do not count as parameters.
    selects: ClassVar[bool] = False
    # Whether it joins the terms of an edge, and so has no `function` of one entry.
    groups: ClassVar[bool] = False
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

    def of(self, targets: Ints) -> Self:
        """For the rows of these targets."""
        return self

    def value(self, entries: Floats) -> Floats:
        """Of each row."""
        return (self.strength or 0.0) * self.function(entries)[0].sum(axis=-1)

    def slopes(self, entries: Floats) -> tuple[Floats | float, Floats | float]:
        """Its gradient and curvature."""
        _, slope, curvature = self.function(entries)
        return (self.strength or 0.0) * slope, (self.strength or 0.0) * curvature

    def steepest(self, entries: Floats, gradient: Floats) -> Floats:
        """The steepest ascent under it, where the log-likelihood has this gradient."""
        return gradient - self.slopes(entries)[0]

    def bends(self, entries: Floats) -> tuple[Floats | float, Floats | None]:
        """Its curvature in each entry; and any among a source's terms, shape (rows, sources,
        terms, terms)."""
        return self.slopes(entries)[1], None

    def passes_corner(self, before: Floats, after: Floats, steepest: Floats) -> Array:
        """The entries that a step takes through zero, or off it the wrong way."""
        return (np.where(before == 0, steepest, before) * after < 0) & self.selects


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

    def steepest(self, entries: Floats, gradient: Floats) -> Floats:
        pull = self.strength or 0.0
        held_back = np.where(entries == 0, np.clip(gradient, -pull, pull), pull * np.sign(entries))
        return gradient - held_back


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


class Units(NamedTuple):
    """Among Poisson events, the score of target i's branching from source j at term p spreads by
    `log_slopes[i] * roots[i] * spreads[p, j]`. One meeting adds up to
    `log_slopes[i] * peaks[p]`."""

    log_slopes: Floats
    roots: Floats
    spreads: Floats
    peaks: Floats


@dataclass(frozen=True)
class GroupL1(Penalty):
    """`strength` times the sum of the sizes of the edges between different types, which sets all
    the terms of a weak edge to exactly zero.

    An edge's size is the root of the sum of its terms' squares, each in units of the standard error
    that it would have among Poisson events. With no strength, a fit takes the one at which chance
    accounts for few of the edges that stay.
    """

    feature = "a group penalty"
    selects = groups = True

    def scaled(self, units: Units) -> ScaledGroupL1:
        return ScaledGroupL1(self.strength, units=units, targets=np.arange(units.roots.size))


@dataclass(frozen=True)
class ScaledGroupL1(GroupL1):
    """For given events and a given kernel, and the rows of some `targets`."""

    units: Units = field(kw_only=True)
    targets: Ints = field(kw_only=True)

    def of(self, targets: Ints) -> Self:
        return replace(self, targets=targets)

    @cached_property
    def precisions(self) -> Floats:
        """Shape (rows, terms, sources). Where few events meet, a score has a long tail, which half
        of what one meeting adds to it makes up for."""
        slopes, roots = (own[self.targets, None, None] for own in self.units[:2])
        return (slopes * (roots * self.units.spreads + self.units.peaks / 2)) ** 2

    @property
    def _pulls(self) -> Floats:
        """Shape (rows, 1, sources)."""
        others = self.targets[:, None, None] != np.arange(self.units.roots.size)
        return (self.strength or 0.0) * others

    def _by_edge(self, entries: Floats) -> Floats:
        return entries.reshape(len(entries), *self.units.spreads.shape)

    def _sizes(self, entries: Floats) -> Floats:
        return np.sqrt((self._by_edge(entries) ** 2 * self.precisions).sum(axis=1, keepdims=True))

    def scores(self, gradient: Floats) -> Floats:
        """The strength up to which each edge would leave zero, shape (rows, 1, sources)."""
        return np.sqrt((self._by_edge(gradient) ** 2 / self.precisions).sum(axis=1, keepdims=True))

    def value(self, entries: Floats) -> Floats:
        return (self._pulls * self._sizes(entries)).sum(axis=(1, 2))

    def steepest(self, entries: Floats, gradient: Floats) -> Floats:
        sizes, pulls, own = self._sizes(entries), self._pulls, self._by_edge(gradient)
        along = self._by_edge(entries) * self.precisions / np.maximum(sizes, 1e-300)
        kept = 1 - pulls / np.maximum(self.scores(gradient), np.maximum(pulls, 1e-300))
        return np.where(sizes > 0, own - pulls * along, own * kept).reshape(gradient.shape)

    def bends(self, entries: Floats) -> tuple[Floats, Floats]:
        sizes, pulls, precisions = self._sizes(entries), self._pulls, self.precisions
        sizes = np.where(sizes > 0, sizes, np.inf)
        along = self._by_edge(entries) * precisions / sizes
        # An edge leaves zero along its score, as if its terms were all alike.
        across = np.where(sizes < np.inf, pulls / sizes, (pulls > 0) * len(self.units.spreads))
        blocks = np.einsum("npj,nqj->njpq", -pulls / sizes * along, along)
        return (across * precisions).reshape(entries.shape), blocks

    def passes_corner(self, before: Floats, after: Floats, steepest: Floats) -> Array:
        heading = np.where(
            self._sizes(before) > 0,
            self._by_edge(before) * self.precisions,
            self._by_edge(steepest),
        )
        turned = (heading * self._by_edge(after)).sum(axis=1, keepdims=True) < 0
        return np.broadcast_to(turned & (self._pulls > 0), heading.shape).reshape(after.shape)
