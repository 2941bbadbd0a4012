import json

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from samples import assert_slopes, awkward_events, cut_everywhere, signed_model
from scipy.optimize import minimize
from test_simulation import assert_follows

import hawkeskit as hk
from hawkeskit.cli import main
from hawkeskit.families.linked.objective import LinkObjective
from hawkeskit.families.linked.targets import target_samples
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.search import log_grid
from hawkeskit.sources.source import MemorySource

LINKS = ["relu", hk.Softplus(0.3), hk.Exp(2.0), hk.Sigmoid(4.0)]


def test_inhibition_by_hand():
    model = hk.Hawkes(1, -2, hk.Exponential(1), link="relu")
    assert model.log_likelihood(hk.Events([1, 3], start=0)) == approx(-1.893153137, abs=1e-9)
    assert model.log_likelihood(hk.Events([1, 1.5], start=0)) == -np.inf
    assert np.diff(model.simulate(end=50_000, seed=1).times).min() > np.log(2)
    assert model.spectral_radius == 0


@settings(max_examples=80)
@given(
    awkward_events(max_types=3, max_events=14),
    st.sampled_from([1e-5, 0.3, 2.0, 40.0, 1e6]),
    st.sampled_from(LINKS),
    st.sampled_from([0.5, 30.0]),
    st.integers(1, 9),
)
def test_likelihood_equals_brute_force_in_any_chunks(events, decay, link, size, stride):
    rng = np.random.default_rng(stride)
    jump = rng.normal(0, size, (events.n_types,) * 2) / (10 if isinstance(link, hk.Exp) else 1)
    baseline = rng.uniform(-0.3, 2, events.n_types)
    model = hk.Hawkes(baseline, jump=jump, kernel=hk.Exponential(decay), link=link)
    logs, integrals = oracle.under_link(events, model)
    with pytest.MonkeyPatch.context() as patch:
        cut_everywhere(patch, events, stride)
        assert model.log_likelihood(events) == approx(logs - integrals.sum(), rel=1e-8, abs=1e-8)
    for run, end in enumerate(events.ends):
        found = model.integrated_intensity(events, end, sequence=run)[0]
        assert found == approx(integrals[run], rel=1e-8, abs=1e-12)


@pytest.mark.parametrize("link", LINKS)
def test_gradient_and_curvature_equal_differences(link):
    model = signed_model(2, link)
    events = model.simulate(end=60, paths=2, seed=1)
    objective = LinkObjective(Problem(MemorySource(events)), model.kernel, model.link)
    # The sigmoid takes the expected curvature.
    curved = not isinstance(link, hk.Sigmoid)
    assert_slopes(objective, model.process.theta(), np.log([2.0]), objective.value, curved, 2e-5)


@pytest.mark.parametrize("link", LINKS)
def test_a_mixed_network_is_simulated_recovered_and_saved(link, tmp_path):
    model = signed_model(3, link)
    events = model.simulate(end=40_000, seed=2)
    assert_follows(model, events)
    assert_follows(model, model.simulate(end=10_000, seed=1, method="field"))
    fit = hk.fit(events, link=link)
    assert fit.converged and 0 < fit.log_likelihood - model.log_likelihood(events) < 20
    assert fit.model.branching == approx(model.branching, abs=0.08)
    assert fit.model.kernel.decay == approx(2, rel=0.06)
    fit.model.save(tmp_path / "m.json")
    assert hk.load(tmp_path / "m.json").log_likelihood(events) == approx(
        fit.log_likelihood, rel=1e-12
    )


@pytest.mark.parametrize("link", ["relu", "softplus", "exp", "sigmoid"])
def test_default_fits_are_optimal_in_any_unit(link):
    events = signed_model(2, "relu").simulate(end=500, seed=2)
    fit = hk.fit(events, link=link)

    def loss(x):
        kernel = hk.Exponential(np.exp(x[6]))
        model = hk.Hawkes(x[:2], x[2:6].reshape(2, 2), kernel, link=fit.model.link)
        return -model.log_likelihood(events)

    start = [*fit.model.baseline, *fit.model.branching.ravel(), np.log(fit.model.kernel.decay)]
    assert -minimize(loss, start, method="Nelder-Mead").fun < fit.log_likelihood + 1e-3
    scaled = hk.fit(hk.Events(events.times * 1e6, events.types, start=0, end=5e8), link=link)
    assert scaled.log_likelihood + len(events) * np.log(1e6) == approx(fit.log_likelihood, abs=1e-3)
    assert scaled.model.branching == approx(fit.model.branching, abs=1e-3)


