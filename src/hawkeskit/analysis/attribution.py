"""Which earlier event caused each one, as probabilities."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import factorial
lazy import pandas as pd

from hawkeskit.analysis.gain import competing_backgrounds
from hawkeskit.analysis.intensity import rows, source_for
from hawkeskit.arrays import Array, Floats, Ints, whole
from hawkeskit.data.events import Events
from hawkeskit.data.labels import named
from hawkeskit.engines.arrays import stream_of
from hawkeskit.errors import InputError
from hawkeskit.families.choice import family_of
from hawkeskit.families.family import weighed_by
from hawkeskit.families.gained.stand_in import stand_in
from hawkeskit.loops.linear.parents import likeliest_parents
from hawkeskit.loops.linear.peaks import Humps, humps_of, parents_near_peaks, sources_of
from hawkeskit.memory import require_memory
from hawkeskit.optimise.objective import Objective
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.process import Process
from hawkeskit.simulation.methods import Seed, seed_number
from hawkeskit.tables import Page, Table
from hawkeskit.work import in_order, job

_MAX_SHARE_TYPES = 5000


@dataclass(frozen=True, eq=False, repr=False)
class Attribution:
    """For each scored event, in order.

    Attributes
    ----------
    background
        The probability that no event caused it.
    parents, parent_probabilities
        Its likeliest parents, best first, shape (events, top): indices into `events.times`,
        history included, or -1 where there are no more.
    """

    background: Floats
    parents: Ints
    parent_probabilities: Floats
    events: Events
    _process: Process

    @cached_property
    def background_shares(self) -> Floats:
        """The share of each type's events that are background."""
        types = self.events.types[self.events.scored()]
        totals = np.bincount(types, self.background, self.events.n_types)
        return totals / np.maximum(self.events.counts, 1)

    @cached_property
    def shares(self) -> Floats:
        """`shares[i, j]` is the share of type i's events that type j's events caused."""
        process, events = self._process, self.events
        if events.n_types > _MAX_SHARE_TYPES:
            raise InputError(
                f"Shares are a types x types matrix, for at most {_MAX_SHARE_TYPES:,} types. "
                "Use background_shares and parents."
            )
        problem, count = Problem(source_for(process, events), process.schedule), events.n_types
        owed = np.empty((count, count))
        with job():
            if process.gain:
                problem, process = stand_in(problem, process)
                problem = replace(problem, source=weighed_by(process, problem.source))
            for targets, own in process.delay.groups(count):
                theta = process.theta(part := slice(targets.start, targets.stop))
                local = Objective(problem, own, targets).first_order(theta, own.shape_params())
                explained = (theta * (local.gradient + local.cost))[:, problem.layout.branching]
                owed[part] = np.maximum(explained, 0.0).reshape(len(targets), -1, count).sum(axis=1)
        return owed / np.maximum(events.counts, 1)[:, None]

    def draw(self, seed: Seed = None) -> Events:
        """A declustered catalogue: each event is kept with its chance of being background."""
        kept = np.zeros(self.events.times.size, bool)
        draws = np.random.default_rng(seed_number(seed)).random(self.background.size)
        kept[self.events.scored()] = draws < self.background
        return self.events.only(kept)

    def table(self) -> Table:
        """The share of each type's events owed to the background and to each type."""
        shares = np.column_stack([self.background_shares, self.shares])
        targets, causes = np.nonzero(shares)
        order = np.lexsort((-shares[targets, causes], targets))
        targets, causes = targets[order], causes[order]
        columns = {
            "type": named(self.events.labels, targets),
            "cause": named(("(background)", *self.events.labels), causes),
            "share": shares[targets, causes],
            "events": shares[targets, causes] * self.events.counts[targets],
        }
        return Table(columns, "What each type's events are owed to", 40)

    def _extra_columns(self) -> dict[str, Array]:
        best = {"parent": self.parents[:, 0], "parent_probability": self.parent_probabilities[:, 0]}
        return {"background": self.background, **best}

    def columns(self) -> dict[str, Array]:
        """The scored events with their causes. `parent` refers to `event`."""
        known = {"event": np.arange(self.events.times.size)} | self.events.columns()
        return {
            name: column[self.events.scored()] for name, column in known.items()
        } | self._extra_columns()

    def to_frame(self) -> pd.DataFrame:
        """A row for each scored event. `parent` is the index label of its likeliest parent."""
        return self.events.to_frame().iloc[self.events.scored()].assign(**self._extra_columns())

    def to_dict(self) -> dict[str, Any]:
        """Each type's background share and, for up to 200 types, the table of shares."""
        shares = self.table().to_dict() if self.events.n_types <= 200 else None
        return {"background_shares": self.background_shares.tolist(), "shares": shares}

    def _page(self) -> Page:
        tables = [self.table()] if self.events.n_types <= 200 else []
        share = f"{self.background.sum() / max(self.background.size, 1):.1%}"
        return Page(f"Causes of {len(self.events):,} events", {"background": share}, tables)

    def __repr__(self) -> str:
        return repr(self._page())

    def _repr_html_(self) -> str:
        return self._page()._repr_html_()


def _humps(process: Process) -> Humps:
    heights, orders, rates, *_ = process.delay.closed_form()
    terms = np.dstack([process.terms[term].matrix for term in process.delay.component_terms()])
    return humps_of(rates.ravel(), orders, terms * heights * factorial(orders))


def require_listable(events: Events, top: int) -> None:
    if whole("top", top) > 100:
        raise InputError(f"top is {top}. At most 100 parents are listed.")
    require_memory(16 * top * len(events), "The lists of parents", "Lower top.")


def attribute(process: Process, events: Events, top: int) -> Attribution:
    weights = family_of(process).parent_weights(process)
    require_listable(events, top)
    shape = process.delay.closed_form()
    stream = stream_of(process.weighed(events))
    parents, scores = np.full((len(events), top), -1), np.zeros((len(events), top))
    index = np.arange(events.times.size)[events.scored()]

    if shape.orders.any():
        humps = _humps(process)
        sources = sources_of(stream, process.n_types)

        def search(part: slice) -> None:
            parents_near_peaks(stream, humps, sources, index[part], parents[part], scores[part])

    else:

        def search(part: slice) -> None:
            low, high = index[part.start], index[part.stop - 1] + 1
            likeliest_parents(stream, shape, weights, low, high, parents[part], scores[part])

    cuts = np.unique(np.linspace(0, index.size, 3 + index.size // 4_000_000).astype(int))
    list(in_order(search, [slice(*pair) for pair in pairwise(cuts)], 50.0 * index.size))
    rates, _, baselines, _ = rows(process, events)
    if process.gain:
        triggered, baselines = rates - baselines, competing_backgrounds(process, events)
        rates = np.maximum(triggered, 0.0) + baselines
    if not rates.all():
        time = events.clock.show(events.times[index[rates.argmin()]])
        raise InputError(f"The model gives the event at {time} no intensity, so it has no cause.")
    scores /= rates[:, None]
    return Attribution(baselines / rates, parents, scores, events, process)
