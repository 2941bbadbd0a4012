"""Checks, attribution and forecasts."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from samples import about, awkward_events, low_rank_model, random_model, signed_model

import hawkeskit as hk
from benchmarks import calibrate


def test_known_residuals_and_causes(model_b, events_b):
    assert model_b.check(events_b).residuals == approx([0.5, 0.932332358, 1.557270446], abs=1e-9)
    causes = model_b.attribute(events_b)
    assert causes.background == approx([1, 0.786986, 0.960072], abs=1e-6)
    assert causes.parents[2].tolist() == [1, 0, -1]
    assert causes.parent_probabilities[2] == approx([0.035169, 0.004760, 0], abs=1e-6)


@given(
    awkward_events(),
    st.sampled_from([0.02, 1.0, 40.0]),
    st.sampled_from(["dense", "factors", "relu"]),
)
def test_residuals_equal_the_oracle(events, decay, kind):
    model = (
        low_rank_model(events.n_types, 2, decay=decay, diagonal=True)
        if kind == "factors"
        else random_model(events.n_types, decay=decay)
    )
    reached, owners, before = [], [], np.zeros(events.n_types)
    for times, types, weights, start, end in oracle.sequences(events):
        at = np.append(times[times >= start], end)
        mass = np.array(
            [oracle.masses(times, types, weights, start, t, decay, events.n_types) for t in at]
        )
        totals = before + np.outer(at - start, model.baseline) + mass @ model.branching.T
        reached = [*reached, *totals[:-1]]
        owners = [*owners, *types[times >= start]]
        before = totals[-1]
    if kind == "relu":
        model = hk.Hawkes(model.baseline, model.branching, model.kernel, link="relu")
    check = model.check(events)
    for i in range(events.n_types):
        own = [row[i] for row, owner in zip(reached, owners, strict=True) if owner == i]
        assert check.residuals_of(i) == approx(np.diff(own, prepend=0), abs=1e-9)
    assert check.to_frame()["expected"].tolist() == approx(before)


@given(awkward_events(), st.sampled_from([0.02, 1.0, 20.0]), st.booleans())
def test_causes_equal_the_oracle(events, decay, factors):
    model = (
        low_rank_model(events.n_types, 2, decay=decay, diagonal=True)
        if factors
        else random_model(events.n_types, decay=decay)
    )
    delay, types = events.times[:, None] - events.times, events.types
    pull = model.branching[np.ix_(types, types)] * decay * np.exp(-decay * np.abs(delay))
    pull *= (delay > 0) & (events.sequences[:, None] == events.sequences)
    pull = (pull * (1 if events.weights is None else events.weights))[events.scored()]
    rates = model.baseline[types[events.scored()]] + pull.sum(axis=1)
    chances, causes = np.pad(pull / rates[:, None], ((0, 0), (0, 3))), model.attribute(events)
    assert causes.background == approx(1 - chances.sum(axis=1))
    assert causes.parent_probabilities == approx(-np.sort(-chances)[:, :3], rel=1e-9, abs=1e-250)
    assert np.take_along_axis(chances, causes.parents, 1) == approx(causes.parent_probabilities)
    kinds = np.eye(events.n_types)
    owed = kinds[types[events.scored()]].T @ chances[:, :-3] @ kinds[types]
    assert causes.shares * events.counts[:, None] == approx(owed)


def test_there_are_no_parents_under_inhibition():
    model = signed_model(2, "relu")
    with pytest.raises(hk.InputError, match="inhibition"):
        model.attribute(model.simulate(10, seed=1))
    with pytest.raises(hk.InputError, match="no parents"):
        model.simulate(10, parents=True)


@pytest.mark.parametrize("model", [calibrate.MODEL, signed_model(2, "relu")])
def test_a_true_model_is_rejected_at_the_stated_level(model):
    assert 0.02 < calibrate.rejections(500, model, events=3000) < 0.08


def test_rare_types_do_not_bias_the_check_and_are_still_tested():
    model = random_model(200)
    assert calibrate.rejections(150, model, events=2000) < 0.09
    slower = hk.Hawkes(model.baseline / 2, model.branching, model.kernel)
    assert not slower.check(about(2000, model)).passed


def test_short_sequences_do_not_bias_the_check():
    model = random_model(2)
    assert model.check(model.simulate(1.5, paths=20_000, seed=1), level=0.001).passed


def regimes(rng):
    return hk.Events(np.append(rng.uniform(0, 500, 500), rng.uniform(500, 1000, 5000)), start=0)


def daily(rng):
    times = rng.uniform(0, 30, 9000)
    return hk.Events(times[rng.random(9000) < 0.55 + 0.45 * np.sin(2 * np.pi * times)], unit="d")


def two_scales(rng):
    model = hk.Hawkes(0.5, [0.45, 0.25], hk.Exponential([0.5, 1000]))
    return model.simulate(4500, seed=rng)


def duplicated(rng):
    times = rng.uniform(0, 3000, 3000)
    return hk.Events(np.append(times, times[::4] + rng.exponential(1e-3, 750)))


def heaped(rng):
    times = np.round(rng.uniform(0, 3e5, 6000))
    return hk.Events(
        np.where(rng.random(6000) < 0.2, np.round(times / 3600) * 3600, times), unit="s"
    )


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (regimes, "drifting baseline"),
        (daily, "daily baseline"),
        (two_scales, "second time scale"),
        (duplicated, "batches"),
        (heaped, "heaped clock"),
        (lambda rng: hk.Events(np.round(rng.uniform(0, 3000, 3000))), "coarse clock"),
        (lambda rng: hk.Events(np.cumsum(0.2 + rng.exponential(1, 3000))), "refractoriness"),
    ],
)
def test_the_verdict_names_the_cause(make, cause):
    checks = [hk.fit(make(np.random.default_rng(seed)), ties="keep").check() for seed in range(10)]
    assert sum(check.causes[:1] == (cause,) for check in checks) >= 8, [c.causes for c in checks]


def test_known_forecast_and_cascade(model_b, events_b):
    ahead = model_b.forecast(events_b, horizon=1.0, seed=1)
    assert (ahead.start, ahead.mean[0], ahead.no_event) == approx((5, 0.771267, 0.571365), abs=1e-6)
    assert np.isinf(ahead.next_times).mean() == approx(0.571365, abs=0.04)
    alone = hk.Hawkes(0, 0.5, hk.Exponential(2)).forecast(hk.Events([3.0]), 1, seed=1)
    assert alone.cascade[0] == approx(1) and alone.cascade_sizes(50_000, 1).mean() == approx(
        1, abs=0.04
    )


@pytest.mark.parametrize(
    "model",
    [
        random_model(3),
        random_model(2, radius=1.01),
        low_rank_model(4, 2, diagonal=True),
        signed_model(2, "relu"),
    ],
)
def test_forecasts_agree_with_their_paths_and_ignore_the_future(model):
    events = model.simulate(8, seed=3)
    ahead = model.forecast(events, 0.8, start=5, paths=100_000, seed=1)
    assert ahead.mean == approx(ahead.counts.mean(axis=0), rel=0.03)
    assert ahead.no_event == approx(np.isinf(ahead.next_times).mean(), abs=0.006)
    assert ahead.next_type.sum() == approx(1) and np.array_equal(
        ahead.quantiles([0.05, 0.9]),
        np.quantile(ahead.counts, [0.05, 0.9], 0, method="inverted_cdf"),
    )
    early = model.forecast(events.split(5)[0], 0.8, paths=100_000, seed=1)
    assert np.array_equal(early.counts, ahead.counts)


def test_a_long_forecast_reaches_the_stationary_rates_in_the_users_clock():
    model = random_model(2, decay=0.01, unit="min", origin="2024-01-01")
    ahead = model.forecast(model.simulate("1d", seed=1), "700d", paths=2, seed=1)
    assert ahead.mean == approx(model.stationary_rates * 700 * 1440, rel=2e-3)
    assert "2024-01-02 00:00:00" in str(ahead)


def test_forecast_ranges_cover():
    assert 0.86 < calibrate.forecast_coverage(120) < 0.96
