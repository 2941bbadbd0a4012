"""The page, driven in headless Chromium, and its main cases in Firefox."""

import json

import numpy as np
import pytest
from browsers import ARROW_LEFT, ENTER, browser, firefox  # noqa: F401
from pytest import approx
from samples import random_model
from test_new_kernel import Echo
from test_simulation import assert_follows

import hawkeskit as hk
from hawkeskit.cli import main

LABELS = ["Type 1", "Type 2"]
REFRACTORY = "baseline=3,2&jump=-4,0,0,-4"
# As in an order book: bursts of a millisecond, seconds apart, and one very rare type.
BURSTY = hk.Hawkes([0.5, 0.0003], jump=[[250, 490], [0.03, 0]], kernel=hk.Exponential(600.0))


@pytest.fixture(scope="module")
def tabs(browser, tmp_path_factory):  # noqa: F811
    return Tabs(browser, tmp_path_factory.mktemp("pages"))


class Tabs:
    """Opens explorers, and notes whatever they raise or fetch."""

    def __init__(self, chromium, folder):
        self.browser, self.folder, self.problems = chromium, folder, []
        self.teaching = self.open()

    def open(self, model=None, state="", framed=False, phone=False):
        screen = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
        page, note = self.browser.new_page(**screen if phone else {}), self.problems.append
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or note(r.url))
        page.on("pageerror", lambda error: note(error))
        page.on("console", lambda message: message.type == "error" and note(message.text))
        explorer, path = hk.explore(model), self.folder / "page.html"
        text = "<!doctype html>" + explorer._repr_html_() if framed else explorer.html
        path.write_text(text, encoding="utf-8")
        page.goto(f"{path.as_uri()}#{state}")
        return page


@pytest.fixture
def visit(tabs):
    """Opens an explorer, and afterwards holds that it raised nothing and fetched nothing."""
    opened = []

    def visit(model=None, state="", fresh=False, **options):
        if model is None and not (fresh or options):
            go(tabs.teaching, state)
            return tabs.teaching
        opened.append(tabs.open(model, state, **options))
        return opened[-1]

    yield visit
    for page in opened:
        page.close()
    problems = tabs.problems.copy()
    tabs.problems.clear()
    assert not problems


def go(page, state):
    """To another state of the same page, which is quicker than opening one."""
    page.evaluate(
        """state => {
            history.replaceState(null, "", `#${state}`);
            dispatchEvent(new Event("hashchange"));
        }""",
        state,
    )


def enter(page, slider, value):
    page.fill(f"#{slider}-value", str(value))
    page.press(f"#{slider}-value", "Enter")


def traces(page, name):
    text = page.evaluate(f"JSON.stringify(plot.data.filter(trace => trace.name === '{name}'))")
    return json.loads(text)


def view(page):
    return page.evaluate("plot.layout.xaxis.range")


def expected_rates(page):
    page.wait_for_selector("#rates[aria-busy=false]")
    return page.locator("#rates td:last-child").all_inner_texts()


def dots(page):
    return [trace["x"] for trace in traces(page, "events")]


def from_python(page):
    names = {}
    exec(page.inner_text("#python"), names)
    return names["model"], names.get("events")


def assert_same_as_python(page):
    model, events = from_python(page)
    assert "# the events above" in page.inner_text("#python")
    for i, times in enumerate(dots(page)):
        assert times == approx(events.times[events.types == i].tolist(), rel=1e-12)
    return model, events


def assert_draws_the_intensity(page):
    """Returns the model in the page's Python, and the events on the page."""
    model = from_python(page)[0]
    events = hk.Events(dots(page), labels=model.labels, start=0, end=view(page)[1])
    for i, line in enumerate(traces(page, "intensity")):
        times, before_jumps = np.unique(line["x"], return_index=True)
        rates = model.intensity(events, times)[:, i]
        assert np.array(line["y"])[before_jumps] == approx(rates, rel=1e-5, abs=1e-9)
    return model, events


