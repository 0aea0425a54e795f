"""Headless Chromium, driven through ChromeDriver's WebDriver protocol. It is a pytest plugin."""

import base64
import contextlib
import http.client
import io
import json
import os
import signal
import subprocess

import numpy as np
import pictures
import pytest
from harness import TIMEOUT, exchange, free_port, need_program, wait_for

FLAGS = [
    "--headless",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--use-angle=swiftshader",  # WebGL without a GPU
    "--enable-unsafe-swiftshader",
    "--disable-gpu-compositing",
    "--disable-gpu-rasterization",
    "--disable-accelerated-2d-canvas",
]
ELEMENT = "element-6066-11e4-a52e-4f735466cecf"  # WebDriver's key for a reference to one
TAB, ENTER, HOME = "\ue004", "\ue007", "\ue011"
LEFT, UP, RIGHT, DOWN = "\ue012", "\ue013", "\ue014", "\ue015"
ESCAPE, DELETE = "\ue00c", "\ue017"
SELECT_ALL = "\ue009a\ue000"


class Browser:
    def __init__(self, port):
        self.port, self.session = port, ""

    def command(self, path, body=None, method="POST"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=4 * TIMEOUT)
        text = json.dumps(body or {}) if method == "POST" else None
        response = exchange(connection, self.session + path, method, text)
        value = json.loads(response.body)["value"]
        assert response.status == 200, value["message"]
        return value

    def open(self, url):
        self.command("/url", {"url": url})

    def resize(self, width, height, phone=False):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": phone}
        self.devtools("Emulation.setDeviceMetricsOverride", metrics)
        self.devtools("Emulation.setTouchEmulationEnabled", {"enabled": phone})

    def devtools(self, name, parameters):
        return self.command("/goog/cdp/execute", {"cmd": name, "params": parameters})

    def run(self, script, *arguments):
        """In the script, $ finds an element."""
        script = f"const $ = (selector) => document.querySelector(selector); {script}"
        return self.command("/execute/sync", {"script": script, "args": arguments})

    def element(self, selector):
        return self.command("/element", {"using": "css selector", "value": selector})

    def click(self, selector):
        if not self.is_in_sight(selector):  # WebDriver would leave it under a sticky bar
            self.run("$(arguments[0]).scrollIntoView()", selector)
        self.command(f"/element/{self.element(selector)[ELEMENT]}/click")

    def type(self, selector, keys):
        self.command(f"/element/{self.element(selector)[ELEMENT]}/value", {"text": keys})

    def press(self, keys):
        """Wherever the focus is."""
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.command("/actions", {"actions": [{"type": "key", "id": "keys", "actions": actions}]})

    def drag(self, selector, right, down):
        """From the element's middle."""
        actions = [
            {"type": "pointerMove", "origin": self.element(selector), "x": 0, "y": 0},
            {"type": "pointerDown", "button": 0},
            {"type": "pointerMove", "origin": "pointer", "x": right, "y": down},
            {"type": "pointerUp", "button": 0},
        ]
        self.command("/actions", {"actions": [{"type": "pointer", "id": "m", "actions": actions}]})

    def box(self, selector):
        """The top left corner and the size, in the window."""
        box = self.run("return $(arguments[0]).getBoundingClientRect().toJSON()", selector)
        return np.array([box["x"], box["y"]]), np.array([box["width"], box["height"]])

    def mouse(self, kind, point, **more):
        x, y = map(float, point)
        self.devtools("Input.dispatchMouseEvent", {"type": kind, "x": x, "y": y, **more})

    def stroke(self, *points):
        """Of the mouse with its button down. One point is a click."""
        self.mouse("mousePressed", points[0], button="left", buttons=1, clickCount=1)
        for point in points[1:]:
            self.mouse("mouseMoved", point, button="left", buttons=1)
        self.mouse("mouseReleased", points[-1], button="left", clickCount=1)

    def touch(self, *paths):
        """A list of points for each finger. The browser decides if that scrolls, or is a tap."""
        for step, points in enumerate(zip(*paths, strict=True)):
            fingers = [{"x": float(x), "y": float(y), "id": i} for i, (x, y) in enumerate(points)]
            kind = "touchMove" if step else "touchStart"
            self.devtools("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        self.devtools("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def is_in_sight(self, selector):
        """Whether its middle is in the window, with nothing over it."""
        script = """const it = $(arguments[0]);
            const { x, y, width, height } = it.getBoundingClientRect();
            return it.contains(document.elementFromPoint(x + width / 2, y + height / 2))"""
        return self.run(script, selector)

    def texts(self, selector):
        """Of all that are shown."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((it) => it.getClientRects().length).map((it) => it.textContent)"""
        return self.run(script, selector)

    def text(self, selector):
        """What a field holds or an element says; None if it is absent or not shown."""
        script = """const it = $(arguments[0]);
            return it && it.getClientRects().length ? it.value ?? it.textContent : null"""
        return self.run(script, selector)

    def wait_for_text(self, selector, part):
        wait_for(lambda: part in (self.text(selector) or ""), f"'{part}' in {selector}")

    def canvas(self, selector):
        url = self.run("return $(arguments[0]).toDataURL()", selector)
        return pictures.load(io.BytesIO(base64.b64decode(url.partition(",")[2])))

    def complaints(self):
        """Since the last call: exceptions and the like, but not requests that failed."""
        entries = self.command("/se/log", {"type": "browser"})
        return [
            entry["message"]
            for entry in entries
            if entry["level"] == "SEVERE" and entry["source"] != "network"
        ]


@contextlib.contextmanager
def chromium(folder):
    binary, driver = need_program("chromium"), need_program("chromedriver")
    browser = Browser(free_port())
    flags = [*FLAGS, f"--user-data-dir={folder}/profile", *["--no-sandbox"] * (os.geteuid() == 0)]
    capabilities = {
        "goog:chromeOptions": {"binary": binary, "args": flags},
        "goog:loggingPrefs": {"browser": "ALL"},
    }

    def is_ready():
        with contextlib.suppress(ConnectionError):
            return browser.command("/status", method="GET")["ready"]

    with subprocess.Popen(
        [driver, f"--port={browser.port}", "--silent"],
        env=os.environ | {"HOME": str(folder)},
        start_new_session=True,
    ) as process:
        try:
            wait_for(is_ready, "ChromeDriver")
            session = browser.command("/session", {"capabilities": {"alwaysMatch": capabilities}})
            browser.session = f"/session/{session['sessionId']}"
            try:
                yield browser
            finally:
                browser.command("", method="DELETE")
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def shared_browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


@pytest.fixture
def browser(shared_browser):
    shared_browser.resize(1000, 1000)
    yield shared_browser
    shared_browser.run("try { sessionStorage.clear() } catch {}")
    shared_browser.open("about:blank")
    assert shared_browser.complaints() == []
