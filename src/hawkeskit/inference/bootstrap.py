"""Uncertainty from refitting the model's own simulations, for where curvature does not serve."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from hawkeskit.arrays import Floats, Ints, whole
from hawkeskit.data.events import Events
from hawkeskit.inference.uncertainty import Spread, Uncertainty, estimates_of
from hawkeskit.model import Hawkes
from hawkeskit.parts.lowrank import LowRank
from hawkeskit.simulation.methods import Seed, seed_number
from hawkeskit.simulation.replica import replicate
from hawkeskit.work import announce

_ALL_LINKS_TYPES = 500
_STRONGEST = 1000
# Types are tamed to this much self-excitation, if they hold no more than this share of the events.
_TAME, _ODD_SHARE = 0.9, 0.2


def tamed(model: Hawkes, events: Events) -> Hawkes:
    """A low-rank model that can be simulated, if all that stood in the way was a few types that
    excite themselves without end, as one that sends a single burst seems to. Otherwise itself."""
    process = model.process
    if model.rank is None or process.surely_stable:
        return model
    kinds = np.arange(model.n_types)
    own = process.offspring.entries(kinds, kinds)
    wild = own > _TAME
    if events.counts[wild].sum() > _ODD_SHARE * len(events):
        return model
    calmer = np.where(wild, _TAME / np.maximum(own, _TAME), 1.0)
    terms = tuple(term.times(calmer) for term in process.terms)
    # They keep about as many events as they had.
    needed = (1 - _TAME) * events.counts / events.duration
    levels = process.levels.copy()
    levels[wild] = np.maximum(levels[wild], needed[wild, None] * (levels.shape[1] == 1))
    found = replace(process, terms=terms, levels=levels)
    return model.with_process(found) if found.surely_stable else model


def _covered(model: Hawkes, events: Events) -> tuple[Ints, Ints]:
    """Targets and sources: all, or the strongest and those between types that bring most events."""
    count = model.n_types
    if model.rank is None or count <= _ALL_LINKS_TYPES:
        return np.divmod(np.arange(count**2), count)
    shared = LowRank(model.u, model.v * events.counts[:, None], None, count)
    chosen = model.excitation.strongest(_STRONGEST), shared.strongest(_STRONGEST)
    pairs = np.concatenate([own.targets * count + own.sources for own in chosen])
    return np.divmod(np.unique(pairs), count)


def refits(
    model: Hawkes, events: Events, refit: Callable[[Events], Hawkes], seed: Seed
) -> Iterator[Hawkes]:
    """Without end, each of a simulation in the events' windows."""
    rng, process = np.random.default_rng(seed_number(seed)), tamed(model, events).process
    while True:
        if len(replica := replicate(process, events, rng)):
            yield refit(replica)


def counted(refitted: Iterator[Hawkes], samples: int) -> Iterator[Hawkes]:
    for done in range(whole("samples", samples, least=2)):
        announce(f"Bootstrap {done + 1} of {samples}", done / samples)
        yield next(refitted)


def from_bootstrap(model: Hawkes, events: Events, refitted: Iterable[Hawkes]) -> Uncertainty:
    targets, sources = _covered(model, events)

    def measures(model: Hawkes) -> Floats:
        return np.concatenate(list(estimates_of(model, targets, sources).values()))

    estimate, truth = measures(model), measures(tamed(model, events))
    total, squares = np.zeros((2, estimate.size))
    samples = 0
    for refit in refitted:
        samples += 1
        miss = measures(refit) - truth
        total, squares = total + miss, squares + miss**2
    error = np.sqrt(np.maximum(squares - total**2 / samples, 0.0) / (samples - 1))
    cuts = np.cumsum([part.size for part in estimates_of(model, targets, sources).values()])[:-1]
    parts = zip(
        *(np.split(a, cuts) for a in (estimate, estimate - total / samples, error)), strict=True
    )
    baselines, levels, links, jumps, shape_params, radius = (Spread(*part) for part in parts)
    one_event = 1 / np.maximum(events.counts[sources], 1)
    return Uncertainty(
        model,
        f"{samples} bootstrap refits",
        targets,
        sources,
        baselines._replace(smallest=1 / events.duration),
        levels,
        links._replace(smallest=one_event),
        jumps._replace(smallest=one_event * model.process.peaks.min()),
        shape_params,
        radius,
        samples,
    )
