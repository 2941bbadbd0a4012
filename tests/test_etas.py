"""Earthquake catalogues: completeness, published fits, and forecasts that pyCSEP tests."""

import json
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
import space_oracle as oracle
from pytest import approx
from scipy.special import ndtr
from space_oracle import BOX, etas

import hawkeskit as hk
from hawkeskit.cli import main

LAW = hk.GutenbergRichter(1.0, 2.0, 6.0, 0.1)
IN_TIME = hk.Hawkes(2, 0.5, hk.PowerLaw(0.01, 1.3, 2000), marks=hk.Marks("exp", 1.3, LAW))
JAPAN = [
    (134.0, 31.9), (137.9, 33.0), (143.1, 33.2), (144.9, 35.2), (147.8, 41.3), (137.8, 44.2),
    (137.4, 40.2), (135.1, 38.0), (130.6, 35.4),
]  # fmt: skip


def miyagi(data, **options):
    window = {"start": 0.01, "end": 18.68, "unit": "d"}
    return hk.read_events(data / "miyagi2003_work.etas", 5, mark=4, **window, **options)


def with_levels(events, levels):
    places = {} if events.places is None else {"places": events.places, "region": BOX}
    window = {"start": 0, "end": events.end}
    return hk.Events(events.times, marks=events.marks, extras={"mc": levels}, **window, **places)


@pytest.mark.parametrize("size", [60, 300, 3000, 100_000])
@pytest.mark.parametrize("law", [LAW, hk.GutenbergRichter(0.7, 2.0, 4.5, 0.0)], ids=str)
def test_a_complete_catalogue_is_kept_whole(size, law):
    rng = np.random.default_rng(size)
    for _ in range(10):
        marks = law.quantiles(rng.random(size), None)
        assert hk.completeness(hk.Events(np.arange(size), marks=marks)) == marks.min()


@pytest.mark.parametrize("blur", [0.1, 0.3])
def test_completeness_is_where_small_events_stop_being_missed(blur):
    rng = np.random.default_rng(0)
    marks = rng.exponential(1 / np.log(10), 1_000_000)
    marks = marks[rng.random(marks.size) < ndtr((marks - 1.5) / blur)].round(1)
    level = hk.completeness(hk.Events(np.arange(marks.size), marks=marks))
    assert 1.5 <= level <= 1.5 + 2 * blur
    assert hk.GutenbergRichter().fitted(marks[marks >= level]).b == approx(1, abs=0.08)


def test_the_uncut_miyagi_catalogue(data, tmp_path):
    events = miyagi(data)
    fit = hk.fit_etas(events)
    assert 2.4 <= fit.completeness <= 3 and 0.8 < fit.gutenberg_richter.b < 1
    assert f"leaves {fit.events.times.size} of 2,305 events" in " ".join(fit.summary().notes)
    assert fit.forecast("7d", seed=1).above([6])["mean"] < 0.3
    fit.model.save(tmp_path / "model.json")
    assert hk.load(tmp_path / "model.json").log_likelihood(events) == approx(fit.log_likelihood)
    assert hk.fit_etas(events, completeness=2.5).log_likelihood == approx(1806.308801, abs=1e-4)
    placed = hk.fit_etas(miyagi(data, lonlat=(2, 3)))
    assert placed.completeness == fit.completeness and placed.excitation_found


def test_an_exponent_on_its_cap_is_not_converged():
    rng = np.random.default_rng(2)
    marks = np.append(5.0, rng.uniform(2, 4.9, 300))
    times = np.append(0, np.append(rng.pareto(1, 250) % 100, rng.uniform(0, 100, 50)))
    even = hk.Hawkes(1, [0.0, 0.5], hk.FreeForm(2, 5.0), marks=IN_TIME.marks).simulate(1000, seed=1)
    disc = oracle.near_repeats().simulate(1000, seed=1)
    for work, words in [
        (lambda: hk.fit_etas(hk.Events(times, marks=marks, start=1e-6), completeness=2), "marks"),
        (lambda: hk.fit_etas(even), "exponential"),
        (lambda: hk.fit(disc, space=hk.SpatialPowerLaw(width=1.0)), "Gaussian"),
    ]:
        with pytest.warns(hk.ConvergenceWarning, match=f"on its cap.*{words}"):
            assert not work().converged


