"""The further events that one more event brings, through every generation."""

import numpy as np
from scipy.special import binom

from hawkeskit.arrays import Floats, whole
from hawkeskit.data.events import Events
from hawkeskit.errors import ExplosionError
from hawkeskit.parts.process import Process
from hawkeskit.simulation.methods import Seed, seed_number, simulate
from hawkeskit.simulation.request import History
from hawkeskit.work import announce

# Euler's inversion of a Laplace transform: an error of about exp(-_DAMPING), from so many terms of
# the series and then a binomial mean of so many more.
_DAMPING, _TERMS, _AVERAGED = 20.0, 60, 16
_MOST_GENERATIONS, _ENTRIES_AT_ONCE = 100_000, 1 << 22
# Under a link: the pasts that are tried, each this many of the slowest time scale long.
_PASTS, _SETTLING = 50, 10.0


def _euler_weights() -> Floats:
    tail = np.cumsum(binom(_AVERAGED, np.arange(_AVERAGED + 1))[::-1])[::-1] / 2**_AVERAGED
    weights = np.concatenate([[0.5], np.ones(_TERMS - 1), tail])
    return weights * (-1.0) ** np.arange(weights.size) * np.exp(_DAMPING / 2)


def _transforms(process: Process, span: float, at: Floats) -> list[tuple[slice, Floats]]:
    """Of each term, for the targets that share them: shape (points, terms, sources or 1)."""
    found = []
    for targets, own in process.delay.groups(process.n_types):
        rates, maps, *_ = own.mixture(span)
        stage = rates / (rates + at[:, None, None])
        powers = stage[:, None] ** np.arange(1, maps.shape[2] + 1)[:, None, None]
        found.append(
            (slice(targets.start, targets.stop), np.einsum("pmr,nmjr->npj", maps[0], powers))
        )
    return found


def _descendants(process: Process, source: int, delay: Floats) -> Floats:
    """By each delay above zero, a generation at a time."""
    weights = _euler_weights()
    points = np.divide.outer(_DAMPING / 2 + 1j * np.pi * np.arange(weights.size), delay).ravel()
    transforms = _transforms(process, float(delay.max()), points)
    parents = np.zeros((points.size, process.n_types), complex)
    parents[:, source] = 1.0
    total = np.zeros(parents.shape, complex)
    for _ in range(_MOST_GENERATIONS):
        children = np.empty(parents.shape, complex)
        for rows, own in transforms:
            amounts = (own * parents[:, None]).reshape(points.size, -1)
            children[:, rows] = process.applied(rows, amounts)
        total += children
        size = np.abs(children).max()
        if size <= 1e-16 * np.abs(total).max():
            terms = (total / points[:, None]).real.reshape(weights.size, delay.size, -1)
            return np.maximum(np.tensordot(weights, terms, 1) / delay[:, None], 0.0)
        if size > 1e9:
            break
        parents = children * process.finite_weights
    raise ExplosionError(
        f"At spectral radius {process.spectral_radius:.4g} the response grows without bound. "
        "Give shorter delays."
    )


def exact_response(process: Process, source: int, delays: Floats) -> Floats:
    """For a process that branches."""
    found, later = np.zeros((delays.size, process.n_types)), np.flatnonzero(delays > 0)
    each = (_TERMS + _AVERAGED) * process.n_types * len(process.terms)
    for rows in np.array_split(later, later.size * each // _ENTRIES_AT_ONCE + 1):
        if rows.size:
            found[rows] = _descendants(process, source, delays[rows])
    return found


def simulated_response(
    process: Process, frame: Events, source: int, delays: Floats, paths: int, seed: Seed
) -> Floats:
    """The mean difference between futures with and without the event, after typical pasts. `frame`
    is a blank window."""
    rng, every = np.random.default_rng(seed_number(seed)), np.empty(0, np.int64)
    last = process.schedule.since_last()
    slowest = max(process.time_scales(every, every)[1], last[0].ages[-1] if last else 0.0)
    each, order = -(-whole("paths", paths) // _PASTS), np.argsort(delays)
    total = np.zeros((delays.size + 1, process.n_types))
    nothing = History(np.empty(0), np.empty(0, np.int32), np.empty(0))
    for done in range(_PASTS):
        announce("Simulating the response", done / _PASTS)
        now = frame.start + _SETTLING * slowest * (1 + rng.random())
        drawn = simulate(process, frame.within(0, frame.start, now), nothing, seed=rng)
        weights = np.ones(drawn.times.size) if drawn.weights is None else drawn.weights
        if process.marks is not None and drawn.marks is not None:
            weights = weights * process.marks.weights(drawn.marks, drawn.types)
        past = History(drawn.times, drawn.types, weights)
        added = (
            np.append(own, more).astype(own.dtype)
            for own, more in zip(past, (now, source, 1), strict=True)
        )
        ahead = frame.within(0, now, now + float(delays.max()))
        for sign, history in ((1, History(*added)), (-1, past)):
            future = simulate(process, ahead, history, seed=rng, paths=each)
            rows = np.searchsorted(delays[order], future.times - now)
            np.add.at(total, (rows, future.types), sign)
    found = np.empty((delays.size, process.n_types))
    found[order] = np.cumsum(total[:-1], axis=0) / (each * _PASTS)
    return found
