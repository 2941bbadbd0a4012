import numpy as np
import pytest
from pytest import approx
from samples import about, random_model
from scipy import stats

import hawkeskit as hk


def assert_follows(model, events):
    """Rescaled by the integrated intensity, each type's gaps are standard exponential."""
    rescaled = model.integrated_intensity(events)
    for i in range(model.n_types):
        gaps = np.diff(rescaled[events.types[-len(events) :] == i, i], prepend=0)
        assert stats.kstest(gaps, "expon").pvalue > 1e-3


@pytest.mark.parametrize("n_types", [1, 4])
def test_simulation_follows_the_model(n_types):
    model = random_model(n_types)
    events = about(200_000, model)
    assert_follows(model, events)
    assert events.counts / events.duration == approx(model.stationary_rates, rel=0.04)


def test_large_branching_on_a_stable_matrix():
    model = hk.Hawkes([0.1, 0], [[0, 0.005], [50, 0]], hk.Exponential(1.0))
    assert_follows(model, about(100_000, model))


def test_a_seed_repeats_and_the_window_is_carried():
    model = random_model(2)
    first, second, third = (model.simulate(end=50, start=10, seed=seed) for seed in (1, 1, 2))
    assert first.times.tolist() == second.times.tolist() != third.times.tolist()
    assert (first.start, first.end, first.guessed) == (10, 50, ())
    assert len(hk.Hawkes(0, 0.5, hk.Exponential(1)).simulate(end=10, parents=True)) == 0


def test_paths_from_a_history(model_b, events_b):
    counts = np.diff(model_b.simulate(end=6, history=events_b, paths=400_000, seed=1).bounds)
    assert (counts.mean(), (counts == 0).mean()) == approx((0.771267, 0.571365), abs=0.005)
    assert len(model_b.simulate(end=1, paths=400_000, seed=1)) / 4e5 == approx(0.68394, abs=0.005)


def test_a_cascade_from_the_last_event():
    model = hk.Hawkes(0, 0.5, hk.Exponential(2))
    events = model.simulate(100, history=hk.Events([3.0]), paths=100_000, seed=1, parents=True)
    assert len(events) / 1e5 == approx(1, abs=0.03)
    assert (events.parents == -2).mean() == approx(0.5, abs=0.01) and -1 not in events.parents


def test_parents_come_earlier_in_the_same_path_at_the_branching_rates():
    model = random_model(3)
    events = model.simulate(end=20_000, paths=4, seed=1, parents=True)
    children = np.flatnonzero(events.parents >= 0)
    parents = events.parents[children]
    assert np.array_equal(events.sequences[children], events.sequences[parents])
    assert stats.kstest(2 * (events.times[children] - events.times[parents]), "expon").pvalue > 1e-3
    pairs = np.bincount(3 * events.types[children] + events.types[parents], minlength=9)
    assert pairs.reshape(3, 3) / events.counts == approx(model.branching, abs=0.015)


def test_explosion_is_an_error_but_a_short_unstable_run_is_not():
    model = hk.Hawkes(0.5, 1.2, hk.Exponential(2))
    with pytest.raises(hk.ExplosionError, match=r"spectral radius is 1\.2"):
        model.simulate(end=1e6, seed=1)
    assert 0 < len(model.simulate(end=10, seed=1)) < 10_000
    with pytest.raises(hk.ExplosionError, match="too many events"):
        random_model(1).simulate(end=1e18)
    with pytest.raises(hk.ExplosionError, match="max_events"):
        random_model(1).simulate(end=1000, max_events=100)
