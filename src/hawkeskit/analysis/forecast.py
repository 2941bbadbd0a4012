"""What happens next: exact means where they exist, and simulated paths for the rest."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammainc

from hawkeskit.analysis.intensity import integrated_baseline, integrated_intensity
from hawkeskit.arrays import Array, Floats, Ints, chance, checked, frozen, whole
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import NO_GAPS
from hawkeskit.data.labels import named
from hawkeskit.errors import InputError
from hawkeskit.parts.baselines.whole import Baseline
from hawkeskit.parts.distributions import GutenbergRichter
from hawkeskit.parts.process import Process
from hawkeskit.simulation.methods import Seed, as_events, history_until, seed_number, simulate
from hawkeskit.simulation.request import Past
from hawkeskit.simulation.routes import owed_within
from hawkeskit.tables import Page, Table, cell, plain, type_table

# The default number of paths falls from 2,000 to as few as 100 to stay near this many events.
_DEFAULT_EVENTS = 5e6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forecast(Page):
    """The events in (start, end].

    Attributes
    ----------
    mean
        The expected count of each type: exact for a linear model with one decay, a constant
        baseline and no marks; otherwise the mean of the paths.
    paths, counts
        The simulated futures as sequences, and their counts, shape (paths, types).
    no_event
        The exact chance of no event at all.
    next_times, next_type
        The time of each path's first event (infinite if it has none), and the chance that the
        next event is of each type, given that one comes.
    cascade
        For a linear model, the expected number of each type that the history will still trigger,
        through all generations and with no time limit. Otherwise, and for a power law, None.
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
    _origin: tuple[Process, Events, Past]

    def quantiles(self, levels: ArrayLike = (0.05, 0.5, 0.95)) -> Ints:
        """Of each type's count, shape (levels, types)."""
        return _quantiles(self.counts, levels)

    def cascade_sizes(self, paths: int = 2000, seed: Seed = None) -> Ints:
        """Draws of the number of events that the history will still trigger in all."""
        process, frame, history = self._origin
        if self.cascade is None or np.isinf(self.cascade).any():
            raise InputError(
                "Only a stable linear model has a final cascade size, and a power law has none."
            )
        forever = frame.within(
            0, self.start, self.start + 2 * process.memory / (1 - process.spectral_radius)
        )
        return simulate(_unfed(process), forever, history, seed=seed, paths=paths).sizes

    def above(self, levels: ArrayLike) -> Table:
        """For each level, such as a magnitude: the mean number of events whose mark is at least
        that, and the chance of any."""
        if self.paths.marks is None:
            raise InputError("The model has no marks. Fit it with marks= (--marks or --etas).")
        least, paths = checked("levels", levels, signed=True), self.paths
        law = getattr(self._origin[0].marks, "draw", None)
        if isinstance(law, GutenbergRichter) and (least < (law.least or 0.0) - 1e-9).any():
            raise InputError(
                f"The model has no magnitudes below {law.least:g}. Ask for larger ones."
            )
        chosen = (paths.sequences[paths.marks >= mark - 1e-9] for mark in least)
        counts = np.column_stack(
            [np.bincount(runs, minlength=paths.n_sequences) for runs in chosen]
        )
        lower, _, upper = _range(counts, 0.9)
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
        }


def _unfed(process: Process) -> Process:
    return replace(process, schedule=Baseline(), levels=frozen(np.zeros((process.n_types, 1))))


def exact_mean(process: Process, owed: Floats, horizon: float) -> Floats:
    """Sum over generations. The g-th arrives after a Gamma(g) delay, so each term is closed.

    `owed` is the history's children that are still to come.
    """
    (decay,), apply = process.decays, process.excitation.apply
    fed, total = np.stack([apply(process.baseline), owed]), process.baseline * horizon
    for generation in range(1, 1_000_000):
        arrived, following = gammainc([generation, generation + 1], decay * horizon)
        term = fed[0] * (horizon * arrived - generation / decay * following) + fed[1] * arrived
        total, fed = total + term, apply(fed)
        if not 1e-15 * total.sum() < term.sum() < 1e200:
            break
    return total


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
    history = history_until(events, start, process)
    known = {**history._asdict(), "marks": None, "bounds": np.array([0, history.times.size])}
    frame = events.replaced(None, **known, gaps=NO_GAPS).within(0, start, start + horizon)
    rate = events.times.size / (events.duration or horizon)
    return forecast_from(process, frame, history, paths, level, seed, marks, rate)


