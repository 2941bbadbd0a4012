"""Each rival, fitted beside the excitation and set against the model without it."""

import operator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from hawkeskit.analysis.effects import leading_scales
from hawkeskit.errors import InputError
from hawkeskit.families.linear.search import learns_scales
from hawkeskit.fitting.estimate import Estimate
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.rivals.rhythms import are_trials, strongest_cycle, uneven_periods
from hawkeskit.fitting.rivals.screens import Screen
from hawkeskit.parts.baselines.gain import HiddenGain
from hawkeskit.parts.baselines.shapes import Periodic, Trend
from hawkeskit.parts.baselines.whole import Part
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.parts.process import Process
from hawkeskit.work import announce, in_order

BATCHES, CYCLE, TRIAL, TREND = "batches or duplicates", "a cycle", "a trial's course", "a trend"
GAIN, SCALE = "a hidden gain", "a further time scale"
# A rival is clear if chance would gain as much this seldom.
_LEVEL = 1e-3
# What a hidden gain must add to be clear, in nats. True excitation lets it add over 5 about once
# in 50 times, where it is slow enough to be imitated at all.
_CLEAR_GAIN = 6.0
# A slow scale imitates a drive, so it must do this much better than one to come first.
_HANDICAP = 6.0
# In events within an effect's time: excitation that is too quick to be a drive, and slow enough.
QUICK, SLOW = 0.5, 2.0
# Explanations within these nats cannot be told apart. It matters if a radius is this much lower.
CLOSE, LOWER = 2.0, 0.15
# Up to this many events times types, a gain is also fitted from no excitation.
_THOROUGH = 50_000
_EVENTS_A_PARAMETER, _LEAST_EVENTS = 5, 50
# A kernel with more scales than this has been given all that it asks for.
_MOST_SCALES = 2
# A further scale is first sought among this many events times types.
_SCALE_WORK = 600_000
_LARGE = 200_000
# An effect that lasts for this many events may be a trend.
_TRENDING = 30
# Past this many cycles, steps are much quicker than a spline.
_MANY_CYCLES = 400


class Trial(NamedTuple):
    """`nats` is what the rival gains, and `needed` what would make it clear. There is no
    `estimate` if a screen showed that it is not worth fitting."""

    kind: str
    name: str
    nats: float
    needed: float
    radius: float
    estimate: Estimate | None = None

    @property
    def clear(self) -> bool:
        return self.estimate is not None and self.nats > self.needed

    @property
    def merit(self) -> float:
        return self.nats - self.needed - _HANDICAP * (self.kind == SCALE)

    @property
    def drives(self) -> bool:
        return self.kind not in (SCALE, BATCHES)


def _needed(freedom: float) -> float:
    return float(chdtri(max(freedom, 1), _LEVEL)) / 2


def _worth_alone(trial: Trial) -> float:
    """With no excitation, less what its parameters gain by chance."""
    own = trial.estimate
    return (
        -np.inf if own is None else own.log_likelihood - own.excitation_gain - own.n_parameters / 2
    )


