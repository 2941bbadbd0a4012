import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from pytest import approx
from samples import about, random_model

import hawkeskit as hk
from hawkeskit.cli import main
from hawkeskit.optimise import newton


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hk.write_events(about(20_000, random_model(2, labels=["buy", "sell"])), "events.csv")


def test_fit_prints_saves_and_simulates(capsys):
    assert main(["fit", "events.csv", "--type", "type", "-o", "model.json"]) == 0
    printed = capsys.readouterr().out
    for words in ("Baselines", "from sell", "half-life", "spectral radius", "converged"):
        assert words in printed
    assert main(["simulate", "model.json", "--end", "5000", "--seed", "1", "-o", "new.csv"]) == 0
    assert main(["fit", "new.csv", "--type", "type", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    fit = hk.fit(hk.read_events("new.csv", type="type"))
    assert (result["labels"], result["converged"]) == (["buy", "sell"], True)
    assert (result["n_events"], result["log_likelihood"]) == (len(fit.events), fit.log_likelihood)
    assert result["branching"] == fit.model.branching.tolist()
    assert result["kernel"]["decay"] == approx(2, rel=0.15)


def test_simulate_pipes_into_fit():
    command = [sys.executable, "-m", "hawkeskit"]
    model = ["--baseline", "0.5,0.2", "--branching", "0,0;0.6,0", "--decay", "2"]
    drawn = subprocess.check_output([*command, "simulate", *model, "--end", "90000", "--seed", "1"])
    fitted = subprocess.check_output([*command, "fit", "-", "--type", "2", "--json"], input=drawn)
    assert json.loads(fitted)["branching"][1] == approx([0.6, 0], abs=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit absent.csv", "absent.csv: No such file"),
        ("fit events.csv --time when", "no column 'when'"),
        ("fit events.csv --decay -1", "decay is -1"),
        ("fit events.csv -o nowhere/model.json", "nowhere/model.json: No such file"),
        ("fit events.csv -o events.csv", "would replace the input"),
        ("simulate events.csv --end 5", "not valid JSON"),
        ("simulate --end 5", "Give either a model file"),
        ("simulate --baseline 1 --branching 1.2 --decay 2 --end 1e6", "spectral radius is 1.2"),
    ],
)
def test_bad_input_exits_2_with_one_message(capsys, arguments, message):
    assert main(arguments.split()) == 2
    printed = capsys.readouterr()
    assert message in printed.err and printed.err.count("\n") == 1 and not printed.out


@pytest.mark.filterwarnings("default::hawkeskit.ConvergenceWarning")
def test_no_convergence_exits_1(monkeypatch, capsys):
    monkeypatch.setattr(newton, "SETTINGS", newton.SETTINGS._replace(max_passes=1))
    assert main(["fit", "events.csv"]) == 1
    assert "short of the optimum" in capsys.readouterr().err


def test_a_long_fit_shows_progress_and_stops_on_ctrl_c():
    code = (
        "import signal, numpy as np, hawkeskit as hk, hawkeskit.work\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "hawkeskit.work._QUIET_SECONDS = 0\n"
        "rng = np.random.default_rng(0)\n"
        "hk.fit(hk.Events(rng.random(3_000_000), rng.integers(900, size=3_000_000)), progress=True)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as child:
        seen = b""
        while b"%|" not in seen and child.poll() is None:
            seen += child.stderr.read1()
        child.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in child.communicate()[1]


@pytest.mark.parametrize("text", ["1,0\n1,1\n", ",1,0\n1,1,1\n0,0,1\n"])
def test_a_mask_file_may_be_labelled(tmp_path, capsys, text):
    model = hk.Hawkes([1, 1], np.full((2, 2), 0.3), hk.Exponential(2))
    hk.write_events(model.simulate(500, seed=1), tmp_path / "e.csv")
    (tmp_path / "mask.csv").write_text(text)
    files = [str(tmp_path / "e.csv"), "--mask", str(tmp_path / "mask.csv")]
    assert main(["fit", *files, "--type", "type", "--json"]) == 0
    found = np.array(json.loads(capsys.readouterr().out)["branching"])
    assert (found > 0).tolist() == [[True, False], [True, True]]
