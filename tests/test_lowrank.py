import json
import tracemalloc

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from samples import about, awkward_events, cut_everywhere, decays, low_rank_model
from test_simulation import assert_follows

import hawkeskit as hk
from hawkeskit.cli import main
from hawkeskit.families.lowrank.objective import FactorObjective, Structure
from hawkeskit.optimise.problem import Problem
from hawkeskit.sources.source import MemorySource


@given(awkward_events(), decays, st.booleans(), st.booleans(), st.integers(2, 40))
def test_value_and_gradient_equal_the_oracle_in_any_chunks(events, decay, symmetric, own, stride):
    model = low_rank_model(events.n_types, 2, decay=decay, symmetric=symmetric, diagonal=own)
    theta = np.column_stack([model.u, model.v, model.baseline, model.diagonal])
    move = 1e-5 * theta * np.random.default_rng(0).uniform(0.5, 1, theta.shape)
    move[:, 2:4] *= not symmetric

    def exact(step, shift):
        moved = theta + step * move
        u, v = moved[:, :2], moved[:, :2] if symmetric else moved[:, 2:4]
        matrix = u @ v.T + np.diag(moved[:, 5])
        return oracle.log_likelihood(events, moved[:, 4], matrix, decay * np.exp(shift))

    rows = np.roll(theta[:, :5], 1, axis=1), theta[:, 5:]
    objective = FactorObjective(Problem(MemorySource(events)), Structure(2, symmetric, own))
    if symmetric:
        rows[0][:, 3:], move[:, 2:4] = 1.0, 0.0
    with pytest.MonkeyPatch.context() as patch:
        cut_everywhere(patch, events, stride)
        found = objective(np.hstack(rows), np.log([decay]))
    assert [found.value, model.log_likelihood(events)] == approx([exact(0, 0)] * 2, rel=1e-10)
    rise = ((found.level - found.cost)[:, [1, 2, 3, 4, 0, 5]] * move).sum()
    assert rise == approx((exact(1, 0) - exact(-1, 0)) / 2, rel=1e-5, abs=1e-12)
    assert found.slope[0] == approx((exact(0, 1e-5) - exact(0, -1e-5)) / 2e-5, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("own", [False, True])
def test_factors_answer_as_their_matrix_does(own):
    model = low_rank_model(30, 3, diagonal=own)
    dense = hk.Hawkes(model.baseline, model.branching, model.kernel)
    assert model.spectral_radius == approx(dense.spectral_radius, rel=1e-10)
    assert model.stationary_rates == approx(dense.stationary_rates)
    for ours, theirs in zip(*(m.excitation.strongest(9) for m in (model, dense)), strict=True):
        assert ours == approx(theirs)
    assert_follows(dense, events := about(100_000, model))
    assert model.intensity(events, [5, 90]) == approx(dense.intensity(events, [5, 90]))


def test_hundreds_of_types_beat_the_truth_and_a_longer_run_gains_little():
    model = low_rank_model(300, 8)
    events = about(300_000, model)
    fit = hk.fit(events, rank=8)
    assert fit.converged and fit.log_likelihood > model.log_likelihood(events)
    assert fit.log_likelihood == approx(fit.model.log_likelihood(events), rel=1e-12)
    assert hk.fit(events, rank=8, tolerance=1e-7).log_likelihood - fit.log_likelihood < 150


def test_a_weak_signal_under_a_high_rate_is_found():
    sparse = low_rank_model(200, 4)
    model = hk.Hawkes(60 * sparse.baseline, kernel=sparse.kernel, u=sparse.u, v=sparse.v)
    events = about(200_000, model)
    assert hk.fit(events, rank=4).log_likelihood > model.log_likelihood(events)


def test_a_symmetric_model_is_recovered():
    model = low_rank_model(40, 3, symmetric=True)
    fitted = hk.fit(about(400_000, model), rank=3, symmetric=True).model
    assert np.array_equal(fitted.u, fitted.v)
    assert np.linalg.norm(fitted.branching - model.branching) < 0.05 * np.linalg.norm(
        model.branching
    )


def test_a_seed_repeats_on_any_threads_and_from_the_command_line(tmp_path, capsys):
    hk.write_events(about(200_000, low_rank_model(30, 2, diagonal=True)), tmp_path / "e.parquet")
    events = hk.read_events(tmp_path / "e.parquet", type="type")
    fit = hk.fit(events, rank=2, diagonal=True, seed=3, threads=1)
    options = ["--type", "type", "--rank", "2", "--diagonal", "--seed", "3", "--threads", "3"]
    assert main(["fit", str(tmp_path / "e.parquet"), *options, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == fit.to_dict() and "branching" not in printed


def test_very_many_types_never_form_the_matrix(tmp_path):
    events = about(60_000, low_rank_model(40_000, 8, diagonal=True))
    tracemalloc.start()
    fit = hk.fit(events, rank=8, diagonal=True, tolerance=0.1)
    assert "leading targets" in str(fit.summary()) and len(fit.summary().to_frame()) == 720_001
    fit.model.save(tmp_path / "m.json")
    loaded = hk.load(tmp_path / "m.json")
    assert loaded.log_likelihood(events) == approx(fit.log_likelihood)
    assert len(loaded.simulate(end=3, seed=1)) > 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000**2 / 4


def test_college_messages_held_out(data):
    train, test = hk.read_events(data / "CollegeMsg.txt", time=3, type=1).split(0.8)
    dense, factors = hk.fit(train), hk.fit(train, rank=8, diagonal=True)
    assert dense.converged and factors.converged
    scores = [fit.score(test) for fit in (dense, factors)]
    assert scores[0].poisson_log_likelihood == approx(-261_895, rel=1e-4)
    assert scores[0].log_likelihood == approx(-167_900, abs=1500)
    assert scores[1].log_likelihood > -160_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 0}, "rank is 0"),
        ({"rank": 3}, "more than the 2 types"),
        ({"symmetric": True}, "rank"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(hk.InputError, match=message):
        hk.fit(hk.Events([1, 2], [0, 1]), **options)
