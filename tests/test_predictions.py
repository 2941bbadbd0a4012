"""The next event, the response to one more, and windows that stand out."""

import json

import definition
import numpy as np
import pytest
from pytest import approx
from samples import rich_model
from scipy.integrate import trapezoid

import hawkeskit as hk
from hawkeskit.cli import main


@pytest.mark.parametrize(
    "parts",
    [
        {"kernel": "pair", "baseline": "sum", "marks": "exp"},
        {"kernel": "bumps", "rank": 2},
        {"kernel": "power", "baseline": "last"},
        {"kernel": "bumps", "baseline": "last", "link": hk.Softplus(0.3)},
        {"kernel": "pair", "link": "relu"},
    ],
    ids=lambda parts: "-".join(map(str, parts.values())),
)
def test_predictions_equal_the_definition(parts):
    model = rich_model(2, **parts)
    times, types, marks = [-1.0, 0.4, 1.1, 1.1, 2.0], [0, 1, 0, 1, 0], [1.0, 0.3, 1.5, 0.7, 1.0]
    events = hk.Events(times, types, marks=marks, start=0, end=3)
    found, whole = model.predict_next(events), definition.Sequence(model, events, 0)
    rates = np.array([whole.intensity(time) for time in times[1:]])
    assert found.probabilities == approx(rates / rates.sum(axis=1, keepdims=True), rel=1e-6)
    waits = np.linspace(1e-9, 4, 1500) ** 2
    for row, (seen, since) in enumerate([(1, 0.0), (2, 0.4), (2, 0.4), (4, 1.1)]):
        past = definition.Sequence(model, events.only(np.arange(5) < seen), 0)
        hazard = np.array([past.intensity(since + wait + 1e-12).sum() for wait in waits[1:]])
        survival = np.exp(-np.append(0, np.cumsum(hazard * np.diff(waits))))
        assert found.time[row] - since == approx(trapezoid(survival, waits), rel=0.01)
    assert found.to_frame()["mean_wait"].tolist() == found.wait.tolist()


def test_waits_under_a_hidden_gain_are_right_on_average():
    gain = hk.HiddenGain(levels=[0.2, 3.0], chances=[0.5, 0.5], step=0.0, jump=0.05)
    model = hk.Hawkes(gain + np.ones(1), 0.3, hk.Exponential(2.0))
    events = model.simulate(10_000, seed=1)
    waits, came = model.predict_next(events).wait, np.diff(events.times, prepend=0)
    for rows in (waits > np.quantile(waits, 0.9), waits < np.median(waits)):
        assert waits[rows].mean() == approx(came[rows].mean(), rel=0.08)


def test_the_impulse_response_of_one_decay_has_its_closed_form():
    delays = np.array([0, 0.01, 1, 5, 300])
    for branching in (0.5, 0.98):
        found = hk.Hawkes(1, branching, hk.Exponential(2.0)).impulse_response(0, delays)[:, 0]
        exact = branching / (1 - branching) * -np.expm1(-2 * (1 - branching) * delays)
        assert found == approx(exact, rel=1e-6)
    with pytest.raises(hk.ExplosionError, match="shorter delays"):
        hk.Hawkes(1, 1.5, hk.Exponential(2.0)).impulse_response(0, [100])


@pytest.mark.parametrize("parts", [{"kernel": "pair"}, {"kernel": "bumps", "rank": 2}], ids=str)
def test_impulse_responses_agree_with_simulation(parts):
    model = rich_model(3, **parts)
    found = model.impulse_response(1, [0.3, 2, 500])
    assert found[-1] == approx(model.total_influence[:, 1], rel=1e-6)
    silent = hk.Hawkes(**model.arguments() | {"baseline": np.zeros(3)})
    one = hk.Events([0.0], [1], labels=range(3), start=0, end=0)
    for delay, counts in zip((0.3, 2), found, strict=False):
        assert silent.forecast(one, delay, paths=200_000, seed=1).mean == approx(counts, abs=0.015)


def test_under_a_link_the_response_is_simulated():
    linear = hk.Hawkes([0.3, 0.3], [[0.2, 0], [0.5, 0]], hk.Exponential(2.0))
    linked = hk.Hawkes(**linear.arguments() | {"link": "relu"})
    exact = linear.impulse_response(0, [2, 0.5])
    assert linked.impulse_response(0, [2, 0.5]) == approx(exact, abs=0.04)
    inhibited = hk.Hawkes(2.0, -0.5, hk.Exponential(2.0), link="relu")
    assert inhibited.impulse_response(0, [1.0])[0, 0] < -0.2


ALARMS = hk.Hawkes([0.02, 0.01], [[0.4, 0.2], [0.1, 0.5]], hk.Exponential(0.5), unit="s")


