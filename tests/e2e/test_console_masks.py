"""Drawing privacy masks in the console. test_console.py has the one case that CI runs."""

import numpy as np
import pictures
import pytest
from browser import DELETE, ENTER, RIGHT, SELECT_ALL, TAB, UP
from console import VIEWS, Console, hidden_share, view_rig
from geometry import rotation
from harness import free_port, slow, wait_for

pytest_plugins = ["browser"]
pytestmark = slow
at_both_sizes = pytest.mark.parametrize("phone", [False, True], ids=["desktop", "phone"])

ODD_NAME = '<img src=x> & "é" +%41?#'
SQUARE = [(20, 30), (80, 30), (80, -30), (20, -30)]
ASKS_BEFORE_LEAVING = "return !dispatchEvent(new Event('beforeunload', { cancelable: true }))"


@pytest.fixture
def console(browser, daemon):
    def start(phone=False, views=VIEWS):
        port = free_port()
        return Console(browser, daemon(view_rig(port, views), name="rig"), port, phone)

    return start


def save(page, name="mask-1"):
    page.browser.click("#save-mask")
    wait_for(lambda: name in page.browser.texts(".mask .name"), f"{name} in the list")
    return page.drawn_masks()[name]


def assert_corners(mask, expected, degrees=1.1):
    np.testing.assert_allclose(mask["polygon"], expected, atol=degrees)


@at_both_sizes
def test_a_mask_is_drawn_changed_renamed_and_deleted(browser, console, phone):
    page = console(phone)
    assert hidden_share(page.stitchd, (30, 70), (-20, 20)) < 0.9
    page.draw_mask(SQUARE)
    assert (browser.text("#mask-state"), page.drawn_masks()) == ("Not saved", {})
    assert_corners(save(page), SQUARE)
    wait_for(lambda: hidden_share(page.stitchd, (30, 70), (-20, 20)) == 1, "the mask on air")
    assert page.view()["yaw"] == 57  # drawing aims no view

    page.tap(page.on_panorama(50, 0))
    page.wait_for_corners(4)
    assert browser.text("#mask-state") == "Unchanged"
    page.drag(*np.linspace(page.on_panorama(80, 30), page.on_panorama(100, 60), 5))
    page.tap(page.on_panorama(50, -50))
    page.wait_for_corners(5)
    page.tap(page.on_panorama(20, 30))
    wait_for(lambda: browser.texts("#stage .corner.selected:first-child"), "the first corner")
    browser.click("#remove-corner")
    browser.click("[name=mask-style][value=pixelate] + span")
    browser.type("#mask-name", SELECT_ALL + ODD_NAME)
    mask = save(page, ODD_NAME)
    assert_corners(mask, [(100, 60), (80, -30), (50, -50), (20, -30)])
    assert mask["style"] == "pixelate"
    wait_for(lambda: browser.texts(".mask .name") == [ODD_NAME], "the old name to go")
    wait_for(lambda: browser.texts("#stage .masks .label") == [ODD_NAME], "its outline")

    browser.click(".mask .drop")
    page.answer(ODD_NAME, yes=False)
    assert list(page.drawn_masks()) == [ODD_NAME]
    browser.click(".mask .drop")
    page.answer("on air at once", yes=True)
    browser.wait_for_text("#no-masks", "There are none")
    assert page.drawn_masks() == {}


def test_corners_set_in_a_view_are_where_it_looks(browser, console):
    page = console()
    page.steer(yaw=-178, pitch=20, hfov=30)
    page.draw_mask([])
    points = np.array([[0.2, 0.2], [0.8, 0.3], [0.6, 0.9]])
    for count, point in enumerate(points, 1):
        page.tap(page.on_view(*point))
        page.wait_for_corners(count)
    own = np.c_[(points - 0.5) * 2 * np.tan(np.radians(15)) * [1, 9 / 16], np.ones(3)]
    x, y, z = rotation(yaw=-178, pitch=20) @ own.T
    expected = np.degrees(np.c_[np.arctan2(x, z), np.arctan2(-y, np.hypot(x, z))])
    assert_corners(save(page), expected, degrees=0.1)


