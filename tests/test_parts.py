"""Every part, alone and with others, against the definition."""

import pickle

import definition
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from samples import BASELINES, KERNELS, assert_slopes, cut_everywhere, marked_events, rich_model

import hawkeskit as hk
from hawkeskit.families.linked.objective import LinkObjective
from hawkeskit.families.lowrank.objective import FactorObjective, Structure
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.marks.weigher import Weigher
from hawkeskit.sources.source import MemorySource

baselines, kernels = st.sampled_from(BASELINES), st.sampled_from(KERNELS)
shared, rules = (
    st.sampled_from(KERNELS[:2] + KERNELS[4:]),
    st.sampled_from([None, "weight", "exp", "power", "own"]),
)
unfollowed = baselines.filter(lambda kind: kind != "last")
links = st.sampled_from(["relu", hk.Softplus(0.3), hk.Exp(3.0), hk.Sigmoid(4.0)])
linear_parts = st.one_of(
    st.fixed_dictionaries({"kernel": kernels, "baseline": baselines, "marks": rules}),
    st.fixed_dictionaries(
        {"kernel": shared, "baseline": unfollowed, "marks": rules, "rank": st.just(2)}
    ),
)


def problem_for(model, events, marks=None):
    schedule = model.process.schedule
    weigher = marks and Weigher(hk.Marks(marks), events)
    return Problem(MemorySource(events, schedule.timeline(events)), schedule, weigher)


@settings(max_examples=150)
@given(marked_events(), linear_parts, st.integers(1, 9))
def test_linear_models_equal_the_definition(events, parts, stride):
    model = rich_model(events.n_types, **parts, seed=stride)
    close = {"rel": 3e-7, "abs": 3e-7} if isinstance(model.kernel, hk.PowerLaw) else {"rel": 1e-9}
    with pytest.MonkeyPatch.context() as patch:
        cut_everywhere(patch, events, stride)
        assert model.log_likelihood(events) == approx(
            definition.log_likelihood(model, events), **close
        )
    for one in definition.sequences(model, events):
        at = [one.end, one.start + 0.25, 5.25, *one.times[one.scored[:2]]]
        found = model.intensity(events, at, sequence=one.label)
        assert found == approx(np.array([one.intensity(time) for time in at]), **close)
        found = model.integrated_intensity(events, at[:3], sequence=one.label)
        assert found == approx(np.array([one.integral(time) for time in at[:3]]), **close)


@settings(max_examples=100)
@given(
    marked_events(max_events=15),
    linear_parts.filter(lambda p: p["baseline"] not in ("trend", "smooth")),
)
def test_residuals_and_causes_equal_the_definition(events, parts):
    model, row = rich_model(events.n_types, **parts), 0
    expected = definition.residuals(model, events)
    assert model.check(events).residuals == approx(expected, rel=1e-6, abs=1e-6)
    causes, owed = model.attribute(events, top=2), np.zeros((model.n_types,) * 2)
    for run, one in enumerate(definition.sequences(model, events)):
        for n in one.scored:
            time, i = one.times[n], one.types[n]
            shares = np.append(one.shares(time)[i] / one.intensity(time)[i], [0, 0])
            assert causes.background[row] == approx(1 - shares.sum(), abs=1e-6)
            assert causes.parent_probabilities[row] == approx(np.sort(shares)[:-3:-1], abs=1e-6)
            if shares.max() > 0:
                assert shares[causes.parents[row, 0] - events.bounds[run]] == approx(shares.max())
            owed[i] += np.bincount(one.types, shares[:-2], model.n_types) / events.counts[i]
            row += 1
    assert causes.shares == approx(owed, abs=1e-6)


@settings(max_examples=70)
@given(
    marked_events(2, 10),
    kernels,
    rules,
    st.sampled_from(["constant", "sum", "covariates", "last"]),
    links,
    st.integers(1, 99),
)
def test_links_equal_the_definition(events, kernel, marks, baseline, link, seed):
    model = rich_model(events.n_types, kernel, baseline, marks, link=link, seed=seed)
    if isinstance(link, hk.Exp):
        model = hk.Hawkes(
            model.process.schedule,
            np.squeeze(model.branching_by_term / 8)[()],
            model.kernel,
            marks=model.marks,
            link=link,
        )
    with pytest.MonkeyPatch.context() as patch:
        cut_everywhere(patch, events, 1 + seed % 4)
        assert model.log_likelihood(events) == approx(
            definition.log_likelihood(model, events), rel=1e-7
        )
    one = definition.Sequence(model, events, 0)
    assert model.integrated_intensity(events, [7.7], sequence=0)[0] == approx(
        one.integral(7.7), rel=1e-7, abs=1e-9
    )
    if len(events) < 6:
        assert model.check(events).residuals == approx(
            definition.residuals(model, events), abs=1e-6
        )


@settings(max_examples=80)
@given(marked_events(), kernels, baselines, st.sampled_from([None, "exp", "power"]))
def test_dense_derivatives_equal_differences(events, kernel, baseline, marks):
    model = rich_model(events.n_types, kernel, baseline)
    problem, (rows, own) = problem_for(model, events, marks), model.kernel.groups(model.n_types)[-1]
    objective, shape_params = (
        Objective(problem, own, rows),
        problem.shape_params(own.shape_params(), np.array([0.4])),
    )
    assert_slopes(objective, model.process.theta()[rows] + 0.1, shape_params, objective.value)


