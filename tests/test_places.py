"""Events with places, their regions, and files of them."""

import json
import pickle

import numpy as np
import pytest
from pytest import approx
from space_oracle import BOX, RADIUS, hot_spots, mass_in_box, near_repeats

import hawkeskit as hk
from hawkeskit.data.region import as_region
from hawkeskit.data.surfaces import GLOBE, PLANE
from hawkeskit.parts.spatial.edges import EdgeView

SQUARE = [[0, 0], [4, 0], [4, 4], [0, 4], [0, 0]]
HOLE = [[1, 1], [1, 2], [2, 2], [2, 1], [1, 1]]
KERNELS = [hk.SpatialGaussian(1), hk.SpatialPowerLaw(1, 1.3), hk.SpatialPowerLaw(1, 4)]


def shares(region, kernel, places, variance):
    places = np.array(places, float)
    return EdgeView.of(region, places).shares(kernel, np.full(len(places), variance))


def test_events_outside_the_region_are_not_scored_and_follow_their_rows():
    events = hk.Events([3, 1, 2], places=[(1, 1), (9, 9), (4, 2)], region=(0, 0, 4, 4), end=5)
    assert (len(events), events.outside.tolist()) == (2, [0])
    assert events.to_frame()[["x", "y"]].to_numpy().tolist() == [[9, 9], [4, 2], [1, 1]]
    assert [len(part) for part in events.split(2.5)] == [1, 1]
    assert len(pickle.loads(pickle.dumps(events))) == 2
    assert events.without_places().times.tolist() == [2, 3]


def test_every_form_of_a_region_is_the_same(tmp_path):
    polygon = {"type": "Polygon", "coordinates": [SQUARE]}
    feature = {"type": "Feature", "properties": {}, "geometry": polygon}
    file = tmp_path / "area.geojson"
    file.write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}), "utf-8-sig")
    for given in ((0, 0, 4, 4), [(0, 0), (4, 4)], SQUARE, SQUARE[-2::-1], polygon, feature, file):
        region = as_region(given, PLANE)
        assert region.area == approx(16)
        assert shares(region, KERNELS[0], [(0, 0)], 0.01) == approx(0.25)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"places": [(1, 1), (2, 2), (3, 3)]}, "on one line"),
        ({"places": [(1, 1), (2, 2)], "region": BOX}, "3 values but there are 2 places"),
        ({"places": [1, 2, 3]}, "two numbers"),
        ({"places": [(1, 1), (2, np.nan), (3, 1)]}, "finite"),
        ({"lonlat": [(35, 139), (36, 140), (35, 141)]}, "longitude first"),
        ({"places": [(1, 1)] * 3, "region": (5, 5, 6, 6)}, "No event lies in the region"),
        ({"places": [(1, 1)] * 3, "region": (0, 4, 0, 4)}, "west, south, east, north"),
        ({"places": [(1, 1)] * 3, "region": [(0, 0), (4, 4), (4, 0), (0, 4)]}, "Self-intersection"),
        (
            {"places": [(1, 1)] * 3, "region": {"type": "Point", "coordinates": [1, 1]}},
            "no polygon",
        ),
        ({"region": BOX}, "needs places"),
    ],
)
def test_bad_places_are_refused(options, words):
    with pytest.raises(hk.InputError, match=words):
        hk.Events([1, 2, 3], **options)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("variance", [1e-3, 1.0, 400.0])
def test_the_mass_in_a_region_with_a_hole(kernel, variance):
    region = as_region({"type": "Polygon", "coordinates": [SQUARE, HOLE]}, PLANE)
    places = np.array([(3, 3), (0.01, 2), (4, 1), (1.5, 1.5), (4.05, 4.05), (-9, 2)])
    outer, inner = (
        np.array([mass_in_box(kernel, place, variance, box) for place in places])
        for box in ((0, 0, 4, 4), (1, 1, 2, 2))
    )
    assert shares(region, kernel, places, variance) == approx(outer - inner, abs=3e-6)