def assert_areas_meet_thresholds(page, model, events):
    for i, (area, steps) in enumerate(
        zip(traces(page, "area"), traces(page, "thresholds"), strict=True)
    ):
        times = events.times[events.types == i]
        thresholds = steps["y"][::3][: times.size]
        exact = np.diff(model.integrated_intensity(events, times)[:, i], prepend=0)
        assert times.size > 5 and exact == approx(thresholds, abs=2e-3)
        assert [area["y"][area["x"].index(time)] for time in times] == approx(thresholds, abs=2e-3)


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
    assert list(map(float, expected_rates(page))) == approx(model.stationary_rates, rel=5e-3)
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
        expected = model.simulate(end=200_000, seed=1).counts / 200_000
        means, margins = np.array([text.split("±") for text in expected_rates(page)], float).T
        assert (abs(means - expected) < 2.5 * margins).all() and (margins < 0.03 * means).all()


def test_each_link_shows_its_formula(visit):
    page = visit(state="baseline=0.7,1")
    for link in ["linear", "relu", "softplus", "exp", "sigmoid"]:
        page.select_option("#link", link)
        formula = page.inner_text("#formula").removeprefix("intensity = ")
        model = from_python(page)[0]
        names = {"drive": 0.7, "scale": model.link.size, "ceiling": model.link.size}
        code = formula.replace("\N{MULTIPLICATION SIGN}", "*").replace("\N{MINUS SIGN}", "-")
        assert eval(code, names | {"exp": np.exp, "log": np.log}) == approx(model.link(0.7))
        if page.is_visible("#scale"):
            setting = page.inner_text("[for=scale]").lower()
            assert setting in formula and f"The {setting} is" in page.inner_text("#meaning")


def test_a_negative_value_says_that_it_changes_the_link(visit):
    page = visit()
    page.press("#jump-0-1", "ArrowLeft")
    assert page.input_value("#link") == "relu" and "ReLU" in page.inner_text("#notice")
    page.press("#jump-0-1", "ArrowRight")
    assert page.input_value("#link") == "linear" and not page.inner_text("#notice")


def test_a_steep_link_takes_bounded_work(visit):
    page = visit(state="field=true")
    page.click("text=Refractory")
    page.select_option("#link", "exp")
    page.press("#scale", "Home")
    model, events = assert_same_as_python(page)
    assert model.link.size == 0.1 and events.end == 40 and "±" in expected_rates(page)[0]
    assert page.evaluate("plot.layout.yaxis.range[1]") < 1e4
    page.check("[value=time-change]")
    assert [len(times) for times in dots(page)] == approx(events.counts, abs=3)
    for method in ["thinning", "time-change"]:
        go(page, f"{REFRACTORY}&link=exp&scale=0.001&field=true&method={method}")
        assert "too high" in page.inner_text("#notice") and from_python(page)[1] is None


def test_large_terms_that_cancel_take_bounded_work(visit):
    model = hk.Hawkes(1.0, [1e9, -1e9], hk.Exponential([1, 1 + 1e-10]), link="relu")
    page = visit(model, "end=1000")
    assert "too much work" in page.inner_text("#notice") and "cancel" in page.inner_text("#notes")


def test_the_python_is_true_when_a_run_stops(visit):
    page = visit()
    for state, cause in {
        "jump=1.2,1,1,1.2&end=400": "3,000 events",
        "jump=1,0,0,0&link=exp": "too high to follow",
    }.items():
        go(page, state)
        assert cause in page.inner_text("#notice") and "explodes" in page.inner_text("#notice")
        assert assert_same_as_python(page)[1].end < view(page)[1]
        page.check("[value=time-change]")
        assert from_python(page)[0].jump[0, 0] >= 1
        assert "Other events than those above" in page.inner_text("#python")
        assert "# the events above" not in page.inner_text("#python")


