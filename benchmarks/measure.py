"""Timing, and printing rows as they come."""

import multiprocessing
import sys
import time
from pathlib import Path


def timed(work, budget=2.0):
    """The least time of several warm runs, and the result. A slow run is not repeated."""
    times = []
    while sum(times) < budget and len(times) < 200:
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def peak_bytes():
    """This process's greatest memory. Linux's `ru_maxrss` would count its parent's too."""
    if sys.platform == "linux":
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _with_peak(work, *arguments):
    return work(*arguments), peak_bytes()


def alone(work, *arguments):
    """The result of work in a new process, and that process's peak memory in bytes."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_with_peak, (work, *arguments))


def seconds(value):
    return f"{value * 1e3:.3g} ms" if value < 1 else f"{value:.3g} s"


def row(*cells):
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def header(*names):
    row(*names)
    row(*["---"] * len(names))
