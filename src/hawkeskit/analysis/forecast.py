"""What happens next: exact means where they exist, and simulated paths for the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammainc

from hawkeskit.analysis.cascade import cascade_sizes, mean_cascade
from hawkeskit.analysis.gain import calm_background, conditioned
from hawkeskit.analysis.intensity import integrated_baseline
from hawkeskit.arrays import Array, Floats, Ints, chance, checked, positive
from hawkeskit.data.events import Events
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.errors import InputError
from hawkeskit.families.choice import family_of
from hawkeskit.parts.marks.distributions import GutenbergRichter
from hawkeskit.parts.process import Process
from hawkeskit.simulation.future import Future, future_of
from hawkeskit.simulation.methods import Seed, as_events
from hawkeskit.simulation.request import Draws, whole_state
from hawkeskit.simulation.routes import owed_by, owed_within
from hawkeskit.tables import Page, Table, cell, plain, type_table
from hawkeskit.work import job

# The default number of paths falls from 2,000 to as few as 100 to stay near this many events.
_DEFAULT_EVENTS = 5e6
ADVICE = "Shorten the horizon."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forecast(Page):
    """The events in (start, end].

    Attributes
    ----------
    mean
        The expected count of each type: exact for a linear model with one decay, a constant
        baseline, no marks and no gap ahead; otherwise the mean of the paths.
    paths, counts
        The simulated futures as sequences, and their counts, shape (paths, types).
    no_event
        The chance of no event at all: exact, unless events may come unseen before or between.
    next_times, next_type
        The time of each path's first event (infinite if it has none), and the chance that the
        next event is of each type, given that one comes.
    cascade
        For a linear model, the expected number of each type that the history will still trigger,
        through all generations and with no time limit. Otherwise, and with gaps ahead, None.
    """

    start: float
    end: float
    mean: Floats
    paths: Events
    counts: Ints
    no_event: float
    next_times: Floats
    next_type: Floats
    cascade: Floats | None
    _origin: tuple[Process, Future]

    def quantiles(self, levels: ArrayLike = (0.05, 0.5, 0.95)) -> Ints:
        """Of each type's count, shape (levels, types)."""
        return _quantiles(self.counts, levels)

    def cascade_sizes(self, paths: int = 2000, seed: Seed = None) -> Ints:
        """Draws of the number of events that the history will still trigger in all."""
        if self.cascade is None or np.isinf(self.cascade).any():
            raise InputError(
                "Only a stable linear model with no gap ahead has a final cascade size."
            )
        with job():
            return cascade_sizes(*self._origin, paths, seed)

    def _marks_asked(self, name: str, levels: ArrayLike) -> Floats:
        if self.paths.marks is None:
            raise InputError("The model has no marks. Fit it with marks= (--marks or --etas).")
        least = checked(name, levels, signed=True)
        law = getattr(self._origin[0].marks, "draw", None)
        if isinstance(law, GutenbergRichter) and (least < (law.least or 0.0) - 1e-9).any():
            raise InputError(
                f"The model has no magnitudes below {law.least:g}. Ask for larger ones."
            )
        return least

    def above(self, levels: ArrayLike) -> Table:
        """For each level, such as a magnitude: the mean number of events whose mark is at least
        that, and the chance of any."""
        least, paths = self._marks_asked("levels", levels), self.paths
        chosen = (paths.sequences[paths.marks >= mark - 1e-9] for mark in least)
        counts = np.column_stack(
            [np.bincount(runs, minlength=paths.n_sequences) for runs in chosen]
        )
        lower, _, upper = count_range(counts, 0.9)
        columns = {"at_least": least, "mean": counts.mean(axis=0), "lower": lower, "upper": upper}
        title = f"Events with large marks, with 90% ranges from {len(counts):,} paths"
        return Table(columns | {"chance_of_any": (counts > 0).mean(axis=0)}, title)

    def to_dict(self) -> dict[str, Any]:
        window = {name: self.paths.clock.show(getattr(self, name)) for name in ("start", "end")}
        fields = {name: plain(getattr(self, name)) for name in ("mean", "no_event", "cascade")}
        return window | {
            "labels": list(self.paths.labels),
            **fields,
            "types": self.tables[0].to_dict(),
            "notes": list(self.notes),
        }


