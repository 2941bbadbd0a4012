"""Goodness of fit by time rescaling, and the likely cause of a misfit."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, kolmogorov, xlogy

from hawkeskit.analysis.drift import Drift, drift_of
from hawkeskit.analysis.intensity import Rows, rows
from hawkeskit.analysis.verdict import cause_sizes, in_words, ranked, show_p
from hawkeskit.arrays import Array, Floats, Ints, chance
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.loops.linear.rows import in_order_of_type
from hawkeskit.loops.uniforms import as_uniform, distance_from_uniform, lagged
from hawkeskit.parts.process import Process
from hawkeskit.tables import Page, plain, type_table
from hawkeskit.work import in_order

LAGS = 3
SHORT = 0.05
# Types that expect fewer events are tested together, since their own tests err in the tails.
# Choosing them by their counts would pick those whose residuals happen to be long.
_ENOUGH = 100


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Check(Page):
    """Whether a model describes events.

    Attributes
    ----------
    residuals, types
        For each scored event, the integral of its type's intensity since that type's last event,
        and its type's code. Under the true model they are independent standard exponentials.
        Both are empty for events that were streamed.
    binned
        For those, each type's counts of 1 - exp(-residual) in equal bins from 0 to 1.
    p_value
        Of all the tests together. It errs high for a model fitted to these same events.
    causes
        The likely causes of a misfit, largest first. `verdict` has them in sentences.
    sizes, lead
        In bits an event: about what mending each cause would gain, and what the model gains over
        Poisson.
    """

    residuals: Floats
    types: Ints
    labels: tuple[Any, ...]
    p_value: float
    passed: bool
    causes: tuple[str, ...]
    sizes: tuple[float, ...]
    lead: float
    verdict: str
    binned: Ints | None = None

    def with_causes(self, process: Process, p_value: float, sizes: dict[str, float]) -> Check:
        """Rejected, with these in place of its own. They are in bits an event."""
        sizes = ranked(process, sizes)
        verdict = in_words(process, p_value, sizes, self.lead, 0)
        return replace(
            self,
            facts={"result": "REJECTED", "p-value": show_p(p_value)},
            notes=[verdict],
            p_value=p_value,
            passed=False,
            causes=tuple(sizes),
            sizes=tuple(sizes.values()),
            verdict=verdict,
        )

    def residuals_of(self, label: Any) -> Floats:
        if label not in self.labels:
            raise InputError(f"There is no type {label!r}.")
        return self.residuals[self.types == self.labels.index(label)]

    def to_dict(self) -> dict[str, Any]:
        fields = {
            name: plain(getattr(self, name))
            for name in ("p_value", "passed", "causes", "sizes", "lead")
        }
        return fields | {"verdict": self.verdict, "types": self.tables[0].to_dict()}


def type_tests(n: int, distance: float, short: float, products: Floats) -> tuple[float, ...]:
    """Kolmogorov-Smirnov distance and p-value; lag-1 correlation and Ljung-Box p-value; and
    the excess of very short residuals in standard deviations.

    `short` is their share, and `products` those of the centred uniforms at each lag from 0.
    """
    fit = kolmogorov(distance * (np.sqrt(n) + 0.12 + 0.11 / np.sqrt(n)))
    excess = (short - SHORT) * np.sqrt(n / (SHORT * (1 - SHORT)))
    if n < 30 or products[0] <= 0:
        return distance, fit, np.nan, np.nan, excess
    r = products[1:] / products[0]
    lags = np.arange(1, LAGS + 1)
    return distance, fit, r[0], chdtrc(LAGS, float(n) * (n + 2) * (r**2 / (n - lags)).sum()), excess


def _test_type(residuals: Floats) -> tuple[float, ...]:
    uniform = as_uniform(residuals)
    short = np.count_nonzero(uniform < SHORT) / uniform.size
    return type_tests(uniform.size, distance_from_uniform(uniform), short, lagged(uniform, LAGS))


def _test_together(residuals: Floats, counts: Ints, unused: Floats, chosen: Array) -> list[float]:
    """The p-values of the chosen types' residuals laid end to end, each taking on the unused time
    of those before it. Left alone, a rare type's residuals are short: the long ones do not fit."""
    joined, filled = residuals[np.repeat(chosen, counts)], counts[chosen] > 0
    if joined.size < 10:
        return []
    before = (np.cumsum(unused[chosen]) - unused[chosen])[filled]
    joined[(np.cumsum(counts[chosen]) - counts[chosen])[filled]] += np.diff(before, prepend=0.0)
    _, fit, _, serial, _ = _test_type(joined)
    return [fit, serial]


