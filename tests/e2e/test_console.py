"""The console, in Chromium."""

import json
import time

import numpy as np
import pictures
import pytest
from browser import DOWN, ENTER, HOME, RIGHT, SELECT_ALL, TAB, UP
from console import Console, hidden_share, view_rig
from geometry import grid, rotation
from harness import (
    Daemon,
    free_port,
    need_element,
    need_encoder,
    sim_rig,
    slow,
    stitchctl,
    wait_for,
)

pytest_plugins = ["browser"]

ODD_NAME = '<img src=x> & "é" +%s'
STILL = 'source = "sim:still";'
PREVIEWS = "return performance.getEntriesByType('resource').filter((e) => /preview/.test(e.name))"


def small_rig(port, cameras=None, token=""):
    control = f'control = {{ listen = "127.0.0.1:{port}"; {token} }};'
    return sim_rig(width=240, fps=4, cameras=cameras) + control


@pytest.fixture(scope="module")
def still(tmp_path_factory):
    """A scene in which nothing moves."""
    port = free_port()
    config = small_rig(port, dict.fromkeys(range(4), STILL))
    stitchd = Daemon(tmp_path_factory.mktemp("still"), config)
    stitchd.url, stitchd.text = f"http://127.0.0.1:{port}/", config
    stitchd.wait_for_status(lambda now: now["health"] == "ok", "all the cameras")
    yield stitchd
    assert stitchd.stop() == 0


def wait_for_picture(browser, selector, expected, decibels):
    def shown():
        picture = browser.canvas(selector)
        return picture.shape == expected.shape and pictures.psnr(picture, expected) > decibels

    wait_for(shown, f"the picture in {selector}")


