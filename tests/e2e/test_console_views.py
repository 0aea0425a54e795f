"""Steering views in the console. test_console.py has the one case that CI runs."""

import itertools
import json
import re

import numpy as np
import pictures
import pytest
from browser import DOWN, ENTER, ESCAPE, HOME, LEFT, RIGHT, TAB, UP
from console import VIEWS, Console, view_rig
from geometry import FISHEYE_PIXELS_A_DEGREE, camera, grid, our_map, rig_text, rotation
from harness import free_port, slow, wait_for

pytest_plugins = ["browser"]
pytestmark = slow
at_both_sizes = pytest.mark.parametrize("phone", [False, True], ids=["desktop", "phone"])

ODD_NAME = '<img src=x> & "é" +%41?#' + "w" * 30


@pytest.fixture
def console(browser, daemon):
    def start(phone=False, token=None, **rig):
        port = free_port()
        return Console(browser, daemon(view_rig(port, **rig)), port, phone, token)

    return start


def ray_through(view, right, down):
    """Of a point of a rectilinear view, from 0 to 1 across and down."""
    across = 2 * np.tan(np.radians(view["hfov"] / 2))
    own = np.array(
        [(right - 0.5) * across, (down - 0.5) * across * view["height"] / view["width"], 1]
    )
    return rotation(**view) @ own / np.linalg.norm(own)


def wait_to_show(page, name, ray, at, degrees=0.3):
    def error():
        return np.degrees(np.linalg.norm(ray_through(page.view(name), *at) - ray))

    wait_for(lambda: error() < degrees, f"the same place at {at}")


def changes(requests):
    return [each for each in requests() if each[0] != "GET"]


@at_both_sizes
def test_what_is_grabbed_stays_under_the_pointer(browser, console, phone):
    page = console(phone)
    for name, start in (
        ("gate", {"yaw": 170, "pitch": 0}),
        ("gate", {"yaw": 20, "pitch": -55}),
        ("yard", {"yaw": 0, "pitch": 30}),
    ):
        browser.click(f'[name=view-name][value="{name}"] + span')
        page.steer(name, **start)
        grabbed = ray_through(page.view(name), 0.8, 0.4)
        page.drag(*np.linspace(page.on_view(0.8, 0.4), page.on_view(0.3, 0.6), 8))
        wait_to_show(page, name, grabbed, (0.3, 0.6))
    assert page.view("yard")["roll"] == 20

    def is_live():
        shown = browser.canvas("#view-picture")
        return pictures.psnr(shown, pictures.snapshot(page.stitchd, "view=yard")) > 26

    wait_for(is_live, "the chosen view's picture")


def test_views_of_other_projections_follow_a_drag(browser, console):
    page = console(
        views="""views = (
          { name = "gate"; projection = "equirectangular"; width = 160; height = 80; hfov = 200; },
          { name = "cube"; projection = "cubemap"; width = 120; height = 80; });"""
    )
    page.drag(*np.linspace(page.on_view(0.9, 0.5), page.on_view(0.6, 0.5), 4))
    page.wait_for_view(yaw=60, pitch=0, within=0.1)
    browser.click("#view-names :last-child span")
    page.drag(*np.linspace(page.on_view(0.5, 0.75), page.on_view(0.5 + 1 / 12, 0.75), 4))
    browser.press("+")
    page.wait_for_view("cube", yaw=-np.degrees(np.arctan(0.5)), pitch=0, within=0.1)
    assert browser.texts("#failure button") == []


def test_a_drag_stops_at_the_pole(console):
    page = console()
    page.steer(yaw=0, pitch=80)
    page.drag(*np.linspace(page.on_view(0.5, 0.4), page.on_view(0.5, 0.95), 4))
    page.wait_for_view(yaw=0, pitch=90, within=0.1)
    page.steer(yaw=0, pitch=-80)
    page.browser.type("#view-picture", DOWN * 3)
    page.wait_for_view(yaw=0, pitch=-90)
    page.browser.press(UP)
    page.wait_for_view(pitch=-90 + 60 / 9)


def test_the_wheel_zooms_about_the_pointer_as_far_as_the_view_allows(browser, console):
    page = console()
    held, at = ray_through(page.view(), 0.8, 0.3), page.on_view(0.8, 0.3)
    for _ in range(3):
        browser.mouse("mouseWheel", at, deltaX=0, deltaY=-100)
    page.wait_for_view(hfov=60 / 1.2**3)
    wait_to_show(page, "gate", held, (0.8, 0.3))
    for _ in range(12):
        browser.mouse("mouseWheel", at, deltaX=0, deltaY=100)
    page.wait_for_view(hfov=page.view()["max_hfov"])
    assert browser.run("return [scrollY, $('#failure-text').textContent]") == [0, ""]


