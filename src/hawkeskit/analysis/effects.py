"""Single figures for a model's excitation as a whole."""

import numpy as np

from hawkeskit.arrays import Ints
from hawkeskit.parts.process import Process

_STRONGEST = 20


def leading_scales(process: Process) -> tuple[float, float]:
    """The least and the greatest delay over which the strongest links change."""
    return process.time_scales(*process.excitation.strongest(_STRONGEST)[:2])


def half_life(process: Process, span: float, pairs: tuple[Ints, Ints] | None = None) -> float:
    """The delay by which these targets and sources, or the strongest links, have had half of their
    effect."""
    if len(process.terms) == 1 and process.shared_scales:
        return float(process.kernel.half_life)
    pairs = pairs or process.excitation.strongest(_STRONGEST)[:2]
    quick, slow = process.time_scales(*pairs)
    delays = np.geomspace(quick / 100, max(min(100 * slow, span), quick), 400)
    steps = (
        np.diff(process.response(i, j, delays, True), prepend=0)
        for i, j in zip(*pairs, strict=True)
    )
    reached = np.cumsum(sum(map(np.abs, steps), 0 * delays))
    return float(np.interp(reached[-1] / 2, reached, delays))
