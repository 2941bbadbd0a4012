"""The filter, smoother and sampler of a hidden gain, which moves only at background events.

So the gain is constant between events, and a step costs one exponential for each level.
"""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.loops.compiling.draws import exponential, uniform
from hawkeskit.loops.compiling.jit import add_log, compiled, fade, inline, least
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.compiling.vectors import PADDING, WIDTH, add_to, filled, load, store, total

# No level's chance falls below the floor, and no factor below exp(-_FADED), so their product is
# never subnormal.
_FLOOR, _FADED = 1e-130, 400.0
# The smoother keeps the filter's state for this many steps, and works out the rest again.
_BLOCK = 1 << 16
# The rows of the smoother's sums.
STAYS, UPS, DOWNS, JUMPS, ARRIVALS, BACKGROUNDS, EXPOSURES, STARTS = range(8)


class Chain(NamedTuple):
    """Ascending `levels`, padded with the last. At a background event the gain at level k stays,
    moves up or down by one, or jumps, with these chances. A jump lands by the `law`."""

    levels: Floats
    stay: Floats
    up: Floats
    down: Floats
    jump: Floats
    law: Floats


class Terms(NamedTuple):
    """In step s the baseline's integral is `exposure[s]`. Then comes an event with this `baseline`
    and `excitation`; or none, and they are 0 and 1. The gain is drawn afresh at the `heads`.

    It cannot move at an event that is `tied` with the next. Otherwise it could visit a level of any
    height for no time at all, and the likelihood would have no maximum.
    """

    exposure: Floats
    baseline: Floats
    excitation: Floats
    heads: Array
    tied: Array


@inline
def _forward(
    chain: Chain, terms: Terms, s: int, state: Floats, kept: Floats, at: int, moves: Floats
) -> tuple[float, float]:
    """Move the state over step s. From `at`, `kept` receives the state before the event, and the
    factors that led to it. Returns that state's sum, and its sum times the levels."""
    size, lowest = chain.levels.size, chain.levels[0]
    exposure, baseline, excitation = terms.exposure[s], terms.baseline[s], terms.excitation[s]
    survived, gained, jumped = filled(0.0), filled(0.0), filled(0.0)
    for k in stride(0, size, WIDTH):
        levels = load(chain.levels, k)
        factor = fade(least((levels - lowest) * exposure, _FADED))
        before = factor * (load(chain.law, k) if terms.heads[s] else load(state, k))
        store(kept, at + k, before)
        store(kept, at + size + k, factor)
        weighed = before * levels
        store(moves, PADDING + k, weighed * load(chain.up, k))
        store(moves, 2 * PADDING + size + k, weighed * load(chain.down, k))
        survived, gained = survived + before, gained + weighed
        jumped = jumped + weighed * load(chain.jump, k)
    mass, moment, leaving = total(survived), total(gained), total(jumped)
    scale = 1 / max(excitation * mass + baseline * moment, 1e-300)
    for k in stride(0, size, WIDTH):
        before = load(kept, at + k)
        moved = before * load(chain.levels, k) * load(chain.stay, k) + load(chain.law, k) * leaving
        moved = moved + load(moves, PADDING + k - 1) + load(moves, 2 * PADDING + size + k + 1)
        if terms.tied[s]:
            moved = before * load(chain.levels, k)
        store(state, k, before * (excitation * scale) + moved * (baseline * scale) + _FLOOR)
    return mass, moment


@compiled
def filter_gain(
    chain: Chain,
    terms: Terms,
    gains: Floats,
    spent: Floats,
    lasts: Ints,
    states: Floats,
    chances: Floats,
) -> None:
    """Given all that came before: the mean gain at the end of each step, and the integral of the
    background's rate over it. Gain c has the steps up to `lasts[c]`. `states[c]` holds its levels'
    chances before them, unless the first is a head, and receives those after. So does each
    row of `chances` for its step, unless that is empty."""
    size, first = chain.levels.size, 0
    kept, moves = np.zeros(2 * size), np.zeros(2 * size + 3 * PADDING)
    for c, last in enumerate(lasts):
        state = states[c]
        for s in range(first, last + 1):
            mass, moment = _forward(chain, terms, s, state, kept, 0, moves)
            gains[s] = moment / mass
            spent[s] = max(chain.levels[0] * terms.exposure[s] - np.log(mass), 0.0)
            for k in stride(0, size if chances.size else 0, 1):
                chances[s, k] = state[k]
        first = last + 1


