import numba
import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from samples import about, assert_slopes, awkward_events, cut_everywhere, decays, random_model

import hawkeskit as hk
from hawkeskit.loops.compiling.jit import fade
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.sources.source import MemorySource


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ({"times": [1, 2, 4], "start": 0, "end": 5}, -5.730074804),
        ({"times": [1, 2, 4], "start": 0, "end": 10}, -8.299146417),
        ({"times": [1, 2, 4], "start": 0, "end": 4}, -4.788752357),
        ({"times": [1, 2, 4], "start": 3, "end": 5}, -2.160150670),
        ({"times": [4, 1, 2], "start": 0, "end": 5}, -5.730074804),
        ({"times": [1, 1, 2], "start": 0, "end": 3}, -4.560805358),
        ({"times": np.add([1, 2, 4], 1.7e9), "start": 1.7e9, "end": 1.7e9 + 5}, -5.730074804),
        (
            {"times": [1, 2, 4] * 2, "sequence": list("aaabbb"), "start": 0, "end": [5, 10]},
            -14.029221221,
        ),
    ],
)
def test_known_likelihoods(model_b, events, expected):
    assert model_b.log_likelihood(hk.Events(**events)) == approx(expected, abs=1e-9)


def test_known_likelihoods_of_other_models(events_b):
    kernel = hk.Exponential(2.0)
    assert hk.Hawkes(0.5, 0, kernel).log_likelihood(events_b) == approx(-4.579441542, abs=1e-9)
    silent = hk.Hawkes([0.5, 0.2], [[0.5, 0], [0, 0]], kernel)
    assert silent.log_likelihood(events_b) == approx(-6.730074804, abs=1e-9)
    slow = hk.Hawkes(0.0005, 0.5, hk.Exponential(0.002))
    scaled = hk.Events([1000, 2000, 4000], start=0, end=5000)
    assert slow.log_likelihood(scaled) == approx(-26.453340641, abs=1e-9)
    one_way = hk.Hawkes([0.5, 0.2], [[0, 0], [0.6, 0]], kernel)
    pair = hk.Events([1, 1.5], [0, 1], start=0, end=3)
    assert one_way.log_likelihood(pair) == approx(-3.826173529, abs=1e-9)


def test_known_intensities(model_b, events_b):
    expected = [0.5, 0.635335283, 0.520794391, 0.638149498]
    assert model_b.intensity(events_b, at=[1, 2, 4, 5])[:, 0] == approx(expected, abs=1e-9)
    assert model_b.intensity(events_b)[:, 0] == approx(expected[:3], abs=1e-9)
    gaps = np.diff(model_b.integrated_intensity(events_b)[:, 0], prepend=0)
    assert gaps == approx([0.5, 0.932332358, 1.557270446], abs=1e-9)
    heavy = hk.Events([1, 2, 4], weights=[3, 1, 1], start=0, end=5)
    assert model_b.intensity(heavy, at=2)[0, 0] == approx(0.906005850, abs=1e-9)


@given(awkward_events(), decays)
def test_likelihood_equals_the_oracle(events, decay):
    model = random_model(events.n_types, decay=decay)
    expected = oracle.log_likelihood(events, model.baseline, model.branching, decay)
    assert model.log_likelihood(events) == approx(expected, rel=1e-10)


@given(awkward_events(), decays)
def test_intensity_and_its_integral_equal_the_oracle(events, decay):
    model = random_model(events.n_types, decay=decay)
    for run, (*past, start, end) in enumerate(oracle.sequences(events)):
        at = np.concatenate([[end, start], past[0][past[0] >= start], [start + 0.25]])
        rates = model.baseline + oracle.traces(*past, at, decay, model.n_types) @ model.branching.T
        assert model.intensity(events, at, sequence=run) == approx(rates, rel=1e-10)
        mass = np.array([oracle.masses(*past, start, t, decay, model.n_types) for t in at])
        counts = np.outer(at - start, model.baseline) + mass @ model.branching.T
        assert model.integrated_intensity(events, at, sequence=run) == approx(counts, rel=1e-10)


@given(awkward_events(), decays, st.integers(2, 9))
def test_any_cut_into_chunks_gives_the_same_likelihood(events, decay, stride):
    model = random_model(events.n_types, decay=decay)
    expected = oracle.log_likelihood(events, model.baseline, model.branching, decay)
    with pytest.MonkeyPatch.context() as patch:
        cut_everywhere(patch, events, stride)
        assert model.log_likelihood(events) == approx(expected, rel=1e-10)


@given(awkward_events(max_types=3), st.sampled_from([0.05, 1.0, 7.0]))
def test_gradient_and_curvature_equal_differences_of_the_oracle(events, decay):
    def exact(theta, shape_params):
        return oracle.log_likelihood(events, theta[:, 0], theta[:, 1:], np.exp(shape_params[0]))

    objective = Objective(Problem(MemorySource(events)), hk.Exponential())
    assert_slopes(
        objective, random_model(events.n_types).process.theta() + 0.1, np.log([decay]), exact
    )


@pytest.mark.parametrize("n_types", [1, 3])
@pytest.mark.parametrize("decay", [1e-4, 2.0])
def test_long_tied_data_splits_into_parts_that_add_up(n_types, decay):
    drawn = about(1_200_000, random_model(n_types))
    events = hk.Events(np.round(drawn.times, 1), drawn.types, start=0, end=drawn.end + 1)
    model = random_model(n_types, decay=decay)
    parts = sum(model.log_likelihood(part) for part in events.split(0.37))
    assert parts == approx(model.log_likelihood(events), rel=1e-11)
    rates = model.intensity(events)[np.arange(len(events)), events.types]
    direct = np.log(rates).sum() - model.integrated_intensity(events, at=events.end).sum()
    assert direct == approx(parts, rel=1e-10)


def test_the_exponential_is_accurate_to_rounding():
    x = np.concatenate([np.linspace(0, 660, 20_001), np.logspace(-20, 0, 200)])
    compiled = numba.njit(lambda value: fade(value))
    assert [compiled(value) for value in x] == approx(np.exp(-x), rel=1e-15, abs=0)
    assert compiled(1e300) == compiled(np.inf) == 0


def test_an_impossible_event_has_no_likelihood(events_b):
    assert hk.Hawkes(0, 0.5, hk.Exponential(2.0)).log_likelihood(events_b) == -np.inf
