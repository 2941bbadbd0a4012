"""Uncertainty from refitting the model's own simulations, for where curvature does not serve."""

from collections.abc import Callable

import numpy as np

from hawkeskit.arrays import Floats, whole
from hawkeskit.data.events import Events
from hawkeskit.fitting.uncertainty import Spread, Uncertainty
from hawkeskit.model import Hawkes
from hawkeskit.simulation.methods import Seed, seed_number
from hawkeskit.work import announce

_ALL_LINKS_TYPES = 500
_STRONGEST = 1000


def _replica(model: Hawkes, events: Events, rng: np.random.Generator) -> Events:
    """New events in the same windows. A single sequence keeps its history."""
    lengths = events.ends - events.starts
    if events.n_sequences == 1:
        past = events.times < events.start
        history = events.replaced(past, bounds=np.array([0, past.sum()]), ends=events.starts)
        new = model.simulate(events.end, history=history, seed=rng)
        times, types = np.append(history.times, new.times), np.append(history.types, new.types)
        return new.replaced(times=times, types=types, bounds=np.array([0, times.size]))
    new = model.simulate(float(lengths.max()), paths=lengths.size, seed=rng)
    inside = new.times <= lengths[new.sequences]
    return new.replaced(inside, bounds=np.append(0, np.cumsum(inside))[new.bounds], ends=lengths)


def from_bootstrap(
    model: Hawkes, events: Events, refit: Callable[[Events], Hawkes], samples: int, seed: Seed
) -> Uncertainty:
    count, rng = model.n_types, np.random.default_rng(seed_number(seed))
    if model.rank is None or count <= _ALL_LINKS_TYPES:
        targets, sources = np.divmod(np.arange(count**2), count)
    else:
        targets, sources, _ = model.excitation.strongest(_STRONGEST)

    def measures(model: Hawkes) -> Floats:
        links, decay = model.excitation.entries(targets, sources), model.process.decay
        last = [np.log(decay), model.spectral_radius]
        return np.concatenate([model.baseline, links, decay * links, last])

    estimate = measures(model)
    total, squares = np.zeros((2, estimate.size))
    for done in range(whole("samples", samples, least=2)):
        announce(f"Bootstrap {done + 1} of {samples}", done / samples)
        while not len(replica := _replica(model, events, rng)):
            pass  # nothing can be fitted to no events
        miss = measures(refit(replica)) - estimate
        total, squares = total + miss, squares + miss**2
    error = np.sqrt(np.maximum(squares - total**2 / samples, 0.0) / (samples - 1))
    cuts = np.cumsum([count, targets.size, targets.size, 1])
    parts = zip(
        *(np.split(a, cuts) for a in (estimate, estimate - total / samples, error)), strict=True
    )
    baselines, links, jumps, log_decay, radius = (Spread(*part) for part in parts)
    one_event = 1 / np.maximum(events.counts[sources], 1)
    return Uncertainty(
        model,
        f"{samples} bootstrap refits",
        targets,
        sources,
        baselines._replace(smallest=1 / events.duration),
        links._replace(smallest=one_event),
        jumps._replace(smallest=one_event * model.process.decay),
        log_decay,
        radius,
    )
