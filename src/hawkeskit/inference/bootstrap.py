"""Uncertainty from refitting the model's own simulations, for where curvature does not serve."""

from collections.abc import Callable, Iterator

import numpy as np

from hawkeskit.arrays import Floats, whole
from hawkeskit.data.events import Events
from hawkeskit.inference.uncertainty import Spread, Uncertainty, estimates_of
from hawkeskit.model import Hawkes
from hawkeskit.simulation.methods import Seed, seed_number
from hawkeskit.simulation.replica import replicate
from hawkeskit.work import announce

_ALL_LINKS_TYPES = 500
_STRONGEST = 1000


def refits(
    model: Hawkes, events: Events, refit: Callable[[Events], Hawkes], seed: Seed
) -> Iterator[Hawkes]:
    """Without end, each of a simulation in the events' windows."""
    rng = np.random.default_rng(seed_number(seed))
    while True:
        if len(replica := replicate(model.process, events, rng)):
            yield refit(replica)


def from_bootstrap(
    model: Hawkes, events: Events, refitted: Iterator[Hawkes], samples: int
) -> Uncertainty:
    count = model.n_types
    if model.rank is None or count <= _ALL_LINKS_TYPES:
        targets, sources = np.divmod(np.arange(count**2), count)
    else:
        targets, sources, _ = model.excitation.strongest(_STRONGEST)

    def measures(model: Hawkes) -> Floats:
        return np.concatenate(list(estimates_of(model, targets, sources).values()))

    estimate = measures(model)
    total, squares = np.zeros((2, estimate.size))
    for done in range(whole("samples", samples, least=2)):
        announce(f"Bootstrap {done + 1} of {samples}", done / samples)
        miss = measures(next(refitted)) - estimate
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
