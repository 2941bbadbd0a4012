"""Growth with size, and the command line as a whole process."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

from benchmarks.measure import header, row, seconds, timed
from benchmarks.workloads import dense_model, draw, fit_from_arrays

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("HAWKESKIT_DATA", ROOT.parent / "shared" / "data"))


def order_book():
    book = DATA / "lobster_amzn_2012-06-21.csv"
    return book if book.exists() else ROOT / "examples" / "orders.csv"


def run(limit):
    header("Work", "Time", "Peak memory beyond the input")
    for count in (1e6, 1e7):
        work = fit_from_arrays(draw(dense_model(10), count))
        time, _ = timed(work, budget=5)
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(f"fit, 10 types, {count:,.0f} events", seconds(time), f"{peak / count:.0f} B an event")
    path = order_book()
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "hawkeskit",
            "fit",
            path,
            "--time",
            "Time",
            "--type",
            "Type",
        ]
        command += ["-o", Path(folder) / "model.json"]
        fresh = os.environ | {"NUMBA_CACHE_DIR": folder}

        def process():
            subprocess.run(command, env=fresh, check=True, capture_output=True)

        row(f"`hawkeskit fit {path.name}`, first run", seconds(timed(process, 1e-9)[0]), "")
        row("the same, later runs", seconds(timed(process, 5)[0]), "")
