"""Goodness of fit by time rescaling, and the likely cause of a misfit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, kolmogorov

from hawkeskit.analysis.drift import Drift
from hawkeskit.analysis.intensity import rows
from hawkeskit.analysis.verdict import in_words, likely_causes, show_p
from hawkeskit.arrays import Array, Floats, Ints, chance
from hawkeskit.data.events import Events
from hawkeskit.data.labels import stable_order
from hawkeskit.errors import InputError
from hawkeskit.parts.process import Process
from hawkeskit.tables import Page, plain, type_table

_LAGS = 3
_SHORT = 0.05
# Types that expect fewer events are tested together, since their own tests err in the tails.
# Choosing them by their counts would pick those whose gaps happen to be long.
_ENOUGH = 100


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


def _test_together(gaps: Floats, counts: Ints, unused: Floats, chosen: Array) -> list[float]:
    """The p-values of the chosen types' gaps laid end to end, each taking on the unused time of
    those before it. Left alone, a rare type's gaps are short: the long ones do not fit."""
    joined, filled = gaps[np.repeat(chosen, counts)], counts[chosen] > 0
    if joined.size < 10:
        return []
    before = (np.cumsum(unused[chosen]) - unused[chosen])[filled]
    joined[(np.cumsum(counts[chosen]) - counts[chosen])[filled]] += np.diff(before, prepend=0.0)
    _, fit, _, serial, _ = _test_type(-np.expm1(-joined))
    return [fit, serial]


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
    unused = np.maximum(found.totals - np.bincount(types, found.gaps, counts.size), 0.0)
    idle, alone = np.exp(-unused), found.totals >= _ENOUGH
    drift = Drift(process, events, found) if found.rates.all() else None
    others = (
        [test.p_value() for test in (drift.over_day, drift.over_window) if test] if drift else [0.0]
    )
    pooled = _test_together(by_type, counts, unused, ~alone)
    each = np.concatenate([fit[alone], serial[alone], idle[found.totals > 10], others, pooled])
    each = each[~np.isnan(each)]
    least = float(each.min(initial=1.0))
    p_value = float(-np.expm1(each.size * np.log1p(-least))) if least < 1 else 1.0
    passed, signs = p_value >= level, (short, correlation * np.sqrt(counts))
    causes = () if passed else likely_causes(events, by_type, *signs, drift, level)
    columns = {
        "events": counts,
        "expected": found.totals,
        "ks_distance": distance,
        "ks_p_value": fit,
        "lag_1_correlation": correlation,
        "independence_p_value": serial,
    }
    title = "Rescaled gaps, which should be independent standard exponentials"
    verdict = in_words(passed, p_value, causes, len(events))
    return Check(
        f"Check of {len(events):,} events",
        {"result": "passed" if passed else "REJECTED", "p-value": show_p(p_value)},
        [type_table(events.labels, columns, title, -np.fmin(fit, serial))],
        [verdict],
        residuals=found.gaps,
        types=types,
        labels=events.labels,
        p_value=p_value,
        passed=passed,
        causes=causes,
        verdict=verdict,
    )
