"""How sure a fit is: standard errors and intervals, however they were found."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from hawkeskit.arrays import Floats, Ints, chance
from hawkeskit.data.labels import named
from hawkeskit.errors import InputError
from hawkeskit.model import Hawkes
from hawkeskit.parts.excitation import radius
from hawkeskit.tables import Table


class Spread(NamedTuple):
    """Estimates, with the centres and standard errors of their normal approximations.

    A centre is the estimate with its bias taken off, and may lie below a bound of zero.
    `smallest` is the size of one event's effect, under which no upper limit is honest.
    """

    estimate: Floats
    centre: Floats
    error: Floats
    smallest: Floats | float = 0.0

    def interval(self, level: float, bounded: bool) -> tuple[Floats, Floats]:
        reach = ndtri((1 + level) / 2) * self.error
        lower, upper = self.centre - reach, self.centre + reach
        if bounded:
            # Below zero, invert the likelihood ratio, which never gives an empty interval.
            upper = np.where(self.centre < 0, self.centre + np.hypot(self.centre, reach), upper)
            lower, upper = (
                np.maximum(lower, 0.0),
                np.maximum(upper, -np.log1p(-level) * self.smallest),
            )
        return np.minimum(lower, self.estimate), np.maximum(upper, self.estimate)


@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty:
    """Standard errors, shaped as the model's parameters are, and intervals.

    The decay's own uncertainty is carried into the others. Where the decay is unidentified its
    error is infinite, and theirs hold at the fitted decay.
    """

    model: Hawkes
    method: str
    # The pairs that `links` and `jumps` cover: all, or the strongest of a large low-rank model.
    targets: Ints
    sources: Ints
    baselines: Spread
    links: Spread
    jumps: Spread
    log_decay: Spread
    radius: Spread | None

    @property
    def baseline(self) -> Floats:
        return self.baselines.error

    @property
    def branching(self) -> Floats:
        return self._matrix(self.links.error)

    @property
    def jump(self) -> Floats:
        return self._matrix(self.jumps.error)

    @property
    def decay(self) -> float:
        return float(self.model.process.decay * self.log_decay.error[0])

    @property
    def spectral_radius(self) -> float:
        if self.radius is None:
            return float(np.ptp(self._radius_interval(0.95)) / (2 * ndtri(0.975)))
        return float(self.radius.error[0])

    def _matrix(self, values: Floats) -> Floats:
        if values.size < self.model.n_types**2:
            raise InputError(
                "With this many types only the strongest links have errors. See links()."
            )
        return values.reshape(self.model.n_types, self.model.n_types)

    def _radius_interval(self, level: float) -> Floats:
        if self.radius is not None:
            return np.concatenate(self.radius.interval(level, True))
        # Where the radius is not smooth, it still rises with every entry.
        edges = np.clip(self.links.interval(level, self.model.process.linear), 0.0, 1e100)
        return np.array([radius(self._matrix(edge)) for edge in edges])

    def intervals(self, level: float = 0.95) -> Table:
        """A row for each parameter. An estimate of exactly 0 gets the interval [0, upper]."""
        level, model, linear = chance("level", level), self.model, self.model.process.linear
        kinds, pair = np.arange(model.n_types), (self.targets, self.sources)
        with np.errstate(over="ignore"):
            decays = np.exp(self.log_decay.interval(level, False))
        radii = self._radius_interval(level)[:, None]
        blocks: list[tuple[Any, ...]] = [
            ("decay", None, None, [model.process.decay], [self.decay], *decays),
            (
                "spectral_radius",
                None,
                None,
                [model.spectral_radius],
                [self.spectral_radius],
                *radii,
            ),
        ]
        spreads = ("baseline", kinds, None, self.baselines), ("branching", *pair, self.links)
        for *place, spread in (*spreads, ("jump", *pair, self.jumps)):
            blocks.append((*place, spread.estimate, spread.error, *spread.interval(level, linear)))
        sizes = [len(block[3]) for block in blocks]
        columns = {"parameter": np.repeat(np.array([block[0] for block in blocks], object), sizes)}
        for k, name in enumerate(("target", "source"), 1):
            columns[name] = np.concatenate(
                [
                    np.full(n, None) if b[k] is None else named(model.labels, b[k])
                    for b, n in zip(blocks, sizes, strict=True)
                ]
            )
        for k, name in enumerate(("estimate", "standard_error", "lower", "upper"), 3):
            columns[name] = np.concatenate([block[k] for block in blocks])
        return Table(columns, f"{level:.0%} intervals, from {self.method}", 42)

    def __repr__(self) -> str:
        return repr(self.intervals())

    def _repr_html_(self) -> str:
        return self.intervals()._repr_html_()