def flooded(day=86_400):
    usual = ALARMS.simulate(day, seed=1)
    flood = np.random.default_rng(0).uniform(30_010, 30_050, 200)
    times, types = np.append(usual.times, flood), np.append(usual.types, np.ones(200, int))
    return hk.Events(times, types, start=0, end=day, unit="s")


def test_a_flood_ranks_first_though_it_explains_itself():
    events = flooded()
    fitted = hk.fit(events).model
    for model in (ALARMS, fitted):
        found = model.anomalies(events, window="1min")
        assert found["start"][0] == 30_000 and found["mostly"][0] == 1 and len(found) == 1440
        assert found["significant"].tolist()[:2] == [True, False]
    surprises = hk.Tracker(fitted, start=0).extend(events.times, events.types)
    assert surprises[abs(events.times - 30_030) < 20].mean() < surprises.mean()


def test_an_outage_ranks_first_and_a_gap_does_not():
    model = hk.Hawkes(hk.Periodic(100.0, rates=[[1, 6]]), 0.3, hk.Exponential(5.0))
    drawn = model.simulate(5000, seed=1).times
    times = drawn[(drawn < 2050) | (drawn > 2060)]
    found = model.anomalies(hk.Events(times, start=0, end=5000), 10)
    assert (found["start"][0], found["observed"][0], found["significant"][0]) == (2050, 0, True)
    known = hk.Events(times, start=0, end=5000, gaps=[(2050, 2060)])
    assert not model.anomalies(known, 10)["significant"].any()


@pytest.mark.parametrize(
    "parts", [{"kernel": "scales", "marks": "exp"}, {"link": "relu"}, {"baseline": "last"}], ids=str
)
def test_windows_of_the_model_itself_are_surprising_as_seldom_as_stated(parts):
    model = rich_model(2, **parts)
    p_values = model.anomalies(model.simulate(40_000, seed=1), 8)["p_value"]
    assert 0.002 < np.mean(p_values < 0.01) < 0.015 and p_values.min() > 1e-6


def test_a_tracker_ranks_windows_as_a_batch_does(tmp_path):
    events = flooded(40_000)
    tracker, cut = hk.Tracker(ALARMS, start=0, window="1min"), np.searchsorted(events.times, 30_040)
    tracker.extend(events.times[:500], events.types[:500])
    for time, kind in zip(events.times[500:cut], events.types[500:cut], strict=True):
        tracker.add(time, int(kind))
    assert tracker.anomalies()["start"][0] == 30_000  # while the flood is still on
    tracker.save(tmp_path / "tracker.json")
    tracker = hk.Tracker.load(tmp_path / "tracker.json")
    tracker.extend(events.times[cut:], events.types[cut:])
    tracker.advance(40_000)
    live, batch = tracker.anomalies().head(5), ALARMS.anomalies(events, "1min").head(5)
    assert tracker.log_likelihood == approx(ALARMS.log_likelihood(events))
    assert live["observed"].tolist() == batch["observed"].tolist()
    assert live["expected"] == approx(batch["expected"], rel=0.05)
    with pytest.raises(hk.InputError, match="window="):
        hk.Tracker(ALARMS).anomalies()


def test_the_commands_give_what_python_does(tmp_path, capsys):
    events, path, saved = flooded(40_000), str(tmp_path / "a.csv"), str(tmp_path / "model.json")
    hk.write_events(events, path)
    ALARMS.save(saved)

    def run(command, *words):
        read = [path, "--type", "type", "--unit", "s", "--start", "0", "--end", "40000", "--json"]
        assert main([command, *read, *words]) == 0
        return json.loads(capsys.readouterr().out)

    assert run("anomalies", "--model", saved, "--window", "1min")["start"][0] == 30_000
    assert run("predict", "--model", saved)["accuracy"] == ALARMS.predict_next(events).accuracy
    response = run(
        "kernel", "--model", saved, "--source", "1", "--delays", "1,5s", "--impulse-response"
    )
    assert response["of 0"] == approx(ALARMS.impulse_response(1, [1, 5])[:, 0])
    band = run("kernel", "--kernel", "smooth", "--source", "0", "--target", "0", "--delays", "1")
    assert band["lower"][0] < ALARMS.kernel_at(1, 0, 0)[0] < band["upper"][0]
    pairs = run("correlogram", "--edges", "0,1s", "--source", "0", "--target", "1")["pairs"]
    assert pairs == [hk.correlogram(events, [0, 1]).counts[1, 0, 0]]
    parts = "--since-last", "3", "--symmetry", "0=1", "--decay", "0.5", "--group-l1", "2"
    fit = run("fit", *parts)
    assert (
        fit["penalty"] == {"type": "groupl1", "strength": 2} and len(set(fit["branching"][0])) > 1
    )
    assert fit["branching"][0] == fit["branching"][1][::-1]
