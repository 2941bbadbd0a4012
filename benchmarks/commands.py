"""Start-up, reading and writing files, and each command as a whole process."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from pyarrow import feather

import hawkeskit as hk
from benchmarks.measure import header, row, seconds, timed
from benchmarks.workloads import dense_model, draw, order_book


def process(*words, budget=3.0, **options):
    command = [sys.executable, *map(str, words)]
    work = lambda: subprocess.run(command, check=True, capture_output=True, **options)  # noqa: E731
    return timed(work, budget)[0]


def start_up(folder):
    header("Whole process", "Time")
    row("`import hawkeskit`", seconds(process("-c", "import hawkeskit", budget=1)))
    row("`hawkeskit --help`", seconds(process("-m", "hawkeskit", "--help", budget=1)))
    book = order_book(), "--type", "Type"
    fit = process("-m", "hawkeskit", "fit", *book)
    row(f"`hawkeskit fit {order_book().name}`", seconds(fit))
    report = process("-m", "hawkeskit", "report", *book, "-o", folder / "report.html")
    row("`hawkeskit report` of it", seconds(report))


def files(folder):
    header("1e7 events", "Write", "Read", "Its library alone, reading")
    plain = draw(dense_model(10), 1e7)
    names = pl.Series(list("abcdefghij"))[plain.types]
    dates = np.datetime64("2024-01-01", "us") + (plain.times * 1e6).astype("timedelta64[us]")
    readers = {".csv": partial(pl.read_csv, try_parse_dates=True), ".jsonl": pl.read_ndjson}
    readers |= {".parquet": pq.read_table, ".arrow": feather.read_table}
    for kind, times in (("numbers", plain.times), ("dates", dates)):
        events = hk.Events(times, names)
        for suffix, alone in readers.items():
            path, writing = folder / f"events{suffix}", ""
            if suffix == ".arrow":
                pl.DataFrame({"time": times, "type": names}).write_ipc(path)
            else:
                writing = seconds(timed(partial(hk.write_events, events, path), 1)[0])
            works = partial(hk.read_events, path, "time", "type"), partial(alone, path)
            row(f"{kind}, {suffix}", writing, *(seconds(timed(work, 4)[0]) for work in works))
            path.unlink()


def commands(folder):
    sizes = (3, 5, 7)
    header("Command, on a CSV file of 10 types", *(f"1e{power} events" for power in sizes))
    model, saved = dense_model(10), folder / "model.json"
    model.save(saved)
    for power in sizes:
        hk.write_events(draw(model, 10**power), folder / f"{power}.csv")
    lines = ["fit", "fit --errors", "check", "forecast --horizon 10", "correlogram"]
    lines += ["anomalies --window 100", "kernel --source 0 --target 0 --delays 0.1,1"]
    lines += ["predict", "fit --auto", "report"]
    for line in lines:
        name, *rest = line.split()
        rest += ["--type", "type", *(["-o", folder / "out.html"] * (name == "report"))]
        slow = "auto" in line or name in ("predict", "report")
        times = [
            seconds(process("-m", "hawkeskit", name, folder / f"{power}.csv", *rest))
            for power in sizes[: 2 if slow else 3]
        ]
        row(f"`{line}`", *times, *[""] * slow)
    ends = (10**power / model.stationary_rates.sum() for power in sizes)
    simulate = "-m", "hawkeskit", "simulate", saved, "-o", folder / "out.csv", "--end"
    row("`simulate`", *(seconds(process(*simulate, end)) for end in ends))
    explore = process("-m", "hawkeskit", "explore", "--no-open", "-o", folder / "page.html")
    row("`explore`", seconds(explore), "", "")


def run(limit):
    with tempfile.TemporaryDirectory() as folder:
        for table in (start_up, files, commands):
            table(Path(folder))
            print()