@pytest.mark.parametrize("link", ["relu", "softplus", "exp", "sigmoid"])
def test_pure_inhibition_and_a_silent_type(link):
    drawn = hk.Hawkes(2, -1.5, hk.Exponential(5), link="relu").simulate(end=30_000, seed=1)
    fit = hk.fit(hk.Events(drawn.times, drawn.types, labels=[0, 1]), link=link)
    assert fit.converged and fit.model.branching[0, 0] < -0.5 and 3 < fit.model.kernel.decay < 15
    assert fit.model.integrated_intensity(fit.events, 30_000)[0] == approx(
        [len(drawn), 0], rel=0.01, abs=0.01
    )


def test_cockroach_reference_values(data, capsys):
    path = str(data / "cockroach_e070528spont.csv")
    assert main(["fit", path, "--type", "neuron", "--link", "relu", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["log_likelihood"] == approx(9214.66, abs=0.006)
    assert result["kernel"]["decay"] == approx(18.1, abs=0.2)
    held = hk.fit(hk.read_events(path, type="neuron"), link="relu", kernel=hk.Exponential(500))
    assert held.log_likelihood == approx(9152.43, abs=0.006)
    assert np.diag(held.model.branching) == approx([-0.189, -0.144, -0.143, -0.267], abs=6e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"link": "tanh"}, "link is 'tanh'"),
        ({"link": "relu", "rank": 1}, "rank does not combine with a link"),
        ({"link": np.exp}, "cannot be fitted"),
        ({"link": hk.Sigmoid(0.1)}, r"max_rate is 0\.1"),
    ],
)
def test_bad_links(events_b, options, message):
    with pytest.raises(hk.InputError, match=message):
        hk.fit(events_b, **options)


@pytest.mark.parametrize("link", ["relu", "softplus", "exp", "sigmoid"])
def test_too_few_events_give_a_finite_fit(link):
    tiny = hk.Events([0.51, 0.61, 13.89, 14.37, 14.869, 14.892], [1, 0, 0, 0, 0, 1])
    drawn = signed_model(2, "relu").simulate(end=500, seed=2)
    rare = hk.Events(np.append(drawn.times, [100, 300]), np.append(drawn.types, [2, 2]))
    for events in (tiny, rare):
        fit = hk.fit(events, link=link)
        assert fit.converged and np.abs(fit.model.branching).max() < 1e6
        assert fit.log_likelihood == approx(fit.model.log_likelihood(events), abs=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_a_baseline_of_zero_does_not_jam_a_relu_fit(seed):
    events = signed_model(2, "relu").simulate(end=8, seed=seed)
    fit = hk.fit(events, link="relu", kernel=hk.Exponential(0.5), penalty=hk.Ridge(0.1))

    def loss(x):
        model = hk.Hawkes(x[:2], x[2:].reshape(2, 2), fit.model.kernel, link="relu")
        return 0.05 * x[2:] @ x[2:] - model.log_likelihood(events)

    found = np.append(fit.model.baseline, fit.model.branching)
    assert fit.converged and minimize(loss, found, method="Nelder-Mead").fun > loss(found) - 1e-4


def test_steps_that_undo_each_other_do_not_go_on_for_ever():
    jacobian = hk.Hawkes(
        [0.02, 0, 0], [[0.3, 0, 0.1], [0.9, 0.2, 0], [0, 0.8, 0.1]], hk.Exponential(2)
    )
    assert hk.fit(jacobian.simulate(end=1e4, seed=1), link="relu").converged


def test_a_search_of_some_targets_finds_inhibition_among_many_types():
    truth = hk.Hawkes(np.linspace(1, 3, 26), -1.5 * np.eye(26), hk.Exponential(5), link="relu")
    events = truth.simulate(end=500, seed=1)
    fit, told = (hk.fit(events, link="relu", kernel=kernel) for kernel in (None, truth.kernel))
    assert fit.converged and fit.log_likelihood > told.log_likelihood - 1e-3


@pytest.mark.parametrize(("target", "source", "decay"), [(0, 0, 3), (17, 4, 0.3), (39, 39, 10)])
def test_the_only_inhibited_target_is_among_those_searched(target, source, decay):
    branching = np.zeros((40, 40))
    branching[target, source] = -1
    truth = hk.Hawkes(np.ones(40), branching, hk.Exponential(decay), link="relu")
    problem = Problem(MemorySource(truth.simulate(end=4000, seed=1)))
    (unusual, _), (typical, weight) = target_samples(problem, log_grid(problem.decay_range, 4))
    assert target in unusual
    assert unusual.size + weight * typical.size == approx(40, rel=0.05)
