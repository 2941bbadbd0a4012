"""The chain rule, written once: from a kernel's expansion to what engines read, and back."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import borrowing, compiled, inline
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import PADDING, WIDTH, aligned, load, store
from hawkeskit.loops.gram import in_vectors
from hawkeskit.loops.linear.dense import DenseTask
from hawkeskit.loops.linear.sums import Columns, Reading
from hawkeskit.loops.recursion import Bank, bank_of
from hawkeskit.parts.kernels.expansion import Expansion

_NONE, _NO_MIX, _NO_WEIGHTS = np.empty(0), np.empty((0, 0, 2)), np.empty((0, 0, 0, 0))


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


@inline
def _copy(values: Floats, low: int, high: int, out: Floats) -> None:
    for j in stride(low, high, 1):
        out[j] = values[j]


@borrowing
def _product(one: Floats, low: int, high: int, other: Floats) -> float:
    total = 0.0
    for j in range(np.uint32(low), np.uint32(high)):
        total += one[j] * other[j]
    return total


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
    # For one target: the densities less their mass, by row and rate and then by source; and each
    # map applied to those, for one term.
    step = in_vectors(n_types)
    net, moved, used = (
        np.zeros(rows * count * step),
        np.empty((n_maps, step)),
        np.empty(n_maps, np.bool_),
    )
    # Most of a map is zero. The rest is listed by term, as (map, row and rate).
    entries, firsts = np.empty((maps.size + 1, 2), np.int64), np.zeros(terms + 1, np.int64)
    weights, listed = np.empty(maps.size + 1), 0
    for p in range(terms):
        for k in stride(0, n_maps * rows * count, 1):
            d, at = divmod(k, rows * count)
            entries[listed, 0], entries[listed, 1] = d, at
            weights[listed] = maps[d, p, at // count, at % count]
            listed += weights[listed] != 0
        firsts[p + 1] = listed
    for b in range(len(level)):
        for q in stride(0, rows, 1):
            for j in stride(0, n_types, 1):
                for r in stride(0, count, 1):
                    density = level[b, q, np.uint64(j * count + r)] - mass[q, j, r]
                    store(net, (q * count + r) * step + j, density)
        for p in stride(0, terms, 1):
            for d in stride(0, n_maps, 1):
                used[d] = False
            for k in stride(firsts[p], firsts[p + 1], 1):
                d, first = entries[k, 0], entries[k, 1] * step
                for j in stride(0, n_types, WIDTH):
                    more = load(net, first + j) * weights[k]
                    store(
                        moved, d * step + j, load(moved, d * step + j) + more if used[d] else more
                    )
                used[d] = True
            at, own = p * n_types, theta.shape[1] - (terms - p) * n_types
            if used[0]:
                _copy(moved[0], 0, n_types, out.gradient[b, at:])
            for h in stride(0, kinds.size, 1):
                low, high = (0, n_types) if owners[h] < 0 else (owners[h], owners[h] + 1)
                if used[1 + kinds[h]]:
                    _copy(moved[1 + kinds[h]], low, high, out.cross[b, h, at:])
                    out.slope[b, h] += _product(moved[1 + kinds[h]], low, high, theta[b, own:])
                for g in stride(0, kinds.size, 1):
                    d = 1 + base + kinds[h] * base + kinds[g]
                    first = low if owners[g] < 0 else max(low, owners[g])
                    stop = high if owners[g] < 0 else min(high, owners[g] + 1)
                    if used[d] and first < stop:
                        out.bend[b, h, g] += _product(moved[d], first, stop, theta[b, own:])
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
        used = self._kinds.size * shape_params
        return self._unweighed(theta, first, used)._replace(weights=self._weights(used, theta))

    def task(self, theta: Floats, first: int, columns: Columns | None) -> DenseTask:
        """Of a linear model, for targets from `first` on."""
        used = 0 if columns is None else self._kinds.size
        reading, weigh = self._unweighed(theta, first, used), partial(self._weights, used)
        _, terms, _, count = self.maps.shape
        plain = self._pure and self.bank.moments in ((1,), (3,)) and not self._by_source
        plain = plain and terms == count and (self.maps[0, :, 0] == np.eye(count)).all()
        decays = self._kinds[:used] if plain and not (columns and columns.terms) else None
        return DenseTask(self.bank, reading, columns, weigh=weigh, decays=decays)

    def _weights(self, used: int, theta: Floats) -> Floats:
        """A `Reading`'s, with so many shape parameters."""
        weights = aligned(len(theta), 1 + used, sum(self.bank.moments), self.bank.lanes.shape[1])
        maps = self.maps[[0, *(1 + self._kinds[:used])]]
        owners = np.array([-1, *self._owners[:used], self.n_types])
        _spread(self.bank, maps, owners, theta, weights)
        return weights

    def _unweighed(self, theta: Floats, first: int, used: int) -> Reading:
        _, terms, _, count = self.maps.shape
        densities = tuple(self.maps[0].reshape(terms, -1).argmax(axis=1).tolist())
        places = _places(densities, self.n_types, count, self.bank.lanes.shape[1])
        return Reading(first, theta, _NO_WEIGHTS, self._spans[: 1 + used], places, *self._make_up())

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
