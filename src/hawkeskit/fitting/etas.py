"""The ETAS model of earthquakes: power laws, with weights that grow with magnitude."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from hawkeskit.arrays import Floats, checked
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.fitting.complete import complete_part, fitted_law
from hawkeskit.fitting.estimate import with_caps
from hawkeskit.fitting.fit import fit
from hawkeskit.fitting.result import Fit
from hawkeskit.fitting.spatial.result import SpatialFit
from hawkeskit.fitting.summary import Summary
from hawkeskit.inference.uncertainty import Uncertainty
from hawkeskit.model import Hawkes
from hawkeskit.parts.kernels.expansion import NUDGE
from hawkeskit.parts.kernels.powerlaw import PowerLaw
from hawkeskit.parts.kernels.tapered import TaperedPowerLaw
from hawkeskit.parts.marks.distributions import GutenbergRichter
from hawkeskit.parts.marks.rules import Marks
from hawkeskit.tables import Table, cell, plain

_OGATA = {"offset": "c", "mark_exponent": "a", "exponent": "p", "taper": "tau"}
_OGATA |= {"width_growth": "gamma", "space_exponent": "q"}

# An error in a log beyond which the normal approximation says nothing.
_VAGUE = 5.0


def _factor(kernel: PowerLaw, marks: Marks, reference: float) -> float:
    """What turns a branching into Ogata's K."""
    offset, exponent = kernel.values()[:2]
    weight = marks.weights(np.array([reference]), np.zeros(1, np.int32))[0]
    return float(kernel.peak * weight * offset**exponent)


def _log_slopes(model: Hawkes, reference: float) -> dict[str, float]:
    """Of that factor, in each parameter of the kernel and the marks."""
    kernel, marks = model.kernel, model.marks
    assert marks is not None

    def at(name: str, nudge: float) -> float:
        if name == "mark_exponent":
            moved = Marks("exp", marks.exponent + nudge, marks.draw).settled(model.n_types)
            return math.log(_factor(kernel, moved, reference))
        moved = replace(kernel, **{name: getattr(kernel, name) * (1 + nudge)})
        return math.log(_factor(moved, marks, reference)) / getattr(kernel, name)

    names = [*kernel.shape_param_names(), "mark_exponent"]
    return {name: (at(name, NUDGE) - at(name, -NUDGE)) / (2 * NUDGE) for name in names}


