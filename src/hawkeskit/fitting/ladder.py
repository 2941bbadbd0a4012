"""Choosing a model: a ladder of them on identical events, of which the best by BIC is kept."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hawkeskit.analysis.scores import score
from hawkeskit.analysis.verdict import show_p
from hawkeskit.data.clock import NANOSECONDS
from hawkeskit.data.events import Events
from hawkeskit.errors import ConvergenceWarning, InputError
from hawkeskit.families.lowrank.objective import Structure
from hawkeskit.fitting.fit import recipe_for
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.result import Fit, fit_by
from hawkeskit.model import Hawkes
from hawkeskit.parts.baselines.shapes import Periodic, Steps, Trend
from hawkeskit.parts.baselines.whole import Baseline, Part
from hawkeskit.parts.kernels.erlang import Exponential, FreeForm
from hawkeskit.parts.kernels.powerlaw import PowerLaw
from hawkeskit.parts.links import Linear, ReLU
from hawkeskit.parts.marks.rules import Marks
from hawkeskit.sources.stored import in_memory
from hawkeskit.tables import Table
from hawkeskit.ties.settle import TieRule, Ties, settle_ties
from hawkeskit.work import job

# A day in days, hours, minutes, seconds and milliseconds, for times whose unit is not known.
_DAYS = (1.0, 24.0, 1440.0, 86_400.0, 86_400_000.0)
_MANY_TYPES = 20
_MOST_SCALES, _FEW_TYPES, _EVENTS_A_PARAMETER = 6, 30, 5


def _name(fit: Fit) -> str:
    model = fit.model
    words = [model.kernel.title if fit.excites else "no excitation"]
    words += [f"rank {model.rank}"] * bool(model.rank)
    words += [model.link.name] * (not model.process.linear)
    words += [f"{model.marks.rule} marks"] if model.marks else []
    return ", ".join([*words, *(part.describe(model.clock) for part in model.baseline_parts)])


class _Ladder:
    def __init__(self, events: Events, ties: Ties) -> None:
        self.events = events
        self.ties = ties
        self._tried: dict[str, Fit | None] = {}

    @property
    def fits(self) -> list[Fit]:
        return [fit for fit in self._tried.values() if fit is not None]

    def fit(self, recipe: Recipe, initial: Hawkes | None = None, **changes: Any) -> Fit | None:
        """None where the parts do not combine, or are too many for these events."""
        recipe = replace(recipe, **changes)
        events = self.events
        key = repr(
            (
                recipe.kernel,
                recipe.link,
                recipe.structure,
                recipe.marks,
                recipe.baseline.parts,
                recipe.branching is None or recipe.branching.any(),
            )
        )
        if key not in self._tried:
            self._tried[key] = None
            try:
                recipe.require_possible(events.n_types)
                recipe.require_ties(self.ties.action)
            except InputError:
                return None
            levels = sum(recipe.baseline.settled(events.clock, events).partitions())
            links = events.n_types * recipe.kernel.n_terms if recipe.structure is None else 0
            # The first model, and its rival with no excitation, are tried however few the events.
            needed = not self.fits or (
                recipe.baseline is self.fits[0].recipe.baseline
                and not recipe.free_links(events.n_types).any()
            )
            if needed or _EVENTS_A_PARAMETER * events.n_types * (levels + links) <= len(events):
                self._tried[key] = fit_by(recipe, events, self.ties, initial)
        return self._tried[key]

    def climb(self, start: Fit, changes: Iterable[dict[str, Any]], patience: int) -> Fit:
        """The best of `start` and of changes to it, up to this many in a row that do not help."""
        best, misses = start, 0
        for change in changes:
            found = self.fit(start.recipe, **change)
            best, misses = (found, 0) if found and found.bic < best.bic else (best, misses + 1)
            if misses == patience:
                break
        return best


def _periods(events: Events) -> list[float]:
    """The calendar's periods that the events show a trace of."""
    periods = list(_DAYS)
    if events.unit is not None:
        periods = [NANOSECONDS[name] / NANOSECONDS[events.unit] for name in "dwy"]
    times = events.times[:: events.times.size // 50_000 + 1] - events.start
    span = events.end - events.start

    def power(frequency: float) -> float:
        """Rayleigh's statistic, which for Poisson events is standard exponential."""
        turns = np.exp(2j * np.pi * frequency * times)
        return float(max(abs((turns**k).sum()) ** 2 for k in (1, 2, 3)) / times.size)

    shown = {
        p: found for p in periods if 1.9 * p <= span < 20_000 * p and (found := power(1 / p)) > 6
    }
    if events.unit is not None:
        return list(shown)
    # Clustering raises the power everywhere, so a mere guess has to stand above its neighbours.
    near = {p: np.median([power(1 / p + k / span) for k in range(1, 6)]) for p in shown}
    return sorted((p for p in shown if shown[p] > 4 * near[p]), key=lambda p: -shown[p])[:2]


def _families(events: Events) -> Iterator[list[list[Part]]]:
    """Groups of rival kinds of part, each in rising sizes. A baseline takes one from each group."""
    lengths, alike = events.ends - events.starts, np.ptp(events.starts) == 0
    trials = events.n_sequences >= 3 and lengths.min() > 0.5 * lengths.max()
    if trials:
        yield [[Periodic("trial", 6 * 2**k) for k in range(6)]]
    for period in _periods(events):
        weekly = events.unit is not None and period * NANOSECONDS[events.unit] == NANOSECONDS["w"]
        smooth: list[Part] = [Periodic(period, bins, True) for bins in (4, 8, 12, 24, 48)]
        yield (
            [[Periodic(period, 7)]]
            if weekly
            else [smooth, [Periodic(period, 24), Periodic(period, 48)]]
        )
    if not (trials and alike):
        yield [[Trend(pieces) for pieces in (1, 3, 8, 20)], [Steps(2**k) for k in range(1, 6)]]


def _best_structure(ladder: _Ladder, recipe: Recipe) -> Fit:
    """One scale. Many types may have too few events for a dense matrix, and enough for factors."""
    events, count = ladder.events, ladder.events.n_types
    if recipe.structure is None and count >= _MANY_TYPES and len(events) < 100 * count**2:
        ranks = [Structure(rank, False, True) for rank in (1, 2, 4, 8, 16) if 4 * rank < count]
        if first := ladder.fit(recipe, structure=ranks[0]):
            best = ladder.climb(first, ({"structure": rank} for rank in ranks[1:]), 1)
            return ladder.climb(best, [{"structure": None}], 1)
    plain = ladder.fit(recipe)
    assert plain is not None
    return plain


def _best_baseline(ladder: _Ladder, start: Fit) -> Fit:
    for rivals in _families(ladder.events):
        found = (
            ladder.climb(start, ({"baseline": start.recipe.baseline + part} for part in sizes), 3)
            for sizes in rivals
        )
        start = min(list(found), key=lambda fit: fit.bic)
    return start


def _more_scales(ladder: _Ladder, fit: Fit) -> Fit:
    """Each scale is added to the fit before, for as long as that helps."""
    while (count := fit.model.kernel.n_terms + 1) <= _MOST_SCALES:
        initial = fit.model if fit.model.rank is None else None
        more = ladder.fit(fit.recipe, initial, kernel=Exponential(scales=count))
        if more is None or more.bic >= fit.bic:
            break
        fit = more
    return fit


def _best_kernel(ladder: _Ladder, start: Fit) -> Fit:
    events, scales = ladder.events, _more_scales(ladder, start)
    others = [PowerLaw(), FreeForm(), Exponential(per="target"), Exponential(per="pair")]
    others = others[: 0 if events.n_types > _FEW_TYPES else 2 if events.n_types == 1 else 4]
    best = ladder.climb(scales, ({"kernel": kernel} for kernel in others), len(others))
    if events.marks is not None and start.recipe.marks is None and np.ptp(events.marks) > 0:
        rules: Any = ("exp", "power") if events.marks.min() > 0 else ("exp",)
        kernels = dict.fromkeys([best.recipe.kernel, scales.recipe.kernel, *others[:1]])
        best = ladder.climb(
            best, ({"marks": Marks(rule), "kernel": k} for k in kernels for rule in rules), 9
        )
    affordable = len(events) * events.n_types <= 500_000 and events.counts.min() >= 100
    if affordable and "refractoriness" in best.check().causes:
        changes = ({"kernel": Exponential(scales=count), "link": ReLU()} for count in (1, 2))
        best = min(best, ladder.climb(scales, changes, 2), key=lambda fit: fit.bic)
    return best


def _held_out(fit: Fit, parts: tuple[Events, Events] | None) -> float:
    if parts is None or not len(parts[0]) or not len(parts[1]) or parts[0].duration <= 0:
        return np.nan
    return score(fit.refit(parts[0], fit.model).model.process, *parts).bits_per_event


def _table(fits: list[Fit], events: Events) -> Table:
    try:
        parts = events.split(0.8)
    except InputError:
        parts = None
    checks = [fit.check() for fit in fits]
    columns: dict[str, Any] = {
        "model": [_name(fit) + " (not converged)" * (not fit.converged) for fit in fits],
        "parameters": np.array([fit.n_parameters for fit in fits]),
        "log_likelihood": np.array([fit.log_likelihood for fit in fits]),
        "bic": np.array([fit.bic for fit in fits]),
        "above_best": np.array([fit.bic - fits[0].bic for fit in fits]),
        "held_out": np.array([_held_out(fit, parts) for fit in fits]),
        "check": ["passed" if c.passed else f"rejected (p {show_p(c.p_value)})" for c in checks],
    }
    title = "Models tried, best BIC first (held_out: bits an event over Poisson on the last fifth)"
    return Table(columns, title, 40)


def choose(
    events: Events,
    *,
    ties: TieRule = "auto",
    tick: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Fit:
    """Fit a ladder of models to the same events, and return the best by BIC.

    Its `ladder` is the table of them all: with and without excitation, changing baselines, more
    time scales, other kernels and, if the events have them, marks.

    The options are those of `fit`, but for `kernel`, `link`, `branching`, `penalty` and
    `initial`. A `baseline` that is given, such as covariates, is in every model.
    """
    if taken := [
        name for name in ("kernel", "link", "branching", "penalty", "initial") if name in options
    ]:
        raise InputError(
            f"choose (--auto) picks the model, so it does not take {taken[0]}. Use fit."
        )
    events = in_memory(events, "Choosing a model")
    recipe = recipe_for(events, **options)
    nothing = np.zeros((1, 1, 1))
    recipe.require_ties(ties)
    with job(threads, progress), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        ladder = _Ladder(*settle_ties(events, ties, tick, recipe.seed)[:2])
        recipe = recipe.after(ladder.ties, events)
        plain = _best_structure(ladder, recipe)
        null: dict[str, Any] = {
            "branching": np.broadcast_to(nothing, (1, events.n_types, events.n_types)),
            "structure": None,
        }
        null |= {"kernel": Exponential(), "link": Linear(), "marks": None, "engine": "numba"}
        ladder.fit(recipe, **null)
        varying = plain if recipe.holds_baseline else _best_baseline(ladder, plain)
        ladder.fit(varying.recipe, **null)
        best = _best_kernel(ladder, varying)
        # Parts that stood in for a slow time scale may no longer be needed.
        parts, given = best.recipe.baseline.parts, len(recipe.baseline.parts)
        for dropped in range(given, len(parts)):
            baseline = Baseline(None, parts[:dropped] + parts[dropped + 1 :])
            simpler = ladder.fit(best.recipe, best.model, baseline=baseline)
            if simpler and simpler.model.process.shared_scales and simpler.model.process.linear:
                _more_scales(ladder, simpler)
        fits = sorted(ladder.fits, key=lambda fit: fit.bic)
        chosen = replace(fits[0], ladder=_table(fits, ladder.events))
    if not chosen.converged:
        warnings.warn("The best model's fit stopped short of its optimum.", ConvergenceWarning, 2)
    return chosen
