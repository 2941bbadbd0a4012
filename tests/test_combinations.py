"""Kernels, marks and penalties under a link or a rank, through every way of using a model."""

import definition
import numpy as np
import pytest
from pytest import approx
from samples import rich_model
from scipy.integrate import trapezoid

import hawkeskit as hk


def rebuilt(model, **changes):
    return hk.Hawkes(**model.arguments() | changes)


@pytest.mark.parametrize("link", ["relu", "softplus"])
def test_l1_under_a_link_is_a_maximum_with_exact_zeros(link):
    truth = np.diag([-0.6, 0.4, -0.3])
    truth[0, 1], truth[2, 0] = 0.4, -0.5
    events = hk.Hawkes(np.ones(3), truth, hk.Exponential(2.0), link="relu").simulate(800, seed=1)
    fit = hk.fit(events, kernel=hk.Exponential(2.0), link=link, penalty=hk.L1(40))
    found = fit.model.branching
    assert fit.converged
    assert (np.sign(found) == np.sign(truth))[truth != 0].all()
    assert 0 < (found == 0).sum() == 12 - fit.n_parameters

    def worth(matrix):
        return rebuilt(fit.model, branching=matrix).log_likelihood(events) - 40 * abs(matrix).sum()

    assert worth(found) == approx(fit.log_likelihood - 40 * abs(found).sum())
    for move in 1e-3 * np.vstack([np.eye(9), -np.eye(9)]):
        assert worth(found + move.reshape(3, 3)) < worth(found)


def test_a_signed_free_form_is_as_stable_as_its_positive_part():
    model = hk.Hawkes(1.0, [-0.5, 0.9, -1.2, 1.0], hk.FreeForm(4, 3.0), link="relu")
    delays = np.linspace(0, 20, 200_001)
    area = trapezoid(np.maximum(model.kernel_at(delays), 0), delays)
    assert model.spectral_radius == approx(area, rel=1e-6)


@pytest.mark.parametrize("kernel", ["target", "pair", "power", "free"])
def test_thinning_continues_a_history_with_marks(kernel):
    model = rich_model(2, kernel, marks="exp", link="relu")
    past = hk.Events([4.0, 4.9, 4.95], [0, 1, 0], start=0, end=5, marks=[1.9, 0.3, 1.5])
    ahead = model.forecast(past, 0.6, paths=4000, seed=1)
    assert ahead.no_event == approx(
        np.exp(-np.diff([definition.Sequence(model, past, 0).integral(t).sum() for t in (5, 5.6)]))
    )
    assert np.mean(ahead.counts.sum(axis=1) == 0) == approx(ahead.no_event, abs=0.02)
    assert set(ahead.paths.marks) == set(model.marks.draw.values)


@pytest.mark.parametrize("kernel", ["power", "free"])
def test_factors_track_and_forecast_as_their_matrix_does(kernel, tmp_path):
    model = rich_model(4, kernel, rank=2)
    dense = hk.Hawkes(model.baseline, np.squeeze(model.branching_by_term), model.kernel)
    drawn = model.simulate(60, seed=1)
    events = hk.Events(drawn.times.round(1), drawn.types, start=0, end=60)
    trackers = [hk.Tracker(own, start=0) for own in (model, dense)]
    for tracker in trackers:
        for time, kind in zip(events.times, events.types, strict=True):
            tracker.add(time, int(kind))
    trackers[0].save(tmp_path / "tracker.json")
    ours, theirs = hk.Tracker.load(tmp_path / "tracker.json"), trackers[1]
    assert ours.log_likelihood == approx(theirs.log_likelihood, rel=1e-9)
    assert ours.intensity(61) == approx(theirs.intensity(61), rel=1e-9)
    ours, theirs = (own.forecast(events, 3, paths=3000, seed=1) for own in (model, dense))
    assert ours.no_event == approx(theirs.no_event)
    assert ours.mean == approx(theirs.mean, rel=0.08)


def test_factors_hold_a_baseline_and_take_a_ridge():
    events = rich_model(3, rank=2).simulate(800, seed=1)
    known = {"baseline": [0.3, None, 0.7], "kernel": hk.Exponential(2.0), "penalty": hk.Ridge(300)}
    factors, dense = hk.fit(events, rank=3, diagonal=True, **known), hk.fit(events, **known)
    assert factors.model.baseline[[0, 2]].tolist() == [0.3, 0.7]
    assert factors.model.branching == approx(dense.model.branching, abs=0.01)
    assert factors.log_likelihood == approx(factors.model.log_likelihood(events))


@pytest.mark.parametrize(
    "parts",
    [
        {"kernel": "power", "link": "relu"},
        {"kernel": "pair", "link": "relu"},
        {"kernel": "free", "rank": 2},
    ],
)
def test_streams_give_what_memory_gives(parts, tmp_path, monkeypatch):
    monkeypatch.setattr("hawkeskit.sources.parquet.BATCH_ROWS", 70)
    model = rich_model(2, **parts, marks="exp")
    events = model.simulate(200, seed=1)
    hk.write_events(events, tmp_path / "a.parquet")
    stored = hk.scan_events(tmp_path / "a.parquet", "time", "type", mark="mark", start=0, end=200)
    assert model.log_likelihood(stored) == approx(model.log_likelihood(events), rel=1e-9)
    ours, theirs = (model.forecast(own, 1, paths=9, seed=1) for own in (stored, events))
    assert ours.no_event == approx(theirs.no_event)
    options = {"kernel": model.kernel, "link": model.link, "rank": model.rank, "marks": "exp"}
    ours, theirs = (hk.fit(own, **options, initial=model) for own in (stored, events))
    assert ours.log_likelihood == approx(theirs.log_likelihood, abs=0.02)


def test_jax_takes_factors_under_a_power_law():
    model = rich_model(3, "power", "steps", "exp", rank=1, end=100)
    drawn = model.simulate(100, paths=2, seed=1)
    events = drawn.replaced(times=drawn.times.round(2))
    options = {"kernel": hk.PowerLaw(), "marks": "exp", "rank": 1, "diagonal": True, "ties": "keep"}
    ours, theirs = (hk.fit(events, **options, initial=model, engine=e) for e in ("jax", "numba"))
    assert ours.log_likelihood == approx(ours.model.log_likelihood(events), abs=1e-6)
    assert ours.log_likelihood == approx(theirs.log_likelihood, abs=0.02)


@pytest.mark.parametrize("link", [hk.Softplus(0.2), hk.Exp(5.0), hk.Sigmoid(8.0)])
@pytest.mark.parametrize(("decays", "sizes"), [([3, 3.3], [30, -30]), ([180, 55], [-100, 0.02])])
def test_large_scales_of_both_signs_are_integrated_exactly(link, decays, sizes):
    model = hk.Hawkes([0.5], sizes, hk.Exponential(decays), link=link)
    events = hk.Events([1.0, 1.2, 4.0], start=0, end=9)
    assert model.integrated_intensity(events, [9.0])[0] == approx(
        definition.Sequence(model, events, 0).integral(9.0), rel=1e-8
    )
