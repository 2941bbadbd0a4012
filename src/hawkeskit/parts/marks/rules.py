"""Marks: how a number that comes with each event sets how strongly it excites."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints, checked, frozen, sum_by
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.loops.compiling.jit import compiled, fade
from hawkeskit.parts.marks.distributions import (
    Distribution,
    Observed,
    as_distribution,
)

RULES = ("weight", "exp", "power")
_LISTED = 6
_NONE = frozen(np.empty(0))


@dataclass(frozen=True, eq=False)
class Marks:
    """An event's weight, from its mark.

    Parameters
    ----------
    rule
        "weight" takes the mark itself. "exp" is `exp(exponent * (mark - reference))`, and
        "power" is `(mark / reference) ** exponent`.
    exponent
        A fit holds it if it is given, and otherwise learns it. A list has one for each type.
    draw
        Where simulations get their marks: a list of values, `GutenbergRichter`, or a SciPy
        distribution. A fit's default is each type's observed marks.
    reference
        The mark that weighs 1, for all types or for each. By default the mean weight of the
        marks drawn is 1, so that the branching still counts offspring.
    per
        "type" has a fit learn an exponent for each type's marks.
    """

    rule: Literal["weight", "exp", "power"]
    exponent: Any = None
    draw: Any = None
    reference: Any = None
    per: Literal["type"] | None = None

    def __post_init__(self) -> None:
        if self.rule not in RULES:
            raise InputError(f"marks is {self.rule!r}. Use 'weight', 'exp' or 'power'.")
        if self.rule == "weight" and not (self.exponent is None and self.reference is None):
            raise InputError("Marks that are weights have no exponent or reference. Use 'power'.")
        if self.per not in (None, "type") or (self.per and self.rule == "weight"):
            raise InputError(f"per is {self.per!r}. Use 'type', with 'exp' or 'power' marks.")
        if self.exponent is not None:
            exponent = checked("exponent", self.exponent, signed=True)
            if exponent.ndim != 1 or not exponent.size:
                raise InputError("The marks' exponent must be one number, or one for each type.")
            self.__dict__["exponent"] = exponent if exponent.size > 1 else exponent.item()
            self.__dict__["per"] = "type" if exponent.size > 1 else None
        if self.draw is not None:
            self.__dict__["draw"] = as_distribution(self.draw)
        if self.reference is not None:
            self.__dict__["reference"] = checked("reference", self.reference, signed=True)
            self.scores(self.reference)

    @property
    def exponents(self) -> Floats:
        """One for all types or one for each, and 0 for none."""
        return np.atleast_1d(0.0 if self.exponent is None else self.exponent)

    def scores(self, marks: Floats) -> Floats:
        """What the exponent multiplies, or the weights themselves."""
        least = marks.min(initial=1.0)
        if (self.rule == "power" and least <= 0) or (self.rule == "weight" and least < 0):
            needed = "above 0" if self.rule == "power" else "0 or more"
            raise InputError(
                f"A mark is {least:g}, and marks={self.rule!r} needs them {needed}. "
                "Use marks='exp', or leave such rows out."
            )
        return np.log(marks) if self.rule == "power" else marks

    def marks_of(self, events: Events) -> Floats:
        if events.marks is None and events.times.size:
            raise InputError(
                f"marks={self.rule!r} needs a mark for each event. Read them with mark= (--mark)."
            )
        return _NONE if events.marks is None else events.marks

    def centred(self, marks: Floats, types: Ints) -> Floats:
        """What the exponent multiplies to give the log of each weight."""
        return (
            self.scores(marks)
            - self.scores(self.reference)[types if self.reference.size > 1 else 0]
        )

    def weights(self, marks: Floats, types: Ints) -> Floats:
        if self.rule == "weight":
            return self.scores(marks)
        with np.errstate(over="ignore"):
            weights = np.exp(self.exponents[types if self.per else 0] * self.centred(marks, types))
        if weights.max(initial=0.0) > 1e200:
            raise InputError(f"A mark of {marks[weights.argmax()]:g} weighs too much to compute.")
        return weights

    def weighting(self, events: Events) -> tuple[Floats, Floats]:
        """The events' weights, times any of their own; and no sensitivities."""
        weights = self.weights(self.marks_of(events), events.types)
        return frozen(weights * (1.0 if events.weights is None else events.weights)), _NONE

    def settled(self, n_types: int) -> Marks:
        """As a model holds it, with every value filled in."""
        if self.rule != "weight" and self.exponent is None:
            raise InputError(f"A model's marks need an exponent, as in Marks({self.rule!r}, 1.0).")
        owners = self.draw.types if isinstance(self.draw, Observed) else None
        sizes = [self.exponents.size, *([] if owners is None else [owners[-1] + 1])]
        if set(sizes + ([] if self.reference is None else [self.reference.size])) - {1, n_types}:
            raise InputError(f"The marks must be described once, or for each of {n_types} types.")
        if self.rule == "weight" or self.reference is not None:
            return self
        if self.draw is None:
            return replace(self, reference=float(self.rule == "power"))
        if self.per and owners is None:
            each = [replace(self, exponent=own).settled(1).reference[0] for own in self.exponent]
            return replace(self, reference=each)
        near = replace(self, reference=Population.of(self, self.draw).reference(self))
        if np.allclose(near.mean_weights, 1, 0, 1e-6) or not self.exponents.all():
            return near
        if np.isinf(near.mean_weights).any():
            raise InputError("The marks' mean weight is infinite. Give Marks a reference.")
        scores = self.scores(near.reference) + np.log(near.mean_weights) / self.exponent
        return replace(self, reference=np.exp(scores) if self.rule == "power" else scores)

    def distribution(self) -> Distribution:
        if self.draw is None:
            raise InputError("The model has no marks to draw from. Give Marks(..., draw=values).")
        return self.draw

    def describe(self) -> str:
        if self.rule == "weight":
            return "the mark"
        exponent = ", ".join(f"{own:.5g}" for own in self.exponents[:_LISTED])
        exponent = (
            f"[{exponent}{', ...' * (self.exponents.size > _LISTED)}]" if self.per else exponent
        )
        weight = f"exp({exponent} x mark)" if self.rule == "exp" else f"mark^{exponent}"
        return f"{weight}, scaled to a mean of 1"

    @cached_property
    def mean_weights(self) -> Floats:
        """Of the marks that are drawn: one for all types, or one for each."""
        if self.draw is None:
            return np.ones(1)
        values, chances, types = self.draw.atoms()
        if types is not None:
            return sum_by(types, chances * self.weights(values, types))
        if self.per:
            each = zip(self.exponent, np.resize(self.reference, self.exponent.size), strict=True)
            alone = (replace(self, exponent=own, reference=at) for own, at in each)
            return np.concatenate([marks.mean_weights for marks in alone])
        mean = np.array([self.draw.mean(lambda v: self.weights(v, np.zeros(v.size, np.int32)))])
        if self.rule == "weight":
            return mean
        centres = self.scores(self.reference)
        return mean * np.exp(self.exponent * (centres[0] - centres))


