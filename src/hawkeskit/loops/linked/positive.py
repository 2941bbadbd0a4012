"""The part of a signed sum of exponential kernels that lies above zero."""

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.loops.compiling.jit import HORIZON, compiled, fade
from hawkeskit.loops.linked.crossings import HEIGHTS, RATES, ROOTS, find_crossings, rescaled


@compiled
def positive_masses(decays: Floats, branching: Floats, masses: Floats, slopes: Floats) -> None:
    """Add to `masses[p, k]` the mass of scale p's kernel over the delays at which pair k's sum is
    positive, and to `slopes[p, k]` that mass's derivative in the log decay. `decays` ascend."""
    work, longest = np.empty((5, decays.size + 1)), HORIZON / decays[0]
    for k in range(branching.shape[1]):
        terms = 0
        for p in range(decays.size):
            if branching[p, k] != 0:
                work[RATES, terms], work[HEIGHTS, terms] = decays[p], decays[p] * branching[p, k]
                terms += 1
        roots = find_crossings(work, terms, longest)
        low = 0.0
        for r in range(roots + 1):
            high = work[ROOTS, r] if r < roots else longest
            if terms == 0 or rescaled(work, HEIGHTS, 0, terms, (low + high) / 2)[0] > 0:
                for p in range(decays.size):
                    opens, closes = decays[p] * low, decays[p] * high
                    masses[p, k] += fade(opens) - fade(closes)
                    slopes[p, k] += closes * fade(closes) - opens * fade(opens)
            low = high