def test_expected_rates_and_explosions_are_claimed_only_where_sure(visit):
    page = visit()
    for state, (rates, notice) in {
        "jump=1.2,1,1,1.2&link=relu&end=5": (["unbounded"] * 2, "explodes"),
        "jump=2.2,0,-1,0&end=5&link=relu": (["unbounded", "unknown"], "explodes"),
        "jump=2,0,0,1&end=5": (["unbounded", "1.2"], "explodes"),
        "jump=2.2,-3,3,0&end=5&link=relu": (["unknown"] * 2, "may or may not"),
        "baseline=5,5&jump=1,0,0,1&end=400&link=relu": (["10"] * 2, "is stable, but"),
    }.items():
        go(page, state)
        assert expected_rates(page) == rates and notice in page.inner_text("#notice")
    go(page, "baseline=5,5&jump=4,0,0,4&end=400&link=sigmoid")
    assert "is stable, but" in page.inner_text("#notice")
    estimates = expected_rates(page)
    page.click("#redraw")
    assert expected_rates(page) == estimates
    # It rests at a low rate for a long time, and then stays at the ceiling.
    go(page, "baseline=-27,0&jump=4,0,0,0&link=sigmoid&scale=80")
    assert expected_rates(page) == ["unknown"] * 2 and "settle" in page.inner_text("#rates-note")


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
    model, events = from_python(page)[0], hk.Events(before, labels=LABELS, start=0)
    assert_follows(model, events)
    assert_areas_meet_thresholds(page, model, events)
    page.press("#baseline-0", "ArrowRight")
    assert not set(before[0]) & set(dots(page)[0]) and 0 < before[0][0] - dots(page)[0][0] < 0.5
    assert traces(page, "shade")
    page.uncheck("#area")
    assert not traces(page, "shade") and not traces(page, "thresholds")


def test_the_url_holds_the_state(visit):
    page = visit(state="decay=nonsense&jump=-1e99&link=constructor&seed=-4")
    assert from_python(page)[0].jump[0, 0] == -4000
    page.click("text=Rivals")
    page.select_option("#link", "softplus")
    page.press("#scale", "End")
    page.check("#field")
    page.wait_for_url("**field=true**")
    again = visit(state=page.url.partition("#")[2], fresh=True)
    assert again.inner_text("#python") == page.inner_text("#python") and again.is_checked("#field")


def test_a_url_with_only_the_models_values_opens(visit):
    state = "baseline=0.4,0.001&jump=100,200,0,-3&decay=500&end=30&link=softplus&seed=7&scale=0.2"
    page = visit(BURSTY, f"{state}&method=thinning&field=true")
    model, events = assert_same_as_python(page)
    assert model.jump.ravel() == approx([100, 200, 0, -3]) and model.link == hk.Softplus(0.2)
    assert (model.kernel.decay, events.end) == (500, 30) and "seed=7" in page.inner_text("#python")


def test_sliders_suit_their_values_and_take_typed_ones(visit):
    page = visit(BURSTY)
    for slider in ["jump-0-0", "jump-1-0", "baseline-0", "baseline-1", "decay"]:
        before = float(page.input_value(f"#{slider}-value"))
        page.press(f"#{slider}", "ArrowRight")
        assert 1 < float(page.input_value(f"#{slider}-value")) / before < 1.1
    enter(page, "jump-1-0", 0.0123456)
    enter(page, "end", 7)
    for refused in ["-1", "0", "", "1e99"]:
        enter(page, "decay", refused)
    page.focus("#end")
    model, events = assert_same_as_python(page)
    assert model.jump[1, 0] == approx(0.0123456) and events.end == 7
    assert float(page.input_value("#decay-value")) == model.kernel.decay
    for name in ["Jump from Type 0 to Type 1", "Baseline of Type 0", "Decay", "Window"]:
        assert page.get_by_role("slider", name=name, exact=True).count() == 1
        assert page.get_by_role("spinbutton", name=name).count() == 1


def drag(page, selector, start, end):
    """Between two shares of an element's width. It returns once the curves have followed."""
    before, box = view(page), page.locator(selector).first.bounding_box()
    y = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + start * box["width"], y)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], y, steps=3)
    page.mouse.up()
    page.wait_for_function("start => plot.data[1].x[0] !== start", arg=before[0])


def test_zoom_and_pan(visit):
    page = visit(BURSTY, "field=true")
    whole, before = view(page), dots(page)
    page.click("#burst")
    start, end = view(page)
    assert end - start < 0.02 and sum(start < time < end for time in before[0]) >= 5
    assert len(traces(page, "intensity")[0]["x"]) > 700 and not page.inner_text("#notice")
    line = traces(page, "intensity")[0]
    model, events = from_python(page)
    assert line["y"][-1] == approx(model.intensity(events, end)[0, 0])
    page.wait_for_url("**view=**")
    page.reload()
    assert view(page) == approx([start, end]) and dots(page) == before
    page.click("#later")
    assert view(page)[0] == approx((start + end) / 2, rel=1e-12)
    page.click("#whole")
    assert view(page) == whole
    drag(page, ".nsewdrag", 0.25, 0.5)
    assert view(page) == approx([0.25 * whole[1], 0.5 * whole[1]], rel=0.02)
    assert traces(page, "intensity")[0]["x"][0] == view(page)[0]
    drag(page, ".ewdrag", 0.9, 0.1)
    assert view(page)[0] > 0.4 * whole[1] and np.ptp(view(page)) == approx(whole[1] / 4, rel=0.02)


