"""Streamed, distributed and live results equal the ones in memory."""

import json
import os
import pickle
import signal
import subprocess
import sys
import tracemalloc
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from samples import KERNELS, about, random_model, rich_model

import hawkeskit as hk
from hawkeskit.cli import main
from hawkeskit.sources import cluster, parquet, scan

LINEAR = {
    "dense": {},
    "low rank": {"rank": 2},
    "scales": {"kernel": "scales"},
    "all of those": {"kernel": "scales", "rank": 2, "baseline": "sum"},
    "pairs": {"kernel": "pair", "baseline": "trend"},
    "power law": {"kernel": "heavy"},
    "free form": {"kernel": "free", "baseline": "trial"},
}
MODELS = LINEAR | {
    "marks": {"marks": "exp"},
    "low-rank marks": {"marks": "power", "rank": 2},
    "link": {"link": "softplus", "baseline": "trial"},
}


def tied_frame(count=3000, seed=0):
    """Rounded times, with one instant that fills several parts."""
    drawn = about(count, random_model(3), seed)
    times = np.round(drawn.times, 1)
    times[count // 3 : count // 2] = times[count // 3]
    marks = np.random.default_rng(seed).uniform(0.1, 2, times.size)
    return pd.DataFrame(
        {"time": times, "type": np.array(["a", "b", "c"])[drawn.types], "mark": marks}
    )


def write_parts(frame, folder, cuts):
    for k, rows in enumerate(np.split(np.arange(len(frame)), cuts)):
        frame.iloc[rows].to_parquet(folder / f"part-{k}.parquet", index=False)
    return folder


def labelled(**parts):
    model = rich_model(3, **parts, end=500)
    return hk.Hawkes(**model.arguments() | {"labels": ["c", "a", "b"]})


def assert_same_answers(model, stored, events):
    assert (len(stored), stored.counts.tolist()) == (len(events), events.counts.tolist())
    assert model.log_likelihood(stored) == approx(model.log_likelihood(events), rel=1e-9)
    ask = {"start": 80.0, "paths": 5, "seed": 1, "sequence": events.sequence_labels[-2:][0]}
    ahead, expected = (model.forecast(own, 2.0, **ask) for own in (stored, events))
    assert ahead.no_event == approx(expected.no_event) and ahead.mean == approx(expected.mean)
    streamed, whole = model.check(stored), model.check(events)
    for i, bins in enumerate(streamed.binned):
        uniform = -np.expm1(-whole.residuals[whole.types == i])
        expected = np.histogram(uniform, bins.size, (0, 1))[0]
        assert abs(bins - expected).sum() <= 4
    assert streamed.tables[0]["expected"] == approx(whole.tables[0]["expected"], rel=1e-9)


@settings(max_examples=60)
@given(
    st.sampled_from(list(MODELS.values())),
    st.lists(st.integers(0, 600), max_size=12).map(sorted),
    st.sampled_from([{}, {"start": -5, "end": 400}, {"start": 60.05, "gaps": [(70, 90.3)]}]),
    st.sampled_from([7, 1000]),
    st.booleans(),
)
def test_any_cut_into_files_gives_the_same_answers(
    tmp_path_factory, parts, cuts, window, rows, runs
):
    frame, window = tied_frame(600), window | {"mark": "mark"}
    if runs:
        frame["run"] = np.random.default_rng(0).choice(3, len(frame), p=[0.1, 0.8, 0.1])
        frame, window = frame.sort_values(["run", "time"]), window | {"sequence": "run"}
        window |= {"end": dict.fromkeys(range(4), 400)} if "end" in window else {}
    folder = write_parts(frame, tmp_path_factory.mktemp("parts"), cuts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parquet, "BATCH_ROWS", rows * 10)
        stored = hk.scan_events(folder, type="type", **window)
        assert_same_answers(labelled(**parts), stored, hk.read_events(frame, type="type", **window))


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(scan, "SAMPLE_SIZE", 6000)
    monkeypatch.setattr(parquet, "BATCH_ROWS", 9000)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": hk.Exponential(scales=2), "baseline": hk.Steps(3)},
        {"kernel": hk.PowerLaw()},
        {"rank": 1},
        {"link": "relu"},
    ],
    ids=["dense", "scales", "power law", "low rank", "link"],
)
def test_a_streamed_fit_reaches_the_optimum(options, small_sample, tmp_path):
    model = hk.Hawkes(
        [0.5, 0.2], [[[0.2, 0.1], [0, 0.2]], [[0.1, 0], [0.4, 0.2]]], hk.Exponential([0.01, 5])
    )
    events = model.simulate(40_000, seed=1)
    hk.write_events(events, path := tmp_path / "events.parquet")
    streamed = hk.fit(hk.scan_events(path, type="type", start=0, end=40_000), **options)
    whole = hk.fit(events, **options)
    assert streamed.log_likelihood == approx(
        whole.log_likelihood, abs=1 if "rank" in options else 0.01
    )
    assert streamed.log_likelihood == approx(streamed.model.log_likelihood(events), rel=1e-9)
    assert len(pickle.dumps(streamed)) < len(pickle.dumps(whole)) / 4
    assert streamed.check().passed == whole.check().passed
    if "rank" not in options:
        assert streamed.standard_errors.branching == approx(
            whole.standard_errors.branching, rel=0.01
        )
        assert streamed.summary().facts["window"] == whole.summary().facts["window"]


