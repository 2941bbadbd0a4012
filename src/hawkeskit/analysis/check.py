"""Goodness of fit by time rescaling, and the likely cause of a misfit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtrc, kolmogorov

from hawkeskit.analysis.drift import Drift, Statistic
from hawkeskit.analysis.intensity import rows
from hawkeskit.arrays import Floats, Ints, chance
from hawkeskit.data.clock import NANOSECONDS
from hawkeskit.data.events import Events
from hawkeskit.data.labels import named, stable_order
from hawkeskit.engines.stream import gap_statistics, stream_of
from hawkeskit.errors import InputError
from hawkeskit.parts.process import Process
from hawkeskit.tables import Page, Table, plain

if TYPE_CHECKING:
    import pandas as pd

_LAGS = 3
_SHORT = 0.05
_EXPLANATIONS = {
    "impossible events": "Some events come where the model's intensity is zero.",
    "coarse clock": "The clock is coarse, or events come in batches: many share a time.",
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


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Check(Page):
    """Whether a model describes events.

    Attributes
    ----------
    residuals, types
        For each scored event, the integral of its type's intensity since that type's last event,
        and its type's code. Under the true model they are independent standard exponentials.
    p_value
        Of all the tests together. It errs high for a model fitted to these same events.
    causes
        The likely causes of a misfit, likeliest first. `verdict` has them in sentences.
    """

    residuals: Floats
    types: Ints
    labels: tuple[Any, ...]
    p_value: float
    passed: bool
    causes: tuple[str, ...]
    verdict: str

    def residuals_of(self, label: Any) -> Floats:
        if label not in self.labels:
            raise InputError(f"There is no type {label!r}.")
        return self.residuals[self.types == self.labels.index(label)]

    def to_frame(self) -> "pd.DataFrame":
        """The tests of each type."""
        return self.tables[0].to_frame()

    def to_dict(self) -> dict[str, Any]:
        fields = {name: plain(getattr(self, name)) for name in ("p_value", "passed", "causes")}
        return fields | {"verdict": self.verdict, "types": self.tables[0].to_dict()}


def _test_type(uniform: Floats) -> tuple[float, float, float, float, float]:
    """Kolmogorov-Smirnov distance and p-value; lag-1 correlation and Ljung-Box p-value; and
    the excess of very short gaps in standard deviations."""
    n = uniform.size
    ordered = np.sort(uniform)
    short = (np.searchsorted(ordered, _SHORT) - n * _SHORT) / np.sqrt(n * _SHORT * (1 - _SHORT))
    ordered -= np.arange(0.5, n) / n
    distance = max(ordered.max(), -ordered.min()) + 0.5 / n
    fit = kolmogorov(distance * (np.sqrt(n) + 0.12 + 0.11 / np.sqrt(n)))
    centred = uniform - uniform.mean()
    if n < 30 or (spread := np.einsum("n,n", centred, centred)) == 0:
        return distance, fit, np.nan, np.nan, short
    lags = np.arange(1, _LAGS + 1)
    r = np.array([np.einsum("n,n", centred[k:], centred[:-k]) for k in lags]) / spread
    return distance, fit, r[0], chdtrc(_LAGS, n * (n + 2) * (r**2 / (n - lags)).sum()), short


def _dispersion(gaps: Floats) -> tuple[float, float]:
    """How much more neighbouring runs of gaps differ than the model allows, as a ratio of
    variances and in standard deviations. A slow drift leaves this near 1."""
    size = max(gaps.size // 256, 4)
    runs = gaps[: gaps.size // size * size].reshape(-1, size).sum(axis=1)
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


def check(process: Process, events: Events, level: float) -> Check:
    level, found = chance("level", level), rows(process, events)
    types, counts = events.types[events.scored()], events.counts
    by_type = found.gaps[stable_order(types, events.n_types)]
    uniform = -np.expm1(-by_type)
    tests = np.full((events.n_types, 5), np.nan)
    for i, end in enumerate(np.cumsum(counts)):
        if counts[i]:
            tests[i] = _test_type(uniform[end - counts[i] : end])
    distance, fit, correlation, serial, short = tests.T
    # Gaps cannot show a type that stays silent, or that stops early.
    idle = np.exp(-np.maximum(found.totals - np.bincount(types, found.gaps, counts.size), 0.0))
    possible = bool(found.rates.all())
    changes: dict[str, Statistic] = {}
    if possible:
        drift = Drift(process, events, found)
        tried = {"daily baseline": drift.over_day(), "drifting baseline": drift.over_window()}
        changes = {name: statistic for name, statistic in tried.items() if statistic}
    others = [statistic.p_value() for statistic in changes.values()]
    each = np.concatenate([fit, serial, idle[found.totals > 10], others])
    each = each[~np.isnan(each)]
    tied = gap_statistics(stream_of(events))[0] / max(events.times.size, 1)
    least = float(each.min(initial=1.0)) if possible else 0.0
    p_value = float(-np.expm1(each.size * np.log1p(-least))) if least < 1 else 1.0
    passed = p_value >= level
    causes: tuple[str, ...] = ()
    if not passed:
        sure = 2.5 + np.sqrt(2 * np.log(events.n_types))
        dispersion, clustering = _dispersion(by_type)
        uneven = {"drifting baseline": drift.dispersion()} if possible else {}
        clustered = clustering > 3 or (tied < 0.01 and (short > sure).any())
        signs = {
            "impossible events": not possible,
            "heaped clock": _is_heaped(events),
            "coarse clock": tied >= 0.01,
            "refractoriness": (short < -sure).any(),
            # Quicker clustering also makes bins uneven, and must not pass for a changing baseline.
            **{
                name: test.p_value(max(dispersion, uneven.get(name, 1.0))) < level / 5
                for name, test in changes.items()
            },
            "second time scale": clustered or (correlation * np.sqrt(counts) > sure).any(),
        }
        if dispersion > 2 and "drifting baseline" in signs:  # then the weaker explanation
            signs["drifting baseline"] = signs.pop("drifting baseline")
        causes = tuple(name for name, seen in signs.items() if seen) or ("wrong rates",)
    worst = (
        np.argsort(np.fmin(fit, serial), kind="stable")
        if counts.size > 20
        else np.arange(counts.size)
    )
    columns = {
        "events": counts,
        "expected": found.totals,
        "ks_distance": distance,
        "ks_p_value": fit,
        "lag_1_correlation": correlation,
        "independence_p_value": serial,
    }
    table = {"type": named(events.labels, worst)} | {n: c[worst] for n, c in columns.items()}
    verdict = _verdict(passed, p_value, causes, len(events))
    return Check(
        f"Check of {len(events):,} events",
        {"result": "passed" if passed else "REJECTED", "p-value": _p(p_value)},
        [Table(table, "Rescaled gaps, which should be independent standard exponentials")],
        [verdict],
        residuals=found.gaps,
        types=types,
        labels=events.labels,
        p_value=p_value,
        passed=passed,
        causes=causes,
        verdict=verdict,
    )


def _p(p_value: float) -> str:
    return f"{p_value:.2g}" if p_value >= 1e-12 else "under 1e-12"


def _verdict(passed: bool, p_value: float, causes: tuple[str, ...], count: int) -> str:
    if passed:
        weak = " With so few events, that says little." if count < 100 else ""
        return f"The events are consistent with the model (p = {_p(p_value)}).{weak}"
    reasons = " ".join(_EXPLANATIONS[cause] for cause in causes)
    return f"The model does not describe these events (p-value {_p(p_value)}). {reasons}"
