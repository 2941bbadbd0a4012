"""The report, as Chromium and Firefox lay it out."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from browsers import browser, firefox  # noqa: F401

import hawkeskit as hk

LONG = "a very long label of an instrument on some venue far away: "
LABELS = [LONG + "A", LONG + "B", "上海证券交易所的买入限价订单" * 4, "شراء", "بيع", "no\xa0break"]
OPEN_ALL = "document.querySelectorAll('details').forEach(fold => { fold.open = true })"
PICTURES = "[...document.images].map(image => [image.alt, image.currentSrc, image.clientWidth])"
TOO_WIDE = "document.documentElement.scrollWidth > document.documentElement.clientWidth"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    branching = np.zeros((6, 6))
    branching[[1, 4, 5], [0, 3, 2]] = 0.5
    dates = {"unit": "s", "origin": "2024-03-01T00:00:00", "zone": "Europe/Paris"}
    model = hk.Hawkes([3e-4] * 6, branching, hk.Exponential(1 / 90), labels=LABELS, **dates)
    fit = hk.fit(model.simulate(30 * 86400, seed=1), baseline=hk.Steps(2))
    path = tmp_path_factory.mktemp("report") / "report.html"
    hk.make_report(fit).save(path)
    return path.as_uri()


@pytest.fixture
def page(browser):  # noqa: F811
    page = browser.new_page()
    yield page
    page.close()


def texts_in(source, pixels):
    """A picture's texts, each with its size on the screen."""
    root = ElementTree.fromstring(base64.b64decode(source.partition(",")[2]))
    scale = pixels / float(root.get("viewBox").split()[2])
    sized = (own for own in root.iter() if own.tag.endswith(("}text", "}tspan")) and own.text)
    return {
        own.text: scale * float(re.search(r"([\d.]+)px", own.get("style"))[1])
        for own in sized
        if own.text.strip()
    }


def test_the_first_screen_has_the_answer(page, address):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(address)
    answer = page.inner_text("header")
    assert all(words in answer for words in ("triggered", "brings about", "next", "its check"))
    assert page.locator("h2").first.bounding_box()["y"] < 720
    assert page.locator("figcaption").count() == page.locator("img").count() >= 7
    assert not page.locator("details[open]").count() and "standard error" in page.inner_text("dl")
    assert "no\xa0break" in answer and "xa0" not in page.text_content("body")


def test_a_phone_can_read_every_plot(page, address):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(address)
    page.evaluate(OPEN_ALL)
    pictures = {name: texts_in(*rest) for name, *rest in page.evaluate(PICTURES)}
    assert min(min(texts.values()) for texts in pictures.values()) >= 10
    assert not page.evaluate(TOO_WIDE)
    assert sum(text.endswith((": A", ": B")) for text in pictures["The network"]) == 2


def test_an_arrow_between_arabic_labels_points_at_the_target(page, address):
    page.goto(address)
    page.goto(next(own for name, own, _ in page.evaluate(PICTURES) if name == "Kernels"))
    lefts = page.locator("text", has_text="شراء").evaluate(
        "text => ['شراء', '→', 'بيع'].map(word => "
        "text.getExtentOfChar(text.textContent.indexOf(word)).x)"
    )
    assert lefts == sorted(lefts)


def test_no_column_is_cut_on_a4(page, address):
    page.set_viewport_size({"width": 680, "height": 1000})  # less margins of 15 mm
    page.emulate_media(media="print")
    page.goto(address)
    page.evaluate(OPEN_ALL)
    assert page.locator("table").count() > 6 and not page.evaluate(TOO_WIDE)


def test_firefox_shows_it(firefox, address):  # noqa: F811
    firefox.goto(address)
    firefox.evaluate(OPEN_ALL)
    assert "brings about" in firefox.inner_text("header") and not firefox.evaluate(TOO_WIDE)
    assert firefox.evaluate("[...document.images].every(image => image.naturalWidth > 300)")
