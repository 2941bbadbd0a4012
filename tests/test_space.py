"""The likelihood, the simulation and the fit of times and places."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import space_oracle as oracle
from pytest import approx
from scipy.stats import kstest
from space_oracle import BOX, etas, hot_spots, near_repeats

import hawkeskit as hk
from hawkeskit.families.spatial import likelihood, objective, smoothing
from hawkeskit.loops.linear.sums import Columns

PAIR = [[0.3, 0.0], [0.25, 0.2]]
TWO = {"baseline": [0.3, 0.15], "branching": PAIR}
MODELS = {
    "etas": etas(),
    "taper": etas(kernel=hk.TaperedPowerLaw(0.01, 0.8, taper=5.0)),
    "gaussian": etas(space=hk.SpatialGaussian(0.3, growth=-0.5, reference=3.0), **TWO),
    "scales": near_repeats([0.3, 0.2], [PAIR, np.flip(PAIR)], kernel=hk.Exponential([0.2, 30])),
    "free form": near_repeats(0.5, [0.1, 0.0, 0.4], kernel=hk.FreeForm(3, 2.0)),
    "globe": etas(
        region=(179, 50, -179, 51),
        lonlat=True,
        space=hk.SpatialPowerLaw(2.0, 1.4, growth=1.0, reference=2.0),
    ),
}


def awkward(model):
    """Two sequences with history, a gap, ties and events outside the region, and that region."""
    drawn = model.simulate(60, paths=2, seed=3)
    box = np.add(model.region.polygon.bounds, [0.2, 0.1, -0.3, -0.1])
    places = {"lonlat" if model.region.lonlat else "places": drawn.places}
    window = {"start": 5, "end": 60, "gaps": [(20, 25)], "sequence": drawn.sequences}
    events = hk.Events(
        drawn.times.round(2), drawn.types, marks=drawn.marks, region=box, **window, **places
    )
    return hk.SpatialHawkes(**model.arguments() | {"region": box}), events, box


@pytest.mark.parametrize("name", MODELS)
def test_the_likelihood_is_that_of_all_pairs(name, tmp_path):
    model, events, box = awkward(MODELS[name])
    assert events.outside.size
    value = model.log_likelihood(events)
    assert value == approx(oracle.log_likelihood(model, events, box, name == "globe"), abs=2e-4)
    assert sum(model.split_log_likelihood(events)) == approx(value)
    assert sum(map(model.log_likelihood, events.split(30.0))) == approx(value)
    model.save(tmp_path / "model.json")
    for again in (hk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert again.log_likelihood(events) == value


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("taper", {"kernel": hk.TaperedPowerLaw(), "marks": "exp"}),
        ("gaussian", {"marks": "exp", "space": hk.SpatialGaussian(), "baseline": hk.Steps(2)}),
        ("scales", {"kernel": hk.Exponential(scales=2)}),
    ],
)
def test_the_derivatives_are_those_of_the_value(name, options):
    fit = hk.fit(awkward(MODELS[name])[1], background="uniform", ties="keep", **options)
    found = fit.information
    theta, shape, learn = found.theta + 0.01, found.shape_params, found.learn
    shape = np.where(learn, np.clip(shape, -3, 1), shape)
    own = found.objective.over(found.pairing)
    (local,) = own(theta, shape, Columns.every(len(theta), own.layout.places.size), learn)
    size, levels = theta.shape[1], own.layout.n_levels
    for h, nudge in enumerate(1e-4 * np.eye(learn.size)[learn]):
        ahead, behind = (own.first_order(theta, shape + sign * nudge, learn) for sign in (1, -1))
        value, gradient, slope = (
            (a - b) / 2e-4 for a, b in zip(ahead[1:4], behind[1:4], strict=True)
        )
        gram = local.gram + np.triu(local.gram, 1).swapaxes(1, 2)
        assert value == approx(local.slope[:, h], abs=5e-3)
        assert slope == approx(local.bend[:, h] - gram[:, size + h, size:], abs=0.02)
        cross = np.pad(local.cross[:, h], ((0, 0), (levels, 0)))
        assert gradient == approx(cross - gram[:, size + h, :size], abs=0.02)


def test_parents_and_rates_are_those_of_all_pairs():
    model, events, _ = awkward(MODELS["gaussian"])
    index = np.arange(events.times.size)[events.scored()]
    effects = np.array([oracle.effects(model, events, n) for n in index])
    backgrounds = model.baseline[events.types[index]] / model.region.area
    rates = backgrounds + effects.sum(axis=1)
    causes = model.attribute(events, top=2)
    assert causes.background == approx(backgrounds / rates, abs=1e-6)
    chances = -np.sort(-effects)[:, :2] / rates[:, None]
    assert causes.parent_probabilities == approx(chances, abs=1e-6)
    clear = chances[:, 0] > 1e-6
    assert causes.parents[clear, 0].tolist() == effects.argmax(axis=1)[clear].tolist()
    assert causes.shares.sum(axis=1) + causes.background_shares == approx(1)
    first = index[events.sequences[index] == 0]
    found = model.intensity(events, events.times[first], sequence=0, places=events.places[first])
    assert found[np.arange(first.size), events.types[first]] == approx(rates[: first.size])


@pytest.mark.parametrize("model", [etas(4.0), near_repeats([4.0, 2.0], PAIR)], ids=["etas", "pair"])
def test_trees_give_the_likelihood_and_the_estimates_of_all_pairs(model, monkeypatch):
    events = model.simulate(500, seed=1)
    options = {
        "background": "uniform",
        "space": type(model.space)(),
        "marks": model.marks and "exp",
    }
    options["kernel"] = type(model.kernel)()
    by_trees = hk.fit(events, **options)
    monkeypatch.setattr(objective, "_FEW_PAIRS", np.inf)
    exact = hk.fit(events, initial=by_trees.model, **options)
    ours, theirs = by_trees.standard_errors.intervals(), exact.standard_errors.intervals()
    assert (np.abs(ours["estimate"] - theirs["estimate"]) <= 0.1 * theirs["standard_error"]).all()
    monkeypatch.setattr(likelihood, "ALL_PAIRS", 0)
    monkeypatch.setattr("hawkeskit.families.spatial.pairing._LISTING_COST", 1.0)
    miss = exact.model.log_likelihood(events) - exact.log_likelihood
    assert 0 < abs(miss) < 1e-5 * len(events)


def test_a_fit_does_not_depend_on_threads_units_or_the_order_of_rows():
    events = etas(2.0).simulate(500, seed=2)
    one, two = (hk.fit_etas(events, threads=threads) for threads in (1, 2))
    assert one.log_likelihood == two.log_likelihood == approx(one.model.log_likelihood(events))
    order = np.random.default_rng(0).permutation(len(events))
    places, box = 1000 * events.places[order] + 5e6, 1000 * np.array(BOX) + 5e6
    options = {"marks": events.marks[order], "start": 0, "end": 500}
    other = hk.fit_etas(hk.Events(events.times[order], places=places, region=box, **options))
    assert other.log_likelihood + len(events) * np.log(1e6) == approx(one.log_likelihood, abs=0.05)
    assert other.model.space.width == approx(1000 * one.model.space.width, rel=0.01)


@pytest.mark.parametrize("name", ["etas", "taper", "free form", "globe"])
def test_simulations_follow_the_model(name):
    model = MODELS[name]
    events = model.simulate(2000, seed=4, parents=True)
    assert not events.outside.size and model.check(events).p_value > 0.005
    assert (events.parents == -1).sum() == approx(2000 * model.baseline.sum(), rel=0.1)
    assert model.integrated_intensity(events, [2000]).sum() == approx(len(events), rel=0.07)


def test_the_history_has_children_where_and_as_often_as_it_should():
    model = near_repeats(0.0, [0.0, 0.0, 0.5], kernel=hk.FreeForm(3, 1.0))
    past = hk.Events([0, 3, 3.5], places=[(2, 3), (8, 3), (5, 6)], region=BOX, end=4)
    drawn = model.simulate(100, history=past, paths=40_000, parents=True, seed=1)
    heirs = drawn.places[drawn.parents == -2]
    left = 0.5 - oracle.kernel(model, 4 - past.times, past.types, True)[0]
    counts = np.histogram(heirs[:, 0], [0, 3.5, 6.5, 10])[0][[0, 2, 1]]
    assert counts / 40_000 == approx(left * [1, 1, 0.5], rel=0.05)
    assert kstest((heirs[heirs[:, 0] > 6.5, 1] - 3) / 0.1, "norm").pvalue > 0.01


def test_children_that_fall_outside_have_none():
    model = near_repeats(1.0, 5.0, space=hk.SpatialGaussian(12.0))
    assert model.spectral_radius == approx(0.3, abs=0.03)
    assert len(model.simulate(5000, seed=1)) == approx(5000 / 0.7, rel=0.07)


def test_the_check_names_a_wrong_map_and_wrong_distances():
    events = near_repeats(background=hot_spots()).simulate(2000, seed=1)
    assert near_repeats(background=hot_spots()).check(events).passed
    assert "wrong map" in near_repeats().check(events).causes
    wider = near_repeats(background=hot_spots(), space=hk.SpatialGaussian(0.15))
    assert "wrong distances" in wider.check(events).causes
    found = near_repeats(background=hot_spots()).residual_map(events, 1.0)
    assert found.layers["observed"].sum() == len(events) and 0.7 < found.values.std() < 1.3


@pytest.mark.parametrize("seed", range(3))
def test_lasting_hot_spots_are_not_triggering(seed):
    events = near_repeats(1.0, 0.0, background=hot_spots(seed)).simulate(1000, seed=seed)
    fit = hk.fit(events)
    assert not fit.excitation_found and fit.triggered_share == 0
    assert fit.decluster().background == approx(1) and not fit.links()["significant"].any()
    even = hk.fit(events, background="uniform")
    assert even.plain_p_value < 1e-9 and not even.excitation_found
    assert "No triggering" in str(even.summary())


def test_a_changing_rate_is_not_triggering():
    day = hk.Periodic(1.0, rates=[[12, 1, 1, 6]])
    fit = hk.fit(near_repeats(day, 0.0, background=hot_spots(), unit="d").simulate(300, seed=1))
    assert fit.plain_p_value < 1e-9 and not fit.excitation_found


def test_a_changing_rate_does_not_swell_true_triggering():
    day = hk.Periodic(1.0, rates=[[20, 2, 2, 10]])
    wide = {"kernel": hk.Exponential(5.0), "space": hk.SpatialGaussian(1.0), "unit": "d"}
    model = near_repeats(day, 0.25, **wide)
    fit = hk.fit(model.simulate(400, seed=1), space=hk.SpatialGaussian())
    links = fit.links()
    assert links["lower"] < 0.25 < links["upper"] < links["fitted"] and "cycle" in fit.finding
    assert "cycle" in fit.intervals().title and len(fit.rivals()) == 3


def test_a_busy_type_does_not_excite_rare_ones_by_sharing_their_hot_spots():
    branching = np.diag([0.3, 0, 0, 0])
    branching[1, 0] = 0.1
    model = near_repeats([0.8, 0.1, 0.04, 0.02], branching, background=hot_spots())
    false = 0
    for seed in range(4):
        links = hk.fit(model.simulate(1500, seed=seed), space=hk.SpatialGaussian()).links()
        true = branching[links["target"].astype(int), links["source"].astype(int)] > 0
        assert links["significant"][true].all()
        false += links["significant"][~true].sum()
    assert false == 0


@pytest.mark.parametrize("most_events", [30_000, 500])
def test_triggering_is_found_among_hot_spots(most_events, monkeypatch, tmp_path):
    monkeypatch.setattr(smoothing, "_MOST_EVENTS", most_events)
    monkeypatch.setattr(smoothing, "_EVENTS_A_CENTRE", 4)
    model = near_repeats(
        [0.8, 0.5], PAIR, background=[hot_spots(), hot_spots(1)], labels=["a", "b"]
    )
    train, test = model.simulate(1500, seed=1).split(0.8)
    fit = hk.fit(train, space=hk.SpatialGaussian())
    assert fit.excitation_found and fit.model.branching == approx(np.array(PAIR), abs=0.06)
    links = fit.links()
    named = {
        a + b
        for a, b in zip(
            *(links[n][links["significant"]] for n in ("source", "target")), strict=True
        )
    }
    assert named == {"aa", "ab", "bb"}
    score = fit.score(test)
    assert score.bits_per_event > 0.3
    assert (score.time + score.place) * len(test) == approx(fit.model.log_likelihood(test))
    fit.model.save(tmp_path / "model.json")
    assert hk.load(tmp_path / "model.json").log_likelihood(train) == approx(fit.log_likelihood)


def test_a_smoothed_background_is_a_density_at_every_time():
    fit = hk.fit(near_repeats(background=hot_spots()).simulate(300, seed=1), branching=0)
    x, y = np.meshgrid(np.arange(0.01, 10, 0.02), np.arange(0.01, 6, 0.02))
    for time in (100, 400):
        rates = fit.model.intensity(
            fit.events, [time], places=np.column_stack([x.ravel(), y.ravel()])
        )
        assert rates.mean() * 60 == approx(fit.model.baseline[0], rel=0.01)


def test_rounded_places_do_not_drive_the_width_to_zero():
    drawn = near_repeats(2.0).simulate(1000, seed=1)
    events = hk.Events(drawn.times, places=drawn.places.round(1), region=BOX)
    for space in (hk.SpatialGaussian(), hk.SpatialPowerLaw(exponent=3), None):
        fit = hk.fit(events, space=space)
        assert fit.model.space.width > 0.08 and fit.model.branching == approx(0.3, abs=0.05)
    assert "share their place" in str(fit.summary())


def test_all_that_a_fit_answers():
    model = etas(background=hot_spots())
    fit = hk.fit_etas(model.simulate(1000, seed=5), reference=3.0, background=hot_spots())
    table = fit.intervals(0.99)
    rows = {name: k for k, name in enumerate(table["parameter"])}
    k = 0.6 * model.kernel.peak * 0.01**1.2 * np.exp(1.3 * (3 - model.marks.reference[0]))
    truth = {"offset": 0.01, "exponent": 1.2, "mark_exponent": 1.3, "width": 0.05, "b": 1.0}
    truth |= {"width_growth": 1.0, "space_exponent": 1.7, "baseline": 0.5, "K": k}
    for name, value in truth.items():
        assert table["lower"][rows[name]] < value < table["upper"][rows[name]], name
    assert fit.ogata["K"] == approx(table["estimate"][rows["K"]])
    assert fit.ogata["D"] == approx(0.05**2 * np.e, rel=0.3)
    errors = fit.standard_errors
    drawn = fit.sample(200, seed=1)
    assert np.std([own.branching for own in drawn]) == approx(errors.branching.item(), rel=0.2)
    ks = [replace(fit, model=own).ogata["K"] for own in drawn]
    assert np.std(ks) == approx(table["standard_error"][rows["K"]], rel=0.2)
    assert fit.bootstrap(8, seed=1).branching == approx(errors.branching, rel=0.7)
    band = fit.kernel_interval([0.1, 10.0], level=0.99)
    assert (band["lower"] < model.kernel_at([0.1, 10])).all() and (
        band["upper"] > band["estimate"]
    ).all()
    assert (
        len(fit.backtest(20, windows=2, paths=50, seed=1)) == 2 and fit.holdout().bits_per_event > 1
    )
    assert json.loads(json.dumps(fit.to_dict()))["excitation_found"]
    assert pickle.loads(pickle.dumps(fit)).summary().to_frame().shape[0] == 8
    assert len(fit.decluster().draw(seed=1)) == approx(500, rel=0.15)


def test_choosing_folds_and_the_report():
    events = near_repeats(background=hot_spots()).simulate(400, seed=1)
    chosen = hk.choose(events)
    assert chosen.ladder["model"][0] == "1 scale in time, gaussian in space"
    assert hk.cross_validate(events, 2).bits_per_event > 0.2
    assert "Map of the background" in hk.make_report(chosen).html
    calm = hk.choose(near_repeats(1.0, 0.0, background=hot_spots()).simulate(300, seed=1))
    assert not calm.excites and "No triggering" in calm.finding


@pytest.mark.filterwarnings("ignore::hawkeskit.ConvergenceWarning")
@pytest.mark.parametrize("count", [1, 2, 3, 8])
def test_a_handful_of_events(count):
    places = np.random.default_rng(0).uniform(0, 6, (count, 2))
    options = {"places": places, "region": BOX, "start": 0, "end": 10, "labels": ["a", "silent"]}
    fit = hk.fit(hk.Events(np.arange(count) + 1.0, ["a"] * count, **options))
    assert np.isfinite(fit.log_likelihood) and not fit.excitation_found
    assert "too little data" in str(fit.summary())
    assert len(fit.intervals()) and fit.forecast(1.0, seed=1).map().values.sum() > 0
