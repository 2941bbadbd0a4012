"""A damaged file gives a clear error, or something that works."""

import json
import os
from contextlib import suppress
from datetime import datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import BASELINES, KERNELS, rich_model

import hawkeskit as hk

many = settings(max_examples=int(os.environ.get("HAWKESKIT_EXAMPLES", 200)))
junk = st.recursive(
    st.sampled_from([None, True, 0, -1, 2, 10**9, 10**400, 1e308, 1e-320, "", "1d", "nan"])
    | st.floats()
    | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=4,
)
models = st.one_of(
    st.builds(
        rich_model,
        st.just(2),
        st.sampled_from(KERNELS),
        st.sampled_from(BASELINES),
        st.sampled_from([None, "exp"]),
    ),
    st.builds(rich_model, st.just(2), st.sampled_from(KERNELS[:2]), rank=st.just(1)),
)


def places(value):
    keys = sorted(value) if isinstance(value, dict) else range(min(len(value), 2))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def damage(path, data):
    saved = json.loads(path.read_text())
    found = list(places(saved))
    holder, key = found[data.draw(st.integers(0, 9999)) % len(found)]
    if data.draw(st.integers(0, 5)) == 5:
        del holder[key]
    else:
        holder[key] = data.draw(junk)
    path.write_text(json.dumps(saved))


def loaded(load, path):
    try:
        return load(path)
    except hk.InputError as error:
        assert path.name in str(error) and "\n" not in str(error)
        return None


@many
@given(models | st.builds(rich_model, st.just(2), link=st.just("softplus")), st.data())
def test_a_model_file(tmp_path, model, data):
    model.save(path := tmp_path / "m.json")
    damage(path, data)
    if model := loaded(hk.load, path):
        events = hk.Events([1, 2, 3], [0, 1, 0], start=0, end=4, marks=[1, 2, 1])
        with suppress(hk.InputError), np.errstate(all="ignore"):
            assert model.intensity(events).shape == (3, 2)
            assert isinstance(model.log_likelihood(events), float)


@many
@given(models, st.data())
def test_a_tracker_file(tmp_path, model, data):
    tracker = hk.Tracker(model, start=0)
    tracker.extend([1, 2], [0, 1], [1, 1])
    tracker.save(path := tmp_path / "t.json")
    damage(path, data)
    if tracker := loaded(hk.Tracker.load, path):
        with suppress(hk.InputError), np.errstate(all="ignore"):
            assert isinstance(tracker.add(3, 0, 1.0), float)


@pytest.mark.parametrize("load", [hk.load, hk.Tracker.load])
@pytest.mark.parametrize("text", ["", '{"format": 1, "labels": [0', "[" * 100_000, "\xff\0"])
def test_what_is_not_json(tmp_path, load, text):
    (tmp_path / "m.json").write_text(text, encoding="latin-1")
    assert loaded(load, tmp_path / "m.json") is None


@many
@given(
    st.sampled_from(["e.csv.gz", "e.jsonl", "e.parquet", "e.arrow", "e.xlsx"]),
    st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 255)), max_size=3),
    st.none() | st.integers(0, 9999),
)
def test_a_file_of_events(tmp_path, name, edits, cut):
    path, events = tmp_path / name, hk.Events([1.5, 2.25, 4.0], ["a", "b", "a"])
    if name == "e.xlsx":
        with xlsxwriter.Workbook(path) as book:
            book.set_properties({"created": datetime(2024, 1, 1)})
            pl.DataFrame(events.to_frame()).write_excel(book)
    elif name == "e.arrow":
        pl.DataFrame(events.to_frame()).write_ipc(path)
    else:
        hk.write_events(events, path)
    content = bytearray(path.read_bytes())
    for at, byte in edits:
        content[at % len(content)] = byte
    path.write_bytes(content if cut is None else content[: cut % len(content)])
    for read in (hk.read_events, hk.scan_events)[: 1 + (name == "e.parquet")]:
        try:
            found = read(path, "time", "type")
        except hk.InputError as error:
            assert (edits or cut is not None) and "\n" not in str(error)
        else:
            assert np.isfinite(found.end)