def exact_mean(process: Process, owed: Floats, lead: float, horizon: float) -> Floats:
    """Over a horizon that opens after the `lead`, by generations. The g-th arrives after a
    Gamma(g) delay, so each term is closed. `owed` is the history's children still to come."""
    (decay,), apply = process.decays, process.offspring.apply
    fed, total = np.stack([apply(process.baseline), owed]), process.baseline * horizon
    for generation in range(1, 1_000_000):
        stages = np.array([[generation], [generation + 1]])
        (early, arrived), following = gammainc(stages, decay * np.array([lead, lead + horizon]))
        waited = lead * (arrived - early) - generation / decay * np.diff(following)[0]
        term = fed[0] * (horizon * arrived + waited) + fed[1] * (arrived - early)
        # Generations that have all arrived before the horizon opens say nothing of the later ones.
        left = term.sum() + fed[1].sum() * early
        total = total + term
        fed = apply(fed)
        if not 1e-15 * total.sum() < left < 1e200:
            break
    return total


def one_sequence(events: Events, sequence: Any, horizon: Any) -> tuple[Events, float]:
    """The named sequence, and the horizon as a number."""
    run = events.observation.code_of(sequence)
    one = events if events.n_sequences == 1 else events.sequence_range(run, run + 1)
    return one, positive("horizon", events.clock.span("horizon", horizon))


def forecast(
    process: Process,
    events: Events,
    start: float,
    horizon: float,
    paths: int | None,
    level: float,
    seed: Seed,
    marks: Any = None,
) -> Forecast:
    """`events` is one sequence. Those after `start` are not used."""
    future = future_of(process, events, start, start + horizon)
    rate = events.times.size / (events.duration or horizon)
    return forecast_from(
        conditioned(process, events, start), future, paths, level, seed, marks, rate
    )


def _calm_under_link(process: Process, future: Future) -> float:
    span, family = future.past.span(future.since, future.frame.end), family_of(process)
    openings = [
        (future.since, whole_state(future.past, bank, future.since, process.n_types))
        for bank in family.banks(process, span)
    ]
    quiet = future.frame.only(np.zeros(future.frame.times.size, bool))
    piece = PieceArrays.of(quiet, process.schedule.timeline(future.frame))
    return float(family.at_events(process, span, piece, openings).totals.sum())


def _calm(process: Process, future: Future) -> float:
    """Minus the log of the chance that no event comes in the window."""
    frame = future.frame
    if not process.linear:
        return _calm_under_link(process, future)
    opens, closes = (edges - future.since for edges in frame.windows[1:3])
    owed = owed_by(process, future.past, future.since, np.append(opens, closes))
    background = integrated_baseline(process, frame, np.array([frame.start, frame.end]))[0]
    background = calm_background(process, frame) if process.gain else background
    return float(background + owed[opens.size :].sum() - owed[: opens.size].sum())


def quiet_chance(process: Process, future: Future) -> float | None:
    """Of no event, where that can be known exactly."""
    return float(np.exp(-_calm(process, future))) if future.all_seen else None


def default_paths(events_each: float) -> int:
    return int(np.clip(_DEFAULT_EVENTS / events_each, 100, 2000))


def forecast_from(
    process: Process,
    future: Future,
    paths: int | None,
    level: float,
    seed: Seed,
    marks: Any,
    rate: float = 0.0,
) -> Forecast:
    """`rate` is a guess at that of all events."""
    frame, level, mean = future.frame, chance("level", level), None
    if process.linear and process.plain and not frame.gaps.size:
        owed = owed_within(process, future.past, future.since, np.inf)
        mean = exact_mean(process, owed, frame.start - future.since, frame.duration)
    if paths is None:
        calm = _calm(process, future)
        guess = max(rate * frame.duration, calm / max(1 - process.spectral_radius, 0.05))
        paths = default_paths((guess if mean is None else mean.sum()) + process.n_types)
    drawn = future.draw(process, seed=seed, paths=paths, marks=marks, advice=ADVICE)
    counts = counts_of(drawn, process.n_types)
    return assembled(process, future, drawn, counts, level, mean, quiet_chance(process, future))