@inline
def _backward(
    chain: Chain, terms: Terms, s: int, future: Floats, kept: Floats, at: int, sums: Floats
) -> tuple[float, float, float]:
    """Move `future`, the relative likelihood of all later events, back over step s. Returns the
    derivatives in the step's excitation and baseline, and its mean gain."""
    size = chain.levels.size
    exposure, baseline, excitation = terms.exposure[s], terms.baseline[s], terms.excitation[s]
    landings, jumps = filled(0.0), filled(0.0)
    for k in stride(0, size, WIDTH):
        landings = landings + load(chain.law, k) * load(future, PADDING + k)
        jumps = jumps + load(kept, at + k) * load(chain.levels, k) * load(chain.jump, k)
    landed, jumped = total(landings), total(jumps)
    triggered, spontaneous = filled(0.0), filled(0.0)
    moved_at = 2 * PADDING + size
    for k in stride(0, size, WIDTH):
        before, later = load(kept, at + k), load(future, PADDING + k)
        moved = load(chain.stay, k) * later + load(chain.jump, k) * landed
        moved = moved + load(chain.up, k) * load(future, PADDING + k + 1)
        moved = moved + load(chain.down, k) * load(future, PADDING + k - 1)
        moved = (later if terms.tied[s] else moved) * load(chain.levels, k)
        store(future, moved_at + k, later * excitation + moved * baseline)
        triggered, spontaneous = triggered + before * later, spontaneous + before * moved
    by_excitation, by_baseline = total(triggered), total(spontaneous)
    scale = 1 / max(excitation * by_excitation + baseline * by_baseline, 1e-300)
    mean, moving = filled(0.0), 0.0 if terms.tied[s] else baseline * scale
    for k in stride(0, size, WIDTH):
        before, levels = load(kept, at + k), load(chain.levels, k)
        later, share = load(future, PADDING + k), before * levels * moving
        add_to(sums, STAYS * size + k, share * later)
        add_to(sums, UPS * size + k, share * load(future, PADDING + k + 1))
        add_to(sums, DOWNS * size + k, share * load(future, PADDING + k - 1))
        add_to(sums, JUMPS * size + k, share * landed)
        add_to(sums, ARRIVALS * size + k, later * (jumped * moving))
        chance = before * (load(future, moved_at + k) * scale)
        add_to(sums, BACKGROUNDS * size + k, chance - before * later * (excitation * scale))
        add_to(sums, EXPOSURES * size + k, chance * exposure)
        if terms.heads[s]:
            add_to(sums, STARTS * size + k, chance)
        mean = mean + chance * levels
    for k in stride(0, size, WIDTH):
        earlier = load(future, moved_at + k) * scale * load(kept, at + size + k)
        store(future, PADDING + k, filled(1.0) if terms.heads[s] else earlier + _FLOOR)
    return by_excitation * scale, by_baseline * scale, total(mean)


@compiled
def smooth_gain(chain: Chain, terms: Terms, out: Floats, sums: Floats) -> float:
    """The log-likelihood, without the excitation's integral.

    The rows of `out` receive its derivative in each step's excitation and baseline, and the mean
    gain there given all events. `sums` receives its derivatives in the chain's chances; and each
    level's expected background events, exposure, and number of fresh starts.
    """
    size, count = chain.levels.size, terms.exposure.size
    state, moves = np.zeros(size), np.zeros(2 * size + 3 * PADDING)
    kept = np.empty(2 * size * min(count, _BLOCK))
    blocks = (count + _BLOCK - 1) // _BLOCK
    openings = np.empty((blocks, size))
    value, product = 0.0, 1.0
    for block in range(blocks):
        for k in range(size):
            openings[block, k] = state[k]
        for s in stride(block * _BLOCK, min(count, (block + 1) * _BLOCK), 1):
            mass, moment = _forward(chain, terms, s, state, kept, 2 * size * (s % _BLOCK), moves)
            density = terms.excitation[s] * mass + terms.baseline[s] * moment
            value, product = add_log(value - chain.levels[0] * terms.exposure[s], product, density)
    future = np.zeros(2 * size + 2 * PADDING)
    for k in range(size):
        future[PADDING + k] = 1.0
    for block in range(blocks - 1, -1, -1):
        low, high = block * _BLOCK, min(count, (block + 1) * _BLOCK)
        for s in stride(low, high if block + 1 < blocks else low, 1):
            _forward(chain, terms, s, openings[block], kept, 2 * size * (s - low), moves)
        for done in stride(0, high - low, 1):
            s = high - 1 - done
            found = _backward(chain, terms, s, future, kept, 2 * size * (s - low), sums)
            out[0, s], out[1, s], out[2, s] = found
    return value + np.log(product)


@inline
def _pick(chances: Floats, uniform: float) -> int:
    k = 0
    uniform -= chances[0]
    while uniform > 0 and k + 1 < chances.size:
        k += 1
        uniform -= chances[k]
    return k


@compiled
def draw_background(
    rng: np.random.Generator, chain: Chain, start: Floats, ends: Floats, most: int, sizes: Ints
) -> Floats:
    """For each path in turn: its background events, as values of the baseline's integral. The gain
    is drawn afresh at each of the `ends`, of which the last is the window's. `sizes` receives the
    paths' counts. It stops short after `most` in all."""
    places, count = np.empty(1024), 0
    for path in range(sizes.size):
        k, place, period = _pick(start, uniform(rng)), 0.0, 0
        while count < most and period < ends.size:
            place += exponential(rng) / chain.levels[k]
            if place >= ends[period]:
                k, place = _pick(chain.law, uniform(rng)), ends[period]
                period += 1
                continue
            if count == places.size:
                places = np.concatenate((places, places))
            places[count] = place
            count += 1
            sizes[path] += 1
            move = uniform(rng) - chain.up[k]
            if move < 0:
                k += 1
            elif move < chain.down[k]:
                k -= 1
            elif move < chain.down[k] + chain.jump[k]:
                k = _pick(chain.law, uniform(rng))
    return places[:count]
