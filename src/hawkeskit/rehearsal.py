"""Small runs of the main features, whose only purpose is to leave their loops compiled."""

import warnings
from collections.abc import Callable

import numpy as np

from hawkeskit.data.events import Events
from hawkeskit.engines.arrays import stream_of
from hawkeskit.families.linear.small import climb
from hawkeskit.fitting.etas import fit_etas
from hawkeskit.fitting.fit import fit
from hawkeskit.model import Hawkes
from hawkeskit.parts.baselines.gain import HiddenGain
from hawkeskit.parts.baselines.shapes import Periodic
from hawkeskit.parts.kernels.erlang import Exponential
from hawkeskit.work import job


def _events(n_types: int = 2) -> Events:
    """Pairs of close events, made with no compiled code."""
    rng = np.random.default_rng(0)
    parents = rng.uniform(0, 1000, 150)
    times = np.sort(np.concatenate([parents, parents + rng.exponential(0.3, parents.size)]))
    return Events(
        times, rng.integers(n_types, size=times.size), marks=rng.exponential(size=times.size)
    )


def _small_climb() -> None:
    events = _events()
    climb(
        stream_of(events), events.counts.astype(float), np.full((2, 3), 0.1), 1.0, True, np.zeros(4)
    )


def _passes() -> None:
    model = Hawkes(np.full(2, 0.1), np.eye(2) / 2, Exponential(3.0))
    fit(_events(), initial=model)
    fit(_events(), baseline=Periodic(100.0, 2))


def _answers() -> None:
    found = fit(_events(), baseline=HiddenGain())
    found.model.forecast(found.events, 10, seed=0)
    found.model.attribute(found.events)
    found.summary()


# A user's own first fit searches the decays and then climbs, so the climbs come first here.
# Then come the features that take longest to compile.
_SCENES: list[Callable[[], object]] = [
    _small_climb,
    _passes,
    lambda: fit(_events()).plain_check,
    lambda: fit(_events(), link="relu"),
    lambda: fit(_events(), rank=1),
    lambda: fit_etas(_events(1), completeness=0.0),
    _answers,
    lambda: fit(_events()).summary(),
]


def rehearse(backwards: bool = False) -> None:
    """Two processes that go opposite ways share the work."""
    with warnings.catch_warnings(action="ignore"), job(progress=False):
        for scene in reversed(_SCENES) if backwards else _SCENES:
            scene()


if __name__ == "__main__":
    rehearse()
