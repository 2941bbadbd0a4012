"""A fit sees no event ahead of time, keeps what it was given, and loses nothing on the way."""

import json
import multiprocessing
import os

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from pytest import approx
from samples import about, random_model

import hawkeskit as hk
from hawkeskit import work
from hawkeskit.cli import main


@pytest.mark.parametrize("clock", ["fine", "coarse", "dates"])
def test_a_covariate_does_not_see_the_event_that_wrote_it(clock):
    rng = np.random.default_rng(0)
    times, coins = np.sort(rng.uniform(1, 3000, 3000)), rng.integers(2, size=3000)
    times = np.round(times, 1) if clock == "coarse" else times
    book = pd.DataFrame({"time": np.append(0, times), "side": np.append(0, coins)})
    if clock == "dates":
        book["time"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(book["time"], "s")
    events = hk.Events(book["time"][1:], coins)
    state = hk.Covariates(book.drop_duplicates("time", keep="last"))
    fit, plain = (hk.fit(events, baseline=b, branching=0) for b in (state, None))
    assert fit.ties.action == ("spread" if clock == "coarse" else "keep")
    assert fit.log_likelihood - plain.log_likelihood < 6
    later = hk.Events(book["time"][700:], coins[699:])
    assert fit.model.log_likelihood(later) - plain.model.log_likelihood(later) < 6


def test_a_daily_covariate_bears_on_its_own_day():
    rng = np.random.default_rng(0)
    rain = rng.integers(2, size=300)
    events = hk.Events(np.repeat(np.arange(300.0), rng.poisson(1 + 4 * rain)))
    weather = hk.Covariates({"time": np.arange(300), "rain": rain})
    effect = hk.fit(events, baseline=weather, branching=0).model.baseline_parts[0].effects
    assert effect.item() == approx(4, abs=0.6)


def test_a_fit_keeps_what_it_was_given(tmp_path):
    events = hk.Hawkes(1, 0, hk.Exponential(1)).simulate(900, seed=1)
    events = hk.Events(np.append(events.times, np.random.default_rng(0).uniform(300, 600, 2000)))
    frame, at = pd.DataFrame({"time": [0, 300, 600], "on": [0.0, 1, 0]}), np.array([300.0, 600])
    frame.to_csv(path := tmp_path / "on.csv", index=False)
    parts = hk.Covariates(frame), hk.Covariates(path), hk.Steps(at=at)
    fits = [hk.fit(events, baseline=part) for part in parts]
    frame["time"], at[:] = [0, 10, 20], [10, 20]
    path.unlink()
    for fit in fits:
        assert not fit.excitation_found
        assert fit.refit(events).log_likelihood == fit.log_likelihood


@pytest.mark.parametrize(
    "held",
    [
        {"mask": [[1, 0], [1, 1]]},
        {"baseline": [0.4, None]},
        {"kernel": hk.Exponential([1.0, 5.0], per="target")},
    ],
)
def test_a_refit_goes_by_label(held):
    events = about(2000, random_model(2, labels=["a", "b"]))
    fit = hk.fit(events, **held)
    again = fit.refit(events.relabelled(("b", "a")))
    assert again.log_likelihood == approx(fit.log_likelihood)
    with pytest.raises(hk.InputError, match="'c'"):
        fit.refit(hk.Events([1, 2, 3], ["a", "b", "c"]))


@pytest.mark.parametrize("name", ["e.csv", "e.jsonl", "e.parquet"])
def test_empty_sequences_survive_a_file(tmp_path, name):
    events = hk.Hawkes(0.05, 0.3, hk.Exponential(2), labels=["a"]).simulate(8, paths=300, seed=1)
    hk.write_events(events, tmp_path / name)
    back = hk.read_events(tmp_path / name, type="type", sequence="sequence", start=0, end=8)
    assert back.bounds.tolist() == events.bounds.tolist() and "have no events" in back.notes[-1]
    assert hk.fit(back).model.baseline == approx(hk.fit(events).model.baseline)


@pytest.mark.parametrize(
    ("where", "sequences"),
    [("size > 5", (1, 2, 3)), ("day = 'mon'", (1, 2)), ("size > 5 and day = 'mon'", (1, 2))],
)
def test_a_condition_on_events_leaves_their_sequences(where, sequences):
    table = {
        "time": [1, 2, 1, 2, 3],
        "trial": [1, 1, 2, 3, 3],
        "size": [9, 1, 1, 9, 2],
        "day": ["mon", "mon", "mon", "tue", "tue"],
    }
    events = hk.read_events(table, sequence="trial", where=where, start=0, end=4)
    assert events.sequence_labels == sequences


def test_a_missing_time_beside_other_events_is_still_an_error():
    with pytest.raises(hk.InputError, match="Row 2"):
        hk.read_events({"time": [1, None], "trial": [1, 1]}, sequence="trial", start=0, end=4)


def read_and_fit(path):
    events = hk.read_events(path, type="type")
    light = hk.Covariates({"time": [0, 900], "light": [0, 1]})
    dates = hk.Events(["2 March 2024", "3 March 2024"])
    with pytest.raises(hk.InputError, match="no column"):
        hk.read_events(path, type="absent")
    return hk.fit(events, baseline=light).log_likelihood, dates.end


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_pool_reads_after_its_parent_has():
    path = ROOT / "examples" / "orders.csv"
    expected = read_and_fit(path)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(read_and_fit, [path] * 2).get(300) == [expected] * 2


def test_threads_reach_the_errors_and_the_bootstrap(monkeypatch):
    events, used, pool = about(200_000, random_model(3)), set(), work._pool
    monkeypatch.setattr(work, "_pool", lambda n, process: used.add(n) or pool(n, process))
    fit = hk.fit(events, threads=3)
    for later in (fit.links, fit.check, lambda: fit.bootstrap(2), fit.holdout):
        used.clear()
        later()
        assert used <= {3}
    assert used


def test_many_fits_do_not_blame_a_group_for_our_fault(monkeypatch):
    def broken(*_):
        raise ValueError("ours")

    monkeypatch.setattr("hawkeskit.fitting.fit.settle_ties", broken)
    with pytest.raises(ValueError, match="ours"):
        hk.fit_each([about(100, random_model(1))], ties="spread")


def test_a_long_free_form_refits(model_b):
    events = about(500, model_b)
    start = hk.Hawkes(0.5, np.full(40, 0.01), hk.FreeForm(40, 20.0))
    fit = hk.fit(events, kernel=hk.FreeForm(40), initial=start)
    assert fit.log_likelihood > start.log_likelihood(events)


def test_merged_ties_never_meet_marks():
    events = hk.Events(np.arange(200) // 2, marks=np.arange(200) % 7)
    with pytest.raises(hk.InputError, match="merge"):
        hk.choose(events, ties="merge", marks="exp")
    assert not any("marks" in name for name in hk.choose(events, ties="merge").ladder["model"])


@pytest.mark.parametrize("model", [["--etas"], ["--marks", "power", "--kernel", "power-law"]])
def test_an_event_with_no_cause_is_named(tmp_path, capsys, model):
    rng = np.random.default_rng(0)
    marks = np.rint(rng.pareto(1, 25) * 100 + 1)
    hk.write_events(hk.Events(np.sort(rng.exponential(60, 25)), marks=marks), tmp_path / "e.csv")
    assert main(["fit", str(tmp_path / "e.csv"), "--mark", "mark", "--baseline", "0", *model]) == 2
    assert "no possible cause" in capsys.readouterr().err


def test_a_tracker_with_an_impossible_state(tmp_path, model_b, events_b):
    hk.Tracker(model_b, events_b).save(path := tmp_path / "t.json")
    saved = json.loads(path.read_text())
    saved["memory"]["state"][0][0][0] = -1.0
    path.write_text(json.dumps(saved))
    with pytest.raises(hk.InputError, match="damaged"):
        hk.Tracker.load(path)
