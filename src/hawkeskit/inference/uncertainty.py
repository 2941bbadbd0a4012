"""How sure a fit is: standard errors and intervals, however they were found."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from hawkeskit.arrays import Array, Floats, Ints, chance
from hawkeskit.errors import InputError
from hawkeskit.model import Hawkes
from hawkeskit.parts.spectrum import radius
from hawkeskit.tables import Table

# In standard errors.
_ROOM = 0.25


class Spread(NamedTuple):
    """Estimates, with the centres and standard errors of their normal approximations.

    A centre is the estimate with its bias taken off, and may lie below a bound of zero.
    `smallest` is the size of one event's effect, under which no upper limit is honest. The
    `unpenalised` estimates, if there are others, are those that the centres belong to.
    """

    estimate: Floats
    centre: Floats
    error: Floats
    smallest: Floats | float = 0.0
    unpenalised: Floats | None = None

    def interval(self, level: float, bounded: Any) -> tuple[Floats, Floats]:
        """`bounded` says which cannot be negative: all, none, or by an array."""
        known = (self.error > 0) & (self.error < np.inf)
        own = self.estimate if self.unpenalised is None else self.unpenalised
        off = np.divide(own - self.centre, self.error, out=0 * self.centre, where=known)
        # The interval takes in the estimate, with room to spare. The chance that this saves on
        # one side shortens the other.
        usual = ndtri((1 + level) / 2)
        near = np.maximum(usual, np.abs(off) + _ROOM)
        far = -ndtri(1 - level - ndtr(-near))
        # A count's variance grows with its mean, and its cube root is nearly normal.
        skew = np.divide(self.smallest * bounded, self.error, out=0 * self.centre, where=known)
        skew = np.minimum(skew, 1.0) / 3
        lower, upper = (
            self.centre + self.error * z * (1 + z * skew + (z * skew) ** 2 / 3)
            for z in (-np.where(off < 0, near, far), np.where(off > 0, near, far))
        )
        # Below zero, invert the likelihood ratio, which never gives an empty interval.
        reach = usual * self.error
        least = np.where(self.centre < 0, self.centre + np.hypot(self.centre, reach), upper)
        least = np.maximum(
            least, self.estimate + np.where(self.estimate > 0, _ROOM * self.error, 0)
        )
        upper = np.where(bounded, np.maximum(least, -np.log1p(-level) * self.smallest), upper)
        lower = np.minimum(lower, self.estimate - _ROOM * self.error)
        upper = np.maximum(upper, self.estimate)
        return np.where(bounded, np.maximum(lower, 0.0), lower), upper


def shape_param_labels(model: Hawkes) -> tuple[list[str], Ints, Ints]:
    """The name of each parameter of the kernel and the marks, and its target and source or -1."""
    names = model.process.delay.shape_param_names()
    places = model.process.delay.shape_param_places(model.n_types)
    if getattr(model.marks, "exponent", None) is not None:
        count = np.size(model.marks.exponent)  # type: ignore[union-attr]
        names = names + ["mark_exponent"] * count
        places = np.hstack([places, [np.full(count, -1), np.arange(count) if count > 1 else [-1]]])
    names = names + list(model.spatial_values)
    places = np.pad(places, ((0, 0), (0, len(names) - places.shape[1])), constant_values=-1)
    return names, places[0], places[1]


def in_logs(names: list[str]) -> Array:
    """Which of those parameters are held as their logs."""
    return ~np.isin(names, ("mark_exponent", "width_growth", "space_exponent"))


def shape_param_values(model: Hawkes) -> Floats:
    """As `Uncertainty.shape_params` holds them."""
    exponent = getattr(model.marks, "exponent", None)
    values = np.append(model.process.delay.shape_params(), [] if exponent is None else exponent)
    spatial = model.spatial_values.items()
    return np.append(values, [np.log(own) if in_logs([name]) else own for name, own in spatial])


def entries_of(model: Hawkes, targets: Ints, sources: Ints) -> dict[str, Floats]:
    """For each `Spread` of an `Uncertainty` that covers these pairs, but the radius."""
    process = model.process
    return {
        "baselines": model.baseline,
        "levels": (process.levels @ process.schedule.reported()[1].T).ravel(),
        "links": process.excitation.entries(targets, sources),
        "jumps": process.jumps(targets, sources),
        "shape_params": shape_param_values(model),
    }


def estimates_of(model: Hawkes, targets: Ints, sources: Ints) -> dict[str, Floats]:
    return entries_of(model, targets, sources) | {"radius": np.array([model.spectral_radius])}


@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty:
    """Standard errors, shaped as the model's parameters are, and intervals.

    The uncertainty of the kernel and the marks is carried into the others. Where a decay is
    unidentified its error is infinite, and theirs hold at the fitted decay.
    """

    model: Hawkes
    method: str
    # The pairs that `links` and `jumps` cover: all, or the strongest of a large low-rank model.
    targets: Ints
    sources: Ints
    baselines: Spread
    # By type, the parameters of the baseline's parts.
    levels: Spread
    links: Spread
    jumps: Spread
    # The logs of the kernel's parameters, then the marks' exponent and those in space, if any.
    shape_params: Spread
    radius: Spread | None
    # The refits that the errors came from, if any.
    samples: int = 0

    def beside(self, model: Hawkes) -> Uncertainty:
        """These centres and errors, with another model's estimates."""
        changes: dict[str, Any] = {
            name: own and own._replace(estimate=estimate, unpenalised=own.estimate)
            for name, estimate in estimates_of(model, self.targets, self.sources).items()
            for own in [getattr(self, name)]
        }
        return replace(self, model=model, **changes)

    def of_pairs(self, values: Floats, targets: Ints, sources: Ints) -> Floats:
        """From a value for each pair that it covers: those of these pairs, or NaN."""
        ours, wanted = (
            self.model.n_types * i + j
            for i, j in ((self.targets, self.sources), (targets, sources))
        )
        order = np.argsort(ours)
        places = order[np.minimum(np.searchsorted(ours, wanted, sorter=order), ours.size - 1)]
        return np.where(ours[places] == wanted, values[places], np.nan)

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
    def decay(self) -> Any:
        """Shaped as the kernel's decay is."""
        decay = self.model.kernel.decay
        errors = decay * self.shape_params.error[: np.size(decay)].reshape(np.shape(decay))
        return errors if np.ndim(decay) else float(errors)

    @property
    def offset(self) -> float:
        """Of a power law."""
        return float(self.model.kernel.offset * self.shape_params.error[0])

    @property
    def exponent(self) -> float:
        """Of a power law."""
        return float(self.model.kernel.exponent * self.shape_params.error[1])

    @property
    def mark_exponent(self) -> Any:
        """Shaped as the marks' exponent is."""
        errors = self.shape_params.error[
            np.isin(shape_param_labels(self.model)[0], "mark_exponent")
        ]
        return errors if errors.size > 1 else float(errors.sum())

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
        process = self.model.process
        limits = np.array(self.links.interval(level, process.linear))
        if len(process.terms) > 1 and not process.linear:  # a kernel's sum is not its positive part
            positive = (process.offspring.matrix / process.mean_weights).ravel()
            limits += positive - self.links.estimate
        # Of many entries, some lower limits are above zero by chance.
        further = ndtri((1 - level) / 2) - ndtri((1 - level) / limits[0].size / 10)
        limits[0, limits[0] <= further * self.links.error] = 0.0
        # Nothing is known of a source that never came, and it bears on nothing that did.
        limits[:, np.isinf(self.links.error)] = 0.0
        weights = process.finite_weights
        return np.array([radius(self._matrix(at) * weights) for at in np.clip(limits, 0.0, 1e100)])

    def intervals(self, level: float = 0.95) -> Table:
        """A row for each parameter. An estimate of exactly 0 gets the interval [0, upper]."""
        level = chance("level", level)
        model = self.model
        linear = self.model.process.linear
        kinds = np.arange(model.n_types)
        pair = (self.targets, self.sources)
        names, *places = shape_param_labels(model)
        logs = in_logs(names)
        with np.errstate(over="ignore"):
            shape_params = [
                np.where(logs, np.exp(d), d)
                for d in (self.shape_params.estimate, *self.shape_params.interval(level, False))
            ]
        errors = self.shape_params.error * np.where(logs, shape_params[0], 1)
        radii = self._radius_interval(level)[:, None]
        blocks: list[tuple[Any, ...]] = [
            (names, *places, shape_params[0], errors, *shape_params[1:]),
            (
                "spectral_radius",
                None,
                None,
                [model.spectral_radius],
                [self.spectral_radius],
                *radii,
            ),
        ]
        parts = [f"baseline {name}" for name in model.process.schedule.reported()[0]]
        rates = np.tile([not name.startswith("baseline per ") for name in parts], kinds.size)
        for *place, spread, bounded in (
            ("baseline", kinds, None, self.baselines, linear),
            (
                parts * kinds.size,
                np.repeat(kinds, len(parts)),
                None,
                self.levels,
                rates.astype(bool) & linear,
            ),
            ("branching", *pair, self.links, linear),
            ("jump", *pair, self.jumps, linear),
        ):
            blocks.append((*place, spread.estimate, spread.error, *spread.interval(level, bounded)))
        sizes = [len(block[3]) for block in blocks]
        named_ = (
            np.broadcast_to(np.array(b[0], object), n) for b, n in zip(blocks, sizes, strict=True)
        )
        columns = {"parameter": np.concatenate(list(named_))}
        for k, name in enumerate(("target", "source"), 1):
            codes = [
                np.full(n, -1) if b[k] is None else b[k] for b, n in zip(blocks, sizes, strict=True)
            ]
            columns[name] = np.array([*model.labels, None], object)[np.concatenate(codes)]
        for k, name in enumerate(("estimate", "standard_error", "lower", "upper"), 3):
            columns[name] = np.concatenate([block[k] for block in blocks])
        return Table(columns, f"{level:.0%} intervals, from {self.method}", 42)

    def __repr__(self) -> str:
        return repr(self.intervals())

    def _repr_html_(self) -> str:
        return self.intervals()._repr_html_()
