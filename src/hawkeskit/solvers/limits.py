"""The range in which each dial of a kernel is sought."""

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.parts.kernels import Delay, FreeForm
from hawkeskit.parts.powerlaw import GREATEST_EXPONENT, LEAST_EXPONENT, PowerLaw
from hawkeskit.solvers.problem import Problem


def dial_limits(problem: Problem, kernel: Delay, dials: Floats, marks: bool = True) -> Floats:
    """The range of a group's dials, widened to hold these."""
    (slow, fast), own = problem.decay_range, problem.own_dials(dials)
    if isinstance(kernel, PowerLaw):
        least = 1.001 if kernel.horizon == np.inf else LEAST_EXPONENT
        low, high = np.array([-fast - 2, np.log(least)]), np.log([np.exp(-slow), GREATEST_EXPONENT])
        return problem.limits(kernel, np.minimum(low, own), np.maximum(high, own), marks)
    fast += np.log(kernel.terms) if isinstance(kernel, FreeForm) else 0.0
    return problem.limits(kernel, own.min(initial=slow), own.max(initial=fast), marks)
