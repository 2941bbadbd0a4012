"""Following a model live, at a cost that does not grow with the history."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hawkeskit import storage
from hawkeskit.analysis.forecast import Forecast, forecast_from
from hawkeskit.analysis.gain import conditioned, followed
from hawkeskit.analysis.intensity import baseline_at, integrated_baseline
from hawkeskit.analysis.watch import Watch
from hawkeskit.arrays import Floats, Ints, checked, positive
from hawkeskit.data.clock import stated_clock
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import NO_GAPS, inside, with_daily
from hawkeskit.data.labels import as_label, encode, positions, recode
from hawkeskit.errors import InputError, listing
from hawkeskit.families.choice import family_of
from hawkeskit.files import PathLike
from hawkeskit.model import Hawkes
from hawkeskit.simulation.future import Future
from hawkeskit.simulation.methods import Seed
from hawkeskit.simulation.routes import owed_within
from hawkeskit.tables import Table, plain
from hawkeskit.work import job

_FORMAT = 2


class Tracker:
    """Takes events in order of time, one by one or in batches. Not safe to share between threads.

    An event's surprise is minus its share of the log-likelihood, in nats: the events of all
    types that were expected since the one before, less the log of its own intensity.

    Parameters
    ----------
    model
        A linear model.
    history
        Earlier events. Tracking begins where their window ends, in their clock. Their gaps go on:
        time in them is not quiet time, and events in them are not scored.
    start
        In place of `history`: when watching began. By default at the first event.
    window
        The length of the windows, such as "1min", that `anomalies` ranks.

    Attributes
    ----------
    count, log_likelihood
        Of the events taken since tracking began.
    """

    def __init__(
        self, model: Hawkes, history: Events | None = None, *, start: Any = None, window: Any = None
    ) -> None:
        if not isinstance(model, Hawkes):
            raise InputError(f"Tracker takes a model, not {type(model).__name__}. Give fit.model.")
        model.require_times_alone()
        self.model, self._process = model, model.process
        past = None if history is None else model.matched(history)
        if past is not None and (past.n_sequences > 1 or start is not None):
            raise InputError("Give either one sequence as history, or start.")
        self._clock = (model if past is None else past).clock
        self._memory = family_of(model.process).memory(model.process)
        self._sequence: Any = 0 if past is None else past.sequence_labels[0]
        self._opening: float | None = None if past is None else float(past.first_starts[0])
        self._gaps = (NO_GAPS, NO_GAPS)
        if past is not None:
            self._gaps = past.gaps[past.gaps[:, 1] > past.end], past.daily_gaps
        self._codes: dict[Any, int] = {label: at for at, label in enumerate(model.labels)}
        self._codes |= positions(model.labels)
        self._one = np.zeros(1), np.zeros(1, np.int32), np.ones(1), np.zeros((2, 1))
        self._now = -math.inf
        self.count = 0
        self.log_likelihood = 0.0
        if past is not None:
            times, types, weights = model.process.weighed(past).sequence(0)
            self._memory.follow(
                times.copy(), types.copy(), weights.copy(), np.empty((2, times.size))
            )
            self._remember(times, types)
        if past is not None or start is not None:
            self._move_to(self._clock.one("start", start) if past is None else past.end)
        if past is not None:
            self._process = conditioned(self._process, past, past.end)
        self._watch = None
        if window is not None:
            length = positive("window", self._clock.span("window", window))
            with job():
                self._watch = Watch.of(self._process, self._frame, self._now, length)

    def __repr__(self) -> str:
        at = f", at {self._clock.show(self._now)}" if self._now > -math.inf else ""
        return f"Tracker({self.model}, {self.count:,} events{at})"

    @property
    def now(self) -> Any:
        """The latest time that it knows of, as a number or a date; None before the first."""
        return self._clock.stamps(np.array([self._now]))[0] if self._now > -math.inf else None

    @cached_property
    def _steady(self) -> tuple[list[float], float] | None:
        """Each type's baseline and their total, if those never change or pause."""
        if self.model.baseline_parts or any(gaps.size for gaps in self._gaps):
            return None
        return self.model.baseline.tolist(), float(self.model.baseline.sum())

    def _remember(self, times: Floats, codes: Ints) -> None:
        if self._process.schedule.follows_events:
            self._memory.remember(times, codes)

    def _frame(self, start: float, end: float, coming: Floats | None = None) -> Events:
        """With the events that the baseline follows: the recent ones, and rows of time and type
        that are `coming`."""
        frame = Events.blank(self.model.labels, self._clock, start, end, (self._sequence,))
        if self._process.schedule.follows_events:
            rows = np.vstack([self._memory.recent, np.empty((0, 2)) if coming is None else coming])
            times, types = rows[np.lexsort(rows.T[::-1])].T.copy()
            bounds = np.array([0, times.size])
            frame = frame.replaced(times=times, types=types.astype(np.int32), bounds=bounds)
        return frame.replaced(
            openings=np.array([start if self._opening is None else self._opening]),
            gaps=with_daily(*self._gaps, self._clock, start, end),
            daily_gaps=self._gaps[1],
        )

    def _follow(self, frame: Events, at: Floats, codes: Ints, weights: Floats, out: Floats) -> None:
        """As the memory does, but with no integral over the frame's gaps."""
        edges = frame.gaps.ravel()
        edges = edges[(edges > frame.start) & (edges < frame.end)]
        if not frame.gaps.size:
            self._memory.follow(at, codes, weights, out)
            return
        places = np.searchsorted(at, edges)
        times, found = np.insert(at, places, edges), np.empty((2, at.size + edges.size))
        self._memory.follow(
            times, np.insert(codes, places, 0), np.insert(weights, places, 0), found
        )
        middles = (times + np.append(frame.start, times[:-1])) / 2
        own = np.arange(at.size) + np.searchsorted(edges, at, "right")
        out[0] = found[0, own]
        out[1] = np.add.reduceat(
            found[1] * ~inside(frame.gaps, middles), np.append(0, own[:-1] + 1)
        )

    def _background(
        self, frame: Events, at: Floats, codes: Ints, excitation: Floats
    ) -> tuple[Floats, Floats]:
        """Each event's rate, and all types' integral since the one before. With no event, that is
        over the frame. A hidden gain takes them in."""
        edges = np.append(frame.start, at if at.size else frame.end)
        if self._process.gain is None:
            rates = baseline_at(self._process, frame, 0, at, codes)
            return rates, integrated_baseline(self._process, frame, edges)
        events = frame.replaced(times=at.copy(), types=codes.copy(), bounds=np.array([0, at.size]))
        scored, rates = events.scored(), np.ones(at.size)
        self._process, rates[scored], reached = followed(self._process, events, excitation[scored])
        return rates, np.diff(reached[: edges.size - 1], prepend=0.0)

    def _time(self, name: str, when: Any) -> float:
        """A time that is not in the past."""
        plain = isinstance(when, float) or (
            type(when) is int and not isinstance(self._clock.origin, int)
        )
        time = (
            float(when)
            if plain and not isinstance(self._clock.origin, int)
            else self._clock.one(name, when)
        )
        if not self._now <= time < math.inf or time == -math.inf:
            raise self._late(name, time)
        if time - max(self._now, 0.0) > self._longest_step:
            self._require_dates(name, when)
        return time

    @cached_property
    def _longest_step(self) -> float:
        return self._clock.span("step", "10y") if self._clock.dated else math.inf

    def _require_dates(self, name: str, when: Any) -> None:
        """A number that leaps far ahead is likely an epoch, and would make all that follow late."""
        if np.asarray(when).dtype.kind in "iuf":
            origin = self._clock.show(0.0)
            raise InputError(
                f"{name} is over 10 years ahead, as numbers count from {origin}. Give a date."
            )

    def _late(self, name: str, time: float) -> InputError:
        if not math.isfinite(time):
            return InputError(f"{name} is {time}. It must be finite.")
        late, now = self._clock.show(time), self._clock.show(self._now)
        return InputError(f"{name} {late} is before {now}, which has passed. Nothing was changed.")

    def _move_to(self, time: float) -> float:
        """Returns the excitation's integral on the way."""
        times, types, weights, out = self._one
        times[0], types[0], weights[0] = time, 0, 0.0
        frame = self._frame(self._now if self._now > -math.inf else time, time)
        self._follow(frame, times, types, weights, out)
        self._now, self._opening = time, time if self._opening is None else self._opening
        return float(out[1, 0])

    def add(
        self, time: Any, type: Any = None, mark: float | None = None, weight: float = 1.0
    ) -> float:
        """Take one event, and return its surprise. A late one is refused, and changes nothing."""
        code = 0 if type is None and self.model.n_types == 1 else self._codes.get(type, -1)
        weighed = self._process.marks or weight != 1
        if self._steady is None or code < 0 or weighed or self._now == -math.inf:
            kinds, marks = (None if given is None else [given] for given in (type, mark))
            return float(self.extend([time], kinds, marks, [weight])[0])
        now = self._time("time", time)
        if self._watch:
            self._open_window(now)
            self._watch.counts[code] += 1
        times, types, weights, out = self._one
        baselines, total = self._steady
        times[0], types[0], weights[0] = now, code, 1.0
        self._memory.follow(times, types, weights, out)
        rate = baselines[code] + out.item(0)
        surprise = (
            out.item(1) + total * (now - self._now) - (math.log(rate) if rate > 0 else -math.inf)
        )
        self._now = now
        self.count += 1
        self.log_likelihood -= surprise
        return surprise

    def extend(
        self, times: Any, types: Any = None, marks: Any = None, weights: Any = None
    ) -> Floats:
        """Take events in any order, and return their surprises in that order. If any is late or
        unreadable, none is taken."""
        at = self._clock.read("times", times).ravel() if len(times) else np.empty(0)
        codes, weights = self._read(at.size, types, marks, weights)
        if not at.size:
            return at
        order = np.argsort(at, kind="stable") if (at[1:] < at[:-1]).any() else slice(None)
        at, codes, weights = at[order], codes[order], weights[order]
        if at[0] < self._now:
            raise self._late("time", at[0])
        if at[0] - max(self._now, 0.0) > self._longest_step:
            self._require_dates("time", times)
        surprises = np.empty(at.size)
        surprises[order] = (self._take_by_window if self._watch else self._take)(at, codes, weights)
        return surprises

    def _take(self, at: Floats, codes: Ints, weights: Floats) -> Floats:
        """Events in order, none of which is late. Returns their surprises."""
        out = np.empty((2, at.size))
        edges = np.append(at[0] if self._now == -math.inf else self._now, at)
        if self._steady is None:
            frame = self._frame(edges[0], edges[-1], np.column_stack([at, codes]))
            self._follow(frame, at, codes, weights, out)
            baselines, quiet = self._background(frame, at, codes, out[0])
            unscored = inside(frame.gaps, at)
            out[0, unscored], baselines[unscored] = 0.0, 1.0
        else:
            baselines = self.model.baseline[codes]
            quiet = self._steady[1] * np.diff(edges)
            self._memory.follow(at, codes, weights, out)
        with np.errstate(divide="ignore"):
            surprises = out[1] + quiet - np.log(out[0] + baselines)
        self._remember(at, codes)
        self._now = float(at[-1])
        self._opening = float(edges[0]) if self._opening is None else self._opening
        self.count += at.size
        self.log_likelihood -= float(surprises.sum())
        return surprises

    def _open_window(self, time: float) -> None:
        if self._watch:
            self._watch.open_at(time, self._now, self._process, self._memory, self._frame)

    def _take_by_window(self, at: Floats, codes: Ints, weights: Floats) -> Floats:
        assert self._watch is not None
        cuts, surprises = np.flatnonzero(np.diff(self._watch.index_of(at, self._now))) + 1, []
        for own in zip(*(np.split(column, cuts) for column in (at, codes, weights)), strict=True):
            self._open_window(own[0][0])
            np.add.at(self._watch.counts, own[1], 1)
            surprises.append(self._take(*own))
        return np.concatenate(surprises)

    def anomalies(self) -> Table:
        """As `Hawkes.anomalies`: the 100 most surprising windows so far, and the open one if it
        already has more events than were expected."""
        if self._watch is None:
            raise InputError(
                "This tracker has no windows. Make it as Tracker(model, window='1min')."
            )
        return self._watch.table(self._frame(0.0, 0.0))

    def _read(self, size: int, types: Any, marks: Any, weights: Any) -> tuple[Ints, Floats]:
        labels, rule = self.model.labels, self._process.marks
        if types is None and len(labels) > 1 and size:
            raise InputError(f"Give each event's type: one of {listing(labels)}.")
        codes = (
            np.zeros(size, np.int32)
            if types is None
            else recode(*encode("type", types), labels, "the model's labels")
        )
        if rule is not None and marks is None and size:
            raise InputError("The model has marks, so give each event's mark.")
        given = np.ones(size) if rule is None or not size else checked("marks", marks, signed=True)
        if not codes.shape == given.shape == (size,):
            raise InputError(f"There are {size} times, {codes.size} types and {given.size} marks.")
        if self.model.completeness and size:
            self.model.completeness.require_reached(given)
        by_marks = given if rule is None else np.array(rule.weights(given, codes))
        if weights is None:
            return codes, by_marks
        if (own := checked("weights", weights)).shape != (size,):
            raise InputError(f"There are {size} times and {own.size} weights.")
        return codes, by_marks * own

    def advance(self, to: Any) -> None:
        """Record that nothing happened until this time. That counts in `log_likelihood`."""
        time = self._time("to", to)
        since = self._now
        self._open_window(time)
        if since > -math.inf:
            nothing = np.empty(0), np.empty(0, np.int32), np.empty(0)
            self.log_likelihood -= self._background(self._frame(since, time), *nothing)[1][0]
        self.log_likelihood -= self._move_to(time)

    def _moment(self, name: str, when: Any) -> float:
        if when is None and self._now == -math.inf:
            raise InputError(
                f"The tracker has seen nothing yet, so it has no present. Give {name}."
            )
        return self._now if when is None else self._time(name, when)

    def intensity(self, at: Any = None) -> Floats:
        """Each type's rate just after `now`, or at a later time if nothing happens until then."""
        time = self._moment("at", at)
        excitation = owed_within(self._process, self._memory, time, None)
        after = np.nextafter([time], np.inf if self._memory.recent.size else time)
        baselines = baseline_at(self._process, self._frame(time, time), 0, after)[0]
        if self._process.gain:
            quiet = self._frame(self._now if self._now > -math.inf else time, time)
            gain = followed(self._process, quiet, np.empty(0))[0].schedule.gain
            baselines *= gain.start @ gain.chain.levels
        return baselines + excitation

    def forecast(
        self,
        horizon: Any,
        *,
        start: Any = None,
        paths: int | None = None,
        level: float = 0.9,
        seed: Seed = None,
        marks: Any = None,
    ) -> Forecast:
        """As `Hawkes.forecast`, from `now` or from a later `start`."""
        first = self._moment("start", start)
        span = positive("horizon", self._clock.span("horizon", horizon))
        since = self._now if self._now > -math.inf else first
        frame = self._frame(since, first + span)
        frame = frame.replaced(gaps=frame.gaps_between(since, frame.end))
        future = Future(frame.within(0, first, first + span), self._memory, since)
        with job():
            return forecast_from(self._process, future, paths, level, seed, marks)

    def _fields(self) -> dict[str, Any]:
        origin = self._clock.origin
        return {
            "format": _FORMAT,
            "tracks": self.model.to_dict(),
            "clock": [
                self._clock.unit,
                str(origin) if self._clock.dated else origin,
                self._clock.zone,
            ],
            "sequence": self._sequence,
            # As text, since JSON has no infinity.
            "numbers": [
                repr(float(x))
                for x in (
                    self._now,
                    self._opening if self._opening is not None else math.nan,
                    self.log_likelihood,
                )
            ],
            "count": self.count,
            "gain": plain(getattr(self._process.gain, "start", None)),
            "gaps": [gaps.tolist() for gaps in self._gaps],
            "memory": {name: array.tolist() for name, array in self._memory.arrays.items()},
            "recent": self._memory.recent.tolist(),
            "watch": self._watch and self._watch.fields(),
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self._fields(),)

    def save(self, path: PathLike) -> None:
        """Write the model and the state as JSON, whole or not at all."""
        storage.write(path, self._fields())

    @staticmethod
    def load(path: PathLike) -> Tracker:
        """Read what `save` wrote. It goes on exactly as the saved tracker would have."""
        try:
            return _restored(storage.read_json(path, _FORMAT))
        except InputError as error:
            reason = str(error)
        except KeyError, TypeError, ValueError, AttributeError:
            reason = "it is damaged, or is not a tracker's file."
        raise InputError(f"Cannot load the tracker {path}: {reason}")