@pytest.mark.parametrize(
    "corners",
    [
        [(150, 30), (-140, 40), (-150, -20), (160, -30)],
        [(-120, -50), (0, -40), (120, -55)],
        [(100, 50), (0, 60), (-100, 40), (-170, 55)],
    ],
    ids=["wrap", "nadir", "zenith"],
)
def test_what_is_shaded_is_what_gets_hidden(browser, console, corners):
    page = console(views="")
    page.draw_mask(corners)
    page.wait_for_paint()
    corner, size = page.place("#flat")
    rows, columns = np.mgrid[2:120:4, 2:240:4].reshape(2, -1)
    points = corner - browser.box("#stage")[0] + (np.c_[columns, rows] + 0.5) * size / [240, 120]
    script = """const area = $('#stage [data-look=draft] .area');
        return arguments[0].map(([x, y]) => area.isPointInFill(new DOMPoint(x, y)))"""
    shaded = np.array(browser.run(script, points.tolist()))
    before = pictures.snapshot(page.stitchd).astype(int)[rows, columns]
    save(page)

    def agrees():
        after = pictures.snapshot(page.stitchd).astype(int)[rows, columns]
        covered = abs(after - np.median(after[shaded], axis=0)).max(axis=1) < 16
        same = abs(after - before).max(axis=1) < 24
        return covered[shaded].mean() > 0.97 and same[~shaded].mean() > 0.9

    assert 0.04 < shaded.mean() < 0.4
    wait_for(agrees, "the mask where it was shaded")


def test_a_band_that_goes_right_round_is_edited_as_one(browser, console):
    page = console(views="")
    page.ask(
        "privacy", "band", method="PUT", polygon=[[-180, 20], [180, 20], [180, 50], [-180, 50]]
    )
    page.open_panel("privacy")
    browser.wait_for_text(".mask .name", "band")
    page.tap(page.on_panorama(10, 35))
    browser.wait_for_text("#mask-state", "Unchanged")
    browser.type("#mask-name", SELECT_ALL + "belt")
    save(page, "belt")
    wait_for(lambda: list(page.drawn_masks()) == ["belt"], "the old name to go")
    assert hidden_share(page.stitchd, (-180, 180), (24, 46)) == 1
    assert hidden_share(page.stitchd, (-180, 180), (60, 90)) < 0.5


def test_the_keys_alone_draw_a_mask(browser, console):
    page = console(views="")

    def tab_to(name):
        focus = "return document.activeElement.id || document.activeElement.name"
        wait_for(lambda: browser.press(TAB) or browser.run(focus) == name, f"the focus on {name}")

    def press(keys, corners):
        browser.press(keys)
        page.wait_for_corners(corners)

    tab_to("panel")
    browser.press(RIGHT)
    tab_to("new-mask")
    browser.press(ENTER)
    tab_to("add-corner")
    press(ENTER, 4)
    press("+", 5)
    press(RIGHT * 20 + UP * 10 + "+", 6)
    press(DELETE, 5)
    tab_to("save-mask")
    browser.press(ENTER)
    polygon = wait_for(page.drawn_masks, "the mask")["mask-1"]["polygon"]
    a_pixel = 360 / page.place("#flat")[1][0]
    np.testing.assert_allclose(polygon[4], [polygon[0][0] + 20 * a_pixel, 10 * a_pixel], atol=0.05)


@at_both_sizes
def test_a_refusal_is_never_shown_as_saved(browser, console, daemon, phone):
    page = console(phone)
    page.draw_mask([SQUARE[0], SQUARE[2]])
    browser.click("#save-mask")
    page.wait_for_failure("needs 3 corners")
    browser.click("#failure button")
    for count, corner in ((3, SQUARE[1]), (4, SQUARE[3])):
        page.tap(page.on_panorama(*corner))
        page.wait_for_corners(count)
    browser.click("#save-mask")
    page.wait_for_failure('"mask-1" was not saved: ')
    assert "cross" in browser.text("#failure-text")
    browser.wait_for_text("#mask-state", "Not saved")

    browser.click("#remove-corner")
    assert page.stitchd.stop() == 0
    browser.click("#save-mask")
    page.wait_for_failure("was not saved: stitchd does not answer")
    browser.wait_for_text("#health", "offline")
    page.stitchd = daemon(page.stitchd.config.read_text(), name="rig")
    wait_for(lambda: not browser.texts("#failure button"), "the failure to go")
    assert (browser.text("#mask-state"), page.drawn_masks()) == ("Not saved", {})
    assert_corners(save(page), [SQUARE[0], SQUARE[2], SQUARE[1]])


