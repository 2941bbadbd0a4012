"""From events with places to their fit, by way of their ties."""

from typing import Any

from hawkeskit.data.events import Events
from hawkeskit.fitting.spatial.recipe import SpatialRecipe
from hawkeskit.fitting.spatial.result import SpatialFit
from hawkeskit.model import Hawkes
from hawkeskit.ties.places import spread_places
from hawkeskit.ties.settle import TieRule, Ties, settle_ties


def settle_in_space(events: Events, rule: TieRule, tick: Any, seed: int) -> tuple[Events, Ties]:
    """Times are spread as ever, but not redrawn, since that takes a model of the times alone."""
    unbounded = events.replaced(region=None)
    _, ties, redrawing = settle_ties(unbounded, rule, tick, seed)
    ties = ties._replace(reason="") if redrawing else ties
    used = ties.applied(events, seed)
    return used if rule == "keep" else spread_places(used, seed), ties


def fit_in_space(
    recipe: SpatialRecipe, events: Events, rule: TieRule, tick: Any, initial: Hawkes | None
) -> SpatialFit:
    used, ties = settle_in_space(events, rule, tick, recipe.seed)
    return SpatialFit.of(recipe.after(ties, events), used, ties, initial)  # type: ignore[arg-type]
