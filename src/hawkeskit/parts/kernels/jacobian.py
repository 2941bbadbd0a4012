"""The chain rule, written once: from a kernel's expansion to what engines read, and back."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import compiled, inline
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import PADDING, aligned
from hawkeskit.loops.linear.sums import Reading
from hawkeskit.loops.recursion import Bank, bank_of
from hawkeskit.parts.kernels.expansion import Expansion

_NONE, _NO_MIX = np.empty(0), np.empty((0, 0, 2))


class Slopes(NamedTuple):
    """For a batch of targets: derivatives of a sum that is linear in the densities.

    `gradient` is in the branching and `slope` in the shape parameters. `cross` has the second
    derivatives in a shape parameter and a branching, and `bend` those in two shape parameters.
    """

    gradient: Floats
    slope: Floats
    cross: Floats
    bend: Floats


@inline
def _place(maps: Floats, at: int) -> tuple[int, int, int, int]:
    _, terms, rows, count = maps.shape
    return (
        at // (terms * rows * count),
        at // (rows * count) % terms,
        at // count % rows,
        at % count,
    )


@compiled
def _spread(bank: Bank, maps: Floats, owners: Ints, theta: Floats, out: Floats) -> None:
    """`out[b, d]` reads from the state the sum of `maps[d]` times the branching, which ends each
    row of `theta`. Only source `owners[d]` counts, unless that is negative."""
    count, lanes = bank.n_rates, bank.lanes[0]
    n_types = owners[-1]
    for at in range(maps.size):
        d, p, q, r = _place(maps, at)
        weight = maps[d, p, q, r]
        if weight != 0:
            first = theta.shape[1] - (maps.shape[1] - p) * n_types
            low, high = (0, n_types) if owners[d] < 0 else (owners[d], owners[d] + 1)
            for b in range(len(theta)):
                for j in range(np.uint32(low), np.uint32(high)):
                    lane = np.uint32(j * count + r)
                    out[b, d, q, lane] += weight * lanes[lane] * theta[b, np.uint32(first + j)]


@compiled
def _chain(
    maps: Floats,
    level: Floats,
    mass: Floats,
    kinds: Ints,
    owners: Ints,
    variances: Floats,
    theta: Floats,
    out: Slopes,
) -> None:
    """Parameter h moves the terms as map `1 + kinds[h]` does, for source `owners[h]` or all."""
    n_maps, terms, rows, count = maps.shape
    n_types, base = mass.shape[1], int(np.sqrt(n_maps))
    # Each map applied to each source's densities less their mass, for one target and term.
    moved, used = np.empty((n_maps, n_types)), np.empty(n_maps, np.bool_)
    # Most of a map is zero. The rest is listed once for each term, as (map, row, rate).
    entries = np.empty((n_maps * rows * count, 3), np.int64)
    for p in range(terms):
        listed = 0
        for k in stride(0, len(entries), 1):
            d, q, r = k // (rows * count), k // count % rows, k % count
            entries[listed, 0], entries[listed, 1], entries[listed, 2] = d, q, r
            listed += maps[d, p, q, r] != 0
        for b in range(len(level)):
            for d in stride(0, n_maps, 1):
                used[d] = False
            for k in stride(0, listed, 1):
                d, q, r = entries[k, 0], entries[k, 1], entries[k, 2]
                weight = maps[d, p, q, r]
                for j in stride(0, n_types, 1):
                    more = weight * (level[b, q, np.uint32(j * count + r)] - mass[q, j, r])
                    moved[d, j] = moved[d, j] + more if used[d] else more
                used[d] = True
            at = np.uint32(p * n_types)
            own = np.uint32(theta.shape[1] - (terms - p) * n_types)
            for j in stride(0, n_types if used[0] else 0, 1):
                out.gradient[b, at + j] = moved[0, j]
            for h in stride(0, kinds.size, 1):
                low, high = (0, n_types) if owners[h] < 0 else (owners[h], owners[h] + 1)
                d, total = 1 + kinds[h], 0.0
                for j in stride(low, high if used[d] else 0, 1):
                    out.cross[b, h, at + j] = moved[d, j]
                    total += theta[b, own + j] * moved[d, j]
                out.slope[b, h] += total
                for g in stride(0, kinds.size, 1):
                    d, total = 1 + base + kinds[h] * base + kinds[g], 0.0
                    first = low if owners[g] < 0 else max(low, owners[g])
                    stop = high if owners[g] < 0 else min(high, owners[g] + 1)
                    for j in stride(first, stop if used[d] else 0, 1):
                        total += theta[b, own + j] * moved[d, j]
                    out.bend[b, h, g] += total
            # Holding the mean weight at 1 bends each weight by the variance of its sensitivity.
            for j in stride(0, variances.size if used[0] else 0, 1):
                h = kinds.size - (1 if owners[-1] < 0 else n_types - j)
                out.bend[b, h, h] -= theta[b, own + j] * variances[j] * moved[0, j]


def _with_sensitivity(maps: Floats, depths: tuple[int, int, int]) -> Floats:
    """The maps once the marks' exponent is one more shape parameter, and the state has rows for
    it."""
    shape_params = int(np.sqrt(len(maps))) * (len(maps) > 1)
    few, some, most = depths
    size = shape_params + 1
    once = slice(most, most + some)
    twice = slice(most + some, None)
    out = np.zeros((1 + size + size**2, maps.shape[1], sum(depths), maps.shape[3]))
    pairs, first = out[1 + size :].reshape(size, size, *out.shape[1:]), maps[1:size, :, :some]
    out[:size, :, :most], out[size, :, once] = maps[:size], maps[0, :, :some]
    pairs[:shape_params, :shape_params, :, :most] = maps[size:].reshape(
        shape_params, shape_params, *maps.shape[1:]
    )
    pairs[:shape_params, shape_params, :, once] = pairs[shape_params, :shape_params, :, once] = (
        first
    )
    pairs[shape_params, shape_params, :, twice] = maps[0, :, :few]
    return out


@lru_cache(32)
def _places(densities: tuple[int, ...], n_types: int, count: int, lanes: int) -> Ints:
    """Where each term of each source lies in a flat state, if every term is one of the densities,
    which are counted by stage and then by rate."""
    stages, rates = np.divmod(densities, count)
    return ((stages * lanes + rates)[:, None] + np.arange(n_types) * count).ravel().astype(np.int32)


class Jacobian:
    """For a kernel at one setting of its shape parameters."""

    def __init__(
        self,
        expansion: Expansion,
        n_types: int,
        learn: Ints | None = None,
        variances: Floats | None = None,
        own_exponents: bool = False,
    ) -> None:
        """`learn` lists the kernel's shape parameters that derivatives are wanted in. With the
        `variances` of each source's sensitivity, the marks' exponent follows them, or each source's
        own."""
        rates, maps, depths, reach, self._pure = expansion
        self.n_types = n_types
        # The lanes' rates repeat after this many.
        self.distinct = rates.size
        self._by_source = len(rates) > 1
        self._variances = _NONE if variances is None else variances
        moments = depths[2:] if variances is None else depths[::-1]
        self.bank = bank_of(rates, n_types, moments, reach)
        kinds = [] if learn is None else learn.tolist()
        owners = [-1] * len(kinds)
        kinds, owners = ([0] * len(kinds), kinds) if self._by_source else (kinds, owners)
        lanes = self.bank.lanes.shape[1]
        ends = [(depth - 1) * lanes + self.bank.used for depth in depths]
        spans = [(0, ends[0], PADDING)] + [(0, ends[1], PADDING)] * len(kinds)
        if self._by_source and self.bank.n_rates == 1:  # each moves one lane
            spans[1:] = [(j - j % PADDING, ends[1], lanes) for j in owners]
        if variances is not None:
            maps = _with_sensitivity(maps, depths)
            marked = list(range(n_types)) if own_exponents else [-1]
            kinds = kinds + [int(np.sqrt(len(maps))) - 1] * len(marked)
            owners = owners + marked
            spans += [(depths[2] * lanes, depths[2] * lanes + ends[0], PADDING)] * len(marked)
        self.maps, self._spans = np.array(maps), np.array(spans)
        self._kinds, self._owners = np.array([kinds, owners], np.int64)

    def reading(self, theta: Floats, first: int = 0, shape_params: bool = False) -> Reading:
        """For targets from `first` on. The derivatives in the `shape_params` serve only a Gram
        matrix."""
        _, terms, _, count = self.maps.shape
        used = self._kinds.size * shape_params
        weights = aligned(len(theta), 1 + used, sum(self.bank.moments), self.bank.lanes.shape[1])
        maps = self.maps[[0, *(1 + self._kinds[:used])]]
        owners = np.array([-1, *self._owners[:used], self.n_types])
        _spread(self.bank, maps, owners, theta, weights)
        densities = tuple(self.maps[0].reshape(terms, -1).argmax(axis=1).tolist())
        places = _places(densities, self.n_types, count, weights.shape[3])
        return Reading(first, theta, weights, self._spans[: 1 + used], places, *self._make_up())

    def _make_up(self) -> tuple[Floats, Floats]:
        """A `Reading`'s blend and mix."""
        amounts = self.maps[0]
        if self._pure:
            return _NONE, _NO_MIX
        if len(amounts) == 1 and not amounts[0, 1:].any() and amounts.shape[2] % PADDING == 0:
            return amounts[0, 0], _NO_MIX
        rows, rates = np.nonzero(amounts.any(axis=0))
        places = np.tile(rows * self.bank.lanes.shape[1] + rates, (len(amounts), 1))
        return _NONE, np.ascontiguousarray(np.dstack([places, amounts[:, rows, rates]]))

    def terms(self, densities: Floats) -> Floats:
        """From a value for each density, shape (n, rows, lanes), to (n, terms * sources)."""
        _, terms, rows, count = self.maps.shape
        theta = np.empty((len(densities), terms * self.n_types))
        mass = np.zeros((rows, self.n_types, count))
        return self._chained(self.maps[:1], densities, mass, theta, 0).gradient

    def costs(self, mass: Floats) -> Floats:
        """The integral of what one unit of each branching adds, from `exposure`."""
        return self.terms(mass.reshape(1, len(mass), -1))[0]

    def slopes(self, level: Floats, mass: Floats, theta: Floats) -> Slopes:
        """From an engine's `level` and the `exposure`."""
        return self._chained(self.maps, level, mass, theta, self._kinds.size)

    def _chained(
        self, maps: Floats, level: Floats, mass: Floats, theta: Floats, shape_params: int
    ) -> Slopes:
        size = maps.shape[1] * self.n_types
        shapes = (size,), (shape_params,), (shape_params, size), (shape_params, shape_params)
        out = Slopes(*(np.zeros((len(level), *shape)) for shape in shapes))
        moving = self._kinds[:shape_params], self._owners[:shape_params]
        variances = self._variances if shape_params else _NONE
        level, mass = np.ascontiguousarray(level), np.ascontiguousarray(mass)
        _chain(maps, level, mass, *moving, variances, theta, out)
        return out
