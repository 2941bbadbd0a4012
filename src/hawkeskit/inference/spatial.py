"""Errors and tests of a fit with places, from the curvature of its likelihood.

A deviation is a move of theta, laid flat, and then of the shape parameters. The outer products of a
set of deviations add up to a covariance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from hawkeskit.arrays import Array, Floats
from hawkeskit.families.spatial.objective import SpatialObjective
from hawkeskit.families.spatial.pairing import Pairing
from hawkeskit.inference.blocks import Block, Row, block_of, shape_param_covariance
from hawkeskit.inference.curvature import Optimum
from hawkeskit.inference.uncertainty import Spread, Uncertainty, estimates_of
from hawkeskit.loops.linear.sums import Columns
from hawkeskit.model import Hawkes
from hawkeskit.optimise.matrices import root_of
from hawkeskit.optimise.newton import maximise
from hawkeskit.optimise.significance import freedom_of_edge, tail
from hawkeskit.parts.kernels.expansion import NUDGE, overlaps
from hawkeskit.work import announce, quietly

_BLOCKS, _EVENTS_A_BLOCK = 30, 25


class _Curvature(NamedTuple):
    """Each target's block; the shape parameters that the data pins down; deviations for the
    covariance; and each entry's cost."""

    blocks: list[Block]
    pinned: Array
    deviations: Floats
    cost: Floats