def test_fingers_pinch_and_a_scroll_steers_nothing(browser, console):
    page = console(phone=True)
    browser.touch(
        *(
            np.linspace(page.on_view(0.5 + x, 0.5), page.on_view(0.5 + 2 * x, 0.5), 6)
            for x in (-0.15, 0.15)
        )
    )
    page.wait_for_view(hfov=30, yaw=57, pitch=-12, within=0.5)

    requests = page.record_requests()
    for start in (lambda: page.on_view(0.5, 0.8), lambda: page.on_panorama(0, -60)):
        wait_for(lambda: browser.run("const at = scrollY; scrollTo(0, 0); return at == 0"), "rest")
        browser.touch(np.linspace(start(), start() + [25, -110], 8))
        wait_for(lambda: browser.run("return scrollY") > 40, "the page to scroll")
    assert changes(requests) == []
    assert browser.run("return document.documentElement.scrollWidth") == 360


def test_the_keys_alone_steer_and_add_to_a_move_made_elsewhere(browser, console):
    page = console()
    focus = "return document.activeElement.id"
    wait_for(lambda: browser.press(TAB) or browser.run(focus) == "view-picture", "the focus")
    browser.press(RIGHT * 3 + LEFT + UP + "+")
    page.wait_for_view(yaw=57 + 2 * 60 / 9, pitch=-12 + 60 / 9, hfov=50)
    page.ask("views", "gate", method="PATCH", yaw=179)
    browser.press(RIGHT)
    page.wait_for_view(yaw=179 + 50 / 9 - 360)
    browser.press(HOME)
    page.wait_for_view(yaw=57, pitch=-12, hfov=60)


def test_moves_made_while_a_request_is_held_up_go_in_one_more(browser, console):
    page = console()
    requests = page.record_requests()
    grabbed = ray_through(page.view(), 0.9, 0.5)
    browser.run("window.gate = new Promise((open) => (window.openGate = open))")
    page.drag(*np.linspace(page.on_view(0.9, 0.5), page.on_view(0.1, 0.5), 40))
    browser.run("window.openGate()")
    wait_to_show(page, "gate", grabbed, (0.1, 0.5))
    assert len(changes(requests)) == 2

    sweep = np.linspace(page.on_view(0.1, 0.5), page.on_view(0.9, 0.5), 20)
    page.drag(*np.concatenate([sweep, sweep[::-1]] * 10))
    wait_to_show(page, "gate", grabbed, (0.1, 0.5))
    assert {status for _, _, status in requests()} <= {200, None}


@at_both_sizes
def test_presets_and_tours(browser, console, phone):
    page = console(phone)
    assert browser.texts(".preset .drop") == []  # the config's stay
    browser.click(".preset .go")
    page.wait_for_view(yaw=-40, pitch=5, hfov=40)
    browser.wait_for_text(".preset [aria-current=true]", "")
    browser.click("#steer-up")
    browser.type("#preset-name", ODD_NAME + ENTER)
    wait_for(lambda: browser.texts(".preset .go") == ["road", "sky", ODD_NAME], "the new preset")
    assert page.view()["presets"][2]["pitch"] == pytest.approx(5 + 40 / 9)
    assert browser.run("return document.documentElement.scrollWidth <= innerWidth")

    browser.click("#steer-home")
    page.wait_for_view(yaw=57)
    browser.type("#preset-name", ODD_NAME + ENTER)
    page.answer("Replace the preset", yes=False)
    browser.click(".preset:last-child .go")
    page.wait_for_view(yaw=-40, pitch=5 + 40 / 9)

    browser.type("#preset-name", "x" * 200 + ENTER)
    page.wait_for_failure("was not saved")
    assert browser.text("#preset-name").endswith("x" * 200)

    browser.click(".preset:last-child .drop")
    browser.wait_for_text("#question-text", ODD_NAME)
    browser.press(ESCAPE)
    assert len(page.view()["presets"]) == 3
    browser.click(".preset:last-child .drop")
    page.answer("Delete the preset", yes=True)
    wait_for(lambda: browser.texts(".preset .go") == ["road", "sky"], "it to go")
    assert (len(page.view()["presets"]), browser.texts("#failure button")) == (2, [])

    browser.click(".tour")
    wait_for(lambda: page.view()["pitch"] > 30 and page.view()["tour"] == "round", "the tour")
    browser.click(".tour[aria-pressed=true]")
    wait_for(lambda: page.view()["tour"] is None and not page.view()["moving"], "it to stop")


