"""The pass whose state does not age gives the sums of the general one."""

import numpy as np
import pytest
from pytest import approx

import hawkeskit as hk
from hawkeskit.fitting.fit import recipe_for
from hawkeskit.loops.linear import dense
from hawkeskit.loops.linear.sums import Columns
from hawkeskit.optimise.newton import maximise
from hawkeskit.optimise.objective import Objective
from hawkeskit.parts.kernels.jacobian import Jacobian

RNG = np.random.default_rng(0)
TIMES = np.sort(RNG.uniform(0, 3000, 3000))
EVENTS = {
    "plain": lambda kinds: hk.Events(TIMES, kinds),
    "far from zero": lambda kinds: hk.Events(TIMES - 1.7e9, kinds),
    "ties": lambda kinds: hk.Events(np.round(TIMES / 3) * 3, kinds),
    "ties longer than a block": lambda kinds: hk.Events(np.round(TIMES / 700), kinds),
    "history and gaps": lambda kinds: hk.Events(
        TIMES, kinds, start=500, gaps=[(1000, 1003), (1003.001, 1010)]
    ),
    "sequences": lambda kinds: hk.Events(
        np.round(TIMES % 100), kinds, sequence=TIMES // 100, start=0, end=100
    ),
    "weights": lambda kinds: hk.Events(TIMES, kinds, weights=TIMES % 7 * 100 * (TIMES % 1 < 0.5)),
}


def sums(objective, theta, columns, learn):
    decay = objective.kernel.shape_params()
    (local,) = objective(theta, decay, columns, np.array([learn]))
    widths = 1 + columns.width + learn
    grams = [np.triu(gram[:size, :size]) for gram, size in zip(local.gram, widths, strict=True)]
    roots = [np.sqrt(gram.diagonal()) + 1e-3 for gram in grams]
    scaled = [(gram / np.outer(own, own)).ravel() for gram, own in zip(grams, roots, strict=True)]
    alone = objective.value(theta, decay)
    return *local[1:4], np.concatenate(scaled), *roots, local.cross, local.bend, alone


@pytest.mark.parametrize("name", EVENTS)
@pytest.mark.parametrize("decay", [1e-3, 2.0, 300.0])
@pytest.mark.parametrize("types", [2, 7, 8, 14])
def test_both_passes_give_the_same_sums(monkeypatch, name, decay, types):
    rng, kernel = np.random.default_rng(types), hk.Exponential(decay)
    events = EVENTS[name](rng.integers(types, size=TIMES.size))
    problem = recipe_for(events, kernel=kernel).problem(events)
    theta = problem.diffuse() * rng.random((types, types + 1))
    # Each target has its own number of columns, and one has them all.
    chosen = np.array([np.arange(types), *(rng.permutation(types) for _ in range(types - 1))])
    columns = Columns(chosen.astype(np.int32), types - np.arange(types))
    cases = [(sample, learn) for sample in (0, 1500) for learn in (False, True)]

    def every_case():
        return [sums(Objective(problem, kernel, None, n), theta, columns, own) for n, own in cases]

    passes, usual = [], dense.one_decay_sums
    monkeypatch.setattr(dense, "one_decay_sums", lambda *given: passes.append(usual(*given)))
    ours, task = every_case(), Jacobian.task
    assert passes
    monkeypatch.setattr(Jacobian, "task", lambda *given: task(*given)._replace(decays=None))
    for one, other in zip(ours, every_case(), strict=True):
        for found, wanted in zip(one, other, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=1e-7)


def test_an_entry_whose_events_are_starved_takes_few_passes():
    """Newton's steps would only double it, some twenty times."""
    parents = np.arange(1, 201) * 1e6
    events = hk.Events(np.append(parents, parents + 0.01), np.repeat([0, 1], 200), start=0)
    kernel = hk.Exponential(100.0)
    problem = recipe_for(events, kernel=kernel).problem(events)
    found = maximise(Objective(problem, kernel), problem.poisson(), np.log([100.0]), None, 1e-6)
    assert found.theta[1, 1] == approx(1, abs=0.01)
    assert found.converged
    assert found.passes <= 8
