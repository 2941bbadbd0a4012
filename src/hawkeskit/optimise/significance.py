"""Whether a gain over Poisson is more than chance, when the decay was searched for it.

With no excitation the decay has no true value, so the usual chi-square does not hold. Davies'
bound adds the expected number of times that the statistic rises past its value across the search.
Kernels whose log decays differ by d correlate as sech(d / 2), which sets that rate.
"""

import numpy as np
from scipy.special import chdtrc, erfc, gammaln

from hawkeskit.arrays import Floats

# Excitation counts as found below this p-value.
FOUND = 0.01


def freedom_of_edge(overlaps: Floats, signed: bool) -> Floats:
    """The chance of each number of degrees of freedom, from 0, in the gain of an absent edge.

    A term that cannot be negative counts half the time, and less if it is like the one before.
    """
    if signed:
        return np.eye(len(overlaps) + 1)[-1]
    sizes = np.sqrt(np.diag(overlaps))
    angles = np.arccos(np.minimum(np.diag(overlaps, 1) / (sizes[1:] * sizes[:-1]), 1.0))
    chances = np.array([0.5, 0.5])
    for angle in angles:
        chances = np.convolve(chances, [1 - angle / np.pi, angle / np.pi])
    return chances


def tail(gains: Floats, freedoms: Floats, chances: Floats, searched: Floats | float) -> Floats:
    """The chance of each gain or more, where `searched` e-foldings of decay were tried for it."""
    found, possible = np.zeros(gains.shape), gains > 1e-9
    gain = np.minimum(gains[possible], 1e12)
    reach = np.broadcast_to(searched, gains.shape)[possible]
    for freedom, chance in zip(freedoms, chances, strict=True):
        if freedom and chance > 1e-12:
            log_density = (freedom / 2 - 1) * np.log(gain) - gain - gammaln(freedom / 2)
            crossings = reach * np.sqrt(gain / np.pi) * np.exp(log_density) / 2
            beyond = erfc(np.sqrt(gain)) if freedom == 1 else chdtrc(freedom, 2 * gain)  # quicker
            found[possible] += chance * (beyond + crossings)
    return np.where(possible, np.minimum(found, 1.0), 1.0)


def excitation_p_value(gain: float, entries: int, searched: float, signed: bool) -> float:
    """`entries` were fitted; unless they are `signed`, about half stay at zero by chance."""
    freedoms = np.array([float(entries)])
    chances = np.ones(1)
    if not signed:
        reach = int(5 * np.sqrt(entries)) + 1
        freedoms = np.arange(max(entries // 2 - reach, 1), min(entries // 2 + reach, entries) + 1.0)
        ways = gammaln(entries + 1) - gammaln(freedoms + 1) - gammaln(entries - freedoms + 1)
        chances = np.exp(ways - entries * np.log(2))
    return float(tail(np.array([gain]), freedoms, chances, searched)[0])


def q_values(p_values: Floats, tests: int) -> Floats:
    """Benjamini and Hochberg's least false-discovery rate at which each test is kept."""
    order = np.argsort(p_values, kind="stable")
    scaled = p_values[order] * tests / np.arange(1, order.size + 1)
    found = np.empty(order.size)
    found[order] = np.minimum(np.minimum.accumulate(scaled[::-1])[::-1], 1.0)
    return found
