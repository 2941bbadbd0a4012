"""Every function on every kind of model (types x events), on odd shapes and on real files."""

import multiprocessing
import re
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

import hawkeskit as hk
from benchmarks.cases import every_case
from benchmarks.measure import header, peak_bytes, row, seconds

COLUMNS = [
    *("likelihood", "simulate", "intensity", "integral", "check", "attribute", "forecast"),
    *("track", "save, load", "predict", "anomalies", "impulse", "correlogram"),
    *("fit", "summary", "errors", "links", "band", "outlook", "score"),
]


def _on_model(model, events, folder):
    one = events.sequence_range(0, 1)
    at, horizon = np.linspace(one.start, one.end, 1000), 30 * events.duration / len(events)
    yield "likelihood", lambda: model.log_likelihood(events)
    paths, span = events.n_sequences, min(one.duration, len(events) / abs(model.baseline).sum() * 3)
    yield "simulate", lambda: model.simulate(span, paths=paths, seed=1)
    yield "intensity", lambda: model.intensity(one, at)
    yield "integral", lambda: model.integrated_intensity(one, at)
    yield "check", lambda: model.check(events)
    yield "attribute", lambda: model.attribute(events)
    yield "forecast", lambda: model.forecast(one, horizon, seed=1)
    codes = np.array(one.labels)[one.types]
    yield "track", lambda: hk.Tracker(model).extend(one.times, codes, one.marks)
    yield "save, load", lambda: (model.save(folder / "m.json"), hk.load(folder / "m.json"))
    yield "predict", lambda: model.predict_next(events)
    yield "anomalies", lambda: model.anomalies(events, max(horizon, events.duration / 1000))
    first, delays = model.labels[0], np.linspace(0, horizon, 21)[1:]
    yield "impulse", lambda: model.impulse_response(first, delays)
    yield "correlogram", lambda: hk.correlogram(events, sources=[first])


def _on_fit(fit):
    first, horizon = fit.model.labels[0], 30 * fit.events.duration / len(fit.events)
    sequence = fit.events.sequence_labels[0] if fit.events.n_sequences > 1 else None
    yield "summary", lambda: str(replace(fit).summary())
    if fit.model.rank is None:  # otherwise the errors are 30 fits
        yield "errors", lambda: replace(fit).standard_errors
        yield "links", lambda: replace(fit).links()
        yield "band", lambda: fit.kernel_interval([horizon / 30], first, first)
        yield "outlook", lambda: fit.forecast(horizon, seed=1, sequence=sequence)
    yield "score", lambda: fit.score(fit.events)


def _measure(name, pipe):
    def report(column, work):
        """The least of a few runs, since the first also loads compiled code."""
        times = []
        try:
            while not times or sum(times) < (1 if len(times) == 1 else 0.05):
                began, result = time.perf_counter(), work()
                times.append(time.perf_counter() - began)
        except hk.InputError:
            pipe.send((column, "-", peak_bytes()))
            return None
        short = " (short)" * (getattr(result, "converged", True) is False)
        pipe.send((column, seconds(min(times)) + short, peak_bytes()))
        return result

    warnings.simplefilter("ignore", hk.ConvergenceWarning)
    model, events, options = every_case()[name]()
    with tempfile.TemporaryDirectory() as folder:
        for column, work in _on_model(model, events, Path(folder)) if model else ():
            report(column, work)
        if fit := report("fit", lambda: hk.fit(events, progress=False, **options)):
            rest = () if model else _on_model(fit.model, fit.events, Path(folder))
            for column, work in (*rest, *_on_fit(fit)):
                report(column, work)


def run(limit, only=""):
    header("Case", *COLUMNS, "Peak memory")
    context = multiprocessing.get_context("spawn")
    for name in filter(re.compile(only).search, every_case()):
        ours, theirs = context.Pipe(duplex=False)
        process, cells, peak = context.Process(target=_measure, args=(name, theirs)), {}, 0
        process.start()
        theirs.close()
        try:
            while ours.poll(limit):
                column, cells[column], peak = ours.recv()
            cells[next(c for c in COLUMNS if c not in cells)] = f"over {limit:g} s"
        except EOFError:
            process.join()
            name += " (FAILED)" * bool(process.exitcode)
        process.kill()
        row(name, *(cells.get(column, "") for column in COLUMNS), f"{peak / 1e9:.2f} GB")