KERNELS = {
    "scales": (hk.Exponential([0.5, 4, 300]), "linear"),
    "smooth": (hk.Smooth(0.01, 3.0), "linear"),
    "signed free form": (hk.FreeForm(4, 6.0), "softplus"),
    "power law": (hk.PowerLaw(0.01, 0.9, 100.0), "linear"),
    "per pair": (hk.Exponential([[1, 20], [5, 2]]), "linear"),
    "own": (Echo(20.0, 1.5, 2.0), "linear"),
}


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_of_any_shape(visit, name):
    kernel, link = KERNELS[name]
    least = 0 if link == "linear" else -0.5
    branching = np.random.default_rng(1).uniform(least, 0.6, (kernel.n_terms, 2, 2))
    branching = np.squeeze(branching / kernel.n_terms)
    model = hk.Hawkes([0.6, 0.4], branching, kernel, link=link)
    page = visit(model)
    shown, events = assert_draws_the_intensity(page)
    assert shown.branching_by_term == approx(model.branching_by_term)
    assert float(page.inner_text("#radius")) == approx(model.spectral_radius, rel=5e-3)
    assert_follows(model, events)
    if name == "scales":
        assert_same_as_python(page)
    else:
        assert "Other events than those above" in page.inner_text("#python")
    go(page, "speed=2&branching=0.1&method=time-change")
    shown, events = assert_draws_the_intensity(page)
    assert shown.branching[0, 0] == approx(0.1)
    assert shown.kernel_at([0.1], 1, 0) == approx(2 * model.kernel_at([0.2], 1, 0), rel=1e-5)
    assert_areas_meet_thresholds(page, shown, events)


@pytest.mark.parametrize("rank", [None, 2])
def test_the_leading_types_keep_their_rates(visit, rank):
    rng = np.random.default_rng(0)
    model = random_model(12)
    if rank:
        u, v = rng.random((2, 5000, rank)) ** 20 / 20
        model = hk.Hawkes(rng.random(5000), kernel=model.kernel, u=u, v=v, diagonal=u[:, 0])
    page = visit(model)
    shown = assert_same_as_python(page)[0]
    types = np.sort(np.argsort(model.stationary_rates)[-8:])
    assert shown.labels == tuple(types) and f"Of {model.n_types:,} types" in page.inner_text(
        "#notes"
    )
    assert shown.stationary_rates == approx(model.stationary_rates[types])
    page.focus("#jump-7-7")
    slider, plot = (page.locator(name).bounding_box() for name in ["#jump-7-7", "#plot"])
    assert 0 < slider["y"] < 720 and plot["y"] >= 0 and plot["y"] + plot["height"] < 720


def test_it_says_what_it_leaves_out(visit):
    kernel, marks = hk.Exponential(2.0), hk.Marks("weight", draw=[1, 3])
    baseline = hk.Periodic(10, rates=[[1, 3]]) + hk.HiddenGain([1, 2], step=0, jump=0.1)
    page = visit(hk.Hawkes(baseline, 0.2, kernel, marks=marks))
    shown = assert_same_as_python(page)[0]
    assert (shown.baseline[0], shown.branching[0, 0]) == approx((3, 0.4))
    notes = page.locator("#notes li").all_inner_texts()
    assert len(notes) == 3 and "hidden gain" in notes[1] and "Marks" in notes[2]
    assert "simplified" in page.inner_text("#python")
    model = hk.SpatialHawkes(1.0, 0.5, kernel, space=hk.SpatialGaussian(1.0), region=(0, 0, 4, 4))
    page = visit(model)
    assert assert_same_as_python(page)[0].spectral_radius == approx(model.spectral_radius)
    assert "Places are left out" in page.inner_text("#notes")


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
    assert page.locator("#names span").all_text_contents() == labels and page.is_hidden(
        "#simplified"
    )
    with page.expect_download() as download:
        page.click("#csv")
    download.value.save_as(tmp_path / "events.csv")
    assert '"=' not in (tmp_path / "events.csv").read_text(encoding="utf-8")
    saved = hk.read_events(tmp_path / "events.csv", type="type", labels=labels)
    assert saved.times == approx(events.times) and saved.types.tolist() == events.types.tolist()


