"""All that a history will still trigger, through every generation and with no time limit."""

from dataclasses import replace

import numpy as np

from hawkeskit.arrays import Floats, Ints, frozen
from hawkeskit.data.events import Events
from hawkeskit.parts.baselines.whole import Baseline
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.parts.process import Process
from hawkeskit.simulation.future import Future
from hawkeskit.simulation.methods import Seed, simulate
from hawkeskit.simulation.request import History, Past
from hawkeskit.simulation.routes import channels_of, owed_within


def _ended(process: Process, future: Future) -> tuple[Process, Past, float]:
    """The same cascades, under a kernel that has an end, and the time from which they count.

    Delays change no cascade's size. So a kernel with no end gives way to an exponential of its
    whole mass, and the history to one event of each type, with the weight that is not yet spent.
    """
    if process.memory < np.inf:
        return process, future.past, future.since
    count, mass = process.n_types, process.total_mass
    channels = channels_of(process, future.past.span(future.since, future.since))
    shares = channels.amounts.sum(axis=0) / (process.excitation.matrix.sum() or 1.0)
    state = future.past.state(channels.bank(), future.since, count)[0][:, channels.lanes]
    # The mixture lacks the furthest tail, of which nothing is spent yet.
    unspent = state @ shares + state[:, 0] * (mass - shares.sum())
    terms = (process.excitation.times(np.full(count, mass)),)
    history = History(np.zeros(count), np.arange(count, dtype=np.int32), unspent / mass)
    return replace(process, terms=terms, kernel=Exponential(1.0)), history, 0.0


def mean_cascade(process: Process, future: Future) -> Floats:
    """By type, for a linear model."""
    if not process.surely_stable:
        return np.full(process.n_types, np.inf)
    if process.total_mass == np.inf:  # and no link
        return np.zeros(process.n_types)
    ended, past, since = _ended(process, future)
    return ended.offspring.total_effect(owed_within(ended, past, since, np.inf))


def cascade_sizes(process: Process, future: Future, paths: int, seed: Seed) -> Ints:
    """Draws, for a stable linear model."""
    if process.total_mass == np.inf:
        return np.zeros(paths, np.int64)
    ended, past, since = _ended(process, future)
    unfed = replace(ended, schedule=Baseline(), levels=frozen(np.zeros((process.n_types, 1))))
    end = since + 2 * ended.memory / (1 - ended.spectral_radius)
    forever = Events.blank(future.frame.labels, future.frame.clock, since, end)
    return simulate(unfed, forever, past, seed=seed, paths=paths).sizes
