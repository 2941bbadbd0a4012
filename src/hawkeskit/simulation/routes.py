"""How an event of a linear model has children: a mixture of channels, each an Erlang delay."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.engines.scan import bank_of
from hawkeskit.parts.process import Process
from hawkeskit.simulation.alias import Alias, alias_tables
from hawkeskit.simulation.request import History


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


class _Channels(NamedTuple):
    """Channel c gives source j `amounts[j, c]` children in all, at `rates[j, lanes[c]]`."""

    amounts: Floats
    rates: Floats
    lanes: Ints
    stages: Ints
    rows: Ints
    types: Floats


def _channels(process: Process, span: float) -> _Channels:
    count, kernel = process.n_types, process.delay
    if process.low_rank:
        _, u, v, own = process.factors()
        amounts = np.dstack([v * u.sum(axis=0), own]).reshape(count, -1)
        lanes, rows = np.divmod(np.arange(amounts.shape[1]), u.shape[1] + 1)
        rows[rows == u.shape[1]] = -1
        return _Channels(amounts, np.array([process.decays]), lanes, 1 + 0 * lanes, rows[None], u.T)
    if len(kernel.groups(count)) > 1:
        kinds, rates = np.arange(count), kernel.shape().rates[0].T
        amounts = process.excitation.matrix.T
        return _Channels(amounts, rates, kinds, 1 + 0 * kinds, kinds[None], np.eye(count))
    rates, maps, *_ = kernel.groups(count)[0][1].mixture(span)
    terms, orders, lanes = np.nonzero(maps[0])
    types = np.vstack([term.matrix.T for term in process.terms])
    rows = terms * count + np.arange(count)[:, None]
    amounts = types.sum(axis=1)[rows] * maps[0, terms, orders, lanes]
    return _Channels(amounts, rates, lanes, orders + 1, rows, types)


def plan_routes(
    process: Process, history: History, start: float, end: float
) -> tuple[Routes, Legacy]:
    found = _channels(process, end - history.times.min(initial=start))
    rates, stages = found.rates[:, found.lanes], found.stages
    within = -np.expm1(-rates * (end - start))
    amounts = found.amounts * within**stages
    waits, within, rows = map(np.ascontiguousarray, (1 / rates, within, found.rows))
    mean, by_source, types = amounts.sum(axis=1), alias_tables(amounts), alias_tables(found.types)
    routes = Routes(mean, np.exp(-mean), by_source, stages, waits, within, rows, types)
    # Stages have no memory, so row k of the state is the weight that has passed k of them.
    bank = bank_of(found.rates, process.n_types, (int(stages.max()),))
    state = history.state(bank, start, process.n_types)[:, :, found.lanes]
    left = stages - np.arange(len(state))[:, None, None]
    owed = np.where(left > 0, state * found.amounts * within ** np.maximum(left, 0), 0.0)
    passed, sources, channels = np.nonzero(owed)
    return routes, Legacy(
        owed[passed, sources, channels], sources, channels, stages[channels] - passed
    )