@at_both_sizes
def test_unsaved_work_outlasts_a_reload_and_goes_only_when_told(browser, console, phone):
    page = console(phone)
    assert not browser.run(ASKS_BEFORE_LEAVING)
    page.draw_mask(SQUARE)
    browser.type("#mask-name", SELECT_ALL + "door")
    page.open_panel("views")
    assert browser.texts("#tabs .changed") == ["Privacy"]
    assert browser.run(ASKS_BEFORE_LEAVING)

    browser.open(page.url)
    page.wait_for_corners(4)
    browser.click("#cancel-mask")
    page.answer("Discard", yes=False)
    assert_corners(save(page, "door"), SQUARE)
    assert not browser.run(ASKS_BEFORE_LEAVING)

    browser.click(".mask .edit")
    browser.click("#remove-corner")
    browser.click("#cancel-mask")
    page.answer('Discard the changes to "door"', yes=True)
    wait_for(lambda: browser.texts(".mask .name") == ["door"], "the list")
    assert len(page.drawn_masks()["door"]["polygon"]) == 4


def test_nothing_of_another_clients_is_replaced_unasked(browser, console):
    page = console()
    theirs = [[-90, 0], [-60, 0], [-60, 30]]
    page.draw_mask(SQUARE)
    page.ask("privacy", "mask-1", method="PUT", polygon=theirs)
    browser.click("#save-mask")
    page.answer("already a mask", yes=False)
    browser.wait_for_text("#mask-state", "Not saved")
    assert_corners(page.drawn_masks()["mask-1"], theirs)
    browser.type("#mask-name", SELECT_ALL + "mine")
    save(page, "mine")

    browser.click('[aria-label="Edit the mask mine"]')
    browser.click("#remove-corner")
    page.ask("privacy", "mine", method="PUT", polygon=theirs)
    browser.click("#save-mask")
    page.answer("has changed since you opened it", yes=True)
    wait_for(lambda: browser.texts(".mask .name"), "the list")
    assert_corners(page.drawn_masks()["mine"], SQUARE[:3])


def test_a_draft_stays_on_its_place_while_the_rig_is_turned(console):
    page = console()
    page.draw_mask(SQUARE)
    page.ask("privacy", "twin", method="PUT", polygon=SQUARE)
    page.ask("adjustments", method="PATCH", panorama={"rotate": {"yaw": 40}})
    twin = page.drawn_masks()["twin"]["polygon"]
    assert abs(twin[0][0] - SQUARE[0][0]) > 39
    assert_corners(save(page), twin)


def test_a_ground_view_lists_its_masks_and_is_not_drawn_on(browser, console):
    page = console(views="")
    page.ask("privacy", "drain", method="PUT", polygon=[[0, -40], [40, -40], [40, -60]])
    ground = 'panorama = { projection = "ground"; pixels_per_metre = 20; centre = { y = 2; };'
    page.stitchd.reload(page.stitchd.config.read_text().replace("panorama = {", ground))
    page.open_panel("privacy")
    browser.wait_for_text("#ground-masks", "cannot be drawn on")
    wait_for(lambda: browser.texts("#privacy button, .outline") == ["Delete"], "only Delete")


def test_the_configs_masks_are_shown_and_cannot_be_changed(browser, console):
    page = console(views='privacy = ({ name = "<b>"; polygon = ([0, 0], [40, 0], [40, 40]); });')
    page.open_panel("privacy")
    browser.wait_for_text(".mask .facts", "in the config")
    wait_for(lambda: browser.texts("[data-look=config-mask] .label") == ["<b>"], "its outline")
    page.tap(page.on_panorama(30, 10))
    assert browser.texts(".mask button, #mask-editor") == []
