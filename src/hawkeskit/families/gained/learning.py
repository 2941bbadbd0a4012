"""The best hidden gain, and the best multiple of an excitation whose shape is known."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from hawkeskit.arrays import Array, Floats
from hawkeskit.families.gained.track import Smoothed, smoothed
from hawkeskit.loops.gain import ARRIVALS, BACKGROUNDS, EXPOSURES, JUMPS, STARTS, Chain, Terms
from hawkeskit.optimise.lbfgs import Ascent, Slopes
from hawkeskit.parts.baselines.gain import HiddenGain, chain_of, upward_shares

# The levels' logs, before they are stretched: close together near 1, and out to a thousandfold.
_GRID = 0.7 * np.sinh(np.linspace(-3, 3, 24))
_STRETCHES = np.log([0.15, 1.6])
# Every level keeps this chance, so that new events find none impossible. It leaves the mean alone.
_RESERVE = 1e-3 * softmax(-np.abs(_GRID) - np.maximum(_GRID, 0))
# The greatest odds of a step and of a jump. A gain that lasted for fewer events would be
# excitation by another name.
_QUICKEST = np.array([1.0, 0.15])
# The gain's mean is held near this multiple of what the background shows, or below. Otherwise brief
# bursts would earn it high levels, which in a simulation last as long as any.
_GENEROUS = 1.2
_FIRST_ODDS = np.array([0.05, 0.01])
# The climb stops once this many passes gain less than its tolerance; or two, if that is rough.
_PATIENCE, _ROUGH = 4, 20.0

# The climb's non-negative parameters; after them come the weights of the levels.
_STEP, _JUMP, _SCALE, _MULTIPLE, _LAW = range(5)


class Learned(NamedTuple):
    """`value` is the log-likelihood with the excitation at this `multiple`, less what the bound on
    the gain's mean takes off."""

    gain: HiddenGain
    multiple: float
    value: float
    smoothed: Smoothed
    converged: bool
    passes: int


def _law_slopes(chances: Floats, moves: Floats, expected: Floats, arrivals: Floats) -> Floats:
    """The rising and the falling part of the gradient in each level's log chance, from the numbers
    of moves that were made and that their odds led one to expect."""
    parts, shares = np.zeros((2, chances.size)), upward_shares(chances)
    parts[0] = arrivals
    for part, (one, other) in zip(parts, ((moves, expected), (expected, moves)), strict=True):
        part[1:] += one[1, :-1] * (1 - shares) + other[2, 1:] * shares
        part[:-1] += one[2, 1:] * shares + other[1, :-1] * (1 - shares)
    return parts


class _Likelihood:
    """`cost` is the excitation's integral, or NaN where its multiple is held at 1."""

    def __init__(
        self, asked: HiddenGain, terms: Terms, at_events: Array, cost: float, multiple: float
    ) -> None:
        self.asked = asked
        background = max(at_events.size - multiple * np.nan_to_num(cost), at_events.size / 20, 1.0)
        self.greatest_mean = _GENEROUS * background / max(terms.exposure.sum(), 1e-300)
        self.size = at_events.size
        self.terms = terms
        self.cost = cost
        self.triggered = np.zeros(terms.heads.size)
        self.triggered[at_events] = terms.excitation[at_events]
        self.silent = terms.excitation - self.triggered
        self.latest: tuple[bytes, Smoothed] | None = None

    def settings(self, theta: Floats, shape_params: Floats) -> tuple[Floats, Floats, float, float]:
        """The arguments of `chain_of`."""
        asked, (log_stretch,) = self.asked, shape_params
        step, jump = _QUICKEST * theta[:_SCALE] / (1 + theta[:_SCALE])
        step, jump = (
            own if held is None else held for own, held in ((step, asked.step), (jump, asked.jump))
        )
        if asked.levels is not None:
            return asked.levels, asked.chances, step, jump
        levels = max(theta[_SCALE], 1e-12) * np.exp(np.exp(log_stretch) * _GRID)
        chances = _RESERVE + (1 - _RESERVE.sum()) * theta[_LAW:] / theta[_LAW:].sum()
        return levels, chances, step, jump

    def beyond_bound(self, mean: float) -> tuple[float, float]:
        """What a mean gain above its bound costs, and the slope of that in its log. It is soft at
        first, so that a climb can follow it."""
        over, gentle = max(float(np.log(mean / self.greatest_mean)), 0.0), 10 + self.size / 100
        return gentle * over**2 + self.size * over**4 / 4, 2 * gentle * over + self.size * over**3

    def smoothed(self, chain: Chain, theta: Floats, shape_params: Floats) -> Smoothed:
        key = theta.tobytes() + shape_params.tobytes()
        if self.latest is None or self.latest[0] != key:
            excitation = self.silent + theta[_MULTIPLE] * self.triggered
            self.latest = key, smoothed(chain, self.terms._replace(excitation=excitation))
        return self.latest[1]

    def __call__(self, theta: Floats, shape_params: Floats) -> Slopes:
        levels, chances, *_ = settings = self.settings(theta, shape_params)
        chain, asked = chain_of(*settings), self.asked
        found = self.smoothed(chain, theta, shape_params)
        sums, odds = found.sums[:, : levels.size], np.array(chain[1:5])[:, : levels.size]
        moves = sums[: JUMPS + 1] * odds
        counts, exposures = np.maximum(sums[BACKGROUNDS], 0.0), sums[EXPOSURES] * levels
        expected, logs = moves.sum(axis=0) * odds, np.log(levels) - np.log(levels).mean()
        parts = np.zeros((2, theta.size))
        for k, rows, held in ((_STEP, slice(1, 3), asked.step), (_JUMP, slice(3, 4), asked.jump)):
            if held is None and theta[k] > 0:
                parts[:, k] = moves[rows].sum(), expected[rows].sum()
                parts[:, k] /= theta[k] * (1 + theta[k])
        if not np.isnan(self.cost):
            parts[:, _MULTIPLE] = np.einsum("s,s", found.by_excitation, self.triggered), self.cost
        # A level's odds of staying go by how far its log lies above the mean.
        staying, above, slope = moves[0] - expected[0], logs - chances @ logs, np.zeros(1)
        paid = 0.0
        if asked.levels is None:
            paid, pull = self.beyond_bound(float(chances @ levels))
            # The bound's pull on each level, and on its chance.
            pulls = pull * chances * levels / (chances @ levels)
            exposures = exposures + pulls
            parts[:, _SCALE] = counts.sum(), exposures.sum()
            parts[:, _SCALE] /= max(theta[_SCALE], 1e-12)
            arrivals = sums[ARRIVALS] * chances + sums[STARTS]
            by_chance = _law_slopes(chances, moves, expected, arrivals) / chances
            by_mean = -staying.sum() * above
            by_chance += np.maximum([by_mean, -by_mean], 0.0)
            by_chance[1] += pulls / chances
            whole = theta[_LAW:].sum()
            by_chance += (by_chance @ theta[_LAW:] / whole)[::-1, None]
            parts[:, _LAW:] = by_chance * (1 - _RESERVE.sum()) / whole
            slope[0] = (counts - exposures) @ logs + staying @ above
        curvature = np.array([counts @ logs**2 + 1])
        value = found.value - np.nan_to_num(self.cost) * theta[_MULTIPLE] - paid
        return Slopes(value, parts[0], parts[1], slope, curvature)


