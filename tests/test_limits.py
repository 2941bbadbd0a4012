"""What cannot fit in memory, or would never end, is refused."""

import gzip
import json
import subprocess
import sys

import pytest
from conftest import ROOT
from pytest import approx

import hawkeskit as hk
from hawkeskit import memory

UNDER_A_CAP = """
import json, resource, sys, psutil
from hawkeskit.cli import main
import hawkeskit as hk, hawkeskit.report.page

hk.fit(hk.read_events("orders.csv"))  # so that the libraries and their threads are counted
cap = psutil.Process().memory_info().data + 1_500_000_000
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
sys.exit(str([main(line.split()) for line in json.loads(sys.argv[1])]))
"""
REFUSALS = {
    "report orders.csv --decay 4 --unit s --horizon 30d": "Shorten the horizon.",
    "forecast orders.csv --horizon 1e-7 --backtest 1000000000": "at most 100,000 windows",
    "forecast orders.csv --horizon 1e-3 --paths 90000000": "Draw fewer.",
    "simulate --baseline 1 --branching=-1 --decay 1 --link relu --end 1e18": "--max-events",
    "simulate --baseline 1 --branching 0.99 --decay 1 --end 1e7": "too many events",
    "fit line.csv": "over 16 MB long",
    "fit bomb.csv.gz": "memory allows for",
    "fit orders.csv --time time --type time": "a row's own id",
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to this cap")
def test_refusals_under_a_memory_cap(tmp_path):
    (tmp_path / "orders.csv").symlink_to(ROOT / "examples" / "orders.csv")
    with (tmp_path / "line.csv").open("wb") as file:
        file.write(b"1" * 40_000_000)
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"1.5\n" * 2_500_000, mtime=0) * 1000)
    command = [sys.executable, "-c", UNDER_A_CAP, json.dumps(list(REFUSALS))]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    *messages, codes = [line for line in printed.splitlines() if "compiling" not in line]
    assert codes == str([2] * len(REFUSALS)), printed
    for (line, words), message in zip(REFUSALS.items(), messages, strict=True):
        assert words in message and ("max_events" in message) == line.startswith("simulate")


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/jobs/one", "jobs/memory.max"), ("4:memory:/elsewhere", "memory/memory.limit_in_bytes")],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, membership, file):
    (tmp_path / "cgroup").write_text(membership)
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("123456789\n")
    (tmp_path / "memory.max").write_text("max\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.memory_bytes() == 123456789


@pytest.mark.parametrize("method", ["auto", "field"])
def test_terms_that_cancel_do_not_stall_thinning(method):
    # Just after an event, the positive term alone would bound the rate by e^60.
    kernel, branching = hk.Exponential([20, 21]), [3.0, -3.0]
    model = hk.Hawkes(0, branching, kernel, link="exp")
    events = model.simulate(2000, seed=1, method=method)
    assert len(events) == approx(model.integrated_intensity(events, [2000]).item(), rel=0.08)
    assert len(events) > 1000 and model.check(events, 0.001).passed


@pytest.mark.parametrize("method", ["auto", "field"])
def test_a_runaway_behind_terms_that_cancel_is_refused(method):
    model = hk.Hawkes(0, [4.0, -3.0], hk.Exponential([10, 21]), link="exp")
    with pytest.raises(hk.ExplosionError):
        model.simulate(1e5, seed=1, method=method, max_events=100_000)


@pytest.mark.parametrize("name", ["baseline", "branching", "decay"])
def test_values_that_would_overflow(name):
    values = {"baseline": 1.0, "branching": 0.5, "decay": 2.0} | {name: 1e308}
    with pytest.raises(hk.InputError, match="too extreme"):
        hk.Hawkes(values["baseline"], values["branching"], hk.Exponential(values["decay"]))
