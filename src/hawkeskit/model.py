"""A Hawkes process with known parameters."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hawkeskit import storage
from hawkeskit.arrays import Floats, checked, whole
from hawkeskit.data.clock import Clock, stated_clock
from hawkeskit.data.events import Events
from hawkeskit.data.labels import Labels, as_labels, recode
from hawkeskit.engines.scan import exposure, states_at
from hawkeskit.engines.stream import stream_of, total_weights
from hawkeskit.errors import InputError
from hawkeskit.files import PathLike
from hawkeskit.parts.excitation import Dense
from hawkeskit.parts.kernels import Exponential
from hawkeskit.parts.lowrank import LowRank
from hawkeskit.simulation.cluster import simulate_clusters
from hawkeskit.simulation.ordering import as_events
from hawkeskit.simulation.request import Budget, History, Request
from hawkeskit.work import job


class Hawkes:
    """A multivariate Hawkes process. Immutable.

    The intensity of type i is `baseline[i]` plus, for every earlier event of type j,
    `branching[i, j] * kernel(delay)`.

    Parameters
    ----------
    baseline
        The rate of each type with no past events, shape (types,).
    branching
        The mean number of type-i events that one type-j event triggers directly, shape
        (types, types). Row = target, column = source.
    kernel
        The density of the delay, such as `Exponential(2.0)`.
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

    baseline: Floats
    excitation: Dense | LowRank
    kernel: Exponential
    labels: Labels
    clock: Clock
    _decay: float

    def __init__(
        self,
        baseline: ArrayLike,
        branching: ArrayLike | None = None,
        kernel: Exponential | None = None,
        *,
        jump: ArrayLike | None = None,
        u: ArrayLike | None = None,
        v: ArrayLike | None = None,
        diagonal: ArrayLike | None = None,
        labels: Iterable[Any] | None = None,
        unit: str | None = None,
        origin: Any = None,
        zone: str | None = None,
    ) -> None:
        rates = checked("baseline", baseline)
        if rates.ndim != 1 or not rates.size:
            raise InputError(f"baseline has shape {rates.shape}. Give one rate for each type.")
        if not isinstance(kernel, Exponential) or kernel.decay is None:
            raise InputError(f"kernel is {kernel!r}. Give one with a decay, as Exponential(2.0).")
        forms = sum(form is not None for form in (branching, jump, u))
        if forms != 1 or (u is None and (v is not None or diagonal is not None)):
            raise InputError("Give exactly one of branching, jump, and the factors u and v.")
        if jump is not None:
            branching = Dense("jump", jump, rates.size).matrix / kernel.decay
        names = tuple(range(rates.size)) if labels is None else as_labels(labels)
        if len(names) != rates.size:
            raise InputError(f"labels has {len(names)} values, but baseline has {rates.size}.")
        self.__dict__.update(
            baseline=rates,
            excitation=Dense("branching", branching, rates.size)
            if u is None
            else LowRank(u, v, diagonal, rates.size),
            kernel=kernel,
            labels=names,
            clock=stated_clock(unit, origin, zone),
            _decay=kernel.decay,
        )

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A model is immutable. Build a new Hawkes instead.")

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_fields, (self._fields(),)

    def __repr__(self) -> str:
        rank = "" if self.rank is None else f", rank {self.rank}"
        return f"Hawkes({self.n_types:,} types{rank}, {self.kernel})"

    def _fields(self) -> dict[str, Any]:
        """The arguments that build this model."""
        clock = {"unit": self.unit, "origin": self.origin, "zone": self.clock.zone}
        parts = {"baseline": self.baseline, **self.excitation.fields(), "kernel": self.kernel}
        return {"labels": list(self.labels), **clock, **parts}

    @property
    def n_types(self) -> int:
        return len(self.labels)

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
        return self.branching * self._decay

    @cached_property
    def spectral_radius(self) -> float:
        """The growth of a cascade from one generation to the next. Below 1, the model is stable."""
        return self.excitation.spectral_radius()

    @property
    def stationary_rates(self) -> Floats:
        """The long-run mean rate of each type."""
        if self.spectral_radius >= 1:
            raise InputError(
                f"The spectral radius is {self.spectral_radius:.4g}, not below 1, "
                "so the rates grow without bound."
            )
        return self.excitation.total_effect(self.baseline)

    def _matched(self, events: Events) -> Events:
        """The events with this model's type codes."""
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
        events = self._matched(events)
        stream = stream_of(events)
        with job():
            logs = self.excitation.sum_of_logs(stream, self.baseline, self._decay)
            mass = exposure(stream, self._decay, total_weights(events))[0]
        triggered = self.excitation.apply(mass).sum()
        return float(logs - self.baseline.sum() * events.duration - triggered)

    def intensity(self, events: Events, at: Any = None, *, sequence: Any = None) -> Floats:
        """The rate of each type just before each time, shape (times, types).

        `at` holds numbers or dates in any order, and by default the events' own times.
        `sequence` names one where there are several.
        """
        events = self._matched(events)
        run, times = events.locate(at, sequence)
        states = _states(events, self._decay, run, times)
        return self.baseline + self._decay * self.excitation.apply(states)

    def integrated_intensity(
        self, events: Events, at: Any = None, *, sequence: Any = None
    ) -> Floats:
        """The integral of `intensity` from the window's start to each time: the expected counts."""
        events = self._matched(events)
        run, times = events.locate(at, sequence)
        times = np.append(times, events.starts[run])
        spent = _states(events, 0.0, run, times) - _states(events, self._decay, run, times)
        elapsed = times[:-1, None] - times[-1]
        return self.baseline * elapsed + self.excitation.apply(spent[:-1] - spent[-1])

    def simulate(
        self,
        end: Any,
        *,
        start: Any = None,
        seed: int | np.random.Generator | None = None,
        history: Events | None = None,
        paths: int = 1,
        parents: bool = False,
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
        max_events
            The budget, past which `ExplosionError` is raised. By default what fits in memory,
            or ten million if the model is unstable.
        """
        past = None if history is None else self._matched(history)
        clock = self.clock if past is None else past.clock
        first = (0.0 if past is None else past.end) if start is None else clock.one("start", start)
        last = clock.one("end", end, after=first)
        if last < first:
            raise InputError(f"end={clock.show(last)} is before the start, {clock.show(first)}.")
        limit = None if max_events is None else whole("max_events", max_events)
        budget = Budget(limit, lambda: self.spectral_radius)
        request = Request(first, last, whole("paths", paths), _past(past, first), budget, parents)
        random = seed is None or isinstance(seed, np.random.Generator)
        rng = np.random.default_rng(seed if random else whole("seed", seed, least=0))
        with job():
            routes = self.excitation.routes()
            draws = simulate_clusters(rng, request, self.baseline, routes, self._decay)
        return as_events(draws, request, self.labels, clock)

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


def _states(events: Events, decay: float, run: int, times: Floats) -> Floats:
    order = np.argsort(times, kind="stable")
    ordered, states = np.empty((2, times.size, events.n_types))
    with job():
        states_at(stream_of(events), decay, run, times[order], ordered)
    states[order] = ordered
    return states


def _past(events: Events | None, start: float) -> History:
    if events is None:
        return History(np.empty(0), np.empty(0, np.int32), np.empty(0))
    if events.n_sequences > 1:
        raise InputError(f"history has {events.n_sequences} sequences. Give one.")
    count = int(np.searchsorted(events.times, start, "right"))
    weights = np.ones(count) if events.weights is None else events.weights[:count]
    return History(events.times[:count], events.types[:count], weights)
