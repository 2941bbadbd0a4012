import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from pytest import approx
from samples import about, knotty_events, low_rank_model, random_model, rich_model, signed_model

import hawkeskit as hk
import hawkeskit.jax as hj


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


def by_oracle(params, events):
    matrix = params["branching"] if "branching" in params else params["u"] @ params["v"].T
    matrix = np.asarray(matrix) + np.diag(params.get("diagonal", np.zeros(len(matrix))))
    return oracle.log_likelihood(events, params["baseline"], matrix, float(params["decay"]))


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("build", [random_model, lambda n: low_rank_model(n, 2, diagonal=True)])
@pytest.mark.parametrize(("n_types", "plain"), [(3, False), (40, False), (3, True)])
def test_value_and_gradient_equal_the_oracle(build, n_types, plain):
    events = about(500, random_model(n_types)) if plain else knotty_events(n_types)
    data, rng = hj.prepare(events, 2, segment=150), np.random.default_rng(0)
    for decay in (1e-6, 1.0, 1e9 / 100):
        params = hj.parameters(build(n_types)) | {"decay": jnp.asarray(decay)}
        value, gradient = jax.value_and_grad(hj.log_likelihood)(params, data)
        assert float(value) == approx(by_oracle(params, events), rel=1e-10)
        for name, part in params.items():
            move = 1e-5 * np.asarray(part) * rng.uniform(0.5, 1, part.shape)
            up, down = (by_oracle(params | {name: part + h * move}, events) for h in (1, -1))
            assert float((gradient[name] * move).sum()) == approx(
                (up - down) / 2, rel=1e-5, abs=2e-12
            )


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("model", [random_model(2), low_rank_model(2, 1, diagonal=True)])
def test_jit_vmap_and_hessian(model):
    events = knotty_events(2, count=100)
    params, data = hj.parameters(model), hj.prepare(events, 1, segment=60)

    def scaled(x):
        return {name: value * x[int(name == "decay")] for name, value in params.items()}

    def value(x):
        return hj.log_likelihood(scaled(x), data)

    points = jnp.array([[1.0, 1.0], [0.5, 3.0]])
    expected = [by_oracle(scaled(x), events) for x in points]
    assert np.asarray(jax.jit(jax.vmap(value))(points)) == approx(expected, rel=1e-10)
    way, h = np.array([0.6, -0.8]), 1e-4
    up, down = (by_oracle(scaled(1 + step * way), events) for step in (h, -h))
    bend = way @ jax.hessian(value)(points[0]) @ way
    assert float(bend) == approx((up - 2 * expected[0] + down) / h**2, rel=1e-4)


@pytest.mark.usefixtures("float64")
def test_the_scan_is_stable_and_exclusive():
    rng = np.random.default_rng(0)
    times = np.sort(np.append(np.round(rng.uniform(0, 30, 200)), 1e9 + rng.uniform(0, 5, 99)))
    types = rng.integers(3, size=times.size)
    expected = oracle.traces(times, types, 1.0, times, 1.0, 3)
    assert np.asarray(jax.jit(hj.scan)(times, np.eye(3)[types], 1.0)) == approx(expected, rel=1e-12)


@pytest.mark.usefixtures("float64")
def test_no_events_and_bad_parameters(model_b):
    params, data = hj.parameters(model_b), hj.prepare(hk.Events([], start=0, end=4))
    assert hj.log_likelihood(params, data) == -2
    with pytest.raises(hk.InputError, match="baseline has shape"):
        hj.log_likelihood(params | {"baseline": jnp.ones(2)}, data)


@pytest.mark.parametrize(
    "events", [knotty_events(3), about(20_000, random_model(70))], ids=["knotty", "wide"]
)
def test_dense_fits_agree_and_leave_the_settings_alone(events):
    ours, theirs = (hk.fit(events, engine=name, ties="keep") for name in ("numba", "jax"))
    assert theirs.converged and theirs.passes <= ours.passes + 1
    assert theirs.log_likelihood == approx(ours.log_likelihood, abs=1e-3)
    assert not jax.config.jax_enable_x64


def test_low_rank_fits_agree():
    events = about(30_000, low_rank_model(12, 2, diagonal=True))
    options = {"rank": 2, "diagonal": True, "tolerance": 1e-8}
    ours, theirs = (hk.fit(events, engine=name, **options) for name in ("numba", "jax"))
    assert theirs.log_likelihood == approx(ours.log_likelihood, abs=0.01)


def test_float32_is_refused(events_b):
    with pytest.raises(hk.InputError, match="jax_enable_x64"):
        hj.prepare(events_b)


