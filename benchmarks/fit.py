"""Dense fits, from arrays to result. hawkeskit always learns the decay."""

import numpy as np

import hawkeskit as hk
from benchmarks import peers
from benchmarks.measure import header, row, seconds, timed
from benchmarks.workloads import DECAY, dense_model, draw, fit_from_arrays

SIZES = [(2, 1e3), (1, 1e6), (10, 1e5), (10, 1e6), (100, 1e6)]
PEERS = {
    "hawkes-rs": "hawkes_rs_fit",
    "hawkes-engine": "hawkes_engine_fit",
    "intensify": "intensify_fit",
    "intensify, decay given": "intensify_fit_given",
    "tick, least squares, decay given": "tick_fit_given",
}


def log_likelihood(events, baseline, branching, decay):
    """Every side is scored by this one formula, which allows a decay for each pair."""
    shape = (events.n_types, events.n_types)
    baseline = np.maximum(np.atleast_1d(baseline), 0)
    branching, decay = np.maximum(np.reshape(branching, shape), 0), np.broadcast_to(decay, shape)
    kernel = hk.Exponential(decay, per="pair") if np.ptp(decay) else hk.Exponential(decay[0, 0])
    return hk.Hawkes(baseline, branching, kernel).log_likelihood(events)


def run(limit):
    header("Types", "Events", "Library", "Time", "Ratio", "Log-likelihood", "Against ours")
    for n_types, count in SIZES:
        events = draw(dense_model(n_types), count)
        work = fit_from_arrays(events)
        work()
        ours, fit = timed(work)
        size = n_types, f"{count:,.0f}"
        row(*size, "hawkeskit", seconds(ours), "", f"{fit.log_likelihood:.2f}", "")
        arrays = [events.times[events.types == i] for i in range(n_types)]
        for name, task in PEERS.items():
            if n_types == 1 and task == "intensify_fit_given":
                continue
            theirs, result = peers.call(task, limit, arrays=arrays, end=events.end, decay=DECAY)
            if theirs is None:
                row(*size, name, result, "", "", "")
                continue
            with np.errstate(divide="ignore"):
                value = log_likelihood(events, *result)
            gap = f"{value - fit.log_likelihood:+.2f}"
            row(*size, name, seconds(theirs), f"{theirs / ours:.1f}x", f"{value:.2f}", gap)
    print(
        "\nintensify learns a decay for each pair, and rescales any row of the matrix that sums"
        " above 0.99, which is at least part of why it ends short."
    )
