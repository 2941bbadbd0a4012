"""What a hidden gain would add, from a few passes in which the excitation is only rescaled."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hawkeskit.analysis.intensity import source_for
from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.families.gained.family import excitation_at_events
from hawkeskit.families.gained.learning import first_gain, learn_gain
from hawkeskit.families.gained.track import Track
from hawkeskit.fitting.estimate import Estimate
from hawkeskit.parts.baselines.gain import HiddenGain
from hawkeskit.parts.process import Process

# Of more events, a screen reads this many in a row for a quick gain, and this many from all over
# for a slow one. A random share of the events has that share of the intensity.
_SAMPLE = 8000
_MAX_PASSES = 14


class _Sample(NamedTuple):
    """Events with their excitation and its integral, and the share of all that they are."""

    events: Events
    rates: Floats
    cost: float
    share: float


class Screened(NamedTuple):
    """The nats gained, the excitation's multiple, and the model that has both."""

    nats: float
    multiple: float
    start: Process


class Screen:
    def __init__(self, estimate: Estimate) -> None:
        events, self._process = estimate.events, estimate.model.process
        self._family = estimate.recipe.family
        # Where excitation took the whole of a drive, the baseline must begin by taking it back.
        self._levels = (self._process.levels + estimate.problem().poisson(0)) / 2
        share = _SAMPLE / len(events)
        self._samples = [self._sample(events, 1.0 if share > 0.5 else share)]
        if share <= 0.5 and len(head := events.head(events.n_history + _SAMPLE)) > 0:
            self._samples.append(self._sample(head, 1.0))

    def _sample(self, events: Events, share: float) -> _Sample:
        source = source_for(self._process, events).resident
        excited = excitation_at_events(self._family, self._process, source.span, source.piece)
        kept = np.random.default_rng(0).random(events.times.size, np.float32) < share
        rates = share * excited.rates[kept[events.scored()]]
        return _Sample(events.only(kept), rates, share * float(excited.totals.sum()), share)

    def _on(self, gain: HiddenGain, sample: _Sample) -> Screened:
        events, rates, cost, share = sample
        process = self._process.with_gain(gain)
        track = Track.of(events, process.schedule.timeline(events), gain)
        plain = track.terms(share * process.levels, rates)
        with np.errstate(divide="ignore"):
            before = np.log(plain.baseline + plain.excitation).sum() - plain.exposure.sum() - cost
        known = track.terms(share * self._levels, rates), track.at_events, cost or np.nan
        found = learn_gain(gain, first_gain(gain), *known, 0.3, 0.7, _MAX_PASSES)
        start = replace(process.with_gain(found.gain), levels=self._levels).scaled(
            1.0, found.multiple
        )
        return Screened(float(found.value - before), found.multiple, start)

    def __call__(self, gain: HiddenGain) -> Screened:
        """On the sample where it gains most."""
        return max((self._on(gain, sample) for sample in self._samples), key=lambda one: one.nats)
