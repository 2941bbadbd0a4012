"""What follows a fit, beside the fit itself, at 1e6 events."""

from dataclasses import replace

from matplotlib.figure import Figure

import hawkeskit as hk
from benchmarks.measure import header, row, seconds, timed
from benchmarks.workloads import dense_model, draw, fit_from_arrays


def measure(n_types):
    events = draw(dense_model(n_types), 1e6)
    whole, fit = timed(fit_from_arrays(events), 4)
    works = {
        "standard errors": lambda: replace(fit).standard_errors,
        "summary, with its rivals": lambda: replace(fit).summary(),
        "check": lambda: fit.model.check(events),
        "attribute": lambda: fit.model.attribute(events),
    }
    for name, work in works.items():
        work()
        time, _ = timed(work)
        row(f"{name}, {n_types} types", seconds(time), f"{time / whole:.2f} of the fit")
    time, ahead = timed(lambda: fit.model.forecast(events, 30, paths=10_000, seed=1))
    plain, same = timed(lambda: fit.model.simulate(30, paths=10_000, seed=1))
    ratio = time / len(ahead.paths) / (plain / len(same))
    row(f"10,000 forecast paths, {n_types} types", seconds(time), f"{ratio:.2f} of simulating them")


def the_rest():
    """What the sweep leaves out."""
    events = draw(dense_model(10), 1e6)
    whole, fit = timed(fit_from_arrays(events))
    model, check, ahead = fit.model, fit.check(), fit.model.forecast(events, 30, seed=1)
    drawn = {
        "counts": [events],
        "intensity": [model, events],
        "baseline": [model, events],
        "branching": [model],
        "network": [fit],
        "kernels": [model],
        "qq": [check],
        "forecast": [ahead],
    }
    works = {
        "holdout": fit.holdout,
        "bootstrap, 20 refits": lambda: fit.bootstrap(20, seed=1),
        "backtest, 20 windows": lambda: model.backtest(events, 30, seed=1),
        "to_networkx": fit.to_networkx,
        "to_frame": events.to_frame,
        "all eight plots": lambda: [
            getattr(hk.plots, name)(*given, ax=Figure().subplots()) for name, given in drawn.items()
        ],
        "make_report": lambda: hk.make_report(fit),
        "choose": lambda: hk.choose(events),
    }
    for name, work in works.items():
        time, _ = timed(work)
        row(f"{name}, 10 types", seconds(time), f"{time / whole:.2f} of the fit")


def run(limit):
    header("Work", "Time", "Ratio")
    measure(10)
    measure(100)
    the_rest()
