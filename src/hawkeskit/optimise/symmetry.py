"""A model that swapping some types leaves unchanged.

Its maximum is that of a free model of the events and their mirror image together: each row then
sees its own events and its partner's, and so the two come out alike.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.data.labels import Labels, code_of
from hawkeskit.errors import InputError
from hawkeskit.optimise.problem import Problem
from hawkeskit.parts.baselines.whole import Baseline
from hawkeskit.parts.layout import Layout
from hawkeskit.sources.source import MemorySource


def partners_of(symmetry: Any, labels: Labels) -> Ints | None:
    """The type that each one is swapped with, or itself."""
    if symmetry is None:
        return None
    if not isinstance(symmetry, Mapping):
        raise InputError(f"symmetry is {symmetry!r}. Give pairs of types, as {{'buy': 'sell'}}.")
    own = np.arange(len(labels))
    partners = own.copy()
    for pair in symmetry.items():
        one, other = (code_of("symmetry", label, labels) for label in pair)
        if partners[one] != other and (partners[one] != one or partners[other] != other):
            raise InputError(
                f"symmetry swaps {pair[0]!r} or {pair[1]!r} twice. Give each one pair."
            )
        partners[one], partners[other] = other, one
    return partners if (partners != own).any() else None


def mirror_places(partners: Ints, schedule: Baseline, layout: Layout) -> Ints:
    """For each entry of theta, the one that mirrors it, with theta laid flat."""
    columns = np.append(schedule.mirrored(partners), layout.places[:, partners])
    return partners[:, None] * layout.size + columns


def symmetrised(theta: Floats, partners: Ints, schedule: Baseline, layout: Layout) -> Floats:
    return (theta + theta.ravel()[mirror_places(partners, schedule, layout)]) / 2


def _with_image(events: Events, partners: Ints) -> Events:
    count = events.times.size
    return events.replaced(
        np.tile(np.arange(count), 2),
        types=np.append(events.types, partners[events.types]).astype(np.int32),
        bounds=np.append(events.bounds, count + events.bounds[1:]),
        observation=events.observation.of_sequences(np.tile(np.arange(events.n_sequences), 2)),
    )


def doubled(problem: Problem, partners: Ints) -> Problem:
    """Its log-likelihood is twice that of the events, wherever the model is symmetric."""
    if (
        held := problem.held(1 if problem.branching is None else len(problem.branching))
    ) is not None:
        layout = problem.layout.with_terms(len(problem.layout.by_term(held)))
        image = held.ravel()[mirror_places(partners, problem.schedule, layout)]
        if not np.array_equal(held, image, equal_nan=True):
            raise InputError("The mask and the values that are held must have the symmetry too.")
    events, penalty = _with_image(problem.source.frame, partners), problem.penalty
    # A group penalty is in standard errors, which follow the events themselves.
    if penalty is not None and not penalty.groups:
        penalty = replace(penalty, strength=2 * (penalty.strength or 0.0))
    source = MemorySource(events, problem.schedule.timeline(events))
    weigher = problem.weigher and problem.weigher.of(events)
    return replace(problem, source=source, weigher=weigher, penalty=penalty)
