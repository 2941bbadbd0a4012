"""Plots, the report, and the commands that give answers."""

import json
import re
from dataclasses import replace

import matplotlib
import networkx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pytest import approx
from samples import about, low_rank_model, random_model, signed_model

import hawkeskit as hk
from hawkeskit import plots
from hawkeskit.cli import main
from hawkeskit.plots.canvas import short_names

LABELS = ["<script>x</script>", r"$\broken{$", "_買"]


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize(
    ("model", "options", "end"),
    [
        (random_model(3, labels=LABELS, origin="2024-01-01T00:00Z"), {}, 200),
        (signed_model(2, "relu"), {"link": "relu"}, 3000),
        (low_rank_model(600, 1), {"rank": 1, "tolerance": 0.01}, 8000),
    ],
)
def test_every_plot_draws_a_bounded_picture(model, options, end):
    fit = hk.fit(events := model.simulate(end, seed=1), **options)
    drawings = [
        lambda ax: plots.counts(events, ax),
        lambda ax: plots.intensity(fit.model, events, ax),
        lambda ax: plots.branching(fit.model, ax),
        lambda ax: plots.branching(fit, ax),
        lambda ax: plots.network(fit, ax),
        lambda ax: plots.kernels(fit.model, ax),
        lambda ax: plots.qq(fit.check(), ax),
        lambda ax: plots.forecast(
            fit.model.forecast(events, 9, start=99, seed=1), ax, observed=events
        ),
    ]
    for draw in drawings:
        ax = Figure().subplots()
        assert draw(ax) is ax
        ax.figure.draw_without_rendering()
        points = sum(len(line.get_xdata()) for line in ax.lines)
        assert 0 < points + sum(image.get_array().size for image in ax.images) < 20_000


def test_the_report_claims_only_what_its_check_supports():
    page = hk.make_report(hk.fit(about(5000, random_model(3, labels=LABELS))), "<i>").html
    assert "of the events are triggered" in page and "<script>" not in page and "<i>" not in page
    assert page.index("brings about") < page.index("Who triggers") < page.index("The parameters")
    assert "http:" not in page
    rng = np.random.default_rng(0)
    shift = hk.Events(np.append(rng.uniform(0, 500, 500), rng.uniform(500, 1000, 5000)))
    page = hk.make_report(hk.fit(shift)).html
    assert "of the events are triggered" not in page and "explained by a hidden gain" in page
    assert not re.search("decay|half-life|Heat map|Kernels|Add .*HiddenGain", page)
    page = hk.make_report(hk.fit(hk.Events(np.sqrt(rng.random(5000))))).html
    assert "of the events are triggered" not in page
    page = hk.make_report(hk.fit(hk.Events(rng.random(2000)))).html
    assert "Nothing shows that these events trigger one another." in page
    assert "too little data" in hk.make_report(hk.fit(hk.Events([0, 1, 1.5], [0, 1, 0]))).html


@pytest.mark.parametrize(("held", "words"), [(0.0, "none was looked for"), (0.5, "not tested")])
def test_what_was_held_is_no_finding(model_b, held, words):
    page = hk.make_report(hk.fit(model_b.simulate(1000, seed=1), branching=[[held]])).html
    assert words in page and "Nothing shows" not in page


def test_a_sentence_gives_a_links_size_range_and_speed():
    model = hk.Hawkes([1, 1], [[0, 0], [0.5, 0]], hk.Exponential(350), labels=["a", "b"], unit="s")
    fit = hk.fit(model.simulate(20_000, seed=1))
    pattern = r"Each “a” event brings about (\S+) \((\S+) to (\S+)\) “b” events, half of them "
    for text in (hk.make_report(fit).html, " ".join(str(fit.summary()).split())):
        size, lower, upper = map(float, re.search(pattern + "within 2 ms", text).groups())
        assert lower <= 0.5 <= upper and size == approx(0.5, abs=0.02)


def test_one_type_has_no_name_and_marks_have_a_sentence():
    marks = hk.Marks("exp", 1.0, hk.GutenbergRichter(1, 2, 6, 0.1))
    events = hk.Hawkes(1, 0.5, hk.Exponential(5), marks=marks).simulate(2000, seed=1)
    page = hk.make_report(hk.fit(events, marks="exp")).html
    large, ratio, usual = re.search(r"mark of (\S+) has (\S+) .*? with (\S+)\.<", page).groups()
    assert float(ratio) == approx(np.exp(float(large) - float(usual)), rel=0.25)
    assert 'alt="Marks"' in page and '"text">0<' not in page and "type 0" not in page


def test_a_type_with_few_events_sets_no_scale():
    branching = [[0.2, 0, 3], [0.4, 0.2, 0], [0, 0, 0]]
    fit = hk.fit(hk.Hawkes([1, 1, 0.003], branching, hk.Exponential(50)).simulate(4000, seed=1))
    assert fit.links()["estimate"][0] > 2 and fit.links()["significant"][0]
    image = plots.branching(fit, Figure().subplots()).images[0]
    assert image.get_clim()[1] == approx(0.4, abs=0.05) and image.get_array().mask[0, 1]
    legend = plots.kernels(fit, Figure().subplots()).get_legend()
    assert legend.get_texts()[0].get_text().replace("\u200e", "") == "0 → 1"


