"""Whether a gain over Poisson is more than chance, when the decay was searched for it.

With no excitation the decay has no true value, so the usual chi-square does not hold. Davies'
bound adds the expected number of times that the statistic rises past its value across the search.
Kernels whose log decays differ by d correlate as sech(d / 2), which sets that rate.
"""

import numpy as np
from scipy.special import chdtrc, gammaln

from hawkeskit.arrays import Floats

# Excitation counts as found below this p-value.
FOUND = 0.01


def search_factor(z: Floats, searched: float) -> Floats:
    """How much likelier a z-score is somewhere in `searched` e-foldings of decay than at one."""
    return 1 + searched * np.maximum(np.abs(z), 1.0) / np.sqrt(8 * np.pi)


def excitation_p_value(gain: float, entries: int, searched: float, signed: bool) -> float:
    """`entries` were fitted; unless they are `signed`, about half stay at zero by chance."""
    if not gain > 1e-9:
        return 1.0
    statistic, freedom, weights = 2 * gain, np.array([float(entries)]), np.ones(1)
    if not signed:
        reach = int(5 * np.sqrt(entries)) + 1
        freedom = np.arange(max(entries // 2 - reach, 1), min(entries // 2 + reach, entries) + 1.0)
        ways = gammaln(entries + 1) - gammaln(freedom + 1) - gammaln(entries - freedom + 1)
        weights = np.exp(ways - entries * np.log(2))
    log_density = (freedom / 2 - 1) * np.log(gain) - gain - gammaln(freedom / 2) - np.log(2)
    crossings = searched * np.sqrt(statistic / (2 * np.pi)) * np.exp(log_density)
    return float(min(weights @ (chdtrc(freedom, statistic) + crossings), 1.0))
