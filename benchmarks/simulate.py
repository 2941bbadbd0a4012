"""Simulating about a million events, and fitting them under a link."""

from functools import partial

import numpy as np

from benchmarks import peers
from benchmarks.measure import header, row, seconds, timed
from benchmarks.workloads import (
    DECAY,
    dense_model,
    draw,
    end_for,
    fit_from_arrays,
    low_rank_model,
    relu_model,
)
from hawkeskit.work import job

PEERS = {
    "hawkes-engine, clusters": "hawkes_engine_simulate",
    "hawkes-engine, thinning": "hawkes_engine_thin",
    "hawkes-rs": "hawkes_rs_simulate",
    "tick": "tick_simulate",
}


def run(limit):
    header("Model", "Library", "Events", "Time", "Ratio")
    cases = [(f"linear, {count} type(s)", dense_model(count), PEERS) for count in (1, 10, 100)]
    cases += [(f"ReLU, {count} type(s)", relu_model(count), ["tick"]) for count in (1, 10, 100)]
    cases += [(f"rank 16, {n:,} types", low_rank_model(n, 16), []) for n in (1000, 100_000)]
    for name, model, rivals in cases:
        end = end_for(model, 1e6)
        ours, events = timed(partial(model.simulate, end, seed=1))
        row(name, "hawkeskit", f"{len(events):,}", seconds(ours), "")
        if model.n_types == 1 and model.process.linear:
            with job(threads=1):
                ours, _ = timed(partial(model.simulate, end, seed=1))
            row(name, "hawkeskit, one thread, to which peers are held", "", seconds(ours), "")
        for rival in rivals:
            arrays = {"baseline": np.array(model.baseline), "branching": np.array(model.branching)}
            theirs, count = peers.call(PEERS[rival], limit, decay=DECAY, end=end, **arrays)
            if theirs is None:
                row(name, rival, "", count, "")
            else:
                row(name, rival, f"{count:,}", seconds(theirs), f"{theirs / ours:.1f}x")
    print()
    header("Fit of the 10-type ReLU events", "Time", "In linear fits", "Log-likelihood")
    events = draw(relu_model(10), 1e6)
    linear = None
    for link in ("linear", "relu", "softplus", "exp", "sigmoid"):
        fit_from_arrays(draw(relu_model(10), 1e4), link=link)()
        time, fit = timed(fit_from_arrays(events, link=link))
        linear = linear or time
        row(link, seconds(time), f"{time / linear:.1f}", f"{fit.log_likelihood:.2f}")
