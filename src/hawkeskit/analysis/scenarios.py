"""Paths drawn from many models, of which some may explode."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hawkeskit.analysis.forecast import ADVICE, counts_of
from hawkeskit.analysis.gain import conditioned
from hawkeskit.arrays import Array, Floats, Ints
from hawkeskit.data.events import Events
from hawkeskit.errors import ExplosionError
from hawkeskit.memory import require_memory
from hawkeskit.parts.process import Process
from hawkeskit.simulation.future import Future, future_of
from hawkeskit.simulation.methods import seed_number
from hawkeskit.simulation.request import Draws, History

_HALVINGS, _BYTES_AN_EVENT = 40, 128


class Scenario(NamedTuple):
    process: Process
    future: Future

    @staticmethod
    def of(process: Process, events: Events, start: float, end: float) -> Scenario:
        """After one sequence's events up to the start."""
        return Scenario(conditioned(process, events, start), future_of(process, events, start, end))

    def rescaled(self, factors: Floats) -> Scenario:
        """A linear one in which each type's mean count is multiplied, at the same radius."""
        process, past = self.process.scaled(factors[:, None]), self.future.past
        assert isinstance(past, History)
        terms = tuple(term.rescaled(factors) for term in process.terms)
        past = past._replace(weights=past.weights * factors[past.types])
        return Scenario(replace(process, terms=terms), self.future._replace(past=past))


class Paths(NamedTuple):
    """Those that `ran_away` were stopped at a cap, and have at least their `counts`."""

    drawn: Draws
    counts: Ints
    ran_away: Array

    @staticmethod
    def joined(parts: list[Paths]) -> Paths:
        drawn, counts, ran_away = zip(*parts, strict=True)
        return Paths(Draws.joined(list(drawn)), np.vstack(counts), np.concatenate(ran_away))


def _together(scenario: Scenario, paths: int, cap: int, options: dict[str, Any]) -> Paths:
    process, future = scenario
    stops = process.linear and not process.surely_stable
    limit = None if process.surely_stable else 10 * cap * paths if stops else cap * paths
    drawn = future.draw(process, paths=paths, cap=cap * stops, max_events=limit, **options)
    return Paths(drawn, counts_of(drawn, process.n_types), (drawn.sizes >= cap) & stops)


def _alone(scenario: Scenario, cap: int, options: dict[str, Any]) -> Paths:
    """Thinning cannot stop one path of many, so one that runs away is drawn again, over ever
    shorter windows."""
    process, future = scenario
    options = options | {"seed": seed_number(options["seed"])}
    frame = future.frame
    for halvings in range(_HALVINGS):
        end = frame.start + (frame.end - frame.start) / 2**halvings
        try:
            found = _together(
                Scenario(process, future._replace(frame=frame.within(0, frame.start, end))),
                1,
                cap,
                options,
            )
        except ExplosionError:
            continue
        shares = (found.counts + 1) / (found.counts + 1).sum()
        return (
            Paths(found.drawn, np.ceil(cap * shares).astype(np.int64), np.ones(1, bool))
            if halvings
            else found
        )
    raise ExplosionError("The intensity runs away at once. Fit another link.")


def paths_of(
    scenarios: list[Scenario],
    sizes: Ints,
    cap: int,
    rng: np.random.Generator,
    marks: Any = None,
    parents: bool = False,
) -> Paths:
    """This many from each."""
    options = {"seed": rng, "marks": marks, "advice": ADVICE, "parents": parents}
    require_memory(
        int(sizes.sum()) * (100 + 24 * scenarios[0].process.n_types),
        f"{sizes.sum():,} paths",
        "Draw fewer.",
    )
    wanted = [pair for pair in zip(scenarios, sizes.tolist(), strict=True) if pair[1]]
    try:
        parts = list[Paths]()
        for scenario, size in wanted:
            parts.append(_together(scenario, size, cap, options))
            if len(parts) == min(3, len(wanted)):
                typical = np.median([part.drawn.times.size for part in parts]) * len(wanted)
                require_memory(int(_BYTES_AN_EVENT * typical), "The forecast's paths", ADVICE)
        return Paths.joined(parts)
    except ExplosionError:
        if all(scenario.process.linear or scenario.process.surely_stable for scenario in scenarios):
            raise
    return Paths.joined([_alone(own, cap, options) for own, size in wanted for _ in range(size)])
