"""A Hawkes process with known parameters."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hawkeskit import storage
from hawkeskit.analysis import intensity
from hawkeskit.analysis.anomalies import anomalies
from hawkeskit.analysis.attribution import Attribution, attribute
from hawkeskit.analysis.backtest import backtest
from hawkeskit.analysis.check import Check, conclude, examine
from hawkeskit.analysis.forecast import Forecast, forecast, forecast_from, one_sequence
from hawkeskit.analysis.gain import Gain, conditioned, gain_of
from hawkeskit.analysis.impulse import exact_response, simulated_response
from hawkeskit.analysis.prediction import Prediction, predict_next
from hawkeskit.analysis.streamed import check_stored
from hawkeskit.arrays import Floats, checked, positive
from hawkeskit.data.clock import Clock, stated_clock, unit_name
from hawkeskit.data.events import Events
from hawkeskit.data.labels import Labels, as_label, as_labels, code_of
from hawkeskit.errors import InputError
from hawkeskit.files import PathLike
from hawkeskit.parts.baselines.covariates import Covariates
from hawkeskit.parts.excitation import Dense
from hawkeskit.parts.links import Link, LinkLike
from hawkeskit.parts.lowrank import LowRank
from hawkeskit.parts.marks.completeness import Completeness
from hawkeskit.parts.marks.rules import Marks, MarksLike
from hawkeskit.parts.process import Process, build_process
from hawkeskit.simulation.future import Future, future_of, stored_future
from hawkeskit.simulation.methods import (
    Method,
    Seed,
    as_events,
    seed_number,
)
from hawkeskit.simulation.replica import replicate, sequences_named
from hawkeskit.sources.stored import StoredEvents, frame_of, in_memory
from hawkeskit.tables import Table
from hawkeskit.work import job


class Hawkes:
    """A multivariate Hawkes process. Immutable.

    The intensity of type i is the link of its drive: `baseline[i]` plus, for every earlier
    event of type j, `branching[i, j] * kernel(delay)`.

    Parameters
    ----------
    baseline
        The rate of each type with no past events, shape (types,); or parts that change with
        time, such as `Periodic(24, rates=...)`, which add to each other and to such rates.
    branching
        The mean number of type-i events that one type-j event triggers directly, shape
        (types, types). Row = target, column = source. If the kernel has several scales or
        terms, a matrix for each: shape (terms, types, types).
    kernel
        The density of the delay: `Exponential`, `PowerLaw`, `FreeForm` or `Smooth`, with its
        values. For simulation also a `Kernel`, or rows of kernels with one for each pair; the
        branching then defaults to 1.
    marks
        How an event's mark sets its weight: `Marks`, or "weight".
    weights
        Values from which each simulated event draws its own weight, as `Events` has them. A fit
        to weighted events keeps theirs.
    link
        "linear"; or, for signed baselines and branching, "relu", "softplus", "exp", "sigmoid",
        or one of those with its setting, such as `Softplus(0.5)`. For simulation also any
        non-decreasing function.
    jump
        In place of `branching`: the height of the bump, `branching * decay`.
    u, v, diagonal
        In place of `branching`: non-negative factors of shape (types, rank), and each type's
        extra self-excitation, with `branching = u @ v.T + diag(diagonal)`. Without v, v is u.
        With several scales, `v` and `diagonal` have one for each.
    completeness
        The magnitude below which events are no part of the model, and are left out of any that it
        is given.
    labels
        The name of each type, by which events are matched. By default 0, 1, 2 and so on.
    unit, origin, zone
        The time unit of the rates, and the date that time 0 stands for, with its time zone.
    """

    process: Process
    labels: Labels
    clock: Clock
    completeness: Completeness | None

    def __init__(
        self,
        baseline: Any,
        branching: ArrayLike | None = None,
        kernel: Any = None,
        *,
        link: LinkLike = "linear",
        marks: MarksLike = None,
        weights: Any = None,
        jump: ArrayLike | None = None,
        u: ArrayLike | None = None,
        v: ArrayLike | None = None,
        diagonal: ArrayLike | None = None,
        completeness: Completeness | float | None = None,
        labels: Iterable[Any] | None = None,
        unit: str | None = None,
        origin: Any = None,
        zone: str | None = None,
    ) -> None:
        clock = stated_clock(unit, origin, zone)
        factors = (u, v, diagonal)
        process = build_process(
            baseline, branching, jump, factors, kernel, link, marks, weights, clock
        )
        count = process.n_types
        names = tuple(range(count)) if labels is None else as_labels(labels)
        if len(names) != count:
            raise InputError(f"labels has {len(names)} values, but baseline has {count}.")
        if not (completeness is None or isinstance(completeness, Completeness)):
            completeness = Completeness(completeness)
        self.__dict__.update(process=process, labels=names, clock=clock, completeness=completeness)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A model is immutable. Build a new Hawkes instead.")

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self.arguments()), ()

    def __repr__(self) -> str:
        rank = "" if self.rank is None else f", rank {self.rank}"
        link = "" if self.process.linear else f", {self.link.name} link"
        kernel = self.kernel if self.process.recursive else "kernels as functions"
        if self.process.recursive and self.kernel.per:
            kernel = self.kernel.feature
        marks = "" if self.marks is None else f", {self.marks.rule} marks"
        parts = "".join(f", {part.describe(self.clock)}" for part in self.baseline_parts)
        return f"Hawkes({self.n_types:,} types{rank}, {kernel}{link}{marks}{parts})"

    def arguments(self) -> dict[str, Any]:
        """The arguments that build this model."""
        clock = {"unit": self.unit, "origin": self.origin, "zone": self.clock.zone}
        terms = self.process.terms
        baseline = self.process.schedule if self.baseline_parts else self.baseline

        def by_term(name: str) -> Floats:
            arrays = [getattr(term, name) for term in terms]
            return np.stack(arrays) if len(terms) > 1 else arrays[0]

        parts: dict[str, Any] = {"baseline": baseline}
        if self.process.low_rank:
            parts |= {"u": terms[0].u, "v": by_term("v"), "diagonal": by_term("diagonal")}
        else:
            parts["branching"] = by_term("matrix")
        parts |= {"kernel": self.kernel, "link": self.link}
        marks: dict[str, Any] = {} if self.marks is None else {"marks": self.marks}
        if self.process.weights is not None:
            marks["weights"] = self.process.weights.draw
        if self.completeness is not None:
            marks["completeness"] = self.completeness
        return {"labels": list(self.labels), **clock, **parts, **marks}

    def with_process(self, process: Process) -> Self:
        """With these labels and this clock. Nothing is checked."""
        model = object.__new__(type(self))
        model.__dict__.update(vars(self), process=process)
        return model

    @property
    def spatial_values(self) -> dict[str, float]:
        """The parameters of its kernel in space, of which it has none."""
        return {}

    @property
    def n_types(self) -> int:
        return len(self.labels)

    @property
    def baseline(self) -> Floats:
        """Shape (types,). Of a baseline that changes, the mean over its period or span."""
        return self.process.baseline

    @property
    def baseline_parts(self) -> tuple[Any, ...]:
        """The parts that change, with their `rates` or `effects`; and last, any hidden gain."""
        return self.process.schedule.every_part

    @property
    def marks(self) -> Marks | None:
        return self.process.marks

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
    def branching_by_term(self) -> Floats:
        """Shape (terms, types, types): the branching at each of the kernel's scales or terms."""
        return np.stack([term.matrix for term in self.process.terms])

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
        """The rise in intensity that an event causes at once. For one decay, branching * decay."""
        return np.einsum("pij,pij->ij", self.branching_by_term, self.process.peaks)

    @property
    def spectral_radius(self) -> float:
        """The growth of a cascade per generation, from the positive part of each pair's kernel.

        Below 1, a linear, ReLU or softplus model is stable.
        """
        return self.process.spectral_radius

    @property
    def stationary_rates(self) -> Floats:
        """The long-run mean rate of each type, for a linear model at its mean baseline."""
        return self._stable_offspring().total_effect(self.baseline)

    @property
    def total_influence(self) -> Floats:
        """`[i, j]` is the mean number of type-i events that descend from one type-j event,
        directly or through others. For a linear model."""
        matrix = self._stable_offspring().matrix
        identity = np.eye(self.n_types)
        return np.linalg.solve(identity - matrix, matrix).astype(np.float64)

    def _stable_offspring(self) -> Dense | LowRank:
        if not self.process.branches:
            under = "a baseline by the last event" if self.process.linear else "a link"
            raise InputError(
                f"Under {under} effects do not add up to a closed form. Simulate instead."
            )
        if self.spectral_radius >= 1:
            raise InputError(
                f"The spectral radius is {self.spectral_radius:.4g}, not below 1, "
                "so the rates grow without bound."
            )
        return self.process.offspring

    def matched(self, events: Events) -> Events:
        """The events with this model's labels, in its order."""
        return in_memory(self._matched(events), "This")

    def _matched(self, events: Events | StoredEvents) -> Any:
        if not isinstance(events, Events | StoredEvents):
            raise InputError(f"Expected Events, not {type(events).__name__}. Use hk.Events(times).")
        if None not in (self.unit, events.unit) and self.unit != events.unit:
            raise InputError(
                f"The model's rates are per {self.unit}, but the events are in {events.unit}. "
                f"Read the events with unit={self.unit!r}."
            )
        unnamed = self.n_types == events.n_types == 1 and (0,) in (self.labels, events.labels)
        own = events if unnamed or events.labels == self.labels else events.relabelled(self.labels)
        if isinstance(own, StoredEvents):
            if self.completeness is not None:
                self.completeness.require_met(own.mark_range)
            return own
        return self._located(own if self.completeness is None else self.completeness.applied(own))

    def require_times_alone(self) -> None:
        """For what a model with places cannot do."""

    def _located(self, events: Events) -> Events:
        return events.without_places()

    def _future(self, known: Events, start: float, end: float) -> Future:
        return future_of(self.process, known, start, end)

    def log_likelihood(self, events: Events | StoredEvents) -> float:
        """The exact log-likelihood in nats, of the events as given and in their time unit."""
        with job():
            return intensity.log_likelihood(self.process, self._matched(events))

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

    def baseline_at(self, at: Any, *, events: Events | None = None, sequence: Any = None) -> Floats:
        """Each type's baseline at these times or dates, shape (times, types).

        They are in the model's clock, with trials starting at 0, unless `events` gives their own.
        """
        frame = self._blank(0.0, 0.0, sequence) if events is None else self.matched(events)
        return intensity.baseline_at(self.process, frame, *frame.locate(at, sequence))

    def kernel_at(self, delays: ArrayLike, target: Any = None, source: Any = None) -> Floats:
        """What one event of the source, of weight 1, adds to the target after each delay."""
        pair = code_of("target", target, self.labels), code_of("source", source, self.labels)
        return self.process.response(*pair, self.delays(delays))

    def delays(self, given: Any) -> Floats:
        """Numbers or spans, as numbers."""
        own = np.ravel(given)
        spans = own if own.dtype.kind in "iuf" else [self.clock.span("delays", d) for d in own]
        return checked("delays", spans)

    def with_covariates(
        self,
        table: Any,
        *,
        time: str | None = None,
        sequence: str | None = None,
        time_unit: str | None = None,
    ) -> Hawkes:
        """The same model with other values of its covariates: for new trials, or for the future.

        `time_unit` is that of the table's times, if it is not the model's.
        """
        clock = replace(self.clock, time_unit=unit_name(time_unit))
        if not any(isinstance(part, Covariates) for part in self.baseline_parts):
            raise InputError("The model has no covariates.")
        parts = tuple(
            part.following(table, time, sequence, clock) if isinstance(part, Covariates) else part
            for part in self.process.schedule.parts
        )
        baseline: Any = replace(self.process.schedule, parts=parts)
        return type(self)(**self.arguments() | {"baseline": baseline})

    def _blank(self, start: float, end: float, sequence: Any) -> Events:
        named = sequences_named(self.process) or (0,)
        sequences = named if sequence is None else (as_label(sequence),)
        return Events.blank(self.labels, self.clock, start, end, sequences)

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
        marks: Any = None,
        sequence: Any = None,
    ) -> Events:
        """Draw events exactly.

        Parameters
        ----------
        end
            A time, a date, or a span after the start such as "7d".
        start
            By default the end of the history, or 0. Any time between the two is drawn too, and
            left out.
        seed
            The same seed gives the same events.
        history
            Earlier events that go on exciting. They are not part of the result, but their gaps
            are.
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
        marks
            Values or a distribution to draw marks from, in place of the model's own.
        sequence
            Where covariates differ by sequence, the one to draw. By default each is drawn once.
        """
        past = None if history is None else self.matched(history)
        clock = self.clock if past is None else past.clock
        first = (0.0 if past is None else past.end) if start is None else clock.one("start", start)
        last = clock.one("end", end, after=first)
        if last < first:
            raise InputError(f"end={clock.show(last)} is before the start, {clock.show(first)}.")
        options: Any = {"method": method, "max_events": max_events, "marks": marks}
        options["advice"] = (
            "Lower the excitation, shorten the window, or raise max_events (--max-events)."
        )
        known = self._blank(first, last, sequence) if past is None else past
        with job():
            if past is None and known.n_sequences > 1:
                if paths != 1 or parents:
                    raise InputError(
                        "The covariates differ by sequence. Give sequence for paths or parents."
                    )
                return replicate(
                    self.process, known, np.random.default_rng(seed_number(seed)), **options
                )
            future = self._future(known, first, last)
            process = self.process if past is None else conditioned(self.process, past, first)
            draws = future.draw(process, paths=paths, parents=parents, seed=seed, **options)
        frame = future.frame
        events = as_events(draws, frame)
        named = paths == 1 and sequences_named(self.process)
        return events.replaced(sequence_labels=frame.sequence_labels) if named else events

    def check(self, events: Events | StoredEvents, level: float = 0.05) -> Check:
        """Test whether the model describes the events, and name the likely cause if not."""
        with job():
            if isinstance(own := self._matched(events), StoredEvents):
                return check_stored(self.process, own, level)
            return conclude(self.process, examine(self.process, own), own.counts, own, level)

    def attribute(self, events: Events, top: int = 3) -> Attribution:
        """Each event's chance of being background, and its `top` likeliest parents."""
        with job():
            return attribute(self.process, self.matched(events), top)

    def predict_next(self, events: Events) -> Prediction:
        """For each scored event: the `probabilities` of its type, given its time; and its mean
        `time`, as that was expected after the event before."""
        self.require_times_alone()
        with job():
            return predict_next(self.process, self.matched(events))

    def anomalies(self, events: Events, window: Any) -> Table:
        """Each whole window of this length, such as 60.0 or "1min", with its count beside what was
        expected when it opened. The most surprising come first."""
        self.require_times_alone()
        events = self.matched(events)
        length = positive("window", events.clock.span("window", window))
        with job():
            return anomalies(self.process, events, length)

    def impulse_response(
        self, source: Any, delays: Any, *, paths: int = 20_000, seed: Seed = 0
    ) -> Floats:
        """The further events of each type that one more event of the source brings within each
        delay, through every generation. Shape (delays, types).

        It is exact where effects add up. Under a link or `SinceLast` it is the mean difference
        between so many simulated `paths` with the event and as many without.
        """
        code, spans = code_of("source", source, self.labels), self.delays(delays)
        self.process.require_recursive()
        with job():
            if self.process.branches or not spans.any():
                return exact_response(self.process, code, spans)
            frame = self._blank(0.0, 0.0, None).sequence_range(0, 1)
            return simulated_response(self.process, frame, code, spans, paths, seed)

    def gain(self, events: Events) -> Gain:
        """The hidden gain in each sequence, and over time."""
        with job():
            return gain_of(self.process, self.matched(events))

    def forecast(
        self,
        events: Events | StoredEvents,
        horizon: Any,
        *,
        start: Any = None,
        paths: int | None = None,
        level: float = 0.9,
        seed: Seed = None,
        sequence: Any = None,
        marks: Any = None,
    ) -> Forecast:
        """What follows the events, over a span such as 1.0 or "7d".

        It starts from the window's end, or from `start`, ignoring later events. What happens
        between the window's end and a later start is unknown, and gaps are left out. `paths` is
        by default 2,000, or fewer if they are long. `level` is that of the printed ranges.
        `sequence` names one where there are several, and `marks` is as for `simulate`.
        """
        own = self._matched(events)
        frame = frame_of(own)
        one, span = one_sequence(frame, sequence, horizon)
        first = one.end if start is None else one.clock.one("start", start)
        with job():
            if own is frame:
                return self._forecast(one, first, span, paths, level, seed, marks)
            run = frame.observation.code_of(sequence)
            future = stored_future(self.process, own, run, first, first + span)
            rate = len(own) / (own.duration or span)
            return forecast_from(self.process, future, paths, level, seed, marks, rate)

    def _forecast(self, one: Events, *arguments: Any) -> Forecast:
        return forecast(self.process, one, *arguments)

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
        one, span = one_sequence(self.matched(events), sequence, horizon)

        def ahead(start: float, rng: np.random.Generator) -> Forecast:
            return self._forecast(one, start, span, paths, level, rng)

        with job():
            return backtest(ahead, one, span, windows, level, seed)

    def to_dict(self) -> dict[str, Any]:
        """What `save` writes, as plain values."""
        return storage.encode(self.arguments())

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, whole or not at all."""
        storage.write(path, self.to_dict())
