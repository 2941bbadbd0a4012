"""Other time scales for one pair, given the rest of its target's fit. A climb cannot reach them,
since each pair's likelihood has peaks of its own."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.loops.linear.grid import grid_rows, thin
from hawkeskit.loops.linear.rows import states_at_events
from hawkeskit.loops.recursion import bank_of
from hawkeskit.optimise.problem import Problem
from hawkeskit.optimise.rows import fit_rows
from hawkeskit.optimise.search import log_grid, peaks_above
from hawkeskit.optimise.survey import baseline_rows

# A target with more events is judged on a sample, in which only a clear gain counts.
_ALL_EVENTS, _SAMPLE, _CLEAR_GAIN = 20_000, 2000, 6.0
# Up to this many types, the other sources are refitted one by one, and not as their sum.
FEW_TYPES = 6
# A peak this far below the present one may pass it, once every decay has followed.
_WITHIN_REACH = 1.0
# With many types a fit at each decay stops a step sooner, since a climb follows anyway.
_SLACK = 0.05


class Move(NamedTuple):
    gain: float
    source: int
    log_decay: float
    branching: float


def pair_moves(problem: Problem, target: int, theta: Floats, shape_params: Floats) -> list[Move]:
    """From this row of theta and its shape parameters, the most promising first."""
    source = problem.weighed(shape_params).source.resident
    count, layout = problem.n_types, problem.layout
    size = source.counts[target]
    own = np.exp(problem.own_shape_params(shape_params))
    whole = size <= _ALL_EVENTS
    few = count <= FEW_TYPES
    shares = (np.arange(count) == target) * (1.0 if whole else _SAMPLE / size)
    reads = thin(source.piece.stream, shares, size)
    if not reads.size:
        return []
    grid = log_grid(problem.decay_range, 1.6 if few and whole else 3)
    decays, sources, piece = np.exp(grid), np.arange(count), source.piece
    # The last decay is each source's own.
    states = np.empty((reads.size, count, grid.size + 1), np.float32)
    edges = grid_rows(piece.stream, decays, reads, np.arange(reads.size), states)
    costs = np.maximum(source.total_weights[:, None] + edges, 0.0) / decays
    bank, present = bank_of(own[:, None], count), np.empty((reads.size, count))
    states_at_events(piece.stream, bank, bank.states(), reads, present)
    states[:, :, -1] = present
    costs = np.column_stack([costs, piece.exposure(bank)[0, :, 0] / own])
    # The states are multiplied by jumps.
    jumps = theta[layout.branching] * own
    parts, spent = present.T * jumps[:, None], costs[:, -1] * jumps
    total = parts.sum(axis=0)
    levels = baseline_rows(source.piece, reads)
    moves = []
    first = theta[layout.levels] + 0.01 * problem.poisson(0)[target]
    for j in np.flatnonzero(problem.allowed[target]).tolist():
        others = (jumps > 0) & (sources != j)
        rest, paid = parts[others], spent[others]
        if not few and others.any():
            rest = np.maximum(total - parts[j], 0.0)[None]
            paid = paid.sum(keepdims=True)
        x = np.vstack([levels, rest * (rest > 1e-30), total[None]]).astype(np.float32, order="C")
        prices = np.column_stack([np.tile([*source.costs, *paid], (grid.size + 1, 1)), costs[j]])
        thetas, gains = np.zeros(prices.shape), np.zeros(grid.size + 1)
        start = np.append(first, np.ones(paid.size))
        fit_rows(
            states[:, j : j + 1].copy(),
            x,
            prices * (reads.size / size),
            np.ones(1),
            start,
            layout.n_levels,
            0.0 if few else _SLACK,
            thetas,
            gains,
        )
        least = gains[-1] + (-_WITHIN_REACH * few if whole else _CLEAR_GAIN)
        for g in peaks_above(gains[:-1], least)[: 3 if few else 1]:
            elsewhere = abs(grid[g] - np.log(own[j])) > 0.5 or not jumps[j]
            if elsewhere and gains[g] > max(least, 0.01):
                moves.append(Move(gains[g] - gains[-1], j, grid[g], thetas[g, -1] / decays[g]))
    return sorted(moves, reverse=True)