class Trials:
    """Of the rivals of a linear estimate with no penalty."""

    def __init__(self, base: Estimate, slack: float) -> None:
        self._base = base
        self._events = base.events
        self._recipe = replace(base.recipe, slack=slack, engine="numba")

    def _unfitted(self, kind: str, nats: float = 0.0, multiple: float = 1.0) -> Trial:
        return Trial(
            kind, kind, max(nats, 0.0), np.inf, multiple * self._base.model.spectral_radius
        )

    def _trial(self, kind: str, name: str, found: Estimate, needed: float) -> Trial:
        nats = max(found.log_likelihood - self._base.log_likelihood, 0.0)
        return Trial(kind, name, nats, needed, found.model.spectral_radius, found)

    def _allows(self, recipe: Recipe, more: float) -> bool:
        try:
            recipe.require_possible(self._events.n_types)
        except InputError:
            return False
        return len(self._events) >= max(_EVENTS_A_PARAMETER * more, _LEAST_EVENTS)

    def with_part(self, kind: str, part: Part, searched: float = 0.0) -> Trial:
        base, events = self._base, self._events
        recipe = replace(self._recipe, baseline=self._recipe.baseline + part)
        part = part.settled(events.clock, events)
        more = int(np.count_nonzero(events.counts)) * (sum(part.partitions()) - 1)
        if base.recipe.holds_baseline or not self._allows(recipe, more):
            return self._unfitted(kind)
        try:
            found = base.variant(recipe, base.model)
        except InputError:  # too many levels or pieces
            return self._unfitted(kind)
        needed = _needed(more) + searched
        # Slow excitation that stood in for the part may have hidden a quicker one.
        if (
            base.crowd > SLOW
            and found.log_likelihood > base.log_likelihood + more / 2
            and not recipe.baseline.gain
        ):
            found = max(found, base.variant(recipe), key=lambda one: one.log_likelihood)
        return self._trial(kind, f"a {part.describe(events.clock)}", found, needed)

    def _has(self, kind: type, **settings: float) -> bool:
        return any(
            isinstance(part, kind)
            and all(np.allclose(getattr(part, k), v, 0.01, 0) for k, v in settings.items())
            for part in self._base.model.baseline_parts
        )

    def cycle(self) -> Trial:
        period, nats, searched = strongest_cycle(self._events)
        if nats < searched + 3 or self._has(Periodic, period=period):
            return self._unfitted(CYCLE)
        smooth = self._events.duration < _MANY_CYCLES * period
        sizes = (5, 16) if smooth else (8, 24)
        first = self.with_part(CYCLE, Periodic(period, sizes[0], smooth), searched)
        if not first.clear:
            return first
        finer = self.with_part(CYCLE, Periodic(period, sizes[1], smooth), searched)
        return max(first, finer, key=lambda trial: trial.merit)

    def course(self) -> Trial:
        """Of the time within a trial."""
        if self._has(Periodic, from_start=True):
            return self._unfitted(TRIAL)
        best = self.with_part(TRIAL, Periodic("trial", 12))
        if best.clear:
            return max(
                best, self.with_part(TRIAL, Periodic("trial", 48)), key=lambda trial: trial.merit
            )
        return best

    def trend(self) -> Trial:
        if self._has(Trend):
            return self._unfitted(TREND)
        first = self.with_part(TREND, Trend(2))
        if first.estimate is None or first.estimate.crowd < _TRENDING:
            return first
        # Few pieces cannot rise steeply from zero, and slow excitation then stays to mend that.
        finer = self.with_part(TREND, Trend(8))
        return max(first, finer, key=_worth_alone)

    def _gains(self) -> list[tuple[HiddenGain, float]]:
        """Each kind that is worth a screen, with what chance gains in picking it."""
        events, found = self._events, [(HiddenGain(), 0.0)]
        if 1 < events.n_types <= 5 * len(events) / events.windows.starts.size:
            found.append((HiddenGain(per="type"), 1.0))
        uneven = uneven_periods(events, self._base.ties.tick)
        if uneven is not None and uneven.nats > uneven.searched + 1:
            found.append((HiddenGain(every=uneven.period), uneven.searched))
        return [own for own in found if self._allows(self._recipe.with_gain(own[0]), 0)]

    @property
    def _lingers(self) -> bool:
        """Whether any of a small fit's excitation is slow enough to be a drive."""
        process, events = self._base.model.process, self._events
        slowest = leading_scales(process)[1]
        small = len(events) * events.n_types <= _THOROUGH
        return small and slowest * len(events) / events.duration > SLOW

    def with_gain(
        self, gain: HiddenGain, searched: float = 0.0, start: Process | None = None
    ) -> Trial:
        model = self._base.model
        found = self._base.variant(
            self._recipe.with_gain(gain), model.with_process(start or model.process)
        )
        if self._lingers and found.log_likelihood < self._base.log_likelihood + _CLEAR_GAIN:
            # The slow part of the kernel may have kept the drive for itself.
            other = self._base.variant(found.recipe, found.alone.model)
            lower = other.model.spectral_radius < found.model.spectral_radius - LOWER
            found = other if other.log_likelihood > found.log_likelihood - CLOSE * lower else found
        name = f"a {gain.describe(self._events.clock)}"
        return self._trial(GAIN, name, found, _CLEAR_GAIN + searched)

    def gain(self) -> Trial:
        if self._recipe.baseline.gain or not (gains := self._gains()):
            return self._unfitted(GAIN)
        screen, crowd = Screen(self._base), self._base.crowd
        screened = zip(in_order(screen, [gain for gain, _ in gains]), gains, strict=True)
        (nats, multiple, start), (gain, searched) = max(
            screened, key=lambda one: one[0].nats - one[1][1]
        )
        if nats - searched > 1:
            # Excitation that is too quick to have stood in for the gain needs no new search.
            return self.with_gain(gain, searched, start if crowd < QUICK else None)
        slow = self._lingers or (crowd > SLOW and self._events.n_types == 1)
        return self.with_gain(HiddenGain()) if slow else self._unfitted(GAIN, nats, multiple)

    def scale(self) -> Trial:
        base, events, kernel = self._base, self._events, self._recipe.kernel
        edges = (
            int(np.count_nonzero(self._recipe.free_links(events.n_types)))
            if base.model.rank is None
            else 0
        )
        held = base.recipe.branching is not None and (
            len(base.recipe.branching) > 1 or np.nan_to_num(base.recipe.branching).any()
        )
        if not edges or held or not learns_scales(kernel) or kernel.n_terms > _MOST_SCALES:
            return self._unfitted(SCALE)
        recipe = replace(self._recipe, kernel=Exponential(scales=kernel.n_terms + 1))
        if not self._allows(recipe, edges):
            return self._unfitted(SCALE)
        needed = _needed(edges / 2) + np.sqrt(edges) / 2 + np.log1p(base.searched)
        count = max(_SCALE_WORK // events.n_types, 100 * edges)
        if len(events) > 3 * count:
            first = replace(base, recipe=self._recipe).refit(
                events.head(events.n_history + count), base.model
            )
            nats = first.variant(recipe, first.model).log_likelihood - first.log_likelihood
            if nats < needed:
                return self._unfitted(SCALE, nats)
        return self._trial(SCALE, SCALE, base.variant(recipe, base.model), needed)

    def of_kinds(self, kinds: set[str] | None = None) -> list[Trial]:
        """By default, of every kind that applies. The slowest to fit come first."""
        every = {GAIN: self.gain, SCALE: self.scale, TREND: self.trend, CYCLE: self.cycle}
        every |= {TRIAL: self.course} if are_trials(self._events) else {}
        announce("Trying rival explanations")
        wanted = [trial for kind, trial in every.items() if kinds is None or kind in kinds]
        # Large fits use every thread themselves.
        each = map if len(self._events) > _LARGE else in_order
        return list(each(operator.call, wanted))
