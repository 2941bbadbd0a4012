"""Why a model failed its check, in plain words."""

import numpy as np
from scipy.special import xlogy

from hawkeskit.analysis.drift import Drift
from hawkeskit.arrays import Floats
from hawkeskit.data.clock import NANOSECONDS
from hawkeskit.data.events import Events
from hawkeskit.engines.arrays import stream_of
from hawkeskit.loops.stream import interval_statistics
from hawkeskit.parts.baselines.shapes import Periodic, Steps, Trend
from hawkeskit.parts.process import Process

SECOND_SCALE, UNEVEN = "second time scale", "uneven clustering"
DAILY, DRIFTING, CYCLING = "daily baseline", "drifting baseline", "cycling baseline"
HIDDEN, BATCHED = "hidden drive", "batches"
MISPLACED, MISSHAPEN = "wrong map", "wrong distances"
# What each cause is, and its remedy for a model that lacks it.
_CAUSES = {
    "impossible events": ("Some events come where the model's intensity is zero.", ""),
    "coarse clock": ("Many events share a time: a coarse clock, batches or duplicated rows.", ""),
    "heaped clock": ("The clock is heaped: far too many times fall on whole minutes or hours.", ""),
    BATCHED: ("Events come in batches, or rows are duplicated.", ""),
    "refractoriness": (
        "Very short gaps are too rare, as when an event holds back the next.",
        "That takes inhibition, under a link such as relu, at a fast decay.",
    ),
    DAILY: (
        "The baseline follows the time of day more than the model's does.",
        "Add Periodic('1d').",
    ),
    CYCLING: ("The baseline has a cycle that the model lacks.", "Add Periodic."),
    DRIFTING: (
        "The baseline drifts or shifts more than the model's does.",
        "Add Trend or HiddenGain.",
    ),
    HIDDEN: ("Something unseen moves the baseline, or sequences differ.", "Add HiddenGain."),
    SECOND_SCALE: ("Events cluster more than the model says.", "A second time scale is likely."),
    UNEVEN: ("Some clusters are denser or longer than the kernel allows.", ""),
    MISPLACED: ("Some parts of the region have more events than the model expects, or fewer.", ""),
    MISSHAPEN: ("Triggered events lie at other distances than the kernel in space says.", ""),
    "wrong rates": ("The rates or the kernel's shape differ from the model's.", ""),
}
# A tie has no density, so it counts as this many nats.
_TIE_NATS = 3.0
_BINS = 20
# A misfit is small below this share of the model's lead over Poisson, and large above the next.
_SMALL, _LARGE = 0.05, 0.3


