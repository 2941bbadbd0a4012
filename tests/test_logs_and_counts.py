"""Logs, exports and tables of counts that could be misread in silence."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import hawkeskit as hk


def shown(events):
    return [events.clock.show(time) for time in events.times]


def written(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def test_times_of_day_in_daily_files_need_their_dates(tmp_path):
    days = {"2024-01-01.csv": "time\n09:00:00\n09:00:05\n", "2024-01-02.csv": "time\n09:00:01\n"}
    with pytest.raises(hk.InputError, match="--time 'file,time'"):
        hk.read_events(written(tmp_path, days))
    assert hk.read_events(tmp_path, ["file", "time"]).times.tolist() == [0, 5, 86401]


@pytest.mark.parametrize("kind", [date.fromisoformat, str])
def test_any_index_of_dates_is_the_time(kind):
    frame = pd.DataFrame({"price": [1.5, 2.7, 3.1]}, [kind(f"2020-01-0{d}") for d in (1, 5, 7)])
    assert hk.read_events(frame, unit="d").times.tolist() == [0, 4, 6]


def test_a_web_servers_header_and_comments(tmp_path):
    head = "#Version: 1.0\n#Fields: date time method status\n"
    rows = "2020-01-01 00:00:0{} GET 200\n2020-01-01 00:00:0{} POST 404\n"
    written(tmp_path, {"u.log": head + rows.format(1, 2) * 3 + head + rows.format(4, 8) * 3})
    events = hk.read_events(tmp_path / "u.log", ["date", "time"], "method", comment="#")
    assert (events.labels, events.counts.tolist(), events.end) == (("GET", "POST"), [6, 6], 7)


def test_rotated_logs(tmp_path):
    line = "{} 10:00:00 host up\n".format
    logs = {"sys.log": line("Jan 1") + line("Jan 2"), "sys.log.1": line("Dec 30") + line("Dec 31")}
    written(tmp_path, logs | {"notes.pdf": ""})
    with pytest.raises(hk.InputError, match="from the oldest on"):
        hk.read_events(tmp_path, [1, 2, 3], year=2023)
    oldest_first = [tmp_path / name for name in reversed(logs)]
    assert hk.read_events(oldest_first, [1, 2, 3], year=2023, unit="d").end == 3
    assert "notes.pdf" in str(hk.read_events(tmp_path, 2, count=False).notes)


@pytest.mark.parametrize("ends", [('got "abc', 'size 5"'), ('user "bob", no', "up now")])
def test_quotes_in_a_log(tmp_path, ends):
    said = ["up now", ends[0], "up now", ends[1], "up now"]
    lines = (f"Jan 1 10:00:0{k} host {words}\n" for k, words in enumerate(said))
    path, options = written(tmp_path, {"a.log": "".join(lines)}), {"separator": " ", "year": 2024}
    with pytest.raises(hk.InputError, match="quotes=False"):
        hk.read_events(path, [1, 2, 3], **options)
    assert len(hk.read_events(path, [1, 2, 3], quotes=False, **options)) == 5


def test_milliseconds_after_a_comma(tmp_path):
    written(
        tmp_path, {"a.log": "2024-01-01 10:00:00,123 INFO up\n2024-01-01 10:00:01,456 INFO up\n"}
    )
    with pytest.raises(hk.InputError, match="before milliseconds"):
        hk.read_events(tmp_path, 1)
    assert hk.read_events(tmp_path, [1, 2], separator=" ").times == approx([0, 1.333])


@pytest.mark.parametrize(("where", "count"), [("time >= '09:30:00'", 2), ("time < '09:30:00'", 1)])
def test_conditions_on_times_of_day(where, count):
    assert len(hk.read_events({"time": ["9:00:00", "9:45:00", "11:00:00"]}, where=where)) == count


def test_rows_that_a_condition_leaves_out_are_periods_too():
    table = {"day": np.arange(6), "n": [50, 0] * 3}
    events = hk.read_events(table, "day", count="n", where="n > 0")
    assert set(np.floor(events.times)) == {0, 2, 4}


@pytest.mark.parametrize(
    ("every", "end"), [("MS", "2021-07"), ("ME", "2021-07"), ("QE", "2022-07")]
)
def test_counts_by_the_calendar(every, end):
    table = {"date": pd.date_range("2021-01-01", periods=6, freq=every), "n": [500] * 6}
    events = hk.read_events(table, "date", count="n", unit="d")
    edges = [events.clock.show(time)[:10] for time in (events.start, events.end)]
    assert edges == ["2021-01-01", f"{end}-01"]


@pytest.mark.parametrize(
    ("periods", "layout", "days"),
    [([202011, 202012, 202101], "%Y%m", 92), ([202052, 202053, 202101], "%G%V", 21)],
)
def test_months_and_weeks_as_numbers(periods, layout, days):
    table = {"period": periods, "n": [3, 4, 5]}
    with pytest.raises(hk.InputError, match="months or weeks"):
        hk.read_events(table, "period", count="n")
    assert hk.read_events(table, "period", count="n", time_format=layout, unit="d").end == days


@pytest.mark.parametrize("spelling", [{"date_order": "dmy"}, {"time_format": "%d/%m/%y"}])
def test_years_of_two_digits(spelling):
    events = hk.read_events({"t": ["01/02/65", "13/02/69", "01/02/75", "01/02/03"]}, **spelling)
    assert [stamp[:4] for stamp in shown(events)] == ["1965", "1969", "1975", "2003"]
    with pytest.raises(hk.InputError, match="century"):
        hk.read_events({"t": ["01/02/48", "13/02/52"]}, **spelling)


def test_hours_minutes_and_seconds_are_no_date():
    table = {"h": [13, 14, 15], "m": [1, 5, 9], "s": [33, 44, 50]}
    with pytest.raises(hk.InputError, match="'%H %M %S'"):
        hk.read_events(table, list(table))
    assert hk.read_events(table, list(table), time_format="%H %M %S").times[0] == 46893


@pytest.mark.parametrize("role", ["mark", "weight", "count"])
def test_a_role_of_one_column_takes_no_more(role):
    with pytest.raises(hk.InputError, match="names 2 columns"):
        hk.read_events({"t": [1, 2], "a": [1, 1], "b": [2, 2]}, "t", **{role: ["a", "b"]})


def test_pandas_own_types(tmp_path):
    frame = pd.DataFrame({"time": pd.period_range("2020-01", periods=3, freq="M")})
    frame["band"] = pd.cut([1, 7, 8], [0, 5, 10])
    frame[["time"]].to_parquet(tmp_path / "a.parquet")
    assert hk.read_events(tmp_path / "a.parquet", unit="d").times.tolist() == [0, 31, 60]
    frame["mixed"] = [1, "a", 2.5]
    frame["size"] = pd.arrays.SparseArray([0, 2, 0])
    assert hk.read_events(frame, type="band").labels == ("(0, 5]", "(5, 10]")
    events = hk.read_events(frame, type="mixed", mark="size")
    assert (set(events.labels), events.marks.tolist()) == ({"1", "a", "2.5"}, [0, 2, 0])


@pytest.mark.parametrize("orient", ["columns", "split", "values", "records"])
def test_json_as_pandas_writes_it(tmp_path, orient):
    frame = pd.DataFrame({"time": [0.5, 2.25, 7.0], "type": list("aba")})
    frame.to_json(tmp_path / "a.json", orient=orient)
    events = hk.read_events(tmp_path / "a.json", 1, 2)
    assert (events.times.tolist(), events.labels) == ([0.5, 2.25, 7], ("a", "b"))


def test_streaming_asks_what_the_reader_asks(tmp_path):
    days, path = pd.date_range("2020-01-01", periods=50), tmp_path / "a.parquet"
    pd.DataFrame({"date": days, "cases": np.arange(50) % 7}).to_parquet(path)
    with pytest.raises(hk.InputError, match="table of counts"):
        hk.scan_events(path, "date")
    assert len(hk.scan_events(path, "date", count=False)) == 50
    clock = [f"09:{second // 60:02}:{second % 60:02}" for second in range(300)]
    pd.DataFrame({"date": days[[0] * 299 + [1]], "t": clock}).to_parquet(path)
    with pytest.raises(hk.InputError, match="several dates"):
        hk.scan_events(path, "t")
    assert len(hk.scan_events(path, "t", where="date < '2020-01-02'")) == 299
