"""Many fits in one call, and refits from an earlier model."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from samples import about, low_rank_model, random_model, rich_model

import hawkeskit as hk
from hawkeskit.cli import main
from hawkeskit.families.linear import small


@pytest.mark.parametrize("n_types", [1, 2, 5])
@pytest.mark.parametrize("radius", [0.05, 0.7])
def test_each_row_is_the_fit_of_the_general_solver(n_types, radius, monkeypatch):
    events = random_model(n_types, radius=radius).simulate(150, paths=40, seed=1)
    fits = hk.fit_each(events)
    monkeypatch.setattr(small, "MAX_EVENTS", 0)
    for k, model in enumerate(fits.models):
        own = events.sequence_range(k, k + 1)
        assert fits["log_likelihood"][k] == approx(hk.fit(own).log_likelihood, abs=1e-4)
        assert fits["log_likelihood"][k] == approx(model.log_likelihood(own), abs=1e-8)
        row = [
            fits[name][k]
            for name in ("events", "decay", "spectral_radius", f"branching[0,{n_types - 1}]")
        ]
        assert row == approx(
            [len(own), model.kernel.decay, model.spectral_radius, model.branching[0, -1]]
        )
    assert fits["converged"].all()


def test_a_group_that_fails_has_its_reason_in_its_row():
    good = about(500, random_model(2))
    groups = {"good": good, "empty": hk.Events([], start=0, end=1), "one": hk.Events([3.0], [1])}
    for options in ({}, {"kernel": hk.Exponential(scales=2)}):
        table = hk.fit_each(groups, **options).to_frame().set_index("group")
        assert table.loc["good", "log_likelihood"] == approx(hk.fit(good, **options).log_likelihood)
        assert "no events" in table.loc["empty", "error"]
        assert "no length" in table.loc["one", "error"]
        assert table["converged"].tolist() == [True, False, False]
    with pytest.raises(hk.InputError, match="rank is 9"):
        hk.fit_each(good, rank=9)


@pytest.mark.parametrize("options", [{}, {"kernel": hk.Exponential(2.0)}, {"link": "relu"}])
def test_rolling_windows_keep_their_history(options):
    events = random_model(2).simulate(1000, seed=1)
    fits = hk.fit_each(events, window=400, step=200, **options)
    assert fits["start"].tolist() == [0, 200, 400, 600]
    near = (events.times >= 200 - 400) & (events.times < 600)
    second = hk.Events(events.times[near], events.types[near], start=200, end=600)
    assert fits["log_likelihood"][1] == approx(hk.fit(second, **options).log_likelihood)
    assert hk.fit_each(events, window=250)["events"].sum() == len(events)


def test_the_command_writes_one_table(tmp_path, capsys):
    frame = random_model(2).simulate(300, paths=3, seed=1).to_frame()
    frame["sequence"] = frame["sequence"].map({0: "=cmd", 1: "b", 2: "c"})
    frame.to_csv(path := tmp_path / "events.csv", index=False)
    command = [
        "fit",
        str(path),
        "--type",
        "type",
        "--by",
        "sequence",
        "-o",
        str(tmp_path / "t.csv"),
    ]
    assert main(command) == 0
    assert "3 fits" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "t.csv")["group"].tolist() == ["'=cmd", "b", "c"]
    assert main([*command, "--window", "140"]) == 0
    assert len(pd.read_csv(tmp_path / "t.csv")) == 6


@pytest.mark.parametrize(
    ("model", "options", "most"),
    [
        (random_model(4), {}, 3),
        (rich_model(2, "scales"), {"kernel": hk.Exponential(scales=3)}, 4),
        (rich_model(2, "power", marks="exp"), {"kernel": hk.PowerLaw(), "marks": "exp"}, 4),
        (rich_model(2, "pair"), {"kernel": hk.Exponential(per="pair")}, 4),
        (rich_model(2, link="relu"), {"link": "relu"}, 10),
        (low_rank_model(50, 2), {"rank": 2}, 40),
    ],
    ids=["dense", "scales", "etas", "pairs", "relu", "low rank"],
)
def test_a_refit_with_a_little_more_data_takes_few_passes(model, options, most):
    events = model.simulate(10_000, seed=1)
    earlier = hk.fit(events.split(0.97)[0], **options).model
    refit = hk.fit(events, initial=earlier, **options)
    assert refit.passes <= most
    assert refit.log_likelihood > hk.fit(events, **options).log_likelihood - (
        1 if "rank" in options else 1e-3
    )


def test_a_refit_takes_in_new_types_and_refuses_another_kind_of_model():
    events = about(8000, random_model(3, labels=["a", "b", "c"]))
    old = events.types != 1
    earlier = hk.fit(hk.Events(events.times[old], np.array(events.labels)[events.types[old]])).model
    assert hk.fit(events, initial=earlier).log_likelihood == approx(hk.fit(events).log_likelihood)
    with pytest.raises(hk.InputError, match="must have the kernel, link and rank"):
        hk.fit(events, initial=earlier, kernel=hk.PowerLaw())


def test_groups_whose_fits_would_use_threads_themselves(model_b):
    fits = hk.fit_each(model_b.simulate(end=60_000, paths=4, seed=1), threads=2)
    assert fits["decay"] == approx(2, rel=0.1)


def test_a_refit_from_a_quiet_time_still_finds_the_excitation(model_b):
    events, idle = model_b.simulate(end=3000, seed=1), hk.Hawkes(1.0, 0.0, hk.Exponential(1e9))
    assert hk.fit(events, initial=idle).log_likelihood == approx(hk.fit(events).log_likelihood)
