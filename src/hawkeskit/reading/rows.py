"""Which rows of a table are events, and which only name a type or a sequence that has none."""

from typing import NamedTuple

import numpy as np
import polars as pl

from hawkeskit.arrays import Ints
from hawkeskit.reading.selection import columns_in, rows_where
from hawkeskit.reading.sequences import bare_rows, emptied_rows, is_blank
from hawkeskit.reading.table import Column, Source

Roles = dict[str, list[int]]


class Rows(NamedTuple):
    """The `events` are rows `kept` of the `whole` table, or all of them. The `silent` rows name
    types with no events, and the `empty` ones such sequences."""

    whole: Source
    kept: Ints | None
    events: Source
    silent: Ints
    empty: Ints

    def with_more(self, more: Ints) -> Source:
        """The events, and then these rows."""
        return (
            self.whole.only(np.append(self.kept, more))
            if more.size and self.kept is not None
            else self.events
        )


def one_to_an_event(table: Source, roles: Roles) -> Source:
    """Lists of times become rows. Each list is a sequence, unless its row says what it is."""
    if table.column(roles["time"][0]).dtype != pl.List:
        return table
    labelled = roles["sequence"] or any(table.column(at).dtype != pl.List for at in roles["type"])
    exploded, rows = table.exploded(roles["time"][0])
    if not labelled and table.size > 1:
        roles["sequence"] = [exploded.add("list", lambda: Column(pl.Series(rows + 1)))]
        exploded.notes += ("Each list of times is a sequence.",)
    return exploded


def select(
    table: Source,
    roles: Roles,
    where: str | None,
    date_order: str | None,
    zone: str | None,
    windows_known: bool,
) -> Rows:
    none = np.empty(0, np.int64)
    kept = None
    empty = none
    notes = list[str]()
    vacant = table.vacant
    if where is not None:
        kept, note = rows_where(table, where, date_order, zone)
        notes.append(note)
    if sequence := roles["sequence"]:
        if kept is not None and windows_known:
            empty = emptied_rows(table, kept, sequence, columns_in(table, where))
        bare = bare_rows(table, roles["time"][0], sequence, roles["start"] + roles["end"])
        vacant = bare if vacant is None else bare | vacant
    if vacant is not None and vacant.any():
        chosen = np.arange(table.size) if kept is None else kept
        kept, others = chosen[~vacant[chosen]], chosen[vacant[chosen]]
    else:
        others = none
    if kept is None:
        return Rows(table, None, table, none, none)

    def naming(role: str) -> Ints:
        blank = [is_blank(table.column(at)[others]) for at in roles[role]]
        return others[~np.any(blank, axis=0)] if blank else none

    events = table.only(kept)
    empty = np.append(empty, naming("sequence"))
    notes += [f"{empty.size:,} sequence(s) were observed and have no events."] * bool(empty.size)
    events.notes += tuple(notes)
    return Rows(table, kept, events, naming("type"), empty)
