"""Thinning of the field in plain Python, for kernels and links that are users' functions."""

import itertools
from collections.abc import Callable

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints, grown
from hawkeskit.data.gaps import inside
from hawkeskit.errors import InputError
from hawkeskit.parts.links import Link
from hawkeskit.simulation.field import field_keys, new_cursors, next_point
from hawkeskit.simulation.request import Draws, Request
from hawkeskit.work import announce

# From the delays, types and weights of past events: the excitation now, or its bound from now on.
Excitation = Callable[[Floats, Ints, Floats, bool], Floats]


def simulate_general(
    request: Request, baseline: Floats, excitation: Excitation, reach: float, link: Link
) -> Draws:
    """Events older than `reach` are forgotten."""
    paths: list[tuple[Floats, Ints]] = []
    made = 0
    for path in range(request.paths):
        paths.append(_one_path(request, path, made, baseline, excitation, reach, link))
        made += paths[-1][0].size
    times, types = (np.concatenate(column) for column in zip(*paths, strict=True))
    return Draws(times, types, np.array([part.size for part, _ in paths]))


def _one_path(
    request: Request,
    path: int,
    made: int,
    baseline: Floats,
    excitation: Excitation,
    reach: float,
    link: Link,
) -> tuple[Floats, Ints]:
    keys, cursors = field_keys(request.seed, path, baseline.size), new_cursors(baseline.size)
    now = request.start
    recent = np.searchsorted(request.history.times, now - reach)
    known: list[Array] = [column[recent:] for column in request.history]
    times, types, weights = known
    first = count = times.size

    def rates(bound: bool) -> Floats:
        past = slice(np.searchsorted(times[:count], now - reach), count)
        drive = baseline + excitation(now - times[past], types[past], weights[past], bound)
        return link(drive)

    for candidates in itertools.count():
        request.budget.require_candidates(candidates)
        with np.errstate(over="ignore"):
            bounds = rates(True)
        now, kind, height = next_point(keys, cursors, bounds, now)
        request.budget.require(np.inf if kind == -2 else made + count - first)
        if now > request.end:
            break
        _require_within(actual := rates(False), bounds, now)
        if height < actual[kind] and not inside(request.gaps, np.array([now]))[0]:
            if count == times.size:
                times, types, weights = (
                    grown(c, count, 2 * count + 64) for c in (times, types, weights)
                )
            times[count], types[count], weights[count] = now, kind, 1.0
            count += 1
            announce("Simulating", (now - request.start) / (request.end - request.start))
    return times[first:count], types[first:count]


def _require_within(rates: Floats, bounds: Floats, now: float) -> None:
    if rates.min() < 0:
        raise InputError(
            f"An intensity is {rates.min():g} at time {now:g}. A kernel with negative values "
            'needs a link, such as link="relu".'
        )
    if (over := rates > bounds * (1 + 1e-9)).any():
        raise InputError(
            f"An intensity is {rates[over][0]:g} at time {now:g}, above its bound of "
            f"{bounds[over][0]:g}. The link must not decrease, and no envelope may rise."
        )
