"""Claims under a model that is wrong. `benchmarks.claims` has the rates; these are single cases."""

import json
import pickle

import numpy as np
import pytest
from pytest import approx
from samples import about, random_model

import hawkeskit as hk
from benchmarks.known import alarms, matthews, named_edges, synapses
from benchmarks.traps import TRAPS, plain_model, trap
from hawkeskit.cli import main


def row_of(table, parameter):
    return table.to_frame().set_index("parameter").loc[parameter]


@pytest.mark.parametrize("name", TRAPS)
def test_no_trap_passes_for_excitation_nor_hides_it(name):
    n_types = 1 + 3 * (TRAPS.index(name) % 2)
    fit = hk.fit(trap(name, 3000, n_types, 0, seed=5)[0])
    assert fit.plain_p_value < 1e-4 and not fit.excitation_found and fit.triggered_share == 0
    assert not fit.links()["significant"].any() and not fit.check().passed
    assert row_of(fit.intervals(), "spectral_radius").lower == 0
    assert "No excitation is established" in str(fit.summary()).split("\n")[2]
    assert "accepted" in fit.rivals()["verdict"]

    fit = hk.fit(trap(name, 3000, 1, 0.4, seed=5)[0])
    branching = row_of(fit.intervals(), "branching")
    assert fit.excitation_found and branching.lower < 0.4 < branching.upper < branching.lower + 0.3
    assert branching.fitted == fit.model.branching.item() != approx(0.4, abs=0.07)
    assert fit.triggered_share == approx(0.4, abs=0.09)


@pytest.mark.parametrize("n_types", [1, 10])
def test_true_models_keep_their_claims(n_types):
    fits = [hk.fit(plain_model(n_types, seed).simulate(3000, seed=seed)) for seed in range(6)]
    assert [fit.excitation_found for fit in fits] == [fit.plain_p_value < 0.01 for fit in fits]
    for fit in fits:
        assert set(fit.rivals()["verdict"]) <= {"stands", "no clear sign", "cannot be ruled out"}
        links = fit.links()
        assert np.array_equal(links["p_value"], links["plain_p_value"]) or not fit.check().passed


def test_a_doubt_is_said():
    slow = hk.Hawkes(0.5, 0.5, hk.Exponential(0.15))
    fit = hk.fit(slow.simulate(2000, seed=2))
    assert fit.excitation_found and "cannot tell" in fit.finding


def test_a_drive_is_no_excitation_under_a_link_in_counts_or_in_a_stream(tmp_path):
    events = trap("a shift", 3000, 2, 0, seed=1)[0]
    linked = hk.fit(events, link="relu")
    assert linked.plain_p_value < 1e-6 and not linked.excitation_found
    assert not linked.links()["significant"].any()
    assert linked.gain().at([100, 2900]).std() > 0.1
    for name, seed in (("a trend", 2), ("batches", 0)):
        assert not hk.fit(trap(name, 800, 2, 0, seed)[0], link="relu").excitation_found
    hk.write_events(events, path := tmp_path / "e.parquet")
    assert not hk.fit(hk.scan_events(path, type="type")).excitation_found
    cases = np.random.default_rng(0).negative_binomial(2, 0.25, 400)
    counted = hk.fit(hk.read_events({"time": np.arange(400), "cases": cases}, count="cases"))
    assert counted.plain_p_value < 1e-6 and not counted.excitation_found


def test_erring_stamps_do_not_make_a_link_run_both_ways():
    exact = hk.Hawkes([0.3, 0.1], [[0, 0], [0.8, 0]], hk.Exponential(5)).simulate(20_000, seed=1)
    stamps = exact.times + np.random.default_rng(0).normal(0, 0.03, len(exact))
    links = (
        hk.fit(hk.Events(stamps, exact.types)).links().to_frame().set_index(["source", "target"])
    )
    assert links.plain_p_value[1, 0] < 1e-6
    assert links.significant[0, 1] and not links.significant[1, 0]


def test_errors_grow_where_sequences_differ_in_their_excitation():
    rng = np.random.default_rng(0)
    models = [hk.Hawkes(1 - own, own, hk.Exponential(20)) for own in rng.uniform(0, 0.8, 30)]
    events = hk.Events(
        [[model.simulate(600, seed=rng).times] for model in models], start=0, end=600
    )
    fit = hk.fit(events)
    # Of the mean of 30 uniform values.
    expected = 0.8 / np.sqrt(12 * 30)
    assert fit.standard_errors.branching.item() < expected / 3
    assert row_of(fit.intervals(), "branching").standard_error == approx(expected, rel=0.4)


