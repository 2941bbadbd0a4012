"""Choosing among the few kernels that a model with places can have."""

from dataclasses import replace
from typing import Any

import numpy as np

from hawkeskit.data.events import Events
from hawkeskit.fitting.spatial.fit import settle_in_space
from hawkeskit.fitting.spatial.recipe import SpatialRecipe
from hawkeskit.fitting.spatial.result import SpatialFit
from hawkeskit.parts.kernels.powerlaw import PowerLaw
from hawkeskit.parts.marks.rules import Marks
from hawkeskit.parts.spatial.kernels import SpatialGaussian
from hawkeskit.tables import Table
from hawkeskit.ties.settle import TieRule
from hawkeskit.work import announce


def _name(fit: SpatialFit) -> str:
    model = fit.model
    words = ["no excitation"]
    if fit.excites:
        words = [f"{model.kernel.title} in time", f"{model.layout.kernel.title} in space"]
        words += [f"{model.marks.rule} marks"] if model.marks else []
    words += [part.describe(model.clock) for part in model.baseline_parts]
    return ", ".join(words) + " (not converged)" * (not fit.converged)


def _table(fits: list[SpatialFit]) -> Table:
    columns: dict[str, Any] = {
        "model": [_name(fit) for fit in fits],
        "parameters": np.array([fit.n_parameters for fit in fits]),
        "log_likelihood": np.array([fit.log_likelihood for fit in fits]),
        "bic": np.array([fit.bic for fit in fits]),
        "above_best": np.array([fit.bic - fits[0].bic for fit in fits]),
    }
    return Table(columns, "The model chosen, and the rest by BIC")


def choose_in_space(
    recipe: Any, events: Events, rule: TieRule, tick: Any, space: Any, background: Any
) -> SpatialFit:
    """Each change is tried on the best model so far. The tests of the last say whether there is
    triggering, and what the baseline lacks."""
    SpatialRecipe.of(recipe, events, space, background).require_ties(rule)
    used, ties = settle_in_space(events, rule, tick, recipe.seed)
    best: dict[str, Any] = {"recipe": recipe.after(ties, events), "space": space}
    fits = list[SpatialFit]()

    def attempt(space: Any = None, **changes: Any) -> None:
        announce(f"Choosing: model {len(fits) + 1}")
        own = {"recipe": replace(best["recipe"], **changes), "space": space or best["space"]}
        fits.append(
            SpatialFit.of(SpatialRecipe.of(events=used, background=background, **own), used, ties)
        )
        if fits[-1].bic <= min(fit.bic for fit in fits):
            best.update(own)

    attempt()
    attempt(kernel=PowerLaw())
    if recipe.marks is None and used.marks is not None and np.ptp(used.marks) > 0:
        attempt(marks=Marks("exp"))
    if space is None and not isinstance(fits[0].model.layout.kernel, SpatialGaussian):
        attempt(SpatialGaussian())
    leader = min(fits, key=lambda fit: fit.bic)
    found = leader.explanation
    others = {*fits, found.estimate, found.estimate.alone} - {found.supported}
    ladder = _table([found.supported, *sorted(others, key=lambda fit: fit.bic)])
    return replace(found.supported, ladder=ladder, unrestricted=leader)
