"""From simulated draws to sorted `Events`."""

import numpy as np

from hawkeskit.data.assembly import time_order
from hawkeskit.data.clock import Clock
from hawkeskit.data.events import Events
from hawkeskit.data.labels import Labels
from hawkeskit.simulation.request import Draws, Request


def as_events(draws: Draws, request: Request, labels: Labels, clock: Clock) -> Events:
    times, types, paths, parents = draws
    if paths is None and parents is None and len(labels) == 1:
        times, types = np.sort(times), types.copy()
    else:
        # One sort on a joint key orders all but the closest pairs; those are put right after.
        key = times if paths is None else times + paths * (2 * (request.end - request.start))
        order = np.arange(key.size) if (key[1:] > key[:-1]).all() else np.argsort(key)
        times, types = times[order], types[order]
        if (again := time_order(times, types, None if paths is None else paths[order])) is not None:
            times, types, order = times[again], types[again], order[again]
        if parents is not None:
            place = np.empty_like(order)
            place[order] = np.arange(order.size)
            parents = parents[order]
            parents = np.where(parents < 0, parents, place[np.maximum(parents, 0)])
    sizes = [times.size] if paths is None else np.bincount(paths, minlength=request.paths)
    return Events.from_fields(
        times=times,
        types=types,
        parents=parents,
        labels=labels,
        sequence_labels=tuple(range(request.paths)),
        bounds=np.concatenate([[0], np.cumsum(sizes)]),
        starts=np.full(request.paths, request.start),
        ends=np.full(request.paths, request.end),
        clock=clock,
    )
