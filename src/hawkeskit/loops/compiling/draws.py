"""Random numbers inside hot loops.

Calling a generator's method there counts a reference to it, which costs more than the draw.
"""

import numpy as np

from hawkeskit.loops.compiling.jit import helper, inline


@inline
def uniform(rng: np.random.Generator) -> float:
    return rng.random()


@inline
def exponential(rng: np.random.Generator) -> float:
    return rng.standard_exponential()


@helper
def poisson(rng: np.random.Generator, mean: float) -> int:
    return rng.poisson(mean)