@dataclass(frozen=True, eq=False)
class SpatialInformation:
    """At the optimum of this objective. `model_at` makes a model of any theta and shape parameters,
    of which those marked by `learn` were learned and are `identified`, or not."""

    objective: SpatialObjective
    pairing: Pairing
    theta: Floats
    shape_params: Floats
    learn: Array
    identified: bool
    model_at: Callable[[Floats, Floats], Hawkes]

    @cached_property
    def model(self) -> Hawkes:
        return self.model_at(self.theta, self.shape_params)

    @cached_property
    def _optimum(self) -> Optimum:
        return Optimum(self.model, self.objective.problem, self.learn)

    @cached_property
    def _curvature(self) -> _Curvature:
        objective, theta = self.objective.over(self.pairing), self.theta
        learn, every = (
            self.learn & self.identified,
            Columns.every(len(theta), objective.layout.places.size),
        )
        (local,), blocks = objective(theta, self.shape_params, every, learn), []
        for i, own in enumerate(zip(theta, self._optimum.held, objective.counts, strict=True)):
            row = Row.of(objective.layout, local, i, *own)
            blocks.append(block_of(row, row.free(row.regular(objective.layout.terms < 0)), True))
        covariance, known = shape_param_covariance(
            np.sum([own.curvature for own in blocks], axis=0)
        )
        moves, pinned = root_of(covariance).T, learn.copy()
        pinned[learn] = known
        responses = np.hstack([own.response for own in blocks])
        parts = [np.hstack([moves @ responses, moves @ np.eye(learn.size)[learn]])]
        for i, block in enumerate(blocks):
            parts.append(np.zeros((block.free.sum(), theta.size + learn.size)))
            parts[-1][:, i * theta.shape[1] + np.flatnonzero(block.free)] = block.root().T
        return _Curvature(blocks, pinned, np.vstack(parts), local.cost)

    @property
    def deviations(self) -> Floats:
        return self._curvature.deviations

    @cached_property
    def by_blocks(self) -> Floats:
        """Deviations from how the gradient varies over stretches of time, which hold whether or not
        the model does."""
        catalogue, observation = (
            self.objective.catalogue,
            self.objective.catalogue.events.observation,
        )
        times = catalogue.scored.times
        if (count := min(_BLOCKS, times.size // _EVENTS_A_BLOCK)) < 4:
            return self.deviations[:0]
        announce("Standard errors, from blocks")
        cuts = np.sort(times)[np.arange(1, count) * times.size // count]
        gradients = np.zeros((count, self.deviations.shape[1]))
        for gradient, (low, high) in zip(
            gradients, pairwise([-np.inf, *cuts, np.inf]), strict=True
        ):
            edges = (np.clip(own, low, high) for own in (observation.starts, observation.ends))
            frame = catalogue.events.replaced(observation=observation.moved(*edges))
            own = self.pairing.only(np.flatnonzero((low <= times) & (times < high)))
            objective = self.objective.over(own, catalogue.exposure_of(frame))
            local = objective.first_order(self.theta, self.shape_params, self.learn)
            gradient[: self.theta.size] = local.gradient.ravel()
            gradient[self.theta.size :][self.learn] = local.slope.sum(axis=0)
        # Few blocks give a rough variance, and Student's quantile pays for that.
        widening = np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.975) / ndtri(0.975)
        return widening * (gradients - gradients.mean(axis=0)) @ self.deviations.T @ self.deviations

    def deviated(self, deviation: Floats, limits: Floats) -> Hawkes:
        """What would pass a bound stops there."""
        theta = self.theta + deviation[: self.theta.size].reshape(self.theta.shape)
        moved = np.fmin(np.fmax(self.shape_params + deviation[theta.size :], limits[0]), limits[1])
        most = 2 * self.theta + (self.objective.counts[:, None] + 3) / np.maximum(
            self._curvature.cost, 1e-300
        )
        return self.model_at(np.clip(theta, 0.0, most), moved)

    def slopes(self, measure: Callable[[Hawkes], Floats]) -> Floats:
        """Of what is measured of a model, in each shape parameter."""
        nudges = NUDGE * np.eye(self.learn.size)[self.learn]
        slopes = np.zeros((self.learn.size, measure(self.model).size))
        for k, nudge in zip(np.flatnonzero(self.learn), nudges, strict=True):
            ahead, behind = (
                self.model_at(self.theta, self.shape_params + own) for own in (nudge, -nudge)
            )
            slopes[k] = (measure(ahead) - measure(behind)) / (2 * NUDGE)
        return slopes

    @property
    def pairs(self) -> tuple[Array, Array]:
        return np.divmod(np.arange(self.model.n_types**2), self.model.n_types)

    @cached_property
    def _shape_slopes(self) -> dict[str, Floats]:
        sizes = {name: own.size for name, own in estimates_of(self.model, *self.pairs).items()}
        with np.errstate(invalid="ignore"):  # of a radius that is infinite
            slopes = self.slopes(
                lambda own: np.concatenate([*estimates_of(own, *self.pairs).values()])
            )
        cuts = np.cumsum(list(sizes.values()))[:-1]
        return dict(zip(sizes, np.split(np.nan_to_num(slopes), cuts, axis=1), strict=True))

    def moves(self, deviations: Floats) -> dict[str, Floats]:
        """Of each quantity of an `Uncertainty`, with a row for each deviation."""
        process, layout, count = self.model.process, self.objective.layout, len(deviations)
        theta = deviations[:, : self.theta.size].reshape(count, *self.theta.shape)
        levels, edges = theta[:, :, layout.levels], theta[:, :, layout.places]
        linear = {
            "baselines": levels @ process.schedule.usual(),
            "levels": levels @ process.schedule.reported()[1].T,
            "links": edges.sum(axis=2),
            "jumps": np.einsum("nipj,pij->nij", edges, self._optimum.peaks),
            "radius": np.einsum("nipj,pij->n", edges, self._optimum.radius_gradient.by_term),
        }
        moves = {
            name: deviations[:, self.theta.size :] @ own for name, own in self._shape_slopes.items()
        }
        for name, own in linear.items():
            moves[name] += own.reshape(moves[name].shape)
        return moves

    def uncertainty(self, doubted: bool) -> Uncertainty:
        """If the model is `doubted`, no error is less than the blocks give."""
        blocks, pinned, deviations, cost = self._curvature
        layout, model, count = self.objective.layout, self.model, self.model.n_types
        # An entry that is firmly at zero has only its own slope and curvature to go by, and beside
        # a term that is fitted it adds nothing.
        alone = np.array(
            [~layout.row(False, own.free[layout.places].any(axis=0)) for own in blocks]
        )
        variances = np.append(
            np.where(alone, [own.own for own in blocks], 0.0), 0 * self.shape_params
        )
        lifted = np.append(
            [own.step * (own.free | kept) for own, kept in zip(blocks, alone, strict=True)],
            0 * self.shape_params,
        )
        apart = np.diag(np.sqrt(np.minimum(variances, 1e200)))[variances > 0]
        errors = {
            name: np.linalg.norm(own, axis=0)
            for name, own in self.moves(np.vstack([deviations, apart])).items()
        }
        method = "the observed information"
        if doubted and len(self.by_blocks):
            method += f" and {len(self.by_blocks)} blocks of the events"
            for name, own in self.moves(self.by_blocks).items():
                errors[name] = np.maximum(errors[name], np.linalg.norm(own, axis=0))
        errors["shape_params"][
            self._shape_slopes["shape_params"][self.learn & ~pinned].any(axis=0)
        ] = np.inf
        steps = self.moves(lifted[None])
        spreads = {
            name: Spread(
                own, own + steps[name][0], np.where(errors[name] > 1e90, np.inf, errors[name])
            )
            for name, own in estimates_of(model, *self.pairs).items()
        }
        one_event = np.divide(~self._optimum.held, cost, out=0 * self.theta, where=cost > 0)
        on_links = layout.by_term(one_event)
        smallest = {
            "baselines": one_event[:, layout.levels].any(axis=1)
            / self.objective.problem.source.duration,
            "links": on_links.min(axis=0).ravel(),
            "jumps": (on_links * self._optimum.peaks).min(axis=0).ravel(),
        }
        spreads |= {name: spreads[name]._replace(smallest=own) for name, own in smallest.items()}
        radius = spreads.pop("radius")
        lead = min(self._optimum.radius_gradient.lead, model.spectral_radius)
        smooth = 4 * radius.error[0] < lead < np.inf
        found = Uncertainty(
            model, method, *self.pairs, **spreads, radius=radius if smooth else None
        )
        return (
            replace(found, radius=spreads["links"])
            if count == 1 and not smooth and (model.process.mean_weights == 1).all()
            else found
        )

    def edge_p_values(self, searched: float) -> Floats:
        """Of each pair, from what its target loses without it. Rows are fitted apart, so one climb
        drops a source from all."""
        objective, layout = self.objective.over(self.pairing.kept()), self.objective.layout
        known = np.full(self.theta.shape, np.nan) if objective.held is None else objective.held

        def best(held: Floats) -> Floats:
            objective.held = held
            with quietly():
                found = maximise(
                    objective, self.theta, self.shape_params, None, 0.01, max_passes=30
                )
            assert found.by_target is not None
            return found.by_target

        whole, gains = best(known), np.zeros((len(known),) * 2)
        for j in range(len(known)):
            announce("Testing the links", j / len(known))
            gains[:, j] = whole - best(np.where(layout.sources == j, 0.0, known))
        gains[layout.by_term(self.theta).sum(axis=0) == 0] = 0.0
        chances = freedom_of_edge(
            overlaps(self.model.kernel.mixture(objective.catalogue.span)), False
        )
        # One close pair of rare events can gain much, and its tail is that of a further freedom.
        freedoms = np.arange(chances.size) + (np.arange(chances.size) > 0)
        return tail(gains.ravel(), freedoms.astype(np.float64), chances, searched)
