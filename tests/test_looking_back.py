"""The pass that looks back over recent events gives the sums of the one that carries a state."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import hawkeskit as hk
from hawkeskit.engines import engine
from hawkeskit.fitting.fit import recipe_for
from hawkeskit.loops.linear.sums import Columns
from hawkeskit.loops.uniforms import distance_from_uniform, lagged
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.quadratic import factorise_each, solve_each

TYPES = 60
RNG = np.random.default_rng(0)
TIMES = np.sort(RNG.uniform(0, 3000, 3000))
KINDS = RNG.integers(TYPES, size=TIMES.size)
EVENTS = {
    "plain": lambda: hk.Events(TIMES, KINDS),
    "ties": lambda: hk.Events(np.round(TIMES), KINDS),
    "history and a gap": lambda: hk.Events(TIMES, KINDS, start=500, gaps=[(1000, 1003)]),
    "sequences": lambda: hk.Events(TIMES % 100, KINDS, sequence=TIMES // 100, start=0, end=100),
    "weights": lambda: hk.Events(TIMES, KINDS, weights=1 + KINDS % 7 * 100.0 * (TIMES % 1 < 0.1)),
    "a burst": lambda: hk.Events(np.where(abs(TIMES - 900) < 500, 400 + TIMES / 1e4, TIMES), KINDS),
}


def sums(monkeypatch, back, problem, kernel, theta):
    monkeypatch.setattr(engine, "looks_back", lambda *_: back)
    objective, scales = Objective(problem, kernel), kernel.shape_params()
    columns = Columns.every(TYPES, scales.size * TYPES)._replace(faint=1e-13)
    batches = list(objective(theta, scales, columns, np.ones(scales.size, bool)))
    names = "value", "gradient", "slope", "cross", "bend", "gram"
    found = {name: np.concatenate([getattr(local, name) for local in batches]) for name in names}
    return found | {"gram": np.triu(found["gram"]), "alone": objective.value(theta, scales)}


@pytest.mark.parametrize("name", EVENTS)
@pytest.mark.parametrize("decays", [[2.0], [1.0, 30.0]])
def test_both_passes_give_the_same_sums(monkeypatch, name, decays):
    events, kernel, rng = EVENTS[name](), hk.Exponential(decays), np.random.default_rng(1)
    baseline = hk.Periodic(50, 4) if len(decays) > 1 else None
    problem = recipe_for(events, kernel=kernel, baseline=baseline).problem(events)
    theta = problem.diffuse(len(decays))
    theta *= rng.random(theta.shape) * (rng.random(theta.shape) < 0.5)
    # With next to no baseline, an event long before may be all that explains one.
    theta[:, problem.layout.levels] = np.where(np.arange(TYPES) % 2, 0.01, 1e-30)[:, None]
    theirs, ours = (sums(monkeypatch, back, problem, kernel, theta) for back in (False, True))
    sizes = np.sqrt(np.einsum("baa->ba", theirs["gram"])) + 1
    for found in (theirs, ours):
        found["gram"] /= sizes[:, :, None] * sizes[:, None]
    for part, value in theirs.items():
        np.testing.assert_allclose(ours[part], value, rtol=1e-7, atol=1e-7, err_msg=part)
    assert ours["alone"] == approx(theirs["alone"], rel=1e-13)


def test_a_fit_and_its_errors_are_the_same_either_way(monkeypatch):
    matrix = 0.5 * np.roll(np.eye(150), 1, axis=0)
    events = hk.Hawkes(np.full(150, 0.003), matrix, hk.Exponential(2.0)).simulate(20_000, seed=1)
    choices, usual = [], engine.looks_back
    monkeypatch.setattr(engine, "looks_back", lambda *a: choices.append(usual(*a)) or choices[-1])
    ours = hk.fit(events)
    errors = ours.standard_errors.branching
    assert np.mean(choices) > 0.5
    monkeypatch.setattr(engine, "looks_back", lambda *_: False)
    theirs = hk.fit(events)
    assert ours.log_likelihood == approx(theirs.log_likelihood, abs=2e-3)
    assert errors == approx(replace(ours).standard_errors.branching, rel=1e-2)


def test_a_link_that_only_faint_traces_show_is_found(monkeypatch):
    """Each child comes six e-foldings after its parent."""
    monkeypatch.setattr(engine, "looks_back", lambda *_: back)
    parents, rng = np.arange(1, 2001) * 1000.0, np.random.default_rng(0)
    times = np.concatenate([parents, parents + 3, rng.uniform(0, 2e6, 6000)])
    events = hk.Events(times, np.append(np.repeat([0, 1], 2000), rng.integers(2, TYPES, size=6000)))
    start = hk.Hawkes(events.counts / 2e6, np.zeros((TYPES, TYPES)), hk.Exponential(2.0))
    fits = []
    for back in (False, True):  # noqa: B007
        fits.append(hk.fit(events, kernel=start.kernel, initial=start))
    assert fits[1].log_likelihood == approx(fits[0].log_likelihood, abs=2e-3)
    assert fits[1].model.branching[1, 0] == approx(1, abs=0.01)


@pytest.mark.parametrize("size", [3, 25, 38, 131])
def test_a_blocked_cholesky_solves_as_numpy_does(size):
    rng = np.random.default_rng(size)
    rows, free = rng.normal(size=(2 * size, size)), rng.random((1, size)) < 0.95
    matrix, vector = rows.T @ rows, rng.normal(size=(1, 1, size))
    wanted = np.linalg.solve(matrix[np.ix_(free[0], free[0])], vector[0, 0, free[0]])
    factorise_each(np.triu(matrix)[None], free, factors := np.full((1, size, size), np.nan))
    solve_each(factors, free, vector)
    assert vector[0, 0, free[0]] == approx(wanted)


@pytest.mark.parametrize("size", [1, 7, 300_000])
@pytest.mark.parametrize("shape", [lambda u: u, np.square, lambda u: np.round(u, 1)])
def test_the_sums_of_a_check_are_exact(size, shape):
    values = shape(np.random.default_rng(size).random(size))
    assert distance_from_uniform(values) == approx(stats.kstest(values, "uniform").statistic)
    centred = values - values.mean()
    products = [centred[lag:] @ centred[: max(size - lag, 0)] for lag in range(11)]
    assert lagged(values, 10) == approx(products, abs=1e-8)


def test_a_burst_of_faint_traces_keeps_its_whole_curvature(monkeypatch):
    """Or it would seem that many events bear on its entry."""
    times = np.append(TIMES, np.append(np.linspace(4000, 4000.01, 200), 4008))
    events = hk.Events(times, np.append(np.maximum(KINDS, 1), [0] * 200 + [1]))
    problem = recipe_for(events).problem(events)
    theta, diagonals = problem.poisson(), []
    for back in (False, True):
        monkeypatch.setattr(engine, "looks_back", lambda *_, back=back: back)
        found = Objective(problem, hk.Exponential(), range(1, 2))
        (local,) = found(theta[1:2], np.log([1.5]), Columns.every(1, TYPES), None)
        diagonals.append(local.gram[0].diagonal()[: 1 + TYPES])
    assert diagonals[1] == approx(diagonals[0], rel=0.01, abs=1e-4)
