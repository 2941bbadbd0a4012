"""Cross-validation: each part of the events, scored by a fit to the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from hawkeskit.analysis.scores import Score
from hawkeskit.arrays import Array, whole
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import merged
from hawkeskit.errors import InputError
from hawkeskit.fitting.fit import fit
from hawkeskit.sources.stored import in_memory
from hawkeskit.tables import Table
from hawkeskit.ties.settle import TieRule, settle_ties
from hawkeskit.work import announce, job, quietly
lazy from hawkeskit.fitting.spatial.fit import settle_in_space


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CrossValidation(Score):
    """Totals over the folds, each of which is a row of its table. `standard_error` is that of
    `bits_per_event`, from the folds' spread."""

    standard_error: float

    def to_dict(self) -> dict[str, Any]:
        totals = super().to_dict()
        folds = totals.pop("types")
        return totals | {"standard_error": self.standard_error, "folds": folds}


def _of_sequences(events: Events, chosen: Array) -> Events:
    bounds = np.append(0, np.cumsum(np.diff(events.bounds)[chosen]))
    observation = events.observation.of_sequences(np.flatnonzero(chosen))
    return events.replaced(chosen[events.sequences], bounds=bounds, observation=observation)


def _by_sequence(events: Events, folds: int) -> Iterator[tuple[Events, Events]]:
    for fold in range(folds):
        held_out = np.arange(events.n_sequences) % folds == fold
        yield _of_sequences(events, ~held_out), _of_sequences(events, held_out)


def _by_time(events: Events, folds: int) -> Iterator[tuple[Events, Events]]:
    """A stretch that is held out is a gap in training: its events excite, and are not scored."""
    times = np.sort(events.times[events.scored()])
    ranks = np.arange(1, folds) * times.size // folds
    earlier = times[np.maximum(np.searchsorted(times, times[ranks]) - 1, 0)]
    cuts = (earlier + times[ranks]) / 2
    if (earlier == times[ranks]).any() or (np.diff(cuts) == 0).any():
        raise InputError(f"Too many events share a time for {folds} folds. Use fewer.")
    span = events.end - events.start
    for low, high in pairwise([events.start - span, *cuts, events.end + span]):
        test = events.until(high)
        if low > events.start:
            test = test.replaced(observation=test.observation.split(low)[1])
        if low < events.start:
            yield events.replaced(observation=events.observation.split(high)[1]), test
        elif high > events.end:
            yield events.until(low), test
        else:
            yield events.replaced(gaps=merged(np.vstack([events.gaps, [low, high]]))), test


def cross_validate(
    events: Events,
    folds: int = 5,
    *,
    by: str | None = None,
    ties: TieRule = "auto",
    tick: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> CrossValidation:
    """Score each of `folds` parts of the events over Poisson, by a fit to the other parts.

    `by` is "sequence", which takes turns among the sequences, or "time", which cuts stretches of
    equal numbers of events; by default the first, if there are enough sequences. The options are
    those of `fit`. Ties are settled once, so models that are compared see identical events.
    """
    events, folds = in_memory(events, "Cross-validation"), whole("folds", folds, least=2)
    if not isinstance(events, Events):
        raise InputError(f"cross_validate takes Events, not {type(events).__name__}.")
    by = by or ("sequence" if events.n_sequences >= folds else "time")
    if by not in ("sequence", "time"):
        raise InputError(f"by is {by!r}. Use 'sequence' or 'time'.")
    if folds > (most := events.n_sequences if by == "sequence" else len(events) // 2):
        raise InputError(f"folds is {folds:,}, and these events allow {most:,} by {by}.")
    scores, sizes = list[Score](), list[int]()
    with job(threads, progress):
        settle = settle_ties if events.region is None else settle_in_space
        events = settle(events, ties, tick, options.get("seed", 0))[0]
        for train, test in (_by_sequence if by == "sequence" else _by_time)(events, folds):
            announce(f"Fold {len(scores) + 1} of {folds}", len(scores) / folds)
            with quietly():
                scores.append(fit(train, ties="keep", **options).score(test))
            sizes.append(len(test))
    return _totals(scores, np.array(sizes), by)


def _totals(scores: list[Score], sizes: Array, by: str) -> CrossValidation:
    names = ("log_likelihood", "poisson_log_likelihood", "bits_per_event")
    ours, poisson, bits = (np.array([getattr(own, name) for own in scores]) for name in names)
    mean = float(np.average(bits, weights=sizes))
    error = float(np.sqrt(np.average((bits - mean) ** 2, weights=sizes) / (sizes.size - 1)))
    columns = {"fold": np.arange(1, sizes.size + 1), "events": sizes, "log_likelihood": ours}
    return CrossValidation(
        f"Cross-validation on {sizes.sum():,} events, in {sizes.size} folds by {by}",
        {
            "over Poisson": f"{mean:.4g} bits an event (standard error {error:.2g})",
            "log-likelihood": f"{ours.sum():.3f} (Poisson {poisson.sum():.3f})",
        },
        [Table(columns | {"poisson": poisson, "bits_per_event": bits})],
        scores[0].notes,
        log_likelihood=float(ours.sum()),
        poisson_log_likelihood=float(poisson.sum()),
        bits_per_event=mean,
        standard_error=error,
    )