class Evidence(NamedTuple):
    """`tests` has `type_tests` for each type, and `together` tests chosen types as one. `unused`
    is the integral since each type's last event. `by_type` is residuals in order of type.
    `lead` is over Poisson, in bits an event."""

    tests: Floats
    totals: Floats
    unused: Floats
    together: Callable[[Array], list[float]]
    drift: Drift | None
    by_type: Floats
    residuals: Floats
    types: Ints
    lead: float


def _lead(events: Events, rates: Floats, totals: Floats) -> float:
    counts, some = events.counts, rates[:: rates.size // 200_000 + 1]
    if not (some.size and some.all() and events.duration):
        return 0.0
    poisson = (
        xlogy(counts, counts / events.duration).sum() - rates.size + totals.sum()
    ) / rates.size
    return float((np.log(some).mean() - poisson) / np.log(2))


def examine(process: Process, events: Events) -> Evidence:
    found = rows(process, events)
    works: list[Callable[[], Any]] = [
        lambda: drift_of(process, events, found) if found.rates.all() else None,
        lambda: evidence_in(found, events, None),
    ]
    drift, evidence = in_order(operator.call, works, 30.0 * len(events))
    return evidence._replace(drift=drift)


def evidence_in(found: Rows, events: Events, drift: Drift | None) -> Evidence:
    types, counts = events.types[events.scored()], events.counts
    several = events.n_types > 1
    by_type = in_order_of_type(types, found.residuals, counts) if several else found.residuals
    ends, filled = np.cumsum(counts), np.flatnonzero(counts)
    tests, used = np.full((events.n_types, 5), np.nan), np.zeros(events.n_types)
    for i in filled:
        own = by_type[ends[i] - counts[i] : ends[i]]
        tests[i], used[i] = _test_type(own), own.sum()
    unused = np.maximum(found.totals - used, 0.0)
    together = partial(_test_together, by_type, counts, unused)
    lead = _lead(events, found.rates, found.totals)
    return Evidence(
        tests, found.totals, unused, together, drift, by_type, found.residuals, types, lead
    )


def conclude(
    process: Process, found: Evidence, counts: Ints, events: Events, level: float
) -> Check:
    """`events` are those that the evidence's `by_type` comes from."""
    level = chance("level", level)
    drift = found.drift
    distance, fit, correlation, serial, short = found.tests.T
    # Residuals cannot show a type that stays silent, or that stops early.
    # Long residuals also take longest, so the window is likely to end in the longest of them all.
    idle = np.minimum((counts + 1) * np.exp(-found.unused), 1.0)
    alone, size = found.totals >= _ENOUGH, int(counts.sum())
    others = (
        [test.p_value() for test in (drift.over_day, drift.over_window) if test] if drift else [0.0]
    )
    pooled = found.together(~alone)
    each = np.concatenate([fit[alone], serial[alone], idle[found.totals > 10], others, pooled])
    each = each[~np.isnan(each)]
    least = float(each.min(initial=1.0))
    p_value = float(-np.expm1(each.size * np.log1p(-least))) if least < 1 else 1.0
    columns = {
        "events": counts,
        "expected": found.totals,
        "ks_distance": distance,
        "ks_p_value": fit,
        "lag_1_correlation": correlation,
        "independence_p_value": serial,
    }
    title = "Rescaled gaps, which should be independent standard exponentials"
    verdict = in_words(process, p_value, {}, found.lead, size)
    check = Check(
        f"Check of {size:,} events",
        {"result": "passed", "p-value": show_p(p_value)},
        [type_table(events.labels, columns, title, -np.fmin(fit, serial))],
        [verdict],
        residuals=found.residuals,
        types=found.types,
        labels=events.labels,
        p_value=p_value,
        passed=True,
        causes=(),
        sizes=(),
        lead=found.lead,
        verdict=verdict,
    )
    if p_value >= level:
        return check
    signs = (short, correlation * np.sqrt(counts))
    nats = cause_sizes(events, found.by_type, *signs, drift, level)
    each_event = max(size, 1) * np.log(2)
    return check.with_causes(process, p_value, {name: nats[name] / each_event for name in nats})
