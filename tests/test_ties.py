import numpy as np
import pytest
from pytest import approx

import hawkeskit as hk
from hawkeskit.ties.settle import find_tick


def simulated(baseline=0.5, count=40_000, seed=1):
    return hk.Hawkes(baseline, 0.6, hk.Exponential(2)).simulate(0.4 * count / baseline, seed=seed)


@pytest.mark.parametrize("baseline", [0.05, 0.5, 2])
@pytest.mark.parametrize("tick", [0.001, 0.05, 0.25, 1, 2, 5])
def test_a_coarse_clock_keeps_the_branching(baseline, tick):
    fit = hk.fit(hk.Events(np.round(simulated(baseline).times / tick) * tick))
    assert fit.model.branching[0, 0] == approx(0.6, abs=0.05)
    if fit.model.kernel.decay * tick > 1:
        assert "cannot resolve the decay" in str(fit.summary())


@pytest.mark.parametrize("tick", [None, 1e-3])
def test_true_batches_are_kept(tick):
    times = simulated().times
    times = np.repeat(times, np.random.default_rng(0).geometric(0.7, times.size))
    fit = hk.fit(hk.Events(times if tick is None else np.round(times / tick) * tick))
    assert fit.ties.action == "keep"
    assert fit.model.branching[0, 0] == approx(0.6, abs=0.05)


@pytest.mark.parametrize("tick", [1 / 12800, 1e-3, 1 / 3, 60.0])
@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_the_tick_is_found(tick, origin):
    steps = np.cumsum(np.random.default_rng(0).choice([0, 6, 7, 10, 45], 500))
    assert find_tick(hk.Events(origin + steps * tick)) == approx(tick, rel=1e-3)


def test_spreading_keeps_events_in_their_tick_and_their_side_of_the_window():
    times = np.floor(simulated(count=3000).times)
    events = hk.Events(times, start=times[500] + 0.5)
    spread = hk.fit(events, ties="spread").events
    assert np.array_equal(np.floor(spread.times), times)
    assert len(spread) == len(events) and np.diff(spread.times).min() > 0
    assert spread.end == events.end + 1
    assert not np.array_equal(hk.fit(events, ties="spread", seed=1).events.times, spread.times)


def test_spreading_does_not_depend_on_the_unit():
    times = np.floor(simulated(count=3000).times)
    fits = [hk.fit(hk.Events(times * scale)) for scale in (1, 1e-3)]
    assert fits[1].events.times * 1e3 == approx(fits[0].events.times)


def test_merging_adds_weights_by_type():
    events = hk.Events([1, 1, 1, 2, 3, 3], list("aabaab"), start=0, end=4)
    fit = hk.fit(events, ties="merge")
    assert fit.events.times.tolist() == [1, 1, 2, 3, 3]
    assert fit.events.weights.tolist() == [2, 1, 1, 1, 1]
    assert fit.log_likelihood == approx(fit.model.log_likelihood(fit.events))


@pytest.mark.parametrize("digits", [0, 3, 12])
def test_a_busy_bystander_has_no_say(digits):
    pair = hk.Hawkes([0.05, 0.001], [[0, 0], [0.8, 0]], hk.Exponential(10)).simulate(10_000, seed=1)
    busy = np.random.default_rng(0).uniform(0, 10_000, 200_000).round(digits)
    events = hk.Events([*(np.floor(pair.times[pair.types == i]) for i in (0, 1)), busy])
    fit = hk.fit(events)
    assert fit.model.branching[:2, :2] == approx(np.array([[0, 0], [0.8, 0]]), abs=0.09)
    assert fit.ties.unmoved == ((2,) if digits else ())


@pytest.mark.parametrize(
    ("digits", "copies"),
    [(None, "some"), (0, "all"), (2, "batches"), (3, "batches"), (6, "batches"), (3, "mixed")],
)
def test_duplicates_and_batches_are_not_excitation(digits, copies):
    rng = np.random.default_rng(0)
    times = rng.uniform(0, 3000, 3000)
    sizes = {"some": 1 + (rng.random(3000) < 0.1), "all": 2}.get(copies, rng.geometric(0.4, 3000))
    times = np.repeat(times if digits is None else times.round(digits), sizes)
    fit = hk.fit(hk.Events(times, rng.integers(8 if copies == "mixed" else 1, size=times.size)))
    assert fit.ties.action == "keep" and fit.model.spectral_radius < 0.15  # spread, it is 0.6
    assert "duplicated" in str(fit.summary())


def test_redrawing_goes_on_until_the_links_have_settled():
    """A tick is four mean delays, so a round of plain EM would go a few percent of the way."""
    matrix = np.array([[0.1, 0.0, 0.0], [0.6, 0.1, 0.0], [0.0, 0.6, 0.1]])
    events = hk.Hawkes([0.5, 0.2, 0.2], matrix, hk.Exponential(2.0)).simulate(60_000, seed=1)
    fit = hk.fit(hk.Events(events.times // 2 * 2, events.types))
    assert fit.model.branching == approx(matrix, abs=0.03)