def _restored(saved: dict[str, Any]) -> Tracker:
    tracker = Tracker(Hawkes(**storage.decode(saved["tracks"])))
    now, opening, value = map(float, saved["numbers"])
    if math.isnan(now + value) or now == math.inf or type(saved["count"]) is not int:
        raise ValueError
    for name, array in tracker._memory.arrays.items():
        if (
            values := checked("the state", saved["memory"][name], signed=True)
        ).shape != array.shape:
            raise ValueError
        array[...] = values
    if saved.get("gain") is not None:
        gain = tracker._process.schedule.gain
        start = checked("the gain", saved["gain"])
        if start.shape != (tracker.model.n_types if gain.per else 1, gain.chain.law.size):
            raise ValueError
        tracker._process = tracker._process.with_gain(replace(gain, start=start))
    once, daily = (
        checked("gaps", gaps, signed=True).reshape(-1, 2) for gaps in saved.get("gaps", [[], []])
    )
    tracker._gaps = once, daily
    recent = checked("recent", saved.get("recent", []), signed=True).reshape(-1, 2)
    if not np.isin(recent[:, 1], np.arange(tracker.model.n_types)).all():
        raise ValueError
    tracker._memory.recent = recent
    tracker._watch = saved.get("watch") and Watch.restored(saved["watch"], tracker.model.n_types)
    if not tracker._memory.possible(now) or saved["count"] < 0:
        raise ValueError
    tracker._memory.clock[0] = now
    tracker._now = now
    tracker._opening = None if math.isnan(opening) else opening
    tracker._clock, tracker._sequence = stated_clock(*saved["clock"]), as_label(saved["sequence"])
    tracker.count = saved["count"]
    tracker.log_likelihood = value
    return tracker
