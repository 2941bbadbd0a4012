"""The definition of a model with any parts, in quadratic time, from its public attributes."""

from itertools import pairwise

import numpy as np
from oracle import link_function
from scipy.interpolate import BSpline
from scipy.special import gammainc
from scipy.stats import gamma

import hawkeskit as hk

SLICES = 32


def kernel(model, delays, types, total=False):
    """What each event adds to each target after its delay, or has added: shape (types, events)."""
    k, terms, s = model.kernel, model.branching_by_term[:, :, types], np.maximum(delays, 0)
    if isinstance(k, hk.PowerLaw):

        def area(x):
            c, p = k.offset, k.exponent
            return np.log1p(x / c) if p == 1 else ((x + c) ** (1 - p) - c ** (1 - p)) / (1 - p)

        shape = (area(s) if total else (s + k.offset) ** -k.exponent) / area(k.horizon or np.inf)
    elif isinstance(k, hk.Smooth):
        count = len(terms)
        stages = np.minimum(2 ** np.arange(count), k.stages)[:, None, None]
        decay = stages / np.geomspace(k.shortest, k.longest, count)[:, None, None]
        shape = gammainc(stages, decay * s) if total else decay * gamma.pdf(decay * s, stages)
    else:
        free = isinstance(k, hk.FreeForm)
        stages = np.arange(1, k.terms + 1)[:, None, None] if free else 1
        decay = np.reshape(k.decay, (-1, 1, 1))
        if not free and k.per:
            decay = k.decay[:, types] if k.per == "pair" else k.decay[:, None]
        shape = gammainc(stages, decay * s) if total else decay * gamma.pdf(decay * s, stages)
    return (terms * shape).sum(axis=0) * (delays > 0)


def _part(part, time, label, start):
    if isinstance(part, hk.Steps):
        return part.rates[:, np.sum(part.at <= time)]
    if isinstance(part, hk.Trend):
        slices = part.pieces * SLICES
        place = np.clip(np.floor((time - part.span[0]) / np.ptp(part.span) * slices), 0, slices - 1)
        return BSpline(np.arange(-3, part.pieces + 4), part.rates.T, 3)((place + 0.5) / SLICES)
    if isinstance(part, hk.Periodic):
        phase = (time - start * part.from_start) % part.period / part.period * part.bins
        if not part.smooth:
            return part.rates[:, int(phase)]
        spline = BSpline(
            np.arange(3 * part.bins + 4) - part.bins - 1.5, np.tile(part.rates, 3).T, 3
        )
        return spline((np.floor(phase * SLICES) + 0.5) / SLICES)
    table = {name: np.array(column) for name, column in part.settings()["table"].items()}
    rows = np.flatnonzero(table["sequence"] == label)
    found = [rows[max(np.sum(table["time"][rows] + lag <= time) - 1, 0)] for lag in part.lags]
    values = np.array([table[name][found] for name in part.names])
    return (part.response * values).sum(axis=(1, 2))


def _since_last(part, time, times, types):
    last = np.sum(times < time) - 1
    passed = np.sum(part.ages <= time - times[last]) if last >= 0 else part.ages.size
    return part.later if passed == part.ages.size else part.rates[:, types[last], passed]


