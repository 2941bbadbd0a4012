"""The part of a catalogue that is complete, and its law of magnitudes."""

from dataclasses import replace
from typing import Any

import numpy as np

from hawkeskit.arrays import checked
from hawkeskit.data.assembly import as_extras
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError, listing
from hawkeskit.parts.marks.completeness import Completeness, estimated_level
from hawkeskit.parts.marks.distributions import GutenbergRichter
from hawkeskit.parts.marks.rules import Marks
from hawkeskit.sources.stored import StoredEvents

_GIVEN_COLUMN = "completeness"


def completeness(events: Events | StoredEvents) -> float:
    """The least magnitude from which the events follow the Gutenberg-Richter law.

    Missing small events make b too low, so this is the least cut above which b no longer rises. A
    catalogue that is nearly complete from its least magnitude is taken as it is.
    """
    if not isinstance(events, Events | StoredEvents):
        raise InputError(f"Expected Events, not {type(events).__name__}. Use hk.Events(times).")
    rule = Marks("exp")
    if isinstance(events, StoredEvents):
        marks, least = rule.marks_of(events.sample)[events.sample.scored()], events.mark_range[0]
    else:
        marks, least = (
            rule.marks_of(events.without_places()),
            rule.marks_of(events).min(initial=np.inf),
        )
    if not marks.size:
        raise InputError("There are no events, so there is no completeness.")
    level = estimated_level(marks)
    # Smaller events that were not looked at are no reason for a cut.
    return float(least) if level == marks.min() else level


def _from_column(events: Events, given: Any) -> tuple[Events, str]:
    """The events with the column among their extras, and its name."""
    names = list(() if events.extras is None else events.extras.dtype.names or ())
    if isinstance(given, str):
        if found := [name for name in names if name.casefold() == given.strip().casefold()]:
            return events, found[0]
        kept = f" They have {listing(names)}." * bool(names)
        raise InputError(
            f"The events have no column {given!r}.{kept} Read them with extras={given!r}."
        )
    if events.reordered:
        raise InputError(
            "The events were sorted by time, so it is unclear which each value of completeness "
            "belongs to. Give that column to the events as extras, and its name here."
        )
    return events.replaced(
        extras=as_extras({_GIVEN_COLUMN: given}, events.times.size)
    ), _GIVEN_COLUMN


def complete_part(events: Any, given: Any, after_shocks: bool) -> Any:
    """The events above a completeness that is given as `fit_etas` takes it."""
    if given is None and getattr(events, "completeness", None) and not after_shocks:
        return events
    changing = isinstance(given, str) or np.ndim(given) > 0
    if isinstance(events, StoredEvents):
        least = completeness(events) if given is None or changing else given
        Completeness(least, _GIVEN_COLUMN if changing else None, after_shocks).require_met(
            events.mark_range
        )
        return events
    column, least = None, given
    if changing:
        events, column = _from_column(events, given)
        least = checked(column, events.extras[column], signed=True).min()
    elif given is None:
        least = completeness(events)
        if least <= events.marks.min() and not after_shocks:
            return events
    found = Completeness(least, column, bool(after_shocks)).applied(events)
    if not len(found):
        raise InputError(f"No event that is scored reaches the completeness, {least:g}. Lower it.")
    if given is None and found.times.size < events.times.size:
        note = "That completeness is an estimate. Give completeness if you know better."
        found = found.replaced(notes=(*found.notes, note))
    return found


def fitted_law(law: GutenbergRichter, events: Any) -> tuple[GutenbergRichter, int]:
    """With what a fit cannot find for itself filled in; and the number of events behind its b."""
    if isinstance(events, StoredEvents):
        return law, len(events)
    own = events.without_places()
    marks, cut = Marks("exp").marks_of(own), events.completeness
    if cut is None or not (cut.hides_events or cut.rule.after_shocks):
        return law, int(np.count_nonzero(marks >= (law.least or -np.inf) - 1e-9)) or 1
    # Above any level the law is the same, so each magnitude counts from its own.
    step = law.step if law.step is not None else replace(law, b=1.0).fitted(marks).step
    rise = cut.rule.levels(own) - cut.rule.least
    rise = np.ceil(rise / step - 1e-6) * step if step else rise
    largest = law.largest or float(marks.max()) + 0.5
    # The time just after a large shock lacks its small events.
    seen = (marks - rise).round(9)[own.scored() if cut.rule.after_shocks else slice(None)]
    return replace(law, largest=largest).fitted(seen), seen.size
