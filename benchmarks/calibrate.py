"""Calibration: how often intervals cover, links are false, and true models are rejected."""

import numpy as np

import hawkeskit as hk
from benchmarks.measure import header, row
from benchmarks.networks import calibration, networks
from benchmarks.workloads import draw

KERNEL = hk.Exponential(2.0)
MODEL = hk.Hawkes([0.3, 0.2, 0.25], [[0.3, 0, 0.2], [0.35, 0.2, 0], [0, 0.15, 0.3]], KERNEL)


def coverage(runs, model=MODEL, events=10_000, rivals=True):
    """The share of 95% intervals that hold the truth, for each kind of parameter."""
    links, decay = model.branching.ravel(), model.kernel.decay
    truth = np.concatenate([[decay, model.spectral_radius], model.baseline, links, decay * links])
    end, hits = draw(model, events).end, np.zeros(truth.size)
    for seed in range(runs):
        fit = hk.fit(model.simulate(end, seed=seed), link=model.link)
        table = (fit if rivals else fit.standard_errors).intervals()
        hits += (table["lower"] <= truth) & (truth <= table["upper"])
    kinds = np.where(truth == 0, "on the boundary", table["parameter"])
    return {kind: hits[kinds == kind] / runs for kind in dict.fromkeys(kinds)}


def false_discoveries(runs, events=100_000):
    """The mean false share of the links kept at 5% in a sparse network, and the share found."""
    rng = np.random.default_rng(0)
    real = rng.random((50, 50)) < 0.04
    model = hk.Hawkes(np.full(50, 0.05), real * rng.uniform(0.05, 0.4, real.shape), KERNEL)
    shares = []
    for seed in range(runs):
        links = hk.fit(draw(model, events, seed)).links()
        kept = real[links["target"].astype(int), links["source"].astype(int)][links["significant"]]
        shares.append([(~kept).sum() / max(kept.size, 1), kept.sum() / real.sum()])
    return np.mean(shares, axis=0)


def rejections(runs, model=MODEL, events=10_000):
    end = draw(model, events).end
    return np.mean([not model.check(model.simulate(end, seed=seed)).passed for seed in range(runs)])


def false_alarms(runs, n_types=1):
    """The share of Poisson data sets in which any excitation is called significant."""
    model = hk.Hawkes(np.full(n_types, 1 / n_types), np.zeros((n_types, n_types)), KERNEL)
    fits = (hk.fit(model.simulate(2000, seed=seed)) for seed in range(runs))
    return np.mean([fit.excitation_found or fit.links()["significant"].any() for fit in fits])


def forecast_coverage(runs):
    events = MODEL.simulate(100 * runs, seed=0)
    return MODEL.backtest(events, 100, windows=runs, seed=1)["covered"].mean()


SLOW = (
    "softplus",
    "exp link",
    "sigmoid",
    "ReLU, a decay per pair",
    "ReLU, power law",
    "softplus, free form",
)


def run_networks():
    kinds = ("baseline", "branching", "no link", "spectral_radius")
    print()
    header("Network", "Fits", "False", "Found", *(kind.replace("_", " ") for kind in kinds))
    for name, network in networks().items():
        runs = 100 if name in SLOW else 300
        false, found, shares = calibration(network, runs)
        covered = (f"{shares[kind].mean():.1%}" if shares[kind].size else "" for kind in kinds)
        row(name, runs, f"{false:.1%}", f"{found:.0%}" * bool(shares["branching"].size), *covered)


def run(limit):
    header("Measure", "Stated", "Found")
    signed = hk.Hawkes([1, 1], [[-0.4, 0.4], [-0.3, 0.2]], KERNEL, link="relu")
    for name, runs, model in (("linear", 2000, MODEL), ("ReLU", 2000, signed)):
        for kind, shares in coverage(runs, model).items():
            found = f"{shares.min():.1%}" + f" to {shares.max():.1%}" * (shares.size > 1)
            row(f"coverage, {runs:,} {name} fits of 10,000 events: {kind}", "95%", found)
    false, found = false_discoveries(100)
    what = "false links, 100 fits of a sparse 50-type network"
    row(what, "at most 5%", f"{false:.1%} ({found:.0%} of true links found)")
    row("true model rejected by the check, 2,000 runs", "5%", f"{rejections(2000):.1%}")
    for n_types in (1, 5):
        what = f"excitation claimed in Poisson data, {n_types} type(s), 1,000 runs"
        row(what, "about 1%", f"{false_alarms(1000, n_types):.1%}")
    row("forecast ranges, 600 windows of 3 types", "90%", f"{forecast_coverage(600):.1%}")
    run_networks()
