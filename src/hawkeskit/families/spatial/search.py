"""The maximum of a model with places, in rounds: list the pairs, climb, smooth the background."""

import math
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.errors import InputError
from hawkeskit.families.spatial.objective import IN_SPACE, IN_TIME, SpatialObjective
from hawkeskit.families.spatial.pairing import backgrounds_of
from hawkeskit.families.spatial.smoothing import Smoother
from hawkeskit.families.spatial.survey import peaks
from hawkeskit.optimise.newton import Solution, maximise
from hawkeskit.optimise.problem import MARKS_LIMIT
from hawkeskit.optimise.settings import SETTINGS
from hawkeskit.parts.spatial.backgrounds import Background, Smoothed, density_at
from hawkeskit.parts.spatial.kernels import GREATEST_TAIL, LEAST_TAIL
from hawkeskit.work import announce

# The kernel's width lies between these multiples of the root of the region's area.
_NARROWEST, _WIDEST = 1e-7, 3.0
# Up to this many events, noise makes rival peaks, and this many of them are climbed.
_FEW_EVENTS, _PEAKS = 3000, 3
# A round's climb takes at most so many passes, and stops with so many nats left.
_PASSES_A_ROUND, _ROUGH_NATS = 8, 0.02
_MOST_ROUNDS = 40
# Lists serve until a shape parameter has moved this far.
_LISTS_REACH = 0.25
# A background is smoothed anew until that moves the likelihood by under so many nats, or so many
# for each event; or until it has been so many times.
_SMOOTHED_NATS, _SMOOTHED_AN_EVENT, _MOST_SMOOTHINGS = 0.5, 1e-4, 6
# Several decays start this far apart, in their logs.
_STAGGER = 2.5


class Start(NamedTuple):
    theta: Floats
    shape_params: Floats


class Backgrounds:
    """Each type's, and its density at the scored events."""

    def __init__(self, objective: SpatialObjective) -> None:
        self._objective = objective
        space, self._scored = objective.catalogue.space, objective.catalogue.scored
        self._given = space.backgrounds
        self.densities = np.empty(self._scored.types.size)
        self._smoothers = {}
        for code, rule in enumerate(self._given):
            own = self._scored.types == code
            places, times = self._scored.places[own], self._scored.times[own]
            if isinstance(rule, Smoothed):
                self._smoothers[code] = smoother = Smoother(rule, space.region, places, times)
                smoother.update(np.ones(len(places)), np.zeros(len(places)), len(places))
                self.densities[own] = smoother.densities
            else:
                self.densities[own] = density_at(rule, space.region, places, times)

    @property
    def learned(self) -> bool:
        return bool(self._smoothers)

    @property
    def found(self) -> tuple[Background, ...]:
        smoothed = {code: smoother.background for code, smoother in self._smoothers.items()}
        return tuple(smoothed.get(code, own) for code, own in enumerate(self._given))

    def smooth(self, theta: Floats, rates: Floats) -> float:
        """Given the rates at the events. Returns how far the likelihood moves."""
        objective, types = self._objective, self._scored.types
        levels = backgrounds_of(objective.catalogue.scored_targets, types, theta)
        triggered = np.maximum(rates - levels * self.densities, 0.0)
        expected = theta[:, objective.layout.levels] @ objective.exposure.costs
        moved = 0.0
        for code, smoother in self._smoothers.items():
            own = types == code
            moved += smoother.update(levels[own], triggered[own], expected[code])
            self.densities[own] = smoother.densities
        return moved


def given_shape(objective: SpatialObjective) -> Floats:
    """The shape parameters that are held, with NaN for the rest."""
    weigher, kernel = objective.problem.weigher, objective.catalogue.space.kernel
    marks = np.zeros(1) if weigher is None else weigher.shape_params
    parts = objective.kernel.shape_params(), marks, kernel.shape_params(objective.unit)
    return np.concatenate(parts)


def limits_of(objective: SpatialObjective) -> Floats:
    """As `Problem.limits` gives them."""
    space, given = objective.catalogue.space, given_shape(objective)
    area = space.region.area if space.placed else 1.0
    in_time = objective.kernel.limits(*objective.problem.decay_range)
    in_space = [
        [-MARKS_LIMIT, math.log(area * _NARROWEST**2), -MARKS_LIMIT, math.log(LEAST_TAIL)],
        [MARKS_LIMIT, math.log(area * _WIDEST**2), MARKS_LIMIT, math.log(GREATEST_TAIL)],
    ]
    limits = np.hstack([np.broadcast_to(in_time, (2, given[IN_TIME].size)), in_space])
    return np.where(np.isnan(given), limits, np.nan)


