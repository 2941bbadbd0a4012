"""Plots, the report, and the commands that give answers."""

import json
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
    assert page.index("Events over time") < page.index("The fit") and "http:" not in page
    rng = np.random.default_rng(0)
    shift = hk.Events(np.append(rng.uniform(0, 500, 500), rng.uniform(500, 1000, 5000)))
    page = hk.make_report(hk.fit(shift)).html
    assert "of the events are triggered" not in page and "baseline drifts" in page
    page = hk.make_report(hk.fit(hk.Events(np.sqrt(rng.random(5000))))).html
    assert "of the events are triggered" not in page
    assert (
        "No significant excitation was found"
        in hk.make_report(hk.fit(hk.Events(rng.random(2000)))).html
    )
    assert "too little data" in hk.make_report(hk.fit(hk.Events([0, 1, 1.5], [0, 1, 0]))).html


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
