"""A known model with places, on given events: its rates, its integral and its likelihood."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.families.spatial.catalogue import Catalogue, Exposure, Queries
from hawkeskit.families.spatial.forest import Trees
from hawkeskit.families.spatial.pairing import Pairing, TreePairing, backgrounds_of
from hawkeskit.families.spatial.tables import DelayTables, tables_of
from hawkeskit.loops.spatial.features import N_FEATURES
from hawkeskit.loops.spatial.pairs import Kernels, Targets, integrals
from hawkeskit.loops.spatial.trees import Precision
from hawkeskit.parts.marks.completeness import with_unseen
from hawkeskit.parts.process import Process
from hawkeskit.parts.spatial.space import Space
from hawkeskit.work import announce, in_order

# Up to this many pairs, a likelihood sums them all.
ALL_PAIRS = 500_000_000
# Beyond that, this is the standard deviation of its error in nats an event. A log rate's error
# also biases it by half of its square, so that is held to the second.
_ERROR_AN_EVENT, _MOST_NOISE = 2e-6, 2e-3
_ROUGH_SHARE = 0.003
_SOURCES_A_TASK = 8192


class Sources(NamedTuple):
    """The rows that loops read, with the kernels that they share."""

    rows: Floats
    tables: DelayTables
    tail: float

    @staticmethod
    def of(
        catalogue: Catalogue, columns: list[Floats], tables: DelayTables, tail: float
    ) -> Sources:
        """`columns` are those from the weight on, for each event."""
        rows = np.empty((catalogue.order.size, 4 + len(columns)))
        rows[:, :4] = catalogue.points
        for k, column in enumerate(columns, 4):
            rows[:, k] = column[catalogue.order]
        return Sources(rows, tables, tail)

    @property
    def kernels(self) -> Kernels:
        return Kernels(self.rows, self.tables.density, self.tail)

    def integrals(self, catalogue: Catalogue, exposure: Exposure) -> tuple[Floats, Floats]:
        """The products of `pair_sums`, over the region and the windows, for each type of source.
        And for each event, the share of its kernel in the region, and then of each term in the
        windows."""
        profiles, table, bounds = (
            catalogue.edge_view.profiles,
            self.tables.integral,
            catalogue.bounds,
        )
        shares = np.empty((len(self.rows), 1 + table.terms))
        totals = np.zeros((bounds.size - 1, N_FEATURES, table.cubics.shape[2]))
        tasks = [
            (code, slice(low, min(low + _SOURCES_A_TASK, bounds[code + 1])))
            for code in range(len(totals))
            for low in range(bounds[code], bounds[code + 1], _SOURCES_A_TASK)
        ]

        def integrate(task: tuple[int, slice]) -> Floats:
            own, out = task[1], np.zeros(totals.shape[1:])
            view = profiles._replace(firsts=profiles.firsts[own.start : own.stop + 1])
            kernels = Kernels(self.rows[own], table, self.tail)
            integrals(kernels, view, catalogue.runs[own], exposure.steps, shares[own], out)
            return out

        for (code, _), out in zip(
            tasks, in_order(integrate, tasks, 200.0 * len(shares)), strict=True
        ):
            totals[code] += out
        by_event = np.empty(shares.shape)
        by_event[catalogue.order] = shares
        return totals, by_event


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The catalogue's events are in the model's codes and region. Where it is `rough`, rates may
    err by about a hundredth, which a test does not notice."""

    process: Process
    space: Space
    catalogue: Catalogue
    rough: bool = False

    @staticmethod
    def of(process: Process, space: Space, events: Events) -> Likelihood:
        return Likelihood(process, space, Catalogue(events, space, process.schedule, process.marks))

    @cached_property
    def weights(self) -> Floats:
        events = self.process.weighed(with_unseen(self.process.marks, self.catalogue.events))
        return np.ones(events.times.size) if events.weights is None else events.weights

    @cached_property
    def scores(self) -> Floats:
        events = self.catalogue.events
        return self.space.scores(self.process.marks, events.marks, events.times.size)

    def _sources(self, span: float) -> Sources:
        delay, kernel = self.process.delay, self.space.kernel
        tables = tables_of(delay.expand(delay.shape_params(), span), 0, span)
        columns = [self.weights, 1 / kernel.variances(self.scores), *[0 * self.scores] * 3]
        return Sources.of(self.catalogue, columns, tables, kernel.tail)

    @cached_property
    def sources(self) -> Sources:
        return self._sources(self.catalogue.span)

    def _in_space(self, targets: Targets, queries: Queries) -> Pairing:
        densities = self.space.densities(*queries[:3])
        return Pairing(targets._replace(value=targets.value * densities[:, None]), queries.types)

    @cached_property
    def every_pair(self) -> Pairing:
        return self._in_space(self.catalogue.scored_targets, self.catalogue.scored)

    @cached_property
    def trees(self) -> Trees:
        return Trees.of(self.catalogue.points)

    def listed(
        self, every: Pairing, share: float, unsure: float, kernels: Kernels | None = None
    ) -> TreePairing:
        kernels, precision = kernels or self.sources.kernels, Precision(share, unsure, 0)
        return TreePairing.of(every, self.trees, kernels, self.process.theta(), precision)

    def _rates(self, every: Pairing, kernels: Kernels) -> Floats:
        theta = self.process.theta()
        if not theta[:, self.process.layout.branching].any():
            return backgrounds_of(every.targets, every.types, theta)
        if self.rough and every.n_pairs > ALL_PAIRS / 20:
            every = self.listed(every, _ROUGH_SHARE, 0.0, kernels)
        elif every.n_pairs > ALL_PAIRS:
            noise = min(_ERROR_AN_EVENT * math.sqrt(every.types.size), _MOST_NOISE)
            every = self.listed(every, noise, 0.0, kernels).within(noise)
        announce("Summing over pairs")
        return np.maximum(every.rates(kernels, theta), 0.0)

    @cached_property
    def rates(self) -> Floats:
        """At each scored event, of all the model's events, seen or not."""
        return self._rates(self.every_pair, self.sources.kernels)

    @property
    def backgrounds(self) -> Floats:
        """The part of each of the `rates` that nothing triggers."""
        return backgrounds_of(self.every_pair.targets, self.every_pair.types, self.process.theta())

    def excitation_at(self, queries: Queries) -> Floats:
        none = np.empty((queries.times.size, 0))
        every = Pairing(self.catalogue.targets(queries, none.astype(np.int32), none), queries.types)
        ahead = max(float(queries.times.max(initial=-np.inf)) - self.catalogue.events.end, 0.0)
        return self._rates(every, self._sources(self.catalogue.span + ahead).kernels)

    @cached_property
    def _integrals(self) -> tuple[Floats, Floats]:
        return self.sources.integrals(self.catalogue, self.catalogue.exposure)

    @property
    def totals(self) -> Floats:
        """The number of events of each type that it expects."""
        masses = self._integrals[0][:, 0, : len(self.process.terms)].T
        return self.process.theta() @ np.append(self.catalogue.exposure.costs, masses)

    @property
    def children(self) -> Floats:
        """Those that each event is expected to have in the windows, anywhere."""
        by_source = np.array([term.matrix.sum(axis=0) for term in self.process.terms]).T
        masses = by_source[self.catalogue.events.types] * self._integrals[1][:, 1:]
        return np.maximum(self.weights * masses.sum(axis=1), 0.0)

    @property
    def logs(self) -> Floats:
        """Of the rate of the events that were seen, at each scored one."""
        with np.errstate(divide="ignore"):
            return np.log(self.rates) + self.catalogue.log_seen

    @property
    def value(self) -> float:
        return float(self.logs.sum() - self.totals.sum())

    def in_time(self) -> tuple[Process, Events]:
        """A model and events with no places, whose intensity is this one's over the whole region.
        Events outside the region are among them."""
        weights = self.weights * self._integrals[1][:, 0]
        events = self.catalogue.events.replaced(weights=weights, places=None, region=None)
        return replace(self.process, marks=None), events
