"""Time zones, clock changes and units, from reading to results."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import hawkeskit as hk
from hawkeskit.cli import main

NEW_YORK = "America/New_York"


@pytest.fixture(scope="module")
def mornings():
    """A rush at nine, local time, through both changes of the clock."""
    rates = np.where(np.arange(24) == 9, 40.0, 1.0)
    origin = pd.Timestamp("2024-03-01", tz=NEW_YORK)
    model = hk.Hawkes(
        hk.Periodic("1d", rates=rates), 0, hk.Exponential(20), unit="h", origin=origin
    )
    return model.simulate(end="2024-11-20", seed=1)


def test_offsets_that_change_give_the_local_day(mornings, tmp_path):
    hk.write_events(mornings, tmp_path / "e.csv")
    events = hk.read_events(tmp_path / "e.csv", unit="h")
    assert events.clock.zone == NEW_YORK
    fit = hk.fit(events, baseline=hk.Periodic("1d"))
    assert not fit.excitation_found and fit.model.baseline_parts[0].rates[0, 9] == approx(40, 0.1)
    places = ["2024-01-01 10:00+09:00", "2024-01-01 10:00-05:00"]
    assert hk.Events(places).clock.zone == "UTC"


def test_a_zone_places_local_times_and_epochs(mornings, tmp_path):
    night = ["2024-11-03 01:30", "2024-11-03 01:50", "2024-11-03 01:10", "2024-11-03 02:00"]
    assert hk.Events(night, unit="min", zone=NEW_YORK).times.tolist() == [0, 20, 40, 90]
    for unclear in (night[:1], [night[0]] * 2, [f"{night[0]}:01", night[0]], ["2024-03-10 02:30"]):
        with pytest.raises(hk.InputError, match="twice or never"):
            hk.Events(unclear, zone=NEW_YORK)
    with pytest.raises(hk.InputError, match="needs dates"):
        hk.Events([1, 2], zone=NEW_YORK)
    dates = mornings.to_frame()["time"]
    pd.DataFrame({"time": dates.dt.as_unit("ms").astype("int64")}).to_parquet(
        tmp_path / "e.parquet"
    )
    for read in (hk.read_events, hk.scan_events):
        events = read(tmp_path / "e.parquet", time_unit="ms", unit="h", zone=NEW_YORK)
        assert not hk.fit(events, baseline=hk.Periodic("1d")).excitation_found


@pytest.mark.parametrize("zone", [None, NEW_YORK])
def test_conditions_are_on_the_local_clock(zone):
    table = {"time": [f"2024-11-05 {hour:02}:00:00-05:00" for hour in range(8, 12)]}
    assert len(hk.read_events(table, zone=zone, where="time >= '2024-11-05 09:30:00'")) == 2
    assert len(hk.read_events(table, zone=zone, where="hour(time) = 9")) == 1


def test_a_model_with_a_zone_reads_dates_without_one_as_local():
    steps = hk.Steps(at=["2024-03-01 12:00"], rates=[1, 2])
    model = hk.Hawkes(steps, 0, hk.Exponential(1), unit="h", origin="2024-03-01 09:00-05:00")
    events = hk.Events(["2024-03-01 11:00", "2024-03-01 13:00"], unit="h")
    assert model.intensity(events).ravel().tolist() == [1, 2]


def test_an_event_where_the_window_meets_a_gap():
    options = {"gaps": [(5, 10), (15, 20)], "end": 25}
    events = hk.Events([5, 11, 12, 14, 21, 23], **options)
    fit = hk.fit(events, baseline=hk.Periodic(10, 2), mask=False)
    assert fit.log_likelihood == approx(6 * np.log(0.6) - 6) == fit.model.log_likelihood(events)
    with pytest.raises(hk.InputError, match="never observed"):
        hk.fit(hk.Events([1, 2, 4, 10], gaps=[(5, 10)]), baseline=hk.Periodic(10, 2))


def test_dates_that_come_back_can_be_given_again(mornings, tmp_path):
    tracker = hk.Tracker(hk.fit(mornings).model, mornings)
    tracker.advance(tracker.now)
    assert tracker.log_likelihood == approx(0, abs=1e-6)
    with pytest.raises(hk.InputError, match="Give a date"):
        tracker.add(1.7e9)
    fits = hk.fit_each(mornings, window="100d")
    assert fits["start"][0] == pd.Timestamp("2024-03-01", tz=NEW_YORK)
    assert fits.to_dict()["start"][0] == "2024-03-01T00:00:00-05:00"
    assert f"{len(mornings) - fits['events'].sum():,} events are in no whole window" in str(fits)
    hk.write_events(mornings, source := tmp_path / "e.parquet")
    assert main(["fit", str(source), "--window", "100d", "-o", str(tmp_path / "fits.csv")]) == 0
    written = pd.read_csv(tmp_path / "fits.csv")["start"][0]
    assert abs(pd.Timestamp(written) - mornings.to_frame()["time"][0]) < pd.Timedelta("1ms")


@pytest.mark.parametrize("epoch", [0, 1_700_000_000_000])
def test_covariates_and_steps_are_in_the_unit_of_the_events_times(epoch):
    light = {"time": np.array([0, 400, 500]), "light": [0, 1, 0]}
    truth = hk.Hawkes(np.ones(1) + hk.Covariates(light, effects=[[20]]), 0.1, hk.Exponential(5))
    times = epoch + 1000 * truth.simulate(end=1000, seed=1).times
    events = hk.Events(times, start=epoch, end=epoch + 1e6, time_unit="ms", unit="s")
    table = light | {"time": epoch + 1000 * light["time"]}
    fit = hk.fit(events, baseline=hk.Covariates(table))
    assert fit.model.baseline_parts[0].effects.item() == approx(20, 0.2)
    again = fit.model.with_covariates(table, time_unit="ms")
    assert again.log_likelihood(events) == approx(fit.log_likelihood)
    steps = hk.fit(events, baseline=hk.Steps(at=table["time"][1:]))
    assert steps.model.baseline_parts[0].rates[0] == approx([1, 21, 1], 0.2)
