import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import about, random_model

import hawkeskit as hk

CLEAN = "time,type\n1.5,a\n2.25,b\n4,a\n"
TABLE = {"time": [1.5, 2.25, 4.0], "type": ["a", "b", "a"]}


@pytest.fixture
def read(tmp_path):
    def read(content, name="events.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return hk.read_events(path, **options)

    return read


def assert_clean(events):
    assert events.to_frame().to_dict("list") == TABLE


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("time,type", " TIME ,Type"),
        "\ufeff" + CLEAN.strip(),
        "Orders of 2024-01-01\nExported,2024-01-02\n\n" + CLEAN,
        "sep=,\n# " + CLEAN,
        '"time", "type"\n"1,5", "a"\n"2,25", "b"\n"4", "a"\n',
        '"time" "type"\n"1" 1.5 "a"\n"2" 2.25 "b"\n"3" 4 "a"\n',
        ",time,type\n0,1.5,a\n1,2.25,b\n2,4,a\n",
        'time,note,type\n1.5,"x,\ny;z",a\n2.25,,b\n4,w;v,a\n',
    ],
)
@pytest.mark.parametrize("time", ["time", None])
def test_files_as_people_save_them(read, text, time):
    assert_clean(read(text, time=time, type="type"))


def test_no_header(read):
    assert_clean(read(" my title\n  1.5  a\n 2.25  b\n    4  a\n", time=1, type=2))
    assert read("1.5\n2\n").times.tolist() == read("t\n1,5\n2\n").times.tolist() == [1.5, 2]


def test_other_formats(read, tmp_path):
    frame = pl.DataFrame(TABLE)
    assert_clean(read(gzip.compress(CLEAN.encode(), mtime=0), "e.CSV.gz", type="type"))
    assert_clean(read(frame.write_ndjson(), "e.jsonl", type="type"))
    assert_clean(read(CLEAN.encode("utf-16"), type="type", encoding="utf-16"))
    frame.write_parquet(tmp_path / "e[1].parquet")
    assert_clean(hk.read_events(tmp_path / "e[1].parquet", type="type"))
    indexed = pd.DataFrame(TABLE).set_index("time")
    for table in (frame, frame.lazy(), pd.DataFrame(TABLE), indexed, pa.table(TABLE), TABLE):
        assert_clean(hk.read_events(table, type="type"))


def test_excel_with_a_title_codes_and_dates(tmp_path):
    dates = pd.to_datetime(["2024-01-02 09:30:00.250", "2024-01-02 09:30:01.500"])
    with xlsxwriter.Workbook(
        tmp_path / "e.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}
    ) as book:
        sheet = book.add_worksheet()
        rows = [[], ["Orders"], [], ["When", "Code", "x"], [dates[0], "007", 1 / 3], []]
        for at, row in enumerate([*rows, [dates[1], "7", 2]]):
            sheet.write_row(at, 1, row)
    events = hk.read_events(tmp_path / "e.xlsx", type="code", mark="x")
    assert events.to_frame()["time"].tolist() == list(dates)
    assert set(events.labels) == {"007", "7"} and events.marks[0] == pytest.approx(1 / 3, rel=1e-15)
    with pytest.raises(hk.InputError, match="Row 7: time"):
        hk.read_events(tmp_path / "e.xlsx", "when", end="2024-01-02 09:30:01")


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%f",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y %H:%M",
        "%d.%m.%Y %H:%M",
        "%d-%b-%Y %H:%M",
        "%a, %d %B %Y %H:%M:%S",
        "%b %d, %Y %I:%M %p",
        "%Y%m%dT%H%M%S",
        "%Y%m%d%H%M%S",
        "%a %b %d %H:%M:%S %Y",
    ],
)
def test_date_spellings(read, layout):
    dates = pd.to_datetime(["2024-02-03 00:05", "2024-02-13 12:30", "2024-03-01 17:45"])
    text = "when\n" + "".join(f'"{date:{layout}}"\n' for date in dates)
    assert read(text).to_frame()["time"].tolist() == list(dates)


