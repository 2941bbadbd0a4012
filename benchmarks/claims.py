"""Claims under a wrong model: false ones, true ones, choices, networks and forecasts."""

import multiprocessing
import os
import re
import time
from pathlib import Path

import numpy as np

import hawkeskit as hk
from benchmarks.known import alarms, matthews, named_edges, synapses
from benchmarks.measure import header, row, seconds
from benchmarks.traps import TRAPS, plain_model, trap
from hawkeskit.optimise.significance import q_values

DATA = Path(
    os.environ.get("HAWKESKIT_DATA", Path(__file__).parent.parent.parent / "shared" / "data")
)
# Events and types, with the runs of each trap, and those of them that `choose` sees too.
SIZES = {(2000, 1): (30, 9), (2000, 10): (15, 6), (20_000, 1): (9, 3), (20_000, 10): (6, 3)}
RADIUS = 0.4


def _without_triggering(name, events, n_types, seed):
    fit = hk.fit(trap(name, events, n_types, 0, seed)[0], threads=1)
    return fit.plain_p_value < 0.01, fit.excitation_found or fit.links()["significant"].any()


def _with_triggering(name, events, n_types, seed, chooses):
    """Whether it is found, the share of true links covered, and the error of the chosen model."""
    drawn, branching = trap(name, events, n_types, RADIUS, seed)
    fit = hk.fit(drawn, threads=1)
    table, truth = fit.intervals(), branching.ravel()
    lower, upper = (table[side][table["parameter"] == "branching"] for side in ("lower", "upper"))
    covered = ((lower <= truth) & (truth <= upper))[truth > 0].mean()
    if not chooses:
        return fit.excitation_found, covered, np.nan
    chosen = hk.choose(drawn, threads=1)
    children = np.average(chosen.model.branching.sum(axis=0), weights=chosen.events.counts)
    return fit.excitation_found, covered, abs(children - RADIUS)


def run_traps(pool):
    sizes = [f"{events:,} of {n_types}" for events, n_types in SIZES]
    print("% claimed with no triggering; % found, % covered with it; choose's error\n")
    header("Background", "Plain test's false claims", *sizes)
    for name in TRAPS:
        cells, plain = [], []
        for size, (runs, chosen) in SIZES.items():
            none = np.array(
                pool.starmap(_without_triggering, [(name, *size, s) for s in range(runs)])
            )
            tasks = [(name, *size, seed, seed < chosen) for seed in range(runs)]
            found, covered, error = np.nanmean(pool.starmap(_with_triggering, tasks, 1), axis=0)
            claimed = 100 * none[:, 1].mean()
            cells.append(f"{claimed:.0f}; {100 * found:.0f}, {100 * covered:.0f}; {error:.2f}")
            plain += none[:, 0].tolist()
        row(name, f"{np.mean(plain):.0%}", *cells)


def _power(events, n_types, seed):
    """With the rivals and without: whether excitation is found, and the true links that are."""
    model = plain_model(n_types, seed)
    fit = hk.fit(model.simulate(events, seed=seed), threads=1)
    links = fit.links()
    real = model.branching[links["target"].astype(int), links["source"].astype(int)] > 0
    plain = q_values(links["plain_p_value"], len(links)) <= 0.05
    return (
        fit.excitation_found,
        links["significant"][real].sum(),
        fit.plain_p_value < 0.01,
        plain[real].sum(),
    )


def run_power(pool):
    header("True plain models", "Runs", "Found, of the plain test's", "Links, of the plain test's")
    for size, (runs, _) in SIZES.items():
        totals = np.sum(pool.starmap(_power, [(*size, seed) for seed in range(5 * runs)]), axis=0)
        row(
            "{:,} of {}".format(*size),
            5 * runs,
            *(f"{share:.1%}" for share in totals[:2] / totals[2:]),
        )


def _held(fit, events, horizon):
    """Whether each type's 90% range holds what came, with the fit's uncertainty and without."""
    start = fit.events.end
    came = np.bincount(
        events.types[(events.times > start) & (events.times <= start + horizon)],
        minlength=events.n_types,
    )
    options = {"paths": 400, "seed": 1}
    known = fit.model.process.surely_stable
    forecasts = [fit.forecast(horizon, **options)]
    forecasts += [fit.model.forecast(fit.events, horizon, **options)] if known else []
    ranges = (ahead.quantiles([0.05, 0.95]) for ahead in forecasts)
    return [*(np.mean((lower <= came) & (came <= upper)) for lower, upper in ranges), np.nan][:2]


def _short(n_types, horizon, seed):
    model = plain_model(n_types, 3 * seed)
    events = model.simulate(100 + horizon, seed=seed)
    return _held(hk.fit(events.until(100), threads=1), events, horizon)


def _backtest(method, events, start, horizon):
    return _held(method(events.until(start), threads=1), events, horizon)


def _series():
    quakes = {"time": 5, "mark": 4, "where": '"4" >= 2.5', "unit": "d", "start": 0.01, "end": 18.68}
    book = {"time": "Time", "type": ["Type", "Direction"]}
    return {
        "LOBSTER": (hk.fit, hk.read_events(DATA / "lobster_amzn_2012-06-21.csv", **book)),
        "Mt.Gox": (hk.fit, hk.read_events(DATA / "mtgox_192000_292000_times.csv")),
        "NIWA": (hk.fit, hk.read_events(DATA / "retweets_niwa.csv", unit="min")),
        "Miyagi, ETAS": (hk.fit_etas, hk.read_events(DATA / "miyagi2003_work.etas", **quakes)),
    }


def _share(held):
    return "" if np.isnan(held).all() else f"{np.nanmean(held):.0%}"


def run_forecasts(pool):
    header("90% ranges", "Forecasts", "Held by `fit.forecast`", "By `model.forecast`, if stable")
    cases = {
        f"true model, {n_types} type(s), fitted on 100 events, for {horizon} more": (
            _short,
            [(n_types, horizon, seed) for seed in range(300)],
        )
        for n_types, horizon in ((1, 20), (1, 100), (3, 100))
    }
    for name, (method, events) in _series().items() if DATA.is_dir() else ():
        step = (events.end - events.start) / 25
        cases[name] = (
            _backtest,
            [(method, events, events.start + k * step, step) for k in range(5, 25)],
        )
    for name, (work, tasks) in cases.items():
        row(
            name,
            len(tasks),
            *(_share(column) for column in np.transpose(pool.starmap(work, tasks, 1))),
        )


def run_networks(_):
    header("Known network", "Method", "Edges", "F1", "Matthews", "Time")
    for read in (synapses, alarms) if DATA.is_dir() else ():
        events, truth = read(DATA)
        hk.fit(events).links()  # loads the compiled code
        for method in (hk.fit, hk.choose):
            began = time.perf_counter()
            found = named_edges(method(events).links())
            took = seconds(time.perf_counter() - began)
            f1 = 2 * len(found & truth) / (len(found) + len(truth))
            row(
                read.__name__,
                method.__name__,
                len(found),
                f"{f1:.3f}",
                f"{matthews(found, truth, events.n_types):.3f}",
                took,
            )


def run(limit, only=""):
    with multiprocessing.get_context("spawn").Pool() as pool:
        for part in (run_networks, run_power, run_forecasts, run_traps):
            if re.search(only, part.__name__):
                part(pool)
                print()