@at_both_sizes
def test_a_view_that_goes_is_not_replaced_and_a_failed_move_says_so(browser, console, phone):
    page = console(phone)
    text = page.stitchd.config.read_text()
    page.stitchd.reload(text.replace('"gate"', json.dumps(ODD_NAME, ensure_ascii=False)))
    browser.wait_for_text("#view-gone", 'no longer has the view "gate"')
    wait_for(lambda: browser.texts("#view-names span") == [ODD_NAME, "yard"], "the new name")
    requests = page.record_requests()
    page.tap(page.on_panorama(10, 10))
    browser.click("#view-names span")
    assert changes(requests) == []

    wait_for(lambda: browser.texts("#stage .label") == [ODD_NAME, "yard"], "the outlines' names")
    page.tap(page.on_panorama(10, 10))
    page.wait_for_view(ODD_NAME, yaw=10, pitch=10, within=1)
    wait_for(lambda: np.std(browser.canvas("#view-picture")) > 5, "its picture")

    assert page.stitchd.stop() == 0
    browser.click("#steer-left")
    page.wait_for_failure("has not moved: stitchd does not answer")


def test_a_rig_without_views_offers_none(browser, console):
    page = console(views="")
    assert browser.texts("#tabs span") == ["Adjust", "Privacy"]
    assert browser.texts("#look, #steering, #privacy, .outline, #sign-out") == []
    page.stitchd.reload(page.stitchd.config.read_text() + VIEWS)
    wait_for(lambda: "Views" in browser.texts("#tabs span"), "the tab")


@at_both_sizes
def test_the_view_only_token_sees_all_and_is_offered_nothing(browser, console, phone):
    mask = 'privacy = ({ name = "door"; polygon = ([0, 0], [20, 0], [20, 20]); });'
    control = 'token = "open-sesame"; view_token = "just-looking";'
    page = console(phone, "just-looking", views=VIEWS + mask, control=control)
    requests = page.record_requests()
    page.ask("privacy", "bin", method="PUT", polygon=[[-60, 0], [-30, 0], [-30, 30]])
    page.ask("views", "gate", "presets", "mine", method="PUT")
    for canvas in ("#flat", "#view-picture"):
        wait_for(lambda c=canvas: np.std(browser.canvas(c)) > 5, canvas)
    page.steer(yaw=-30)
    page.tap(page.on_panorama(100, 20))
    page.drag(*np.linspace(page.on_view(0.8, 0.5), page.on_view(0.2, 0.5), 4))
    browser.press(RIGHT)

    for panel, selector, expected in (
        ("views", ".preset .go", ["road", "sky", "mine"]),
        ("adjust", "#saved-state", ["As in the config"]),
        ("privacy", ".mask .name", ["door", "bin"]),
    ):
        page.open_panel(panel)
        wait_for(lambda s=selector, e=expected: browser.texts(s) == e, f"the panel {panel}")
        assert browser.texts("#side :is(button, input:not([type=radio])):enabled") == []
    page.tap(page.on_panorama(-35, 5))
    browser.run("$('#cameras').scrollIntoView({ block: 'end' })")
    wait_for(lambda: np.std(browser.canvas(".camera:last-child canvas")) > 5, "a camera")
    assert (changes(requests), browser.texts("#mask-editor")) == ([], [])
    assert {status for _, _, status in requests()} <= {200, None}

    browser.click("#sign-out")
    page.sign_in("open-sesame")
    assert browser.texts("#new-mask") == ["New mask"]


# Outlines


def rays_of(config, points):
    """Which way the library says that points of the panorama look, through two fisheyes."""
    rays = np.full((len(points), 3), np.nan)
    for index, yaw in enumerate((0, 180)):
        offsets = our_map(config, index, points) - 299.5
        radius = np.hypot(*offsets.T)
        angle = np.radians(radius / FISHEYE_PIXELS_A_DEGREE)
        own = np.c_[offsets * (np.sin(angle) / radius)[:, None], np.cos(angle)]
        rays = np.where(np.isnan(rays), own @ rotation(yaw).T, rays)
    return rays