def test_ties_are_spread_as_in_memory(small_sample, tmp_path):
    drawn = about(40_000, random_model(2))
    frame = pd.DataFrame({"time": np.floor(drawn.times * 20) / 20, "type": drawn.types})
    frame.to_parquet(path := tmp_path / "events.parquet")
    streamed, whole = (hk.fit(read(path, type="type")) for read in (hk.scan_events, hk.read_events))
    assert (streamed.ties, streamed.events.end) == (whole.ties, whole.events.end)
    assert streamed.ties.action == "spread"
    assert streamed.log_likelihood == approx(whole.log_likelihood, abs=0.01)


def test_redrawn_ties_recover_the_direction(small_sample, tmp_path):
    drawn = hk.Hawkes([0.1, 0.02], [[0, 0], [0.8, 0]], hk.Exponential(3)).simulate(1e5, seed=1)
    drawn.to_frame().assign(time=np.floor(drawn.times)).to_parquet(path := tmp_path / "a.parquet")
    streamed, whole = (hk.fit(read(path, type="type")) for read in (hk.scan_events, hk.read_events))
    assert streamed.ties == whole.ties and "redrawn" in whole.ties.reason
    assert streamed.model.branching == approx(whole.model.branching, abs=0.03)
    assert streamed.model.branching[0, 1] < 0.03


@pytest.mark.parametrize("where", ["files", "cluster"])
@pytest.mark.parametrize(
    "options",
    [{"marks": "power"}, {"link": "softplus", "baseline": hk.Periodic("trial", 3)}, {"etas": True}],
    ids=["marks", "link", "ETAS"],
)
def test_trials_with_marks_and_ties_give_the_fit_in_memory(
    options, where, small_sample, tmp_path, client
):
    sizes = hk.Marks("exp", 0.8, hk.GutenbergRichter(1.0, 1.0, 4.0, 0.1))
    model = hk.Hawkes([0.5, 0.2], [[0.3, 0.1], [0.3, 0.2]], hk.Exponential(2), marks=sizes)
    frame = model.simulate(500, paths=25, seed=1).to_frame()
    frame["time"] = np.floor(frame["time"] * 20) / 20
    frame = frame.sort_values(["sequence", "time"], ascending=[False, True])
    write_parts(frame, tmp_path, [4000, 11_000])
    roles = {"type": "type", "sequence": "sequence", "mark": "mark", "start": 0, "end": 500}
    stored = hk.scan_events(tmp_path, **roles, client=client if where == "cluster" else None)
    fit = (
        partial(hk.fit_etas, kernel=hk.PowerLaw(exponent=3))
        if "etas" in options
        else partial(hk.fit, **options)
    )
    streamed, whole = fit(stored), fit(hk.read_events(tmp_path, **roles))
    assert streamed.ties == whole.ties and whole.ties.action == "spread"
    assert streamed.log_likelihood == approx(whole.log_likelihood, abs=0.01)
    assert streamed.model.branching == approx(whole.model.branching, abs=1e-3)
    assert streamed.links()["upper"] == approx(whole.links()["upper"], abs=1e-3)
    if "etas" in options:
        assert vars(streamed.gutenberg_richter) == approx(vars(whole.gutenberg_richter))


