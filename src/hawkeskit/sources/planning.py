"""From the batches' censuses to each piece's plan, and to a sample of the whole."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hawkeskit.arrays import Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import merged
from hawkeskit.sources.census import Census, Columns, joined
from hawkeskit.sources.pieces import Plan


class Placed(NamedTuple):
    """A census, with the codes that the whole source has for its `types` and `sequences`.
    Its first sequence `resumes` from the batch before, and its last `goes_on` in the next."""

    census: Census
    types: Ints
    sequences: Ints
    resumes: bool
    goes_on: bool

    def recoded(self, rows: Columns) -> Columns:
        return rows | {"types": self.types[rows["types"]]}


def sequences_of(frame: Events, codes: Ints, sizes: Ints, since: float, until: float) -> Events:
    """The windows of these sequences, of which the first and the last are cut at those times."""
    observation = frame.observation.of_sequences(codes).cut(since, until)
    return frame.replaced(bounds=np.append(0, np.cumsum(sizes)), observation=observation)


def plan_pieces(frame: Events, batches: Sequence[Placed], empty: Ints) -> list[Plan | None]:
    """None for a batch that is all tied with what it hands on. The last piece also takes the
    `empty` sequences."""
    plans = list[Plan | None]()
    held = Columns()
    for batch in batches:
        census, codes = batch.census, batch.sequences
        since = float(held["times"][0]) if held else -np.inf
        until = float(census.lasts[-1]) if batch.goes_on else np.inf
        tail = batch.recoded(census.tail) if batch.goes_on else {}
        if codes.size == 1 and since == until:
            plans.append(None)
            held = joined([held, tail])
            continue
        sizes = np.diff(census.bounds)
        sizes[0] += len(held.get("times", ()))
        sizes[-1] -= len(tail.get("times", ()))
        if batch is batches[-1]:
            codes, sizes = np.append(codes, empty), np.pad(sizes, (0, empty.size))
        windows = sequences_of(frame, codes, sizes, since, until)
        plans.append(Plan(windows, codes, since, until, held, census.checksum))
        held = tail
    return plans


def sample_of(frame: Events, batches: Sequence[Placed]) -> Events:
    """The batches' stretches, after their lumps as history."""
    sample = (_in_one_sequence if frame.n_sequences == 1 else _in_own_sequences)(frame, batches)
    return sample.replaced(weights=None) if np.all(sample.weights == 1) else sample


def _in_one_sequence(frame: Events, batches: Sequence[Placed]) -> Events:
    """What was skipped is a gap, through which the memory of earlier batches lasts."""
    parts, skipped, since = [], [frame.gaps], batches[0].census.firsts[0]
    for batch in batches:
        (cut, rows, lumps), last = batch.census.stretch, batch.census.lasts[0]
        if cut:
            resumed = rows["times"][0] if rows["times"].size else last
            skipped.append(np.array([[since, resumed]]))
            inside = np.nextafter(since, np.inf), np.nextafter(resumed, -np.inf)
            parts.append(batch.recoded(lumps | {"times": np.clip(lumps["times"], *inside)}))
        parts.append(batch.recoded(rows))
        since = last
    columns = joined(parts)
    columns["times"] = np.maximum.accumulate(columns["times"])
    bounds = np.array([0, columns["times"].size])
    return frame.replaced(None, **columns, bounds=bounds, gaps=merged(np.concatenate(skipped)))


def _in_own_sequences(frame: Events, batches: Sequence[Placed]) -> Events:
    """Gaps are common to all sequences, so here each stretch has windows of its own."""
    parts, frames = [], []
    for batch in batches:
        census = batch.census
        cut, rows, lumps = census.stretch
        if not rows["times"].size:
            continue
        first = int(np.searchsorted(census.bounds, cut, "right")) - 1
        sizes = np.diff(np.maximum(census.bounds[first:], cut))
        sizes[0] += lumps["times"].size
        begun = cut > census.bounds[first] or (batch.resumes and first == 0)
        since = rows["times"][0] if begun else -np.inf
        until = census.lasts[-1] if batch.goes_on else np.inf
        frames.append(sequences_of(frame, batch.sequences[first:], sizes, since, until))
        parts += [batch.recoded(lumps), batch.recoded(rows)]
    windows: dict[str, Floats] = {
        name: np.concatenate([getattr(one, name) for one in frames])
        for name in ("starts", "ends", "openings")
    }
    return frame.replaced(
        None,
        **joined(parts),
        **windows,
        sequence_labels=tuple(label for one in frames for label in one.sequence_labels),
        bounds=np.append(0, np.cumsum(np.concatenate([np.diff(one.bounds) for one in frames]))),
    )
