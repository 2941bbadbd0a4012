"""Backgrounds that imitate excitation, with or without true excitation on top."""

import numpy as np
from scipy.signal import lfilter

import hawkeskit as hk

# The background's mean rate is 1, and each drive has this many cells in a unit of time.
_CELLS = 4


def _cycle(rng, grid):
    period = rng.uniform(20, 100)
    return 1 + rng.uniform(0.5, 0.9) * np.sin(2 * np.pi * (grid / period + rng.random()))


def _trend(rng, grid):
    return 1 + rng.choice([-1, 1]) * rng.uniform(0.8, 1.8) * (grid / grid[-1] - 0.5)


def _shift(rng, grid):
    return np.where(
        grid < rng.uniform(0.2, 0.8) * grid[-1], 1, rng.uniform(1.5, 5) ** rng.choice([-1, 1])
    )


def _shocks(rng, grid):
    drive = np.ones(grid.size)
    for time in rng.uniform(0, grid[-1], rng.integers(1, 3 + grid[-1] // 2000)):
        age = np.maximum(grid - time, 0)
        drive += (grid > time) * rng.uniform(5, 30) * np.exp(-age / rng.uniform(10, 30))
    return drive


def _outage(rng, grid):
    since = grid / grid[-1] - rng.uniform(0.1, 0.7)
    return 1.0 * ((since < 0) | (since > rng.uniform(0.05, 0.25)))


def _days(rng, grid):
    # One time in four, the days are of a length that no clock would have.
    length = rng.choice([10, 24, 40, rng.uniform(10, 40)])
    days = (grid // length).astype(int)
    return rng.gamma(rng.uniform(1.5, 5), size=days[-1] + 1)[days]


def _smooth(rng, grid):
    keep = np.exp(-1 / (_CELLS * rng.uniform(10, 40)))
    noise = lfilter([1], [1, -keep], lfilter([1], [1, -keep], rng.standard_normal(grid.size)))
    return np.exp(rng.uniform(0.5, 0.9) * noise / noise.std())


DRIVES = {
    "a cycle": _cycle,
    "a trend": _trend,
    "a shift": _shift,
    "shocks": _shocks,
    "an outage": _outage,
    "overdispersed days": _days,
    "a smooth drive": _smooth,
}
TRAPS = [*DRIVES, "unequal sequences", "trial gain", "batches", "duplicates"]


def _background(name, rng, size):
    """Times, their sequences, and the length of each sequence."""
    if name in DRIVES:
        grid = np.arange(_CELLS * size) / _CELLS
        drive = DRIVES[name](rng, grid)
        times = np.repeat(grid, rng.poisson(drive / drive.mean() / _CELLS))
        return times + rng.random(times.size) / _CELLS, np.zeros(times.size, int), size
    length = {"unequal sequences": 20, "trial gain": 50}.get(name, size)
    gains = np.ones(size // length)
    if name == "unequal sequences":
        gains = rng.lognormal(0, rng.uniform(0.6, 1.2), gains.size)
    elif name == "trial gain":
        gains = rng.gamma(rng.uniform(3, 10), size=gains.size)
    runs = np.repeat(np.arange(gains.size), rng.poisson(length * gains / gains.mean()))
    return rng.uniform(0, length, runs.size), runs, length


def branching_of(n_types, radius, pattern):
    """Every column sums to the radius: on itself, on the next type, or on all alike."""
    shapes = np.eye(n_types), np.roll(np.eye(n_types), 1, 0), np.full((n_types,) * 2, 1 / n_types)
    return radius * shapes[pattern % 3]


def trap(name, events, n_types, radius, seed, decay=2.0):
    """About this many events, and the true branching. No drive changes in under 10 units."""
    rng = np.random.default_rng([seed, TRAPS.index(name)])
    copies = {"batches": 2.5, "duplicates": 1.3}.get(name, 1)
    times, runs, end = _background(name, rng, round(events * (1 - radius) / copies))
    branching = branching_of(n_types, radius, seed)
    born = [(times, rng.choice(n_types, times.size, p=rng.dirichlet(np.full(n_types, 5))), runs)]
    while born[-1][0].size:
        times, types, runs = born[-1]
        parents, targets = np.nonzero(sizes := rng.poisson(branching.T[types]))
        parents, targets = (np.repeat(a, sizes[parents, targets]) for a in (parents, targets))
        born.append(
            (times[parents] + rng.exponential(1 / decay, parents.size), targets, runs[parents])
        )
    times, types, runs = map(np.concatenate, zip(*born, strict=True))
    if copies > 1:
        extra = rng.poisson(1.5, times.size) if name == "batches" else rng.random(times.size) < 0.3
        times, types, runs = (np.repeat(column, 1 + extra) for column in (times, types, runs))
        # Half of the time the copies have stamps of their own, a moment apart.
        times = times + seed % 2 * rng.uniform(0, 1e-4, times.size)
    kept = times < end
    ends = dict.fromkeys(range(runs.max() + 1), end)
    found = hk.Events(
        times[kept], types[kept], sequence=runs[kept], labels=range(n_types), start=0, end=ends
    )
    return found, branching


def plain_model(n_types, seed):
    """Of varied speed and strength: all-to-all, sparse, or with one link."""
    rng = np.random.default_rng(seed)
    radius, crowd = rng.uniform(0.2, 0.7), np.exp(rng.uniform(np.log(0.2), np.log(4)))
    branching = branching_of(n_types, radius, 2)
    if n_types > 1 and seed % 3:
        branching = np.zeros((n_types, n_types))
        branching.flat[rng.choice(n_types**2, (1, n_types)[seed % 3 - 1], replace=False)] = (
            radius / (seed % 3)
        )
    model = hk.Hawkes(rng.dirichlet(np.full(n_types, 5)), branching, hk.Exponential(1))
    rate = model.stationary_rates.sum()
    return hk.Hawkes(model.baseline / rate, branching, hk.Exponential(1 / crowd))