def test_memory_does_not_grow_with_the_events(small_sample, tmp_path):
    peaks = []
    for count in (100_000, 100_000, 1_000_000):
        hk.write_events(about(count, random_model(2)), path := tmp_path / "events.parquet")
        tracemalloc.start()
        hk.fit(hk.scan_events(path, type="type")).check()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_dates_conditions_and_labels_are_read_as_in_memory(tmp_path):
    frame = tied_frame().assign(side=lambda f: np.arange(len(f)) % 2)
    frame["time"] = pd.Timestamp("2024-03-30", tz="Europe/Paris") + pd.to_timedelta(
        frame["time"], "min"
    )
    frame["type"] = frame["type"].astype("category")
    write_parts(frame, tmp_path, [5, 1200])
    options = {
        "type": "type,side",
        "where": "type != 'b'",
        "unit": "h",
        "gaps": [("22:00", "03:00")],
    }
    stored = hk.scan_events(tmp_path / "part-*.parquet", **options)
    events = hk.read_events(tmp_path, **options)
    assert (stored.labels, stored.clock, stored.duration) == (
        events.labels,
        events.clock,
        events.duration,
    )
    model = hk.fit(events, baseline=hk.Periodic("1d", 4), ties="keep").model
    assert_same_answers(model, stored, events)


def test_files_that_cannot_be_streamed_are_named(tmp_path):
    frame = tied_frame()
    for parts, message in (
        ((frame[:900], frame[800:]), r"part-0.parquet and .*part-1.parquet overlap"),
        ((frame[2000:], frame[:900]), r"part-0.parquet and .*part-1.parquet are out of order"),
        ((frame[:900], frame[900:][::-1]), r"Row \d+ of .*part-1.parquet: time .* comes after"),
        (
            (frame[:900], frame[900:].assign(type=None)),
            r"Row 1 of .*part-1.parquet: the type is empty",
        ),
        ((frame[:900], frame[900:][["time"]]), r"part-1.parquet has no column 'type'"),
    ):
        for k, part in enumerate(parts):
            part.to_parquet(tmp_path / f"part-{k}.parquet", index=False)
        with pytest.raises(hk.InputError, match=message):
            hk.scan_events(tmp_path, type="type")
    stored = hk.scan_events(write_parts(frame, tmp_path, [900]), type="type")
    with pytest.raises(hk.InputError, match="needs the events in memory"):
        labelled().attribute(stored)
    with pytest.raises(hk.InputError, match="needs a mark for each event"):
        hk.fit(stored, marks="exp", ties="keep")
    with pytest.raises(hk.InputError, match=r"sequence '.' are not together"):
        hk.scan_events(tmp_path, sequence="type")
    (tmp_path / "part-1.parquet").write_bytes(b"PAR1")
    with pytest.raises(hk.InputError, match=r"part-1\.parquet has changed"):
        labelled().log_likelihood(stored)
    with pytest.raises(hk.InputError, match=r"Cannot read .*part-1\.parquet"):
        hk.scan_events(tmp_path, type="type")


@pytest.fixture(scope="module")
def client():
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as connected:
        yield connected


@pytest.mark.parametrize("name", ["dense", "all of those", "power law", "link"])
def test_partitions_give_the_same_answers(name, client):
    frame = tied_frame()
    parts = dd.from_pandas(frame, npartitions=19)
    parts = parts[(parts["time"] < 100) | (parts["time"] > 200)]  # which empties some
    events = hk.read_events(
        frame[(frame["time"] < 100) | (frame["time"] > 200)], type="type", start=5
    )
    assert_same_answers(
        labelled(**MODELS[name]), hk.scan_events(parts, type="type", start=5), events
    )


