"""The curvature of a likelihood with places at its optimum, and how its gradient varies.

A deviation is a move of theta, laid flat, and then of the shape parameters. The outer products of a
set of deviations add up to a covariance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats
from hawkeskit.families.spatial.objective import SpatialObjective
from hawkeskit.families.spatial.pairing import Pairing
from hawkeskit.families.spatial.search import limits_of
from hawkeskit.inference.blocks import Block, Row, block_of, shape_param_covariance
from hawkeskit.inference.curvature import Optimum
from hawkeskit.inference.stretches import block_widening
from hawkeskit.loops.linear.sums import Columns
from hawkeskit.model import Hawkes
from hawkeskit.optimise.matrices import root_of
from hawkeskit.parts.kernels.expansion import NUDGE
from hawkeskit.work import announce

_BLOCKS, _EVENTS_A_BLOCK = 30, 25


class Curvature(NamedTuple):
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
    def optimum(self) -> Optimum:
        return Optimum(self.model, self.objective.problem, self.learn)

    @cached_property
    def curvature(self) -> Curvature:
        objective, theta = self.objective.over(self.pairing), self.theta
        layout, learn = objective.layout, self.learn & self.identified
        (local,) = objective(
            theta, self.shape_params, Columns.every(len(theta), layout.places.size), learn
        )
        blocks = []
        for i, own in enumerate(zip(theta, self.optimum.held, objective.counts, strict=True)):
            row = Row.of(layout, local, i, *own)
            blocks.append(block_of(row, row.free(row.regular(layout.terms < 0)), True))
        covariance, known = shape_param_covariance(
            np.sum([own.curvature for own in blocks], axis=0)
        )
        pinned = learn.copy()
        pinned[learn] = known
        # Theta follows a move of the shape parameters, and each target has its own noise besides.
        responses = np.hstack([*(own.response for own in blocks), np.eye(learn.size)[learn]])
        parts = [root_of(covariance).T @ responses]
        for i, block in enumerate(blocks):
            parts.append(np.zeros((block.free.sum(), responses.shape[1])))
            parts[-1][:, i * layout.size + np.flatnonzero(block.free)] = block.root().T
        return Curvature(blocks, pinned, np.vstack(parts), local.cost)

    @property
    def deviations(self) -> Floats:
        return self.curvature.deviations

    def _gradient(self, low: float, high: float) -> Floats:
        """Of the log-likelihood of the events between two times."""
        catalogue = self.objective.catalogue
        times, observation = catalogue.scored.times, catalogue.events.observation
        edges = (np.clip(own, low, high) for own in (observation.starts, observation.ends))
        exposure = catalogue.exposure_of(
            catalogue.events.replaced(observation=observation.moved(*edges))
        )
        pairing = self.pairing.only(np.flatnonzero((low <= times) & (times < high)))
        local = self.objective.over(pairing, exposure).first_order(
            self.theta, self.shape_params, self.learn
        )
        slopes = np.zeros(self.learn.size)
        slopes[self.learn] = local.slope.sum(axis=0)
        return np.append(local.gradient, slopes)

    @cached_property
    def by_blocks(self) -> Floats:
        """Deviations from how the gradient varies over stretches of time, which hold whether or not
        the model does."""
        times = self.objective.catalogue.scored.times
        if (count := min(_BLOCKS, times.size // _EVENTS_A_BLOCK)) < 4:
            return self.deviations[:0]
        announce("Standard errors, from blocks")
        cuts = np.sort(times)[np.arange(1, count) * times.size // count]
        gradients = np.array([self._gradient(*own) for own in pairwise([-np.inf, *cuts, np.inf])])
        gradients -= gradients.mean(axis=0)
        return block_widening(count) * gradients @ self.deviations.T @ self.deviations

    def draws(self, count: int, rng: np.random.Generator, doubted: bool) -> list[Hawkes]:
        """Pairs of draws are opposite, so that a few have the right mean."""
        drawn = rng.standard_normal(((count + 1) // 2, len(self.deviations))) @ self.deviations
        if doubted and len(blocks := self.by_blocks):
            plain, wide = ((part**2).sum(axis=0) for part in (self.deviations, blocks))
            beyond = np.sqrt(np.maximum(1 - plain / np.maximum(wide, 1e-300), 0.0))
            drawn += rng.standard_normal((len(drawn), len(blocks))) @ blocks * beyond
        deviations = [sign * one for one in drawn for sign in (1, -1)]
        return [self._deviated(one) for one in deviations[:count]]

    def _deviated(self, deviation: Floats) -> Hawkes:
        """What would pass a bound stops there."""
        theta = self.theta + deviation[: self.theta.size].reshape(self.theta.shape)
        low, high = limits_of(self.objective)
        shape_params = np.fmin(np.fmax(self.shape_params + deviation[theta.size :], low), high)
        # An entry that the data hardly bears on still cannot account for more events than came.
        most = (self.objective.counts[:, None] + 3) / np.maximum(self.curvature.cost, 1e-300)
        return self.model_at(np.clip(theta, 0.0, 2 * self.theta + most), shape_params)

    @cached_property
    def _nudged(self) -> list[tuple[Hawkes, Hawkes]]:
        def at(nudge: Floats) -> Hawkes:
            return self.model_at(self.theta, self.shape_params + nudge)

        return [(at(own), at(-own)) for own in NUDGE * np.eye(self.learn.size)[self.learn]]

    def slopes(self, measure: Callable[[Hawkes], Floats]) -> Floats:
        """Of what is measured of a model, in each shape parameter."""
        slopes = np.zeros((self.learn.size, measure(self.model).size))
        for k, (ahead, behind) in zip(np.flatnonzero(self.learn), self._nudged, strict=True):
            with np.errstate(invalid="ignore"):  # of a radius that is infinite
                slopes[k] = np.nan_to_num(measure(ahead) - measure(behind)) / (2 * NUDGE)
        return slopes
