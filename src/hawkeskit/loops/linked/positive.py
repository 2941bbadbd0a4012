"""The part of a signed kernel that lies above zero."""

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.loops.compiling.jit import HORIZON, compiled
from hawkeskit.loops.linked.drive import Drive, next_crossing, shapes_at, value_at


@compiled
def positive_masses(
    rates: Floats, orders: Ints, lanes: Ints, branching: Floats, masses: Floats, slopes: Floats
) -> None:
    """Add to `masses[p, k]` the mass of term p over the delays at which pair k's sum is positive,
    and to `slopes[p, k]` that mass's derivative in the log rate. Term p is the Erlang density of
    `orders[p] + 1` stages at `rates[lanes[p]]`."""
    drive = Drive(rates, np.zeros((orders.max() + 2, rates.size)))
    shapes, longest = np.empty(drive.heights.shape), HORIZON / rates.min()
    for k in range(branching.shape[1]):
        for p in range(orders.size):
            drive.heights[orders[p], lanes[p]] = rates[lanes[p]] * branching[p, k]
        on = value_at(drive, 0.0)[0] >= 0
        low = 0.0
        while low < longest:
            high = next_crossing(drive, 0.0, low, longest, on)
            for edge, sign in ((low, 1.0 * on), (high, -1.0 * on)):
                shapes_at(rates, edge, shapes)
                for p in range(orders.size):
                    for m in range(orders[p] + 1):
                        masses[p, k] += sign * shapes[m, lanes[p]]
                    slopes[p, k] -= sign * (orders[p] + 1) * shapes[orders[p] + 1, lanes[p]]
            low, on = high, not on
