"""Low-rank factors under any kernel: what they remember, and how an event feeds and reads that.

A filter is a bank whose sources are the factors. Fed by `feed`, its state holds the height of each
Erlang shape, latest stage first, so that `age` moves it on and its last row is the excitation. A
diagonal is a filter of one factor, with a state for each type.
"""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Index, Ints
from hawkeskit.loops.compiling.jit import inline
from hawkeskit.loops.recursion import Bank, bank_of


class Filter(NamedTuple):
    """Type j feeds it by `v[j]`, shape (terms, factors), and reads it by `u[j]`. `maps` are an
    expansion's times the rates, and `entries` lists their rows that are not zero, in order."""

    bank: Bank
    maps: Floats
    entries: Ints
    u: Floats
    v: Floats
    by_type: bool

    @staticmethod
    def of(rates: Floats, maps: Floats, u: Floats | None, v: Floats) -> Filter:
        """With no `u`, that of a diagonal."""
        # Ageing three rows takes the first for the largest, which heights need not be.
        maps = np.pad(maps * rates[0], ((0, 0), (0, 0), (0, maps.shape[2] == 3), (0, 0)))
        bank = bank_of(rates, v.shape[2], (maps.shape[2],))
        entries = np.argwhere(maps.any(axis=3)).copy()
        readers = np.ones((len(v), 1)) if u is None else u
        return Filter(bank, maps, entries, np.array(readers), np.array(v, order="C"), u is None)

    def states(self) -> Floats:
        return self.bank.states(len(self.u) if self.by_type else 1)

    def opened(self, sources: Floats) -> Floats:
        """Its states, from those of each source, shape (rows, types, rates)."""
        states, live = self.states(), np.flatnonzero(sources.any(axis=(0, 2)))
        _, _, depth, n_rates = self.maps.shape
        kept = "j" * self.by_type
        fed = np.einsum(f"kjx,jpr->k{kept}prx", sources[:depth, live], self.v[live])
        own = live if self.by_type else 0
        for k, amounts in enumerate(fed):
            heights = np.einsum("...prx,pmx->...mrx", amounts, self.maps[0, :, k:][:, ::-1])
            lanes = self.v.shape[2] * n_rates
            states[own, k:, :lanes] += heights.reshape(*heights.shape[:-2], lanes)
        return states


def filters_of(
    rates: Floats, maps: Floats, u: Floats, v: Floats, diagonal: Floats | None
) -> list[Filter]:
    own = [] if diagonal is None else [Filter.of(rates, maps, None, diagonal[:, :, None])]
    return [Filter.of(rates, maps, u, v), *own]


@inline
def feed(one: Filter, state: Floats, source: Index, weight: float) -> None:
    n_rates, last = one.bank.n_rates, len(state) - 1
    for k in range(len(one.entries)):
        if one.entries[k, 0]:
            break
        p, m = one.entries[k, 1], one.entries[k, 2]
        for r in range(one.v.shape[2]):
            amount, first = weight * one.v[source, p, r], np.uint32(r * n_rates)
            for x in range(np.uint32(n_rates)):
                state[last - m, first + x] += amount * one.maps[0, p, m, x]


@inline
def felt(one: Filter, state: Floats, factor: int) -> float:
    found, first = 0.0, np.uint32(factor * one.bank.n_rates)
    for x in range(np.uint32(one.bank.n_rates)):
        found += state[len(state) - 1, first + x]
    return found


@inline
def to_come(one: Filter, state: Floats, factor: int) -> float:
    """The integral from now on of what is felt."""
    found, first = 0.0, np.uint32(factor * one.bank.n_rates)
    for m in range(len(state)):
        for x in range(np.uint32(one.bank.n_rates)):
            found += state[m, first + x] / one.bank.lanes[0, x]
    return found
