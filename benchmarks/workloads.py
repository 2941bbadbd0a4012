"""Seeded models with spectral radius 0.7, decay 2 and a total baseline near 1."""

import os
from pathlib import Path

import numpy as np

import hawkeskit as hk

DECAY = 2.0
ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("HAWKESKIT_DATA", ROOT.parent / "shared" / "data"))


def order_book():
    book = DATA / "lobster_amzn_2012-06-21.csv"
    return book if book.exists() else ROOT / "examples" / "orders.csv"


def dense_model(n_types):
    rng = np.random.default_rng(0)
    linked = rng.random((n_types, n_types)) < max(0.3, 2 / n_types)
    matrix = rng.random((n_types, n_types)) * linked + 0.1 * np.eye(n_types)
    matrix *= 0.7 / np.abs(np.linalg.eigvals(matrix)).max()
    return hk.Hawkes(rng.uniform(0.5, 1.5, n_types) / n_types, matrix, hk.Exponential(DECAY))


def end_for(model, count):
    if not model.process.linear:
        return count / len(model.simulate(end=1e5, seed=0)) * 1e5
    return count / model.stationary_rates.sum()


def draw(model, count, seed=1):
    return model.simulate(end=end_for(model, count), seed=seed)


def fit_from_arrays(events, **options):
    """A fit whose time includes building `Events`, as a peer's includes checking its input."""
    times, types = np.array(events.times), events.types.astype(np.int64)
    labels = range(events.n_types)
    return lambda: hk.fit(
        hk.Events(times, types, start=0, end=events.end, labels=labels, marks=events.marks),
        progress=False,
        **options,
    )


def low_rank_model(n_types, rank, symmetric=False, concentration=0.3):
    """Each type leans to a few factors, and the more so the lower the concentration."""
    rng = np.random.default_rng(0)
    u, v = rng.gamma(concentration, size=(2, n_types, rank))
    v = u if symmetric else v
    scale = np.sqrt(0.7 / np.abs(np.linalg.eigvals(v.T @ u)).max())
    baseline = rng.uniform(0.5, 1.5, n_types) / n_types
    return hk.Hawkes(baseline, kernel=hk.Exponential(DECAY), u=u * scale, v=v * scale)


def relu_model(n_types):
    """The dense model with a third of its links, and type 0's own, turned to inhibition."""
    model = dense_model(n_types)
    signs = np.where(np.random.default_rng(1).random((n_types, n_types)) < 1 / 3, -1, 1)
    signs[0, 0] = -1
    return hk.Hawkes(model.baseline, signs * model.branching, model.kernel, link="relu")


def scales_model(n_types):
    """The dense model with each link shared out at random over three decays."""
    model = dense_model(n_types)
    shares = np.random.default_rng(2).dirichlet(np.ones(3), (n_types, n_types)).transpose(2, 0, 1)
    return hk.Hawkes(model.baseline, shares * model.branching, hk.Exponential([0.2, 2.0, 20.0]))


def power_model():
    return hk.Hawkes(1.0, 0.7, hk.PowerLaw(0.1, 1.6))


def etas_model():
    marks = hk.Marks("exp", 1.0, hk.GutenbergRichter(1.0, 2.5, 8.0, 0))
    return hk.Hawkes(1.0, 0.7, hk.PowerLaw(0.01, 1.2, 1e6), marks=marks)
