"""The hidden gain, against a filter written with plain matrices."""

import json
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx

import hawkeskit as hk
from hawkeskit import plots
from hawkeskit.cli import main

BRANCHING, DECAY = np.array([[0.3, 0.1], [0.25, 0.0]]), 3.0
LEVELS, CHANCES = np.array([0.2, 1.0, 4.0]), np.array([0.3, 0.5, 0.2])
KINDS = {
    "shared": {},
    "per type": {"per": "type"},
    "renewed": {"every": 7.0},
    "under steps": {"part": hk.Steps(at=[11, 23], rates=[[0.5, 2, 0.1], [1, 0.2, 0.7]])},
}


def model_with(part=None, step=0.2, jump=0.1, **settings):
    gain = hk.HiddenGain(LEVELS, CHANCES, step, jump, **settings)
    return hk.Hawkes(gain + (part or [0.6, 0.4]), BRANCHING, hk.Exponential(DECAY))


def moves(gain):
    shares = CHANCES[1:] / (CHANCES[1:] + CHANCES[:-1])
    odds = gain.step * (np.diag(shares, 1) + np.diag(1 - shares, -1)) + gain.jump * CHANCES
    odds += np.diag(LEVELS / np.prod(LEVELS**CHANCES))
    return odds / odds.sum(axis=1, keepdims=True)


def by_matrices(model, events):
    """Steps and renewals fall on whole numbers, so the baseline is constant between the stops."""
    gain, value = model.baseline_parts[-1], 0.0
    for run in range(events.n_sequences):
        times, types, _ = events.sequence(run)
        value -= (BRANCHING.sum(axis=0)[types] * -np.expm1(-DECAY * (events.end - times))).sum()
        for own in ([0], [1]) if gain.per else ([0, 1],):
            state, then = CHANCES, 0.0
            for now in np.union1d(times, np.arange(1, events.end + 1)):
                rates = model.baseline_at([(then + now) / 2])[0]
                state, then = state * np.exp(-LEVELS * rates[own].sum() * (now - then)), now
                if gain.every and now % gain.every == 0:
                    state = state.sum() * CHANCES
                for i in types[(times == now) & np.isin(types, own)]:
                    delays = now - times[times < now]
                    excited = BRANCHING[i, types[times < now]] @ (DECAY * np.exp(-DECAY * delays))
                    state = state * excited + state * LEVELS * rates[i] @ moves(gain)
            value += np.log(state.sum())
    return value


@pytest.mark.parametrize("kind", KINDS)
def test_every_route_to_the_likelihood_agrees_with_the_matrices(kind, tmp_path):
    model = model_with(**KINDS[kind])
    several = model.simulate(30, paths=2, seed=1)
    assert model.log_likelihood(several) == approx(by_matrices(model, several), abs=1e-9)
    model.save(tmp_path / "m.json")
    assert hk.load(tmp_path / "m.json").log_likelihood(several) == model.log_likelihood(several)

    events = model.simulate(30, seed=2)
    value, rates = model.log_likelihood(events), model.intensity(events)
    logs = np.log(rates[np.arange(len(events)), events.types]).sum()
    totals = model.integrated_intensity(events, [30])[0]
    assert logs - totals.sum() == approx(value)
    assert model.check(events).tables[0]["expected"] == approx(totals)

    tracker, half = hk.Tracker(model, start=0), len(events) // 2
    tracker.extend(events.times[:half], events.types[:half])
    tracker = pickle.loads(pickle.dumps(tracker))
    assert tracker.intensity(events.times[half]) == approx(rates[half])
    for time, kind in zip(events.times[half:], events.types[half:].tolist(), strict=True):
        tracker.add(time, kind)
    tracker.advance(30)
    assert tracker.log_likelihood == approx(value)
    ahead = model.forecast(events, 1, paths=40_000, seed=1)
    assert ahead.no_event == approx(np.isinf(ahead.next_times).mean(), abs=0.01)
    assert tracker.forecast(1, paths=10).no_event == approx(ahead.no_event)


@pytest.mark.parametrize("kind", KINDS)
def test_simulations_pass_their_own_check_and_fail_the_plain_one(kind):
    model = model_with(**KINDS[kind])
    events = model.simulate(40, paths=400, seed=3)
    assert model.check(events, 0.001).passed
    plain = model.with_process(model.process.with_gain(None))
    assert not plain.check(events, 0.001).passed


@pytest.mark.parametrize("per", [None, "type"])
def test_a_fit_beats_the_truth_and_no_nudge_beats_the_fit(per):
    truth = model_with(step=0, jump=0.06, per=per)
    events = truth.simulate(5000, seed=1)
    fit = hk.fit(events, baseline=hk.HiddenGain(per=per))
    assert fit.converged and fit.log_likelihood > truth.log_likelihood(events) - 3
    assert fit.model.log_likelihood(events) == approx(fit.log_likelihood)
    assert fit.model.branching == approx(BRANCHING, abs=0.05)
    arguments = fit.model.arguments()
    for factor in (0.97, 1.03):
        for name, value in (
            ("branching", fit.model.branching * factor),
            ("kernel", hk.Exponential(fit.model.kernel.decay * factor)),
        ):
            nudged = hk.Hawkes(**arguments | {name: value})
            assert nudged.log_likelihood(events) < fit.log_likelihood + 0.05
    causes = fit.model.attribute(events)
    assert causes.background_shares + causes.shares.sum(axis=1) == approx(1, abs=1e-6)


