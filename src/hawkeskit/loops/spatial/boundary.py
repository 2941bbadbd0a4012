"""How much of a round kernel lies in a region.

It is the mean, over the bearings of the region's edge, of the mass within the distance to the edge.
That mass is smooth in the log of the distance, so a few Chebyshev knots hold a place's whole view
of the edge, for a kernel of any width and tail.
"""

import math
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.loops.compiling.bits import log_of
from hawkeskit.loops.compiling.jit import compiled, helper, inline

# Closer than this share of the farthest distance, a place is on the edge's line.
_ON_EDGE = 1e-9
# Knots for each e-folding of the squared distance, and beside those; and the most that there are.
_KNOTS_AN_EFOLD, _LEAST_KNOTS, MOST_KNOTS = 4.0, 8, 184
_SHORT_NODES, _SHORT_WEIGHTS = np.polynomial.legendre.leggauss(3)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
# A segment is short at this share of its squared distance. Others are cut into panels this long,
# in the inverse sinh of the distance along them.
_SHORT, _PANEL = 0.01, 0.7
_HELD = 1024


class Profiles(NamedTuple):
    """The mass of a kernel at place j is `whole` plus, over entries `firsts[j]:firsts[j + 1]`, the
    weighted sum of its masses within these squared distances."""

    firsts: Ints
    squares: Floats
    weights: Floats
    whole: float


@inline
def _reach(point: Floats, ends: Floats) -> tuple[float, float]:
    """The least and the greatest squared distance to a segment."""
    start = length = along = 0.0
    for d in range(3):
        offset, step = ends[d] - point[d], ends[3 + d] - ends[d]
        start += offset * offset
        length += step * step
        along -= offset * step
    share = min(max(along / (length + 1e-300), 0.0), 1.0)
    return start + share * (share * length - 2 * along), max(start, start + length - 2 * along)


@inline
def _square_at(point: Floats, ends: Floats, share: float) -> float:
    square = 0.0
    for d in range(3):
        square += (ends[d] - point[d] + share * (ends[3 + d] - ends[d])) ** 2
    return square


@helper
def _add_nodes(
    point: Floats, up: Floats, ends: Floats, on_edge: float, held: Floats, count: int
) -> int:
    """After `count` others: squared distances along a segment, and the angles that they cover."""
    ax, ay, az = ends[0] - point[0], ends[1] - point[1], ends[2] - point[2]
    dx, dy, dz = ends[3] - ends[0], ends[4] - ends[1], ends[5] - ends[2]
    # The segment, as it is seen from straight above the place.
    height, climb = ax * up[0] + ay * up[1] + az * up[2], dx * up[0] + dy * up[1] + dz * up[2]
    cross = up[0] * (ay * dz - az * dy) + up[1] * (az * dx - ax * dz) + up[2] * (ax * dy - ay * dx)
    length = dx * dx + dy * dy + dz * dz - climb * climb
    if not (length > on_edge and cross * cross > on_edge * length):
        return count
    foot = (height * climb - ax * dx - ay * dy - az * dz) / length
    aside = abs(cross) / length
    if _SHORT * (aside * aside + max(-foot, foot - 1, 0.0) ** 2) > 1:
        for k in range(_SHORT_NODES.size):
            share = (1 + _SHORT_NODES[k]) / 2
            held[0, count + k] = _square_at(point, ends, share)
            seen = length * (aside * aside + (share - foot) ** 2)
            held[1, count + k] = cross / seen * _SHORT_WEIGHTS[k] / 2
        return count + _SHORT_NODES.size
    low, high = math.asinh(-foot / aside), math.asinh((1 - foot) / aside)
    panels = int((high - low) / _PANEL) + 1
    half = (high - low) / panels / 2
    for panel in range(panels):
        for k in range(_NODES.size):
            grown = math.exp(low + half * (2 * panel + 1 + _NODES[k]))
            held[0, count] = _square_at(point, ends, foot + aside * (grown - 1 / grown) / 2)
            held[1, count] = math.copysign(2 * half * _WEIGHTS[k] / (grown + 1 / grown), cross)
            count += 1
    return count


@helper
def _add_moments(held: Floats, count: int, middle: float, half: float, moments: Floats) -> None:
    """Of the angles, against each Chebyshev polynomial."""
    for n in range(count):
        held[0, n] = min(max((log_of(held[0, n] + 1e-300) - middle) / half, -1.0), 1.0)
        held[2, n] = held[1, n] * held[0, n]
    for k in range(moments.size):
        now, before, total = held[1 + k % 2], held[2 - k % 2], 0.0
        for n in range(count):
            total += now[n]
            before[n] = 2 * held[0, n] * now[n] - before[n]
        moments[k] += total


@compiled
def fill_profiles(
    points: Floats,
    curvature: float,
    segments: Floats,
    opposite: Array,
    nearest: Floats,
    out: Profiles,
) -> None:
    """`opposite` marks the places whose antipode is in the region. `nearest` receives the squared
    distance to the edge."""
    held, up = np.empty((3, 2 * _HELD)), np.empty(3)
    for j in range(len(points)):
        point, at = points[j], out.firsts[j]
        for d in range(3):
            up[d] = point[d] * curvature if curvature else d // 2
        least, most = np.inf, 0.0
        for s in range(len(segments)):
            near, far = _reach(point, segments[s])
            least, most = min(least, near), max(most, far)
        on_edge = _ON_EDGE**2 * most
        nearest[j] = least = max(least, on_edge)
        middle, half = math.log(least * most) / 2, math.log(most / least) / 2 + 1e-6
        knots = (_LEAST_KNOTS + int(2 * half * _KNOTS_AN_EFOLD) + 3) // 4 * 4
        moments, count = np.zeros(knots), 0
        for s in range(len(segments)):
            count = _add_nodes(point, up, segments[s], on_edge, held, count)
            if count > _HELD or s + 1 == len(segments):
                _add_moments(held, count, middle, half, moments)
                count = 0
        for k in range(knots):
            x = math.cos(math.pi * (k + 0.5) / knots)
            weight, now, before = moments[0] / 2, x, 1.0
            for order in range(1, knots):
                weight += moments[order] * now
                now, before = 2 * x * now - before, now
            out.squares[at + k] = math.exp(middle + half * x)
            out.weights[at + k] = weight / (knots * math.pi)
        if opposite[j]:
            out.squares[at + knots], out.weights[at + knots] = (2 / curvature) ** 2, 1.0
        out.firsts[j + 1] = at + knots + opposite[j]