def degrees_outside(view, rays):
    """Of a rectilinear view's nearest side; below 0 inside it."""
    x, y, z = (rays @ rotation(**view)).T
    half = np.radians(view["hfov"] / 2)
    high = np.arctan(np.tan(half) * view["height"] / view["width"])
    sides = [abs(x) * np.cos(half) - z * np.sin(half), abs(y) * np.cos(high) - z * np.sin(high)]
    return np.degrees(np.arcsin(np.maximum(*sides)))


@pytest.mark.parametrize(
    "panorama",
    [
        "width = 240; height = 120;",
        "width = 360; height = 180; crop = { left = 150; top = 10; bottom = 130; };",
        'projection = "cylindrical"; width = 300; height = 160; crop = { right = 260; };',
        'projection = "rectilinear"; hfov = 130; width = 240; height = 200;',
        'projection = "stereographic"; hfov = 290; width = 220; height = 220;',
        'projection = "cubemap"; width = 240; height = 160;',
        'projection = "equiangular-cubemap"; width = 220; height = 152;',
    ],
    ids=["whole", "cropped", "cylindrical", "rectilinear", "stereographic", "cubemap", "eac"],
)
def test_an_outline_is_the_views_whole_edge_and_a_click_aims_it(browser, daemon, panorama):
    port = free_port()
    config = rig_text(panorama + " fps = 2;", camera(yaw=0), camera(yaw=180))
    stitchd = daemon(config + f'control = {{ listen = "127.0.0.1:{port}"; }};' + VIEWS)
    page = Console(browser, stitchd, port)
    pixels = np.array([stitchd.status()["panorama"][side] for side in ("width", "height")])
    corner, size = page.place("#flat")
    rays = rays_of(stitchd.config, grid(*pixels))
    if "equiangular" in panorama:  # its margins repeat a little of other faces
        x, y = grid(*pixels).T
        rays[(np.minimum(x, 219 - x) < 2) | (np.minimum(y % 76, 75 - y % 76) < 2)] = np.nan
    stage, _ = browser.box("#stage")
    traced = 0

    for yaw, pitch, roll in ((20, 10, 0), (175, -20, 15), (40, 80, 0), (-100, -90, 0), (50, 35, 0)):
        page.steer(yaw=yaw, pitch=pitch, roll=roll, hfov=80)
        view = page.view()
        path = browser.run("return $('[data-look=chosen-view] .line').getAttribute('d')")
        lines = [
            (np.array(re.findall(r"([-\d.]+) ([-\d.]+)", line), float) + stage - corner)
            for line in path.split("M")[1:]
        ]
        # Within its pieces, since a rounded end at the edge of a cube's face may be on the next.
        pieces = [
            (a, b) for line in lines for a, b in itertools.pairwise(line) if np.hypot(*a - b) > 1
        ]
        points = np.reshape([np.linspace(*piece, 5)[1:-1] for piece in pieces], (-1, 2))
        points = points * pixels / size - 0.5
        on_edge = grid(*pixels)[abs(degrees_outside(view, rays)) < 0.1]
        traced += len(on_edge)

        for pixel in on_edge:
            assert np.hypot(*(points - pixel).T).min() < 2.5, f"a gap at {pixel} for {yaw}, {pitch}"
        if len(points):
            astray = abs(degrees_outside(view, rays_of(stitchd.config, points))).max()
            assert astray < 0.4, f"a stray line for {yaw}, {pitch}"
    assert traced > 50

    for fraction in ([0.1, 0.2], [0.55, 0.3], [0.45, 0.85], [0.9, 0.7]):
        at = np.round(corner + size * fraction)
        page.tap(at)
        ray = rays_of(stitchd.config, np.array([(at - corner) * pixels / size - 0.5]))[0]
        wait_to_show(page, "gate", ray, (0.5, 0.5))


def test_the_360_view_has_the_outlines_and_a_click_there_aims(browser, console):
    page = console()
    page.steer(yaw=0, pitch=0, hfov=60)
    browser.click("#show-sphere + span")
    corner, size = browser.box("#sphere")
    width = "return $('[data-look=chosen-view] .line').getBBox().width"
    wait_for(lambda: abs(browser.run(width) - size[0] * np.tan(np.pi / 6)) < 2, "the outline")
    page.tap(corner + size * [0.75, 0.5])
    page.wait_for_view(yaw=np.degrees(np.arctan(0.5)), pitch=0, within=0.3)

    requests = page.record_requests()
    page.drag(corner + size / 2, corner + size / 3)
    assert changes(requests) == []
