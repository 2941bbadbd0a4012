import numpy as np
import oracle
import pytest
from pytest import approx
from samples import about, low_rank_model, random_model, signed_model
from test_real_data import niwa

import hawkeskit as hk
from benchmarks import calibrate


def test_published_standard_errors(data):
    errors = hk.fit(niwa(data)).standard_errors
    found = errors.baseline[0], errors.jump[0, 0], errors.decay
    assert found == approx([0.017783908, 0.007777899, 0.008109789], rel=0.01)  # R stelfi


def test_errors_equal_the_inverse_of_the_oracles_hessian():
    model = hk.Hawkes([0.4, 0.3], [[0.3, 0.15], [0.4, 0.2]], hk.Exponential(2))
    fit = hk.fit(events := about(900, model))
    at = np.array([*fit.model.baseline, *fit.model.branching.ravel(), fit.model.kernel.decay])

    def value(x):
        return oracle.log_likelihood(events, x[:2], x[2:6].reshape(2, 2), x[6])

    steps = 1e-4 * np.eye(7)
    corners = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [
        [sum(p * q * value(at + p * a + q * b) for p, q in corners) for b in steps] for a in steps
    ]
    covariance, errors = np.linalg.inv(-np.array(hessian) / 4e-8), fit.standard_errors
    found = [*errors.baseline, *errors.branching.ravel(), errors.decay]
    assert found == approx(np.sqrt(np.diag(covariance)), rel=1e-3)
    radii = [max(abs(np.linalg.eigvals((at + step)[2:6].reshape(2, 2)))) for step in steps]
    pull = (np.array(radii) - fit.model.spectral_radius) / 1e-4
    assert errors.spectral_radius == approx(np.sqrt(pull @ covariance @ pull), rel=1e-2)


def test_intervals_cover():
    for kind, shares in calibrate.coverage(400, rivals=False).items():
        assert shares.min() > 0.91, kind
        assert kind == "on the boundary" or 0.93 < shares.mean() < 0.975, kind


def test_false_discoveries_are_held():
    false, found = calibrate.false_discoveries(3)
    assert false < 0.06 and found > 0.9


@pytest.mark.parametrize("n_types", [1, 4])
def test_nothing_is_found_in_poisson_data(n_types):
    assert calibrate.false_alarms(150, n_types) < 0.03
    fit = hk.fit(about(2000, random_model(n_types, radius=1e-9)))
    assert fit.standard_errors.decay == np.inf and "No significant excitation" in str(fit.summary())


def test_zeros_and_silent_types_get_one_sided_intervals():
    drawn = hk.Hawkes([0.02, 0.02], [[0.5, 0], [0, 0]], hk.Exponential(500)).simulate(9000, seed=1)
    fit = hk.fit(hk.Events(drawn.times, drawn.types, labels=[0, 1, 2]))
    rows = fit.intervals().to_frame().set_index(["parameter", "target", "source"])
    row = rows.loc["branching", 0, 1]
    assert (row.estimate, row.lower) == (0, 0) and row.upper == approx(
        3 / drawn.counts[1], rel=0.05
    )
    assert rows.loc["branching", 0, 2].upper == np.inf and not rows.isna().any().any()
    assert fit.links()["significant"].sum() == 1


@pytest.mark.parametrize(
    "model", [random_model(2), signed_model(2, "relu"), signed_model(2, "exp")]
)
def test_the_bootstrap_agrees_with_the_curvature(model):
    fit = hk.fit(model.simulate(500, paths=2, seed=1), link=model.link)
    ours, theirs = fit.bootstrap(60, seed=1), fit.standard_errors
    free = fit.model.branching > 3 * theirs.branching if model.process.linear else ...
    assert ours.branching[free] == approx(theirs.branching[free], rel=0.35)
    assert ours.decay == approx(theirs.decay, rel=0.35)


def test_low_rank_errors_come_from_the_bootstrap():
    model = low_rank_model(12, 2)
    fit = hk.fit(about(20_000, model), rank=2)
    rows = fit.intervals().to_frame().query("parameter == 'branching'")
    truth = model.branching.ravel()
    assert "bootstrap" in fit.standard_errors.method
    assert ((rows.lower <= truth) & (truth <= rows.upper)).mean() > 0.85
    assert np.median(rows.upper - rows.lower) < truth.mean()


def test_the_network_and_total_influence():
    jacobian = [[0, 0, 0], [0.5, 0, 0], [0, 0.4, 0]]
    model = hk.Hawkes([1, 0.2, 0.2], jacobian, hk.Exponential(5), labels=list("abc"))
    assert model.total_influence == approx(np.array([[0, 0, 0], [0.5, 0, 0], [0.2, 0.4, 0]]))
    fit = hk.fit(about(30_000, model))
    graph = fit.to_networkx(fdr=0.01)
    assert set(graph.edges) == {("a", "b"), ("b", "c")}
    assert graph["a"]["b"]["weight"] == fit.model.branching[1, 0]
    rows = fit.links().to_frame().set_index(["source", "target"])
    assert rows.loc["a", "c"].total == approx(0.2, abs=0.03)
    radius = fit.intervals().to_frame().iloc[1]
    assert radius.lower == 0 < radius.upper


@pytest.mark.parametrize(("link", "paths"), [("linear", 1), ("linear", 10), ("relu", 1)])
def test_held_out_scores(link, paths):
    events = random_model(3).simulate(3000 / paths, paths=paths, seed=1)
    train, test = events.split(0.8)
    fit = hk.fit(train, link=link)
    score = hk.fit(events, link=link).holdout(0.2)
    assert score.log_likelihood == approx(fit.model.log_likelihood(test), rel=1e-9)
    poisson = hk.Hawkes(train.counts / train.duration, np.zeros((3, 3)), fit.model.kernel)
    lead = score.log_likelihood - poisson.log_likelihood(test)
    assert score.bits_per_event == approx(lead / len(test) / np.log(2)) and lead > 0
    assert score.to_frame()["log_likelihood"].sum() == approx(score.log_likelihood)


@pytest.mark.parametrize("penalty", [hk.L1(1000), hk.Ridge(3000)])
def test_intervals_do_not_follow_a_penalty(model_b, penalty):
    events = model_b.simulate(end=3000, seed=1)
    free, shrunk = hk.fit(events).links(), hk.fit(events, penalty=penalty).links()
    assert shrunk["lower"] <= shrunk["estimate"] < free["lower"]
    for column in ("standard_error", "upper"):
        assert shrunk[column] == approx(free[column], rel=0.01)
