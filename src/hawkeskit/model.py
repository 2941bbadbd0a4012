"""A Hawkes process with known parameters."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hawkeskit import storage
from hawkeskit.analysis import intensity
from hawkeskit.analysis.attribution import Attribution, attribute
from hawkeskit.analysis.check import Check, check
from hawkeskit.analysis.forecast import Forecast, backtest, forecast
from hawkeskit.arrays import Floats, positive
from hawkeskit.data.clock import Clock, stated_clock
from hawkeskit.data.events import Events
from hawkeskit.data.labels import Labels, as_labels, recode
from hawkeskit.errors import InputError
from hawkeskit.files import PathLike
from hawkeskit.parts.excitation import Dense
from hawkeskit.parts.links import Link, LinkLike
from hawkeskit.parts.lowrank import LowRank
from hawkeskit.parts.process import Process, build_process
from hawkeskit.simulation.methods import Method, Seed, as_events, history_until, simulate
from hawkeskit.tables import Table
from hawkeskit.work import job


class Hawkes:
    """A multivariate Hawkes process. Immutable.

    The intensity of type i is the link of its drive: `baseline[i]` plus, for every earlier
    event of type j, `branching[i, j] * kernel(delay)`.

    Parameters
    ----------
    baseline
        The rate of each type with no past events, shape (types,).
    branching
        The mean number of type-i events that one type-j event triggers directly, shape
        (types, types). Row = target, column = source.
    kernel
        The density of the delay, such as `Exponential(2.0)`. For simulation also a `Kernel`,
        or rows of kernels with one for each pair; the branching then defaults to 1.
    link
        "linear"; or, for signed baselines and branching, "relu", "softplus", "exp", "sigmoid",
        or one of those with its setting, such as `Softplus(0.5)`. For simulation also any
        non-decreasing function.
    jump
        In place of `branching`: the height of the bump, `branching * decay`.
    u, v, diagonal
        In place of `branching`: non-negative factors of shape (types, rank), and each type's
        extra self-excitation, with `branching = u @ v.T + diag(diagonal)`. Without v, v is u.
    labels
        The name of each type, by which events are matched. By default 0, 1, 2 and so on.
    unit, origin, zone
        The time unit of the rates, and the date that time 0 stands for, with its time zone.
    """

    process: Process
    labels: Labels
    clock: Clock

    def __init__(
        self,
        baseline: ArrayLike,
        branching: ArrayLike | None = None,
        kernel: Any = None,
        *,
        link: LinkLike = "linear",
        jump: ArrayLike | None = None,
        u: ArrayLike | None = None,
        v: ArrayLike | None = None,
        diagonal: ArrayLike | None = None,
        labels: Iterable[Any] | None = None,
        unit: str | None = None,
        origin: Any = None,
        zone: str | None = None,
    ) -> None:
        process = build_process(baseline, branching, jump, (u, v, diagonal), kernel, link)
        count = process.baseline.size
        names = tuple(range(count)) if labels is None else as_labels(labels)
        if len(names) != count:
            raise InputError(f"labels has {len(names)} values, but baseline has {count}.")
        self.__dict__.update(process=process, labels=names, clock=stated_clock(unit, origin, zone))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A model is immutable. Build a new Hawkes instead.")

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_fields, (self._fields(),)

    def __repr__(self) -> str:
        rank = "" if self.rank is None else f", rank {self.rank}"
        link = "" if self.process.linear else f", {self.link.name} link"
        kernel = self.kernel if self.process.exponential else "kernels as functions"
        return f"Hawkes({self.n_types:,} types{rank}, {kernel}{link})"

    def _fields(self) -> dict[str, Any]:
        """The arguments that build this model."""
        clock = {"unit": self.unit, "origin": self.origin, "zone": self.clock.zone}
        parts = {"baseline": self.baseline, **self.excitation.fields(), "kernel": self.kernel}
        return {"labels": list(self.labels), **clock, **parts, "link": self.link}

    @property
    def n_types(self) -> int:
        return len(self.labels)

    @property
    def baseline(self) -> Floats:
        return self.process.baseline

    @property
    def excitation(self) -> Dense | LowRank:
        return self.process.excitation

    @property
    def kernel(self) -> Any:
        return self.process.kernel

    @property
    def link(self) -> Link:
        return self.process.link

    @property
    def unit(self) -> str | None:
        return self.clock.unit

    @property
    def origin(self) -> np.datetime64 | int | None:
        return self.clock.origin

    @property
    def branching(self) -> Floats:
        """Shape (types, types). Row = target, column = source. Formed on request if low rank."""
        return self.excitation.matrix

    @property
    def rank(self) -> int | None:
        """The number of factors, or None for a dense model."""
        return self.u.shape[1] if isinstance(self.excitation, LowRank) else None

    @property
    def u(self) -> Floats:
        """Each type's embedding as a target: how strongly each factor excites it."""
        return self._factors.u

    @property
    def v(self) -> Floats:
        """Each type's embedding as a source: how strongly it feeds each factor."""
        return self._factors.v

    @property
    def diagonal(self) -> Floats:
        """Each type's self-excitation beyond what the factors give."""
        return self._factors.diagonal

    @property
    def _factors(self) -> LowRank:
        if not isinstance(self.excitation, LowRank):
            raise AttributeError("A dense model has no factors. Fit with rank= to get them.")
        return self.excitation

    @property
    def jump(self) -> Floats:
        """The rise in intensity that an event causes: `branching * decay`."""
        return self.branching * self.process.decay

    @property
    def spectral_radius(self) -> float:
        """The growth of a cascade per generation, from the positive part of the branching.

        Below 1, a linear, ReLU or softplus model is stable.
        """
        return self.process.spectral_radius

    @property
    def stationary_rates(self) -> Floats:
        """The long-run mean rate of each type, for a linear model."""
        return self._stable_offspring().total_effect(self.baseline)

    @property
    def total_influence(self) -> Floats:
        """`[i, j]` is the mean number of type-i events that descend from one type-j event,
        directly or through others. For a linear model."""
        matrix, identity = self._stable_offspring().matrix, np.eye(self.n_types)
        return np.linalg.solve(identity - matrix, matrix).astype(np.float64)

    def _stable_offspring(self) -> Dense | LowRank:
        if not self.process.linear:
            raise InputError(
                "Under a link effects do not add up to a closed form. Simulate instead."
            )
        if self.spectral_radius >= 1:
            raise InputError(
                f"The spectral radius is {self.spectral_radius:.4g}, not below 1, "
                "so the rates grow without bound."
            )
        return self.process.offspring

    def matched(self, events: Events) -> Events:
        """The events with this model's labels, in its order."""
        if not isinstance(events, Events):
            raise InputError(f"Expected Events, not {type(events).__name__}. Use hk.Events(times).")
        if None not in (self.unit, events.unit) and self.unit != events.unit:
            raise InputError(
                f"The model's rates are per {self.unit}, but the events are in {events.unit}. "
                f"Read the events with unit={self.unit!r}."
            )
        unnamed = self.n_types == events.n_types == 1 and (0,) in (self.labels, events.labels)
        if unnamed or events.labels == self.labels:
            return events
        types = recode(events.types, events.labels, self.labels, "the model's labels")
        return events.replaced(types=types, labels=self.labels)

    def log_likelihood(self, events: Events) -> float:
        """The exact log-likelihood in nats, of the events as given and in their time unit."""
        with job():
            return intensity.log_likelihood(self.process, self.matched(events))

    def intensity(self, events: Events, at: Any = None, *, sequence: Any = None) -> Floats:
        """The rate of each type just before each time, shape (times, types).

        `at` holds numbers or dates in any order, and by default the events' own times.
        `sequence` names one where there are several.
        """
        events = self.matched(events)
        with job():
            return intensity.intensity(self.process, events, *events.locate(at, sequence))

    def integrated_intensity(
        self, events: Events, at: Any = None, *, sequence: Any = None
    ) -> Floats:
        """The integral of `intensity` from the window's start to each time: the expected counts."""
        events = self.matched(events)
        with job():
            return intensity.integrated_intensity(
                self.process, events, *events.locate(at, sequence)
            )

    def simulate(
        self,
        end: Any,
        *,
        start: Any = None,
        seed: Seed = None,
        history: Events | None = None,
        paths: int = 1,
        parents: bool = False,
        method: Method = "auto",
        max_events: int | None = None,
    ) -> Events:
        """Draw events exactly.

        Parameters
        ----------
        end
            A time, a date, or a span after the start such as "7d".
        start
            By default the end of the history, or 0.
        seed
            The same seed gives the same events.
        history
            Earlier events that go on exciting. They are not part of the result.
        paths
            The number of independent runs, returned as sequences.
        parents
            Whether to record which event triggered each one, in `events.parents`.
        method
            "auto" is the fastest exact one. "field" thins a Poisson field that the seed fixes,
            so that without inhibition, raising any parameter but the decay only adds events.
        max_events
            The budget, past which `ExplosionError` is raised. By default what fits in memory
            if the model is sure to be stable, and otherwise about a second's worth.
        """
        past = None if history is None else self.matched(history)
        clock = self.clock if past is None else past.clock
        first = (0.0 if past is None else past.end) if start is None else clock.one("start", start)
        last = clock.one("end", end, after=first)
        if last < first:
            raise InputError(f"end={clock.show(last)} is before the start, {clock.show(first)}.")
        options: Any = {"paths": paths, "method": method, "parents": parents, "seed": seed}
        with job():
            known = history_until(past, first, self.process)
            draws = simulate(self.process, (first, last), known, max_events=max_events, **options)
        return as_events(draws, (first, last), self.labels, clock)

    def check(self, events: Events, level: float = 0.05) -> Check:
        """Test whether the model describes the events, and name the likely cause if not."""
        with job():
            return check(self.process, self.matched(events), level)

    def attribute(self, events: Events, top: int = 3) -> Attribution:
        """Each event's chance of being background, and its `top` likeliest parents."""
        with job():
            return attribute(self.process, self.matched(events), top)

    def forecast(
        self,
        events: Events,
        horizon: Any,
        *,
        start: Any = None,
        paths: int | None = None,
        level: float = 0.9,
        seed: Seed = None,
        sequence: Any = None,
    ) -> Forecast:
        """What follows the events, over a span such as 1.0 or "7d".

        It starts from the window's end, or from `start`, ignoring later events. `paths` is by
        default 2,000, or fewer if they are long. `level` is that of the printed ranges.
        `sequence` names one where there are several.
        """
        one, span = self._one_sequence(events, sequence, horizon)
        first = one.end if start is None else one.clock.one("start", start)
        with job():
            return forecast(self.process, one, first, span, paths, level, seed)

    def backtest(
        self,
        events: Events,
        horizon: Any,
        *,
        windows: int = 20,
        paths: int = 500,
        level: float = 0.9,
        seed: Seed = None,
        sequence: Any = None,
    ) -> Table:
        """Forecast each of the last `windows` horizons from the events before it, beside what
        happened. The model is not refitted, so for a fair test fit it to earlier events."""
        one, span = self._one_sequence(events, sequence, horizon)
        with job():
            return backtest(self.process, one, span, windows, paths, level, seed)

    def _one_sequence(self, events: Events, sequence: Any, horizon: Any) -> tuple[Events, float]:
        events = self.matched(events)
        run, _ = events.locate(0.0, sequence)
        one = events if events.n_sequences == 1 else events.sequence_range(run, run + 1)
        return one, positive("horizon", events.clock.span("horizon", horizon))

    def to_dict(self) -> dict[str, Any]:
        """What `save` writes, as plain values."""
        return storage.encode(self._fields())

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, whole or not at all."""
        storage.write(path, self._fields())


def _from_fields(fields: dict[str, Any]) -> Hawkes:
    return Hawkes(**fields)


def load(path: PathLike) -> Hawkes:
    """Read a model that `Hawkes.save` wrote."""
    try:
        return _from_fields(storage.read(path))
    except InputError as error:
        remedy = "Correct the file or save the model again."
        raise InputError(f"Cannot load the model {path}: {error} {remedy}") from None