def test_zones_and_times_of_day(read):
    change = read("t\n2024-10-27 02:30:00+02:00\n2024-10-27 02:30:00+01:00\n", unit="h")
    assert change.times.tolist() == [0, 1]
    assert read("t\n9:30:00.5\n16:00:00\n").times.tolist() == [34200.5, 57600]
    days = "Date,Time\n2024-01-01,23:00\n2024-01-02,01:00\n"
    assert read(days, time="date,time", unit="h").times.tolist() == [0, 2]
    with pytest.raises(hk.InputError, match="several dates"):
        read(days, time="time")
    fine = read("t\n1700000000.000000001\n1700000000.000000003\n", unit="ns")
    assert fine.times.tolist() == [0, 2]


def test_day_and_month_are_never_guessed(read):
    text = "when\n01/02/2024\n01/03/2024\n"
    with pytest.raises(hk.InputError, match=r"Row 2: day and month .*date_order"):
        read(text)
    assert [read(text, date_order=order, unit="d").end for order in ("dmy", "mdy")] == [29, 1]


def test_dates_that_other_rows_or_an_option_settle(read):
    assert read("day\n20240131\n20240201\n", date_order="ymd", unit="d").end == 1
    tweets = "at\nWed Oct 10 20:00:00 +0000 2018\nThu Oct 11 08:00:00 +0000 2018\n"
    assert read(tweets, unit="h").end == 12
    text = "time\n13/01/2024\n01/02/2024\n05/02/2024\n"
    assert read(text, where="time > '2024-01-15'", unit="d").end == 4
    assert (
        read("date time\n2024-01-01 10:00\n2024-01-02 11:00\n", time="date,time", unit="h").end
        == 25
    )


