"""Forecasts and simulations follow what the fit saw: its weights, its gaps, and where it ended."""

import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import hawkeskit as hk

NIGHTS = [("16:00", "09:30")]


@pytest.mark.parametrize("link", ["linear", "relu"])
def test_weights_stay_with_the_fit(link, tmp_path):
    drawn = hk.Hawkes(0.5, 0.8, hk.Exponential(2)).simulate(3000, seed=1)
    plain = hk.fit(drawn, link=link)
    heavy = hk.Events(drawn.times, weights=np.full(len(drawn), 10.0), start=0, end=3000)
    fit = hk.fit(heavy, link=link)
    assert fit.model.branching == approx(plain.model.branching / 10, rel=1e-3)
    fit.model.save(tmp_path / "m.json")
    for model in (hk.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(fit.model))):
        assert model.spectral_radius == approx(plain.model.spectral_radius, rel=1e-3)
        ahead = model.forecast(heavy, 20, seed=1)
        assert ahead.mean == approx(plain.model.forecast(drawn, 20, seed=1).mean, rel=0.06)
        assert ahead.counts.mean() == approx(ahead.mean.item(), rel=0.06)
    error = plain.standard_errors.spectral_radius
    assert fit.standard_errors.spectral_radius == approx(error, rel=0.01)
    assert fit.bootstrap(12, seed=1).spectral_radius == approx(error, rel=0.5)


@pytest.mark.parametrize("link", ["linear", "softplus"])
def test_drawn_weights_are_the_ones_that_excite(link, tmp_path):
    model = hk.Hawkes(1, 0.2, hk.Exponential(2), weights=[0.0, 1.0, 8.0], link=link)
    hk.write_events(model.simulate(3000, seed=1), tmp_path / "e.csv")
    events = hk.read_events(tmp_path / "e.csv", weight="weight", start=0, end=3000)
    assert events.weights.mean() == approx(3, rel=0.05) and model.check(events, 0.001).passed
    surprises = hk.Tracker(hk.Hawkes(1, 0.2, model.kernel), start=0).extend(
        events.times, weights=events.weights
    )
    assert link != "linear" or -surprises.sum() == approx(model.log_likelihood(events), rel=1e-3)


@pytest.mark.parametrize("link", ["linear", "relu"])
@pytest.mark.parametrize("start", [5.3, 8, 1e9])
def test_time_that_was_not_observed_is_not_silence(link, start, events_b):
    model = hk.Hawkes(0.5, 0.5, hk.Exponential(2), link=link)
    ahead = model.forecast(events_b, 1, start=start, paths=40_000, seed=1)
    # The mean rate relaxes to 1 at the rate 2 x (1 - 0.5).
    mean = 1 + (0.638149498 - 1) * np.exp(5 - start) * -np.expm1(-1)
    assert ahead.mean == approx(mean, rel=1e-8 if link == "linear" else 0.03)
    assert ahead.counts.mean() == approx(mean, rel=0.03)
    assert ahead.no_event == approx(np.mean(ahead.counts == 0)) and ahead.paths.times.min() > start
    drawn = model.simulate(start + 1, start=start, history=events_b, paths=40_000, seed=1)
    assert len(drawn) / 40_000 == approx(mean, rel=0.03)


def market(after_hours=()):
    times = [f"2024-03-0{day} {hour}:15" for day in (4, 5) for hour in range(10, 16)]
    return hk.Events([*times, *after_hours], gaps=NIGHTS, end="2024-03-05 16:00", unit="h")


@pytest.mark.parametrize("link", ["linear", "softplus"])
@pytest.mark.parametrize("after_hours", [[], ["2024-03-04 20:00"]])
def test_nothing_is_forecast_while_the_market_is_shut(link, after_hours):
    model = hk.Hawkes(10, 0.3, hk.Exponential(60), link=link, unit="h")
    shut = model.forecast(market(after_hours), "17h", seed=1)
    assert (shut.mean, shut.no_event) == (0, 1)
    week = model.forecast(market(after_hours), "7d", paths=200, seed=1)
    hours = week.paths.to_frame()["time"].dt.strftime("%H:%M")
    assert hours.min() >= "09:30" and hours.max() <= "16:00"
    assert week.mean == approx(7 * 6.5 * 10 / 0.7, rel=0.02)


