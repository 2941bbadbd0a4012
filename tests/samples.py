"""Seeded models and awkward event sets that several test files share."""

import numpy as np
from hypothesis import strategies as st
from pytest import approx

import hawkeskit as hk
from hawkeskit.loops.linear.sums import Columns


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
def awkward_events(draw, max_types=4, max_events=60, shifts=(0.0, -5.0, 1.7e9)):
    """Events with ties, history, weights, silent types and several sequences, some empty."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_types, runs = draw(st.integers(1, max_types)), draw(st.integers(1, 4))
    count = draw(st.integers(1, max_events))
    times = rng.uniform(0, 10, count)
    if draw(st.booleans()):
        times = np.round(times, draw(st.integers(0, 1)))
    shift = draw(st.sampled_from(shifts))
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


KERNELS = ("one", "scales", "target", "pair", "power", "heavy", "free", "bumps")
BASELINES = ("constant", "steps", "trend", "periodic", "smooth", "trial", "covariates", "sum")
BASELINES += ("lag basis", "last")


def some_kernel(kind, n_types, rng):
    return {
        "one": lambda: hk.Exponential(2.0),
        "scales": lambda: hk.Exponential([0.3, 4.0, 60.0]),
        "target": lambda: hk.Exponential(np.geomspace(0.5, 20, n_types), per="target"),
        "pair": lambda: hk.Exponential(np.exp(rng.uniform(-1, 3, (n_types, n_types))), per="pair"),
        "power": lambda: hk.PowerLaw(0.2, 2.2),
        "heavy": lambda: hk.PowerLaw(0.01, rng.choice([0.6, 1.0]), horizon=1e4),
        "free": lambda: hk.FreeForm(5, 3.0),
        "bumps": lambda: hk.Smooth(0.1, 1.5, stages=5),
    }[kind]()


def some_baseline(kind, n_types, rng, end=10.0):
    """Changes come at times that no rounded event has."""

    def rates(count):
        return rng.uniform(0.1, 1.5, (n_types, count))

    times = np.tile(np.append(-20, end * np.array([0.2137, 0.4571, 0.7313])), 4)
    table = {
        "time": times,
        "sequence": np.repeat(range(4), 4),
        "x": rng.random(16),
        "y": rng.normal(size=16),
    }
    return {
        "constant": lambda: rates(1)[:, 0],
        "steps": lambda: hk.Steps(at=[0.2513 * end, 0.7171 * end], rates=rates(3)),
        "trend": lambda: hk.Trend(2, (0.01357 * end, 0.9571 * end), rates=rates(5)),
        "periodic": lambda: hk.Periodic(np.pi, rates=rates(3)),
        "smooth": lambda: hk.Periodic(np.pi * 2, smooth=True, rates=rates(4)),
        "trial": lambda: hk.Periodic(np.e, from_start=True, rates=rates(2)),
        "covariates": lambda: (
            np.full(n_types, 2.0)
            + hk.Covariates(table, lags=[0, 0.517], effects=rates(4) / 6 - 0.1)
        ),
        "lag basis": lambda: (
            np.full(n_types, 2.0)
            + hk.Covariates(table, lags=np.arange(5) * 0.517, basis=2, effects=rates(4) / 6 - 0.1)
        ),
        "last": lambda: (
            hk.Steps(at=[0.5113 * end], rates=rates(2) / 3)
            + hk.SinceLast([0.1713, 0.9137], rates(2 * n_types), later=rates(1))
        ),
        "sum": lambda: (
            hk.Periodic(np.pi, rates=rates(3)) + hk.Steps(at=[0.5113 * end], rates=rates(2))
        ),
    }[kind]()


def rich_model(
    n_types,
    kernel="one",
    baseline="constant",
    marks=None,
    rank=None,
    link="linear",
    seed=0,
    end=10.0,
):
    rng = np.random.default_rng(seed)
    kernel, baseline = some_kernel(kernel, n_types, rng), some_baseline(baseline, n_types, rng, end)
    size = (kernel.n_terms,) * (kernel.n_terms > 1)
    if rank is None:
        matrix = rng.uniform(0.2, 1, (*size, n_types, n_types)) / n_types / kernel.n_terms
        parts = {
            "branching": matrix * (1 if link == "linear" else rng.choice([-1.5, 1.5], matrix.shape))
        }
    else:
        v = rng.random((*size, n_types, rank)) / rank / kernel.n_terms
        own = rng.random((*size, n_types)) * 0.3 / kernel.n_terms
        parts = {"u": rng.random((n_types, rank)) * 1.5 / n_types, "v": v, "diagonal": own}
    exponent = {"weight": None, "own": np.linspace(0.8, -0.5, n_types)}.get(marks, 0.8)
    rule = marks and hk.Marks(marks.replace("own", "exp"), exponent, rng.uniform(0.1, 1.9, 50))
    return hk.Hawkes(baseline, kernel=kernel, marks=rule, link=link, **parts)


@st.composite
def marked_events(draw, max_types=3, max_events=25):
    """`awkward_events` with marks, and perhaps gaps that hold events or cover a window's edge."""
    events = draw(awkward_events(max_types, max_events, shifts=[0.0]))
    rng = np.random.default_rng(0)
    gaps = draw(st.sampled_from([None, [(4, 6)], [(-2, 1), (2.5, 3.5), (5, 5.5), (9, 13)]]))
    return hk.Events(
        events.times,
        events.types,
        sequence=events.sequences,
        start=dict(enumerate(events.starts)),
        end=dict(enumerate(events.ends)),
        gaps=gaps,
        labels=events.labels,
        weights=events.weights,
        marks=rng.uniform(0.1, 3, events.times.size),
    )


def cut_everywhere(patch, events, stride):
    """Make every engine cut these events into chunks of a few instants."""
    instants = np.flatnonzero((np.diff(events.times) != 0) | (np.diff(events.sequences) != 0)) + 1
    edges = np.array([0, *instants[::stride], events.times.size])
    for loop in ("linear.dense", "linked.intervals", "linear.lowrank", "linear.filtered"):
        patch.setattr(f"hawkeskit.loops.{loop}.chunk_edges", lambda *_, **__: edges)


def assert_slopes(objective, theta, shape_params, value, curved=True, h=1e-4):
    """The gradient and curvature along one direction equal differences of `value`."""
    rng, size = np.random.default_rng(0), theta.shape[1]
    way, turn = rng.uniform(0.2, 1, theta.shape), rng.uniform(0.3, 1, shape_params.size)
    columns = Columns.every(len(theta), size - objective.problem.layout.n_levels)
    (local,) = objective(theta, shape_params, columns, np.ones(shape_params.size, bool))
    less, here, more = (
        value(theta + step * way, shape_params + step * turn) for step in (-h, 0, h)
    )
    slope = (local.gradient * way).sum() + (local.slope @ turn).sum()
    assert slope == approx((more - less) / (2 * h), rel=1e-5, abs=1e-5)
    both = np.column_stack([way, np.tile(turn, (len(theta), 1))])
    upper = np.triu(local.gram[:, : size + shape_params.size, : size + shape_params.size])
    bend = np.einsum("ia,iab,ib", both, upper + np.triu(upper, 1).swapaxes(1, 2), both)
    bend -= (
        2 * np.einsum("h,ihf,if", turn, local.cross, way[:, objective.problem.layout.branching])
        + turn @ local.bend.sum(axis=0) @ turn
    )
    assert not curved or -bend == approx((more - 2 * here + less) / h**2, rel=1e-3, abs=1e-3)
