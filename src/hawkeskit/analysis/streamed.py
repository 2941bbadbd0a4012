"""The check of events that are streamed: residuals are binned, so memory does not grow."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from hawkeskit.analysis.check import LAGS, SHORT, Check, Evidence, conclude, examine, type_tests
from hawkeskit.analysis.drift import Bins, binnings, drift_from, drift_sums
from hawkeskit.analysis.intensity import Rows, source_for
from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.engines.arrays import PieceArrays
from hawkeskit.families.choice import family_of
from hawkeskit.loops.compiling.jit import compiled
from hawkeskit.loops.linear.rows import since_last
from hawkeskit.loops.recursion import Opening
from hawkeskit.parts.process import Process
from hawkeskit.sources.source import added
from hawkeskit.sources.stored import StoredEvents


class _Tally(NamedTuple):
    """By type, for a run of pieces. A residual r counts as 1 - exp(-r), which should be uniform.

    `opening` is the integral up to the first event, whose residual is not binned yet, and
    `closing` that since the last; with no event they are NaN and the whole. `products` sums the
    centred uniforms, and their products at each lag from 0.
    """

    bins: Ints
    products: Floats
    opening: Floats
    closing: Floats
    totals: Floats
    possible: bool
    cells: list[Floats]


@compiled
def _tally(
    types: Ints, reached: Floats, bins: Ints, products: Floats, opening: Floats, last: Floats
) -> None:
    before = np.zeros((len(bins), LAGS))
    for n in range(types.size):
        i = np.uint32(types[n])
        residual, last[i] = max(reached[n] - last[i], 0.0), reached[n]
        if np.isnan(opening[i]):
            opening[i] = residual
            continue
        uniform = -np.expm1(-residual)
        bins[i, min(int(uniform * bins.shape[1]), bins.shape[1] - 1)] += 1
        centred = uniform - 0.5
        products[i, 0] += centred
        products[i, 1] += centred * centred
        for lag in range(LAGS - 1, -1, -1):
            products[i, 2 + lag] += centred * before[i, lag]
            before[i, lag] = before[i, lag - 1] if lag else centred


def _on_piece(
    process: Process,
    span: float,
    every: list[Bins | None],
    piece: PieceArrays,
    openings: list[Opening | None],
) -> _Tally:
    events, count = piece.events, process.n_types
    rates, reached, baselines, totals = family_of(process).at_events(process, span, piece, openings)
    # A multiple of 20 bins, so that one edge marks the very short residuals.
    bins = np.zeros((count, 20 * int(np.clip(100_000 // count, 1, 100))), np.int64)
    products, opening, last = np.zeros((count, 2 + LAGS)), np.full(count, np.nan), np.zeros(count)
    _tally(events.types[events.scored()], reached, bins, products, opening, last)
    since_last(events.types[events.scored()], reached, count)
    cells = drift_sums(process, every, events, Rows(rates, reached, baselines, totals))
    return _Tally(bins, products, opening, totals - last, totals, bool(rates.all()), cells)


def _with_residuals(bins: Ints, residuals: Floats) -> Ints:
    """One more for each type, unless it is NaN."""
    known = np.flatnonzero(~np.isnan(residuals))
    bins = bins.copy()
    places = (-np.expm1(-np.maximum(residuals[known], 0.0)) * bins.shape[1]).astype(np.int64)
    bins[known, np.minimum(places, bins.shape[1] - 1)] += 1
    return bins


def _joined(one: _Tally, two: _Tally) -> _Tally:
    across, early = one.closing + two.opening, ~np.isnan(one.opening)
    return _Tally(
        _with_residuals(one.bins + two.bins, np.where(early, across, np.nan)),
        one.products + two.products,
        np.where(early, one.opening, across),
        np.where(np.isnan(two.opening), one.closing, 0.0) + two.closing,
        one.totals + two.totals,
        one.possible and two.possible,
        added(one.cells, two.cells),
    )


def _tests(bins: Ints, products: Floats) -> Floats:
    """As `check.type_tests` gives them, for each row."""
    sizes, out = bins.sum(axis=1), np.full((len(bins), 5), np.nan)
    for i in np.flatnonzero(sizes):
        shares = np.cumsum(bins[i]) / sizes[i]
        distance = np.abs(shares - np.arange(1, shares.size + 1) / shares.size).max()
        centred = products[i, 1:] - products[i, 0] ** 2 / sizes[i]
        out[i] = type_tests(sizes[i], distance, shares[round(SHORT * shares.size) - 1], centred)
    return out


def check_stored(process: Process, stored: StoredEvents, level: float) -> Check:
    """The search for the cause of a misfit uses the source's sample."""
    banks = family_of(process).banks(process, stored.span)
    every = binnings(stored.frame, len(stored))
    work = partial(_on_piece, process, stored.span, every)
    tally = source_for(process, stored).map_reduce(banks, work, _joined)
    bins = _with_residuals(tally.bins, tally.opening)
    sampled = examine(process, stored.sample)

    def together(chosen: Array) -> list[float]:
        # A rare type's residuals are short, as the long ones do not fit; its count has no such
        # bias.
        expected, counts = tally.totals[chosen].sum(), stored.counts[chosen].sum()
        return (
            [float(2 * ndtr(-abs(counts - expected) / np.sqrt(expected)))] if expected > 10 else []
        )

    drift = None
    if tally.possible:
        drift = drift_from(process, stored.frame, every, tally.cells, tally.totals.sum())
    evidence = Evidence(
        _tests(bins, tally.products),
        tally.totals,
        np.maximum(tally.closing, 0.0),
        together,
        drift,
        sampled.by_type,
        np.empty(0),
        np.empty(0, np.int32),
        sampled.lead,
    )
    return replace(conclude(process, evidence, stored.counts, stored.sample, level), binned=bins)
