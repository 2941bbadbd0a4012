"""Many types on the CPU, beside a plain associative scan in JAX."""

import jax
import numpy as np

import hawkeskit as hk
from benchmarks import plain_scan
from benchmarks.measure import alone, header, row, seconds, timed
from benchmarks.workloads import DECAY, dense_model, draw, fit_from_arrays, low_rank_model
from hawkeskit.families.lowrank.objective import FactorObjective, Structure
from hawkeskit.optimise.problem import Problem
from hawkeskit.sources.source import MemorySource
from hawkeskit.work import job


def outcome(fit, model, events):
    gain = fit.log_likelihood - model.log_likelihood(events)
    state = "converged" if fit.converged else "NOT converged"
    return f"{state} in {fit.passes} passes, {gain:+,.0f} nats against the true model"


def largest():
    model = low_rank_model(100_000, 16)
    events = draw(model, 1e7)
    time, fit = timed(lambda: hk.fit(events, rank=16))
    return time, outcome(fit, model, events)


def run(limit):
    (longest, result), peak = alone(largest)
    model = low_rank_model(1000, 8)
    events = draw(model, 1e6)
    with jax.enable_x64():
        plain, (value, _) = timed(plain_scan.value_and_gradient(model, events))

    def report(work, time, result):
        row(work, seconds(time), f"{time / plain:.3g}", result)

    header("Work", "Time", "In plain scans", "Result")
    report("plain scan, value and gradient: 1,000 types, rank 8, 1e6 events", plain, f"{value:.4f}")
    objective = FactorObjective(Problem(MemorySource(events)), Structure(8, False, False))
    theta = model.process.factors().joined()
    with job(progress=False):
        time, slopes = timed(lambda: objective(theta, np.log([DECAY])))
    report("hawkeskit, the same", time, f"{slopes.value:.4f}")
    time, fit = timed(fit_from_arrays(events, rank=8))
    report("that whole fit", time, outcome(fit, model, events))
    fresh = draw(model, 1e6, seed=2)
    time, dense = timed(fit_from_arrays(events))
    lead = fit.score(fresh).log_likelihood - dense.score(fresh).log_likelihood
    report("a dense fit of the same events", time, f"{lead:,.0f} nats behind rank 8 on fresh data")
    report("fit, 100,000 types, rank 16, 1e7 events", longest, f"{result}; {peak / 1e9:.2f} GB")
    for n_types in (1000, 2000):
        model = dense_model(n_types)
        events = draw(model, 1e6)
        time, fit = timed(fit_from_arrays(events))
        report(f"dense fit, {n_types:,} types, 1e6 events", time, outcome(fit, model, events))