def test_the_time_after_a_large_shock(data):
    events = miyagi(data, where='"4" >= 2.5')
    fit = hk.fit_etas(events, after_shocks=True)
    assert fit.events.gaps == approx(np.array([[0, 10 ** ((6.2 - 4.5 - 2.5) / 0.75)]]))
    assert fit.model.log_likelihood(events) == approx(fit.log_likelihood)


@pytest.mark.parametrize("model", [IN_TIME, etas(2.0, marks=IN_TIME.marks)], ids=["time", "space"])
def test_a_completeness_that_changes(model, tmp_path):
    drawn = model.simulate(2000, seed=1)
    events = with_levels(drawn, np.select([drawn.times < 600, drawn.times < 1200], [2.5, 2.2], 2.0))
    fit = hk.fit_etas(events, completeness="mc")
    assert len(fit.events) == np.sum(drawn.marks >= events.extras["mc"] - 1e-9)
    assert fit.gutenberg_richter.b == approx(1, abs=0.04) and fit.excitation_found
    assert fit.model.baseline == approx(2, rel=0.2) and fit.ogata["a"] == approx(1.3, abs=0.15)
    assert fit.check().tables[0]["expected"] == approx(len(fit.events), rel=1e-3)
    assert fit.check().residuals.mean() == approx(1, abs=0.01)
    assert hk.fit_etas(drawn, completeness=events.extras["mc"]).ogata["a"] == fit.ogata["a"]
    fit.model.save(tmp_path / "model.json")
    assert hk.load(tmp_path / "model.json").log_likelihood(events) == approx(fit.log_likelihood)
    assert fit.forecast(10, seed=1).mean == approx(len(drawn) / 200, rel=0.5)
    assert fit.bootstrap(2, seed=1).baseline < 0.5


def test_one_sequence_of_aftershocks_with_places(data):
    path = data / "miyagi2003_work.etas"
    events = hk.read_events(path, 5, mark=4, lonlat=(2, 3), unit="d")
    fit = hk.fit_etas(events, after_shocks=True)
    assert fit.excitation_found and fit.triggered_share > 0.5
    seen = fit.events.marks[fit.events.scored()]
    aki = np.log10(np.e) / (seen.mean() - fit.completeness + 0.05)
    assert fit.gutenberg_richter.b == approx(aki, rel=0.02)
    last_week = np.count_nonzero(fit.events.times > events.end - 7)
    ahead = fit.forecast(7, seed=1)
    assert ahead.quantiles(0.05) < last_week and ahead.quantiles(0.5) < 2 * last_week
    with pytest.raises(hk.InputError, match="no magnitudes below"):
        ahead.map(above=1)


def test_events_that_do_not_meet_a_models_completeness_are_refused():
    events = IN_TIME.simulate(500, seed=1)
    levels = np.where(events.times < 200, 2.5, 2.0)
    model = hk.fit_etas(events, completeness=levels).model
    with pytest.raises(hk.InputError, match="column 'completeness', which these events lack"):
        model.log_likelihood(events)
    assert np.isfinite(model.log_likelihood(model.simulate(100, seed=1)))
    with pytest.raises(hk.InputError, match="completeness that does not change"):
        hk.Tracker(model)
    with pytest.raises(hk.InputError, match=r"from 2\.5 up"):
        hk.Tracker(hk.fit_etas(events, completeness=2.5).model).extend([1.0], marks=[2.0])


