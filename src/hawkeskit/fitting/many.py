"""Many fits in one call: one for each group, or for each rolling window."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, chance, frozen, positive
from hawkeskit.data.events import Events
from hawkeskit.data.labels import Labels, sort_codes
from hawkeskit.engines.arrays import stream_of
from hawkeskit.errors import ConvergenceWarning, InputError
from hawkeskit.families.linear import small
from hawkeskit.families.linear.small import Spans, fit_small
from hawkeskit.fitting.fit import fit, recipe_for
from hawkeskit.fitting.result import Fit
from hawkeskit.fitting.solve import plain_model
from hawkeskit.inference.uncertainty import shape_param_labels, shape_param_values
from hawkeskit.model import Hawkes
from hawkeskit.parts.baselines.whole import as_baseline
from hawkeskit.sources.stored import in_memory
from hawkeskit.tables import Table
from hawkeskit.ties.settle import NEGLIGIBLE_SHARE, NOTABLE_COUNT
from hawkeskit.work import announce, in_order, job, quietly

_MAX_FITS = 10_000_000
# Up to this many types, each baseline and branching has a column.
_LISTED_TYPES = 30
_A_TASK, _LARGE = 64, 200_000


@dataclass(frozen=True, eq=False, repr=False)
class Fits(Table):
    """A row for each fit. Where one failed, `error` says why, and its numbers are NaN."""

    _build: Callable[[int], Hawkes | None] = field(kw_only=True)

    @cached_property
    def models(self) -> list[Hawkes | None]:
        """One for each row."""
        return [self._build(row) for row in range(len(self))]

    def __repr__(self) -> str:
        narrow = {name: values for name, values in self.columns.items() if "[" not in name}
        if not any(self.columns["error"]):
            del narrow["error"]
        return repr(Table(narrow, self.title))


class _Groups(NamedTuple):
    """`get(k)` is the k-th group's events. `spans` is where they lie in `whole`, if they do."""

    names: dict[str, Array]
    get: Callable[[int], Events]
    labels: Labels
    whole: Events | None = None
    spans: Spans | None = None
    note: str = ""


def _require_no_places(events: Events) -> None:
    if events.region is not None:
        raise InputError("fit_each takes times alone. Give it events.without_places(), or use fit.")


def _named(groups: Mapping[Any, Any]) -> _Groups:
    parts = list(groups.values())
    if not parts or not all(isinstance(part, Events) for part in parts):
        raise InputError("fit_each takes Events, or a dict or list of them.")
    for part in parts:
        _require_no_places(part)
    if len(units := {part.unit for part in parts}) > 1:
        raise InputError(f"The groups are in different units: {units}. Read them all in one.")
    labels = parts[0].labels
    if any(part.labels != labels for part in parts):
        labels = sort_codes(
            np.empty(0, np.int32), [label for part in parts for label in part.labels]
        )[1]
    names = np.fromiter(groups, object, len(parts))
    if any(
        p.n_sequences > 1
        or p.gaps.size
        or p.weights is not None
        or p.periods
        or p.clock != parts[0].clock
        for p in parts
    ):
        return _Groups({"group": names}, lambda k: parts[k].relabelled(labels), labels)
    own = [part if part.labels == labels else part.relabelled(labels) for part in parts]
    columns = {
        name: np.concatenate([getattr(part, name) for part in own])
        for name in ("times", "types", "starts", "ends")
    }
    bounds = np.cumsum([0, *(part.times.size for part in own)])
    whole = own[0].replaced(
        None,
        **columns,
        bounds=bounds,
        marks=None,
        extras=None,
        sequence_labels=tuple(range(len(own))),
    )
    return _by_sequence(whole)._replace(names={"group": names}, get=own.__getitem__)


def _by_sequence(events: Events) -> _Groups:
    spans = Spans(events.bounds[:-1], events.bounds[1:], events.starts, events.ends)
    names = {"group": np.array(events.sequence_labels, object)}
    return _Groups(names, lambda k: events.sequence_range(k, k + 1), events.labels, events, spans)


