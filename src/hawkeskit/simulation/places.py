"""Where simulated events fall. Times do not depend on places, so places are drawn afterwards, down
the family trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.assembly import as_extras
from hawkeskit.data.events import Events
from hawkeskit.data.gaps import NO_GAPS
from hawkeskit.parts.marks.completeness import hiding_cut
from hawkeskit.parts.process import Process
from hawkeskit.parts.spatial.space import Space
from hawkeskit.simulation.methods import Seed, history_until, seed_number, simulate
from hawkeskit.simulation.request import Draws, History


@dataclass(frozen=True, eq=False)
class Placer:
    """Simulates after the one sequence `past`, in which a `History` lies. The background falls in
    the region, and children anywhere."""

    space: Space
    past: Events

    def __call__(
        self, process: Process, frame: Events, history: History, *, seed: Seed, **options: Any
    ) -> Draws:
        """As `simulate`."""
        space, wants_parents = self.space, options.pop("parents", False)
        rng = np.random.default_rng(seed_number(seed))
        drawn = simulate(process, frame, history, seed=rng, parents=True, ancestors=True, **options)
        parents, count = drawn.parents, drawn.times.size
        assert parents is not None
        places = np.empty((count, 2))
        for code, background in enumerate(space.backgrounds):
            own = np.flatnonzero((parents == -1) & (drawn.types == code))
            places[own] = background.draw(space.region, rng, own.size)
        if (heirs := np.flatnonzero(parents < -1)).size:
            first = (
                np.searchsorted(self.past.times, history.times[-1], "right") - history.times.size
            )
            ancestors = self.past.replaced(first - 2 - parents[heirs])
            scores = space.scores(process.marks, ancestors.marks, heirs.size)
            places[heirs] = space.scattered(rng, space.places_of(ancestors), scores)
        scores, known = space.scores(process.marks, drawn.marks, count), parents < 0
        waiting = np.flatnonzero(~known)
        while waiting.size:
            ready = known[parents[waiting]]
            children, waiting = waiting[ready], waiting[~ready]
            places[children] = space.scattered(
                rng, *(own[parents[children]] for own in (places, scores))
            )
            known[children] = True
        placed = drawn._replace(places=places, parents=np.maximum(parents, -2))
        placed = placed.only(np.isfinite(places).all(axis=1))
        return placed if wants_parents else placed._replace(parents=None)


def replicate_in_space(
    process: Process, space: Space, events: Events, rng: np.random.Generator
) -> Events:
    """New events for the same sequences and windows, each after its own history, and seen as
    these were."""
    parts = list[Events | Draws]()
    for run, (start, end) in enumerate(zip(events.starts, events.ends, strict=True)):
        past = events.within(run, start, np.nextafter(start, -np.inf))
        frame = past.within(0, start, end)
        frame = frame if events.quiet_gaps else frame.replaced(gaps=NO_GAPS)
        method = Placer(space, past) if space.placed else simulate
        parts += [past, method(process, frame, history_until(past, start, process), seed=rng)]

    def joined(name: str) -> Floats | None:
        if getattr(parts[-1], name) is None:
            return None
        return np.concatenate([getattr(part, name) for part in parts])

    columns = {name: joined(name) for name in ("times", "types", "marks", "weights", "places")}
    bounds = np.cumsum([0, *(part.times.size for part in parts)])[::2]
    drawn = events.replaced(**columns, extras=None, parents=None, periods=None, bounds=bounds)
    if (cut := hiding_cut(events)) is None:
        return drawn
    levels = cut.levels[np.searchsorted(cut.changes, drawn.times)]
    drawn = drawn.replaced(extras=as_extras({str(cut.rule.column): levels}, levels.size))
    return drawn.only(drawn.marks >= levels - 1e-6)
