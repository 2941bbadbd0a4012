"""Seeded models and awkward event sets that several test files share."""

import numpy as np
from hypothesis import strategies as st

import hawkeskit as hk


def random_model(n_types, seed=0, decay=2.0, radius=0.7, **options):
    """An asymmetric, partly sparse model with a total baseline near 1."""
    rng = np.random.default_rng(seed)
    matrix = rng.random((n_types, n_types)) * (rng.random((n_types, n_types)) < 0.4)
    matrix += 0.1 * np.eye(n_types)
    matrix *= radius / np.abs(np.linalg.eigvals(matrix)).max()
    baseline = rng.uniform(0.5, 1.5, n_types) / n_types
    return hk.Hawkes(baseline, matrix, hk.Exponential(decay), **options)


def about(count, model, seed=1):
    """About this many events from a stable model."""
    return model.simulate(end=count / model.stationary_rates.sum(), seed=seed)


@st.composite
def awkward_events(draw, max_types=4, max_events=60):
    """Events with ties, history, weights, silent types and several sequences, some empty."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_types, runs = draw(st.integers(1, max_types)), draw(st.integers(1, 4))
    count = draw(st.integers(1, max_events))
    times = rng.uniform(0, 10, count)
    if draw(st.booleans()):
        times = np.round(times, draw(st.integers(0, 1)))
    shift = draw(st.sampled_from([0.0, -5.0, 1.7e9]))
    return hk.Events(
        times + shift,
        rng.integers(n_types, size=count),
        sequence=rng.integers(runs, size=count),
        start={run: shift + rng.choice([-1.0, 0.0, 3.0]) for run in range(runs)},
        end={run: shift + rng.choice([10.0, 12.5]) for run in range(runs)},
        labels=range(n_types),
        weights=rng.uniform(0, 3, count) if draw(st.booleans()) else None,
    )


decays = st.sampled_from([1e-7, 0.03, 1.0, 7.0, 300.0, 1e8])


def low_rank_model(n_types, rank, seed=0, decay=2.0, symmetric=False, diagonal=False):
    rng = np.random.default_rng(seed)
    u, v = rng.gamma(0.3, size=(2, n_types, rank)) + 0.01
    v = u if symmetric else v
    scale = np.sqrt(0.6 / np.abs(np.linalg.eigvals(v.T @ u)).max())
    return hk.Hawkes(
        rng.uniform(0.5, 1.5, n_types) / n_types,
        kernel=hk.Exponential(decay),
        u=u * scale,
        v=v * scale,
        diagonal=rng.uniform(0, 0.3, n_types) * diagonal,
    )


def knotty_events(n_types, count=600, seed=0):
    """Ties longer than any block, gaps of 1e-7, history, weights, and an empty sequence."""
    rng = np.random.default_rng(seed)
    times = np.round(rng.uniform(0, 100, count))
    times[: count // 3] = 50
    times[-count // 3 :] += rng.exponential(1e-7, -(-count // 3))
    return hk.Events(
        times,
        rng.integers(n_types, size=count),
        sequence=rng.choice([0, 2, 3], count, p=[0.7, 0.2, 0.1]),
        start={0: 10, 1: 0, 2: -1, 3: 50},
        end=101,
        weights=rng.uniform(0, 2, count),
        labels=range(n_types),
    )


def signed_model(n_types, link, seed=0):
    """Self-inhibition, and links of both signs."""
    rng = np.random.default_rng(seed)
    matrix = rng.choice([-0.6, 0.5], (n_types, n_types)) * rng.uniform(0.5, 1, (n_types, n_types))
    matrix[0, -1], matrix[-1, 0] = 0.5, -0.6
    np.fill_diagonal(matrix, -0.5)
    return hk.Hawkes(rng.uniform(0.8, 1.5, n_types), matrix, hk.Exponential(2.0), link=link)