def test_errors_allow_for_redrawn_ties():
    exact = hk.Hawkes(0.3, 0.5, hk.Exponential(2.0)).simulate(4000, seed=1)
    fit = hk.fit(hk.Events(np.floor(exact.times), start=0, end=4000))
    assert "draws of the tied times" in fit.intervals().title
    assert row_of(fit.intervals(), "decay").standard_error > 1.2 * fit.standard_errors.decay
    assert pickle.loads(pickle.dumps(fit)).intervals()["upper"] == approx(fit.intervals()["upper"])


def test_choose_keeps_a_lone_link_and_can_score_any_event():
    branching = np.zeros((10, 10))
    branching[3, 7] = 0.5
    baseline = np.where(np.arange(10) == 3, 0.0, 0.1)
    fit = hk.choose(hk.Hawkes(baseline, branching, hk.Exponential(2)).simulate(1500, seed=1))
    assert fit.excitation_found and fit.model.branching == approx(branching, abs=0.08)
    assert fit.links()["significant"].sum() == 1 and "1 of 100 links" in fit.ladder["model"][0]
    assert np.isfinite(fit.model.log_likelihood(hk.Events([1.0], [3], labels=range(10), start=0)))
    assert fit.model.log_likelihood(fit.events) == approx(fit.log_likelihood)


@pytest.mark.parametrize("name", ["unequal sequences", "a trend", "batches"])
def test_choose_is_not_taken_in(name):
    assert not hk.choose(trap(name, 2000, 1, 0, seed=1)[0]).excites
    events = trap(name, 3000, 1, 0.4, seed=1)[0]
    fit = hk.choose(events)
    assert fit.model.branching.item() == approx(0.4, abs=0.08)
    if name == "batches":
        assert "counts as one event" in str(fit.summary())
        assert fit.forecast(100, seed=1).mean[0] == approx(
            100 * len(events) / events.duration, rel=0.2
        )


def test_synapses_stand_out_from_their_common_input(data):
    events, truth = synapses(data)
    links = hk.fit(events).links()
    assert matthews(named_edges(links), truth, events.n_types) >= 0.9
    assert (links["plain_p_value"] < 0.01).sum() > 100
    assert 0.002 < np.median(links["delay"][links["significant"]]) < 0.02


def test_alarms_beat_the_published_method(data):
    events, truth = alarms(data)
    found = named_edges(hk.fit(events).links())
    assert 2 * len(found & truth) / (len(found) + len(truth)) > 0.5765  # THP


def test_a_forecast_has_the_uncertainty_of_its_parameters():
    events = hk.Hawkes(0.5, 0.5, hk.Exponential(2)).simulate(100, seed=2)
    fit = hk.fit(events)
    known, unsure = fit.model.forecast(events, 100, seed=1), fit.forecast(100, seed=1)
    # Over a horizon as long as the window, the estimate errs as much as the count varies.
    assert 1.25 < np.ptp(unsure.quantiles()) / np.ptp(known.quantiles()) < 2
    assert np.array_equal(unsure.counts, fit.forecast(100, seed=1).counts)
    assert len(fit.backtest(10, windows=3, paths=50, seed=1)) == 3


@pytest.mark.parametrize("link", ["linear", "relu"])
def test_a_fit_past_criticality_still_gives_quantiles(link):
    events = hk.Hawkes(1, 1.4, hk.Exponential(1)).simulate(10, seed=1)
    fit = hk.fit(events, link=link, baseline=1)
    with pytest.raises(hk.ExplosionError):
        fit.model.forecast(events, 60, seed=1)
    ahead = fit.forecast(60, paths=20, seed=1)
    assert ahead.quantiles([0.5]).item() >= 10_000 and "run away" in str(ahead)


def test_the_retweets_after_four_hours(data):
    events = hk.read_events(data / "retweets_niwa.csv", unit="min")
    early = events.until(events.start + 240)
    lower, upper = hk.fit(early).forecast(events.end - early.end, seed=1).quantiles([0.05, 0.95])
    assert lower < len(events) - len(early) < upper


