from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from pytest import approx
from samples import awkward_events, random_model

import hawkeskit as hk


def test_any_order_and_labels():
    events = hk.Events([3, 1, 2, 1], ["n10", "n2", "n10", "n10"], marks=[30, 12, 20, 11])
    assert events.labels == ("n2", "n10")
    assert events.times.tolist() == [1, 1, 2, 3]
    assert events.types.tolist() == [0, 1, 1, 1]
    assert events.marks.tolist() == [12, 11, 20, 30]
    assert (events.start, events.end, len(events)) == (1, 3, 4)


def test_codes_into_text_labels():
    events = hk.Events([1, 2], [2, 0], labels=["c", "b", "a"])
    assert events.to_frame()["type"].tolist() == ["a", "c"]


def test_the_input_is_copied_and_the_events_are_immutable():
    times, types = np.array([1.0, 2.0]), np.array([0, 1], np.int32)
    events = hk.Events(times, types)
    times[0], types[0] = 9, 1
    assert events.times[0] == 1 and events.types[0] == 0
    with pytest.raises(ValueError, match="read-only"):
        events.times[0] = 0
    with pytest.raises(AttributeError):
        events.labels = (1, 2)


def test_one_array_for_each_type():
    events = hk.Events([np.array([1.0, 3.0]), np.array([]), np.array([2.0])])
    assert (events.labels, events.types.tolist()) == ((0, 1, 2), [0, 2, 0])
    assert hk.Events({"buy": [2], "sell": [1]}).to_frame()["type"].tolist() == ["sell", "buy"]
    runs = hk.Events([[[1.0], [2.0]], [[], []], [[0.5], []]], start=0, end=[3, 4, 5])
    assert (runs.bounds.tolist(), runs.duration) == ([0, 2, 2, 3], 12)


def test_nanosecond_epochs_keep_every_digit(model_b):
    origin = 1_700_000_000_123_456_789
    events = hk.Events(origin + np.array([1, 2, 4]), start=origin, end=origin + 5)
    assert model_b.log_likelihood(events) == approx(-5.730074804, abs=1e-9)
    assert model_b.intensity(events, at=[origin + 2])[0, 0] == approx(0.635335283)
    assert events.to_frame()["time"].tolist() == [origin + 1, origin + 2, origin + 4]


@pytest.mark.parametrize(
    "spell",
    [
        lambda dates: dates.to_numpy(),
        lambda dates: dates,
        lambda dates: list(dates.to_pydatetime()),
        lambda dates: [str(date) for date in dates],
    ],
)
def test_dates(model_b, spell):
    dates = pd.to_datetime(["2024-03-02", "2024-03-03", "2024-03-05"])
    events = hk.Events(spell(dates), start="2024-03-01", end=datetime(2024, 3, 6), unit="d")
    assert model_b.log_likelihood(events) == approx(-5.730074804, abs=1e-9)
    assert model_b.intensity(events, at="2024-03-03")[0, 0] == approx(0.635335283)
    assert events.to_frame()["time"].tolist() == list(dates)


def test_results_come_back_in_the_users_zone():
    dates = pd.date_range("2024-03-31 00:00", periods=6, freq="h", tz="Europe/Paris")
    events = hk.Events(pd.Series(dates), end="2024-03-31 07:00", unit="h")
    assert (events.times.tolist(), events.end) == ([0, 1, 2, 3, 4, 5], 6)
    assert "2024-03-31 07:00:00+02:00" in repr(events)
    future = hk.fit(events).model.simulate(start="2024-04-01", end=timedelta(days=2), seed=1)
    times = future.to_frame()["time"]
    assert str(times.dt.tz) == "Europe/Paris" and set(times.dt.day) == {1, 2}


def test_centuries_of_dates():
    events = hk.Events(["1556-01-23", "1755-11-01", "2011-03-11 05:46"], unit="d")
    assert events.times[1] == (datetime(1755, 11, 1) - datetime(1556, 1, 23)).days
    assert str(events.to_frame()["time"][2]) == "2011-03-11 05:46:00"


def test_a_column_unit_apart_from_the_result_unit():
    assert hk.Events([1500, 3000], time_unit="ms", unit="s", end=4000).times.tolist() == [1.5, 3]
    epoch = hk.Events([1570752011620, 1570752011621], time_unit="ms", unit="s")
    assert epoch.times.tolist() == [0, 0.001] and "2019-10-11 00:00:11.62" in repr(epoch)


@given(awkward_events(max_events=30))
def test_a_split_by_time_adds_up(events):
    model = random_model(events.n_types)
    train, test = events.split(events.start + 6, by="time")
    assert len(train) + len(test) == len(events)
    total = model.log_likelihood(train) + model.log_likelihood(test)
    assert total == approx(model.log_likelihood(events), rel=1e-10)


def test_splits_by_share():
    train, test = hk.Events(np.arange(10)).split(0.8)
    assert (len(train), len(test), test.times.size, train.end, test.start) == (8, 2, 10, 8, 8)
    train, test = hk.Events(np.arange(10), sequence=np.arange(10) % 5, start=0, end=9).split(0.8)
    assert (train.sequence_labels, test.times.tolist()) == ((0, 1, 2, 3), [4, 9])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"times": [1, np.nan]}, "index 1: the time is nan"),
        ({"times": [1, None]}, "index 1: the time is empty"),
        ({"times": [105.2, 1], "end": 100}, "index 0: time 105.2 is after end=100. Raise end"),
        ({"times": [1, 2], "types": ["a"]}, "times has 2 values but types has 1"),
        ({"times": [1, 2], "types": ["a", float("nan")]}, "index 1: the type is empty"),
        ({"times": [1, 2], "types": ["a", "b"], "labels": ["a"]}, "'b', which are not in labels"),
        ({"times": [1, 2], "start": 3}, "starts at 3, after its end"),
        ({"times": [1, 2], "start": "2024-01-01"}, "plain numbers"),
        ({"times": [1, 2], "unit": "fortnight"}, "Unknown time unit"),
        ({"times": [1, 2], "sequence": ["a", "b"], "end": {"a": 3}}, "no entry for sequence 'b'"),
        ({"times": np.ones((3, 2))}, "shape"),
        ({"times": []}, "no events"),
    ],
)
def test_bad_events(arguments, message):
    with pytest.raises(hk.InputError, match=message):
        hk.Events(**arguments)
