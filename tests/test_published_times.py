"""Times as catalogues and logs spell them, and tables of counts."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import hawkeskit as hk

LOG = "[%d/%b/%Y:%H:%M:%S %z]"


def shown(events):
    return [events.clock.show(time) for time in events.times]


def dates(columns, **options):
    return shown(hk.read_events(columns, list(columns), **options))


@pytest.mark.parametrize(
    ("name", "time", "options", "count", "first", "last"),
    [
        (
            "ymd_and_clock.csv",
            "Year,Month,Day,Time",
            {},
            40,
            "2019-01-01 00:01:22",
            "2020-11-17 17:18:51",
        ),
        (
            "yymmdd_slash.csv",
            "Date,Time",
            {"date_order": "ymd"},
            40,
            "2017-06-09 01:17:41",
            "2017-06-12 23:56:11",
        ),
        (
            "zmap.txt",
            [3, 4, 5, 8, 9, 10],
            {},
            40,
            "2009-03-31 08:57:24.59",
            "2009-04-28 18:36:09.9",
        ),
        (
            "split_date.csv",
            "YEAR,MONTH,DAY,HOUR,MINUTE",
            {},
            40,
            "1506-04-11 20:01:00",
            "1980-12-11 00:21:00",
        ),
        (
            "split_date.xlsx",
            "YEAR,MONTH,DAY",
            {"unit": "y"},
            40,
            "1506-04-11 00:00:00",
            "1980-12-11 00:00:00",
        ),
        (
            "access.log",
            [4, 5],
            {"time_format": LOG},
            40,
            "2023-05-17 10:00:08+00:00",
            "2023-05-17 11:51:26+00:00",
        ),
        (
            "packed_digits.csv",
            "Date,Time",
            {"time_format": "%y%m%d %H%M%S"},
            40,
            "2008-11-09 22:44:12",
            "2008-11-11 11:51:53",
        ),
        (
            "fx_ticks.csv",
            1,
            {"time_format": "%Y%m%d %H%M%S%f"},
            40,
            "2020-01-02 17:00:01.886",
            "2020-01-02 17:04:48.053",
        ),
        (
            "syslog_no_year.csv",
            "Month,Date,Time",
            {"year": 2005},
            40,
            "2005-06-14 03:00:37",
            "2005-07-03 21:47:47",
        ),
        (
            "footer.txt",
            [1, 2],
            {"footer": 2},
            30,
            "2015-01-01 21:56:43.43",
            "2016-02-04 15:53:20.31",
        ),
    ],
)
def test_public_forms(inputs, name, time, options, count, first, last):
    found = shown(hk.read_events(inputs / name, time, **options))
    assert (len(found), found[0], found[-1]) == (count, first, last)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ymd_and_clock.csv", {}, "Year,Month,Day,Time"),
        ("yymmdd_slash.csv", {"time": "Date,Time"}, "date_order"),
        ("packed_digits.csv", {"time": "Time"}, "hours, minutes and seconds"),
        ("packed_digits.csv", {"time": "Time", "time_format": "%H%M%S"}, "several dates"),
        ("access.log", {}, "which column"),
        ("access.log", {"time": [4, 5]}, "time_format"),
        ("fx_ticks.csv", {"time": 1}, "time_format"),
        ("syslog_no_year.csv", {"time": "Month,Date,Time"}, "--year"),
        ("epoch_ms_then_us.csv", {"time": 5, "time_unit": "ms"}, "Row 20.*1,000 times larger"),
        ("daily_cases.csv", {}, "--count.*'cases'"),
        ("footer.txt", {"time": [1, 2]}, "footer=2"),
        (
            "open_case.csv",
            {"time": "time", "sequence": "case", "start": "opened", "end": "closed"},
            "'closed' is empty for sequence 'c3'",
        ),
    ],
)
def test_refusals_name_the_cause(inputs, name, options, message):
    with pytest.raises(hk.InputError, match=message) as refusal:
        hk.read_events(inputs / name, **options)
    assert "drop the row" not in str(refusal.value)


def test_the_remedy_for_an_open_case_works(inputs):
    window = {"start": "opened", "end": "closed", "where": '"closed" is not null'}
    events = hk.read_events(inputs / "open_case.csv", "time", sequence="case", **window)
    assert len(events) and "c3" not in events.sequence_labels


def test_a_second_or_minute_of_60_carries_over():
    fields = {"y": [1999, 1600], "mo": [12, 2], "d": [31, 29], "h": [23, 5], "mi": [59, 60]}
    expected = ["1600-02-29 06:00:01.5", "2000-01-01 00:00:00"]
    assert dates(fields | {"s": [60.0, 1.5]}) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [({"d": [1, 30]}, "Row 2.*no date 2001-2-30"), ({"h": [1, 25]}, "Row 2.*25, which is no hour")],
)
def test_fields_that_make_no_date(change, message):
    with pytest.raises(hk.InputError, match=message):
        dates({"y": [2001, 2001], "mo": [2, 2], "d": [1, 2], "h": [1, 2]} | change)


def test_a_log_passes_new_year_and_knows_leap_days():
    log = {"t": ["Dec 30 23:00:00", "Jan  1 01:00:00", "Feb 29 02:00:00"]}
    expected = ["2023-12-30 23:00:00", "2024-01-01 01:00:00", "2024-02-29 02:00:00"]
    assert dates(log, year=2023) == dates(log, year=2023, time_format="%b %d %H:%M:%S") == expected
    with pytest.raises(hk.InputError, match="Row 3"):
        dates(log, year=2024)


@pytest.mark.parametrize(
    ("values", "layout", "first"),
    [
        ([90503, 130000], "%H%M%S", "32703"),
        (
            ["2020-060 01:02:03,25", "2020-061 00:00:00,5"],
            "%Y-%j %H:%M:%S,%f",
            "2020-02-29 01:02:03.25",
        ),
        (["03/02/1520 4PM", "04/02/1520 1AM"], "%d/%m/%Y %I%p", "1520-02-03 16:00:00"),
        (
            ["20240102T1000+0530", "20240102T1100+0530"],
            "%Y%m%dT%H%M%z",
            "2024-01-02 10:00:00+05:30",
        ),
    ],
)
def test_time_formats(values, layout, first):
    assert dates({"t": values}, time_format=layout)[0] == first


def test_counts_fill_their_periods():
    table = {"day": ["2024-03-01", "2024-03-02", "2024-03-04"], "n": [3, 0, 2]}
    events = hk.read_events(table, "day", count="n", unit="d")
    assert np.floor(events.times).tolist() == [0, 0, 0, 3, 3]
    assert (events.start, events.end) == (0, 4)
    with pytest.raises(hk.InputError, match=r"Row 2: the count 1\.5"):
        hk.read_events(table | {"n": [1, 1.5, 2]}, "day", count="n")


@pytest.mark.parametrize("branching", [0, 0.6])
def test_a_fit_of_counts_recovers_the_model(branching):
    drawn = hk.Hawkes(2, branching, hk.Exponential(0.4)).simulate(3000, seed=1)
    table = {"time": np.arange(3000), "n": np.bincount(drawn.times.astype(int), minlength=3000)}
    fit = hk.fit(hk.read_events(table, "time", count="n"))
    assert fit.excitation_found == bool(branching)
    assert not branching or fit.model.spectral_radius == approx(branching, abs=0.06)


def test_evenly_spaced_rows_ask_for_their_counts():
    months = pd.date_range("2020-01-01", periods=12, freq="MS").repeat(2)
    table = pl.DataFrame({"time": months.to_numpy(), "place": ["a", "b"] * 12, "n": [4, 1, 0] * 8})
    with pytest.raises(hk.InputError, match=r"table of counts.*'n'"):
        hk.read_events(table, type="place")
    assert len(hk.read_events(table, type="place", count=False)) == 24
    assert hk.read_events(table, type="place", count="n").counts.tolist() == [20, 20]
