import multiprocessing
import tracemalloc

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from pytest import approx
from samples import about, awkward_events, random_model

import hawkeskit as hk
from hawkeskit.optimise import newton
from hawkeskit.optimise.problem import Problem
from hawkeskit.sources.source import MemorySource


def assert_optimal(fit, points=25):
    """No baseline or branching does better at this decay, nor any decay on a wide grid."""
    events, model = fit.events, fit.model
    assert fit.converged
    exact = oracle.log_likelihood(events, model.baseline, model.branching, model.kernel.decay)
    assert fit.log_likelihood == approx(exact, rel=1e-10)
    near = model.kernel.decay * np.array([0.97, 1, 1.03])
    low, high = np.exp(Problem(MemorySource(events)).decay_range)
    for decay in [*np.geomspace(low, high, points), *near[near >= low]]:
        assert oracle.best_at(events, decay) < fit.log_likelihood + 0.01


@settings(max_examples=60)
@given(awkward_events(max_types=3))
def test_awkward_events_are_fitted_to_the_optimum(events):
    if len(events):
        assert_optimal(hk.fit(events, ties="keep"))


@pytest.mark.parametrize(("n_types", "radius", "seed"), [(1, 0.7, 1), (3, 0.95, 2), (2, 1e-9, 3)])
def test_simulations_are_fitted_to_the_optimum(n_types, radius, seed):
    assert_optimal(hk.fit(about(700, random_model(n_types, seed, radius=radius), seed)))


@pytest.mark.parametrize(("n_types", "count"), [(6, 3000), (70, 2500), (150, 600)])
def test_a_given_decay_is_held_and_the_rest_is_optimal(n_types, count):
    events = about(count, random_model(n_types))
    fit = hk.fit(events, kernel=hk.Exponential(1.5))
    assert fit.converged and fit.model.kernel.decay == 1.5
    assert oracle.best_at(events, 1.5) < fit.log_likelihood + 0.01
    assert fit.log_likelihood == approx(fit.model.log_likelihood(events), rel=1e-12)


def test_parameters_are_recovered():
    model = random_model(4)
    fit = hk.fit(about(400_000, model))
    assert fit.model.branching == approx(model.branching, abs=0.02)
    assert fit.model.baseline == approx(model.baseline, abs=0.02)
    assert fit.model.kernel.decay == approx(2, rel=0.02)


@pytest.mark.parametrize("fast", [0.012, 0.02, 0.03, 0.05])
def test_the_best_of_far_apart_time_scales_is_found(fast):
    slow = hk.Hawkes(0.2, 0.8, hk.Exponential(0.3)).simulate(end=100_000, seed=1).times
    rng = np.random.default_rng(2)
    echoes = slow[rng.random(slow.size) < fast]
    events = hk.Events(np.append(slow, echoes + rng.exponential(1e-5, echoes.size)))
    held = [hk.fit(events, kernel=hk.Exponential(decay)) for decay in np.geomspace(0.1, 1e6, 29)]
    assert hk.fit(events).log_likelihood >= max(fit.log_likelihood for fit in held)


@pytest.mark.parametrize("scale", [1e-9, 1e3, 1e12])
def test_the_time_unit_changes_nothing(scale):
    events = about(20_000, random_model(3))
    plain = hk.fit(events)
    fit = hk.fit(hk.Events(events.times * scale, events.types, start=0, end=events.end * scale))
    assert fit.log_likelihood + len(events) * np.log(scale) == approx(
        plain.log_likelihood, abs=1e-4
    )
    assert fit.model.branching == approx(plain.model.branching, abs=1e-5)


@pytest.mark.parametrize(("n_types", "count"), [(1, 1_500_000), (5, 300_000), (60, 300_000)])
def test_threads_and_row_order_change_no_bit(n_types, count):
    drawn = about(count, random_model(n_types))
    times, order = np.floor(drawn.times * 50), np.random.default_rng(0).permutation(len(drawn))
    first = hk.fit(hk.Events(times, drawn.types), threads=1)
    second = hk.fit(hk.Events(times[order], drawn.types[order]), threads=5)
    assert first.to_dict() == second.to_dict()