def test_an_installer_watches_adjusts_and_saves(browser, daemon, tmp_path):
    """One camera reads a file again for each frame, so it is down while the file is away."""
    need_element("multifilesrc")
    frame, away = tmp_path / "frame.uyvy", tmp_path / "away"
    frame.write_bytes(bytes([90, 81, 240, 81]) * (32 * 24 // 2))
    caps = "video/x-raw,format=UYVY,width=32,height=24,framerate=4/1"
    port = free_port()
    config = small_rig(port, {3: f'pipeline = "multifilesrc location={frame} caps={caps}";'})
    config = config.replace('"cam3"', json.dumps(ODD_NAME, ensure_ascii=False))
    config += 'streams = ({ name = "<b>main"; codec = "raw"; pipeline = "fakesink"; });'
    stitchd = daemon(config, name="rig")

    browser.open(f"http://127.0.0.1:{port}/")
    browser.wait_for_text("#health", "on air")
    wait_for(lambda: np.std(browser.canvas("#flat")) > 20, "the panorama")
    first = browser.canvas("#flat")
    wait_for(lambda: pictures.psnr(browser.canvas("#flat"), first) < 30, "the scene to move")
    browser.wait_for_text(".stream .name", "<b>main")
    browser.wait_for_text(".sink .badge", "running")
    wait_for(lambda: browser.run("return $('.plot path').getBBox().width") > 0, "a plot")

    card = ".camera:nth-child(4)"

    def is_red():
        red, green, _ = browser.canvas(f"{card} canvas")[4, 4]
        return red > 200 and green < 60

    assert browser.text(f"{card} .name") == ODD_NAME
    wait_for(is_red, "the camera's own picture")
    browser.wait_for_text(f"{card} .rate", " fps")
    browser.wait_for_text(f"{card} .skew", " ms")
    browser.wait_for_text(f"{card} .format", "1\u00a0copy")
    browser.wait_for_text(".stream .format", "1\u00a0copy")
    browser.wait_for_text(
        "#gpu-paths", "not used for import, capture, export: the CPU is stitching"
    )
    frame.rename(away)
    browser.wait_for_text(f"{card} .badge", "lost")
    browser.wait_for_text(f"{card} .error", "frame.uyvy")
    assert (browser.text("#health"), is_red()) == ("degraded", False)
    assert "fps" not in browser.text(f"{card} .rate")
    away.rename(frame)
    browser.wait_for_text(f"{card} .badge", "live")
    wait_for(is_red, "its picture again")

    browser.click("#camera option:nth-child(4)")
    browser.type("#angle-yaw", f"{SELECT_ALL}999{ENTER}")
    browser.wait_for_text("#adjust-error", f'cameras["{ODD_NAME}"].pose.yaw is 999')
    assert browser.text("#angle-yaw") == "135"
    browser.type("#angle-yaw", f"{SELECT_ALL}137{ENTER}")
    browser.click("#angle-dials .more")
    assert browser.text("#saved-state") == "Not saved"
    browser.click("#save")
    browser.wait_for_text("#saved-state", "Saved")

    assert stitchd.stop() == 0
    browser.wait_for_text("#health", "offline")
    stitchd = daemon(config, name="rig")
    browser.wait_for_text("#health", "on air")
    browser.open(f"http://127.0.0.1:{port}/")
    browser.wait_for_text("#saved-state", "Saved")
    browser.click("#camera option:nth-child(4)")
    assert browser.text("#angle-yaw") == "137.1"
    assert "yaw 137.1" in stitchctl("adjust", "--socket", stitchd.socket).stdout


def test_a_source_of_sound_that_has_failed_is_named(browser, daemon):
    need_encoder("h264")
    need_element("opusenc", "tcpclientsrc")
    port, nobody = free_port(), free_port()
    sound = f'{{ pipeline = "tcpclientsrc host=127.0.0.1 port={nobody}"; codec = "opus"; }}'
    daemon(small_rig(port) + f'streams = ({{ send = "a.mkv"; audio = {sound}; }});')
    browser.open(f"http://127.0.0.1:{port}/")
    browser.wait_for_text(".stream .error", "Audio: ")


def test_a_phone_signs_in_and_the_keys_alone_level_the_rig(browser, daemon):
    port = free_port()
    stitchd = daemon(small_rig(port, token='token = "open-sesame";'))
    browser.resize(360, 640, phone=True)
    browser.open(f"http://127.0.0.1:{port}/")
    browser.wait_for_text("#health", "locked")
    browser.press(f"guess{ENTER}")
    browser.wait_for_text("#sign-in-error", "not the token")
    browser.press(f"open-sesame{ENTER}")
    wait_for(lambda: np.std(browser.canvas("#flat")) > 20, "the panorama")
    assert browser.run("return [document.documentElement.scrollWidth, document.cookie]") == [
        360,
        "",
    ]

    def tab_to(name):
        wait_for(lambda: browser.press(TAB) or browser.run(focus) == name, f"the focus on {name}")

    def pitch():
        state = json.loads(stitchd.request("/api/v1/adjustments")[1])
        return state["current"]["panorama"]["rotate"]["pitch"]

    focus = "return document.activeElement.id"
    tab_to("level-pitch")
    browser.press(UP * 4 + DOWN)
    wait_for(lambda: pitch() == 0.3, "three steps")
    tab_to("revert")
    browser.press(ENTER)
    browser.wait_for_text("#saved-state", "As in the config")
    assert (pitch(), browser.text("#level-pitch")) == (0, "0")

    stitchctl("adjust", "--socket", stitchd.socket, "--distance", "2.5")
    browser.wait_for_text("#distance-distance", "2.5")


def test_a_phone_steers_a_view_and_masks_a_place(browser, daemon):
    port = free_port()
    page = Console(browser, daemon(view_rig(port)), port, phone=True)
    wait_for(lambda: np.std(browser.canvas("#view-picture")) > 5, "the view")

    page.tap(page.on_panorama(-90, 30))
    page.wait_for_view(yaw=-90, pitch=30, within=1)
    middle = page.on_view(0.5, 0.5)
    browser.touch(np.linspace(middle, page.on_view(0.25, 0.5), 4))
    wait_for(lambda: page.view()["yaw"] > -80, "the view to follow the finger")

    page.draw_mask([(20, 30), (80, 30), (80, -30), (20, -30)])
    browser.click("#save-mask")
    browser.wait_for_text(".mask .name", "mask-1")
    wait_for(lambda: hidden_share(page.stitchd, (30, 70), (-20, 20)) == 1, "the mask on air")


@slow
def test_each_view_is_shown_and_none_is_fetched_unwatched(browser, still):
    browser.resize(360, 400)
    browser.open(still.url)
    browser.wait_for_text("#health", "on air")
    shown = []
    for option, query in (
        ("tint", "view=tint"),
        ("seams", "view=seams"),
        ("difference", "view=difference"),
        ("camera:cam1", "view=camera&camera=cam1"),
    ):
        browser.click(f'#view [value="{option}"]')
        expected = pictures.snapshot(still, query)
        assert all(pictures.psnr(expected, earlier) < 22 for earlier in shown)
        wait_for_picture(browser, "#flat", expected, 24)
        shown.append(expected)

    def is_quiet():
        browser.run("performance.clearResourceTimings()")
        time.sleep(0.7)
        return not browser.run(PREVIEWS)

    browser.run("scrollTo(0, document.body.scrollHeight)")
    wait_for(is_quiet, "the previews to stop")
    browser.run("scrollTo(0, 0)")
    wait_for(lambda: browser.run(PREVIEWS), "the previews to go on")


def look_into(panorama, size, **gaze):
    """What an eye with a field of 90 degrees sees of an equirectangular picture."""
    points = (grid(*size) + 0.5 - np.array(size) / 2) / (size[0] / 2)
    x, y, z = rotation(**gaze) @ np.column_stack([points, np.ones(len(points))]).T
    large = pictures.resize(panorama, 1440, 720)
    columns = np.degrees(np.arctan2(x, z)) * 4 + 720
    rows = np.degrees(np.arctan2(y, np.hypot(x, z))) * 4 + 360
    return large[rows.astype(int) % 720, columns.astype(int) % 1440].reshape(size[1], size[0], 3)


def open_sphere(browser, stitchd):
    """Returns its size, and a function that waits until it shows the scene with a certain gaze."""
    panorama = pictures.snapshot(stitchd)
    browser.resize(300, 500)
    browser.open(stitchd.url)
    browser.wait_for_text("#health", "on air")
    browser.click("#show-sphere + span")
    size = browser.run("return [$('#sphere').clientWidth, $('#sphere').clientHeight]")

    def wait_to_see(**gaze):
        wait_for_picture(browser, "#sphere", look_into(panorama, size, **gaze), 22)

    return size, wait_to_see


def test_the_360_view_follows_a_drag(browser, still):
    (width, _), wait_to_see = open_sphere(browser, still)
    wait_to_see()
    browser.drag("#sphere", -70, 35)
    wait_to_see(yaw=np.degrees(2 * 70 / width), pitch=np.degrees(2 * 35 / width))


@slow
def test_the_360_view_looks_the_right_way_in_every_projection(browser, still):
    _, wait_to_see = open_sphere(browser, still)

    def knows_of_it():
        summary = browser.run("return $('#summary').textContent")
        return summary.startswith("{width}×{height}".format(**still.status()["panorama"]))

    # Between them, these two see all six faces of a cube. A key turns by ten degrees.
    up, down = (RIGHT * 4 + UP * 4, 40, 40), (RIGHT * 22 + DOWN * 4, 220, -40)
    slight = (RIGHT + UP, 10, 10)
    for keys, looks in (
        ('projection = "cubemap"; width = 240; height = 160;', (up, down)),
        ('projection = "equiangular-cubemap"; width = 220; height = 152;', (up, down)),
        (
            'projection = "cylindrical"; width = 300; height = 150; crop = { left = 70; };',
            (slight,),
        ),
        ('projection = "rectilinear"; hfov = 130; width = 260; height = 180;', (slight,)),
        ('projection = "stereographic"; hfov = 220; width = 280; height = 280;', (up,)),
    ):
        still.reload(still.text.replace("width = 240; height = 120;", keys))
        wait_for(knows_of_it, "the new projection")
        for presses, yaw, pitch in looks:
            browser.type("#sphere", HOME + presses)
            wait_to_see(yaw=yaw, pitch=pitch)
    still.reload(still.text)
