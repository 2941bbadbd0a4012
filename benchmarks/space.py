"""Times and places: speed, beside one compiled pass over all pairs, and calibration."""

import math
import re
import warnings

import numba
import numpy as np
import polars as pl
from scipy.ndimage import gaussian_filter

import hawkeskit as hk
from benchmarks.measure import alone, header, row, seconds, timed
from benchmarks.workloads import DATA
from hawkeskit.families.spatial.pairing import Pairing
from hawkeskit.loops.compiling.bits import log_of
from hawkeskit.loops.compiling.jit import fade
from hawkeskit.work import job

BOX, END = (0, 0, 100, 100), 2000
JAPAN = [
    (134.0, 31.9), (137.9, 33.0), (143.1, 33.2), (144.9, 35.2), (147.8, 41.3), (137.8, 44.2),
    (137.4, 40.2), (135.1, 38.0), (130.6, 35.4),
]  # fmt: skip
_TRUTH = {"offset": 0.01, "exponent": 1.2, "mark_exponent": 1.5, "width": 0.3, "width_growth": 1.0}
_TRUTH |= {"space_exponent": 1.7, "branching": 0.6, "baseline": 0.7, "b": 1.0}


def patchy(seed=0):
    """A lognormal map, whose rates differ a hundredfold within a few cells."""
    rng = np.random.default_rng(seed)
    field = sum(gaussian_filter(rng.normal(size=(100, 100)), size) * size for size in (1.5, 5))
    return hk.Grid(np.exp(1.5 * field / field.std()))


def etas(background, baseline=0.7, branching=0.6):
    marks = hk.Marks("exp", 1.5, hk.GutenbergRichter(1, 2, 6.5, 0))
    space = hk.SpatialPowerLaw(0.3, 1.7, growth=1, reference=2)
    kernel = hk.PowerLaw(0.01, 1.2, END)
    options = {"marks": marks, "space": space, "region": BOX, "background": background}
    return hk.SpatialHawkes(baseline, branching, kernel, **options)


def near_repeats(background, baseline, branching):
    options = {"space": hk.SpatialGaussian(0.7), "region": BOX, "background": background}
    return hk.SpatialHawkes(baseline, branching, hk.Exponential(0.2), **options)


def san_jacinto():
    """The training and the test events, with magnitudes rounded as they were published."""
    rounded = (pl.col("magnitude") * 10 + 0.5 + 1e-9).floor() / 10
    table = pl.read_csv(DATA / "san_jacinto_qtm.csv").with_columns(rounded)
    columns = {"mark": "magnitude", "lonlat": "longitude,latitude", "unit": "d"}
    window = {"start": "2009-01-01", "end": "2018-01-01", "region": (-117, 33, -116, 34)}
    return hk.read_events(table, "time", **columns, **window).split("2016-01-01")


def japan():
    columns = {"mark": "mag", "lonlat": "long,lat", "unit": "d", "region": JAPAN}
    path = DATA / "japan_jma_1926_2007.csv"
    return hk.read_events(path, "date,time", start="1953-05-26", **columns).split("1990-01-08")[0]


