"""How often the 95% bands of smooth kernels hold the truth, and `choose` on real data."""

import time

import numpy as np
import pandas as pd
from scipy import stats

import hawkeskit as hk
from benchmarks.measure import header, row, seconds
from benchmarks.workloads import DATA

RUNS = 20
LAWS = {
    "exponential": stats.expon(scale=0.3),
    "a peak after a delay": stats.lognorm(0.4, scale=0.05),
    "a broad hump": stats.gamma(2, scale=0.1),
    "a power law": stats.lomax(0.8, scale=1e-3),
}


def linear_events(law, end, rng):
    """Of one type, with branching 0.5."""
    times = [rng.uniform(0, end, rng.poisson(end / 2))]
    while times[-1].size:
        parents = np.repeat(times[-1], rng.poisson(0.5, times[-1].size))
        times.append(parents + law.rvs(parents.size, random_state=rng))
    times = np.concatenate(times)
    return hk.Events(times[times < end], start=0, end=end)


def held(fit, delays, truth, *pair):
    band = fit.kernel_interval(delays, *pair)
    return np.mean((band["lower"] <= truth) & (truth <= band["upper"]))


def bands():
    header("Kernel", "Events", "Delays covered")
    rng = np.random.default_rng(0)
    for name, law in LAWS.items():
        delays = law.ppf(np.linspace(0.02, 0.98, 25))
        for end in (3000, 50_000):
            fits = (hk.fit(linear_events(law, end, rng), kernel=hk.Smooth()) for _ in range(RUNS))
            share = np.mean([held(fit, delays, law.pdf(delays) / 2) for fit in fits])
            row(name, f"{end:,}", f"{share:.1%}")
    terms = np.zeros((6, 2, 2))
    terms[:2, 0, 0], terms[3:, 1, 0], terms[2, 0, 1] = -0.15, 0.06, -0.1
    model = hk.Hawkes([0, 0], terms, hk.FreeForm(6, 10.0), link=hk.Exp(1.0))
    delays, shares = np.linspace(0.02, 1, 25), []
    for _ in range(RUNS):
        fit = hk.fit(model.simulate(10_000, seed=rng), kernel=hk.Smooth(), link=model.link)
        pairs = (0, 0), (1, 0), (0, 1)
        shares += [held(fit, delays, model.kernel_at(delays, *pair), *pair) for pair in pairs]
    row("three signed ones under the exp link", f"{len(fit.events):,}", f"{np.mean(shares):.1%}")


def taxi(part):
    """Each sequence's first event is history, and its window ends at its last."""
    table = pd.read_csv(DATA / f"taxi_{part}.csv")
    times = table.groupby("sequence").time
    window = {"start": times.min().to_numpy() + 1e-12, "end": times.max().to_numpy()}
    return hk.Events(table.time, table.type, sequence=table.sequence, labels=range(10), **window)


def chosen(name, train, test):
    began = time.perf_counter()
    fit = hk.choose(train)
    took, score = seconds(time.perf_counter() - began), fit.score(test)
    nats, right = score.log_likelihood / len(test), fit.model.predict_next(test).accuracy
    model = fit.ladder["model"][0]
    row(name, model, took, f"{nats:.3f}", f"{score.bits_per_event:.3f}", f"{right:.1%}")


def real_data():
    header("Data", "`choose` gives", "Time", "Nats an event", "Bits over Poisson", "Types right")
    chosen("Taxi", taxi("train"), taxi("test"))
    path = DATA / "lobster_amzn_2012-06-21.csv"
    book = hk.read_events(path, time="Time", type=["Type", "Direction"], unit="s")
    chosen("LOBSTER, 10 types", *book.split(0.8))
    path = DATA / "cockroach_e070528citronellal.csv"
    trials = hk.read_events(path, type="neuron", sequence="trial", start=0, end=13, unit="s")
    train, test = trials.split(0.8)
    chosen("cockroach trials", train, test)
    options = {"baseline": hk.Periodic("trial", 52), "kernel": hk.Exponential([40, 170])}
    bits = hk.fit(train, link="relu", **options).score(test).bits_per_event
    row("the same, tuned by hand", "2 scales, relu, 52 bins", "", "", f"{bits:.3f}", "")


def run(limit):
    bands()
    print()
    real_data()
