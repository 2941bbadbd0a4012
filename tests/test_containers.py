"""Several files, archives, folders, nested records, arrays, workbooks and data frames."""

import bz2
import datetime as dt
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from dateutil.tz import tzoffset

import hawkeskit as hk

CLEAN = b"time,type\n1.5,a\n2.25,b\n4,a\n"
TABLE = {"time": [1.5, 2.25, 4.0], "type": ["a", "b", "a"]}
INDIA = dt.timezone(dt.timedelta(hours=5, minutes=30))


def rows(events):
    return events.to_frame().to_dict("list")


def shown(events):
    return [events.clock.show(time) for time in events.times]


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("events.csv", data)
        archive.writestr("__MACOSX/._events.csv", b"\0\5")
    return file.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": zipped,
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_packed_files_and_what_is_said_of_damaged_ones(tmp_path, suffix):
    path, packed = tmp_path / f"events.csv.{suffix}", PACKERS[suffix](CLEAN)
    path.write_bytes(packed)
    assert rows(hk.read_events(path, type="type")) == TABLE
    for content, cut_short in ((packed[:-12], True), (CLEAN, False)):
        path.write_bytes(content)
        with pytest.raises(hk.InputError, match="Cannot read") as refusal:
            hk.read_events(path)
        assert ("is whole" in str(refusal.value)) == cut_short


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", gzip.compress(CLEAN, mtime=0)), ("a.parquet", CLEAN), ("a.json", CLEAN)],
    ids=["gzip", "parquet", "json"],
)
def test_a_wrong_suffix_is_not_blamed_on_encoding_or_length(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(hk.InputError) as refusal:
        hk.read_events(tmp_path / name)
    assert "UTF-8" not in str(refusal.value) and "whole" not in str(refusal.value)


@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_arrow_with_string_views(tmp_path, writer):
    table = pa.table({"time": TABLE["time"], "type": pa.array(TABLE["type"], pa.string_view())})
    with writer(tmp_path / "events.arrow", table.schema) as file:
        file.write(table)
    for source in (tmp_path / "events.arrow", table, table.to_reader()):
        assert rows(hk.read_events(source, type="type")) == TABLE
    assert rows(hk.Events(table["time"], table["type"])) == TABLE


def test_rows_are_named_by_their_file(tmp_path):
    (tmp_path / "cell2.txt").write_text("1\n3.5\n")
    (tmp_path / "cell3.txt").write_text("")
    np.save(tmp_path / "cell2.npy", np.array([1, 3.5]))
    np.save(tmp_path / "cell10.npy", np.array([[2]]))
    events = hk.read_events(tmp_path / "cell*.txt", type="file")
    assert (events.labels, events.counts.tolist()) == (("cell2", "cell3"), [2, 0])
    events = hk.read_events([tmp_path / "cell2.npy", tmp_path / "cell10.npy"], sequence="file")
    assert (events.sequence_labels, events.times.tolist()) == (("cell2", "cell10"), [1, 3.5, 2])
    (tmp_path / "cell3.txt").write_text("1\n2\nx\n4\n")
    with pytest.raises(hk.InputError, match=r"Row 3 of .*cell3\.txt"):
        hk.read_events(tmp_path / "cell*.txt")


def test_columns_of_several_files_go_by_name(tmp_path):
    (tmp_path / "a.csv").write_text("time,type\n1.5,a\n")
    (tmp_path / "b.csv").write_text("Type;Time\nb;2.25\na;4\n")
    assert rows(hk.read_events(tmp_path, type="type")) == TABLE
    (tmp_path / "c.csv").write_text("time\n5\n")
    with pytest.raises(hk.InputError, match=r"c\.csv has no column 'type'"):
        hk.read_events(tmp_path, type="type")


def test_a_spike_sorters_arrays(tmp_path):
    samples, units = np.array([[45_000], [67_500], [120_000]], np.uint64), np.array([7, 9, 7])
    np.save(tmp_path / "spike_times.npy", samples)
    np.save(tmp_path / "spike_clusters.npy", units)
    np.save(tmp_path / "templates.npy", np.zeros((2, 3, 4)))
    np.savez(tmp_path / "all.npz", spike_times=samples, spike_clusters=units, other=np.zeros(9))
    found = [
        hk.read_events(source, "spike_times", "spike_clusters", sample_rate=30_000)
        for source in (tmp_path, tmp_path / "all.npz")
    ]
    for events in (*found, hk.Events(samples, units[:, None], sample_rate=30_000)):
        assert (rows(events), events.unit) == (TABLE | {"type": [7, 9, 7]}, "s")


def test_records_and_lists(tmp_path, inputs):
    tweets = hk.read_events(inputs / "nested.jsonl", "created_at", mark="user.followers_count")
    records = map(json.loads, (inputs / "nested.jsonl").read_text().splitlines())
    assert sorted(tweets.marks) == sorted(record["user"]["followers_count"] for record in records)
    names = {"time": "time_since_start", "type": "type_event", "sequence": "seq_idx"}
    lists = hk.read_events(inputs / "list_per_sequence.json", **names)
    assert (len(lists), lists.n_sequences) == (40, 4)
    runs = pl.DataFrame({"time": [[1.0, 2.0], [], [3.0]], "type": [["a", "b"], [], ["a"]]})
    assert np.diff(hk.read_events(runs, "time", "type", start=0, end=4).bounds).tolist() == [
        2,
        0,
        1,
    ]
    with pytest.raises(hk.InputError, match=r"Row 1.*differ in length"):
        hk.read_events(runs.with_columns(pl.col("type").list.head(1)), "time", "type")


def test_a_field_that_first_comes_late_is_read(tmp_path):
    lines = [{"time": k, "user": {"id": 1}} for k in range(3000)]
    lines.append({"time": 3000.5, "user": {"id": 2, "paid": True}})
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert hk.read_events(tmp_path / "a.jsonl", "time", count=False).times[-1] == 3000.5
    assert len(hk.read_events(tmp_path / "a.jsonl", "time", where='"user.paid"')) == 1


@pytest.mark.parametrize("read", [hk.read_events, hk.scan_events])
def test_hive_folders(tmp_path, read):
    for day in ("2024-01-01", "2024-01-02"):
        write(tmp_path / f"date={day}/venue=a%20b/part-0", time=[dt.time(9), dt.time(10, 30)])
    write(tmp_path / "_temporary/0/part-0.parquet", time=[dt.time(11)])
    events = read(tmp_path, ["date", "time"], "venue", unit="h")
    assert (len(events), events.labels, events.end) == (4, ("a b",), 25.5)
    assert len(read(tmp_path, "time", where="date = '2024-01-02'")) == 2
    with pytest.raises(hk.InputError, match="dates"):
        read(tmp_path, "time")


def test_seconds_since_midnight_in_folders_of_dates(tmp_path):
    for day in ("2024-01-01", "2024-01-02"):
        write(tmp_path / f"date={day}/0.parquet", time=[3600.0, 9000.0])
    with pytest.raises(hk.InputError, match="'date,time'"):
        hk.read_events(tmp_path)
    events = hk.read_events(tmp_path, "date,time", time_unit="s", unit="h")
    assert events.times.tolist() == [0, 1.5, 24, 25.5]


@pytest.mark.parametrize("read", [hk.read_events, hk.scan_events])
def test_linked_folders_are_read_and_logged_tables_refused(tmp_path, read):
    write(tmp_path / "all/a.parquet", time=[1.0])
    write(tmp_path / "elsewhere/0.parquet", time=[2.0, 4.0])
    (tmp_path / "all/b").symlink_to(tmp_path / "elsewhere")
    assert len(read(tmp_path / "all")) == 3
    (tmp_path / "all/_delta_log").mkdir()
    with pytest.raises(hk.InputError, match="Delta table"):
        read(tmp_path / "all")


@pytest.mark.parametrize("read", [hk.read_events, hk.scan_events])
@pytest.mark.parametrize("later", [[1.8e9], [dt.datetime(2024, 1, 2, tzinfo=dt.UTC)]])
def test_files_whose_times_differ_in_kind_are_refused(tmp_path, read, later):
    write(tmp_path / "a.parquet", time=[dt.datetime(2024, 1, 1)])
    write(tmp_path / "b.parquet", time=later)
    with pytest.raises(hk.InputError, match="in one way"):
        read(tmp_path)


@pytest.mark.parametrize("read", [hk.read_events, hk.scan_events])
def test_sparks_times_are_utc_and_offsets_are_kept(tmp_path, read):
    table = pa.table({"time": [dt.datetime(2024, 1, 1, 12), dt.datetime(2024, 1, 2)]})
    pq.write_table(
        table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert (
        read(tmp_path / "a.parquet", zone="Asia/Tokyo").clock.show(0) == "2024-01-01 21:00:00+09:00"
    )
    path = write(tmp_path / "b.parquet", time=table["time"].cast(pa.timestamp("us", "+05:30")))
    assert read(path).clock.show(0) == "2024-01-01 17:30:00+05:30"


def test_a_zoned_arrow_array_keeps_its_instants():
    times = pa.array([dt.datetime(2024, 1, 1, 12, tzinfo=dt.UTC)])
    assert shown(hk.Events(times, zone="Asia/Tokyo")) == ["2024-01-01 21:00:00+09:00"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_an_offset_survives_writing(tmp_path, suffix):
    events = hk.Events([dt.datetime(2024, 1, 1, hour, tzinfo=INDIA) for hour in (1, 5)])
    hk.write_events(events, tmp_path / f"a.{suffix}")
    assert shown(hk.read_events(tmp_path / f"a.{suffix}", "time")) == shown(events)


def test_conditions_see_no_nan_and_no_overflow(tmp_path):
    big = np.full(3, 70_000, np.int32)
    columns = {"time": [1.0, 2, 4], "mag": np.array([3, np.nan, 2]), "q": big, "p": big}
    for source in (pd.DataFrame(columns), write(tmp_path / "a.parquet", **columns)):
        assert hk.read_events(source, where="mag >= 2.5").times.tolist() == [1]
        assert len(hk.read_events(source, where="q * p > 4000000000")) == 3


@pytest.mark.parametrize("zone", ["Asia/Kolkata", tzoffset(None, 19_800), INDIA])
def test_a_pandas_frame_keeps_its_zone(zone):
    times = pd.to_datetime(["2024-01-01 10:00", "2024-01-02 10:00"]).tz_localize(zone)
    events = hk.read_events(pd.DataFrame({"time": times}), gaps=[("16:00", "09:30")], unit="h")
    assert shown(events)[0] == "2024-01-01 10:00:00+05:30"
    assert [6, 23.5] in events.gaps.tolist()


def test_pandas_old_dates_long_ids_and_indexes():
    old = pd.DataFrame({"time": np.array(["1600-01-01", "1700-05-01"], "datetime64[s]")})
    assert shown(hk.read_events(old)) == ["1600-01-01 00:00:00", "1700-05-01 00:00:00"]
    ids = pd.DataFrame({"time": [1, 2, 4], "id": pd.array([2**60, 2**60 + 1, None], "Int64")})
    assert hk.read_events(ids, type="id", where="id is not null").labels == (2**60, 2**60 + 1)
    days = pd.to_datetime(["2024-01-01", "2024-01-03"])
    prices = pd.DataFrame({"price": [9.5, 9.75]}, pd.MultiIndex.from_arrays([["a", "b"], days]))
    assert shown(hk.read_events(prices)) == ["2024-01-01 00:00:00", "2024-01-03 00:00:00"]


def test_quotes_behind_backslashes(tmp_path):
    text = 'time,type\n1,"5\\" disk"\n2,"b"\n4,"7\\" disk"\n8,"b"\n'
    (tmp_path / "a.csv").write_text(text)
    events = hk.read_events(tmp_path / "a.csv", type="type")
    assert rows(events)["type"] == ['5" disk', "b", '7" disk', "b"]


def test_workbooks(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"date_1904": True}) as book:
        hidden, clock, mixed = map(book.add_worksheet, ("old", "clock", "mixed"))
        hidden.write_column(0, 0, ["time", 1, 2])
        clock.activate()
        hidden.hide()
        clock.write_row(0, 0, ["date", "time"])
        for row in (1, 2):
            clock.write(
                row, 0, dt.date(2024, 1, row), book.add_format({"num_format": "yyyy-mm-dd"})
            )
            clock.write(row, 1, dt.time(9, row), book.add_format({"num_format": "hh:mm"}))
        mixed.write_column(0, 0, ["time", 1.23456789012345e-7, "2.5", 3])
    path = tmp_path / "a.xlsx"
    assert shown(hk.read_events(path, "date,time")) == [
        "2024-01-01 09:01:00",
        "2024-01-02 09:02:00",
    ]
    with pytest.raises(hk.InputError, match="several dates"):
        hk.read_events(path, "time")
    assert hk.read_events(path, sheet="mixed").times.tolist() == [1.23456789012345e-7, 2.5, 3]


@pytest.mark.parametrize("change", [bytes, lambda text: text.replace(b",", b" ")])
def test_a_large_file_reads_as_a_small_one(tmp_path, monkeypatch, change):
    monkeypatch.setattr("hawkeskit.reading.content._CHUNK", 20)
    path = tmp_path / "events [1].csv"
    path.write_bytes(change(b"Orders\n\n" + CLEAN.replace(b"b", b'"b"')))
    assert rows(hk.read_events(path, type="type")) == TABLE


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"time\nNaN\n1.5\n", "Row 2: the time is nan"),
        ("a.csv", b"time\n1\n2\x00\n", "Row 3 .* NUL"),
        ("a.jsonl", b'{"time": 1}\n{"time": NaN}\n', "line 2: JSON has no NaN"),
        ("a.json", b'[{"time": 1},\n{"time" 2}]', "line 2: Expecting ':'"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(hk.InputError, match=message):
        hk.read_events(tmp_path / name)