def _dispersion(residuals: Floats) -> tuple[float, float]:
    """How much more neighbouring runs of residuals differ than the model allows, as a ratio of
    variances and in standard deviations. A slow drift leaves this near 1."""
    size = max(residuals.size // 256, 4)
    runs = residuals[: residuals.size // size * size].reshape(-1, size).sum(axis=1)
    if runs.size < 10:
        return 1.0, 0.0
    ratio = float(np.mean(np.diff(runs) ** 2) / (2 * size))
    return max(ratio, 1.0), (ratio - 1) * np.sqrt(runs.size / (3 + 6 / size))


def _is_heaped(events: Events) -> bool:
    """Whether whole minutes or hours hold many events, though the clock is finer than that."""
    if events.unit is None:
        return False
    times = events.times[:: events.times.size // 100_000 + 1]
    if events.clock.dated:
        nanoseconds = events.clock.readings(times).astype("datetime64[us]").astype(np.int64) * 1e3
    else:
        nanoseconds = times * NANOSECONDS[events.unit]
    seconds = np.floor(nanoseconds / 1e9 + 1e-4)
    if np.ptp(seconds) < 7200:
        return False
    minutes, hours = (np.count_nonzero(seconds % step == 0) for step in (60, 3600))
    coarser = minutes if minutes > 0.99 * times.size else times.size / 60
    by_minute = 10 + 3 * times.size / 60 < minutes <= 0.99 * times.size
    return bool(by_minute or 10 + 3 * coarser / 60 < hours <= 0.99 * times.size)


def _divergence(residuals: Floats) -> float:
    """In nats: what the residuals' own histogram gains over the standard exponential."""
    places = np.minimum(-np.expm1(-residuals[:: residuals.size // 200_000 + 1]) * _BINS, _BINS - 1)
    counts = np.bincount(places.astype(np.int64), minlength=_BINS)
    nats = xlogy(counts, counts * _BINS / max(places.size, 1)).sum() - (_BINS - 1) / 2
    return float(max(nats, 0.0) * residuals.size / max(places.size, 1))


def _drift_sizes(drift: Drift, dispersion: float, level: float) -> dict[str, float]:
    # Quicker clustering also makes bins uneven, and must not pass for a changing baseline.
    tests = {DAILY: (drift.over_day, dispersion)}
    tests[DRIFTING] = drift.over_window, max(dispersion, drift.dispersion)
    return {
        cause: (test.chi_square - spread * test.freedom) / 2
        for cause, (test, spread) in tests.items()
        if test and test.p_value(spread) < level / 5
    }


def cause_sizes(
    events: Events,
    residuals: Floats,
    short: Floats,
    serial: Floats,
    drift: Drift | None,
    level: float,
) -> dict[str, float]:
    """The causes that there are signs of, each with about the nats that mending it would gain.

    `residuals` are in order of type. `short` and `serial` are each type's excess of very short
    residuals and lag-1 correlation, in standard deviations. There is no `drift` if an event is
    impossible.
    """
    ties = interval_statistics(stream_of(events))[0]
    tied = ties >= 0.01 * events.times.size > 0
    sure = 2.5 + np.sqrt(2 * np.log(events.n_types))
    dispersion, clustering = _dispersion(residuals)
    shape = _divergence(residuals[residuals > 0] if tied else residuals)
    sizes = (
        {"impossible events": np.inf} if drift is None else _drift_sizes(drift, dispersion, level)
    )
    if _is_heaped(events):
        sizes["heaped clock"] = _TIE_NATS * ties + shape
    if tied:
        sizes["coarse clock"] = _TIE_NATS * ties
    if (rare := short < -sure).any():
        sizes["refractoriness"] = float((short[rare] ** 2).sum())
    if clustering > 3 or (serial > sure).any() or (not tied and (short > sure).any()):
        runs = min(256, residuals.size // 4) * (dispersion - 1 - np.log(dispersion)) / 2
        own = np.nansum(np.maximum(serial, 0.0) ** 2 - 0.5) / 2 + shape * (not rare.any())
        sizes[SECOND_SCALE] = float(max(own, runs))
    return sizes or {"wrong rates": shape}


def _already_has(process: Process) -> set[str]:
    """The causes whose remedy is in the model."""
    parts = process.schedule.parts
    found = {
        "refractoriness": not process.linear,
        DAILY: any(isinstance(part, Periodic) for part in parts),
        CYCLING: any(isinstance(part, Periodic) for part in parts),
        DRIFTING: process.gain or any(isinstance(part, Trend | Steps) for part in parts),
        HIDDEN: process.gain,
    }
    return {cause for cause, has in found.items() if has}


def ranked(process: Process, sizes: dict[str, float]) -> dict[str, float]:
    """Largest first."""
    several = not process.shared_scales or len(process.terms) > 1
    names = {SECOND_SCALE: UNEVEN} if several else {}
    order = sorted(sizes, key=lambda cause: -sizes[cause])
    return {names.get(cause, cause): max(sizes[cause], 0.0) for cause in order}


def show_p(p_value: float) -> str:
    return f"{p_value:.2g}" if p_value >= 1e-12 else "under 1e-12"


def misfit_size(misfit: float, lead: float) -> str:
    """In a word, if it is known."""
    if not 0 < misfit < np.inf:
        return ""
    return "small" if misfit < _SMALL * lead else "moderate" if misfit < _LARGE * lead else "large"


def _how_much(misfit: float, lead: float) -> str:
    if not (size := misfit_size(misfit, lead)):
        return ""
    return (
        f"The misfit is {size}: mending the first cause would gain about {misfit:.2g} bits an "
        f"event, beside the {max(lead, 0.0):.2g} that the model gains over Poisson."
    )


def in_words(
    process: Process, p_value: float, sizes: dict[str, float], lead: float, count: int
) -> str:
    """`sizes` and the model's `lead` over Poisson are in bits an event."""
    if not sizes:
        weak = " With so few events, that says little." if count < 100 else ""
        return f"The events are consistent with the model (p = {show_p(p_value)}).{weak}"
    has = _already_has(process)
    sentences = [f"The model does not describe these events (p-value {show_p(p_value)})."]
    for cause in sizes:
        sentences += _CAUSES[cause][: 1 if cause in has else 2]
    return " ".join(filter(None, [*sentences, _how_much(max(sizes.values()), lead)]))
