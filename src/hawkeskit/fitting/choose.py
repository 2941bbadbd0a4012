"""Choosing a model: a ladder of them on identical events, of which one is kept."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from hawkeskit.arrays import frozen
from hawkeskit.data.clock import NANOSECONDS
from hawkeskit.data.events import Events
from hawkeskit.errors import ConvergenceWarning, InputError
from hawkeskit.families.lowrank.objective import Structure
from hawkeskit.fitting.estimate import Stamps
from hawkeskit.fitting.extent import extent_of
from hawkeskit.fitting.fit import recipe_for
from hawkeskit.fitting.ladder import Ladder
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.result import Fit
from hawkeskit.fitting.rivals.batches import batches_in
from hawkeskit.fitting.rivals.rhythms import are_trials, calendar_periods
from hawkeskit.fitting.rivals.trials import QUICK
from hawkeskit.fitting.signed import by_last_event, lead_of_last_event, with_inhibition
from hawkeskit.fitting.structures import restricted
from hawkeskit.parts.baselines.shapes import Periodic, Steps, Trend
from hawkeskit.parts.baselines.whole import Part, as_baseline
from hawkeskit.parts.kernels.erlang import Exponential, FreeForm
from hawkeskit.parts.kernels.powerlaw import PowerLaw
from hawkeskit.parts.kernels.smooth import Smooth
from hawkeskit.parts.marks.rules import Marks
from hawkeskit.sources.stored import in_memory
from hawkeskit.ties.settle import TieRule, Ties, settle_ties
from hawkeskit.work import job
lazy from hawkeskit.fitting.spatial.choose import choose_in_space

_MANY_TYPES = 20
_MOST_SCALES, _FEW_TYPES = 6, 30
# In events times types; and the share of the excitation's gain that shows a tail.
_LARGE_WORK, _TAIL = 1_000_000, 0.1
# In BIC: what a slow scale must lead a drive by.
_CLEAR_LEAD = 25.0
# A drive changes the answer if it moves the spectral radius by this much.
_MATERIAL = 0.02
# In nats an event: a lead of the last event alone that is worth a fit, and one that decides.
_WORTH_A_FIT, _DECISIVE = 0.01, 0.3
# A smooth kernel reaches this many times as far as the slowest scale.
_SLOWER = 10
# A baseline may cut the windows into this many pieces, and this many more for each event.
_PIECES, _PIECES_AN_EVENT = 100_000, 3


def _families(events: Events) -> Iterator[list[list[Part]]]:
    """Groups of rival kinds of part, each in rising sizes. A baseline takes one from each group."""
    trials, alike = are_trials(events), np.ptp(events.starts) == 0
    if trials:
        yield [[Periodic("trial", 6 * 2**k) for k in range(6)]]
    for period in calendar_periods(events):
        weekly = events.unit is not None and period * NANOSECONDS[events.unit] == NANOSECONDS["w"]
        smooth: list[Part] = [Periodic(period, bins, True) for bins in (4, 8, 12, 24, 48)]
        yield (
            [[Periodic(period, 7)]]
            if weekly
            else [smooth, [Periodic(period, 24), Periodic(period, 48)]]
        )
    if not (trials and alike):
        yield [[Trend(pieces) for pieces in (1, 3, 8, 20)], [Steps(2**k) for k in range(1, 6)]]


def _best_structure(ladder: Ladder, recipe: Recipe) -> Fit:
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


def _is_affordable(part: Part, events: Events) -> bool:
    """Judged on the first sequences, as a part cuts like ones alike."""
    some = events.sequence_range(0, min(events.n_sequences, 20))
    pieces = as_baseline(part).settled(events.clock, events).timeline(some).begins.size
    return pieces * events.n_sequences / some.n_sequences < _PIECES + _PIECES_AN_EVENT * len(events)


def _best_baseline(ladder: Ladder, start: Fit) -> Fit:
    for rivals in _families(ladder.events):
        found = []
        for sizes in rivals:
            parts = takewhile(lambda part: _is_affordable(part, ladder.events), sizes)
            initial = start.model if start.crowd < QUICK else None
            changes = (
                {"baseline": start.recipe.baseline + part, "initial": initial} for part in parts
            )
            found.append(ladder.climb(start, changes, 2 if initial else 3))
        start = min(found, key=lambda fit: fit.bic)
    return start


def _more_scales(ladder: Ladder, fit: Fit) -> Fit:
    """Each scale is added to the fit before, for as long as that helps."""
    while (count := fit.model.kernel.n_terms + 1) <= _MOST_SCALES:
        initial = fit.model if fit.model.rank is None else None
        more = ladder.fit(fit.recipe, initial, kernel=Exponential(scales=count))
        if more is None or more.bic >= fit.bic:
            break
        fit = more
    return fit


def _may_have_a_tail(ladder: Ladder, start: Fit) -> bool:
    """A large power-law fit is slow, and of no use where a second scale adds little."""
    events, two = ladder.events, ladder.fit(start.recipe, kernel=Exponential(scales=2))
    if two is None or len(events) * events.n_types < _LARGE_WORK:
        return True
    return two.log_likelihood - start.log_likelihood > _TAIL * start.excitation_gain


def _best_kernel(ladder: Ladder, start: Fit) -> Fit:
    events, scales = ladder.events, _more_scales(ladder, start)
    others = [PowerLaw(), FreeForm(), Exponential(per="target"), Exponential(per="pair")]
    others = others[: 0 if events.n_types > _FEW_TYPES else 2 if events.n_types == 1 else 4]
    tried = others if _may_have_a_tail(ladder, start) else others[1:]
    best = ladder.climb(scales, ({"kernel": kernel} for kernel in tried), len(tried))
    if events.n_types <= _FEW_TYPES and not best.plain_check.passed:
        # Bumps that are far slower than any scale would only vie with a drive.
        slowest = 1 / scales.model.kernel.values().min()
        longest = float(f"{min(_SLOWER * slowest, extent_of(events)[1]):.3g}")
        best = ladder.climb(best, [{"kernel": Smooth(longest=longest)}], 1)
    if events.marks is not None and start.recipe.marks is None and np.ptp(events.marks) > 0:
        rules: Any = ("exp", "power") if events.marks.min() > 0 else ("exp",)
        kernels = dict.fromkeys([best.recipe.kernel, scales.recipe.kernel, *others[:1]])
        best = ladder.climb(
            best, ({"marks": Marks(rule), "kernel": k} for k in kernels for rule in rules), 9
        )
    return with_inhibition(ladder, scales, best)


def _with_fewer_parts(ladder: Ladder, best: Fit, given: int) -> None:
    """Parts that stood in for a slow time scale, or for a hidden gain, may no longer be needed."""
    baseline = best.recipe.baseline
    for dropped in range(given, len(baseline.parts)):
        parts = baseline.parts[:dropped] + baseline.parts[dropped + 1 :]
        simpler = ladder.fit(best.recipe, best.model, baseline=replace(baseline, parts=parts))
        if simpler and simpler.model.process.shared_scales and simpler.model.process.linear:
            _more_scales(ladder, simpler)


def _under_gain(ladder: Ladder, driven: Fit, best: Fit) -> None:
    """The best kernel without a gain may have slow scales that only stood in for one."""
    richer = best.model.kernel.n_terms > driven.model.kernel.n_terms + 1 or best.recipe.marks
    if richer and best.model.process.linear:
        schedule, levels = driven.model.process.schedule, driven.model.process.levels
        start = best.model.with_process(
            replace(best.model.process, schedule=schedule, levels=levels)
        )
        both = ladder.fit(best.recipe, start, baseline=driven.recipe.baseline)
        if both is not None and both.bic < driven.bic:
            return
    if driven.bic < best.bic:
        _more_scales(ladder, driven)


def _leader(ladder: Ladder, plain: Fit) -> Fit:
    """A slow scale imitates a drive. Where one was found, a model without it must lead clearly."""
    drives = set(map(type, plain.explanation.estimate.model.baseline_parts))

    def price(fit: Fit) -> float:
        return fit.bic + _CLEAR_LEAD * (not drives <= set(map(type, fit.model.baseline_parts)))

    return min([fit for fit in ladder.fits if fit.excites] or ladder.fits, key=price)


def _under_its_rivals(ladder: Ladder, fit: Fit) -> Fit:
    """With the rivals that the events support. BIC may find a drive too dear, and it is taken all
    the same if it changes the answer."""
    found = fit.explanation
    if not found.accepted or found.estimate.events is not ladder.events or found.linear:
        return fit
    recipe = replace(found.estimate.recipe, engine="numba" if found.driven else fit.recipe.engine)
    recipe = replace(recipe, partners=fit.recipe.partners)
    other = ladder.fit(recipe, found.estimate.model, needed=True) or fit
    moved = abs(other.model.spectral_radius - fit.model.spectral_radius) > _MATERIAL
    return other if other.bic < fit.bic or (found.driven and (moved or not found.found)) else fit


def _floored(fit: Fit) -> Fit:
    """A baseline of exactly zero would make some new event impossible, so it is raised to half an
    event over the time observed."""
    process, first = fit.model.process, fit.model.process.schedule.partitions()[0]
    if not process.linear or fit.recipe.holds_baseline:
        return fit
    levels = process.levels.copy()
    levels[:, :first] = np.maximum(levels[:, :first], 0.5 / fit.events.duration)
    if np.array_equal(levels, process.levels):
        return fit
    model = fit.model.with_process(replace(process, levels=frozen(levels)).scaled())
    return replace(fit, model=model, log_likelihood=model.log_likelihood(fit.events))


def _usual_rungs(ladder: Ladder, recipe: Recipe, plain: Fit) -> Fit:
    """The leader among baselines, kernels, marks and links."""
    count = ladder.events.n_types
    driven = _under_its_rivals(ladder, plain)
    varying = plain if recipe.holds_baseline else _best_baseline(ladder, plain)
    if driven.recipe.baseline.gain is None and driven.bic < varying.bic:
        varying = ladder.fit(plain.recipe, baseline=driven.recipe.baseline) or varying
    ladder.fit(varying.recipe.without_excitation(count))
    if plain.excitation_found or not driven.recipe.baseline.gain:
        best = _best_kernel(ladder, varying)
        _with_fewer_parts(ladder, best, len(recipe.baseline.parts))
        if driven.recipe.baseline.gain:
            _under_gain(ladder, driven, best)
    if lead_of_last_event(min(ladder.fits, key=lambda fit: fit.aic)) > _WORTH_A_FIT:
        by_last_event(ladder, varying.recipe)
    return _leader(ladder, plain)


def _taking_turns(ladder: Ladder, recipe: Recipe, plain: Fit) -> Fit | None:
    """Where the last event tells far more than any excitation, no other rung is worth its time."""
    if lead_of_last_event(plain) < _DECISIVE:
        return None
    richer = ladder.fit(plain.recipe, kernel=Smooth())
    return (
        by_last_event(ladder, recipe) if lead_of_last_event(richer or plain) > _DECISIVE else None
    )


def _climbed(ladder: Ladder, recipe: Recipe, plain: Fit) -> Fit:
    """The model that the events support. Its claims start from the best one with every link."""
    count = ladder.events.n_types
    ladder.fit(recipe.without_excitation(count))
    leader = _taking_turns(ladder, recipe, plain) or _usual_rungs(ladder, recipe, plain)
    leader = ladder.exact(leader)
    whole = ladder.exact(_under_its_rivals(ladder, leader))
    if whole.excitation_found or whole.links()["significant"].any():
        best = ladder.exact(restricted(ladder, whole))
    else:
        ladder.fit(whole.recipe.without_excitation(count), needed=True)
        unexcited = (fit for fit in ladder.fits if not fit.excites)
        best = ladder.exact(min(unexcited, key=lambda fit: fit.bic))
    chosen = _floored(best)
    return replace(chosen, ladder=ladder.table(chosen), unrestricted=whole)


def _choose_in_time(recipe: Recipe, events: Events, ties: TieRule, tick: Any) -> Fit:
    used, settled, redrawing = settle_ties(events, ties, tick, recipe.seed)
    ladder = Ladder(used, settled, redrawing and Stamps(events, redrawing))
    recipe = recipe.after(settled, events)
    plain = _best_structure(ladder, recipe)
    batches = batches_in(plain) if ties == "auto" and plain.excites else None
    if batches is not None:
        share = 1 - batches.events.times.size / used.times.size
        ladder = Ladder(batches.events, Ties("batch", share, batches.reach), None)
        plain = _best_structure(ladder, recipe)
    return replace(_climbed(ladder, recipe, plain), batches=batches)


def choose(
    events: Events,
    *,
    ties: TieRule = "auto",
    tick: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Fit:
    """Fit a ladder of models to the same events, and return the one that they support.

    Its `ladder` is the table of them all: with and without excitation, changing baselines, a
    hidden gain, more time scales, other kernels, marks and sparse structures. BIC decides among
    them, except that the tests of `fit.rivals()` say whether there is excitation or a drive.

    The options are those of `fit`, but for `kernel`, `link`, `branching`, `penalty` and
    `initial`. A `baseline` that is given, such as covariates, is in every model. Events with
    places have a shorter ladder, of kernels in time and space.
    """
    if taken := [
        name for name in ("kernel", "link", "branching", "penalty", "initial") if name in options
    ]:
        raise InputError(
            f"choose (--auto) picks the model, so it does not take {taken[0]}. Use fit."
        )
    events = in_memory(events, "Choosing a model")
    placed = isinstance(events, Events) and events.region is not None
    space = [options.pop(name, None) for name in ("space", "background") if placed]
    recipe = recipe_for(events, **options)
    recipe.require_ties(ties)
    with job(threads, progress), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        chosen = (choose_in_space if placed else _choose_in_time)(
            recipe, events, ties, tick, *space
        )
    if not chosen.converged:
        warnings.warn("The best model's fit stopped short of its optimum.", ConvergenceWarning, 2)
    return chosen