@pytest.mark.parametrize("link", ["relu", hk.Softplus(0.3), hk.Exp(200.0)])
@pytest.mark.parametrize("kernel", KERNELS[1:])
@pytest.mark.parametrize(("baseline", "marks"), [("constant", None), ("sum", "exp")])
def test_derivatives_under_a_link_equal_differences(link, kernel, baseline, marks, monkeypatch):
    monkeypatch.setattr(LinkObjective, "_damp", lambda *_: None)
    model = rich_model(2, kernel, baseline, marks, link=link, seed=3)
    tame = rich_model(2, kernel, baseline, marks, link="relu", seed=3)
    events = tame.simulate(end=40, paths=2, seed=1)
    problem, (rows, own) = problem_for(model, events, marks), model.kernel.groups(2)[-1]
    objective = LinkObjective(problem, own, model.link, rows)
    shape_params = problem.shape_params_of(own, model.marks)
    theta = model.process.theta()[rows]
    theta[:, objective.layout.levels] += 0.5  # the marks' reference differs a little
    step = 3e-4 if model.link.name == "exp" else 5e-5  # its large value has more rounding
    assert_slopes(objective, theta, shape_params, objective.value, h=step)


@settings(max_examples=100)
@given(
    marked_events(),
    shared,
    unfollowed,
    st.sampled_from([None, "exp"]),
    st.booleans(),
    st.integers(1, 9),
)
def test_low_rank_derivatives_equal_differences(events, kernel, baseline, marks, symmetric, stride):
    model = rich_model(events.n_types, kernel, baseline, rank=2)
    problem, theta = problem_for(model, events, marks), model.process.factors().joined() + 0.05
    problem.penalty = hk.Ridge(3.0) if stride % 2 else None
    objective = FactorObjective(problem, Structure(2, symmetric, True), model.kernel)
    objective.views(theta).v[1:] *= not symmetric
    shape_params, rng = (
        problem.shape_params(model.kernel.shape_params(), np.array([0.4])),
        np.random.default_rng(0),
    )
    way, turn = (
        theta * rng.normal(size=theta.shape) * 1e-6,
        rng.normal(size=shape_params.size) * 1e-6,
    )
    with pytest.MonkeyPatch.context() as patch:
        cut_everywhere(patch, events, stride)
        less, here, more = (objective(theta + k * way, shape_params + k * turn) for k in (-1, 0, 1))
    rise = ((here.level - here.cost) * way).sum() + here.slope @ turn
    assert rise == approx((more.value - less.value) / 2, rel=1e-5, abs=1e-11)


@pytest.mark.parametrize("exponent", [0.05, 0.5, 1.0, 1.1, 2.5, 8.0, 25.0])
@pytest.mark.parametrize("decades", [1, 6, 12])
def test_the_power_law_is_within_a_ten_millionth_at_every_delay(exponent, decades):
    delays = np.append(1e-9, np.logspace(-3, min(decades, 250 / exponent), 2000)) * 0.03
    model = hk.Hawkes(0, 1, hk.PowerLaw(0.03, exponent, horizon=50))
    found = model.intensity(hk.Events([0.0], end=delays[-1]), delays)[:, 0]
    exact = definition.kernel(model, delays, np.zeros(delays.size, int))[0]
    assert found == approx(exact, rel=1e-7, abs=0)
    assert model.kernel_at(delays) == approx(exact, rel=1e-7, abs=0)


def test_a_mark_as_a_weight_by_hand():
    model = hk.Hawkes(0.5, 0.5, hk.Exponential(2.0), marks="weight")
    events = hk.Events([1, 2, 4], start=0, end=5, marks=[3, 1, 1])
    assert model.intensity(events, at=[2]).item() == approx(0.906005850, abs=1e-9)


@settings(max_examples=40)
@given(marked_events(), linear_parts)
def test_files_and_pickles_keep_every_part(tmp_path_factory, events, parts):
    model, path = rich_model(events.n_types, **parts), tmp_path_factory.mktemp("model") / "m.json"
    model.save(path)
    for copy in (hk.load(path), pickle.loads(pickle.dumps(model))):
        assert copy.log_likelihood(events) == model.log_likelihood(events)
        assert copy.to_dict() == model.to_dict()


def test_days_and_weeks_follow_the_local_clock_through_its_change():
    hours = hk.Hawkes(hk.Periodic("1d", rates=np.arange(24.0)), 0, hk.Exponential(1), unit="h")
    days = hk.Hawkes(hk.Periodic("1w", rates=np.arange(7.0)), 0, hk.Exponential(1), unit="h")
    dates = pd.date_range("2024-03-28 00:20", periods=150, freq="53min", tz="Europe/Paris")
    events = hk.Events(dates, unit="h")
    assert hours.intensity(events)[:, 0].tolist() == dates.hour.tolist()
    assert days.intensity(events)[:, 0].tolist() == dates.day_of_week.tolist()
    nights = hk.Events(dates, unit="h", gaps=[("22:00", "06:30")])
    minutes = dates.hour * 60 + dates.minute
    assert len(nights) == ((minutes >= 390) & (minutes <= 1320)).sum()


def test_steps_stay_at_their_dates_for_events_with_another_origin():
    steps = hk.Steps(at=["2024-01-10"], rates=[1, 5])
    model = hk.Hawkes(steps, 0, hk.Exponential(1), unit="d", origin="2024-01-01")
    later = hk.Events(["2024-01-09", "2024-01-11"], unit="d")
    assert model.intensity(later)[:, 0].tolist() == [1, 5]
    assert model.baseline_at(["2023-01-01", "2030-01-01"])[:, 0].tolist() == [1, 5]


def test_a_split_keeps_the_time_within_a_trial():
    model = rich_model(2, baseline="trial")
    events = model.simulate(end=30, start=1, paths=3, seed=1)
    parts = events.split(17.0, by="time")
    assert sum(map(model.log_likelihood, parts)) == approx(model.log_likelihood(events))
