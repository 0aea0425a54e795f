"""The console of a rig with views, as its user and another client see it."""

import json
from urllib.parse import quote

import numpy as np
import pictures
from harness import sim_rig, wait_for

VIEWS = """views = (
  { name = "gate"; width = 160; height = 90; yaw = 57; pitch = -12; hfov = 60;
    presets = ({ name = "road"; yaw = -40; pitch = 5; hfov = 40; }, { name = "sky"; pitch = 70; });
    tours = ({ name = "round"; stops = ["road", "sky"]; dwell_s = 0.2; speed = 60; }); },
  { name = "yard"; width = 120; height = 120; yaw = -120; roll = 20; hfov = 80; }
);
"""


def view_rig(port, views=VIEWS, control=""):
    cameras = dict.fromkeys(range(4), 'source = "sim:still";')
    listen = f'control = {{ listen = "127.0.0.1:{port}"; {control} }};\n'
    return sim_rig(width=240, fps=4, cameras=cameras) + listen + views


def hidden_share(stitchd, yaws, pitches):
    """How much of that part of the panorama has the colour of its middle."""
    picture = pictures.snapshot(stitchd).astype(int)
    scale = picture.shape[1] / 360
    left, right = (round((180 + yaw) * scale) for yaw in yaws)
    bottom, top = (round((90 - pitch) * scale) for pitch in pitches)
    middle = picture[(top + bottom) // 2, (left + right) // 2]
    return (np.abs(picture[top:bottom, left:right] - middle).max(axis=2) < 12).mean()


class Console:
    def __init__(self, browser, stitchd, port, phone=False, token=None):
        self.browser, self.stitchd, self.phone = browser, stitchd, phone
        self.url = f"http://127.0.0.1:{port}/"
        stitchd.wait_for_status(lambda now: now["health"] == "ok", "all the cameras")
        browser.resize(*((360, 640) if phone else (1200, 800)), phone=phone)
        browser.open(self.url)
        if token:
            self.sign_in(token)
        browser.wait_for_text("#health", "on air")

    def sign_in(self, token):
        self.browser.wait_for_text("#health", "locked")
        self.browser.type("#token", token)
        self.browser.click("#sign-in button")
        self.browser.wait_for_text("#health", "on air")

    def ask(self, *path, method="GET", **body):
        """As another client."""
        route = "/api/v1/" + "/".join(quote(name, safe="") for name in path)
        text = None if method in ("GET", "DELETE") else json.dumps(body)
        status, answer = self.stitchd.request(route, method, text)
        assert status == 200, answer
        return json.loads(answer)

    def view(self, name="gate"):
        return self.ask("views", name)

    def drawn_masks(self):
        masks = self.ask("privacy")["masks"]
        return {mask["name"]: mask for mask in masks if mask["source"] == "drawn"}

    def wait_for_view(self, name="gate", within=0.01, **angles):
        def is_there():
            view = self.view(name)
            return all(abs(view[key] - value) <= within for key, value in angles.items())

        wait_for(is_there, f"{name} at {angles}")

    def steer(self, name="gate", **angles):
        """From elsewhere; returns once the page, which must have chosen that view, knows."""
        view = self.ask("views", name, method="PATCH", **angles)
        words = f"Yaw {view['yaw']:.1f}° · pitch {view['pitch']:.1f}°".replace("-", "\u2212")
        self.browser.wait_for_text("#view-angles", words)
        self.browser.wait_for_text("#view-angles", f"field {view['hfov']:.1f}°")
        self.wait_for_paint()

    def wait_for_paint(self):
        self.browser.run("return new Promise((done) => requestAnimationFrame(() => done()))")

    def place(self, selector):
        """The corner and size of the picture in a canvas, which it may not fill."""
        shape = """const it = $(arguments[0]), blank = [16, 300].includes(it.width);
            return !blank && [it.width, it.height]"""
        pixels = np.array(wait_for(lambda: self.browser.run(shape, selector), "a picture"))
        corner, size = self.browser.box(selector)
        shown = pixels * (size / pixels).min()
        return corner + (size - shown) / 2, shown

    def on_panorama(self, yaw, pitch):
        """Of a whole equirectangular one."""
        corner, size = self.place("#flat")
        return corner + size * [0.5 + yaw / 360, 0.5 - pitch / 180]

    def on_view(self, right, down):
        """From 0 to 1."""
        corner, size = self.place("#view-picture")
        return corner + size * [right, down]

    def tap(self, point):
        self.drag(point)

    def drag(self, *points):
        self.browser.touch(points) if self.phone else self.browser.stroke(*points)

    def open_panel(self, name):
        self.browser.click(f"#{name}-tab span")

    def wait_for_corners(self, count):
        wait_for(lambda: len(self.browser.texts("#stage .corner")) == count, f"{count} corners")

    def draw_mask(self, corners):
        self.open_panel("privacy")
        self.browser.click("#new-mask")
        for count, corner in enumerate(corners, 1):
            self.tap(self.on_panorama(*corner))
            self.wait_for_corners(count)

    def answer(self, question, yes):
        self.browser.wait_for_text("#question-text", question)
        self.browser.click("#question-yes" if yes else "#question-no")

    def wait_for_failure(self, part):
        self.browser.wait_for_text("#failure-text", part)
        assert self.browser.is_in_sight("#failure-text")

    def record_requests(self):
        """Returns a function that gives each one since: its method, path and status."""
        self.browser.run(
            """const real = window.fetch;
            window.requests = [];
            window.fetch = async (path, options) => {
              const entry = [options.method, path, null];
              window.requests.push(entry);
              if (options.method !== "GET") await window.gate;
              const response = await real(path, options);
              entry[2] = response.status;
              return response;
            };"""
        )
        return lambda: self.browser.run("return window.requests")
