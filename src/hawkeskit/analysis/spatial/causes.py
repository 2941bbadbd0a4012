"""Which earlier event caused each one, when places have a say."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hawkeskit.analysis.attribution import Attribution, require_listable
from hawkeskit.arrays import Floats, Ints
from hawkeskit.errors import InputError
from hawkeskit.families.spatial.likelihood import Likelihood
from hawkeskit.families.spatial.pairing import Batch, Pairing
from hawkeskit.loops.spatial.pairs import pair_parents
from hawkeskit.work import job

# A node of the trees is opened if it may hold this chance of being the parent. With few events, all
# that could matter are.
_LEAST_CHANCE, _FEW_PAIRS, _NO_CHANCE = 1e-3, 20_000_000, 1e-12


def _pairing(likelihood: Likelihood) -> Pairing:
    every = likelihood.every_pair
    return likelihood.listed(
        every, _NO_CHANCE if every.n_pairs <= _FEW_PAIRS else _LEAST_CHANCE, 1.0
    )


class Parents(NamedTuple):
    """For each scored event: its likeliest parents, what they add to its rate, and one that is
    `drawn` by its chance. -1 stands for none."""

    likeliest: Ints
    effects: Floats
    drawn: Ints

    @staticmethod
    def of(likelihood: Likelihood, top: int) -> Parents:
        process, rates = likelihood.process, likelihood.rates
        by_term, kernels = process.layout.by_term(process.theta()), likelihood.sources.kernels
        draws = np.random.default_rng(0).random(rates.size) * rates - likelihood.backgrounds
        shape = rates.size, top
        found = Parents(np.full(shape, -1), np.zeros(shape), np.full(rates.size, -1))

        def search(batch: Batch) -> None:
            own = Parents._make(part[batch.rows] for part in found)
            effects = batch.effects(kernels, by_term)
            pair_parents(batch.lists, effects, draws[batch.rows], *own)
            for whole, part in zip(found, own, strict=True):
                whole[batch.rows] = part

        list(_pairing(likelihood).map(search))
        events = np.append(likelihood.catalogue.order, -1)
        return Parents(events[found.likeliest], found.effects, events[found.drawn])


@dataclass(frozen=True, eq=False, repr=False)
class SpatialAttribution(Attribution):
    _likelihood: Likelihood

    @cached_property
    def shares(self) -> Floats:
        likelihood, layout, count = self._likelihood, self._process.layout, self.events.n_types
        theta, kernels = self._process.theta(), likelihood.sources.kernels

        def owed(batch: Batch) -> tuple[int, Floats]:
            levels = batch.sums(kernels, theta)[2][: theta.shape[1], -1]
            return batch.code, (theta[batch.code] * levels)[layout.places].sum(axis=0)

        shares = np.zeros((count, count))
        with job():
            for code, own in _pairing(likelihood).map(owed):
                shares[code] += own
        return shares / np.maximum(self.events.counts, 1)[:, None]


def attribute_in_space(likelihood: Likelihood, top: int) -> Attribution:
    events, rates = likelihood.catalogue.events, likelihood.rates
    require_listable(events, top)
    if not rates.all():
        time = events.clock.show(likelihood.catalogue.scored.times[rates.argmin()])
        raise InputError(f"The model gives the event at {time} no intensity, so it has no cause.")
    parents, effects, _ = Parents.of(likelihood, top)
    chances = np.minimum(likelihood.backgrounds / rates, 1.0), parents, effects / rates[:, None]
    return SpatialAttribution(*chances, events, likelihood.process, likelihood)
