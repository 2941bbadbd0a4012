"""Many small fits, refits, and the tracker."""

import numpy as np

import hawkeskit as hk
from benchmarks import peers
from benchmarks.fit import log_likelihood
from benchmarks.measure import header, row, seconds, timed
from benchmarks.workloads import dense_model, draw, end_for


def many(n_types, limit, count=10_000):
    model = dense_model(n_types)
    end = end_for(model, 1000)
    events = model.simulate(end, paths=count, seed=1)
    columns = np.array(events.times), np.array(events.types)

    def work():
        return hk.fit_each(hk.Events(*columns, sequence=events.sequences, start=0, end=end))

    work()
    ours, fits = timed(work, 5)
    name, value = f"{count:,} fits of 1,000 events, {n_types} type(s)", fits["log_likelihood"].sum()
    row(name, seconds(ours), f"log-likelihood {value:.2f}")
    groups = [events.sequence_range(k, k + 1) for k in range(count)]
    arrays = [[own.times[own.types == i] for i in range(n_types)] for own in groups]
    theirs, results = peers.call("hawkes_rs_fit_each", limit, groups=arrays, end=end)
    if theirs is None:
        return row("a loop over hawkes-rs", results, "")
    gap = sum(log_likelihood(own, *fit) for own, fit in zip(groups, results, strict=True)) - value
    row("a loop over hawkes-rs", seconds(theirs), f"{theirs / ours:.1f}x ours, {gap:+.2f} nats")


def refit():
    events = draw(dense_model(10), 1e7)
    earlier = hk.fit(events.split(0.97)[0]).model
    for name, initial in (("from nothing", None), ("from a fit to the first 97%", earlier)):
        time, fit = timed(lambda initial=initial: hk.fit(events, initial=initial), 3)
        row(f"fit 1e7 events of 10 types {name}", seconds(time), f"{fit.passes} passes")


def tracking():
    model = dense_model(10)
    events = draw(model, 1e7)
    for size in (10_000_000, 10_000, 1):
        count = min(len(events), 100_000 * size)
        times, types = events.times[:count], events.types[:count]

        def batches(size=size, times=times, types=types):
            tracker = hk.Tracker(model)
            for low in range(0, times.size, size):
                tracker.extend(times[low : low + size], types[low : low + size])

        def singly(times=times, types=types):
            tracker = hk.Tracker(model)
            for time, kind in zip(times.tolist(), types.tolist(), strict=True):
                tracker.add(time, kind)

        time = timed(batches if size > 1 else singly, 3)[0] / count
        rate = f"{1e-6 / time:.3g} million a second"
        row(f"tracker, 10 types, {size:,} at a time", f"{time * 1e6:.3g} µs an event", rate)


def run(limit):
    header("Work", "Time", "Result")
    many(1, limit)
    many(2, limit)
    refit()
    tracking()
