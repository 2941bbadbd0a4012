"""A kernel as a sum of Erlang densities, which is all that the engines know of it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import HORIZON

# In the log of a parameter: it balances a second difference's bias against its rounding.
NUDGE = 1e-4


class Expansion(NamedTuple):
    """Term p is the sum over m and r of `maps[0, p, m, r]` times the Erlang density of m + 1
    stages at `rates[source, r]`. `rates` has one row if all sources share it.

    Where derivatives were asked for, further maps give those in each shape parameter, and then in
    each pair of them. Derivatives of order k need only `depths[k]` values of m. In a `pure` one,
    each term is one density.
    """

    rates: Floats
    maps: Floats
    depths: tuple[int, int, int]
    reach: float = HORIZON
    pure: bool = False


class Erlang(NamedTuple):
    """This `share` of delays are the sum of so many exponential `stages`, each at this `rate`."""

    share: float
    stages: int
    rate: float


def overlaps(expansion: Expansion, source: int = 0) -> Floats:
    """The integral of the product of each two terms."""
    rates, maps = expansion.rates[min(source, len(expansion.rates) - 1)], expansion.maps[0]
    m, a = (
        grid.reshape(-1, 1) for grid in np.meshgrid(np.arange(maps.shape[1]), rates, indexing="ij")
    )
    logs = (
        gammaln(m + m.T + 1) - gammaln(m + 1) - gammaln(m.T + 1) - (m + m.T + 1) * np.log(a + a.T)
    )
    weights = maps.reshape(len(maps), -1)
    return weights @ np.exp(logs + (m + 1) * np.log(a) + (m.T + 1) * np.log(a.T)) @ weights.T


def erlang_densities(rates: Floats, stages: int, delays: Floats) -> Floats:
    """Of 1 stage and up, shape (delays, stages, *rates.shape)."""
    x = np.multiply.outer(delays, rates)[:, None]
    m = np.arange(stages).reshape(-1, *[1] * rates.ndim)
    return rates * np.exp(xlogy(m, x) - x - gammaln(m + 1))


def stage_step(size: int) -> Floats:
    """The derivative of the density of k stages in its log rate is k times itself less the next."""
    return np.diag(np.arange(1.0, size + 1)) - np.diag(np.arange(1.0, size), 1)


def nudges_of(count: int) -> Floats:
    """Moves of `count` parameters from which `differences` follow. The first moves none."""
    axes = NUDGE * np.eye(count)
    pairs = [(a, b) for a in range(count) for b in range(a + 1, count)]
    across = [axes[a] + sign * axes[b] for a, b in pairs for sign in (1, -1)]
    moves = np.array([*axes, *across]).reshape(-1, count)
    return np.vstack([np.zeros(count), moves, -moves])


def differences(values: Floats, count: int) -> tuple[Floats, Floats]:
    """First and second derivatives, from the values at each of `nudges_of(count)`."""
    ahead, behind = np.split(values[1:], 2)
    first = (ahead[:count] - behind[:count]) / (2 * NUDGE)
    bends = (ahead + behind - 2 * values[0]) / NUDGE**2
    second = np.zeros((count, count, *values.shape[1:]))
    second[np.diag_indices(count)] = bends[:count]
    rows, columns = np.triu_indices(count, 1)
    second[rows, columns] = second[columns, rows] = (bends[count::2] - bends[count + 1 :: 2]) / 4
    return first, second


def expand_mixture(
    mixture: Callable[..., Sequence[Erlang]], shape_params: Floats, derivatives: bool
) -> Expansion:
    """Of one term, from its components as a function of its parameters. Each has its own lane."""
    count = shape_params.size
    nudges = nudges_of(count) if derivatives else np.zeros((1, count))
    tried = np.array([mixture(*np.exp(shape_params + nudge)) for nudge in nudges])
    shares, stages, rates = tried.transpose(2, 0, 1)
    depth = int(stages.max())
    size = depth + 2 * derivatives
    density = np.eye(size)[stages[0].astype(int) - 1].T
    maps = (shares[0] * density)[None]
    if derivatives:
        once = stage_step(size).T @ density
        twice = stage_step(size).T @ once
        share_1, share_2 = (part[..., None, :] for part in differences(shares, count))
        rate_1, rate_2 = (part[..., None, :] for part in differences(np.log(rates), count))
        first = share_1 * density + shares[0] * rate_1 * once
        mixed = share_1[:, None] * rate_1 + share_1 * rate_1[:, None] + shares[0] * rate_2
        second = share_2 * density + mixed * once + shares[0] * rate_1[:, None] * rate_1 * twice
        maps = np.concatenate([maps, first, second.reshape(-1, *density.shape)])
    return Expansion(rates[:1].copy(), maps[:, None], (depth, depth + derivatives, size))