def _by_window(events: Events, window: Any, step: Any) -> _Groups:
    length = positive("window", events.clock.span("window", window))
    stride = length if step is None else positive("step", events.clock.span("step", step))
    counts = np.maximum(np.floor((events.ends - events.starts - length) / stride + 1e-9) + 1, 0)
    if not 0 < counts.sum() <= _MAX_FITS:
        raise InputError(
            f"This window and step give {counts.sum():,.0f} fits, and there must be from 1 to "
            f"{_MAX_FITS:,}. Check them against the events' own window."
        )
    runs = np.repeat(np.arange(counts.size), counts.astype(np.int64))
    starts = events.starts[runs] + stride * (np.arange(runs.size) - np.searchsorted(runs, runs))
    ends = np.minimum(starts + length, events.ends[runs])
    keys = events.sequences + 1j * events.times
    # An event on the edge between two windows belongs to the later one.
    limits = np.where(ends < events.ends[runs], ends, np.nextafter(ends, np.inf))
    lows, highs = (np.searchsorted(keys, runs + 1j * edge) for edge in (starts - length, limits))

    def get(k: int) -> Events:
        own = events.within(runs[k], starts[k], ends[k])
        rows = slice(lows[k] - events.bounds[runs[k]], highs[k] - events.bounds[runs[k]])
        return own.replaced(rows, bounds=np.array([0, highs[k] - lows[k]]), guessed=())

    names = (
        {"group": np.array(events.sequence_labels, object)[runs]} if events.n_sequences > 1 else {}
    )
    names |= {"start": events.clock.stamps(starts), "end": events.clock.stamps(ends)}
    unused = np.ones(events.times.size, bool)
    for low, high in zip(np.searchsorted(keys, runs + 1j * starts), highs, strict=True):
        unused[low:high] = False
    left = np.count_nonzero(unused[events.scored()])
    note = f". {left:,} events are in no whole window, and were left out." * bool(left)
    return _Groups(
        names, get, events.labels, events, Spans(*map(frozen, (lows, highs, starts, ends))), note
    )


def _compiled(
    groups: _Groups, count: int, options: dict[str, Any], errors: bool
) -> tuple[Floats, Floats]:
    """Theta and the results of `fit_small`, with a NaN log decay for fits that it left."""
    n_types, whole, spans = len(groups.labels), groups.whole, groups.spans
    results = np.zeros((count, 4))
    rule = options.get("ties", "auto")
    results[:, small.LOG_DECAY], none = np.nan, np.empty((count, 0, 0))
    if whole is None or spans is None or not whole.times.size or "initial" in options or errors:
        return none, results
    # Any window will do for checking the options, which are the same for every fit.
    start, end = whole.times.min(), whole.times.max()
    sample = whole.replaced(
        starts=0 * whole.starts + start, ends=0 * whole.ends + end + 1, guessed=()
    )
    recipe = recipe_for(sample, **{k: v for k, v in options.items() if k not in ("ties", "tick")})
    if not recipe.suits_small(whole) or rule not in ("auto", "keep") or whole.periods:
        return none, results
    thetas = np.zeros((count, n_types, n_types + 1))
    stream = stream_of(whole)

    def run(low: int) -> None:
        rows = slice(low, low + _A_TASK)
        own = Spans._make(column[rows] for column in spans)
        fit_small(stream, own, recipe.kernel.shape_params()[0], thetas[rows], results[rows])

    list(in_order(run, range(0, count, _A_TASK)))
    shares = results[:, small.TIED]
    notable = (2 * shares * (spans.highs - spans.lows) > NOTABLE_COUNT - 1) & (n_types > 1)
    results[((shares >= NEGLIGIBLE_SHARE) | notable) & (rule == "auto"), small.LOG_DECAY] = np.nan
    return thetas, results


def _kernel_values(model: Hawkes) -> dict[str, float]:
    (names, targets, sources), values = shape_param_labels(model), shape_param_values(model)
    values[: model.kernel.shape_params().size] = np.exp(model.kernel.shape_params())
    places = (
        ",".join(str(model.labels[k]) for k in pair if k >= 0)
        for pair in zip(targets, sources, strict=True)
    )
    return {
        name + (place and f"[{place}]"): value
        for name, place, value in zip(names, places, values, strict=True)
    }