def test_each_sequence_gets_its_level_and_the_gain_follows_an_outage():
    rng = np.random.default_rng(0)
    levels = rng.lognormal(0, 1, 60)
    runs = np.repeat(np.arange(60), rng.poisson(80 * levels) + 1)
    users = hk.Events(rng.uniform(0, 80, runs.size), sequence=runs, start=0, end=80)
    fit = hk.fit(users, baseline=hk.HiddenGain(step=0, jump=0))
    assert fit.model.branching.item() < 0.05 and fit.model.baseline_parts[0].jump == 0
    assert np.corrcoef(fit.gain().levels, levels)[0, 1] > 0.98
    assert fit.gain().levels.mean() == approx(1)

    times = rng.uniform(0, 2000, 2000)
    fit = hk.fit(hk.Events(times[abs(times - 1000) > 100], start=0, end=2000))
    before, during = fit.gain().at([500, 1000])
    assert during < 0.05 * before
    for draw in (
        lambda ax: plots.gain(fit, ax),
        lambda ax: plots.baseline(fit.explanation.estimate.model, fit.events, ax),
    ):
        drawn = draw(Figure().subplots()).lines[0].get_ydata()
        assert drawn.min() < 0.05 * drawn.max()


def test_a_forecast_starts_from_the_present_gain():
    model = hk.Hawkes(1.0 + hk.HiddenGain([0.1, 10], step=0, jump=0), 0, hk.Exponential(1))
    for times, level in ((np.arange(0.1, 20, 0.1), 10), ([3.0, 14.0], 0.1)):
        ahead = model.forecast(hk.Events(times, start=0, end=20), 10, seed=1)
        assert ahead.mean[0] == approx(10 * level, rel=0.1)


def test_ties_and_brief_bursts_earn_no_level_that_would_flood_a_simulation():
    rng = np.random.default_rng(0)
    times = np.repeat(rng.uniform(0, 1000, 1000), 3)
    tied = hk.fit(hk.Events(times, start=0, end=1000), baseline=hk.HiddenGain(), ties="keep")
    assert tied.gain().at().max() < 10
    bursts = hk.Events(times + rng.uniform(0, 1e-4, times.size), start=0, end=1000)
    model = hk.fit(bursts, baseline=hk.HiddenGain(), mask=False).model
    assert len(model.simulate(1000, paths=20, seed=1)) < 20 * 5 * len(bursts)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda _: hk.HiddenGain([2, 1]), "rising"),
        (lambda _: hk.HiddenGain(chances=[1]), "Give those too"),
        (lambda _: hk.HiddenGain() + hk.HiddenGain(), "one hidden gain"),
        (lambda _: hk.Hawkes(1 + hk.HiddenGain(), 0, hk.Exponential(1)), "needs its values"),
        (lambda e: hk.fit(e, baseline=hk.HiddenGain(), link="relu"), "with a link"),
        (lambda e: hk.fit(e, baseline=hk.HiddenGain(per="type") + hk.Trend()), "changing"),
        (lambda e: hk.fit(e).model.gain(e), "no hidden gain"),
    ],
)
def test_refusals(make, words, events_b):
    with pytest.raises(hk.InputError, match=words):
        make(events_b)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": hk.PowerLaw(), "marks": "exp"},
        {"kernel": hk.Exponential(per="target"), "penalty": hk.L1(1.0)},
        {"rank": 1, "baseline": hk.HiddenGain() + hk.Steps(2)},
        {"baseline": np.array([0.6, 0.4]) + hk.HiddenGain(every=20), "mask": np.eye(2)},
    ],
)
def test_it_combines_with_the_other_parts(options):
    drawn = model_with().simulate(500, seed=1)
    marks = np.random.default_rng(0).random(len(drawn))
    events = hk.Events(drawn.times, drawn.types, marks=marks, start=5, end=500, gaps=[(50, 70)])
    fit = hk.fit(events, **{"baseline": hk.HiddenGain()} | options)
    without = hk.fit(events, **options | {"baseline": None})
    assert fit.converged and fit.log_likelihood > without.log_likelihood + 5
    assert "hidden gain" in str(fit.summary()) and fit.forecast(5, paths=50, seed=1).mean.sum() > 0


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    hk.write_events(model_with().simulate(800, seed=1), "e.csv")
    reading = ["e.csv", "--type", "type", "--json"]
    assert main(["fit", *reading, "--hidden-gain", "--gain", "--errors", "-o", "m.json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["baseline_parts"]["parts"][0]["type"] == "hidden-gain"
    assert printed["gain"]["level"] == approx([1]) and printed["excitation_found"]
    assert main(["check", *reading, "--model", "m.json"]) == 0
    assert json.loads(capsys.readouterr().out)["passed"]
