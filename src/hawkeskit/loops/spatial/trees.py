"""Choosing the pairs to sum: all that matter, and one drawn to stand in for each group of the rest.

A stand-in is drawn in proportion to its amplitude, and counts for the amplitude of its whole node.
So the sum has no bias at any parameters, and its errors do not add up over events.
"""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Index, Ints
from hawkeskit.loops.compiling.bits import rough_exp2, rough_log2
from hawkeskit.loops.compiling.jit import compiled, inline
from hawkeskit.loops.compiling.strides import stride
from hawkeskit.loops.hashing import combine
from hawkeskit.loops.spatial.delays import piece_of
from hawkeskit.loops.spatial.features import TIME
from hawkeskit.loops.spatial.pairs import Lists, Targets

# Level v cuts the sources into blocks of 2^(LEAF_BITS + LEVEL_BITS v), each with a k-d tree.
LEAF_BITS, LEVEL_BITS = 3, 2
# A node holds the least x, y, z, time and variance of its sources, and then the greatest.
VARIANCE, GREATEST = 4, 5
# A node that can add less than this share of the allowed error is kept only by chance.
_FAINT = 0.05
_combine = inline(combine)


class Forest(NamedTuple):
    """With b blocks at level v, its nodes are `firsts[v] + k`: the roots have k from b to 2b, and
    the children of k are 2k and 2k + 1. `order[v]` lists the sources leaf by leaf, and `singles[v]`
    their amplitudes."""

    firsts: Ints
    bounds: Floats
    amplitudes: Floats
    order: Ints
    singles: Floats


class Envelope(NamedTuple):
    """For each piece of a `DelayTable` with this `shift`: the kernel's greatest value from it on,
    and its least until it. Type j's kernel is about `strengths[j]` times that. Amplitudes take
    variances in this `unit`, so that their powers stay finite."""

    shift: float
    limits: Floats
    strengths: Floats
    tail: float
    unit: float


class Precision(NamedTuple):
    """A node is opened if its error could pass this `share` of the target's rate. Of what a node
    adds, the part `unsure` counts as error anyway, since its sources' derivatives differ."""

    share: float
    unsure: float
    seed: int


@inline
def _judged(envelope: Envelope, bounds: Floats, node: Index, point: Floats) -> tuple[float, float]:
    """About the most that a unit of the node's amplitude adds, and the least as a share of that."""
    near = far = 0.0
    for d in range(3):
        below, above = bounds[node, d] - point[d], point[d] - bounds[node, GREATEST + d]
        near += max(below, above, 0.0) ** 2
        far += min(below, above) ** 2
    narrow, wide = bounds[node, VARIANCE], bounds[node, GREATEST + VARIANCE]
    if envelope.tail:
        most = rough_exp2(-(1 + envelope.tail) * rough_log2((near + narrow) / envelope.unit))
        lost = (1 + envelope.tail) * (1 - (near + narrow) / (far + wide))
    else:
        most = rough_exp2(-0.7213 * near / wide)
        lost = (far / narrow - near / wide) / 2
    shift, limits = envelope.shift, envelope.limits
    soonest = piece_of(shift, len(limits), point[TIME] - bounds[node, GREATEST + TIME])
    latest = piece_of(shift, len(limits), point[TIME] - bounds[node, TIME])
    highest = limits[soonest, 0]
    return most * highest, max(1 - lost, 0.0) * limits[latest, 1] / (highest + 1e-300)


@inline
def _drawn(forest: Forest, level: int, k: int, leaves: int, draw: float) -> int:
    """The place in the level's order at which node k's amplitudes add up to the draw."""
    first = forest.firsts[level]
    while k < leaves:
        left = forest.amplitudes[np.uint64(first + 2 * k)]
        k = 2 * k + (draw >= left)
        draw -= left * (draw >= left)
    place = chosen = (k - leaves) << LEAF_BITS
    for at in range(place, place + (1 << LEAF_BITS) - 1):
        draw -= forest.singles[np.uint32(level), np.uint64(at)]
        chosen += draw >= 0
    return chosen


@inline
def _block_before(low: int, edge: int, high: int, levels: int) -> int:
    """The level of the longest block that ends at the edge and is no longer than what follows it,
    so that its delays are alike; or -1 if there is none."""
    level = -1
    while level + 1 < levels:
        size = 1 << (LEAF_BITS + LEVEL_BITS * (level + 1))
        if edge & (size - 1) or size > min(edge - low, max(high - edge, 1 << LEAF_BITS)):
            break
        level += 1
    return level


@compiled
def fill_lists(
    forest: Forest,
    envelope: Envelope,
    precision: Precision,
    targets: Targets,
    backgrounds: Floats,
    out: Lists,
) -> int:
    """Returns the number of targets whose lists there was room for."""
    levels, stack, used = len(forest.order), np.empty(128, np.int64), 0
    bounds, listed, factors = forest.bounds, out.sources, out.factors
    for i in range(len(backgrounds)):
        point, known = targets.points[i], backgrounds[i]
        key = _combine(np.uint64(precision.seed), np.uint64(targets.pasts[i, 0, 1] + (i << 32)))
        for j in range(envelope.strengths.size):
            low, high = targets.pasts[i, j, 0], targets.pasts[i, j, 1]
            if used + high - low > listed.size:
                return i
            out.spans[i, j, 0], edge = used, high
            while edge > low:
                level = _block_before(low, edge, high, levels)
                if level < 0:
                    edge -= 1
                    listed[used], factors[used] = edge, 1.0
                    used += 1
                    continue
                depth, first = LEVEL_BITS * level, forest.firsts[level]
                edge -= 1 << (LEAF_BITS + depth)
                blocks = forest.order.shape[1] >> (LEAF_BITS + depth)
                leaves, waiting = blocks << depth, 1
                stack[0] = blocks + (edge >> (LEAF_BITS + depth))
                while waiting:
                    waiting -= 1
                    k = stack[waiting]
                    node = np.uint64(first + k)
                    amplitude = forest.amplitudes[node]
                    most, kept = _judged(envelope, bounds, node, point)
                    most *= amplitude * envelope.strengths[j]
                    allowed = precision.share * known
                    if most * (1 - kept * (1 - precision.unsure)) <= allowed:
                        known += most * kept
                        draw = (_combine(key, node) >> np.uint64(11)) * 2.0**-53
                        chance = min(most / (_FAINT * allowed + 1e-300), 1.0)
                        if draw < chance:
                            at = _drawn(forest, level, k, leaves, draw / chance * amplitude)
                            listed[used] = forest.order[level, at]
                            factors[used] = amplitude / (chance * forest.singles[level, at])
                            used += 1
                    elif k < leaves:
                        stack[waiting], stack[waiting + 1] = 2 * k, 2 * k + 1
                        waiting += 2
                    else:
                        known += most * kept
                        at = (k - leaves) << LEAF_BITS
                        for n in stride(0, 1 << LEAF_BITS, 1):
                            listed[used + n], factors[used + n] = forest.order[level, at + n], 1.0
                        used += 1 << LEAF_BITS
            out.spans[i, j, 1] = used
    return len(backgrounds)
