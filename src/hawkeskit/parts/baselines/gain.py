"""A factor on the baseline that nobody measured: it wanders, jumps, and differs by sequence."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hawkeskit.arrays import Floats, checked, positive
from hawkeskit.data.clock import Clock
from hawkeskit.data.cycles import recurrences
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.loops.compiling.vectors import padded
from hawkeskit.loops.gain import Chain
from hawkeskit.parts.baselines.whole import Addable, Baseline

_MAX_LEVELS = 256
_SETTINGS = ("levels", "chances", "step", "jump", "per", "every")


@dataclass(frozen=True, eq=False)
class HiddenGain(Addable):
    """An unseen level that multiplies the whole baseline, beside any other parts.

    It is drawn afresh for each sequence. At each background event it may step to a neighbouring
    level or jump to any, and triggered events have no say in it. What is given is held.

    Parameters
    ----------
    levels, chances
        Its ascending values, and the chance of each for a new sequence or after a jump. By default
        24 are learned. Given levels are equally likely unless `chances` says otherwise.
    step, jump
        The odds of each move against staying, at the gain's geometric mean. At twice that level
        they are half as great, so all levels last about as long. With both 0, each sequence keeps
        one level.
    per
        "type" gives each type a gain of its own. By default all share one.
    every
        A number, or a span such as "1d": the gain is also drawn afresh at each multiple of it,
        counted as a `Periodic` cycle is.
    """

    name: ClassVar[str] = "hidden-gain"

    levels: Any = field(default=None, repr=False)
    chances: Any = field(default=None, repr=False)
    step: float | None = None
    jump: float | None = None
    per: str | None = None
    every: Any = None
    # The levels' chances where a simulation begins, with a row for each gain, if events tell them.
    start: Floats | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.per not in (None, "type"):
            raise InputError(f"per is {self.per!r}. A hidden gain takes per='type', or none.")
        for name in ("step", "jump"):
            if (value := getattr(self, name)) is not None:
                self.__dict__[name] = float(checked(name, [value]).max())
        if self.levels is not None:
            self._check_levels()
        elif self.chances is not None:
            raise InputError("chances belong to levels. Give those too.")

    def _check_levels(self) -> None:
        levels = checked("levels", self.levels)
        rising = levels.ndim == 1 and 0 < levels.size <= _MAX_LEVELS and all(np.diff(levels) > 0)
        if not (rising and levels[0] >= 1e-30 and levels[-1] <= 1e30):
            raise InputError(f"levels must be 1 to {_MAX_LEVELS} rising numbers, 1e-30 to 1e30.")
        given = np.ones(levels.size) if self.chances is None else self.chances
        chances = checked("chances", given)
        if chances.shape != levels.shape or not 0 < chances.sum() < np.inf:
            raise InputError("chances must have a value for each level, and not all of them 0.")
        if abs(chances.sum() - 1) > 1e-12:
            chances = checked("chances", chances / chances.sum())
        self.__dict__.update(levels=levels, chances=chances)

    def settled(self, clock: Clock) -> HiddenGain:
        if self.every is None:
            return self
        return replace(self, every=positive("every", clock.span("every", self.every)))

    def renewals(self, events: Events) -> Floats:
        """The ascending times at which it is drawn afresh, from before these windows to after."""
        if self.every is None:
            return np.empty(0)
        return recurrences(events.clock, self.every, np.zeros(1), events.start, events.end).ravel()

    def require_known(self) -> None:
        if self.levels is None or self.step is None or self.jump is None:
            raise InputError(
                "In a model, HiddenGain needs its values, as in "
                "HiddenGain([0.5, 2], step=0, jump=0.01)."
            )

    def as_baseline(self) -> Baseline:
        return Baseline(gain=self)

    @property
    def n_parameters(self) -> int:
        """Those that a fit learns. The law counts as two, about what it gains by chance."""
        return 2 * (self.levels is None) + (self.step is None) + (self.jump is None)

    @cached_property
    def chain(self) -> Chain:
        return chain_of(self.levels, self.chances, self.step, self.jump)

    def describe(self, clock: Clock) -> str:
        renewed = f", new every {clock.length(self.every)}" if self.every else ""
        return "hidden gain" + " per type" * bool(self.per) + renewed

    def settings(self) -> dict[str, Any]:
        """The arguments that build it, as plain values."""
        given = {name: getattr(self, name) for name in _SETTINGS}
        return {
            name: np.array(value).tolist() for name, value in given.items() if value is not None
        }


def upward_shares(chances: Floats) -> Floats:
    """Of each two neighbours' chance, the upper one's share. Steps go by it, so that they keep to
    the likely levels."""
    return chances[1:] / np.maximum(chances[1:] + chances[:-1], 1e-300)


def chain_of(levels: Floats, chances: Floats, step: Any, jump: Any) -> Chain:
    count, logs = levels.size, np.log(levels)
    rows = np.zeros((6, padded(count)))
    padded_levels, stay, up, down, jumps, law = rows
    padded_levels[:count], padded_levels[count:], law[:count] = levels, levels[-1], chances
    shares = upward_shares(chances)
    up[: count - 1], down[1:count], jumps[:count] = step * shares, step * (1 - shares), jump
    stay[:count] = np.exp(logs - chances @ logs)
    rows[1:5, :count] /= rows[1:5, :count].sum(axis=0)
    return Chain(*rows)
