"""No output destroys an input, and none is left half written."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest
from samples import about, random_model

import hawkeskit as hk
from hawkeskit.cli import main

COMMAND = [sys.executable, "-m", "hawkeskit"]
SIMULATE = ["simulate", "--baseline", "1", "--branching", "0.5", "--decay", "2", "--seed", "1"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    events = about(300, random_model(2))
    Path("parts").mkdir()
    for name in ("e.csv", "parts/a.parquet"):
        hk.write_events(events, name)
    Path("light.csv").write_text("time,light\n-1,0\n20,1\n")
    Path("gaps.csv").write_text("from,to\n3,4\n")
    Path("mask.csv").write_text("1,0\n1,1\n")
    Path("kept.json").write_text("{}")
    Path("kept.json").chmod(0o444)
    Path("alias.csv").symlink_to("e.csv")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [
        "fit parts -o parts/a.parquet",
        "fit parts/*.parquet --graph parts/a.parquet",
        "fit e.csv --covariates light.csv -o light.csv",
        "fit e.csv --gaps gaps.csv -o gaps.csv",
        "fit e.csv --type type --mask mask.csv -o mask.csv",
        "fit - -o e.csv",
        "fit ~/e.csv -o e.csv",
        "fit e.csv -o alias.csv",
        "fit e.csv -o kept.json",
        "fit e.csv -o new.json --graph ./new.json",
        "check e.csv --gaps gaps.csv --causes gaps.csv",
        "forecast parts --horizon 1 -o parts/a.parquet",
        "report e.csv --covariates light.csv -o light.csv",
    ],
)
def test_nothing_is_overwritten(arguments, monkeypatch, capsys):
    before = contents()
    with Path("e.csv").open() as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        assert main(arguments.split()) == 2
    assert contents() == before and capsys.readouterr().err.count("\n") == 1


def test_the_library_leaves_a_read_only_file(model_b):
    with pytest.raises(PermissionError):
        model_b.save("kept.json")
    assert Path("kept.json").read_text() == "{}"


def test_a_descriptor_is_appended_to(model_b):
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        Path("stdout").symlink_to(f"/dev/fd/{log.fileno()}")
        model_b.save("stdout")
    assert Path("log").read_text().startswith("earlier\n{")


def test_a_short_write_is_an_error():
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    code = f"{limit}; import sys, hawkeskit.cli as cli; sys.exit(cli.main())"
    with Path("out.csv").open("w") as out:
        command = [sys.executable, "-uB", "-c", code, *SIMULATE, "--end", "500"]
        done = subprocess.run(command, stdout=out, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and "too large" in done.stderr


def test_being_told_to_end_leaves_no_draft():
    code = (
        "import signal; from hawkeskit.files import atomic_write\n"
        "with atomic_write('e.csv'): signal.raise_signal(signal.SIGTERM)"
    )
    before = contents()
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGTERM
    assert contents() == before


def test_any_label_goes_into_a_graph():
    labels = ["bell\a", r"bell\x07"]
    hk.write_events(about(2000, random_model(2, labels=labels)), "odd.parquet")
    assert main(["fit", "odd.parquet", "--type", "type", "--graph", "g.graphml"]) == 0
    assert set(nx.read_graphml("g.graphml")) == {r"bell\x07", r"bell\\x07"}


def test_a_fault_of_ours_is_not_taken_for_no_convergence(monkeypatch):
    monkeypatch.setattr(hk, "read_events", lambda *_, **__: os.sep[5])
    assert main(["fit", "e.csv"]) == 3
