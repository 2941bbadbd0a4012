"""The ETAS model of aftershocks: a power law, with weights that grow with magnitude."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from hawkeskit.arrays import checked
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.fitting.fit import fit
from hawkeskit.fitting.result import Fit
from hawkeskit.fitting.summary import Summary
from hawkeskit.parts.kernels.powerlaw import PowerLaw
from hawkeskit.parts.marks.distributions import GutenbergRichter
from hawkeskit.parts.marks.rules import Marks
from hawkeskit.tables import cell, plain


@dataclass(frozen=True, eq=False, repr=False)
class EtasFit(Fit):
    """A fit that can also be read as mu + sum of K exp(a (M - reference)) / (delay + c)^p."""

    reference: float = field(kw_only=True)

    @property
    def gutenberg_richter(self) -> GutenbergRichter:
        return self._marks.draw

    @property
    def _marks(self) -> Any:
        return self.model.marks

    @property
    def ogata(self) -> dict[str, Any]:
        """mu, K, c, a and p. With several types, mu is a vector and K a matrix."""
        model, kinds = self.model, np.arange(self.model.n_types)
        weights = self._marks.weights(np.full(kinds.size, self.reference), kinds)
        c, p = model.kernel.offset, model.kernel.exponent
        mu, k = (
            a.item() if a.size == 1 else a for a in (model.baseline, model.jump * weights * c**p)
        )
        return {"mu": mu, "K": k, "c": c, "a": self._marks.exponent, "p": p}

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


def fit_etas(
    events: Events,
    reference: float | None = None,
    *,
    magnitudes: GutenbergRichter | None = None,
    a: float | None = None,
    **options: Any,
) -> EtasFit:
    """`fit` with `PowerLaw` and exp(a x magnitude), whose forecasts draw magnitudes from the
    Gutenberg-Richter law.

    Parameters
    ----------
    events
        With magnitudes as their marks, and none below the level at which the catalogue is complete.
    reference
        The magnitude that Ogata's K refers to. By default the least.
    magnitudes
        What is known of the law, such as `GutenbergRichter(largest=8.0)`. The rest is fitted.
    a
        The exponent of the weights, if it is to be held.
    options
        As for `fit`. A `kernel` must be a `PowerLaw`.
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
    given = (
        None if reference is None else float(checked("reference", [reference], signed=True).max())
    )
    found = fit(events, kernel=kernel, marks=Marks("exp", a, law), **options)
    fitted = EtasFit(**{own.name: getattr(found, own.name) for own in fields(found)}, reference=0.0)
    return replace(
        fitted, reference=fitted.gutenberg_richter.least or 0.0 if given is None else given
    )
