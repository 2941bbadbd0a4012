import subprocess
import sys

import numpy as np
import pytest
from pytest import approx
from samples import about, random_model

import hawkeskit as hk

KERNEL = hk.Exponential(2.0)


def test_stability_is_judged_by_the_spectral_radius():
    model = hk.Hawkes([1, 1], [[0, 1.5], [0.1, 0]], KERNEL)
    assert model.spectral_radius == approx(0.387298, abs=1e-6)
    assert model.stationary_rates == approx([2.5 / 0.85, 1.1 / 0.85])
    with pytest.raises(hk.InputError, match=r"spectral radius is 1\.2"):
        _ = hk.Hawkes(1, 1.2, KERNEL).stationary_rates


def test_jumps_and_immutability():
    model = hk.Hawkes(0.5, jump=1.0, kernel=KERNEL)
    assert (model.branching[0, 0], model.jump[0, 0]) == (0.5, 1.0)
    with pytest.raises(AttributeError):
        model.baseline = [1.0]
    with pytest.raises(ValueError, match="read-only"):
        model.branching[0, 0] = 0


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: hk.Exponential(-1), "decay is -1"),
        (lambda: hk.Exponential(0), "decay is 0"),
        (lambda: hk.Exponential(np.nan), "decay is nan"),
        (lambda: hk.Hawkes([1, 1], [[0, -1], [0, 0]], KERNEL), r"branching\[0, 1\] is -1"),
        (lambda: hk.Hawkes([1, np.nan], np.eye(2), KERNEL), r"baseline\[1\] is nan"),
        (lambda: hk.Hawkes([1, 1], [[0.5]], KERNEL), "branching has shape"),
        (lambda: hk.Hawkes(1, 0.5, hk.Exponential()), "kernel"),
        (lambda: hk.Hawkes([1, 1], np.eye(2), KERNEL, labels="aa"), "labels"),
    ],
)
def test_bad_parameters(build, message):
    with pytest.raises(hk.InputError, match=message):
        build()


def test_events_are_matched_by_label_and_unit():
    model = random_model(3, labels=["c", "a", "b"], unit="s")
    events = about(200, model)
    frame = events.to_frame()
    again = hk.Events(frame["time"], frame["type"], start=0, end=events.end)
    assert again.labels != model.labels
    assert model.log_likelihood(again) == model.log_likelihood(events)
    with pytest.raises(hk.InputError, match="'z', which are not in the model's labels"):
        model.log_likelihood(hk.Events([1, 2], ["a", "z"]))
    with pytest.raises(hk.InputError, match="unit='s'"):
        model.log_likelihood(hk.Events([1, 2], ["a", "b"], unit="ms"))


@pytest.mark.parametrize(
    "clock", [{}, {"origin": 2**60 + 1}, {"origin": "2024-01-01T00:00:00.000000001+05:30"}]
)
def test_a_saved_model_loads_exactly(tmp_path, clock):
    model = random_model(3, labels=["007", 7, "é"], **clock)
    model.save(tmp_path / "m.json")
    loaded = hk.load(tmp_path / "m.json")
    assert (loaded.labels, loaded.clock) == (model.labels, model.clock)
    events = about(100, model)
    assert loaded.log_likelihood(events) == model.log_likelihood(events)


def test_a_format_1_file_keeps_opening(tmp_path, events_b):
    (tmp_path / "m.json").write_text(
        '{"format": 1, "labels": [0], "unit": "s", "origin": null, "zone": null, "baseline": [0.5],'
        ' "branching": [[0.5]], "kernel": {"type": "exponential", "decay": 2.0}}'
    )
    assert hk.load(tmp_path / "m.json").log_likelihood(events_b) == approx(-5.730074804)


def test_a_format_2_file_keeps_opening(tmp_path):
    (tmp_path / "m.json").write_text(
        '{"format": 2, "labels": [0], "unit": null, "origin": null, "zone": null, "baseline": '
        '{"constant": null, "parts": [{"type": "periodic", "rates": [[1.0, 2.0]], "period": 4.0, '
        '"bins": 2, "smooth": false, "from_start": false}, {"type": "covariates", "table": '
        '{"a": [0.0, 1.0], "time": [0.0, 1.0]}, "lags": [0.0], "effects": [[[1.0]]], "ranges": '
        '[[0.0, 1.0]], "time": "time"}]}, "branching": [[0.3]], "kernel": {"type": "power-law", '
        '"offset": 1.0, "exponent": 2.0}, "link": {"type": "linear"}, "marks": {"rule": "exp", '
        '"exponent": 1.0, "reference": [1.5], "draw": {"type": "observed", "values": [1.0, 2.0], '
        '"chances": [1.0, 1.0]}}}'
    )
    events = hk.Events([1.0], marks=[2.5], start=0, end=5)
    assert hk.load(tmp_path / "m.json").intensity(events, [3]) == approx(2 + 1 + 0.3 * np.e / 9)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch, model_b):
    (tmp_path / "m.json").write_text("old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        model_b.save(tmp_path / "m.json")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("m.json", "old")]


def test_importing_loads_nothing_heavy():
    heavy = {"jax", "matplotlib", "numba", "polars", "pandas", "pyarrow", "dask"}
    code = f"import sys, hawkeskit.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
