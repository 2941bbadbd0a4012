"""Compiled code follows its sources and its processor, and its cache can only miss."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import psutil
import pytest
from numba.core import caching, event
from pytest import approx
from samples import about, random_model

import hawkeskit as hk
from hawkeskit.engines.arrays import stream_of
from hawkeskit.loops.compiling.jit import compiled
from hawkeskit.loops.recursion import bank_of, states_at
from hawkeskit.work import job


def double(x):
    return 2 * x


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def was_cached():
    function = compiled(double)
    assert function(2) == 4
    return bool(function.stats.cache_hits)


def test_a_damaged_file_is_compiled_again(folder):
    assert [was_cached(), was_cached()] == [False, True]
    (path,) = folder.rglob("*.nbc")
    path.write_bytes(path.read_bytes()[:-50])
    assert [was_cached(), was_cached()] == [False, True]


def test_a_full_disk_or_no_folder_is_no_error(folder, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert [was_cached(), was_cached()] == [False, False]
    assert not [path for path in folder.rglob("*") if path.is_file() and path.stat().st_size]
    monkeypatch.setattr(caching.CompileResultCacheImpl, "_locator_classes", [])
    assert not was_cached()


def test_a_change_in_an_inlined_helper_reaches_its_callers(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "compiled"))
    package = Path(hk.__file__).parent
    shutil.copytree(package, tmp_path / "hawkeskit", ignore=shutil.ignore_patterns("__pycache__"))
    code = "from hawkeskit.parts.links import Exp; print(Exp(1.0)([-1.0])[0])"

    def value():
        return float(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))

    assert value() == approx(np.exp(-1))
    helper = tmp_path / "hawkeskit" / "loops" / "compiling" / "jit.py"
    helper.write_text(helper.read_text().replace("HORIZON = 667.0", "HORIZON = 0.5"))
    assert value() == 0
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


def test_code_that_is_fresh_or_cached_gives_the_same_bits(tmp_path, monkeypatch):
    """The fresh run also takes loops from the process that compiles ahead, and calls them from its
    own."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code = (
        "import hawkeskit as hk, samples\n"
        "for count in 1000, 200_000:\n"
        "    print(hk.fit(samples.about(count, samples.random_model(2))).model.to_dict())"
    )
    command, tests = [sys.executable, "-c", code], Path(__file__).parent
    fresh, cached = (subprocess.run(command, cwd=tests, capture_output=True) for _ in range(2))
    assert fresh.stdout == cached.stdout != b""
    assert fresh.stderr.count(b"compiling") == 1 and not cached.stderr
    assert not [p for p in psutil.process_iter(["environ"]) if _uses(p, tmp_path)]


def _uses(process, cache):
    theirs = (process.info["environ"] or {}).get("NUMBA_CACHE_DIR")
    return theirs == str(cache) and process.pid != os.getpid()


def test_nothing_of_a_first_tour_is_left_to_compile(data):
    subprocess.run([sys.executable, "-m", "hawkeskit", "compile"], check=True)
    tour = [sys.executable, "-m", "benchmarks.first_use"]
    done = subprocess.run(tour, capture_output=True, check=True, cwd=Path(__file__).parents[1])
    assert b"compiling" not in done.stderr


def test_a_users_own_numba_code_is_compiled_as_usual():
    hk.fit(about(300, random_model(2)))
    mine = numba.njit(lambda n: np.zeros(n).sum() + min(n, 3))
    assert mine(5) == 3


def test_arrays_made_here_serve_a_narrower_processor():
    events, bank = about(500, random_model(3)), bank_of(np.array([[0.5, 3.0, 40.0]]), 3, (3,))
    at = np.linspace(1, events.end, 9)
    arguments = stream_of(events), bank, bank.states(), 0, len(events), 0.0, at, bank.states(9)
    code = (
        "import pickle, sys\n"
        "from hawkeskit.loops import recursion\n"
        "from hawkeskit.loops.compiling import vectors\n"
        "arguments = pickle.load(sys.stdin.buffer)\n"
        "recursion.states_at(*arguments)\n"
        "pickle.dump((vectors.WIDTH, vectors.padded(9), arguments[-1]), sys.stdout.buffer)"
    )
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], input=pickle.dumps(arguments), env=generic
    )
    width, lanes, theirs = pickle.loads(printed)
    states_at(*arguments)
    assert (width, lanes) == (4, bank.lanes.shape[1])
    assert theirs == approx(arguments[-1], rel=1e-12) and theirs.any()


def test_ctrl_c_inside_the_compiler_is_not_lost():
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        pytest.skip("this process ignores Ctrl-C")

    class Callback(event.Listener):
        """As LLVM's callbacks do, it lets no exception out."""

        def on_start(self, _):
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                return

        def on_end(self, _):
            pass

    listening = event.install_listener("numba:run_pass", Callback())
    with pytest.raises(KeyboardInterrupt), job(), listening:
        numba.njit(double)(2)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
