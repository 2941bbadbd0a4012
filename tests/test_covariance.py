"""The joint uncertainty of a fit, draws from it, and penalties on a block."""

from dataclasses import dataclass

import numpy as np
import pytest
from pytest import approx
from samples import about, low_rank_model, rich_model

import hawkeskit as hk

MODEL = hk.Hawkes([0.4, 0.3], [[0.3, 0.2], [0.4, 0.25]], hk.Exponential(2.0), labels=["a", "b"])


def hessian(value, point):
    steps = 1e-3 * np.diag(np.abs(point))

    def bend(a, b):
        corners = value(point + a + b) - value(point + a - b) - value(point - a + b)
        return (corners + value(point - a - b)) / (4 * a.sum() * b.sum())

    return np.array([[bend(a, b) for a in steps] for b in steps])


@pytest.mark.parametrize("per", [None, "target"])
def test_it_is_the_inverse_of_the_likelihoods_curvature(per):
    events = MODEL.simulate(3000, seed=1)
    fit = hk.fit(events, kernel=hk.Exponential(per=per))

    def value(point):
        rows, kernel = point[:6].reshape(2, 3), hk.Exponential(point[6:], per=per)
        return hk.Hawkes(rows[:, 0], rows[:, 1:], kernel, labels=["a", "b"]).log_likelihood(events)

    point = np.append(fit.model.process.theta(), fit.model.kernel.decay)
    found = fit.covariance
    assert found.to_numpy() == approx(np.linalg.inv(-hessian(value, point)), rel=0.01, abs=1e-7)
    edge = "branching", "b", "a"
    assert found.at[edge, edge] ** 0.5 == approx(fit.standard_errors.branching[1, 0], rel=0.01)


@pytest.mark.parametrize(
    ("parts", "options"),
    [
        (
            {"marks": "exp", "baseline": "periodic"},
            {"marks": "exp", "baseline": hk.Periodic(np.pi, 3)},
        ),
        (
            {"marks": "exp", "kernel": "target"},
            {"marks": "exp", "kernel": hk.Exponential(per="target")},
        ),
        ({"link": "relu"}, {"link": "relu"}),
    ],
    ids=["marks and a cycle", "marks and own decays", "link"],
)
def test_draws_have_that_covariance(parts, options):
    fit = hk.fit(rich_model(2, **parts).simulate(3000, seed=1), **options)

    def measures(model):
        exponent = [] if model.marks is None else [model.marks.exponent]
        return [model.baseline[0], model.branching[1, 0], model.kernel.values()[-1], *exponent]

    rows = [("baseline", 0, ""), ("branching", 1, 0), ("decay", 1 if "kernel" in parts else "", "")]
    rows += [("mark_exponent", "", "")] * ("marks" in parts)
    expected = fit.covariance.loc[rows, rows].to_numpy()
    scale = np.sqrt(np.diag(expected))
    drawn = (np.array([measures(m) for m in fit.sample(600, seed=1)]) - measures(fit.model)) / scale
    assert drawn.mean(axis=0) == approx(0, abs=0.2)
    assert np.cov(drawn.T) == approx(expected / np.outer(scale, scale), abs=0.2)


def test_held_values_and_zeros_stay_and_a_seed_repeats():
    fit = hk.fit(MODEL.simulate(300, seed=1), mask=[[1, 0], [1, 1]], kernel=MODEL.kernel)
    models = fit.sample(20, seed=3)
    assert {(m.branching[0, 1], m.kernel.decay) for m in models} == {(0, 2)}
    assert models[4].to_dict() == fit.sample(5, seed=3)[4].to_dict() != models[3].to_dict()
    assert not fit.covariance.loc["branching", "a", "b"].any()


def test_a_low_rank_fit_is_sampled_by_refits():
    fit = hk.fit(about(2000, low_rank_model(5, 1)), rank=1)
    radii = [model.spectral_radius for model in fit.sample(3, seed=1)]
    assert len(set(radii)) == 3 and radii == approx([fit.model.spectral_radius] * 3, abs=0.15)
    with pytest.raises(hk.InputError, match=r"fit\.sample"):
        _ = fit.covariance


def test_a_penalty_on_the_levels():
    @dataclass(frozen=True)
    class QuietBaseline(hk.Ridge):
        block = "levels"

    events = MODEL.simulate(100, seed=1)
    fit = hk.fit(events, mask=False, penalty=QuietBaseline(50.0))
    # Where count / rate = duration + strength * rate.
    assert fit.model.baseline == approx(
        (np.sqrt(100**2 + 200 * events.counts) - 100) / 100, rel=1e-3
    )
    assert fit.log_likelihood == approx(fit.model.log_likelihood(events))