@compiled
def _moments(
    scores: Floats,
    chances: Floats,
    types: Ints,
    raw: Floats,
    out: Floats,
) -> None:
    """Turn `raw` from minus its log. Sum by type 1, and it times score^0, 1 and 2."""
    for n in range(scores.size):
        raw[n] = fade(max(raw[n], 0.0))
    if out.shape[1] == 1 and not chances.size:
        zeroth = first = second = 0.0
        for n in range(scores.size):
            zeroth, first = zeroth + raw[n], first + raw[n] * scores[n]
            second += raw[n] * scores[n] ** 2
        out[0, 0], out[1, 0], out[2, 0], out[3, 0] = scores.size, zeroth, first, second
        return
    for n in range(scores.size):
        j, chance = np.uint32(types[n]), chances[n] if chances.size else 1.0
        out[0, j] += chance
        out[1, j] += chance * raw[n]
        out[2, j] += chance * raw[n] * scores[n]
        out[3, j] += chance * raw[n] * scores[n] ** 2


class Population(NamedTuple):
    """The marks whose mean weight is 1, as scores about `centre` in steps of `unit`.

    Here an exponent is in those steps, so that its size does not depend on the marks'.
    """

    scores: Floats
    chances: Floats
    types: Ints
    n_types: int
    centre: float
    unit: float
    extremes: Floats

    @staticmethod
    def of(marks: Marks, source: Distribution | Events, counts: Floats = _NONE) -> Population:
        """Events may each stand for `counts` of them."""
        if isinstance(source, Events):
            values = marks.marks_of(source)
            chances = counts
            types = source.types
            count = source.n_types
        else:
            values, chances, own = source.atoms()
            types = np.zeros(values.size, np.int32) if own is None else own
            count = int(types[-1]) + 1
        scores = marks.scores(values)
        low, high = float(scores.min()), float(scores.max())
        centre, unit = (low + high) / 2, (high - low) / 8 or 1.0
        extremes = (np.array([low, high]) - centre) / unit
        arrays = (scores - centre) / unit, frozen(np.array(chances)), frozen(np.array(types))
        return Population(*arrays, count, centre, unit, extremes)

    def at(self, exponents: Floats) -> tuple[Floats, Floats, Floats]:
        """Each type's log mean weight, and the mean and variance of its scores by weight, at one
        exponent for all types or one for each."""
        sums = np.zeros((4, self.n_types))
        top = np.outer(exponents, self.extremes).max(axis=1)
        own = self.types if exponents.size > 1 else 0
        raw = self.scores * -exponents[own]
        raw += top[own]
        _moments(*self[:3], raw, sums)
        sums[:, sums[1] == 0] = sums.sum(axis=1, keepdims=True)  # a silent type takes them all
        means = sums[2] / sums[1]
        return top + np.log(sums[1] / sums[0]), means, sums[3] / sums[1] - means**2

    def reference(self, marks: Marks) -> Floats:
        exponents = marks.exponents * self.unit
        levels, means, _ = self.at(exponents)
        np.divide(levels, exponents, out=means, where=np.abs(exponents) > 1e-9)
        scores = self.centre + self.unit * means
        return np.exp(scores) if marks.rule == "power" else scores


MarksLike = str | Marks | None


def as_marks(given: MarksLike) -> Marks | None:
    return given if given is None or isinstance(given, Marks) else Marks(given)  # type: ignore[arg-type]