@dataclass(frozen=True, eq=False, repr=False)
class EtasFit(Fit):
    """A fit that can also be read as mu + sum of K exp(a (M - reference)) / (delay + c)^p.

    `b_error` is the standard error of b, or 0 if it was given.
    """

    reference: float = field(default=0.0, kw_only=True)
    b_error: float = field(default=0.0, kw_only=True)

    @property
    def _marks(self) -> Any:
        return self.model.marks

    @property
    def gutenberg_richter(self) -> GutenbergRichter:
        return self._marks.draw

    @property
    def completeness(self) -> float:
        """The magnitude from which events are fitted, or the least of those if it changes."""
        rule = self.model.completeness
        return rule.least if rule else self.gutenberg_richter.least or 0.0

    @property
    def ogata(self) -> dict[str, Any]:
        """mu, K, c, a, p and any taper's tau. With several types, mu is a vector and K a matrix.

        With places, a child lies at the distance r with density (q - 1) / (pi S) (1 + r^2 / S)^-q,
        where S = D exp(gamma (M - reference)).
        """
        model = self.model
        own = model.baseline, model.branching * _factor(model.kernel, self._marks, self.reference)
        found = {
            name: a.item() if a.size == 1 else a for name, a in zip(("mu", "K"), own, strict=True)
        }
        values = (
            model.kernel.settings() | {"mark_exponent": self._marks.exponent} | model.spatial_values
        )
        found |= {short: values[name] for name, short in _OGATA.items() if name in values}
        if (space := getattr(model, "space", None)) is not None:
            found["D"] = float(space.variances(np.array(self.reference - space.reference)))
        return found

    def _errors_of_k(self, table: Table) -> Floats:
        """Of its log, for each pair, or infinite where that is not known. The parameters keep their
        correlations where the table has wider errors than the model's own."""
        parameters, branching = table["parameter"], self.model.branching.ravel()
        by_link = table["standard_error"][parameters == "branching"]
        errors, slopes = np.full(by_link.size, np.inf), _log_slopes(self.model, self.reference)
        by_shape = [table["standard_error"][parameters == name][0] for name in slopes]
        # Under a rival, the table is of another model.
        if self.model.rank or "fitted" in table.columns or not np.isfinite(by_shape).all():
            return errors
        covariance = self.covariance
        names = covariance.index.get_level_values("parameter")
        shapes = [np.flatnonzero(names == name)[0] for name in slopes]
        links, matrix = np.flatnonzero(names == "branching"), covariance.to_numpy()
        for k in np.flatnonzero((branching > 0) & (by_link < np.inf)):
            own = matrix[np.ix_([links[k], *shapes], [links[k], *shapes])]
            plain = np.sqrt(np.diag(own))
            widened = np.divide([by_link[k], *by_shape], plain, out=0 * plain, where=plain > 0)
            gradient = widened * [1 / branching[k], *slopes.values()]
            errors[k] = np.sqrt(max(gradient @ own @ gradient, 0.0))
        return errors

    def _rows_of_k(self, table: Table, z: float) -> dict[str, Any]:
        """Where its own error is not known, it has the branching's interval."""
        rows = {name: table[name][table["parameter"] == "branching"] for name in table.columns}
        factor = _factor(self.model.kernel, self._marks, self.reference)
        for name in {"estimate", "standard_error", "lower", "upper", "fitted"} & rows.keys():
            rows[name] = rows[name] * factor
        errors = self._errors_of_k(table)
        known = errors < _VAGUE
        for name, factors in (("lower", -z), ("upper", z)):
            rows[name][known] = rows["estimate"][known] * np.exp(factors * errors[known])
        rows["standard_error"][known] = rows["estimate"][known] * errors[known]
        return rows | {"parameter": ["K"] * known.size}

    def _with_doubt_of_b(self, table: Table, rows: Any, z: float) -> Table:
        """A branching is that of the mean event, whose weight follows b."""
        law, marks = self.gutenberg_richter, self._marks
        moved = (replace(law, b=(law.b or 0.0) + own * self.b_error) for own in (-1, 1))
        low, high = (replace(marks, draw=own).mean_weights.mean() for own in moved)
        estimate = table["estimate"]
        error = abs(math.log(high / low)) / 2 * np.where(rows, estimate, 0.0)
        wider = {
            "standard_error": np.hypot(table["standard_error"], error),
            "lower": np.maximum(estimate - np.hypot(estimate - table["lower"], z * error), 0.0),
            "upper": estimate + np.hypot(table["upper"] - estimate, z * error),
        }
        changed = {name: np.where(rows, own, table[name]) for name, own in wider.items()}
        return replace(table, columns={**table.columns, **changed})

    def links(
        self, level: float = 0.95, fdr: float = 0.05, errors: Uncertainty | None = None
    ) -> Table:
        table = super().links(level, fdr, errors)
        return self._with_doubt_of_b(table, True, ndtri((1 + level) / 2))

    def intervals(self, level: float = 0.95) -> Table:
        """A row for each parameter, with the Gutenberg-Richter b and Ogata's K."""
        table, z = super().intervals(level), ndtri((1 + level) / 2)
        b, error, k = self.gutenberg_richter.b or 0.0, self.b_error, self._rows_of_k(table, z)
        law: Any = {"parameter": "b", "estimate": b, "fitted": b, "standard_error": error}
        law |= {"lower": b - z * error, "upper": b + z * error}
        counted = np.isin(table["parameter"], ("branching", "spectral_radius"))
        table = self._with_doubt_of_b(table, counted, z)
        at = int(np.argmax(table["parameter"] == "spectral_radius"))
        columns = {
            name: np.append(np.insert(table[name], at, law.get(name)), k[name])
            for name in table.columns
        }
        return replace(table, columns=columns)

    def summary(self) -> Summary:
        page = super().summary()
        law = self.gutenberg_richter
        listed = ", ".join(
            f"{name} {value:.5g}" for name, value in self.ogata.items() if np.ndim(value) == 0
        )
        steps = f" in steps of {law.step:g}" if law.step else ", not rounded"
        facts = {
            f"Ogata's, at M {self.reference:g}": listed,
            "Gutenberg-Richter": (
                f"b {cell(law.b)}, magnitudes {law.least:g} to {law.largest:g}{steps}"
            ),
        }
        return replace(page, facts={**page.facts, **facts})

    def to_dict(self) -> dict[str, Any]:
        ogata = {name: plain(value) for name, value in self.ogata.items()}
        extra = {
            "ogata": ogata | {"reference": self.reference},
            "gutenberg_richter": vars(self.gutenberg_richter),
        }
        return super().to_dict() | extra


