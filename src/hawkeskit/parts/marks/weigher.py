"""Events' weights while a fit learns the marks' exponent."""

from dataclasses import replace

import numpy as np

from hawkeskit.arrays import Floats, Ints, frozen, sum_by
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.loops.compiling.jit import compiled, fade
from hawkeskit.parts.marks.distributions import Observed
from hawkeskit.parts.marks.rules import Marks, Population

# A fitted model keeps at most this many values of each type's marks.
_KEPT = 512
# A law is fitted to at most about this many marks of a histogram.
_UNFOLDED = 2_000_000
_NONE = frozen(np.empty(0))


@compiled
def _weigh(
    scores: Floats, types: Ints, exponents: Floats, levels: Floats, means: Floats, out: Floats
) -> None:
    """Each event's weight and sensitivity, given each type's log mean weight and its mean
    sensitivity."""
    for n in range(scores.size):
        j = np.uint32(types[n])
        out[0, n], out[1, n] = levels[j] - exponents[j] * scores[n], scores[n] - means[j]
    for n in range(scores.size):
        small = fade(abs(out[0, n]))
        out[0, n] = small if out[0, n] > 0 else 1 / small


def _unfolded(marks: Floats, counts: Floats) -> Floats:
    """Marks in proportion to their counts, with the least and the greatest among them."""
    order = np.argsort(marks)
    reached = np.cumsum(counts[order])
    ranks = np.linspace(1, reached[-1], int(min(reached[-1], _UNFOLDED))).round()
    return marks[order[np.searchsorted(reached, ranks)]]


class Weigher:
    """Its shape parameters are the marks' exponents times `unit`.

    The weights' mean is 1 over the `events`, each of which may stand for `counts` of them.
    """

    def __init__(self, marks: Marks, events: Events, counts: Floats = _NONE) -> None:
        if marks.draw is not None:
            seen = marks.marks_of(events)
            draw = marks.draw.fitted(_unfolded(seen, counts) if counts.size else seen)
            marks = replace(marks, draw=draw)
        self.marks = marks
        self._events = events
        self._counts = counts
        scored = marks if marks.rule != "weight" else Marks("exp")
        self._population = Population.of(scored, marks.draw or events, counts)
        self._scores = self._scores_of(events)
        self.unit = self._population.unit
        known = marks.rule == "weight" or marks.exponent is not None
        if marks.exponents.size not in (1, events.n_types):
            raise InputError(f"Give one mark exponent, or one for each of {events.n_types} types.")
        # NaN where they are to be learned.
        unknown = np.full(events.n_types if marks.per else 1, np.nan)
        self.shape_params = marks.exponents * self.unit if known else unknown

    def _scores_of(self, events: Events) -> Floats:
        scores = self.marks.scores(self.marks.marks_of(events))
        if self.marks.rule == "weight":
            return scores
        return (scores - self._population.centre) / self._population.unit

    def norms(self, shape_params: Floats) -> Floats:
        """For each type: the log of its mean weight, its mean score by weight, and the variance of
        its sensitivities."""
        marks, population = self.marks, self._population
        if marks.rule == "weight":
            return np.empty((3, 0))
        levels, means, variances = population.at(shape_params)
        if marks.reference is not None:
            means = (marks.scores(marks.reference) - population.centre) / self.unit
            levels, variances = shape_params * means, 0 * means
        return np.array([np.resize(a, self._events.n_types) for a in (levels, means, variances)])

    def weights(
        self, shape_params: Floats, norms: Floats, sensitive: bool, events: Events
    ) -> tuple[Floats, Floats]:
        """Each event's weight and, if `sensitive`, the derivative of its log."""
        weights = self._scores if events is self._events else self._scores_of(events)
        sensitivities = _NONE
        if self.marks.rule != "weight":
            out = np.empty((2, events.times.size))
            _weigh(
                weights,
                events.types,
                np.resize(shape_params, norms.shape[1]),
                norms[0],
                norms[1],
                out,
            )
            weights, sensitivities = out[0], out[1] if sensitive else _NONE
        weights = weights if events.weights is None else weights * events.weights
        return frozen(weights), frozen(sensitivities)

    def of(self, events: Events) -> Weigher:
        """The same rule, for other events."""
        return Weigher(self.marks, events)

    def shared(self) -> Weigher:
        """With one exponent for all types."""
        return Weigher(replace(self.marks, per=None), self._events, self._counts)

    def fitted(self, shape_params: Floats) -> Marks:
        marks = self.marks
        if marks.rule != "weight":
            learned = shape_params / self.unit
            marks = replace(marks, exponent=learned if marks.exponent is None else marks.exponent)
            if marks.reference is None:
                marks = replace(marks, reference=self._population.reference(marks))
        return marks if marks.draw is not None else replace(marks, draw=self._observed(marks))

    def _observed(self, marks: Marks) -> Observed:
        """Each type's marks, with near ones merged so that the mean weight stays as it is."""
        events, scores, n_types = self._events, self._scores, self._events.n_types
        bins = int(np.clip(4_000_000 // n_types, 8, _KEPT))
        exponents = np.resize(marks.exponents, n_types) * self.unit
        spread = np.log1p(scores / (scores.mean() or 1.0)) if marks.rule == "weight" else scores
        cells = ((spread - spread.min()) * ((bins - 1) / (np.ptp(spread) or 1.0))).astype(np.int64)
        cells += events.types * np.int64(bins)
        # At an exponent of 0 a faint one stands in, at which the marks merge to their mean.
        exponents[np.abs(exponents) < 1e-6] = 1e-6
        curved = marks.rule != "weight"
        amounts = np.exp(exponents[events.types] * scores) if curved else scores
        each = self._counts if self._counts.size else None
        counts = np.bincount(cells, each, n_types * bins)
        sums = np.bincount(cells, amounts if each is None else each * amounts, n_types * bins)
        silent = bins * np.flatnonzero(~counts.reshape(n_types, bins).any(axis=1))
        counts[silent], sums[silent] = 1, amounts.mean()
        used = np.flatnonzero(counts)
        values = sums[used] / counts[used]
        if curved:
            values = self._population.centre + self.unit * np.log(values) / exponents[used // bins]
            values = np.exp(values) if marks.rule == "power" else values
        digits = 10.0 ** (10 - np.ceil(np.log10(np.maximum(np.abs(values), 1e-30))).clip(-12, 10))
        return Observed(np.rint(values * digits) / digits, counts[used], used // bins)


def observed_weights(events: Events, marks: Marks | None) -> Observed | None:
    """What a model draws, to weigh its events as these were weighed."""
    if events.weights is None or (events.weights == 1).all():
        return None
    found = Weigher(Marks("weight"), events.replaced(marks=events.weights)).fitted(np.zeros(1)).draw
    if marks is None:
        return found
    # Marks and weights are drawn apart, so the weights carry what the two have in common.
    own = marks.weights(marks.marks_of(events), events.types)
    counts, by_marks, by_weights, both = (
        sum_by(events.types, amounts, events.n_types)
        for amounts in (np.ones(own.size), own, events.weights, own * events.weights)
    )
    apart = by_marks * by_weights
    factors = np.divide(both * counts, apart, out=np.ones(counts.size), where=apart > 0)
    return replace(found, values=found.values * factors[found.types])