def test_the_branchings_interval_has_the_doubt_of_b():
    events = IN_TIME.simulate(2000, seed=1)
    free = hk.fit_etas(events)
    held = hk.fit_etas(events, magnitudes=free.gutenberg_richter)
    wide, narrow = (fit.links()["standard_error"][0] for fit in (free, held))
    law, step = free.gutenberg_richter, free.b_error
    moved = hk.fit_etas(events, magnitudes=replace(law, b=law.b + step))
    shift = moved.links()["estimate"][0] - held.links()["estimate"][0]
    assert wide**2 - narrow**2 == approx(shift**2, rel=0.2)


def test_a_changing_completeness_by_its_definition():
    law = hk.GutenbergRichter(1.0, 2.0, 2.5, 0.5)
    marks = hk.Marks("exp", 1.0, law, reference=2.0)
    rule = hk.Completeness(2.0, "mc")
    model = hk.SpatialHawkes(
        0.5, 0.4, hk.Exponential(2), space=None, marks=marks, completeness=rule
    )
    events = hk.Events([1, 2, 4], marks=[2.5, 2, 2], extras={"mc": [2.5, 2.5, 2]}, start=0, end=5)
    # Until time 3 only the larger magnitude is seen, and stands for the weight of both.
    seen = 10**-0.5 / (1 + 10**-0.5)
    weight = (1 - seen + seen * np.exp(0.5)) / seen
    logs = np.log(0.5 * seen) + np.log(0.5 + 0.4 * weight * 2 * np.exp(-6))
    first = 0.4 * weight * (seen * -np.expm1(-4) + np.exp(-4) - np.exp(-8))
    integral = 0.5 * (3 * seen + 2) + first + 0.4 * -np.expm1(-2)
    assert model.log_likelihood(events) == approx(logs - integral, abs=5e-3)


def test_a_column_that_cannot_be_matched_is_refused():
    events = hk.Events([2, 1, 3], marks=[2, 3, 2.5])
    for given, words in [("mc", "extras='mc'"), ([2, 2, 3], "sorted by time"), (9, "Lower it")]:
        with pytest.raises(hk.InputError, match=words):
            hk.fit_etas(events, completeness=given)


def test_a_taper_in_time_alone():
    model = hk.Hawkes(1, 0.6, hk.TaperedPowerLaw(0.01, 0.7, taper=3.0))
    events = model.simulate(4000, seed=1)
    fit = hk.fit(events, kernel=hk.TaperedPowerLaw())
    assert fit.model.kernel.values() == approx([0.01, 0.7, 3], rel=0.4) and fit.check().passed
    few = events.split(100.0)[0]
    delays = few.times[-1] - few.times
    effects = oracle.in_time(model, delays, few.types)[0]
    assert model.intensity(few)[-1] == approx(1 + effects.sum())
    assert model.attribute(few).parent_probabilities[-1, 0] == approx(
        effects.max() / (1 + effects.sum())
    )


def san_jacinto(data, **options):
    table = pd.read_csv(data / "san_jacinto_qtm.csv")
    table["magnitude"] = np.floor(10 * table["magnitude"] + 0.5 + 1e-9) / 10
    columns = {"mark": "magnitude", "lonlat": "longitude,latitude", "unit": "d"}
    return hk.read_events(table, "time", **columns, **{"start": "2009-01-01"} | options)


# Three of the published events lie just outside the published box.
WIDER, AREA = (-117, 33, -115.99, 34.01), 10_306.063


