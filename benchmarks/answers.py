"""What follows a fit, beside the fit itself, at 1e6 events."""

from dataclasses import replace

from benchmarks.measure import header, row, seconds, timed
from benchmarks.workloads import dense_model, draw, fit_from_arrays


def measure(n_types):
    events = draw(dense_model(n_types), 1e6)
    whole, fit = timed(fit_from_arrays(events), 4)
    works = {
        "standard errors": lambda: replace(fit).standard_errors,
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


def run(limit):
    header("Work", "Time", "Ratio")
    measure(10)
    measure(100)