@pytest.mark.parametrize("layout", ["[h]:mm:ss", "hh:mm:ss"])
def test_excel_durations_and_times_of_day(tmp_path, layout):
    with xlsxwriter.Workbook(tmp_path / "e.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["time", 0.25, 0.5], book.add_format({"num_format": layout}))
    assert hk.read_events(tmp_path / "e.xlsx", unit="h").times.tolist() == [6, 12]


def test_labels_stay_as_typed(read):
    assert set(read("t,k\n1,007\n2,7\n3,NA\n4,1.0\n", type="k").labels) == {"007", "7", "NA", "1.0"}
    assert read("t,k\n1,10\n2,-2\n", type="k").labels == (-2, 10)
    assert read("t,a,b\n1,x,1\n2,x,-1\n", type=["a", "b"]).labels == ("x/1", "x/-1")
    assert read("t,k\n1,\u00e9\n2,e\u0301\n", type="k").n_types == 1
    mixed = "t,k\n1,Buy\n2,buy\n"
    assert [read(mixed, type="k", letter_case=c).n_types for c in ("merge", "keep")] == [1, 2]


def test_filtering_and_pooling_are_counted(read):
    text = "t,k,Mag\n1,a,3\n2,b,10\n3,a,\n4,c,2.5\n5,a,9\nbad,a,1\n"
    events = read(text, type="k", where="mag >= 2.5", min_count=2, mark="mag")
    assert events.to_frame()["type"].tolist() == ["a", "other", "other", "a"]
    notes = " ".join(events.notes)
    assert "Kept 4 of 6 rows" in notes and "1 had an empty" in notes and "2 events in all" in notes
    dated = "t,k\n2024-01-01 10:00,007\n2024-01-03 10:00,007\n2024-01-04 10:00,7\n"
    assert len(read(dated, where="t > '2024-01-02' and k = '007'")) == 1


@pytest.mark.parametrize(
    "text",
    [
        "a,b,\n2024-03-02,2024-03-03,\n",
        "Why;End;Start\noutage;2024-03-03;2024-03-02\n",
        "from,to\n45353,45354\n",
    ],
)
def test_a_file_of_gaps(read, tmp_path, text):
    (tmp_path / "gaps.csv").write_text(text)
    events = "time\n2024-03-01\n2024-03-05\n"
    if "45353" in text:
        with pytest.raises(hk.InputError, match="as dates too"):
            read(events, gaps=tmp_path / "gaps.csv")
    else:
        assert read(events, gaps=tmp_path / "gaps.csv", unit="d").gaps.tolist() == [[1, 2]]


def test_windows_from_columns(read):
    events = read("t,run,stop\n1,a,5\n2,b,7\n3,a,5\n", sequence="run", start=0, end="stop")
    assert events.ends.tolist() == [5, 7]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN, {"time": "tme"}, "no column 'tme' for time. Use one of 'time', 'type'"),
        ("a,b\n1.5,2\n3,4\n", {}, r"Give time \(--time\): 'a', 'b'"),
        ("title\n\ntime,k\n1,a\n\n,b\n3,c\n", {}, "Row 6: the time is empty"),
        ("time\n1\nsoon\n3\n4\n", {}, "Row 3: cannot read 'soon'"),
        ("time,k\nsoon,a\n1,b\n3,c\n4,c\n", {}, "Row 2: cannot read 'soon'"),
        ("oops,a\n2,a\n3,b\n4,b\n", {"time": 1}, "Row 1: cannot read 'oops'"),
        ("day\n20240131\n20240201\n", {}, "Row 2: 20240131 .* could be dates"),
        ("time\n2024-03-10 01:59:00 EST\n", {}, "Row 2: .* short name of a time zone"),
        ("time\n23:59:58\n23:59:59\n00:00:01\n", {}, "Row 4: the time of day passes midnight"),
        ("time\n1\nNaN\n", {}, "Row 3: the time is nan"),
        ("time\n2024-01-01\n2024-02-30\n", {}, "Row 3: cannot read '2024-02-30'"),
        ("time\n2024-01-01 10:00Z\n2024-01-01 11:00\n", {}, "Row 3: .* time zone"),
        ('time\n"1,234"\n"2,500"\n', {}, "Row 2: the comma in '1,234' can be read two ways"),
        ("time,k\n1,a\n2,\n", {"type": "k"}, "Row 3: the type is empty"),
        ("time,k\n1,a\n2,5,b\n3,a\n4,a\n", {}, "Row 3: there are more than the 2 fields"),
        ("time,k\n" + "1,a\n" * 500 + "2,5,,b\n", {}, "Row 502: there are more than the 2"),
        ('time,k\n1,a\n2,"b\n3,a\n4,a\n', {}, "Row 3: a quotation mark"),
        ("time,k\n1,Buy\n2,buy\n", {"type": "k"}, "differ only in letter case"),
        ("time,k\n9,a\n1,a\n", {"end": 5}, "Row 2: time 9 is after end=5"),
        ("time,time\n1,2\n", {"time": "time"}, "Several columns"),
        ("time,type\n", {"time": "time"}, "no events"),
        ("", {}, "no events"),
        (CLEAN, {"where": "type = a"}, "text in single quotes"),
        (CLEAN, {"where": "time > 9"}, "None of the 3 rows"),
        ("time,k\n1,é\n".encode("cp1252"), {}, "--encoding"),
        (b"PAR1 and no more", {"name": "e.parquet"}, "Cannot read"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {"name": "e.csv.gz"}, "Cannot read"),
        (b"not a workbook", {"name": "e.xlsx"}, "workbook cannot be read"),
    ],
)
def test_bad_files(read, text, options, message):
    with pytest.raises(hk.InputError, match=message):
        read(text, **options)


@settings(max_examples=300)
@given(
    st.sampled_from([CLEAN, "time;type\n2024-01-13 10:00;a\n2024-01-14 11:00;b\n"]),
    st.lists(st.tuples(st.integers(0, 50), st.sampled_from([*'",;\n\r\t -:/.9eZ\0é', ""]))),
)
def test_damaged_text_never_crashes(read, text, edits):
    for at, char in edits:
        text = text[:at] + char + text[at + 1 :]
    try:
        events = read(text, time="time", type="type")
    except hk.InputError as error:
        assert "\n" not in str(error)
    else:
        assert np.isfinite(events.times).all()


@pytest.mark.parametrize("name", ["e.csv", "e.tsv", "e.csv.gz", "e.jsonl", "e.parquet"])
@pytest.mark.parametrize("origin", [None, "2024-01-01T00:00:00Z"])
def test_written_events_read_back(tmp_path, name, origin):
    events = about(50, random_model(3, labels=["=1+1", "007", "a,b"], origin=origin))
    hk.write_events(events, tmp_path / name)
    assert hk.read_events(tmp_path / name, type="type").to_frame().equals(events.to_frame())
    if name == "e.csv":
        assert ",=" not in (tmp_path / name).read_text()
