"""Claims and errors where pairs of types far outnumber the events."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy.linalg import eig

import hawkeskit as hk
from hawkeskit.inference import curvature, edges
from hawkeskit.optimise.matrices import inverse
from hawkeskit.parts import spectrum


def drawn(count, linked, end, seed):
    """Of uneven types, of which the first few excite their neighbours."""
    baseline = np.random.default_rng(seed).lognormal(0, 1.2, count)
    matrix = np.zeros((count, count))
    matrix[np.arange(linked) + 1, np.arange(linked)] = 0.7
    baseline[:linked] = 4
    return hk.Hawkes(baseline / baseline.sum(), matrix, hk.Exponential(20.0)).simulate(
        end, seed=seed
    )


def test_a_few_plain_links_among_many_types_are_excitation():
    fit = hk.fit(drawn(150, 4, 3000, 1))
    # Chi-square would expect a quarter of a nat from each pair.
    assert fit.excitation_gain < 150**2 / 4
    assert fit.plain_p_value < 1e-10
    assert fit.excitation_found
    lower, upper = np.exp(fit.standard_errors.shape_params.interval(0.999, False))
    assert lower < 20 < upper < 30


@pytest.mark.parametrize(("count", "end"), [(12, 100), (12, 3000), (40, 300), (40, 3000)])
def test_the_strongest_of_many_edges_are_not_excitation_by_chance(count, end):
    assert min(hk.fit(drawn(count, 0, end, seed)).plain_p_value for seed in range(5)) > 0.01


def test_messages_excite_and_have_errors_of_their_own_size(data):
    events = hk.read_events(data / "CollegeMsg.txt", time=3, type=1)
    fit = hk.fit(events.head(6000), ties="spread")
    assert fit.plain_p_value < 1e-10
    counts, baselines = fit.events.counts, fit.standard_errors.baselines
    assert fit.standard_errors.decay < 0.1 * fit.model.kernel.decay
    # A baseline cannot account for far more events than came, nor be less sure than their count.
    seen, duration = counts > 0, fit.events.duration
    assert np.abs(baselines.centre * duration)[seen].max() < 2 * counts.max()
    assert (baselines.error * duration)[seen].max() < 4 * np.sqrt(counts.max())


def test_entries_that_no_event_bears_on_can_be_left_out_of_the_errors(monkeypatch):
    fit = hk.fit(drawn(220, 30, 4000, 2))
    monkeypatch.setattr(edges, "_DEAR", 0)
    narrow = fit.standard_errors
    monkeypatch.undo()
    monkeypatch.setattr(curvature, "_WIDE", np.inf)
    whole = replace(fit).standard_errors
    assert narrow.decay == approx(whole.decay, rel=0.01)
    assert narrow.baseline == approx(whole.baseline, rel=0.01)
    assert np.isclose(narrow.branching, whole.branching, rtol=0.01).mean() > 0.9999


@pytest.mark.parametrize("events", [2000, 300, 205])
def test_a_large_inverse_is_numpys(events):
    rows = np.random.default_rng(0).normal(size=(events, 203)) * np.logspace(-5, 5, 203)
    matrix = rows.T @ rows
    roots = np.outer(*[np.sqrt(matrix.diagonal())] * 2)
    wanted = np.linalg.inv(matrix / roots)
    assert inverse(matrix) * roots == approx(wanted, abs=1e-5 * wanted.diagonal().min())


BLOCK = np.random.default_rng(0).random((160, 160))
MATRICES = {
    "dense": np.random.default_rng(1).random((320, 320)) ** 20,
    "signed": np.random.default_rng(1).normal(0.3, 1, (320, 320)),
    "two equal parts": np.kron(np.eye(2), BLOCK),
    "two sides": np.kron([[0, 1], [1, 0]], BLOCK),
    "a ring": np.roll(np.eye(320), 1, axis=0),
    "no loop": np.triu(np.ones((320, 320)), 1),
    "empty": np.zeros((320, 320)),
}


@pytest.mark.parametrize("name", MATRICES)
def test_powers_find_the_leading_eigenvalue_or_leave_it(name):
    matrix = MATRICES[name]
    values, _, right = eig(matrix, left=True)
    top, found = values.real.argmax(), spectrum.leading(matrix)
    assert spectrum.radius(matrix) == approx(np.abs(values).max(), rel=1e-12)
    assert found.value == approx(values[top].real) == spectrum.greatest_real_part(matrix)
    assert found.right == approx(np.abs(right[:, top]))
    nearest = np.abs(np.delete(values, top) - values[top]).min()
    assert 0.8 * nearest <= found.lead <= 1.05 * nearest
    assert (spectrum._by_powers(matrix) is None) == (name not in ("dense", "signed"))
