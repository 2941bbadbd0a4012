"""Searches that have several peaks reach the highest one that many starts can find."""

import numpy as np
import pytest
from pytest import approx

import hawkeskit as hk
from hawkeskit.optimise.lbfgs import Ascent, Slopes


def drawn(seed, marks=None):
    rng = np.random.default_rng(seed)
    branching = rng.random((3, 3)) * (rng.random((3, 3)) < 0.6) / 3
    kernel = hk.Exponential(2.0 if marks else np.exp(rng.uniform(-2, 4, (3, 3))))
    model = hk.Hawkes(rng.uniform(0.1, 1, 3), branching, kernel, marks=marks)
    return (
        rng,
        model,
        model.simulate((110 if marks else 500) / model.stationary_rates.sum(), seed=seed),
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_decay_per_pair(seed):
    rng, model, events = drawn(seed)
    kernel = hk.Exponential(per="pair")
    starts = [hk.Exponential(np.exp(rng.uniform(-3, 5, (3, 3)))) for _ in range(6)]
    others = [
        hk.fit(events, kernel=kernel, initial=hk.Hawkes(model.baseline, model.branching, k))
        for k in starts
    ]
    assert (
        hk.fit(events, kernel=kernel).log_likelihood > max(f.log_likelihood for f in others) - 0.02
    )


def test_a_decay_per_pair_on_a_known_file(inputs):
    events = hk.read_events(inputs / "per_pair.csv", type="type")
    assert hk.fit(events, kernel=hk.Exponential(per="pair")).log_likelihood > 3103.77


@pytest.mark.parametrize("seed", range(6))
def test_a_learned_exponent_beats_every_held_one(seed):
    events = drawn(seed, hk.Marks("exp", 0.3, np.linspace(0, 3, 50)))[2]
    held = [hk.fit(events, marks=hk.Marks("exp", a)).log_likelihood for a in range(-9, 10, 3)]
    assert hk.fit(events, marks="exp").log_likelihood > max(held) - 0.02


@pytest.mark.parametrize("seed", range(4))
def test_a_higher_rank_is_never_worse(seed):
    values = [hk.fit(drawn(seed)[2], rank=rank).log_likelihood for rank in (1, 2, 3)]
    assert np.diff(values).min() > -0.02


def test_a_failed_line_search_is_not_convergence():
    def cliff(theta, shape_params):
        value = 0.0 if (theta == 1).all() else -np.inf
        return Slopes(value, np.full(2, 50.0), np.ones(2), shape_params, shape_params)

    assert Ascent(cliff, np.ones(2), np.empty(0)).run(1000, 0.01).recent_gain > 10


def magnitudes(step, count=4000, seed=0):
    exact = 3 - step / 2 + np.random.default_rng(seed).exponential(1 / np.log(10), count)
    return 3 + np.rint((exact - 3) / step) * step if step else exact


@pytest.mark.parametrize("step", [0, 0.01, 0.05, 0.1, 0.2, 0.25, 0.5])
@pytest.mark.parametrize("strays", [[], [3.72], [4.031, 3.005]])
def test_the_magnitudes_step(step, strays):
    values = np.append(magnitudes(step), strays).astype(np.float32).astype(np.float64)
    law = hk.GutenbergRichter().fitted(values)
    assert (law.step, law.b) == (step, approx(1, abs=0.025))


def test_networks_that_round_differently():
    values = np.append(magnitudes(0.1, 30_000), magnitudes(0.01, 15_000, seed=1))
    law = hk.GutenbergRichter().fitted(values)
    assert (law.step, law.b) == (0.1, approx(1, abs=0.012))


@pytest.mark.parametrize(
    ("name", "b", "step"),
    [("mag_grid", 0.846, 0.1), ("mag_one_off_grid", 0.846, 0.1), ("mag_step_0.2", 1.090, 0.2)],
)
def test_known_catalogues(inputs, name, b, step):
    fit = hk.fit_etas(hk.read_events(inputs / f"{name}.csv", mark="mag", unit="d"))
    assert fit.gutenberg_richter.b == approx(b, abs=0.002)
    assert f"in steps of {step}" in str(fit.summary())
