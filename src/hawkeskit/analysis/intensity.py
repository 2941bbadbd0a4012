"""A model's intensity, its integral and its log-likelihood, on events in the model's codes."""

from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.data.labels import stable_order
from hawkeskit.engines.gaps import GapEngine
from hawkeskit.engines.links import gap_integrals
from hawkeskit.engines.rows import event_rows
from hawkeskit.engines.scan import exposure, states_at
from hawkeskit.engines.stream import stream_of, total_weights
from hawkeskit.parts.process import Process


def log_likelihood(process: Process, events: Events) -> float:
    stream, decay, link = stream_of(events), process.decay, process.named_link
    if not process.linear:
        engine = GapEngine(stream, link.code, np.full(events.n_types, link.size))
        return sum(float(sums.logs.sum()) for _, sums in engine(process.theta(), decay, False))
    logs = process.excitation.sum_of_logs(stream, process.baseline, decay)
    triggered = process.excitation.apply(exposure(stream, decay, total_weights(events))[0]).sum()
    return float(logs - process.baseline.sum() * events.duration - triggered)


def states(events: Events, decay: float, run: int, times: Floats) -> Floats:
    """Each type's decayed weight just before each time, in any order."""
    order = np.argsort(times, kind="stable")
    ordered, out = np.empty((2, times.size, events.n_types))
    states_at(stream_of(events), decay, run, times[order], ordered)
    out[order] = ordered
    return out


def intensity(process: Process, events: Events, run: int, times: Floats) -> Floats:
    if process.exponential:
        past = states(events, process.decay, run, times)
        return process.link(process.baseline + process.decay * process.excitation.apply(past))
    own, types, weights = events.sequence(run)
    drives = np.tile(process.baseline, (times.size, 1))
    for drive, now in zip(drives, times, strict=True):
        near = slice(*np.searchsorted(own, [now - process.pairs.reach, now]))
        drive += process.pairs.excitation(now - own[near], types[near], weights[near])
    return process.link(drives)


def integrated_intensity(process: Process, events: Events, run: int, times: Floats) -> Floats:
    times, decay = np.append(times, events.starts[run]), process.decay
    if process.linear:
        spent = states(events, 0.0, run, times) - states(events, decay, run, times)
        elapsed = times[:-1, None] - times[-1]
        return process.baseline * elapsed + process.excitation.apply(spent[:-1] - spent[-1])
    totals = _cumulative(process, events, run, times)
    return totals[:-1] - totals[-1]


def _cumulative(process: Process, events: Events, run: int, times: Floats) -> Floats:
    """Under a link, the integral from the earliest of these times to each."""
    decay, link = process.decay, process.named_link
    own, types, weights = events.sequence(run)
    inside = (own >= times.min()) & (own <= times.max())
    edges = np.union1d(own[inside], times)
    after = states(events, decay, run, edges)
    np.add.at(after, (np.searchsorted(edges, own[inside]), types[inside]), weights[inside])
    heights = np.ascontiguousarray(decay * process.excitation.apply(after).T)
    totals, gaps = np.zeros(after.shape), np.diff(edges)
    for i, baseline in enumerate(process.baseline):
        totals[1:, i] = gap_integrals(
            link.code, link.size, baseline, decay, heights[i], gaps
        ).cumsum()
    return totals[np.searchsorted(edges, times)]


class Rows(NamedTuple):
    """For each scored event, its type's intensity and that intensity's integral since the type's
    last event, with the windows laid end to end; and each type's integral over all windows."""

    rates: Floats
    gaps: Floats
    totals: Floats


def rows(process: Process, events: Events) -> Rows:
    (rates, gaps), decay = np.empty((2, len(events))), process.decay
    if process.linear:
        stream, factors = stream_of(events), process.excitation.factors()
        event_rows(stream, process.baseline, *factors, decay, rates, gaps)
        triggered = process.excitation.apply(exposure(stream, decay, total_weights(events))[0])
        return Rows(rates, gaps, process.baseline * events.duration + triggered)
    totals, done, size = np.zeros(events.n_types), 0, max((1 << 22) // events.n_types, 1)
    for run in range(events.n_sequences):
        times, types, _ = events.sequence(run)
        edges = np.concatenate(
            [events.starts[[run]], times[times >= events.starts[run]], events.ends[[run]]]
        )
        types = types[times >= events.starts[run]]
        for low in range(0, types.size + 1, size):
            at, kinds = edges[low : low + size + 1], types[low : low + size]
            own, place = (np.arange(kinds.size), kinds), slice(done, done + kinds.size)
            reached = totals + _cumulative(process, events, run, at)
            rates[place] = intensity(process, events, run, at[1:])[own]
            gaps[place], totals, done = reached[1:][own], reached[-1], done + kinds.size
    order = stable_order(events.types[events.scored()], events.n_types)
    steps = np.diff(gaps[order], prepend=0.0)
    firsts = (np.cumsum(events.counts) - events.counts)[events.counts > 0]
    steps[firsts] = gaps[order[firsts]]
    gaps[order] = steps
    return Rows(rates, gaps, totals)