def forecast_from(
    process: Process,
    frame: Events,
    history: Past,
    paths: int | None,
    level: float,
    seed: Seed,
    marks: Any,
    rate: float = 0.0,
) -> Forecast:
    """Over the window of `frame`, which under a link also holds the history's events. `rate` is
    a guess at that of all events."""
    n_types = frame.n_types
    level = chance("level", level)
    start = frame.start
    horizon = frame.duration
    mean = cascade = None
    if process.linear:
        calm = owed_within(process, history, start, horizon).sum()
        calm += integrated_baseline(process, frame, np.array([start, frame.end]))[0]
    else:
        calm = integrated_intensity(process, frame, 0, frame.ends).sum()
    if process.linear and process.memory < np.inf:
        owed, stable = owed_within(process, history, start, np.inf), process.spectral_radius < 1
        cascade = process.offspring.total_effect(owed) if stable else np.full(n_types, np.inf)
        mean = exact_mean(process, owed, horizon) if process.plain else None
    if paths is None:
        guess = (
            max(rate * horizon, calm / max(1 - process.spectral_radius, 0.05))
            if mean is None
            else mean.sum()
        )
        paths = int(np.clip(_DEFAULT_EVENTS / (guess + n_types), 100, 2000))
    drawn = simulate(process, frame, history, seed=seed, paths=paths, marks=marks)
    futures = as_events(drawn, frame)
    cells = np.repeat(np.arange(paths) * n_types, drawn.sizes) + drawn.types
    counts = np.bincount(cells, minlength=paths * n_types).reshape(paths, n_types)
    firsts, next_times = futures.bounds[:-1][drawn.sizes > 0], np.full(paths, np.inf)
    next_times[drawn.sizes > 0] = drawn.times[firsts]
    quiet = float(np.exp(-calm))
    fields: dict[str, Any] = {
        "mean": counts.mean(axis=0) if mean is None else mean,
        "next_type": np.bincount(drawn.types[firsts], minlength=n_types) / max(firsts.size, 1),
        "cascade": cascade,
    }
    page = _page(futures, counts, next_times, quiet, level, **fields)
    fields |= {"paths": futures, "counts": counts, "no_event": quiet, "next_times": next_times}
    return Forecast(*page, start=start, end=frame.end, _origin=(process, frame, history), **fields)


def _quantiles(counts: Ints, levels: ArrayLike) -> Array:
    """The least count that this share of the paths do not exceed, along the first axis."""
    if not ((np.asarray(levels) >= 0) & (np.asarray(levels) <= 1)).all():
        raise InputError(f"levels is {levels!r}. Each must lie between 0 and 1.")
    ranks = np.ceil(np.multiply(levels, len(counts)) - 1e-9).astype(int) - 1
    return np.sort(counts.T.astype(np.int32, order="C")).T[np.maximum(ranks, 0)]


def _range(counts: Ints, level: float) -> Array:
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
) -> tuple[str, dict[str, str], list[Table], list[str]]:
    clock, (lower, median, upper) = futures.clock, _range(counts, level)
    low, _, high = _range(counts.sum(axis=1), level)
    wait = float(np.quantile(next_times, 0.5, method="inverted_cdf")) - futures.start
    facts = {
        "from": clock.show(futures.start),
        "to": clock.show(futures.end),
        "events in all": f"{cell(mean.sum())} ({level:.0%} range {low:,} to {high:,})",
        "chance of no event": f"{quiet:.4g}",
        "median wait": clock.length(wait) if wait < np.inf else "beyond the horizon",
    }
    if cascade is not None:
        facts["still to be triggered"] = f"{cell(cascade.sum())} events, by the history, in the end"
    columns = {"mean": mean, "lower": lower, "median": median, "upper": upper, "next": next_type}
    title = (
        f"Counts, with {level:.0%} ranges from {len(counts):,} paths; next = chance of coming first"
    )
    return "Forecast", facts, [type_table(futures.labels, columns, title, mean)], []


def backtest(
    process: Process,
    events: Events,
    horizon: float,
    windows: int,
    paths: int,
    level: float,
    seed: Seed,
) -> Table:
    """Forecasts for the last windows of one sequence, each from the events before it."""
    count = min(whole("windows", windows), int(events.duration / horizon + 1e-9))
    if count < 1:
        raise InputError("The horizon is longer than the events' window. Shorten it.")
    starts = events.end - horizon * np.arange(count, 0, -1)
    rng = np.random.default_rng(seed_number(seed))
    # A window that a gap cuts into has no count to compare with.
    clear = np.searchsorted(events.gaps[:, 1], starts, "right") == np.searchsorted(
        events.gaps[:, 0], starts + horizon
    )
    starts, count, parts = starts[clear], int(clear.sum()), []
    if not count:
        raise InputError("Every window of the backtest meets a gap. Shorten the horizon.")
    for start in starts:
        ahead = forecast(process, events, start, horizon, paths, level, rng)
        inside = slice(*np.searchsorted(events.times, [start, start + horizon], "right"))
        lower, _, upper = _range(ahead.counts, level)
        parts.append(
            (np.bincount(events.types[inside], minlength=events.n_types), ahead.mean, lower, upper)
        )
    observed, mean, lower, upper = (np.concatenate(column) for column in zip(*parts, strict=True))
    covered = (lower <= observed) & (observed <= upper)
    shown = np.array([events.clock.show(start) for start in starts], dtype=object)
    columns = {
        "start": np.repeat(shown, events.n_types),
        "type": named(events.labels, np.tile(np.arange(events.n_types), count)),
        "observed": observed,
        "mean": mean,
        "lower": lower,
        "upper": upper,
        "covered": covered,
    }
    title = f"Backtest: the {level:.0%} ranges hold {covered.mean():.0%} of the counts"
    if skipped := clear.size - count:
        title += f"; {skipped} windows that meet a gap are left out"
    return Table(columns, title, 60)