def fit_each(
    events: Any,
    *,
    window: Any = None,
    step: Any = None,
    errors: bool = False,
    level: float = 0.95,
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Fits:
    """Fit each group, or each rolling window, in parallel. One that fails does not stop the rest.

    Parameters
    ----------
    events
        `Events`, whose sequences are the groups; or a dict or list of `Events`.
    window, step
        Fit each window of this length, with one beginning at every `step`: by default end to
        end. The stretch of one length before a window is its history.
    errors, level
        Whether to add `excitation_found`, and beside each parameter the `lower` and `upper` limits
        that `fit.intervals(level)` gives. That tries each fit's rivals, and takes far longer.
    options
        As for `fit`.
    """
    signature(fit).bind(None, **options)
    if window is None and step is not None:
        raise InputError("step belongs to rolling windows. Give window too.")
    if isinstance(events := in_memory(events, "fit_each"), Events):
        _require_no_places(events)
        groups = _by_sequence(events) if window is None else _by_window(events, window, step)
    elif window is not None:
        raise InputError("Rolling windows take one Events. Give its groups as sequences.")
    else:
        groups = _named(
            dict(enumerate(events))
            if isinstance(events, list | tuple)
            else events
            if isinstance(events, Mapping)
            else {}
        )
    count, n_types = len(next(iter(groups.names.values()))), len(groups.labels)
    failures, level = np.full(count, "", object), chance("level", level)
    models = dict[int, Hawkes]()
    options["baseline"] = as_baseline(options.get("baseline")).owned()  # tables are read once

    def run(k: int) -> Any:
        try:
            with quietly():
                found = fit(groups.get(k), **options)
                claims = _claims(found, level) if errors else {}
        except (InputError, MemoryError) as error:
            return str(error) or type(error).__name__
        return found.model, found.log_likelihood, found.converged, len(found.events), claims

    with job(threads, progress), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        announce(f"Fitting {count:,} groups")
        thetas, results = _compiled(groups, count, options, errors)
        quick = ~np.isnan(results[:, small.LOG_DECAY])
        table = _quick_columns(groups, thetas, results, quick)
        rest = np.flatnonzero(~quick).tolist()
        # Large fits use every thread themselves.
        each = map if table["events"].max() > _LARGE else in_order
        for k, found in zip(rest, each(run, rest), strict=True):
            if isinstance(found, str):
                failures[k] = found
                continue
            models[k], table["log_likelihood"][k], table["converged"][k], table["events"][k] = (
                found[:4]
            )
            values = {"spectral_radius": models[k].spectral_radius} | _kernel_values(models[k])
            if n_types <= _LISTED_TYPES:
                values |= zip(
                    _entry_names(groups.labels),
                    np.append(models[k].baseline, models[k].branching),
                    strict=True,
                )
            for name, value in (values | found[4]).items():
                table.setdefault(
                    name, np.full(count, False if isinstance(value, bool) else np.nan)
                )[k] = value

    def build(k: int) -> Hawkes | None:
        if groups.whole is None or not quick[k]:
            return models.get(k)
        return plain_model(
            thetas[k], options.get("kernel"), results[k, small.LOG_DECAY], groups.whole
        )

    failed = np.count_nonzero(failures != "")
    title = f"{count:,} fits" + f", of which {failed:,} failed" * bool(failed) + groups.note
    ordered = dict(sorted(table.items(), key=lambda column: "[" in column[0]))
    return Fits(groups.names | ordered | {"error": failures}, title, _build=build)


def _claims(found: Fit, level: float) -> dict[str, Any]:
    claims: dict[str, Any] = {"excitation_found": found.excitation_found}
    table, listed = found.intervals(level), found.model.n_types <= _LISTED_TYPES
    columns = ("parameter", "target", "source", "lower", "upper")
    for name, target, source, *limits in zip(*(table[own] for own in columns), strict=True):
        place = ",".join(str(label) for label in (target, source) if label is not None)
        if name != "jump" and " " not in name.removeprefix("decay ") and (listed or not place):
            for side, limit in zip(columns[3:], limits, strict=True):
                claims[f"{name}_{side}{place and f'[{place}]'}"] = limit
    return claims


def _entry_names(labels: Labels) -> list[str]:
    links = (f"branching[{target},{source}]" for target in labels for source in labels)
    return [*(f"baseline[{label}]" for label in labels), *links]


def _quick_columns(
    groups: _Groups, thetas: Floats, results: Floats, quick: Array
) -> dict[str, Array]:
    """The table, as far as the compiled fits fill it in."""
    sizes, blank = np.zeros(quick.size, np.int64), np.where(quick, 1.0, np.nan)
    if groups.whole is not None and groups.spans is not None:
        times, spans = groups.whole.times, zip(*groups.spans, strict=True)
        sizes[:] = [
            high - low - times[low:high].searchsorted(start) for low, high, start, _ in spans
        ]
    table = {
        "events": sizes,
        "converged": quick.copy(),
        "log_likelihood": blank * results[:, small.VALUE],
    }
    if not quick.any():
        return table
    thetas = np.where(quick[:, None, None], thetas, 0.0)
    radii = np.abs(np.linalg.eigvals(thetas[:, :, 1:])).max(axis=1)
    entries = np.hstack([thetas[:, :, 0], thetas[:, :, 1:].reshape(quick.size, -1)]).T * blank
    table |= {"spectral_radius": blank * radii, "decay": np.exp(results[:, small.LOG_DECAY])}
    return table | dict(zip(_entry_names(groups.labels), entries, strict=True))
