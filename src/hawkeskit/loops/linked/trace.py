"""What a pass under a link can record beside its sums."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats


class Trace(NamedTuple):
    """Each event's intensity and its type's integral until then; each type's integral in all;
    and, unless it is empty, each type's in each piece of the timeline."""

    rates: Floats
    reached: Floats
    totals: Floats
    by_piece: Floats


NO_TRACE = Trace(np.empty(0), np.empty(0), np.empty(0), np.empty((0, 0)))
