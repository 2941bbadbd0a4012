"""How an event of a linear model has children: a mixture of channels, each an Erlang delay."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammainc

from hawkeskit.arrays import Floats, Ints, sum_by
from hawkeskit.loops.recursion import Bank, bank_of
from hawkeskit.parts.process import Process
from hawkeskit.simulation.alias import Alias, alias_tables
from hawkeskit.simulation.request import Past


class Routes(NamedTuple):
    """An event of type j and weight 1 has Poisson(`mean[j]`) children that may be born in time,
    and none with chance `childless[j]`.

    Each takes a channel c from `channels[j]`. It waits for `stages[c]` exponential stages of mean
    `waits[j, c]`, each known to be shorter than the window, as it is with chance `within[j, c]`.
    Its type is drawn from row `rows[j, c]` of `types`, or is j if that is negative. Where all
    sources agree, `waits`, `within` and `rows` have one row.
    """

    mean: Floats
    childless: Floats
    channels: Alias
    stages: Ints
    waits: Floats
    within: Floats
    rows: Ints
    types: Alias


class Legacy(NamedTuple):
    """The history's children: `mean[k]` of source `sources[k]` in channel `channels[k]`, with
    `stages[k]` stages left to wait."""

    mean: Floats
    sources: Ints
    channels: Ints
    stages: Ints


class Channels(NamedTuple):
    """Channel c gives source j `amounts[j, c]` children in all, at `rates[j, lanes[c]]`."""

    amounts: Floats
    rates: Floats
    lanes: Ints
    stages: Ints
    rows: Ints
    types: Floats

    def bank(self) -> Bank:
        return bank_of(self.rates, len(self.amounts), (int(self.stages.max()),))

    def shares(self) -> Floats:
        """Each row of `types` as chances."""
        totals = self.types.sum(axis=1, keepdims=True)
        return self.types / np.where(totals > 0, totals, 1.0)

    def waiting(self, past: Past, start: float) -> tuple[Floats, Ints]:
        """The past's children still to come, by stages passed, source and channel; and the stages
        that they have left. Stages have no memory, so row k of the state has passed k of them."""
        state = past.state(self.bank(), start, len(self.amounts))[:, :, self.lanes]
        left = np.maximum(self.stages - np.arange(len(state))[:, None, None], 0)
        return state * self.amounts * (left > 0), left


def channels_of(process: Process, span: float) -> Channels:
    count, kernel = process.n_types, process.delay
    if len(kernel.groups(count)) > 1:
        kinds = np.arange(count)
        rates = kernel.closed_form().rates[0].T
        amounts = process.excitation.matrix.T
        return Channels(amounts, rates, kinds, 1 + 0 * kinds, kinds[None], np.eye(count))
    rates, maps, *_ = kernel.groups(count)[0][1].mixture(span)
    terms, orders, lanes = np.nonzero(maps[0])
    by_term = [term.offspring() for term in process.terms]
    size, routes = len(by_term[0].types), by_term[0].rows.shape[1]
    amounts = np.hstack(
        [
            by_term[p].amounts * share
            for p, share in zip(terms, maps[0, terms, orders, lanes], strict=True)
        ]
    )
    rows = np.hstack([by_term[p].rows + p * size * (by_term[p].rows >= 0) for p in terms])
    types = np.vstack([own.types for own in by_term])
    return Channels(amounts, rates, lanes.repeat(routes), orders.repeat(routes) + 1, rows, types)


def plan_routes(process: Process, past: Past, start: float, end: float) -> tuple[Routes, Legacy]:
    found = channels_of(process, past.span(start, end))
    rates, stages = found.rates[:, found.lanes], found.stages
    within = -np.expm1(-rates * (end - start))
    amounts = found.amounts * within**stages
    waits, within, rows = map(np.ascontiguousarray, (1 / rates, within, found.rows))
    mean = amounts.sum(axis=1)
    by_source = alias_tables(amounts)
    types = alias_tables(found.types)
    routes = Routes(mean, np.exp(-mean), by_source, stages, waits, within, rows, types)
    owed, left = found.waiting(past, start)
    owed *= within**left
    passed, sources, channels = np.array(np.nonzero(owed))
    return routes, Legacy(
        owed[passed, sources, channels], sources, channels, stages[channels] - passed
    )


def owed_within(process: Process, past: Past, start: float, horizon: float | None) -> Floats:
    """The past's children of each type that are expected within the horizon; or, with no horizon,
    their rate at the start."""
    found = channels_of(process, past.span(start, start + (horizon or 0.0)))
    (owed, left), rates = found.waiting(past, start), found.rates[:, found.lanes]
    due = rates * (left == 1) if horizon is None else gammainc(np.maximum(left, 1), rates * horizon)
    children = (owed * due).sum(axis=0)
    rows = np.broadcast_to(found.rows, children.shape)
    by_row = sum_by(rows[rows >= 0], children[rows >= 0], len(found.types))
    return by_row @ found.shares() + (children * (rows < 0)).sum(axis=1)


def owed_by(process: Process, past: Past, start: float, delays: Floats) -> Floats:
    """The past's children of all types that are expected within each delay of the start."""
    found = channels_of(process, past.span(start, start + delays.max()))
    (owed, left), rates = found.waiting(past, start), found.rates[:, found.lanes]
    owed = owed if len(rates) > 1 else owed.sum(axis=1, keepdims=True)
    stages = np.maximum(left, 1)
    return np.array([(owed * gammainc(stages, rates * delay)).sum() for delay in delays])
