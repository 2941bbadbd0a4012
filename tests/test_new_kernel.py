"""Kernels that the package has never heard of, with no change to it."""

from dataclasses import dataclass

import numpy as np
import pytest
from pytest import approx
from samples import assert_slopes
from scipy.optimize import minimize
from scipy.stats import gamma

import hawkeskit as hk
from hawkeskit.optimise.objective import Objective


@dataclass(frozen=True, eq=False, repr=False)
class Echo(hk.Delay):
    """A quick response, and an echo of three stages that is `odds` times as large."""

    name = "echo"
    quick: float | None = None
    slow: float | None = None
    odds: float | None = None

    def components(self, quick, slow, odds):
        return [hk.Erlang(1 / (1 + odds), 1, quick), hk.Erlang(odds / (1 + odds), 3, slow)]

    def guesses(self, delay):
        return [(3 / delay, 1 / delay, 1.0), (1 / delay, 0.1 / delay, 1.0)]

    def bounds(self, shortest, longest):
        return [(1 / longest, 1 / shortest)] * 2 + [(1e-3, 1e3)]


@dataclass(frozen=True, eq=False, repr=False)
class Alpha(hk.Delay):
    """The synaptic response that peaks after `rise`."""

    name = "synaptic"
    rise: float | None = None

    def components(self, rise):
        return [hk.Erlang(1.0, 2, 1 / rise)]

    def guesses(self, delay):
        return [(delay / 2,)]

    def bounds(self, shortest, longest):
        return [(shortest, longest)]


TRUTHS = {
    "echo": hk.Hawkes([0.2, 0.1], [[0.3, 0.1], [0.4, 0.2]], Echo(20.0, 1.5, 2.0)),
    "alpha": hk.Hawkes(0.3, 0.5, Alpha(0.4)),
}


def by_definition(model, events):
    """In quadratic time, from SciPy's gamma distribution."""
    parts = model.kernel.components(*model.kernel.values())
    delays, left = events.times[:, None] - events.times, events.end - events.times
    density = sum(w * gamma.pdf(delays, k, scale=1 / r) for w, k, r in parts) * (delays > 0)
    mass = sum(w * gamma.cdf(left, k, scale=1 / r) for w, k, r in parts)
    pairs = model.branching[events.types][:, events.types]
    rates = model.baseline[events.types] + (pairs * density).sum(axis=1)
    triggered = model.branching.sum(axis=0)[events.types] @ mass
    return np.log(rates).sum() - model.baseline.sum() * events.duration - triggered


@pytest.mark.parametrize("truth", TRUTHS.values(), ids=TRUTHS)
def test_the_likelihood_and_its_derivatives(truth):
    events, kind = truth.simulate(200, seed=1), type(truth.kernel)
    assert truth.log_likelihood(events) == approx(by_definition(truth, events), rel=1e-10)

    def value(theta, logs):
        return by_definition(hk.Hawkes(theta[:, 0], theta[:, 1:], kind(*np.exp(logs))), events)

    objective = Objective(hk.fit(events).problem(), kind())
    assert_slopes(objective, truth.process.theta(), truth.kernel.shape_params(), value)


def test_the_fit_is_the_optimum():
    events = TRUTHS["alpha"].simulate(300, seed=2)

    def loss(logs):
        baseline, branching, rise = np.exp(logs)
        return -by_definition(hk.Hawkes(baseline, branching, Alpha(rise)), events)

    best = minimize(loss, np.log([0.3, 0.5, 0.4]))
    assert hk.fit(events, kernel=Alpha()).log_likelihood == approx(-best.fun, abs=1e-4)


@pytest.mark.parametrize("truth", TRUTHS.values(), ids=TRUTHS)
def test_it_is_simulated_fitted_checked_and_saved(truth, tmp_path):
    events = truth.simulate(30_000, seed=1)
    fit = hk.fit(events, kernel=type(truth.kernel)())
    assert fit.converged and fit.log_likelihood > truth.log_likelihood(events)
    assert fit.check().passed and not hk.fit(events).check().passed
    table, count = fit.intervals(0.999), truth.kernel.values().size
    assert table["parameter"][:count].tolist() == truth.kernel.shape_param_names()
    for name, values in (("branching", truth.branching.ravel()), (None, truth.kernel.values())):
        rows = table["parameter"] == name if name else slice(count)
        assert ((table["lower"][rows] < values) & (values < table["upper"][rows])).all()
        assert (table["standard_error"][rows] < 0.1 * values).all()
    assert truth.kernel.name in fit.summary().facts["kernel"]
    assert len(fit.summary().to_frame()) and fit.links()["significant"].all()
    assert fit.model.forecast(events, 1000, seed=1).mean == approx(events.counts / 30, rel=0.1)
    fit.model.save(tmp_path / "model.json")
    assert hk.load(tmp_path / "model.json").kernel == fit.model.kernel


def test_a_value_that_is_given_is_held_and_parents_are_found():
    fit = hk.fit(TRUTHS["echo"].simulate(5000, seed=1), kernel=Echo(odds=2.0))
    assert fit.model.kernel.odds == 2 and fit.n_parameters == 8
    found = TRUTHS["alpha"].attribute(hk.Events([0.0, 2.0, 2.39, 2.4]), top=1)
    assert found.parents[:, 0].tolist() == [-1, 0, 1, 1]


def test_a_kernel_is_not_saved_under_its_parents_name():
    class Other(Alpha):
        pass

    with pytest.raises(hk.InputError, match="its own name"):
        hk.Hawkes(1, 0.5, Other(1.0)).to_dict()


def test_shares_must_add_up():
    @dataclass(frozen=True, eq=False, repr=False)
    class Half(Alpha):
        def components(self, rise):
            return [hk.Erlang(0.5, 2, 1 / rise)]

    with pytest.raises(hk.InputError, match="add up to 1"):
        Half(1.0)


@dataclass(frozen=True, eq=False, repr=False)
class TwoPaths(hk.Delay):
    name = "two paths"
    fast: float | None = None
    slow: float | None = None

    def components(self, fast, slow):
        return [hk.Erlang(0.5, 1, 1 / fast), hk.Erlang(0.5, 3, 1 / slow)]

    def guesses(self, delay):
        return [(delay / 5, delay / 2)]

    def bounds(self, shortest, longest):
        return [(shortest, longest)] * 2


def test_a_poor_guess_does_not_hide_the_optimum():
    model = hk.Hawkes(0.3, 0.5, TwoPaths(0.1, 0.6))
    events = model.simulate(end=20_000, seed=1)
    assert hk.fit(events, kernel=TwoPaths()).log_likelihood > model.log_likelihood(events)


def test_a_kernel_that_is_no_dataclass_is_told_so():
    class Bare(hk.Delay):
        rise: float | None = None

    with pytest.raises(hk.InputError, match="@dataclass"):
        Bare()