def test_several_scales_are_not_told_to_add_a_second():
    kernel = hk.Exponential([1, 30, 1000])
    events = hk.Hawkes(0.2, [0.25] * 3, kernel).simulate(3000, seed=1)
    fit = hk.fit(events, kernel=hk.Exponential([0.5, 2]))
    assert "fails its check" in (page := hk.make_report(fit).html)
    assert "second time scale" not in page + fit.check().verdict


def test_counts_have_round_bins_and_leave_gaps_blank():
    hours = pd.date_range("2024-01-01 00:30", periods=720, freq="h", tz="Europe/Paris")
    seen = hours[(hours.day < 10) | (hours.day > 13)]
    events = hk.Events(seen, gaps=[("2024-01-10", "2024-01-14")])
    ax = plots.counts(events, Figure().subplots(), bins=40)
    days = ax.lines[0].get_ydata()[::2]
    assert ax.get_ylabel() == "events in 1 d" and "Europe/Paris" in ax.get_xlabel()
    assert np.isnan(days[9:13]).all() and np.delete(days, range(9, 13))[1:-1] == approx(24)
    assert "Baselines (per d)" in str(hk.fit(events).summary())
    times = np.tile(np.arange(0.05, 10, 0.1), 7)
    trials = hk.Events(times, sequence=np.repeat(range(7), 100), start=0, end=10, unit="s")
    ax = plots.counts(trials, Figure().subplots(), bins=10)
    assert ax.lines[0].get_ydata() == approx(10) and ax.get_ylabel().endswith("1 s, per sequence")


@pytest.mark.parametrize("width", [12, 22])
@pytest.mark.parametrize("place", [0, 10, 30, 59])
def test_long_labels_stay_distinct(place, width):
    labels = ["x" * place + letter + "x" * (59 - place) for letter in "abc"]
    names = short_names(labels, range(3), width)
    assert all(letter in name for letter, name in zip("abc", names, strict=True))
    assert max(map(len, names)) <= width


def test_one_odd_sender_takes_no_intervals_away():
    model = hk.Hawkes([1, 1, 1], kernel=hk.Exponential(5), u=[[0.4]] * 3)
    usual = model.simulate(500, seed=1)
    burst = 498 + np.log(np.arange(1, 120)) / 2
    events = hk.Events(np.append(usual.times, burst), np.append(usual.types, [3] * burst.size))
    fit = hk.fit(events, rank=1, diagonal=True, kernel=hk.Exponential(5))
    assert fit.model.spectral_radius > 1
    links = fit.links().to_frame().set_index(["source", "target"]).loc[0, 1]
    assert links["significant"] and links["lower"] < 0.16 < links["upper"] < 0.3
    page = hk.make_report(fit).html
    assert "brings about" in page and "expect about" in page
    assert "held back" in page and "run away" not in page


def test_a_report_of_many_types_says_what_it_cuts():
    fit = hk.fit(low_rank_model(40, 1).simulate(8000, seed=1), rank=1, tolerance=0.01)
    page, links = hk.make_report(fit).html, int(fit.links()["significant"].sum())
    network = page[page.index("<h2>Who triggers") : page.index("<h2>How an event")]
    assert f"{links - 10:,} more rows" in network and network.count("<tr>") == links + 2
    assert len(plots.counts(fit.events, Figure().subplots()).lines) == 1


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = random_model(2, labels=["a", "b"], unit="min", origin="2024-01-01")
    hk.write_events(about(5000, model), "e.csv")

    def run(command):
        assert main([*command.split(), "e.csv", "--type", "type"]) == 0
        capsys.readouterr()
        assert main([*command.split(), "e.csv", "--type", "type", "--json"]) == 0
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    fitted = run("fit --unit min --errors --holdout 0.25 --graph g.graphml -o m.json")
    assert (
        fitted["holdout"]["bits_per_event"] > 0 and fitted["intervals"]["parameter"][0] == "decay"
    )
    assert len(networkx.read_graphml("g.graphml").edges) == sum(fitted["links"]["significant"])
    checked = run("check --model m.json --causes c.csv")
    causes = pd.read_csv("c.csv").groupby("type")["background"].mean().tolist()
    assert checked["passed"] and causes == approx(checked["causes_of_events"]["background_shares"])
    ahead = run("forecast --model m.json --horizon 1h --backtest 4")
    assert ahead["start"].startswith("2024-01-0") and len(ahead["backtest"]["observed"]) == 8
    assert ahead["mean"] == approx(60 * model.stationary_rates, rel=0.25)
    assert main(["report", "e.csv", "--type", "type", "--horizon", "2h"]) == 0
    assert "Forecast" in (tmp_path / "hawkeskit-report.html").read_text(encoding="utf-8")


def test_a_report_of_a_low_rank_model_that_explodes():
    events = hk.Hawkes([1, 1], kernel=hk.Exponential(2), u=[[0.5], [0.5]]).simulate(500, seed=1)
    wild = hk.Hawkes([1, 1], kernel=hk.Exponential(2), u=[[1.0], [1.0]])
    assert (
        "no intervals or tests" in hk.make_report(replace(hk.fit(events, rank=1), model=wild)).html
    )


def test_the_users_plot_settings_do_not_reach_the_report(model_b):
    fit = hk.fit(model_b.simulate(300, seed=1))
    with matplotlib.rc_context({"text.usetex": True, "font.size": 40}):
        odd = hk.make_report(fit).html
    assert odd == hk.make_report(fit).html
