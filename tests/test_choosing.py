"""The ladder of models, and the real analyses that need the richer ones."""

import json

import numpy as np
import pytest
from pytest import approx
from samples import about

import hawkeskit as hk
from hawkeskit.cli import main
from hawkeskit.fitting.fit import recipe_for
from hawkeskit.fitting.ladder import Ladder
from hawkeskit.fitting.signed import _under_a_ceiling
from hawkeskit.ties.settle import Ties


@pytest.fixture(scope="module")
def miyagi(data):
    columns = {"time": 5, "mark": 4, "where": '"4" >= 2.5', "unit": "d"}
    return hk.read_events(data / "miyagi2003_work.etas", start=0.01, end=18.68, **columns)


# Ogata's program (SASeis2006), and etasap in the R package SAPP.
@pytest.mark.parametrize(
    ("baseline", "published", "value"),
    [
        (0, [0, 69.845, 0.040761, 2.8263, 1.0024], 1806.160707),
        (None, [1.180320, 68.416174, 0.04902759, 2.819600, 1.051735], 1806.308801),
    ],
)
def test_the_published_etas_fits(miyagi, baseline, published, value):
    fit = hk.fit_etas(miyagi, 6.2, baseline=baseline)
    assert fit.log_likelihood == approx(value, abs=1e-4)
    assert list(fit.ogata.values()) == approx(published, rel=2e-3)
    plain = hk.fit(miyagi, kernel=hk.PowerLaw(), marks="exp", baseline=baseline)
    assert plain.log_likelihood == approx(value, abs=1e-4)


def test_the_published_etas_residuals(miyagi, data):
    kernel, marks = hk.PowerLaw(0.038209, 1.0169), hk.Marks("exp", 2.6423, reference=6.2)
    model = hk.Hawkes(0, 63.348 * 0.038209**-1.0169 / kernel.peak, kernel, marks=marks)
    published = np.loadtxt(data / "miyagi2003_workETAS.res")[:, -1]
    assert model.integrated_intensity(miyagi, miyagi.times)[:, 0] == approx(published, abs=2e-4)
    assert model.check(miyagi).residuals.cumsum() == approx(published[17:], abs=2e-4)


def test_etas_recovers_the_law_of_magnitudes_and_forecasts_by_it():
    marks = hk.Marks("exp", 1.2, hk.GutenbergRichter(1.1, 3.0, 8.0, 0.1))
    events = hk.Hawkes(1, 0.5, hk.PowerLaw(0.01, 1.3), marks=marks).simulate(20_000, seed=1)
    fit = hk.fit_etas(events)
    assert (fit.gutenberg_richter.b, fit.ogata["a"]) == approx((1.1, 1.2), abs=0.03)
    assert (fit.gutenberg_richter.least, fit.gutenberg_richter.step) == (3.0, 0.1)
    ahead = fit.model.forecast(events, 20, seed=1)
    table = ahead.above([3, 4, 5])
    assert table["mean"] == approx(ahead.mean[0] * 10 ** (-1.1 * np.arange(3)), rel=0.15)
    assert table["chance_of_any"][2] == approx(-np.expm1(-table["mean"][2]), rel=0.1)


@pytest.mark.parametrize(("unit", "day"), [("s", 86_400), (None, 24)])
def test_a_daily_cycle_is_not_taken_for_excitation(unit, day):
    rng = np.random.default_rng(0)
    times = rng.uniform(0, 30 * day, 40_000)
    times = times[2 * rng.random(times.size) < 1 + 0.8 * np.sin(2 * np.pi * times / day)]
    events = hk.Events(times, start=0, end=30 * day, unit=unit)
    assert hk.fit(events).model.branching.item() > 0.5
    fit = hk.choose(events)
    assert fit.model.branching.item() < 0.05
    assert fit.check().passed
    assert fit.bic == fit.ladder["bic"].min()
    assert {"no excitation", "1 scale"} < set(fit.ladder["model"])


def test_the_ladder_finds_the_true_model():
    both = hk.Hawkes([1, 1], [[0.3, 0.2], [0.25, 0.3]], hk.Exponential(2))
    assert hk.choose(about(5000, both)).ladder["model"][0] == "1 scale"
    marks = hk.Marks("exp", 1.0, [0, 1, 2])
    model = hk.Hawkes(0.5, [0.3, 0.3], hk.Exponential([0.5, 100]), marks=marks)
    ladder = hk.choose(model.simulate(10_000, seed=1)).ladder
    assert ladder["model"][0] == "2 scales, exp marks"
    assert ladder["held_out"][0] > ladder["held_out"].max() - 0.002
    assert hk.choose(hk.Events([0, 1, 5], [0, 1, 0])).ladder["model"][0] == "no excitation"