def swipe(page, slider, across, down):
    page.locator(slider).scroll_into_view_if_needed()
    box = page.locator(slider).bounding_box()
    touch = page.context.new_cdp_session(page)
    for step in range(6):
        x = box["x"] + 0.8 * box["width"] + across * step / 5
        point = {"x": x, "y": box["y"] + 15 + down * step / 5}
        kind = "touchMove" if step else "touchStart"
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_on_a_phone_only_a_sideways_swipe_moves_anything(visit):
    page = visit(phone=True)
    top = page.evaluate("controls.offsetTop")
    swipe(page, "#jump-0-0", across=-200, down=4)
    assert float(page.input_value("#jump-0-0")) < 0 and page.inner_text("#notice")
    assert page.evaluate("controls.offsetTop") == top
    scrolled = page.evaluate("scrollY")
    swipe(page, "#jump-0-1", across=4, down=-100)
    page.wait_for_function("before => scrollY > before", arg=scrolled)
    assert page.input_value("#jump-0-1") == "0"


def test_long_names_keep_apart(visit):
    labels = [f"{'a very long name of a type ' * 4}{k}" for k in range(8)]
    page = visit(random_model(8, labels=labels), phone=True)
    boxes = [name.bounding_box() for name in page.locator("#names span").all()]
    assert len(boxes) == 8 and all(box["x"] + box["width"] <= 390 for box in boxes)
    assert np.diff([box["y"] for box in boxes]).min() > 30
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_main_cases_in_firefox(firefox, tmp_path):  # noqa: F811
    hk.explore().save(path := tmp_path / "page.html")
    firefox.goto(f"{path.as_uri()}#{REFRACTORY}&link=exp&scale=0.1&field=true")
    assert assert_same_as_python(firefox)[1].end == 40
    firefox.wait_for("rates.ariaBusy === 'false'")
    assert "±" in firefox.inner_text("#rates")
    firefox.click("#presets button")
    firefox.type("#jump-0-1", ARROW_LEFT)
    assert "ReLU" in firefox.inner_text("#notice")
    firefox.click("[value=time-change]")
    assert_areas_meet_thresholds(firefox, *assert_draws_the_intensity(firefox))
    hk.explore(BURSTY).save(path)
    firefox.goto(path.as_uri())
    firefox.type("#decay-value", f".5{ENTER}")
    assert assert_same_as_python(firefox)[0].kernel.decay == 600.5
    firefox.click("#burst")
    assert np.ptp(view(firefox)) < 0.02


def test_phone_width_and_notebooks(visit):
    page = visit(fresh=True)
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => plot.querySelector('svg').clientWidth < 360")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    frame = visit(framed=True).frame_locator("iframe")
    frame.locator("text=Near critical").click()
    assert frame.locator("#radius").inner_text() == "0.95"


def test_the_command_writes_and_opens(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    monkeypatch.chdir(tmp_path)
    assert main(["explore"]) == 0
    assert opened == [(tmp_path / "hawkeskit-explorer.html").as_uri()]
    random_model(9).save("big.json")
    assert main(["explore", "big.json", "-o", "big.html", "--no-open"]) == 0 and len(opened) == 1
    assert "Of 9 types" in (tmp_path / "big.html").read_text(encoding="utf-8")


def test_functions_are_refused():
    with pytest.raises(hk.InputError, match="named link"):
        hk.explore(hk.Hawkes(1.0, 0.5, hk.Exponential(1.0), link=np.exp))
    with pytest.raises(hk.InputError, match="kernels are functions"):
        hk.explore(hk.Hawkes(1.0, kernel=hk.Kernel(lambda delay: 0.1, support=1)))
