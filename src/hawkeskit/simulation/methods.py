"""The fastest exact method for each model."""

from typing import Any, Literal

import numpy as np

from hawkeskit.arrays import Ints, whole
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import NO_GAPS
from hawkeskit.errors import InputError
from hawkeskit.memory import require_memory
from hawkeskit.parts.combinations import SINCE_LAST
from hawkeskit.parts.links import FunctionLink
from hawkeskit.parts.marks.distributions import as_distribution
from hawkeskit.parts.process import Process
from hawkeskit.simulation.cluster import simulate_clusters
from hawkeskit.simulation.general import simulate_general
from hawkeskit.simulation.places import Placer
from hawkeskit.simulation.request import Budget, Draws, History, Past, Request
from hawkeskit.simulation.thinning import simulate_thinning

Method = Literal["auto", "field"]
Seed = int | np.random.Generator | None

_MAX_FIELD_TYPES = 2000
_MAX_PATHS = 100_000_000
_BYTES_A_PATH = 100


def seed_number(seed: Seed) -> int:
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**63))
    return whole("seed", seed, least=0) % 2**64


def as_events(draws: Draws, frame: Events) -> Events:
    """In the window of the one sequence `frame`."""
    count = draws.sizes.size
    return Events.from_fields(
        times=draws.times,
        types=draws.types,
        parents=draws.parents,
        marks=draws.marks,
        weights=draws.weights,
        places=draws.places,
        region=None if draws.places is None else frame.region,
        gaps=frame.gaps,
        daily_gaps=frame.daily_gaps,
        labels=frame.labels,
        sequence_labels=tuple(range(count)),
        bounds=np.append(0, np.cumsum(draws.sizes)),
        starts=np.full(count, frame.start),
        ends=np.full(count, frame.end),
        openings=None if frame.openings is None else np.repeat(frame.openings, count),
        clock=frame.clock,
        completeness=frame.completeness and frame.completeness.rule.met(),
    )


def history_until(events: Events, start: float, process: Process) -> History:
    """The events up to the start that still have any effect, with the weights of their marks."""
    if events.n_sequences > 1:
        raise InputError(f"history has {events.n_sequences} sequences. Give one.")
    edges = np.nextafter(start - process.memory, -np.inf), start
    recent = process.weighed(events.replaced(slice(*np.searchsorted(events.times, edges, "right"))))
    weights = np.ones(recent.times.size) if recent.weights is None else recent.weights
    return History(recent.times, recent.types, weights)


def _off_the_field(process: Process, parents: bool) -> str:
    if not process.shared_scales:
        return process.kernel.feature
    if process.gain:
        return "a hidden gain"
    if process.schedule.follows_events:
        return SINCE_LAST
    if process.marks or process.weights:
        return "marks" if process.marks else "weights"
    return "the parents of several scales or a changing baseline" * (parents and not process.plain)


def simulate(
    process: Process,
    frame: Events,
    history: Past,
    *,
    seed: Seed,
    paths: int = 1,
    method: Method = "auto",
    parents: bool = False,
    max_events: int | None = None,
    marks: Any = None,
    cap: int = 0,
    placer: Placer | None = None,
    advice: str = "Shorten the time, or draw fewer paths.",
) -> Draws:
    """Over the window of the one sequence `frame`, whose events are ignored. None comes in its
    gaps. `advice` is for a user whose simulation is too large."""
    n_types, link = process.n_types, process.link
    if method not in ("auto", "field"):
        raise InputError(f"method is {method!r}. Use 'auto' or 'field'.")
    if whole("paths", paths) > _MAX_PATHS:
        raise InputError(f"paths is {paths:,}. The limit is {_MAX_PATHS:,}.")
    require_memory(
        paths * (_BYTES_A_PATH + 24 * n_types * (paths > 1)), f"{paths:,} paths", "Draw fewer."
    )
    if parents and not process.branches:
        under = SINCE_LAST if process.linear else "a link"
        raise InputError(f"Under {under} an event has no single cause, so there are no parents.")
    if method == "field" and placer is not None:
        raise InputError("method='field' does not combine with places. Use method='auto'.")
    if method == "field" and n_types > _MAX_FIELD_TYPES:
        raise InputError(f"The field takes at most {_MAX_FIELD_TYPES:,} types. Use method='auto'.")
    if method == "field" and process.recursive and (other := _off_the_field(process, parents)):
        raise InputError(f"method='field' does not combine with {other}. Use method='auto'.")
    if marks is not None and process.marks is None:
        raise InputError("marks is given, but the model has none. Fit it with marks=.")
    compiled = process.recursive and not isinstance(link, FunctionLink)
    straight = process.linear or (link.clips and process.theta().min() >= 0)
    clusters = compiled and straight and method == "auto" and not process.schedule.follows_events
    # The events that each method makes in about a second.
    work = (150 if method == "field" else 1) * n_types
    quick = 10**7 if clusters else min(10**7, 3 * 10**8 // work) if compiled else 5000
    limit = None if max_events is None else whole("max_events", max_events)
    budget, rule = Budget(limit, quick, process, paths, advice), process.marks
    # Thinning walks through the gaps, and refuses what comes there.
    blank = frame.only(np.zeros(frame.times.size, bool))
    timeline = process.schedule.timeline(blank if clusters else blank.replaced(gaps=NO_GAPS))
    drawn = (
        None
        if rule is None
        else (rule, rule.distribution() if marks is None else as_distribution(marks))
    )
    settings = int(paths), seed_number(seed), history, budget, parents, timeline, drawn
    weights = None if process.weights is None else process.weights.draw
    renewals = process.gain.renewals(frame) if process.gain else np.empty(0)
    request = Request(frame.start, frame.end, *settings, weights, frame.gaps, renewals, cap)
    if clusters:
        return simulate_clusters(request._replace(placer=placer), process)
    if compiled:
        draws = simulate_thinning(request, process, method == "field")
    else:
        pairs = process.pairs
        draws = simulate_general(request, process.baseline, pairs.excitation, pairs.reach, link)
    return draws._replace(parents=_draw_parents(process, request, draws)) if parents else draws


def _draw_parents(process: Process, request: Request, draws: Draws) -> Ints:
    """Given the events of a linear model, each one's cause is in proportion to what it adds."""
    parents = np.empty(draws.times.size, np.int64)
    past = request.history
    uniforms = np.random.default_rng(request.seed).random(parents.size)
    for low, size in zip(np.cumsum(draws.sizes) - draws.sizes, draws.sizes, strict=True):
        own = draws.times[low : low + size], draws.types[low : low + size], np.ones(size)
        times, types, weights = (np.append(a, b) for a, b in zip(past, own, strict=True))
        for n in range(past.times.size, times.size):
            near = slice(np.searchsorted(times, times[n] - process.pairs.reach), n)
            shares = (
                process.pairs.shares(types[n], times[n] - times[near], types[near]) * weights[near]
            )
            if (shares < 0).any():
                raise InputError("A kernel has negative values, so there are no parents.")
            levels = np.cumsum(np.append(process.baseline[types[n]], shares))
            at = low + n - past.times.size
            pick = int(np.searchsorted(levels, uniforms[at] * levels[-1], "right"))
            parent = near.start + pick - 1 - past.times.size
            parents[at] = -1 if pick == 0 else -2 if parent < 0 else low + parent
    return parents