def test_the_check_sizes_its_causes_and_advises_nothing_twice():
    rng = np.random.default_rng(0)
    events = hk.Events(np.cumsum(rng.lognormal(0, 2.5, 4000)))
    one, two = (hk.fit(events, kernel=hk.Exponential(scales=k)).plain_check for k in (1, 2))
    assert one.causes[0] == "second time scale" and list(one.sizes) == sorted(one.sizes)[::-1]
    assert "bits an event" in one.verdict and one.sizes[0] > two.sizes[0]
    assert not two.passed and "second time scale" not in two.verdict


def test_the_check_keeps_its_level_at_100_events():
    for model in (random_model(1), random_model(3)):
        end = 100 / model.stationary_rates.sum()
        checks = [model.check(model.simulate(end, seed=seed)) for seed in range(400)]
        assert 0.015 < np.mean([not check.passed for check in checks]) < 0.075


def test_compare_finds_the_one_change():
    before = hk.Hawkes([1, 1], [[0.3, 0], [0.1, 0.3]], hk.Exponential(8), labels=["a", "b"])
    after = hk.Hawkes([1, 1], [[0.3, 0.3], [0, 0.3]], hk.Exponential(8), labels=["b", "a"])
    first, second = (hk.fit(about(8000, model)) for model in (before, after))
    changed = hk.compare(first, second).to_frame().query("significant").iloc[0]
    assert (changed.parameter, changed.source, changed.target) == ("branching", "a", "b")
    assert changed.lower < 0.2 < changed.upper
    assert not hk.compare(first, hk.fit(before.simulate(3000, seed=9)))["significant"].any()
    with pytest.raises(hk.InputError, match="A model has no errors"):
        hk.compare(first, second.model)


@pytest.mark.parametrize("paths", [1, 3, 10])
def test_folds_score_each_event_once(paths):
    model = random_model(2)
    events = model.simulate(600 / paths, paths=paths, seed=1)
    known = {"baseline": model.baseline, "branching": model.branching, "kernel": model.kernel}
    assert hk.cross_validate(events, **known).log_likelihood == approx(model.log_likelihood(events))
    fitted, poisson = hk.cross_validate(events, 4), hk.cross_validate(events, 4, mask=False)
    assert poisson.bits_per_event == approx(0, abs=1e-9)
    assert fitted.bits_per_event > 0 and fitted.log_likelihood < hk.fit(events).log_likelihood


def test_fit_each_has_the_claims_of_each_fit():
    groups = {"true": about(1500, random_model(1)), "shift": trap("a shift", 1500, 1, 0, 1)[0]}
    table = hk.fit_each(groups, errors=True)
    assert table["excitation_found"].tolist() == [True, False]
    own = row_of(hk.fit(groups["true"]).intervals(), "branching")
    assert table["branching_lower[0,0]"] == approx([own.lower, 0])


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    hk.write_events(trap("a shift", 1500, 1, 0, seed=1)[0], "a.csv")
    hk.write_events(about(1500, random_model(1)), "b.csv")

    def printed(line):
        assert main([*line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    found = printed("fit a.csv --rivals --cross-validate 3")
    assert not found["excitation_found"] and "accepted" in found["rivals"]["verdict"]
    assert len(found["cross_validation"]["folds"]["fold"]) == 3
    assert not printed("check a.csv")["passed"]
    assert "hidden gain" in printed("forecast a.csv --horizon 10")["notes"][0]
    assert any(printed("compare a.csv b.csv")["significant"])
    assert not any(printed("compare b.csv --split 0.5")["significant"])
    assert len(printed("fit b.csv --window 300 --errors")["decay_lower"]) > 1


def test_a_silent_type_leaves_the_radius_alone():
    drawn = about(1000, random_model(2))
    events = hk.Events(drawn.times, drawn.types, start=0, end=drawn.end, labels=[0, 1, 2])
    assert row_of(hk.fit(events).intervals(), "spectral_radius").upper < 1.2


def test_choose_takes_a_mask_that_allows_nothing():
    fit = hk.choose(trap("a shift", 800, 1, 0, 1)[0], mask=False)
    assert not fit.excites and fit.model.baseline_parts


def test_a_rate_that_rises_from_zero_is_a_trend():
    times = np.sqrt(np.random.default_rng(1).random(3000))
    assert "explained by a trend" in hk.fit(hk.Events(times)).finding