def test_the_globe_has_no_seam():
    across = as_region((178, 60, -177, 63), GLOBE)
    corners = as_region([(178, 60), (-177, 60), (-177, 63), (178, 63)], GLOBE)
    area = RADIUS**2 * np.radians(5) * (np.sin(np.radians(63)) - np.sin(np.radians(60)))
    assert [across.area, corners.area] == approx([area] * 2)
    places = np.array([(179.5, 61), (-179.5, 61), (182, 62.9), (-176.9, 61), (0, 61)])
    assert across.contains(places).tolist() == [True, True, True, False, False]
    expected = [
        mass_in_box(KERNELS[1], [x % 360, y], 100, (178, 60, 183, 63), True) for x, y in places
    ]
    assert shares(corners, KERNELS[1], places, 100) == approx(expected, abs=1e-5)
    guessed = hk.Events([1, 2, 3, 4], lonlat=[(179, 0), (-179, 0), (179, 1), (-179, 1)])
    assert len(guessed) == 4 and guessed.region.area < 1e6


def test_the_whole_globe_holds_all_but_what_reaches_beyond_it():
    region, kernel = as_region((-180, -90, 180, 90), GLOBE), KERNELS[1]
    assert region.area == approx(4 * np.pi * RADIUS**2)
    found = shares(region, kernel, [(0, 0), (180, 10), (33, -89)], 1e4)
    assert found == approx(kernel.within(4 * RADIUS**2 / 1e4), abs=1e-6)


def test_a_move_on_the_globe_goes_as_far_as_asked():
    rng = np.random.default_rng(0)
    places = rng.uniform([-180, -90], [180, 90], (200, 2))
    distances = rng.uniform(0, 2 * RADIUS, 200)
    moved = GLOBE.moved(places, distances, rng.uniform(0, 7, 200))
    assert np.linalg.norm(GLOBE.points(moved) - GLOBE.points(places), axis=1) == approx(distances)


def test_places_are_read_and_written(tmp_path):
    events = near_repeats(region=(170, -20, -170, -10), lonlat=True).simulate(30, seed=1)
    hk.write_events(events, path := tmp_path / "events.csv")
    again = hk.read_events(path, "time", lonlat=("Longitude", "LATITUDE"))
    assert again.places == approx(events.places) and len(again) == len(events)
    for options, words in [
        ({"lonlat": "latitude,longitude"}, "longitude first"),
        ({"place": "longitude,latitude"}, "no plane"),
        ({"lonlat": "longitude"}, "Give two"),
    ]:
        with pytest.raises(hk.InputError, match=words):
            hk.read_events(path, "time", **options)
    path.write_text("time;x;y\n1;0,5;1\n2;;2\n")
    with pytest.raises(hk.InputError, match=r"Line 3.*place is empty|Row.*place is empty"):
        hk.read_events(path, "time", place="x,y")


def test_rows_of_counts_keep_their_places():
    table = {"day": [1, 2, 3], "x": [1, 2, 3], "y": [1, 3, 1], "cases": [2, 0, 1]}
    events = hk.read_events(table, "day", count="cases", place="x,y")
    assert events.places.tolist() == [[1, 1], [1, 1], [3, 1]]


def test_a_saved_map_is_a_grid(tmp_path):
    model = near_repeats(background=hot_spots())
    model.background_map(0.5).save(tmp_path / "map.csv")
    grid = hk.Grid.read(tmp_path / "map.csv")
    assert grid.bounds == approx(BOX)
    assert grid.values == approx(
        hot_spots().values / hot_spots().values.mean() / 60, abs=0.002, rel=0.05
    )


def test_what_takes_times_alone_says_so():
    model = near_repeats()
    events = model.simulate(50, seed=1)
    for work in (
        lambda: hk.Tracker(model),
        lambda: model.predict_next(events),
        lambda: model.anomalies(events, 5.0),
        lambda: hk.fit_each(events, window=10),
    ):
        with pytest.raises(hk.InputError, match="without_places"):
            work()
    for options in (
        {"link": "relu"},
        {"rank": 1},
        {"baseline": hk.HiddenGain()},
        {"ties": "merge"},
    ):
        with pytest.raises(hk.InputError, match="does not combine"):
            hk.fit(events, **options)
    plain = hk.Hawkes(1, 0.3, hk.Exponential(1))
    assert plain.log_likelihood(events) == plain.log_likelihood(events.without_places())