def _starts(objective: SpatialObjective, densities: Floats) -> list[Start]:
    problem, kernel, given = objective.problem, objective.kernel, given_shape(objective)
    limits = limits_of(objective)
    variances = np.where(np.isnan(given), limits, given)[:, IN_SPACE][:, 0]
    found = peaks(objective.catalogue, densities, -np.array(problem.decay_range)[::-1], variances)
    few, starts = problem.source.size <= _FEW_EVENTS, []
    for log_delay, log_variance, share in found[: _PEAKS if few else 1]:
        own = kernel.starts(-log_delay)[0]
        if kernel.shared_scales:
            own = own + _STAGGER * (np.arange(own.size) - (own.size - 1) / 2)
        guess = np.clip(np.append(own, [0.0, log_variance, 0.0, 0.0]), *limits)
        theta = problem.diffuse(kernel.n_terms, share)
        starts.append(Start(theta, np.where(np.isnan(given), guess, given)))
    return starts


def _best_start(objective: SpatialObjective, densities: Floats, limits: Floats) -> Start:
    starts, best = _starts(objective, densities), None
    for start in starts if len(starts) > 1 and objective.problem.allows_edges else ():
        own = objective.over(objective.paired(densities, *start).kept())
        found = maximise(own, *start, limits, _ROUGH_NATS, best.value if best else -np.inf, 30)
        best = found if best is None or found.value > best.value else best
    return starts[0] if best is None else Start(best.theta, best.shape_params)


def search(objective: SpatialObjective, start: Start | None) -> tuple[Solution, Backgrounds]:
    problem, backgrounds = objective.problem, Backgrounds(objective)
    limits = limits_of(objective) if problem.allows_edges else None
    theta, shape_params = start or _best_start(
        objective, backgrounds.densities, limits_of(objective)
    )
    if limits is not None:
        shape_params = np.where(np.isnan(limits[0]), shape_params, np.clip(shape_params, *limits))
    # With no excitation, the first smoothing is already the last.
    smoothings = _MOST_SMOOTHINGS * (backgrounds.learned and problem.allows_edges)
    passes, settled = 0, False
    enough = max(_SMOOTHED_NATS, _SMOOTHED_AN_EVENT * problem.source.size)
    listed_at, own = None, objective
    for done in range(_MOST_ROUNDS):
        announce(f"Fitting: round {done + 1}")
        if listed_at is None or not _near(listed_at, Start(theta, shape_params)):
            # The old lists go first, as they may be most of the memory.
            listed_at, own = Start(theta, shape_params), objective
            own = objective.over(objective.paired(backgrounds.densities, *listed_at).kept())
        else:
            own = own.over(own.pairing.with_backgrounds(own.backgrounds(backgrounds.densities)))
        last = (settled and not smoothings) or done + 1 == _MOST_ROUNDS
        tolerance, most = (problem.tolerance, None) if last else (_ROUGH_NATS, _PASSES_A_ROUND)
        found = maximise(own, theta, shape_params, limits, tolerance, max_passes=most)
        passes += found.passes
        if found.value == -np.inf:
            raise InputError(
                "Some event has no possible cause: the background is zero there, and no earlier "
                "event is near. Let the baseline be fitted, or give another background."
            )
        theta, shape_params = found.theta, found.shape_params
        settled = _near(listed_at, Start(theta, shape_params)) or (
            found.converged and found.passes <= 2
        )
        if last and (settled or found.passes >= SETTINGS.max_passes):
            break
        if smoothings and (settled or found.converged):
            rates = own.pairing.rates(own.sources(shape_params).kernels, theta)
            moved = backgrounds.smooth(theta, rates)
            smoothings = (smoothings - 1) * (moved > enough)
    return found._replace(passes=passes), backgrounds


def _near(listed_at: Start, point: Start) -> bool:
    """Whether lists that were made at the one still serve at the other."""
    stride = np.abs(point.shape_params - listed_at.shape_params).max()
    amounts = np.array([own.theta.sum(axis=0) for own in (listed_at, point)])
    return bool(stride < _LISTS_REACH and (amounts[1] <= 2 * amounts[0] + 0.01).all())