def counts_of(drawn: Draws, n_types: int) -> Ints:
    """Shape (paths, types)."""
    paths = drawn.sizes.size
    cells = np.repeat(np.arange(paths) * n_types, drawn.sizes) + drawn.types
    return np.bincount(cells, minlength=paths * n_types).reshape(paths, n_types)


def assembled(
    process: Process,
    future: Future,
    drawn: Draws,
    counts: Ints,
    level: float,
    mean: Floats | None,
    quiet: float | None,
    notes: Sequence[str] = (),
) -> Forecast:
    """The `mean` and the chance of a `quiet` window come from the paths, unless they are given."""
    frame, futures = future.frame, as_events(drawn, future.frame)
    firsts = futures.bounds[:-1][drawn.sizes > 0]
    next_times = np.full(drawn.sizes.size, np.inf)
    next_times[drawn.sizes > 0] = drawn.times[firsts]
    quiet = float(np.mean(drawn.sizes == 0)) if quiet is None else quiet
    fields: dict[str, Any] = {
        "mean": counts.mean(axis=0) if mean is None else mean,
        "next_type": np.bincount(drawn.types[firsts], minlength=process.n_types)
        / max(firsts.size, 1),
        "cascade": mean_cascade(process, future)
        if process.branches and not frame.gaps.size
        else None,
    }
    page = _page(futures, counts, next_times, quiet, level, **fields)
    fields |= {"paths": futures, "counts": counts, "no_event": quiet, "next_times": next_times}
    fields |= {"start": frame.start, "end": frame.end, "_origin": (process, future)}
    return Forecast(*page, notes=list(notes), **fields)


def _quantiles(counts: Ints, levels: ArrayLike) -> Array:
    """The least count that this share of the paths do not exceed, along the first axis."""
    if not ((np.asarray(levels) >= 0) & (np.asarray(levels) <= 1)).all():
        raise InputError(f"levels is {levels!r}. Each must lie between 0 and 1.")
    ranks = np.ceil(np.multiply(levels, len(counts)) - 1e-9).astype(int) - 1
    return np.sort(counts.T.astype(np.int32, order="C")).T[np.maximum(ranks, 0)]


def count_range(counts: Ints, level: float) -> Array:
    return _quantiles(counts, [(1 - level) / 2, 0.5, (1 + level) / 2])


def _page(
    futures: Events,
    counts: Ints,
    next_times: Floats,
    quiet: float,
    level: float,
    mean: Floats,
    next_type: Floats,
    cascade: Floats | None,
) -> tuple[str, dict[str, str], list[Table]]:
    clock = futures.clock
    lower, median, upper = count_range(counts, level)
    low, _, high = count_range(counts.sum(axis=1), level)
    wait = float(np.quantile(next_times, 0.5, method="inverted_cdf")) - futures.start
    facts = {
        "from": clock.show(futures.start),
        "to": clock.show(futures.end),
        "events in all": f"{cell(mean.sum())} ({level:.0%} range {low:,} to {high:,})",
        "chance of no event": f"{quiet:.4g}",
        "median wait": clock.length(wait) if wait < np.inf else "beyond the horizon",
    }
    if futures.gaps.size:
        facts["outside the gaps"] = clock.length(futures.duration)
    if cascade is not None and np.isfinite(cascade).all():
        facts["still to be triggered"] = f"{cell(cascade.sum())} events, by the history, in the end"
    columns = {"mean": mean, "lower": lower, "median": median, "upper": upper, "next": next_type}
    title = (
        f"Counts, with {level:.0%} ranges from {len(counts):,} paths; next = chance of coming first"
    )
    return "Forecast", facts, [type_table(futures.labels, columns, title, mean)]