def test_san_jacinto_as_published(data):
    # EarthquakeNPP, arXiv 2410.08226.
    mu, k0, c, tau, d = 10 ** np.array([-4.126678, -3.478640, -4.388619, 3.009628, -2.493899])
    a, omega, gamma, rho = 1.256128, -0.181338, 0.833517, 0.470075
    kernel = hk.TaperedPowerLaw(c, 1 + omega, taper=tau)
    model = hk.SpatialHawkes(
        mu * AREA,
        k0 * np.pi / rho * d**-rho * c ** -(1 + omega) / kernel.peak,
        kernel,
        marks=hk.Marks("exp", a - rho * gamma, reference=1.0),
        space=hk.SpatialPowerLaw(d**0.5, 1 + rho, growth=gamma, reference=1.0, whole_plane=True),
        background=hk.Uniform(AREA),
        region=WIDER,
        lonlat=True,
    )
    test = san_jacinto(data, region=WIDER, start="2016-01-01 16:33:36.624")
    time, place = model.split_log_likelihood(test)
    # Before the first event, the published score counts only the background.
    time -= mu * AREA * (16 + 33.61 / 60) / 24
    assert len(test) == 4400
    assert [time / 4400, place / 4400] == approx([1.132527, -5.398118], abs=3e-4)
    train = san_jacinto(data, region=WIDER).split("2016-01-01")[0]
    fit = hk.fit_etas(
        train, space=hk.SpatialPowerLaw(whole_plane=True), background=hk.Uniform(AREA)
    )
    assert fit.converged and -67_075.05 < fit.log_likelihood < -67_072
    found = [fit.ogata[name] for name in ("p", "gamma", "q")]
    assert found == approx([0.8527, 0.4905, 1.3418], abs=0.002)


def test_san_jacinto_by_default(data):
    train, test = san_jacinto(data, region=(-117, 33, -116, 34)).split("2016-01-01")
    assert hk.fit_etas(train).model.log_likelihood(test) / len(test) > -4.11


def test_japan_as_published(data):
    columns = {"mark": "mag", "lonlat": "long,lat", "region": JAPAN, "start": "1953-05-26"}
    path = data / "japan_jma_1926_2007.csv"
    events = hk.read_events(path, "date,time", unit="d", **columns).split("1990-01-08")[0]
    smoothing = hk.Smoothed(5, least=0.05 * 111.3, gaussian=True, leave_out=False)
    found = hk.fit_etas(events, background=smoothing).ogata
    assert len(events) == 4656
    # Jalilian 2019.
    published = {"a": 1.6579, "p": 1.1534, "q": 1.9507, "gamma": 1.0670}
    assert {name: found[name] for name in published} == approx(published, rel=0.05)


def test_switzerland(data):
    columns = {"mark": "magnitude", "lonlat": "longitude,latitude", "unit": "d"}
    events = hk.read_events(data / "switzerland_1972.csv", "time", **columns)
    fit = hk.fit_etas(events, completeness="mc_current")
    assert fit.converged and len(fit.events) == 1456 and fit.excitation_found
    assert 1 < fit.gutenberg_richter.b < 1.15 and fit.model.spectral_radius < 0.6


def test_chicago(data):
    first, second = (
        hk.read_events(data / f"chicago_{year}.csv", "T", lonlat="X,Y") for year in (2022, 2023)
    )
    fit = hk.fit(first)
    assert fit.score(second).bits_per_event > 0
    # What looks like triggering is the time of day.
    assert not fit.excitation_found and fit.plain_p_value < 1e-9


