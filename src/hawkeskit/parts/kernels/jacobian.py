"""The chain rule, written once: from a kernel's expansion to what engines read, and back."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import compiled, inline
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
def _gather(maps: Floats, level: Floats, mass: Floats, out: Floats) -> None:
    """`out[b, d, p, j]` is `maps[d, p]` applied to source j's densities, less their mass."""
    count = maps.shape[3]
    for at in range(maps.size):
        d, p, q, r = _place(maps, at)
        weight = maps[d, p, q, r]
        if weight != 0:
            for b in range(len(level)):
                for j in range(out.shape[3]):
                    out[b, d, p, j] += weight * (level[b, q, j * count + r] - mass[q, j, r])


@compiled
def _contract(
    moved: Floats, kinds: Ints, owners: Ints, variances: Floats, theta: Floats, out: Slopes
) -> None:
    """Parameter h moves the terms as map `1 + kinds[h]` does, for source `owners[h]` or all."""
    targets, maps, terms, n_types = moved.shape
    base = int(np.sqrt(maps))
    first = theta.shape[1] - terms * n_types
    for b in range(targets):
        for p in range(terms):
            row, at = theta[b, first + p * n_types :], p * n_types
            for j in range(n_types):
                out.gradient[b, at + j] = moved[b, 0, p, j]
            for h in range(kinds.size):
                low, high = (0, n_types) if owners[h] < 0 else (owners[h], owners[h] + 1)
                for j in range(low, high):
                    out.cross[b, h, at + j] = moved[b, 1 + kinds[h], p, j]
                    out.slope[b, h] += row[j] * moved[b, 1 + kinds[h], p, j]
                for g in range(kinds.size):
                    both = 1 + base + kinds[h] * base + kinds[g]
                    for j in range(low, high):
                        if owners[g] < 0 or owners[g] == j:
                            out.bend[b, h, g] += row[j] * moved[b, both, p, j]
            # Holding the mean weight at 1 bends each weight by the variance of its sensitivity.
            for j in range(variances.size):
                h = kinds.size - (1 if owners[-1] < 0 else n_types - j)
                out.bend[b, h, h] -= row[j] * variances[j] * moved[b, 0, p, j]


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
        spans = [(0, ends[0])] + [(0, ends[1])] * len(kinds)
        if variances is not None:
            maps = _with_sensitivity(maps, depths)
            marked = list(range(n_types)) if own_exponents else [-1]
            kinds = kinds + [int(np.sqrt(len(maps))) - 1] * len(marked)
            owners = owners + marked
            spans += [(depths[2] * lanes, depths[2] * lanes + ends[0])] * len(marked)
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
        (_, terms, rows, count), n_types = self.maps.shape, self.n_types
        out = np.zeros((len(densities), 1, terms, n_types))
        _gather(
            self.maps[:1], np.ascontiguousarray(densities), np.zeros((rows, n_types, count)), out
        )
        return out.reshape(len(densities), -1)

    def costs(self, mass: Floats) -> Floats:
        """The integral of what one unit of each branching adds, from `exposure`."""
        return self.terms(mass.reshape(1, len(mass), -1))[0]

    def slopes(self, level: Floats, mass: Floats, theta: Floats) -> Slopes:
        """From an engine's `level` and the `exposure`."""
        maps, terms, _, _ = self.maps.shape
        targets = len(level)
        shape_params = self._kinds.size
        moved, size = np.zeros((targets, maps, terms, self.n_types)), terms * self.n_types
        _gather(self.maps, np.ascontiguousarray(level), np.ascontiguousarray(mass), moved)
        shapes = (size,), (shape_params,), (shape_params, size), (shape_params, shape_params)
        out = Slopes(*(np.zeros((targets, *shape)) for shape in shapes))
        _contract(moved, self._kinds, self._owners, self._variances, theta, out)
        return out
