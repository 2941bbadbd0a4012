"""The log-likelihood of times and places, with its derivatives, as the Newton climb reads it."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from hawkeskit.arrays import Array, Floats
from hawkeskit.families.spatial.catalogue import Catalogue, Exposure
from hawkeskit.families.spatial.forest import Trees
from hawkeskit.families.spatial.likelihood import Sources
from hawkeskit.families.spatial.pairing import Pairing, TreePairing
from hawkeskit.families.spatial.tables import tables_of
from hawkeskit.loops.linear.sums import Columns
from hawkeskit.loops.spatial.features import N_SPATIAL
from hawkeskit.loops.spatial.trees import Precision
from hawkeskit.optimise.matrices import symmetric
from hawkeskit.optimise.objective import Local, Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.kernels.delay import Delay
from hawkeskit.parts.marks.completeness import Seen

# Up to this many pairs, a climb sums them all.
_FEW_PAIRS = 2_000_000
# Beyond that, a node's error is held to this share of a rate, and for more events than the next to
# less: the estimates then move by a few hundredths of a standard error.
_SHARE, _MANY_EVENTS, _UNSURE = 0.01, 20_000, 0.3
# Among the shape parameters: the kernel's in time, the marks' exponent, and the kernel's in space.
IN_TIME, OF_MARKS, IN_SPACE = (
    slice(-N_SPATIAL),
    slice(-N_SPATIAL, 1 - N_SPATIAL),
    slice(1 - N_SPATIAL, None),
)


class SpatialObjective(Objective):
    """The `problem` is that of the events in the region, without their places."""

    def __init__(self, problem: Problem, kernel: Delay, catalogue: Catalogue) -> None:
        super().__init__(problem, kernel)
        self.catalogue = catalogue
        self.exposure: Exposure = catalogue.exposure
        self.pairing = Pairing(catalogue.scored_targets, catalogue.scored.types)
        self.unit = problem.weigher.unit if problem.weigher else 1.0
        events = catalogue.events
        self._scores = catalogue.space.scores(catalogue.marks, events.marks, events.times.size)

    @cached_property
    def _trees(self) -> Trees:
        return Trees.of(self.catalogue.points)

    def backgrounds(self, densities: Floats) -> Floats:
        return self.catalogue.scored_targets.value * densities[:, None]

    def paired(self, densities: Floats, theta: Floats, shape_params: Floats) -> Pairing:
        """For these densities of the background, and for parameters near these."""
        every = Pairing(self.catalogue.scored_targets, self.catalogue.scored.types)
        every = every.with_backgrounds(self.backgrounds(densities))
        targets, types = every.targets, every.types
        if not self.problem.allows_edges:
            return replace(every, targets=every.targets._replace(pasts=0 * targets.pasts))
        if every.n_pairs <= _FEW_PAIRS:
            return every
        precision = Precision(_SHARE * min(_MANY_EVENTS / types.size, 1.0) ** 0.3, _UNSURE, 0)
        kernels = self.sources(shape_params).kernels
        return TreePairing.of(every, self._trees, kernels, theta, precision)

    def over(self, pairing: Pairing, exposure: Exposure | None = None) -> Self:
        part = copy(self)
        part.pairing = pairing
        part.exposure = exposure or self.exposure
        return part

    def _weights(self, mark_param: Floats) -> list[Floats]:
        """Each event's, with the first two derivatives of its log."""
        events, weigher, cut = self.catalogue.events, self.problem.weigher, self.catalogue.cut
        weights = np.ones(events.times.size) if events.weights is None else events.weights
        slopes = bends = np.zeros(weights.size)
        if weigher is not None:
            norms = weigher.norms(mark_param)
            weights, sensitivities = weigher.weights(mark_param, norms, True, events)
            if sensitivities.size:
                slopes, bends = sensitivities, -norms[2][events.types]
        if cut is None or self.catalogue.marks is None:
            return [weights, slopes, bends]
        seen = Seen.of(self.catalogue.marks, mark_param[0] / self.unit, cut.rule.levels(events))
        slopes, bends = slopes + seen.slopes / self.unit, bends + seen.bends / self.unit**2
        return [weights * np.exp(seen.log_factors), slopes, bends]

    def sources(self, shape_params: Floats, derivatives: bool = False) -> Sources:
        own, span = shape_params[IN_TIME], self.catalogue.span
        kernel = self.catalogue.space.kernel.at(shape_params[IN_SPACE], self.unit)
        tables = tables_of(self.kernel.expand(own, span, derivatives), own.size * derivatives, span)
        weights, slopes, bends = self._weights(shape_params[OF_MARKS])
        precisions = 1 / kernel.variances(self._scores)
        columns = [weights, precisions, slopes, bends, self._scores / self.unit]
        return Sources.of(self.catalogue, columns, tables, kernel.tail)

    def _sums(self, sources: Sources, theta: Floats, shape: tuple[int, ...]) -> list[Floats]:
        """By type of target: the log rates, and the totals and Gram matrix of `pair_sums`."""
        size = theta.shape[1] + sources.tables.density.n_shape + N_SPATIAL + 1
        sums = [np.zeros((len(theta), *own)) for own in ((), shape, (size, size))]
        for code, parts in self.pairing.map(
            lambda own: (own.code, own.sums(sources.kernels, theta))
        ):
            for whole, part in zip(sums, parts, strict=True):
                whole[code] += part
        return sums

    def __call__(
        self, theta: Floats, shape_params: Floats, columns: Columns | None, learn: Array | None
    ) -> Iterator[Local]:
        learn = np.zeros(shape_params.size, bool) if learn is None else learn
        sources = self.sources(shape_params, bool(learn[IN_TIME].any()))
        n_shape, terms = sources.tables.density.n_shape, self.layout.n_terms
        learned = np.flatnonzero(learn[-n_shape - N_SPATIAL :])
        masses = sources.integrals(self.catalogue, self.exposure)[0]
        logs, totals, gram = self._sums(sources, theta, masses.shape)
        cost = np.append(self.exposure.costs, masses[:, 0, :terms].T)
        cross, second = _derivatives(totals - masses, n_shape, terms)
        cross, second = cross[:, learned], second[:, learned][:, :, learned]
        branching = theta[:, self.layout.branching]
        slope = np.einsum("bhf,bf->bh", cross, branching)
        bend = np.einsum("bhgf,bf->bhg", second, branching)
        gradient = gram[:, : cost.size, -1] - cost
        chosen = self._chosen_gram(gram, columns, cost.size + learned)
        value = logs - np.einsum("bf,f->b", theta, cost)
        yield Local(range(len(theta)), value, gradient, slope, chosen, cross, bend, cost)

    def _chosen_gram(self, gram: Floats, columns: Columns | None, learned: Array) -> Floats:
        if columns is None:
            return np.empty((len(gram), 0, 0))
        n_levels = self.layout.n_levels
        size = n_levels + int(columns.width.max()) + learned.size
        chosen = np.zeros((len(gram), size, size))
        for out, own, entries, width in zip(chosen, symmetric(gram), *columns[:2], strict=True):
            at = np.concatenate([np.arange(n_levels), n_levels + entries[:width], learned])
            out[: at.size, : at.size] = np.triu(own[np.ix_(at, at)])
        return chosen