@numba.njit(parallel=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def all_pairs(times, x, y, marks, c, p, a, d, gamma, q):
    """Each event's excitation and its gradient, with the vectorised logs that hawkeskit has."""
    weights, precisions = np.exp((a - gamma) * marks) / d, np.exp(-gamma * marks) / d
    out, count = np.empty((times.size, 7)), times.size
    for k in numba.prange(count):
        i = k // 2 if k % 2 else count - 1 - k // 2  # so that the threads have equal work
        total = by_c = by_p = by_a = by_d = by_gamma = by_q = 0.0
        for j in range(i):
            late = 1 + (times[i] - times[j]) / c
            far = 1 + ((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2) * precisions[j]
            log_late, log_far = log_of(late), log_of(far)
            term = weights[j] * fade(p * log_late + q * log_far)
            wider = term * (q - 1 - q / far)
            total += term
            by_c += term / late
            by_p += term * log_late
            by_a += term * marks[j]
            by_d += wider
            by_gamma += wider * marks[j]
            by_q += term * log_far
        out[i] = total, by_c, by_p, by_a, by_d, by_gamma, by_q
    return out


def _simulated(count):
    return etas(patchy(), count / 4700).simulate(END, seed=1)


CASES = {
    "San Jacinto": lambda: san_jacinto()[0],
    "Japan": japan,
    "1e5 simulated": lambda: _simulated(1.01e5),
    "1e6 simulated": lambda: _simulated(1e6),
}


def _fit(name):
    events = CASES[name]()
    hk.fit_etas(etas(patchy()).simulate(END, seed=1))
    time, fit = timed(lambda: hk.fit_etas(events, progress=False))
    return time, events.times.size, fit.log_likelihood, fit.converged


def _pass_time(events):
    columns = [np.array(own) for own in (events.times, *events.places.T, events.marks - 2)]
    values = 0.01, 1.2, 1.5, 0.09, 1.0, 1.7
    all_pairs(*(own[:10] for own in columns), *values)
    return timed(lambda: all_pairs(*columns, *values))[0]


def speed(only):
    header("Whole default fit", "Events", "Time", "Memory", "All-pairs passes", "Log-likelihood")
    for name in filter(re.compile(only).search, CASES):
        (time, count, value, converged), peak = alone(_fit, name)
        passes = f"{time / _pass_time(CASES[name]()):.2g}" if count < 2e5 else ""
        note = "" if converged else ", not converged"
        row(
            name,
            f"{count:,.0f}",
            seconds(time),
            f"{peak / 1e9:.2f} GB",
            passes,
            f"{value:.2f}{note}",
        )


def forecasts():
    train, test = san_jacinto()
    fit, week = hk.fit_etas(train), {"horizon": "7d", "paths": 10_000, "seed": 1}
    header("San Jacinto", "Result")
    row(
        "10,000 catalogues of a week, from the model",
        seconds(timed(lambda: fit.model.forecast(train, **week))[0]),
    )
    for name in ("the first time, with its errors and check", "again"):
        row(f"from the fit, {name}", seconds(timed(lambda: fit.forecast(**week), 1e-9)[0]))
    score = fit.score(test)
    row(
        "nats an event on the test years",
        f"{score.time + score.place:.4f} ({score.time:.4f} in time)",
    )


def trees():
    """Beside all pairs: the log-likelihood, and Newton's step from the estimate."""
    header("Trees", "Error in nats an event", "Largest step, in standard errors")
    for count in (4e4, 1e5):
        events = _simulated(count)
        fit = hk.fit_etas(events, background=patchy())
        found = fit.information
        with job():
            exact = found.objective.over(Pairing(found.pairing.targets, found.pairing.types))
            local = exact.first_order(found.theta, found.shape_params, found.learn)
        covariance = found.deviations.T @ found.deviations
        step = covariance @ np.append(local.gradient, local.slope) / np.sqrt(np.diag(covariance))
        miss = (fit.log_likelihood - local.value.sum()) / len(events)
        row(f"{len(events):,} events", f"{miss:.1e}", f"{np.abs(step).max():.3f}")


def coverage(runs):
    header("95% intervals cover", *_TRUTH, "K", "all")
    cases = {"a given map": (patchy(), patchy()), "uniform, smoothed": ("uniform", None)}
    for name, (truth, given) in (cases | {"patchy, smoothed": (patchy(), None)}).items():
        model = etas(truth)
        k = 0.6 * model.kernel.peak * 0.01**1.2 * math.exp(1.5 * (2 - model.marks.reference[0]))
        law, covered = hk.GutenbergRichter(least=2, largest=6.5), []
        for seed in range(runs):
            table = hk.fit_etas(
                model.simulate(END, seed=seed), magnitudes=law, background=given
            ).intervals()
            at = [table["parameter"].tolist().index(own) for own in (*_TRUTH, "K")]
            values = np.array([*_TRUTH.values(), k])
            covered.append((table["lower"][at] <= values) & (values <= table["upper"][at]))
        shares = (f"{share:.0%}" for share in np.mean(covered, axis=0))
        row(f"{name}, {runs} runs", *shares, f"{np.mean(covered):.1%}")


def claims(runs):
    header("Events", "Triggering found", "Mean share triggered", "Check rejects")
    day = hk.Periodic(10.0, rates=[[3, 0.3, 0.3, 1.2]])
    for name, baseline, branching in [
        ("Poisson on a patchy map", 1.2, 0),
        ("the same, with a cycle", day, 0),
        ("3% triggered", 1.2, 0.03),
        ("20% triggered", 1.2, 0.2),
    ]:
        fits = [
            hk.fit(near_repeats(patchy(seed), baseline, branching).simulate(END, seed=seed))
            for seed in range(runs)
        ]
        found = np.mean(
            [(f.excitation_found, f.triggered_share, not f.check().passed) for f in fits], axis=0
        )
        row(f"{name}, {runs} runs", *(f"{share:.1%}" for share in found))


def links(runs):
    header("Four types, from 30 to 2,000 events each", "False links", "True links found")
    branching = np.diag([0.3, 0.2, 0.0, 0.0]) + np.diag([0.15, 0.0, 0.0], -1)
    absent, significant = branching == 0, []
    for seed in range(runs):
        model = near_repeats(patchy(seed), [0.7, 0.2, 0.1, 0.015], branching)
        table = hk.fit(model.simulate(END, seed=seed)).links()
        found = np.zeros(branching.shape, bool)
        found[table["target"].astype(int), table["source"].astype(int)] = table["significant"]
        significant.append(found)
    false = np.mean([own[absent].sum() / max(own.sum(), 1) for own in significant])
    row(
        f"{runs} runs",
        f"{false:.1%} of those named",
        f"{np.mean([own[~absent] for own in significant]):.0%}",
    )


def run(limit, only=""):
    warnings.simplefilter("ignore", hk.ConvergenceWarning)
    tables = {"forecasts": forecasts, "trees": trees, "coverage": lambda: coverage(100)}
    tables |= {"claims": lambda: claims(40), "links": lambda: links(80)}
    if any(map(re.compile(only).search, CASES)):
        speed(only)
    for name in filter(re.compile(only).search, tables):
        print()
        tables[name]()