@dataclass(frozen=True, eq=False, repr=False)
class SpatialEtasFit(EtasFit, SpatialFit):
    """An ETAS fit with places, or with a completeness that changes."""


def fit_etas(
    events: Events,
    reference: float | None = None,
    *,
    completeness: Any = None,
    after_shocks: bool = False,
    taper: bool = False,
    magnitudes: GutenbergRichter | None = None,
    a: float | None = None,
    **options: Any,
) -> EtasFit:
    """`fit` with `PowerLaw` and exp(a x magnitude), whose forecasts draw magnitudes from the
    Gutenberg-Richter law. Events with places get a power law in space too, whose width grows with
    the magnitude, and a smoothed background.

    Parameters
    ----------
    events
        With magnitudes as their marks.
    reference
        The magnitude that Ogata's K refers to. By default the least.
    completeness
        The magnitude from which the catalogue holds every event; smaller ones are left out. It is a
        number, the name of a column that holds it at each event, or such a column. By default it is
        estimated.
    after_shocks
        Whether to leave unscored the time in which a large shock hides smaller ones.
    taper
        Whether an exponential cuts off the power law in time.
    magnitudes
        What is known of the law, such as `GutenbergRichter(largest=8.0)`. The rest is fitted.
    a
        The exponent of the weights, if it is to be held.
    options
        As for `fit`. A `kernel` must be a `PowerLaw` or a `TaperedPowerLaw`.
    """
    kernel = options.pop("kernel", None) or PowerLaw()
    law = magnitudes or GutenbergRichter()
    if (
        not isinstance(kernel, PowerLaw)
        or not isinstance(law, GutenbergRichter)
        or options.pop("marks", None)
    ):
        raise InputError(
            "ETAS has a PowerLaw kernel, exp marks and a GutenbergRichter law. Use fit for others."
        )
    if taper:
        kernel = TaperedPowerLaw(**kernel.settings())
    given = (
        None if reference is None else float(checked("reference", [reference], signed=True).max())
    )
    events = complete_part(events, completeness, after_shocks)
    known, count = fitted_law(law, events)
    found = fit(events, kernel=kernel, marks=Marks("exp", a, known), **options)
    capped = found.model.kernel.capped and not kernel.capped
    found = with_caps(found, ["the delays are as good as exponential. Use fit"] * capped)
    kind = SpatialEtasFit if isinstance(found, SpatialFit) else EtasFit
    fitted = kind(**{own.name: getattr(found, own.name) for own in fields(found)})
    drawn = fitted.gutenberg_richter
    b_error = 0.0 if law.b else (drawn.b or 0.0) / math.sqrt(count)
    return replace(
        fitted, reference=drawn.least or 0.0 if given is None else given, b_error=b_error
    )