def test_dask_frames_with_a_time_index_or_numbered_columns(client):
    frame = about(2000, random_model(2)).to_frame()
    expected = hk.fit(hk.read_events(frame, type="type")).log_likelihood
    dated = frame[["type"]].set_index(pd.to_datetime(frame["time"].to_numpy(), unit="s"))
    numbered = frame[["time", "type"]].set_axis([0, 1], axis=1)
    for table, columns in ((dated, (None, "type")), (numbered, (0, 1))):
        stored = hk.scan_events(dd.from_pandas(table, npartitions=3), *columns)
        assert hk.fit(stored).log_likelihood == approx(expected, abs=0.01)


def test_the_command_line_streams_and_uses_a_cluster(client, tmp_path, capsys):
    write_parts(about(20_000, random_model(2)).to_frame(), tmp_path, [3000, 9000])
    values = []
    for more in ([], ["--stream"]):
        assert main(["fit", str(tmp_path), "--type", "type", "--json", *more]) == 0
        values.append(json.loads(capsys.readouterr().out)["log_likelihood"])
        assert main(["check", str(tmp_path), "--type", "type", *more]) == 0
        assert "passed" in capsys.readouterr().out
    # In a process of its own, which has no default client.
    command = [sys.executable, "-m", "hawkeskit", "fit", tmp_path, "--type", "type", "--json"]
    printed = subprocess.check_output([*command, "--scheduler", client.scheduler.address])
    assert values == approx([json.loads(printed)["log_likelihood"]] * 2, abs=0.01)


def test_killing_a_worker_in_mid_fit_changes_nothing(client, small_sample, monkeypatch):
    events = about(100_000, random_model(3))
    stored = hk.scan_events(dd.from_pandas(events.to_frame(), npartitions=8), type="type")
    calm = hk.fit(stored)
    assert calm.log_likelihood == approx(
        hk.fit(hk.read_events(events.to_frame(), type="type")).log_likelihood, abs=0.01
    )
    holder = max(client.has_what().items(), key=lambda held: len(held[1]))[0]
    victims, each = [client.run(os.getpid)[holder]], cluster.ClusterParts._each

    def kill_once_it_has_work(*arguments):
        futures = each(*arguments)
        if victims:
            os.kill(victims.pop(), signal.SIGKILL)
        return futures

    monkeypatch.setattr(cluster.ClusterParts, "_each", kill_once_it_has_work)
    shaken = hk.fit(stored)
    assert not victims
    assert shaken.model.to_dict() == calm.model.to_dict()


@pytest.mark.parametrize("through", ["files", "frame"])
def test_a_clusters_fit_travels_and_refuses_a_changed_file(client, tmp_path, through):
    frame = about(3000, random_model(2)).to_frame()
    write_parts(frame, tmp_path, [1000])
    source = tmp_path if through == "files" else dd.read_parquet(tmp_path)
    fit = hk.fit(hk.scan_events(source, type="type", client=client))
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.links()["lower"] == approx(fit.links()["lower"])
    frame["type"] = frame["type"].to_numpy()[::-1]
    write_parts(frame, tmp_path, [1000])
    # As Dask would make a piece that was lost.
    with pytest.raises(hk.InputError, match="has changed since it was scanned"):
        copy.model.log_likelihood(copy.events)


