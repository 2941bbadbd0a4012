"""Tests of single edges, and intervals, where types are rare and terms are many."""

import numpy as np
import pytest
from pytest import approx
from scipy.stats import chi2

import hawkeskit as hk
from benchmarks import networks

NETWORKS = networks.networks()


# The rest are slow, and are left to the benchmark.
QUICK = ["30 Poisson neurons, ReLU at decay 200", "ReLU", "ReLU, marks"]


@pytest.mark.parametrize(
    "name", [name for name, one in NETWORKS.items() if one.model.process.linear or name in QUICK]
)
def test_few_false_links_and_honest_intervals(name):
    network = NETWORKS[name]
    false, found, hits, fit = networks.trial(network, seed=1)
    links, table = fit.links(), fit.intervals()
    assert false * links["significant"].sum() <= 1
    assert found > 0.7 or not network.model.branching.any()
    assert hits["spectral_radius"].all() or network.model.branching.any()
    assert (
        hits["no link"].mean() > 0.9
        and np.concatenate([*map(np.ravel, hits.values())]).mean() > 0.9
    )
    inner = (table["estimate"] > 0) & (table["standard_error"] > 0)
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"]))[
        inner
    ].all()


def test_a_p_value_is_the_likelihood_ratio_of_a_refit():
    model = hk.Hawkes([0.05, 0.05], [[0, 0], [0.04, 0]], hk.Exponential(100))
    events = model.simulate(2000, seed=3)
    fit = hk.fit(events, kernel=model.kernel)
    without = hk.fit(events, kernel=model.kernel, mask=[[1, 1], [0, 1]])
    gain = fit.log_likelihood - without.log_likelihood
    links = fit.links()
    # Too few coincidences for the curvature, which would give a z-score of under 3.
    assert links["estimate"][0] < 3 * links["standard_error"][0] and gain > 8
    assert links["p_value"][0] == approx(chi2.sf(2 * gain, 1), rel=0.05)


def test_a_source_that_another_can_stand_in_for_is_not_singled_out():
    drawn = hk.Hawkes([0.05, 0.05], [[0, 0], [0.3, 0]], hk.Exponential(20)).simulate(3000, seed=1)
    source, target = (drawn.times[drawn.types == i] for i in (0, 1))
    twin = source + np.random.default_rng(0).normal(0, 1e-5, source.size)
    fit = hk.fit(hk.Events([source, target, twin]), kernel=hk.Exponential(20))
    links = fit.links()
    assert (
        fit.model.branching[1].sum() > 0.2 and not links["significant"][links["target"] == 1].any()
    )


def test_an_edge_whose_terms_cancel():
    branching = np.zeros((2, 2, 2))
    branching[:, 1, 0] = -0.3, 0.3
    model = hk.Hawkes([10, 10], branching, hk.Exponential([20, 300]), link="relu")
    links = hk.fit(model.simulate(300, seed=1), link="relu", kernel=model.kernel).links()
    assert links["significant"].tolist() == [True, False, False, False]
    assert (links["source"][0], links["target"][0]) == (0, 1)
    assert abs(links["estimate"][0]) < 0.05 and links["p_value"][0] < 1e-100


def test_total_inhibition_under_the_exp_link():
    times = np.cumsum(0.05 + np.random.default_rng(0).exponential(0.2, 1000))
    links = hk.fit(hk.Events(times), link="exp", kernel=hk.Exponential(150)).links()
    assert links["estimate"] < 0 and links["p_value"] < 1e-20