def test_without_jax_the_message_says_how_to_install():
    code = "import sys; sys.modules['jax'] = None; import hawkeskit as hk\n"
    code += "hk.fit(hk.Events([1, 2]), engine='jax')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (
        "InputError: JAX is not installed" in done.stderr and 'pip install ".[jax]"' in done.stderr
    )


@pytest.mark.usefixtures("float64")
def test_relu_equals_the_numba_engine_and_its_differences():
    model = signed_model(3, "relu")
    drawn = model.simulate(end=40, paths=3, seed=1)
    times, types = np.append(drawn.times, drawn.times[:9]), np.append(drawn.types, drawn.types[:9])
    runs, weights = np.append(drawn.sequences, [0] * 9), np.where(times > drawn.times[8], 1, 0.4)
    starts = {0: 0, 1: 10, 2: -3, 3: 0}
    events = hk.Events(times, types, sequence=runs, start=starts, end=41, weights=weights * 0.9)
    params, data = hj.parameters(model), hj.prepare(events, segment=100)
    value, gradient = jax.value_and_grad(hj.log_likelihood)(params, data, "relu")

    def by_numba(h):
        kernel = hk.Exponential(2 + h)
        return hk.Hawkes(
            model.baseline + h, model.branching + h, kernel, link="relu"
        ).log_likelihood(events)

    assert np.isfinite(value) and float(value) == approx(by_numba(0), rel=1e-10)
    total = sum(float(part.sum()) for part in gradient.values())
    assert total == approx((by_numba(1e-6) - by_numba(-1e-6)) / 2e-6, rel=1e-5)


@pytest.mark.usefixtures("float64")
def test_parameters_carry_their_link_and_data_its_ties():
    model = hk.Hawkes(1, -0.5, hk.Exponential(2), link="relu")
    events = model.simulate(100, seed=1)
    params, data = dict(hj.parameters(model)), hj.prepare(events)
    assert float(hj.log_likelihood(params, data)) == approx(model.log_likelihood(events))
    with pytest.raises(hk.InputError, match="relu link"):
        hj.log_likelihood(params, data, "linear")
    with pytest.raises(hk.InputError, match="linear link and ReLU"):
        hj.parameters(hk.Hawkes(1, 0.5, model.kernel, link="exp"))
    coarse = hk.Events(np.floor(hk.Hawkes(0.2, 0.6, model.kernel).simulate(2000, seed=1).times))
    fit = hk.fit(coarse)
    value = hj.log_likelihood(hj.parameters(fit.model), hj.prepare(coarse))
    assert float(value) == approx(fit.log_likelihood)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(
    "parts",
    [
        {"kernel": "scales", "baseline": "sum", "marks": "exp"},
        {"kernel": "scales", "baseline": "covariates", "marks": "power", "rank": 2},
        {"marks": "weight"},
    ],
    ids=["dense", "low rank", "weights"],
)
def test_scales_marks_and_baselines_there_and_back(parts):
    model, knotty = rich_model(3, **parts, end=100), knotty_events(3, count=200)
    events = knotty.replaced(marks=np.random.default_rng(0).uniform(0.1, 2, 200))
    params, data = hj.parameters(model), hj.prepare(events, like=model, segment=150, ties="keep")
    value, gradient = jax.value_and_grad(hj.log_likelihood)(params, data)
    assert float(value) == approx(model.log_likelihood(events), rel=1e-10)
    runs = zip(events.sequences[events.scored()], events.times[events.scored()], strict=True)
    rates = np.vstack([model.intensity(events, [time], sequence=run) for run, time in runs])
    own = rates[np.arange(len(events)), events.types[events.scored()]]
    assert np.asarray(hj.log_intensities(params, data)) == approx(np.log(own))
    # Of the baseline's levels only some moves can be told apart, so all are scaled together.
    for name, part in params.items():
        up, down = (hj.to_model(params | {name: part * (1 + h)}, model) for h in (1e-5, -1e-5))
        slope = (up.log_likelihood(events) - down.log_likelihood(events)) / 2e-5
        assert float((gradient[name] * part).sum()) == approx(slope, rel=1e-5)
    assert hj.to_model(params, model).labels == model.labels


@pytest.mark.usefixtures("float64")
def test_parameters_of_parts_need_their_model():
    model = rich_model(2, marks="exp")
    with pytest.raises(hk.InputError, match="like=model"):
        hj.log_likelihood(hj.parameters(model), hj.prepare(model.simulate(9, seed=1)))
    with pytest.raises(hk.InputError, match="give like"):
        hj.to_model(hj.parameters(model))
    plain = signed_model(2, "relu")
    assert hj.to_model(hj.parameters(plain)).to_dict() == plain.to_dict()
