"""Beyond memory and beyond one process, at 10 types."""

import tempfile
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import hawkeskit as hk
from benchmarks.measure import alone, header, row, seconds, timed
from benchmarks.workloads import dense_model, draw, fit_from_arrays

A_FILE = 5_000_000


def write_files(folder, count):
    model, start = dense_model(10), 0.0
    for k in range(int(count // A_FILE)):
        events = draw(model, A_FILE, seed=k)
        table = pa.table({"time": events.times + start, "type": events.types.astype(np.int8)})
        pq.write_table(table, folder / f"part-{k:03}.parquet")
        start += events.end


def describe(fit):
    return len(fit.events), fit.passes, fit.log_likelihood


def streamed(paths):
    hk.fit(hk.scan_events(paths[0], "time", "type", start=0))
    time, fit = timed(lambda: hk.fit(hk.scan_events(paths, "time", "type", start=0)), 1e-9)
    return time, *describe(fit)


def in_memory(paths):
    time, fit = timed(fit_from_arrays(hk.read_events(paths, "time", "type")), 8)
    return time, *describe(fit)


def traffic():
    """Bytes that have crossed the loopback, which carries all of a local cluster's messages."""
    counters = psutil.net_io_counters(pernic=True)
    return sum(own.bytes_sent for name, own in counters.items() if name.startswith("lo"))


def on_dask(paths):
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        hk.fit(hk.scan_events(paths[:2], "time", "type", start=0, client=client))
        whole, fit = timed(
            lambda: hk.fit(hk.scan_events(paths, "time", "type", start=0, client=client)), 1e-9
        )
        time, fit = timed(lambda: hk.fit(fit.events), 8)
        before, again = traffic(), hk.fit(fit.events, initial=fit.model)
        sent = (traffic() - before) / again.passes / len(fit.events.parts.pieces)
    return whole, time, *describe(fit), sent, len(fit.events.parts.pieces)


def run(limit):
    header("Fit", "Events", "Time", "An event", "Passes", "Peak memory", "Log-likelihood")

    def report(name, time, count, passes, value, peak):
        each, peak = f"{time / count * 1e9:.0f} ns", peak and f"{peak / 1e9:.2f} GB"
        row(name, f"{count:.2g}", seconds(time), each, passes, peak, f"{value:.3f}")

    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), 2e8)
        paths = sorted(Path(folder).iterdir())
        some = paths[: int(5e7 // A_FILE)]
        for name, work, files in [
            ("in memory, two threads", in_memory, some),
            ("streamed, with the scan", streamed, some),
            ("streamed, with the scan", streamed, paths),
        ]:
            result, peak = alone(work, files)
            report(name, *result, peak)
        whole, time, *result, sent, pieces = on_dask(some)
        report("two Dask workers of one thread", time, *result, "")
        report("the same, with reading the files", whole, *result, "")
    print(f"\nA pass on Dask sent {sent / 1e3:.0f} kB for each of {pieces} partitions.")
