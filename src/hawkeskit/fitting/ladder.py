"""Models that were tried on identical events, and their table."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from hawkeskit.analysis.scores import score
from hawkeskit.analysis.verdict import show_p
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.fitting.estimate import Stamps
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.result import Fit
from hawkeskit.model import Hawkes
from hawkeskit.tables import Table
from hawkeskit.ties.settle import Ties
from hawkeskit.work import announce, in_order, quietly

_EVENTS_A_PARAMETER = 5
# A model is not tried if BIC asks it to gain more than this multiple of all that the best one has,
# and these nats. Decays of their own only refine a fit, and are given a sixth of the hope.
_HOPE, _ANY_PRICE = 2.0, 300.0
# Larger fits use every thread themselves.
_LARGE = 200_000
# Fits that only compete are made to this share of what the first model gains over Poisson.
_ROUGH = 1e-4


def _name(fit: Fit) -> str:
    model, free = fit.model, fit.recipe.free_links(fit.model.n_types)
    words = [model.kernel.title if fit.excites else "no excitation"]
    words += [f"rank {model.rank}"] * bool(model.rank)
    if fit.excites and fit.recipe.branching is not None and not free.all():
        own = np.array_equal(free, np.eye(model.n_types))
        words.append("self-excitation only" if own else f"{free.sum():,} of {free.size:,} links")
    words += [model.link.name] * (not model.process.linear)
    words += [f"{model.marks.rule} marks"] if model.marks else []
    return ", ".join([*words, *(part.describe(model.clock) for part in model.baseline_parts)])


def _key(recipe: Recipe) -> str:
    known = recipe.branching
    # A model with no excitation may have too many pairs to list.
    free = known is None or (known.any() and hash(np.isnan(known).tobytes()))
    parts = recipe.kernel, recipe.link, recipe.structure, recipe.marks, recipe.baseline.every_part
    return repr((*parts, free))


class Ladder:
    def __init__(self, events: Events, ties: Ties, stamps: Stamps | None) -> None:
        self.events = events
        self.ties = ties
        self.stamps = stamps
        self.slack = 0.0
        self._tried: dict[str, Fit | None] = {}

    @property
    def fits(self) -> list[Fit]:
        return [fit for fit in self._tried.values() if fit is not None]

    def _affords(self, recipe: Recipe) -> bool:
        """The first model, and its rival with no excitation, are tried however few the events."""
        events, count = self.events, self.events.n_types
        edges = 0 if recipe.structure else int(np.count_nonzero(recipe.free_links(count)))
        if not self.fits or (recipe.baseline is self.fits[0].recipe.baseline and not edges):
            return True
        levels = sum(recipe.baseline.settled(events.clock, events).partitions())
        size = count * levels + edges * (recipe.kernel.n_terms + (recipe.kernel.per == "pair"))
        if _EVENTS_A_PARAMETER * size > len(events):
            return False
        best = min(self.fits, key=lambda fit: fit.bic)
        price = (size - best.n_parameters) * np.log(len(events)) / 2
        lead = best.log_likelihood - best.problem().source.poisson_value()
        return bool(price < _HOPE * (1 / 6 if recipe.kernel.per else 1) * lead + _ANY_PRICE)

    def fit(
        self, recipe: Recipe, initial: Hawkes | None = None, needed: bool = False, **changes: Any
    ) -> Fit | None:
        """None where the parts do not combine, or are too many for the events and not `needed`."""
        recipe = replace(recipe, slack=self.slack, **changes)
        if (key := _key(recipe)) in self._tried and (self._tried[key] or not needed):
            return self._tried[key]
        self._tried[key] = None
        try:
            recipe.require_possible(self.events.n_types)
            recipe.require_ties(self.ties.action)
        except InputError:
            return None
        if needed or self._affords(recipe):
            announce(f"Choosing: model {len(self.fits) + 1}")
            with quietly():
                found = Fit.of(recipe, self.events, self.ties, initial, self.stamps)
            # The fit may have settled what the recipe left open.
            self._tried[key := _key(found.recipe)] = found
            lead = found.log_likelihood - found.problem().source.poisson_value()
            self.slack = self.slack or max(_ROUGH * lead, 0.02)
        return self._tried[key]

    def discard(self, fit: Fit) -> None:
        self._tried[_key(fit.recipe)] = None

    def climb(self, start: Fit, changes: Iterable[dict[str, Any]], patience: int) -> Fit:
        """The best of `start` and of changes to it, up to this many in a row that do not help."""
        best, misses = start, 0
        for change in changes:
            found = self.fit(start.recipe, **change)
            best, misses = (found, 0) if found and found.bic < best.bic else (best, misses + 1)
            if misses == patience:
                break
        return best

    def exact(self, fit: Fit) -> Fit:
        """Climbed to its optimum."""
        if not fit.recipe.slack:
            return fit
        recipe = replace(fit.recipe, slack=0.0)
        found = Fit.of(recipe, self.events, self.ties, fit.model, self.stamps)
        self._tried[_key(recipe)] = found
        return found

    def table(self, chosen: Fit) -> Table:
        others = (fit for key, fit in self._tried.items() if fit and key != _key(chosen.recipe))
        return _table([chosen, *sorted(others, key=lambda fit: fit.bic)], self.events)


def _held_out(fit: Fit, parts: tuple[Events, Events] | None) -> float:
    if parts is None or not len(parts[0]) or not len(parts[1]) or parts[0].duration <= 0:
        return np.nan
    # A ten-thousandth of a nat an event does not show in the score.
    rough = replace(
        fit, recipe=replace(fit.recipe, slack=max(fit.recipe.slack, 1e-4 * len(parts[0])))
    )
    return score(rough.refit(parts[0], fit.model).model.process, *parts).bits_per_event


def _table(fits: list[Fit], events: Events) -> Table:
    try:
        parts = events.split(0.8)
    except InputError:
        parts = None
    announce("Checking the models")
    each = map if len(events) > _LARGE else in_order
    checks, scores = zip(
        *each(lambda fit: (fit.plain_check, _held_out(fit, parts)), fits), strict=True
    )
    columns: dict[str, Any] = {
        "model": [_name(fit) + " (not converged)" * (not fit.converged) for fit in fits],
        "parameters": np.array([fit.n_parameters for fit in fits]),
        "log_likelihood": np.array([fit.log_likelihood for fit in fits]),
        "bic": np.array([fit.bic for fit in fits]),
        "above_best": np.array([fit.bic - fits[0].bic for fit in fits]),
        "held_out": np.array(scores),
        "check": ["passed" if c.passed else f"rejected (p {show_p(c.p_value)})" for c in checks],
    }
    title = (
        "The model chosen, and the rest by BIC (held_out: bits an event over Poisson, last fifth)"
    )
    return Table(columns, title, 40)
