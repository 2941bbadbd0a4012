"""Many types under a link: carried drives, the first-order climb, and errors source by source."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from samples import cut_everywhere, marked_events, rich_model

import hawkeskit as hk
from hawkeskit.families.linked.objective import LinkObjective
from hawkeskit.families.linked.wide import WideObjective
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.marks.weigher import Weigher
from hawkeskit.sources.source import MemorySource

LINKS = ["relu", hk.Softplus(0.3), hk.Exp(30.0), hk.Sigmoid(4.0)]


def neurons(count, end, seed=0, kernel=None):
    """Refractory, with a few synapses of each sign. Also the sign of each."""
    rng, kernel = np.random.default_rng(seed), kernel or hk.Exponential([20.0, 100.0])
    signs = np.zeros((count, count))
    for shift, sign in ((1, 1), (3, -1)):
        signs[np.arange(count), (np.arange(count) + shift) % count] = sign
    heights = np.array([0.5, 0.7])[:, None, None] * signs - np.array([0, 3])[
        :, None, None
    ] * np.eye(count)
    baseline, decays = 5 * rng.normal(0, 0.3, count), kernel.decay[:, None, None]
    model = hk.Hawkes(baseline, 5 * heights / decays, kernel, link=hk.Exp(5.0))
    return model, model.simulate(end, seed=seed), signs


@pytest.fixture
def always_wide(monkeypatch):
    monkeypatch.setattr("hawkeskit.families.linked.wide._QUICK", 0)
    monkeypatch.setattr("hawkeskit.families.linked.wide._NARROW", 0)


@settings(max_examples=60)
@given(
    marked_events(5, 25),
    st.sampled_from(["one", "scales", "power", "free", "bumps"]),
    st.sampled_from(["constant", "covariates", "last"]),
    st.sampled_from([None, "exp"]),
    st.sampled_from(LINKS),
    st.integers(1, 9),
)
def test_carried_drives_give_the_gradient_of_exact_sums(
    events, kernel, baseline, marks, link, seed
):
    model = rich_model(events.n_types, kernel, baseline, link=link, seed=seed)
    schedule, weigher = model.process.schedule, marks and Weigher(hk.Marks(marks), events)
    problem = Problem(MemorySource(events, schedule.timeline(events)), schedule, weigher)
    shape = np.append(model.kernel.shape_params(), [0.1] * bool(marks))
    learn = np.ones(shape.size, bool)
    learn[0] = kernel != "bumps"
    found = []
    with pytest.MonkeyPatch.context() as patch:
        cut_everywhere(patch, events, 3 * seed)
        for kind in (LinkObjective, WideObjective):
            objective = kind(problem, model.kernel, model.link).eased(shape, 0, 0.5)
            found.append(objective.first_order(model.process.theta(), shape, learn))
    for name, close in (("value", 1e-7), ("gradient", 1e-4), ("slope", 1e-3)):
        exact, carried = (getattr(local, name) for local in found)
        assert carried == approx(exact, rel=close, abs=close * np.abs(exact).max(initial=1.0))


def test_the_gradient_carries_over_blocks_and_batches():
    model, events, _ = neurons(70, 3)
    problem = Problem(MemorySource(events))
    exact, carried = (
        kind(problem, model.kernel, model.link).first_order(
            model.process.theta(), model.kernel.shape_params()
        )
        for kind in (LinkObjective, WideObjective)
    )
    assert len(events) > 1000
    assert carried.gradient == approx(exact.gradient, abs=1e-6 * np.abs(exact.gradient).max())
    assert model.log_likelihood(events) == approx(exact.value.sum(), rel=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"link": "exp"},
        {"link": "relu"},
        {"link": "softplus", "penalty": hk.L1(30)},
        {"link": "sigmoid", "penalty": hk.Ridge(50), "mask": ~np.eye(4, k=2, dtype=bool)},
        {"link": "exp", "kernel": hk.Exponential()},
    ],
    ids=lambda options: "-".join(options)[5:] + options["link"],
)
def test_the_first_order_climb_ends_where_newton_does(options, request):
    model, events, _ = neurons(4, 300)
    options = {"kernel": model.kernel} | options
    newton = hk.fit(events, **options)
    request.getfixturevalue("always_wide")
    wide = hk.fit(events, **options)
    assert wide.converged and wide.log_likelihood == approx(wide.model.log_likelihood(events))
    assert wide.log_likelihood == approx(newton.log_likelihood, abs=0.3 if wide.penalty else 0.01)
    assert wide.model.branching == approx(newton.model.branching, abs=0.004)
    if "penalty" not in options:
        assert wide.standard_errors.branching == approx(newton.standard_errors.branching, rel=0.2)


def test_errors_source_by_source_are_near_those_of_the_whole(monkeypatch):
    model, events, signs = neurons(32, 200)
    fit = hk.fit(events, kernel=model.kernel, link=model.link)
    whole = fit.standard_errors
    monkeypatch.setattr("hawkeskit.inference.curvature._WORK", 0)
    fit = fit.refit(events, fit.model)
    assert fit.standard_errors.branching == approx(whole.branching, rel=0.15)
    assert fit.standard_errors.baseline == approx(whole.baseline, rel=0.15)
    p_values = fit.edge_p_values.reshape(signs.shape)
    absent = p_values[(signs == 0) & ~np.eye(32, dtype=bool)]
    assert 0.02 < np.mean(absent < 0.05) < 0.08 and np.median(p_values[signs != 0]) < 1e-4
    drawn = np.array([own.branching for own in fit.sample(200, seed=1)])
    assert np.median(drawn.std(axis=0) / fit.standard_errors.branching) == approx(1, abs=0.05)


def test_a_group_penalty_finds_synapses_of_both_signs():
    _, events, signs = neurons(12, 400)
    fit = hk.fit(events, kernel=hk.Smooth(stages=3), link="exp", penalty=hk.GroupL1())
    zeros = fit.model.branching_by_term == 0
    assert fit.converged and (zeros.all(axis=0) == zeros.any(axis=0)).all()
    found = np.sign(fit.model.branching) * ~np.eye(12, dtype=bool)
    assert (found == signs)[signs != 0].all() and np.count_nonzero(found[signs == 0]) <= 1
    links = fit.links().to_frame().query("significant and source != target")
    assert 24 <= len(links) <= 27


@pytest.mark.parametrize("link", ["linear", "exp"])
def test_a_group_penalty_is_at_its_maximum(link):
    kernel = hk.Exponential([1.0, 6.0])
    truth = np.multiply.outer([0.5, 0.5], [[0.3, 0.3, 0], [0, 0.2, 0], [0, 0.1, 0.3]])
    events = hk.Hawkes([0.5, 1, 0.5], truth, kernel).simulate(1500, seed=2)
    model = hk.fit(events, kernel=kernel, link=link, penalty=hk.GroupL1(3)).model
    # Each term's score among Poisson events, and half of what one meeting adds to it.
    rates, decays = events.counts / events.duration, kernel.decay[:, None, None]
    slopes = 1 / rates[:, None] if link == "linear" else 1 / model.link.scale
    units = slopes * (np.sqrt(np.outer(rates, events.counts) * decays / 2) + decays / 2)

    def worth(terms):
        sizes = np.sqrt(((terms * units) ** 2).sum(axis=0)) * ~np.eye(3, dtype=bool)
        changed = hk.Hawkes(**model.arguments() | {"branching": terms})
        return changed.log_likelihood(events) - 3 * sizes.sum()

    found = model.branching_by_term
    assert found[:, 0, 1].any() and not found[:, 1, 2].any()
    moves = 0.01 * np.vstack([np.eye(18), -np.eye(18)]).reshape(-1, 2, 3, 3)
    allowed = (found + move for move in moves if link == "exp" or (found + move).min() >= 0)
    assert max(map(worth, allowed)) < worth(found) + 0.002


def test_a_wide_fit_does_not_depend_on_the_threads():
    model, events, _ = neurons(20, 40)
    one, two = (hk.fit(events, kernel=model.kernel, link="exp", threads=count) for count in (1, 2))
    assert np.array_equal(one.model.branching, two.model.branching)
