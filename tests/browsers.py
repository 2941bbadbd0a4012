"""Browsers for tests of pages. Playwright cannot drive stock Firefox, so this speaks Marionette."""

import base64
import json
import shutil
import socket
import subprocess
import time

import pytest
from conftest import skip_unless_ci
from playwright.sync_api import sync_playwright

ENTER, ARROW_LEFT, ARROW_RIGHT = "\ue007", "\ue012", "\ue014"
_PATIENCE = 120
_ELEMENT = "element-6066-11e4-a52e-4f735466cecf"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        skip_unless_ci("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


class Firefox:
    """One tab. Selectors are CSS."""

    def __init__(self, connection):
        self._stream = connection.makefile("rwb")
        self._receive()
        self.send("NewSession")
        self.send("SetTimeouts", script=1000 * _PATIENCE)

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def send(self, command, **parameters):
        """Any WebDriver command."""
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        *_, error, result = self._receive()
        if error:
            raise RuntimeError(f"{command}: {error['message']}")
        return result["value"] if result and "value" in result else result

    def goto(self, url):
        self.send("Navigate", url="about:blank")  # or a new hash alone would load nothing
        self.send("Navigate", url=url)

    def evaluate(self, expression):
        """The value of a JavaScript expression, awaited."""
        return self.send("ExecuteScript", script=f"return {expression}", args=[])

    def wait_for(self, condition):
        poll = f"const poll = () => ({condition}) ? done() : setTimeout(poll, 20); poll();"
        self.evaluate(f"new Promise(done => {{ {poll} }})")

    def _find(self, selector):
        return self.send("FindElement", using="css selector", value=selector)[_ELEMENT]

    def inner_text(self, selector):
        return self.send("GetElementProperty", id=self._find(selector), name="innerText")

    def click(self, selector):
        self.send("ElementClick", id=self._find(selector))

    def type(self, selector, keys):
        self.send("ElementSendKeys", id=self._find(selector), text=keys)

    def screenshot(self):
        return base64.b64decode(self.send("TakeScreenshot", full=False))


def _port_of(process, profile):
    path = profile / "MarionetteActivePort"
    for _ in range(10 * _PATIENCE):
        if path.exists() and (text := path.read_text(encoding="utf-8").strip()):
            return int(text)
        if process.poll() is not None:
            break
        time.sleep(0.1)
    raise RuntimeError("Firefox did not start.")


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        skip_unless_ci("Firefox is not installed")
    profile = tmp_path_factory.mktemp("firefox")
    # At port 0 it takes a free one, and writes that into the profile.
    (profile / "user.js").write_text('user_pref("marionette.port", 0);', encoding="utf-8")
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            address = "127.0.0.1", _port_of(process, profile)
            with socket.create_connection(address, timeout=2 * _PATIENCE) as connection:
                yield Firefox(connection)
        finally:
            process.terminate()