@pytest.fixture
def catalogue(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    space = hk.SpatialPowerLaw(1.0, 1.7, growth=1.0, reference=2.0)
    options = {"region": (10, 45, 11, 46), "lonlat": True, "unit": "d", "origin": "2020-01-01"}
    events = etas(marks=IN_TIME.marks, space=space, **options).simulate(620, seed=1)
    hk.write_events(events.split(600.0)[0], "quakes.csv")
    return events.split(600.0)


READING = "quakes.csv --time time --unit d --mark mark --lonlat longitude,latitude"
READING += " --region 10,45,11,46"


def test_pycsep_loads_and_tests_forecasts(catalogue):
    import csep
    from csep.core import catalog_evaluations, poisson_evaluations
    from csep.core.catalogs import CSEPCatalog

    train, test = catalogue
    ahead = hk.fit_etas(train).forecast("20d", paths=300, seed=1)
    ahead.to_csep("paths.csv")
    ahead.to_csep("grid.dat")
    window = {"start_date": datetime(2021, 8, 23), "end_date": datetime(2021, 9, 12)}
    gridded = csep.load_gridded_forecast("grid.dat", **window)
    assert gridded.event_count == approx(ahead.mean.sum())
    assert np.nansum(ahead.map(0.1, above=3).values) == approx(ahead.above([3])["mean"], rel=0.15)
    paths = csep.load_catalog_forecast("paths.csv", n_cat=300, region=gridded.region)
    assert [path.event_count for path in paths] == ahead.counts[:, 0].tolist()
    rows = test.to_frame()[test.times >= 600].itertuples()
    seen = [
        (k, row.time.value // 10**6, row.latitude, row.longitude, 10, row.mark)
        for k, row in enumerate(rows)
    ]
    observed = CSEPCatalog(data=seen, region=gridded.region)
    for evaluate in (catalog_evaluations.number_test, catalog_evaluations.spatial_test):
        assert min(evaluate(paths, observed, verbose=False).quantile) > 0.01
    assert (
        poisson_evaluations.spatial_test(gridded, observed, 100, seed=1).observed_statistic
        > -np.inf
    )
    quiet = hk.fit_etas(train).forecast("1h", paths=50, seed=1)
    quiet.to_csep("quiet.csv")
    paths = csep.load_catalog_forecast("quiet.csv", n_cat=50)
    assert [path.event_count for path in paths] == quiet.counts[:, 0].tolist()


def test_the_command_line(catalogue, capsys):
    def run(line):
        assert main(line.split()) == 0
        return capsys.readouterr().out

    found = json.loads(run(f"fit {READING} --etas --json --errors -o model.json"))
    assert found["ogata"]["q"] == approx(1.7, abs=0.2) and "K" in found["intervals"]["parameter"]
    assert "gaussian" in run(f"fit {READING} --space gaussian --background uniform --holdout")
    assert "tau" in run(f"fit {READING} --etas --taper --completeness 2.3 --neighbours 10")
    saved = f"{READING} --model model.json"
    run(f"forecast {saved} --horizon 7d --paths 50 --map week.png --csep paths.csv")
    run(f"map {saved} -o background.csv --cell 0.1")
    run(f"map {saved} --show residuals -o residuals.svg")
    run(f"map {READING} --show events --background background.csv -o events.png")
    run(f"decluster {saved} -o causes.csv --background-events own.csv")
    assert pd.read_csv("causes.csv")["background"].sum() == approx(
        len(pd.read_csv("own.csv")), rel=0.1
    )
    assert "longitude,latitude" in run("simulate model.json --end 30d --seed 1")
    assert json.loads(run("completeness quakes.csv --time time --mark mark --json"))[
        "completeness"
    ] == [2]
    assert main(f"map {saved} --region 9,44,12,47".split()) == 2
    assert "the model's is" in capsys.readouterr().err
    for line in ("fit quakes.csv --time time --width 1", f"fit {READING} --completeness 2"):
        assert main(line.split()) == 2 and "needs" in capsys.readouterr().err


def test_cseps_two_files_agree_across_the_date_line(catalogue, tmp_path):
    train, _ = catalogue
    west, south, east, north = train.region.polygon.bounds
    shift = 180 - (west + east) / 2
    moved = hk.Events(
        train.to_frame()["time"],
        marks=train.marks,
        lonlat=train.places + np.array([shift, 0]),
        region=(west + shift, south, east + shift - 360, north),
        unit="d",
    )
    ahead = hk.fit_etas(moved).forecast("20d", paths=50, seed=1)
    ahead.to_csep(tmp_path / "paths.csv")
    ahead.to_csep(tmp_path / "grid.dat")
    drawn = np.genfromtxt(tmp_path / "paths.csv", delimiter=",", skip_header=1, usecols=0)
    sides = np.loadtxt(tmp_path / "grid.dat", usecols=(0, 1))
    assert sides.min() <= np.nanmin(drawn) < 180 < np.nanmax(drawn) <= sides.max()
