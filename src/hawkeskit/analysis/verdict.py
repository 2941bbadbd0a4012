"""Why a model failed its check, in plain words."""

import numpy as np

from hawkeskit.analysis.drift import Drift
from hawkeskit.arrays import Floats
from hawkeskit.data.clock import NANOSECONDS
from hawkeskit.data.events import Events
from hawkeskit.engines.arrays import stream_of
from hawkeskit.loops.stream import interval_statistics

_EXPLANATIONS = {
    "impossible events": "Some events come where the model's intensity is zero.",
    "coarse clock": "Many events share a time: a coarse clock, batches or duplicated rows.",
    "heaped clock": "The clock is heaped: far too many times fall on whole minutes or hours.",
    "refractoriness": (
        "Very short gaps are too rare, as with refractoriness: an event holds back the next. "
        "That takes inhibition (a link such as relu) at a fast decay."
    ),
    "daily baseline": "The baseline follows the time of day, which is mistaken for excitation.",
    "drifting baseline": "The baseline drifts or shifts, which is mistaken for excitation.",
    "second time scale": (
        "Events cluster more than the model says, so there is likely a second time scale."
    ),
    "wrong rates": "The rates or the kernel's shape differ from the model's.",
}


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


def likely_causes(
    events: Events,
    residuals: Floats,
    short: Floats,
    serial: Floats,
    drift: Drift | None,
    level: float,
) -> tuple[str, ...]:
    """`residuals` are in order of type. `short` and `serial` are each type's excess of very short
    residuals and lag-1 correlation, in standard deviations. There is no `drift` if an event is
    impossible."""
    tied = interval_statistics(stream_of(events))[0] >= 0.01 * events.times.size > 0
    sure = 2.5 + np.sqrt(2 * np.log(events.n_types))
    dispersion, clustering = _dispersion(residuals)
    signs = {
        "impossible events": drift is None,
        "heaped clock": _is_heaped(events),
        "coarse clock": tied,
        "refractoriness": (short < -sure).any(),
    }
    drifts = False
    if drift is not None:
        # Quicker clustering also makes bins uneven, and must not pass for a changing baseline.
        day, window = drift.over_day, drift.over_window
        signs["daily baseline"] = day and day.p_value(dispersion) < level / 5
        drifts = bool(window and window.p_value(max(dispersion, drift.dispersion)) < level / 5)
    clustered = clustering > 3 or (serial > sure).any() or (not tied and (short > sure).any())
    slow = [("drifting baseline", drifts), ("second time scale", clustered)]
    signs |= reversed(slow) if dispersion > 2 else slow
    return tuple(name for name, seen in signs.items() if seen) or ("wrong rates",)


def show_p(p_value: float) -> str:
    return f"{p_value:.2g}" if p_value >= 1e-12 else "under 1e-12"


def in_words(passed: bool, p_value: float, causes: tuple[str, ...], count: int) -> str:
    if passed:
        weak = " With so few events, that says little." if count < 100 else ""
        return f"The events are consistent with the model (p = {show_p(p_value)}).{weak}"
    reasons = " ".join(_EXPLANATIONS[cause] for cause in causes)
    return f"The model does not describe these events (p-value {show_p(p_value)}). {reasons}"
