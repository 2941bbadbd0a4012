"""Growth with size."""

import tracemalloc

from benchmarks.measure import header, row, seconds, timed
from benchmarks.workloads import dense_model, draw, fit_from_arrays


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