@settings(max_examples=40)
@given(
    st.one_of(
        st.sampled_from(list(LINEAR.values())), st.builds(dict, kernel=st.sampled_from(KERNELS))
    ),
    st.sampled_from([None, "exp"]),
    st.integers(1, 150),
)
def test_a_tracker_equals_the_model(tmp_path_factory, parts, marks, cut):
    model, frame = labelled(**parts, marks=marks), tied_frame(200)
    columns = frame["time"].to_numpy(), frame["type"].to_numpy(), np.linspace(0.2, 2, len(frame))
    end = columns[0][-1] + 1
    close = {"rel": 3e-7 if isinstance(model.kernel, hk.PowerLaw) else 1e-9}
    events = hk.Events(*columns[:2], marks=columns[2], start=-1, end=end)
    tracker, path = hk.Tracker(model, start=-1), tmp_path_factory.mktemp("live") / "state.json"
    surprises = [
        tracker.add(*row) for row in zip(*(column[:cut] for column in columns), strict=True)
    ]
    tracker.save(path)
    tracker = hk.Tracker.load(path)
    surprises += tracker.extend(*(column[cut:][::-1] for column in columns)).tolist()
    assert -sum(surprises) == approx(tracker.log_likelihood)
    assert tracker.intensity(end) == approx(model.intensity(events, end)[0], **close)
    tracker.advance(end)
    assert tracker.log_likelihood == approx(model.log_likelihood(events), **close)
    for live in (tracker, pickle.loads(pickle.dumps(hk.Tracker(model, events)))):
        ours = live.forecast(0.2, seed=1, paths=400)
        theirs = model.forecast(events, 0.2, seed=1, paths=400)
        assert ours.no_event == approx(theirs.no_event, **close)
        assert ours.mean.sum() == approx(theirs.mean.sum(), rel=0.2, abs=0.2)


def test_a_format_1_tracker_keeps_opening(tmp_path, model_b):
    (tmp_path / "t.json").write_text(
        '{"format": 1, "tracks": {"format": 1, "labels": [0], "unit": null, "origin": null, '
        '"zone": null, "baseline": [0.5], "branching": [[0.5]], "kernel": {"type": "exponential", '
        '"decay": 2.0}, "link": {"type": "linear"}}, "clock": [null, null, null], "sequence": 0, '
        '"numbers": ["1.5", "0.0", "-1.9009099266021185"], "count": 2, '
        '"memory": {"state": [[[0.36787944117144233]], [[1.0]]]}}'
    )
    tracker = hk.Tracker.load(tmp_path / "t.json")
    tracker.add(2.0)
    assert tracker.count == 3
    assert tracker.log_likelihood == approx(model_b.log_likelihood(hk.Events([1, 1.5, 2], start=0)))


def test_a_late_or_bad_event_leaves_the_tracker_as_it_was(model_b):
    tracker = hk.Tracker(model_b)
    assert tracker.add(1000) == approx(-np.log(0.5))
    assert tracker.add(1100) == approx(50.5 - np.log(0.5))
    before = pickle.dumps(tracker)
    for refused in (
        lambda: tracker.add(1050),
        lambda: tracker.add(np.nan),
        lambda: tracker.add(1200, "other"),
        lambda: tracker.extend([1200, 1050]),
        lambda: tracker.extend([1200, 1300], [0]),
        lambda: tracker.advance(1050),
    ):
        with pytest.raises(hk.InputError):
            refused()
    assert pickle.dumps(tracker) == before
    assert (tracker.now, tracker.intensity()[0]) == approx((1100, 1.5))


def test_a_tracker_takes_dates():
    events = hk.Events(["2024-03-02 10:00", "2024-03-02 10:30"], unit="h")
    tracker = hk.Tracker(hk.Hawkes(0.5, 0.5, hk.Exponential(2.0), unit="h"), events)
    tracker.add("2024-03-02 11:00")
    assert tracker.now == np.datetime64("2024-03-02T11:00")
    assert tracker.intensity("2024-03-02 12:00")[0] == approx(0.5 + np.exp([-2, -3, -4]).sum())


def test_what_needs_the_events_in_memory_says_so(tmp_path):
    dates = pd.Series(pd.date_range("2024-01-01", periods=40, freq="61001ms", tz="UTC"))
    dates[:20].dt.as_unit("ms").to_frame("time").to_parquet(tmp_path / "1.parquet")
    later = (dates[20:].dt.as_unit("ns") + pd.Timedelta(7, "ns")).dt.tz_convert("Asia/Tokyo")
    later.to_frame("time").reset_index(drop=True).to_parquet(tmp_path / "2.parquet")
    stored = hk.scan_events(tmp_path)
    assert hk.read_events(tmp_path).end == stored.end == approx(39 * 61.001 + 7e-9, abs=1e-11)
    for work in (lambda: stored.split(0.5), lambda: hk.make_report(hk.fit(stored))):
        with pytest.raises(hk.InputError, match="in memory"):
            work()
