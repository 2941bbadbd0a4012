"""A newcomer's tour from an empty cache of compiled code, and the same tour again."""

import json
import os
import subprocess
import sys
import tempfile
import time

from benchmarks.measure import header, row, seconds
from benchmarks.workloads import DATA, ROOT, order_book


def tour():
    import hawkeskit as hk

    small = hk.read_events(ROOT / "examples" / "orders.csv", "time", "type", unit="s")
    hk.fit(small)
    yield "a small fit"
    fit = hk.fit(hk.read_events(order_book(), type="Type", unit="s"))
    yield "the order book"
    fit.links()
    yield "links"
    fit.check()
    yield "check"
    fit.forecast(60, seed=1)
    yield "forecast"
    fit.model.attribute(fit.events)
    yield "attribution"
    hk.fit(small, kernel=hk.Exponential(scales=2))
    yield "scales"
    if (aftershocks := DATA / "miyagi2003_work.etas").exists():
        hk.fit_etas(hk.read_events(aftershocks, time=5, mark=4))
        yield "ETAS"
    hk.fit(small, rank=1)
    yield "rank"
    hk.fit(small, link="relu")
    yield "ReLU"
    hk.fit(small, link="exp")
    yield "exp"


def _timed_tour(cache):
    command = [sys.executable, "-m", "benchmarks.first_use"]
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return json.loads(subprocess.check_output(command, env=environment, cwd=ROOT))


def run(limit):
    with tempfile.TemporaryDirectory() as cache:
        tours = _timed_tour(cache), _timed_tour(cache)
    header("Step", "Empty cache", "Later runs")
    for step in tours[0]:
        row(step, *(seconds(times[step]) for times in tours))
    row("all", *(seconds(sum(times.values())) for times in tours))


if __name__ == "__main__":
    times, began = {}, time.perf_counter()
    for step in tour():
        times[step], began = time.perf_counter() - began, time.perf_counter()
    print(json.dumps(times))
