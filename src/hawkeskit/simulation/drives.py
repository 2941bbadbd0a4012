"""Every type's excitation as thinning follows it: its value, its bounds, and how it moves on.

`jumps[j]` is what a type-j event adds to the `heights`. The one after the last type's is empty, so
that a refused candidate needs no branch.
"""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import by_class, fade, flushed, inline
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import WIDTH, filled, load, padded, store
from hawkeskit.loops.linked.carried import age_heights, shapes_after
from hawkeskit.loops.linked.drive import PEAKS, Drive, bounds_on, shapes_at
from hawkeskit.loops.linked.links import Decays
from hawkeskit.loops.recursion import add_scaled, bank_of
from hawkeskit.parts.process import Process
from hawkeskit.simulation.request import Past

# From this many types on, vectors run across them.
_MANY = 4


class Scales(NamedTuple):
    """`heights[p, i]` is scale p's share of type i's excitation, and moves straight to zero."""

    decays: Decays
    jumps: Floats
    heights: Floats


class Mixtures(NamedTuple):
    """Type i has the `Drive` of `rates[i]` and `heights[i]`. `shapes` is scratch."""

    rates: Floats
    jumps: Floats
    heights: Floats
    shapes: Floats


class Shapes(NamedTuple):
    """Many types that share the `rates`, with `heights` as for `Panels`. Rows 1 and 2 of `shapes`
    hold the least and the greatest value of each within `span[0]`, and row 0 is scratch."""

    rates: Floats
    jumps: Floats
    heights: Floats
    shapes: Floats
    span: Floats


def _scales(process: Process, past: Past, start: float) -> Scales:
    count, decays = process.n_types, process.decays
    jumps = np.zeros((count + 1, len(decays), count))
    for p, term in enumerate(process.terms):
        jumps[:-1, p] = decays[p] * term.matrix.T
    state = past.state(bank_of(np.array([decays]), count), start, count)[0]
    return Scales(decays, jumps, np.ascontiguousarray(np.einsum("jp,jpi->pi", state, jumps[:-1])))


def _mixtures(process: Process, past: Past, start: float, end: float) -> tuple[Mixtures, int]:
    """And the number of each type's rates."""
    count, groups = process.n_types, list(process.jacobians(past.span(start, end)))
    distinct, depth = groups[0][1].distinct, groups[0][1].bank.moments[0]
    rates, heights = (
        np.ones((count, padded(distinct))),
        np.zeros((count, depth + 1, padded(distinct))),
    )
    jumps = np.zeros((count + 1, *heights.shape))
    for rows, jacobian in groups:
        bank = jacobian.bank
        rates[rows, :distinct] = bank.lanes[0, :distinct]
        weights = jacobian.reading(process.theta(rows)).weights[:, 0]
        state = past.state(bank, start, count)
        for j in range(count):
            first = j * bank.n_rates
            own = weights[:, :, first : first + bank.n_rates]
            lanes = slice(first % distinct, first % distinct + bank.n_rates)
            jumps[j, rows, :depth, lanes] = own
            for k in range(depth):
                heights[rows, : depth - k, lanes] += own[:, k:] * state[k, j]
    return Mixtures(rates, jumps, heights, np.zeros(heights.shape[1:])), distinct


def _across_types(mixtures: Mixtures, count: int) -> Shapes:
    """Where all types share the first `count` rates."""
    n_types, rows = len(mixtures.heights), (mixtures.heights.shape[1] - 1) * count
    jumps, heights = (
        np.zeros((n_types + 1, rows, padded(n_types))),
        np.zeros((rows, padded(n_types))),
    )
    for ours, theirs in zip([heights, *jumps], [mixtures.heights, *mixtures.jumps], strict=True):
        ours[:, :n_types] = theirs[:, :-1, :count].reshape(n_types, rows).T
    rates = mixtures.rates[0, :count].copy()
    return Shapes(rates, jumps, heights, np.zeros((3, rows)), np.full(1, np.nan))


Drives = Scales | Mixtures | Shapes


