"""The page, driven in headless Chromium."""

import shutil

import numpy as np
import pytest
from conftest import skip_unless_ci
from playwright.sync_api import sync_playwright
from pytest import approx
from samples import random_model
from test_simulation import assert_follows

import hawkeskit as hk
from hawkeskit.cli import main


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        skip_unless_ci("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens an explorer, and afterwards holds that it raised nothing and fetched nothing."""
    context, problems = browser.new_context(), []
    context.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))
    context.on("weberror", lambda error: problems.append(error.error))
    context.on("console", lambda note: note.type == "error" and problems.append(note.text))

    def visit(model=None, state="", framed=False):
        explorer, page = hk.explore(model), context.new_page()
        text = "<!doctype html>" + explorer._repr_html_() if framed else explorer.html
        (tmp_path / "page.html").write_text(text, encoding="utf-8")
        page.goto(f"{(tmp_path / 'page.html').as_uri()}#{state}")
        return page

    yield visit
    context.close()
    assert not problems


def traces(page, name):
    return page.evaluate("name => plot.data.filter(trace => trace.name === name)", name)


def dots(page):
    return [trace["x"] for trace in traces(page, "events")]


def from_python(page):
    names = {}
    exec(page.inner_text("#python"), names)
    return names["model"], names["events"]


def assert_same_as_python(page):
    model, events = from_python(page)
    for i, times in enumerate(dots(page)):
        assert times == approx(events.times[events.types == i].tolist(), rel=1e-12)
    return model, events


def test_it_starts_as_two_poisson_processes(visit):
    page = visit()
    model, events = assert_same_as_python(page)
    assert not model.jump.any() and len(events) > 30
    assert [trace["line"]["color"] for trace in traces(page, "intensity")] == ["#14307f", "#ef7d00"]
    assert [trace["line"]["dash"] for trace in traces(page, "baseline")] == ["dash"] * 2


def test_every_slider_works_by_keyboard_and_only_adds_events(visit):
    page = visit()
    for slider in [
        "baseline-0",
        "baseline-1",
        "jump-0-0",
        "jump-0-1",
        "jump-1-0",
        "jump-1-1",
        "end",
    ]:
        before = set(np.concatenate(dots(page)))
        for _ in range(12):
            page.press(f"#{slider}", "ArrowRight")
        assert before < set(np.concatenate(dots(page)))
    page.press("#decay", "ArrowLeft")
    page.fill("#jump-1-0", "1.2")
    model, events = assert_same_as_python(page)
    assert model.jump == approx(np.array([[0.48, 0.48], [1.2, 0.48]])) and model.kernel.decay < 2
    assert float(page.inner_text("#radius")) == approx(model.spectral_radius, rel=5e-3)
    shown = page.locator("#rates td:last-child").all_inner_texts()
    assert list(map(float, shown)) == approx(model.stationary_rates, rel=5e-3)
    line = traces(page, "intensity")[1]
    at = line["x"].index(dots(page)[0][3])
    assert line["x"][at + 1] == line["x"][at] and line["y"][at + 1] - line["y"][at] == approx(1.2)
    assert line["y"][at] == approx(model.intensity(events, line["x"][at] - 1e-11)[0, 1])


def test_negative_jumps_and_every_link(visit):
    page = visit()
    page.fill("#jump-0-0", "-2")
    page.fill("#jump-1-0", "1")
    assert page.input_value("#link") == "relu" and page.is_hidden("#scale")
    for link in ["relu", "softplus", "exp", "sigmoid"]:
        page.select_option("#link", link)
        if link != "relu":
            page.press("#scale", "ArrowRight")
        model, _ = assert_same_as_python(page)
        assert model.link.name == link
        expected = model.simulate(end=5000, seed=1).counts / 5000
        shown = page.locator("#rates td:last-child").all_inner_texts()
        assert list(map(float, shown)) == approx(expected, rel=0.15)


