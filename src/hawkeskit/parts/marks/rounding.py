"""How magnitudes were rounded, and the rate at which they thin out, allowing for that.

A catalogue joins several networks, and each rounds in its own way.
"""

import math
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats

_STEPS = (1.0, 0.5, 0.25, 0.2, 0.1, 0.05, 0.02, 0.01)
# Which float32 keeps.
_DIGITS = 5


class Rounding(NamedTuple):
    """This `share` of the magnitudes are whole steps from `anchor`. A step of 0 is no rounding."""

    step: float
    share: float
    anchor: float

    def lowest(self, least: float) -> float:
        """The first value that is not below `least`."""
        if not self.step:
            return least
        steps = math.ceil((least - self.anchor) / self.step - 1e-3)
        return round(self.anchor + steps * self.step, 9)


def _commonest(ticks: Floats, step: float) -> tuple[float, float]:
    """The grid of this step that holds most of the values: its anchor, and its share of them."""
    places, counts = np.unique(ticks % round(step * 10**_DIGITS), return_counts=True)
    return places[counts.argmax()] / 10**_DIGITS, counts.max() / ticks.size


def roundings_of(magnitudes: Floats) -> list[Rounding]:
    """One; or a coarse and a fine one, where a coarse grid holds far more than by chance."""
    ticks = np.rint(magnitudes[:: magnitudes.size // 200_000 + 1] * 10**_DIGITS)
    if not ticks.size:
        return [Rounding(0.0, 1.0, 0.0)]
    grids = [(step, *_commonest(ticks, step)) for step in _STEPS]
    fine = next(
        (Rounding(step, 1.0, anchor) for step, anchor, share in grids if share == 1),
        Rounding(0.0, 1.0, 0.0),
    )
    rate = 1 / (magnitudes.mean() - magnitudes.min() + fine.step / 2 + 1e-9)
    best, most = [fine], 10.0
    for step, anchor, share in grids:
        if step <= fine.step:
            break
        # Small magnitudes are the commonest, so the grid through the least has more than its due.
        by_chance = math.expm1(-rate * max(fine.step, 10.0**-_DIGITS)) / math.expm1(-rate * step)
        if share <= by_chance:
            continue
        gain = share * math.log(share / by_chance)
        gain += (1 - share) * math.log(max(1 - share, 1e-300) / (1 - by_chance))
        coarse = (share - by_chance) / (1 - by_chance)
        if gain * ticks.size > most:
            most = gain * ticks.size
            best = [Rounding(step, coarse, anchor), fine._replace(share=1 - coarse)]
    return best


def decay_rate(magnitudes: Floats, least: float, roundings: list[Rounding]) -> float:
    """The rate of the exponential law whose mean, once rounded, is theirs: for one rounding, the
    maximum-likelihood one."""
    floor = sum(share * Rounding(step, share, at).lowest(least) for step, share, at in roundings)
    excess = max(float(magnitudes.mean()) - floor, 1e-9)
    low = 0.0
    high = 1 / excess
    for _ in range(80):
        rate = (low + high) / 2
        mean = sum(
            share * (step / math.expm1(min(rate * step, 700)) if step else 1 / rate)
            for step, share, _ in roundings
        )
        low, high = (rate, high) if mean > excess else (low, rate)
    return rate