def test_slow_data():
    model = hk.Hawkes(0.01, 0.8, hk.Exponential(0.025))
    for seed in range(10):
        events = model.simulate(end=2922, seed=seed)
        assert hk.fit(events).log_likelihood >= model.log_likelihood(events)


def test_many_sequences_shorter_than_the_memory():
    model = hk.Hawkes(2, 0.9, hk.Exponential(0.4))
    events = model.simulate(end=1, paths=100_000, seed=1)
    fit = hk.fit(events)
    assert fit.converged and fit.log_likelihood >= model.log_likelihood(events)
    with pytest.raises(hk.InputError, match="Give start and end"):
        hk.fit(hk.Events(events.times, sequence=events.sequences))


def test_a_silent_type_gets_no_baseline():
    fit = hk.fit(hk.Events([1, 2, 4], [0, 0, 0], labels=[0, 1], start=0, end=5))
    assert fit.model.baseline.tolist() == [approx(0.6), 0]


def test_too_little_data_is_said():
    fit = hk.fit(hk.Events([0, 0.4, 1.1, 1.2, 3], [0, 1, 0, 1, 1]))
    assert fit.converged and np.isfinite(fit.log_likelihood)
    assert "too little data" in str(fit.summary())


def test_poisson_data_leaves_the_decay_unidentified():
    model = hk.Hawkes(1, 0, hk.Exponential(1))
    notes = [hk.fit(model.simulate(end=2000, seed=seed)).to_dict()["notes"] for seed in range(40)]
    assert sum("unidentified" in " ".join(said) for said in notes) >= 38


def test_a_fit_that_stops_short_says_so(monkeypatch):
    monkeypatch.setattr(newton, "SETTINGS", newton.SETTINGS._replace(max_passes=1))
    with pytest.warns(hk.ConvergenceWarning, match="short of the optimum"):
        assert not hk.fit(about(50_000, random_model(3))).converged
    with pytest.warns(hk.ConvergenceWarning, match="events for 421 parameters"):
        hk.fit(about(500, random_model(20)))


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (lambda: hk.Events([], start=0, end=1), "no events"),
        (lambda: hk.Events([3.0]), "Give start and end"),
        (lambda: [1, 2, 3], "hk.Events"),
        (lambda: hk.Events(np.arange(40_000), np.arange(40_000)), "40,000 types needs about"),
    ],
)
def test_what_cannot_be_fitted_is_refused(events, message):
    with pytest.raises(hk.InputError, match=message):
        hk.fit(events())


def test_memory_is_a_few_bytes_an_event():
    events = about(2_000_000, random_model(10))
    hk.fit(about(1000, random_model(10)))
    tracemalloc.start()
    hk.fit(hk.Events(events.times, events.types), threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * len(events)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_fits_cross_processes(method):
    events = about(200_000, random_model(2, labels=["a", "b"]))
    here = hk.fit(events)
    with multiprocessing.get_context(method).Pool(1) as pool:
        there = pool.apply_async(hk.fit, (events,)).get(120)
    assert there.to_dict() == here.to_dict()
    assert not there.events.times.flags.writeable


def test_the_summary_names_things_and_keeps_labels_as_text():
    fit = hk.fit(about(2000, random_model(2, labels=["<b>", "\x1b[2J"], unit="s")))
    summary = fit.summary()
    assert "half-life" in str(summary) and "\x1b" not in str(summary)
    assert "&lt;b&gt;" in summary._repr_html_() and "<b>" not in summary._repr_html_()
    rows = summary.to_frame().set_index(["parameter", "target", "source"])["estimate"]
    assert rows["branching", "<b>", "\x1b[2J"] == fit.model.branching[0, 1]
    assert fit.aic == approx(14 - 2 * fit.log_likelihood)