def test_presets_and_the_notice(visit):
    page = visit()
    for button in page.locator("#presets button").all():
        button.click()
        explosive = button.inner_text() == "Explosive"
        assert page.is_visible("#notice") == explosive
        if not explosive:
            assert_same_as_python(page)
    assert "explodes" in page.inner_text("#notice")
    page.select_option("#link", "exp")
    page.check("[value=time-change]")
    assert "explodes" in page.inner_text("#notice")


def test_new_fields_and_their_points(visit):
    page = visit(state="jump=1,0,1,0")
    before = dots(page)
    page.click("#redraw")
    assert not set(before[0]) & set(dots(page)[0])
    assert_same_as_python(page)
    page.check("#field")
    counts = page.evaluate(
        "plot.layout.shapes.map(shape => (shape.path.split('M').length - 1) / 2)"
    )
    assert counts[1::2] == [len(times) for times in dots(page)] and min(counts[::2]) > 20
    page.uncheck("#field")
    assert page.evaluate("plot.layout.shapes.length") == 0


@pytest.mark.parametrize("jumps", ["0.8,0,0.6,0.4", "-2,1,1,-3"])
def test_time_change_is_exact_and_slides(visit, jumps):
    page = visit(state=f"jump={jumps}&end=400")
    page.check("[value=time-change]")
    assert page.is_visible("#why-time-change") and page.is_hidden("#why-thinning")
    before = dots(page)
    assert_follows(from_python(page)[0], hk.Events(before, labels=["Type 1", "Type 2"], start=0))
    page.press("#baseline-0", "ArrowRight")
    assert not set(before[0]) & set(dots(page)[0]) and 0 < before[0][0] - dots(page)[0][0] < 0.5


def test_the_url_holds_the_state(visit):
    page = visit(state="decay=nonsense&jump=-1e99&link=constructor&seed=-4")
    assert from_python(page)[0].jump[0, 0] == -4
    page.click("text=Rivals")
    page.select_option("#link", "softplus")
    page.press("#scale", "End")
    page.check("#field")
    page.wait_for_url("**field=true**")
    again = visit(state=page.url.partition("#")[2])
    assert again.inner_text("#python") == page.inner_text("#python") and again.is_checked("#field")


def test_a_fitted_model_with_awkward_labels(visit, tmp_path):
    labels = [
        "</script><script>alert(1)</script>",
        "=1+1",
        'a "b", <b>c</b>',
        "/* script */",
        "é",
        "<!--",
    ]
    model = random_model(6, labels=labels, decay=600, unit="s")
    page = visit(model)
    shown, events = assert_same_as_python(page)
    assert shown.labels == model.labels and shown.jump == approx(model.jump) and len(events) > 50
    assert page.locator("#rates td:first-child").all_inner_texts() == labels
    assert page.locator(".infolayer [class^=y][class$=title]").all_text_contents() == labels
    with page.expect_download() as download:
        page.click("#csv")
    download.value.save_as(tmp_path / "events.csv")
    assert '"=' not in (tmp_path / "events.csv").read_text(encoding="utf-8")
    saved = hk.read_events(tmp_path / "events.csv", type="type", labels=labels)
    assert saved.times == approx(events.times) and saved.types.tolist() == events.types.tolist()


def test_phone_width_and_notebooks(visit):
    page = visit()
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => plot.querySelector('svg').clientWidth < 360")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    frame = visit(framed=True).frame_locator("iframe")
    frame.locator("text=Near critical").click()
    assert frame.locator("#radius").inner_text() == "0.95"


def test_the_command_writes_and_opens(tmp_path, monkeypatch, capsys):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    monkeypatch.chdir(tmp_path)
    assert main(["explore"]) == 0
    assert opened == [(tmp_path / "hawkeskit-explorer.html").as_uri()]
    random_model(9).save("big.json")
    assert main(["explore", "big.json"]) == 2 and "at most 8 types" in capsys.readouterr().err