def test_the_response_to_an_odour(data):
    path = data / "cockroach_e070528citronellal.csv"
    events = hk.read_events(path, type="neuron", sequence="trial", start=0, end=13)
    fit, times = hk.fit(events, baseline=hk.Periodic("trial", 52)), np.arange(0.1, 13, 0.25)
    rates = fit.model.baseline_at(times)[:, 0]
    assert 6.14 < times[rates.argmax()] < 7
    assert rates.max() > 4 * rates[times < 6].max()


@pytest.mark.parametrize("rate", [0.1, 1.0])
def test_a_coarse_clock_keeps_the_direction(rate):
    model = hk.Hawkes([rate, rate / 2], [[0, 0], [0.6, 0]], hk.Exponential(2.0))
    exact = about(20_000, model)
    events = hk.Events(np.floor(exact.times), exact.types, start=0, end=np.ceil(exact.end))
    assert hk.fit(events).model.branching == approx(model.branching, abs=0.05)
    assert hk.fit(events, ties="spread").model.branching[0, 1] > 0.1


def test_the_command_line_reaches_every_part(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    marks = hk.Marks("exp", 1.0, [2.0, 2.5, 3.0])
    events = hk.Hawkes([1, 1], np.eye(2) / 2, hk.Exponential(2), marks=marks).simulate(400, seed=1)
    hk.write_events(events, "e.csv")
    (tmp_path / "x.csv").write_text("Time;light\n0;0\n100,5;1\n")
    (tmp_path / "gaps.csv").write_text("from,to\n10,20\n")
    (tmp_path / "mask.csv").write_text("1,0\n1,1\n")
    light = hk.Covariates({"time": [0, 100.5], "light": [0, 1]}, lags=[0, 5])
    for words, options in {
        "--scales 2 --steps 2 --periodic 50:4 --smooth": {
            "kernel": hk.Exponential(scales=2),
            "baseline": hk.Periodic(50, 4, True) + hk.Steps(2),
        },
        "--per pair --trend --marks power": {
            "kernel": hk.Exponential(per="pair"),
            "baseline": hk.Trend(),
            "marks": "power",
        },
        "--kernel free-form --terms 3 --decay 4 --l1 3": {
            "kernel": hk.FreeForm(3, 4),
            "penalty": hk.L1(3),
        },
        "--etas --exponent 2 --mask mask.csv": {
            "kernel": hk.PowerLaw(exponent=2),
            "marks": "exp",
            "mask": [[1, 0], [1, 1]],
        },
        "--covariates x.csv --lags 0,5 --decay 1,9": {
            "baseline": light,
            "kernel": hk.Exponential([1, 9]),
        },
        "--baseline 1, --branching ,0.1;, --ridge": {
            "baseline": [1, None],
            "branching": [[None, 0.1], [None] * 2],
            "penalty": hk.Ridge(),
        },
    }.items():
        reading = [
            "e.csv",
            "--type",
            "type",
            "--mark",
            "mark",
            "--start",
            "0",
            "--end",
            "400",
            "--json",
            "--gaps",
            "gaps.csv",
        ]
        assert main(["fit", *reading, *words.split(), "-o", "m.json"]) == 0
        printed = json.loads(capsys.readouterr().out)
        gapped = hk.Events(
            events.times, events.types, marks=events.marks, start=0, end=400, gaps=[(10, 20)]
        )
        assert printed["log_likelihood"] == approx(hk.fit(gapped, **options).log_likelihood)
        assert np.shape(printed["branching"]) == (2, 2)
        for command in (["check"], ["forecast", "--horizon", "5"]):
            assert main([*command, *reading, "--model", "m.json"]) == 0
        assert main(["simulate", "m.json", "--end", "10", "-o", "s.csv"]) == 0
        capsys.readouterr()
    assert main(["fit", "e.csv", "--auto", "--scales", "2"]) == 2
    assert "does not take --scales" in capsys.readouterr().err


def test_many_types_with_few_events_get_a_rank():
    u, v = np.random.default_rng(0).gamma(0.3, size=(2, 60, 2))
    truth = hk.Hawkes(np.full(60, 0.02), kernel=hk.Exponential(2.0), u=u / u.sum(axis=0), v=v)
    assert hk.choose(truth.simulate(end=3000, seed=1)).model.rank in (1, 2)


def test_a_chosen_sigmoid_does_not_run_away(data):
    path = data / "cockroach_e070528citronellal.csv"
    events = hk.read_events(path, type="neuron", sequence="trial", start=0, end=13)
    ladder = Ladder(events, Ties("keep", 0.0, 0.0), None)
    found = _under_a_ceiling(ladder, recipe_for(events))
    assert ladder.fits == [found] and found.log_likelihood > 31_000
    counts = np.diff(found.model.simulate(13, paths=200, seed=5).bounds)
    assert np.quantile(counts, 0.95) < 1.5 * np.diff(events.bounds).max()
