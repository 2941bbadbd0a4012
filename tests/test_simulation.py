import math

import numpy as np
import pytest
from pytest import approx
from samples import about, random_model, signed_model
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


@pytest.mark.parametrize("paths", [2, 6, 40])
def test_parents_come_earlier_in_the_same_path_at_the_branching_rates(paths):
    model = random_model(3)
    events = model.simulate(end=80_000 / paths, paths=paths, seed=1, parents=True)
    assert np.diff(events.bounds) == approx(len(events) / paths, rel=0.35)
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


@pytest.mark.parametrize(
    "options", [{"link": hk.Softplus(1e-3)}, {"method": "field"}, {"link": abs}]
)
def test_every_method_takes_paths_and_a_history(events_b, options):
    model = hk.Hawkes(0.5, 0.5, hk.Exponential(2), link=options.get("link", "linear"))
    history = hk.Events([4.9], end=5)
    method, paths = options.get("method", "auto"), 4000 if options.get("link") is abs else 30_000
    events = model.simulate(end=6, history=history, paths=paths, seed=1, method=method)
    quiet = np.exp(-0.5 - 0.5 * np.exp(-0.2) * (1 - np.exp(-2)))
    assert (np.diff(events.bounds) == 0).mean() == approx(quiet, abs=2 / np.sqrt(paths))
    assert events.times.min() > 5


def test_on_a_field_raising_a_parameter_only_adds_events():
    model = random_model(3, radius=0.5)
    baseline, branching = model.baseline + np.eye(3)[0], model.branching + 0.2 * np.eye(3)[::-1]
    models = [(model.baseline, model.branching), (baseline, model.branching), (baseline, branching)]
    runs = [hk.Hawkes(*m, model.kernel).simulate(3000, seed=7, method="field") for m in models]
    fewest, more, most = (set(zip(run.times, run.types, strict=True)) for run in runs)
    assert fewest < more < most
    assert_follows(model, runs[0])


def test_functions_give_the_events_of_the_compiled_method():
    model = signed_model(3, hk.Softplus(0.3))
    expected = model.simulate(end=150, seed=3, method="field")
    bump = hk.Kernel(lambda s: 2 * math.exp(-2 * s), envelope=lambda s: 3 * math.exp(-s))
    own = hk.Hawkes(
        model.baseline,
        model.branching,
        [[bump, hk.Exponential(2), bump]] * 3,
        link=lambda x: 0.3 * math.log1p(math.exp(x / 0.3)),
    )
    assert own.simulate(end=150, seed=3).times.tolist() == expected.times.tolist()
    assert own.intensity(expected, [7, 90]) == approx(model.intensity(expected, [7, 90]))
    with pytest.raises(hk.InputError, match="cannot be saved"):
        own.to_dict()


def test_a_delayed_box_and_a_dead_time():
    box = hk.Kernel(lambda s: 1.0 if s > 1 else 0.0, support=2)
    model = hk.Hawkes([1, 0], [[0, 0], [0.8, 0]], [[None, None], [box, None]])
    events = model.simulate(end=2000, seed=1, parents=True)
    children = np.flatnonzero(events.types == 1)
    delays = events.times[children] - events.times[events.parents[children]]
    assert stats.kstest(delays - 1, "uniform").pvalue > 1e-3 and set(
        events.parents[events.types == 0]
    ) == {-1}
    assert events.counts / 2000 == approx(model.stationary_rates, rel=0.1)
    dead = hk.Kernel(lambda s: -5.0, support=0.5)
    gaps = np.diff(hk.Hawkes(2, kernel=dead, link="relu").simulate(end=1500, seed=1).times)
    assert stats.kstest(2 * (gaps - 0.5), "expon").pvalue > 1e-3
    with pytest.raises(hk.InputError, match="needs a link"):
        hk.Hawkes(2, kernel=dead).simulate(end=100, seed=1)


def test_bounds_that_are_too_low_are_errors():
    with pytest.raises(hk.InputError, match="beyond its bound"):
        hk.Kernel(lambda s: s * np.exp(-s), envelope=lambda s: np.exp(-s))
    with pytest.raises(hk.InputError, match="envelope rises"):
        hk.Kernel(lambda s: s * np.exp(-s), envelope=lambda s: s * np.exp(-s))
    with pytest.raises(hk.InputError, match="envelope or a finite support"):
        hk.Kernel(np.sin)
    for singular in (lambda s: 0.25 / np.sqrt(s), lambda s: np.nan):
        with pytest.raises(hk.InputError, match="no finite value at delay 0"):
            hk.Kernel(singular, support=1)
    spike = hk.Kernel(lambda s: 0.1 + 9 * (abs(s - 0.70012) < 8e-5), support=1)
    with pytest.raises(hk.InputError, match="beyond its bound"):
        hk.Hawkes(200, kernel=spike).simulate(end=50, seed=1)
    with pytest.raises(hk.InputError, match="must not decrease"):
        hk.Hawkes(1, 0.5, hk.Exponential(1), link=lambda x: 1 / x).simulate(end=50, seed=1)


@pytest.mark.parametrize(
    ("branching", "link", "method", "cause"),
    [
        (1.2, "softplus", "auto", r"radius is 1\.2"),
        (1.2, "linear", "field", r"radius is 1\.2"),
        (1.2, abs, "auto", r"radius is 1\.2"),
        (0.6, "exp", "auto", "link is steep"),
        (0.6, "exp", "field", "link is steep"),
        (0.6, math.exp, "auto", "link is steep"),
    ],
)
def test_every_method_ends_an_explosion(branching, link, method, cause):
    with pytest.raises(hk.ExplosionError, match=cause):
        hk.Hawkes(0.5, branching, hk.Exponential(2), link=link).simulate(1e6, seed=1, method=method)
