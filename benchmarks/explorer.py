"""The explorer's redraw in headless Chromium: from a slider's move to the next painted frame."""

import shutil
import statistics
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import hawkeskit as hk
from benchmarks.measure import header, row

CASES = {
    "thinning": "",
    "thinning, field shown": "&field=true",
    "time change": "&method=time-change",
    "softplus, field shown": "&link=softplus&field=true",
}
MOVE = """async (steps) => {
  await new Promise(requestAnimationFrame);
  const slider = document.getElementById("jump-1-0");
  slider.stepUp(steps);
  const began = performance.now();
  slider.dispatchEvent(new Event("input"));
  await new Promise((painted) => setTimeout(painted));
  return performance.now() - began;
}"""


def run(limit):
    if (program := shutil.which("chromium")) is None:
        print("Chromium is not installed.")
        return
    header("View", "Events", "Median", "Slowest of 30")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        hk.explore().save(path := Path(folder) / "page.html")
        browser = playwright.chromium.launch(executable_path=program)
        for name, state in CASES.items():
            page = browser.new_page()
            page.goto(f"{path.as_uri()}#baseline=2,1&jump=0.8,0.2,0.4,0.6&end=80{state}")
            times = [page.evaluate(MOVE, 1 if k % 5 else -4) for k in range(33)][3:]
            events = page.locator(".point").count()
            row(name, events, f"{statistics.median(times):.0f} ms", f"{max(times):.0f} ms")
            page.close()