def test_a_slow_kernel_gets_no_help_from_the_night():
    model = hk.Hawkes(5, 0.8, hk.Exponential(0.2), unit="h")
    ahead = model.forecast(market(), "400d", paths=1, seed=1)
    assert model.check(ahead.paths.replaced(starts=ahead.paths.starts + 48), 0.001).passed


def test_a_tracker_keeps_the_gaps(tmp_path):
    model, whole = hk.Hawkes(1, 0.5, hk.Exponential(0.2), unit="h"), market(["2024-03-04 20:00"])
    earlier, later = whole.split("2024-03-04 15:00")
    hk.Tracker(model, earlier).save(tmp_path / "t.json")
    tracker = hk.Tracker.load(tmp_path / "t.json")
    tracker.extend(whole.times[len(earlier) :])
    tracker.advance(whole.end)
    assert tracker.log_likelihood == approx(model.log_likelihood(later))
    assert tracker.forecast("17h").mean == 0 < tracker.forecast("20h").mean


@pytest.mark.parametrize(("exponent", "horizon"), [(2.5, None), (1.05, None), (1.5, 3.0)])
def test_a_power_law_of_finite_mass_has_a_cascade(exponent, horizon, events_b):
    model = hk.Hawkes(0.5, 0.4, hk.PowerLaw(0.3, exponent, horizon))
    whole = 0.4 / (1 - (1 + (horizon or np.inf) / 0.3) ** (1 - exponent))
    owed = whole * ((1 + (5 - events_b.times) / 0.3) ** (1 - exponent)).sum()
    for ahead in (model.forecast(events_b, 1), hk.Tracker(model, events_b).forecast(1)):
        assert ahead.cascade == approx(owed / (1 - whole), rel=1e-4)
    assert ahead.cascade_sizes(100_000, seed=1).mean() == approx(owed / (1 - whole), rel=0.06)


@pytest.mark.parametrize("tail", [1.02, 1.5, 4.0])
def test_heavy_tailed_marks_count_in_full(tail):
    draw, mean = stats.pareto(tail), tail / (tail - 1)
    model = hk.Hawkes(1, 0.9 / mean, hk.Exponential(2), marks=hk.Marks("weight", draw=draw))
    assert model.spectral_radius == approx(0.9, rel=1e-4)
    scaled = hk.Hawkes(1, 0.9, hk.Exponential(2), marks=hk.Marks("power", 1.0, draw))
    assert (scaled.marks.reference, scaled.spectral_radius) == approx((mean, 0.9), rel=1e-4)


def test_marks_of_infinite_mean_are_explosive():
    marks = hk.Marks("weight", draw=stats.pareto(0.9))
    assert hk.Hawkes(1, 1e-3, hk.Exponential(2), marks=marks).spectral_radius == np.inf


def test_the_radius_of_signed_terms_is_that_of_the_kernels_positive_part():
    model = hk.Hawkes(5, [1.1, -0.6, -0.3], hk.Exponential([10, 3, 80]), link="relu")
    delays = np.geomspace(1e-7, 20, 200_000)
    area = np.trapezoid(np.maximum(model.kernel_at(delays), 0), delays)
    assert model.spectral_radius == approx(area, rel=1e-6)
    model = hk.Hawkes(5, [1.1, -0.6], hk.Exponential([10, 80]), link="relu")
    fit = hk.fit(model.simulate(1000, seed=1), link="relu", kernel=model.kernel)
    area = model.spectral_radius
    row = fit.intervals().to_frame().set_index("parameter").loc["spectral_radius"]
    assert row.lower < min(area, row.estimate) < max(area, row.estimate) < row.upper < area + 0.1
