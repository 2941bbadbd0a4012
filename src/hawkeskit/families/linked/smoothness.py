"""How much a roughness shrinks a fit, and the smoothness that its events support."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.families.linked.objective import LinkObjective
from hawkeskit.loops.linear.sums import Columns
from hawkeskit.optimise.matrices import inverse, symmetric
from hawkeskit.parts.layout import Layout
from hawkeskit.parts.roughness import LEAST_SMOOTHNESS, Roughness

_MOST_SMOOTHNESS, _ROUNDS = 1e4, 8
# An edge is clear if it gains this many nats more than it has terms.
_CLEAR = 5.0


def _as_matrix(layout: Layout, form: Roughness, sources: Floats | None = None) -> Floats:
    matrix = np.zeros((layout.size, layout.size))
    matrix[layout.levels, layout.levels] = form.levels
    chosen = np.eye(layout.n_types) if sources is None else np.diag(sources)
    matrix[layout.branching, layout.branching] = np.kron(form.terms, chosen)
    return matrix


class _Row(NamedTuple):
    """In units that move the log rate by 1, and without the entries that are held. `curvature`
    includes the roughness."""

    free: Floats
    theta: Floats
    curvature: Floats

    def inverse(self, more: Floats | float = 0.0) -> Floats:
        """With the rest at 0."""
        return inverse((self.curvature + more) * np.outer(self.free, self.free))


def _rows(objective: LinkObjective, theta: Floats, shape_params: Floats) -> Iterator[_Row]:
    size, objective = objective.layout.size, objective.roughly()
    every = Columns.every(len(theta), objective.layout.places.size)
    for local in objective(theta, shape_params, every, None):
        for i, gram in zip(local.rows, local.gram[:, :size, :size], strict=True):
            free = np.ones(size) if objective.held is None else 1.0 * np.isnan(objective.held[i])
            slope = objective.log_slopes[i]
            yield _Row(free, theta[i] * slope, symmetric(gram) / slope**2)


def shrinkage(objective: LinkObjective, theta: Floats, shape_params: Floats) -> float:
    """The degrees of freedom that the roughness takes from a fit."""
    if objective.roughness is None or not objective.affords_whole_curvature:
        return 0.0
    form = _as_matrix(objective.layout, objective.roughness)
    return sum((row.inverse() * form).sum() for row in _rows(objective, theta, shape_params))


def _clear_sources(layout: Layout, row: _Row) -> Floats:
    at = layout.places.T
    blocks = row.inverse()[at[:, :, None], at[:, None]] + 1e-300 * np.eye(layout.n_terms)
    own = (row.theta * row.free)[at]
    gains = (own * np.linalg.solve(blocks, own[..., None])[..., 0]).sum(axis=1) / 2
    return (gains > layout.n_terms + _CLEAR).astype(np.float64)


def supported_smoothness(
    objective: LinkObjective, theta: Floats, shape_params: Floats, unit: Roughness, present: Floats
) -> Floats:
    """Of the levels and of the terms, by the fixed point of their marginal likelihood. The fit is
    at the `present` multiples of these `unit` forms. Only clear edges have a say, as absent ones
    would have every edge shrunk away."""
    layout, rows = objective.layout, list(_rows(objective, theta, shape_params))
    parts = unit._replace(terms=0 * unit.terms), unit._replace(levels=0 * unit.levels)
    forms = np.array([_as_matrix(layout, part) for part in parts])
    clear = [_clear_sources(layout, row) for row in rows]
    ranks = np.array([np.linalg.matrix_rank(form) for form in unit])
    found = present.copy()
    for _ in range(_ROUNDS):
        freedom, squares = np.zeros(2), np.zeros(2)
        for row, sources in zip(rows, clear, strict=True):
            more = np.tensordot(found - present, forms, 1)
            covariance = row.inverse(more)
            moved = row.theta - covariance @ (more @ row.theta)
            counted = np.array([forms[0], _as_matrix(layout, parts[1], sources)])
            freedom += ranks * (1, sources.sum()) - found * (counted * covariance).sum(axis=(1, 2))
            squares += counted @ moved @ moved
        wanted = np.divide(freedom, squares, out=present.copy(), where=squares > 0)
        found = np.clip(wanted, LEAST_SMOOTHNESS, _MOST_SMOOTHNESS)
    return found
