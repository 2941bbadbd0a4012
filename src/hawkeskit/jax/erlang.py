"""The bank's recursion as a plain parallel scan, for kernels that are no shared exponentials."""

from math import factorial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hawkeskit.arrays import Floats, Ints
from hawkeskit.jax.recurrence import FAR, foldings
from hawkeskit.loops.stream import Stream
from hawkeskit.loops.timeline import Timeline

# The entries of the states that are held at a time.
_ENTRIES = 1 << 22


class Steps(NamedTuple):
    """For each event: the delay since the one before, which is `FAR` if it begins a run, and the
    place of the first that it is tied with."""

    delays: Any
    firsts: Ints

    @staticmethod
    def of(times: Floats, runs: Ints) -> Steps:
        delays = np.where(np.diff(runs, prepend=-1) == 0, np.diff(times, prepend=times[:1]), FAR)
        return Steps(delays, np.maximum.accumulate(np.arange(times.size) * (delays > 0)))


class Listed(NamedTuple):
    """The events of a `Stream`, each with its sequence's first window, and its baseline's columns
    as in a `Timeline`."""

    types: Ints
    weights: Floats
    sensitivities: Floats
    heads: Ints
    scored: Any
    which: Ints
    value: Floats

    @staticmethod
    def of(stream: Stream, timeline: Timeline) -> Listed:
        size = stream.times.size
        windows = np.repeat(np.arange(stream.starts.size), np.diff(stream.bounds))
        pieces = timeline.pieces_of(windows, stream.times)
        return Listed(
            stream.types,
            stream.weights if stream.weights.size else np.ones(size),
            stream.sensitivities if stream.sensitivities.size else np.zeros(size),
            stream.heads[windows],
            stream.times >= stream.starts[windows],
            timeline.which[pieces],
            timeline.value[pieces],
        )


def segment_length(events: int, state_size: int) -> int:
    """A power of two, so that few lengths are compiled."""
    return 1 << (max(min(events, _ENTRIES // state_size), 64) - 1).bit_length()


def aged(states: Array, rates: Array, delays: Array) -> Array:
    """Shape (events, ..., rows, lanes), each after its delay."""
    x = foldings(rates, delays.reshape(-1, *[1] * (states.ndim - 1)))
    rows = states.shape[-2]
    unchanged = [(0, 0)] * (states.ndim - 2)
    later = (
        x**m
        / float(factorial(m))
        * jnp.pad(states[..., : rows - m, :], [*unchanged, (m, 0), (0, 0)])
        for m in range(1, rows)
    )
    return jnp.exp(-x) * sum(later, states)


def states_before(carry: Array, fed: Array, rates: Array, delays: Array) -> Array:
    """The state at each event, before what it `fed` is added. `carry` is that after the event
    before the first."""

    def joined(early: tuple[Array, Array], late: tuple[Array, Array]) -> tuple[Array, Array]:
        return jnp.minimum(early[0] + late[0], FAR), aged(early[1], rates, late[0]) + late[1]

    arrived = aged(jnp.concatenate([carry[None], fed[:-1]]), rates, delays)
    return jax.lax.associative_scan(joined, (delays, arrived))[1]
