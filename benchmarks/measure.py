"""Timing, and printing rows as they come."""

import time


def timed(work, budget=2.0):
    """The least time of several warm runs, and the result. A slow run is not repeated."""
    times = []
    while sum(times) < budget and len(times) < 200:
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def seconds(value):
    return f"{value * 1e3:.3g} ms" if value < 1 else f"{value:.3g} s"


def row(*cells):
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def header(*names):
    row(*names)
    row(*["---"] * len(names))
