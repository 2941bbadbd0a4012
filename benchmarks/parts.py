"""Richer models: a decay for each pair, several scales, and power laws."""

import numpy as np

import hawkeskit as hk
from benchmarks import peers
from benchmarks.fit import log_likelihood
from benchmarks.measure import header, row, seconds, timed
from benchmarks.workloads import (
    DECAY,
    dense_model,
    draw,
    etas_model,
    fit_from_arrays,
    power_model,
    scales_model,
)

POWER_PEERS = {
    "intensify, power law": "intensify_power_fit",
    "intensify, its 10-term mixture": "intensify_mixture_fit",
    "hawkesbook": "hawkesbook_power_fit",
}


def warm(work):
    work()
    return timed(work)


def by_pair(limit):
    events = draw(dense_model(10), 1e6)
    ours, fit = warm(fit_from_arrays(events, kernel=hk.Exponential(per="pair")))
    row("a decay per pair, 10 types, 1e6 events", seconds(ours), "", f"{fit.log_likelihood:.2f}")
    arrays = [events.times[events.types == i] for i in range(10)]
    theirs, result = peers.call("intensify_fit", limit, arrays=arrays, end=events.end, decay=DECAY)
    if theirs is None:
        return row("the same by intensify", result, "", "")
    value = log_likelihood(events, *result)
    row("the same by intensify", seconds(theirs), f"{theirs / ours:.1f}x ours", f"{value:.2f}")


def against_one_scale(name, events, plain, **options):
    """`plain` is the events that the one-scale fit is timed on."""
    one, _ = warm(fit_from_arrays(plain))
    ours, fit = warm(fit_from_arrays(events, **options))
    row(
        name,
        seconds(ours),
        f"{ours / one:.1f}x one scale ({seconds(one)})",
        f"{fit.log_likelihood:.2f}",
    )


def power_law(limit):
    events = draw(power_model(), 1e4)
    marked = events.replaced(marks=np.random.default_rng(0).exponential(0.4, len(events)))
    ours, fit = warm(fit_from_arrays(marked, kernel=hk.PowerLaw(), marks="exp"))
    row("ETAS, 1e4 events", seconds(ours), "", f"{fit.log_likelihood:.2f}")
    plain, fit = warm(fit_from_arrays(events, kernel=hk.PowerLaw()))
    row("the same without marks", seconds(plain), "", f"{fit.log_likelihood:.2f}")
    for name, task in POWER_PEERS.items():
        theirs, result = peers.call(task, limit, times=np.array(events.times), end=events.end)
        if theirs is None:
            row(f"that by {name}", result, "", "")
            continue
        if np.ndim(result):
            baseline, height, offset, exponent = result
            kernel = hk.PowerLaw(offset, exponent, events.end)
            model = hk.Hawkes(baseline, height * offset**-exponent / kernel.peak, kernel)
            result = model.log_likelihood(events)
        row(f"that by {name}", seconds(theirs), f"{theirs / ours:.0f}x our ETAS", f"{result:.2f}")


def run(limit):
    header("Fit", "Time", "Ratio", "Log-likelihood")
    by_pair(limit)
    three, plain = hk.Exponential(scales=3), draw(dense_model(10), 1e6)
    against_one_scale(
        "three scales, 10 types, 1e6 events", draw(scales_model(10), 1e6), plain, kernel=three
    )
    against_one_scale("the same where one scale is true", plain, plain, kernel=three)
    quakes, plain = draw(etas_model(), 1e6), draw(dense_model(1), 1e6)
    against_one_scale("ETAS, 1e6 events", quakes, plain, kernel=hk.PowerLaw(), marks="exp")
    power_law(limit)