def _derivatives(products: Floats, n_shape: int, terms: int) -> tuple[Floats, Floats]:
    """Of what a unit of each branching adds: in each shape parameter, and in each two."""
    count, size = len(products), n_shape + N_SPATIAL
    features, blocks = np.zeros((2, size, size), np.int64)
    features[:n_shape, n_shape:] = 1 + np.arange(N_SPATIAL)
    blocks[:n_shape, n_shape:] = 1 + np.arange(n_shape)[:, None]
    in_time, in_space = np.triu_indices(n_shape), np.triu_indices(N_SPATIAL)
    blocks[in_time] = 1 + n_shape + np.arange(in_time[0].size)
    features[n_shape:, n_shape:][in_space] = 1 + N_SPATIAL + np.arange(in_space[0].size)
    once = [0] * n_shape + [*range(1, 1 + N_SPATIAL)], [*range(1, 1 + n_shape)] + [0] * N_SPATIAL

    def taken(feature: Array, block: Array) -> Floats:
        own = products[:, :, feature[..., None], block[..., None] * terms + np.arange(terms)]
        return np.moveaxis(own, 1, -1).reshape(count, *feature.shape, -1)

    return taken(*np.array(once)), taken(symmetric(features), symmetric(blocks))  # type: ignore[arg-type]
