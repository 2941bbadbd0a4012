"""Fewer links than all: the significant ones, self-excitation alone, or one factor."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import betaln

from hawkeskit.families.family import MAX_DENSE_TYPES
from hawkeskit.families.lowrank.objective import Structure
from hawkeskit.fitting.ladder import Ladder
from hawkeskit.fitting.result import Fit
from hawkeskit.optimise.significance import excitation_p_value, q_values

_FDR = 0.05
# The links that are left out may together be this significant, or trigger this share of the events.
_LEVEL, _SHARE = 0.02, 0.02
_RANK_TYPES = 3


def _changes(whole: Fit) -> Iterator[dict[str, Any]]:
    count, dense = whole.model.n_types, whole.model.rank is None
    allowed, masks = whole.recipe.free_links(count), [np.eye(count, dtype=bool)]
    if dense:
        p_values = np.where(allowed.ravel(), whole.edge_tests.p_values, 1.0)
        masks.append((q_values(p_values, int(allowed.sum())) <= _FDR).reshape(allowed.shape))
    for mask in masks:
        if (mask & allowed).any() and (allowed & ~mask).any():
            branching = np.where(mask & allowed, np.nan, 0.0)[None]
            yield {
                "branching": branching,
                "structure": None,
                "initial": whole.model if dense else None,
            }
    if dense and count >= _RANK_TYPES and whole.plain_check.passed:
        yield {"structure": Structure(1, False, False)}


def _triggered(fit: Fit) -> float:
    return float(fit.model.excitation.apply(fit.events.counts).sum() / len(fit.events))


def _loses_little(whole: Fit, fewer: Fit) -> bool:
    """BIC would drop many weak links that together are much of the excitation."""
    if whole.model.rank is not None or (
        fewer.model.rank is None and whole.edge_tests.delays is not None
    ):
        return True
    lost = whole.log_likelihood - fewer.log_likelihood
    dropped = max(whole.n_parameters - fewer.n_parameters, 1)
    signed = fewer.model.rank is not None or not whole.model.process.linear
    chance = excitation_p_value(lost, dropped, 0.0, signed)
    return chance > _LEVEL or abs(_triggered(whole) - _triggered(fewer)) < _SHARE


def _price(fit: Fit) -> float:
    """AIC, with the cost of having picked these links from all."""
    count = fit.model.n_types
    free = fit.recipe.free_links(count)
    if fit.model.rank is not None or np.array_equal(free, np.eye(count)):
        return fit.aic
    return fit.aic - 2 * (
        betaln(free.sum() + 1, free.size - free.sum() + 1) + np.log(free.size + 1)
    )


def restricted(ladder: Ladder, whole: Fit) -> Fit:
    """The best that beats the whole by BIC and loses little of it; or else the whole."""
    # Smoothness has already shrunk what few events bear on.
    smoothed = whole.model.link.multiplies and whole.model.kernel.roughness().any()
    if smoothed or not 1 < whole.model.n_types <= MAX_DENSE_TYPES:
        return whole
    tried = (ladder.fit(whole.recipe, **change) for change in _changes(whole))
    better = [fit for fit in tried if fit and fit.bic < whole.bic and _loses_little(whole, fit)]
    return min(better, key=_price, default=whole)