def _changes(part, start, end, times):
    if isinstance(part, hk.SinceLast):
        return np.add.outer(times, [0, *part.ages]).ravel()
    if isinstance(part, hk.Steps):
        return part.at
    if isinstance(part, hk.Trend):
        return np.linspace(*part.span, part.pieces * SLICES + 1)
    if isinstance(part, hk.Periodic):
        step = part.period / part.bins / (SLICES if part.smooth else 1)
        zero = start * part.from_start
        return zero + step * np.arange((start - zero) // step, (end - zero) // step + 1)
    return np.add.outer(part.settings()["table"]["time"], part.lags).ravel()


class Sequence:
    def __init__(self, model, events, run):
        rows = slice(*events.bounds[run : run + 2])
        self.model, self.label, self.gaps = model, events.sequence_labels[run], events.gaps
        self.times, self.types = events.times[rows], events.types[rows]
        self.start, self.end = events.starts[run], events.ends[run]
        self.weights = np.ones(self.times.size) if events.weights is None else events.weights[rows]
        if (marks := model.marks) is not None:
            own = events.marks[rows]
            if marks.rule != "weight":
                reference = np.resize(marks.reference, model.n_types)[self.types]
                own = (
                    np.exp(own - reference) if marks.rule == "exp" else own / reference
                ) ** np.resize(marks.exponent, model.n_types)[self.types]
            self.weights = self.weights * own
        self.scored = [n for n, time in enumerate(self.times) if self.watched(time)]

    def watched(self, time):
        return time >= self.start and not any(a < time < b for a, b in self.gaps)

    def baseline(self, time):
        parts, constant = self.model.baseline_parts, self.model.process.schedule.constant
        own = sum(
            _since_last(part, time, self.times, self.types)
            if isinstance(part, hk.SinceLast)
            else _part(part, time, self.label, self.start)
            for part in parts
        )
        return own + (0 if constant is None else np.array(constant))

    def shares(self, time, total=False):
        return kernel(self.model, time - self.times, self.types, total) * self.weights

    def intensity(self, time):
        drive = self.baseline(time) + self.shares(time).sum(axis=1)
        return drive if self.model.link.name == "linear" else link_function(self.model.link)(drive)

    def integral(self, until):
        linear, total = self.model.link.name == "linear", np.zeros(self.model.n_types)
        cuts = [self.start, until, *self.gaps.ravel(), *([] if linear else self.times)]
        for part in self.model.baseline_parts:
            cuts += list(_changes(part, self.start, until, self.times))
        for a, b in pairwise(np.unique(np.clip(cuts, self.start, until))):
            if not self.watched((a + b) / 2):
                continue
            rest = self.baseline((a + b) / 2)
            if linear:
                total += rest * (b - a) + (self.shares(b, True) - self.shares(a, True)).sum(axis=1)
            else:
                total += self._under_link(rest, a, b)
        return total

    def _under_link(self, rest, a, b):
        link = link_function(self.model.link)
        past = self.times <= a
        # Panels that are short just after the last event, and are halved where a type is in doubt.
        nodes, weights = np.polynomial.legendre.leggauss(12)

        def panel(low, high):
            delays = a - self.times[past, None] + low + (high - low) * (nodes + 1) / 2
            shares = kernel(self.model, delays.ravel(), np.repeat(self.types[past], nodes.size))
            drives = self.weights[past] @ shares.reshape(rest.size, -1, nodes.size) + rest[:, None]
            return link(drives) @ weights * (high - low) / 2

        def refined(low, high, whole):
            middle = low + 0.47 * (high - low)
            left, right = panel(low, middle), panel(middle, high)
            if (abs(left + right - whole) < 1e-11 * (1 + abs(whole))).all():
                return left + right
            return refined(low, middle, left) + refined(middle, high, right)

        cuts = np.append(0, (b - a) * 4.0 ** np.arange(-5, 1))
        return sum(refined(*ends, panel(*ends)) for ends in pairwise(cuts))


def sequences(model, events):
    return [Sequence(model, events, run) for run in range(events.n_sequences)]


def log_likelihood(model, events):
    with np.errstate(divide="ignore"):
        return sum(
            sum(np.log(one.intensity(one.times[n])[one.types[n]]) for n in one.scored)
            - one.integral(one.end).sum()
            for one in sequences(model, events)
        )


def residuals(model, events):
    found, owed = [], np.zeros(model.n_types)
    for one in sequences(model, events):
        for n in one.scored:
            i, reached = one.types[n], one.integral(one.times[n])[one.types[n]]
            found.append(owed[i] + reached)
            owed[i] = -reached
        owed += one.integral(one.end)
    return np.array(found)