def drives_of(process: Process, past: Past, start: float, end: float) -> Drives:
    """Just after the start."""
    if process.shared_scales:
        return _scales(process, past, start)
    mixtures, distinct = _mixtures(process, past, start, end)
    shared = process.delay.shares_rates and process.n_types >= _MANY
    return _across_types(mixtures, distinct) if shared else mixtures


@inline
def _scales_now(drives: Scales, i: int) -> float:
    found = 0.0
    for p in range(len(drives.decays)):
        found += drives.heights[p, i]
    return found


@inline
def _mixtures_now(drives: Mixtures, i: int) -> float:
    found = 0.0
    for lane in range(drives.rates.shape[1]):
        found += drives.heights[i, 0, lane]
    return found


@inline
def _shapes_now(drives: Shapes, i: int) -> float:
    found = 0.0
    for r in stride(0, drives.rates.size, 1):
        found += drives.heights[r, i]
    return found


@inline
def _scales_most(drives: Scales, i: int, span: float) -> float:
    found = 0.0
    for p in range(len(drives.decays)):
        height = drives.heights[p, i]
        if span == np.inf:
            found += max(height, 0.0)
        else:
            found += height if height > 0 else height * fade(drives.decays[p] * span)
    return found


@inline
def _mixtures_most(drives: Mixtures, i: int, span: float) -> float:
    return bounds_on(Drive(drives.rates[i], drives.heights[i]), 0.0, span)[1]


@inline
def _shapes_most(drives: Shapes, i: int, span: float) -> float:
    rates, _, heights, shapes, known = drives
    if span != known[0]:
        known[0] = span
        shapes_after(rates, span, shapes, 1)
        for k in stride(0, len(heights), 1):
            m, r = divmod(k, rates.size)
            shapes[2, k] = PEAKS[m] if rates[r] * span >= m else shapes[1, k]
            shapes[1, k] *= m == 0
    found = 0.0
    for k in stride(0, len(heights), 1):
        found += max(heights[k, i] * shapes[1, k], heights[k, i] * shapes[2, k])
    return found


@inline
def _age_shapes(drives: Shapes, delay: float) -> None:
    shapes_after(drives.rates, delay, drives.shapes, 0)
    age_heights(drives.heights, drives.rates.size, drives.shapes, 0)


@inline
def _age_scales(drives: Scales, delay: float) -> None:
    for p in range(len(drives.decays)):
        factor = fade(drives.decays[p] * delay)
        for i in range(drives.heights.shape[1]):
            drives.heights[p, i] *= factor


@inline
def _age_mixtures(drives: Mixtures, delay: float) -> None:
    depth, lanes = drives.shapes.shape
    for i in range(len(drives.rates)):
        heights = drives.heights[i]
        shapes_at(drives.rates[i], delay, drives.shapes)
        for at in stride(0, (depth - 1) * lanes, WIDTH):
            height = filled(0.0)
            for later in stride(at, (depth - 1) * lanes, lanes):
                shape = load(drives.shapes, later - at + at % lanes)
                height = height + load(heights, later) * shape
            store(heights, at, flushed(height))


@inline
def _jump_scales(drives: Scales, kind: int, weight: float) -> None:
    for p in range(len(drives.decays)):
        for i in range(drives.heights.shape[1]):
            added = weight * drives.jumps[np.uint32(kind), p, i]
            drives.heights[p, i] = flushed(drives.heights[p, i] + added)


@inline
def _jump_mixtures(drives: Mixtures | Shapes, kind: int, weight: float) -> None:
    add_scaled(drives.heights, weight, drives.jumps[kind])


# Type i's excitation now; and a bound on it for so long, if no event comes.
excitation = by_class({Scales: _scales_now, Mixtures: _mixtures_now, Shapes: _shapes_now})
most_within = by_class({Scales: _scales_most, Mixtures: _mixtures_most, Shapes: _shapes_most})
move_on = by_class({Scales: _age_scales, Mixtures: _age_mixtures, Shapes: _age_shapes})
jump = by_class({Scales: _jump_scales, Mixtures: _jump_mixtures, Shapes: _jump_mixtures})