def first_gain(asked: HiddenGain, scale: float = 1.0) -> HiddenGain:
    """A start that leaves every kind of change open."""
    odds = {"step": _FIRST_ODDS[0], "jump": _FIRST_ODDS[1]}
    start = {name: value for name, value in odds.items() if getattr(asked, name) is None}
    if asked.levels is None:
        chances = 1 / (1 + _GRID**2) / (1 + np.exp(_GRID))
        start |= {"levels": scale * np.exp(_GRID), "chances": chances / chances.sum()}
    return replace(asked, **start)


def suits(asked: HiddenGain, start: HiddenGain | None) -> bool:
    """Whether a climb can start from this gain."""
    if (
        start is None
        or (start.per, start.every) != (asked.per, asked.every)
        or start.levels.size != _GRID.size
    ):
        return False
    logs = np.log(start.levels)
    return np.allclose((logs - logs.mean()) / np.ptp(logs), _GRID / np.ptp(_GRID))


def _parameters(start: HiddenGain, multiple: float) -> tuple[Floats, Floats]:
    odds = np.clip(np.array([start.step, start.jump]) / _QUICKEST, 1e-9, 0.999)
    logs = np.log(start.levels)
    weights = np.maximum(np.resize(start.chances, _GRID.size) - _RESERVE, 1e-9)
    theta = np.concatenate([odds / (1 - odds), [np.exp(logs.mean()), multiple], weights])
    stretch = np.clip(np.log(max(np.ptp(logs), 1e-9) / np.ptp(_GRID)), *_STRETCHES)
    return theta, np.array([stretch])


def learn_gain(
    asked: HiddenGain,
    start: HiddenGain,
    terms: Terms,
    at_events: Array,
    cost: float,
    tolerance: float,
    multiple: float = 1.0,
    max_passes: int = 400,
) -> Learned:
    """From the `start`, with what was `asked` for held. The excitation in the `terms` has the
    integral `cost`, and begins at this `multiple`; or that is NaN, and it stays as it is."""
    likelihood = _Likelihood(asked, terms, at_events, cost, multiple)
    climb = Ascent(likelihood, *_parameters(start, multiple), _STRETCHES[:, None])
    left = np.inf
    while left >= tolerance and climb.passes < max_passes:
        before = climb.value
        left = (
            climb.run(climb.passes + (_PATIENCE if tolerance < _ROUGH else 2), 0.0).value - before
        )
    theta, shape_params = climb.theta, climb.shape_params
    gain = HiddenGain(*likelihood.settings(theta, shape_params), asked.per, asked.every)
    found = likelihood.smoothed(gain.chain, theta, shape_params)
    return Learned(gain, theta[_MULTIPLE], climb.value, found, not left >= tolerance, climb.passes)
